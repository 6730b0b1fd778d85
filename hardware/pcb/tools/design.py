"""Reads the parts and the connections of the KiCad project."""

import re
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

SCHEMATIC_FILE = "operant.kicad_sch"
LAYOUT_FILE = "operant.kicad_pcb"


class Pin(NamedTuple):
    """One pin of a part, identified by the part's reference and the pin's number."""

    part: str
    number: str

    def __str__(self) -> str:
        return f"{self.part} pin {self.number}"


@dataclass
class Circuit:
    """The value of each part, by reference, and the name of the net of each pin."""

    part_values: dict[str, str]
    nets: dict[Pin, str]

    def get_net(self, part: str, pin_number: int) -> str:
        """Returns the name of the net at pin `pin_number` of `part`."""
        return self.nets[Pin(part, str(pin_number))]


def run_kicad(project_directory: Path, arguments: str) -> None:
    """Runs kicad-cli with the space-separated `arguments`, and raises if it fails."""
    command = ["kicad-cli", *arguments.split()]
    subprocess.run(
        command, cwd=project_directory, check=True, stdout=subprocess.DEVNULL
    )


def export_text(project_directory: Path, arguments: str) -> str:
    """Runs kicad-cli with `arguments` that write one text file, and returns the text."""
    with tempfile.TemporaryDirectory() as temporary_directory:
        output_path = Path(temporary_directory, "out")
        command = ["kicad-cli", *arguments.split(), "-o", str(output_path)]
        subprocess.run(
            command, cwd=project_directory, check=True, stdout=subprocess.DEVNULL
        )
        return output_path.read_text()


def read_schematic(project_directory: Path) -> Circuit:
    """Returns the circuit in the netlist that KiCad exports from the schematic."""
    arguments = f"sch export netlist --format kicadxml {SCHEMATIC_FILE}"
    root = ElementTree.fromstring(export_text(project_directory, arguments))
    circuit = Circuit(part_values={}, nets={})
    for component in root.iter("comp"):
        circuit.part_values[component.attrib["ref"]] = component.findtext("value", "")
    for net in root.iter("net"):
        for node in net:
            pin = Pin(node.attrib["ref"], node.attrib["pin"])
            circuit.nets[pin] = net.attrib["name"]
    return circuit


def read_layout(project_directory: Path) -> Circuit:
    """Returns the circuit that the footprints and pads of the layout define."""
    text = (project_directory / LAYOUT_FILE).read_text()
    circuit = Circuit(part_values={}, nets={})
    for footprint in text.split("\n\t(footprint ")[1:]:
        properties = dict(re.findall(r'\(property "(\w+)" "(.*?)"', footprint))
        reference = properties["Reference"]
        circuit.part_values[reference] = properties["Value"]
        for pad in footprint.split("\n\t\t(pad ")[1:]:
            if net_match := re.search(r'\(net \d+ "(.*?)"', pad):
                pad_number = pad.split('"')[1]
                circuit.nets[Pin(reference, pad_number)] = net_match[1]
    return circuit
