//! Matching where the reinforcer ratio changes within a session (Davison and Baum, 2000): by
//! component, by successive reinforcer, and in the seconds after each reinforcer.

use super::{DetailRow, StandardFit};
use crate::classical::LinearFit;
use crate::matching::compute_log_ratio;
use crate::{Estimate, NotFitted, OptionPair};
use std::iter::zip;

const MAX_SUCCESSIVE_REINFORCERS: usize = 30;
const PULSE_BIN_S: f64 = 2.0;
const PULSE_BIN_COUNT: usize = 20;

/// The matching lines and preference pulses of one subject.
pub struct ComponentFits {
    /// The line by component, then the lines by successive reinforcer, then any preference pulses.
    pub fits: Vec<StandardFit>,
    /// The log reinforcer ratio and log response ratio at each arranged ratio.
    pub log_ratio_points: Vec<(f64, f64)>,
    /// The sensitivity after each number of reinforcers in a component.
    pub sensitivity_by_reinforcer_count: Vec<(f64, Estimate)>,
    /// The log response ratio by seconds since a reinforcer on A, and on B.
    pub preference_pulses: [Vec<(f64, f64)>; 2],
}

/// The counts at one arranged reinforcer ratio.
struct RatioCounts {
    arranged_ratio: f64,
    responses: OptionPair,
    reinforcers: OptionPair,
}

/// Fits the matching lines and counts the preference pulses.
///
/// Each of `rows` has an arranged ratio, the reinforcer's number in its component, the responses
/// on A and B, and the reinforcers on A and B. Each of `responses` has its option, the option last
/// reinforced, and the seconds since then. Fails if fewer than three ratios are usable.
pub fn fit_component_matching(
    rows: &[[f64; 6]],
    responses: &[[f64; 3]],
) -> Result<ComponentFits, NotFitted> {
    let log_ratio_points = compute_overall_log_ratio_points(rows);
    let Some(overall_line) = fit_matching_line("by_component".into(), &log_ratio_points) else {
        return Err(NotFitted::from_insufficient_count(
            "different ratios with responses and reinforcers on both options",
            log_ratio_points.len().min(2),
            3,
        ));
    };
    let mut fits = vec![overall_line];

    let mut sensitivity_by_reinforcer_count = Vec::new();
    for count in 0..MAX_SUCCESSIVE_REINFORCERS {
        let points = compute_log_ratios_after_reinforcers(rows, count);
        if let Some(line) = fit_matching_line(format!("after_{count}"), &points) {
            sensitivity_by_reinforcer_count.push((count as f64, line.estimates[0]));
            fits.push(line.with_statistic("reinforcers", count as f64));
        }
    }

    let preference_pulses = compute_preference_pulses(responses);
    let mut detail_rows = Vec::new();
    for (last_reinforced_option, pulse) in zip(["a", "b"], &preference_pulses) {
        for &(since_reinforcer_s, log_ratio) in pulse {
            detail_rows.push(DetailRow::PulseBin {
                last_reinforced_option,
                since_reinforcer_s,
                log_ratio,
            });
        }
    }
    if !detail_rows.is_empty() {
        let mut fit = StandardFit::new("preference_pulses", detail_rows.len());
        fit.detail_rows = detail_rows;
        fits.push(fit);
    }
    Ok(ComponentFits {
        fits,
        log_ratio_points,
        sensitivity_by_reinforcer_count,
        preference_pulses,
    })
}

/// Returns the sums of `rows` at each arranged ratio, in ascending order of ratio.
fn sum_by_ratio<'a>(rows: impl Iterator<Item = &'a [f64; 6]>) -> Vec<RatioCounts> {
    let mut rows: Vec<_> = rows.collect();
    rows.sort_by(|[a, ..], [b, ..]| a.total_cmp(b));
    let mut sums: Vec<RatioCounts> = Vec::new();
    for &[
        arranged_ratio,
        _,
        responses_a,
        responses_b,
        reinforcers_a,
        reinforcers_b,
    ] in rows
    {
        match sums.last_mut() {
            Some(sum) if sum.arranged_ratio == arranged_ratio => {
                sum.responses[0] += responses_a;
                sum.responses[1] += responses_b;
                sum.reinforcers[0] += reinforcers_a;
                sum.reinforcers[1] += reinforcers_b;
            }
            _ => sums.push(RatioCounts {
                arranged_ratio,
                responses: [responses_a, responses_b],
                reinforcers: [reinforcers_a, reinforcers_b],
            }),
        }
    }
    sums
}

/// Returns the log reinforcer ratio and the log response ratio at each arranged ratio.
///
/// The reinforcer ratio is the obtained one, unless some row lacks its counts.
fn compute_overall_log_ratio_points(rows: &[[f64; 6]]) -> Vec<(f64, f64)> {
    let has_obtained_counts = rows.iter().all(|[.., a, b]| !(a + b).is_nan());
    let mut points = Vec::new();
    for counts in sum_by_ratio(rows.iter()) {
        let reinforcer_ratio = if has_obtained_counts {
            compute_log_ratio(Some(counts.reinforcers))
        } else {
            Some(counts.arranged_ratio.log10())
        };
        if let Some(x) = reinforcer_ratio
            && let Some(y) = compute_log_ratio(Some(counts.responses))
        {
            points.push((x, y));
        }
    }
    points
}

/// Returns the log arranged ratio and the log response ratio after `reinforcer_count` reinforcers
/// in a component. One reinforcer has no obtained ratio of its own.
fn compute_log_ratios_after_reinforcers(
    rows: &[[f64; 6]],
    reinforcer_count: usize,
) -> Vec<(f64, f64)> {
    let next_number = (reinforcer_count + 1) as f64;
    let mut points = Vec::new();
    for counts in sum_by_ratio(rows.iter().filter(|[_, number, ..]| *number == next_number)) {
        if let Some(y) = compute_log_ratio(Some(counts.responses)) {
            points.push((counts.arranged_ratio.log10(), y));
        }
    }
    points
}

/// Fits a line to `points` of log ratios. Returns `None` unless there are three, and x varies.
fn fit_matching_line(model_name: String, points: &[(f64, f64)]) -> Option<StandardFit> {
    let (xs, ys): (Vec<_>, Vec<_>) = points.iter().copied().unzip();
    let line = LinearFit::from_points(&xs, &ys)?;
    let fit = StandardFit::new(model_name, points.len())
        .with_wald("sensitivity", line.slope)
        .with_wald("log_bias", line.intercept)
        .with_statistic("r_squared", line.r_squared.unwrap_or(f64::NAN));
    Some(fit)
}

/// Returns the start and the log response ratio of each time bin after a reinforcer on A, and on B.
fn compute_preference_pulses(responses: &[[f64; 3]]) -> [Vec<(f64, f64)>; 2] {
    let mut counts = [[[0.0; 2]; PULSE_BIN_COUNT]; 2];
    for &[option, reinforced_option, elapsed_s] in responses {
        let is_complete = option >= 0.0 && reinforced_option >= 0.0 && elapsed_s >= 0.0;
        let bin = (elapsed_s / PULSE_BIN_S) as usize;
        if is_complete && bin < PULSE_BIN_COUNT {
            counts[usize::from(reinforced_option > 0.0)][bin][usize::from(option > 0.0)] += 1.0;
        }
    }
    let mut pulses = [Vec::new(), Vec::new()];
    for (pulse, bins) in zip(&mut pulses, counts) {
        for (bin, response_counts) in bins.into_iter().enumerate() {
            if let Some(log_ratio) = compute_log_ratio(Some(response_counts)) {
                pulse.push((bin as f64 * PULSE_BIN_S, log_ratio));
            }
        }
    }
    pulses
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strict_matching_has_unit_sensitivity() {
        let rows =
            [0.1, 1.0, 10.0].map(|ratio| [ratio, 1.0, 100.0 * ratio, 100.0, 10.0 * ratio, 10.0]);
        let result = fit_component_matching(&rows, &[]).unwrap();
        assert!((result.fits[0].params["sensitivity"] - 1.0).abs() < 1e-12);
        assert_eq!(result.fits[1].model, "after_0");
    }
}
