"""A lab of virtual boards with a real daemon, and functions that operate its live page."""

import json
import os
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from playwright.sync_api import (
    Browser,
    ConsoleMessage,
    Locator,
    Page,
    ViewportSize,
    expect,
)

DESKTOP_VIEWPORT = ViewportSize(width=1920, height=1080)
TABLET_VIEWPORT = ViewportSize(width=820, height=1180)
PHONE_VIEWPORT = ViewportSize(width=390, height=844)
# A narrower viewport is emulated as a touch screen.
MIN_DESKTOP_WIDTH = 1200
POLL_INTERVAL_S = 0.05
CHAMBER_COUNT = 24
SUBJECTS = [f"R{number:02}" for number in range(1, 2 * CHAMBER_COUNT + 1)]
STUDY = f"""
name = "Concurrent choice"
seed = 1
subjects = {SUBJECTS}
chambers = {list(range(1, CHAMBER_COUNT + 1))}
[counterbalance]
side = [{{ swap_sides = false }}, {{ swap_sides = true }}]
[phases.acquisition]
protocol = "concurrent_vi"
sessions = 18
[phases.reversal]
protocol = "concurrent_vi"
sessions = 7
"""


class Lab:
    """A temporary directory with a study, a daemon and a virtual board for each chamber.

    Closing `stack` kills the processes and removes the directory.
    """

    def __init__(
        self,
        operant: Path,
        stack: ExitStack,
        board_options: str,
        chamber_count: int = CHAMBER_COUNT,
        study: str = STUDY,
    ) -> None:
        self.operant = operant
        self.stack = stack
        self.directory = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        self.env = os.environ | {
            "OPERANT_SOCKET": str(self.directory / "socket"),
            "OPERANT_BOARDS": str(self.directory / "boards"),
        }
        self.write_files(chamber_count, study)
        self.boards = []
        for number in range(1, chamber_count + 1):
            arguments = f"virtual-board --link port{number} {board_options}"
            self.boards.append(self.spawn_process(arguments))
        for board in self.boards:
            wait_until_ready(board)
        self.start_daemon()

    def write_files(self, chamber_count: int, study: str) -> None:
        """Writes the rack, the study, and an input script with no response for 15 minutes."""
        rack = ""
        for number in range(1, chamber_count + 1):
            rack += (
                f'[chambers.{number}]\nwiring = "two_lever"\nport = "port{number}"\n'
            )
        (self.directory / "rack.toml").write_text(rack)
        (self.directory / "studies").mkdir()
        (self.directory / "studies/choice.toml").write_text(study)
        (self.directory / "still.csv").write_text("time_s,name,value\n900,magazine,1\n")

    def spawn_process(self, arguments: str) -> subprocess.Popen[bytes]:
        """Starts `operant` with the space-separated `arguments`, and returns the process."""
        command = [str(self.operant), *arguments.split()]
        process = subprocess.Popen(
            command, cwd=self.directory, env=self.env, stdout=subprocess.PIPE
        )
        self.stack.enter_context(process)
        self.stack.callback(process.kill)
        return process

    def run_command(self, arguments: str) -> Any:
        """Runs `operant --json` with the space-separated `arguments`, and returns the parsed output."""
        command = [str(self.operant), "--json", *arguments.split()]
        output = subprocess.check_output(command, cwd=self.directory, env=self.env)
        return json.loads(output)

    def start_daemon(self) -> None:
        """Starts the daemon, and waits until its socket exists."""
        self.daemon = self.spawn_process("daemon --rack rack.toml --data data")
        while not (self.directory / "socket").exists():
            assert self.daemon.poll() is None, "the daemon exited during startup"
            time.sleep(POLL_INTERVAL_S)

    def stop_daemon(self) -> None:
        """Terminates the daemon, and waits until it exits."""
        self.daemon.terminate()
        self.daemon.wait()

    def get_chamber_status(self, number: int) -> Any:
        """Returns the entry of `operant status` for the chamber `number`, counted from 1."""
        return self.run_command("status")["chambers"][number - 1]

    def get_page_url(self) -> str:
        """Returns the live page's URL, whose fragment is the access token."""
        return str(self.run_command("open --print")["address"])

    def read_record_kinds(self, subject: str) -> list[str]:
        """Returns the kind of each record of `subject` in order, or an empty list if it has no file."""
        path = self.directory / "data" / subject / "records.jsonl"
        if not path.exists():
            return []
        return [json.loads(line)["record"] for line in path.read_text().splitlines()]


def wait_until_ready(board: subprocess.Popen[bytes]) -> None:
    """Waits until the virtual `board` prints its first line."""
    assert board.stdout is not None
    first_line = board.stdout.readline()
    assert first_line, "the virtual board exited during startup"


@contextmanager
def open_page(browser: Browser, lab: Lab, viewport: ViewportSize) -> Iterator[Page]:
    """Yields the live page. On exit, asserts that it had no script error or security policy violation."""
    has_touch = viewport["width"] < MIN_DESKTOP_WIDTH
    page = browser.new_page(viewport=viewport, has_touch=has_touch)
    errors: list[str] = []

    def record_policy_violation(message: ConsoleMessage) -> None:
        if "Policy" in message.text:
            errors.append(message.text)

    page.on("pageerror", lambda error: errors.append(error.message))
    page.on("console", record_policy_violation)
    page.goto(lab.get_page_url())
    yield page
    page.close()
    assert not errors, errors


def get_tile(page: Page, number: int) -> Locator:
    """Returns the tile of the chamber `number`."""
    return page.get_by_role("article", name=f"Chamber {number}", exact=True)


def click_button(container: Page | Locator, label: str) -> None:
    """Clicks the button in `container` whose name is exactly `label`."""
    container.get_by_role("button", name=label, exact=True).click()


def fill_dialog(page: Page, **values: str) -> None:
    """Sets each field of the open dialog that is named in `values`."""
    for name, value in values.items():
        field = page.locator(f"dialog [name={name}]")
        if field.evaluate("element => element.tagName") == "SELECT":
            field.select_option(value)
        else:
            field.fill(value)


def submit_dialog(page: Page, button_label: str, **values: str) -> None:
    """Fills the open dialog with `values`, clicks `button_label`, and asserts that the dialog closes."""
    fill_dialog(page, **values)
    click_button(page.get_by_role("dialog"), button_label)
    expect(page.get_by_role("dialog")).to_have_count(0)
