//! Handles the PC's commands, and produces the board's messages.
//!
//! Every command is idempotent. One that is repeated, early or for another stream is ignored.

use super::outputs::apply_action;
use super::{Board, Phase, RESERVED_SLOTS, StreamPositions};
use crate::filter::InputFilter;
use crate::frame::DecodeError;
use crate::pulses::OutputScheduler;
use crate::sync::SyncGenerator;
use crate::{
    BoardConfig, BoardEvent, BoardMessage, BoardStatus, Command, CommandKind, EventRecord,
    InputSet, MAX_EVENTS_PER_MESSAGE, MarkCommand, Micros, NextStepTable, OutputSet, OutputStep,
    Pins, SYNC_LINE, SequenceNumber, StepId, StepPath,
};

/// How long trains may continue after a session ends. The largest ordinary reward fits in it.
const CLOSE_TIMEOUT: Micros = Micros::from_secs(60);

/// The progress of the exchange with the PC.
#[derive(Default)]
pub(super) struct LinkState {
    pub next_to_send: SequenceNumber,
    applied_mark_count: u32,
    /// The number of the ping that the next status answers.
    unanswered_ping: Option<u32>,
    corrupt_frame_count: u32,
}

impl<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>> Board<S> {
    /// Stages the entry at `index` of the table in `command`, and returns false if there is none.
    ///
    /// Staging is the slow part of a command. It changes no behaviour, so edges can be handled
    /// between calls. It is optional, but a platform that uses it must call it before every
    /// [`Board::handle_command`], with each `index` from 0 until it returns false.
    pub fn stage_table_entry(&mut self, command: &Command, index: usize) -> bool {
        match &command.kind {
            CommandKind::Update {
                table: Some(table), ..
            } => self.table.stage_entry(&table.entries, index),
            _ => false,
        }
    }

    /// Executes `command` at `clock`. Returns whether it belongs to the current stream, and so
    /// should feed the [`Watchdog`](crate::Watchdog).
    pub fn handle_command(
        &mut self,
        command: &Command,
        clock: Micros,
        pins: &mut impl Pins,
    ) -> bool {
        self.advance_to(clock, pins);
        let is_current_stream =
            command.stream_token.is_some() && command.stream_token == self.stream_token;
        // A command whose effects cannot be recorded is ignored, and the PC repeats it.
        let can_record = is_current_stream
            && self.phase != Phase::Closed
            && self.backlog.free_slot_count() > RESERVED_SLOTS / 2;
        match &command.kind {
            CommandKind::Ping {
                number,
                stored_event_count,
            } => {
                self.link.unanswered_ping = Some(*number);
                if is_current_stream {
                    self.backlog.acknowledge(*stored_event_count);
                }
                if can_record && self.backlog.free_slot_count() > RESERVED_SLOTS {
                    self.record_any_overflow(self.now);
                }
            }
            CommandKind::Resend(first_sequence) if is_current_stream => {
                self.link.next_to_send = self.link.next_to_send.min(*first_sequence);
            }
            CommandKind::OpenStream {
                elapsed, config, ..
            } if self.would_open_stream(command) => {
                self.stream_token = command.stream_token;
                self.open_stream(*elapsed, config, clock, pins);
                return true;
            }
            CommandKind::Update { step, table } if can_record => {
                if let Some(step) = step
                    && step.id == self.next_step_id
                {
                    self.handle_step(step, pins);
                }
                if let Some(table) = table {
                    self.install_table(table);
                }
            }
            CommandKind::Mark { number, mark }
                if can_record && *number == self.link.applied_mark_count =>
            {
                self.link.applied_mark_count += 1;
                self.apply_mark(*mark, pins);
            }
            _ => {}
        }
        is_current_stream
    }

    /// Returns whether executing `command` would open a new stream.
    pub fn would_open_stream(&self, command: &Command) -> bool {
        let CommandKind::OpenStream { boot_id, .. } = command.kind else {
            return false;
        };
        command.stream_token.is_some()
            && command.stream_token != self.stream_token
            && boot_id == self.identity.boot_id
    }

    /// Returns whether executing `command` would allow outputs to turn on.
    pub fn would_enable_outputs(&self, command: &Command) -> bool {
        match command.kind {
            CommandKind::OpenStream { elapsed, .. } => {
                elapsed == Micros::ZERO && self.would_open_stream(command)
            }
            CommandKind::Mark {
                number,
                mark: MarkCommand::Resume,
            } => {
                command.stream_token == self.stream_token
                    && number == self.link.applied_mark_count
                    && self.phase == Phase::Safe
            }
            _ => false,
        }
    }

    /// Counts a corrupt frame, or queues a status for a PC of another version, from which that PC
    /// learns this board's version and can name the remedy.
    pub fn handle_decode_error(&mut self, error: DecodeError) {
        match error {
            DecodeError::Corrupt => {
                self.link.corrupt_frame_count = self.link.corrupt_frame_count.wrapping_add(1);
            }
            DecodeError::VersionMismatch(_) => self.link.unanswered_ping = Some(0),
        }
    }

    /// Returns the next message to send, if there is one. A status has priority over events.
    pub fn poll_message(&mut self) -> Option<BoardMessage> {
        let oldest_retained = self.backlog.oldest_retained();
        let event_count = self.backlog.released_count();
        self.link.next_to_send = self.link.next_to_send.max(oldest_retained);
        if let Some(ping_number) = self.link.unanswered_ping.take() {
            return Some(BoardMessage::Status(BoardStatus {
                identity: self.identity,
                ping_number,
                stream_token: self.stream_token,
                session_time: self.now,
                oldest_retained,
                next_to_send: self.link.next_to_send,
                event_count,
                applied_mark_count: self.link.applied_mark_count,
                table_event_count: self.positions.seen_by_table,
                has_backlog_capacity: self.has_backlog_capacity(),
                // The platform owns the cut-off, and overwrites this field.
                is_cut_off_stuck: false,
                corrupt_frame_count: self.link.corrupt_frame_count,
            }));
        }

        let stream_token = self.stream_token?;
        let first_sequence = self.link.next_to_send;
        if first_sequence >= event_count {
            return None;
        }
        let end_sequence = event_count.min(SequenceNumber(
            first_sequence.0 + MAX_EVENTS_PER_MESSAGE as u32,
        ));
        self.link.next_to_send = end_sequence;
        let records = (first_sequence.0..end_sequence.0)
            .map(|sequence| *self.backlog.get(sequence))
            .collect();
        Some(BoardMessage::Events {
            stream_token,
            first_sequence,
            records,
        })
    }

    /// Starts a stream whose session time is `elapsed` at `clock`. A stream that starts part-way
    /// through a session starts in the safe state.
    fn open_stream(
        &mut self,
        elapsed: Micros,
        config: &BoardConfig,
        clock: Micros,
        pins: &mut impl Pins,
    ) {
        self.clear_stream();
        self.clock_offset = elapsed.0.wrapping_sub(clock.0);
        self.now = elapsed;
        self.phase = if elapsed == Micros::ZERO {
            Phase::Running
        } else {
            Phase::Safe
        };
        self.outputs = OutputScheduler::new(&config.outputs);
        self.sync_generator = config.sync.map(SyncGenerator::new);

        let pin_levels = pins.mute_and_read_inputs(InputSet::EMPTY);
        for (line, input_config) in InputSet::ALL.iter().zip(&config.inputs) {
            let filter = &mut self.inputs.filters[line.index()];
            *filter = InputFilter::new(*input_config, pin_levels.contains(line));
            // An input that is already active is recorded before `Started`, so it is no response.
            if filter.is_active {
                self.record_event(elapsed, BoardEvent::Input { line, active: true });
            }
        }
        self.record_event(elapsed, BoardEvent::Started);
        self.write_outputs(None, pins);
    }

    /// Discards the events, the table and the counters of the previous stream.
    fn clear_stream(&mut self) {
        self.backlog.clear();
        self.dropped_edge_count = 0;
        self.unrecorded_change_time = Micros::NEVER;
        self.table.clear();
        self.alarm_time = Micros::NEVER;
        self.positions = StreamPositions::default();
        self.next_step_id = StepId(0);
        self.link.next_to_send = SequenceNumber(0);
        self.link.applied_mark_count = 0;
        self.inputs.unsettled = InputSet::EMPTY;
        self.inputs.muted = InputSet::EMPTY;
        self.next_chatter_report_time = Micros::ZERO;
    }

    /// Applies `step`, or refuses it if the board is not running or has resumed since its trigger.
    fn handle_step(&mut self, step: &OutputStep, pins: &mut impl Pins) {
        self.table.clear();
        if self.phase == Phase::Running && step.trigger_sequence >= self.positions.last_resume {
            apply_action(
                &mut self.outputs,
                &mut self.backlog,
                &step.action,
                self.now,
                step.due_time,
            );
            self.finish_step(StepPath::Pc, pins);
            return;
        }
        self.next_step_id.0 += 1;
        self.record_event(self.now, BoardEvent::StepHandled(StepPath::Refused));
        for train in &step.action.trains {
            if train.pulse_count > 0 {
                let event = BoardEvent::Undelivered {
                    line: train.line,
                    count: train.pulse_count,
                };
                self.record_event(self.now, event);
            }
        }
    }

    /// Installs the alarm and the entries of `table`, each only if no later event invalidates it.
    fn install_table(&mut self, table: &NextStepTable) {
        let seen_count = table.seen_event_count;
        if seen_count < self.positions.seen_by_table {
            return;
        }
        let is_running = self.phase == Phase::Running;
        let alarm_time = table.alarm_time.unwrap_or(Micros::NEVER);
        if is_running && seen_count >= self.positions.after_last_alarm {
            self.alarm_time = alarm_time;
        }
        let is_up_to_date = seen_count >= self.positions.after_last_stimulus
            && seen_count > self.positions.last_resume;
        self.positions.seen_by_table = seen_count;
        self.table_expiry_time = alarm_time;
        if is_running && is_up_to_date && table.step_id == self.next_step_id {
            self.table.activate(&table.entries);
        } else {
            self.table.clear();
        }
    }

    fn apply_mark(&mut self, mark: MarkCommand, pins: &mut impl Pins) {
        match mark {
            MarkCommand::EnterSafeState(cause) => self.enter_safe_state(cause, pins),
            MarkCommand::Code(code) => self.record_event(self.now, BoardEvent::Mark(code)),
            MarkCommand::Resume if self.phase != Phase::Safe => {}
            MarkCommand::Resume => {
                self.phase = Phase::Running;
                // Every step is refused until the `Resumed` event has its sequence number.
                self.positions.last_resume = SequenceNumber(u32::MAX);
                self.record_event(self.now, BoardEvent::Resumed);
            }
            MarkCommand::Close => {
                self.phase = Phase::Closing;
                self.sync_generator = None;
                self.alarm_time = self.now + CLOSE_TIMEOUT;
                self.table.clear();
                self.outputs.set_held_lines(OutputSet::EMPTY);
                self.cancel_train(SYNC_LINE);
                self.write_outputs(None, pins);
                self.run_due_work(pins);
            }
        }
    }
}
