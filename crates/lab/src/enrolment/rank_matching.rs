//! Forms groups part-way through a study, so that they start out alike.

use super::assignment::MemberAssignments;
use super::{EnrolmentStatus, MemberState, Progress};
use crate::HistoryView;
use crate::study::{RankMatching, Study};
use itertools::Itertools;
use operant_random::SeededRng;

/// The range to which a preference is limited before its logit is taken.
const PREFERENCE_CLAMP_BOUNDS: [f64; 2] = [0.001, 0.999];
/// The least reduction in imbalance for which two subjects are swapped.
const SWAP_IMPROVEMENT_THRESHOLD: f64 = 1e-9;

/// A subject that is waiting for its group.
struct Candidate {
    stratum: Vec<String>,
    /// Its score at the end of each phase that is balanced. Subjects are ranked on the last.
    scores: Vec<Option<f64>>,
}

/// Gives a group to each member that is waiting for one, once none is still on its way.
///
/// Returns the indices of those members.
pub(super) fn form_groups(
    study: &Study,
    assigned: &mut MemberAssignments,
    states: &[MemberState],
    histories: &[HistoryView],
) -> Vec<usize> {
    let Some(matching) = &study.rank_matching else {
        return Vec::new();
    };
    let mut waiting = Vec::new();
    for (index, state) in states.iter().enumerate() {
        match state.status {
            EnrolmentStatus::Active(_) | EnrolmentStatus::Held(_)
                if assigned.assignments[index].group.is_none() =>
            {
                return Vec::new();
            }
            EnrolmentStatus::AwaitingGroups => waiting.push(index),
            _ => {}
        }
    }
    let mut candidates = Vec::new();
    for &index in &waiting {
        let member = &study.members[index];
        let progress = Progress::new(
            study,
            member,
            &assigned.assignments[index],
            histories[index],
        );
        candidates.push(Candidate {
            stratum: study.list_stratum(member, &assigned.stratify_by),
            scores: matching
                .balanced_phase_indices
                .iter()
                .map(|&phase_index| compute_score(&progress, matching, phase_index))
                .collect(),
        });
    }
    let groups = assign_by_rank(
        &candidates,
        study.groups.len(),
        &mut SeededRng::new(study.seed, "study", "ranks"),
    );
    let names = study.groups.keys().collect_vec();
    for (&index, group) in waiting.iter().zip(groups) {
        assigned.assignments[index].group = Some(names[group].clone());
    }
    waiting
}

fn compute_score(progress: &Progress, matching: &RankMatching, phase_index: usize) -> Option<f64> {
    let evaluator = progress.create_evaluator(phase_index);
    let sessions = progress.get_counted_sessions(phase_index).iter().rev();
    let values = sessions
        .filter_map(|session| evaluator.evaluate(&matching.measure, session))
        .take(matching.averaged_session_count)
        .collect_vec();
    if values.is_empty() {
        return None;
    }
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    if matching.measure.text() != "preference" {
        return Some(mean);
    }
    let share = mean.clamp(PREFERENCE_CLAMP_BOUNDS[0], PREFERENCE_CLAMP_BOUNDS[1]);
    Some(libm::log(share / (1.0 - share)))
}

/// Returns the index of each candidate's group.
///
/// Candidates are ranked within their strata, and each block of neighbouring ranks is assigned to
/// different groups. Pairs within a block are then swapped while that lowers the imbalance.
fn assign_by_rank(
    candidates: &[Candidate],
    group_count: usize,
    random: &mut SeededRng,
) -> Vec<usize> {
    let get_rank = |index: usize| {
        candidates[index]
            .scores
            .last()
            .copied()
            .flatten()
            .unwrap_or(f64::INFINITY)
    };
    let mut ranked = (0..candidates.len()).collect_vec();
    ranked.sort_by(|&first, &second| {
        candidates[first]
            .stratum
            .cmp(&candidates[second].stratum)
            .then(get_rank(first).total_cmp(&get_rank(second)))
    });

    let mut groups = vec![0; candidates.len()];
    let mut swappable_pairs = Vec::new();
    for block in ranked.chunks(group_count) {
        let mut order = (0..group_count).collect_vec();
        random.shuffle(&mut order);
        for (&index, group) in block.iter().zip(order) {
            groups[index] = group;
        }
        swappable_pairs.extend(block.iter().copied().array_combinations::<2>());
    }

    let mut best_imbalance = compute_imbalance(candidates, &groups, group_count);
    let mut has_improved = true;
    while has_improved {
        has_improved = false;
        for &[first, second] in &swappable_pairs {
            groups.swap(first, second);
            let imbalance = compute_imbalance(candidates, &groups, group_count);
            if imbalance < best_imbalance - SWAP_IMPROVEMENT_THRESHOLD {
                best_imbalance = imbalance;
                has_improved = true;
            } else {
                groups.swap(first, second);
            }
        }
    }
    groups
}

/// Returns the share of variance that lies between groups, summed over the scores.
fn compute_imbalance(candidates: &[Candidate], groups: &[usize], group_count: usize) -> f64 {
    let score_count = candidates
        .first()
        .map_or(0, |candidate| candidate.scores.len());
    let mut imbalance = 0.0;
    for column in 0..score_count {
        let scores = candidates
            .iter()
            .filter_map(|candidate| candidate.scores[column])
            .collect_vec();
        let mean = scores.iter().sum::<f64>() / scores.len().max(1) as f64;

        let mut deviation_sums = vec![0.0; group_count];
        let mut sizes = vec![0.0_f64; group_count];
        let mut total_squares = f64::MIN_POSITIVE;
        for (candidate, &group) in candidates.iter().zip(groups) {
            let Some(score) = candidate.scores[column] else {
                continue;
            };
            deviation_sums[group] = deviation_sums[group] + score - mean;
            sizes[group] += 1.0;
            total_squares += (score - mean).powi(2);
        }
        let between_squares: f64 = deviation_sums
            .iter()
            .zip(sizes)
            .map(|(sum, size)| sum * sum / size.max(1.0))
            .sum();
        imbalance += between_squares / total_squares;
    }
    imbalance
}
