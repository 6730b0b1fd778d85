"""NumPy's and SciPy's results for the standard fits, written from docs/standard-fits.md.

Each public `fit_` function takes one subject's rows, and returns a fit for each model with the
keys of `operant fit --json`: `params`, and any `rss`, `log_lik`, `rows` or `intervals`.
"""

import math
from itertools import combinations
from typing import Any

import numpy as np
import pandas as pd
import planted
from scipy import optimize, special, stats

FitByModel = dict[str, dict[str, Any]]

PEAK_LENGTH_S = planted.PEAK_LENGTH_S
FIXED_INTERVAL_S = 30
BURST_PAUSE_S = 0.5
RUN_PAUSE_S = 10


def minimise_losses(losses: planted.LossByModel) -> dict[str, optimize.OptimizeResult]:
    """Returns each model's optimum, refined until its parameters are as accurate as its loss."""
    optima = planted.find_optima(losses)
    options = {"xatol": 1e-9, "fatol": 1e-12, "maxfev": 10_000}
    for model, (loss, bounds) in losses.items():
        optima[model] = optimize.minimize(
            loss, optima[model].x, method="Nelder-Mead", bounds=bounds, options=options
        )
    return optima


def compute_t_interval(value: float, standard_error: float, df: int) -> list[float]:
    """Returns the 95% confidence interval of `value`, from the t distribution with `df` degrees of freedom."""
    return list(stats.t.interval(0.95, df, value, standard_error))


def compute_auc(delays: Any, values: Any) -> float:
    """Returns the trapezoidal area under `values`, divided by the range of `delays`."""
    return float(np.trapezoid(values, delays) / np.ptp(delays))


def fit_discounting_curves(rows: pd.DataFrame) -> FitByModel:
    """Returns the least-squares fit of each discounting model to indifference points."""
    fits = {}
    for model, optimum in minimise_losses(
        planted.build_discounting_losses(rows)
    ).items():
        params = dict(zip(["k", "s"], np.exp(optimum.x)))
        params["ln_k"] = optimum.x[0]
        params["auc"] = compute_auc(rows.delay, rows.value)
        fits[model] = {"rss": optimum.fun, "params": params}
    return fits


def fit_discounting_blocks(rows: pd.DataFrame) -> FitByModel:
    """Returns the least-squares fit of a / (1 + k delay) to the proportion of delayed choices."""
    share_by_delay = rows.groupby("delay").choice.mean()
    delays = share_by_delay.index.to_numpy()
    shares = share_by_delay.to_numpy()

    def compute_rss(vector: Any) -> Any:
        a, k = vector
        return ((a / (1 + k * delays) - shares) ** 2).sum()

    bounds = [(0.0, 1.0), (0.0, 1.0)]
    optimum = minimise_losses({"blocks": planted.Loss(compute_rss, bounds)})["blocks"]
    a, k = optimum.x
    params = {
        "a": a,
        "k": k,
        "indifference_delay": (2 * a - 1) / k,
        "auc": compute_auc(delays, shares),
    }
    return {"blocks": {"rss": optimum.fun, "params": params}}


def fit_adjusting_delay(rows: pd.DataFrame) -> FitByModel:
    """Returns the mean delay in the second half of the trials, and a logistic fit of choice to delay."""
    delays = rows.delay.to_numpy()
    signs = 2 * rows.choice.to_numpy() - 1
    stable_delay = delays[len(delays) // 2 :].mean()
    k = (rows.reward_ratio.iloc[0] - 1) / stable_delay

    def compute_loss(vector: Any) -> Any:
        indifference_delay, steepness = vector
        return -special.log_expit(
            signs * steepness * (indifference_delay - delays)
        ).sum()

    bounds = [(0.0, 60.0), (0.01, 5.0)]
    optimum = minimise_losses({"logistic": planted.Loss(compute_loss, bounds)})[
        "logistic"
    ]
    params = dict(zip(["indifference_delay", "steepness"], optimum.x))
    return {
        "adjusting": {"params": {"stable_delay": stable_delay, "k": k}},
        "logistic": {"log_lik": -optimum.fun, "params": params},
    }


def fit_demand(rows: pd.DataFrame) -> FitByModel:
    """Returns the least-squares fits of the exponential and exponentiated demand models."""
    fits = {}
    for model, optimum in minimise_losses(planted.build_demand_losses(rows)).items():
        q0, alpha = np.exp(optimum.x)
        p_max = planted.compute_p_max(q0, alpha)
        params = {
            "q0": q0,
            "alpha": alpha,
            "p_max": p_max,
            "o_max": p_max * 10 ** planted.compute_log_demand(q0, alpha, p_max),
            "essential_value": 1 / (100 * alpha * 2**1.5),
        }
        fits[model] = {"rss": optimum.fun, "params": params}
    return fits


def find_start_and_stop(times: list[float]) -> dict[str, float]:
    """Returns the two `times` between which the response count most exceeds the mean rate's."""
    mean_rate = len(times) / PEAK_LENGTH_S

    def compute_excess(indices: tuple[int, int]) -> float:
        first, last = indices
        return last - first - mean_rate * (times[last] - times[first])

    first, last = max(combinations(range(len(times)), 2), key=compute_excess)
    return {"start": times[first], "stop": times[last]}


def fit_timing(rows: pd.DataFrame) -> FitByModel:
    """Returns the peak curve, the start and stop time of each trial, and the mean quarter life."""
    optimum = minimise_losses(planted.build_timing_losses(rows))["peak"]
    peak = dict(zip(["peak_time", "width", "height", "ramp", "floor"], optimum.x))
    trials = []
    quarter_lives = []
    for trial, times in rows.groupby("trial").time_s:
        trials.append({"trial": trial} | find_start_and_stop(list(times)))
        in_interval = times[times <= FIXED_INTERVAL_S]
        quarter_lives.append(in_interval.iloc[math.ceil(len(in_interval) / 4) - 1])
    table = pd.DataFrame(trials)
    means = {
        "start": table.start.mean(),
        "stop": table.stop.mean(),
        "middle": (table.start + table.stop).mean() / 2,
        "spread": (table.stop - table.start).mean(),
    }
    return {
        "peak": {"rss": optimum.fun, "params": peak},
        "single_trials": {"params": means, "rows": trials},
        "quarter_life": {"params": {"quarter_life": np.mean(quarter_lives)}},
    }


def fit_bursts(rows: pd.DataFrame, minimum_size: int) -> FitByModel:
    """Returns the count and mean size of bursts with at least `minimum_size` responses, and the run count."""
    intervals = np.diff(rows.time_s)
    bursts = np.split(
        rows.time_s.to_numpy(), np.flatnonzero(intervals > BURST_PAUSE_S) + 1
    )
    sizes = [len(burst) for burst in bursts if len(burst) >= minimum_size]
    params = {
        "bursts": len(sizes),
        "runs": 1 + (intervals > RUN_PAUSE_S).sum(),
        "burst_size": np.mean(sizes),
    }
    return {"bursts": {"params": params}}


def fit_bouts(rows: pd.DataFrame) -> FitByModel:
    """Returns maximum-likelihood fits of two exponentials and of one to the inter-response times."""
    optimum = minimise_losses(planted.build_bout_losses(rows))["bouts"]
    share = optimum.x[0]
    rates = np.exp(optimum.x[1:])
    intervals = np.diff(rows.time_s)
    # The likelihood is symmetric in the two rates. The higher one is the rate within a bout.
    params = {
        "share_within": share if rates[0] > rates[1] else 1 - share,
        "within_rate": rates.max(),
        "bout_rate": rates.min(),
        "shortest": intervals.min(),
    }
    shift, scale = stats.expon.fit(intervals)
    return {
        "bouts": {"log_lik": -optimum.fun, "params": params},
        "one_exponential": {
            "log_lik": stats.expon.logpdf(intervals, shift, scale).sum(),
            "params": {"rate": 1 / scale},
        },
    }


def compute_detection_indices(rows: pd.DataFrame) -> dict[str, float]:
    """Returns d', the criterion, log d and log b. If any cell is empty, 0.5 is added to every cell."""
    # The rows are signal and noise. The columns are yes and no.
    counts = pd.crosstab(rows.signal, rows.yes).to_numpy(float)[::-1, ::-1]
    if (counts == 0).any():
        counts = counts + 0.5
    z_hit, z_false_alarm = stats.norm.ppf(counts[:, 0] / counts.sum(axis=1))
    log_odds_hit, log_odds_false_alarm = np.log10(counts[:, 0] / counts[:, 1])
    return {
        "d_prime": z_hit - z_false_alarm,
        "criterion": -(z_hit + z_false_alarm) / 2,
        "log_d": (log_odds_hit - log_odds_false_alarm) / 2,
        "log_b": (log_odds_hit + log_odds_false_alarm) / 2,
    }


def fit_detection(rows: pd.DataFrame) -> FitByModel:
    """Returns the detection indices overall and at each delay, without correction trials."""
    scored = rows[rows.correction == 0]
    fits = {"overall": {"params": compute_detection_indices(scored)}}
    for delay, trials in scored.groupby("delay"):
        fits[f"delay_{delay}"] = {"params": compute_detection_indices(trials)}
    return fits


def fit_psychometric(rows: pd.DataFrame) -> FitByModel:
    """Returns the maximum-likelihood fit of a cumulative Gaussian with two lapse rates."""
    optimum = minimise_losses(planted.build_psychometric_losses(rows))["psychometric"]
    params = dict(zip(["bias", "sigma", "lapse_low", "lapse_high"], optimum.x))
    params["slope"] = math.sqrt(2) * params["sigma"]
    return {"psychometric": {"log_lik": -optimum.fun, "params": params}}


def compute_approach_scores(rows: pd.DataFrame) -> dict[str, float]:
    """Returns the three Pavlovian conditioned approach scores, and their mean as `index`."""
    press_count = rows.presses.sum()
    entry_count = rows.entries.sum()
    has_press = rows.presses > 0
    has_entry = rows.entries > 0
    press_latency = rows.first_press_s.where(has_press, rows.cue_length)
    entry_latency = rows.first_entry_s.where(has_entry, rows.cue_length)
    scores = {
        "response_bias": (press_count - entry_count) / (press_count + entry_count),
        "probability_difference": has_press.mean() - has_entry.mean(),
        "latency_score": ((entry_latency - press_latency) / rows.cue_length).mean(),
    }
    return scores | {"index": sum(scores.values()) / 3}


def fit_approach(rows: pd.DataFrame) -> FitByModel:
    """Returns the approach scores, with jackknife confidence intervals over trials."""
    scores = compute_approach_scores(rows)
    jackknife = pd.DataFrame(
        compute_approach_scores(rows.drop(index)) for index in rows.index
    )
    df = len(rows) - 1
    intervals = {}
    for name, score in scores.items():
        standard_error = math.sqrt(df * jackknife[name].var(ddof=0))
        intervals[name] = compute_t_interval(score, standard_error, df)
    return {"approach": {"params": scores, "intervals": intervals}}


def regress_response_ratio(
    counts: pd.DataFrame, reinforcer_ratios: Any
) -> dict[str, Any]:
    """Returns the regression of the log response ratio in `counts` on the log of `reinforcer_ratios`."""
    line = stats.linregress(
        np.log10(reinforcer_ratios), np.log10(counts.responses_a / counts.responses_b)
    )
    df = len(counts) - 2
    return {
        "params": {
            "sensitivity": line.slope,
            "log_bias": line.intercept,
            "r_squared": line.rvalue**2,
        },
        "intervals": {
            "sensitivity": compute_t_interval(line.slope, line.stderr, df),
            "log_bias": compute_t_interval(line.intercept, line.intercept_stderr, df),
        },
    }


def fit_components(rows: pd.DataFrame) -> FitByModel:
    """Returns the matching line across components, pooled and after each successive reinforcer."""
    pooled = rows.groupby("ratio").sum(numeric_only=True)
    obtained_ratios = pooled.reinforcers_a / pooled.reinforcers_b
    fits = {"by_component": regress_response_ratio(pooled, obtained_ratios)}
    for reinforcer, counts in rows.groupby("reinforcer"):
        fits[f"after_{reinforcer - 1}"] = regress_response_ratio(counts, counts.ratio)
    return fits
