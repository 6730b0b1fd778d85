//! Resolves the names in formulas for one session, and decides between the meanings of a name.

use super::NumericTrialTable;
use super::attribute::{AttributeValue, find_unshadowed_subject_attribute};
use super::builtin::{resolve_dotted_name, resolve_total, resolve_window_event};
use super::dimension::MeasureDimension;
use super::graph::{FormulaGraph, NodeId, ResolvedOperand, WindowedMeasure};
use super::parameter::ParameterValueHistory;
use super::quantity::BuiltinQuantity;
use super::record::LazySessionData;
use super::series::EventSeries;
use operant_protocol::definitions::Measure;
use operant_protocol::formula::PREVIOUS_TRIAL_PREFIX;
use operant_protocol::query::Query;
use operant_protocol::{Formula, WEIGHT_NAME};
use std::collections::HashMap;

/// The use to which a formula will be put.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FormulaContext {
    /// It is a value of the whole session, so a counter comes before anything else of its name.
    WholeSession,
    /// It is a value of a part of the session, in which a counter has no meaning.
    Part,
    /// It is a factor or a condition.
    Selector,
}

/// A builder of the graph of one session's formulas.
pub(super) struct Resolver<'r, 's> {
    pub record: &'r LazySessionData<'s>,
    pub graph: FormulaGraph<'s>,
    /// The names that have no meaning in the session.
    pub unknown_names: Vec<String>,
    /// The node of each named measure that has been resolved, by the measure's index.
    measure_nodes: HashMap<(usize, FormulaContext), NodeId>,
}

impl<'r, 's> Resolver<'r, 's> {
    pub(super) fn new(record: &'r LazySessionData<'s>) -> Self {
        Self {
            record,
            graph: FormulaGraph::default(),
            unknown_names: Vec::new(),
            measure_nodes: HashMap::new(),
        }
    }

    /// Adds `formula` to the graph, with any named measures that it needs.
    pub(super) fn add_formula(&mut self, formula: &'s Formula, context: FormulaContext) -> NodeId {
        self.add_node(formula, usize::MAX, context)
    }

    /// Returns the events that `name` stands for in a window, or else notes that it is unknown.
    pub(super) fn resolve_event(&mut self, name: &str) -> Option<EventSeries> {
        let events = resolve_window_event(self.record, name);
        if events.is_none() {
            self.unknown_names.push(name.into());
        }
        events
    }

    /// Adds `formula`, which may name only the first `measure_limit` of the protocol's measures.
    fn add_node(
        &mut self,
        formula: &'s Formula,
        measure_limit: usize,
        context: FormulaContext,
    ) -> NodeId {
        let mut terms = Vec::new();
        for name in &formula.names {
            terms.push(self.resolve_operand(name, formula, measure_limit, context));
        }
        self.graph.add_node(formula, terms)
    }

    fn resolve_operand(
        &mut self,
        name: &str,
        formula: &Formula,
        measure_limit: usize,
        context: FormulaContext,
    ) -> ResolvedOperand {
        if let Some(attribute) = find_unshadowed_subject_attribute(self.record, name) {
            return ResolvedOperand::Constant(attribute.to_operand(name, formula));
        }
        // Beside a label, as in `treatment == saline`, a name is a word and nothing else.
        let mut matched_names = formula.iter_names_compared_with(name);
        if let Some(label) = matched_names.find_map(|other| self.find_session_label_value(other)) {
            if label != name {
                self.unknown_names.push(name.into());
            }
            return ResolvedOperand::Constant(Some(NumericTrialTable::hash_word_to_code(name)));
        }
        if let Some(term) = self.resolve_name(name, measure_limit, context) {
            return term;
        }
        self.unknown_names.push(name.into());
        // The name may be a word that never occurred in this session.
        let mut matched_names = formula.iter_names_compared_with(name);
        if !name.contains('.') && matched_names.any(|other| self.is_column_or_attribute(other)) {
            return ResolvedOperand::Constant(Some(NumericTrialTable::hash_word_to_code(name)));
        }
        ResolvedOperand::Constant(None)
    }

    /// Returns the meaning of `name` that has the highest precedence, if it has any.
    fn resolve_name(
        &mut self,
        name: &str,
        measure_limit: usize,
        context: FormulaContext,
    ) -> Option<ResolvedOperand> {
        let record = self.record;
        let Some(run) = record.session else {
            return self.resolve_table_name(name, context);
        };
        if run.is_blinded_or_excluded(name.strip_prefix(PREVIOUS_TRIAL_PREFIX).unwrap_or(name)) {
            return Some(ResolvedOperand::Constant(None));
        }
        if let Some((index, _, measure)) = run.definitions.measures.get_full(name)
            && index < measure_limit
        {
            return Some(self.resolve_measure(index, measure, context));
        }
        if context == FormulaContext::WholeSession
            && let Some(counter) = run.summary.counters.get(name)
        {
            return Some(ResolvedOperand::Constant(counter.as_f64()));
        }
        if let Some(column) = self.resolve_column(name) {
            return Some(column);
        }
        if let Some(total) = resolve_total(record, name) {
            return Some(total);
        }
        if let Some(term) = resolve_dotted_name(record, name) {
            return Some(term);
        }
        if let Some(parameter) = ParameterValueHistory::find(record, name)
            && parameter.is_numeric()
        {
            return Some(ResolvedOperand::Constant(parameter.to_operand()));
        }
        if let Some(code) = record.get_trial_table().find_word_code(name) {
            return Some(ResolvedOperand::Constant(Some(code)));
        }
        if let Some(label) = self.find_session_label_value(name) {
            return Some(ResolvedOperand::Constant(Some(
                NumericTrialTable::hash_word_to_code(label),
            )));
        }
        if name == WEIGHT_NAME && !run.has_param_or_counter(name) {
            return Some(ResolvedOperand::Constant(run.weight_g));
        }
        if name == Query::PHASE_TRIAL && !run.has_param_or_counter(name) {
            return Some(ResolvedOperand::PhaseTrial);
        }
        None
    }

    fn resolve_table_name(&self, name: &str, context: FormulaContext) -> Option<ResolvedOperand> {
        let columns = self.record.get_trial_table();
        // A column such as `treatment` selects a table's sessions, as the label does a lab's.
        if context == FormulaContext::Selector
            && Query::SESSION_FACTORS.contains(&name)
            && let Some(value) = columns.find_uniform_value(name)
        {
            return Some(ResolvedOperand::Constant(Some(value)));
        }
        if let Some(column) = self.resolve_column(name) {
            return Some(column);
        }
        if let Some(code) = columns.find_word_code(name) {
            return Some(ResolvedOperand::Constant(Some(code)));
        }
        if name == "trials" {
            return Some(ResolvedOperand::Quantity(BuiltinQuantity::Trials));
        }
        None
    }

    fn resolve_column(&self, name: &str) -> Option<ResolvedOperand> {
        let (column, lag) = match name.strip_prefix(PREVIOUS_TRIAL_PREFIX) {
            Some(column) => (column, 1),
            None => (name, 0),
        };
        if !self.record.has_column(column) {
            return None;
        }
        let index = self
            .record
            .get_trial_table()
            .values_by_column
            .get_index_of(column);
        Some(ResolvedOperand::Column { index, lag })
    }

    fn resolve_measure(
        &mut self,
        index: usize,
        measure: &'s Measure,
        context: FormulaContext,
    ) -> ResolvedOperand {
        let Some(window) = &measure.window else {
            let node = self.add_measure(index, measure, context);
            return match self.graph.get_node(node).dimension {
                MeasureDimension::Constant(value) => ResolvedOperand::Constant(value),
                _ => ResolvedOperand::Measure(node),
            };
        };
        let Some(events) = self.resolve_event(&window.event) else {
            return ResolvedOperand::Constant(None);
        };
        ResolvedOperand::WindowedMeasure(WindowedMeasure {
            measure_node: self.add_measure(index, measure, FormulaContext::Part),
            anchor_events: events,
            start_offset_us: window.start_us,
            end_offset_us: window.end_us,
        })
    }

    /// Returns the node of the protocol's measure at `index`, adding it if it is not in the graph.
    fn add_measure(
        &mut self,
        index: usize,
        measure: &'s Measure,
        context: FormulaContext,
    ) -> NodeId {
        if let Some(&node) = self.measure_nodes.get(&(index, context)) {
            return node;
        }
        // The protocol's names were validated, though a word may not have occurred in this session.
        let unknown_count = self.unknown_names.len();
        let node = self.add_node(&measure.formula, index, context);
        self.unknown_names.truncate(unknown_count);
        self.measure_nodes.insert((index, context), node);
        node
    }

    /// Returns whether `name` is a column or an attribute, whose values may be words.
    fn is_column_or_attribute(&self, name: &str) -> bool {
        self.record
            .has_column(name.trim_start_matches(PREVIOUS_TRIAL_PREFIX))
            || find_unshadowed_subject_attribute(self.record, name).is_some()
    }

    /// Returns the session's treatment or phase, or an attribute whose value is a word.
    ///
    /// Returns `None` if the protocol has its own use for `name`.
    fn find_session_label_value(&self, name: &str) -> Option<&'s str> {
        if let Some(AttributeValue::Word(word)) =
            find_unshadowed_subject_attribute(self.record, name)
        {
            return Some(word);
        }
        let run = self.record.session?;
        if self.record.has_column(name) || run.has_param_or_counter(name) {
            return None;
        }
        let study_metadata = run.header.study.as_ref()?;
        match name {
            "treatment" => study_metadata.treatment.as_deref(),
            "phase" => Some(&study_metadata.phase),
            _ => None,
        }
    }
}
