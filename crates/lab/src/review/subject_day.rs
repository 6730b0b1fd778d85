//! What was known of one subject at the end of a date.

use super::study_progress::MemberProgress;
use crate::enrolment::EnrolmentStatus;
use crate::{Enrolment, History, HistoryView, Session, Weighing};
use chrono::NaiveDate;
use operant_session::log::SubjectId;

/// A subject with no flag is omitted after this many days without a session.
const DORMANT_DAYS: i64 = 60;

/// One subject at the end of `date`.
pub(super) struct SubjectDay<'r> {
    pub subject: &'r SubjectId,
    pub date: NaiveDate,
    /// The redacted history up to `date`.
    pub history: HistoryView<'r>,
    /// The weights up to `date`, oldest first.
    pub weights: Vec<Weighing>,
    /// The subject in its study; `None` unless a valid study file lists it.
    pub enrolment: Option<&'r Enrolment<'r>>,
    /// The subject's progress; `None` unless it has an enrolment in a study that had begun.
    pub progress: Option<MemberProgress<'r>>,
}

impl<'r> SubjectDay<'r> {
    /// Creates the subject's day, without its progress.
    pub(super) fn new(
        subject: &'r SubjectId,
        history: &'r History,
        date: NaiveDate,
        enrolment: Option<&'r Enrolment<'r>>,
    ) -> Self {
        let history = history.view_until(date);
        Self {
            subject,
            date,
            history,
            weights: history.list_weights(),
            enrolment,
            progress: None,
        }
    }

    pub(super) fn get_status(&self) -> Option<&EnrolmentStatus<'r>> {
        Some(&self.progress.as_ref()?.status)
    }

    /// Returns the sessions before the date.
    pub(super) fn get_earlier_sessions(&self) -> &'r [Session] {
        let sessions = self.history.sessions;
        &sessions[..sessions.partition_point(|session| session.date() < self.date)]
    }

    /// Returns the sessions on the date.
    pub(super) fn get_day_sessions(&self) -> &'r [Session] {
        let sessions = self.history.sessions;
        &sessions[self.get_earlier_sessions().len()..]
    }

    /// Returns the name of the study of the subject's latest session in any study.
    pub(super) fn find_study_name(&self) -> Option<&'r String> {
        let sessions = self.history.sessions;
        sessions.iter().rev().find_map(Session::study)
    }

    /// Returns the subject's group, unless it has none or that is blind.
    pub(super) fn find_visible_group(&self) -> Option<&'r String> {
        let study = self.find_study_name()?;
        let mut sessions = self.history.sessions.iter();
        if sessions.any(|session| session.is_redacted() && session.is_in_study(study))
            || self.enrolment.is_some_and(Enrolment::is_blind)
        {
            return None;
        }
        self.history.find_group(study)
    }

    /// Returns whether the subject is withdrawn or dead.
    pub(super) fn is_withdrawn_or_dead(&self) -> bool {
        self.history.is_withdrawn_or_dead(None)
    }

    /// Returns whether the subject has been inactive for more than [`DORMANT_DAYS`].
    pub(super) fn is_dormant(&self) -> bool {
        let last_date = match (self.history.sessions.last(), self.weights.last()) {
            (Some(session), _) => session.date(),
            (None, Some(weighing)) if self.progress.is_none() => weighing.date,
            (None, _) => return false,
        };
        (self.date - last_date).num_days() > DORMANT_DAYS
    }
}
