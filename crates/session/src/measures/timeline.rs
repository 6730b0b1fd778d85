//! The times of a session's events, by device, state and trial.

use super::interval::{Interval, IntervalSet};
use indexmap::IndexMap;
use operant_board::Micros;

/// The position of an event in its session.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct EventStamp {
    /// The time since the session's start, gaps included.
    pub time: Micros,
    /// The reading of the session clock.
    pub session_clock: Micros,
    /// The number of the event's trial, from 1, counting unrecorded trials. It is 0 before any.
    pub trial_number: usize,
}

/// The side of a simultaneous change of state or variable to which an event belongs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TransitionSide {
    /// The event belongs to the state that it ended, as a response does.
    Before,
    /// The event belongs to the state that began with it, as a pulse does.
    After,
}

impl TransitionSide {
    /// Returns the time whose state and variables apply to an event at `stamp`.
    pub(super) fn get_state_lookup_time(self, stamp: &EventStamp) -> Micros {
        match self {
            Self::Before => stamp.time - Micros(1),
            Self::After => stamp.time,
        }
    }
}

/// The events of one device.
#[derive(Debug, Default)]
pub(super) struct DeviceTimeline {
    pub responses: Vec<EventStamp>,
    /// The pulses that the operator did not give. Each has the trial that earned it.
    pub non_manual_pulses: Vec<EventStamp>,
    /// The first of `non_manual_pulses` in each train.
    pub train_onsets: Vec<EventStamp>,
    /// The time from each response to its release.
    pub input_active_intervals: IntervalSet,
    /// The time for which the output was on, the operator's pulses included.
    pub output_on_intervals: IntervalSet,
}

/// The visits to one state.
#[derive(Debug, Default)]
pub(super) struct StateTimeline {
    pub entries: Vec<EventStamp>,
    /// The time at which each visit ended, or `Micros::NEVER` if the session ended in it.
    pub exits: Vec<Micros>,
}

impl StateTimeline {
    /// Returns the time of entry of the visit that contains `time`, if there is one.
    pub(super) fn find_entry_time(&self, time: Micros) -> Option<Micros> {
        let index = self.exits.partition_point(|&exit| exit <= time);
        let entry = self.entries.get(index)?;
        if entry.time > time {
            return None;
        }
        Some(entry.time)
    }

    /// Returns the time that was spent in the state before `end`.
    pub(super) fn to_intervals(&self, end: Micros) -> IntervalSet {
        let mut intervals = IntervalSet::default();
        for (entry, &exit) in self.entries.iter().zip(&self.exits) {
            intervals.push_clipped(Interval::new(entry.time, exit.min(end)));
        }
        intervals
    }
}

/// A trial that began, whether or not it was recorded.
#[derive(Clone, Copy, Debug)]
pub(super) struct Trial {
    pub start: EventStamp,
    /// The last pulse that the trial earned, which may be in a later trial; or else its start.
    pub last_pulse: EventStamp,
}

/// The events of a session. Those of the kinds that were not read from its log are absent.
#[derive(Debug, Default)]
pub(super) struct Timeline {
    /// The events of each device of the layout.
    pub devices: Vec<DeviceTimeline>,
    pub states: IndexMap<String, StateTimeline>,
    /// The trials in order. The index of each is one less than its number.
    pub trials: Vec<Trial>,
    /// The start of each trial that has a row in the trial table.
    pub recorded_trial_starts: Vec<EventStamp>,
    /// The first pulse of each reinforcer, with the option that earned it.
    pub reinforcer_onsets_with_option: Vec<(EventStamp, Option<usize>)>,
    /// The events at which a stopped session clock may have started.
    pub possible_clock_restarts: Vec<EventStamp>,
}

impl Timeline {
    /// Returns the row of the trial table for the trial that contains `stamp`.
    pub(super) fn find_trial_row(&self, stamp: &EventStamp) -> Option<usize> {
        self.recorded_trial_starts
            .binary_search_by_key(&stamp.trial_number, |start| start.trial_number)
            .ok()
    }

    /// Returns the time for which the session clock's reading was in `clock`.
    pub(super) fn convert_clock_to_elapsed_interval(&self, clock: Interval) -> Interval {
        Interval::new(
            self.find_earliest_time_at_clock(clock.start),
            self.find_earliest_time_at_clock(clock.end),
        )
    }

    /// Returns the earliest time at which the session clock read `clock`.
    fn find_earliest_time_at_clock(&self, clock: Micros) -> Micros {
        if clock == Micros::NEVER {
            return Micros::NEVER;
        }
        let count = self
            .possible_clock_restarts
            .partition_point(|start| start.session_clock < clock);
        match self.possible_clock_restarts[..count].last() {
            Some(start) => start.time + (clock - start.session_clock),
            None => clock,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn time_with_the_clock_stopped_belongs_to_the_reading_at_which_it_stood() {
        // The clock stands at 10 from time 10 to time 15.
        let mut timeline = Timeline::default();
        for [time, clock] in [[0, 0], [10, 10], [15, 10]] {
            timeline.possible_clock_restarts.push(EventStamp {
                time: Micros(time),
                session_clock: Micros(clock),
                trial_number: 0,
            });
        }
        let first = Interval::new(Micros(0), Micros(10));
        assert_eq!(timeline.convert_clock_to_elapsed_interval(first), first);
        assert_eq!(
            timeline.convert_clock_to_elapsed_interval(Interval::new(Micros(10), Micros(20))),
            Interval::new(Micros(10), Micros(25))
        );
    }
}
