#!/usr/bin/env python3
"""Times the binomial mixed models on one core against mixed_reference.R in $OPERANT_REFERENCE.

Operant's time is its whole process, with its candidate models and decay curves. lme4's is the one
fit alone. Exits non-zero if either model is under 10 times as fast.
"""

import argparse
import importlib
import json
import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from fits import get_oracle_fit_s, time_command

MIN_SPEEDUP = 10


@dataclass
class Case:
    """A model, and the size of the simulated cohort that it is fitted to."""

    model: str
    rat_count: int
    sessions_per_phase: int


CASES = [
    Case("choice", rat_count=24, sessions_per_phase=10),
    Case("choice", rat_count=12, sessions_per_phase=1),
    Case("history", rat_count=12, sessions_per_phase=1),
    Case("history", rat_count=24, sessions_per_phase=2),
]


def measure_speedup(operant: Path, oracle: Path, model: str, table: Path) -> float:
    """Fits `model` to `table` with both programs, and returns lme4's time over Operant's."""
    lme4_run = time_command("Rscript", oracle, model, table)
    lme4_s = get_oracle_fit_s(lme4_run)
    trial_count = json.loads(lme4_run.output)["observations"]
    options = ["--as-published", "--threads", 1]
    operant_s = time_command(operant, "fit", model, table, *options, run_count=5).wall_s
    speedup = lme4_s / operant_s
    print(
        f"{model}, {trial_count:,} trials: {operant_s * 1e3:.0f} ms; "
        f"lme4 {lme4_s:.1f} s; {speedup:.0f} times as fast",
        flush=True,
    )
    return speedup


def main() -> int:
    """Times every case, and returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    oracle = Path(os.environ["OPERANT_REFERENCE"]) / "mixed_reference.R"
    sys.path.append(str(Path(__file__).parents[1] / "tests/checks"))
    cohort = importlib.import_module("cohort")

    speedups = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        table = Path(temporary_directory) / "cohort.csv"
        for case in CASES:
            trials = cohort.simulate_risky_choice(
                args.seed, case.rat_count, case.sessions_per_phase
            )
            trials.to_csv(table, index=False)
            speedups.append(measure_speedup(args.operant, oracle, case.model, table))
    return 0 if min(speedups) >= MIN_SPEEDUP else 1


if __name__ == "__main__":
    sys.exit(main())
