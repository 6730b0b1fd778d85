#!/usr/bin/env python3
"""Times `operant fit`, as a whole process, against the SciPy oracles in $OPERANT_REFERENCE.

Exits non-zero if `fit rl` is under 50 times as fast, or grows faster than the trials do.
"""

import argparse
import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

MIN_SPEEDUP = 50
MAX_GROWTH_FOR_TENFOLD_TRIALS = 12
RAT_COUNT = 6
SESSIONS_PER_PHASE = 10


class TimedRun(NamedTuple):
    """The duration and the standard output of one run of a command."""

    wall_s: float
    cpu_s: float
    output: bytes


def get_children_cpu_s() -> float:
    """Returns the total CPU time of the child processes that have been waited for."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def time_command(*command: object, run_count: int = 1) -> TimedRun:
    """Runs `command` `run_count` times, and returns the fastest run, as the least disturbed."""
    arguments = [str(argument) for argument in command]
    runs = []
    for _ in range(run_count):
        start_cpu_s = get_children_cpu_s()
        start_time = time.perf_counter()
        output = subprocess.check_output(arguments)
        wall_s = time.perf_counter() - start_time
        runs.append(TimedRun(wall_s, get_children_cpu_s() - start_cpu_s, output))
    return min(runs)


def get_oracle_fit_s(run: TimedRun) -> float:
    """Returns the fitting time that an oracle printed, without the share spent waiting for a CPU.

    Other load would otherwise lengthen the oracle's long run more than Operant's short one.
    """
    reported_s: float = json.loads(run.output)["seconds"]
    return reported_s * min(1, run.cpu_s / run.wall_s)


@dataclass
class FitBenchmark:
    """The programs to compare, and the directory for the tables that they fit."""

    operant: Path
    reference_directory: Path
    table_directory: Path
    seed: int

    def time_oracle(self, script_name: str, *arguments: object) -> TimedRun:
        """Runs the reference script `script_name` once with `arguments`."""
        return time_command(
            sys.executable, self.reference_directory / script_name, *arguments
        )

    def time_fit(self, family: str, table: Path, thread_count: int = 1) -> TimedRun:
        """Returns the fastest of several runs of `operant fit` for `family` on `table`."""
        options = ["--json", "--threads", thread_count]
        return time_command(self.operant, "fit", family, table, *options, run_count=7)

    def simulate_table(self, rat_count: int, sessions_per_phase: int) -> Path:
        """Writes a table of trials that the oracle simulates, and returns its path."""
        options = ["--seed", self.seed, "--subjects", rat_count]
        options += ["--sessions-per-phase", sessions_per_phase]
        path = self.table_directory / f"{rat_count}x{sessions_per_phase}.csv"
        path.write_bytes(
            self.time_oracle("rl_reference.py", "simulate", *options).output
        )
        return path

    def check_speedup_and_growth(self) -> bool:
        """Returns whether `fit rl` is within its limits against SciPy and against more trials."""
        speedups = []
        cpu_s_by_rat_count = {}
        for rat_count in (1, RAT_COUNT):
            table = self.simulate_table(rat_count, SESSIONS_PER_PHASE)
            scipy_s = get_oracle_fit_s(
                self.time_oracle("rl_reference.py", "fit", table)
            )
            run = self.time_fit("rl", table)
            speedup = scipy_s / run.wall_s
            print(
                f"fit rl, {rat_count} x 7,560 trials: {run.wall_s * 1e3:.1f} ms; "
                f"SciPy {scipy_s:.2f} s; {speedup:.0f} times as fast"
            )
            speedups.append(speedup)
            cpu_s_by_rat_count[rat_count] = run.cpu_s

        long_table = self.simulate_table(RAT_COUNT, 10 * SESSIONS_PER_PHASE)
        growth = self.time_fit("rl", long_table).cpu_s / cpu_s_by_rat_count[RAT_COUNT]
        print(f"  ten times the trials: {growth:.1f} times the CPU time")
        return min(speedups) >= MIN_SPEEDUP and growth <= MAX_GROWTH_FOR_TENFOLD_TRIALS

    def check_thread_counts_agree(self) -> bool:
        """Times `fit rl` on one thread and on two, and returns whether the outputs are equal."""
        table = self.simulate_table(24, SESSIONS_PER_PHASE)
        serial = self.time_fit("rl", table)
        parallel = self.time_fit("rl", table, thread_count=2)
        print(
            f"  24 rats: {serial.wall_s:.2f} s on one thread, {parallel.wall_s:.2f} s on two"
        )
        return serial.output == parallel.output

    def print_averaging_speedup(self) -> None:
        """Prints the CPU times of `fit averaging` and of its oracle, on the sample pigeons."""
        table = Path(os.environ["OPERANT_SAMPLES"]) / "pigeon_days.csv"
        scipy_s = self.time_oracle("averaging_reference.py", table).cpu_s
        operant_s = self.time_fit("averaging", table).cpu_s
        print(
            f"fit averaging, 3 x 180 days: {operant_s * 1e3:.0f} ms of CPU; "
            f"SciPy {scipy_s:.2f} s; {scipy_s / operant_s:.0f} times as fast"
        )


def main() -> int:
    """Runs the benchmarks, and returns the exit status."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()
    reference_directory = Path(os.environ["OPERANT_REFERENCE"])

    with tempfile.TemporaryDirectory() as table_directory:
        benchmark = FitBenchmark(
            args.operant, reference_directory, Path(table_directory), args.seed
        )
        is_fast_enough = benchmark.check_speedup_and_growth()
        is_deterministic = benchmark.check_thread_counts_agree()
        benchmark.print_averaging_speedup()
    return 0 if is_fast_enough and is_deterministic else 1


if __name__ == "__main__":
    sys.exit(main())
