//! Makes the decisions of each heartbeat: to retransmit, to open a stream, to resume or to abandon.
//!
//! A mark that depends on the session's state is chosen only when every event has been recorded.
//! The alarm texts here are stored in logs.

use super::link_monitors::{ClockRateMonitor, ClockReading, LinkQuality};
use super::recovery::Interruption;
use super::step_sender::StepSender;
use super::{KEEPALIVE_TICK_INTERVAL, MAX_BOARD_RUNTIME_AFTER_STATUS, SessionDriver};
use crate::log::AlarmKind;
use crate::runtime::link::BoardLink;
use crate::runtime::{JournalEntry, MarkCode};
use operant_board::{
    BoardStatus, BootId, CommandKind, MarkCommand, Micros, SafeCause, SequenceNumber,
};
use operant_protocol::duration::format_duration;

/// A stop waits this long for an unresponsive board, which may hold the end of the log.
const UNRESPONSIVE_BOARD_STOP_TIMEOUT: Micros = Micros::from_secs(3);
/// An armed session is abandoned after this long without a trigger.
const TRIGGER_TIMEOUT: Micros = Micros::from_secs(3600);
const CLOCK_OFFSET_LOG_INTERVAL: Micros = Micros::from_secs(60);

impl SessionDriver {
    /// Handles the board's reply to a heartbeat. A status from any other board is ignored.
    pub(super) fn handle_status(
        &mut self,
        status: &BoardStatus,
        link: &mut BoardLink,
        now: Micros,
    ) {
        if !self.stream.accepts_board(status.identity.board_id) {
            return;
        }
        let was_responding = self.clock.is_board_responding(now);
        self.clock.last_status_at = now;

        let next_sequence = self.journal.recorder.next_sequence();
        if status.stream_token != Some(self.stream_token())
            || status.oldest_retained > next_sequence
        {
            self.handle_missing_stream(status.identity.boot_id, link, now);
            return;
        }
        self.clock.record_sample(status.session_time, now);
        self.check_clock_rate(status, link, now);
        self.recover_lost_frames(status, link, now);
        self.mark_sender.handle_ack(status.applied_mark_count);
        if !was_responding {
            // The gap has grown since the resume was decided, and the animal may have been removed.
            self.mark_sender.remove_resume_marks();
            self.drop_master_reinforcers();
        }
        self.check_corrupt_frames(status, link, now);

        let is_caught_up = next_sequence >= status.event_count && next_sequence > SequenceNumber(0);
        if is_caught_up {
            self.handle_caught_up_status(status, link, now);
        }
    }

    /// Checks for the failures that must be detected even if the board sends nothing.
    pub(super) fn check_timeouts(&mut self, link: &BoardLink, now: Micros) {
        let disk_failure = self.flush_tracker.describe_failure(now);
        self.journal
            .set_alarm(AlarmKind::LogWriteFailure, disk_failure);

        let time_since_status = self.clock.time_since_status(now);
        if time_since_status >= MAX_BOARD_RUNTIME_AFTER_STATUS {
            let detail = match link.connection_error(now) {
                Some(error) => error,
                None => "another board is on this chamber's port".into(),
            };
            self.journal
                .raise_alarm(AlarmKind::BoardUnresponsive, &detail);
        } else {
            self.journal.clear_alarm(AlarmKind::BoardUnresponsive);
        }

        if time_since_status < UNRESPONSIVE_BOARD_STOP_TIMEOUT {
            return;
        }
        if self.is_stop_pending() {
            self.abandon_board(SafeCause::Stopped);
        } else if time_since_status >= self.recovery.policy.abandon_timeout {
            self.abandon_board(SafeCause::Abandoned);
        }
    }

    /// Returns whether a queued mark would end the session at the operator's request.
    fn is_stop_pending(&self) -> bool {
        let is_cancel_pending = self.journal.recorder.is_awaiting_trigger()
            && self
                .mark_sender
                .contains(MarkCode::CancelArmedSession.to_command());
        is_cancel_pending
            || self
                .mark_sender
                .contains(MarkCommand::EnterSafeState(SafeCause::Stopped))
    }

    fn abandon_board(&mut self, cause: SafeCause) {
        self.journal.record_entry(JournalEntry::AbandonBoard(cause));
        self.request_sync();
    }

    /// Handles a status from a board that lacks the session's stream.
    ///
    /// The first such status logs the boot. A later one opens the stream, once that row is on disk.
    fn handle_missing_stream(&mut self, boot_id: BootId, link: &mut BoardLink, now: Micros) {
        if self.stream.opening_boot_id != Some(boot_id) {
            self.log_boot_and_reset_stream(boot_id, now);
        } else if self.flush_tracker.can_command_board() {
            self.open_stream(boot_id, link, now);
        }
    }

    /// Logs the boot `boot_id`, and resets the state that belongs to the previous stream.
    fn log_boot_and_reset_stream(&mut self, boot_id: BootId, now: Micros) {
        let previous_stream_end = self.estimate_previous_stream_end(now);
        self.stream.opening_boot_id = Some(boot_id);
        self.stream.is_new_session = false;
        self.journal.record_entry(JournalEntry::Boot {
            boot_id,
            previous_stream_end,
        });
        self.flush_tracker.reset_event_counts();
        self.flush_tracker
            .block_commands_until_synced(&self.journal.pending_bytes);
        self.link_monitors.clock_rate = ClockRateMonitor::default();
        self.step_sender = StepSender::default();
        // A pellet that may have been delivered must not be requested again.
        self.drop_master_reinforcers();
        self.mark_sender.reset_for_new_stream();
    }

    /// Returns the latest session time to which a lost stream can have run, or zero if none ran.
    fn estimate_previous_stream_end(&self, now: Micros) -> Micros {
        if self.stream.is_new_session || self.journal.recorder.is_awaiting_trigger() {
            return Micros::ZERO;
        }
        let logged_time = self.last_row_board_time();
        let last_contact_time = match self.clock.last_reported_time() {
            Some(reported_time) => reported_time.max(logged_time),
            None => logged_time + KEEPALIVE_TICK_INTERVAL,
        };
        let end_time = self
            .clock
            .estimate_board_time(now)
            .min(last_contact_time + MAX_BOARD_RUNTIME_AFTER_STATUS);
        self.to_session_time(end_time).max(Micros(1))
    }

    fn open_stream(&self, boot_id: BootId, link: &mut BoardLink, now: Micros) {
        let recorder = &self.journal.recorder;
        let elapsed = if recorder.was_board_reset() {
            // A stream that opens at a time after zero opens in the safe state.
            let board_time = self.clock.estimate_board_time(now);
            board_time.max(self.last_row_board_time()).max(Micros(1))
        } else {
            Micros::ZERO
        };
        let config = recorder.build_board_config(self.stream.usage_history);
        link.queue_command(
            Some(self.stream_token()),
            CommandKind::OpenStream {
                boot_id,
                elapsed,
                config,
            },
        );
    }

    /// Requests the events that the PC lacks, and sends again the steps and table that the board
    /// lacks.
    fn recover_lost_frames(&mut self, status: &BoardStatus, link: &mut BoardLink, now: Micros) {
        let next_sequence = self.journal.recorder.next_sequence();
        if status.next_to_send > next_sequence {
            self.request_resend(next_sequence, link);
        } else {
            self.stream.last_resend_start_sequence = None;
        }
        let has_unconfirmed_steps = self.journal.recorder.unconfirmed_steps().next().is_some();
        let is_table_missing = self.step_sender.is_table_missing(status.table_event_count);
        if self.flush_tracker.can_command_board() && (has_unconfirmed_steps || is_table_missing) {
            self.step_sender.mark_all_unsent();
            self.send_steps_and_table(link, now);
        }
    }

    fn check_clock_rate(&mut self, status: &BoardStatus, link: &BoardLink, now: Micros) {
        // A virtual board may be run fast on purpose.
        if status.identity.is_simulated {
            return;
        }
        let Some(ping_sent_at) = link.find_ping_send_time(status) else {
            return;
        };
        let reading = ClockReading {
            ping_sent_at,
            reply_received_at: now,
            board_time: status.session_time,
        };
        if let Some(percent) = self.link_monitors.clock_rate.detect_wrong_rate(reading) {
            let detail = format!("the board's clock ran at {percent:.1}% of the PC's rate");
            self.journal.raise_alarm(AlarmKind::ClockRate, &detail);
        }
    }

    fn check_corrupt_frames(&mut self, status: &BoardStatus, link: &BoardLink, now: Micros) {
        let total_count = status
            .corrupt_frame_count
            .wrapping_add(link.corrupt_frame_count);
        match self
            .link_monitors
            .corrupt_frames
            .update_and_classify_link(total_count, now)
        {
            Some(LinkQuality::Faulty) => {
                let detail = "frames are being corrupted: check the cable";
                self.journal.raise_alarm(AlarmKind::LinkErrors, detail);
            }
            Some(LinkQuality::Good) => self.journal.clear_alarm(AlarmKind::LinkErrors),
            None => {}
        }
    }

    /// Updates the alarms and queues the next mark. Every event in `status` must have been
    /// recorded.
    fn handle_caught_up_status(&mut self, status: &BoardStatus, link: &BoardLink, now: Micros) {
        self.log_clock_offset_if_due(status, link, now);
        self.stream
            .restore_usage_if_first_stream(self.journal.recorder.stream_count());

        let time = self.to_session_time(status.session_time);
        let mut alarm_needs_tick = false;
        if status.has_backlog_capacity {
            alarm_needs_tick = self
                .journal
                .update_alarms_or_request_tick(time, &self.alarm_thresholds);
        } else {
            self.journal.update_alarms(time, &self.alarm_thresholds);
        }
        self.update_no_trigger_alarm(status.session_time);

        if !self.mark_sender.is_empty() {
            return;
        }
        if let Some(event) = self
            .yoke
            .find_pending_master_start_or_end(&self.journal.recorder)
        {
            self.mark_sender
                .push(MarkCode::MasterEvent(event).to_command());
        } else if let Some(mark) = self.choose_mark_and_update_alarm(status, now) {
            self.mark_sender.push(mark);
        } else if alarm_needs_tick {
            self.mark_sender.push(MarkCode::Tick.to_command());
        }
    }

    fn log_clock_offset_if_due(&mut self, status: &BoardStatus, link: &BoardLink, now: Micros) {
        if now >= self.link_monitors.next_clock_offset_log_at
            && let Some(ping_sent_at) = link.find_ping_send_time(status)
        {
            self.link_monitors.next_clock_offset_log_at = now + CLOCK_OFFSET_LOG_INTERVAL;
            let offset_s = self
                .clock
                .compute_pc_ahead_s(status.session_time, ping_sent_at, now);
            self.journal
                .record_entry(JournalEntry::ClockOffset(offset_s));
        }
    }

    fn update_no_trigger_alarm(&mut self, board_time: Micros) {
        let timeout = self
            .alarm_thresholds
            .no_response_timeout
            .min(TRIGGER_TIMEOUT);
        if self.journal.recorder.is_awaiting_trigger() && board_time >= timeout {
            let duration = format_duration(timeout);
            let detail = format!("armed for {duration} with no trigger: check the animal");
            self.journal.raise_alarm(AlarmKind::NoTrigger, &detail);
        } else {
            self.journal.clear_alarm(AlarmKind::NoTrigger);
        }
    }

    /// Returns the mark that the session's state calls for, and updates the `interrupted` alarm.
    fn choose_mark_and_update_alarm(
        &mut self,
        status: &BoardStatus,
        now: Micros,
    ) -> Option<MarkCommand> {
        let recorder = &self.journal.recorder;
        if let Some(index) = recorder.next_parameter_change_index()
            && self.flush_tracker.can_apply_parameter_changes()
        {
            return Some(MarkCode::ApplyParameterChange(index).to_command());
        }
        if recorder.has_protocol_ended() || self.is_shutting_down {
            return None;
        }
        if recorder.is_awaiting_trigger() && status.session_time >= TRIGGER_TIMEOUT {
            return Some(MarkCommand::EnterSafeState(SafeCause::Abandoned));
        }
        if let Some(safe_state) = recorder.safe_state()
            && safe_state.cause != SafeCause::Paused
        {
            let interruption = Interruption {
                safe_state,
                was_board_reset: recorder.was_board_reset(),
            };
            return self.handle_interruption(interruption, status, now);
        }

        let is_paused = recorder.safe_state().is_some();
        let is_tick_due = recorder.start_gate.needs_tick_to_accept_trigger()
            || self.to_session_time(status.session_time)
                >= recorder.last_row_time() + KEEPALIVE_TICK_INTERVAL;
        self.recovery.clear_interruption();
        self.journal.clear_alarm(AlarmKind::Interrupted);
        if is_tick_due && !is_paused {
            return Some(MarkCode::Tick.to_command());
        }
        None
    }

    /// Returns the mark that resumes or abandons an interrupted session, or `None` to keep waiting.
    fn handle_interruption(
        &mut self,
        interruption: Interruption,
        status: &BoardStatus,
        now: Micros,
    ) -> Option<MarkCommand> {
        if self
            .recovery
            .can_auto_resume(interruption, self.to_session_time(status.session_time))
        {
            if !status.has_backlog_capacity {
                return None;
            }
            return Some(MarkCommand::Resume);
        }
        let detail = self
            .recovery
            .describe_interruption(interruption.safe_state.cause);
        self.journal.raise_alarm(AlarmKind::Interrupted, &detail);
        if self.recovery.poll_abandon_timeout(now) {
            return Some(MarkCommand::EnterSafeState(SafeCause::Abandoned));
        }
        None
    }
}
