#!/usr/bin/env python3
"""Runs a Windows build under Wine beside the Linux build, and compares what they write and print."""

import argparse
import csv
import json
import math
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import unquote

RELEASED_DIRECTORY = Path(__file__).resolve().parent.parent / "released"
NON_PORTABLE_SUBJECTS = ["CON", "nul.1", "a:b", "R9.", "who?", "a\\b"]
STUDY = f"""
name = "laptop"
subjects = {json.dumps(NON_PORTABLE_SUBJECTS)}
seed = 1
phases.choice = {{ protocol = "concurrent_vi", sessions = 3, set = {{ session_length = "4 min" }} }}
analyses.pellets = {{ fit = "anova", measure = "pellets", within = "session" }}
"""
WINDOWS_DEVICE_NAME = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
# Fits use the system's own exp and log, whose last digits differ.
FIT_TOLERANCE = 1e-6


@dataclass
class Build:
    """One build of the program, with the directory that it runs in."""

    command: list[str]
    directory: Path

    def try_command(self, *arguments: str) -> subprocess.CompletedProcess[str]:
        """Runs the program with `arguments`, and returns the result even if it fails."""
        return subprocess.run(
            [*self.command, *arguments],
            cwd=self.directory,
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    def run_command(self, *arguments: str) -> str:
        """Runs the program with `arguments` and returns its output, or exits if it fails."""
        result = self.try_command(*arguments)
        require(result.returncode == 0, f"{arguments} failed: {result.stderr}")
        return result.stdout


def require(condition: bool, message: str) -> None:
    """Exits with `message` unless `condition` is true."""
    if not condition:
        sys.exit(f"FAILED: {message}")


def require_same_output(linux: Build, windows: Build, *arguments: str) -> None:
    """Exits unless both builds print the same non-empty output for `arguments`."""
    expected = linux.run_command(*arguments)
    actual = windows.run_command(*arguments)
    require(bool(expected), f"{arguments} printed nothing")
    require(actual == expected, f"{arguments} printed\n{actual}\nexpected\n{expected}")


def read_files(root: Path, pattern: str) -> dict[Path, bytes]:
    """Returns the contents of the files under `root` that match `pattern`, by relative path."""
    return {path.relative_to(root): path.read_bytes() for path in root.rglob(pattern)}


def check_simulated_study(linux: Build, windows: Build, study: str, days: int) -> None:
    """Both builds simulate `study`, and must write the same logs."""
    data = f"simulated-{study}"
    options = ["--data", data, "--seed", "1", "--date", "2026-03-02"]
    for build in (linux, windows):
        build.run_command("simulate", study, *options, "--days", str(days))
    for pattern in ("events.csv", "trials.csv", "summary.json"):
        expected = read_files(linux.directory / data, pattern)
        actual = read_files(windows.directory / data, pattern)
        require(actual == expected, f"{study}: {pattern} differs")
    log_count = len(read_files(windows.directory / data, "events.csv"))
    require(log_count > 0, f"{study} has no logs")
    windows.run_command("verify", data)
    print(f"{study}: {log_count} logs have the same bytes", flush=True)


def check_report(windows: Build, data: str) -> None:
    """The Windows build writes pages in which every link leads to a page."""
    result = json.loads(windows.run_command("report", data, "--json"))
    require(result["failures"] == [], f"the report failed: {result['failures']}")
    reports = windows.directory / data / "reports"
    pages = list(reports.glob("*.html"))
    require(reports / "index.html" in pages, "the report has no index")
    for page in pages:
        for link in re.findall(r'href="([^"#:]+)', page.read_text(encoding="utf-8")):
            target = reports / unquote(link)
            require(target.exists(), f"{page.name} links to the missing {link}")
    print(f"{data}: {len(pages)} pages, with no dead link", flush=True)


def check_file_names(root: Path) -> None:
    """Every name under `root` is one that Windows can create."""
    for path in root.rglob("*"):
        is_invalid = (
            WINDOWS_DEVICE_NAME.fullmatch(path.name)
            or path.name.endswith((".", " "))
            or re.search(r'[<>:"\\|?*]', path.name)
        )
        require(not is_invalid, f"Windows does not allow the name {path.name}")


def list_verified_row_counts(build: Build, data: str) -> list[int]:
    """Verifies `data`, and returns each session's row count. Paths differ between systems."""
    sessions = json.loads(build.run_command("verify", data, "--json"))["sessions"]
    return sorted(session["rows"] or 0 for session in sessions)


def check_same_output_for_data(linux: Build, windows: Build, data: str) -> None:
    """Both builds read `data`, of which each has a copy, and must print the same."""
    expected_row_counts = list_verified_row_counts(linux, data)
    require(
        list_verified_row_counts(windows, data) == expected_row_counts,
        f"{data} verifies differently",
    )
    by_subject = ["--measure", "pellets", "--by", "subject"]
    require_same_output(linux, windows, "summarise", data, *by_subject)
    for table in ("sessions", "events", "medpc"):
        options = ["--format", table, "--out", "-"]
        require_same_output(linux, windows, "export", data, *options)
    print(f"{data} reads the same", flush=True)


def check_copied_data(linux: Build, windows: Build) -> None:
    """Data that Linux wrote are copied to Windows, whatever the subjects are called."""
    source = linux.directory / "simulated-laptop"
    check_file_names(source)
    for build in (linux, windows):
        data = build.directory / "copied"
        shutil.copytree(source, data)
        # Release 0.2.0 stored this subject under a name that Windows reserves.
        (data / "%43ON").rename(data / "CON")
        build.run_command("weigh", "CON", "301", "--data", "copied")
        require(not (data / "%43ON").exists(), "CON was given a second directory")
    check_same_output_for_data(linux, windows, "copied")

    for release in ("format-1", "format-2"):
        for build in (linux, windows):
            shutil.copytree(
                RELEASED_DIRECTORY / release / "lab", build.directory / release
            )
        check_same_output_for_data(linux, windows, f"{release}/data")
        require_same_output(linux, windows, "today", "--data", f"{release}/data")


def check_fits(linux: Build, windows: Build) -> None:
    """Both builds fit the same models, with log likelihoods within FIT_TOLERANCE."""
    data = "format-2/data/Q1"
    arguments = ["fit", "rl", data, "--json"]
    expected_fits = json.loads(linux.run_command(*arguments))["fits"]
    actual_fits = json.loads(windows.run_command(*arguments))["fits"]
    require(bool(expected_fits), f"{data} has no fits")
    for expected, actual in zip(expected_fits, actual_fits, strict=True):
        require(
            math.isclose(actual["log_lik"], expected["log_lik"], rel_tol=FIT_TOLERANCE),
            f"{actual['model']} has {actual['log_lik']}, expected {expected['log_lik']}",
        )


def check_other_commands(linux: Build, windows: Build) -> None:
    """The remaining offline commands succeed on Windows, and `check` and `explain` agree."""
    data = "simulated-laptop"
    require_same_output(linux, windows, "check", "risky_choice")
    require_same_output(linux, windows, "explain", "five_choice")
    windows.run_command("init", "lab")
    windows.run_command("demo", "--data", "demo")
    windows.run_command("review", "demo")
    windows.run_command("analyse", "laptop", "--data", data)
    windows.run_command("export", data, "--format", "nwb", "--out", "nwb")
    check_file_names(windows.directory / "nwb")

    windows.run_command("import", data, "--data", "joined")
    windows.run_command("verify", "joined")
    windows.run_command("export", data, "--format", "medpc", "--out", "medpc.txt")
    profile = windows.run_command("import", "--default-profile")
    (windows.directory / "profile.toml").write_text(profile, encoding="utf-8")
    windows.run_command(
        "import", "medpc.txt", "--profile", "profile.toml", "--data", "imported"
    )
    windows.run_command("verify", "imported")


def check_alignment(linux: Build, windows: Build) -> None:
    """Both builds align a session with a recorder whose clock is 5 s ahead."""
    session = "simulated-laptop/R9%2E/2026-03-02_090000"
    with (linux.directory / session / "events.csv").open() as log:
        onsets = [
            float(row["time_s"]) + 5
            for row in csv.DictReader(log)
            if row["kind"] == "sync" and row["value"] == "1"
        ]
    for build in (linux, windows):
        (build.directory / "pulses.csv").write_text("\n".join(map(str, onsets)))
        build.run_command("align", session, "pulses.csv", "--out", "aligned.csv")
    expected = read_files(linux.directory, "aligned.csv")
    require(read_files(windows.directory, "aligned.csv") == expected, "align differs")


def check_rack_commands(linux: Build, windows: Build) -> None:
    """Each command that only Linux lists says in one line that it needs Linux."""
    listed_command = re.compile(r"^  ([a-z-]+) ", re.MULTILINE)
    linux_commands = set(listed_command.findall(linux.run_command("--help")))
    windows_commands = set(listed_command.findall(windows.run_command("--help")))
    rack_commands = linux_commands - windows_commands
    require("daemon" in rack_commands, "the Windows build lists `daemon`")
    for name in sorted(rack_commands):
        result = windows.try_command(name, "1", "--subject", "R1")
        expected = f"error: `operant {name}` needs Linux: run it on the rack's PC\n"
        require(result.returncode == 1, f"{name} exited with {result.returncode}")
        require(result.stderr == expected, f"{name} printed {result.stderr}")


def main() -> None:
    """Runs every check in a temporary Wine prefix."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("linux", type=Path, help="the Linux build")
    parser.add_argument("windows", type=Path, help="the Windows build")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary_directory:
        root = Path(temporary_directory)
        os.environ.update(
            WINEPREFIX=str(root / "wine"), WINEDEBUG="-all", TZ="UTC", LC_ALL="C.UTF-8"
        )
        linux = Build([str(args.linux.resolve())], root / "linux")
        windows = Build(["wine", str(args.windows.resolve())], root / "windows")
        for build in (linux, windows):
            (build.directory / "studies").mkdir(parents=True)
            (build.directory / "studies/laptop.toml").write_text(STUDY)
        # Otherwise Wine starts its services again for each command.
        (root / "wine").mkdir()
        subprocess.run(["wineserver", "--persistent"], check=True)
        try:
            subprocess.run(
                ["wineboot", "--init"], check=True, stderr=subprocess.DEVNULL
            )
            check_rack_commands(linux, windows)
            check_simulated_study(linux, windows, "laptop", days=3)
            check_simulated_study(linux, windows, "spontaneous_recovery_1", days=1)
            check_report(windows, "simulated-spontaneous_recovery_1")
            check_copied_data(linux, windows)
            check_report(windows, "copied")
            check_other_commands(linux, windows)
            check_fits(linux, windows)
            check_alignment(linux, windows)
        finally:
            subprocess.run(["wineserver", "--kill"], check=False)
    print("The Windows build agrees with the Linux build.")


if __name__ == "__main__":
    main()
