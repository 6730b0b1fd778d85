//! Gives earlier sessions and records the names that their study has today. No stored file changes.

use super::History;
use crate::records::{GroupMembership, released};
use crate::session::PhaseKey;
use crate::terms::{EnrolmentSnapshot, Renames};
use crate::{Event, Session, Timestamp};
use indexmap::IndexMap;
use std::sync::Arc;

impl History {
    /// Applies the renames in each enrolment record to what precedes that record.
    pub(super) fn apply_recorded_renames(&mut self) {
        let mut previous: Option<&EnrolmentSnapshot> = None;
        let mut steps = Vec::new();
        for (index, record) in self.records.iter().enumerate() {
            let Event::Enrol(enrolment) = &record.event else {
                continue;
            };
            if let Some(renames) = &enrolment.renames {
                steps.push((renames.clone(), index, enrolment.through));
            } else if let Some(previous) = previous
                && enrolment.terms.is_released
                && enrolment.reason.is_some()
            {
                steps.push((
                    released::infer_renames(previous, &enrolment.terms),
                    index,
                    enrolment.through,
                ));
            }
            previous = Some(&enrolment.terms);
        }
        for (renames, record_count, through) in steps {
            self.apply_renames(&renames, record_count, through);
        }
    }

    /// Applies `renames` to the first `record_count` records, and to the sessions up to `through`.
    pub(crate) fn apply_renames(
        &mut self,
        renames: &Renames,
        record_count: usize,
        through: Option<Timestamp>,
    ) {
        for session in self
            .sessions
            .iter_mut()
            .chain(&mut self.sessions_reassigned_to_others)
        {
            if Some(session.header.started_at) <= through
                && session.is_in_study(&renames.recorded_study)
            {
                rename_session(session, renames);
            }
        }
        for record in &mut self.records[..record_count] {
            rename_event(&mut record.event, renames);
        }
    }
}

fn replace_name(name: &mut String, new_names: &IndexMap<String, String>) {
    if let Some(new_name) = new_names.get(name) {
        name.clone_from(new_name);
    }
}

fn rename_session(session: &mut Session, renames: &Renames) {
    let Some(study_metadata) = &mut Arc::make_mut(&mut session.header).study else {
        return;
    };
    if let Some(treatment) = &mut study_metadata.treatment
        && let Some(new_names) = renames.treatments.get(&study_metadata.phase)
    {
        replace_name(treatment, new_names);
    }
    study_metadata.study.clone_from(&renames.study);
    replace_name(&mut study_metadata.phase, &renames.phases);
    for group in study_metadata.group.iter_mut().chain(&mut session.group) {
        replace_name(group, &renames.groups);
    }
    session.phase_key = PhaseKey::new(&session.header);
}

/// Renames `study` and returns true, if it is the one that `renames` is about.
fn rename_study_if_matching(study: &mut String, renames: &Renames) -> bool {
    let is_renamed = *study == renames.recorded_study;
    if is_renamed {
        study.clone_from(&renames.study);
    }
    is_renamed
}

fn rename_event(event: &mut Event, renames: &Renames) {
    match event {
        Event::Repeat { study, phase, .. } => {
            if rename_study_if_matching(study, renames) {
                // The phases after a removed one were restarted with it, and must stay so.
                match renames.successors.get(phase) {
                    Some(successor) => phase.clone_from(successor),
                    None => replace_name(phase, &renames.phases),
                }
            }
        }
        Event::Advance { study, phase, .. } => {
            if rename_study_if_matching(study, renames) {
                replace_name(phase, &renames.phases);
            }
        }
        Event::Verdict(verdict) => {
            if rename_study_if_matching(&mut verdict.study, renames) {
                replace_name(&mut verdict.phase, &renames.phases);
            }
        }
        Event::Group(GroupMembership { study, group })
        | Event::Adopt {
            membership: Some(GroupMembership { study, group }),
            ..
        } => {
            if rename_study_if_matching(study, renames) {
                replace_name(group, &renames.groups);
            }
        }
        Event::Enrol(enrolment) => {
            if !rename_study_if_matching(&mut enrolment.terms.study, renames) {
                return;
            }
            if let Some(group) = &mut enrolment.terms.group {
                replace_name(group, &renames.groups);
            }
            if let Some(plan) = &mut enrolment.plan {
                let assigned_groups = plan
                    .assignments
                    .values_mut()
                    .filter_map(|assignment| assignment.group.as_mut());
                for group in assigned_groups.chain(&mut plan.groups) {
                    replace_name(group, &renames.groups);
                }
            }
        }
        Event::Withdraw { study, .. } | Event::Unblind { study, .. } => {
            rename_study_if_matching(study, renames);
        }
        _ => {}
    }
}
