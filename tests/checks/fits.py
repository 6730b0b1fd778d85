#!/usr/bin/env python3
"""Compares `operant fit` with the SciPy oracles in $OPERANT_REFERENCE.

By default it fits the sample tables in $OPERANT_SAMPLES. With --simulated it fits fresh subjects,
whose parameters are drawn from the whole of each range.
"""

import argparse
import io
import json
import math
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import cohort
import numpy as np
import pandas as pd

Fit = dict[str, Any]
# The keys are (subject, model).
Fits = dict[tuple[str, str], Fit]
Rows = Iterator[tuple[object, ...]]

ORACLE_START_COUNT = 100
LOG_LIK_TOLERANCE = 0.01
RELATIVE_RSS_TOLERANCE = 0.002
SUBJECTS_PER_TABLE = 10
RESPONSES_PER_DAY = 500
NESTED_MODELS = {
    "simple_biased": ["simple"],
    "simple_dual_biased": ["simple_biased"],
    "asymmetric": ["simple"],
    "asymmetric_biased": ["asymmetric", "simple_biased"],
    "asymmetric_dual_biased": ["asymmetric_biased", "simple_dual_biased"],
    "stwr": ["twr"],
    "stwr2": ["stwr"],
    "ewma2": ["ewma"],
    "ewma3": ["ewma2"],
}
COLUMNS_BY_FAMILY = {
    "rl": ["subject", "session", "trial", "forced", "choice", "reward"],
    "averaging": ["subject", "day", "rate_a", "rate_b", "responses_a", "responses_b"],
}
SAMPLE_BY_FAMILY = {"rl": "mouse_bandit_trials.csv", "averaging": "pigeon_days.csv"}


def simulate_rl_subject(subject: int, rng: np.random.Generator) -> Rows:
    """Yields the risky choice trials of a Q-learning subject.

    The number `subject` selects one of the six models, and a length of 7, 21 or 70 sessions.
    `alpha` is each option's learning rate, `gamma` its stay bias, and `beta` the inverse temperature.
    """
    alpha = rng.uniform(0, 1, 2)
    gamma = rng.uniform(-4, 4, 2)
    beta = rng.uniform(0, 10)
    if rng.random() < 0.3:
        # The likelihood has most local maxima at a small `alpha` and a small `beta`.
        alpha = 10 ** rng.uniform(-4, 0, 2)
        beta = 10 ** rng.uniform(-2, 1)
    if subject % 6 < 3:
        alpha[1] = alpha[0]
    stay_bias_count = subject % 3
    if stay_bias_count == 0:
        gamma[:] = 0
    elif stay_bias_count == 1:
        gamma[1] = gamma[0]
    sessions_per_phase = [1, 1, 1, 3, 10][subject % 5]
    loss_probabilities = np.repeat(cohort.LOSS_PROBABILITIES, sessions_per_phase)

    q_values = [0.0, 0.0]
    for session, loss_probability in enumerate(loss_probabilities):
        stay_bias = 0.0
        for trial in range(cohort.TRIALS_PER_SESSION):
            is_forced = trial < cohort.FORCED_TRIAL_COUNT
            log_odds = 0.0
            if not is_forced:
                log_odds = beta * (q_values[1] - q_values[0]) + stay_bias
            choice = int(rng.logistic() < log_odds)
            risky_reward = 0
            if rng.random() >= loss_probability:
                risky_reward = (1, cohort.RISKY_WIN_REWARD)[rng.integers(2)]
            reward = risky_reward if choice else cohort.CERTAIN_REWARDS[rng.integers(2)]
            q_values[choice] += alpha[choice] * (reward - q_values[choice])
            stay_bias = gamma[1] if choice else -gamma[0]
            yield subject, session, trial, int(is_forced), choice, reward


def simulate_averaging_subject(subject: int, rng: np.random.Generator) -> Rows:
    """Yields the days of a noisy subject through a reversal and two unreinforced tests.

    The subject blends two averages of past reinforcer rates. Their weights decay exponentially if
    `subject` is odd, and as a power of elapsed time otherwise.
    """
    first_phase_days, second_phase_days = rng.integers(2, 31, 2)
    training_day_count = first_phase_days + second_phase_days
    test_delays = np.sort(rng.choice(np.arange(1, 40), 2, replace=False))
    days = np.r_[np.arange(1, training_day_count + 1), training_day_count + test_delays]
    phase_lengths = [first_phase_days, second_phase_days, len(test_delays)]
    rates = np.repeat([[360, 40], [40, 360], [0, 0]], phase_lengths, axis=0)
    decay_rates = rng.random(2)
    blend_weight = rng.random()
    noise_sd = rng.uniform(0, 0.6)

    for index, day in enumerate(days):
        elapsed_days = (day - days[: index + 1])[:, None]
        if subject % 2 == 1:
            weights = decay_rates * (1 - decay_rates) ** elapsed_days
        else:
            weights = (elapsed_days + 1.0) ** (-10 * decay_rates)
            weights /= weights.sum(axis=0)
        blended_weights = weights @ [blend_weight, 1 - blend_weight]
        value_a, value_b = blended_weights @ rates[: index + 1]
        odds_of_b = value_b / value_a * math.exp(rng.normal(0, noise_sd))
        responses_a = rng.binomial(RESPONSES_PER_DAY, 1 / (1 + odds_of_b))
        yield subject, day, *rates[index], responses_a, RESPONSES_PER_DAY - responses_a


def write_simulated_tables(
    family: str, subject_count: int, seed: int, directory: Path
) -> list[Path]:
    """Writes simulated subjects into `directory`, and returns the tables' paths.

    A table has at most `SUBJECTS_PER_TABLE`, so that a long run shows progress and can be resumed.
    """
    simulate_subject = (
        simulate_rl_subject if family == "rl" else simulate_averaging_subject
    )
    tables = []
    for first in range(0, subject_count, SUBJECTS_PER_TABLE):
        last = min(first + SUBJECTS_PER_TABLE, subject_count) - 1
        rows: list[tuple[object, ...]] = []
        for subject in range(first, last + 1):
            rows += simulate_subject(subject, np.random.default_rng([seed, subject]))
        table = directory / f"{family}_seed_{seed}_subjects_{first}_to_{last}.csv"
        pd.DataFrame(rows, columns=COLUMNS_BY_FAMILY[family]).to_csv(table, index=False)
        tables.append(table)
    return tables


def run_command(*command: object) -> str:
    """Returns the standard output of `command`, or raises CalledProcessError if it fails."""
    return subprocess.check_output([str(argument) for argument in command], text=True)


def parse_fits(json_text: str) -> Fits:
    """Returns the `fits` array of `json_text`, keyed by subject and model."""
    fits = json.loads(json_text)["fits"]
    return {(fit["subject"], fit["model"]): fit for fit in fits}


@cache
def import_reference(family: str) -> Any:
    """Returns the oracle module for `family`, from $OPERANT_REFERENCE."""
    sys.path.insert(0, os.environ["OPERANT_REFERENCE"])
    return __import__(f"{family}_reference")


def run_oracle(family: str, table: Path, cache_path: Path) -> Fits:
    """Returns the oracle's fits of `table`. They are slow, so they are cached in `cache_path`."""
    if not cache_path.exists():
        script = Path(os.environ["OPERANT_REFERENCE"]) / f"{family}_reference.py"
        if family == "rl":
            output = run_command(
                sys.executable, script, "fit", table, "--starts", ORACLE_START_COUNT
            )
        else:
            output = run_command(sys.executable, script, table)
        cache_path.write_text(output)
    return parse_fits(cache_path.read_text())


def compute_shortfall(fit: Fit, baseline: Fit) -> float:
    """Returns how much worse `fit` is than `baseline`, in log likelihood or as a fraction of its RSS."""
    if "log_lik" in fit:
        return float(baseline["log_lik"] - fit["log_lik"])
    return float(fit["rss"] / baseline["rss"] - 1)


def find_optimum_failures(family: str, actual: Fits, expected: Fits) -> Iterator[str]:
    """Yields a message for each fit that is worse than the oracle's or a nested model's, or has wrong fields."""
    tolerance = LOG_LIK_TOLERANCE if family == "rl" else RELATIVE_RSS_TOLERANCE
    for (subject, model), fit in actual.items():
        oracle_fit = expected[subject, model]
        shortfall = compute_shortfall(fit, oracle_fit)
        if shortfall > tolerance:
            yield f"{subject} {model}: {shortfall:.4f} worse than the oracle"
        for nested_model in NESTED_MODELS.get(model, []):
            if compute_shortfall(fit, actual[subject, nested_model]) > 1e-9:
                yield f"{subject} {model}: worse than {nested_model}, which is nested in it"
        # `x` is the oracle's internal parameter vector.
        for key in oracle_fit.keys() - {"x"} - fit.keys():
            yield f"{subject} {model}: lacks `{key}`"
        # The derived statistics are comparable only at the same optimum.
        if abs(shortfall) < 1e-6:
            for key in oracle_fit.keys() & {"aic", "bic", "r_squared"}:
                if not math.isclose(fit[key], oracle_fit[key], abs_tol=1e-3):
                    yield f"{subject} {model}: {key} is {fit[key]}, not {oracle_fit[key]}"


def compute_oracle_log_lik(fit: Fit, trials: pd.DataFrame) -> float:
    """Returns the oracle's log likelihood of `trials` at the parameters of the Q-learning `fit`."""
    reference = import_reference("rl")
    params = [fit["params"][name] for name in reference.PARAMS]
    return float(-reference.neg_log_lik(*params, *reference.arrays(trials)))


def compute_oracle_rss(fit: Fit, rows: pd.DataFrame) -> float:
    """Returns the oracle's RSS for the day table `rows` at the parameters of the averaging `fit`."""
    compute_values = import_reference("averaging").MODELS[fit["model"]][0]
    params = [estimate["value"] for estimate in fit["estimates"]]
    days = rows["day"].to_numpy(float)
    rates = rows[["rate_a", "rate_b"]].to_numpy(float)
    values_a, values_b = compute_values(days, rates, *params).T
    predicted = values_a / (values_a + values_b)
    observed = rows["responses_a"] / (rows["responses_a"] + rows["responses_b"])
    return float(((predicted - observed) ** 2).sum())


def find_score_failures(family: str, table: Path, fits: Fits) -> Iterator[str]:
    """Yields a message for each fit whose score differs from the oracle's at the same parameters.

    This shows that a fit that is better than the oracle's is not a scoring error.
    """
    all_rows = pd.read_csv(table, dtype={"subject": str})
    rows_by_subject = dict(list(all_rows.groupby("subject")))
    for (subject, model), fit in fits.items():
        if family == "rl":
            expected = compute_oracle_log_lik(fit, rows_by_subject[subject])
            actual = fit["log_lik"]
        else:
            expected = compute_oracle_rss(fit, rows_by_subject[subject])
            actual = fit["rss"]
        if not math.isclose(expected, actual, rel_tol=1e-6, abs_tol=1e-9):
            yield f"{subject} {model}: reports {actual}, but its parameters score {expected}"


def compare_with_oracle(
    operant: Path, family: str, table: Path, cache_directory: Path
) -> list[str]:
    """Fits `table` with Operant and with the oracle, prints a summary, and returns the failures."""
    expected = run_oracle(family, table, cache_directory / f"{table.stem}.json")
    output = run_command(operant, "fit", family, table, "--json")
    actual = parse_fits(output)
    skipped_subjects = {entry["subject"] for entry in json.loads(output)["not_fitted"]}

    failures = list(find_optimum_failures(family, actual, expected))
    failures += find_score_failures(family, table, actual)
    for subject, model in expected.keys() - actual.keys():
        if subject not in skipped_subjects:
            failures.append(f"{subject} {model}: missing")

    shortfalls = [compute_shortfall(fit, expected[key]) for key, fit in actual.items()]
    print(
        f"{table.name}: {len(actual)} fits, {len(skipped_subjects)} subjects reported as not fitted; "
        f"shortfall from {min(shortfalls):.3g} to {max(shortfalls):.3g}",
        flush=True,
    )
    return failures


def fit_matching_line(rows: pd.DataFrame) -> Any:
    """Returns NumPy's sensitivity and log bias for one subject's rows of a day table."""
    is_positive = rows[["rate_a", "rate_b", "responses_a", "responses_b"]] > 0
    nonzero = rows[is_positive.all(axis=1)]
    log_rate_ratio = np.log10(nonzero.rate_a / nonzero.rate_b)
    log_response_ratio = np.log10(nonzero.responses_a / nonzero.responses_b)
    return np.polyfit(log_rate_ratio, log_response_ratio, 1)


def find_matching_failures(operant: Path, table: Path) -> Iterator[str]:
    """Yields a message for each subject in `table` whose matching line differs from NumPy's."""
    output = run_command(operant, "fit", "matching", table, "--csv")
    fits = pd.read_csv(io.StringIO(output), index_col=0)
    for subject, rows in pd.read_csv(table).groupby("subject"):
        actual = fits.loc[subject, ["sensitivity", "log_bias"]].to_numpy(float)
        expected = fit_matching_line(rows)
        if not np.allclose(actual, expected):
            yield f"{subject}: the matching line is {actual}, but NumPy's is {expected}"


def main() -> int:
    """Runs the comparisons, and returns 1 if any fails."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("operant", type=Path, help="the binary")
    parser.add_argument("--simulated", type=int, metavar="SUBJECTS")
    parser.add_argument(
        "--only", choices=COLUMNS_BY_FAMILY, help="one family of models"
    )
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument(
        "--keep", type=Path, metavar="DIR", help="keep and reuse the oracles' fits"
    )
    args = parser.parse_args()
    families = [args.only] if args.only else list(COLUMNS_BY_FAMILY)
    failures: list[str] = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        directory = args.keep or Path(temporary_directory)
        directory.mkdir(exist_ok=True)
        for family in families:
            if args.simulated:
                tables = write_simulated_tables(
                    family, args.simulated, args.seed, directory
                )
            else:
                tables = [
                    Path(os.environ["OPERANT_SAMPLES"]) / SAMPLE_BY_FAMILY[family]
                ]
            for table in tables:
                failures += compare_with_oracle(args.operant, family, table, directory)
                if family == "averaging" and not args.simulated:
                    failures += find_matching_failures(args.operant, table)
    if failures:
        print("\n".join(failures))
        return 1
    print("The fits agree with the oracles.")
    return 0


if __name__ == "__main__":
    sys.exit(main())
