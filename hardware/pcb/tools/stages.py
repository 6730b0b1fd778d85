"""Simulates the input, output, cut-off and supply stages at their corners.

The parts, their values and their connections come from the schematic. The semiconductors' models are plain
ones, set to the worst that their ratings allow: no maker's model is used.
"""

import itertools
import math
import re
import subprocess
from collections.abc import Iterator
from dataclasses import dataclass

from design import Circuit, Pin

# These are the SPICE elements for each part value. `@` is the reference, and `{n}` the node at pin n.
ELEMENT_TEMPLATES = {
    "1N4148W": "D@ {2} {1} silicon",
    "BAT54S": "D@a {1} {3} schottky\nD@b {3} {2} schottky",
    "BZX84C12": "D@ {1} {3} zener",
    "2N7002": "M@ {3} {1} {2} {2} small",
    "SUD50P06-15": "M@ {2} {1} {3} {3} large\nD@ {2} {3} silicon",
    "G5Q-1A DC24": "R@ {5} n@ 2880\nL@ n@ {1} 2",
    "BSP75N": "R@ {1} {3} 25k\nD@ {3} {2} clamp\nB@ {2} {3} "
    "I=min(max(v({1},{3})-2.5,0),1)*min(v({2},{3})/1.15,most)",
}
# The parameter `spread` moves these capacitors to opposite ends of their tolerance.
TOLERANCE_FACTORS = {"C18": "*spread", "C17": "/spread"}
MAX_PIN_NUMBER = 5
COMMON_MODELS = """
.model silicon d(is=2n n=1.8 rs=0.1)
.model schottky d(is=100n n=1.1 rs=2)
.model zener d(bv=12.7)
.model large pmos(vto=-3 kp=20)
.model contact sw(vt=0.5 ron=1 roff=1e9)
"""


@dataclass
class Limit:
    """The range that a measurement must stay within. Only one of the bounds is set."""

    name: str
    unit: str
    minimum: float = -math.inf
    maximum: float = math.inf


@dataclass
class Simulation:
    """The SPICE input for one stage, and the limits on its results."""

    deck: str
    corners: dict[str, list[float]]
    """This maps the name of each SPICE parameter to its extreme values."""
    limits: dict[str, Limit]
    """This maps the name in each `.meas` statement to its limit."""


@dataclass
class WorstCase:
    """The result of one measurement at its worst corner."""

    description: str
    is_within_limit: bool


def format_node(net: str) -> str:
    """Returns the SPICE node name for `net`."""
    if net == "GND":
        return "0"
    return "n" + re.sub(r"\W", "_", net)


def get_node(circuit: Circuit, part: str, pin_number: int) -> str:
    """Returns the SPICE node at pin `pin_number` of `part`."""
    return format_node(circuit.get_net(part, pin_number))


def format_netlist(circuit: Circuit, parts: str) -> str:
    """Returns the SPICE elements for the space-separated references in `parts`."""
    lines = []
    for part in parts.split():
        nodes = []
        for pin_number in range(MAX_PIN_NUMBER + 1):
            net = circuit.nets.get(Pin(part, str(pin_number)), "")
            nodes.append(format_node(net))
        value = circuit.part_values[part]
        factor = TOLERANCE_FACTORS.get(part, "")
        passive_template = f"@ {{1}} {{2}} '{value}{factor}'"
        template = ELEMENT_TEMPLATES.get(value, passive_template)
        lines.append(template.replace("@", part).format(*nodes))
    return "\n".join(lines)


def simulate_corners(simulation: Simulation) -> list[dict[str, float]]:
    """Runs ngspice at each combination of the corners, and returns each run's measurements."""
    runs = []
    for values in itertools.product(*simulation.corners.values()):
        parameters = zip(simulation.corners, values, strict=True)
        assignments = " ".join(f"{name}={value}" for name, value in parameters)
        deck = f"stage\n.param {assignments}\n{COMMON_MODELS}{simulation.deck}\n.end\n"
        process = subprocess.run(
            ["ngspice", "-b"], input=deck, text=True, capture_output=True, check=False
        )
        matches = re.findall(r"^(\w+) *= *(\S+e[+-]\d+)", process.stdout, re.MULTILINE)
        runs.append({name: float(value) for name, value in matches})
    return runs


def build_input_simulation(circuit: Circuit) -> Simulation:
    """Models a sensor that drops 2 V and leaks 0.3 mA, on 5 m of cable.

    The gate's thresholds are the widest that its ratings allow.
    """
    line = get_node(circuit, "J10", 1)
    gate = get_node(circuit, "U10", 1)
    deck = f"""{format_netlist(circuit, "R101 R121 R141 C101")}
V1 n_28V 0 'supply'
V5 logic 0 4.75
Vclamp clamped logic 0
Dclamp {gate} clamped silicon
Ccable {line} 0 500p
Ileak {line} 0 'leak'
Vdrop drop 0 'drop'
Vpress press 0 PULSE(0 1 10u 1n 1n 40u 1)
Spress {line} drop press 0 contact
Vwrong wrong 0 30
Vslip slip 0 PULSE(0 1 120u 1n 1n 1 2)
Sslip {line} wrong slip 0 contact
.tran 20n 150u
.meas tran idle min v({gate}) from=0 to=9u
.meas tran pressed max v({gate}) from=40u to=49u
.meas tran on trig at=10u targ v({gate}) val=0.9 fall=1
.meas tran release trig at=50u targ v({gate}) val=3.7 td=50u rise=1
.meas tran clamp max i(Vclamp)
.meas tran heat max par('(v(n_28V)-v({line}))*-i(V1)')"""
    corners: dict[str, list[float]] = {
        "supply": [23.5, 30],
        "leak": [0, 3e-4],
        "drop": [0, 2],
    }
    limits = {
        "idle": Limit("input: at the gate, idle", "V", minimum=3.7),
        "pressed": Limit("input: at the gate, in a response", "V", maximum=0.9),
        "on": Limit("input: delay to a response", "s", maximum=3e-6),
        "release": Limit("input: delay to its end", "s", maximum=20e-6),
        "clamp": Limit(
            "input: in the gate's clamp, with 30 V on the line", "A", maximum=1e-3
        ),
        "heat": Limit("input: heat in its pull-up", "W", maximum=0.125),
    }
    return Simulation(deck, corners, limits)


def build_output_simulation(circuit: Circuit) -> Simulation:
    """Models a hot switch with a 0.5 A, 0.5 H solenoid, and another with a cold 100 mA lamp."""
    gate = get_node(circuit, "U13", 15)
    lamp_gate = get_node(circuit, "U13", 1)
    coil = get_node(circuit, "J12", 1)
    lamp = get_node(circuit, "J12", 2)
    deck = f"""{format_netlist(circuit, "Q101 R161 Q102 R162")}
.model clamp d(bv='volts' rs=0.1)
V1 rail 0 30
V5 logic 0 4.85
Venable enable 0 PULSE(0 1 1m 1u 1u 100m 1)
.model register sw(vt=0.5 ron=70 roff=2meg)
S1 logic {gate} enable 0 register
S2 logic {lamp_gate} enable 0 register
Vcoil rail a 0
Rcoil a b 60
Lcoil b {coil} 0.5
Rloss b {coil} 100k
Vlamp rail c 0
Blamp c {lamp} I=v(c,{lamp})/(28+252*(1-exp(-max(time-1m,0)/20m)))
.tran 20u 130m
.meas tran drive find v({gate}) at=90m
.meas tran idle find v({gate}) at=0.5m
.meas tran heat find par('v({coil})*i(Vcoil)') at=90m
.meas tran kick integ par('v({coil})*i(Vcoil)') from=101m to=130m
.meas tran peak max v({coil})
.meas tran left find i(Vcoil) at=120m
.meas tran lit find par('v(rail)-v({lamp})') at=6m"""
    corners: dict[str, list[float]] = {"volts": [60, 75], "most": [1.0, 1.9]}
    limits = {
        "drive": Limit("output: drive, which its protection needs", "V", minimum=4.5),
        "idle": Limit("output: drive while the register is disabled", "V", maximum=0.8),
        "heat": Limit("output: heat at 0.5 A", "W", maximum=0.5),
        "kick": Limit("output: energy of a solenoid's kick", "J", maximum=0.55),
        "peak": Limit("output: peak of that kick", "V", maximum=80),
        "left": Limit("output: in the solenoid 20 ms later", "A", maximum=1e-3),
        "lit": Limit("output: across a cold lamp after 5 ms", "V", minimum=28),
    }
    return Simulation(deck, corners, limits)


def build_cut_off_simulation(circuit: Circuit) -> Simulation:
    """Models one stray edge, then slow beats with a 20 ms stall, then a heartbeat stuck high or low."""
    heartbeat = get_node(circuit, "U15", 15)
    coil_supply = get_node(circuit, "J14", 7)
    coil_return = get_node(circuit, "Q3", 3)
    deck = f"""{format_netlist(circuit, "R11 C17 D5 C18 R12 Q2 Q3 K1 K2 D6")}
.model small nmos(vto='threshold' kp=0.1)
V1 {coil_supply} 0 23
Vbeat square 0 PULSE(0 1 0 1u 1u 1.5m 3m)
Bbeat {heartbeat} 0 V=logic*(time<10m ? 0 : time<100m ? 1 : time>400m ? stuck : time>330m && time<350m ? 0 : v(square))
Bcoil coil 0 V=v({coil_supply},{coil_return})
.tran 100u 800m
.meas tran stray max v(coil) from=0 to=99m
.meas tran close trig at=100m targ v(coil) val=18 rise=1
.meas tran held min v(coil) from=300m to=400m
.meas tran open trig at=400m targ v(coil) val=1.2 fall=last"""
    corners: dict[str, list[float]] = {
        "logic": [4.75, 5.25],
        "threshold": [1, 2.5],
        "spread": [0.9, 1.1],
        "stuck": [0, 1],
    }
    limits = {
        "stray": Limit(
            "cut-off: across the coils after one stray edge", "V", maximum=18
        ),
        "close": Limit(
            "cut-off: first beat to the relays' pulling in", "s", maximum=0.2
        ),
        "held": Limit("cut-off: across the coils through a stall", "V", minimum=18),
        "open": Limit("cut-off: last beat to their release", "s", maximum=0.25),
    }
    return Simulation(deck, corners, limits)


def build_supply_simulation(circuit: Circuit) -> Simulation:
    """Models the supply into a 3 A load, and then with its leads reversed."""
    fuse_output = get_node(circuit, "F1", 2)
    gate = get_node(circuit, "Q1", 1)
    deck = f"""{format_netlist(circuit, "Q1 R9 D3")}
V1 {fuse_output} 0 PWL(0 'supply' 1m 'supply' 2m '-supply')
Rload n_28V 0 'supply/3'
.tran 10u 3m
.meas tran drop find par('supply-v(n_28V)') at=0.5m
.meas tran gate max par('v(n_28V)-v({gate})')
.meas tran reversed find v(n_28V) at=2.9m"""
    corners: dict[str, list[float]] = {"supply": [24, 30]}
    limits = {
        "drop": Limit("supply: lost in the switch at 3 A", "V", maximum=0.3),
        "gate": Limit("supply: across its gate", "V", maximum=20),
        "reversed": Limit(
            "supply: on the board, with the leads reversed", "V", minimum=-0.3
        ),
    }
    return Simulation(deck, corners, limits)


def find_worst_case(
    runs: list[dict[str, float]], measurement: str, limit: Limit
) -> WorstCase:
    """Compares the worst value of `measurement` in `runs` with `limit`.

    A measurement is absent from a run if its event never occurred, which fails the limit.
    """
    if limit.minimum > -math.inf:
        worst_value = min(run.get(measurement, -math.inf) for run in runs)
        requirement = f"at least {limit.minimum:g}"
    else:
        worst_value = max(run.get(measurement, math.inf) for run in runs)
        requirement = f"at most {limit.maximum:g}"
    return WorstCase(
        description=f"{limit.name}: {worst_value:.3g} {limit.unit} ({requirement})",
        is_within_limit=limit.minimum <= worst_value <= limit.maximum,
    )


def simulate_worst_cases(circuit: Circuit) -> Iterator[WorstCase]:
    """Simulates every stage of `circuit`, and yields the worst case of each measurement."""
    simulations = [
        build_input_simulation(circuit),
        build_output_simulation(circuit),
        build_cut_off_simulation(circuit),
        build_supply_simulation(circuit),
    ]
    for simulation in simulations:
        runs = simulate_corners(simulation)
        for measurement, limit in simulation.limits.items():
            yield find_worst_case(runs, measurement, limit)
