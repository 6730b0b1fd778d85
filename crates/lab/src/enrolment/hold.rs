//! The reasons that a subject cannot run until a person has acted.

use super::{Enrolment, EnrolmentStatus, UnmetCriterion};
use crate::terms::EnrolmentChange;
use itertools::Itertools;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;

/// The reason that a subject cannot run in its study. It never has a blind value.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a field has a comment only where its name is not enough"
)]
pub enum Hold {
    /// One of the subject's sessions or records cannot be read.
    Unreadable { path: PathBuf, cause: String },
    /// The study file differs from what the subject last ran under.
    Edited {
        changes: Vec<EnrolmentChange>,
        /// Whether no file has the recorded study's name, so that this may be another study.
        is_study_missing: bool,
        /// What the subject would do if the edit were accepted.
        next: NextPreview,
    },
    /// The next session does not compile with the study's settings.
    InvalidSettings {
        study: String,
        protocol: String,
        /// The compiler's messages; `None` in a blind study.
        cause: Option<String>,
    },
    /// A blind study that nobody has begun has a delay that would reveal each subject's group.
    DelayRevealsGroup { phase: String },
    /// The phase has `wait_if_unmet = true`, and its sessions have run out.
    CriterionUnmet(UnmetCriterion),
    /// The subject is in a yoked phase, and its master has been withdrawn.
    MasterWithdrawn { master: SubjectId },
}

/// What a subject does next, with nothing that a blind study hides.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a field has a comment only where its name is not enough"
)]
pub enum NextPreview {
    /// The subject runs a session.
    Session {
        phase: String,
        /// The session's number in its phase, from 1.
        number: usize,
        is_step_back: bool,
    },
    /// The subject has finished, or has been withdrawn.
    Nothing,
    /// The subject waits for groups to be formed.
    Groups,
    /// The subject waits for a person's decision.
    Decision,
}

impl NextPreview {
    fn new(status: &EnrolmentStatus) -> Self {
        match status {
            EnrolmentStatus::Active(next) => Self::Session {
                phase: next.phase.name.clone(),
                number: next.counted_session_count + 1,
                is_step_back: next.step_back_from_phase_index.is_some(),
            },
            EnrolmentStatus::Finished | EnrolmentStatus::Withdrawn => Self::Nothing,
            EnrolmentStatus::AwaitingGroups => Self::Groups,
            EnrolmentStatus::Held(_) => Self::Decision,
        }
    }
}

impl fmt::Display for NextPreview {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Session {
                phase,
                is_step_back: true,
                ..
            } => write!(formatter, "back to {phase}"),
            Self::Session { phase, number, .. } => write!(formatter, "{phase}, session {number}"),
            Self::Nothing => formatter.write_str("nothing more"),
            Self::Groups => formatter.write_str("a wait for groups to be formed"),
            Self::Decision => formatter.write_str("a decision"),
        }
    }
}

impl Hold {
    /// Describes the hold of `subject`, and what would end it.
    pub fn describe(&self, subject: &SubjectId) -> String {
        let quoted_subject = shell_words::quote(subject);
        match self {
            Self::Unreadable { path, cause } => format!(
                "{} is set aside: {cause}. Put it back from a copy; or, if it is a session, `operant exclude {quoted_subject} {}`",
                path.display(),
                path.file_name().unwrap_or_default().display()
            ),
            Self::Edited {
                changes,
                is_study_missing,
                next,
            } => {
                let mut text = format!(
                    "its study has been edited: {}. Undo that, or `operant accept {quoted_subject} --reason ...` (next: {next})",
                    changes.iter().join("; ")
                );
                if *is_study_missing {
                    text += "; if this is another study, add --afresh";
                }
                text
            }
            Self::InvalidSettings {
                study,
                protocol,
                cause,
            } => format!(
                "the study {study} sets what {protocol} cannot run with: {}",
                cause.as_deref().unwrap_or("see `operant check`")
            ),
            Self::DelayRevealsGroup { phase } => format!(
                "the day of its {phase} session would reveal its group. Give every group the same `delay_days`, or remove `blind`"
            ),
            Self::CriterionUnmet(unmet) => {
                format!("it {unmet}. Decide with `operant advance`, `repeat` or `withdraw`")
            }
            Self::MasterWithdrawn { master } => format!(
                "its master {master} has been withdrawn. Withdraw it too, yoke it to another, or `operant advance` it"
            ),
        }
    }
}

impl Enrolment<'_> {
    /// Returns what the subject does next.
    pub fn preview_next(&self) -> NextPreview {
        NextPreview::new(&self.get_status())
    }

    /// Returns what holds the subject, apart from its progress, if it is to run in `chamber`.
    pub(super) fn find_hold(
        &self,
        chamber: Option<&String>,
        has_study_begun: bool,
    ) -> Option<Hold> {
        let is_study_missing = self
            .recorded_enrolment
            .as_ref()
            .is_some_and(|recorded| recorded.is_recorded_study_name_missing());
        // A withdrawn subject may be listed in a new study, which only a person can tell.
        if matches!(self.status_ignoring_hold, EnrolmentStatus::Withdrawn)
            && (!is_study_missing || self.history.view().find_death_date().is_some())
        {
            return None;
        }
        if let Some(error) = self.history.load_errors.first() {
            return Some(Hold::Unreadable {
                path: error.path.clone(),
                cause: error.cause.clone(),
            });
        }
        let file_hold = self.find_study_file_hold(chamber, has_study_begun);
        let changes = self.list_changes(matches!(
            self.status_ignoring_hold,
            EnrolmentStatus::Finished
        ));
        if changes.is_empty() {
            return file_hold;
        }
        let next = match file_hold {
            Some(_) => NextPreview::Decision,
            None => NextPreview::new(&self.status_ignoring_hold),
        };
        Some(Hold::Edited {
            changes,
            is_study_missing,
            next,
        })
    }

    /// Returns the hold that the study file causes, which accepting an edit does not end.
    fn find_study_file_hold(
        &self,
        chamber: Option<&String>,
        has_study_begun: bool,
    ) -> Option<Hold> {
        if self.is_blind
            && !has_study_begun
            && let Some(phase) = self.study.find_group_dependent_delay()
        {
            return Some(Hold::DelayRevealsGroup {
                phase: phase.name.clone(),
            });
        }
        let EnrolmentStatus::Active(next) = &self.status_ignoring_hold else {
            return None;
        };
        let cause = self.find_settings_error(next, chamber)?;
        Some(Hold::InvalidSettings {
            study: self.study.name.clone(),
            protocol: next.phase.protocol.file_stem(),
            cause: if self.is_blind { None } else { Some(cause) },
        })
    }
}
