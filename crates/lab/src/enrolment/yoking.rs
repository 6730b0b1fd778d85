//! Yoked sets. In a yoked phase the master's progress is the whole set's, and nobody runs until all
//! have reached the phase.

use super::{Enrolment, EnrolmentStatus, Hold, NextSession, Progress, RestReason};
use crate::HistoryView;
use crate::study::{Assignment, Member, Phase, Study};
use chrono::NaiveDate;
use rayon::prelude::*;

/// Another subject of a yoked set, and its progress.
#[derive(Clone, Debug)]
pub struct YokedPartner<'s> {
    /// The partner's entry in the study file.
    pub member: &'s Member,
    pub(crate) last_run_date: Option<NaiveDate>,
    /// The index of its phase, which is the number of phases if it has finished.
    pub(crate) phase_index: usize,
    status: EnrolmentStatus<'s>,
}

/// A subject's status, with its yoked partners.
pub(crate) struct MemberState<'s> {
    pub status: EnrolmentStatus<'s>,
    pub master: Option<YokedPartner<'s>>,
    /// The subjects that are yoked to it and have not been withdrawn.
    pub followers: Vec<YokedPartner<'s>>,
}

/// Returns the state of each member of `study`, given each one's assignment and history.
pub(crate) fn compute_member_states<'s>(
    study: &'s Study,
    assignments: &[Assignment],
    histories: &[HistoryView],
) -> Vec<MemberState<'s>> {
    let compute_partner = |index: usize, master: Option<&YokedPartner<'s>>| {
        let member = &study.members[index];
        let (status, phase_index) =
            Progress::new(study, member, &assignments[index], histories[index])
                .compute_status(master);
        YokedPartner {
            member,
            last_run_date: histories[index]
                .sessions
                .last()
                .map(|session| session.date()),
            phase_index,
            status,
        }
    };
    let unyoked: Vec<_> = (0..study.members.len())
        .into_par_iter()
        .map(|index| {
            study.members[index]
                .master_index
                .is_none()
                .then(|| compute_partner(index, None))
        })
        .collect();

    let mut states = Vec::new();
    let mut followers = Vec::new();
    for (index, member) in study.members.iter().enumerate() {
        let master = member
            .master_index
            .and_then(|master_index| unyoked[master_index].clone());
        let own = unyoked[index]
            .clone()
            .unwrap_or_else(|| compute_partner(index, master.as_ref()));
        if let Some(master_index) = member.master_index
            && !matches!(own.status, EnrolmentStatus::Withdrawn)
        {
            followers.push((master_index, own.clone()));
        }
        states.push(MemberState {
            status: own.status,
            master,
            followers: Vec::new(),
        });
    }
    for (master_index, follower) in followers {
        states[master_index].add_follower_and_update_wait(follower);
    }
    states
}

impl<'s> MemberState<'s> {
    fn add_follower_and_update_wait(&mut self, follower: YokedPartner<'s>) {
        if let EnrolmentStatus::Active(next) = &mut self.status
            && next.phase.follower_variant.is_some()
            && next.partner_wait.is_none()
            && follower.phase_index < next.phase_index
        {
            next.partner_wait = Some(RestReason::FollowerNotReady {
                follower: follower.member.subject.clone(),
                phase: next.phase.name.clone(),
            });
        }
        self.followers.push(follower);
    }
}

impl<'s> YokedPartner<'s> {
    /// Returns the status of this master's follower in `phase`; `None` if the master is past it.
    pub(super) fn compute_follower_status(
        &self,
        phase_index: usize,
        phase: &'s Phase,
    ) -> Option<EnrolmentStatus<'s>> {
        if self.phase_index > phase_index {
            return None;
        }
        let next = match &self.status {
            EnrolmentStatus::Withdrawn => {
                return Some(EnrolmentStatus::Held(Hold::MasterWithdrawn {
                    master: self.member.subject.clone(),
                }));
            }
            EnrolmentStatus::Active(own) if self.phase_index == phase_index => NextSession {
                phase,
                step_back_from_phase_index: None,
                ..own.clone()
            },
            _ => NextSession {
                partner_wait: Some(self.create_master_not_ready_reason(phase)),
                ..NextSession::from_phase_start(phase_index, phase)
            },
        };
        Some(EnrolmentStatus::Active(next))
    }

    /// Returns whether the partner is leaving a phase without having met its criterion.
    pub(crate) fn has_unmet_criterion(&self) -> bool {
        matches!(&self.status, EnrolmentStatus::Active(next) if next.unmet_criterion.is_some())
    }

    fn create_master_not_ready_reason(&self, phase: &Phase) -> RestReason {
        RestReason::MasterNotReady {
            master: self.member.subject.clone(),
            phase: phase.name.clone(),
        }
    }
}

/// Makes each follower wait whose master is held by an edit, an unreadable file or its settings.
pub(super) fn defer_followers_of_held_masters(enrolments: &mut [Enrolment]) {
    for index in 0..enrolments.len() {
        let Some(master_index) = enrolments[index].member.master_index else {
            continue;
        };
        if enrolments[master_index].hold.is_none() {
            continue;
        }
        let follower = &mut enrolments[index];
        if let EnrolmentStatus::Active(next) = &mut follower.status_ignoring_hold
            && next.phase.is_follower
            && let Some(master) = &follower.master
        {
            next.partner_wait = Some(master.create_master_not_ready_reason(next.phase));
        }
    }
}
