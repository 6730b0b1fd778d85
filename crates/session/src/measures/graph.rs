//! Formulas whose names have been resolved, as a directed acyclic graph.
//!
//! A named measure is one node, however many formulas refer to it.

use super::dimension::MeasureDimension;
use super::quantity::BuiltinQuantity;
use super::series::EventSeries;
use operant_protocol::Formula;

/// The index of a node in its graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct NodeId(pub usize);

/// The meaning of one name in a formula.
pub(super) enum ResolvedOperand {
    /// A value for the whole session, which may be missing.
    Constant(Option<f64>),
    /// A column of the trial table, on the trial that is `lag` trials earlier.
    Column {
        /// The column's index, or `None` in a session that has no trials.
        index: Option<usize>,
        lag: usize,
    },
    /// A trial's number, counted through all of its subject's sessions in the phase.
    PhaseTrial,
    Measure(NodeId),
    WindowedMeasure(WindowedMeasure),
    /// A quantity that the summary has, under this name, for the whole session.
    Total(&'static str, BuiltinQuantity),
    Quantity(BuiltinQuantity),
}

/// A named measure that is taken in a window around each of some events.
pub(super) struct WindowedMeasure {
    pub measure_node: NodeId,
    pub anchor_events: EventSeries,
    pub start_offset_us: i64,
    pub end_offset_us: i64,
}

/// A formula with a term for each of its names.
pub(super) struct FormulaNode<'s> {
    pub formula: &'s Formula,
    pub terms: Vec<ResolvedOperand>,
    /// Whether the formula names a column, so that its value is a mean over trials.
    pub is_trial_mean: bool,
    pub dimension: MeasureDimension,
}

/// A list of nodes, each of which refers only to earlier ones.
#[derive(Default)]
pub(super) struct FormulaGraph<'s> {
    nodes: Vec<FormulaNode<'s>>,
}

impl<'s> FormulaGraph<'s> {
    /// Adds a node for `formula`, whose names mean `terms`.
    pub(super) fn add_node(&mut self, formula: &'s Formula, terms: Vec<ResolvedOperand>) -> NodeId {
        let is_trial_mean = terms.iter().any(|term| {
            matches!(
                term,
                ResolvedOperand::Column { .. } | ResolvedOperand::PhaseTrial
            )
        });
        let dimension = if is_trial_mean {
            MeasureDimension::Ratio
        } else {
            MeasureDimension::infer(formula, &self.list_dimensions(&terms))
        };
        self.nodes.push(FormulaNode {
            formula,
            terms,
            is_trial_mean,
            dimension,
        });
        NodeId(self.nodes.len() - 1)
    }

    pub(super) fn get_node(&self, id: NodeId) -> &FormulaNode<'s> {
        &self.nodes[id.0]
    }

    pub(super) fn count_nodes(&self) -> usize {
        self.nodes.len()
    }

    /// Returns the dimension of each of `terms`.
    pub(super) fn list_dimensions(&self, terms: &[ResolvedOperand]) -> Vec<MeasureDimension> {
        let mut dimensions = Vec::new();
        for term in terms {
            dimensions.push(match term {
                ResolvedOperand::Constant(value) => MeasureDimension::Constant(*value),
                ResolvedOperand::Measure(id) => self.get_node(*id).dimension,
                ResolvedOperand::Column { .. }
                | ResolvedOperand::PhaseTrial
                | ResolvedOperand::WindowedMeasure(_) => MeasureDimension::Ratio,
                ResolvedOperand::Total(_, quantity) | ResolvedOperand::Quantity(quantity) => {
                    quantity.get_dimension()
                }
            });
        }
        dimensions
    }

    /// Returns whether any node may depend on which trials began in its cell.
    pub(super) fn uses_trials(&self) -> bool {
        let mut terms = self.nodes.iter().flat_map(|node| &node.terms);
        terms.any(|term| {
            matches!(
                term,
                ResolvedOperand::Column { .. }
                    | ResolvedOperand::PhaseTrial
                    | ResolvedOperand::WindowedMeasure(_)
                    | ResolvedOperand::Total(_, BuiltinQuantity::Trials)
            )
        })
    }
}
