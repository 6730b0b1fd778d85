//! The status that each member of a study had at the end of a date.

use crate::enrolment::{
    EnrolmentStatus, Progress, UnmetCriterion, assign_members, compute_member_states,
};
use crate::study::{Study, UnmetPolicy};
use crate::{Enrolment, LabSnapshot};
use chrono::NaiveDate;
use std::fmt;

/// A study, with the current enrolment of each member.
pub(super) struct ResolvedStudy<'d> {
    pub study: &'d Study,
    pub enrolments: Vec<Enrolment<'d>>,
    /// The date of the study's first session, if it has one.
    start_date: Option<NaiveDate>,
}

/// One member's progress at the end of a date.
#[derive(Clone)]
pub(super) struct MemberProgress<'d> {
    pub status: EnrolmentStatus<'d>,
    /// The phase whose last session the member ran on the date without meeting its criterion.
    pub exhausted_phase: Option<ExhaustedPhase>,
}

/// A phase whose sessions ran out, and what follows from that.
#[derive(Clone)]
pub(super) struct ExhaustedPhase {
    criterion: UnmetCriterion,
    policy: UnmetPolicy,
    /// Whether the subject has a next session, whose start meets an objection.
    has_objection: bool,
}

impl fmt::Display for ExhaustedPhase {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "it {}", self.criterion)?;
        match self.policy {
            UnmetPolicy::Continue => formatter.write_str(", and goes on"),
            UnmetPolicy::Object if self.has_objection => {
                formatter.write_str(", so its next start will meet an objection")
            }
            UnmetPolicy::Object | UnmetPolicy::Hold => Ok(()),
        }
    }
}

impl<'d> ResolvedStudy<'d> {
    pub(super) fn new(snapshot: &'d LabSnapshot, study: &'d Study) -> Self {
        let enrolments = snapshot.resolve_study(study).enrolments;
        let mut first_dates = Vec::new();
        for enrolment in &enrolments {
            let mut sessions = enrolment.history.sessions.iter();
            if let Some(session) = sessions.find(|session| session.is_in_study(&study.name)) {
                first_dates.push(session.date());
            }
        }
        Self {
            study,
            enrolments,
            start_date: first_dates.into_iter().min(),
        }
    }

    /// Returns whether any member had run a session of the study by the end of `date`.
    pub(super) fn has_begun(&self, date: NaiveDate) -> bool {
        self.start_date.is_some_and(|start_date| start_date <= date)
    }

    /// Returns each member's progress on `date`. The result is empty if the study had not begun.
    pub(super) fn compute_progress(&self, date: NaiveDate) -> Vec<MemberProgress<'d>> {
        if !self.has_begun(date) {
            return Vec::new();
        }
        let mut views = Vec::new();
        for enrolment in &self.enrolments {
            views.push(enrolment.history.view_until(date));
        }
        let assignments = assign_members(self.study, &views).assignments;
        let states = compute_member_states(self.study, &assignments, &views);

        let mut members = Vec::new();
        for (index, state) in states.into_iter().enumerate() {
            let enrolment = &self.enrolments[index];
            let has_later_session = views[index].sessions.len() < enrolment.history.sessions.len();
            let status = match &enrolment.hold {
                Some(hold) if !has_later_session => EnrolmentStatus::Held(hold.clone()),
                _ => state.status,
            };
            let progress = Progress::new(
                self.study,
                enrolment.member,
                &assignments[index],
                views[index],
            );
            let exhausted_phase = find_exhausted_phase(enrolment, &progress, &status, date);
            members.push(MemberProgress {
                status,
                exhausted_phase,
            });
        }
        members
    }
}

fn find_exhausted_phase(
    enrolment: &Enrolment,
    progress: &Progress,
    status: &EnrolmentStatus,
    date: NaiveDate,
) -> Option<ExhaustedPhase> {
    for (index, phase) in enrolment.study.phases.iter().enumerate() {
        if let Some(last_session) = progress.get_counted_sessions(index).last()
            && last_session.date() == date
            && let Some(criterion) = progress.find_criterion_unmet_at_limit(index)
        {
            let has_objection = match status {
                EnrolmentStatus::Active(next) => next.unmet_criterion.is_some(),
                EnrolmentStatus::AwaitingGroups => !progress.is_manually_advanced(index),
                EnrolmentStatus::Held(_)
                | EnrolmentStatus::Finished
                | EnrolmentStatus::Withdrawn => false,
            };
            let policy = phase.select_member_variant(enrolment.member).unmet_policy;
            return Some(ExhaustedPhase {
                criterion,
                policy,
                has_objection,
            });
        }
    }
    None
}
