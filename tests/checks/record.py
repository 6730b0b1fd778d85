#!/usr/bin/env python3
"""Writes seeded synthetic tables, and R's and SciPy's results for them, into tests/reference.

It needs the oracles in $OPERANT_REFERENCE, and never runs Operant. tests/it/reference_results compares
`operant fit` with the results.
"""

import argparse
import json
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import cohort
import fits
import group_oracles
import groups
import numpy as np
import pandas as pd
import planted
import rl_oracle
import standard_oracles

OUTPUT_DIRECTORY = Path(__file__).resolve().parents[1] / "reference"
FLOAT_FORMAT = "%.10g"
SEED = 1
RAT_COUNT = 12
WILCOXON_MODEL = "asymmetric_dual_biased"


def round_floats(value: Any) -> Any:
    """Returns `value` with every float rounded by `FLOAT_FORMAT`, and without jsonlite's row names."""
    if isinstance(value, dict):
        return {key: round_floats(item) for key, item in value.items() if key != "_row"}
    if isinstance(value, list):
        return [round_floats(item) for item in value]
    if isinstance(value, float | np.number):
        return float(FLOAT_FORMAT % value)
    return value


def write_table(file_name: str, rows: pd.DataFrame) -> pd.DataFrame:
    """Writes `rows` and returns them as stored, so that the oracles get the same input as Operant."""
    path = OUTPUT_DIRECTORY / file_name
    rows.to_csv(path, index=False, float_format=FLOAT_FORMAT)
    return pd.read_csv(path)


def write_fixture(name: str, arguments: str, expected: Any) -> None:
    """Writes the `expected` output of `operant fit <arguments>`, which are the fit, the table and any options."""
    fixture = {"arguments": arguments, "expected": round_floats(expected)}
    text = json.dumps(fixture, indent=1, allow_nan=False)
    (OUTPUT_DIRECTORY / f"{name}.json").write_text(text + "\n")


def write_trial_table() -> pd.DataFrame:
    """Writes a risky choice cohort to trials.csv, and returns its rows as stored."""
    trials = cohort.simulate_risky_choice(SEED, RAT_COUNT, sessions_per_phase=1)
    return write_table("trials.csv", trials.drop(columns="latency_s"))


def record_rl() -> None:
    """Records SciPy's Q-learning optima, and R's Wilcoxon tests of the parameters of `WILCOXON_MODEL`."""
    trials = write_trial_table()
    group_by_subject = trials.groupby("subject").group.first()
    results = rl_oracle.fit_subjects(trials)
    parameters = []
    for result in results:
        params = result.pop("params")
        if result["model"] == WILCOXON_MODEL:
            subject = result["subject"]
            parameters.append(
                {"subject": subject, "group": group_by_subject[subject]} | params
            )
    expected = {
        "fits": results,
        "best_model": pd.DataFrame(results).groupby("model").aic.mean().idxmin(),
        "tests": group_oracles.run_wilcoxon_tests(pd.DataFrame(parameters)),
    }
    write_fixture("rl", f"rl trials.csv --model {WILCOXON_MODEL}", expected)


def write_day_table() -> pd.DataFrame:
    """Writes one simulated subject to days.csv, and returns its rows as stored."""
    # For many subjects a blend's best weight is below 1e-9, which SciPy's search does not reach.
    # This subject's optima are all within its reach.
    subject = 1
    rows = fits.simulate_averaging_subject(
        subject, np.random.default_rng([SEED, subject])
    )
    return write_table(
        "days.csv", pd.DataFrame(rows, columns=fits.COLUMNS_BY_FAMILY["averaging"])
    )


def record_averaging() -> None:
    """Records SciPy's fits of the averaging models."""
    write_day_table()
    with tempfile.TemporaryDirectory() as directory:
        cache_path = Path(directory) / "fits.json"
        result_by_key = fits.run_oracle(
            "averaging", OUTPUT_DIRECTORY / "days.csv", cache_path
        )
    results = list(result_by_key.values())
    for result in results:
        del result["x"]
    write_fixture("averaging", "averaging days.csv", {"fits": results})


def record_matching() -> None:
    """Records NumPy's matching line."""
    results = []
    for subject, rows in write_day_table().groupby("subject"):
        sensitivity, log_bias = fits.fit_matching_line(rows)
        results.append(
            {"subject": str(subject), "sensitivity": sensitivity, "log_bias": log_bias}
        )
    write_fixture("matching", "matching days.csv", {"fits": results})


def record_choice() -> None:
    """Records lme4's fit of the default choice model."""
    random_terms = "1 + previous + condition * probability"
    expected = group_oracles.fit_choice(write_trial_table(), random_terms)
    write_fixture("choice", "choice trials.csv", expected)


def record_published_choice() -> None:
    """Records lme4's fit of the published choice model."""
    expected = group_oracles.fit_choice(write_trial_table(), "1 + previous")
    # mixed_reference.R selects the trials and fits the model, but gives no marginal means.
    reference = groups.run_mixed_reference("choice", OUTPUT_DIRECTORY / "trials.csv")
    for key in "observations", "log_lik", "fixed":
        expected[key] = reference[key]
    write_fixture("choice_as_published", "choice trials.csv --as-published", expected)


def record_history() -> None:
    """Records lme4's history model and nlme's decay curves, with and without jackknife standard errors."""
    trials = write_trial_table()
    expected = group_oracles.fit_history(trials)
    weights = expected.pop("weights")
    arguments = f"history trials.csv --lags {group_oracles.LAG_COUNT}"
    expected["curves"] = group_oracles.fit_decay(trials, weights, jackknife=False)
    write_fixture("history_as_published", f"{arguments} --as-published", expected)
    expected["curves"] = group_oracles.fit_decay(trials, weights, jackknife=True)
    write_fixture("history", arguments, expected)


def record_latency() -> None:
    """Records lme4's gamma model of latency."""
    trials = cohort.simulate_risky_choice(SEED, RAT_COUNT, sessions_per_phase=1)
    trials = trials.query("trial <= 40")
    trials = trials.drop(columns=["condition", "probability"])
    expected = group_oracles.fit_latency(write_table("latency.csv", trials))
    write_fixture("latency", "latency latency.csv", expected)


def record_preference() -> None:
    """Records R's tests of preference."""
    days = write_table("preference.csv", cohort.simulate_spontaneous_recovery(SEED))
    expected = group_oracles.run_preference_tests(days)
    write_fixture("preference", "preference preference.csv", expected)


def record_anova_fixture(
    name: str, rows: pd.DataFrame, between: list[str], within: list[str]
) -> None:
    """Writes `rows` as the table `name`, and records R's ANOVA with the factors `between` and `within`."""
    stored_rows = write_table(f"{name}.csv", rows)
    expected = group_oracles.run_anova(stored_rows, "y", between, within)
    factors = f"--between {','.join(between)} --within {','.join(within)}"
    write_fixture(name, f"anova {name}.csv --measure y {factors}", expected)


def record_anova() -> None:
    """Records an ANOVA of a complete design, and two of designs with empty cells."""
    rows = cohort.simulate_unbalanced_design(SEED)
    between = ["group", "sex"]
    within = ["session", "cue"]
    record_anova_fixture("anova", rows, between, within)
    incomplete_rows = cohort.remove_values(rows, SEED)
    record_anova_fixture("anova_empty_cells", incomplete_rows, between, within)

    small_rows = cohort.simulate_learning_curves(SEED, rat_count=6, session_count=3)
    small_rows = small_rows.query("cue == 0").reset_index(drop=True)
    small_rows.loc[[0, 7, 11], "y"] = np.nan
    record_anova_fixture("anova_three_empty_cells", small_rows, ["group"], ["session"])


def simulate_delayed_detection(rng: np.random.Generator) -> planted.Subject:
    """Returns trials at three delays, with correction trials, and no misses at the first delay."""
    tables = []
    for delay in (0, 4, 16):
        tables.append(planted.simulate_detection(rng).rows.assign(delay=delay))
    rows = pd.concat(tables, ignore_index=True)
    rows.loc[(rows.delay == 0) & (rows.signal == 1), "yes"] = 1
    rows = rows.assign(correction=rng.binomial(1, 0.1, len(rows)))
    return planted.Subject(rows, true_params={})


def simulate_successive_reinforcers(rng: np.random.Generator) -> planted.Subject:
    """Returns each component's counts before each of its first three reinforcers."""
    tables = []
    for number in (1, 2, 3):
        tables.append(planted.simulate_components(rng).rows.assign(reinforcer=number))
    rows = pd.concat(tables, ignore_index=True)
    reinforcers_a = rng.binomial(100, rows.ratio / (1 + rows.ratio))
    rows = rows.assign(reinforcers_a=reinforcers_a, reinforcers_b=100 - reinforcers_a)
    return planted.Subject(rows, true_params={})


def record_standard_fit(
    name: str,
    arguments: str,
    simulate_subject: planted.SubjectSimulator,
    oracle: Callable[[pd.DataFrame], standard_oracles.FitByModel],
) -> None:
    """Writes the fixture `name`, and a table of two subjects under the file name in `arguments`."""
    rng = np.random.default_rng(SEED)
    tables = [simulate_subject(rng).rows.assign(subject=subject) for subject in "AB"]
    table = write_table(arguments.split()[1], pd.concat(tables))
    results = []
    for subject, rows in table.groupby("subject"):
        for model, result in oracle(rows).items():
            results.append({"subject": subject, "model": model} | result)
    write_fixture(name, arguments, {"fits": results})


def record_discounting() -> None:
    """Records the discounting fits of indifference points, delay blocks and an adjusting delay."""
    record_standard_fit(
        "discounting",
        "discounting discounting.csv",
        partial(planted.simulate_discounting, "rachlin"),
        standard_oracles.fit_discounting_curves,
    )
    record_standard_fit(
        "discounting_blocks",
        "discounting discounting_blocks.csv",
        planted.simulate_delay_blocks,
        standard_oracles.fit_discounting_blocks,
    )
    record_standard_fit(
        "discounting_adjusting",
        "discounting discounting_adjusting.csv",
        planted.simulate_adjusting_delay,
        standard_oracles.fit_adjusting_delay,
    )


def record_demand() -> None:
    """Records the fits of both demand models."""
    record_standard_fit(
        "demand",
        "demand demand.csv",
        partial(planted.simulate_demand, "exponentiated"),
        standard_oracles.fit_demand,
    )


def record_timing() -> None:
    """Records the timing fits of peak trials."""
    arguments = (
        f"timing timing.csv --length-s {standard_oracles.PEAK_LENGTH_S}"
        f" --interval-s {standard_oracles.FIXED_INTERVAL_S}"
    )
    record_standard_fit(
        "timing", arguments, planted.simulate_peak_trials, standard_oracles.fit_timing
    )


def record_bursts() -> None:
    """Records the bout model, and the bursts at minimum sizes of 1 and 3."""
    record_standard_fit(
        "bouts", "bursts bursts.csv", planted.simulate_bouts, standard_oracles.fit_bouts
    )
    record_standard_fit(
        "bursts",
        "bursts bursts.csv",
        planted.simulate_bouts,
        partial(standard_oracles.fit_bursts, minimum_size=1),
    )
    record_standard_fit(
        "bursts_fewest_3",
        "bursts bursts.csv --fewest 3",
        planted.simulate_bouts,
        partial(standard_oracles.fit_bursts, minimum_size=3),
    )


def record_detection() -> None:
    """Records the signal detection indices."""
    record_standard_fit(
        "detection",
        "detection detection.csv",
        simulate_delayed_detection,
        standard_oracles.fit_detection,
    )


def record_psychometric() -> None:
    """Records the psychometric curve."""
    record_standard_fit(
        "psychometric",
        "psychometric psychometric.csv",
        planted.simulate_psychometric,
        standard_oracles.fit_psychometric,
    )


def record_approach() -> None:
    """Records the conditioned approach scores."""
    record_standard_fit(
        "approach",
        "approach approach.csv",
        planted.simulate_approach,
        standard_oracles.fit_approach,
    )


def record_components() -> None:
    """Records the matching lines across components."""
    record_standard_fit(
        "components",
        "components components.csv",
        simulate_successive_reinforcers,
        standard_oracles.fit_components,
    )


RECORDERS = {
    "rl": record_rl,
    "averaging": record_averaging,
    "matching": record_matching,
    "choice": record_choice,
    "choice_as_published": record_published_choice,
    "history": record_history,
    "latency": record_latency,
    "preference": record_preference,
    "anova": record_anova,
    "discounting": record_discounting,
    "demand": record_demand,
    "timing": record_timing,
    "bursts": record_bursts,
    "detection": record_detection,
    "psychometric": record_psychometric,
    "approach": record_approach,
    "components": record_components,
}


def main() -> None:
    """Records the fixtures that --only names, or all of them."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", choices=RECORDERS, nargs="+", default=list(RECORDERS))
    args = parser.parse_args()
    OUTPUT_DIRECTORY.mkdir(exist_ok=True)
    for name in args.only:
        print(f"Recording {name}", flush=True)
        RECORDERS[name]()


if __name__ == "__main__":
    main()
