//! The figures of a recovery study, which fits the models to animals with known parameters.

use anyhow::Result;
use operant_plot::{Axis, HeatMap, Plot, render_panels};
use operant_stats::rl::QLearningModel;
use operant_stats::rl::recovery::RecoveryResults;

const PANELS_PER_ROW: usize = 2;

/// Renders an SVG of estimates against true values, with a panel for each parameter of `model`.
pub fn render_parameter_recovery(
    recovery: &RecoveryResults,
    model: QLearningModel,
) -> Result<String> {
    let mut plots = Vec::new();
    for row in recovery.parameters.iter().filter(|row| row.model == model) {
        let title = match row.correlation {
            Some(correlation) => format!("{model}, r = {correlation:.2}"),
            None => model.to_string(),
        };
        let points = &row.true_and_estimated_values;
        let true_values = points.iter().map(|&(true_value, _)| true_value);
        let low = true_values.clone().fold(0.0, f64::min);
        let high = true_values.fold(0.0, f64::max);
        let x_axis = Axis::new(format!("True {}", row.parameter));
        let y_axis = Axis::new(format!("Estimated {}", row.parameter));
        plots.push(
            Plot::new(title, x_axis, y_axis)
                .with_points("", points.iter().copied())
                .with_reference_line([(low, low), (high, high)]),
        );
    }
    render_panels(&plots, PANELS_PER_ROW)
}

/// Renders an SVG of the share of each true model's fitted animals that each model fitted best.
pub fn render_confusion_matrix(recovery: &RecoveryResults) -> Result<String> {
    let mut cells = Vec::new();
    let mut column_labels = Vec::new();
    let mut row_labels = Vec::new();
    for (row_index, row) in recovery.confusion.iter().enumerate() {
        let model_number = row_index + 1;
        column_labels.push(model_number.to_string());
        row_labels.push(format!("{} {model_number}", row.true_model));
        let fitted_count: usize = row.selection_counts.iter().sum();
        for (column_index, &count) in row.selection_counts.iter().enumerate() {
            let share = count as f64 / fitted_count as f64;
            cells.push((column_index as f64, row_index as f64, share));
        }
    }
    let x_axis = Axis::new_categorical("Best model by AIC", column_labels);
    let y_axis = Axis::new_categorical("True model", row_labels);
    let heat_map = HeatMap {
        colour_axis: Axis::new("Share of animals").with_min_range(0.0, 1.0),
        cells,
        decimals: Some(2),
    };
    Plot::new("Model recovery", x_axis, y_axis)
        .with_heat_map(heat_map)
        .render_svg()
}
