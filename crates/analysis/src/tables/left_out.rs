//! The sessions and subjects that results have left out, which are named to the user.

use super::SessionData;
use itertools::Itertools;
use operant_lab::OmissionReason;
use operant_protocol::format_count;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::{Mutex, MutexGuard, PoisonError};

/// The greatest number of names that are listed for one reason.
const MAX_LISTED_NAMES: usize = 10;

/// The reason that a subject has no value of the named measure.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum SubjectOmissionReason {
    /// The subject's data do not determine the parameter.
    NotIdentified(String),
    /// The model could not be fitted to the subject's data.
    NotFitted(String),
    /// The subject has not met the criterion of this phase.
    CriterionNotMet(String),
}

impl fmt::Display for SubjectOmissionReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotIdentified(measure) => write!(formatter, "{measure} is not identified"),
            Self::NotFitted(measure) => write!(formatter, "{measure} could not be fitted"),
            Self::CriterionNotMet(phase) => {
                write!(formatter, "the criterion of {phase} is not met")
            }
        }
    }
}

/// A record of what has been left out, which parallel analyses of one source share.
#[derive(Default)]
pub(super) struct LeftOutLog(Mutex<Entries>);

#[derive(Default)]
struct Entries {
    /// The names of the sessions, as `SUBJECT/SESSION`, by reason.
    sessions: BTreeMap<OmissionReason, BTreeSet<String>>,
    subjects: BTreeMap<SubjectOmissionReason, BTreeSet<String>>,
}

impl LeftOutLog {
    /// Records `session`, if it is one of the analysed study's and is not scored.
    pub(super) fn record_session_if_omitted(&self, session: &dyn SessionData) {
        if let Some(omission) = session.get_omission_reason()
            && *omission != OmissionReason::OutsideStudy
        {
            let labels = session.get_labels();
            let name = format!("{}/{}", labels.subject, labels.session);
            let mut entries = self.lock_entries();
            entries
                .sessions
                .entry(omission.clone())
                .or_default()
                .insert(name);
        }
    }

    pub(super) fn note_subject(&self, subject: &str, reason: SubjectOmissionReason) {
        let mut entries = self.lock_entries();
        entries
            .subjects
            .entry(reason)
            .or_default()
            .insert(subject.into());
    }

    /// Returns a line for each reason, or `None` if nothing has been left out.
    pub(super) fn describe(&self) -> Option<String> {
        let entries = self.lock_entries();
        let mut lines = Vec::new();
        for (omission, names) in &entries.sessions {
            lines.push(format_line("session", omission, names));
        }
        for (reason, names) in &entries.subjects {
            lines.push(format_line("subject", reason, names));
        }
        if lines.is_empty() {
            return None;
        }
        Some(lines.join("\n"))
    }

    fn lock_entries(&self) -> MutexGuard<'_, Entries> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

fn format_line(noun: &str, reason: &dyn fmt::Display, names: &BTreeSet<String>) -> String {
    let mut line = format!(
        "Left out {} ({reason}): {}",
        format_count(names.len() as u32, noun),
        names.iter().take(MAX_LISTED_NAMES).join(", ")
    );
    if names.len() > MAX_LISTED_NAMES {
        line += &format!(" and {} more", names.len() - MAX_LISTED_NAMES);
    }
    line
}
