#!/usr/bin/env python3
"""Measures each default test's false alarm rate in cohorts whose groups do not differ, and its power to
detect a simulated effect. Subjects differ in their baseline and in their learning rate."""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import cohort
import numpy as np
import pandas as pd
from fits import run_command

FAMILIES = ["anova", "choice", "history", "latency", "rl", "preference"]
FAMILIES_WITH_POWER_CHECK = ["anova", "choice", "history", "rl"]
ANOVA_OPTIONS = ["--measure", "y", "--between", "group", "--within", "session"]
SIGNIFICANCE_LEVEL = 0.05
MAX_FALSE_ALARM_RATE = 0.07
MIN_POWER = 0.8
POWER_COHORT_COUNT = 20
POWER_EFFECT_SIZE = 1.5


def select_group_terms(terms: list[dict[str, Any]]) -> dict[str, float]:
    """Returns the p value of each of `terms` that involves the factor `group`."""
    return {term["term"]: term["p"] for term in terms if "group" in term["term"]}


def get_best_decay_curve(decay: dict[str, Any]) -> Any:
    """Returns the curve whose candidate is marked `best`, or raises ValueError if none is."""
    best_flags = [candidate["best"] for candidate in decay["candidates"]]
    return decay["curves"][best_flags.index(True)]


def run_group_tests(operant: Path, table: Path, family: str) -> dict[str, float]:
    """Fits `family` to `table`, and returns the p value of each test that compares groups."""
    options = ANOVA_OPTIONS if family == "anova" else []
    result = json.loads(run_command(operant, "fit", family, table, "--json", *options))
    p_values = {}
    match family:
        case "history":
            p_values = select_group_terms(
                get_best_decay_curve(result["decay"])["fixed"]
            )
        case "rl":
            for test in result["cohort"]["tests"]:
                if test["parameter"] and "p" in test:
                    p_values[test["parameter"]] = test["p"]
        case "preference":
            for test in result["anova"]:
                if test["occasion"].startswith("end"):
                    p_values[test["occasion"]] = test["p"]
        case "anova":
            p_values = select_group_terms(result["terms"])
            simple_effect_p_values = []
            for contrast in result["contrasts"]:
                if contrast["of"] == "group" and contrast["family"] == "simple_effects":
                    simple_effect_p_values.append(contrast["p_holm"])
            p_values["any simple effect of group"] = min(simple_effect_p_values)
        case _:
            p_values = select_group_terms(result["terms"])
    return p_values


def simulate_cohort(family: str, seed: int, effect_size: float) -> pd.DataFrame:
    """Returns an input table for `family`. With an odd `seed`, a tenth of the sessions are missing."""
    if family == "anova":
        rows = cohort.simulate_learning_curves(seed, effect_size=effect_size)
    elif family == "preference":
        rows = cohort.simulate_spontaneous_recovery(seed)
        rows = rows.assign(session=rows.day)
    else:
        rows = cohort.simulate_risky_choice(
            seed, sessions_per_phase=1, effect_size=effect_size
        )
    missing_probability = 0.1 if seed % 2 == 1 else 0.0
    rng = np.random.default_rng([seed, 1])
    return rows[~cohort.select_random_sessions(rows, missing_probability, rng)]


def measure_rejection_rates(
    operant: Path, table: Path, family: str, cohort_count: int, effect_size: float
) -> dict[str, float]:
    """Returns the fraction of cohorts in which each term is significant. Overwrites `table`.

    A term is omitted unless it is tested in more than half of the cohorts.
    """
    rejections_by_term = defaultdict(list)
    for seed in range(cohort_count):
        simulate_cohort(family, seed, effect_size).to_csv(table, index=False)
        for term, p_value in run_group_tests(operant, table, family).items():
            rejections_by_term[term].append(p_value < SIGNIFICANCE_LEVEL)
    rates = {}
    for term, rejections in rejections_by_term.items():
        if len(rejections) > cohort_count / 2:
            rates[term] = round(float(np.mean(rejections)), 3)
    return rates


def main() -> int:
    """Prints each family's rates, and returns 1 if any is outside its limit."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="a release build")
    parser.add_argument("--cohorts", type=int, default=1000)
    parser.add_argument("--only", choices=FAMILIES, nargs="+", default=FAMILIES)
    args = parser.parse_args()
    has_failed = False
    with tempfile.TemporaryDirectory() as directory:
        table = Path(directory) / "cohort.csv"
        for family in args.only:
            rates = measure_rejection_rates(
                args.operant, table, family, args.cohorts, effect_size=0
            )
            print(
                f"{family}: false alarms in {args.cohorts} cohorts: {rates}", flush=True
            )
            if max(rates.values()) > MAX_FALSE_ALARM_RATE:
                has_failed = True
            if family not in FAMILIES_WITH_POWER_CHECK:
                continue
            rates = measure_rejection_rates(
                args.operant, table, family, POWER_COHORT_COUNT, POWER_EFFECT_SIZE
            )
            power = max(rates.values())
            print(
                f"{family}: a simulated effect is detected in {power:.0%} of {POWER_COHORT_COUNT} cohorts",
                flush=True,
            )
            if power < MIN_POWER:
                has_failed = True
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
