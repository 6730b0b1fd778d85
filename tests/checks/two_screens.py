"""Operates one rack from two tabs at once, as a tablet at the rack and a PC at the desk would."""

import signal
import socket
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from browser import (
    DESKTOP_VIEWPORT,
    TABLET_VIEWPORT,
    Lab,
    click_button,
    fill_dialog,
    get_tile,
    open_page,
    submit_dialog,
    wait_until_ready,
)
from playwright.sync_api import Browser, Locator, Page, Route, expect

LONG_NAME = "Cohort-B-2027-rat-number-08"
STUDY = f"""
name = "pilot"
subjects = ["R1", "R2", "R3", "{LONG_NAME}"]
chambers = [1, 2]
count_interrupted = true
weight.percent = 85
weight.curve = {{ 2020-01-01 = 350 }}
phases.training = {{ protocol = "concurrent_vi", sessions = 1 }}
phases.baseline = {{ protocol = "concurrent_vi", sessions = 5 }}
"""
OTHER_STUDY = """
name = "other"
subjects = ["X"]
chambers = [1]
phases.one = { protocol = "concurrent_vi", sessions = 1 }
"""
IDLE_CONNECTION_COUNT = 1050
UPDATE_LATENCIES_S: list[float] = []


@dataclass
class StaleDialogCase:
    """A dialog that is opened during a session of `old_subject` and submitted during one of `new_subject`."""

    open_label: str
    submit_label: str
    values: dict[str, str]
    old_subject: str
    new_subject: str


def get_subject_row(page: Page, subject: str) -> Locator:
    """Returns the row of `subject` in the Today view."""
    return page.get_by_role("row").filter(
        has=page.get_by_role("rowheader", name=subject)
    )


def open_action_dialog(page: Page, subject: str, action: str) -> None:
    """Opens the dialog of `action` from the row of `subject` in the Today view."""
    click_button(page, "Today")
    get_subject_row(page, subject).get_by_label("More").select_option(label=action)
    expect(page.get_by_role("dialog")).to_be_visible()


def submit_and_expect_refusal(
    page: Page, button_label: str, expected_message: str, **values: str
) -> None:
    """Submits the open dialog, and asserts that it shows `expected_message` and no command-line option."""
    fill_dialog(page, **values)
    click_button(page.get_by_role("dialog"), button_label)
    expect(page.locator("dialog .refusal")).to_contain_text(expected_message)
    expect(page.locator("dialog .refusal")).not_to_contain_text("--")


def wait_for_text(locator: Locator, text: str) -> None:
    """Waits until `locator` contains `text`, and appends the duration to `UPDATE_LATENCIES_S`."""
    start_time = time.monotonic()
    locator.filter(has_text=text).wait_for(state="attached")
    UPDATE_LATENCIES_S.append(time.monotonic() - start_time)


def abort_status_request(route: Route) -> None:
    """Aborts the request of `route` if it is a status poll, and forwards it otherwise."""
    if route.request.post_data == '"status"':
        route.abort()
    else:
        route.continue_()


def check_stale_session_dialog_is_refused(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that a dialog does not act on a session that started after the dialog was opened."""
    cases = [
        StaleDialogCase("Stop", "Stop the session", {}, "R1", "R3"),
        StaleDialogCase("Note", "Add to the log", {"note": "limping"}, "R3", "R1"),
        StaleDialogCase("Set", "Change", {"name": "vi_a", "value": "1 s"}, "R1", "R1"),
    ]
    lab.run_command("start 1 --subject R1")
    for case in cases:
        wait_for_text(get_tile(desktop, 1).locator("h2"), case.old_subject)
        expect(get_tile(desktop, 1).locator(".state")).to_have_text("running")
        click_button(get_tile(desktop, 1), case.open_label)
        expect(desktop.get_by_role("dialog")).to_be_visible()
        click_button(get_tile(tablet, 1), "Stop")
        submit_dialog(tablet, "Stop the session")
        lab.run_command(f"start 1 --subject {case.new_subject} --override again")
        submit_and_expect_refusal(
            desktop, case.submit_label, "nothing was done", **case.values
        )
        submit_dialog(desktop, "Cancel")
        assert lab.get_chamber_status(1)["session"]["notes"] == []


def check_decision_applies_to_displayed_state(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that concurrent decisions apply to the phase or session that their row displayed."""
    lab.run_command("start --squad 1")
    click_button(desktop, "Today")
    wait_for_text(get_subject_row(desktop, "R1"), "running")
    open_action_dialog(desktop, "R1", "Exclude")
    submit_and_expect_refusal(
        desktop, "Exclude", "wait until it has closed", reason="wet"
    )
    submit_dialog(desktop, "Cancel")
    lab.run_command("stop 1")
    lab.run_command("stop 2")
    wait_for_text(get_subject_row(desktop, "R2"), "next: baseline")
    for page in [tablet, desktop]:
        open_action_dialog(page, "R1", "Repeat")
        expect(page.locator("dialog [name=phase]")).to_have_value("training")
    submit_dialog(tablet, "Repeat", reason="poor")
    submit_and_expect_refusal(desktop, "Repeat", "nothing of training", reason="poor")
    submit_dialog(desktop, "Cancel")
    for page in [tablet, desktop]:
        open_action_dialog(page, "R1", "Advance")
    submit_dialog(tablet, "Advance", reason="good")
    submit_and_expect_refusal(
        desktop, "Advance", "done with training already", reason="good"
    )
    submit_dialog(desktop, "Cancel")
    assert lab.read_record_kinds("R1") == ["enrol", "repeat", "advance"]

    open_action_dialog(tablet, "R1", "Exclude")
    submit_dialog(tablet, "Exclude", reason="wet bedding")
    wait_for_text(get_subject_row(desktop, "R1"), "excluded (wet bedding)")
    expect(get_subject_row(tablet, "R1")).to_contain_text("excluded")
    expect(get_subject_row(tablet, "R1").get_by_label("More")).to_be_focused()
    for page, subject in [(tablet, "R1"), (desktop, "R2")]:
        open_action_dialog(page, subject, "Correct")
    submit_dialog(tablet, "Correct", subject="R2", reason="swapped")
    submit_dialog(desktop, "Correct", subject="R1", reason="swapped")
    wait_for_text(get_subject_row(tablet, "R2"), "excluded (wet bedding)")
    expect(get_subject_row(tablet, "R1")).to_contain_text("done")
    expect(get_subject_row(tablet, "R1")).not_to_contain_text("excluded")


def check_override_covers_only_displayed_objections(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that an override is refused when a new objection has arisen since the last refusal."""
    click_button(get_tile(tablet, 2), "Start")
    submit_and_expect_refusal(tablet, "Start", "belongs in chamber 1", member="R1")
    click_button(desktop, "Today")
    click_button(get_subject_row(desktop, "R1"), "Weigh")
    submit_and_expect_refusal(desktop, "Record", "far from its target", weight="24")
    submit_and_expect_refusal(desktop, "Record", "far from its target", weight="120")
    submit_dialog(desktop, "It is right: record it")
    submit_and_expect_refusal(
        tablet, "Override and start", "NEW: R1 is underweight", overriding="wet"
    )
    submit_dialog(tablet, "Override and start", overriding="the vet agrees")
    wait_for_text(get_subject_row(desktop, "R1"), "running")
    expect(get_tile(tablet, 2)).to_be_focused()


def check_unstarted_and_armed_subjects_stay_visible(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that the page reports a subject that was not started, and an armed one after a daemon restart."""
    (lab.directory / "studies/other.toml").write_text(OTHER_STUDY)
    wait_for_text(desktop.locator("#today"), "other")
    lab.run_command("weigh R3 240")
    click_button(tablet, "Start a squad")
    squads = ["Squad 1 of pilot", "Squad 1 of other", "Squad 2 of pilot"]
    expect(tablet.locator("dialog [name=squad] option")).to_have_text(squads)
    submit_and_expect_refusal(
        tablet, "Start", "1 of 2 started", squad=squads[2], when="response"
    )
    wait_for_text(get_tile(desktop, 1), "R3 was NOT STARTED")
    submit_dialog(tablet, "Cancel")
    click_button(get_tile(desktop, 1), "Start")
    expect(desktop.locator("dialog [name=member]")).to_have_value("R3")
    submit_dialog(desktop, "Cancel")
    heading = get_tile(tablet, 2).locator("h2")
    expect(heading).to_have_text(LONG_NAME)
    assert heading.evaluate("element => element.scrollWidth <= element.clientWidth")

    lab.stop_daemon()
    expect(desktop.locator("#today")).to_have_css("opacity", "0.45")
    lab.start_daemon()
    expect(desktop.locator("#connection")).to_be_hidden()
    expect(get_tile(desktop, 2).locator(".state")).to_have_text("armed")
    open_action_dialog(desktop, LONG_NAME, "Withdraw")
    submit_dialog(desktop, "Withdraw", reason="ill")
    wait_for_text(get_tile(tablet, 2), "withdrawn while armed")


def check_cancel_after_trigger_is_refused(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that Cancel does not stop an armed session that has already been triggered."""
    lab.boards[0].kill()
    lab.boards[0].wait()
    (lab.directory / "poke.csv").write_text("time_s,name,value\n3,magazine,1\n")
    board = lab.spawn_process("virtual-board --link port1 --inputs poke.csv")
    wait_until_ready(board)
    expect(get_tile(desktop, 1).locator(".state")).to_have_text("idle")
    lab.run_command("start 1 --subject R1 --on magazine")
    expect(get_tile(tablet, 1).locator(".state")).to_have_text("armed")
    # The tablet receives no status updates, so it still offers Cancel after the trigger.
    tablet.route("**/api", abort_status_request)
    expect(get_tile(desktop, 1).locator(".state")).to_have_text("running")
    click_button(get_tile(tablet, 1), "Cancel")
    expect(tablet.locator("#toasts")).to_contain_text("it has started")
    assert lab.get_chamber_status(1)["state"] == "running"
    tablet.unroute_all(behavior="ignoreErrors")


def check_requests_to_suspended_daemon_are_discarded(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that requests sent to a suspended daemon have no effect after it resumes."""
    click_button(get_tile(tablet, 1), "Start")
    expect(tablet.get_by_role("dialog")).to_be_visible()
    open_action_dialog(desktop, "R2", "Advance")
    lab.daemon.send_signal(signal.SIGSTOP)
    fill_dialog(desktop, reason="good")
    click_button(desktop.get_by_role("dialog"), "Advance")
    submit_dialog(desktop, "Cancel")
    submit_and_expect_refusal(tablet, "Start", "not answering")
    lab.daemon.send_signal(signal.SIGCONT)
    expect(desktop.locator("#connection")).to_be_hidden()
    assert lab.get_chamber_status(1)["state"] == "idle"
    assert lab.read_record_kinds("R2") == []


def check_alarm_reminder_is_dismissed_on_every_screen(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that an ended session's alarm leaves a reminder, which either screen can dismiss."""
    lab.run_command("start 1 --subject R1")
    click_button(get_tile(tablet, 1), "Set")
    lab.boards[0].send_signal(signal.SIGUSR1)
    submit_and_expect_refusal(tablet, "Change", "board", name="vi_a", value="1 s")
    submit_dialog(tablet, "Cancel")
    expect(desktop.locator("#alarms")).to_have_text("Alarm in chamber 1")
    lab.run_command("stop 1")
    wait_for_text(
        get_tile(desktop, 1).locator(".reminder"), "the board stopped answering"
    )
    expect(get_tile(desktop, 1).locator(".reminder")).to_contain_text("R1's session")
    expect(get_tile(desktop, 1).locator(".alarm")).to_be_visible()
    click_button(get_tile(tablet, 1), "Seen")
    expect(get_tile(desktop, 1).locator(".reminder")).to_be_hidden()


def check_box_test_and_manual_control_are_shared(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that a box test and manual control that begin on one screen appear on the other."""
    click_button(get_tile(tablet, 1), "Test box")
    submit_dialog(tablet, "Begin the test")
    wait_for_text(get_tile(desktop, 1), "should be on")
    click_button(get_tile(desktop, 1), "Cancel")
    wait_for_text(get_tile(tablet, 1).locator(".state"), "ended")
    expect(desktop.locator("#alarms")).to_be_hidden()
    click_button(get_tile(tablet, 2), "By hand")
    fill_dialog(tablet, device="feeder")
    click_button(tablet.get_by_role("dialog"), "Work it")
    expect(tablet.locator("dialog .inputs")).to_contain_text("magazine 0")
    expect(get_tile(desktop, 2)).to_contain_text("pellets 1")
    submit_dialog(tablet, "Close")
    expect(get_tile(desktop, 2).locator(".state")).to_have_text("ended")


def check_invalid_study_is_reported(tablet: Page, desktop: Page, lab: Lab) -> None:
    """Checks that the page names an invalid study's file, and reloads the study once it is valid."""
    lab.run_command("start 1 --subject R1")
    study = lab.directory / "studies/choice.toml"
    study.write_text(STUDY.replace("sessions = 5", "sesions = 5"))
    wait_for_text(tablet.locator("#faults"), "choice.toml")
    expect(tablet.locator("#faults")).not_to_contain_text("^")
    click_button(desktop, "Today")
    expect(get_subject_row(desktop, "R1")).to_contain_text("running")
    lab.run_command("stop 1")
    study.write_text(
        STUDY + 'phases.probe = { protocol = "concurrent_vi", sessions = 1 }'
    )
    expect(tablet.locator("#faults")).to_be_hidden()
    open_action_dialog(desktop, "R1", "Advance")
    expect(desktop.locator("dialog [name=phase]")).to_contain_text("probe")


def check_idle_connections_and_token_storage(
    tablet: Page, desktop: Page, lab: Lab
) -> None:
    """Checks that idle connections do not block the page, and that no script-readable storage has the token."""
    address = urlsplit(lab.get_page_url())
    lab.run_command("start 1 --subject R1")
    with ExitStack() as idle_connections:
        for _ in range(IDLE_CONNECTION_COUNT):
            idle_connections.enter_context(
                socket.create_connection(("127.0.0.1", address.port))
            )
        click_button(get_tile(tablet, 1), "Stop")
        submit_dialog(tablet, "Stop the session")
        assert lab.get_chamber_status(1)["last"]["sealed"]
    desktop.reload()
    expect(get_tile(desktop, 1).locator(".state")).to_have_text("ended")
    read_storage_script = (
        "JSON.stringify([sessionStorage, localStorage, location.href, document.cookie])"
    )
    assert address.fragment not in desktop.evaluate(read_storage_script)


CHECKS: list[Callable[[Page, Page, Lab], None]] = [
    check_stale_session_dialog_is_refused,
    check_decision_applies_to_displayed_state,
    check_override_covers_only_displayed_objections,
    check_unstarted_and_armed_subjects_stay_visible,
    check_cancel_after_trigger_is_refused,
    check_requests_to_suspended_daemon_are_discarded,
    check_alarm_reminder_is_dismissed_on_every_screen,
    check_box_test_and_manual_control_are_shared,
    check_invalid_study_is_reported,
    check_idle_connections_and_token_storage,
]


def run_checks(browser: Browser, operant: Path) -> None:
    """Runs each of `CHECKS` in a new lab, and prints the longest update latency."""
    for check in CHECKS:
        with ExitStack() as stack:
            lab = Lab(
                operant, stack, "--inputs still.csv", chamber_count=2, study=STUDY
            )
            tablet = stack.enter_context(open_page(browser, lab, TABLET_VIEWPORT))
            desktop = stack.enter_context(open_page(browser, lab, DESKTOP_VIEWPORT))
            check(tablet, desktop, lab)
        print("ok:", check.__name__)
    print(
        f"{len(UPDATE_LATENCIES_S)} changes reached another screen within {max(UPDATE_LATENCIES_S):.2f} s"
    )
