//! A subject's status in a study, and the session that it runs next.

use super::Hold;
use crate::study::{CriterionSpec, Phase, Study, format_criteria};
use chrono::NaiveDate;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A subject's status in a study.
#[derive(Clone, Debug)]
pub enum EnrolmentStatus<'s> {
    /// The subject has been withdrawn, or has died.
    Withdrawn,
    /// The subject has no phase left to run.
    Finished,
    /// The subject waits until every subject has got as far, so that groups can be formed.
    AwaitingGroups,
    /// The subject cannot run until a person has acted.
    Held(Hold),
    /// The subject has a session to run.
    Active(NextSession<'s>),
}

/// The session that a subject runs next.
#[derive(Clone, Debug)]
pub struct NextSession<'s> {
    /// The phase, as this subject runs it.
    pub phase: &'s Phase,
    /// The index of the phase in its study.
    pub phase_index: usize,
    /// The number of sessions that have counted toward the phase.
    pub counted_session_count: usize,
    /// The name of the treatment, which must not be shown in a blind study.
    pub treatment: Option<&'s str>,
    /// The date on which the phase's delay ends.
    pub(crate) due_date: Option<NaiveDate>,
    /// Whether `due_date` must not be shown, because it depends on a blind group.
    pub(crate) hides_due_date: bool,
    /// The first date after the last treatment's washout.
    pub(crate) washout_end: Option<NaiveDate>,
    /// The wait for a yoked partner that has not reached the phase.
    pub partner_wait: Option<RestReason>,
    /// The index of the phase whose `back_if` the subject has met, until that is recorded.
    pub(crate) step_back_from_phase_index: Option<usize>,
    /// The phase that the subject is leaving without having met its criterion.
    pub(crate) unmet_criterion: Option<UnmetCriterion>,
}

/// A phase whose sessions ran out before its `until` was met.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnmetCriterion {
    pub(crate) phase: String,
    pub(crate) session_count: usize,
    pub(crate) criteria: Vec<CriterionSpec>,
}

/// The reason that a subject should not run on some date.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "the names of the fields are enough")]
pub enum RestReason {
    /// The last treatment is still washing out.
    Washout { end_date: NaiveDate },
    /// The subject's master has not reached the yoked phase.
    MasterNotReady { master: SubjectId, phase: String },
    /// A subject that is yoked to this one has not reached the yoked phase.
    FollowerNotReady { follower: SubjectId, phase: String },
    /// The phase's delay is not over. The date is `None` if it would reveal a blind group.
    Delay {
        phase: String,
        due_date: Option<NaiveDate>,
    },
    /// The study rests on this date.
    RestDay { date: NaiveDate },
}

impl<'s> NextSession<'s> {
    /// Returns the first session of `phase`, with nothing to wait for.
    pub(super) fn from_phase_start(phase_index: usize, phase: &'s Phase) -> Self {
        Self {
            phase,
            phase_index,
            counted_session_count: 0,
            treatment: None,
            due_date: None,
            hides_due_date: false,
            washout_end: None,
            partner_wait: None,
            step_back_from_phase_index: None,
            unmet_criterion: None,
        }
    }

    /// Returns the date on which the phase's delay ends, unless that would reveal a blind group.
    pub(crate) fn get_visible_due_date(&self) -> Option<NaiveDate> {
        self.due_date.filter(|_| !self.hides_due_date)
    }

    /// Returns why the session should not run on `date`. A delay ends even on a rest day.
    pub fn find_rest_reason(&self, study: &Study, date: NaiveDate) -> Option<RestReason> {
        if let Some(end_date) = self.washout_end
            && date < end_date
        {
            return Some(RestReason::Washout { end_date });
        }
        if self.partner_wait.is_some() {
            return self.partner_wait.clone();
        }
        match self.due_date {
            Some(due_date) if date < due_date => Some(RestReason::Delay {
                phase: self.phase.name.clone(),
                due_date: self.get_visible_due_date(),
            }),
            Some(due_date) if date == due_date => None,
            _ if study.is_rest_day(date) => Some(RestReason::RestDay { date }),
            _ => None,
        }
    }
}

impl fmt::Display for UnmetCriterion {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "used up the {} of {} without meeting its criterion, that {}",
            operant_protocol::format_count(self.session_count as u32, "session"),
            self.phase,
            format_criteria(&self.criteria)
        )
    }
}

impl fmt::Display for RestReason {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Washout { end_date } => write!(
                formatter,
                "its last treatment is washing out, until {end_date}"
            ),
            Self::MasterNotReady { master, phase } => {
                write!(formatter, "its master {master} is not ready for {phase}")
            }
            Self::FollowerNotReady { follower, phase } => write!(
                formatter,
                "{follower}, which is yoked to it, is not ready for {phase}"
            ),
            Self::Delay {
                phase,
                due_date: Some(date),
            } => write!(formatter, "{phase} is not due until {date}"),
            Self::Delay {
                phase,
                due_date: None,
            } => write!(formatter, "{phase} is not due yet"),
            Self::RestDay { date } => {
                write!(formatter, "{} is a rest day", date.format("%A %Y-%m-%d"))
            }
        }
    }
}
