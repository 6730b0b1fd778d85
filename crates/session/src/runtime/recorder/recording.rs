//! Applies one journal entry to the recorder, and emits the rows that follow from it.
//!
//! Released logs are compared with a replay byte for byte, so the order of rows must not change.

use super::Recorder;
use super::rows::{BoardRowBuilder, build_engine_row};
use super::start_gate::{MASTER_START_TRIGGER, clone_engine_after_trigger, find_trigger_device};
use crate::log::{LogRow, RowKind};
use crate::runtime::{JournalEntry, MarkCode};
use operant_board::{
    BoardEvent, EventRecord, InputLine, Micros, SYNC_LINE, SafeCause, SequenceNumber,
};
use operant_protocol::engine::{EndReason, MasterEvent, Stimulus};

impl Recorder {
    /// Converts `record`, which is in board time, to a trigger or to an event in session time.
    pub(crate) fn convert_to_entry(&self, record: EventRecord) -> JournalEntry<'static> {
        let wait_duration = record.time;
        match record.event {
            BoardEvent::Input { line, active: true }
                if let Some(trigger) = self.active_trigger()
                    && trigger.input_lines.contains(&line) =>
            {
                JournalEntry::Trigger {
                    line: Some(line),
                    wait_duration,
                }
            }
            BoardEvent::Mark(code)
                if MarkCode::from(code) == MarkCode::MasterEvent(MasterEvent::SessionStarted)
                    && self.is_awaiting_master() =>
            {
                JournalEntry::Trigger {
                    line: None,
                    wait_duration,
                }
            }
            event => JournalEntry::BoardEvent(EventRecord {
                time: self.start_gate.to_session_time(record.time),
                event,
            }),
        }
    }

    /// Applies `entry`, and passes each resulting row to `emit_row`.
    pub(crate) fn record_entry(&mut self, entry: JournalEntry, emit_row: &mut impl FnMut(LogRow)) {
        match entry {
            JournalEntry::BoardEvent(record) => self.record_board_event(record, emit_row),
            JournalEntry::Trigger {
                line,
                wait_duration,
            } => {
                self.record_trigger(line, wait_duration, emit_row);
            }
            JournalEntry::Boot {
                boot_id,
                previous_stream_end,
            } => {
                self.record_boot(boot_id, previous_stream_end, emit_row);
            }
            JournalEntry::AbandonBoard(cause) => self.record_abandonment(cause, emit_row),
            JournalEntry::ClockOffset(seconds) => {
                let row = LogRow::new(RowKind::Clock, "pc_offset").with_value(seconds);
                emit_row(self.add_timestamps(row));
            }
            JournalEntry::Alarm {
                kind,
                is_raised,
                detail,
            } => {
                let row = LogRow::new(RowKind::Alarm, kind.into()).with_value(is_raised);
                emit_row(self.add_timestamps(row.with_detail(detail)));
            }
            JournalEntry::Note(text) => {
                emit_row(self.add_timestamps(LogRow::new(RowKind::Note, "").with_detail(text)));
            }
            JournalEntry::ParameterChangeRequest { name, value } => {
                self.parameter_changes.add_request(name, value);
                let row = LogRow::new(RowKind::Request, name).with_detail(value);
                emit_row(self.add_timestamps(row));
            }
        }
    }

    /// Emits the row of an event that arrived after the session closed.
    ///
    /// The engine does not see the event, and so cannot say whether an edge was ignored or
    /// unexpected. The `detail` column of an edge is therefore left empty.
    pub(crate) fn emit_post_close_event_row(
        &mut self,
        record: EventRecord,
        sequence: SequenceNumber,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        self.cursor.time = self.start_gate.to_session_time(record.time);
        let is_edge = matches!(
            record.event,
            BoardEvent::Input { .. } | BoardEvent::Output { .. }
        );
        self.emit_board_rows(record.event, sequence, &mut |mut row| {
            if is_edge {
                row.detail = "";
            }
            emit_row(row);
        });
    }

    fn record_board_event(&mut self, record: EventRecord, emit_row: &mut impl FnMut(LogRow)) {
        let event = record.event;
        let time = self.cursor.time.max(record.time);
        self.cursor.time = time;
        let sequence = self.cursor.take_sequence();

        // A deadline at this very instant is left for its alarm, which may be in the table.
        let fire_until = if event.is_stimulus() {
            time
        } else {
            time - Micros(1)
        };
        let passed_deadline = self
            .engine
            .next_deadline()
            .filter(|&deadline| deadline <= fire_until);
        self.engine.advance_to(fire_until, &mut self.effects);
        self.emit_engine_rows(emit_row);

        // If a passed deadline has changed the outputs, the step was due at that deadline.
        let mut due_time = time;
        if let Some(deadline) = passed_deadline
            && self
                .step_queue
                .would_change_outputs(self.engine.output_levels(), &self.effects.trains)
        {
            due_time = deadline;
        }

        self.emit_unknown_span_row(emit_row);
        self.emit_board_rows(event, sequence, emit_row);
        if let Some(stimulus) = self.apply_board_event(event) {
            self.engine
                .handle_stimulus(time, stimulus, &mut self.effects);
            self.emit_engine_rows(emit_row);
        }
        self.queue_steps(sequence, due_time);
        self.needs_table_update |= event.is_stimulus() || passed_deadline.is_some();
    }

    /// Starts an armed session on the input `line`, or on its master's start if `line` is `None`.
    fn record_trigger(
        &mut self,
        line: Option<InputLine>,
        wait_duration: Micros,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        let sequence = self.cursor.take_sequence();
        self.engine = clone_engine_after_trigger(&self.engine, line);
        self.engine.add_time_of_day_offset(wait_duration);
        self.start_gate.start_session(wait_duration);
        self.needs_table_update = true;

        let wiring = &self.program().wiring;
        let name = match find_trigger_device(wiring, line) {
            Some(device_id) => &wiring.devices[device_id].name,
            None => MASTER_START_TRIGGER,
        };
        let mut row = LogRow::new(RowKind::Trigger, name).with_value(wait_duration.as_secs_f64());
        row.seq = Some(sequence);
        emit_row(self.add_timestamps(row));

        self.engine
            .handle_stimulus(Micros::ZERO, Stimulus::Start, &mut self.effects);
        self.emit_engine_rows(emit_row);
        self.queue_steps(sequence, Micros::ZERO);
    }

    /// Updates the recorder's own state for `event`, and returns the engine's stimulus, if any.
    fn apply_board_event(&mut self, event: BoardEvent) -> Option<Stimulus> {
        match event {
            BoardEvent::Started if !self.is_awaiting_trigger() => Some(Stimulus::Start),
            BoardEvent::Input { line, active } => {
                let wiring = &self.program().wiring;
                let device = wiring.find_device(|device| device.input == Some(line))?;
                Some(Stimulus::InputEdge {
                    device,
                    is_active: active,
                })
            }
            BoardEvent::EnteredSafeState(cause) => {
                Some(self.enter_safe_state(cause, self.cursor.time))
            }
            BoardEvent::Resumed => self.safe_state_tracker.resume().map(|_| Stimulus::Resume),
            BoardEvent::Mark(code) => self.apply_mark(code.into()),
            BoardEvent::Closed => {
                self.is_closed = true;
                None
            }
            BoardEvent::Output { line, on } if line != SYNC_LINE => {
                self.output_usage_table
                    .get_mut(line)
                    .record_edge(on, self.cursor.time);
                None
            }
            _ => None,
        }
    }

    /// Updates the recorder's own state for a mark, and returns the engine's stimulus, if any.
    fn apply_mark(&mut self, code: MarkCode) -> Option<Stimulus> {
        match code {
            MarkCode::Tick => {
                self.start_gate.start_listening();
                None
            }
            MarkCode::MasterEvent(event) => Some(Stimulus::Master(event)),
            MarkCode::CancelArmedSession if self.is_awaiting_trigger() => {
                Some(Stimulus::Stop(EndReason::Stopped))
            }
            MarkCode::ManualDelivery(device_id)
                if device_id.0 < self.program().wiring.devices.len() =>
            {
                Some(Stimulus::ManualDelivery(device_id))
            }
            MarkCode::CancelArmedSession | MarkCode::ManualDelivery(_) => None,
            MarkCode::ApplyParameterChange(index) => {
                let config = self.parameter_changes.mark_applied_and_take_config(index)?;
                self.engine
                    .replace_config(config, self.parameter_changes.parameter_name(index));
                Some(Stimulus::Timer)
            }
        }
    }

    /// Records that the chamber went safe at `time`, and returns the engine's stimulus for `cause`.
    pub(super) fn enter_safe_state(&mut self, cause: SafeCause, time: Micros) -> Stimulus {
        self.step_queue.clear_requested_levels();
        self.safe_state_tracker.enter(cause, time);
        match cause {
            SafeCause::Stopped => Stimulus::Stop(EndReason::Stopped),
            SafeCause::Limit => Stimulus::Stop(EndReason::DeviceLimit),
            SafeCause::Abandoned => Stimulus::Stop(EndReason::Interrupted),
            _ => Stimulus::Suspend,
        }
    }

    /// Queues the engine's outputs as steps that answer the event `trigger_sequence`.
    fn queue_steps(&mut self, trigger_sequence: SequenceNumber, due_time: Micros) {
        let levels = match self.active_trigger() {
            Some(trigger) => trigger.extended_levers,
            None => self.engine.output_levels(),
        };
        let due_board_time = self.start_gate.to_board_time(due_time);
        self.step_queue.push(
            levels,
            &self.effects.trains,
            trigger_sequence,
            due_board_time,
        );
        self.effects.trains.clear();
    }

    /// Emits the row for `event`, and an `armed` row if it opens the stream of an armed session.
    fn emit_board_rows(
        &mut self,
        event: BoardEvent,
        sequence: SequenceNumber,
        emit_row: &mut impl FnMut(LogRow),
    ) {
        let builder = BoardRowBuilder {
            engine: &self.engine,
            start_gate: &self.start_gate,
            parameter_changes: &self.parameter_changes,
            safe_state_tracker: &self.safe_state_tracker,
            time: self.cursor.time,
        };
        let mut row = builder.build_row_and_reconcile_steps(event, &mut self.step_queue);
        row.seq = Some(sequence);
        emit_row(self.add_timestamps(row));
        if let Some(trigger) = self.start_gate.trigger()
            && event == BoardEvent::Started
        {
            emit_row(self.add_timestamps(LogRow::new(RowKind::Armed, &trigger.name)));
        }
    }

    /// Drains the engine's buffered events, and emits a row for each.
    pub(super) fn emit_engine_rows(&mut self, emit_row: &mut impl FnMut(LogRow)) {
        let program = &self.engine.config().program;
        for timed_event in self.effects.events.drain(..) {
            let row = build_engine_row(&timed_event.event, program);
            emit_row(row.with_times(timed_event.timestamp, timed_event.session_clock));
        }
    }

    /// Returns `row` with the current session time and session clock.
    pub(super) fn add_timestamps<'a>(&self, row: LogRow<'a>) -> LogRow<'a> {
        row.with_times(
            self.cursor.time,
            self.engine.session_clock_at(self.cursor.time),
        )
    }
}
