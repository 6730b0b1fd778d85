//! Evaluates the nodes of a graph in a cell or on a trial. Each node is evaluated once in each.

use super::NumericTrialTable;
use super::cell::SessionSlice;
use super::graph::{FormulaGraph, FormulaNode, NodeId, ResolvedOperand, WindowedMeasure};
use super::record::LazySessionData;
use super::window::{EventIndexSet, PeriEventWindows};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;

/// The value of a node in a cell.
#[derive(Clone, Copy, Debug)]
pub(super) struct WeightedValue {
    pub value: f64,
    /// The number of trials that `value` is the mean of, or else 1.
    pub trial_count_weight: f64,
}

/// A cell, with the results of the nodes that have been evaluated in it.
struct CellResultCache<'c> {
    cell: SessionSlice<'c>,
    results: Vec<OnceCell<Option<WeightedValue>>>,
}

/// An evaluator of one session's graph.
pub(super) struct Evaluator<'e, 's> {
    pub record: &'e LazySessionData<'s>,
    pub graph: &'e FormulaGraph<'s>,
    /// For each node, its value on each row of the trial table. A missing value is NaN.
    row_values_by_node: Vec<OnceCell<Vec<f64>>>,
    /// The values of windowed measures, by the events around which they were taken.
    windowed_measure_cache: RefCell<HashMap<(NodeId, EventIndexSet), Option<f64>>>,
}

impl<'e, 's> Evaluator<'e, 's> {
    pub(super) fn new(record: &'e LazySessionData<'s>, graph: &'e FormulaGraph<'s>) -> Self {
        Self {
            record,
            graph,
            row_values_by_node: vec![OnceCell::new(); graph.count_nodes()],
            windowed_measure_cache: RefCell::default(),
        }
    }

    /// Returns the estimate of each of `nodes` in `cell`, or `None` for one that is missing.
    pub(super) fn evaluate_nodes(
        &self,
        nodes: &[NodeId],
        cell: &SessionSlice,
    ) -> Vec<Option<WeightedValue>> {
        let scope = self.create_result_cache(*cell);
        let mut estimates = Vec::with_capacity(nodes.len());
        for &node in nodes {
            estimates.push(self.evaluate_node(node, &scope));
        }
        self.windowed_measure_cache.borrow_mut().clear();
        estimates
    }

    /// Returns the value of `node` on `row`, which may be the code of a word.
    ///
    /// Returns `None` if it is missing, as it is if one of its columns is empty on that row.
    pub(super) fn get_row_value(&self, node: NodeId, row: usize) -> Option<f64> {
        let values = self.row_values_by_node[node.0].get_or_init(|| self.compute_row_values(node));
        nan_to_none(*values.get(row)?)
    }

    fn create_result_cache<'c>(&self, cell: SessionSlice<'c>) -> CellResultCache<'c> {
        CellResultCache {
            cell,
            results: vec![OnceCell::new(); self.graph.count_nodes()],
        }
    }

    fn evaluate_node(&self, id: NodeId, scope: &CellResultCache) -> Option<WeightedValue> {
        *scope.results[id.0].get_or_init(|| self.compute_weighted_value(id, scope))
    }

    fn compute_weighted_value(&self, id: NodeId, scope: &CellResultCache) -> Option<WeightedValue> {
        let node = self.graph.get_node(id);
        if node.is_trial_mean {
            return self.compute_trial_mean(id, &scope.cell);
        }
        // A measure's name alone keeps the measure's weight.
        if let [ResolvedOperand::Measure(measure)] = node.terms[..]
            && node.formula.is_single_name()
        {
            return self.evaluate_node(measure, scope);
        }
        let mut operands = Vec::with_capacity(node.terms.len());
        for term in &node.terms {
            operands.push(self.evaluate_term(term, scope));
        }
        let value = node.formula.compute_value(|index| operands[index])?;
        Some(WeightedValue {
            value,
            trial_count_weight: 1.0,
        })
    }

    fn compute_trial_mean(&self, node: NodeId, cell: &SessionSlice) -> Option<WeightedValue> {
        let mut sum = 0.0;
        let mut count = 0.0;
        for &row in cell.list_trial_rows(self.record).iter() {
            if let Some(value) = self.get_row_value(node, row)
                && !NumericTrialTable::is_word_code(value)
            {
                sum += value;
                count += 1.0;
            }
        }
        if count == 0.0 {
            return None;
        }
        Some(WeightedValue {
            value: sum / count,
            trial_count_weight: count,
        })
    }

    fn evaluate_term(&self, term: &ResolvedOperand, scope: &CellResultCache) -> Option<f64> {
        match term {
            ResolvedOperand::Constant(value) => *value,
            ResolvedOperand::Column { .. } | ResolvedOperand::PhaseTrial => None,
            ResolvedOperand::Measure(node) => Some(self.evaluate_node(*node, scope)?.value),
            ResolvedOperand::WindowedMeasure(measure) => {
                self.evaluate_windowed(measure, &scope.cell)
            }
            ResolvedOperand::Total(name, _) if matches!(scope.cell, SessionSlice::Session) => {
                super::compute_counter_or_total(self.record.session?.summary, name)
            }
            ResolvedOperand::Total(_, quantity) | ResolvedOperand::Quantity(quantity) => {
                quantity.evaluate(self.record, &scope.cell)
            }
        }
    }

    /// Evaluates `measure` in its windows around the events that are in `cell`.
    fn evaluate_windowed(&self, measure: &WindowedMeasure, cell: &SessionSlice) -> Option<f64> {
        let selection = cell.select_events(self.record, &measure.anchor_events);
        let key = (measure.measure_node, selection);
        if let Some(&value) = self.windowed_measure_cache.borrow().get(&key) {
            return value;
        }
        let windows = self.create_windows(measure, &key.1);
        if windows.is_empty(self.record) {
            return None;
        }
        let estimate = self.evaluate_node(
            measure.measure_node,
            &self.create_result_cache(SessionSlice::Windows(windows)),
        );
        let value = estimate.map(|estimate| estimate.value);
        self.windowed_measure_cache.borrow_mut().insert(key, value);
        value
    }

    /// Returns the windows of `measure` around those of its events that are in `selection`.
    pub(super) fn create_windows<'a>(
        &'a self,
        measure: &'a WindowedMeasure,
        selection: &'a EventIndexSet,
    ) -> PeriEventWindows<'a> {
        PeriEventWindows {
            events: measure.anchor_events.get_stamps(self.record),
            selection,
            start_offset_us: measure.start_offset_us,
            end_offset_us: measure.end_offset_us,
        }
    }

    fn compute_row_values(&self, id: NodeId) -> Vec<f64> {
        let node = self.graph.get_node(id);
        let mut operands = vec![None; node.terms.len()];
        let mut values = Vec::new();
        for row in 0..self.record.count_rows() {
            let value = self.compute_row_value(node, row, &mut operands);
            values.push(value.unwrap_or(f64::NAN));
        }
        values
    }

    /// Evaluates `node` on `row`. `operands` is a buffer with an element for each term.
    fn compute_row_value(
        &self,
        node: &FormulaNode,
        row: usize,
        operands: &mut [Option<f64>],
    ) -> Option<f64> {
        for (term, operand) in node.terms.iter().zip(operands.iter_mut()) {
            *operand = match term {
                ResolvedOperand::Constant(value) => *value,
                ResolvedOperand::Column { index, lag } => {
                    let column = &self.record.get_trial_table().values_by_column[(*index)?];
                    Some(nan_to_none(*column.get(row.checked_sub(*lag)?)?)?)
                }
                ResolvedOperand::PhaseTrial => {
                    let earlier_count = self.record.session?.earlier_phase_trial_count;
                    let trial_row = self.record.find_trial_row(row)?;
                    Some(f64::from(earlier_count) + trial_row as f64 + 1.0)
                }
                ResolvedOperand::Measure(measure) => self.get_row_value(*measure, row),
                _ => {
                    self.evaluate_term(term, &self.create_result_cache(SessionSlice::Rows(&[row])))
                }
            };
        }
        node.formula.compute_value(|index| operands[index])
    }
}

/// Returns `value`, or `None` if it is NaN.
fn nan_to_none(value: f64) -> Option<f64> {
    if value.is_nan() {
        return None;
    }
    Some(value)
}
