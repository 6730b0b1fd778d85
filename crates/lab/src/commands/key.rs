//! The key of a study: each subject's group and treatments.

use super::{Transaction, validate_reason};
use crate::{Enrolment, Event, LabSnapshot, Timestamp};
use anyhow::{Result, bail, ensure};
use operant_formats::document::format_suggestion;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// A request to read the key of a study.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyRequest {
    /// The study's name, in any letter case.
    pub study: String,
    /// Whether to end the study's blinding too.
    pub unblind: bool,
    /// Who is asking and why, for the record.
    pub reason: String,
}

/// One line of a key: a subject's group, with one of its treatments if it has any.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct KeyLine {
    /// The code that is shown for the treatment, or the subject's name if it has no treatments.
    pub code: String,
    /// The animal that the line describes.
    pub subject: SubjectId,
    /// The subject's group; `None` if it has not been assigned to one.
    pub group: Option<String>,
    /// The phase in which the treatment is given; `None` if the subject has no treatments.
    pub phase: Option<String>,
    /// The treatment's real name; `None` if the subject has no treatments.
    pub treatment: Option<String>,
    /// What the treatment and the group set, as NAME=VALUE.
    pub settings: Vec<String>,
    /// Whether the subject's next session has this treatment.
    pub next: bool,
}

impl LabSnapshot {
    /// Returns the records to commit before the key that `request` asks for is shown, and the key.
    pub(crate) fn prepare_key_disclosure(
        &self,
        request: &KeyRequest,
        now: Timestamp,
    ) -> Result<(Transaction, Vec<KeyLine>)> {
        validate_reason(&request.reason)?;
        let studies = &self.studies.valid;
        let Some(study) = studies
            .iter()
            .find(|study| study.name.eq_ignore_ascii_case(&request.study))
        else {
            let suggestion = format_suggestion(
                &request.study,
                studies.iter().map(|study| study.name.as_str()),
            );
            let mut lines = vec![format!("there is no study {}{suggestion}", request.study)];
            lines.extend(self.studies.describe_invalid_studies());
            bail!(lines.join("\n"));
        };
        let state = self.resolve_study(study);
        ensure!(
            !request.unblind || state.enrolments.iter().any(Enrolment::is_blind),
            "{} is not blind",
            study.name
        );

        let mut transaction = self.begin_transaction(now);
        for (member, event) in state.list_unrecorded_group_events() {
            transaction.push(&member, event);
        }
        let name = study.name.clone();
        let reason = request.reason.clone();
        let event = if request.unblind {
            Event::Unblind {
                study: name,
                reason,
            }
        } else {
            Event::Key {
                study: name,
                reason,
            }
        };
        for enrolment in &state.enrolments {
            if enrolment.is_blind() {
                transaction.push(&enrolment.member.subject, event.clone());
            }
        }
        Ok((
            transaction,
            state
                .enrolments
                .iter()
                .flat_map(Enrolment::list_key_lines)
                .collect(),
        ))
    }
}
