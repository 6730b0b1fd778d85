//! A subject's trials, laid out so that the likelihood has no branches.
//!
//! An option's Q depends only on its own rewards and learning rate, so it is computed alone.
//! Scored trials are then grouped by the choice before them, which makes the stay bias a constant
//! within each group. A slot is an index into the concatenated groups.

use super::QLearningParameters;
use crate::{ChoiceTrial, logistic};
use std::iter::zip;
use std::ops::Range;

/// The lanes of the widest SIMD vector. Each group is padded to a multiple of this.
const MAX_LANES: usize = 16;

/// The coefficients of γ0 and γ1 in the log odds of option 1, for each group: a session's first
/// trial, a trial after option 0, and a trial after option 1.
pub(super) const STAY_COEFFICIENTS: [[f64; 2]; 3] = [[0.0, 0.0], [-1.0, 0.0], [0.0, 1.0]];

/// The columns from which one subject's likelihood is computed.
pub(super) struct ChoiceTable {
    /// Each option's rewards, in chronological order.
    pub rewards: [Vec<f64>; 2],
    /// For each option and slot, the number of those rewards that preceded the slot's trial.
    pub prior_reward_counts: [Vec<u32>; 2],
    /// For each slot: +1 if option 0 was chosen, −1 if option 1, or 0 for padding.
    pub choice_signs: Vec<f64>,
    pub choice_signs_f32: Vec<f32>,
    /// The slots of each group in [`STAY_COEFFICIENTS`].
    pub slots_by_previous_choice: [Range<usize>; 3],
    /// The location of each scored trial, in chronological order.
    pub scored_trials: Vec<TrialLocation>,
}

pub(super) struct TrialLocation {
    pub slot: usize,
    previous_choice_group: usize,
}

/// The values of one slot. The default is padding.
#[derive(Clone, Copy, Default)]
struct SlotValues {
    choice_sign: f64,
    prior_reward_counts: [u32; 2],
}

impl ChoiceTable {
    pub(super) fn new(trials: &[ChoiceTrial]) -> Self {
        let mut rewards = [Vec::new(), Vec::new()];
        let mut groups: [Vec<SlotValues>; 3] = Default::default();
        let mut scored_trials = Vec::new();
        let mut group = 0;
        for trial in trials {
            if trial.starts_session {
                group = 0;
            }
            if trial.is_free_and_scored() {
                // The group's offset is added below.
                scored_trials.push(TrialLocation {
                    slot: groups[group].len(),
                    previous_choice_group: group,
                });
                groups[group].push(SlotValues {
                    choice_sign: if trial.chose_option_1 { -1.0 } else { 1.0 },
                    prior_reward_counts: [rewards[0].len() as u32, rewards[1].len() as u32],
                });
            }
            let option = usize::from(trial.chose_option_1);
            if let Some(reward) = trial.reward {
                rewards[option].push(reward);
            }
            group = 1 + option;
        }

        let mut slots = Vec::new();
        let mut group_slots: [Range<usize>; 3] = Default::default();
        for (range, members) in zip(&mut group_slots, groups) {
            range.start = slots.len();
            range.end = range.start + members.len().next_multiple_of(MAX_LANES);
            slots.extend(members);
            slots.resize(range.end, SlotValues::default());
        }
        for trial in &mut scored_trials {
            trial.slot += group_slots[trial.previous_choice_group].start;
        }
        Self {
            rewards,
            prior_reward_counts: [0, 1].map(|option| {
                slots
                    .iter()
                    .map(|slot| slot.prior_reward_counts[option])
                    .collect()
            }),
            choice_signs: slots.iter().map(|slot| slot.choice_sign).collect(),
            choice_signs_f32: slots.iter().map(|slot| slot.choice_sign as f32).collect(),
            slots_by_previous_choice: group_slots,
            scored_trials,
        }
    }

    /// Returns the Q of `option` in every slot, at the learning rate `alpha`.
    pub(super) fn compute_q_values(&self, option: usize, alpha: f64) -> impl Iterator<Item = f64> {
        let rewards = &self.rewards[option];
        let mut q_by_reward_count = vec![0.0; rewards.len() + 1];
        let mut q = 0.0;
        for (entry, reward) in zip(&mut q_by_reward_count[1..], rewards) {
            q = (1.0 - alpha) * q + alpha * reward;
            *entry = q;
        }
        self.prior_reward_counts[option]
            .iter()
            .map(move |&count| q_by_reward_count[count as usize])
    }

    /// Returns the probability of option 1 on each scored trial, in chronological order.
    pub(super) fn predict_probabilities(&self, params: QLearningParameters) -> Vec<f64> {
        let q_values = zip(
            self.compute_q_values(0, params.alpha_0),
            self.compute_q_values(1, params.alpha_1),
        );
        let differences: Vec<_> = q_values.map(|(q0, q1)| q1 - q0).collect();
        let biases = STAY_COEFFICIENTS
            .map(|[after_0, after_1]| after_0 * params.gamma_0 + after_1 * params.gamma_1);
        self.scored_trials
            .iter()
            .map(|trial| {
                logistic(
                    params.beta * differences[trial.slot] + biases[trial.previous_choice_group],
                )
            })
            .collect()
    }

    /// Returns the loss that the padding adds, since each of its slots has a probability of ½.
    pub(super) fn compute_padding_loss(&self) -> f64 {
        (self.choice_signs.len() - self.scored_trials.len()) as f64 * std::f64::consts::LN_2
    }
}
