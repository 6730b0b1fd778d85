//! Selection from a sorted list by a sequence of advancing intervals, in amortised constant time.

use super::interval::Interval;
use operant_board::Micros;
use std::ops::Range;

/// The indices at which the previous selection from one list started and ended.
#[derive(Debug, Default)]
pub(super) struct IntervalSearchCursor {
    previous_start_index: usize,
    previous_end_index: usize,
}

impl IntervalSearchCursor {
    /// Returns the indices of the `items` whose time is in `interval`.
    ///
    /// `items` must be sorted by `get_time`. Neither bound of `interval` may be earlier than in the
    /// previous call, or the result is wrong.
    pub(super) fn advance_to_interval<T>(
        &mut self,
        items: &[T],
        interval: Interval,
        get_time: impl Fn(&T) -> Micros,
    ) -> Range<usize> {
        self.previous_start_index =
            search_exponentially(items, self.previous_start_index, |item| {
                get_time(item) < interval.start
            });
        self.previous_end_index = search_exponentially(
            items,
            self.previous_end_index.max(self.previous_start_index),
            |item| get_time(item) < interval.end,
        );
        self.previous_start_index..self.previous_end_index
    }
}

/// Returns the partition point of `items`, which is known to be at or after `start`.
fn search_exponentially<T>(items: &[T], mut start: usize, is_before: impl Fn(&T) -> bool) -> usize {
    let mut step = 1;
    while let Some(item) = items.get(start + step - 1)
        && is_before(item)
    {
        start += step;
        step *= 2;
    }
    let end = items.len().min(start + step - 1);
    start + items[start..end].partition_point(is_before)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_galloping_search_finds_the_partition_point_from_any_start() {
        let items: Vec<usize> = (0..40).collect();
        for expected in 0..=items.len() {
            for start in 0..=expected {
                assert_eq!(
                    search_exponentially(&items, start, |&item| item < expected),
                    expected
                );
            }
        }
    }
}
