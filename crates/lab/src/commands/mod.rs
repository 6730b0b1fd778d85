//! Checks what a person asks to record about a subject, and turns it into records.
//!
//! Nothing here writes. A [`LabStore`](crate::LabStore) commits the resulting [`Transaction`].

mod care;
mod carrying;
mod corrections;
mod enrolment;
mod exclusions;
mod key;
mod listing;
mod phases;
mod session_names;
mod transaction;
mod undo;
mod weights;

pub use key::{KeyLine, KeyRequest};
pub use listing::{RecordLine, SubjectFormOptions};
pub use transaction::Transaction;
pub use weights::SheetWeighing;
pub(crate) use weights::{
    MAX_PLAUSIBLE_WEIGHT_CHANGE_FRACTION, check_weight_plausibility, validate_weight,
};

use crate::enrolment::{CurrentStudy, Enrolment, Hold};
use crate::records::CareKind;
use crate::{Event, History, LabSnapshot, Timestamp};
use anyhow::{Context, Result, bail, ensure};
use chrono::NaiveDate;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

const MAX_TEXT_CHARACTERS: usize = 2000;

/// A request to record something about one subject.
///
/// A `session` is a date, a directory or `None` for the latest. A `phase` of `None` is the one that
/// `today` shows. A `study` is the one that the client was shown, if any.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "record", rename_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "a field has a comment only where its name is not enough"
)]
pub enum SubjectCommand {
    /// Records a weight, by default today's.
    Weigh {
        grams: f64,
        date: Option<NaiveDate>,
        /// Whether to record the weight even if it is implausible.
        #[serde(default)]
        confirmed: bool,
    },
    /// Withdraws the latest weight that has this `date` and these `grams`, where they are given.
    Unweigh {
        date: Option<NaiveDate>,
        grams: Option<f64>,
        reason: String,
    },
    /// Adds to the care record, by default for today.
    Care {
        kind: CareKind,
        date: Option<NaiveDate>,
        #[serde(default)]
        text: String,
    },
    /// Accepts the edits to the subject's study.
    Accept {
        /// Whether the study is another one, and not the last under a new name.
        #[serde(default)]
        afresh: bool,
        /// The hold that was displayed to the client, so that no later edit is accepted unseen.
        seen: Option<Hold>,
        reason: String,
    },
    /// Excludes a session, or one measure of it.
    Exclude {
        session: Option<String>,
        measure: Option<String>,
        reason: String,
    },
    /// Removes a session's exclusions.
    Include {
        session: Option<String>,
        reason: String,
    },
    /// Gives a session to `subject`, who really ran in it.
    Correct {
        session: Option<String>,
        subject: SubjectId,
        reason: String,
    },
    /// Takes the subject out of its study.
    Withdraw {
        study: Option<String>,
        reason: String,
    },
    /// Ends the subject's withdrawals.
    Reinstate { reason: String },
    /// Starts a phase again, and each one after it.
    Repeat {
        study: Option<String>,
        phase: Option<String>,
        reason: String,
    },
    /// Ends a phase.
    Advance {
        study: Option<String>,
        phase: Option<String>,
        reason: String,
    },
    /// Sets the value at which a carried variable starts the next session.
    Carry {
        name: String,
        value: String,
        reason: String,
    },
    /// Cancels the decision whose identifier is `decision`.
    Undo { decision: String, reason: String },
}

/// A command that has been checked.
pub(crate) struct PreparedCommand {
    pub transaction: Transaction,
    pub description: String,
    /// Whether the description should go on to say what the subject runs next.
    pub may_change_next_phase: bool,
    pub undo_command: Option<String>,
}

/// What every command needs to know, and the records that it has made so far.
struct CommandContext<'s> {
    snapshot: &'s LabSnapshot,
    subject: &'s SubjectId,
    history: &'s History,
    current_study: Option<&'s CurrentStudy<'s>>,
    today: NaiveDate,
    transaction: Transaction,
}

impl SubjectCommand {
    /// Returns whether the command takes the subject out of its study.
    pub fn withdraws_subject(&self) -> bool {
        matches!(
            self,
            Self::Withdraw { .. }
                | Self::Care {
                    kind: CareKind::Death,
                    ..
                }
        )
    }

    /// Returns whether the command can change the phase that the subject runs next.
    pub fn may_change_next_phase(&self) -> bool {
        matches!(
            self,
            Self::Accept { .. } | Self::Repeat { .. } | Self::Advance { .. } | Self::Undo { .. }
        )
    }

    fn get_reason(&self) -> Option<&str> {
        match self {
            Self::Weigh { .. } | Self::Care { .. } => None,
            Self::Unweigh { reason, .. }
            | Self::Accept { reason, .. }
            | Self::Exclude { reason, .. }
            | Self::Include { reason, .. }
            | Self::Correct { reason, .. }
            | Self::Withdraw { reason, .. }
            | Self::Reinstate { reason }
            | Self::Repeat { reason, .. }
            | Self::Advance { reason, .. }
            | Self::Carry { reason, .. }
            | Self::Undo { reason, .. } => Some(reason),
        }
    }
}

impl LabSnapshot {
    /// Checks `command`, and returns the records that carry it out.
    pub(crate) fn prepare_command(
        &self,
        subject: &SubjectId,
        command: SubjectCommand,
        now: Timestamp,
    ) -> Result<PreparedCommand> {
        self.ensure_subject_exists(subject)?;
        if let Some(reason) = command.get_reason() {
            validate_reason(reason)?;
        }
        let is_routine = matches!(command, SubjectCommand::Weigh { .. });
        let moves_subject = command.may_change_next_phase();
        // Groups that have been shown must not change when the scores that formed them do.
        let records_groups = !matches!(
            command,
            SubjectCommand::Weigh { .. }
                | SubjectCommand::Unweigh { .. }
                | SubjectCommand::Undo { .. }
        );

        let current = self.find_current_study(subject, None);
        let mut context = CommandContext {
            snapshot: self,
            subject,
            history: self.get_history(subject),
            current_study: current.as_ref(),
            today: now.date_naive(),
            transaction: self.begin_transaction(now),
        };
        let description = context.stage_command_records(command)?;
        let mut transaction = context.transaction;
        if let Some(current) = &current
            && records_groups
        {
            for (member, event) in current.state.list_unrecorded_group_events() {
                transaction.push(&member, event);
            }
        }
        let undo_command = (!is_routine).then(|| transaction.format_undo_command(subject));
        Ok(PreparedCommand {
            transaction,
            description,
            may_change_next_phase: moves_subject,
            undo_command,
        })
    }

    /// Fails if `subject` has no history and may be a misspelling.
    fn ensure_subject_exists(&self, subject: &SubjectId) -> Result<()> {
        let history = self.get_history(subject);
        if self.studies.may_list_subject(subject)
            || !history.is_empty()
            || !history.undone_records.is_empty()
            || !history.open_sessions.is_empty()
        {
            return Ok(());
        }
        ensure!(
            self.studies.is_empty(),
            self.studies.describe_unknown_subject(subject)
        );
        if let Some(existing) = self.find_subject_differing_in_case(subject) {
            bail!("there is no subject {subject}; did you mean `{existing}`?");
        }
        Ok(())
    }
}

impl<'s> CommandContext<'s> {
    /// Adds the records of `command` to the transaction, and returns a description of it.
    fn stage_command_records(&mut self, command: SubjectCommand) -> Result<String> {
        match command {
            SubjectCommand::Weigh {
                grams,
                date,
                confirmed,
            } => self.record_weight(grams, date, confirmed),
            SubjectCommand::Unweigh {
                date,
                grams,
                reason,
            } => self.retract_weight(date, grams, reason),
            SubjectCommand::Care { kind, date, text } => self.record_care(kind, date, &text),
            SubjectCommand::Accept {
                afresh: true,
                seen,
                reason,
            } => self.enrol_as_new_study(seen, reason),
            SubjectCommand::Accept {
                afresh: false,
                seen,
                reason,
            } => self.accept_edits(seen, reason),
            SubjectCommand::Exclude {
                session,
                measure,
                reason,
            } => self.exclude_session_or_measure(session.as_deref(), measure.as_deref(), reason),
            SubjectCommand::Include { session, reason } => {
                self.include_session(session.as_deref(), reason)
            }
            SubjectCommand::Correct {
                session,
                subject,
                reason,
            } => self.reassign_session(session.as_deref(), &subject, reason),
            SubjectCommand::Withdraw { study, reason } => {
                self.withdraw_subject(study.as_deref(), reason)
            }
            SubjectCommand::Reinstate { reason } => self.reinstate_subject(reason),
            SubjectCommand::Repeat {
                study,
                phase,
                reason,
            } => self.repeat_phase(study.as_deref(), phase.as_deref(), reason),
            SubjectCommand::Advance {
                study,
                phase,
                reason,
            } => self.advance_phase(study.as_deref(), phase.as_deref(), reason),
            SubjectCommand::Carry {
                name,
                value,
                reason,
            } => self.set_carried_value(name, value, reason),
            SubjectCommand::Undo { decision, reason } => self.undo_decision(&decision, reason),
        }
    }

    fn find_enrolment(&self) -> Option<&'s Enrolment<'s>> {
        self.current_study.map(CurrentStudy::get_enrolment)
    }

    /// Returns the subject in its study, which must be `seen_study` if the client was shown one.
    fn require_enrolment(&self, seen_study: Option<&str>) -> Result<&'s Enrolment<'s>> {
        let subject = self.subject;
        self.snapshot.ensure_study_is_readable(subject)?;
        let enrolment = self
            .find_enrolment()
            .with_context(|| self.snapshot.studies.describe_unknown_subject(subject))?;
        if let Some(seen_study) = seen_study {
            ensure!(
                seen_study == enrolment.study.name,
                "{subject} is now in {}, not {seen_study}",
                enrolment.study.name
            );
        }
        Ok(enrolment)
    }

    /// Adds `event` to the subject's own records.
    fn stage_record(&mut self, event: Event) {
        self.transaction.push(self.subject, event);
    }

    /// Records the identity of the study of `enrolment`, so that the decision follows any renaming.
    ///
    /// This must come before the decision's own records, and is undone with them only while
    /// nothing has followed.
    fn stage_study_identity_record(&mut self, enrolment: &Enrolment) {
        if let Some(event) = enrolment.create_identity_record() {
            self.transaction.push(&enrolment.member.subject, event);
            self.transaction.begin_next_decision();
        }
    }
}

/// Fails if `reason` is empty or too long.
pub(crate) fn validate_reason(reason: &str) -> Result<()> {
    ensure!(!reason.trim().is_empty(), "give a reason, for the record");
    ensure!(
        reason.chars().count() <= MAX_TEXT_CHARACTERS,
        "a reason is at most {MAX_TEXT_CHARACTERS} characters"
    );
    Ok(())
}
