//! Half-open intervals of time, and sets of them whose overlap with an interval is quick to measure.

use super::cursor::IntervalSearchCursor;
use operant_board::Micros;

/// The times from `start` up to, but not including, `end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interval {
    pub start: Micros,
    pub end: Micros,
}

impl Interval {
    /// The interval that contains every time.
    pub(super) const ALL: Self = Self {
        start: Micros::ZERO,
        end: Micros::NEVER,
    };

    /// Creates an interval, which is empty if `end` is not after `start`.
    pub(super) fn new(start: Micros, end: Micros) -> Self {
        Self {
            start,
            end: end.max(start),
        }
    }

    pub(super) fn length(self) -> Micros {
        self.end - self.start
    }

    pub(super) fn is_empty(self) -> bool {
        self.start == self.end
    }

    pub(super) fn contains(self, time: Micros) -> bool {
        self.start <= time && time < self.end
    }

    pub(super) fn intersect(self, other: Self) -> Self {
        Self::new(self.start.max(other.start), self.end.min(other.end))
    }
}

/// A set of disjoint intervals in increasing order.
#[derive(Clone, Debug, Default)]
pub(super) struct IntervalSet {
    intervals: Vec<Interval>,
    /// For each interval, the total length of the intervals before it.
    preceding_lengths: Vec<Micros>,
    total_length: Micros,
}

impl IntervalSet {
    /// Appends the part of `interval` that is after every interval in the set.
    pub(super) fn push_clipped(&mut self, mut interval: Interval) {
        if let Some(last) = self.intervals.last() {
            interval = Interval::new(interval.start.max(last.end), interval.end);
        }
        if interval.is_empty() {
            return;
        }
        self.intervals.push(interval);
        self.preceding_lengths.push(self.total_length);
        self.total_length += interval.length();
    }

    /// Returns the times that are in both sets.
    pub(super) fn intersect(&self, other: &Self) -> Self {
        let mut intersection = Self::default();
        let mut left_index = 0;
        let mut right_index = 0;
        while let Some(&left) = self.intervals.get(left_index)
            && let Some(&right) = other.intervals.get(right_index)
        {
            intersection.push_clipped(left.intersect(right));
            if left.end < right.end {
                left_index += 1;
            } else {
                right_index += 1;
            }
        }
        intersection
    }

    /// Returns the length of the set's overlap with `interval`.
    pub(super) fn measure_overlap(&self, interval: Interval) -> Micros {
        self.measure_overlap_with_cursor(interval, &mut IntervalSearchCursor::default())
    }

    /// Does the same as [`Self::measure_overlap`], for one of a sequence of advancing intervals.
    pub(super) fn measure_overlap_with_cursor(
        &self,
        interval: Interval,
        cursor: &mut IntervalSearchCursor,
    ) -> Micros {
        let range = cursor.advance_to_interval(&self.intervals, interval, |member| member.end);
        self.measure_length_before(interval.end, range.end)
            - self.measure_length_before(interval.start, range.start)
    }

    /// Returns the set's length before `time`. `index` counts the intervals that end before `time`.
    fn measure_length_before(&self, time: Micros, index: usize) -> Micros {
        match self.intervals.get(index) {
            Some(interval) => self.preceding_lengths[index] + (time - interval.start),
            None => self.total_length,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_set(bounds: &[[u64; 2]]) -> IntervalSet {
        let mut set = IntervalSet::default();
        for &[start, end] in bounds {
            set.push_clipped(Interval::new(Micros(start), Micros(end)));
        }
        set
    }

    #[test]
    fn the_overlap_with_every_interval_equals_a_direct_count() {
        let set = create_set(&[[2, 5], [5, 6], [9, 9], [10, 14], [12, 15]]);
        let members = [2, 3, 4, 5, 10, 11, 12, 13, 14];
        for start in 0..18 {
            for end in start..18 {
                let expected = (start..end).filter(|time| members.contains(time)).count();
                let actual = set.measure_overlap(Interval::new(Micros(start), Micros(end)));
                assert_eq!(actual, Micros(expected as u64), "{start}..{end}");
            }
        }
    }

    #[test]
    fn an_intersection_has_the_times_that_are_in_both_sets() {
        let unbounded = create_set(&[[0, 4], [8, u64::MAX]]);
        let intersection = unbounded.intersect(&create_set(&[[1, 2], [3, 10], [20, 21]]));
        assert_eq!(intersection.measure_overlap(Interval::ALL), Micros(5));
    }
}
