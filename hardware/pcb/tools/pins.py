"""Traces each line from the pin that the firmware names, part by part, to its connectors.

No net's name is trusted: only which pins are connected, and what each kind of part does between its pins.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

from design import Circuit, Pin


class Channel(NamedTuple):
    """A route for a signal through a part."""

    input_pin: int
    output_pin: int
    is_inverting: bool = False


@dataclass
class SignalPath:
    """A connection that the firmware requires."""

    name: str
    start: Pin
    end: Pin
    is_inverted: bool = False


PICO = "A1"
PICO_3V3_PIN = 36
PICO_NON_GPIO_PINS = (3, 8, 13, 18, 23, 28, 30, 33)
PICO_GPIO_PINS = [pin for pin in range(1, 35) if pin not in PICO_NON_GPIO_PINS]
PICO_PIN_BY_GPIO = dict(zip([*range(23), 26, 27, 28], PICO_GPIO_PINS, strict=True))

LINE_COUNT = 16
LINES_PER_TERMINAL_BLOCK = 8
INPUT_TERMINAL_BLOCKS = ["J10", "J11"]
OUTPUT_TERMINAL_BLOCKS = ["J12", "J13"]
DB25_OUTPUT_PINS = [1, 15, 2, 16, 3, 17, 4, 18, 5, 19, 6, 20, 7, 21, 8, 22]
DB25_INPUT_PINS = [9, 10, 11, 12, 25, 13, 14, 23]
SHIFT_REGISTERS = ["U13", "U14", "U15"]
SHIFT_REGISTER_OUTPUT_PINS = [15, 1, 2, 3, 4, 5, 6, 7]

INVERTER_PINS = [(1, 2), (3, 4), (5, 6), (9, 8), (11, 10), (13, 12)]
CHANNELS_BY_PART_VALUE = {
    "ISO7760F": [Channel(pin, 17 - pin) for pin in range(2, 8)],
    "74HC14": [Channel(*pins, is_inverting=True) for pins in INVERTER_PINS],
    "74LVC1G17": [Channel(2, 4)],
    "74AHCT1G125": [Channel(2, 4)],
    "BSP75N": [Channel(1, 2, is_inverting=True)],
}
RESISTOR_CHANNELS = [Channel(1, 2), Channel(2, 1)]
# These are one pin on each supply net. No signal passes through a supply.
SUPPLY_PINS = [
    Pin("U9", "1"),
    Pin("U9", "2"),
    Pin("U9", "3"),
    Pin(PICO, "3"),
    Pin(PICO, "36"),
]


class PinMap:
    """The integer constants in the source of the firmware's pin map."""

    def __init__(self, rust_source: str) -> None:
        matches = re.findall(r"const (\w+): \w+ = (0x\w+|\d+);", rust_source)
        self.constants = {name: int(literal, 0) for name, literal in matches}

    def get_pico_pin(self, constant_name: str, offset: int = 0) -> Pin:
        """Returns the Pico's pin for the GPIO `offset` above the one in `constant_name`."""
        gpio = self.constants[constant_name] + offset
        return Pin(PICO, str(PICO_PIN_BY_GPIO[gpio]))


def get_channels(circuit: Circuit, part: str) -> list[Channel]:
    """Returns the routes through `part`, which are none if it passes no signal."""
    if part.startswith("R"):
        return RESISTOR_CHANNELS
    return CHANNELS_BY_PART_VALUE.get(circuit.part_values[part], [])


def trace_signal(circuit: Circuit, start: Pin) -> dict[Pin, bool]:
    """Returns every pin that a signal at `start` reaches, and whether it is inverted there."""
    supply_nets = {circuit.nets[pin] for pin in SUPPLY_PINS}
    inversion_by_pin: dict[Pin, bool] = {}
    pending_nets = [(circuit.nets[start], False)]
    while pending_nets:
        net, is_inverted = pending_nets.pop()
        if net in supply_nets:
            continue
        for pin, pin_net in circuit.nets.items():
            if pin_net != net or pin in inversion_by_pin:
                continue
            inversion_by_pin[pin] = is_inverted
            for channel in get_channels(circuit, pin.part):
                if str(channel.input_pin) == pin.number:
                    output_net = circuit.get_net(pin.part, channel.output_pin)
                    pending_nets.append(
                        (output_net, is_inverted ^ channel.is_inverting)
                    )
    return inversion_by_pin


def list_connector_pins(
    line_index: int, terminal_blocks: list[str], db25_pins: list[int]
) -> list[Pin]:
    """Returns the screw terminal of line `line_index`, and its DB25 pin if it has one."""
    block = terminal_blocks[line_index // LINES_PER_TERMINAL_BLOCK]
    pins = [Pin(block, str(line_index % LINES_PER_TERMINAL_BLOCK + 1))]
    if line_index < len(db25_pins):
        pins.append(Pin("J9", str(db25_pins[line_index])))
    return pins


def get_register_output(bit_index: int) -> Pin:
    """Returns the pin that outputs bit `bit_index` of the chain of shift registers."""
    register_index, output_index = divmod(bit_index, len(SHIFT_REGISTER_OUTPUT_PINS))
    return Pin(
        SHIFT_REGISTERS[register_index], str(SHIFT_REGISTER_OUTPUT_PINS[output_index])
    )


def list_direct_paths(pin_map: PinMap) -> list[SignalPath]:
    """Returns the paths of the TTL lines, the cut-off's readback, sync and sound."""
    return [
        SignalPath(
            "the TTL input", Pin("J3", "1"), pin_map.get_pico_pin("INPUT_1", LINE_COUNT)
        ),
        SignalPath(
            "the cut-off's readback", Pin("J6", "1"), pin_map.get_pico_pin("LIVE")
        ),
        SignalPath("sync", pin_map.get_pico_pin("SYNC"), Pin("J1", "1")),
        SignalPath("the TTL output", pin_map.get_pico_pin("OUTPUT_17"), Pin("J2", "1")),
        SignalPath("sound", pin_map.get_pico_pin("AUDIO"), Pin("U16", "1")),
        SignalPath("sound", pin_map.get_pico_pin("BCLK"), Pin("U16", "16")),
        SignalPath("sound", pin_map.get_pico_pin("LRCLK"), Pin("U16", "14")),
    ]


def list_register_paths(pin_map: PinMap) -> list[SignalPath]:
    """Returns the paths that drive the chain of shift registers, and the heartbeat's."""
    data_source = pin_map.get_pico_pin("DATA")
    clock = pin_map.get_pico_pin("CLOCK")
    latch = pin_map.get_pico_pin("LATCH")
    paths = []
    for register in SHIFT_REGISTERS:
        paths.append(SignalPath("the outputs' data", data_source, Pin(register, "14")))
        paths.append(SignalPath("the outputs' clock", clock, Pin(register, "11")))
        paths.append(SignalPath("the outputs' latch", latch, Pin(register, "12")))
        # Each register's serial output feeds the next register.
        data_source = Pin(register, "9")
    heartbeat = get_register_output(pin_map.constants["HEARTBEAT"])
    paths.append(SignalPath("the heartbeat", heartbeat, Pin("C17", "1")))
    return paths


def list_line_paths(pin_map: PinMap) -> list[SignalPath]:
    """Returns the paths between the chamber's input and output lines and their connectors."""
    paths = []
    for index in range(LINE_COUNT):
        input_pin = pin_map.get_pico_pin("INPUT_1", index)
        is_inverted = bool((pin_map.constants["INVERTED"] >> index) & 1)
        for pin in list_connector_pins(index, INPUT_TERMINAL_BLOCKS, DB25_INPUT_PINS):
            paths.append(SignalPath(f"input {index + 1}", pin, input_pin, is_inverted))

        output_pin = get_register_output(index)
        for pin in list_connector_pins(index, OUTPUT_TERMINAL_BLOCKS, DB25_OUTPUT_PINS):
            paths.append(
                SignalPath(f"output {index + 1}", output_pin, pin, is_inverted=True)
            )
    return paths


def find_faults(circuit: Circuit, pin_map: PinMap) -> Iterator[str]:
    """Yields a message for each difference between `circuit` and what `pin_map` requires."""
    paths = (
        list_direct_paths(pin_map)
        + list_register_paths(pin_map)
        + list_line_paths(pin_map)
    )
    for path in paths:
        if trace_signal(circuit, path.start).get(path.end) != path.is_inverted:
            yield f"{path.name} does not go from {path.start} to {path.end} as the firmware requires"

    pull_up_nets = {circuit.get_net("R1", 1), circuit.get_net("R1", 2)}
    latch_net = circuit.nets[pin_map.get_pico_pin("LATCH")]
    if pull_up_nets != {circuit.get_net(PICO, PICO_3V3_PIN), latch_net}:
        yield "R1 does not pull the latch up, so the firmware would detect a bare Pico"
