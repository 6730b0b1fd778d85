//! Describes a study's task as the Q-learning models see it, by running the study's own protocols.

use crate::{AnimalParameters, VirtualAnimal, simulate_session};
use anyhow::{Context, Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_lab::study::{Phase, Study};
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_protocol::{Program, Setting};
use operant_session::log::{ProgramSource, SessionLayout};
use operant_stats::rl::{ChoiceTask, RewardDistribution, TaskSession};
use rayon::prelude::*;
use serde::Deserialize;
use std::sync::Arc;

/// The number of sessions simulated of each variant. With 100 free trials in each, a probability is
/// estimated to about 2 percentage points.
const SAMPLE_SESSION_COUNT: u64 = 20;
/// The number of standard errors beyond which successive rewards are taken to be correlated.
const MAX_AUTOCORRELATION_Z: f64 = 5.0;

/// The columns of a row of `trials.csv` that describe a choice.
#[derive(Clone, Copy, Debug, Deserialize)]
struct TrialRow {
    forced: u8,
    choice: Option<u8>,
    reward: Option<f64>,
}

/// The value of a trial's `forced` column.
#[derive(Clone, Copy)]
enum TrialType {
    Free = 0,
    Forced = 1,
}

/// A protocol with particular settings, which several sessions of a study may share.
struct SessionVariant<'s> {
    phase: &'s Phase,
    settings: Vec<Setting>,
}

/// The distinct sessions of a study, and the order in which its subjects meet them.
struct StudySessions<'s> {
    variants: Vec<SessionVariant<'s>>,
    /// For each possible assignment, the index in `variants` of each session.
    sequences: Vec<Vec<usize>>,
}

/// Returns one task for each distinct sequence of sessions that the subjects of `study` meet.
///
/// Fails if no protocol of the study has a binary choice, or one cannot be described as a task.
pub fn build_choice_tasks(study: &Study) -> Result<Vec<ChoiceTask>> {
    let study_sessions = list_study_sessions(study);
    let task_sessions = study_sessions
        .variants
        .into_par_iter()
        .map(describe_variant)
        .collect::<Result<Vec<_>>>()?;

    let mut tasks = Vec::new();
    for sequence in study_sessions.sequences.into_iter().unique() {
        let sessions = sequence
            .into_iter()
            .filter_map(|index| task_sessions[index].clone())
            .collect();
        let task = ChoiceTask { sessions };
        if task.count_trials() > 0 {
            tasks.push(task);
        }
    }
    ensure!(
        !tasks.is_empty(),
        "no protocol of {} fits q_learning",
        study.name
    );
    Ok(tasks)
}

fn list_study_sessions(study: &Study) -> StudySessions<'_> {
    let mut variants = IndexMap::new();
    let mut sequences = Vec::new();
    for (member, assignment) in study.list_possible_assignments() {
        let mut sequence = Vec::new();
        for phase in &study.phases {
            if !phase.includes_group(assignment.group.as_ref()) {
                continue;
            }
            for session_index in 0..phase.max_sessions.unwrap_or(phase.min_sessions) {
                let settings =
                    study.compute_settings(member, &assignment, phase, session_index, None);
                let sorted_values = settings
                    .iter()
                    .map(|setting| (setting.name.clone(), setting.value.clone()))
                    .sorted()
                    .collect_vec();
                let entry = variants.entry((&phase.protocol.source.name, sorted_values));
                sequence.push(entry.index());
                entry.or_insert(SessionVariant { phase, settings });
            }
        }
        sequences.push(sequence);
    }
    StudySessions {
        variants: variants.into_values().collect(),
        sequences,
    }
}

fn describe_variant(variant: SessionVariant) -> Result<Option<TaskSession>> {
    let source = variant.phase.create_program_source(variant.settings)?;
    estimate_task_session(&source).with_context(|| format!("phase {}", variant.phase.name))
}

/// Estimates the trials and rewards of the protocol in `source`; `None` if it has no binary choice.
fn estimate_task_session(source: &ProgramSource) -> Result<Option<TaskSession>> {
    let program = source.compile()?;
    if !SessionLayout::from_program(&program).has_binary_choice_column() {
        return Ok(None);
    }
    let mut sessions = Vec::new();
    for seed in 0..SAMPLE_SESSION_COUNT {
        sessions.push(simulate_choices(source, &program, seed)?);
    }
    for trials in &sessions {
        ensure!(
            trials.is_sorted_by_key(|trial| trial.forced == TrialType::Free as u8),
            "its forced trials do not all open the session"
        );
    }

    let free_rewards = [0, 1].map(|option| collect_rewards(&sessions, TrialType::Free, option));
    let mut free_trial_total = 0;
    for rewards in &free_rewards {
        ensure!(
            are_rewards_uncorrelated(rewards),
            "its odds change within a session"
        );
        free_trial_total += rewards.iter().map(Vec::len).sum::<usize>();
    }
    Ok(Some(TaskSession {
        forced_trials: estimate_forced_trials(&sessions)?,
        free_trial_count: free_trial_total.div_ceil(sessions.len()),
        reward_distributions: [
            estimate_distribution(&free_rewards[0])?,
            estimate_distribution(&free_rewards[1])?,
        ],
    }))
}

/// Runs one session with an animal that chooses at random, and returns its completed trials.
fn simulate_choices(source: &ProgramSource, program: &Program, seed: u64) -> Result<Vec<TrialRow>> {
    let parameters = AnimalParameters {
        beta: 0.0,
        gamma: [0.0; 2],
        ..AnimalParameters::default()
    };
    let animal = VirtualAnimal::new(&program.wiring, parameters, seed);
    let config = SessionConfig::new(program.clone(), Some(seed), SessionLimits::default(), None)?;
    let journal = simulate_session(source.clone(), Arc::new(config), animal);

    let mut trials = Vec::new();
    let Some(table) = journal.summary_builder.build_trials_csv("", "")? else {
        return Ok(trials);
    };
    for row in csv::Reader::from_reader(&table[..]).deserialize() {
        let trial: TrialRow = row?;
        if trial.choice.is_some() && trial.reward.is_some() {
            trials.push(trial);
        }
    }
    Ok(trials)
}

/// Returns, for each session, the rewards of the trials of `trial_type` in which `option` was chosen.
fn collect_rewards(sessions: &[Vec<TrialRow>], trial_type: TrialType, option: u8) -> Vec<Vec<f64>> {
    let mut rewards_by_session = Vec::new();
    for trials in sessions {
        let rewards = trials
            .iter()
            .filter(|trial| trial.forced == trial_type as u8 && trial.choice == Some(option))
            .filter_map(|trial| trial.reward);
        rewards_by_session.push(rewards.collect());
    }
    rewards_by_session
}

/// Returns each forced trial of a session: whether it forces option 1, and its rewards.
fn estimate_forced_trials(sessions: &[Vec<TrialRow>]) -> Result<Vec<(bool, RewardDistribution)>> {
    let mut forced_trials = Vec::new();
    for option in [0, 1] {
        let mut rewards_by_session = collect_rewards(sessions, TrialType::Forced, option);
        for rewards in &mut rewards_by_session {
            rewards.sort_by(f64::total_cmp);
        }
        // A set of rewards that is the same in every session is kept as it is.
        let is_fixed_set = rewards_by_session.iter().all_equal();
        for &reward in &rewards_by_session[0] {
            let distribution = if is_fixed_set {
                RewardDistribution::from_constant(reward)
            } else {
                estimate_distribution(&rewards_by_session)?
            };
            forced_trials.push((option == 1, distribution));
        }
    }
    Ok(forced_trials)
}

/// Returns the empirical distribution of all the rewards. Fails if there are none.
fn estimate_distribution(rewards_by_session: &[Vec<f64>]) -> Result<RewardDistribution> {
    let mut rewards = rewards_by_session.concat();
    rewards.sort_by(f64::total_cmp);
    let mut weighted_rewards = Vec::new();
    for (count, reward) in rewards.into_iter().dedup_with_count() {
        weighted_rewards.push((reward, count as f64));
    }
    RewardDistribution::new(&weighted_rewards).context("one option was never chosen")
}

/// Returns whether the lag-1 autocovariance within sessions is consistent with zero.
fn are_rewards_uncorrelated(rewards_by_session: &[Vec<f64>]) -> bool {
    let all_rewards = rewards_by_session.concat();
    let mean = all_rewards.iter().sum::<f64>() / all_rewards.len().max(1) as f64;
    let mut product_sum = 0.0;
    let mut squared_product_sum = 0.0;
    for rewards in rewards_by_session {
        for (reward, next_reward) in rewards.iter().tuple_windows() {
            let product = (reward - mean) * (next_reward - mean);
            product_sum += product;
            squared_product_sum += product * product;
        }
    }
    let standard_error = squared_product_sum.sqrt();
    product_sum.abs() <= MAX_AUTOCORRELATION_Z * standard_error + 1e-9
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reversal_within_a_session_makes_rewards_correlated() {
        let reversal = [vec![1.0; 50], vec![0.0; 50]].concat();
        assert!(!are_rewards_uncorrelated(&[reversal]));
        assert!(are_rewards_uncorrelated(&[[1.0, 1.0, 0.0, 0.0].repeat(25)]));
        assert!(are_rewards_uncorrelated(&[vec![1.0; 100]]));
    }
}
