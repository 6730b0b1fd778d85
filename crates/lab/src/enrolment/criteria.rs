//! Evaluates a phase's criteria, and records each verdict with the values that it used.
//!
//! The past is never judged again by a file that people edit. A value that has been recorded stands.
//! Any other is computed from the measures that the session ran with.

use super::{Enrolment, Progress};
use crate::study::{Criteria, Criterion, Study};
use crate::{Event, HistoryView, Session};
use itertools::Itertools;
use operant_protocol::{Formula, MeasureAndFigureDefinitions};
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// The allowance for rounding error when a range is compared with `stable_within`.
const STABILITY_TOLERANCE: f64 = 1e-12;

/// The result of evaluating one of a phase's criteria.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CriterionVerdict {
    /// The name of the study.
    pub study: String,
    /// The name of the phase that has the criterion.
    pub phase: String,
    /// Which of the phase's criteria was evaluated.
    pub criterion: CriterionRole,
    /// Whether the criterion was met.
    pub is_met: bool,
    /// The values that were used, from the latest session back.
    pub values: Vec<MeasuredValue>,
}

/// The key under which a phase has a criterion.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum CriterionRole {
    /// The criterion ends the phase.
    Until,
    /// The criterion sends the subject back.
    BackIf,
    /// The criterion skips the phase.
    SkipIf,
}

/// The value of an expression in one session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct MeasuredValue {
    /// The name of the session.
    pub session: String,
    /// The subject that the session was started as, if it has been corrected.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub run_as: Option<SubjectId>,
    /// The criterion's expression, or a name in it.
    pub expression: String,
    /// The value, which is 1 or 0 for a condition.
    pub value: f64,
}

impl CriterionVerdict {
    pub(crate) fn describe(&self, is_blind: bool) -> String {
        let summary = format!("Met `{}` of {}", self.criterion, self.phase);
        if is_blind {
            return summary;
        }
        let mut by_expression = indexmap::IndexMap::<_, Vec<_>>::new();
        for measured in self.values.iter().rev() {
            by_expression
                .entry(&measured.expression)
                .or_default()
                .push((measured.value * 1e3).round() / 1e3);
        }
        let values = by_expression
            .iter()
            .map(|(expression, values)| format!("{expression}: {}", values.iter().join(", ")));
        format!("{summary} ({})", values.format("; "))
    }
}

/// Evaluates criteria on the sessions that count toward one phase.
pub(super) struct CriterionEvaluator<'a> {
    sessions: &'a [&'a Session],
    history: HistoryView<'a>,
    /// The measures that the phase's protocol has today.
    current_definitions: &'a MeasureAndFigureDefinitions,
}

impl<'a> CriterionEvaluator<'a> {
    pub(super) fn new(
        study: &'a Study,
        phase_index: usize,
        sessions: &'a [&'a Session],
        history: HistoryView<'a>,
    ) -> Self {
        Self {
            sessions,
            history,
            current_definitions: &study.phases[phase_index].protocol.interface.definitions,
        }
    }

    /// Returns whether all of `criteria` hold. Those with one window must hold in the same sessions.
    pub(super) fn is_met(&self, criteria: &Criteria) -> bool {
        group_by_window(criteria)
            .iter()
            .all(|group| self.is_criterion_group_met(group))
    }

    fn is_criterion_group_met(&self, group: &[&Criterion]) -> bool {
        let window = self.select_window(group);
        let mut passes = vec![true; window.len()];
        for criterion in group {
            let values = window
                .iter()
                .map(|session| self.evaluate(&criterion.formula, session))
                .collect_vec();
            for (has_passed, value) in passes.iter_mut().zip(&values) {
                *has_passed &= value.is_some_and(|value| criterion.spec.accepts_value(value));
            }
            if let Some(limit) = criterion.spec.stable_within
                && let Some((lowest, highest)) = values.iter().flatten().minmax().into_option()
                && highest - lowest > limit + STABILITY_TOLERANCE
            {
                return false;
            }
        }
        passes.iter().filter(|&&has_passed| has_passed).count() >= group[0].spec.required_count
    }

    /// Returns the sessions that `group` judges, latest first, without any that lack a measure.
    fn select_window(&self, group: &[&Criterion]) -> Vec<&'a Session> {
        let names = group.iter().flat_map(|criterion| &criterion.formula.names);
        let usable = self
            .sessions
            .iter()
            .rev()
            .filter(|session| names.clone().all(|name| session.includes_measure(name)));
        usable.take(group[0].spec.window_size).copied().collect()
    }

    /// Returns the value of `formula` in `session`: as recorded, or else as the session measured it.
    pub(super) fn evaluate(&self, formula: &Formula, session: &Session) -> Option<f64> {
        if let Some(value) = self.find_recorded_value(formula.text(), session) {
            return Some(value);
        }
        let naming = session.get_naming();
        let is_new_measure = |name: &String| {
            self.current_definitions.measures.contains_key(name)
                && !naming.definitions.measures.contains_key(name)
                && session.get_total(name).is_none()
        };
        if formula.names.iter().any(is_new_measure) {
            session.evaluate_formula(formula, self.current_definitions)
        } else {
            session.evaluate_formula(formula, &naming.definitions)
        }
    }

    fn find_recorded_value(&self, expression: &str, session: &Session) -> Option<f64> {
        // A measure that has been excluded since may be part of the recorded value.
        if !session.excluded_measures.is_empty() {
            return None;
        }
        for record in self.history.records.iter().rev() {
            let Event::Verdict(verdict) = &record.event else {
                continue;
            };
            for measured in &verdict.values {
                if measured.session == session.name()
                    && measured.run_as == session.started_as_subject
                    && measured.expression == expression
                {
                    return Some(measured.value);
                }
            }
        }
        None
    }

    /// Returns the value of each expression of `criteria` in each session that it judges.
    ///
    /// A condition is only 1 or 0, so the value of each name in it is listed too.
    fn list_values(&self, criteria: &Criteria) -> Vec<MeasuredValue> {
        let mut values = Vec::new();
        for group in group_by_window(criteria) {
            let mut formulas = group
                .iter()
                .map(|criterion| criterion.formula.clone())
                .collect_vec();
            for criterion in group
                .iter()
                .filter(|criterion| criterion.formula.is_condition)
            {
                formulas.extend(
                    criterion
                        .formula
                        .names
                        .iter()
                        .filter_map(|name| Formula::parse(name).ok()),
                );
            }
            for session in self
                .select_window(&group)
                .into_iter()
                .filter(|session| session.excluded_measures.is_empty())
            {
                for formula in &formulas {
                    let Some(value) = self.evaluate(formula, session) else {
                        continue;
                    };
                    let measured = MeasuredValue {
                        session: session.name().into(),
                        run_as: session.started_as_subject.clone(),
                        expression: formula.text().into(),
                        value,
                    };
                    if !values.contains(&measured) {
                        values.push(measured);
                    }
                }
            }
        }
        values
    }
}

fn group_by_window(criteria: &Criteria) -> Vec<Vec<&Criterion>> {
    let mut groups = indexmap::IndexMap::<_, Vec<_>>::new();
    for criterion in &criteria.0 {
        groups
            .entry((criterion.spec.required_count, criterion.spec.window_size))
            .or_default()
            .push(criterion);
    }
    groups.into_values().collect()
}

impl Progress<'_, '_> {
    /// Evaluates the criterion that the phase `phase_index` has as `role`, if it has one.
    fn create_verdict(&self, phase_index: usize, role: CriterionRole) -> Option<CriterionVerdict> {
        let phase = &self.study.phases[phase_index];
        let (criteria, judged_index) = match role {
            CriterionRole::Until => (phase.until.as_ref()?, phase_index),
            CriterionRole::BackIf => (phase.back_if.as_ref()?, phase_index),
            CriterionRole::SkipIf => (
                phase.skip_if.as_ref()?,
                self.find_skip_if_source_phase(phase_index)?,
            ),
        };
        let evaluator = self.create_evaluator(judged_index);
        let is_met = match role {
            CriterionRole::Until => self.has_met_criterion(phase_index),
            _ => evaluator.is_met(criteria),
        };
        let values = evaluator.list_values(criteria);
        if values.is_empty() {
            return None;
        }
        Some(CriterionVerdict {
            study: self.study.name.clone(),
            phase: phase.name.clone(),
            criterion: role,
            is_met,
            values,
        })
    }
}

impl Enrolment<'_> {
    /// Returns the record of each verdict that the subject's status rests on, unless it is recorded.
    pub fn list_unrecorded_verdicts(&self) -> Vec<Event> {
        let progress = self.compute_progress();
        let Some(reached) = progress.find_furthest_phase_index() else {
            return Vec::new();
        };
        // A held subject's criteria may be those of an edit that is never accepted.
        if self.hold.is_some()
            || self.study.phases[reached]
                .select_member_variant(self.member)
                .is_follower
        {
            return Vec::new();
        }
        let mut verdicts = vec![
            progress.create_verdict(reached, CriterionRole::Until),
            progress.create_verdict(reached, CriterionRole::BackIf),
        ];
        let (_, status_index) = progress.compute_status(self.master.as_ref());
        for index in reached + 1..self.study.phases.len().min(status_index + 1) {
            verdicts.push(progress.create_verdict(index, CriterionRole::SkipIf));
        }
        let mut events = verdicts
            .into_iter()
            .flatten()
            .map(Event::Verdict)
            .collect_vec();
        events.retain(|event| {
            self.history
                .records
                .iter()
                .rev()
                .all(|record| record.event != *event)
        });
        events
    }
}
