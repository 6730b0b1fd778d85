//! Keeps a journal synchronised with a board and a disk, either of which may fail at any moment.
//!
//! The driver performs no I/O and reads no clock. Board messages, sync results and the PC's
//! monotonic time (`now`) go in; frames and log bytes come out. The daemon and the fault simulation
//! therefore run the same code.
//!
//! Each part of the state has its own module. This module, `supervision`, `commands` and `yoke`
//! coordinate those parts.

mod board_clock;
mod commands;
mod flush_tracker;
mod link_monitors;
mod mark_sender;
mod progress;
mod recovery;
mod step_sender;
mod stream_tracker;
mod supervision;
mod yoke;

pub use commands::SessionCommand;
pub use progress::{SessionProgress, SessionState};
pub use recovery::RecoveryPolicy;
pub use yoke::RelayedMasterEvent;

use super::link::{BoardLink, HEARTBEAT_TIMEOUT};
use super::{AlarmThresholds, Journal, JournalEntry};
use crate::log::SessionHeader;
use board_clock::BoardClock;
use flush_tracker::FlushTracker;
use link_monitors::LinkMonitors;
use mark_sender::MarkSender;
use operant_board::{
    BoardEvent, BoardId, BoardMessage, CommandKind, EventRecord, Micros, SequenceNumber,
    StreamToken, Watchdog,
};
use recovery::RecoveryTracker;
use std::io;
use step_sender::StepSender;
use stream_tracker::StreamTracker;
use yoke::YokeState;

/// The delay before the board is asked about a step or a mark that it has not confirmed.
const RETRY_INTERVAL: Micros = Micros::from_millis(25);
/// A running session logs a row at least this often, which bounds what a crash can hide.
const KEEPALIVE_TICK_INTERVAL: Micros = Micros::from_secs(10);
/// The longest that a board can act after its last status: the heartbeat timeout, then its watchdog
/// timeout, and a margin.
const MAX_BOARD_RUNTIME_AFTER_STATUS: Micros =
    Micros(HEARTBEAT_TIMEOUT.0 + Watchdog::TIMEOUT.0 + 500_000);

/// Runs one session.
///
/// The caller passes each board message to [`Self::handle_message`], then calls [`Self::poll`], and
/// then writes the result of [`Self::take_log_chunk`] to the disk.
#[derive(Default)]
pub struct SessionDriver {
    /// The session so far.
    pub journal: Journal,
    alarm_thresholds: AlarmThresholds,
    stream: StreamTracker,
    clock: BoardClock,
    flush_tracker: FlushTracker,
    step_sender: StepSender,
    mark_sender: MarkSender,
    recovery: RecoveryTracker,
    link_monitors: LinkMonitors,
    yoke: YokeState,
    is_shutting_down: bool,
}

impl SessionDriver {
    /// Creates a driver for a session that has not begun, with `log_len` bytes of its log on disk.
    pub fn new(journal: Journal, header: &SessionHeader, log_len: u64, now: Micros) -> Self {
        Self {
            journal,
            stream: StreamTracker::new(header),
            clock: BoardClock::new(now),
            flush_tracker: FlushTracker::new(log_len),
            ..Self::default()
        }
    }

    /// Converts the driver to continue a session that its journal has replayed.
    ///
    /// `elapsed` is the time since the session began by the PC's calendar clock, if that is known.
    pub fn into_resumed_after_daemon_restart(mut self, elapsed: Option<Micros>) -> Self {
        let logged_time = self.last_row_board_time();
        let trusted_elapsed = board_clock::reconcile_elapsed_time_with_log(elapsed, logged_time);
        self.recovery.is_gap_duration_unknown = trusted_elapsed.is_none();
        // With no trusted clock, a lost board must be assumed to have run for as long as it could.
        let latest_possible_time =
            logged_time + KEEPALIVE_TICK_INTERVAL + MAX_BOARD_RUNTIME_AFTER_STATUS;
        self.clock
            .set_initial_board_time(trusted_elapsed.unwrap_or(latest_possible_time));
        self.stream.mark_resumed_after_daemon_restart();
        self.journal.outgoing_yoke_events.clear();
        self.request_sync();
        if self.journal.pending_bytes.is_empty() {
            self.flush_tracker.stored_event_count = self.journal.recorder.next_sequence();
        }
        self
    }

    /// Replaces the default recovery policy and alarm thresholds with those of a rack.
    pub fn with_recovery_and_alarm_settings(
        mut self,
        recovery: RecoveryPolicy,
        thresholds: AlarmThresholds,
    ) -> Self {
        self.recovery.policy = recovery;
        self.alarm_thresholds = thresholds;
        self
    }

    /// Returns the id of the only board that the session may run on, if its header names one.
    pub fn board_id(&self) -> Option<BoardId> {
        self.stream.board_id
    }

    /// Returns whether the protocol has entered its first state.
    pub fn has_started(&self) -> bool {
        self.journal
            .recorder
            .engine()
            .current_state_names()
            .next()
            .is_some()
    }

    /// Returns whether the log has closed and all of it is on disk.
    pub fn is_log_closed_and_synced(&self) -> bool {
        self.journal.recorder.is_log_closed() && self.is_log_synced()
    }

    /// Handles one message from the board. Events of any other stream are ignored.
    pub fn handle_message(&mut self, message: BoardMessage, link: &mut BoardLink, now: Micros) {
        if self.journal.recorder.is_log_closed() {
            return;
        }
        match message {
            BoardMessage::Status(status) => self.handle_status(&status, link, now),
            BoardMessage::Events {
                stream_token,
                first_sequence,
                records,
            } => {
                if stream_token == self.stream_token() {
                    self.handle_events(first_sequence, &records, link);
                }
            }
        }
    }

    /// Sends whatever is due, and returns the time by which it must be called again.
    ///
    /// It must also be called after each batch of messages.
    pub fn poll(&mut self, link: &mut BoardLink, now: Micros) -> Micros {
        // A caller that relays these events has already taken them.
        self.journal.outgoing_yoke_events.clear();
        if self.flush_tracker.can_command_board() && self.journal.recorder.take_needs_table_update()
        {
            self.send_steps_and_table(link, now);
        }
        if self.journal.recorder.is_ready_to_close() {
            self.mark_sender.push_close_once();
        }
        if let Some(command) = self.mark_sender.poll_transmit() {
            link.queue_command(Some(self.stream_token()), command);
            link.schedule_heartbeat_by(now + RETRY_INTERVAL);
        }
        if now >= link.next_heartbeat_at {
            self.check_timeouts(link, now);
            let stored_event_count = self.flush_tracker.stored_event_count;
            link.send_heartbeat_if_due(Some(self.stream_token()), stored_event_count, now);
        }
        link.next_heartbeat_at
    }

    /// Returns the next bytes to append to the log, if any are due. Call it after [`Self::poll`].
    pub fn take_log_chunk(&mut self, now: Micros) -> Option<Vec<u8>> {
        let event_count = self.journal.recorder.next_sequence();
        self.flush_tracker
            .take_chunk_if_due(&mut self.journal.pending_bytes, event_count, now)
    }

    /// Returns whether the next sync result should be reported at once, not at the next heartbeat.
    pub fn needs_immediate_sync_result(&self) -> bool {
        self.flush_tracker.is_awaiting_sync()
    }

    /// Handles the result of a sync, which is the length of the log on disk if it succeeded.
    pub fn handle_sync_result(&mut self, result: io::Result<u64>, link: &mut BoardLink) {
        let needs_heartbeat = self.flush_tracker.handle_sync_result(result);
        if needs_heartbeat {
            link.schedule_heartbeat_by(Micros::ZERO);
        }
    }

    /// Records those of `records` that are new, or requests a resend if earlier events are missing.
    fn handle_events(
        &mut self,
        first_sequence: SequenceNumber,
        records: &[EventRecord],
        link: &mut BoardLink,
    ) {
        let expected_sequence = self.journal.recorder.next_sequence();
        let Some(duplicate_count) = expected_sequence.0.checked_sub(first_sequence.0) else {
            if self.stream.last_resend_start_sequence != Some(expected_sequence) {
                self.request_resend(expected_sequence, link);
            }
            return;
        };
        if self.stream.opening_boot_id.take().is_some() {
            // A status from before the stream opened would look like the loss of the stream.
            link.invalidate_pending_pings();
            link.schedule_heartbeat_by(Micros::ZERO);
        }
        for &record in records.iter().skip(duplicate_count as usize) {
            self.record_event(record);
        }
    }

    /// Records one event, and requests an immediate sync if a crash must not lose it.
    fn record_event(&mut self, record: EventRecord) {
        if record.event == BoardEvent::Closed {
            let time = self.to_session_time(record.time);
            self.journal.update_alarms(time, &self.alarm_thresholds);
        }
        let entry = self.journal.recorder.convert_to_entry(record);
        self.journal.record_entry(entry);
        if matches!(entry, JournalEntry::Trigger { .. }) {
            // A log that lost its trigger would wait for another.
            self.request_sync();
            return;
        }
        match record.event {
            // A replay that ended before this row would repeat what the protocol does next.
            BoardEvent::Resumed => self
                .flush_tracker
                .block_commands_until_synced(&self.journal.pending_bytes),
            BoardEvent::EnteredSafeState(_) | BoardEvent::Closed => self.request_sync(),
            _ => {}
        }
    }

    fn request_resend(&mut self, first_sequence: SequenceNumber, link: &mut BoardLink) {
        self.stream.last_resend_start_sequence = Some(first_sequence);
        link.queue_command(
            Some(self.stream_token()),
            CommandKind::Resend(first_sequence),
        );
    }

    fn send_steps_and_table(&mut self, link: &mut BoardLink, now: Micros) {
        let token = self.stream_token();
        let table = self.journal.recorder.build_next_step_table();
        let steps = self.journal.recorder.unconfirmed_steps();
        let has_sent_step = self.step_sender.send_updates(steps, table, |command| {
            link.queue_command(Some(token), command)
        });
        if has_sent_step {
            link.schedule_heartbeat_by(now + RETRY_INTERVAL);
        }
    }

    /// Requests that every row so far be synced without waiting for the flush interval.
    fn request_sync(&mut self) {
        self.flush_tracker.request_sync(&self.journal.pending_bytes);
    }

    fn is_log_synced(&self) -> bool {
        self.journal.pending_bytes.is_empty() && self.flush_tracker.are_all_chunks_synced()
    }

    fn stream_token(&self) -> StreamToken {
        self.journal.recorder.stream_token(self.stream.base_token)
    }

    fn to_session_time(&self, board_time: Micros) -> Micros {
        self.journal.recorder.start_gate.to_session_time(board_time)
    }

    fn last_row_board_time(&self) -> Micros {
        let recorder = &self.journal.recorder;
        recorder.start_gate.to_board_time(recorder.last_row_time())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use operant_board::frame::Decoder;
    use operant_board::{BoardStatus, Command};

    /// Passes `driver` the status of a board with no stream, and returns the commands that it
    /// sends.
    fn handle_idle_status(driver: &mut SessionDriver) -> Vec<CommandKind> {
        let mut link = BoardLink::new(0);
        driver.handle_message(
            BoardMessage::Status(BoardStatus::default()),
            &mut link,
            Micros(1),
        );
        let mut bytes = link.outgoing_bytes.as_slice();
        let mut decoder = Decoder::default();
        let mut commands = Vec::new();
        while let Some(result) = decoder.decode_next(&mut bytes) {
            let command: Command = result.unwrap();
            commands.push(command.kind);
        }
        commands
    }

    #[test]
    fn a_stream_opens_only_after_its_boot_row_is_on_disk() {
        let mut driver = SessionDriver::new(
            Journal::default(),
            &SessionHeader::default(),
            0,
            Micros::ZERO,
        );
        assert_eq!(handle_idle_status(&mut driver), []);
        assert_eq!(handle_idle_status(&mut driver), []);

        let chunk = driver.take_log_chunk(Micros(1)).unwrap();
        assert_eq!(chunk, b"0.000000,board,boot,0,,0.000000,\n");
        driver.handle_sync_result(Ok(chunk.len() as u64), &mut BoardLink::new(0));
        let commands = handle_idle_status(&mut driver);
        assert!(matches!(
            commands[..],
            [CommandKind::OpenStream {
                elapsed: Micros::ZERO,
                ..
            }]
        ));
    }
}
