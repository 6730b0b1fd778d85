//! The inputs and plots of signal detection.

use super::sample::{create_missing_columns_error, validate_success_count};
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog;
use operant_stats::NotFitted;
use operant_stats::standard::{StandardFit, detection};

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::DETECTION,
    trial_columns: &["signal", "yes", "correction", "delay", "trials"],
    response_columns: &[],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, _request: &FitRequest) -> Result<FitSet, NotFitted> {
    let fits = detection::fit_detection_indices(&read_non_correction_rows(sample)?)?;
    let delay_fits = &fits.fits[1..];
    let plot = if delay_fits.is_empty() {
        plot_roc_point(&fits.fits[0])
    } else {
        plot_discriminability(delay_fits)
    };
    Ok(FitSet::new(fits, vec![plot]))
}

/// Returns the complete rows that are not correction trials.
///
/// Fails if there is none, or if a value is out of range.
fn read_non_correction_rows(sample: &Sample) -> Result<Vec<[f64; 5]>, NotFitted> {
    let mut rows = Vec::new();
    for row in &sample.trials {
        let values: [f64; 5] = row.to_array();
        let [signal, yes_count, correction, _, trial_count] = values;
        if signal.is_nan() || yes_count.is_nan() || correction == 1.0 {
            continue;
        }
        if signal != 0.0 && signal != 1.0 {
            return Err(NotFitted::new(format!(
                "`signal` is {signal}, but it must be 1 or 0"
            )));
        }
        validate_success_count("yes", yes_count, trial_count)?;
        rows.push(values);
    }
    if rows.is_empty() {
        return Err(create_missing_columns_error("`signal` and `yes`"));
    }
    Ok(rows)
}

fn plot_roc_point(fit: &StandardFit) -> Plot {
    let x_axis = Axis::new("False alarms (share)").with_min_range(0.0, 1.0);
    let y_axis = Axis::new("Hits (share)").with_min_range(0.0, 1.0);
    Plot::new("Detection", x_axis, y_axis)
        .with_reference_line([(0.0, 0.0), (1.0, 1.0)])
        .with_points(
            "",
            [(fit.params["false_alarm_rate"], fit.params["hit_rate"])],
        )
}

fn plot_discriminability(delay_fits: &[StandardFit]) -> Plot {
    let mut points = Vec::new();
    let mut intervals = Vec::new();
    for fit in delay_fits {
        if let Some(log_d) = fit
            .estimates
            .iter()
            .find(|estimate| estimate.name == "log_d")
        {
            let delay = fit.params["delay"];
            points.push((delay, log_d.value));
            intervals.push((delay, log_d.low, log_d.high));
        }
    }
    let y_axis = Axis::new("log d, with 95% interval").with_min_range(0.0, 0.0);
    Plot::new("Discriminability", Axis::new("Delay"), y_axis)
        .with_error_bars("", intervals)
        .with_points("", points)
}
