"""Simulated cohorts for the group statistics. No two subjects have the same parameters.

The tables in tests/reference come from these functions, so the order of random draws must not change.
"""

from typing import Any

import numpy as np
import pandas as pd

# The probability that a risky choice is a loss, in each phase.
LOSS_PROBABILITIES = [0.1, 0.9, 0.5, 0.1, 0.9, 0.5, 0.1]
SECOND_CONDITION_PHASE_INDEX = 4
FORCED_TRIAL_COUNT = 8
TRIALS_PER_SESSION = 108
CERTAIN_REWARDS = [2, 4]
RISKY_WIN_REWARD = 11

TEST_DELAYS_IN_DAYS = (1, 3, 8, 32)
LAST_TRAINING_DAY = 16
RETEST_DAY = 48
RESPONSES_PER_DAY = 12

MISSING_PROBABILITY = 0.05


def simulate_q_learning(
    rng: np.random.Generator, alpha: Any, beta: Any, gamma: Any, rewards: list[Any]
) -> Any:
    """Returns the choices (0 for certain, 1 for risky), indexed by session, trial and rat.

    The learning rate `alpha` and the stay bias `gamma` are indexed by option and rat, and the inverse
    temperature `beta` by rat. `rewards` has an array for each option, with the shape of the result.
    """
    shape = rewards[0].shape
    session_count, trial_count, rat_count = shape
    noise = rng.logistic(size=shape)
    choices = np.zeros(shape, int)
    q_values = np.zeros((2, rat_count))
    for session, trial in np.ndindex(session_count, trial_count):
        log_odds = 0
        if trial >= FORCED_TRIAL_COUNT:
            stay_bias = np.where(choices[session, trial - 1], gamma[1], -gamma[0])
            log_odds = beta * (q_values[1] - q_values[0]) + stay_bias
        choices[session, trial] = noise[session, trial] < log_odds
        for option in 0, 1:
            is_chosen = choices[session, trial] == option
            prediction_error = rewards[option][session, trial] - q_values[option]
            q_values[option] += is_chosen * alpha[option] * prediction_error
    return choices


def simulate_latencies(rng: np.random.Generator, rewards: Any, log_means: Any) -> Any:
    """Returns a gamma-distributed latency in seconds for each element of `rewards`.

    `log_means` has a column for each rat, and rows for no reward, a small reward and a risky win.
    """
    reward_classes = np.digitize(rewards, [1, RISKY_WIN_REWARD])
    means = np.exp(np.choose(reward_classes, log_means))
    gamma_shape = rng.uniform(1, 8)
    return np.maximum(rng.gamma(gamma_shape, means / gamma_shape).round(3), 0.001)


def simulate_risky_choice(
    seed: int, rat_count: int = 24, sessions_per_phase: int = 10, effect_size: float = 0
) -> pd.DataFrame:
    """Returns a trial table of Q-learning rats.

    `effect_size` is added to the stay bias on the risky option in the group with losses disguised as
    wins (LDW).
    """
    rng = np.random.default_rng(seed)
    is_ldw = np.arange(rat_count) % 2 == 1
    is_p1_first = np.arange(rat_count) // 2 % 2 == 1
    alpha = rng.uniform(0.05, 0.6, (2, rat_count))
    beta = rng.uniform(0.1, 0.6, rat_count)
    gamma = rng.normal([[1.0], [0.3]], 0.4, (2, rat_count))
    gamma[1] += effect_size * is_ldw
    log_mean_latencies = rng.normal([[0.6], [0.0], [-0.3]], 0.15, (3, rat_count))
    log_mean_latencies += rng.normal(0, 0.2, rat_count)

    session_count = len(LOSS_PROBABILITIES) * sessions_per_phase
    shape = (session_count, TRIALS_PER_SESSION, rat_count)
    phase_indices = np.arange(session_count)[:, None, None] // sessions_per_phase
    loss_probability = np.array(LOSS_PROBABILITIES)[phase_indices]
    is_p1 = (phase_indices >= SECOND_CONDITION_PHASE_INDEX) != is_p1_first

    # `loss_probability` applies to a reward of 1 in condition P1, and to a reward of 0 in P0.
    other_rewards = np.where(rng.random(shape) < 0.5, RISKY_WIN_REWARD, ~is_p1)
    certain_rewards = rng.choice(CERTAIN_REWARDS, shape)
    risky_rewards = np.where(rng.random(shape) < loss_probability, is_p1, other_rewards)
    choices = simulate_q_learning(
        rng, alpha, beta, gamma, [certain_rewards, risky_rewards]
    )
    rewards = np.where(choices, risky_rewards, certain_rewards)

    trial_indices = np.arange(TRIALS_PER_SESSION)[:, None]
    arrays = {
        "subject": np.array([f"R{rat + 1:02}" for rat in range(rat_count)]),
        "session": np.arange(1, session_count + 1)[:, None, None],
        "trial": trial_indices + 1,
        "forced": (trial_indices < FORCED_TRIAL_COUNT).astype(int),
        "choice": choices,
        "reward": rewards,
        "group": np.where(is_ldw, "ldw", "normal"),
        "condition": np.where(is_p1, "P1", "P0"),
        "probability": loss_probability,
        "latency_s": simulate_latencies(rng, rewards, log_mean_latencies),
    }
    columns = {}
    for name, values in arrays.items():
        # Rows are ordered by rat, then session, then trial.
        columns[name] = np.broadcast_to(values, shape).transpose(2, 0, 1).ravel()
    return pd.DataFrame(columns)


def simulate_spontaneous_recovery(seed: int, rat_count: int = 20) -> pd.DataFrame:
    """Returns a day table of a reversal and two tests, with so few responses that some tie or are zero."""
    rng = np.random.default_rng(seed)
    rows = []
    for rat in range(rat_count):
        delay = TEST_DELAYS_IN_DAYS[rat % len(TEST_DELAYS_IN_DAYS)]
        test_day = LAST_TRAINING_DAY + delay
        schedule = [(day, "first", 360, 40, 0.9) for day in range(1, 15)]
        schedule += [(day, "second", 40, 360, 0.2) for day in (15, LAST_TRAINING_DAY)]
        schedule.append((test_day, "test", 0, 0, 0.15 + delay / 100))
        if test_day < RETEST_DAY:
            schedule.append((RETEST_DAY, "retest", 0, 0, 0.45))
        for day, phase, rate_a, rate_b, probability_a in schedule:
            responses_a = rng.binomial(RESPONSES_PER_DAY, probability_a)
            rows.append(
                {
                    "subject": f"R{rat + 1:02}",
                    "group": f"delay_{delay}",
                    "phase": phase,
                    "day": day,
                    "rate_a": rate_a,
                    "rate_b": rate_b,
                    "responses_a": responses_a,
                    "responses_b": RESPONSES_PER_DAY - responses_a,
                }
            )
    return pd.DataFrame(rows)


def simulate_learning_curves(
    seed: int, rat_count: int = 20, session_count: int = 10, effect_size: float = 0
) -> pd.DataFrame:
    """Returns learning curves in two groups and under two cues. `effect_size` raises group `b`'s."""
    rng = np.random.default_rng(seed)
    rat, session, cue = np.indices((rat_count, session_count, 2)).reshape(3, -1)
    baselines = rng.normal(0, 1, rat_count)
    learning_rates = rng.lognormal(-1.5, 0.7, rat_count)
    learned_fraction = 1 - np.exp(-learning_rates[rat] * session)
    curve = baselines[rat] + 4 * learned_fraction + 0.3 * cue
    group_effect = effect_size * (rat % 2) * (1 + session / 5)
    return pd.DataFrame(
        {
            "subject": rat,
            "group": np.array(["a", "b"])[rat % 2],
            "session": session + 1,
            "cue": cue,
            "y": curve + group_effect + rng.normal(0, 0.5, len(rat)),
        }
    )


def simulate_unbalanced_design(seed: int) -> pd.DataFrame:
    """Returns learning curves with unequal groups, and two factors each between and within subjects."""
    rows = simulate_learning_curves(seed, rat_count=23, session_count=5)
    return rows.assign(sex=rows.subject % 3)


def select_random_sessions(
    rows: pd.DataFrame, probability: float, rng: np.random.Generator
) -> Any:
    """Returns a mask of `rows` that includes each session of each subject with `probability`."""
    session_indices = rows.groupby(["subject", "session"]).ngroup()
    is_selected = rng.random(session_indices.max() + 1) < probability
    return is_selected[session_indices]


def remove_values(rows: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Returns `rows` with NaN for `y` in 5% of the sessions and in 5% of the other rows."""
    rng = np.random.default_rng([seed, 2])
    is_session_missing = select_random_sessions(rows, MISSING_PROBABILITY, rng)
    is_value_missing = rng.random(len(rows)) < MISSING_PROBABILITY
    return rows.assign(y=rows.y.mask(is_session_missing | is_value_missing))
