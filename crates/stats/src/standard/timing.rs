//! Interval timing: the peak curve, each trial's start and stop, and quarter-life.
//!
//! The peak curve is a Gaussian on a linear ramp, fitted to the mean response rate by time.

use super::curve::{Curve, FittedCurve, Parameter};
use super::data::{DataPoint, find_range, list_coordinates};
use super::objective::{CurveValue, LossKind};
use super::{CurvePoints, DetailRow, StandardFit, StandardFits};
use crate::NotFitted;
use itertools::{Itertools, iproduct};

const MIN_RESPONSES_PER_TRIAL: usize = 4;
const MIN_TOTAL_PEAK_TRIAL_RESPONSES: usize = 30;
const MAX_BIN_COUNT: f64 = 1e5;
/// Counts of responses that differ by less than this are tied, and the earlier is taken.
const TIE_TOLERANCE: f64 = 1e-9;

/// One trial of a fixed-interval or peak procedure.
pub struct TimingTrial {
    /// The trial's number.
    pub number: f64,
    /// The length of a peak trial in seconds, or NaN for any other trial.
    pub peak_trial_duration_s: f64,
    /// The fixed interval, in seconds.
    pub fixed_interval_s: f64,
    /// The times of the responses in seconds from the trial's start, in ascending order.
    pub response_times_s: Vec<f64>,
}

impl TimingTrial {
    /// Returns the response times up to and including `end_s`.
    fn get_times_until(&self, end_s: f64) -> &[f64] {
        let count = self.response_times_s.partition_point(|&time| time <= end_s);
        &self.response_times_s[..count]
    }

    /// Returns the times of the two responses between which the count most exceeds that expected
    /// at the trial's mean rate (Church, Meck and Gibbon, 1994), or `None` with too few responses.
    fn find_high_rate_period(&self) -> Option<[f64; 2]> {
        let times = self.get_times_until(self.peak_trial_duration_s);
        if times.len() < MIN_RESPONSES_PER_TRIAL {
            return None;
        }
        let mean_rate = times.len() as f64 / self.peak_trial_duration_s;
        let mut min_excess = 0.0 - mean_rate * times[0];
        let mut min_excess_time = times[0];
        let mut max_gain = f64::NEG_INFINITY;
        let mut start_and_stop = [times[0], times[1]];
        for (index, &time) in times.iter().enumerate().skip(1) {
            let excess = index as f64 - mean_rate * time;
            if excess - min_excess > max_gain + TIE_TOLERANCE {
                max_gain = excess - min_excess;
                start_and_stop = [min_excess_time, time];
            }
            if excess < min_excess - TIE_TOLERANCE {
                min_excess = excess;
                min_excess_time = time;
            }
        }
        Some(start_and_stop)
    }

    /// Returns the time by which a quarter of the fixed interval's responses had been made
    /// (Herrnstein and Morse, 1957), or `None` with too few responses.
    fn find_quarter_life(&self) -> Option<f64> {
        let times = self.get_times_until(self.fixed_interval_s);
        if times.len() < MIN_RESPONSES_PER_TRIAL {
            return None;
        }
        Some(times[times.len().div_ceil(4) - 1])
    }
}

/// Fits the peak curve in bins of `bin_s` seconds, each trial's start and stop, and quarter-life.
///
/// If the peak curve was fitted, also returns responses per minute by time. Fails if none of the
/// three can be estimated.
pub fn fit_interval_timing(
    trials: &[TimingTrial],
    bin_s: f64,
) -> Result<(StandardFits, Option<CurvePoints>), NotFitted> {
    let mut results = StandardFits::default();
    let mut peak_points = None;
    match fit_peak_curve(trials, bin_s) {
        Ok((fit, points)) => {
            results.fits.push(fit);
            peak_points = Some(points);
        }
        Err(error) => results.not_fitted.push(error.reason),
    }
    for fit in [
        summarise_high_rate_periods(trials),
        summarise_quarter_life(trials),
    ] {
        if fit.sample_size == 0 {
            results.not_fitted.push(format!(
                "{}: no such trial has {MIN_RESPONSES_PER_TRIAL} responses",
                fit.model
            ));
        } else {
            results.fits.push(fit);
        }
    }
    if results.fits.is_empty() {
        return Err(NotFitted::new(results.not_fitted.join("; ")));
    }
    Ok((results, peak_points))
}

/// Returns each peak trial's start and stop, with the means of those, their middle and their spread.
fn summarise_high_rate_periods(trials: &[TimingTrial]) -> StandardFit {
    let mut detail_rows = Vec::new();
    let mut starts = Vec::new();
    let mut stops = Vec::new();
    let mut middles = Vec::new();
    let mut spreads = Vec::new();
    for trial in trials {
        if let Some([start_s, stop_s]) = trial.find_high_rate_period() {
            detail_rows.push(DetailRow::PeakTrial {
                trial: trial.number,
                start_s,
                stop_s,
            });
            starts.push(start_s);
            stops.push(stop_s);
            middles.push((start_s + stop_s) / 2.0);
            spreads.push(stop_s - start_s);
        }
    }
    let mut fit = StandardFit::new("single_trials", detail_rows.len());
    fit.detail_rows = detail_rows;
    fit.with_mean("start", &starts)
        .with_mean("stop", &stops)
        .with_mean("middle", &middles)
        .with_mean("spread", &spreads)
}

fn summarise_quarter_life(trials: &[TimingTrial]) -> StandardFit {
    let quarter_lives = trials
        .iter()
        .filter_map(TimingTrial::find_quarter_life)
        .collect_vec();
    StandardFit::new("quarter_life", quarter_lives.len()).with_mean("quarter_life", &quarter_lives)
}

/// Returns the mean responses per minute at the centre of each bin that every peak trial covers.
///
/// Fails if those bins have too few responses.
fn bin_peak_trial_response_rates(
    trials: &[TimingTrial],
    bin_s: f64,
) -> Result<Vec<DataPoint>, NotFitted> {
    let peak_trials = trials
        .iter()
        .filter(|trial| trial.peak_trial_duration_s > 0.0)
        .collect_vec();
    let shortest_s = peak_trials
        .iter()
        .map(|trial| trial.peak_trial_duration_s)
        .reduce(f64::min)
        .unwrap_or(0.0);
    let bin_count = (shortest_s.min(MAX_BIN_COUNT * bin_s) / bin_s) as usize;
    let mut counts = vec![0.0; bin_count];
    if bin_count > 0 {
        for trial in &peak_trials {
            for time in trial.get_times_until(bin_count as f64 * bin_s) {
                counts[((time / bin_s) as usize).min(bin_count - 1)] += 1.0;
            }
        }
    }
    let total = counts.iter().sum::<f64>() as usize;
    if total < MIN_TOTAL_PEAK_TRIAL_RESPONSES {
        return Err(NotFitted::from_insufficient_count(
            "responses in peak trials",
            total,
            MIN_TOTAL_PEAK_TRIAL_RESPONSES,
        ));
    }
    let mut rates = Vec::with_capacity(bin_count);
    for (bin, count) in counts.iter().enumerate() {
        let rate = count * 60.0 / bin_s / peak_trials.len() as f64;
        rates.push([(bin as f64 + 0.5) * bin_s, rate, 1.0]);
    }
    Ok(rates)
}

fn evaluate_peak_curve(
    time: f64,
    [peak_time, ln_width, amplitude, ramp, floor]: [f64; 5],
) -> CurveValue<5> {
    let offset = time - peak_time;
    let inverse_width = (-ln_width).exp();
    let gaussian = (-(offset * inverse_width).powi(2) / 2.0).exp();
    let shift_slope = amplitude * gaussian * offset * inverse_width * inverse_width;
    CurveValue {
        height: amplitude * gaussian + ramp * offset + floor,
        gradient: [
            shift_slope - ramp,
            shift_slope * offset,
            gaussian,
            offset,
            1.0,
        ],
    }
}

/// Fits the peak curve to the response rates in bins of `bin_s`. Fails with too few responses or bins.
fn fit_peak_curve(
    trials: &[TimingTrial],
    bin_s: f64,
) -> Result<(StandardFit, CurvePoints), NotFitted> {
    let rates = bin_peak_trial_response_rates(trials, bin_s)?;
    let end_s = rates.len() as f64 * bin_s;
    let [min_rate, max_rate] = find_range(rates.iter().map(|&[_, rate, _]| rate));
    let bound = 100.0 * max_rate;
    let curve = Curve {
        model_name: "peak",
        parameters: [
            Parameter::linear("peak_time", [0.0, end_s], end_s),
            Parameter::logarithmic("width", [(bin_s / 2.0).ln(), (2.0 * end_s).ln()]),
            Parameter::linear("height", [0.0, bound], 10.0 * max_rate),
            Parameter::linear("ramp", [-bound, bound], max_rate),
            Parameter::linear("floor", [-bound, bound], 10.0 * max_rate),
        ],
        loss_kind: LossKind::LeastSquares,
        function: evaluate_peak_curve,
    };
    let starts = iproduct!(1..12, [24.0, 10.0, 4.0]).map(|(twelfths, width_divisor)| {
        let peak_time = end_s * f64::from(twelfths) / 12.0;
        [
            peak_time,
            (end_s / width_divisor).ln(),
            0.8 * (max_rate - min_rate),
            0.0,
            min_rate,
        ]
    });
    let FittedCurve { mut fit, optimum } = curve.fit(&rates, starts, 4)?;
    fit.aic = None;
    let points = CurvePoints {
        observed: list_coordinates(&rates),
        fitted: vec![curve.sample_points(optimum, [0.0, end_s])],
    };
    Ok((fit, points))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_and_stop_enclose_the_high_rate_period() {
        let trial = TimingTrial {
            number: 1.0,
            peak_trial_duration_s: 60.0,
            fixed_interval_s: 30.0,
            response_times_s: vec![2.0, 28.0, 29.0, 30.0, 31.0, 58.0],
        };
        assert_eq!(trial.find_high_rate_period(), Some([28.0, 31.0]));
        assert_eq!(trial.find_quarter_life(), Some(2.0));
    }
}
