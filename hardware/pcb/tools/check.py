"""Runs each check on the design, and then on copies with injected faults that it must find."""

import json
import shutil
import sys
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import order
import pins
import stages
from design import LAYOUT_FILE, SCHEMATIC_FILE, export_text, read_layout, read_schematic

PROJECT_DIRECTORY = Path(__file__).parent.parent
PIN_MAP_FILE = "pcb.rs"

Check = Callable[[Path], list[str]]
"""A check takes a project directory, and returns a message for each fault in it."""


@dataclass
class FileEdit:
    """A replacement of the first occurrence of `old_text` in one of the project's files."""

    file_name: str
    old_text: str
    new_text: str


@dataclass
class InjectedFault:
    """An edit after which `check` must return a message that contains `expected_message`."""

    check: Check
    edit: FileEdit
    expected_message: str


def check_electrical_rules(project_directory: Path) -> list[str]:
    """Returns the violations that KiCad's electrical rule check finds."""
    arguments = f"sch erc --severity-all --format json {SCHEMATIC_FILE}"
    report = json.loads(export_text(project_directory, arguments))
    faults = []
    for sheet in report["sheets"]:
        for violation in sheet["violations"]:
            faults.append(violation["description"])
    return faults


def check_design_rules(project_directory: Path) -> list[str]:
    """Returns the layout's design rule violations, and its differences from the schematic."""
    arguments = f"pcb drc --schematic-parity --severity-all --format json {LAYOUT_FILE}"
    report = json.loads(export_text(project_directory, arguments))
    faults = []
    for category in ["violations", "unconnected_items", "schematic_parity"]:
        for violation in report[category]:
            faults.append(f"{category}: {violation['description']}")
    return faults


def check_pin_map(project_directory: Path) -> list[str]:
    """Returns the differences of the schematic and the layout from the firmware's pin map."""
    pin_map = pins.PinMap((project_directory / PIN_MAP_FILE).read_text())
    circuits = {
        "schematic": read_schematic(project_directory),
        "layout": read_layout(project_directory),
    }
    faults = []
    for name, circuit in circuits.items():
        for fault in pins.find_faults(circuit, pin_map):
            faults.append(f"{name}: {fault}")
    return faults


def check_simulations(project_directory: Path) -> list[str]:
    """Returns the simulated measurements that are outside their limits."""
    results = stages.simulate_worst_cases(read_schematic(project_directory))
    return [result.description for result in results if not result.is_within_limit]


def check_order_files(project_directory: Path) -> list[str]:
    """Returns a message if the archive was not made from the current design."""
    if order.is_archive_current(project_directory):
        return []
    return [f"{order.ARCHIVE_FILE} is out of date: run tools/order.py"]


def make_ground_track_edit(start: str, end: str) -> FileEdit:
    """Returns an edit that adds a track on the PC's ground between two "x y" positions."""
    layout_text = (PROJECT_DIRECTORY / LAYOUT_FILE).read_text()
    text_before_net_name = layout_text[: layout_text.index(' "PC_GND")')]
    net_number = text_before_net_name.rpartition(" ")[2]
    segment = f'(segment (start {start}) (end {end}) (width 0.2) (layer "B.Cu") (net {net_number}))'
    return FileEdit(LAYOUT_FILE, "\n\t(segment", f"\n\t{segment}\n\t(segment")


CHECKS: list[Check] = [
    check_electrical_rules,
    check_design_rules,
    check_pin_map,
    check_simulations,
    check_order_files,
]
INJECTED_FAULTS = [
    InjectedFault(
        check_electrical_rules,
        FileEdit("outputs.kicad_sch", "(no_connect (at ", "(no_connect (at 1"),
        "not connected",
    ),
    InjectedFault(
        check_design_rules, make_ground_track_edit("80 65", "85 65"), "rule 'isolation'"
    ),
    InjectedFault(
        check_design_rules,
        FileEdit(LAYOUT_FILE, '"Value" "47k"', '"Value" "4.7k"'),
        "schematic_parity",
    ),
    InjectedFault(
        check_pin_map,
        FileEdit(PIN_MAP_FILE, "SYNC: usize = 18", "SYNC: usize = 19"),
        "layout: sync",
    ),
    InjectedFault(
        check_pin_map,
        FileEdit(PIN_MAP_FILE, "INVERTED: u32 = 0xffff", "INVERTED: u32 = 0x7fff"),
        "input 16",
    ),
    InjectedFault(
        check_pin_map,
        FileEdit("connectors.kicad_sch", '"OUT2"', '"OUT3"'),
        "schematic: output 2",
    ),
    InjectedFault(
        check_simulations,
        FileEdit("inputs.kicad_sch", '"Value" "15k"', '"Value" "10k"'),
        "input: at the gate, idle",
    ),
    InjectedFault(
        check_simulations,
        FileEdit("outputs.kicad_sch", '"Value" "100k"', '"Value" "220"'),
        "output: drive, which",
    ),
    InjectedFault(
        check_simulations,
        FileEdit("cutoff.kicad_sch", '"Value" "1u"', '"Value" "2.2u"'),
        "cut-off: last beat",
    ),
    InjectedFault(
        check_order_files, FileEdit(LAYOUT_FILE, "rev A", "rev B"), "out of date"
    ),
]


def run_check_on_copy(check: Check, edit: FileEdit | None = None) -> list[str]:
    """Returns the faults that `check` finds in a copy of the project, after `edit` if given."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        copy_directory = Path(temporary_directory, "pcb")
        shutil.copytree(PROJECT_DIRECTORY, copy_directory)
        shutil.copy(
            PROJECT_DIRECTORY / "../firmware/src/pins" / PIN_MAP_FILE, copy_directory
        )
        if edit:
            path = copy_directory / edit.file_name
            path.write_text(path.read_text().replace(edit.old_text, edit.new_text, 1))
        return check(copy_directory)


def get_check_name(check: Check) -> str:
    """Returns the name under which the result of `check` is printed."""
    return check.__name__.removeprefix("check_")


def main() -> None:
    """Prints every result, and exits with the failures if there are any."""
    for result in stages.simulate_worst_cases(read_schematic(PROJECT_DIRECTORY)):
        print("simulated", result.description)

    failures = []
    for check in CHECKS:
        faults = run_check_on_copy(check)
        print("FAILED" if faults else "ok", get_check_name(check))
        failures += faults

    for injected in INJECTED_FAULTS:
        faults = run_check_on_copy(injected.check, injected.edit)
        expected = injected.expected_message
        is_found = any(expected in fault for fault in faults)
        status = "ok" if is_found else "FAILED"
        print(status, get_check_name(injected.check), "on an injected fault:", expected)
        if not is_found:
            failures.append(f"an injected fault was not found: {expected}")

    if failures:
        sys.exit("\n".join(failures))


if __name__ == "__main__":
    main()
