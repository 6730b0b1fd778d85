//! Selects the subjects of a squad, and the order in which they are started.

use super::{Refusal, RefusalCause};
use crate::LabSnapshot;
use crate::today::{ScheduleEntry, ScheduleEntryState};
use anyhow::{Result, bail, ensure};
use chrono::NaiveDate;
use itertools::Itertools;
use operant_session::log::SubjectId;

/// A request to start everyone in a squad who is due.
#[derive(Clone, Debug)]
pub struct SquadRequest {
    /// The squad's number in its study, from 1.
    pub squad: u16,
    /// The study's name, which is needed if several studies may have the squad.
    pub study: Option<String>,
    /// The subjects that were displayed to the client.
    pub seen_subjects: Option<Vec<SubjectId>>,
}

impl LabSnapshot {
    /// Returns the subjects that `request` starts on `date`, in the order in which they must start.
    pub fn list_due_squad_entries(
        &self,
        request: &SquadRequest,
        date: NaiveDate,
    ) -> Result<Vec<ScheduleEntry>> {
        let squad = request.squad;
        let mut due = self.list_schedule_entries(date);
        due.retain(|slot| slot.squad == Some(squad) && slot.state == ScheduleEntryState::Due);
        if let Some(study) = &request.study {
            due.retain(|slot| slot.study.to_lowercase() == study.to_lowercase());
        }
        let faults = self.studies.describe_invalid_studies();
        if due.is_empty() {
            let of_study = request
                .study
                .as_ref()
                .map(|name| format!(" of {name}"))
                .unwrap_or_default();
            // An invalid study has nobody due, so its mistake may be the cause.
            let mut lines = vec![format!(
                "nobody in squad {squad}{of_study} is due; see `operant today`"
            )];
            lines.extend(faults);
            bail!(lines.join("\n"));
        }
        let studies = due
            .iter()
            .map(|slot| slot.study.clone())
            .unique()
            .collect_vec();
        if studies.len() > 1 || request.study.is_none() && !faults.is_empty() {
            bail!(Refusal::new(
                &due[0].subject,
                RefusalCause::AmbiguousSquad {
                    squad,
                    studies,
                    faults
                }
            ));
        }
        let subjects = due.iter().map(|slot| slot.subject.clone()).collect_vec();
        ensure!(
            request
                .seen_subjects
                .as_ref()
                .is_none_or(|seen| *seen == subjects),
            "nobody was started, as those due in squad {squad} are now {}",
            subjects.iter().join(", ")
        );
        // Followers are armed before their masters start. A board that is not connected is waited
        // for, so its turn comes last.
        let is_connected = |slot: &ScheduleEntry| {
            slot.chamber
                .as_ref()
                .is_some_and(|name| self.activity.boards.contains_key(name))
        };
        due.sort_by_key(|slot| [slot.master.is_none(), !is_connected(slot)]);
        Ok(due)
    }
}
