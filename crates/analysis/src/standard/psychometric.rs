//! The inputs and plot of the psychometric curve.

use super::sample::{create_missing_columns_error, validate_success_count};
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog;
use operant_stats::NotFitted;
use operant_stats::standard::psychometric;

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::PSYCHOMETRIC,
    trial_columns: &["stimulus", "right", "trials"],
    response_columns: &[],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, _request: &FitRequest) -> Result<FitSet, NotFitted> {
    let (fit, points) = psychometric::fit_psychometric_curve(&read_rows(sample)?)?;
    let y_axis = Axis::new("Choices of right (share)").with_min_range(0.0, 1.0);
    let plot = Plot::new("Psychometric curve", Axis::new("Stimulus"), y_axis)
        .with_points("Observed", points.observed)
        .with_line("Fitted", points.fitted.concat());
    Ok(FitSet::from_fit(fit, plot))
}

/// Returns the complete rows that have trials. Fails if there is none, or if a count is invalid.
fn read_rows(sample: &Sample) -> Result<Vec<[f64; 3]>, NotFitted> {
    let mut rows = Vec::new();
    for row in &sample.trials {
        let values: [f64; 3] = row.to_array();
        if values.iter().any(|value| value.is_nan()) {
            continue;
        }
        let [_, right_count, trial_count] = values;
        validate_success_count("right", right_count, trial_count)?;
        if trial_count > 0.0 {
            rows.push(values);
        }
    }
    if rows.is_empty() {
        return Err(create_missing_columns_error("`stimulus` and `right`"));
    }
    Ok(rows)
}
