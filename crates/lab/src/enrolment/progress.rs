//! Works out one subject's status from its sessions and records.

use super::criteria::CriterionEvaluator;
use super::{
    EnrolmentStatus, Hold, NextSession, UnmetCriterion, YokedPartner, blinding, treatments,
};
use crate::study::{Assignment, Member, Phase, Study, UnmetPolicy};
use crate::{Event, HistoryView, Session, Timestamp};
use chrono::{Days, NaiveDate};
use std::collections::HashSet;

/// A subject's sessions in a study, sorted into its phases.
pub(crate) struct Progress<'s, 'h> {
    pub(super) study: &'s Study,
    member: &'s Member,
    assignment: &'h Assignment,
    pub(super) history: HistoryView<'h>,
    phases: Vec<PhaseProgress<'h>>,
}

/// What a subject has done in one phase since that last began.
#[derive(Clone, Default)]
struct PhaseProgress<'h> {
    sessions: Vec<&'h Session>,
    /// Those of `sessions` that count toward the phase.
    counted: Vec<&'h Session>,
    is_manually_advanced: bool,
}

/// The sessions that a `repeat` set aside.
enum PhaseRestart<'h> {
    Named(HashSet<&'h str>),
    /// Those started up to this time. Release 0.1.0 recorded no names.
    Before(Timestamp),
}

impl PhaseRestart<'_> {
    fn discards_session(&self, session: &Session) -> bool {
        match self {
            Self::Named(names) => names.contains(session.name()),
            Self::Before(time) => session.header.started_at <= *time,
        }
    }
}

impl<'s, 'h> Progress<'s, 'h> {
    pub(crate) fn new(
        study: &'s Study,
        member: &'s Member,
        assignment: &'h Assignment,
        history: HistoryView<'h>,
    ) -> Self {
        let mut phases = vec![PhaseProgress::default(); study.phases.len()];
        let mut restarts = Vec::new();
        for record in history.records {
            match &record.event {
                Event::Repeat {
                    study: name,
                    phase,
                    sessions,
                    ..
                } if *name == study.name => {
                    let Some(index) = study.find_phase_index(phase) else {
                        continue;
                    };
                    phases[index..].fill(PhaseProgress::default());
                    let restart = match sessions {
                        Some(names) => {
                            PhaseRestart::Named(names.iter().map(String::as_str).collect())
                        }
                        None => PhaseRestart::Before(record.at),
                    };
                    restarts.push((index, restart));
                }
                Event::Advance {
                    study: name, phase, ..
                } if *name == study.name => {
                    if let Some(index) = study.find_phase_index(phase) {
                        phases[index].is_manually_advanced = true;
                    }
                }
                _ => {}
            }
        }
        for run in history
            .sessions
            .chunk_by(|first, second| first.phase_key == second.phase_key)
        {
            if !run[0].is_in_study(&study.name) {
                continue;
            }
            let Some(index) = run[0].phase().and_then(|name| study.find_phase_index(name)) else {
                continue;
            };
            let restart = restarts
                .iter()
                .rfind(|(restart_index, _)| *restart_index <= index);
            for session in run {
                if !restart.is_some_and(|(_, restart)| restart.discards_session(session)) {
                    phases[index].sessions.push(session);
                    if counts_in_study(study, session) {
                        phases[index].counted.push(session);
                    }
                }
            }
        }
        Self {
            study,
            member,
            assignment,
            history,
            phases,
        }
    }

    /// Returns the sessions of a phase since it last began, whether or not they count.
    pub(crate) fn get_phase_sessions(&self, phase_index: usize) -> &[&'h Session] {
        &self.phases[phase_index].sessions
    }

    /// Returns the sessions that count toward a phase.
    pub(crate) fn get_counted_sessions(&self, phase_index: usize) -> &[&'h Session] {
        &self.phases[phase_index].counted
    }

    /// Returns whether a person has ended a phase since it last began.
    pub(crate) fn is_manually_advanced(&self, phase_index: usize) -> bool {
        self.phases[phase_index].is_manually_advanced
    }

    /// Returns the last phase that the subject has run in, so that no exclusion sends it back.
    pub(crate) fn find_furthest_phase_index(&self) -> Option<usize> {
        self.phases.iter().rposition(|phase| {
            phase
                .sessions
                .iter()
                .any(|session| session.started_as_subject.is_none())
        })
    }

    /// Returns the evaluator of the criteria that judge the sessions of a phase.
    pub(super) fn create_evaluator(&self, phase_index: usize) -> CriterionEvaluator<'_> {
        CriterionEvaluator::new(
            self.study,
            phase_index,
            self.get_counted_sessions(phase_index),
            self.history,
        )
    }

    pub(super) fn has_met_criterion(&self, phase_index: usize) -> bool {
        let phase = &self.study.phases[phase_index];
        let Some(until) = &phase.until else {
            return false;
        };
        self.get_counted_sessions(phase_index).len() >= phase.min_sessions
            && self.create_evaluator(phase_index).is_met(until)
    }

    /// Returns the criterion of a phase, if its sessions have run out without meeting it.
    pub(crate) fn find_criterion_unmet_at_limit(
        &self,
        phase_index: usize,
    ) -> Option<UnmetCriterion> {
        let phase = self.study.phases[phase_index].select_member_variant(self.member);
        let until = phase.until.as_ref()?;
        let session_count = phase.max_sessions?;
        if self.get_counted_sessions(phase_index).len() < session_count
            || self.has_met_criterion(phase_index)
        {
            return None;
        }
        Some(UnmetCriterion {
            phase: phase.name.clone(),
            session_count,
            criteria: until.list_specs(),
        })
    }

    /// Returns the phase whose sessions a phase's `skip_if` judges. Skipped stages are passed over.
    pub(super) fn find_skip_if_source_phase(&self, phase_index: usize) -> Option<usize> {
        (0..phase_index).rfind(|&index| {
            self.study.phases[index].stage.is_none() || !self.get_counted_sessions(index).is_empty()
        })
    }

    /// Returns the subject's status, and the index of the phase at which that was decided.
    ///
    /// The index is the number of phases if the subject has finished.
    pub(crate) fn compute_status(
        &self,
        master: Option<&YokedPartner<'s>>,
    ) -> (EnrolmentStatus<'s>, usize) {
        let reached = self.find_furthest_phase_index();
        let mut first_index = reached.unwrap_or(0);
        if self.history.is_withdrawn_or_dead(Some(&self.study.name)) {
            return (EnrolmentStatus::Withdrawn, first_index);
        }
        // A master that goes back takes its set with it.
        if let Some(master) = master
            && self
                .study
                .phases
                .get(master.phase_index)
                .is_some_and(|phase| phase.follower_variant.is_some())
        {
            first_index = first_index.min(master.phase_index);
        }

        let mut unmet = None;
        for index in first_index..self.study.phases.len() {
            if self.awaits_group(index) {
                return (EnrolmentStatus::AwaitingGroups, index);
            }
            if self.is_manually_advanced(index) {
                continue;
            }
            let phase = self.study.phases[index].select_member_variant(self.member);
            let status = match master {
                Some(master) if phase.is_follower => master.compute_follower_status(index, phase),
                _ => self.compute_phase_status(index, reached),
            };
            match status {
                Some(EnrolmentStatus::Active(mut next)) => {
                    next.unmet_criterion = next.unmet_criterion.or(unmet);
                    let phase_index = next.phase_index;
                    return (EnrolmentStatus::Active(next), phase_index);
                }
                Some(status) => return (status, index),
                None if phase.unmet_policy == UnmetPolicy::Object => {
                    unmet = unmet.or(self.find_criterion_unmet_at_limit(index))
                }
                None => {}
            }
        }
        (EnrolmentStatus::Finished, self.study.phases.len())
    }

    fn awaits_group(&self, phase_index: usize) -> bool {
        let Some(matching) = &self.study.rank_matching else {
            return false;
        };
        self.assignment.group.is_none()
            && matching.balanced_phase_indices.last() < Some(&phase_index)
    }

    /// Returns the subject's status in a phase, or `None` if it has nothing more to do there.
    fn compute_phase_status(
        &self,
        index: usize,
        reached: Option<usize>,
    ) -> Option<EnrolmentStatus<'s>> {
        let phase = &self.study.phases[index];
        if self.has_met_criterion(index) {
            return None;
        }
        if let Some(next) = self.find_step_back(index) {
            return Some(EnrolmentStatus::Active(next));
        }
        if phase.unmet_policy == UnmetPolicy::Hold
            && let Some(unmet) = self.find_criterion_unmet_at_limit(index)
        {
            return Some(EnrolmentStatus::Held(Hold::CriterionUnmet(unmet)));
        }
        if !phase.includes_group(self.assignment.group.as_ref())
            || Some(index) != reached && self.is_skipped(index)
        {
            return None;
        }

        let counted = self.get_counted_sessions(index);
        let mut next = NextSession {
            counted_session_count: counted.len(),
            ..NextSession::from_phase_start(index, phase)
        };
        if !phase.treatments.is_empty() {
            let treatment = treatments::select_next_treatment(
                phase,
                self.assignment,
                self.get_phase_sessions(index),
                counted,
            )?;
            next.treatment = Some(treatment.name);
            if treatment.needs_washout {
                next.washout_end = treatments::compute_washout_end(self.study, phase, self.history);
            }
        } else if phase
            .max_sessions
            .is_some_and(|max_sessions| counted.len() >= max_sessions)
        {
            return None;
        }
        if counted.is_empty() {
            next.due_date = self.compute_due_date(index, phase);
            next.hides_due_date = next.due_date.is_some()
                && blinding::is_blind(self.study, self.history)
                && self.study.find_group_dependent_delay().is_some();
        }
        Some(EnrolmentStatus::Active(next))
    }

    fn find_step_back(&self, index: usize) -> Option<NextSession<'s>> {
        let back_if = self.study.phases[index].back_if.as_ref()?;
        if !self.create_evaluator(index).is_met(back_if) {
            return None;
        }
        let earlier_index = (0..index).rfind(|&earlier| {
            !self.get_phase_sessions(earlier).is_empty()
                && self.study.phases[earlier].treatments.is_empty()
        })?;
        let phase = self.study.phases[earlier_index].select_member_variant(self.member);
        Some(NextSession {
            step_back_from_phase_index: Some(index),
            ..NextSession::from_phase_start(earlier_index, phase)
        })
    }

    fn is_skipped(&self, index: usize) -> bool {
        let Some(skip_if) = &self.study.phases[index].skip_if else {
            return false;
        };
        self.find_skip_if_source_phase(index)
            .is_some_and(|preceding| self.create_evaluator(preceding).is_met(skip_if))
    }

    fn compute_due_date(&self, index: usize, phase: &Phase) -> Option<NaiveDate> {
        let delay_days = self
            .study
            .compute_delay_days(self.member, self.assignment, phase)?;
        let is_in_phase = |session: &Session, phase_index: usize| {
            session.is_in_study(&self.study.name)
                && session.phase() == Some(&self.study.phases[phase_index].name)
        };
        let last_session =
            self.history
                .sessions
                .iter()
                .rfind(|session| match phase.delay_origin_phase_index {
                    Some(after_index) => is_in_phase(session, after_index),
                    None => !is_in_phase(session, index),
                })?;
        Some(last_session.date() + Days::new(delay_days.into()))
    }
}

/// Returns whether `session` counts toward its phase in `study`.
pub(super) fn counts_in_study(study: &Study, session: &Session) -> bool {
    (session.ended_as_planned || study.counts_interrupted_sessions)
        && (session.exclusion_reason.is_none() || study.counts_excluded_sessions)
}
