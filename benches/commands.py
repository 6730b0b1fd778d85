#!/usr/bin/env python3
"""Times the commands and the live page in a tiny lab, and in one of 240 rats and 17,520 sessions.

Usage: commands.py OPERANT [FOLDER [OLD]]. The labs are built in FOLDER, or found there from last time.
Exits non-zero if `start`, `status`, `today` or the check of a study or a rack takes over 50 ms; or,
given release 0.1.0 as OLD, if a whole report takes over 0.48 of its time.
"""

import hashlib
import http.client
import json
import os
import shutil
import socket
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from fits import get_children_cpu_s
from lab import CHAMBER_COUNT, STUDY_DAY_COUNT, Lab, get_yesterday

INTERACTIVE_LIMIT_S = 0.05
INTERACTIVE_NAME_PREFIXES = (
    "start",
    "status",
    "page: today",
    "check a study",
    "check a rack",
)
MAX_REPORT_TIME_RATIO = 12 / 25
DEFAULT_RUN_COUNT = 5
TIMEOUT_S = 300
TINY_LAB_DAY_COUNT = 6
# Each table maps the printed name of a measurement to the arguments of `operant`.
QUICK_COMMANDS = {
    "check a protocol": "check protocols/risky_choice.toml",
    "check a study": "check studies/A.toml",
    "check a rack": "check rack.toml",
    "explain": "explain protocols/risky_choice.toml",
    "simulate a session": "simulate risky_choice --data scratch/simulated",
    "log": "log data/AR24",
    "verify a subject": "verify data/AR24",
    "export a subject as NWB": "export data/AR24 --format nwb --out scratch/nwb",
    "export a subject's events": "export data/AR24 --format events --out scratch/out",
    "summarise a subject": "summarise data/AR24 --measure left_lever.rate --bin 5min",
    "key": "key A --reason timed --data data",
    "export a subject for MED-PC": "export data/AR24 --format medpc --out scratch/out",
}
WHOLE_LAB_COMMANDS = {
    "today, with no daemon": "today --data data",
    "review": "review data",
    "export sessions": "export data --format sessions --out scratch/out",
    "export trials": "export data --format trials --out scratch/out",
    "export trial events": "export data --format events --kind trial --out scratch/out",
    "summarise by session": "summarise data --measure pellets --by group,phase,session",
    "summarise by trial column": "summarise data --measure choice --by previous.reward",
    "summarise in bins": "summarise data --measure left_lever.responses --bin 5min",
    "fit anova": "fit anova data --measure pellets --between group --within phase",
    "verify": "verify data",
    "fit rl": "fit rl data",
    "fit history": "fit history data",
    "fit latency": "fit latency data",
    "fit choice": "fit choice data",
    "report, from nothing": "report data --out data/reports",
    "report, with nothing new": "report data --out data/reports",
    "analyse one study": "analyse studies/A.toml",
}
DAEMON_COMMANDS = {
    "status": "status",
    "today": "today",
    "hoppers": "hoppers",
    "refill": "refill {chamber}",
    "note": "note {chamber} timed",
    "feed": "feed {chamber}",
    "weigh": "weigh AR24 300",
}


@dataclass(frozen=True)
class Timing:
    """The durations of several runs of one action."""

    minimum_s: float
    median_s: float
    cpu_s: float
    """This is the mean CPU time of the command's own process, without the daemon's."""

    def __str__(self) -> str:
        durations = (self.minimum_s, self.median_s, self.cpu_s)
        return "".join(f"{seconds * 1000:9.1f}" for seconds in durations)


class PageClient:
    """A client that sends the daemon the requests that the live page's scripts send."""

    def __init__(self, data_directory: Path) -> None:
        """Authenticates with the port and the token that the daemon wrote in `data_directory`."""
        access = json.loads((data_directory / ".page.json").read_text())
        self.port = access["port"]
        self.authorization = ""
        response, _ = self.send_http_request("/api", '"status"')
        challenge = response.headers["www-authenticate"]
        digest = hashlib.sha256(f"{challenge} {access['token']}".encode())
        self.authorization = f"Operant {digest.hexdigest()}"

    def send_http_request(
        self, path: str, body: str | None = None
    ) -> tuple[http.client.HTTPResponse, bytes]:
        """Posts `body` to `path`, or gets `path`, and returns the response and its content."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port)
        method = "POST" if body else "GET"
        connection.request(method, path, body, {"authorization": self.authorization})
        response = connection.getresponse()
        return response, response.read()

    def call_api(self, request: object) -> Any:
        """Returns the daemon's reply to `request`, and exits if the reply is an error."""
        _, content = self.send_http_request("/api", json.dumps(request))
        reply = json.loads(content)
        if "Err" in reply:
            sys.exit(f"{request}: {reply['Err']}")
        return reply["Ok"]

    def load_assets(self) -> None:
        """Gets every file of the page, and exits if one is not served."""
        assets = Path(__file__).parent.parent / "crates/daemon/src/web/assets"
        for asset in assets.iterdir():
            response, _ = self.send_http_request(f"/{asset.name}")
            if response.status != 200:
                sys.exit(f"GET /{asset.name} returned status {response.status}")


class LabBenchmark:
    """The timings of one build of `operant` in one lab."""

    def __init__(self, operant: str, lab: Lab) -> None:
        self.operant = operant
        self.lab = lab
        self.reports_directory = lab.data_directory / "reports"
        self.socket_path = lab.directory / "socket"
        self.environment = os.environ | {
            "OPERANT_SOCKET": str(self.socket_path),
            "XDG_RUNTIME_DIR": str(lab.directory),
        }
        self.next_unused_chamber = 1
        self.timings: dict[str, Timing] = {}

    def run_command(self, arguments: str) -> None:
        """Runs `operant` with the space-separated `arguments`, and exits if it fails."""
        process = subprocess.run(
            [self.operant, *arguments.split()],
            cwd=self.lab.directory,
            env=self.environment,
            capture_output=True,
            text=True,
            check=False,
        )
        if process.returncode != 0:
            sys.exit(f"operant {arguments}: {process.stderr}")

    def spawn_command(
        self, arguments: str, stack: ExitStack
    ) -> subprocess.Popen[bytes]:
        """Starts `operant` with `arguments`, and terminates it when `stack` closes."""
        process = subprocess.Popen(
            [self.operant, *arguments.split()],
            cwd=self.lab.directory,
            env=self.environment,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        )
        stack.enter_context(process)
        stack.callback(process.terminate)
        return process

    def time_action(
        self,
        name: str,
        action: Callable[[], object],
        run_count: int = DEFAULT_RUN_COUNT,
    ) -> None:
        """Calls `action` `run_count` times, and records and prints its timing under `name`."""
        durations = []
        start_cpu_s = get_children_cpu_s()
        for _ in range(run_count):
            start_time = time.perf_counter()
            action()
            durations.append(time.perf_counter() - start_time)
        mean_cpu_s = (get_children_cpu_s() - start_cpu_s) / run_count
        timing = Timing(min(durations), statistics.median(durations), mean_cpu_s)
        self.timings[name] = timing
        print(f"{name:<44}{timing}", file=sys.stderr)

    def time_command(
        self, name: str, arguments: str, run_count: int = DEFAULT_RUN_COUNT
    ) -> None:
        """Times `operant` with `arguments`, under `name`."""
        self.time_action(name, partial(self.run_command, arguments), run_count)

    def allocate_chamber(self) -> int:
        """Returns the number of a chamber that no session of this benchmark has used."""
        chamber = self.next_unused_chamber
        self.next_unused_chamber += 1
        return chamber

    def start_session(self) -> None:
        """Starts a session in an unused chamber from the command line."""
        chamber = self.allocate_chamber()
        self.run_command(f"start {chamber} --subject {get_due_subject(chamber)}")

    def start_session_from_page(self, page: PageClient) -> None:
        """Starts a session in an unused chamber through `page`."""
        chamber = self.allocate_chamber()
        request = {"chamber": str(chamber), "subject": get_due_subject(chamber)}
        page.call_api({"start": request})

    def start_daemon(self, stack: ExitStack) -> None:
        """Starts a daemon that runs until `stack` closes, and waits until it replies."""
        daemon = self.spawn_command("daemon", stack)
        while not is_daemon_responding(self.socket_path):
            if daemon.poll() is not None:
                sys.exit(f"the daemon exited with status {daemon.returncode}")
            time.sleep(0.002)

    def start_boards(self, stack: ExitStack) -> None:
        """Starts a virtual board for each chamber, which runs until `stack` closes."""
        ports = []
        for chamber in range(1, CHAMBER_COUNT + 1):
            port = self.lab.directory / f"port{chamber}"
            self.spawn_command(f"virtual-board --link {port.name}", stack)
            ports.append(port)
        wait_until("the boards' ports", lambda: all(port.exists() for port in ports))

    def stop_all_sessions(self, page: PageClient) -> None:
        """Stops every session that `page` lists."""
        for status in page.call_api("status")["chambers"]:
            if status["session"]:
                self.run_command(f"stop {status['chamber']}")

    def run_and_wait_for_reports(self, action: Callable[[], object]) -> None:
        """Calls `action`, and waits until the daemon has next updated the reports."""
        stamps_path = self.reports_directory / ".stamps.json"
        mtime_before = stamps_path.stat().st_mtime_ns
        action()
        wait_until(
            "the reports' update",
            lambda: stamps_path.stat().st_mtime_ns != mtime_before,
        )

    def time_stop_until_reports_update(self, name: str, chamber: int) -> None:
        """Times one stop of `chamber`, including the update of the reports that follows."""
        stop_session = partial(self.run_command, f"stop {chamber}")
        self.time_action(
            name, partial(self.run_and_wait_for_reports, stop_session), run_count=1
        )

    def measure_during_report_rebuild(self) -> None:
        """Times commands while a new daemon builds all of the reports, and then removes those."""
        with ExitStack() as stack:
            self.time_action(
                "daemon, until it answers",
                partial(self.start_daemon, stack),
                run_count=1,
            )
            page = PageClient(self.lab.data_directory)
            self.time_action(
                "page: today, the first time",
                partial(page.call_api, "today"),
                run_count=1,
            )

            wait_until("the reports directory", self.reports_directory.exists)
            self.time_action("start, during a rebuild", self.start_session)
            self.time_command("status, during a rebuild", "status")
            self.time_command(
                "check a study, during a rebuild", QUICK_COMMANDS["check a study"]
            )

            stop_thread = threading.Thread(target=self.run_command, args=["stop 1"])
            stop_thread.start()
            self.time_action(
                "start, during a rebuild and a fit", self.start_session, run_count=3
            )
            stop_thread.join()
            self.stop_all_sessions(page)
        shutil.rmtree(self.reports_directory)

    def measure_with_current_reports(self) -> None:
        """Times commands and the page with a daemon that has no reports to rebuild."""
        with ExitStack() as stack:
            self.run_and_wait_for_reports(partial(self.start_daemon, stack))
            page = PageClient(self.lab.data_directory)
            first_chamber = self.next_unused_chamber

            self.time_action("start", self.start_session)
            self.time_action(
                "start, from the page",
                partial(self.start_session_from_page, page),
                run_count=3,
            )
            with repeat_in_background(partial(page.call_api, "today")):
                self.time_action(
                    "start, while the page asks for today", self.start_session
                )

            self.time_action("page: load", page.load_assets)
            self.time_action("status, from the page", partial(page.call_api, "status"))
            for request in ["traces", "today"]:
                self.time_action(f"page: {request}", partial(page.call_api, request))

            self.time_stop_until_reports_update(
                "reports current after the first stop", first_chamber
            )
            self.time_stop_until_reports_update(
                "reports current after a later stop", first_chamber + 1
            )

            running_chamber = first_chamber + 2
            for name, template in DAEMON_COMMANDS.items():
                self.time_command(name, template.format(chamber=running_chamber))
            exclude_arguments = f"exclude AR24 {get_yesterday()} --reason timed"
            self.time_command("exclude", exclude_arguments, run_count=1)
            self.time_command("stop", f"stop {running_chamber}", run_count=1)

    def measure_all(self) -> dict[str, Timing]:
        """Returns every timing by name, and leaves the lab as it was built."""
        self.lab.reset()
        (self.lab.directory / "scratch").mkdir()
        for name, arguments in QUICK_COMMANDS.items():
            self.time_command(name, arguments)
        with ExitStack() as stack:
            self.start_boards(stack)
            self.measure_during_report_rebuild()
            for name, arguments in WHOLE_LAB_COMMANDS.items():
                self.time_command(name, arguments, run_count=1)
            os.sync()
            self.measure_with_current_reports()
        self.lab.reset()
        return self.timings


def get_due_subject(chamber: int) -> str:
    """Returns the rat of the first cohort that is due to run in `chamber`."""
    return f"AR{chamber:02}"


def is_daemon_responding(socket_path: Path) -> bool:
    """Returns whether the daemon at `socket_path` replies to a request.

    A connection alone is not enough, since the daemon listens before it looks for open sessions.
    """
    with socket.socket(socket.AF_UNIX) as client:
        if client.connect_ex(str(socket_path)) != 0:
            return False
        client.sendall(b'"status"\n')
        return bool(client.recv(1))


def wait_until(description: str, condition: Callable[[], bool]) -> None:
    """Polls `condition` until it is true, and exits after TIMEOUT_S."""
    deadline = time.monotonic() + TIMEOUT_S
    while not condition():
        if time.monotonic() > deadline:
            sys.exit(f"timed out after {TIMEOUT_S} s waiting for {description}")
        time.sleep(0.01)


@contextmanager
def repeat_in_background(action: Callable[[], object]) -> Iterator[None]:
    """Calls `action` repeatedly on another thread until the context exits."""
    stop_event = threading.Event()

    def repeat_action() -> None:
        while not stop_event.is_set():
            action()

    thread = threading.Thread(target=repeat_action)
    thread.start()
    try:
        yield
    finally:
        stop_event.set()
        thread.join()


def measure_report_time_ratio(operant: str, old_operant: str, lab: Lab) -> float:
    """Returns the time of a whole report by `operant`, divided by that of `old_operant`.

    Each has the same sessions, under its own protocols. They take turns, and the fastest counts.
    """
    old_lab = Lab(lab.directory.with_name("released"), lab.cohort_count, lab.day_count)
    old_lab.build(old_operant, lab.directory.with_name("original"))
    old_benchmark = LabBenchmark(old_operant, old_lab)
    new_benchmark = LabBenchmark(operant, lab)
    for turn in (1, 2):
        for benchmark in (old_benchmark, new_benchmark):
            shutil.rmtree(benchmark.lab.directory / "scratch", ignore_errors=True)
            os.sync()
            name = f"report by {Path(benchmark.operant).name}, turn {turn}"
            benchmark.time_command(name, "report data --out scratch", run_count=1)

    old_s = min(timing.minimum_s for timing in old_benchmark.timings.values())
    new_s = min(timing.minimum_s for timing in new_benchmark.timings.values())
    ratio = new_s / old_s
    print(f"a whole report: {new_s:.1f} s against {old_s:.1f} s, or {ratio:.2f}")
    return ratio


def has_interactive_limit(name: str) -> bool:
    """Returns whether the measurement `name` must be within INTERACTIVE_LIMIT_S."""
    if name == "today":
        return True
    return name.startswith(INTERACTIVE_NAME_PREFIXES) and "first" not in name


def print_table_header(labs: list[Lab]) -> None:
    """Prints the headings of a table that has three columns for each of `labs`."""
    sizes = [f"{lab.count_sessions():,} sessions" for lab in labs]
    print(f"{'':<44}" + "".join(f"{size:>27}" for size in sizes))
    print(f"{'milliseconds':<44}" + f"{'least':>9}{'median':>9}{'CPU':>9}" * len(labs))


def run_benchmarks(operant: str, labs_directory: Path, old_operant: str | None) -> None:
    """Prints the timings in both labs, and exits with the names of those over their limit."""
    source_directory = labs_directory / "original"
    if not source_directory.exists():
        # The older release writes the data, so that both releases can read them.
        command = [old_operant or operant, "simulate", "losses_disguised_as_wins"]
        command += ["--no-fits", "--data", str(source_directory)]
        subprocess.run(command, check=True, capture_output=True)
    tiny_lab = Lab(
        labs_directory / "tiny", cohort_count=1, day_count=TINY_LAB_DAY_COUNT
    )
    large_lab = Lab(
        labs_directory / "large", cohort_count=10, day_count=STUDY_DAY_COUNT
    )
    tiny_lab.build(operant, source_directory)
    large_lab.build(operant, source_directory)
    os.sync()

    tiny_timings = LabBenchmark(operant, tiny_lab).measure_all()
    large_timings = LabBenchmark(operant, large_lab).measure_all()

    print_table_header([tiny_lab, large_lab])
    failures = []
    for name, tiny_timing in tiny_timings.items():
        large_timing = large_timings[name]
        print(f"{name:<44}{tiny_timing}{large_timing}")
        slower_median_s = max(tiny_timing.median_s, large_timing.median_s)
        if has_interactive_limit(name) and slower_median_s > INTERACTIVE_LIMIT_S:
            failures.append(name)
    if old_operant:
        ratio = measure_report_time_ratio(operant, old_operant, large_lab)
        if ratio > MAX_REPORT_TIME_RATIO:
            failures.append("a whole report")
    if failures:
        sys.exit(f"over the limit: {'; '.join(failures)}")


def main() -> None:
    """Runs the benchmarks with the command line's arguments."""
    operant = os.path.abspath(sys.argv[1])
    old_operant = os.path.abspath(sys.argv[3]) if len(sys.argv) > 3 else None
    with tempfile.TemporaryDirectory() as temporary_directory:
        labs_directory = sys.argv[2] if len(sys.argv) > 2 else temporary_directory
        run_benchmarks(operant, Path(labs_directory).absolute(), old_operant)


if __name__ == "__main__":
    main()
