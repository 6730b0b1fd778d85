//! Histograms of durations, on a logarithmic scale.

use operant_board::Micros;
use operant_plot::{Axis, Plot};
use std::collections::BTreeMap;

const BINS_PER_DECADE: f64 = 8.0;
/// The durations that the axis of every histogram covers.
const MIN_AXIS_RANGE_S: [f64; 2] = [0.032, 316.0];
/// A histogram is drawn only if some series has this many durations.
const MIN_SAMPLES_TO_PLOT: usize = 20;

/// The durations of one device or option.
pub(super) struct DurationSeries<'e> {
    pub label: &'e str,
    pub durations: &'e [Micros],
}

/// Plots a histogram of each series, or returns `None` if all have too few durations.
///
/// `quantity` names the durations on the x axis.
pub(super) fn plot_durations(
    title: &str,
    quantity: &str,
    all_series: &[DurationSeries],
) -> Option<Plot> {
    if all_series
        .iter()
        .all(|series| series.durations.len() < MIN_SAMPLES_TO_PLOT)
    {
        return None;
    }
    let x_axis = Axis::new_logarithmic(format!("{quantity} (s, log scale)"))
        .with_min_range(MIN_AXIS_RANGE_S[0], MIN_AXIS_RANGE_S[1]);
    let y_axis = Axis::new_integer("Count").with_min_range(0.0, 0.0);
    let mut plot = Plot::new(title, x_axis, y_axis);
    for series in all_series {
        plot = plot.with_histogram(series.label, count_log_bins(series.durations));
    }
    Some(plot)
}

/// Returns the left edge, right edge and count of each bin from the first occupied one to the last.
///
/// The edges are in seconds. A duration of zero is in the first bin.
fn count_log_bins(durations: &[Micros]) -> Vec<(f64, f64, f64)> {
    let mut counts: BTreeMap<i32, u32> = BTreeMap::new();
    let mut zero_count = 0;
    for &duration in durations {
        if duration == Micros::ZERO {
            zero_count += 1;
        } else {
            *counts
                .entry(find_bin_index(duration.as_secs_f64()))
                .or_default() += 1;
        }
    }
    if zero_count > 0 {
        let mut index = find_bin_index(MIN_AXIS_RANGE_S[0]);
        if let Some(&first_index) = counts.keys().next() {
            index = index.min(first_index);
        }
        *counts.entry(index).or_default() += zero_count;
    }

    let mut bins = Vec::new();
    if let Some(&first_index) = counts.keys().next()
        && let Some(&last_index) = counts.keys().next_back()
    {
        for index in first_index..=last_index {
            let left_edge = compute_left_edge_s(index);
            let right_edge = compute_left_edge_s(index + 1);
            let count = counts.get(&index).copied().unwrap_or(0);
            bins.push((left_edge, right_edge, f64::from(count)));
        }
    }
    bins
}

fn find_bin_index(duration_s: f64) -> i32 {
    (duration_s.log10() * BINS_PER_DECADE).floor() as i32
}

fn compute_left_edge_s(bin_index: i32) -> f64 {
    10f64.powf(f64::from(bin_index) / BINS_PER_DECADE)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_duration_is_between_the_edges_of_its_bin() {
        let durations = [0.0, 1.1, 1.2, 10.5, 9000.0].map(Micros::from_secs_f64);
        let mut bins = count_log_bins(&durations);
        assert!(bins.windows(2).all(|pair| pair[0].1 == pair[1].0));
        bins.retain(|&(_, _, count)| count > 0.0);
        let expected_bins = [(0.031_623, 1.0), (1.0, 2.0), (10.0, 1.0), (7498.942, 1.0)];
        assert_eq!(bins.len(), expected_bins.len());
        for (index, (left_edge, right_edge, count)) in bins.into_iter().enumerate() {
            let (expected_edge, expected_count) = expected_bins[index];
            assert!((left_edge / expected_edge - 1.0).abs() < 1e-4);
            assert!((right_edge / left_edge - 1.3335).abs() < 1e-4);
            assert_eq!(count, expected_count);
        }
    }

    #[test]
    fn no_duration_gives_no_bin() {
        assert!(count_log_bins(&[]).is_empty());
    }
}
