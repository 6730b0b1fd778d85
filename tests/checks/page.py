"""Operates the live page in headless Chromium, against a real daemon and virtual boards.

Usage: page.py OPERANT [SCREENSHOT_DIRECTORY]

With SCREENSHOT_DIRECTORY, it saves screenshots there and does not run the checks.
"""

import signal
import sys
import time
from contextlib import ExitStack
from pathlib import Path

import two_screens
from browser import (
    CHAMBER_COUNT,
    DESKTOP_VIEWPORT,
    PHONE_VIEWPORT,
    STUDY,
    TABLET_VIEWPORT,
    Lab,
    click_button,
    fill_dialog,
    get_tile,
    open_page,
    submit_dialog,
)
from playwright.sync_api import Browser, Page, expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
MARKUP_PROTOCOL = f"""name = "{MARKUP}"
ends = {{ after = "1 h" }}
[states.lit]
hold = "house_light"
"""
VIEWPORTS = {
    "desktop": DESKTOP_VIEWPORT,
    "tablet": TABLET_VIEWPORT,
    "phone": PHONE_VIEWPORT,
}


def check_session_controls(page: Page, lab: Lab) -> None:
    """Checks each control of a session, across a daemon restart and a board disconnection."""
    tile = get_tile(page, 1)
    click_button(tile, "Start")
    submit_dialog(page, "Start", weight="312,5 g")
    expect(tile.locator("h2")).to_have_text("R01")
    expect(tile).to_contain_text("acquisition")
    click_button(tile, "Feed")
    expect(page.locator("#toasts")).to_contain_text("free pellet to R01")
    click_button(tile, "Note")
    submit_dialog(page, "Add to the log", note="door was ajar")
    click_button(tile, "Set")
    submit_dialog(page, "Change", name="vi_a", value="30 s")
    expect(tile.locator(".legend")).to_contain_text("lever")
    click_button(tile, "Pause")
    expect(tile.locator(".state")).to_have_text("paused")
    legend_text = tile.locator(".legend").text_content() or ""

    lab.stop_daemon()
    expect(page.locator("#connection")).to_contain_text("not answering")
    lab.start_daemon()
    expect(page.locator("#connection")).to_be_hidden()
    expect(tile.locator(".legend")).to_have_text(legend_text)
    click_button(tile, "Resume")
    expect(tile.locator(".state")).to_have_text("running")

    # SIGUSR1 disconnects a virtual board, and SIGUSR2 reconnects it.
    lab.boards[0].send_signal(signal.SIGUSR1)
    expect(page.locator("#alarms")).to_have_text("Alarm in chamber 1")
    expect(tile.locator(".alarm")).to_be_visible()
    lab.boards[0].send_signal(signal.SIGUSR2)
    expect(page.locator("#alarms")).to_be_hidden()

    click_button(tile, "Stop")
    submit_dialog(page, "Cancel")
    assert lab.get_chamber_status(1)["session"]
    click_button(tile, "Stop")
    submit_dialog(page, "Stop the session")
    expect(tile.locator(".state")).to_have_text("ended")
    summary = lab.get_chamber_status(1)["last"]["summary"]
    assert summary["ending"] == "stopped", summary
    assert summary["free_pellets"] == 1, summary
    notes = [note["text"] for note in summary["notes"]]
    assert notes == ["door was ajar", "vi_a changed to 30 s"]


def check_override_and_subject_records(page: Page, lab: Lab) -> None:
    """Checks that an override, and each action in the Today view, is written to the subject's records."""
    click_button(get_tile(page, 2), "Start")
    fill_dialog(page, member="R01")
    click_button(page.get_by_role("dialog"), "Start")
    expect(page.locator("dialog .refusal")).to_contain_text("R01 was not started")
    assert not lab.get_chamber_status(2)["session"]
    submit_dialog(page, "Override and start", overriding="box 1 is wet")
    click_button(get_tile(page, 2), "Stop")
    submit_dialog(page, "Stop the session")

    click_button(page, "Today")
    row = page.get_by_role("row").filter(has_text="R01")
    click_button(row, "Weigh")
    submit_dialog(page, "Record", weight="309")
    expect(row).to_contain_text("309 g")
    for action in ["Exclude", "Include", "Repeat", "Advance", "Withdraw", "Reinstate"]:
        row.get_by_label("More").select_option(label=action)
        submit_dialog(page, action, reason="a check")
    row.get_by_label("More").select_option(label="Correct")
    submit_dialog(page, "Correct", subject="R48", reason="a check")
    expected_kinds = "weigh enrol override weigh exclude include repeat advance withdraw reinstate exclude correct"
    assert " ".join(lab.read_record_kinds("R01")) == expected_kinds
    click_button(page, "Chambers")


def check_markup_is_escaped(page: Page, lab: Lab) -> None:
    """Checks that HTML in a protocol's name is displayed as text."""
    (lab.directory / "protocols").mkdir()
    (lab.directory / "protocols/own.toml").write_text(MARKUP_PROTOCOL)
    click_button(get_tile(page, 3), "Start")
    fill_dialog(page, member="")
    fill_dialog(page, subject="Pilot", protocol="own")
    click_button(page.get_by_role("dialog"), "Start")
    submit_dialog(page, "Override and start", overriding="in no study")
    expect(get_tile(page, 3)).to_contain_text(MARKUP)
    lab.run_command("stop 3")


def check_cancelled_box_test_is_not_recorded(page: Page, lab: Lab) -> None:
    """Checks that a chamber remains untested after its box test is cancelled."""
    click_button(get_tile(page, 4), "Test box")
    submit_dialog(page, "Begin the test")
    expect(get_tile(page, 4)).to_contain_text("should be on")
    click_button(get_tile(page, 4), "Cancel")
    expect(get_tile(page, 4).locator(".state")).to_have_text("ended")
    assert lab.get_chamber_status(4)["tested"] is None


def check_squad_start_skips_busy_chamber(page: Page, lab: Lab) -> None:
    """Checks that a response starts an armed session, and that a squad starts in the other chambers."""
    click_button(get_tile(page, 5), "Start")
    submit_dialog(page, "Start", when="response")
    expect(get_tile(page, 5).locator("h2")).to_have_text("R05")
    expect(get_tile(page, 5).locator(".state")).to_have_text("running")
    click_button(page, "Start a squad")
    fill_dialog(page, squad="Squad 2 of Concurrent choice")
    click_button(page.get_by_role("dialog"), "Start")
    expect(page.locator("dialog .refusal")).to_contain_text("chamber 5 is busy")
    submit_dialog(page, "Cancel")
    expect(get_tile(page, 6).locator("h2")).to_have_text("R30")
    assert lab.get_chamber_status(6)["state"] == "running"


def check_access_requires_token(browser: Browser, lab: Lab) -> None:
    """Checks that the page shows no chamber when its URL has no token."""
    page = browser.new_page()
    page.goto(lab.get_page_url().partition("#")[0])
    expect(page.locator("#connection")).to_contain_text("operant open")
    expect(page.get_by_role("article")).to_have_count(0)
    page.close()


def prepare_chambers(lab: Lab) -> None:
    """Puts the chambers in a variety of states for the screenshots."""
    study = STUDY.replace("R04", "Cohort-B-2027-rat-04")
    (lab.directory / "studies/choice.toml").write_text(study)
    lab.run_command("start --squad 1")
    for number in range(19, CHAMBER_COUNT + 1):
        lab.run_command(f"stop {number}")
    for number in range(22, CHAMBER_COUNT + 1):
        lab.run_command(
            f"start {number} --subject P{number} --protocol risky_choice --override pilot"
        )
    lab.run_command("exclude R19 --reason wet")
    lab.boards[19].send_signal(signal.SIGUSR1)
    lab.run_command("start 21 --subject R45 --on right_key")
    time.sleep(20)
    lab.run_command("pause 9")
    for number in [12, 16]:
        lab.boards[number - 1].send_signal(signal.SIGUSR1)
    time.sleep(5)
    lab.run_command("stop 12")


def save_screenshots(browser: Browser, lab: Lab, output_directory: Path) -> None:
    """Saves the Chambers and Today views at each of `VIEWPORTS` into `output_directory`."""
    for name, viewport in VIEWPORTS.items():
        with open_page(browser, lab, viewport) as page:
            expect(page.locator("#alarms")).to_be_visible()
            expect(get_tile(page, 19)).to_contain_text("Next")
            page.screenshot(path=output_directory / f"{name}.png")
            click_button(page, "Today")
            page.get_by_role("row").filter(has_text="R21").scroll_into_view_if_needed()
            page.screenshot(path=output_directory / f"{name}-today.png")


# These checks share a lab and a page, and run in this order.
CHECKS = [
    check_session_controls,
    check_override_and_subject_records,
    check_markup_is_escaped,
    check_cancelled_box_test_is_not_recorded,
    check_squad_start_skips_busy_chamber,
]


def main() -> None:
    """Runs the checks, or saves screenshots if a directory is given."""
    operant = Path(sys.argv[1]).resolve()
    expect.set_options(timeout=30_000)
    with sync_playwright() as playwright, ExitStack() as stack:
        browser = playwright.chromium.launch(executable_path="/usr/bin/chromium")
        if len(sys.argv) > 2:
            lab = Lab(operant, stack, "--speed 20")
            prepare_chambers(lab)
            save_screenshots(browser, lab, Path(sys.argv[2]))
            return
        two_screens.run_checks(browser, operant)
        lab = Lab(operant, stack, "--speed 3")
        check_access_requires_token(browser, lab)
        with open_page(browser, lab, DESKTOP_VIEWPORT) as page:
            expect(get_tile(page, CHAMBER_COUNT)).to_be_in_viewport(ratio=1)
            assert "#" not in page.url
            for check in CHECKS:
                check(page, lab)
                print("ok:", check.__name__)


if __name__ == "__main__":
    main()
