//! The figure of the history model: each subject's weights by lag, with the best decay curve.

use crate::figures::format_subject_title;
use anyhow::Result;
use maud::{Html, html};
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot, render_panels};
use operant_stats::history::HistoryFit;
use statrs::statistics::Statistics;

const PANELS_PER_ROW: usize = 4;

/// Renders a panel for each subject of `fit`. All panels have the same vertical axis.
pub(super) fn render_lag_weights(fit: &HistoryFit) -> Result<Html> {
    let best_curve = fit.decay.as_ref().and_then(|decay| decay.find_best_curve());
    let all_weights = fit.weights.iter().flat_map(|subject| &subject.weights);
    let min_weight = Statistics::min(all_weights.clone());
    let max_weight = Statistics::max(all_weights);
    let y_axis = Axis::new("Weight").with_min_range(min_weight.min(0.0), max_weight);

    let mut plots = Vec::new();
    for (subject_index, subject) in fit.weights.iter().enumerate() {
        let mut weight_points = Vec::new();
        let mut curve_points = Vec::new();
        for (&weight, lag) in subject.weights.iter().zip(1_usize..) {
            weight_points.push((lag as f64, weight));
            if let Some(best) = best_curve {
                let parameters = best.subject_parameters[subject_index];
                curve_points.push((lag as f64, best.curve.compute_weight(parameters, lag)));
            }
        }
        let plot_title = format_subject_title(&subject.subject, subject.group.as_ref());
        let plot = Plot::new(
            plot_title,
            Axis::new_integer("Lag (trials)"),
            y_axis.clone(),
        )
        .with_min_size(280, 230)
        .with_reference_line([(1.0, 0.0), (subject.weights.len() as f64, 0.0)])
        .with_line("", curve_points)
        .with_points("", weight_points);
        plots.push(plot);
    }
    Ok(html! {
        (render_html_figure("Outcome history", &render_panels(&plots, PANELS_PER_ROW)?))
        p.quiet {
            "Points are each subject's weights, in log odds for each pellet."
            @if let Some(best) = best_curve { " Lines are its " (best.curve.to_string()) " curve." }
        }
    })
}
