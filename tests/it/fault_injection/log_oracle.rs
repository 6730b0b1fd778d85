//! Checks a closed log against the edges that the observers recorded.

use super::Task;
use super::observer::{Edge, InputGeneratorAndEdgeRecorder, count_onsets};
use super::simulation::Simulation;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND};
use operant_board::{MAX_OUTPUTS, Micros, SequenceNumber};
use operant_protocol::Wiring;
use operant_session::log::{LogReader, LogRow, RowKind};
use operant_session::runtime::SessionCommand;

/// An edge that is still in its spike filter at the close counts as after the end.
const SPIKE_FILTER_DURATION: Micros = Micros(MICROS_PER_MS);
/// With no board to query, a new daemon allows for this much running time beyond its log.
const MAX_UNLOGGED_TIME: Micros = Micros(10 * MICROS_PER_SECOND);

/// A number of pulses for each output line.
type PulseCounts = [u32; MAX_OUTPUTS];

/// The log's record of one stream.
#[derive(Default)]
struct LoggedStream {
    boot_id: usize,
    event_count: u32,
    has_begun: bool,
    last_event_time: Micros,
    is_closed: bool,
    inputs: Vec<Edge>,
    outputs: Vec<Edge>,
    overflow_count: usize,
    unknown_pulses: PulseCounts,
}

#[derive(Default)]
struct ParsedLog {
    streams: Vec<LoggedStream>,
    unknown_spans: Vec<std::ops::RangeInclusive<Micros>>,
    /// The pulses requested, minus those cancelled or undelivered.
    net_requested_pulses: PulseCounts,
    is_abandoned: bool,
    parameter_request_count: usize,
    parameter_change_count: usize,
    last_row_time: Micros,
    /// The value of the session clock, while it must not advance.
    frozen_clock: Option<Micros>,
    end_time: Option<Micros>,
}

/// Returns the index of the input line of the device that `row` names.
pub fn get_input_line(row: &LogRow, wiring: &Wiring) -> usize {
    wiring.devices[wiring.find_device_by_name(row.name).unwrap()]
        .input
        .unwrap()
        .index()
}

/// Returns the index of the output line of the device that `row` names.
pub fn get_output_line(row: &LogRow, wiring: &Wiring) -> usize {
    wiring.devices[wiring.find_device_by_name(row.name).unwrap()]
        .output
        .unwrap()
        .index()
}

fn to_edge(row: &LogRow, line: usize) -> Edge {
    Edge {
        time: row.time,
        line,
        is_active: row.value_as_count() == 1,
    }
}

impl ParsedLog {
    fn add_row(&mut self, row: &LogRow, wiring: &Wiring) {
        assert!(row.time >= self.last_row_time, "time decreases: {row:?}");
        self.last_row_time = row.time;
        if let Some(clock) = self.frozen_clock {
            assert_eq!(
                clock, row.session_clock,
                "the clock advances while safe: {row:?}"
            );
        }
        self.update_session(row, wiring);
        self.update_stream(row, wiring);
    }

    fn update_session(&mut self, row: &LogRow, wiring: &Wiring) {
        match (row.kind, row.name) {
            (RowKind::Board, "boot") => {
                self.streams.push(LoggedStream {
                    boot_id: row.value_as_count() as usize,
                    ..LoggedStream::default()
                });
                self.frozen_clock = if row.detail == "reset" {
                    Some(row.session_clock)
                } else {
                    None
                };
            }
            (RowKind::Board, "abandoned") => self.is_abandoned = true,
            (RowKind::Safe, _) => self.frozen_clock = Some(row.session_clock),
            (RowKind::Resumed, _) => self.frozen_clock = None,
            (RowKind::End, _) => self.end_time = Some(row.time),
            (RowKind::Request, _) => self.parameter_request_count += 1,
            (RowKind::Mark, "change") => self.parameter_change_count += 1,
            (RowKind::Deliver, _) => {
                self.net_requested_pulses[get_output_line(row, wiring)] += row.value_as_count();
            }
            (RowKind::Undelivered | RowKind::Cancelled, name) => {
                let device = &wiring.devices[wiring.find_device_by_name(name).unwrap()];
                if device.default_pulse_width.is_some() {
                    self.net_requested_pulses[get_output_line(row, wiring)] -= row.value_as_count();
                }
            }
            (RowKind::Unknown, "") => {
                let duration = Micros::from_secs_f64(row.value.unwrap());
                self.unknown_spans.push(row.time - duration..=row.time);
            }
            (RowKind::Unknown, _) => {
                // These rows follow the next stream's boot row, unless the board was abandoned.
                let offset_from_end = if self.is_abandoned { 1 } else { 2 };
                let index = self.streams.len().saturating_sub(offset_from_end);
                self.streams[index].unknown_pulses[get_output_line(row, wiring)] +=
                    row.value_as_count();
            }
            _ => {}
        }
    }

    fn update_stream(&mut self, row: &LogRow, wiring: &Wiring) {
        let (Some(sequence), Some(stream)) = (row.seq, self.streams.last_mut()) else {
            return;
        };
        assert_eq!(
            sequence.0, stream.event_count,
            "an event is missing or repeated: {row:?}"
        );
        stream.event_count += 1;
        stream.last_event_time = row.time;
        match (row.kind, row.name) {
            (RowKind::Board, "began") => stream.has_begun = true,
            (RowKind::Board, "closed") => stream.is_closed = true,
            (RowKind::Input, _) if stream.has_begun => {
                stream
                    .inputs
                    .push(to_edge(row, get_input_line(row, wiring)));
            }
            (RowKind::Overflow, _) => stream.overflow_count += row.value_as_count() as usize,
            (RowKind::Output, _) => {
                assert_eq!(row.detail, "", "unrequested output: {row:?}");
                assert!(
                    self.frozen_clock.is_none() || row.value_as_count() != 1,
                    "an output turned on while safe: {row:?}"
                );
                stream
                    .outputs
                    .push(to_edge(row, get_output_line(row, wiring)));
            }
            _ => {}
        }
    }

    /// Returns whether `edge` lies after the end of `stream`, or in a span logged as unknown.
    fn may_omit_edge(&self, stream: &LoggedStream, edge: &Edge, simulation: &Simulation) -> bool {
        if stream.is_closed {
            return edge.time + SPIKE_FILTER_DURATION >= stream.last_event_time;
        }
        if self.is_abandoned && edge.time >= stream.last_event_time {
            return true;
        }
        if simulation.calendar_offset_s < 0 {
            // With the calendar set back, no clock can measure the span's duration.
            return self
                .unknown_spans
                .iter()
                .any(|span| *span.start() <= edge.time);
        }
        self.unknown_spans
            .iter()
            .any(|span| span.contains(&edge.time))
    }
}

/// Asserts that the synced log replays, is closed, and agrees with the observers.
pub fn check_log(simulation: &Simulation) {
    let bytes = simulation.get_synced_log();
    let replay = simulation.replay_log_and_assert_match(bytes);
    assert_eq!(replay.matched_byte_count, bytes.len() as u64);
    assert!(replay.journal.recorder.is_log_closed());

    let mut log = ParsedLog::default();
    let reader = LogReader::new(bytes, "events.csv").unwrap();
    reader
        .for_each_row(|row| log.add_row(row, &simulation.config.program.wiring))
        .unwrap();

    check_streams(&log, simulation);
    for (boot_id, observer) in simulation.observers_by_boot.iter().enumerate() {
        let is_logged = log.streams.iter().any(|stream| stream.boot_id == boot_id);
        assert!(
            is_logged || observer.stream_count == 0,
            "boot {boot_id} is missing from the log"
        );
    }
    check_parameter_changes(&log, simulation);
}

/// Checks the edges and pulses of each stream, and then the session's pulse totals.
fn check_streams(log: &ParsedLog, simulation: &Simulation) {
    let mut pulsed_lines = Vec::new();
    for device in simulation.config.program.wiring.devices.iter() {
        if device.default_pulse_width.is_some()
            && let Some(output) = device.output
        {
            pulsed_lines.push(output.index());
        }
    }

    let mut logged_totals = PulseCounts::default();
    let mut unknown_totals = PulseCounts::default();
    for (index, stream) in log.streams.iter().enumerate() {
        for (total, count) in unknown_totals.iter_mut().zip(stream.unknown_pulses) {
            *total += count;
        }
        let is_reopened = log.streams[index + 1..]
            .iter()
            .any(|later| later.boot_id == stream.boot_id);
        if stream.event_count == 0 && is_reopened {
            continue;
        }
        let observer = &simulation.observers_by_boot[stream.boot_id];
        check_edges(log, stream, observer, simulation);

        let max_unaccounted = get_max_unaccounted_pulses(log, index, simulation);
        for &line in &pulsed_lines {
            let logged = count_onsets(&stream.outputs, line);
            let unknown = stream.unknown_pulses[line];
            let observed = count_onsets(&observer.outputs, line);
            if let Some(max_unaccounted) = max_unaccounted {
                assert!(
                    observed <= logged + unknown + max_unaccounted,
                    "{observed} pulses on line {line}, {logged} logged, {unknown} unknown"
                );
            }
            logged_totals[line] += logged;
        }
    }

    for line in pulsed_lines {
        let requested = log.net_requested_pulses[line];
        let logged = logged_totals[line];
        let unknown = unknown_totals[line];
        assert!(
            (logged..=logged + unknown).contains(&requested),
            "{requested} pulses requested, {logged} logged"
        );
        if simulation.task == Task::FixedTime && !log.is_abandoned {
            assert_eq!(
                logged + unknown,
                requested,
                "logged and unknown pellets must sum to those requested"
            );
        }
    }
}

/// Returns how many pulses of a stream may be neither logged nor unknown, or `None` for no bound.
///
/// Steps that were lost with both the daemon and the board are unrecoverable, except timed ones.
fn get_max_unaccounted_pulses(
    log: &ParsedLog,
    stream_index: usize,
    simulation: &Simulation,
) -> Option<u32> {
    let stream = &log.streams[stream_index];
    let Some(furthest) = simulation
        .furthest_positions_by_stream
        .get(&(stream_index as u32 + 1))
    else {
        return Some(0);
    };
    if furthest.next_sequence <= SequenceNumber(stream.event_count) {
        return Some(0);
    }
    if simulation.task != Task::FixedTime
        || furthest.time > stream.last_event_time + MAX_UNLOGGED_TIME
        || log.is_abandoned
    {
        return None;
    }
    let manual_deliveries = simulation
        .accepted_commands
        .iter()
        .filter(|accepted| matches!(accepted.command, SessionCommand::ManualDelivery(_)));
    Some(manual_deliveries.count() as u32)
}

fn check_edges(
    log: &ParsedLog,
    stream: &LoggedStream,
    observer: &InputGeneratorAndEdgeRecorder,
    simulation: &Simulation,
) {
    assert!(
        observer.stream_count <= 1,
        "the stream of a powered board was discarded"
    );
    assert!(
        observer.outputs.starts_with(&stream.outputs),
        "the logged outputs differ from the observed ones"
    );

    let mut logged_inputs = stream.inputs.iter().peekable();
    let mut unlogged_inputs = Vec::new();
    for edge in &observer.inputs {
        if logged_inputs.next_if_eq(&edge).is_none() {
            unlogged_inputs.push(*edge);
        }
    }
    assert_eq!(
        logged_inputs.next(),
        None,
        "a logged input is repeated, out of order or not observed"
    );
    assert!(
        unlogged_inputs.len() >= stream.overflow_count,
        "the overflow count is too high"
    );

    let unlogged_outputs = &observer.outputs[stream.outputs.len()..];
    assert!(
        !stream.is_closed || unlogged_outputs.is_empty(),
        "outputs changed after the close"
    );
    for edge in unlogged_inputs[stream.overflow_count..]
        .iter()
        .chain(unlogged_outputs)
    {
        assert!(
            log.may_omit_edge(stream, edge, simulation),
            "{edge:?} is missing, outside every unknown span"
        );
    }
}

/// Asserts that every requested change was applied, if there was time and no reset.
fn check_parameter_changes(log: &ParsedLog, simulation: &Simulation) {
    let mut last_fault_time = simulation.fault_ends.get_latest();
    for accepted in &simulation.accepted_commands {
        last_fault_time = last_fault_time.max(accepted.time);
    }
    let had_time = log.end_time > Some(last_fault_time + Micros(2 * MICROS_PER_SECOND));
    if simulation.observers_by_boot.len() == 1 && had_time && !log.is_abandoned {
        assert_eq!(
            log.parameter_request_count, log.parameter_change_count,
            "a change was logged but not applied"
        );
    }
}
