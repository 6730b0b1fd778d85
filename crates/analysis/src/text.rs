//! How results read in a terminal.

use comfy_table::{Table, presets};
use operant_stats::{Estimate, EstimateFlag};
use std::fmt::Display;

pub(crate) fn format_table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::ASCII_BORDERS_ONLY_CONDENSED);
    table.set_header(header).add_rows(rows);
    table.trim_fmt()
}

/// A number to so many decimal places, or a dash where there is none.
pub(crate) fn format_decimals(value: impl Into<Option<f64>>, places: usize) -> String {
    let value = value.into();
    value.map_or("-".into(), |value| format!("{value:.places$}"))
}

/// Formats `value` with three decimals, or in scientific notation if it is very small or large.
pub fn format_statistic(value: f64) -> String {
    if value == 0.0 || (0.01..1e5).contains(&value.abs()) {
        format!("{value:.3}")
    } else {
        format!("{value:.2e}")
    }
}

/// A model's name, starred if it is the best.
pub(crate) fn format_starred_if_best(name: impl Display, best: bool) -> String {
    format!("{name}{}", if best { " *" } else { "" })
}

/// Formats an estimate's name and value, followed by its interval or its flag.
pub(crate) fn format_estimate(estimate: &Estimate) -> String {
    let name = estimate.name;
    let [value, low, high] = [estimate.value, estimate.low, estimate.high].map(format_statistic);
    match estimate.flag {
        None => format!("{name} {value} [{low}, {high}]"),
        Some(EstimateFlag::OnBound) => format!("{name} {value} [{low}, {high}] on a bound"),
        Some(EstimateFlag::NotIdentified) => format!("{name} {value} not identified"),
    }
}
