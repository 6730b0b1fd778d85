//! Commands that end a phase, or start one again.
//!
//! A phase that is not named is the one that `today` shows. Where that may not be what the person
//! means, the command is refused, because a guess would change an animal's history.

use super::CommandContext;
use crate::Event;
use crate::enrolment::{Enrolment, EnrolmentStatus, Hold};
use anyhow::{Context, Result, bail, ensure};
use itertools::Itertools;

impl<'s> CommandContext<'s> {
    pub(super) fn repeat_phase(
        &mut self,
        seen_study: Option<&str>,
        phase: Option<&str>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        let enrolment = self.require_enrolment_without_pending_renames(seen_study)?;
        let study = enrolment.study;
        let phase_index = self.resolve_phase(enrolment, phase)?;
        let phase = study.phases[phase_index].name.clone();

        let progress = enrolment.compute_progress();
        let running_phase = enrolment
            .history
            .find_running_session()
            .and_then(|open| open.header.study.as_ref());
        let is_begun = |index: usize| {
            !progress.get_phase_sessions(index).is_empty()
                || progress.is_manually_advanced(index)
                || running_phase.is_some_and(|metadata| metadata.phase == study.phases[index].name)
        };
        ensure!(
            (phase_index..study.phases.len()).any(is_begun),
            "{subject} has nothing of {phase} to repeat"
        );

        self.stage_study_identity_record(enrolment);
        let mut description = format!("{subject} starts {phase} again");
        if running_phase.is_some() {
            description += ", and its present session will not count";
        }
        let sessions = Some(enrolment.history.list_session_names(&study.name));
        self.stage_record(Event::Repeat {
            study: study.name.clone(),
            phase,
            sessions,
            reason,
            automatic: false,
        });
        Ok(description)
    }

    pub(super) fn advance_phase(
        &mut self,
        seen_study: Option<&str>,
        phase: Option<&str>,
        reason: String,
    ) -> Result<String> {
        let subject = self.subject;
        let enrolment = self.require_enrolment_without_pending_renames(seen_study)?;
        let study = enrolment.study;
        let phase_index = self.resolve_phase(enrolment, phase)?;
        let phase = study.phases[phase_index].name.clone();

        let (status, current_index) = enrolment
            .compute_progress()
            .compute_status(enrolment.master.as_ref());
        let mut step_back = None;
        match &status {
            EnrolmentStatus::Withdrawn => bail!("{subject} has been withdrawn from {}", study.name),
            EnrolmentStatus::Active(next)
                if next.step_back_from_phase_index == Some(phase_index) => {}
            EnrolmentStatus::Active(next)
                if next
                    .unmet_criterion
                    .as_ref()
                    .is_some_and(|unmet| unmet.phase == phase)
                    && !next.phase.is_follower => {}
            _ if phase_index < current_index => {
                bail!(
                    "{subject} is done with {phase} already; next: {}",
                    enrolment.preview_next()
                )
            }
            EnrolmentStatus::Active(next) if phase_index == current_index => {
                step_back = enrolment.create_step_back_event(next)
            }
            EnrolmentStatus::Held(_) if phase_index == current_index => {}
            _ => bail!(
                "{subject} has not reached {phase}; next: {}",
                enrolment.preview_next()
            ),
        }
        self.stage_study_identity_record(enrolment);
        self.transaction.extend(subject, step_back);
        self.stage_record(Event::Advance {
            study: study.name.clone(),
            phase: phase.clone(),
            reason,
        });
        Ok(format!("{subject} is done with {phase}"))
    }

    /// Returns the subject in its study, unless it is held by an edit that renames anything.
    ///
    /// A record would then have a name that means nothing, or another phase, if the edit is undone.
    fn require_enrolment_without_pending_renames(
        &self,
        seen_study: Option<&str>,
    ) -> Result<&'s Enrolment<'s>> {
        let enrolment = self.require_enrolment(seen_study)?;
        if let Some(recorded) = &enrolment.recorded_enrolment
            && !recorded.mapping.renames.is_empty()
        {
            let changes = enrolment.list_changes(false);
            ensure!(
                changes.is_empty(),
                "the study has been edited: {}. Undo that, or `operant accept {} --reason ...`, first",
                changes.iter().join("; "),
                shell_words::quote(self.subject)
            );
        }
        Ok(enrolment)
    }

    /// Returns the index of the phase called `name`, or else of the one that `today` shows.
    fn resolve_phase(&self, enrolment: &Enrolment, name: Option<&str>) -> Result<usize> {
        let study = enrolment.study;
        let advice = format!(
            "name one of {}'s phases: {}",
            self.subject,
            study.phases.iter().map(|phase| &phase.name).join(", ")
        );
        if let Some(name) = name {
            return study.find_phase_index(name).context(advice);
        }
        let last_session = enrolment
            .history
            .sessions
            .iter()
            .rfind(|session| session.is_in_study(&study.name));
        let last_index = last_session.and_then(|session| study.find_phase_index(session.phase()?));
        if last_session.is_some_and(|session| session.date() == self.today) {
            return last_index.context(advice);
        }
        // Someone else may have made the same decision from another screen.
        let records = &enrolment.history.records;
        if records.iter().any(|record| {
            matches!(record.event, Event::Advance { .. }) && record.at.date_naive() == self.today
        }) {
            bail!("it has been advanced today already, so {advice}");
        }
        match &enrolment.status_ignoring_hold {
            EnrolmentStatus::Active(next) => Ok(next.phase_index),
            EnrolmentStatus::Held(Hold::CriterionUnmet(unmet)) => {
                study.find_phase_index(&unmet.phase).context(advice)
            }
            EnrolmentStatus::Held(_) => last_index.context(advice),
            _ => bail!(advice),
        }
    }
}
