//! A contiguous part of a session: the intersection of a trial, a period and a bin.

use super::cursor::IntervalSearchCursor;
use super::interval::{Interval, IntervalSet};
use super::record::LazySessionData;
use super::timeline::{EventStamp, TransitionSide};
use operant_board::Micros;
use std::ops::Range;

/// A part of a session. Spans that partition a session count each event and each microsecond once.
#[derive(Clone, Copy, Debug)]
pub(super) struct Span {
    /// The time that the trial and the period share.
    pub time: Interval,
    /// The readings of the session clock that the trial and the period share.
    pub clock: Interval,
    /// The number of the trial. The log, and not the time, says which events are a trial's own.
    pub trial_number: Option<usize>,
    /// The time for which the query's variables kept their values.
    pub variable_period: Interval,
    /// The bin's readings of the session clock.
    pub bin_clock_interval: Interval,
}

impl Span {
    /// Returns the span of the whole session.
    pub(super) fn from_session(record: &LazySessionData) -> Self {
        Self {
            time: Interval::ALL,
            clock: Interval::new(Micros::ZERO, record.session_end.session_clock),
            trial_number: None,
            variable_period: Interval::ALL,
            bin_clock_interval: Interval::ALL,
        }
    }

    /// Returns the span from the `start` of a trial to the start of the next, recorded or not.
    pub(super) fn from_trial(record: &LazySessionData, start: EventStamp) -> Self {
        let mut span = Self {
            time: Interval::new(start.time, Micros::NEVER),
            clock: Interval::new(start.session_clock, record.session_end.session_clock),
            trial_number: Some(start.trial_number),
            variable_period: Interval::ALL,
            bin_clock_interval: Interval::ALL,
        };
        if let Some(next) = record
            .get_trial_and_response_timeline()
            .trials
            .get(start.trial_number)
        {
            span.time = Interval::new(start.time, next.start.time);
            span.clock = Interval::new(start.session_clock, next.start.session_clock);
        }
        span
    }

    /// Returns whether the span is a whole bin or the whole session.
    pub(super) fn is_whole_bin_or_session(&self) -> bool {
        self.trial_number.is_none() && self.variable_period == Interval::ALL
    }

    /// Returns the indices of the `stamps` that are in the span.
    pub(super) fn find_stamp_index_range(
        &self,
        stamps: &[EventStamp],
        attribution: TransitionSide,
    ) -> Range<usize> {
        let in_bin = IntervalSearchCursor::default().advance_to_interval(
            stamps,
            self.bin_clock_interval,
            |stamp| stamp.session_clock,
        );
        let in_period = IntervalSearchCursor::default().advance_to_interval(
            stamps,
            self.variable_period,
            |stamp| attribution.get_state_lookup_time(stamp),
        );
        let mut start = in_bin.start.max(in_period.start);
        let mut end = in_bin.end.min(in_period.end);
        if let Some(trial) = self.trial_number {
            start = start.max(stamps.partition_point(|stamp| stamp.trial_number < trial));
            end = end.min(stamps.partition_point(|stamp| stamp.trial_number <= trial));
        }
        start..end.max(start)
    }

    /// Returns the span's length on the session clock.
    pub(super) fn measure_session_clock_duration(&self) -> Micros {
        self.clock.intersect(self.bin_clock_interval).length()
    }

    /// Returns the length of the span's overlap with `intervals`.
    ///
    /// Time for which the session clock was stopped is in the bin in which the clock stood.
    pub(super) fn measure_overlap(
        &self,
        record: &LazySessionData,
        intervals: &IntervalSet,
    ) -> Micros {
        let bin_time = record
            .get_full_timeline()
            .convert_clock_to_elapsed_interval(self.bin_clock_interval);
        intervals.measure_overlap(self.time.intersect(bin_time))
    }
}
