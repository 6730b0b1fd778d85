#!/usr/bin/env python3
"""Compares the group statistics with R's, on fresh simulated cohorts.

The binomial models are compared with mixed_reference.R in $OPERANT_REFERENCE. Everything is also
compared with the R script that Operant writes beside it.
"""

import argparse
import json
import os
import sys
import tempfile
from collections import defaultdict
from contextlib import chdir
from pathlib import Path
from typing import Any

import cohort
import numpy as np
import pandas as pd
from fits import run_command

Fit = dict[str, Any]

DUMP_SCRIPT = Path(__file__).resolve().with_name("dump.R")
TOLERANCES = {
    "log likelihood, below R's": 0.05,
    "coefficient, in standard errors": 0.1,
    "standard error, relative": 0.05,
    "marginal mean": 0.01,
    "t of a contrast": 0.1,
    "statistic": 0,
    "p": 1e-8,
    "RSS, relative": 0.002,
}


def run_r_script(name: str, directory: Path) -> Any:
    """Runs the R script `name` in `directory`, and returns the results that dump.R extracts."""
    with chdir(directory):
        return json.loads(run_command("Rscript", DUMP_SCRIPT, name))


def run_mixed_reference(family: str, table: Path) -> Any:
    """Returns lme4's fit of the published `choice` or `history` model to a trial table."""
    reference = Path(os.environ["OPERANT_REFERENCE"]) / "mixed_reference.R"
    return json.loads(run_command("Rscript", reference, family, table))


def get_fixed_effects_column(fit: Fit, key: str) -> Any:
    """Returns an array of the field `key` of each fixed effect in `fit`."""
    return np.array([effect[key] for effect in fit["fixed"]])


def simulate_cohort(model: str, seed: int) -> pd.DataFrame:
    """Returns the input table for the check of `model`."""
    # lme4 is slow on rows that cannot be pooled, so `history` and `latency` get small cohorts.
    match model:
        case "preference":
            return cohort.simulate_spontaneous_recovery(seed)
        case "history":
            return cohort.simulate_risky_choice(
                seed, rat_count=12, sessions_per_phase=1
            )
        case "latency":
            return cohort.simulate_risky_choice(
                seed, rat_count=16, sessions_per_phase=1
            )
        case "decay":
            return cohort.simulate_risky_choice(
                seed, rat_count=24, sessions_per_phase=10
            )
        case _:
            sessions_per_phase = 10 if seed % 2 == 0 else 3
            return cohort.simulate_risky_choice(
                seed, rat_count=24, sessions_per_phase=sessions_per_phase
            )


class Differences:
    """The differences between Operant's results and R's, by model and by key of `TOLERANCES`."""

    def __init__(self) -> None:
        self.values: dict[tuple[str, str], list[float]] = defaultdict(list)

    def record(self, model: str, measure: str, actual: Any, expected: Any) -> None:
        """Records the largest absolute difference. Raises ValueError on empty or unequal shapes."""
        if np.shape(actual) != np.shape(expected) or np.size(actual) == 0:
            raise ValueError(
                f"{model}, {measure}: cannot compare {actual} with R's {expected}"
            )
        differences = np.abs(np.subtract(np.array(actual), np.array(expected)))
        self.values[model, measure].append(differences.max())

    def record_mixed_model(self, model: str, actual: Fit, expected: Fit) -> None:
        """Records the differences in log likelihood and fixed effects.

        Raises ValueError if the terms differ, or if `actual` did not converge.
        """
        actual_terms = list(get_fixed_effects_column(actual, "term"))
        expected_terms = list(get_fixed_effects_column(expected, "term"))
        if actual_terms != expected_terms:
            raise ValueError(
                f"{model}: the terms are {actual_terms}, but R's are {expected_terms}"
            )
        if not actual["converged"]:
            raise ValueError(f"{model}: the fit did not converge")

        shortfall = expected["log_lik"] - actual["log_lik"]
        self.values[model, "log likelihood, below R's"].append(shortfall)
        if model == "slopes" and shortfall < -0.5:
            print(
                f"slopes: lme4's log likelihood is {-shortfall:.1f} lower, so its coefficients are not compared"
            )
            return

        standard_errors = get_fixed_effects_column(expected, "se")
        measure_by_key = {
            "estimate": "coefficient, in standard errors",
            "se": "standard error, relative",
        }
        for key, measure in measure_by_key.items():
            actual_values = get_fixed_effects_column(actual, key) / standard_errors
            expected_values = get_fixed_effects_column(expected, key) / standard_errors
            self.record(model, measure, actual_values, expected_values)

    def record_marginal_means(self, model: str, actual: Fit, expected: Fit) -> None:
        """Records the differences in marginal means, on the link scale, and in group contrasts."""
        means = np.array([row["mean"] for row in actual["means"]])
        if model == "latency":
            link_means = np.log(means)
        else:
            link_means = np.log(means / (1 - means))
        self.record(model, "marginal mean", np.sort(link_means), expected["means"])
        t_values = [row["t"] for row in actual["contrasts"] if row["of"] == "group"]
        self.record(model, "t of a contrast", np.sort(t_values), expected["contrasts"])

    def report_failures(self, models: list[str]) -> set[str]:
        """Prints the largest differences, and returns the `models` that exceed a tolerance or have none."""
        failed_models = set(models) - {model for model, _ in self.values}
        for (model, measure), differences in self.values.items():
            print(
                f"{model}, worst of {len(differences)}: {measure}: {max(differences):.2g}"
            )
            # The comparison is negated so that NaN fails.
            if not np.max(differences) <= TOLERANCES[measure]:
                failed_models.add(model)
        return failed_models


class CohortChecker:
    """Fits the cohort of one seed with Operant and with R, and records the differences.

    Each `check_` method but `check_averaging` reads the cohort from `table`, which the caller writes.
    """

    def __init__(
        self, operant: Path, directory: Path, seed: int, differences: Differences
    ) -> None:
        self.operant = operant
        self.directory = directory
        self.table = directory / "cohort.csv"
        self.seed = seed
        self.differences = differences

    def run_fit(self, family: str, *options: str) -> Any:
        """Returns the result of `operant fit`, which also writes its R scripts into `directory`."""
        command = [self.operant, "fit", family, self.table, "--json"]
        return json.loads(run_command(*command, "--out", self.directory, *options))

    def run_generated_script(self, name: str = "reproduce.R") -> Any:
        """Returns the results of the R script `name` that the last `run_fit` wrote."""
        return run_r_script(name, self.directory)

    def compare_published_model(self, family: str) -> Any:
        """Compares the published binomial model with mixed_reference.R, and returns Operant's fit."""
        actual = self.run_fit(family, "--as-published")
        expected = run_mixed_reference(family, self.table)
        if actual["observations"] != expected["observations"]:
            raise ValueError(
                f"{family}: {actual['observations']} observations, but R has {expected['observations']}"
            )
        self.differences.record_mixed_model(family, actual, expected)
        return actual

    def compare_factorial_model(self, model: str, actual: Fit) -> None:
        """Compares the coefficients and marginal means of `actual` with its generated script's."""
        expected = self.run_generated_script()
        self.differences.record_mixed_model(model, actual, expected)
        self.differences.record_marginal_means(model, actual, expected)

    def check_choice(self) -> None:
        """Checks the published choice model."""
        self.compare_factorial_model("choice", self.compare_published_model("choice"))

    def check_slopes(self) -> None:
        """Checks the default choice model, which has more random slopes."""
        self.compare_factorial_model("slopes", self.run_fit("choice"))

    def check_history(self) -> None:
        """Checks the published model of choice by past outcomes."""
        actual = self.compare_published_model("history")
        self.differences.record_mixed_model(
            "history", actual, self.run_generated_script()
        )

    def check_latency(self) -> None:
        """Checks the gamma model of latency."""
        self.compare_factorial_model("latency", self.run_fit("latency"))

    def check_decay(self) -> None:
        """Checks the decay curves through the history model's weights."""
        fits = self.run_fit("history", "--as-published")["decay"]["curves"]
        fit_by_curve = {fit["curve"]: fit for fit in fits}
        for curve, expected in dict(self.run_generated_script("decay.R")).items():
            self.differences.record_mixed_model("decay", fit_by_curve[curve], expected)

    def check_rl(self) -> None:
        """Checks the Wilcoxon tests of the Q-learning parameters."""
        actual_tests = self.run_fit("rl")["cohort"]["tests"]
        expected_tests = self.run_generated_script()
        for key in "statistic", "p":
            actual = [test[key] for test in actual_tests]
            expected = [test[key] for test in expected_tests]
            self.differences.record("rl", key, actual, expected)

    def check_preference(self) -> None:
        """Checks the p values of the preference tests. A regression's is that of its slope."""
        result = self.run_fit("preference")
        for test, expected in self.run_generated_script().items():
            actual = [row.get("slope", row)["p"] for row in result[test]]
            self.differences.record("preference", "p", actual, expected)

    def check_anova(self) -> None:
        """Checks an unbalanced ANOVA with and without empty cells."""
        complete_rows = cohort.simulate_unbalanced_design(self.seed)
        self.compare_anova(complete_rows)
        self.compare_anova(cohort.remove_values(complete_rows, self.seed))

    def compare_anova(self, rows: pd.DataFrame) -> None:
        """Overwrites `table` with `rows`, and compares every statistic at the tolerance for p values."""
        rows.to_csv(self.table, index=False)
        factors = ["--between", "group,sex", "--within", "session,cue"]
        actual = self.run_fit("anova", "--measure", "y", *factors)
        expected = self.run_generated_script()
        terms = {row["term"].replace(" × ", ":"): row for row in actual["terms"]}
        for key in "f", "df", "p", "ges":
            values = [terms[term][key] for term in expected["term"]]
            self.differences.record("anova", "p", values, expected[key])
        holm_p_values = [contrast["p_holm"] for contrast in actual["contrasts"]]
        self.differences.record("anova", "p", holm_p_values, expected["holm"])

    def check_averaging(self) -> None:
        """Checks the averaging models on a simulated study, since only `analyse` writes their script."""
        study = f"spontaneous_recovery_{self.seed % 3 + 1}"
        data_directory = self.directory / f"data{self.seed}"
        options = ["--data", data_directory]
        run_command(
            self.operant, "simulate", study, *options, "--seed", self.seed, "--no-fits"
        )
        output = run_command(self.operant, "analyse", study, *options, "--json")
        analysis = json.loads(output)["analyses"][0]
        results_by_series = run_r_script("reproduce.R", Path(analysis["folder"]))
        (expected_rss_by_model,) = results_by_series.values()
        for fit in analysis["result"]["series"][0]["fits"]:
            if fit["model"] in ("twr", "stwr", "ewma"):
                ratio = fit["rss"] / expected_rss_by_model[fit["model"]]
                self.differences.record("averaging", "RSS, relative", ratio, 1)


CHECKS = {
    "choice": CohortChecker.check_choice,
    "slopes": CohortChecker.check_slopes,
    "history": CohortChecker.check_history,
    "latency": CohortChecker.check_latency,
    "decay": CohortChecker.check_decay,
    "rl": CohortChecker.check_rl,
    "preference": CohortChecker.check_preference,
    "averaging": CohortChecker.check_averaging,
    "anova": CohortChecker.check_anova,
}


def main() -> int:
    """Runs the comparisons, and returns 1 if any model differs from R's."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--seed", type=int, default=1, help="the first cohort's seed")
    parser.add_argument("--cohorts", type=int, default=1)
    parser.add_argument("--only", choices=CHECKS, nargs="+", default=list(CHECKS))
    args = parser.parse_args()
    operant = args.operant.resolve()
    differences = Differences()
    with tempfile.TemporaryDirectory() as directory:
        for seed in range(args.seed, args.seed + args.cohorts):
            checker = CohortChecker(operant, Path(directory), seed, differences)
            for model in args.only:
                simulate_cohort(model, seed).to_csv(checker.table, index=False)
                CHECKS[model](checker)
    failed_models = differences.report_failures(args.only)
    if failed_models:
        print(f"These models differ from R's: {failed_models}")
        return 1
    print("The group statistics agree with R.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
