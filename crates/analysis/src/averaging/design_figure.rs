//! The figure of `operant design`, which compares the lengths of training and reversal phases.

use anyhow::Result;
use operant_plot::{Axis, HeatMap, Plot, render_panels};
use operant_stats::averaging::design::{DesignPrediction, DesignPredictions};

const PANELS_PER_ROW: usize = 2;
const INDIFFERENCE_PREFERENCE: f64 = 0.5;
/// The rise in preference that the colour scale of a recovery map covers at least.
const MIN_RECOVERY_SCALE: f64 = 0.1;

/// Renders an SVG of the best design's daily preference, with heat maps of every design's reversal
/// and of its recovery at each delay.
pub fn render_design_figure(predictions: &DesignPredictions) -> Result<String> {
    let mut plots = vec![plot_best_design(predictions)];
    let reversal_scale = Axis::new("Fall in preference");
    plots.push(plot_heat_map(
        predictions,
        "Reversal",
        reversal_scale,
        |design| design.preference_decrease,
    ));
    for (index, test) in predictions.best.tests.iter().enumerate() {
        let title = format!("Recovery at a {}-day delay", test.delay_days);
        let scale = Axis::new("Rise in preference").with_min_range(0.0, MIN_RECOVERY_SCALE);
        plots.push(plot_heat_map(predictions, &title, scale, |design| {
            design.tests[index].recovery
        }));
    }
    render_panels(&plots, PANELS_PER_ROW)
}

fn plot_best_design(predictions: &DesignPredictions) -> Plot {
    let best = &predictions.best;
    let preferences = &predictions.best_daily_preferences;
    let last_training_day = f64::from(best.phase_1_days + best.phase_2_days);
    let daily_points = (1..).map(f64::from).zip(preferences.iter().copied());
    let test_points = best.tests.iter().map(|test| {
        (
            last_training_day + f64::from(test.delay_days),
            test.preference,
        )
    });

    let title = format!(
        "{}: {} days, then {} reversed",
        predictions.model, best.phase_1_days, best.phase_2_days
    );
    let y_axis = Axis::new("Preference for A (share of responses)").with_min_range(0.0, 1.0);
    Plot::new(title, Axis::new_integer("Day"), y_axis)
        .with_reference_line([
            (1.0, INDIFFERENCE_PREFERENCE),
            (preferences.len() as f64, INDIFFERENCE_PREFERENCE),
        ])
        .with_phase_line(f64::from(best.phase_1_days) + 0.5, "")
        .with_phase_line(last_training_day + 0.5, "no sessions")
        .with_line("predicted", daily_points)
        .with_points("tests", test_points)
}

/// Plots `get_value` of each design against the lengths of its two phases.
fn plot_heat_map(
    predictions: &DesignPredictions,
    title: &str,
    scale: Axis,
    get_value: impl Fn(&DesignPrediction) -> f64,
) -> Plot {
    let cells = predictions
        .designs
        .iter()
        .map(|design| {
            (
                design.phase_1_days.into(),
                design.phase_2_days.into(),
                get_value(design),
            )
        })
        .collect();
    let x_axis = Axis::new_integer("Phase 1 (days)");
    let y_axis = Axis::new_integer("Phase 2 (days)");
    Plot::new(title, x_axis, y_axis).with_heat_map(HeatMap {
        colour_axis: scale,
        cells,
        decimals: None,
    })
}
