//! A subject's part of its study, recorded by value so that no edit can change it unnoticed.
//!
//! The study file is a plan. Where it disagrees with a subject's recorded snapshot, the subject is
//! held until a person undoes the edit or accepts it.

mod changes;
mod identity;

pub(crate) use changes::{ComparisonMode, list_changes};
pub use changes::{EnrolmentChange, TreatmentSchedule};
pub(crate) use identity::{Identity, PhaseIdentity, Renames, StudyMapping};

use crate::study::{
    Assignment, Criteria, CriterionSpec, Member, Phase, Study, Values, format_criteria,
};
use indexmap::IndexMap;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A subject's part of its study, as the study file had it at one moment.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct EnrolmentSnapshot {
    pub study: String,
    pub chamber: Option<String>,
    pub group: Option<String>,
    /// All of the study's groups and phases, by which a renamed one is told from a new one.
    pub groups: Vec<Identity>,
    pub phases: Vec<PhaseIdentity>,
    /// The number of phases that the subject has begun or passed.
    pub begun_count: usize,
    /// The values that hold for the subject in every phase.
    pub subject_values: IndexMap<String, String>,
    /// The last phase begun; `None` if a decision was recorded before the first session.
    pub phase: Option<PhaseSnapshot>,
    /// Whether this was decoded from a released record, which has fewer values.
    #[serde(skip)]
    pub is_released: bool,
}

/// What a subject runs in one phase.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct PhaseSnapshot {
    /// The stem of the protocol's file name.
    pub protocol: String,
    pub master: Option<SubjectId>,
    /// Each parameter's value, or its values for successive sessions if they differ.
    pub parameters: Values,
    /// Every group's parameters, so that an edit to a blind study holds all groups alike.
    pub by_group: Vec<Values>,
    pub baseline_sessions: usize,
    pub washout_days: u16,
    pub ending: PhaseEnding,
}

/// The conditions on which a phase ends.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct PhaseEnding {
    pub(crate) follows_master: bool,
    pub(crate) max_sessions: Option<usize>,
    /// The fewest sessions before `until` can be met, if that is more than one.
    pub(crate) min_sessions: Option<usize>,
    pub(crate) until: Vec<CriterionSpec>,
    pub(crate) back_if: Vec<CriterionSpec>,
}

impl EnrolmentSnapshot {
    /// Copies from `study` the part of `member`, who has begun `begun_count` phases.
    pub(crate) fn capture(
        study: &Study,
        member: &Member,
        assignment: &Assignment,
        begun_count: usize,
    ) -> Self {
        let mut snapshot = Self::capture_identities(study);
        if begun_count > 0 {
            snapshot.chamber = member.chamber.clone();
            snapshot.group = assignment.group.clone();
            snapshot.begun_count = begun_count;
            snapshot.subject_values = study.list_subject_values(member, assignment);
            let phase = study.phases[begun_count - 1].select_member_variant(member);
            snapshot.phase = Some(PhaseSnapshot::capture(study, member, assignment, phase));
        }
        snapshot
    }

    /// Copies from `study` only what identifies it, its groups, its phases and its treatments.
    pub(crate) fn capture_identities(study: &Study) -> Self {
        Self {
            study: study.name.clone(),
            groups: identity::list_group_identities(study),
            phases: identity::list_phase_identities(study),
            ..Self::default()
        }
    }

    /// Returns a snapshot that knows nothing of `study` but its name.
    pub(crate) fn from_study_name(study: &str) -> Self {
        Self {
            study: study.into(),
            ..Self::default()
        }
    }

    pub(crate) fn list_phase_names(&self) -> Vec<String> {
        self.phases
            .iter()
            .map(|phase| phase.identity.name.clone())
            .collect()
    }

    pub(crate) fn list_group_names(&self) -> Vec<String> {
        self.groups.iter().map(|group| group.name.clone()).collect()
    }
}

impl PhaseSnapshot {
    fn capture(study: &Study, member: &Member, assignment: &Assignment, phase: &Phase) -> Self {
        let mut parameters = Values::new();
        for session_index in 0..=phase.parameter_cycle_length() {
            for setting in study.compute_settings(member, assignment, phase, session_index, None) {
                parameters
                    .entry(setting.name)
                    .or_default()
                    .push(setting.value);
            }
        }
        for values in parameters.values_mut() {
            if values.iter().all(|value| *value == values[0]) {
                values.truncate(1);
            }
        }
        Self {
            protocol: phase.protocol.file_stem(),
            master: member
                .master_index
                .map(|index| study.members[index].subject.clone()),
            parameters,
            by_group: phase.by_group.values().cloned().collect(),
            baseline_sessions: phase.treatments.baseline_sessions,
            washout_days: phase.treatments.washout_days,
            ending: PhaseEnding::capture(phase),
        }
    }
}

impl PhaseEnding {
    fn capture(phase: &Phase) -> Self {
        if phase.is_follower {
            return Self {
                follows_master: true,
                ..Self::default()
            };
        }
        Self {
            follows_master: false,
            max_sessions: phase.max_sessions,
            min_sessions: Some(phase.min_sessions).filter(|&count| count > 1),
            until: phase
                .until
                .as_ref()
                .map(Criteria::list_specs)
                .unwrap_or_default(),
            back_if: phase
                .back_if
                .as_ref()
                .map(Criteria::list_specs)
                .unwrap_or_default(),
        }
    }
}

impl fmt::Display for PhaseEnding {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.follows_master {
            return formatter.write_str("when its master's does");
        }
        let mut clauses = Vec::new();
        match self.max_sessions {
            Some(1) => clauses.push("after 1 session".into()),
            Some(count) => clauses.push(format!("after {count} sessions")),
            None => {}
        }
        if !self.until.is_empty() {
            let mut clause = format!("once {}", format_criteria(&self.until));
            if let Some(count) = self.min_sessions {
                clause += &format!(", from session {count}");
            }
            clauses.push(clause);
        }
        if !self.back_if.is_empty() {
            clauses.push(format!(
                "with a step back once {}",
                format_criteria(&self.back_if)
            ));
        }
        formatter.write_str(&clauses.join(" or "))
    }
}
