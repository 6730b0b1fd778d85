//! The reason that a subject has no session on a date.

use super::subject_day::SubjectDay;
use crate::Session;
use crate::enrolment::EnrolmentStatus;
use chrono::{NaiveDate, TimeDelta};
use operant_session::log::current_local_time;
use std::collections::HashMap;
use std::fmt;

/// A session is not missed until this long after the time of day at which the last one ended.
const GRACE_PERIOD: TimeDelta = TimeDelta::hours(2);
/// Without its study file, a subject whose peers have run more sessions is taken to have finished.
const MAX_INFERRED_MISSED_SESSIONS: usize = 3;
const SECONDS_PER_DAY: i64 = 86_400;

/// The reason that a subject has no session on a date.
pub(super) enum Absence {
    Missed(MissedSession),
    /// A session is due, and its grace period has not ended.
    NotRunYet,
    NotStarted,
    /// Nothing shows whether a session was due.
    Unexplained,
    Resting,
    AwaitingGroups,
    Held,
    Finished,
    Withdrawn,
}

/// A session that was expected and did not run.
pub(super) struct MissedSession {
    expectation: Expectation,
    last_run_date: NaiveDate,
}

/// The evidence that a session was expected.
enum Expectation {
    /// The study file schedules it. `session_number` counts from 1 in `phase`.
    Scheduled {
        phase: String,
        session_number: usize,
    },
    /// Most subjects at the same stage ran.
    PeersRan { run_count: usize, peer_count: usize },
}

impl fmt::Display for Absence {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Missed(_) => "missed",
            Self::NotRunYet => "not run yet",
            Self::NotStarted => "not started",
            Self::Unexplained => "no session",
            Self::Resting => "rests",
            Self::AwaitingGroups => "waits",
            Self::Held => "held",
            Self::Finished => "finished",
            Self::Withdrawn => "withdrawn",
        })
    }
}

impl fmt::Display for MissedSession {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match &self.expectation {
            Expectation::Scheduled {
                phase,
                session_number,
            } => {
                write!(formatter, "session {session_number} of {phase} was due")?;
            }
            Expectation::PeersRan {
                run_count,
                peer_count,
            } => {
                write!(
                    formatter,
                    "no session, though {run_count} of {peer_count} at the same stage ran"
                )?;
            }
        }
        write!(formatter, "; it last ran on {}", self.last_run_date)
    }
}

/// The subjects of each study and group.
pub(super) struct Cohorts<'c> {
    members: HashMap<CohortKey<'c>, Vec<&'c SubjectDay<'c>>>,
}

#[derive(PartialEq, Eq, Hash)]
struct CohortKey<'c> {
    study: &'c String,
    group: Option<&'c String>,
}

impl<'c> CohortKey<'c> {
    fn from_day(day: &SubjectDay<'c>) -> Option<Self> {
        Some(Self {
            study: day.find_study_name()?,
            group: day.find_visible_group(),
        })
    }
}

impl<'c> Cohorts<'c> {
    pub(super) fn new(subject_days: &'c [SubjectDay<'c>]) -> Self {
        let mut members: HashMap<_, Vec<_>> = HashMap::new();
        for day in subject_days {
            if let Some(key) = CohortKey::from_day(day) {
                members.entry(key).or_default().push(day);
            }
        }
        Self { members }
    }

    /// Expects a session if most peers that were at the subject's stage at `last_session` ran.
    fn infer_expectation(
        &self,
        day: &SubjectDay<'c>,
        last_session: &Session,
    ) -> Option<Expectation> {
        let cohort = self.members.get(&CohortKey::from_day(day)?)?;
        let stage = count_trailing_sessions(day.history.sessions, last_session.phase());
        let mut peer_count = 0;
        let mut run_count = 0;
        for peer in cohort {
            let sessions = peer.history.sessions;
            let split_index =
                sessions.partition_point(|session| session.date() <= last_session.date());
            let (earlier_sessions, later_sessions) = sessions.split_at(split_index);
            let was_at_same_stage = earlier_sessions.last().map(Session::date)
                == Some(last_session.date())
                && count_trailing_sessions(earlier_sessions, last_session.phase()) == stage;
            if !was_at_same_stage || peer.subject == day.subject || peer.is_withdrawn_or_dead() {
                continue;
            }
            peer_count += 1;
            if !peer.get_day_sessions().is_empty()
                && later_sessions.len() <= MAX_INFERRED_MISSED_SESSIONS
            {
                run_count += 1;
            }
        }
        if 2 * run_count <= peer_count {
            return None;
        }
        Some(Expectation::PeersRan {
            run_count,
            peer_count,
        })
    }
}

/// Returns the number of consecutive sessions of `phase` at the end of `sessions`.
fn count_trailing_sessions(sessions: &[Session], phase: Option<&String>) -> usize {
    sessions
        .iter()
        .rev()
        .take_while(|session| session.phase() == phase)
        .count()
}

/// Returns the reason that the subject has no session on its date, or `None` if it has one.
pub(super) fn find_absence<'c>(day: &SubjectDay<'c>, cohorts: &Cohorts<'c>) -> Option<Absence> {
    if !day.get_day_sessions().is_empty() {
        return None;
    }
    Some(explain_absence(day, cohorts))
}

fn explain_absence<'c>(day: &SubjectDay<'c>, cohorts: &Cohorts<'c>) -> Absence {
    if day.is_withdrawn_or_dead() {
        return Absence::Withdrawn;
    }
    let Some(last_session) = day.history.sessions.last() else {
        return Absence::NotStarted;
    };
    let expectation = match day.get_status() {
        Some(EnrolmentStatus::Active(next)) => {
            if let Some(enrolment) = day.enrolment
                && next.find_rest_reason(enrolment.study, day.date).is_some()
            {
                return Absence::Resting;
            }
            Expectation::Scheduled {
                phase: next.phase.name.clone(),
                session_number: next.counted_session_count + 1,
            }
        }
        Some(EnrolmentStatus::AwaitingGroups) => return Absence::AwaitingGroups,
        Some(EnrolmentStatus::Held(_)) => return Absence::Held,
        Some(EnrolmentStatus::Finished) => return Absence::Finished,
        Some(EnrolmentStatus::Withdrawn) => return Absence::Withdrawn,
        None => match cohorts.infer_expectation(day, last_session) {
            Some(expectation) => expectation,
            None => return Absence::Unexplained,
        },
    };

    let duration_s = (last_session.summary.duration_s as i64).clamp(0, SECONDS_PER_DAY);
    let usual_start = last_session.header.started_at + (day.date - last_session.date());
    if current_local_time() < usual_start + TimeDelta::seconds(duration_s) + GRACE_PERIOD {
        return Absence::NotRunYet;
    }
    Absence::Missed(MissedSession {
        expectation,
        last_run_date: last_session.date(),
    })
}
