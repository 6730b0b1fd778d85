//! The time to the first response in each span, window or visit to a state. It includes no gap.

use super::cell::SessionSlice;
use super::cursor::IntervalSearchCursor;
use super::interval::Interval;
use super::record::LazySessionData;
use super::series::EventSeries;
use super::timeline::{EventStamp, StateTimeline, TransitionSide};
use operant_board::Micros;

/// The point from which a latency is timed, unless it is timed from a state's entry.
#[derive(Clone, Copy)]
enum LatencyStart {
    Clock(Micros),
    Time(Micros),
}

/// Returns the latencies of `responses` in `cell`, in seconds.
pub(super) fn list_latencies(
    record: &LazySessionData,
    cell: &SessionSlice,
    responses: &EventSeries,
) -> Vec<f64> {
    let stamps = responses.get_stamps(record);
    let mut collector = LatencyCollector {
        record,
        state_visits: responses.get_filter_state_visits(record),
        latencies: Vec::new(),
    };
    if let SessionSlice::Windows(windows) = cell {
        let mut cursor = IntervalSearchCursor::default();
        for (_, interval) in windows.iter(record) {
            let range = cursor.advance_to_interval(stamps, interval, |stamp| stamp.time);
            collector
                .add_first_response_latencies(&stamps[range], LatencyStart::Time(interval.start));
        }
        return collector.latencies;
    }
    for mut span in cell.list_spans(record).iter().copied() {
        let mut origin = LatencyStart::Clock(span.bin_clock_interval.start);
        if !span.is_whole_bin_or_session() {
            // A trial or a period has one latency, in the bin in which it began.
            if !span.bin_clock_interval.contains(span.clock.start) {
                continue;
            }
            span.bin_clock_interval = Interval::ALL;
            origin = LatencyStart::Time(span.time.start);
        }
        collector.add_first_response_latencies(
            &stamps[span.find_stamp_index_range(stamps, TransitionSide::Before)],
            origin,
        );
    }
    collector.latencies
}

struct LatencyCollector<'r, 's> {
    record: &'r LazySessionData<'s>,
    /// The visits to the state that the responses are restricted to, if there is one.
    state_visits: Option<&'r StateTimeline>,
    latencies: Vec<f64>,
}

impl LatencyCollector<'_, '_> {
    /// Adds the latency of the first of `responses`, or else of the first in each visit.
    fn add_first_response_latencies(&mut self, responses: &[EventStamp], origin: LatencyStart) {
        let Some(visits) = self.state_visits else {
            if let Some(first) = responses.first() {
                self.add_latency(first, origin);
            }
            return;
        };
        let mut previous_entry = None;
        for response in responses {
            let entry =
                visits.find_entry_time(TransitionSide::Before.get_state_lookup_time(response));
            if entry != previous_entry
                && let Some(entry_time) = entry
            {
                self.add_latency(response, LatencyStart::Time(entry_time));
            }
            previous_entry = entry;
        }
    }

    fn add_latency(&mut self, response: &EventStamp, origin: LatencyStart) {
        let latency = match origin {
            LatencyStart::Clock(clock) => response.session_clock - clock,
            LatencyStart::Time(time) => {
                let interval = Interval::new(time, response.time);
                self.record.non_gap_intervals.measure_overlap(interval)
            }
        };
        self.latencies.push(latency.as_secs_f64());
    }
}
