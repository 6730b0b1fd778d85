//! The inputs and plot of the Pavlovian conditioned approach index.

use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog;
use operant_stats::NotFitted;
use operant_stats::standard::StandardFit;
use operant_stats::standard::approach::{self, ApproachTrial};

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::APPROACH,
    trial_columns: &[
        "presses",
        "entries",
        "first_press_s",
        "first_entry_s",
        "cue_length",
    ],
    response_columns: &[],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, _request: &FitRequest) -> Result<FitSet, NotFitted> {
    let mut trials = Vec::new();
    for row in &sample.trials {
        let [presses, entries, first_press_s, first_entry_s, cue_length] = row.to_array();
        trials.push(ApproachTrial {
            press_count: presses,
            entry_count: entries,
            first_press_s,
            first_entry_s,
            cue_duration_s: cue_length,
        });
    }
    let fit = approach::fit_approach_index(&trials)?;
    let plot = plot_scores(&fit);
    Ok(FitSet::from_fit(fit, plot))
}

fn plot_scores(fit: &StandardFit) -> Plot {
    let mut points = Vec::new();
    let mut intervals = Vec::new();
    for (index, estimate) in fit.estimates.iter().enumerate() {
        points.push((index as f64, estimate.value));
        intervals.push((index as f64, estimate.low, estimate.high));
    }
    let score_names = ["Index", "Responses", "Probability", "Latency"].map(String::from);
    let y_axis = Axis::new("Magazine (−1) to lever (1)").with_min_range(-1.0, 1.0);
    Plot::new("Approach", Axis::new_categorical("", score_names), y_axis)
        .with_reference_line([(-0.5, 0.0), (3.5, 0.0)])
        .with_error_bars("", intervals)
        .with_points("", points)
}
