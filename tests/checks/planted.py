"""For each standard fit, a simulated subject with known parameters, and loss functions for SciPy.

docs/standard-fits.md defines the models and their symbols. The tables in tests/reference come from
these functions, so the order of random draws must not change.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

RANDOM_START_COUNT = 20
DELAYS = np.array([1.0, 3, 7, 14, 30, 60, 120, 240, 480])
DISCOUNTING_MODELS = ["hyperbolic", "exponential", "rachlin", "myerson_green"]
MODELS_WITH_EXPONENT = ["rachlin", "myerson_green"]
PRICES = np.geomspace(1, 300, 11)
PEAK_LENGTH_S = 90
PEAK_TRIAL_COUNT = 15
STIMULI = np.array([-100, -50, -25, -12.5, -6.25, 0, 6.25, 12.5, 25, 50, 100])
TRIALS_PER_STIMULUS = 200


@dataclass
class Subject:
    """A simulated subject's input table, and the parameter values that generated it."""

    rows: pd.DataFrame
    true_params: dict[str, float]


class Loss(NamedTuple):
    """A function of a parameter vector to minimise, and the bounds of each parameter."""

    function: Callable[[Any], Any]
    bounds: list[tuple[float, float]]


LossByModel = dict[str, Loss]
SubjectSimulator = Callable[[np.random.Generator], Subject]


@dataclass
class Case:
    """A check that `operant fit <family>` recovers the parameters of `model` from simulated subjects.

    If `build_losses` is given, the optima are also compared with SciPy's.
    """

    name: str
    family: str
    model: str
    simulate_subject: SubjectSimulator
    build_losses: Callable[[pd.DataFrame], LossByModel] | None = None


def find_optima(losses: LossByModel) -> dict[str, optimize.OptimizeResult]:
    """Returns the best of `RANDOM_START_COUNT` minimisations, for each model in `losses`."""
    rng = np.random.default_rng(0)
    optima = {}
    for model, (loss, bounds) in losses.items():
        low, high = np.transpose(bounds)
        starts = rng.uniform(low, high, (RANDOM_START_COUNT, len(bounds)))
        with np.errstate(all="ignore"):
            results = [
                optimize.minimize(loss, start, method="L-BFGS-B", bounds=bounds)
                for start in starts
            ]
        optima[model] = results[np.nanargmin([result.fun for result in results])]
    return optima


def compute_discounted_values(model: str, k: float, s: float = 1) -> Any:
    """Returns the value at each of `DELAYS`, for the discount rate `k` and the exponent `s`."""
    match model:
        case "hyperbolic":
            return 1 / (1 + k * DELAYS)
        case "exponential":
            return np.exp(-k * DELAYS)
        case "rachlin":
            return 1 / (1 + k * DELAYS**s)
        case "myerson_green":
            return (1 + k * DELAYS) ** -s
    raise ValueError(f"model {model!r} is not one of {DISCOUNTING_MODELS}")


def simulate_discounting(model: str, rng: np.random.Generator) -> Subject:
    """Returns indifference points from `model`, with normal noise."""
    params = {"k": np.exp(rng.uniform(-4.5, -2))}
    if model in MODELS_WITH_EXPONENT:
        params["s"] = rng.uniform(0.5, 1.2)
    noise = rng.normal(0, 0.04, len(DELAYS))
    values = compute_discounted_values(model, **params) + noise
    return Subject(pd.DataFrame({"delay": DELAYS, "value": values}), params)


def build_discounting_losses(rows: pd.DataFrame) -> LossByModel:
    """Returns each discounting model's RSS, as a function of ln k and any ln s."""
    values = rows.value.to_numpy()

    def compute_rss(model: str, log_params: Any) -> Any:
        predicted = compute_discounted_values(model, *np.exp(log_params))
        return ((predicted - values) ** 2).sum()

    losses = {}
    for model in DISCOUNTING_MODELS:
        bounds = [(-12.0, 3.0)]
        if model in MODELS_WITH_EXPONENT:
            bounds.append((-3.0, 3.0))
        losses[model] = Loss(partial(compute_rss, model), bounds)
    return losses


def simulate_delay_blocks(rng: np.random.Generator) -> Subject:
    """Returns five blocks of choices, each for the delayed reward with probability a / (1 + k delay)."""
    a = rng.uniform(0.75, 0.9)
    k = rng.uniform(0.03, 0.1)
    delays = np.repeat([0, 10, 20, 40, 60], 50)
    choices = rng.random(len(delays)) < a / (1 + k * delays)
    rows = pd.DataFrame({"delay": delays, "choice": choices.astype(int)})
    return Subject(rows, {"a": a, "k": k})


def simulate_adjusting_delay(rng: np.random.Generator) -> Subject:
    """Returns pairs of choices. The delay rises after two delayed choices, and falls after none."""
    indifference_delay = rng.uniform(8, 20)
    delay = 6
    trials = []
    for _ in range(150):
        probability = special.expit((indifference_delay - delay) / 3)
        choices = (rng.random(2) < probability).astype(int)
        for choice in choices:
            trials.append({"delay": delay, "choice": choice, "reward_ratio": 3})
        delay = max(delay + choices.sum() - 1, 0)
    return Subject(pd.DataFrame(trials), {"indifference_delay": indifference_delay})


def compute_log_demand(q0: float, alpha: float, price: Any = PRICES) -> Any:
    """Returns log10 of consumption at `price`, by Hursh and Silberberg (2008) with a span k of 2."""
    return np.log10(q0) + 2 * (np.exp(-alpha * q0 * price) - 1)


def compute_p_max(q0: float, alpha: float) -> float:
    """Returns the price at which `compute_log_demand` has a slope of -1 against the log of price."""
    return float(-special.lambertw(-1 / (2 * np.log(10))).real / alpha / q0)


def simulate_demand(
    model: Literal["exponential", "exponentiated"], rng: np.random.Generator
) -> Subject:
    """Returns consumption at each of `PRICES`, with normal noise on the scale that `model` fits."""
    q0 = rng.uniform(20, 200)
    alpha = rng.uniform(0.003, 0.012) / q0
    noise = rng.normal(0, 1, len(PRICES))
    log_demand = compute_log_demand(q0, alpha)
    if model == "exponential":
        consumption = 10 ** (log_demand + 0.08 * noise)
    else:
        consumption = np.maximum(10**log_demand + 0.03 * q0 * noise, 0)
    rows = pd.DataFrame({"price": PRICES, "consumption": consumption})
    return Subject(rows, {"q0": q0, "alpha": alpha, "p_max": compute_p_max(q0, alpha)})


def build_demand_losses(rows: pd.DataFrame) -> LossByModel:
    """Returns each demand model's RSS, as a function of ln q0 and ln alpha."""
    consumption = rows.consumption.to_numpy()
    is_positive = consumption > 0

    def compute_log_rss(log_params: Any) -> Any:
        predicted = compute_log_demand(*np.exp(log_params))[is_positive]
        return ((predicted - np.log10(consumption[is_positive])) ** 2).sum()

    def compute_linear_rss(log_params: Any) -> Any:
        predicted = 10 ** compute_log_demand(*np.exp(log_params))
        return ((predicted - consumption) ** 2).sum()

    bounds = [(0.0, 8.0), (-14.0, -4.0)]
    return {
        "exponential": Loss(compute_log_rss, bounds),
        "exponentiated": Loss(compute_linear_rss, bounds),
    }


def compute_peak_rate(
    time: Any, peak_time: float, width: float, height: float, ramp: float, floor: float
) -> Any:
    """Returns the responses per minute at `time`, as a Gaussian plus a line."""
    gaussian = height * np.exp(-(((time - peak_time) / width) ** 2) / 2)
    return gaussian + ramp * (time - peak_time) + floor


def simulate_peak_trials(rng: np.random.Generator) -> Subject:
    """Returns response times in peak trials, drawn from `compute_peak_rate` in steps of 10 ms."""
    params = {
        "peak_time": rng.uniform(25, 35),
        "width": rng.uniform(6, 11),
        "height": rng.uniform(30, 70),
    }
    step_s = 0.01
    times = np.arange(step_s / 2, PEAK_LENGTH_S, step_s)
    rates_per_s = compute_peak_rate(times, **params, ramp=0.03, floor=6) / 60
    has_response = rng.random((PEAK_TRIAL_COUNT, len(times))) < rates_per_s * step_s
    trials, time_indices = np.nonzero(has_response)
    # The final response makes the table span the whole length of a trial.
    columns = {
        "trial": [*trials, PEAK_TRIAL_COUNT - 1],
        "time_s": [*times[time_indices].round(3), 89.999],
    }
    return Subject(pd.DataFrame(columns), params)


def build_timing_losses(rows: pd.DataFrame) -> LossByModel:
    """Returns the RSS of `compute_peak_rate` against the response rates in bins of 1 s."""
    counts, _ = np.histogram(rows.time_s, np.arange(PEAK_LENGTH_S + 1))
    rates = counts * 60 / PEAK_TRIAL_COUNT
    bin_centres = np.arange(PEAK_LENGTH_S) + 0.5

    def compute_rss(params: Any) -> Any:
        return ((compute_peak_rate(bin_centres, *params) - rates) ** 2).sum()

    bounds = [(0.0, 90.0), (0.5, 180.0), (0.0, 200.0), (-2.0, 2.0), (-100.0, 100.0)]
    return {"peak": Loss(compute_rss, bounds)}


def simulate_bouts(rng: np.random.Generator) -> Subject:
    """Returns response times whose intervals are 0.1 s plus a mixture of two exponentials."""
    params = {
        "share_within": rng.uniform(0.5, 0.85),
        "within_rate": rng.uniform(2, 6),
        "bout_rate": rng.uniform(0.05, 0.3),
    }
    is_within_bout = rng.random(600) < params["share_within"]
    rates = np.where(is_within_bout, params["within_rate"], params["bout_rate"])
    times = np.cumsum(0.1 + rng.exponential(1 / rates)).round(6)
    return Subject(pd.DataFrame({"time_s": times}), params)


def build_bout_losses(rows: pd.DataFrame) -> LossByModel:
    """Returns the mixture's negative log likelihood, as a function of its weight and two log rates."""
    intervals = np.diff(rows.time_s)
    intervals -= intervals.min()

    def compute_density(log_rate: float) -> Any:
        return np.exp(log_rate - np.exp(log_rate) * intervals)

    def compute_loss(params: Any) -> Any:
        weight, first_log_rate, second_log_rate = params
        first_density = weight * compute_density(first_log_rate)
        second_density = (1 - weight) * compute_density(second_log_rate)
        return -np.log(first_density + second_density + 1e-300).sum()

    return {"bouts": Loss(compute_loss, [(0.0, 1.0), (-6.0, 6.0), (-6.0, 6.0)])}


def simulate_detection(rng: np.random.Generator) -> Subject:
    """Returns alternating noise and signal trials from an equal-variance Gaussian observer."""
    d_prime = rng.uniform(0.5, 2.2)
    criterion = rng.uniform(-0.4, 0.4)
    rates = stats.norm.cdf([d_prime / 2 - criterion, -d_prime / 2 - criterion])
    hit_rate, false_alarm_rate = rates
    log_odds = np.log10(rates / (1 - rates))
    params = {
        "d_prime": d_prime,
        "criterion": criterion,
        "log_d": (log_odds[0] - log_odds[1]) / 2,
        "log_b": log_odds.mean(),
    }
    signal = np.arange(200) % 2
    is_yes = rng.random(len(signal)) < np.where(signal, hit_rate, false_alarm_rate)
    return Subject(pd.DataFrame({"signal": signal, "yes": is_yes.astype(int)}), params)


def compute_psychometric_curve(
    bias: float, sigma: float, lapse_low: float, lapse_high: float
) -> Any:
    """Returns the probability of a rightward choice at each of `STIMULI`."""
    normal_cdf = special.ndtr((STIMULI - bias) / sigma)
    return lapse_low + (1 - lapse_low - lapse_high) * normal_cdf


def simulate_psychometric(rng: np.random.Generator) -> Subject:
    """Returns the count of rightward choices at each of `STIMULI`."""
    values = rng.uniform([-6, 10, 0.05, 0.05], [6, 20, 0.2, 0.2])
    params = dict(zip(["bias", "sigma", "lapse_low", "lapse_high"], values))
    right_counts = rng.binomial(
        TRIALS_PER_STIMULUS, compute_psychometric_curve(**params)
    )
    columns = {
        "stimulus": STIMULI,
        "right": right_counts,
        "trials": TRIALS_PER_STIMULUS,
    }
    return Subject(pd.DataFrame(columns), params)


def build_psychometric_losses(rows: pd.DataFrame) -> LossByModel:
    """Returns the binomial negative log likelihood of `compute_psychometric_curve`."""
    right_counts = rows.right.to_numpy()
    left_counts = TRIALS_PER_STIMULUS - right_counts

    def compute_loss(params: Any) -> Any:
        p_right = compute_psychometric_curve(*params).clip(1e-12, 1 - 1e-12)
        log_liks = right_counts * np.log(p_right) + left_counts * np.log(1 - p_right)
        return -log_liks.sum()

    bounds = [(-100.0, 100.0), (0.5, 100.0), (0.0, 0.5), (0.0, 0.5)]
    return {"psychometric": Loss(compute_loss, bounds)}


def simulate_approach(rng: np.random.Generator) -> Subject:
    """Returns cue presentations with lever presses and magazine entries from two Poisson processes."""
    trial_count = 50
    cue_length_s = 8
    # The first rate is of presses, and the second of entries.
    rates = rng.uniform(0.05, 0.5, 2)
    rows = pd.DataFrame({"cue_length": [cue_length_s] * trial_count})
    column_pairs = [("presses", "first_press_s"), ("entries", "first_entry_s")]
    for rate, (count_column, latency_column) in zip(rates, column_pairs):
        times = np.cumsum(rng.exponential(1 / rate, (trial_count, 30)), axis=1)
        rows[count_column] = (times < cue_length_s).sum(axis=1)
        rows[latency_column] = times[:, 0].clip(0, cue_length_s)

    response_probabilities = 1 - np.exp(-cue_length_s * rates)
    response_bias = -np.diff(rates) / rates.sum()
    probability_difference = -np.diff(response_probabilities)
    latency_score = np.diff(response_probabilities / rates) / cue_length_s
    index = np.mean([response_bias, probability_difference, latency_score])
    return Subject(rows, {"index": float(index)})


def simulate_components(rng: np.random.Generator) -> Subject:
    """Returns response counts at seven reinforcer ratios, by the generalised matching law."""
    response_count = 5000
    params = {"sensitivity": rng.uniform(0.3, 0.9), "log_bias": rng.uniform(-0.1, 0.1)}
    ratios = 3.0 ** np.arange(-3, 4)
    log_response_ratios = params["sensitivity"] * np.log10(ratios) + params["log_bias"]
    log_response_ratios += rng.normal(0, 0.05, len(ratios))
    probabilities_a = special.expit(log_response_ratios * np.log(10))
    responses_a = rng.binomial(response_count, probabilities_a)
    columns = {
        "ratio": ratios,
        "responses_a": responses_a,
        "responses_b": response_count - responses_a,
    }
    return Subject(pd.DataFrame(columns), params)


def build_discounting_case(model: str) -> Case:
    """Returns the case for `model`. Only `rachlin`'s has losses, which cover all four models."""
    case = Case(model, "discounting", model, partial(simulate_discounting, model))
    if model == "rachlin":
        case.build_losses = build_discounting_losses
    return case


CASES = [
    *map(build_discounting_case, DISCOUNTING_MODELS),
    Case("blocks", "discounting", "blocks", simulate_delay_blocks),
    Case("adjusting", "discounting", "logistic", simulate_adjusting_delay),
    Case(
        "demand",
        "demand",
        "exponential",
        partial(simulate_demand, "exponential"),
        build_demand_losses,
    ),
    Case(
        "exponentiated",
        "demand",
        "exponentiated",
        partial(simulate_demand, "exponentiated"),
    ),
    Case("peak", "timing", "peak", simulate_peak_trials, build_timing_losses),
    Case("bouts", "bursts", "bouts", simulate_bouts, build_bout_losses),
    Case("detection", "detection", "overall", simulate_detection),
    Case(
        "psychometric",
        "psychometric",
        "psychometric",
        simulate_psychometric,
        build_psychometric_losses,
    ),
    Case("approach", "approach", "approach", simulate_approach),
    Case("components", "components", "by_component", simulate_components),
]
