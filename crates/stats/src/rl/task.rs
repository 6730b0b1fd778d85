//! The structure of a two-option task, and the simulation of a Q-learning animal in it.
//!
//! The order of the random draws determines the results of a seeded simulation.

use super::recovery::MAX_ANIMALS;
use super::{MAX_TRIALS, QLearningParameters};
use crate::{ChoiceTrial, logistic};
use operant_random::SeededRng;

/// The sessions that one animal meets, in order. A study has one for each order of conditions.
#[derive(Clone, Debug, PartialEq)]
pub struct ChoiceTask {
    /// The sessions, in chronological order.
    pub sessions: Vec<TaskSession>,
}

/// One session of a simulated task.
#[derive(Clone, Debug, PartialEq)]
pub struct TaskSession {
    /// Each forced trial's option (true for 1) and what it pays. They open the session, shuffled.
    pub forced_trials: Vec<(bool, RewardDistribution)>,
    /// The number of free choices.
    pub free_trial_count: usize,
    /// The distribution of each option's reward on a free trial.
    pub reward_distributions: [RewardDistribution; 2],
}

/// A distribution of rewards.
#[derive(Clone, Debug, PartialEq)]
pub struct RewardDistribution {
    /// Each reward, with its cumulative probability. The last probability is 1.
    rewards_with_cumulative_probability: Vec<(f64, f64)>,
}

/// The reason that a task or a recovery study cannot be simulated.
#[derive(Debug, thiserror::Error)]
pub enum SimulationError {
    /// The rewards and weights do not form a distribution.
    #[error("outcomes need finite rewards, and weights that are not negative or all zero")]
    InvalidRewardDistribution,
    /// The task has this number of trials, which is over the limit.
    #[error("{0} trials are over the limit of {MAX_TRIALS}")]
    TooManyTrials(usize),
    /// The study has this number of animals, which is zero or over the limit.
    #[error("a recovery study takes from 1 to {MAX_ANIMALS} animals, not {0}")]
    AnimalCountOutOfRange(usize),
}

impl RewardDistribution {
    /// Builds a distribution from pairs of reward and weight. The weights need not add to 1. Fails
    /// if a reward is not finite, a weight is negative, or all weights are zero.
    pub fn new(weighted_rewards: &[(f64, f64)]) -> Result<Self, SimulationError> {
        let total: f64 = weighted_rewards.iter().map(|(_, weight)| weight).sum();
        let is_valid = weighted_rewards
            .iter()
            .all(|&(reward, weight)| reward.is_finite() && weight >= 0.0);
        if !total.is_normal() || !is_valid {
            return Err(SimulationError::InvalidRewardDistribution);
        }
        let mut cumulative = Vec::new();
        let mut partial_sum = 0.0;
        for &(reward, weight) in weighted_rewards {
            partial_sum += weight;
            cumulative.push((reward, partial_sum / total));
        }
        Ok(Self {
            rewards_with_cumulative_probability: cumulative,
        })
    }

    /// Returns a distribution that always gives `reward`.
    pub fn from_constant(reward: f64) -> Self {
        Self {
            rewards_with_cumulative_probability: vec![(reward, 1.0)],
        }
    }

    fn sample_reward(&self, rng: &mut SeededRng) -> f64 {
        let uniform = rng.sample_nonzero_uniform();
        let index = self
            .rewards_with_cumulative_probability
            .partition_point(|&(_, probability)| probability < uniform);
        let (reward, _) = self.rewards_with_cumulative_probability[index];
        reward
    }
}

impl ChoiceTask {
    /// Returns the total number of trials.
    pub fn count_trials(&self) -> usize {
        let mut count: usize = 0;
        for session in &self.sessions {
            count = count
                .saturating_add(session.forced_trials.len())
                .saturating_add(session.free_trial_count);
        }
        count
    }

    /// Simulates an animal that follows the model with `params`. Fails if the task has too many
    /// trials.
    pub fn simulate_trials(
        &self,
        params: QLearningParameters,
        rng: &mut SeededRng,
    ) -> Result<Vec<ChoiceTrial>, SimulationError> {
        let count = self.count_trials();
        if count > MAX_TRIALS {
            return Err(SimulationError::TooManyTrials(count));
        }
        let mut trials = Vec::with_capacity(count);
        let mut q = [0.0; 2];
        for session in &self.sessions {
            let mut forced_trials: Vec<_> = session.forced_trials.iter().collect();
            rng.shuffle(&mut forced_trials);
            let mut stay_bias = 0.0;
            for index in 0..forced_trials.len() + session.free_trial_count {
                let (chose_option_1, distribution) = match forced_trials.get(index) {
                    Some((is_option_1, distribution)) => (*is_option_1, distribution),
                    None => {
                        let probability = logistic(params.beta * (q[1] - q[0]) + stay_bias);
                        let is_option_1 = rng.sample_nonzero_uniform() <= probability;
                        (
                            is_option_1,
                            &session.reward_distributions[usize::from(is_option_1)],
                        )
                    }
                };
                let option = usize::from(chose_option_1);
                let reward = distribution.sample_reward(rng);
                q[option] += [params.alpha_0, params.alpha_1][option] * (reward - q[option]);
                stay_bias = [-params.gamma_0, params.gamma_1][option];
                trials.push(ChoiceTrial {
                    starts_session: index == 0,
                    is_forced: index < forced_trials.len(),
                    chose_option_1,
                    reward: Some(reward),
                    is_scored: true,
                });
            }
        }
        Ok(trials)
    }
}
