//! Who runs on a day, where and on what.

use crate::admission::Objection;
use crate::enrolment::{Enrolment, EnrolmentStatus, Hold, NextSession};
use crate::{LabSnapshot, Session};
use chrono::NaiveDate;
use operant_session::log::SubjectId;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::collections::HashMap;
use std::path::Path;

/// The schedule of every subject in the lab's studies for one date.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct DailySchedule {
    /// The date that the schedule is for.
    pub date: NaiveDate,
    /// One entry for each subject in each study that lists it.
    pub subjects: Vec<ScheduleEntry>,
    /// Why each invalid study cannot be used.
    pub faults: Vec<String>,
    /// What else needs attention, such as a session that cannot be read.
    pub problems: Vec<String>,
}

/// A subject's state in the daily schedule.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ScheduleEntryState {
    /// The subject should run on the date, and has not yet.
    Due,
    /// The subject has a session that is running or armed.
    Running,
    /// The subject has already run on the date.
    Done,
    /// The subject should not run, because of a rest day, a delay, a washout or a yoked partner.
    Rests,
    /// The subject waits for groups to be formed, or for another study to end.
    Waits,
    /// The subject cannot run until a person has acted.
    #[default]
    Held,
    /// The subject has no phase left to run.
    Finished,
    /// The subject has been withdrawn, or has died.
    Withdrawn,
}

/// One subject's entry in the daily schedule, for one study. It has nothing that is blind.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ScheduleEntry {
    /// The animal that the entry describes.
    pub subject: SubjectId,
    /// The name of the study.
    pub study: String,
    /// The subject's group; `None` if it has none or the group is blind.
    pub group: Option<String>,
    /// The chamber that the subject is running in, or else the one assigned to it, if any.
    pub chamber: Option<String>,
    /// The number of the subject's squad, from 1, if it has one.
    pub squad: Option<u16>,
    /// The subject's state on the date.
    pub state: ScheduleEntryState,
    /// The phase of the date's session if it has run, or else of the next.
    pub phase: Option<String>,
    /// The stem of the protocol's file name, for the same session.
    pub protocol: Option<String>,
    /// The treatment of the same session, or its code in a blind study.
    pub treatment: Option<String>,
    /// The subject that the next session is yoked to.
    pub master: Option<SubjectId>,
    /// The next session's number in its phase, from 1.
    #[serde(rename = "session")]
    pub session_number: Option<usize>,
    /// The maximum number of sessions in the next session's phase, if it has a limit.
    #[serde(rename = "sessions")]
    pub max_session_count: Option<usize>,
    /// What the study sets for the next session, as NAME=VALUE.
    pub settings: Vec<String>,
    /// The latest recorded weight, in grams; `None` if the subject has never been weighed.
    pub weight_g: Option<f64>,
    /// The date on which `weight_g` was measured.
    #[serde(rename = "weighed")]
    pub weighing_date: Option<NaiveDate>,
    /// The target weight on the date, rounded to whole grams; `None` if the subject has no target.
    pub target_g: Option<f64>,
    /// Whether `weight_g` is below the minimum at which the subject may run.
    #[serde(rename = "underweight")]
    pub is_underweight: bool,
    /// The explanation of `state`, such as the reason for a hold or the outcome of the session.
    pub remark: Option<String>,
    /// A description of what follows the date's session, if that has run.
    #[serde(rename = "next")]
    pub next_description: Option<String>,
    /// A description of each of the subject's sessions in the study that has an exclusion.
    pub exclusions: Vec<String>,
    /// The reason that the subject is held, if it is.
    pub hold: Option<Hold>,
    /// The objections that a start in the subject's own chamber would meet.
    pub objections: Vec<Objection>,
    /// A description of each objection to a subject that is due, unless another field shows it.
    pub warnings: Vec<String>,
}

impl LabSnapshot {
    /// Returns the schedule of every subject for `date`.
    pub fn compute_daily_schedule(&self, date: NaiveDate) -> DailySchedule {
        DailySchedule {
            date,
            subjects: self.list_schedule_entries(date),
            faults: self.studies.describe_invalid_studies(),
            problems: self.describe_problems(),
        }
    }

    pub(crate) fn list_schedule_entries(&self, date: NaiveDate) -> Vec<ScheduleEntry> {
        let enrolments: Vec<_> = self
            .studies
            .valid
            .par_iter()
            .flat_map(|study| self.resolve_study(study).enrolments)
            .collect();
        let mut current: HashMap<&SubjectId, &Enrolment> = HashMap::new();
        for enrolment in &enrolments {
            let best = current
                .entry(&enrolment.member.subject)
                .or_insert(enrolment);
            if enrolment.compute_current_study_sort_key() < best.compute_current_study_sort_key() {
                *best = enrolment;
            }
        }
        let mut slots: Vec<_> = enrolments
            .par_iter()
            .map(|enrolment| {
                enrolment.create_schedule_entry(current[&enrolment.member.subject], date)
            })
            .collect();

        let mut stranded = Vec::new();
        for subject in self.histories.keys() {
            if !current.contains_key(subject) {
                stranded.extend(self.create_invalid_study_entry(subject));
            }
        }
        stranded.sort_by(|first, second| first.study.cmp(&second.study));
        slots.extend(stranded);

        for slot in &mut slots {
            self.mark_if_running(slot);
        }
        slots
    }

    /// Returns a slot for `subject` if it has begun a study whose file cannot be used.
    fn create_invalid_study_entry(&self, subject: &SubjectId) -> Option<ScheduleEntry> {
        self.studies
            .invalid
            .iter()
            .find(|study| study.may_list_subject(subject))?;
        let history = self.get_history(subject).view();
        let weight = history.find_latest_weight();
        Some(ScheduleEntry {
            subject: subject.clone(),
            study: history.find_last_study()?.clone(),
            chamber: history
                .find_latest_enrolment_snapshot()
                .and_then(|snapshot| snapshot.chamber.clone()),
            state: if history.is_withdrawn_or_dead(None) {
                ScheduleEntryState::Withdrawn
            } else {
                ScheduleEntryState::Held
            },
            weight_g: weight.map(|weight| weight.grams),
            weighing_date: weight.map(|weight| weight.date),
            remark: Some("its study cannot be used".into()),
            ..ScheduleEntry::default()
        })
    }

    fn mark_if_running(&self, slot: &mut ScheduleEntry) {
        let Some(session) = self.activity.find_session(&slot.subject) else {
            return;
        };
        // A held subject's study may have been renamed since its session began.
        if session
            .study
            .as_ref()
            .is_some_and(|study| *study != slot.study)
            && slot.state != ScheduleEntryState::Held
        {
            return;
        }
        slot.state = ScheduleEntryState::Running;
        slot.chamber = Some(session.chamber.clone());
        slot.warnings.clear();
        if session.is_armed {
            slot.remark = Some("armed".into());
        }
    }
}

impl Enrolment<'_> {
    /// Returns the subject's slot. `current` is the subject in the study that it is in.
    fn create_schedule_entry(&self, current: &Enrolment, date: NaiveDate) -> ScheduleEntry {
        let status = self.get_status();
        let session_today = self.find_session_on(date);
        let mut slot = ScheduleEntry {
            subject: self.member.subject.clone(),
            study: self.study.name.clone(),
            group: self.assignment.group.clone().filter(|_| !self.is_blind),
            chamber: self.member.chamber.clone(),
            squad: self.member.squad,
            exclusions: self.describe_exclusions(),
            ..ScheduleEntry::default()
        };
        (slot.state, slot.remark) = self.compute_state_and_remark(&status, session_today, date);
        self.fill_weight(&mut slot, date);
        match (session_today, &status) {
            (Some(session), _) => self.fill_closed_session(&mut slot, session),
            (None, EnrolmentStatus::Active(next)) => self.fill_next_session(&mut slot, next),
            (None, _) => {}
        }
        if slot.state == ScheduleEntryState::Done {
            slot.next_description = Some(self.preview_next().to_string());
        }

        if current.study.name != self.study.name && !self.is_finished_or_withdrawn() {
            slot.state = ScheduleEntryState::Waits;
            slot.remark = Some(format!("until it is done with {}", current.study.name));
        } else if self
            .snapshot
            .ensure_study_is_readable(&slot.subject)
            .is_err()
            && !self.is_finished_or_withdrawn()
        {
            slot.state = ScheduleEntryState::Held;
            slot.remark = Some("it may be in a study that cannot be used".into());
        } else if let EnrolmentStatus::Active(next) = &status {
            self.fill_objections(&mut slot, next, date);
        } else if let EnrolmentStatus::Held(hold) = status {
            slot.hold = Some(hold);
        }
        slot
    }

    fn compute_state_and_remark(
        &self,
        status: &EnrolmentStatus,
        session_today: Option<&Session>,
        date: NaiveDate,
    ) -> (ScheduleEntryState, Option<String>) {
        let next = match (status, session_today) {
            (EnrolmentStatus::Withdrawn, _) => {
                let death_date = self.history.view().find_death_date();
                return (
                    ScheduleEntryState::Withdrawn,
                    death_date.map(|date| format!("died on {date}")),
                );
            }
            (EnrolmentStatus::Held(hold), _) => {
                return (
                    ScheduleEntryState::Held,
                    Some(hold.describe(&self.member.subject)),
                );
            }
            (_, Some(Session { summary, .. })) => {
                return (
                    ScheduleEntryState::Done,
                    Some(format!(
                        "{}, {}",
                        summary.describe_ending(),
                        summary.format_reinforcer_counts()
                    )),
                );
            }
            (EnrolmentStatus::Finished, None) => return (ScheduleEntryState::Finished, None),
            (EnrolmentStatus::AwaitingGroups, None) => {
                return (
                    ScheduleEntryState::Waits,
                    Some("for groups to be formed".into()),
                );
            }
            (EnrolmentStatus::Active(next), None) => next,
        };
        if let Some(rest) = next.find_rest_reason(self.study, date) {
            return (ScheduleEntryState::Rests, Some(rest.to_string()));
        }
        let remark = match next.get_visible_due_date() {
            _ if next.step_back_from_phase_index.is_some() => Some("goes back".into()),
            Some(due_date) if due_date < date => Some(format!("was due on {due_date}")),
            _ => None,
        };
        (ScheduleEntryState::Due, remark)
    }

    fn describe_exclusions(&self) -> Vec<String> {
        let mut exclusions = Vec::new();
        for session in &self.history.sessions {
            if let Some(exclusion) = session.describe_exclusion()
                && session.is_in_study(&self.study.name)
            {
                exclusions.push(format!("{} {exclusion}", session.date()));
            }
        }
        exclusions
    }

    fn fill_weight(&self, slot: &mut ScheduleEntry, date: NaiveDate) {
        let target = self.study.compute_target_weight(self.member, date);
        slot.target_g = target.map(|target| target.grams.round());
        if let Some(weight) = self.history.view().find_latest_weight() {
            slot.weight_g = Some(weight.grams);
            slot.weighing_date = Some(weight.date);
            slot.is_underweight = target.is_some_and(|target| target.is_underweight(weight.grams));
        }
    }

    fn fill_closed_session(&self, slot: &mut ScheduleEntry, session: &Session) {
        slot.phase = session.phase().cloned();
        slot.protocol = Path::new(&session.header.protocol_file)
            .file_stem()
            .map(|stem| stem.to_string_lossy().into());
        slot.treatment = session.treatment().cloned();
        if let Some(blind) = session.get_blinding_mask()
            && session
                .study()
                .is_some_and(|study| !self.history.view().is_unblinded(study))
        {
            slot.treatment = blind.treatment_code.clone();
        }
    }

    fn fill_next_session(&self, slot: &mut ScheduleEntry, next: &NextSession) {
        let study_metadata = self.create_study_metadata(next).into_redacted();
        let hidden_names = study_metadata
            .blinding
            .map(|blind| blind.hidden_parameters)
            .unwrap_or_default();
        for setting in self.compute_settings(next) {
            if !hidden_names.contains(&setting.name) {
                slot.settings
                    .push(format!("{}={}", setting.name, setting.value));
            }
        }
        slot.phase = Some(study_metadata.phase);
        slot.protocol = Some(next.phase.protocol.file_stem());
        slot.treatment = study_metadata.treatment;
        slot.session_number = Some(next.counted_session_count + 1);
        slot.max_session_count = next.phase.max_sessions;
        if let Some(master) = &self.master
            && next.phase.is_follower
        {
            slot.master = Some(master.member.subject.clone());
        }
    }

    fn fill_objections(&self, slot: &mut ScheduleEntry, next: &NextSession, date: NaiveDate) {
        let chamber = self.member.chamber.as_ref();
        slot.objections = self.snapshot.list_study_independent_objections(
            &slot.subject,
            self.history.view(),
            chamber,
            date,
        );
        slot.objections
            .extend(self.list_protocol_independent_objections(chamber, None, date));
        slot.objections
            .extend(self.list_next_session_objections(next, date));
        if slot.state != ScheduleEntryState::Due {
            return;
        }
        for objection in &slot.objections {
            // A squad starts its followers first, and the weight and the problems are shown anyway.
            let is_shown_elsewhere = matches!(
                objection,
                Objection::FollowerNotStarted { .. }
                    | Objection::Underweight { .. }
                    | Objection::BackupHasNewerData { .. }
                    | Objection::ImportUnfinished { .. }
            );
            if !is_shown_elsewhere {
                slot.warnings.push(objection.describe(&slot.subject));
            }
        }
    }
}
