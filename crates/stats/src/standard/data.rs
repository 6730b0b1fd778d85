//! The data points that curves are fitted to, and the grid on which fitted curves are drawn.

use itertools::Itertools;

/// The number of line segments in a drawn curve.
const PLOT_SEGMENTS: u32 = 80;

/// A predictor x, a response y and a count n, in that order.
pub(super) type DataPoint = [f64; 3];

/// Returns the minimum and maximum of `values`, or zeros if there are none.
pub(super) fn find_range(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.minmax().into_option().unwrap_or_default().into()
}

/// Returns the minimum and maximum x of `data`, or zeros if it is empty.
pub(super) fn find_x_range(data: &[DataPoint]) -> [f64; 2] {
    find_range(data.iter().map(|&[x, _, _]| x))
}

/// Returns one point for each distinct x in ascending order, with the sums of its y and n.
pub(super) fn sum_by_x(mut data: Vec<DataPoint>) -> Vec<DataPoint> {
    data.sort_unstable_by(|[a, ..], [b, ..]| a.total_cmp(b));
    data.dedup_by(|[x, y, count], [kept_x, y_sum, count_sum]| {
        if x != kept_x {
            return false;
        }
        *y_sum += *y;
        *count_sum += *count;
        true
    });
    data
}

/// Returns the (x, y) of each point of `data`.
pub(super) fn list_coordinates(data: &[DataPoint]) -> Vec<(f64, f64)> {
    data.iter().map(|&[x, y, _]| (x, y)).collect()
}

/// Returns evenly spaced values from `low` to `high` inclusive, at which to draw a curve.
pub(super) fn generate_plot_grid([low, high]: [f64; 2]) -> impl Iterator<Item = f64> {
    (0..=PLOT_SEGMENTS)
        .map(move |step| low + (high - low) * f64::from(step) / f64::from(PLOT_SEGMENTS))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn points_with_equal_x_are_summed() {
        let data = vec![[2.0, 1.0, 1.0], [1.0, 5.0, 2.0], [2.0, 3.0, 1.0]];
        assert_eq!(sum_by_x(data), [[1.0, 5.0, 2.0], [2.0, 4.0, 2.0]]);
    }
}
