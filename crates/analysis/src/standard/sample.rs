//! Reads the rows that a standard fit needs, and groups them by subject, level and device.

use super::{StandardModel, devices};
use crate::tables::{DataSource, Selection, SessionData, ensure_query_names_known};
use anyhow::Result;
use indexmap::IndexMap;
use operant_protocol::query::{ObservationUnit, Query};
use operant_session::measures::{FactorLevel, SessionLabels, SessionObservations};
use operant_stats::NotFitted;
use std::collections::BTreeMap;

/// The rows that one fit is made of.
#[derive(Default)]
pub(super) struct Sample {
    pub trials: Vec<Row>,
    pub responses: Vec<Row>,
    /// Whether the rows are from a lab's own table rather than from sessions.
    pub is_from_table_file: bool,
}

/// One trial or one response.
pub(super) struct Row {
    /// An index that is equal for the rows of one session.
    pub session_index: usize,
    values: Vec<f64>,
}

impl Row {
    /// Returns the values in the order of the fit's columns, of which there must be at least `N`.
    pub(super) fn to_array<const N: usize>(&self) -> [f64; N] {
        std::array::from_fn(|index| self.values[index])
    }
}

/// A sample, with the subject, levels and device that identify it.
pub(super) struct LabelledSample {
    /// The labels of the sample's last session, with the subject's latest group.
    pub labels: SessionLabels,
    pub levels: Vec<FactorLevel>,
    pub device: Option<String>,
    pub sample: Sample,
}

/// One subject's samples, by the level of each factor.
#[derive(Default)]
struct SubjectSamples {
    group: Option<String>,
    samples: BTreeMap<Vec<FactorLevel>, (SessionLabels, Sample)>,
}

impl SubjectSamples {
    /// Adds each observation of `session` to the sample at its levels.
    fn add_rows(
        &mut self,
        session: SessionObservations,
        session_index: usize,
        each: ObservationUnit,
    ) {
        for observation in session.observations {
            let (labels, sample) = self.samples.entry(observation.factor_levels).or_default();
            if *labels != session.labels {
                labels.clone_from(&session.labels);
            }
            let row = Row {
                session_index,
                values: observation.values.iter().map(|cell| cell.value).collect(),
            };
            if each == ObservationUnit::Trial {
                sample.trials.push(row);
            } else {
                sample.responses.push(row);
            }
        }
    }
}

/// Returns a sample for each subject at each level of `factors`, ordered by subject and level.
///
/// With no factors, a subject that has no rows gets an empty sample. Fails if a factor is unknown.
pub(super) fn read_samples(
    standard: &StandardModel,
    data: &DataSource,
    factors: &[String],
    selection: &Selection,
) -> Result<Vec<LabelledSample>> {
    let mut subjects = IndexMap::<String, SubjectSamples>::new();
    for (each, columns) in [
        (ObservationUnit::Trial, standard.trial_columns),
        (ObservationUnit::Response, standard.response_columns),
    ] {
        if columns.is_empty() {
            continue;
        }
        let sessions = observe_rows(data, each, columns, factors, selection)?;
        for (session_index, session) in sessions.into_iter().enumerate() {
            let subject = subjects.entry(session.labels.subject.clone()).or_default();
            subject.group.clone_from(&session.labels.group);
            if factors.is_empty() {
                let (labels, _) = subject.samples.entry(Vec::new()).or_default();
                labels.clone_from(&session.labels);
            }
            subject.add_rows(session, session_index, each);
        }
    }

    let mut samples = Vec::new();
    for subject in subjects.into_values() {
        for (levels, (mut labels, mut sample)) in subject.samples {
            labels.group.clone_from(&subject.group);
            sample.is_from_table_file = data.sessions.is_none();
            samples.push(LabelledSample {
                labels,
                levels,
                device: None,
                sample,
            });
        }
    }
    Ok(samples)
}

/// Returns the samples of [`read_samples`], with only the responses on the device `device_name`, or
/// else on each session's only device.
pub(super) fn read_single_device_samples(
    standard: &StandardModel,
    data: &DataSource,
    factors: &[String],
    selection: &Selection,
    device_name: Option<&str>,
) -> Result<Vec<LabelledSample>> {
    let copies = devices::clone_sessions_for_device(data, device_name);
    let mut sessions: Vec<&dyn SessionData> = Vec::new();
    for copy in &copies {
        sessions.push(copy);
    }
    read_samples(
        standard,
        &data.restrict_to_sessions(sessions),
        factors,
        selection,
    )
}

/// Returns the samples of [`read_samples`] for each of `device_names`, ordered by subject, level and
/// device. A device with no response in the selected sessions has none.
pub(super) fn read_samples_for_each_device(
    standard: &StandardModel,
    data: &DataSource,
    factors: &[String],
    selection: &Selection,
    device_names: &[String],
) -> Result<Vec<LabelledSample>> {
    let mut subjects = IndexMap::<String, Vec<LabelledSample>>::new();
    for device_name in device_names {
        let samples =
            read_single_device_samples(standard, data, factors, selection, Some(device_name))?;
        if samples
            .iter()
            .all(|labelled| labelled.sample.responses.is_empty())
        {
            continue;
        }
        for mut labelled in samples {
            labelled.device = Some(device_name.clone());
            let subject = labelled.labels.subject.clone();
            subjects.entry(subject).or_default().push(labelled);
        }
    }

    let mut samples = Vec::new();
    for mut subject_samples in subjects.into_values() {
        subject_samples.sort_by(|a, b| a.levels.cmp(&b.levels));
        samples.append(&mut subject_samples);
    }
    Ok(samples)
}

/// Keeps only the samples of each subject's device with the most responses, or the first if tied.
pub(super) fn retain_busiest_device_per_subject(samples: &mut Vec<LabelledSample>) {
    let mut response_counts = IndexMap::<String, IndexMap<Option<String>, usize>>::new();
    for labelled in samples.iter() {
        let subject = labelled.labels.subject.clone();
        let device_counts = response_counts.entry(subject).or_default();
        *device_counts.entry(labelled.device.clone()).or_default() +=
            labelled.sample.responses.len();
    }
    for device_counts in response_counts.values_mut() {
        device_counts.sort_by(|_, a, _, b| b.cmp(a));
    }
    samples.retain(|labelled| {
        let device_counts = &response_counts[&labelled.labels.subject];
        device_counts.get_index_of(&labelled.device) == Some(0)
    });
}

/// Returns each selected session's rows. An unknown factor is an error, but an unknown column is not.
fn observe_rows(
    data: &DataSource,
    each: ObservationUnit,
    columns: &[&str],
    factors: &[String],
    selection: &Selection,
) -> Result<Vec<SessionObservations>> {
    let query = Query {
        measures: columns.iter().map(ToString::to_string).collect(),
        factors: factors.to_vec(),
        observation_unit: each,
        ..Query::default()
    };
    let mut sessions = data.evaluate_query(&query, selection)?;
    for session in &mut sessions {
        session
            .unknown_names
            .retain(|name| !columns.contains(&name.as_str()));
    }
    ensure_query_names_known(&sessions)?;
    Ok(sessions)
}

/// Returns the error for a sample in which no row has `columns`.
pub(super) fn create_missing_columns_error(columns: &str) -> NotFitted {
    NotFitted::new(format!("there are no rows with {columns}"))
}

/// Fails unless `count`, from `column`, can be a number of successes in `trial_count` trials.
pub(super) fn validate_success_count(
    column: &str,
    count: f64,
    trial_count: f64,
) -> Result<(), NotFitted> {
    if !(0.0..=trial_count).contains(&count) {
        return Err(NotFitted::new(format!(
            "`{column}` is {count}, but it must be 1 or 0, unless it counts some of the row's `trials`"
        )));
    }
    if count > 0.0 && count < 1.0 && trial_count > 1.0 {
        return Err(NotFitted::new(format!(
            "`{column}` is {count} where `trials` is {trial_count}; give a count, not a proportion"
        )));
    }
    Ok(())
}

#[cfg(test)]
impl Sample {
    /// Creates a table's sample of one session, with a trial for each of `rows`.
    pub(super) fn from_trials<const N: usize>(rows: &[[f64; N]]) -> Self {
        let mut trials = Vec::new();
        for row in rows {
            trials.push(Row {
                session_index: 0,
                values: row.to_vec(),
            });
        }
        Self {
            trials,
            responses: Vec::new(),
            is_from_table_file: true,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn count_must_be_within_trials_and_not_a_proportion() {
        assert!(validate_success_count("yes", 16.0, 20.0).is_ok());
        assert!(validate_success_count("yes", 0.0, 1.0).is_ok());
        assert!(validate_success_count("yes", 80.0, 20.0).is_err());
        assert!(validate_success_count("yes", 0.8, 20.0).is_err());
    }
}
