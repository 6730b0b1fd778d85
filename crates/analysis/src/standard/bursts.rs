//! The inputs and plot of bursts and bouts.

use super::{FitSet, FitUnit, Sample, StandardModel};
use crate::FitRequest;
use operant_plot::{Axis, Plot};
use operant_protocol::catalog::{self, options};
use operant_stats::NotFitted;
use operant_stats::standard::CurvePoints;
use operant_stats::standard::bursts::{self, TimedResponse};

const DEFAULT_INTER_BURST_PAUSE_MS: f64 = 500.0;
const DEFAULT_MIN_BURST_SIZE: usize = 1;

pub(crate) static MODEL: StandardModel = StandardModel {
    descriptor: &catalog::BURSTS,
    trial_columns: &[],
    response_columns: &["time_s", "reinforcers"],
    unit: FitUnit::EachDevice,
    fit: fit_sample,
};

fn fit_sample(sample: &Sample, request: &FitRequest) -> Result<FitSet, NotFitted> {
    let mut responses = Vec::new();
    for row in &sample.responses {
        let [time_s, reinforcers] = row.to_array();
        responses.push(TimedResponse {
            session_index: row.session_index,
            time_s,
            reinforcer_count: reinforcers,
        });
    }
    let pause_ms = request
        .get_option(&options::BURSTS_PAUSE)
        .unwrap_or(DEFAULT_INTER_BURST_PAUSE_MS);
    let min_burst_size = request
        .get_option(&options::BURSTS_MIN_LICKS)
        .unwrap_or(DEFAULT_MIN_BURST_SIZE);
    let (fits, survivor_function) =
        bursts::fit_bursts_and_bouts(&responses, pause_ms, min_burst_size)?;
    let mut plots = Vec::new();
    if let Some(points) = survivor_function {
        plots.push(plot_survivor_function(points));
    }
    Ok(FitSet::new(fits, plots))
}

fn plot_survivor_function(points: CurvePoints) -> Plot {
    Plot::new(
        "Log survivor plot",
        Axis::new("Interval (s)"),
        Axis::new("log₁₀ share longer"),
    )
    .with_points("Observed", points.observed)
    .with_line("Bouts", points.fitted.concat())
}
