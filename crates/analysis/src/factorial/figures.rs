//! The figures of the choice and latency models: marginal means, with their intervals.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot};
use operant_stats::factorial::{FactorialFit, MarginalMean};
use operant_stats::mixed::PredictorVariable;

/// The width, in levels, over which series are spread so that their bars do not overlap.
const SERIES_DODGE_WIDTH: f64 = 0.4;

/// A variable that may be a figure's horizontal axis, because it is not part of the design.
struct XAxisVariable {
    variable: PredictorVariable,
    /// The variable's name in the figure's title.
    name: &'static str,
    axis_label: &'static str,
}

const AXIS_VARIABLES: [XAxisVariable; 3] = [
    XAxisVariable {
        variable: PredictorVariable::Probability,
        name: "probability",
        axis_label: "Probability of the loss",
    },
    XAxisVariable {
        variable: PredictorVariable::PreviousOutcome,
        name: "previous outcome",
        axis_label: "Previous outcome (pellets)",
    },
    XAxisVariable {
        variable: PredictorVariable::Outcome,
        name: "outcome",
        axis_label: "Outcome (pellets)",
    },
];

/// Renders the marginal means of `fit` against each of [`AXIS_VARIABLES`] that it has.
pub(super) fn render_marginal_means(fit: &FactorialFit, option_name: &str) -> Result<Html> {
    let (measure, y_axis) = if fit.is_latency() {
        (
            "Latency",
            Axis::new("Latency to head entry (s)").with_min_range(0.0, 0.0),
        )
    } else {
        let label = format!("Choices of {option_name} (share)");
        ("Choice", Axis::new(label).with_min_range(0.0, 1.0))
    };
    let mut figures = Vec::new();
    for x_variable in &AXIS_VARIABLES {
        let title = format!("{measure} by {}", x_variable.name);
        if let Some(plot) = plot_means(&fit.means, x_variable, &title, y_axis.clone()) {
            figures.push(render_html_figure(&title, &plot.render_svg()?));
        }
    }
    Ok(html! {
        div.figures { @for plot in &figures { (plot) } }
        @if !figures.is_empty() {
            p.quiet { "Points are the model's marginal means, with 95% intervals." }
        }
    })
}

/// Plots the `means` that fix a level of `x_variable`, or returns `None` if there are none.
///
/// Each combination of the other variables' levels is a series.
fn plot_means(
    means: &[MarginalMean],
    x_variable: &XAxisVariable,
    title: &str,
    y_axis: Axis,
) -> Option<Plot> {
    let mut x_levels = IndexSet::new();
    let mut means_by_series = IndexMap::<String, Vec<_>>::new();
    for mean in means {
        let Some(x_level) = mean.fixed_levels.get(&x_variable.variable) else {
            continue;
        };
        let (level_index, _) = x_levels.insert_full(x_level);
        let series_name = mean
            .fixed_levels
            .iter()
            .filter(|&(&variable, _)| variable != x_variable.variable)
            .map(|(_, level)| level)
            .join(", ");
        means_by_series
            .entry(series_name)
            .or_default()
            .push((level_index, mean));
    }
    if x_levels.is_empty() {
        return None;
    }

    let x_axis = Axis::new_categorical(x_variable.axis_label, x_levels.into_iter().cloned());
    let mut plot = Plot::new(title, x_axis, y_axis);
    let series_count = means_by_series.len() as f64;
    for (series_index, (name, series_means)) in means_by_series.iter().enumerate() {
        let x_offset = SERIES_DODGE_WIDTH * ((series_index as f64 + 0.5) / series_count - 0.5);
        let mut points = Vec::new();
        let mut intervals = Vec::new();
        for &(level_index, mean) in series_means {
            let x = level_index as f64 + x_offset;
            points.push((x, mean.mean));
            intervals.push((x, mean.low, mean.high));
        }
        plot = plot.with_error_bars(name, intervals);
        if x_variable.variable == PredictorVariable::Probability {
            plot = plot.with_line(name, points.iter().copied());
        }
        plot = plot.with_points(name, points);
    }
    Some(plot)
}
