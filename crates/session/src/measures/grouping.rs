//! A query's factors and condition, which give each part of a session its key or leave it out.

use super::dimension::MeasureDimension;
use super::evaluate::Evaluator;
use super::factor::{Factor, decode_level};
use super::graph::NodeId;
use super::resolve::{FormulaContext, Resolver};
use super::timeline::EventStamp;
use super::{FactorLevel, SessionLabels};
use operant_board::Micros;
use operant_protocol::Formula;

/// The resolved factors and condition of a query in one session.
pub(super) struct Grouping {
    factors: Vec<Factor>,
    /// The condition, if it differs between trials.
    trial_condition: Option<NodeId>,
    /// Whether the session is scored, has its levels, and meets the condition's constant parts.
    pub is_session_selected: bool,
}

impl Grouping {
    /// Creates a grouping by `factors` that has no condition.
    pub(super) fn new(factors: Vec<Factor>, labels: &SessionLabels) -> Self {
        let lacks_level = factors
            .iter()
            .any(|factor| matches!(factor, Factor::Session(None)));
        Self {
            factors,
            trial_condition: None,
            is_session_selected: labels.is_included_in_analysis && !lacks_level,
        }
    }

    /// Selects the trials, or else the session, for which `condition` holds.
    pub(super) fn apply_filter_condition<'s>(
        &mut self,
        resolver: &mut Resolver<'_, 's>,
        condition: &'s Formula,
    ) {
        let node = resolver.add_formula(condition, FormulaContext::Selector);
        match resolver.graph.get_node(node).dimension {
            MeasureDimension::Constant(value) => self.is_session_selected &= is_true(value),
            _ => self.trial_condition = Some(node),
        }
        // With `treatment != baseline and correct`, a baseline session is left out, and is not a 0.
        for conjunct in condition.conjuncts() {
            let node = resolver.add_formula(conjunct, FormulaContext::Selector);
            if let MeasureDimension::Constant(value) = resolver.graph.get_node(node).dimension {
                self.is_session_selected &= is_true(value);
            }
        }
    }

    /// Returns whether a factor or the condition differs between trials.
    pub(super) fn depends_on_trials(&self) -> bool {
        let mut factors = self.factors.iter();
        self.trial_condition.is_some() || factors.any(|factor| matches!(factor, Factor::Trial(_)))
    }

    pub(super) fn has_variable_factor(&self) -> bool {
        let mut factors = self.factors.iter();
        factors.any(|factor| matches!(factor, Factor::Variable(_)))
    }

    /// Returns the session's start and each point at which a variable changed, in order.
    pub(super) fn list_variable_period_starts(&self) -> Vec<EventStamp> {
        let mut starts = vec![EventStamp::default()];
        for factor in &self.factors {
            if let Factor::Variable(history) = factor {
                starts.extend(history.iter_value_start_stamps());
            }
        }
        starts.sort_by_key(|start| start.time);
        starts.dedup_by_key(|start| start.time);
        starts
    }

    /// Returns the session's level of each factor, or `None` for one that varies within it.
    pub(super) fn list_session_levels(&self) -> Vec<Option<FactorLevel>> {
        let mut levels = Vec::new();
        for factor in &self.factors {
            levels.push(match factor {
                Factor::Session(level) => level.clone(),
                Factor::Trial(_) | Factor::Variable(_) => None,
            });
        }
        levels
    }

    /// Returns the key of the whole session, or `None` if a factor varies within it.
    pub(super) fn get_session_group_key(&self) -> Option<Vec<FactorLevel>> {
        self.list_session_levels().into_iter().collect()
    }

    /// Returns the key at `time` in the trial table's `row`, or `None` if that is left out.
    pub(super) fn find_group_key(
        &self,
        evaluator: &Evaluator,
        row: Option<usize>,
        time: Micros,
    ) -> Option<Vec<FactorLevel>> {
        if let Some(condition) = self.trial_condition
            && !is_true(evaluator.get_row_value(condition, row?))
        {
            return None;
        }
        let mut key = Vec::new();
        for factor in &self.factors {
            key.push(match factor {
                Factor::Session(level) => level.clone()?,
                Factor::Variable(history) => history.get_level(time)?.clone(),
                Factor::Trial(node) => {
                    decode_level(evaluator.record, evaluator.get_row_value(*node, row?)?)
                }
            });
        }
        Some(key)
    }
}

fn is_true(value: Option<f64>) -> bool {
    value.is_some_and(|value| value != 0.0)
}
