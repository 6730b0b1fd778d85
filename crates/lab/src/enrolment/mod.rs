//! What each subject of a study runs next, or why it cannot run.
//!
//! [`LabSnapshot::resolve_study`] is the only function that decides this. It judges each subject as
//! if any edit to the study had been accepted, and then holds the subject if one has not been. So
//! the preview of an edit is, by construction, what happens once it is accepted.

mod assignment;
mod blinding;
mod criteria;
mod edits;
mod hold;
mod milestones;
mod progress;
mod rank_matching;
mod settings;
mod status;
mod treatments;
mod yoking;

pub use crate::terms::{EnrolmentChange, PhaseEnding, TreatmentSchedule};
pub(crate) use assignment::{AssignmentPlan, assign_members};
pub use criteria::{CriterionRole, CriterionVerdict, MeasuredValue};
pub(crate) use edits::RecordedEnrolment;
pub use hold::{Hold, NextPreview};
pub use milestones::{Milestone, MilestoneValue};
pub(crate) use progress::Progress;
pub(crate) use settings::SettingsValidator;
pub use status::{EnrolmentStatus, NextSession, RestReason, UnmetCriterion};
pub(crate) use treatments::get_given_treatment;
pub use yoking::YokedPartner;
pub(crate) use yoking::{MemberState, compute_member_states};

use crate::records::GroupMembership;
use crate::study::{Assignment, Member, Study};
use crate::{BoardKind, Event, History, LabSnapshot};
use operant_session::log::SubjectId;
use rayon::prelude::*;
use std::sync::Arc;

/// A subject in a study, with everything that decides its next session.
pub struct Enrolment<'s> {
    /// The study that lists the subject.
    pub study: &'s Study,
    /// The subject's entry in the study file.
    pub member: &'s Member,
    /// The subject's group and counterbalanced levels.
    pub assignment: Assignment,
    /// The subject's history, under the names that the study file has.
    pub history: Arc<History>,
    /// The subject's master, if it is yoked.
    pub master: Option<YokedPartner<'s>>,
    pub(crate) followers: Vec<YokedPartner<'s>>,
    pub(crate) snapshot: &'s LabSnapshot,
    /// The subject's status if nothing but its progress held it.
    pub(crate) status_ignoring_hold: EnrolmentStatus<'s>,
    /// The hold that an edit, an unreadable file or an invalid setting causes.
    pub(crate) hold: Option<Hold>,
    /// What the subject last ran under in this study, if anything has been recorded.
    pub(crate) recorded_enrolment: Option<RecordedEnrolment>,
    pub(crate) is_blind: bool,
}

/// Every subject of one study.
pub struct StudyState<'s> {
    /// The subjects, in the order of the study file.
    pub enrolments: Vec<Enrolment<'s>>,
    /// The indices of the subjects whose groups rank matching has formed, but no record has yet.
    unrecorded_group_member_indices: Vec<usize>,
    /// The study's assignment, unless a record already has it.
    pub(crate) unrecorded_plan: Option<AssignmentPlan>,
}

impl StudyState<'_> {
    /// Returns the record of each group that rank matching has formed and that is only in memory.
    ///
    /// They must be recorded with the next start or decision, or later events could change them.
    pub fn list_unrecorded_group_events(&self) -> Vec<(SubjectId, Event)> {
        let mut events = Vec::new();
        for &index in &self.unrecorded_group_member_indices {
            let enrolment = &self.enrolments[index];
            if let Some(membership) = enrolment.get_membership() {
                events.push((enrolment.member.subject.clone(), Event::Group(membership)));
            }
        }
        events
    }
}

/// The study that a subject is in.
pub(crate) struct CurrentStudy<'s> {
    pub state: StudyState<'s>,
    pub member_index: usize,
}

impl<'s> CurrentStudy<'s> {
    pub(crate) fn get_enrolment(&self) -> &Enrolment<'s> {
        &self.state.enrolments[self.member_index]
    }
}

impl LabSnapshot {
    /// Works out what each subject of `study` runs next, or why it cannot run.
    pub fn resolve_study<'s>(&'s self, study: &'s Study) -> StudyState<'s> {
        self.resolve_members(study, None)
    }

    /// Resolves `study`. If `start` has a subject and a chamber, that subject runs in that chamber,
    /// and the holds of subjects that cannot affect it are not worked out.
    fn resolve_members<'s>(
        &'s self,
        study: &'s Study,
        start: Option<(usize, Option<&String>)>,
    ) -> StudyState<'s> {
        let get_chamber = |index: usize| match start {
            Some((start_index, Some(chamber))) if start_index == index => Some(chamber),
            _ => study.members[index].chamber.as_ref(),
        };
        let edit_resolver = edits::EditResolver::new(self, study);
        let (mut histories, recorded): (Vec<_>, Vec<_>) = (0..study.members.len())
            .into_par_iter()
            .map(|index| {
                edit_resolver.apply_pending_renames(
                    self.get_counted_history(&study.members[index].subject, get_chamber(index)),
                )
            })
            .unzip();

        let views: Vec<_> = histories.iter().map(|history| history.view()).collect();
        let mut assigned = assign_members(study, &views);
        let mut states = compute_member_states(study, &assigned.assignments, &views);
        let has_load_errors = histories
            .iter()
            .any(|history| !history.load_errors.is_empty());
        let mut unrecorded_groups = Vec::new();
        if !has_load_errors {
            unrecorded_groups = rank_matching::form_groups(study, &mut assigned, &states, &views);
        }
        if !unrecorded_groups.is_empty() {
            states = compute_member_states(study, &assigned.assignments, &views);
        }

        let members = study
            .members
            .iter()
            .zip(assigned.assignments)
            .zip(histories.drain(..))
            .zip(states.into_iter().zip(recorded));
        let mut enrolments = Vec::new();
        for (((member, assignment), history), (state, recorded)) in members {
            let MemberState {
                status,
                master,
                followers,
            } = state;
            enrolments.push(Enrolment {
                is_blind: blinding::is_blind(study, history.view()),
                study,
                member,
                assignment,
                history,
                master,
                followers,
                recorded_enrolment: recorded,
                snapshot: self,
                status_ignoring_hold: status,
                hold: None,
            });
        }
        enrolments
            .par_iter_mut()
            .enumerate()
            .for_each(|(index, enrolment)| {
                let is_needed = start.is_none_or(|(start_index, _)| {
                    index == start_index || study.members[start_index].master_index == Some(index)
                });
                if is_needed {
                    enrolment.hold = enrolment.find_hold(get_chamber(index), assigned.has_begun);
                }
            });
        yoking::defer_followers_of_held_masters(&mut enrolments);
        StudyState {
            enrolments,
            unrecorded_group_member_indices: unrecorded_groups,
            unrecorded_plan: assigned.unrecorded_plan,
        }
    }

    /// Returns the history that counts toward the next session of `subject` in `chamber`.
    pub(crate) fn get_counted_history(
        &self,
        subject: &SubjectId,
        chamber: Option<&String>,
    ) -> Arc<History> {
        let mut history = self.get_history(subject).clone();
        if self.activity.get_board_kind(chamber) == BoardKind::Real
            && history.has_virtual_board_sessions()
        {
            Arc::make_mut(&mut history).remove_virtual_board_history();
        }
        history
    }

    /// Returns the study that `subject` is in, as it would be for a start in `chamber`.
    pub(crate) fn find_current_study(
        &self,
        subject: &SubjectId,
        chamber: Option<&String>,
    ) -> Option<CurrentStudy<'_>> {
        let mut candidates = Vec::new();
        for study in &self.studies.valid {
            if let Some(member_index) = study.find_member_index(subject) {
                let state = self.resolve_members(study, Some((member_index, chamber)));
                candidates.push(CurrentStudy {
                    state,
                    member_index,
                });
            }
        }
        candidates
            .into_iter()
            .min_by_key(|candidate| candidate.get_enrolment().compute_current_study_sort_key())
    }

    /// Returns `subject` in the study that it is in, or `None` if no valid study lists it.
    pub fn find_enrolment(&self, subject: &SubjectId) -> Option<Enrolment<'_>> {
        let mut current = self.find_current_study(subject, None)?;
        Some(current.state.enrolments.swap_remove(current.member_index))
    }
}

impl<'s> Enrolment<'s> {
    /// Returns the subject's status. A hold takes precedence over anything else.
    pub fn get_status(&self) -> EnrolmentStatus<'s> {
        match &self.hold {
            Some(hold) => EnrolmentStatus::Held(hold.clone()),
            None => self.status_ignoring_hold.clone(),
        }
    }

    /// Returns whether the subject's group and treatments must be hidden.
    pub fn is_blind(&self) -> bool {
        self.is_blind
    }

    /// Returns whether the subject has finished the study or been withdrawn from it.
    pub(crate) fn is_finished_or_withdrawn(&self) -> bool {
        self.hold.is_none()
            && matches!(
                self.status_ignoring_hold,
                EnrolmentStatus::Finished | EnrolmentStatus::Withdrawn
            )
    }

    /// Returns a key whose minimum, among a subject's studies, is the one that it is in.
    ///
    /// That is the study that it last began, until that is over, and then the first that is not.
    pub(crate) fn compute_current_study_sort_key(&self) -> [bool; 2] {
        [
            self.is_finished_or_withdrawn(),
            self.history.view().find_last_study() != Some(&self.study.name),
        ]
    }

    pub(crate) fn get_membership(&self) -> Option<GroupMembership> {
        Some(GroupMembership {
            study: self.study.name.clone(),
            group: self.assignment.group.clone()?,
        })
    }

    pub(crate) fn compute_progress(&self) -> Progress<'s, '_> {
        Progress::new(
            self.study,
            self.member,
            &self.assignment,
            self.history.view(),
        )
    }
}
