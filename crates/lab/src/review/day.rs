//! The result of reviewing a day.

use super::subject_day::SubjectDay;
use super::{Flag, SubjectReviewRow};
use crate::Session;
use crate::enrolment::EnrolmentStatus;
use chrono::NaiveDate;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_session::log::SubjectId;
use serde::Serialize;

/// The review of one day.
#[derive(Clone, Debug, Serialize)]
pub struct DayReview {
    /// The date under review.
    pub date: NaiveDate,
    /// The flags, with the most serious first.
    pub attention: Vec<Flag>,
    /// The phases that subjects began or finished on the date.
    pub phase_changes: Vec<PhaseChange>,
    /// The row of each subject, sorted by study.
    pub subjects: Vec<SubjectReviewRow>,
    /// The errors in study files, whose weights and timetables could not be checked.
    pub faults: Vec<String>,
    /// The problems of the lab as a whole.
    pub problems: Vec<String>,
    #[serde(rename = "no_second_copy")]
    pub(super) lacks_backup: bool,
    /// The subjects with too few comparable sessions for their responding to be judged.
    pub(super) no_baseline: Vec<SubjectId>,
}

/// The start or end of a phase for one subject.
#[derive(Clone, Debug, Serialize)]
pub struct PhaseChange {
    subject: SubjectId,
    detail: String,
}

impl DayReview {
    /// Returns a sentence for each caveat: too few sessions for a baseline, or no backup.
    pub fn list_caveats(&self) -> Vec<String> {
        let mut caveats = Vec::new();
        if !self.no_baseline.is_empty() {
            let subjects = self.no_baseline.iter().join(", ");
            caveats.push(format!(
                "Too few earlier sessions to judge the responding of {subjects}."
            ));
        }
        if self.lacks_backup {
            caveats.push(
                "These data have no second copy: set storage.second_copy in the rack file.".into(),
            );
        }
        caveats
    }

    /// Formats the date as a heading, such as `Monday 4 January 2027`.
    pub fn format_title(&self) -> String {
        self.date.format("%A %-d %B %Y").to_string()
    }

    /// Formats the numbers of sessions and of subjects that need attention as one line.
    pub fn format_headline(&self) -> String {
        let session_count: usize = self.subjects.iter().map(|row| row.sessions.len()).sum();
        let plural_suffix = if session_count == 1 { "" } else { "s" };
        let flagged_count = self
            .attention
            .iter()
            .unique_by(|flag| &flag.subject)
            .count();
        let attention = match flagged_count {
            0 if self.faults.is_empty() && self.problems.is_empty() => "Nothing needs".to_owned(),
            0 => "The lab needs".to_owned(),
            1 => "1 subject needs".to_owned(),
            count => format!("{count} subjects need"),
        };
        format!("{session_count} session{plural_suffix}. {attention} attention.")
    }

    /// Returns the description of each phase change, with the subjects that it applies to.
    pub fn group_phase_changes(&self) -> IndexMap<&str, Vec<&SubjectId>> {
        let mut groups: IndexMap<&str, Vec<&SubjectId>> = IndexMap::new();
        for change in &self.phase_changes {
            groups
                .entry(change.detail.as_str())
                .or_default()
                .push(&change.subject);
        }
        groups
    }
}

/// Returns the phase that the subject began on the date, and then the one that it ended.
pub(super) fn list_phase_changes(day: &SubjectDay) -> Vec<PhaseChange> {
    let Some(phase) = day.get_day_sessions().iter().rev().find_map(Session::phase) else {
        return Vec::new();
    };
    let mut changes = Vec::new();
    let previous_phase = day
        .get_earlier_sessions()
        .iter()
        .rev()
        .find_map(Session::phase);
    if previous_phase != Some(phase) {
        changes.push(PhaseChange {
            subject: day.subject.clone(),
            detail: format!("Began {phase}"),
        });
    }
    if let Some(status) = day.get_status()
        && let Some(detail) = describe_phase_end(phase, status)
    {
        changes.push(PhaseChange {
            subject: day.subject.clone(),
            detail,
        });
    }
    changes
}

/// Describes what follows `phase`, or returns `None` if `status` does not leave it.
fn describe_phase_end(phase: &str, status: &EnrolmentStatus) -> Option<String> {
    match status {
        EnrolmentStatus::Active(next) if next.step_back_from_phase_index.is_some() => {
            Some(format!("Goes back from {phase} to {}", next.phase.name))
        }
        EnrolmentStatus::Active(next) if next.phase.name != phase => {
            let due = match next.get_visible_due_date() {
                Some(date) => format!("on {date}"),
                None => "next".to_owned(),
            };
            Some(format!(
                "Finished {phase}; {} is due {due}",
                next.phase.name
            ))
        }
        EnrolmentStatus::AwaitingGroups => {
            Some(format!("Finished {phase}; groups are to be formed"))
        }
        EnrolmentStatus::Finished => Some("Finished the study".into()),
        EnrolmentStatus::Active(_) | EnrolmentStatus::Held(_) | EnrolmentStatus::Withdrawn => None,
    }
}
