//! Records the start of a stream, and the loss of one through a reset or an abandoned board.
//!
//! A lost board may have acted without reporting it. Whatever it could have done is logged as
//! unknown and is never requested again. After a reset it also counts against the output limits.

use super::Recorder;
use super::step_queue::PulseCounts;
use crate::log::{LogRow, RowKind};
use operant_board::{BoardEvent, BootId, MAX_OUTPUTS, Micros, NextStepTable, OutputSet, SafeCause};
use operant_protocol::DeviceId;
use operant_protocol::engine::Stimulus;

impl Recorder {
    /// Records that a stream is about to open on the boot `boot_id`.
    ///
    /// If an earlier stream was lost, the protocol runs on to `previous_stream_end`, so that a
    /// pellet which the lost board may have delivered is not delivered again.
    pub(super) fn record_boot(
        &mut self,
        boot_id: BootId,
        previous_stream_end: Micros,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        let last_known_time = self.cursor.time;
        self.cursor.time = last_known_time.max(previous_stream_end);
        let is_reset = self.cursor.time > Micros::ZERO
            || (self.is_awaiting_trigger() && self.cursor.stream_count > 0);

        let mut table = self.build_next_step_table();
        // The next deadline's pulses are counted when the protocol runs on.
        table
            .entries
            .retain(|(event, _)| *event != BoardEvent::Alarm);
        let table_pulses = count_max_table_pulses(&table);

        if is_reset {
            self.suspend_engine_after_reset(last_known_time);
            self.emit_engine_rows(emit_row);
            self.safe_state_tracker.record_reset(last_known_time);
        }
        let detail = if is_reset { "reset" } else { "" };
        let row = LogRow::new(RowKind::Board, "boot")
            .with_value(boot_id.0)
            .with_detail(detail);
        emit_row(self.add_timestamps(row));

        // The board may have applied each unconfirmed step, and one more from its table.
        let unknown_step_count = self.step_queue.iter().len() as u32 + 1;
        let unknown_pulses = self.drain_steps_into_unknown_pulses(table_pulses);
        self.emit_unknown_pulse_rows(&unknown_pulses, emit_row);
        if is_reset {
            self.add_worst_case_usage(&unknown_pulses, unknown_step_count, last_known_time);
        }
        self.cursor.begin_stream();
    }

    /// Ends the session and closes the log without the board.
    pub(super) fn record_abandonment(
        &mut self,
        cause: SafeCause,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        let row = LogRow::new(RowKind::Board, "abandoned").with_detail(cause.into());
        emit_row(self.add_timestamps(row));
        let table_pulses = count_max_table_pulses(&self.build_next_step_table());

        let time = self.cursor.time;
        let stimulus = self.enter_safe_state(cause, time);
        self.engine
            .handle_stimulus(time, stimulus, &mut self.effects);
        self.emit_engine_rows(emit_row);

        let unknown_pulses = self.drain_steps_into_unknown_pulses(table_pulses);
        self.emit_unknown_pulse_rows(&unknown_pulses, emit_row);
        self.is_closed = true;
    }

    /// Emits the duration of the span that a reset lost, if it has not been logged yet.
    pub(super) fn emit_unknown_span_row(&mut self, emit_row: &mut impl FnMut(LogRow)) {
        if let Some(start_time) = self.safe_state_tracker.take_unknown_span_start() {
            let duration_s = (self.cursor.time - start_time).as_secs_f64();
            emit_row(self.add_timestamps(LogRow::new(RowKind::Unknown, "").with_value(duration_s)));
        }
    }

    /// Runs the engine from `last_known_time` to the current time, and suspends it there.
    fn suspend_engine_after_reset(&mut self, last_known_time: Micros) {
        if self.is_awaiting_trigger() {
            self.start_gate.stop_listening();
        } else {
            // The lost stream may have started the session without reporting it.
            self.engine
                .handle_stimulus(last_known_time, Stimulus::Start, &mut self.effects);
        }
        let time = self.cursor.time;
        let stimulus = self.enter_safe_state(SafeCause::Reset, last_known_time);
        self.engine
            .handle_stimulus(time, stimulus, &mut self.effects);

        // Every input is released, because the new stream begins by reporting the active ones.
        for index in 0..self.program().wiring.devices.len() {
            let release = Stimulus::InputEdge {
                device: DeviceId(index),
                is_active: false,
            };
            self.engine
                .handle_stimulus(time, release, &mut self.effects);
        }
    }

    /// Resets the step queue, and returns the pulses that the lost board may have delivered: those
    /// that were requested and not reported, plus `table_pulses`.
    fn drain_steps_into_unknown_pulses(&mut self, table_pulses: PulseCounts) -> PulseCounts {
        let mut step_queue = std::mem::take(&mut self.step_queue);
        step_queue.push(
            OutputSet::EMPTY,
            &self.effects.trains,
            self.cursor.next_sequence,
            self.cursor.time,
        );
        self.effects.trains.clear();
        let expected_pulses = step_queue.into_expected_pulses();
        std::array::from_fn(|index| expected_pulses[index].saturating_add(table_pulses[index]))
    }

    fn emit_unknown_pulse_rows(
        &self,
        unknown_pulses: &PulseCounts,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        for device in &self.program().wiring.devices {
            let Some(line) = device.output else {
                continue;
            };
            let pulse_count = unknown_pulses[line.index()];
            if pulse_count > 0 {
                let row = LogRow::new(RowKind::Unknown, &device.name).with_value(pulse_count);
                emit_row(self.add_timestamps(row));
            }
        }
    }

    /// Adds to each output's usage the most that a board can have done since `last_known_time`.
    fn add_worst_case_usage(
        &mut self,
        unknown_pulses: &PulseCounts,
        unknown_step_count: u32,
        last_known_time: Micros,
    ) {
        for device in &self.engine.config().program.wiring.devices {
            let Some(line) = device.output else {
                continue;
            };
            let mut activation_count = unknown_pulses[line.index()];
            if device.get_holdable_output().is_ok() {
                // Each step could have turned a held output on.
                activation_count = activation_count.saturating_add(unknown_step_count);
            }
            let span = last_known_time..self.cursor.time;
            self.output_usage_table.get_mut(line).add_worst_case(
                activation_count,
                device.output_config,
                span,
            );
        }
    }
}

/// Returns, for each output, the most pulses that any one entry of `table` delivers.
fn count_max_table_pulses(table: &NextStepTable) -> PulseCounts {
    let mut max_counts = [0; MAX_OUTPUTS];
    for (_, action) in &table.entries {
        for (line_index, max_count) in max_counts.iter_mut().enumerate() {
            let trains = action
                .trains
                .iter()
                .filter(|train| train.line.index() == line_index);
            let pulse_count: u32 = trains.map(|train| u32::from(train.pulse_count)).sum();
            *max_count = pulse_count.max(*max_count);
        }
    }
    max_counts
}
