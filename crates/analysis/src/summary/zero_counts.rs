//! Supplies a count of 0 for each level of a trial factor that a session never met.
//!
//! A subject that made no error has no trial with `correct = 0`. Without a zero, the mean number of
//! errors would be that of the subjects that made some.

use operant_protocol::query::Query;
use operant_session::measures::{FactorLevel, MeasureSample, Observation, SessionObservations};
use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

/// The names of a trial's position. A session has no count at a position that it did not reach.
const TRIAL_POSITION_FACTORS: [&str; 3] = ["trial", Query::PHASE_TRIAL, "time_s"];

/// Returns, for each of `observed`, the cells that other sessions of its phase have and it lacks.
///
/// Each count is 0 in them, and every other measure is missing.
pub(super) fn list_missing_cells(
    query: &Query,
    observed: &[SessionObservations],
) -> Vec<Vec<Observation>> {
    let mut missing_cells = vec![Vec::new(); observed.len()];
    let has_counts = observed
        .iter()
        .any(|session| session.is_count_by_measure.contains(&true));
    if query.window.is_some() || !has_counts {
        return missing_cells;
    }
    let outcome_indices = list_outcome_factor_indices(query, observed);
    if outcome_indices.is_empty() {
        return missing_cells;
    }

    let mut outcomes_by_phase = HashMap::<_, BTreeSet<Vec<FactorLevel>>>::new();
    for session in observed {
        let outcomes = outcomes_by_phase.entry(&session.labels.phase).or_default();
        for cell in &session.observations {
            outcomes.insert(select_levels(&cell.factor_levels, &outcome_indices));
        }
    }
    for (session, missing) in observed.iter().zip(&mut missing_cells) {
        let present_keys: BTreeSet<_> = session
            .observations
            .iter()
            .map(|cell| &cell.factor_levels)
            .collect();
        for template in list_zero_count_templates(query, session, &outcome_indices) {
            for outcome in &outcomes_by_phase[&session.labels.phase] {
                let key = replace_levels(&template.factor_levels, &outcome_indices, outcome);
                if !present_keys.contains(&key) {
                    let values = template.values.clone();
                    missing.push(Observation {
                        factor_levels: key,
                        values,
                    });
                }
            }
        }
    }
    missing_cells
}

/// Returns the indices of the factors that vary from trial to trial, and are not positions.
fn list_outcome_factor_indices(query: &Query, observed: &[SessionObservations]) -> Vec<usize> {
    let mut varying = HashSet::new();
    for session in observed {
        for (index, level) in session.session_wide_factor_levels.iter().enumerate() {
            if level.is_none() {
                varying.insert(index);
            }
        }
    }
    let mut indices = Vec::new();
    for index in 0..query.factors.len() {
        if varying.contains(&index) && !query.factor_references_any(index, &TRIAL_POSITION_FACTORS)
        {
            indices.push(index);
        }
    }
    indices
}

/// Returns a cell of no trials for each bin or position that `session` reached.
///
/// The levels at `outcome_indices` are placeholders.
fn list_zero_count_templates(
    query: &Query,
    session: &SessionObservations,
    outcome_indices: &[usize],
) -> Vec<Observation> {
    let placeholders = vec![FactorLevel::from_number(0.0); outcome_indices.len()];
    let varying_count = session
        .session_wide_factor_levels
        .iter()
        .filter(|level| level.is_none())
        .count();
    let has_outcomes = outcome_indices
        .iter()
        .all(|&index| matches!(session.session_wide_factor_levels.get(index), Some(None)));
    if !has_outcomes {
        return Vec::new();
    }

    let mut templates = BTreeMap::new();
    for cell in &session.observations {
        let key = replace_levels(&cell.factor_levels, outcome_indices, &placeholders);
        templates
            .entry(key)
            .or_insert_with(|| create_empty_samples(session, Some(cell)));
    }
    if templates.is_empty() && query.bin_width.is_none() && varying_count == outcome_indices.len() {
        let mut key = Vec::new();
        for level in &session.session_wide_factor_levels {
            key.push(level.clone().unwrap_or(FactorLevel::from_number(0.0)));
        }
        templates.insert(key, create_empty_samples(session, None));
    }
    let mut cells = Vec::new();
    for (key, values) in templates {
        cells.push(Observation {
            factor_levels: key,
            values,
        });
    }
    cells
}

/// Returns each measure's sample over no trials, in the same bin as `neighbour`.
fn create_empty_samples(
    session: &SessionObservations,
    neighbour: Option<&Observation>,
) -> Vec<MeasureSample> {
    let mut samples = Vec::new();
    for (index, &is_count) in session.is_count_by_measure.iter().enumerate() {
        let mut sample = MeasureSample::new(if is_count { 0.0 } else { f64::NAN });
        if let Some(cell) = neighbour {
            sample.partial_bin_observed_s = cell.values[index].partial_bin_observed_s;
        }
        samples.push(sample);
    }
    samples
}

fn select_levels(key: &[FactorLevel], indices: &[usize]) -> Vec<FactorLevel> {
    indices.iter().map(|&index| key[index].clone()).collect()
}

fn replace_levels(
    key: &[FactorLevel],
    indices: &[usize],
    levels: &[FactorLevel],
) -> Vec<FactorLevel> {
    let mut replaced = key.to_vec();
    for (&index, level) in indices.iter().zip(levels) {
        replaced[index] = level.clone();
    }
    replaced
}
