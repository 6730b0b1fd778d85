//! Answers a query for a milestone of a study, such as `sessions_to_criterion`.

use super::{DataSource, Selection, SubjectOmissionReason};
use anyhow::{Context, Result, ensure};
use operant_lab::Dataset;
use operant_lab::enrolment::Milestone;
use operant_protocol::definitions::format_heading;
use operant_protocol::query::Query;
use operant_session::measures::{MeasureSample, SessionObservations, Title};
use std::collections::HashMap;

impl DataSource<'_> {
    /// Returns the observations of the milestone that `query` names, or `None` if it names none.
    ///
    /// Each value belongs to one session, and so is divided by that session's levels.
    pub(crate) fn observe_milestone(
        &self,
        query: &Query,
        selection: &Selection,
    ) -> Result<Option<Vec<SessionObservations>>> {
        let named = query.measures.iter().find_map(|text| text.parse().ok());
        let (Some(milestone), Some(_)) = (named, &self.sessions) else {
            return Ok(None);
        };
        // A protocol's own measure or counter of the same name takes precedence.
        let mut observed = self.evaluate_query(query, selection)?;
        let name = Milestone::to_string(&milestone);
        if observed
            .iter()
            .any(|session| !session.unknown_names.contains(&name))
        {
            return Ok(None);
        }
        ensure!(
            query.measures.len() == 1 && query.bin_width.is_none() && query.window.is_none(),
            "`{name}` has one value for a phase, so it is taken alone, without bins or windows"
        );
        let dataset = self
            .dataset
            .with_context(|| format!("`{name}` needs the subjects' studies"))?;

        let values = index_milestone_values_by_session(dataset, milestone);
        for session in &mut observed {
            let labels = &session.labels;
            let value = values.get(&(labels.subject.clone(), labels.session.clone()));
            if value == Some(&None) {
                let phase = labels.phase.clone().unwrap_or_default();
                self.note_omitted_subject(
                    &labels.subject,
                    SubjectOmissionReason::CriterionNotMet(phase),
                );
            }
            let value = value.copied().flatten().map_or(f64::NAN, f64::from);
            for cell in &mut session.observations {
                cell.values = vec![MeasureSample::new(value)];
            }
            session.unknown_names.retain(|unknown| *unknown != name);
            session.titles[0] = Title::new(&format_heading(&name));
        }
        Ok(Some(observed))
    }
}

/// Returns each value of `milestone`, by the subject and the directory name of its session.
fn index_milestone_values_by_session(
    dataset: &Dataset,
    milestone: Milestone,
) -> HashMap<(String, String), Option<u32>> {
    let mut values = HashMap::new();
    for study in &dataset.snapshot.studies.valid {
        for enrolment in dataset.snapshot.resolve_study(study).enrolments {
            for found in enrolment.list_milestone_values(milestone) {
                let key = (
                    enrolment.member.subject.to_string(),
                    found.session.directory.name(),
                );
                values.insert(key, found.value);
            }
        }
    }
    values
}
