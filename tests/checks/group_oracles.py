"""R's results for the group statistics, computed without running Operant.

`operant fit --out` writes an R script together with its input table and a preamble that defines
the model. The functions here run the same scripts from the source tree, on tables and preambles
that follow docs/statistics.md, so that an error in Operant cannot affect the expected values.
"""

import tempfile
from pathlib import Path
from typing import Any

import pandas as pd
from groups import run_r_script

SCRIPT_DIRECTORY = Path(__file__).resolve().parents[2] / "crates/analysis/src"
LAG_COUNT = 5
# Start values for A, k and any gamma. Each is followed by its group effect.
CURVE_STARTS = {
    "exponential": "0.15, 0, 0.5, 0",
    "biased_exponential": "0.15, 0, 0.6, 0, 0.02, 0",
    "hyperbolic": "0.15, 0, 1.5, 0",
    "biased_hyperbolic": "0.15, 0, 1.5, 0, 0, 0",
}


def run_source_script(
    script: str, preamble: str, table: pd.DataFrame, table_name: str = "table.csv"
) -> Any:
    """Runs `preamble` and then `script` on `table`, and returns the results that dump.R extracts."""
    with tempfile.TemporaryDirectory() as directory_name:
        directory = Path(directory_name)
        table.to_csv(directory / table_name, index=False)
        source = (SCRIPT_DIRECTORY / script).read_text()
        (directory / "script.R").write_text(f"{preamble}\n{source}")
        return run_r_script("script.R", directory)


def count_residual_df(trials: pd.DataFrame) -> int:
    """Returns the between-subjects degrees of freedom: the subject count minus the group count."""
    return int(trials.subject.nunique() - trials.group.nunique())


def fit_choice(trials: pd.DataFrame, random_terms: str) -> Any:
    """Returns lme4's choice model, with `random_terms` by subject, and emmeans' means and contrasts."""
    free_trials = trials[trials.forced == 0]
    previous = free_trials.groupby(["subject", "session"]).reward.shift()
    rows = free_trials.assign(previous=previous, other=1 - free_trials.choice).dropna()
    cell_columns = ["subject", "group", "condition", "probability", "previous"]
    cells = rows.groupby(cell_columns, as_index=False)[["choice", "other"]].sum()
    preamble = f"""
        model <- cbind(choice, other) ~ group * condition * probability +
          group * condition * previous + condition * probability * previous +
          ({random_terms} | subject)
        family <- binomial()
        views <- list(~ group, ~ group * condition * probability, ~ group * condition * previous)
        df <- {count_residual_df(trials)}
    """
    fit = run_source_script("factorial/reproduce.R", preamble, cells)
    return fit | {"observations": len(rows)}


def fit_latency(trials: pd.DataFrame) -> Any:
    """Returns lme4's gamma model of latency, and emmeans' means and contrasts."""
    rows = trials[(trials.choice == 1) & (trials.latency_s > 0)]
    rows = rows.rename(columns={"reward": "outcome"})
    # A convergence warning is made an error, because lme4's standard errors are then unreliable.
    preamble = f"""
        options(warn = 2)
        model <- latency_s ~ group * outcome + (1 + outcome | subject)
        family <- Gamma("log")
        views <- list(~ group, ~ group * outcome)
        df <- {count_residual_df(trials)}
    """
    table = rows[["subject", "group", "outcome", "latency_s"]]
    fit = run_source_script("factorial/reproduce.R", preamble, table)
    return fit | {"observations": len(rows)}


def fit_history(trials: pd.DataFrame) -> Any:
    """Returns lme4's model of choice by the last `LAG_COUNT` outcomes, with each subject's weights."""
    free_trials = trials[trials.forced == 0]
    rows = free_trials.assign(
        other=1 - free_trials.choice,
        outcome=free_trials.reward * (2 * free_trials.choice - 1),
    )
    outcomes = rows.groupby(["subject", "session"]).outcome
    lags = {f"lag{lag}": outcomes.shift(lag) for lag in range(1, LAG_COUNT + 1)}
    rows = rows.assign(**lags).dropna()
    terms = " + ".join(lags)
    preamble = f"model <- cbind(choice, other) ~ {terms} + (1 + {terms} || subject)"
    fit = run_source_script("history/reproduce.R", preamble, rows)
    return {
        "observations": len(rows),
        "log_lik": fit["log_lik"],
        "fixed": fit["fixed"],
        "weights": fit["weights"],
    }


def fit_decay(
    trials: pd.DataFrame, weights: list[list[float]], *, jackknife: bool
) -> dict[str, Any]:
    """Returns nlme's four curves through `weights`, which has a row per subject in sorted order."""
    groups = trials.groupby("subject").group.first()
    rows = []
    for (subject, group), subject_weights in zip(groups.items(), weights, strict=True):
        for lag, weight in enumerate(subject_weights, start=1):
            rows.append((subject, group, lag, weight))
    table = pd.DataFrame(rows, columns=["subject", "group", "lag", "weight"])
    curves = {}
    for curve, start in CURVE_STARTS.items():
        preamble = f"""
            jackknife <- {str(jackknife).upper()}
            effects <- "group"
            starts <- list({curve} = c({start}))
        """
        fits = run_source_script("history/decay.R", preamble, table, "weights.csv")
        curves[curve] = fits[curve]
    return curves


def run_wilcoxon_tests(parameters: pd.DataFrame) -> Any:
    """Returns R's tests of a table with `subject`, `group` and then a column per parameter."""
    return run_source_script("rl/reproduce.R", "", parameters)


def score_preferences(days: pd.DataFrame) -> pd.DataFrame:
    """Returns each subject's preference at the end of each phase, in each test and in its last test."""
    is_exclusive = (days.responses_a == 0) | (days.responses_b == 0)
    responses_a = days.responses_a + 0.5 * is_exclusive
    responses_b = days.responses_b + 0.5 * is_exclusive
    days = days.assign(preference=responses_a / (responses_a + responses_b))
    scores: list[tuple[Any, ...]] = []
    for key, rows in days.groupby(["subject", "group"]):
        is_reinforced = rows.rate_a + rows.rate_b > 0
        training = rows[is_reinforced]
        for phase, sessions in training.groupby("phase", sort=False):
            preference = sessions.preference.tail(2).mean()
            scores.append((*key, f"end of {phase}", None, None, preference))
        for number, test in enumerate(rows[~is_reinforced].itertuples(), start=1):
            delay = test.day - training.day.max()
            scores.append((*key, f"test {number}", number, delay, test.preference))
        scores.append((*key, "last test", None, delay, test.preference))
    columns = ["subject", "group", "occasion", "test", "delay", "preference"]
    return pd.DataFrame(scores, columns=columns)


def run_preference_tests(days: pd.DataFrame) -> Any:
    """Returns the p values of R's paired t tests, ANOVAs and regressions on logit preference."""
    return run_source_script("preference/reproduce.R", "", score_preferences(days))


def run_anova(
    rows: pd.DataFrame, measure: str, between: list[str], within: list[str]
) -> Any:
    """Returns R's ANOVA of the column `measure`, and the Holm-adjusted p value of each contrast.

    `rows` has a row for each subject and cell, with NaN in an empty cell.
    """
    table = rows[["subject", *between, *within]].assign(value=rows[measure])
    preamble = f"between_count <- {len(between)}; max_compared_levels <- 12"
    script = "reproduce_empty_cells.R" if table.value.isna().any() else "reproduce.R"
    return run_source_script(f"anova/{script}", preamble, table)
