//! Builds a timeline from the rows of a session's log.

use super::ProtocolSymbols;
use super::interval::{Interval, IntervalSet};
use super::line_filter::read_header_and_matching_lines;
use super::timeline::{DeviceTimeline, EventStamp, Timeline, Trial};
use crate::log::{AnnotatedRow, LogEvent, LogReader, RowKind, SessionDirectory, SessionLayout};
use anyhow::Result;
use indexmap::IndexMap;
use operant_board::Micros;
use operant_protocol::DeviceKind;
use std::collections::BTreeSet;
use std::fs::File;

/// The rows to read for a timeline that has only responses and trials.
#[derive(Clone, Debug, Default)]
pub(super) struct ResponseFilter {
    /// The indices of the devices whose responses are read.
    pub device_indices: BTreeSet<usize>,
    /// Whether trials are left unread, so that every stamp's trial is 0.
    pub skips_trials: bool,
}

/// Reads the responses and trials that `filter` selects.
///
/// The line number in an error counts only the selected rows.
pub(super) fn read_response_timeline(
    directory: &SessionDirectory,
    layout: &SessionLayout,
    filter: &ResponseFilter,
) -> Result<Timeline> {
    let mut patterns = Vec::new();
    for &device in &filter.device_indices {
        patterns.push(format!(",input,{},1,", layout.devices[device].name));
    }
    if !filter.skips_trials {
        patterns.push(",trial,".to_owned());
    }
    let text = read_header_and_matching_lines(
        File::open(directory.file_path(SessionDirectory::EVENTS_FILE))?,
        &patterns,
    )?;
    let mut builder = TimelineBuilder::new(layout);
    LogReader::new(text.as_slice(), SessionDirectory::EVENTS_FILE)?
        .for_each_annotated_row(layout, |row| builder.add_response_or_trial(row))?;
    Ok(builder.timeline)
}

/// Reads every event of a session that ended at `end`.
pub(super) fn read_full_timeline(
    directory: &SessionDirectory,
    layout: &SessionLayout,
    naming: &ProtocolSymbols,
    end: Micros,
) -> Result<Timeline> {
    let kinds = [
        RowKind::Input,
        RowKind::Trial,
        RowKind::Output,
        RowKind::State,
        RowKind::Resumed,
    ];
    let mut builder = TimelineBuilder::new(layout);
    let log = directory.open_log()?.with_kind_filter(&kinds);
    log.for_each_annotated_row(layout, |row| builder.add_row(row, naming))?;
    Ok(builder.finish(end))
}

/// The level of an input or an output.
#[derive(Clone, Default)]
struct OnIntervalTracker {
    on_since: Option<Micros>,
}

impl OnIntervalTracker {
    fn turn_on(&mut self, time: Micros) {
        self.on_since.get_or_insert(time);
    }

    /// Adds the time since the level went on, if it did, to `intervals`.
    fn turn_off(&mut self, time: Micros, intervals: &mut IntervalSet) {
        if let Some(start) = self.on_since.take() {
            intervals.push_clipped(Interval::new(start, time));
        }
    }
}

/// The progress of a train on a device whose pulses the fold does not relate to deliveries.
#[derive(Clone, Default)]
struct TrainTracker {
    requested_count: u32,
    given_count: u32,
}

impl TrainTracker {
    fn new(requested_count: u32) -> Self {
        Self {
            requested_count,
            given_count: 0,
        }
    }

    fn is_in_progress(&self) -> bool {
        self.given_count < self.requested_count
    }

    /// Counts a pulse, and returns whether it is the first of a train or is in no train.
    fn count_pulse_and_detect_onset(&mut self) -> bool {
        if !self.is_in_progress() {
            return true;
        }
        self.given_count += 1;
        self.given_count == 1
    }
}

#[derive(Clone, Default)]
struct DeviceTracker {
    input: OnIntervalTracker,
    output: OnIntervalTracker,
    train: TrainTracker,
}

struct TimelineBuilder<'l> {
    layout: &'l SessionLayout,
    timeline: Timeline,
    trackers: Vec<DeviceTracker>,
    /// The index of the current state of each of the protocol's parts.
    current_state_index_by_part: IndexMap<Option<usize>, usize>,
    /// The index of the state that was entered last.
    last_entered_state_index: Option<usize>,
}

impl<'l> TimelineBuilder<'l> {
    fn new(layout: &'l SessionLayout) -> Self {
        let mut timeline = Timeline::default();
        let device_count = layout.devices.len();
        timeline
            .devices
            .resize_with(device_count, DeviceTimeline::default);
        Self {
            layout,
            timeline,
            trackers: vec![DeviceTracker::default(); device_count],
            current_state_index_by_part: IndexMap::new(),
            last_entered_state_index: None,
        }
    }

    fn add_response_or_trial(&mut self, row: &AnnotatedRow) {
        let stamp = create_stamp(row);
        if stamp.trial_number > self.timeline.trials.len() {
            self.timeline.trials.push(Trial {
                start: stamp,
                last_pulse: stamp,
            });
        }
        if row.event == LogEvent::Response
            && let Some(device) = row.device_index
        {
            self.timeline.devices[device].responses.push(stamp);
        }
        if row.event == LogEvent::TrialRecorded
            && let Some(trial) = self.timeline.trials.last()
        {
            self.timeline.recorded_trial_starts.push(trial.start);
        }
    }

    fn add_row(&mut self, row: &AnnotatedRow, naming: &ProtocolSymbols) {
        self.add_response_or_trial(row);
        let stamp = create_stamp(row);
        match row.event {
            LogEvent::StateEntered => self.enter_state(row.name, stamp, naming),
            LogEvent::TrialStarted => self.assign_state_entry_to_trial(stamp),
            LogEvent::Resumed => self.timeline.possible_clock_restarts.push(stamp),
            _ => {
                if let Some(device) = row.device_index {
                    self.add_device_row(row, device);
                }
            }
        }
    }

    fn enter_state(&mut self, name: &str, stamp: EventStamp, naming: &ProtocolSymbols) {
        let states = &mut self.timeline.states;
        let index = match states.get_index_of(name) {
            Some(index) => index,
            None => states.insert_full(name.into(), Default::default()).0,
        };
        let part = naming.part_index_by_state.get(name).copied();
        if let Some(previous) = self.current_state_index_by_part.insert(part, index)
            && let Some(exit) = states[previous].exits.last_mut()
        {
            *exit = stamp.time;
        }
        states[index].entries.push(stamp);
        states[index].exits.push(Micros::NEVER);
        self.last_entered_state_index = Some(index);
        self.timeline.possible_clock_restarts.push(stamp);
    }

    /// Assigns a state's entry to the trial that it begins, whose row is logged after the entry.
    fn assign_state_entry_to_trial(&mut self, trial_start: EventStamp) {
        if let Some(state) = self.last_entered_state_index
            && let Some(entry) = self.timeline.states[state].entries.last_mut()
            && entry.time == trial_start.time
        {
            entry.trial_number = trial_start.trial_number;
        }
    }

    fn add_device_row(&mut self, row: &AnnotatedRow, device: usize) {
        let tracker = &mut self.trackers[device];
        let events = &mut self.timeline.devices[device];
        match row.event {
            LogEvent::Response => tracker.input.turn_on(row.time),
            LogEvent::Release => tracker
                .input
                .turn_off(row.time, &mut events.input_active_intervals),
            LogEvent::Output(false) => tracker
                .output
                .turn_off(row.time, &mut events.output_on_intervals),
            LogEvent::Output(true) => {
                tracker.output.turn_on(row.time);
                self.add_pulse(row, device);
            }
            LogEvent::DeliveryRequested {
                pulse_count: pulses,
                ..
            } => {
                // A train on an output that a state holds on leaves no edges.
                let is_held = tracker.output.on_since.is_some() && !tracker.train.is_in_progress();
                if !is_held {
                    tracker.train = TrainTracker::new(pulses);
                }
            }
            LogEvent::CancelledPulses(_)
            | LogEvent::UndeliveredPulses(_)
            | LogEvent::UnknownPulses(_) => {
                tracker.train = TrainTracker::default();
            }
            _ => {}
        }
    }

    fn add_pulse(&mut self, row: &AnnotatedRow, device: usize) {
        let mut stamp = create_stamp(row);
        let mut is_onset = self.trackers[device].train.count_pulse_and_detect_onset();
        if let Some(delivery) = row.delivery {
            if delivery.is_manual {
                return;
            }
            is_onset = delivery.delivered_pulse_count == 0;
            // A pellet belongs to the trial that earned it, though it may fall in the next.
            stamp.trial_number = to_trial_number(delivery.trial_index);
            if let Some(index) = delivery.trial_index {
                self.timeline.trials[index].last_pulse = stamp;
            }
            let kind = self.layout.devices[device].reinforcer_kind();
            if is_onset && kind.is_some_and(DeviceKind::is_reinforcer) {
                self.timeline
                    .reinforcer_onsets_with_option
                    .push((stamp, delivery.option_index));
            }
        }
        let events = &mut self.timeline.devices[device];
        events.non_manual_pulses.push(stamp);
        if is_onset {
            events.train_onsets.push(stamp);
        }
    }

    /// Returns the timeline, in which whatever is still on goes off at `end`.
    fn finish(mut self, end: Micros) -> Timeline {
        for (tracker, events) in self.trackers.iter_mut().zip(&mut self.timeline.devices) {
            tracker
                .input
                .turn_off(end, &mut events.input_active_intervals);
            tracker
                .output
                .turn_off(end, &mut events.output_on_intervals);
        }
        self.timeline
    }
}

fn create_stamp(row: &AnnotatedRow) -> EventStamp {
    EventStamp {
        time: row.time,
        session_clock: row.session_clock,
        trial_number: to_trial_number(row.trial_index),
    }
}

fn to_trial_number(trial_index: Option<usize>) -> usize {
    match trial_index {
        Some(index) => index + 1,
        None => 0,
    }
}
