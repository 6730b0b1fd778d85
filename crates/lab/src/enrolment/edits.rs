//! Compares a study file with what a subject last ran under, and makes the records that update that.

use super::{AssignmentPlan, Enrolment, EnrolmentStatus, NextSession, StudyState};
use crate::records::EnrolmentRecord;
use crate::study::{Assignment, Criteria, Study, format_criteria};
use crate::terms::{
    ComparisonMode, EnrolmentChange, EnrolmentSnapshot, StudyMapping, list_changes,
};
use crate::{Event, History, LabSnapshot};
use std::sync::Arc;

/// What a subject last ran under, and how its names correspond to those in the study file.
pub(crate) struct RecordedEnrolment {
    pub snapshot: EnrolmentSnapshot,
    pub mapping: StudyMapping,
}

impl RecordedEnrolment {
    /// Returns whether no file has the recorded study's name, so that this study may be another.
    pub(crate) fn is_recorded_study_name_missing(&self) -> bool {
        self.mapping.renames.recorded_study != self.mapping.renames.study
    }
}

/// Gives each member's history the names that one study file has.
pub(super) struct EditResolver<'s> {
    snapshot: &'s LabSnapshot,
    /// The names and identities in the file, which are the same for every member.
    identities: EnrolmentSnapshot,
}

impl<'s> EditResolver<'s> {
    pub(super) fn new(snapshot: &'s LabSnapshot, study: &Study) -> Self {
        Self {
            snapshot,
            identities: EnrolmentSnapshot::capture_identities(study),
        }
    }

    /// Returns `history` as it would be if any edit were accepted, and what it had recorded.
    pub(super) fn apply_pending_renames(
        &self,
        mut history: Arc<History>,
    ) -> (Arc<History>, Option<RecordedEnrolment>) {
        let Some(recorded) = self.find_recorded_snapshot(&history) else {
            return (history, None);
        };
        let mapping = StudyMapping::compute(&recorded, &self.identities);
        if !mapping.renames.is_empty() {
            let record_count = history.records.len();
            let through = history.find_latest_start();
            Arc::make_mut(&mut history).apply_renames(&mapping.renames, record_count, through);
        }
        (
            history,
            Some(RecordedEnrolment {
                snapshot: recorded,
                mapping,
            }),
        )
    }

    /// Returns the subject's snapshot if it is of this study, or of one that no file has.
    fn find_recorded_snapshot(&self, history: &History) -> Option<EnrolmentSnapshot> {
        let is_missing = |study: &str| self.snapshot.studies.find_study(study).is_none();
        if let Some(recorded) = history.view().find_latest_enrolment_snapshot() {
            let applies = recorded.study == self.identities.study || is_missing(&recorded.study);
            return applies.then(|| recorded.clone());
        }
        if !history.sessions.is_empty() {
            return None;
        }
        // A released decision about a subject that had not begun has only its study's name.
        history
            .records
            .iter()
            .rev()
            .find_map(|record| match &record.event {
                Event::Withdraw { study, .. } | Event::Advance { study, .. }
                    if !study.is_empty() && is_missing(study) =>
                {
                    Some(EnrolmentSnapshot::from_study_name(study))
                }
                _ => None,
            })
    }
}

impl Enrolment<'_> {
    /// Returns what the study file has for the phase that the recorded snapshot is about.
    fn capture_current_terms(&self, recorded: &RecordedEnrolment) -> EnrolmentSnapshot {
        let begun_count = recorded.mapping.begun_phase_count;
        // Rank matching has given a group to a subject that had none, which is not an edit.
        if recorded.snapshot.group.is_none()
            && self.study.rank_matching.is_some()
            && self.member.group.is_none()
        {
            let ungrouped = Assignment {
                group: None,
                ..self.assignment.clone()
            };
            return EnrolmentSnapshot::capture(self.study, self.member, &ungrouped, begun_count);
        }
        EnrolmentSnapshot::capture(self.study, self.member, &self.assignment, begun_count)
    }

    /// Lists how the study file differs from what the subject last ran under.
    ///
    /// If `is_finished`, only what decides that the subject has finished is compared.
    pub(crate) fn list_changes(&self, is_finished: bool) -> Vec<EnrolmentChange> {
        let Some(recorded) = &self.recorded_enrolment else {
            return Vec::new();
        };
        let mode = ComparisonMode {
            is_finished,
            is_blind: self.is_blind,
        };
        list_changes(
            &recorded.snapshot,
            &self.capture_current_terms(recorded),
            &recorded.mapping.renames,
            mode,
        )
    }

    /// Returns a record of `terms` that also has any renames since the last such record.
    fn create_record(&self, terms: EnrolmentSnapshot) -> EnrolmentRecord {
        let mut attributes = crate::attributes::Attributes::clone(&self.history.attributes);
        attributes.extend(self.member.attributes.clone());
        let mut record = EnrolmentRecord {
            terms,
            reason: None,
            through: None,
            renames: None,
            plan: None,
            attributes,
        };
        if let Some(recorded) = &self.recorded_enrolment
            && !recorded.mapping.renames.is_empty()
        {
            record.renames = Some(recorded.mapping.renames.clone());
            record.through = self.history.find_latest_start();
        }
        record
    }

    /// Returns the record by which a person accepts the edits to the subject's study.
    pub(crate) fn create_edit_acceptance_event(
        &self,
        recorded: &RecordedEnrolment,
        reason: String,
    ) -> Event {
        let record = self.create_record(self.capture_current_terms(recorded));
        Event::Enrol(Box::new(EnrolmentRecord {
            reason: Some(reason),
            ..record
        }))
    }

    /// Returns the record by which the subject begins this study as a new one.
    pub(crate) fn create_new_enrolment_event(&self, reason: String) -> Event {
        let record = self.create_record(EnrolmentSnapshot::capture_identities(self.study));
        Event::Enrol(Box::new(EnrolmentRecord {
            reason: Some(reason),
            renames: None,
            through: None,
            ..record
        }))
    }

    /// Returns the record that must precede a decision which names the study or one of its phases.
    ///
    /// With it, the decision follows any later renaming. There is none if the record is current, or
    /// if an edit has yet to be accepted.
    pub(crate) fn create_identity_record(&self) -> Option<Event> {
        let terms = match &self.recorded_enrolment {
            // Its sessions are from a release that recorded no snapshot.
            None if self
                .compute_progress()
                .find_furthest_phase_index()
                .is_some() =>
            {
                return None;
            }
            None => EnrolmentSnapshot::capture_identities(self.study),
            Some(_) if !self.list_changes(false).is_empty() => return None,
            Some(recorded) => Some(self.capture_current_terms(recorded))
                .filter(|terms| *terms != recorded.snapshot)?,
        };
        Some(Event::Enrol(Box::new(self.create_record(terms))))
    }

    /// Returns the record of the step back that precedes `next`, if there is one.
    pub(crate) fn create_step_back_event(&self, next: &NextSession) -> Option<Event> {
        let failed_phase = &self.study.phases[next.step_back_from_phase_index?];
        let criteria = failed_phase.back_if.as_ref().map(Criteria::list_specs)?;
        Some(Event::Repeat {
            study: self.study.name.clone(),
            phase: next.phase.name.clone(),
            sessions: Some(self.history.list_session_names(&self.study.name)),
            reason: format!("in {}, {}", failed_phase.name, format_criteria(&criteria)),
            automatic: true,
        })
    }

    /// Returns the records to make as the subject's next session starts.
    fn list_start_events(&self, plan: Option<AssignmentPlan>) -> Vec<Event> {
        let EnrolmentStatus::Active(next) = &self.status_ignoring_hold else {
            return Vec::new();
        };
        let terms = EnrolmentSnapshot::capture(
            self.study,
            self.member,
            &self.assignment,
            next.phase_index + 1,
        );
        let record = EnrolmentRecord {
            plan,
            ..self.create_record(terms)
        };
        let is_recorded = record.plan.is_none()
            && record.attributes == *self.history.attributes
            && self
                .recorded_enrolment
                .as_ref()
                .is_some_and(|recorded| recorded.snapshot == record.terms);

        // The enrolment is first, because its renames apply to every record before it.
        let mut events = Vec::new();
        if !is_recorded {
            events.push(Event::Enrol(Box::new(record)));
        }
        events.extend(self.list_unrecorded_verdicts());
        events.extend(self.create_step_back_event(next));
        events
    }
}

impl StudyState<'_> {
    /// Returns the records to make as the member at `member_index` starts its next session.
    ///
    /// The first call includes the study's assignment, if that has not been recorded.
    pub fn take_start_events(&mut self, member_index: usize) -> Vec<Event> {
        self.enrolments[member_index].list_start_events(self.unrecorded_plan.take())
    }
}
