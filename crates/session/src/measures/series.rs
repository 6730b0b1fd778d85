//! The sequences of events, and the sets of intervals, that measures count and time.

use super::interval::IntervalSet;
use super::record::LazySessionData;
use super::timeline::{EventStamp, StateTimeline, TransitionSide};
use operant_board::Micros;
use std::cell::OnceCell;

/// A kind of event. A number is the index of a device, unless the variant says otherwise.
#[derive(Clone, Debug)]
pub(super) enum EventKind {
    Responses(usize),
    Pulses(usize),
    TrainOnsets(usize),
    /// The entries to the state of this name.
    Entries(String),
    /// The reinforcers that the option of this index earned.
    Reinforcers(usize),
    TrialStarts,
}

/// The events of one kind, in order, perhaps only those in one state.
pub(super) struct EventSeries {
    pub kind: EventKind,
    pub state_filter: Option<String>,
    /// The events, if they are not a list that the timeline already has.
    filtered_stamps: OnceCell<Vec<EventStamp>>,
}

impl EventSeries {
    /// Creates a series, and declares to `record` which rows of the log it needs.
    pub(super) fn new(record: &LazySessionData, kind: EventKind, state: Option<&str>) -> Self {
        match kind {
            EventKind::Responses(device) if state.is_none() => record.request_responses(device),
            EventKind::TrialStarts => {}
            _ => record.request_full_timeline(),
        }
        Self {
            kind,
            state_filter: state.map(str::to_owned),
            filtered_stamps: OnceCell::new(),
        }
    }

    pub(super) fn get_transition_side(&self) -> TransitionSide {
        match self.kind {
            EventKind::Responses(_) => TransitionSide::Before,
            _ => TransitionSide::After,
        }
    }

    /// Returns the visits to the state that the series is restricted to, if it was ever entered.
    pub(super) fn get_filter_state_visits<'r>(
        &self,
        record: &'r LazySessionData,
    ) -> Option<&'r StateTimeline> {
        let state = self.state_filter.as_ref()?;
        record.get_full_timeline().states.get(state)
    }

    pub(super) fn get_stamps<'a>(&'a self, record: &'a LazySessionData) -> &'a [EventStamp] {
        if let EventKind::Reinforcers(option) = self.kind {
            return self
                .filtered_stamps
                .get_or_init(|| list_reinforcers(record, option));
        }
        let stamps = find_stamps(record, &self.kind).unwrap_or_default();
        if self.state_filter.is_none() {
            return stamps;
        }
        self.filtered_stamps
            .get_or_init(|| self.filter_by_state(record, stamps))
    }

    fn filter_by_state(&self, record: &LazySessionData, stamps: &[EventStamp]) -> Vec<EventStamp> {
        let mut filtered = Vec::new();
        let Some(visits) = self.get_filter_state_visits(record) else {
            return filtered;
        };
        let attribution = self.get_transition_side();
        for stamp in stamps {
            if visits
                .find_entry_time(attribution.get_state_lookup_time(stamp))
                .is_some()
            {
                filtered.push(*stamp);
            }
        }
        filtered
    }
}

/// Returns the timeline's list of the events of `kind`, if it has one.
fn find_stamps<'r>(record: &'r LazySessionData, kind: &EventKind) -> Option<&'r [EventStamp]> {
    let timeline = record.get_trial_and_response_timeline();
    let stamps = match kind {
        EventKind::Responses(device) => &timeline.devices.get(*device)?.responses,
        EventKind::Pulses(device) => &timeline.devices.get(*device)?.non_manual_pulses,
        EventKind::TrainOnsets(device) => &timeline.devices.get(*device)?.train_onsets,
        EventKind::Entries(state) => &timeline.states.get(state)?.entries,
        EventKind::TrialStarts => &timeline.recorded_trial_starts,
        EventKind::Reinforcers(_) => return None,
    };
    Some(stamps)
}

fn list_reinforcers(record: &LazySessionData, option: usize) -> Vec<EventStamp> {
    let mut stamps = Vec::new();
    for &(stamp, earning_option) in &record.get_full_timeline().reinforcer_onsets_with_option {
        if earning_option == Some(option) {
            stamps.push(stamp);
        }
    }
    stamps
}

/// A condition that lasts for a time. A number is the index of a device.
#[derive(Clone, Debug)]
pub(super) enum DurationKind {
    Active(usize),
    On(usize),
    /// The session is in the state of this name.
    State(String),
}

/// The time for which a condition held, perhaps only in one state. It never includes a gap.
pub(super) struct DurationSeries {
    kind: DurationKind,
    state_filter: Option<String>,
    intervals: OnceCell<IntervalSet>,
}

impl DurationSeries {
    /// Creates a series, and declares to `record` that it needs the whole log.
    pub(super) fn new(record: &LazySessionData, kind: DurationKind, state: Option<&str>) -> Self {
        record.request_full_timeline();
        Self {
            kind,
            state_filter: state.map(str::to_owned),
            intervals: OnceCell::new(),
        }
    }

    pub(super) fn get_intervals(&self, record: &LazySessionData) -> &IntervalSet {
        self.intervals
            .get_or_init(|| self.compute_intervals(record).unwrap_or_default())
    }

    fn compute_intervals(&self, record: &LazySessionData) -> Option<IntervalSet> {
        let timeline = record.get_full_timeline();
        let all_intervals = match &self.kind {
            DurationKind::Active(device) => &timeline.devices.get(*device)?.input_active_intervals,
            DurationKind::On(device) => &timeline.devices.get(*device)?.output_on_intervals,
            DurationKind::State(name) => &timeline
                .states
                .get(name)?
                .to_intervals(record.session_end.time),
        };
        let intervals = all_intervals.intersect(&record.non_gap_intervals);
        let Some(state) = &self.state_filter else {
            return Some(intervals);
        };
        // A pulse that outlasts the session belongs to its last state.
        let visits = timeline.states.get(state)?.to_intervals(Micros::NEVER);
        Some(intervals.intersect(&visits))
    }
}
