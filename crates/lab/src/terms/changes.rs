//! The differences between a subject's recorded snapshot and its study file.

use super::{EnrolmentSnapshot, Identity, PhaseEnding, PhaseSnapshot, Renames};
use crate::records::released;
use itertools::Itertools;
use serde::{Deserialize, Serialize};
use std::fmt;

/// One way in which a study file differs from what a subject last ran under.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "`Display` says what each variant means")]
pub enum EnrolmentChange {
    StudyName {
        recorded: String,
        current: String,
    },
    PhaseOrder {
        recorded: Vec<String>,
        current: Vec<String>,
    },
    StageName {
        recorded: String,
        current: String,
    },
    TreatmentName {
        recorded: String,
        current: String,
    },
    Ending {
        phase: String,
        recorded: PhaseEnding,
        current: PhaseEnding,
    },
    Chamber {
        recorded: Option<String>,
        current: Option<String>,
    },
    Group {
        recorded: Option<String>,
        current: Option<String>,
    },
    Protocol {
        recorded: String,
        current: String,
    },
    Master {
        recorded: Option<String>,
        current: Option<String>,
    },
    /// An empty list means that the parameter is not set.
    Parameter {
        name: String,
        recorded: Vec<String>,
        current: Vec<String>,
    },
    Treatments {
        recorded: TreatmentSchedule,
        current: TreatmentSchedule,
    },
    /// A group or a parameter would change in a blind study, where even its name could be a clue.
    BlindSettings,
    /// The treatments would change in a blind study.
    BlindTreatments,
}

/// A phase's treatments, and what lies between them.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreatmentSchedule {
    treatments: Vec<Identity>,
    baseline_sessions: usize,
    washout_days: u16,
}

/// What a comparison includes and reveals.
#[derive(Clone, Copy)]
pub(crate) struct ComparisonMode {
    /// Whether the subject has finished, so that only what decides that matters.
    pub is_finished: bool,
    pub is_blind: bool,
}

/// Lists the differences between `recorded` and `current`, whose names correspond by `renames`.
pub(crate) fn list_changes(
    recorded: &EnrolmentSnapshot,
    current: &EnrolmentSnapshot,
    renames: &Renames,
    mode: ComparisonMode,
) -> Vec<EnrolmentChange> {
    let mut changes = Vec::new();
    if recorded.study != current.study {
        changes.push(EnrolmentChange::StudyName {
            recorded: recorded.study.clone(),
            current: current.study.clone(),
        });
    }
    let (Some(recorded_phase), Some(current_phase)) = (&recorded.phase, &current.phase) else {
        return changes;
    };
    compare_begun_phases(recorded, current, renames, &mut changes);
    if recorded_phase.ending != current_phase.ending {
        changes.push(EnrolmentChange::Ending {
            phase: current.phases[current.begun_count - 1]
                .identity
                .name
                .clone(),
            recorded: recorded_phase.ending.clone(),
            current: current_phase.ending.clone(),
        });
    }
    if !mode.is_finished {
        compare_assignment(recorded, current, &mut changes);
        compare_protocols(recorded_phase, current_phase, &mut changes);
        compare_parameters(recorded, current, &mut changes);
        let recorded_schedule = TreatmentSchedule::new(recorded, recorded_phase);
        let current_schedule = TreatmentSchedule::new(current, current_phase);
        if !recorded_schedule.is_equivalent(&current_schedule) {
            changes.push(EnrolmentChange::Treatments {
                recorded: recorded_schedule,
                current: current_schedule,
            });
        }
    }
    if !mode.is_blind {
        return changes;
    }
    // If only the edited group were held, the list of held subjects would reveal it.
    if !mode.is_finished && are_groups_edited(recorded, current, recorded_phase, current_phase) {
        changes.push(EnrolmentChange::BlindSettings);
    }
    redact_changes(changes)
}

fn compare_begun_phases(
    recorded: &EnrolmentSnapshot,
    current: &EnrolmentSnapshot,
    renames: &Renames,
    changes: &mut Vec<EnrolmentChange>,
) {
    let mut recorded_names = recorded.list_phase_names();
    recorded_names.truncate(recorded.begun_count);
    let mut current_names = current.list_phase_names();
    current_names.truncate(current.begun_count);

    for phase in recorded.phases.iter().take(recorded.begun_count) {
        let name = &phase.identity.name;
        if phase.identity.ladder.is_some()
            && let Some(new_name) = renames.phases.get(name)
        {
            changes.push(EnrolmentChange::StageName {
                recorded: name.clone(),
                current: new_name.clone(),
            });
        }
        for (old_name, new_name) in renames.treatments.get(name).into_iter().flatten() {
            changes.push(EnrolmentChange::TreatmentName {
                recorded: old_name.clone(),
                current: new_name.clone(),
            });
        }
    }
    if recorded_names != current_names {
        changes.push(EnrolmentChange::PhaseOrder {
            recorded: recorded_names,
            current: current_names,
        });
    }
}

fn compare_assignment(
    recorded: &EnrolmentSnapshot,
    current: &EnrolmentSnapshot,
    changes: &mut Vec<EnrolmentChange>,
) {
    if recorded.chamber != current.chamber {
        changes.push(EnrolmentChange::Chamber {
            recorded: recorded.chamber.clone(),
            current: current.chamber.clone(),
        });
    }
    if recorded.group != current.group {
        changes.push(EnrolmentChange::Group {
            recorded: recorded.group.clone(),
            current: current.group.clone(),
        });
    }
}

fn compare_protocols(
    recorded: &PhaseSnapshot,
    current: &PhaseSnapshot,
    changes: &mut Vec<EnrolmentChange>,
) {
    if recorded.protocol != current.protocol {
        changes.push(EnrolmentChange::Protocol {
            recorded: recorded.protocol.clone(),
            current: current.protocol.clone(),
        });
    }
    if recorded.master != current.master {
        changes.push(EnrolmentChange::Master {
            recorded: recorded.master.as_ref().map(ToString::to_string),
            current: current.master.as_ref().map(ToString::to_string),
        });
    }
}

/// Compares each value that was recorded, and each that the current phase sets.
fn compare_parameters(
    recorded: &EnrolmentSnapshot,
    current: &EnrolmentSnapshot,
    changes: &mut Vec<EnrolmentChange>,
) {
    let phase_names = recorded
        .phase
        .iter()
        .chain(&current.phase)
        .flat_map(|phase| phase.parameters.keys());
    for name in recorded.subject_values.keys().chain(phase_names).unique() {
        let recorded_values = list_values(recorded, name);
        let current_values = list_values(current, name);
        if recorded_values != current_values {
            changes.push(EnrolmentChange::Parameter {
                name: name.clone(),
                recorded: recorded_values.to_vec(),
                current: current_values.to_vec(),
            });
        }
    }
}

fn list_values<'s>(snapshot: &'s EnrolmentSnapshot, name: &str) -> &'s [String] {
    if let Some(phase) = &snapshot.phase
        && let Some(values) = phase.parameters.get(name)
    {
        return values;
    }
    snapshot
        .subject_values
        .get(name)
        .map_or(&[], std::slice::from_ref)
}

fn are_groups_edited(
    recorded: &EnrolmentSnapshot,
    current: &EnrolmentSnapshot,
    recorded_phase: &PhaseSnapshot,
    current_phase: &PhaseSnapshot,
) -> bool {
    if recorded.is_released || recorded.group.is_none() {
        return false;
    }
    recorded
        .groups
        .iter()
        .any(|group| !current.groups.contains(group))
        || recorded_phase
            .by_group
            .iter()
            .any(|values| !current_phase.by_group.contains(values))
        || recorded_phase.by_group.len() != current_phase.by_group.len()
}

fn redact_changes(changes: Vec<EnrolmentChange>) -> Vec<EnrolmentChange> {
    let mut redacted = Vec::new();
    let mut changes_settings = false;
    let mut changes_treatments = false;
    for change in changes {
        match change {
            EnrolmentChange::Group { .. }
            | EnrolmentChange::Parameter { .. }
            | EnrolmentChange::BlindSettings => changes_settings = true,
            EnrolmentChange::Treatments { .. } | EnrolmentChange::TreatmentName { .. } => {
                changes_treatments = true
            }
            other => redacted.push(other),
        }
    }
    if changes_settings {
        redacted.push(EnrolmentChange::BlindSettings);
    }
    if changes_treatments {
        redacted.push(EnrolmentChange::BlindTreatments);
    }
    redacted
}

impl TreatmentSchedule {
    fn new(snapshot: &EnrolmentSnapshot, phase: &PhaseSnapshot) -> Self {
        let identity = snapshot.phases.get(snapshot.begun_count.saturating_sub(1));
        Self {
            treatments: identity
                .map(|phase| phase.treatments.clone())
                .unwrap_or_default(),
            baseline_sessions: phase.baseline_sessions,
            washout_days: phase.washout_days,
        }
    }

    fn is_equivalent(&self, other: &Self) -> bool {
        self.baseline_sessions == other.baseline_sessions
            && self.washout_days == other.washout_days
            && (self.treatments == other.treatments
                || released::has_same_legacy_encoding(&self.treatments, &other.treatments))
    }
}

impl fmt::Display for TreatmentSchedule {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        if self.treatments.is_empty() {
            return formatter.write_str("none");
        }
        for treatment in &self.treatments {
            formatter.write_str(&treatment.name)?;
            for (name, values) in treatment.values.iter().flatten() {
                write!(formatter, " {name}={}", values.join(","))?;
            }
            formatter.write_str(", ")?;
        }
        write!(
            formatter,
            "with baseline_sessions={} and washout_days={}",
            self.baseline_sessions, self.washout_days
        )
    }
}

/// Writes that `field` was `recorded` and would be `current`. An empty list means "not set".
fn write_difference(
    formatter: &mut fmt::Formatter,
    field: &str,
    recorded: &[String],
    current: &[String],
) -> fmt::Result {
    match recorded {
        [] => write!(formatter, "{field} was not set")?,
        values => write!(formatter, "{field} was {}", values.join(", "))?,
    }
    match current {
        [] => write!(formatter, ", and would no longer be set"),
        values => write!(formatter, ", and would be {}", values.join(", ")),
    }
}

impl fmt::Display for EnrolmentChange {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::StudyName { recorded, current } => write!(
                formatter,
                "the study's name was {recorded}, and would be {current}"
            ),
            Self::PhaseOrder { recorded, current } => write!(
                formatter,
                "the order of its phases was {}, and would be {}",
                recorded.join(" then "),
                current.join(" then ")
            ),
            Self::StageName { recorded, current } => {
                write!(formatter, "stage {recorded} would be called {current}")
            }
            Self::TreatmentName { recorded, current } => {
                write!(formatter, "treatment {recorded} would be called {current}")
            }
            Self::Ending {
                phase,
                recorded,
                current,
            } => write!(
                formatter,
                "the end of {phase} was {recorded}, and would be {current}"
            ),
            Self::Chamber { recorded, current } => write_difference(
                formatter,
                "its chamber",
                recorded.as_slice(),
                current.as_slice(),
            ),
            Self::Group { recorded, current } => write_difference(
                formatter,
                "its group",
                recorded.as_slice(),
                current.as_slice(),
            ),
            Self::Protocol { recorded, current } => write!(
                formatter,
                "its protocol was {recorded}, and would be {current}"
            ),
            Self::Master { recorded, current } => write_difference(
                formatter,
                "its master",
                recorded.as_slice(),
                current.as_slice(),
            ),
            Self::Parameter {
                name,
                recorded,
                current,
            } => write_difference(formatter, name, recorded, current),
            Self::Treatments { recorded, current } => write!(
                formatter,
                "its treatments were {recorded}, and would be {current}"
            ),
            Self::BlindSettings => formatter.write_str("the settings would change"),
            Self::BlindTreatments => formatter.write_str("the treatments would change"),
        }
    }
}
