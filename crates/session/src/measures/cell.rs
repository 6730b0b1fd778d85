//! The part of a session over which one value is taken, and the counts and times in it.

use super::cursor::IntervalSearchCursor;
use super::interval::IntervalSet;
use super::record::LazySessionData;
use super::series::EventSeries;
use super::span::Span;
use super::window::{EventIndexSet, PeriEventWindows, WindowTotals};
use std::borrow::Cow;

/// A part of a session. A row is an index into the trial table.
#[derive(Clone, Copy)]
pub(super) enum SessionSlice<'a> {
    /// The whole session, whose summary has its totals.
    Session,
    /// Whole trials. Their spans are found only if they are needed, since that reads the log.
    Rows(&'a [usize]),
    /// Spans in order of time, with the rows of the trials that began in them.
    Spans {
        spans: &'a [Span],
        rows: &'a [usize],
    },
    Windows(PeriEventWindows<'a>),
}

/// A count, or a time in microseconds, in a cell.
#[derive(Clone, Copy, Debug)]
pub(super) struct CountOrDuration {
    /// The total over all observed time, from which rates and shares are computed.
    pub observed_total: f64,
    /// The value to report: the total, or in windows the mean over the complete ones.
    pub total_or_window_mean: Option<f64>,
}

impl CountOrDuration {
    pub(super) fn from_total(total: u64) -> Self {
        Self {
            observed_total: total as f64,
            total_or_window_mean: Some(total as f64),
        }
    }

    fn from_windows(totals: WindowTotals) -> Self {
        let mut value = None;
        if totals.complete_window_count > 0 {
            value = Some(totals.complete_window_total as f64 / totals.complete_window_count as f64);
        }
        Self {
            observed_total: totals.total as f64,
            total_or_window_mean: value,
        }
    }
}

impl<'a> SessionSlice<'a> {
    /// Returns the cell's spans. A cell of windows has none.
    pub(super) fn list_spans(&self, record: &LazySessionData) -> Cow<'a, [Span]> {
        match *self {
            Self::Session => Cow::Owned(vec![Span::from_session(record)]),
            Self::Spans { spans, .. } => Cow::Borrowed(spans),
            Self::Windows(_) => Cow::Borrowed(&[]),
            Self::Rows(rows) => {
                let mut spans = Vec::new();
                for &row in rows {
                    if let Some(start) = record.find_trial_start(row) {
                        spans.push(Span::from_trial(record, start));
                    }
                }
                Cow::Owned(spans)
            }
        }
    }

    /// Returns the rows of the cell's trials. In windows, a trial is listed once for each event.
    pub(super) fn list_trial_rows(&self, record: &LazySessionData) -> Cow<'a, [usize]> {
        match *self {
            Self::Session => (0..record.count_rows()).collect(),
            Self::Rows(rows) | Self::Spans { rows, .. } => Cow::Borrowed(rows),
            Self::Windows(windows) => {
                let timeline = record.get_trial_and_response_timeline();
                let mut rows = Vec::new();
                for (event, _) in windows.iter(record) {
                    rows.extend(timeline.find_trial_row(event));
                }
                Cow::Owned(rows)
            }
        }
    }

    /// Returns the events of `series` that are in the cell.
    pub(super) fn select_events(
        &self,
        record: &LazySessionData,
        series: &EventSeries,
    ) -> EventIndexSet {
        let stamps = series.get_stamps(record);
        let mut selection = EventIndexSet::default();
        if let Self::Windows(windows) = self {
            let mut cursor = IntervalSearchCursor::default();
            for (_, interval) in windows.iter(record) {
                selection.push(cursor.advance_to_interval(stamps, interval, |stamp| stamp.time));
            }
            return selection;
        }
        for span in self.list_spans(record).iter() {
            selection.push(span.find_stamp_index_range(stamps, series.get_transition_side()));
        }
        selection
    }

    /// Counts the events of `series` in the cell.
    pub(super) fn count_events(
        &self,
        record: &LazySessionData,
        series: &EventSeries,
    ) -> CountOrDuration {
        let stamps = series.get_stamps(record);
        if let Self::Windows(windows) = self {
            let mut cursor = IntervalSearchCursor::default();
            return CountOrDuration::from_windows(windows.sum_over_windows(record, |interval| {
                cursor
                    .advance_to_interval(stamps, interval, |stamp| stamp.time)
                    .len() as u64
            }));
        }
        let mut total = 0;
        for span in self.list_spans(record).iter() {
            total += span
                .find_stamp_index_range(stamps, series.get_transition_side())
                .len() as u64;
        }
        CountOrDuration::from_total(total)
    }

    /// Returns the length of the cell's overlap with `intervals`.
    pub(super) fn measure_overlap(
        &self,
        record: &LazySessionData,
        intervals: &IntervalSet,
    ) -> CountOrDuration {
        if let Self::Windows(windows) = self {
            let mut cursor = IntervalSearchCursor::default();
            return CountOrDuration::from_windows(windows.sum_over_windows(record, |interval| {
                intervals
                    .measure_overlap_with_cursor(interval, &mut cursor)
                    .0
            }));
        }
        let mut total = 0;
        for span in self.list_spans(record).iter() {
            total += span.measure_overlap(record, intervals).0;
        }
        CountOrDuration::from_total(total)
    }

    /// Returns the cell's time on the session clock, or for windows their time outside gaps.
    pub(super) fn measure_observed_duration(&self, record: &LazySessionData) -> CountOrDuration {
        if let Self::Windows(_) = self {
            return self.measure_overlap(record, &record.non_gap_intervals);
        }
        let mut total = 0;
        for span in self.list_spans(record).iter() {
            total += span.measure_session_clock_duration().0;
        }
        CountOrDuration::from_total(total)
    }
}
