//! Lists what a command about one subject can name: its sessions, phases and decisions.

use crate::{Event, History, LabSnapshot, Record, Session, Timestamp};
use anyhow::Result;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// One line of a subject's record, as it is shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RecordLine {
    /// The identifier for `operant undo`; `None` if this is not a person's decision.
    pub id: Option<String>,
    /// The time at which it was recorded.
    pub at: Timestamp,
    /// A description that has nothing blind.
    pub text: String,
    /// Whether it has been undone.
    pub undone: bool,
}

/// The options of the live page's forms for one subject.
#[derive(Debug, Serialize)]
pub struct SubjectFormOptions {
    /// The name and description of each session, latest first.
    sessions: Vec<[String; 2]>,
    phases: Vec<String>,
    /// The identifier and description of each decision that can be undone, latest first.
    decisions: Vec<[String; 2]>,
}

impl History {
    /// Describes the records of `subject`, oldest first, including those that have been undone.
    pub fn list_record_lines(&self, subject: &SubjectId) -> Vec<RecordLine> {
        let is_blind = self.view().has_blind_session();
        let mut lines = Vec::new();
        for (records, undone) in [(&self.records, false), (&self.undone_records, true)] {
            for record in records {
                if self.undoes_only_automatic_records(record) {
                    continue;
                }
                let Some(text) = record.event.describe(subject, is_blind) else {
                    continue;
                };
                let id = record.event.is_undoable().then(|| record.decision_id());
                lines.push(RecordLine {
                    id,
                    at: record.at,
                    text,
                    undone,
                });
            }
        }
        lines.sort_by_key(|line| line.at);
        lines
    }

    /// Returns whether `record` is an undo of records that no person decided, and so needs no line.
    fn undoes_only_automatic_records(&self, record: &Record) -> bool {
        let Event::Undo { decided_at, .. } = record.event else {
            return false;
        };
        let mut all_records = self.records.iter().chain(&self.undone_records);
        !all_records.any(|target| target.at == decided_at && target.event.is_undoable())
    }
}

impl LabSnapshot {
    /// Describes the records of `subject`. Fails if there is no such subject.
    pub fn list_record_lines(&self, subject: &SubjectId) -> Result<Vec<RecordLine>> {
        self.ensure_subject_exists(subject)?;
        Ok(self.get_history(subject).list_record_lines(subject))
    }

    /// Returns the sessions and decisions of `subject`, and the phases of `study`.
    pub fn list_form_options(&self, subject: &SubjectId, study: &str) -> SubjectFormOptions {
        let history = self.get_history(subject);
        let mut decisions = Vec::new();
        for line in history.list_record_lines(subject).into_iter().rev() {
            if let Some(id) = line.id
                && !line.undone
            {
                decisions.push([id, format!("{}, {}", line.at.format("%F %R"), line.text)]);
            }
        }
        let phases = self
            .studies
            .find_study(study)
            .into_iter()
            .flat_map(|study| &study.phases);
        SubjectFormOptions {
            sessions: history
                .sessions
                .iter()
                .rev()
                .map(|session| [session.qualified_name(), describe_session(session)])
                .collect(),
            phases: phases.map(|phase| phase.name.clone()).collect(),
            decisions,
        }
    }
}

fn describe_session(session: &Session) -> String {
    let mut details = vec![session.header.started_at.format("%a %F %R").to_string()];
    details.extend(session.phase().cloned());
    details.push(session.summary.describe_ending().into());
    if let Some(original) = &session.started_as_subject {
        details.push(format!("run as {original}"));
    }
    details.extend(session.describe_exclusion());
    details.join(", ")
}
