#!/usr/bin/env python3
"""Exports a session of each library protocol as NWB. pynwb must validate it and read the log's
events from it, and nwbinspector's DANDI checks must find nothing wrong."""

import csv
import json
import subprocess
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any, NamedTuple

from nwbinspector import inspect_nwbfile, load_config
from pynwb import NWBHDF5IO, validate

PROTOCOL_DIRECTORY = Path(__file__).parents[2] / "protocols"
NWB_TABLE_BY_EVENT_KIND = {"input": "inputs", "output": "outputs", "sync": "outputs"}
STUDY_TEMPLATE = """name = "Library"
subjects = {subjects}
species = "Rattus norvegicus"
sex = "F"
born = "2020-02-01"
experimenter = "Skinner, Eve"
institution = "A university"
[phases.one]
protocol = "drl"
"""


class Event(NamedTuple):
    """The onset of a device or the entry into a state."""

    time_s: float
    name: str


def read_log_events(session_directory: Path) -> dict[str, list[Event]]:
    """Returns the events in the session's log, keyed by the NWB table that must contain them."""
    events = defaultdict(list)
    lines = (session_directory / "events.csv").read_text().splitlines()
    for row in csv.DictReader(lines):
        kind = row["kind"]
        time_s = float(row["time_s"])
        if kind == "state":
            events["states"].append(Event(time_s, row["name"]))
        elif kind == "end":
            events["states"].append(Event(time_s, "end"))
        elif kind in NWB_TABLE_BY_EVENT_KIND and row["value"] == "1":
            event = Event(time_s, row["name"] or "sync line")
            events[NWB_TABLE_BY_EVENT_KIND[kind]].append(event)
    return events


def read_nwb_events(nwb_file: Any) -> dict[str, list[Event]]:
    """Returns the events in each events table of `nwb_file` other than `log`."""
    events = {}
    for name, table in nwb_file.events.items():
        if name == "log":
            continue
        rows = table.to_dataframe().rename(columns={"state": "device"})
        events[name] = list(map(Event, rows.timestamp, rows.device))
    return events


def find_validation_failures(nwb_path: Path) -> list[str]:
    """Returns the messages of pynwb's validator and of nwbinspector's DANDI checks."""
    failures = [str(error) for error in validate(path=str(nwb_path))]
    for result in inspect_nwbfile(nwb_path, config=load_config("dandi")):
        if result:
            failures.append(
                f"{result.check_function_name} {result.location}: {result.message}"
            )
    return failures


def find_content_failures(nwb_path: Path, session_directory: Path) -> list[str]:
    """Returns a message for each part of the NWB file that differs from the session's files."""
    summary = json.loads((session_directory / "summary.json").read_text())
    failures = []
    with NWBHDF5IO(nwb_path) as reader:
        nwb_file = reader.read()
        if read_nwb_events(nwb_file) != read_log_events(session_directory):
            failures.append("the events differ from events.csv")
        trial_count = len(nwb_file.trials or [])
        if trial_count != summary["trials"]:
            failures.append(
                f"the trial count is {trial_count}, expected {summary['trials']}"
            )
        if nwb_file.protocol != (session_directory / "protocol.toml").read_text():
            failures.append("the protocol differs from protocol.toml")
    return failures


def run_operant(operant: Path, lab_directory: Path, *arguments: str) -> bytes:
    """Runs `operant` in `lab_directory` and returns its standard output, or raises if it fails."""
    return subprocess.check_output([operant, *arguments], cwd=lab_directory)


def simulate_library(operant: Path, lab_directory: Path) -> dict[str, Path]:
    """Simulates each library protocol, and returns a session's directory for each, keyed by subject."""
    session_directories = {}
    for protocol in sorted(path.stem for path in PROTOCOL_DIRECTORY.glob("*.toml")):
        if protocol == "yoked_infusions":
            # A yoked subject needs a master, so this protocol is simulated in its study.
            run_operant(
                operant, lab_directory, "simulate", "yoked_triads", "--data", "data"
            )
            session_directories["Y1"] = min((lab_directory / "data/Y1").glob("2*"))
            continue
        options = ["--data", "data", "--subject", protocol]
        options += ["--seed", "1", "--weight", "300", "--json"]
        output = run_operant(operant, lab_directory, "simulate", protocol, *options)
        session_directories[protocol] = lab_directory / json.loads(output)["folder"]
    return session_directories


def write_study(lab_directory: Path) -> None:
    """Writes a study that gives every simulated subject the metadata that DANDI requires."""
    subjects = [path.name for path in (lab_directory / "data").glob("[!.]*/")]
    (lab_directory / "studies").mkdir()
    study = STUDY_TEMPLATE.format(subjects=subjects)
    (lab_directory / "studies/library.toml").write_text(study)


def main() -> int:
    """Checks each exported session, and returns 1 if any has a failure."""
    operant = Path(sys.argv[1]).resolve()
    has_failed = False
    with tempfile.TemporaryDirectory() as temporary_directory:
        lab_directory = Path(temporary_directory)
        session_directories = simulate_library(operant, lab_directory)
        write_study(lab_directory)
        run_operant(
            operant, lab_directory, "export", "data", "--format", "nwb", "--out", "nwb"
        )
        for subject, session_directory in session_directories.items():
            nwb_path = lab_directory / "nwb" / f"{subject}_{session_directory.name}.nwb"
            failures = find_validation_failures(nwb_path)
            failures += find_content_failures(nwb_path, session_directory)
            status = "FAIL" if failures else "ok  "
            print(f"{status} {subject}", *failures, sep="\n    ", flush=True)
            if failures:
                has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
