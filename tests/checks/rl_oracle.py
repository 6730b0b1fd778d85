"""SciPy's optima of the Q-learning likelihoods of rl_reference.py in $OPERANT_REFERENCE.

That script's own search starts at random, and often misses an optimum at a small learning rate.
tests/it/reference_results needs the global optima, so this search starts from a grid of log learning rates.
"""

import math
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from fits import import_reference
from scipy import optimize

START_LEARNING_RATES = [0.001, 0.01, 0.1, 0.5]
START_BETA = 0.2
LOG_ALPHA_BOUNDS = (math.log(1e-8), 0.0)
LOG_BETA_BOUNDS = (math.log(1e-3), math.log(10))
GAMMA_BOUNDS = (-10.0, 10.0)


def fit_model(rows: pd.DataFrame, model: str) -> dict[str, Any]:
    """Returns the `log_lik`, `aic` and `params` of `model` for one subject's trials."""
    reference = import_reference("rl")
    alpha_count, gamma_count = reference.MODELS[model]
    trials = reference.arrays(rows)

    def expand_parameters(vector: Any) -> Any:
        # The learning rates and beta are on a log scale. The stay biases are not.
        values = [*np.exp(vector[: alpha_count + 1]), *vector[alpha_count + 1 :]]
        return reference.expand(values, alpha_count, gamma_count)

    def compute_loss(vector: Any) -> Any:
        return reference.neg_log_lik(*expand_parameters(vector), *trials)

    bounds = (
        [LOG_ALPHA_BOUNDS] * alpha_count
        + [LOG_BETA_BOUNDS]
        + [GAMMA_BOUNDS] * gamma_count
    )
    results = []
    for learning_rates in product(START_LEARNING_RATES, repeat=alpha_count):
        start = [*np.log([*learning_rates, START_BETA])] + [0] * gamma_count
        results.append(optimize.minimize(compute_loss, start, bounds=bounds))
    best = min(results, key=lambda result: result.fun)
    return {
        "log_lik": -best.fun,
        "aic": 2 * best.fun + 2 * len(bounds),
        "params": dict(zip(reference.PARAMS, expand_parameters(best.x))),
    }


def fit_subjects(trials: pd.DataFrame) -> list[dict[str, Any]]:
    """Returns the fit of each model to each subject in `trials`."""
    fits = []
    for subject, rows in trials.groupby("subject"):
        for model in import_reference("rl").MODELS:
            fits.append({"subject": subject, "model": model} | fit_model(rows, model))
    return fits
