//! Sessions checked against oracles: independent implementations of the published procedures, which
//! read only the input and output edges. All times are in microseconds.

mod concurrent_vi;
mod logs;
mod risky_choice;
mod training;

use anyhow::{Result, bail};

/// The number of intervals in the variable-interval and variable-time schedules under test.
const FLESHLER_HOFFMAN_INTERVAL_COUNT: usize = 10;

/// Inclusive bounds on an interval that cannot be observed directly.
#[derive(Clone, Copy, Debug)]
struct IntervalBounds {
    min: u64,
    max: u64,
}

impl IntervalBounds {
    const UNBOUNDED: Self = Self {
        min: 0,
        max: u64::MAX,
    };
}

/// Returns the `count` intervals of Fleshler and Hoffman (1962) for `mean`, shortest first.
///
/// With N = `count`, interval n is `mean` × (1 + ln N + (N − n) ln(N − n) − (N − n + 1) ln(N − n + 1)).
fn compute_fleshler_hoffman_intervals(mean: u64, count: usize) -> Vec<u64> {
    let mut intervals = Vec::new();
    for n in 1..=count {
        let factor =
            1.0 + (count as f64).ln() + compute_x_ln_x(count - n) - compute_x_ln_x(count - n + 1);
        intervals.push((mean as f64 * factor).round() as u64);
    }
    intervals
}

/// Returns x ln x, or its limit of 0 at x = 0.
fn compute_x_ln_x(x: usize) -> f64 {
    if x == 0 {
        return 0.0;
    }
    x as f64 * (x as f64).ln()
}

/// Checks that each block of ten `bounds` fits a permutation of the ten intervals for `mean`.
fn check_sampled_without_replacement(bounds: &[IntervalBounds], mean: u64) -> Result<()> {
    for block in bounds.chunks(FLESHLER_HOFFMAN_INTERVAL_COUNT) {
        // Greedy matching: in order of upper bound, each takes the shortest interval that fits.
        let mut block = block.to_vec();
        block.sort_by_key(|bounds| bounds.max);
        let mut unused = compute_fleshler_hoffman_intervals(mean, FLESHLER_HOFFMAN_INTERVAL_COUNT);
        for &IntervalBounds { min, max } in &block {
            let Some(index) = unused
                .iter()
                .position(|interval| (min..=max).contains(interval))
            else {
                bail!("no unused interval lies in {min}..={max}, in block {block:?}");
            };
            unused.remove(index);
        }
    }
    Ok(())
}

/// Returns whether `success_count` is within four standard deviations of the binomial mean.
fn is_plausible_binomial(success_count: usize, trial_count: usize, probability: f64) -> bool {
    let mean = trial_count as f64 * probability;
    let standard_deviation = (mean * (1.0 - probability)).sqrt();
    (success_count as f64 - mean).abs() <= 4.0 * standard_deviation
}

fn round_to_milliseconds(intervals: &[u64]) -> Vec<u64> {
    intervals
        .iter()
        .map(|micros| (micros + 500) / 1000)
        .collect()
}

#[test]
fn oracle_intervals_match_the_published_values() {
    let ten_intervals = round_to_milliseconds(&compute_fleshler_hoffman_intervals(10_000_000, 10));
    let twelve_intervals =
        round_to_milliseconds(&compute_fleshler_hoffman_intervals(30_000_000, 12));

    assert_eq!(
        ten_intervals,
        [
            518, 1631, 2884, 4318, 5992, 8006, 10_532, 13_930, 19_163, 33_026
        ]
    );
    assert_eq!(twelve_intervals[..3], [1286, 4017, 7022]);
    assert_eq!(twelve_intervals[11..], [104_547]);
}
