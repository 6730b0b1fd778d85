"""Builds labs to time commands in: copies of the simulated 24-rat study, laid out as a real lab's."""

import hashlib
import json
import os
import shutil
import subprocess
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any

STUDY_FILE = "protocols/studies/losses_disguised_as_wins.toml"
STUDY_NAME = "Losses disguised as wins"
STUDY_DAY_COUNT = 73
CHAMBER_COUNT = 24
COHORT_NAMES = "ABCDEFGHIJ"
# This phase is appended to the study so that every rat is still due to run.
EXTRA_PHASE = """[phases.upkeep]
protocol = "risky_choice"
sessions = 100

"""
HARD_LINKED_FILES = [
    "events.csv",
    "protocol.toml",
    "wiring.toml",
    "summary.json",
    "trials.csv",
]


@dataclass(frozen=True)
class Lab:
    """A lab in which each cohort is a copy of the first `day_count` days of the study."""

    directory: Path
    cohort_count: int
    day_count: int

    @property
    def data_directory(self) -> Path:
        """This directory has a subdirectory for each rat."""
        return self.directory / "data"

    @property
    def marker_path(self) -> Path:
        """This file exists once the lab is built, and holds the date of its last sessions."""
        return self.directory / "built"

    def count_sessions(self) -> int:
        """Returns the number of sessions that the lab is built with."""
        return self.cohort_count * CHAMBER_COUNT * self.day_count

    def build(self, operant: str, source_directory: Path) -> None:
        """Builds the lab from the simulated study in `source_directory`, unless it is built."""
        if self.marker_path.exists():
            return
        command = [
            operant,
            "init",
            str(self.directory),
            "--virtual",
            str(CHAMBER_COUNT),
        ]
        subprocess.run(command, check=True, capture_output=True)
        self.write_rack_file()
        for cohort in COHORT_NAMES[: self.cohort_count]:
            self.write_study_file(cohort)
            for rat_directory in sorted(source_directory.iterdir()):
                self.copy_rat(rat_directory, cohort)
        self.marker_path.write_text(get_yesterday().isoformat())

    def write_rack_file(self) -> None:
        """Writes a rack file in which chamber N uses the link portN in the lab's directory."""
        with (self.directory / "rack.toml").open("w") as file:
            for number in range(1, CHAMBER_COUNT + 1):
                file.write(f'[chambers.{number}]\nwiring = "two_lever"\n')
                file.write(f'port = "{self.directory}/port{number}"\n')

    def write_study_file(self, cohort: str) -> None:
        """Writes a copy of the study named `cohort`, whose rats have that name as a prefix."""
        text = (self.directory / STUDY_FILE).read_text()
        text = text.replace("[analyses]", EXTRA_PHASE + "[analyses]")
        text = text.replace(f'"{STUDY_NAME}"', f'"{cohort}"')
        text = text.replace('"R', f'"{cohort}R')
        (self.directory / f"studies/{cohort}.toml").write_text(text)

    def copy_rat(self, rat_directory: Path, cohort: str) -> None:
        """Copies a rat's sessions into `cohort`, so that they end yesterday and each has a weight."""
        subject = cohort + rat_directory.name
        subject_directory = self.data_directory / subject
        rat_number = int(rat_directory.name.removeprefix("R"))
        sessions = sorted(rat_directory.iterdir())[: self.day_count]
        record_lines = []
        for index, session in enumerate(sessions):
            day = get_yesterday() - timedelta(days=self.day_count - 1 - index)
            header = json.loads((session / "session.json").read_text())
            header["study"]["study"] = cohort
            header["subject"] = subject
            header["started"] = f"{day}T09:00:00Z"
            header["origin"] = "virtual_board"
            header["chamber"] = str(rat_number)
            copy_session(session, subject_directory / f"{day}_090000", header)
            record = {"at": header["started"], "record": "weigh", "grams": 300}
            record_lines.append(json.dumps(record) + "\n")
        (subject_directory / "records.jsonl").write_text("".join(record_lines))

    def reset(self) -> None:
        """Removes the reports, and the sessions and records that a benchmark has added."""
        last_date = self.marker_path.read_text()
        shutil.rmtree(self.data_directory / "reports", ignore_errors=True)
        shutil.rmtree(self.directory / "scratch", ignore_errors=True)
        (self.data_directory / "chambers.jsonl").unlink(missing_ok=True)
        for session in self.data_directory.glob("*/2*"):
            session_date = session.name[: len(last_date)]
            if session_date > last_date:
                shutil.rmtree(session)
        for records_path in self.data_directory.glob("*/records.jsonl"):
            lines = records_path.read_text().splitlines(keepends=True)
            records_path.write_text("".join(lines[: self.day_count]))


def get_yesterday() -> date:
    """Returns yesterday's date in the local time zone."""
    return datetime.now(UTC).astimezone().date() - timedelta(days=1)


def copy_session(source: Path, destination: Path, header: dict[str, Any]) -> None:
    """Copies the session at `source` with a new `header` and matching checksums.

    The large files are hard links. The fits are a placeholder, which no command reads.
    """
    shutil.rmtree(destination, ignore_errors=True)
    destination.mkdir(parents=True)
    checksum_lines = []
    for line in (source / "SHA256SUMS").read_text().splitlines(keepends=True):
        file_name = line.split()[1]
        if file_name in HARD_LINKED_FILES:
            os.link(source / file_name, destination / file_name)
            checksum_lines.append(line)

    new_files = {"session.json": json.dumps(header, indent=2), "fits.json": "{}"}
    for file_name, text in new_files.items():
        (destination / file_name).write_text(text)
        checksum = hashlib.sha256(text.encode()).hexdigest()
        checksum_lines.append(f"{checksum}  {file_name}\n")
    (destination / "SHA256SUMS").write_text("".join(checksum_lines))
