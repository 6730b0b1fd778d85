//! Each subject's group and levels. Once anyone has begun a study, its assignment stands.

use crate::HistoryView;
use crate::study::{Assignment, Study};
use indexmap::IndexMap;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// The assignment of every subject of a study, as it is recorded when one of them starts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct AssignmentPlan {
    /// The attributes by which the subjects were stratified.
    pub stratify_by: Vec<String>,
    /// The study's groups. If they are edited, those who have not begun are reassigned.
    pub groups: Vec<String>,
    pub assignments: IndexMap<SubjectId, Assignment>,
}

/// The assignments of a study's members.
pub(crate) struct MemberAssignments {
    pub assignments: Vec<Assignment>,
    pub stratify_by: Vec<String>,
    /// Whether any member has started a session of the study.
    pub has_begun: bool,
    pub unrecorded_plan: Option<AssignmentPlan>,
}

/// Assigns the members of `study`, given each one's history.
pub(crate) fn assign_members(study: &Study, histories: &[HistoryView]) -> MemberAssignments {
    let has_begun = histories
        .iter()
        .any(|history| has_begun_study(study, *history));
    let recorded_plan = find_latest_plan(study, histories);
    let stratify_by = match recorded_plan {
        Some(plan) => plan.stratify_by.clone(),
        // The releases that recorded no plan did not stratify.
        None if has_begun => Vec::new(),
        None => study.stratify_by.clone(),
    };

    let mut fixed = Vec::new();
    if let Some(plan) = recorded_plan
        && plan.groups.len() == study.groups.len()
        && plan
            .groups
            .iter()
            .all(|group| study.groups.contains_key(group))
    {
        fixed = study
            .members
            .iter()
            .map(|member| plan.assignments.get(&member.subject).cloned())
            .collect();
    }
    let dealt = study.complete_assignments(&stratify_by, &fixed);

    let is_recorded = fixed.len() == dealt.len()
        && fixed
            .iter()
            .zip(&dealt)
            .all(|(fixed, dealt)| fixed.as_ref() == Some(dealt));
    let mut unrecorded_plan = None;
    if !is_recorded
        && dealt
            .iter()
            .any(|assignment| *assignment != Assignment::default())
        || recorded_plan.is_none() && study.rank_matching.is_some()
    {
        let subjects = study.members.iter().map(|member| member.subject.clone());
        unrecorded_plan = Some(AssignmentPlan {
            stratify_by: stratify_by.clone(),
            groups: study.groups.keys().cloned().collect(),
            assignments: subjects.zip(dealt.iter().cloned()).collect(),
        });
    }

    let mut assignments: Vec<Assignment> = Vec::new();
    for ((member, mut assignment), history) in study.members.iter().zip(dealt).zip(histories) {
        // The subject that it replaces may have been matched by rank, or assigned before an edit.
        if let Some(replaced_index) = member.replaced_member_index
            && member.master_index.is_none()
        {
            assignment = assignments[replaced_index].clone();
        }
        if let Some(group) = member.group.as_ref().or(history.find_group(&study.name)) {
            assignment.group = Some(group.clone());
        }
        let last_session = history.sessions.iter().rfind(|session| {
            session.started_as_subject.is_none() && session.is_in_study(&study.name)
        });
        if let Some(study_metadata) = last_session.and_then(|session| session.header.study.as_ref())
        {
            assignment
                .levels
                .extend(study_metadata.level_indices.clone());
        }
        assignments.push(assignment);
    }
    MemberAssignments {
        assignments,
        stratify_by,
        has_begun,
        unrecorded_plan,
    }
}

fn has_begun_study(study: &Study, history: HistoryView) -> bool {
    history
        .iter_enrolment_records()
        .any(|record| record.terms.study == study.name && record.terms.phase.is_some())
        || history
            .sessions
            .iter()
            .rev()
            .any(|session| session.is_in_study(&study.name))
}

fn find_latest_plan<'h>(
    study: &Study,
    histories: &[HistoryView<'h>],
) -> Option<&'h AssignmentPlan> {
    let mut latest = None;
    for record in histories.iter().flat_map(|history| history.records) {
        if let crate::Event::Enrol(enrolment) = &record.event
            && enrolment.terms.study == study.name
            && let Some(plan) = &enrolment.plan
            && latest.is_none_or(|(time, _)| record.at >= time)
        {
            latest = Some((record.at, plan));
        }
    }
    latest.map(|(_, plan)| plan)
}
