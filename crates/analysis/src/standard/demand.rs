//! The inputs and plot of the demand equations.

use super::sample::create_missing_columns_error;
use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog::{self, options};
use operant_stats::NotFitted;
use operant_stats::standard::demand;

/// The span of the demand curve in log₁₀ units, unless `--fix` gives it.
const DEFAULT_SPAN_K: f64 = 2.0;

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::DEMAND,
    trial_columns: &["price", "consumption"],
    response_columns: &[],
    unit: FitUnit::Subject,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, request: &FitRequest) -> Result<FitSet, NotFitted> {
    let k = parse_k(request)?;
    let (fits, points) = demand::fit_demand_curves(&read_price_consumption_points(sample)?, k)?;
    let mut plot = Plot::new(
        "Demand",
        Axis::new("log₁₀ price"),
        Axis::new("log₁₀ consumption"),
    )
    .with_points("Observed", points.observed);
    for (fit, line) in fits.fits.iter().zip(points.fitted) {
        plot = plot.with_line(&fit.model, line);
    }
    Ok(FitSet::new(fits, vec![plot]))
}

/// Returns the k that `--fix` gives, or the default. Fails on another parameter or a k out of range.
fn parse_k(request: &FitRequest) -> Result<f64, NotFitted> {
    let Some(assignment) = request.get_option::<String>(&options::DEMAND_FIXED_PARAMETERS) else {
        return Ok(DEFAULT_SPAN_K);
    };
    if let Some(number) = assignment.strip_prefix("k=")
        && let Ok(k) = number.parse::<f64>()
        && (0.01..=20.0).contains(&k)
    {
        return Ok(k);
    }
    Err(NotFitted::new(
        "only k can be fixed, from 0.01 to 20, as in k=2",
    ))
}

/// Returns the price, the consumption and a count of 1 for each complete row.
///
/// Fails if a value is negative, or if nothing was consumed.
fn read_price_consumption_points(sample: &Sample) -> Result<Vec<[f64; 3]>, NotFitted> {
    let mut points = Vec::new();
    let mut has_consumption = false;
    for row in &sample.trials {
        let [price, consumption] = row.to_array();
        if price.is_nan() || consumption.is_nan() {
            continue;
        }
        if price < 0.0 || consumption < 0.0 {
            return Err(NotFitted::new(format!(
                "a price or a consumption is negative: `price` is {price}, and `consumption` is \
                 {consumption}"
            )));
        }
        has_consumption |= consumption > 0.0;
        points.push([price, consumption, 1.0]);
    }
    if !has_consumption {
        return Err(create_missing_columns_error(
            "a `price`, and a `consumption` above zero",
        ));
    }
    Ok(points)
}
