//! The values on single trials or events of which a value is the mean.

use super::FactorLevel;
use super::cell::SessionSlice;
use super::dimension::find_operand_and_coefficient;
use super::evaluate::Evaluator;
use super::graph::{NodeId, ResolvedOperand};
use super::latency::list_latencies;
use super::quantity::BuiltinQuantity;
use super::window::{EventIndexSet, PeriEventWindows};

/// Returns the values of which `id` is the mean in `cell`. There are none if it is not a mean.
pub(super) fn list_averaged_values(
    evaluator: &Evaluator,
    id: NodeId,
    cell: &SessionSlice,
) -> Vec<FactorLevel> {
    let node = evaluator.graph.get_node(id);
    if node.is_trial_mean {
        return list_per_trial_values(evaluator, id, cell);
    }
    if let SessionSlice::Windows(windows) = cell
        && node.dimension.grows_with_observation_time()
    {
        return list_per_window_values(evaluator, id, windows);
    }
    // A multiple of a mean, such as `100 * accuracy`, is the mean of the multiples.
    let dimensions = evaluator.graph.list_dimensions(&node.terms);
    let Some((index, factor)) = find_operand_and_coefficient(node.formula, &dimensions) else {
        return Vec::new();
    };
    let mut items = list_operand_averaged_values(evaluator, &node.terms[index], cell);
    for item in &mut items {
        if item.word.is_none() {
            *item = FactorLevel::from_number(item.numeric_sort_key * factor);
        }
    }
    items
}

fn list_operand_averaged_values(
    evaluator: &Evaluator,
    term: &ResolvedOperand,
    cell: &SessionSlice,
) -> Vec<FactorLevel> {
    match term {
        ResolvedOperand::Measure(node) => list_averaged_values(evaluator, *node, cell),
        ResolvedOperand::WindowedMeasure(measure) => {
            let selection = cell.select_events(evaluator.record, &measure.anchor_events);
            let windows = evaluator.create_windows(measure, &selection);
            list_averaged_values(
                evaluator,
                measure.measure_node,
                &SessionSlice::Windows(windows),
            )
        }
        ResolvedOperand::Quantity(BuiltinQuantity::Latency(responses)) => {
            let latencies = list_latencies(evaluator.record, cell, responses);
            latencies
                .into_iter()
                .map(FactorLevel::from_number)
                .collect()
        }
        _ => Vec::new(),
    }
}

fn list_per_trial_values(
    evaluator: &Evaluator,
    node: NodeId,
    cell: &SessionSlice,
) -> Vec<FactorLevel> {
    let columns = evaluator.record.get_trial_table();
    let mut items = Vec::new();
    for &row in cell.list_trial_rows(evaluator.record).iter() {
        if let Some(value) = evaluator.get_row_value(node, row) {
            items.push(columns.decode_level(value));
        }
    }
    items
}

fn list_per_window_values(
    evaluator: &Evaluator,
    node: NodeId,
    windows: &PeriEventWindows,
) -> Vec<FactorLevel> {
    let mut items = Vec::new();
    for index in windows.selection.iter() {
        let mut selection = EventIndexSet::default();
        selection.push(index..index + 1);
        let window = SessionSlice::Windows(PeriEventWindows {
            selection: &selection,
            ..*windows
        });
        if let Some(estimate) = evaluator.evaluate_nodes(&[node], &window)[0] {
            items.push(FactorLevel::from_number(estimate.value));
        }
    }
    items
}
