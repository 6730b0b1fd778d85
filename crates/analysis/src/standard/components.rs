//! The inputs and plots of matching within sessions.

use super::sample::{Row, create_missing_columns_error};
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog;
use operant_stats::NotFitted;
use operant_stats::standard::components::{self, ComponentFits};

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::COMPONENTS,
    trial_columns: &[
        "ratio",
        "reinforcer",
        "responses_a",
        "responses_b",
        "reinforcers_a",
        "reinforcers_b",
    ],
    response_columns: &["option", "paid", "since_s"],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, _request: &FitRequest) -> Result<FitSet, NotFitted> {
    let rows = read_rows_with_ratio(sample)?;
    let responses: Vec<[f64; 3]> = sample.responses.iter().map(Row::to_array).collect();
    let components = components::fit_component_matching(&rows, &responses)?;

    let mut plots = vec![plot_matching_line(&components)];
    if !components.sensitivity_by_reinforcer_count.is_empty() {
        plots.push(plot_sensitivity_by_reinforcer_count(&components));
    }
    if components
        .preference_pulses
        .iter()
        .any(|pulse| !pulse.is_empty())
    {
        plots.push(plot_preference_pulses(&components));
    }
    Ok(FitSet {
        fits: components.fits,
        not_fitted: Vec::new(),
        plots,
    })
}

/// Returns the rows that have a ratio and both response counts.
///
/// Fails if there is none, or if a ratio is negative, as a log ratio would be.
fn read_rows_with_ratio(sample: &Sample) -> Result<Vec<[f64; 6]>, NotFitted> {
    let mut rows = Vec::new();
    for row in &sample.trials {
        let values: [f64; 6] = row.to_array();
        let [ratio, _, responses_a, responses_b, ..] = values;
        if ratio < 0.0 {
            return Err(NotFitted::new(format!(
                "`ratio` is {ratio}; give the arranged ratio A / B, not its logarithm"
            )));
        }
        if ratio > 0.0 && !responses_a.is_nan() && !responses_b.is_nan() {
            rows.push(values);
        }
    }
    if rows.is_empty() {
        return Err(create_missing_columns_error(
            "an arranged `ratio`, `responses_a` and `responses_b`",
        ));
    }
    Ok(rows)
}

fn plot_matching_line(components: &ComponentFits) -> Plot {
    let params = &components.fits[0].params;
    let mut line = Vec::new();
    for &(log_ratio, _) in &components.log_ratio_points {
        line.push((
            log_ratio,
            params["log_bias"] + params["sensitivity"] * log_ratio,
        ));
    }
    let x_axis = Axis::new("log₁₀ reinforcer ratio");
    let y_axis = Axis::new("log₁₀ response ratio").with_min_range(-1.0, 1.0);
    Plot::new("Matching by component", x_axis, y_axis)
        .with_reference_line([(-1.0, -1.0), (1.0, 1.0)])
        .with_line("", line)
        .with_points("", components.log_ratio_points.clone())
}

fn plot_sensitivity_by_reinforcer_count(components: &ComponentFits) -> Plot {
    let mut points = Vec::new();
    let mut intervals = Vec::new();
    for &(reinforcer_count, sensitivity) in &components.sensitivity_by_reinforcer_count {
        points.push((reinforcer_count, sensitivity.value));
        intervals.push((reinforcer_count, sensitivity.low, sensitivity.high));
    }
    let x_axis = Axis::new_integer("Reinforcers so far in the component");
    let y_axis = Axis::new("Sensitivity").with_min_range(0.0, 1.0);
    Plot::new("By successive reinforcer", x_axis, y_axis)
        .with_error_bars("", intervals)
        .with_points("", points)
}

fn plot_preference_pulses(components: &ComponentFits) -> Plot {
    let [after_a, after_b] = components.preference_pulses.clone();
    let x_axis = Axis::new("Time since the reinforcer (s)");
    let y_axis = Axis::new("log₁₀ response ratio, A / B").with_min_range(0.0, 0.0);
    Plot::new("Preference pulses", x_axis, y_axis)
        .with_line("After A", after_a)
        .with_line("After B", after_b)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_ratios_are_refused() {
        let rows = [-0.5, 0.5, 1.0].map(|ratio| [ratio, 1.0, 20.0, 10.0, 2.0, 1.0]);
        let error = read_rows_with_ratio(&Sample::from_trials(&rows)).unwrap_err();
        assert!(error.reason.contains("not its logarithm"));
    }
}
