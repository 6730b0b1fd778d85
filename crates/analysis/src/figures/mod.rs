//! Plots and table cells that several models' sections of a page share.

mod group_course;
mod parameters;
mod shares;

pub(crate) use group_course::{draw_daily_means, render_group_time_courses};
pub(crate) use parameters::render_parameter_plots;
pub(crate) use shares::{
    SessionChoiceShare, create_share_by_day_axes, list_observed_points, list_predicted_points,
};

use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::render_escaped_text;
use operant_stats::Estimate;
use std::fmt::Display;

/// The header of a table that compares models across a cohort.
pub(crate) const MODEL_COMPARISON_HEADER: [&str; 3] = ["Model", "Mean AIC", "Best for (subjects)"];
/// The note under a table that has cells from [`render_estimates_cell`].
pub(crate) const FLAGGED_ESTIMATE_NOTE: &str =
    "Estimates have 95% intervals. † marks one that is on a bound or not identified.";

/// The magnitude from which [`render_number_cell`] uses scientific notation.
const SCIENTIFIC_NOTATION_THRESHOLD: f64 = 1e5;

/// Formats the title of one subject's plot.
pub(crate) fn format_subject_title(subject: &str, group: Option<&String>) -> String {
    match group {
        Some(group) => format!("{subject} ({group})"),
        None => subject.into(),
    }
}

/// Formats `estimates` as one table cell, each with its interval and a mark if it is flagged.
pub(crate) fn render_estimates_cell(estimates: &[Estimate]) -> Html {
    render_escaped_text(estimates.iter().map(format_estimate).join("; "))
}

fn format_estimate(estimate: &Estimate) -> String {
    let value = crate::text::format_statistic(estimate.value);
    let low = crate::text::format_statistic(estimate.low);
    let high = crate::text::format_statistic(estimate.high);
    let mark = if estimate.flag.is_some() { "†" } else { "" };
    format!("{} {value} [{low}, {high}]{mark}", estimate.name)
}

/// Formats a model's `name` as a table cell, which is emphasised if `is_best`.
pub(crate) fn render_model_name_cell(name: impl Display, is_best: bool) -> Html {
    let name = name.to_string();
    html! { @if is_best { strong { (name) " (best)" } } @else { (name) } }
}

/// Formats `value` as a table cell with `decimals` decimal places. The cell is empty for `None`.
pub(crate) fn render_number_cell(value: Option<f64>, decimals: usize) -> Html {
    match value {
        Some(value) if value.abs() < SCIENTIFIC_NOTATION_THRESHOLD => {
            render_escaped_text(format!("{value:.decimals$}"))
        }
        Some(value) => render_escaped_text(format!("{value:.1e}")),
        None => render_escaped_text(""),
    }
}

/// Formats the range of the non-zero `counts` of subjects, as in `n = 5` or `n = 4 to 6`.
pub(crate) fn format_sample_sizes(counts: impl Iterator<Item = usize>) -> String {
    match counts.filter(|&count| count > 0).minmax().into_option() {
        Some((min, max)) if min < max => format!("n = {min} to {max}"),
        Some((count, _)) => format!("n = {count}"),
        None => "n = 0".into(),
    }
}
