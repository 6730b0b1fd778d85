#!/usr/bin/env python3
"""Checks the standard fits: on the samples in $OPERANT_SAMPLES, against a multi-start search in SciPy,
and on simulated subjects with known parameters."""

import argparse
import json
import os
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from fits import Fit, Fits, parse_fits, run_command
from planted import CASES, Case, Subject, find_optima

COVERAGE_SUBJECT_COUNT = 1000
# The accepted coverage of a 95% confidence interval.
MIN_COVERAGE = 0.92
MAX_COVERAGE = 0.98
RELATIVE_LOSS_TOLERANCE = 1e-5
TIMING_RUN_COUNT = 3
MIN_SPEEDUP_OVER_SCIPY = 50
MAX_SLOWDOWN_FOR_TENFOLD_DATA = 12


class Checker:
    """Runs the program `operant`, and prints and counts the results of checks."""

    def __init__(self, operant: Path) -> None:
        self.operant = operant
        self.failure_count = 0

    def report_result(self, has_passed: Any, description: str) -> None:
        """Prints `description` with its status, and counts a failure unless `has_passed`."""
        status = "ok  " if has_passed else "FAIL"
        print(f"{status} {description}", flush=True)
        if not has_passed:
            self.failure_count += 1

    def run_fit(self, family: str, table: Path, *options: str) -> Fits:
        """Returns the fits of `family` to `table`, keyed by subject and model."""
        return parse_fits(
            run_command(self.operant, "fit", family, table, "--json", *options)
        )


def check_curve_sample(checker: Checker, directory: Path, family: str) -> None:
    """Compares the `discounting` or `demand` fits of a sample with its table of expected results."""
    fits = checker.run_fit(family, directory / f"{family}.csv")
    expected = pd.read_csv(directory / f"{family}_expected.csv", dtype={"subject": str})
    # One expected optimum owes its fit to k times the longest delays overflowing a float.
    expected = expected[
        (expected.subject != "10") | (expected.model != "myerson_green")
    ]
    actual = [fits[key] for key in zip(expected.subject, expected.model)]

    actual_rss = [fit["rss"] for fit in actual]
    max_excess = ((actual_rss - expected.rss) / (expected.rss + 1e-6)).max()
    checker.report_result(
        max_excess < RELATIVE_LOSS_TOLERANCE,
        f"{family}: RSS at most {max_excess:.1e} over the expected",
    )
    for name in {"auc", "q0", "alpha", "p_max", "o_max"} & set(expected.columns):
        actual_values = [fit["params"][name] for fit in actual]
        max_error = abs(actual_values / expected[name] - 1).max()
        checker.report_result(
            max_error < 1e-3, f"{family}: {name} within {max_error:.1e}"
        )


def check_timing_sample(checker: Checker, directory: Path) -> None:
    """Compares each peak trial's start and stop time with the expected ones."""
    factors = ["phase", "session", "component"]
    key_columns = ["subject", *factors]
    options = ["--length-s", "180", "--json", "--by", ",".join(factors)]
    output = run_command(
        checker.operant, "fit", "timing", directory / "peak.csv", *options
    )
    trials = []
    for fit in json.loads(output)["fits"]:
        for row in fit.get("rows", []):
            trials.append({column: fit[column] for column in key_columns} | row)

    expected = pd.read_csv(directory / "peak_start_stop_expected.csv")
    joined = pd.DataFrame(trials).merge(
        expected, on=[*key_columns, "trial"], suffixes=("", "_expected")
    )
    is_equal = (joined.start == joined.start_expected) & (
        joined.stop == joined.stop_expected
    )
    checker.report_result(
        is_equal.sum() == len(trials) and len(trials) > 400,
        f"timing: {is_equal.sum()} of {len(trials)} starts and stops",
    )


def check_lick_sample(checker: Checker, directory: Path) -> None:
    """Checks the bursts at two minimum sizes, and the likelihood of the bout model."""
    expected_by_minimum_size = {
        "1": {"bursts": 123, "burst_size": 26.179, "runs": 13},
        "3": {"bursts": 116, "burst_size": 27.672, "runs": 13},
    }
    for minimum_size, expected in expected_by_minimum_size.items():
        fits = checker.run_fit(
            "bursts", directory / "licks.csv", "--fewest", minimum_size
        )
        params = fits["", "bursts"]["params"]
        actual = {
            "bursts": params["bursts"],
            "burst_size": round(params["burst_size"], 3),
            "runs": params["runs"],
        }
        checker.report_result(
            actual == expected, f"bursts of at least {minimum_size}: {params}"
        )
    log_lik = fits["", "bouts"]["log_lik"]
    checker.report_result(log_lik >= 1912.975, f"bouts: log likelihood {log_lik:.2f}")


def check_psychometric_sample(checker: Checker, directory: Path) -> None:
    """Checks the parameters of the psychometric curve to within 0.5%."""
    fits = checker.run_fit("psychometric", directory / "psychometric.csv")
    actual = fits["", "psychometric"]["params"]
    expected = {
        "bias": 4.0449,
        "slope": 21.629,
        "lapse_low": 0.0191,
        "lapse_high": 0.1727,
    }
    errors = [abs(actual[name] / value - 1) for name, value in expected.items()]
    checker.report_result(
        all(error < 5e-3 for error in errors), f"psychometric: {actual}"
    )


def check_two_step_sample(checker: Checker, directory: Path) -> None:
    """Checks one subject's stay probabilities, by the previous reward and transition."""
    options = ["--measure", "choice == previous.choice"]
    options += ["--by", "previous.reward,previous.common"]
    options += ["--subject", "M055", "--json"]
    output = run_command(
        checker.operant, "summarise", directory / "two_step.csv", *options
    )
    actual = [cell["mean"] for cell in json.loads(output)]
    expected = [1350 / 1579, 2059 / 3403, 456 / 864, 6313 / 6584]
    checker.report_result(
        np.allclose(actual, expected, rtol=1e-12), "stay probabilities"
    )


def check_samples(checker: Checker, directory: Path) -> None:
    """Checks every sample table in `directory`."""
    check_curve_sample(checker, directory, "discounting")
    check_curve_sample(checker, directory, "demand")
    check_timing_sample(checker, directory)
    check_lick_sample(checker, directory)
    check_psychometric_sample(checker, directory)
    check_two_step_sample(checker, directory)


def compute_relative_excess(fit: Fit, scipy_loss: float) -> float:
    """Returns how far the RSS or negative log likelihood of `fit` exceeds `scipy_loss`, as a fraction."""
    if "rss" in fit:
        return float(fit["rss"] / (scipy_loss + 1e-12) - 1)
    return float((-fit["log_lik"] - scipy_loss) / abs(scipy_loss))


class CaseChecker:
    """Checks the fit of `case` on simulated cohorts, each of which overwrites `table`."""

    def __init__(self, checker: Checker, case: Case, table: Path) -> None:
        self.checker = checker
        self.case = case
        self.table = table

    def write_cohort(self, seed: int, subject_count: int) -> list[Subject]:
        """Writes simulated subjects into `table`, each named by its index, and returns them."""
        rng = np.random.default_rng(seed)
        subjects = [self.case.simulate_subject(rng) for _ in range(subject_count)]
        tables = []
        for index, subject in enumerate(subjects):
            tables.append(subject.rows.assign(subject=index))
        pd.concat(tables).to_csv(self.table, index=False)
        return subjects

    def check_coverage(self, seed: int) -> None:
        """Checks how often each confidence interval contains the true parameter."""
        subjects = self.write_cohort(seed, COVERAGE_SUBJECT_COUNT)
        fits = self.checker.run_fit(self.case.family, self.table)
        is_covered_by_name = defaultdict(list)
        for index, subject in enumerate(subjects):
            for estimate in fits[str(index), self.case.model]["estimates"]:
                name = estimate["name"]
                if name not in subject.true_params:
                    continue
                high = np.inf if estimate["high"] is None else estimate["high"]
                is_covered = estimate["low"] <= subject.true_params[name] <= high
                is_covered_by_name[name].append(is_covered)

        coverages = {}
        for name in subjects[0].true_params:
            coverages[name] = round(float(np.mean(is_covered_by_name[name])), 3)
        self.checker.report_result(
            all(MIN_COVERAGE <= value <= MAX_COVERAGE for value in coverages.values()),
            f"{self.case.name}: interval coverage {coverages}",
        )

    def check_optima(self, seed: int, subject_count: int) -> float:
        """Checks that no optimum is worse than SciPy's, and returns SciPy's search time in seconds."""
        assert self.case.build_losses is not None
        subjects = self.write_cohort(seed, subject_count)
        fits = self.checker.run_fit(self.case.family, self.table)

        start_time = time.perf_counter()
        optima_by_subject = []
        for subject in subjects:
            optima_by_subject.append(find_optima(self.case.build_losses(subject.rows)))
        scipy_duration_s = time.perf_counter() - start_time

        excesses = []
        for index, optima in enumerate(optima_by_subject):
            for model, optimum in optima.items():
                fit = fits[str(index), model]
                excesses.append(compute_relative_excess(fit, float(optimum.fun)))
        worse_count = sum(excess > RELATIVE_LOSS_TOLERANCE for excess in excesses)
        self.checker.report_result(
            worse_count == 0,
            f"{self.case.name}: {worse_count} of {len(excesses)} optima worse than SciPy's,"
            f" by {max(excesses):.1e} at most",
        )
        return scipy_duration_s

    def measure_fit_duration(self, seed: int, subject_count: int) -> float:
        """Returns the shortest time in seconds of `TIMING_RUN_COUNT` single-threaded fits of a cohort."""
        self.write_cohort(seed, subject_count)
        command = [self.checker.operant, "fit", self.case.family, self.table]
        durations_s = []
        for _ in range(TIMING_RUN_COUNT):
            start_time = time.perf_counter()
            run_command(*command, "--csv", "--threads", 1)
            durations_s.append(time.perf_counter() - start_time)
        return min(durations_s)

    def check_speed(
        self, seed: int, subject_count: int, scipy_duration_s: float
    ) -> None:
        """Checks the speedup over SciPy on the same cohort, and the slowdown on one ten times as large."""
        duration_s = self.measure_fit_duration(seed, subject_count)
        speedup = scipy_duration_s / duration_s
        slowdown = self.measure_fit_duration(seed, 10 * subject_count) / duration_s
        self.checker.report_result(
            speedup > MIN_SPEEDUP_OVER_SCIPY
            and slowdown <= MAX_SLOWDOWN_FOR_TENFOLD_DATA,
            f"{self.case.name}: {speedup:.0f} times as fast;"
            f" ten times the data take {slowdown:.1f} times as long",
        )


def main() -> int:
    """Runs the checks, and returns 1 if any fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--subjects",
        type=int,
        default=200,
        help="the number of subjects that SciPy fits",
    )
    parser.add_argument(
        "--timed", action="store_true", help="also check the speed limits"
    )
    parser.add_argument("--only", nargs="+", default=[case.name for case in CASES])
    args = parser.parse_args()
    checker = Checker(args.operant.resolve())
    check_samples(checker, Path(os.environ["OPERANT_SAMPLES"]) / "fits")
    with tempfile.TemporaryDirectory() as directory:
        for case in CASES:
            if case.name not in args.only:
                continue
            case_checker = CaseChecker(checker, case, Path(directory) / "table.csv")
            case_checker.check_coverage(args.seed)
            if case.build_losses is None:
                continue
            optima_seed = args.seed + 1
            scipy_duration_s = case_checker.check_optima(optima_seed, args.subjects)
            if args.timed:
                case_checker.check_speed(optima_seed, args.subjects, scipy_duration_s)
    return int(checker.failure_count > 0)


if __name__ == "__main__":
    sys.exit(main())
