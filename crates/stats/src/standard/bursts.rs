//! Bursts of licks, which a pause delimits, and bouts of responses, which a mixture describes.
//!
//! In the bout model (Shull, Gaynor and Grimes, 2001), an interval in excess of the shortest has
//! the density p w exp(−w t) + (1 − p) b exp(−b t). p is the share of intervals within bouts, w is
//! the rate within bouts, and b is the rate at which bouts begin.

use super::curve::{Curve, FittedCurve, Parameter};
use super::data::{DataPoint, generate_plot_grid, sum_by_x};
use super::objective::{CurveValue, LossKind};
use super::{CurvePoints, StandardFit, StandardFits};
use crate::NotFitted;
use itertools::Itertools;

/// A longer pause than this ends a run.
const RUN_ENDING_PAUSE_THRESHOLD_US: f64 = 10e6;
const MIN_INTERVALS: usize = 30;
/// The search for the mixture's optimum uses about this many bins, and only its end uses every interval.
const BIN_COUNT: usize = 96;
/// The lower bound of a rate, per second.
const MIN_RATE: f64 = 1e-6;
/// The upper bound of a rate, per second. The likelihood has no maximum without one.
const MAX_RATE: f64 = 1e3;
const INITIAL_WITHIN_BOUT_FRACTIONS: [f64; 7] = [0.005, 0.05, 0.3, 0.6, 0.85, 0.97, 0.998];
/// A minimum of the binned loss is refined only if it is within this of the lowest.
const MAX_BINNED_LOSS_EXCESS: f64 = 3.0;

/// One response, such as a lick.
pub struct TimedResponse {
    /// The index of the response's session.
    pub session_index: usize,
    /// The time in the session, in seconds.
    pub time_s: f64,
    /// The number of reinforcers so far in the session.
    pub reinforcer_count: f64,
}

/// A response whose time is rounded to whole microseconds, so that differences are exact.
struct RoundedResponse {
    session_index: usize,
    time_us: f64,
    /// The bits of the reinforcer count, so that two missing counts are equal.
    reinforcer_count_bits: u64,
}

/// Counts the bursts of at least `min_burst_size` responses with no gap over `pause_ms`, and fits bouts.
///
/// If bouts were fitted, also returns the log₁₀ survivor function of the intervals. Fails if fewer
/// than two responses have a time.
pub fn fit_bursts_and_bouts(
    responses: &[TimedResponse],
    pause_ms: f64,
    min_burst_size: usize,
) -> Result<(StandardFits, Option<CurvePoints>), NotFitted> {
    let mut rounded = Vec::with_capacity(responses.len());
    for response in responses {
        if !response.time_s.is_nan() {
            rounded.push(RoundedResponse {
                session_index: response.session_index,
                time_us: (response.time_s * 1e6).round(),
                reinforcer_count_bits: response.reinforcer_count.to_bits(),
            });
        }
    }
    if rounded.len() < 2 {
        return Err(NotFitted::from_insufficient_count(
            "responses with a `time_s`",
            rounded.len(),
            2,
        ));
    }
    rounded.sort_by(|a, b| {
        a.session_index
            .cmp(&b.session_index)
            .then(a.time_us.total_cmp(&b.time_us))
    });

    let mut results = StandardFits::default();
    results
        .fits
        .push(summarise_bursts(&rounded, pause_ms * 1e3, min_burst_size));
    match fit_bouts(&list_sorted_unreinforced_intervals(&rounded)) {
        Ok((bout_results, survivor)) => {
            results.fits.extend(bout_results.fits);
            results.not_fitted.extend(bout_results.not_fitted);
            Ok((results, Some(survivor)))
        }
        Err(error) => {
            results.not_fitted.push(error.reason);
            Ok((results, None))
        }
    }
}

/// Splits `responses` between sessions, and at each gap over `pause_us`.
fn split_at_pauses(
    responses: &[RoundedResponse],
    pause_us: f64,
) -> impl Iterator<Item = &[RoundedResponse]> {
    responses.chunk_by(move |earlier, later| {
        earlier.session_index == later.session_index && later.time_us - earlier.time_us <= pause_us
    })
}

/// Returns the counts of bursts and runs, the mean burst size, and the rate within bursts.
fn summarise_bursts(
    responses: &[RoundedResponse],
    pause_us: f64,
    min_burst_size: usize,
) -> StandardFit {
    let bursts = split_at_pauses(responses, pause_us)
        .filter(|burst| burst.len() >= min_burst_size)
        .collect_vec();
    let sizes = bursts.iter().map(|burst| burst.len() as f64).collect_vec();
    let duration_us: f64 = bursts
        .iter()
        .map(|burst| burst[burst.len() - 1].time_us - burst[0].time_us)
        .sum();
    let interval_count = sizes.iter().sum::<f64>() - sizes.len() as f64;
    StandardFit::new("bursts", responses.len())
        .with_statistic("bursts", sizes.len() as f64)
        .with_statistic(
            "runs",
            split_at_pauses(responses, RUN_ENDING_PAUSE_THRESHOLD_US).count() as f64,
        )
        .with_mean("burst_size", &sizes)
        .with_statistic("rate_in_burst", interval_count / duration_us * 1e6)
}

/// Returns the intervals between `responses` within a session, in seconds and in ascending order.
///
/// An interval that spans a reinforcer is omitted, because it is spent eating.
fn list_sorted_unreinforced_intervals(responses: &[RoundedResponse]) -> Vec<f64> {
    let mut intervals = Vec::new();
    for (earlier, later) in responses.iter().tuple_windows() {
        if earlier.session_index == later.session_index
            && earlier.reinforcer_count_bits == later.reinforcer_count_bits
        {
            intervals.push((later.time_us - earlier.time_us) / 1e6);
        }
    }
    intervals.sort_unstable_by(f64::total_cmp);
    intervals
}

fn evaluate_exponential_density(time: f64, [ln_rate]: [f64; 1]) -> CurveValue<1> {
    let height = (ln_rate - ln_rate.exp() * time).exp();
    CurveValue {
        height,
        gradient: [height * (1.0 - ln_rate.exp() * time)],
    }
}

fn evaluate_mixture_density(
    time: f64,
    [share, ln_within_rate, ln_bout_rate]: [f64; 3],
) -> CurveValue<3> {
    let fast = evaluate_exponential_density(time, [ln_within_rate]);
    let slow = evaluate_exponential_density(time, [ln_bout_rate]);
    CurveValue {
        height: share * fast.height + (1.0 - share) * slow.height,
        gradient: [
            fast.height - slow.height,
            share * fast.gradient[0],
            (1.0 - share) * slow.gradient[0],
        ],
    }
}

/// Fits the mixture and a single exponential to `intervals`, which are in ascending order.
///
/// Also returns the log₁₀ survivor function. Fails if there are too few distinct intervals.
fn fit_bouts(intervals: &[f64]) -> Result<(StandardFits, CurvePoints), NotFitted> {
    if intervals.len() < MIN_INTERVALS {
        return Err(NotFitted::from_insufficient_count(
            "intervals for bouts",
            intervals.len(),
            MIN_INTERVALS,
        ));
    }
    let shortest = intervals[0];
    let data = sum_by_x(
        intervals
            .iter()
            .map(|interval| [interval - shortest, 0.0, 1.0])
            .collect(),
    );
    let FittedCurve {
        fit: mut mixture,
        optimum,
    } = fit_mixture(intervals, &data)?;
    let exponential_curve = Curve {
        model_name: "one_exponential",
        parameters: [create_rate_parameter("rate")],
        loss_kind: LossKind::Density,
        function: evaluate_exponential_density,
    };
    let exponential = exponential_curve
        .fit(&data, [[estimate_ln_rate(intervals, shortest)]], 1)?
        .fit;

    let mut results = StandardFits::default();
    if let Some(reason) = flag_degenerate_mixture(&mut mixture, intervals) {
        results.not_fitted.push(reason);
    }
    let mixture = mixture
        .with_derived("bout_length", ["share_within"], |[share]| {
            1.0 / (1.0 - share)
        })
        .with_statistic("shortest", shortest);
    results.fits = vec![mixture, exponential];
    Ok((results, compute_survivor_points(intervals, optimum)))
}

fn create_rate_parameter(name: &'static str) -> Parameter {
    Parameter::logarithmic(name, [MIN_RATE.ln(), MAX_RATE.ln()])
}

/// Returns the log of the exponential rate that fits the excess of `intervals` over `shortest`.
fn estimate_ln_rate(intervals: &[f64], shortest: f64) -> f64 {
    let mean = intervals.iter().sum::<f64>() / intervals.len() as f64;
    -(mean - shortest).max(1e-4).ln()
}

/// Fits the mixture to `data`, starting from its best fits to the binned `intervals`.
fn fit_mixture(intervals: &[f64], data: &[DataPoint]) -> Result<FittedCurve<3>, NotFitted> {
    let curve = Curve {
        model_name: "bouts",
        parameters: [
            Parameter::linear("share_within", [0.0, 1.0], 0.9),
            create_rate_parameter("within_rate"),
            create_rate_parameter("bout_rate"),
        ],
        loss_kind: LossKind::Density,
        function: evaluate_mixture_density,
    };
    let shortest = intervals[0];
    let binned_starts = INITIAL_WITHIN_BOUT_FRACTIONS.map(|share| {
        let short_count = ((share * intervals.len() as f64) as usize).clamp(1, intervals.len() - 1);
        let (short, long) = intervals.split_at(short_count);
        [
            share,
            estimate_ln_rate(short, shortest),
            estimate_ln_rate(long, shortest),
        ]
    });
    let minima = curve.find_local_minima(
        &bin_intervals(intervals),
        binned_starts,
        binned_starts.len(),
    );
    let starts = minima
        .iter()
        .take_while(|minimum| minimum.loss < minima[0].loss + MAX_BINNED_LOSS_EXCESS)
        .dedup_by(|a, b| (a.loss - b.loss).abs() < 1e-3)
        .map(|minimum| order_fast_component_first(minimum.position.into()));
    curve.fit(data, starts, 3)
}

fn order_fast_component_first([share, first_rate, second_rate]: [f64; 3]) -> [f64; 3] {
    if first_rate < second_rate {
        [1.0 - share, second_rate, first_rate]
    } else {
        [share, first_rate, second_rate]
    }
}

/// Returns the logarithms of the first and last of `intervals`, with floors of 1 ms and 2 ms.
fn find_log_range(intervals: &[f64]) -> [f64; 2] {
    [
        intervals[0].max(1e-3).ln(),
        intervals[intervals.len() - 1].max(2e-3).ln(),
    ]
}

/// Returns the mean excess over the shortest interval, and the count, in each logarithmic bin.
fn bin_intervals(intervals: &[f64]) -> Vec<DataPoint> {
    const OFFSET_S: f64 = 1e-3;
    let shortest = intervals[0];
    // 7 is just over −ln(OFFSET_S).
    let log_span = find_log_range(intervals)[1] + 7.0;
    let bins = intervals.iter().chunk_by(|&interval| {
        (((interval - shortest + OFFSET_S).ln() - OFFSET_S.ln()) / log_span * BIN_COUNT as f64)
            as usize
    });
    let mut points = Vec::new();
    for (_, members) in &bins {
        let mut sum = 0.0;
        let mut count = 0.0;
        for interval in members {
            sum += interval;
            count += 1.0;
        }
        points.push([sum / count - shortest, 0.0, count]);
    }
    points
}

/// Returns the observed and the mixture's log₁₀ survivor functions of `intervals`.
fn compute_survivor_points(
    intervals: &[f64],
    [share, ln_within_rate, ln_bout_rate]: [f64; 3],
) -> CurvePoints {
    let count = intervals.len() as f64;
    let mut observed = Vec::new();
    let mut fitted = Vec::new();
    for ln_time in generate_plot_grid(find_log_range(intervals)) {
        let time = ln_time.exp();
        let shorter_count = intervals.partition_point(|&interval| interval < time * (1.0 - 1e-9));
        observed.push((
            time,
            ((intervals.len() - shorter_count) as f64 / count).log10(),
        ));

        let excess = time - intervals[0];
        let survival = share * (-ln_within_rate.exp() * excess).exp()
            + (1.0 - share) * (-ln_bout_rate.exp() * excess).exp();
        // The curve ends a little below the lowest share that can be observed.
        if survival.log10() > -count.log10() - 0.5 {
            fitted.push((time, survival.log10()));
        }
    }
    CurvePoints {
        observed,
        fitted: vec![fitted],
    }
}

/// Flags every estimate of `mixture` if its fast component is a spike on the shortest of
/// `intervals`, which are in ascending order.
///
/// If several intervals are tied at the shortest, the likelihood depends on [`MAX_RATE`] rather
/// than on the data. The AIC is then removed too, and the reason is returned.
fn flag_degenerate_mixture(mixture: &mut StandardFit, intervals: &[f64]) -> Option<String> {
    if mixture.params["within_rate"] < 0.999 * MAX_RATE {
        return None;
    }
    mixture.flag_all_estimates_not_identified();
    let shortest = intervals[0];
    let tie_count = intervals.partition_point(|&interval| interval <= shortest);
    if tie_count < 2 {
        return None;
    }
    mixture.aic = None;
    Some(format!(
        "the parameters of bouts, because the fast component fits only the {tie_count} intervals \
         tied at {shortest} s; record times with a finer resolution"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EstimateFlag;

    #[test]
    fn mixture_that_fits_only_tied_intervals_is_flagged() {
        // There are 20 ties, and then 180 quantiles of an exponential distribution.
        let mut intervals = vec![0.1; 20];
        for index in 1..=180 {
            intervals.push(0.11 - 1.5 * (1.0 - f64::from(index) / 181.0).ln());
        }
        let (fits, _) = fit_bouts(&intervals).unwrap();
        let mixture = &fits.fits[0];
        for name in ["share_within", "within_rate", "bout_rate", "bout_length"] {
            assert_eq!(
                mixture.get_flag(name),
                Some(EstimateFlag::NotIdentified),
                "{name}"
            );
        }
        assert_eq!(mixture.aic, None);
        assert!(fits.not_fitted[0].contains("20 intervals tied at 0.1 s"));
        assert_eq!(fits.fits[1].get_flag("rate"), None);
    }
}
