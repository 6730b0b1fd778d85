//! Commands that change whether a subject is in a study, and under which version of its file.

use super::CommandContext;
use crate::Event;
use crate::enrolment::{Enrolment, Hold, RecordedEnrolment};
use crate::terms::EnrolmentChange;
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

impl<'s> CommandContext<'s> {
    /// Returns the subject in its study and what it last ran under, if its hold is as `seen`.
    fn require_recorded_enrolment(
        &self,
        seen: Option<Hold>,
    ) -> Result<(&'s Enrolment<'s>, &'s RecordedEnrolment)> {
        let subject = self.subject;
        let enrolment = self.require_enrolment(None)?;
        match (seen, &enrolment.hold) {
            (Some(seen), Some(hold)) => ensure!(
                seen == *hold,
                "that is no longer why {subject} is held: {}",
                hold.describe(subject)
            ),
            (Some(_), None) => ensure!(
                enrolment.list_changes(false).is_empty(),
                "{subject} is no longer held, and its study has other edits than those shown"
            ),
            (None, _) => {}
        }
        let recorded = enrolment.recorded_enrolment.as_ref();
        let recorded = recorded.with_context(|| {
            format!(
                "{subject} has not begun {}, so edits apply by themselves",
                enrolment.study.name
            )
        })?;
        Ok((enrolment, recorded))
    }

    pub(super) fn accept_edits(&mut self, seen: Option<Hold>, reason: String) -> Result<String> {
        let subject = self.subject;
        let (enrolment, recorded) = self.require_recorded_enrolment(seen)?;
        let changes = enrolment.list_changes(false);
        ensure!(
            !changes.is_empty(),
            "no edit to {} changes anything for {subject}",
            enrolment.study.name
        );
        self.stage_record(enrolment.create_edit_acceptance_event(recorded, reason));

        let mut description = format!("{subject} goes on as edited: {}", changes.iter().join("; "));
        if changes.contains(&EnrolmentChange::BlindTreatments) {
            description += ". Its unused codes may have changed, so read the key again";
        }
        Ok(description)
    }

    pub(super) fn enrol_as_new_study(
        &mut self,
        seen: Option<Hold>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        let (enrolment, recorded) = self.require_recorded_enrolment(seen)?;
        let study = &enrolment.study.name;
        ensure!(
            recorded.is_recorded_study_name_missing(),
            "{subject} is in {study} already; `operant repeat` starts a phase again"
        );
        self.stage_record(enrolment.create_new_enrolment_event(reason));
        Ok(format!("{subject} begins {study} afresh"))
    }

    pub(super) fn withdraw_subject(
        &mut self,
        seen_study: Option<&str>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        // If its study is unknown, it is withdrawn from every one.
        if self.current_study.is_none() || self.snapshot.ensure_study_is_readable(subject).is_err()
        {
            ensure!(
                !self.history.view().is_withdrawn_or_dead(None),
                "{subject} has been withdrawn already"
            );
            self.stage_record(Event::Withdraw {
                study: String::new(),
                reason,
            });
            return Ok(format!("{subject} is withdrawn"));
        }
        let enrolment = self.require_enrolment(seen_study)?;
        let study = &enrolment.study.name;
        ensure!(
            !self.history.view().is_withdrawn_or_dead(Some(study)),
            "{subject} has been withdrawn already"
        );
        self.stage_study_identity_record(enrolment);
        // The withdrawal must hold whether the study's new name is accepted or undone.
        if let Some(recorded) = &enrolment.recorded_enrolment
            && recorded.is_recorded_study_name_missing()
        {
            self.stage_record(Event::Withdraw {
                study: recorded.snapshot.study.clone(),
                reason: reason.clone(),
            });
        }
        self.stage_record(Event::Withdraw {
            study: study.clone(),
            reason,
        });

        let mut description = format!("{subject} is withdrawn");
        for other in &self.snapshot.studies.valid {
            if other.name != *study && other.find_member(subject).is_some() {
                description += &format!(
                    "; {} lists it too, so withdraw it again to take it out of that",
                    other.name
                );
            }
        }
        Ok(description)
    }

    pub(super) fn reinstate_subject(&mut self, reason: String) -> Result<String> {
        let subject = self.subject;
        let history = self.history.view();
        if let Some(date) = history.find_death_date() {
            bail!(
                "{subject} died on {date}. If that is a mistake, find it with `operant records`, and `operant undo` it"
            );
        }
        let studies = &self.snapshot.studies.valid;
        let is_withdrawn = history.is_withdrawn_or_dead(None)
            || studies
                .iter()
                .any(|study| history.is_withdrawn_or_dead(Some(&study.name)));
        ensure!(is_withdrawn, "{subject} has not been withdrawn");
        self.stage_record(Event::Reinstate { reason });
        Ok(format!("{subject} is reinstated"))
    }
}
