//! Windows of time around events.
//!
//! A window is computed from its event whenever it is needed, so memory does not grow with the
//! product of events and bins.

use super::cursor::IntervalSearchCursor;
use super::interval::Interval;
use super::record::LazySessionData;
use super::timeline::EventStamp;
use operant_board::Micros;
use std::ops::Range;

/// A set of indices into a list of events, stored as disjoint ranges in increasing order.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct EventIndexSet {
    ranges: Vec<Range<usize>>,
}

impl EventIndexSet {
    /// Adds the indices in `range`, which must not start before a range that was added earlier.
    pub(super) fn push(&mut self, range: Range<usize>) {
        if range.is_empty() {
            return;
        }
        match self.ranges.last_mut() {
            Some(last) if range.start <= last.end => last.end = last.end.max(range.end),
            _ => self.ranges.push(range),
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = usize> {
        self.ranges.iter().cloned().flatten()
    }
}

/// The same window, or the same bin of a window, around each of some events.
#[derive(Clone, Copy)]
pub(super) struct PeriEventWindows<'a> {
    pub events: &'a [EventStamp],
    pub selection: &'a EventIndexSet,
    /// The start of each window relative to its event, in microseconds.
    pub start_offset_us: i64,
    /// The end of each window relative to its event, in microseconds.
    pub end_offset_us: i64,
}

/// The totals of a count, or of a time in microseconds, over windows.
#[derive(Debug, Default)]
pub(super) struct WindowTotals {
    /// The total over every window.
    pub total: u64,
    /// The total over the windows that overlap neither a gap nor the session's edge.
    pub complete_window_total: u64,
    /// The number of windows in `complete_window_total`.
    pub complete_window_count: u64,
}

impl PeriEventWindows<'_> {
    /// Returns each event with the part of its window that is in the session, unless that is empty.
    pub(super) fn iter(
        &self,
        record: &LazySessionData,
    ) -> impl Iterator<Item = (&EventStamp, Interval)> {
        let session_end = record.session_end.time;
        self.selection.iter().filter_map(move |index| {
            let event = &self.events[index];
            let start = Micros(event.time.0.saturating_add_signed(self.start_offset_us));
            let end = Micros(event.time.0.saturating_add_signed(self.end_offset_us));
            let interval = Interval::new(start, end.min(session_end));
            if interval.is_empty() {
                return None;
            }
            Some((event, interval))
        })
    }

    /// Returns whether no window has any time in the session.
    pub(super) fn is_empty(&self, record: &LazySessionData) -> bool {
        self.iter(record).next().is_none()
    }

    /// Sums `measure` over the windows, which it is given in order of time.
    pub(super) fn sum_over_windows(
        &self,
        record: &LazySessionData,
        mut measure: impl FnMut(Interval) -> u64,
    ) -> WindowTotals {
        let full_length = Micros(self.end_offset_us.abs_diff(self.start_offset_us));
        let mut cursor = IntervalSearchCursor::default();
        let mut totals = WindowTotals::default();
        for (_, interval) in self.iter(record) {
            let amount = measure(interval);
            totals.total += amount;
            if record
                .non_gap_intervals
                .measure_overlap_with_cursor(interval, &mut cursor)
                == full_length
            {
                totals.complete_window_total += amount;
                totals.complete_window_count += 1;
            }
        }
        totals
    }
}
