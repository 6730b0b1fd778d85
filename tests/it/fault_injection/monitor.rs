//! The real-time invariants, which are checked after every step of a simulation.

use super::simulation::{RECOVERY_POLICY, Simulation};
use crate::support::MICROS_PER_SECOND;
use operant_board::Micros;
use operant_session::log::AlarmKind;
use operant_session::runtime::SessionCommand;
use std::collections::VecDeque;

const WATCHDOG_TIMEOUT: Micros = Micros(MICROS_PER_SECOND);
const SYNC_TIMEOUT: Micros = Micros(MICROS_PER_SECOND);
/// A PC that receives nothing must detect that before the watchdog can start to expire.
const RECEIVE_TIMEOUT: Micros = Micros(2 * MICROS_PER_SECOND + MICROS_PER_SECOND / 2);
/// Enough for a fault-free rig to catch up, or for a command to cross a faulty link.
const SETTLING_TIME: Micros = Micros(3 * MICROS_PER_SECOND);

/// A length of the log, and the time at which it was reached.
struct TimestampedLogLength {
    byte_count: usize,
    time: Micros,
}

#[derive(Default)]
pub struct InvariantMonitor {
    /// The last time at which the PC could reach the board.
    last_reachable_time: Micros,
    /// The last time at which the PC could receive from the board, or had no daemon.
    last_receivable_time: Micros,
    /// The time at which the board last stopped running.
    last_board_stop_time: Option<Micros>,
    was_running: bool,
    /// While the board delivers the last food, a new daemon may not know of the end yet.
    is_closing: bool,
    unsynced_lengths: VecDeque<TimestampedLogLength>,
}

impl InvariantMonitor {
    pub fn check_invariants(&mut self, simulation: &Simulation) {
        self.check_watchdog(simulation);
        self.check_auto_resume_gap(simulation);
        self.check_interruption_alarm(simulation);
        self.check_sync_latency(simulation);
    }

    fn check_watchdog(&mut self, simulation: &Simulation) {
        let rig = &simulation.rig;
        let can_send = !rig.daemon.is_killed && !rig.to_board.is_disconnected;
        if can_send || !rig.to_board.in_flight_chunks.is_empty() {
            self.last_reachable_time = self.last_reachable_time.max(rig.now);
            // Bytes in flight will still reset the watchdog.
            for (arrival_time, _) in &rig.to_board.in_flight_chunks {
                self.last_reachable_time = self.last_reachable_time.max(*arrival_time);
            }
        }
        if !rig.to_pc.is_disconnected || rig.daemon.is_killed {
            self.last_receivable_time = rig.now;
        }
        let is_running = rig.board.chamber.board.is_running();
        let has_ended = simulation
            .journal()
            .recorder
            .engine()
            .end_reason()
            .is_some();
        self.is_closing = (self.is_closing || has_ended) && !is_running;

        if rig.now > self.last_reachable_time + WATCHDOG_TIMEOUT {
            assert!(!is_running, "the board runs without a PC");
            if !self.is_closing {
                assert_eq!(
                    rig.board.chamber.output_levels().bits() as u16,
                    0,
                    "an output is on without a PC"
                );
            }
        }
        if rig.now > self.last_receivable_time + RECEIVE_TIMEOUT {
            assert!(!is_running, "the board runs while the PC receives nothing");
        }
    }

    /// Asserts that only the operator resumes a session after a long gap.
    fn check_auto_resume_gap(&mut self, simulation: &Simulation) {
        let now = simulation.rig.now;
        let is_running = simulation.rig.board.chamber.board.is_running();
        let was_running = std::mem::replace(&mut self.was_running, is_running);
        if was_running && !is_running {
            self.last_board_stop_time = Some(now);
        }
        if !was_running
            && is_running
            && let Some(stop_time) = self.last_board_stop_time
            && now - stop_time > RECOVERY_POLICY.max_auto_resume_gap + SETTLING_TIME
        {
            let is_requested = simulation.accepted_commands.iter().any(|accepted| {
                accepted.time >= stop_time && accepted.command == SessionCommand::Resume
            });
            assert!(
                is_requested,
                "the session resumed automatically at {now}, safe since {stop_time}"
            );
        }
    }

    fn check_interruption_alarm(&self, simulation: &Simulation) {
        let journal = simulation.journal();
        if simulation.rig.board.chamber.board.is_running()
            || simulation.is_paused()
            || journal.recorder.engine().end_reason().is_some()
        {
            return;
        }
        let name: &str = AlarmKind::Interrupted.into();
        let has_alarm = journal
            .summary_builder
            .alarms()
            .iter()
            .any(|alarm| alarm.cleared_at_s.is_none() && alarm.name == name);
        let stop_time = self.last_board_stop_time.unwrap_or_default();
        let deadline = simulation.fault_ends.get_latest().max(stop_time) + SETTLING_TIME;
        assert!(
            has_alarm || simulation.rig.now < deadline,
            "the session neither resumed nor raised an alarm"
        );
    }

    fn check_sync_latency(&mut self, simulation: &Simulation) {
        let now = simulation.rig.now;
        let daemon = &simulation.rig.daemon;
        let synced_byte_count = daemon.log_appender.storage.synced_byte_count;
        let byte_count = synced_byte_count
            + daemon.log_appender.pending_bytes.len()
            + simulation.journal().pending_bytes.len();
        if self
            .unsynced_lengths
            .back()
            .is_none_or(|last| last.byte_count < byte_count)
        {
            self.unsynced_lengths.push_back(TimestampedLogLength {
                byte_count,
                time: now,
            });
        }
        self.unsynced_lengths
            .retain(|length| length.byte_count > synced_byte_count && !daemon.is_killed);

        if let Some(oldest) = self.unsynced_lengths.front() {
            let ends = &simulation.fault_ends;
            let writable_time = oldest.time.max(ends.full_disk).max(ends.stalled_disk);
            assert!(
                now <= writable_time + SYNC_TIMEOUT,
                "a row writable since {writable_time} is not synced at {now}"
            );
        }
    }
}
