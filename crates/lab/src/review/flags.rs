//! What needs attention in one subject's day. `docs/day.md` states each rule.

use super::absence::Absence;
use super::subject_day::SubjectDay;
use super::{session_flags, weight_flags};
use crate::Session;
use crate::enrolment::EnrolmentStatus;
use operant_session::log::SubjectId;
use serde::Serialize;
use statrs::statistics::{Data, OrderStatistics};

/// The kind of a flag. The variants are ordered with the most serious first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, strum::Display)]
#[serde(rename_all = "snake_case")]
pub enum FlagKind {
    /// The subject is below its study's weight limit.
    Underweight,
    /// The subject weighs much less than it did.
    #[strum(to_string = "Weight loss")]
    WeightLoss,
    /// The feeder appears not to have delivered its pellets.
    #[strum(to_string = "Suspected jam")]
    Jam,
    /// The response rate is far from its baseline.
    ///
    /// This precedes `DeadBeam`, because a sick animal's few head entries can look like that.
    Responding,
    /// An input appears not to have registered responses.
    #[strum(to_string = "Suspected dead beam")]
    DeadBeam,
    /// The subject cannot run until a person has acted.
    Held,
    /// The subject ran the last session of a phase without meeting its criterion.
    #[strum(to_string = "Criterion not met")]
    Unmet,
    /// A session was due and did not run.
    Missed,
    /// A session did not run as planned.
    Interrupted,
    /// One of the protocol's measures is outside its usual range.
    Measure,
    /// An alarm was raised that no other flag accounts for.
    Alarm,
    /// The day's first session began at an unusual time.
    #[strum(to_string = "Unusual hour")]
    Hour,
}

/// Something that needs attention.
#[derive(Clone, Debug, Serialize)]
pub struct Flag {
    /// The subject that needs attention.
    pub subject: SubjectId,
    /// The kind of problem.
    pub concern: FlagKind,
    /// The description of the problem, for the operator.
    pub detail: String,
    /// The name of the chamber concerned, if any.
    pub chamber: Option<String>,
    /// The name of the directory of `session`.
    #[serde(rename = "session")]
    pub directory_name: Option<String>,
    /// The session that the flag refers to, if any.
    #[serde(skip)]
    pub session: Option<Session>,
}

/// The result of one rule, before it is attributed to a subject.
pub(super) struct Finding {
    concern: FlagKind,
    detail: String,
}

impl Finding {
    pub(super) fn new(concern: FlagKind, detail: String) -> Self {
        Self { concern, detail }
    }

    /// Joins `details` into one finding. Returns `None` if there are none.
    pub(super) fn from_details(concern: FlagKind, details: &[String]) -> Option<Self> {
        if details.is_empty() {
            return None;
        }
        Some(Self::new(concern, details.join("; ")))
    }

    fn into_flag(self, day: &SubjectDay, session: Option<&Session>) -> Flag {
        let mut chamber = session.and_then(|session| session.header.chamber.clone());
        if chamber.is_none()
            && let Some(enrolment) = day.enrolment
        {
            chamber.clone_from(&enrolment.member.chamber);
        }
        Flag {
            subject: day.subject.clone(),
            concern: self.concern,
            detail: self.detail,
            chamber,
            directory_name: session.map(|session| session.directory.name()),
            session: session.cloned(),
        }
    }
}

/// Returns the flags of a subject, followed by those of each of its sessions on the date.
pub(super) fn list_flags(day: &SubjectDay, absence: Option<&Absence>) -> Vec<Flag> {
    let mut findings = Vec::new();
    findings.extend(check_hold_or_unmet_criterion(day));
    if let Some(Absence::Missed(missed)) = absence {
        findings.push(Finding::new(FlagKind::Missed, missed.to_string()));
    }
    findings.extend(weight_flags::list_findings(day));

    let mut flags = Vec::new();
    for finding in findings {
        flags.push(finding.into_flag(day, None));
    }
    let earlier_sessions = day.get_earlier_sessions();
    for (index, session) in day.get_day_sessions().iter().enumerate() {
        let mut findings = session_flags::list_findings(session, earlier_sessions);
        if index == 0 {
            findings.extend(session_flags::check_start_time(session, earlier_sessions));
        }
        for finding in findings {
            flags.push(finding.into_flag(day, Some(session)));
        }
    }
    flags
}

fn check_hold_or_unmet_criterion(day: &SubjectDay) -> Option<Finding> {
    let progress = day.progress.as_ref()?;
    if let EnrolmentStatus::Held(hold) = &progress.status {
        return Some(Finding::new(FlagKind::Held, hold.describe(day.subject)));
    }
    let exhausted_phase = progress.exhausted_phase.as_ref()?;
    Some(Finding::new(FlagKind::Unmet, exhausted_phase.to_string()))
}

/// Returns the median of `values`, or `None` if there are none.
pub(super) fn compute_median(values: Vec<f64>) -> Option<f64> {
    if values.is_empty() {
        return None;
    }
    Some(Data::new(values).median())
}
