//! Drives a virtual rig through the faults of a test case.

use super::faults::{Fault, ScheduledFault, TestCase, UnsyncedBytesOutcome};
use super::monitor::InvariantMonitor;
use super::observer::InputGeneratorAndEdgeRecorder;
use super::{Task, device_limits, log_oracle};
use crate::support::rig::{VirtualDaemon, VirtualRig};
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture};
use operant_board::{BoardIdentity, BootId, Micros, SafeCause, SequenceNumber};
use operant_protocol::engine::SessionConfig;
use operant_random::SeededRng;
use operant_session::log::*;
use operant_session::runtime::link::BoardLink;
use operant_session::runtime::*;
use operant_sim::VirtualFirmware;
use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

pub const RECOVERY_POLICY: RecoveryPolicy = RecoveryPolicy {
    max_auto_resume_gap: Micros(3 * MICROS_PER_SECOND),
    abandon_timeout: Micros(9 * MICROS_PER_SECOND),
};
/// The minimum that a board allows, so that the backlog fills in seconds.
const BACKLOG_SIZE: usize = 512;
/// The time that a board takes to reappear on USB after a reset.
const BOOT_DURATION: Micros = Micros(300 * MICROS_PER_MS);
const NORMAL_LINK_DELAY_US: u64 = 2 * MICROS_PER_MS;
const LONG_LINK_DELAY_US: u64 = 250 * MICROS_PER_MS;
const CLOSE_TIMEOUT: Micros = Micros(200 * MICROS_PER_SECOND);
const SECTOR_SIZE: usize = 512;

/// The time at which each fault with a duration ends.
#[derive(Default)]
pub struct FaultEndTimes {
    link_noise: Micros,
    link_delay: Micros,
    disconnect_to_board: Micros,
    disconnect_to_pc: Micros,
    daemon_killed: Micros,
    pub full_disk: Micros,
    pub stalled_disk: Micros,
}

impl FaultEndTimes {
    pub fn get_latest(&self) -> Micros {
        self.link_noise
            .max(self.link_delay)
            .max(self.disconnect_to_board)
            .max(self.disconnect_to_pc)
            .max(self.daemon_killed)
            .max(self.full_disk)
            .max(self.stalled_disk)
    }
}

fn extend_to(end_time: &mut Micros, new_end_time: Micros) {
    *end_time = new_end_time.max(*end_time);
}

/// A position in a board's event stream, ordered by sequence number and then by time.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct StreamPosition {
    pub next_sequence: SequenceNumber,
    pub time: Micros,
}

pub struct AcceptedCommand {
    pub time: Micros,
    pub command: SessionCommand,
}

pub struct Simulation {
    pub task: Task,
    pub config: Arc<SessionConfig>,
    pub rig: VirtualRig<InputGeneratorAndEdgeRecorder>,
    pub fault_ends: FaultEndTimes,
    /// The observer of each boot that has ended, indexed by boot id.
    pub observers_by_boot: Vec<InputGeneratorAndEdgeRecorder>,
    /// The furthest position that any daemon reached, by stream number from 1.
    pub furthest_positions_by_stream: BTreeMap<u32, StreamPosition>,
    pub accepted_commands: Vec<AcceptedCommand>,
    pub calendar_offset_s: i64,
    fixture: SessionFixture,
    mean_edge_interval_us: u64,
    rng: SeededRng,
}

/// Runs `case` until its session closes, checks every invariant, and returns the summary.
pub fn run_and_check(case: &TestCase) -> SessionSummary {
    let simulation = Simulation::run_case(case, None);
    log_oracle::check_log(&simulation);
    if case.task == Task::Random {
        device_limits::check_limits(&simulation);
        device_limits::check_pulse_latency(&simulation);
    }
    simulation.journal().summary_builder.build_summary()
}

impl Simulation {
    /// Runs `case` until its session closes. With `start_trigger`, the session starts armed.
    pub fn run_case(case: &TestCase, start_trigger: Option<&str>) -> Self {
        let mut simulation = Self::new(case, start_trigger);
        simulation.run_until_closed(&case.faults);
        simulation.kill_daemon_and_assert_outputs_off();
        // This moves the last boot's observer into `observers_by_boot`.
        simulation.reset_board();
        simulation
    }

    fn new(case: &TestCase, start_trigger: Option<&str>) -> Self {
        let (fixture, config) = case.task.build_fixture(case.seed);
        let observer = InputGeneratorAndEdgeRecorder::new(case.seed, case.mean_edge_interval_us);
        let mut rig = VirtualRig::with_config(
            &fixture,
            config.clone(),
            NORMAL_LINK_DELAY_US,
            observer.clone(),
        );
        rig.board = VirtualFirmware::new(BoardIdentity::default(), BACKLOG_SIZE, observer);
        rig.daemon.driver = rig
            .daemon
            .driver
            .with_recovery_and_alarm_settings(RECOVERY_POLICY, AlarmThresholds::default());
        let journal = &mut rig.daemon.driver.journal;
        *journal = std::mem::take(journal).with_trigger(start_trigger).unwrap();
        rig.header.start_trigger = start_trigger.map(Into::into);
        Self {
            task: case.task,
            config,
            rig,
            fault_ends: FaultEndTimes::default(),
            observers_by_boot: Vec::new(),
            furthest_positions_by_stream: BTreeMap::new(),
            accepted_commands: Vec::new(),
            calendar_offset_s: 0,
            fixture,
            mean_edge_interval_us: case.mean_edge_interval_us,
            rng: SeededRng::new(case.seed, "test", "world"),
        }
    }

    pub fn journal(&self) -> &Journal {
        &self.rig.daemon.driver.journal
    }

    pub fn is_paused(&self) -> bool {
        matches!(
            self.journal().recorder.safe_state(),
            Some(state) if state.cause == SafeCause::Paused
        )
    }

    /// Returns the part of the log that would survive a power cut.
    pub fn get_synced_log(&self) -> &[u8] {
        let disk = &self.rig.daemon.log_appender.storage;
        &disk.bytes[..disk.synced_byte_count]
    }

    /// Replays `log`, and asserts that no row differs.
    pub fn replay_log_and_assert_match(&self, log: &[u8]) -> ReplayResult {
        let journal = Journal::new(self.fixture.program_source.clone(), self.config.clone())
            .with_trigger(self.rig.header.start_trigger.as_deref())
            .unwrap();
        let replay = replay_log(journal, LogReader::new(log, "events.csv").unwrap()).unwrap();
        assert_eq!(replay.first_difference, None, "the log does not replay");
        replay
    }

    fn run_until_closed(&mut self, faults: &[ScheduledFault]) {
        let mut pending = VecDeque::from(faults.to_vec());
        pending
            .make_contiguous()
            .sort_by_key(|scheduled| scheduled.start_us);
        let mut monitor = InvariantMonitor::default();
        while self.rig.daemon.is_killed || !self.rig.daemon.driver.is_log_closed_and_synced() {
            let now = self.rig.now;
            assert!(now < CLOSE_TIMEOUT, "the session did not close");
            while let Some(due) = pending.pop_front_if(|scheduled| scheduled.start_us <= now.0) {
                self.inject_fault(due.fault, now + Micros(due.duration_us));
            }
            if self.rig.daemon.is_killed && now >= self.fault_ends.daemon_killed {
                self.restart_daemon();
            }
            if self.is_paused() && pending.is_empty() && now > self.fault_ends.get_latest() {
                // A pause has no timeout, so the operator must resume.
                let resume = Fault::Operator(SessionCommand::Resume);
                pending.push_back(resume.schedule_at(now.0 + MICROS_PER_SECOND));
            }
            self.apply_active_faults();

            let mut deadline = Micros::NEVER;
            if self.rig.daemon.is_killed {
                deadline = self.fault_ends.daemon_killed;
            }
            if let Some(next) = pending.front() {
                deadline = deadline.min(Micros(next.start_us));
            }
            self.rig.run_next_event_by(deadline);

            // The monitor assumes that session time is board time, which is false when armed.
            if self.rig.header.start_trigger.is_none() {
                monitor.check_invariants(self);
            }
            self.record_stream_position();
        }
    }

    fn record_stream_position(&mut self) {
        let recorder = &self.rig.daemon.driver.journal.recorder;
        let position = StreamPosition {
            next_sequence: recorder.next_sequence(),
            time: recorder.last_row_time(),
        };
        let furthest = self
            .furthest_positions_by_stream
            .entry(recorder.stream_count())
            .or_default();
        *furthest = position.max(*furthest);
    }

    /// Waits for the watchdog, which must turn off the outputs if the board missed the close.
    fn kill_daemon_and_assert_outputs_off(&mut self) {
        self.rig.daemon.is_killed = true;
        self.fault_ends.daemon_killed = Micros::NEVER;
        let deadline = self.rig.now + Micros(MICROS_PER_SECOND + LONG_LINK_DELAY_US);
        while self.rig.now < deadline {
            self.rig.run_next_event_by(deadline);
        }
        assert_eq!(
            self.rig.board.chamber.output_levels().bits() as u16,
            0,
            "an output was left on"
        );
    }

    fn inject_fault(&mut self, fault: Fault, end_time: Micros) {
        match fault {
            Fault::LinkNoise => extend_to(&mut self.fault_ends.link_noise, end_time),
            Fault::LinkDelay => extend_to(&mut self.fault_ends.link_delay, end_time),
            Fault::FullDisk => extend_to(&mut self.fault_ends.full_disk, end_time),
            Fault::StalledDisk => extend_to(&mut self.fault_ends.stalled_disk, end_time),
            Fault::DisconnectToBoard => {
                self.rig.to_board.in_flight_chunks.clear();
                extend_to(&mut self.fault_ends.disconnect_to_board, end_time);
            }
            Fault::DisconnectToPc => {
                self.rig.to_pc.in_flight_chunks.clear();
                extend_to(&mut self.fault_ends.disconnect_to_pc, end_time);
            }
            Fault::Unplug => {
                self.inject_fault(Fault::DisconnectToBoard, end_time);
                self.inject_fault(Fault::DisconnectToPc, end_time);
            }
            Fault::ResetBoard => {
                self.reset_board();
                self.inject_fault(Fault::Unplug, end_time + BOOT_DURATION);
            }
            Fault::CutOff => {
                while self.rig.board.chamber.advance_one_event(self.rig.now) {}
                self.rig.board.chamber.handle_power_loss();
            }
            Fault::CalendarOffset(seconds) => self.calendar_offset_s = seconds,
            Fault::KillDaemon(_) | Fault::Operator(_) if self.rig.daemon.is_killed => {}
            Fault::KillDaemon(tail) => {
                self.kill_daemon(tail);
                self.fault_ends.daemon_killed = end_time;
            }
            Fault::Operator(command) => {
                let time = self.rig.now;
                let daemon = &mut self.rig.daemon;
                let result = daemon
                    .driver
                    .handle_command(command.clone(), &daemon.link, time);
                if result.is_ok() {
                    self.accepted_commands
                        .push(AcceptedCommand { time, command });
                    daemon.schedule_immediate_poll();
                }
            }
        }
    }

    fn apply_active_faults(&mut self) {
        let now = self.rig.now;
        let ends = &self.fault_ends;
        self.rig.to_board.is_disconnected = now < ends.disconnect_to_board;
        self.rig.to_pc.is_disconnected = now < ends.disconnect_to_pc;
        for pipe in [&mut self.rig.to_board, &mut self.rig.to_pc] {
            pipe.is_noisy = now < ends.link_noise;
            pipe.max_delay_us = if now < ends.link_delay {
                LONG_LINK_DELAY_US
            } else {
                NORMAL_LINK_DELAY_US
            };
        }
        let disk = &mut self.rig.daemon.log_appender.storage;
        disk.is_full = now < ends.full_disk;
        disk.is_stalled = now < ends.stalled_disk;
    }

    fn reset_board(&mut self) {
        let identity = BoardIdentity {
            boot_id: BootId(self.observers_by_boot.len() as u32 + 1),
            ..BoardIdentity::default()
        };
        let new_observer =
            InputGeneratorAndEdgeRecorder::new(self.rng.next_u64(), self.mean_edge_interval_us);
        let new_board = VirtualFirmware::new(identity, BACKLOG_SIZE, new_observer);
        let old_chamber = std::mem::replace(&mut self.rig.board, new_board).chamber;

        let reset_time = match old_chamber
            .board
            .get_open_stream(old_chamber.current_time())
        {
            Some((_, time)) => time,
            None => Micros::ZERO,
        };
        let mut old_observer = old_chamber.into_input_source();
        old_observer.reset_time = reset_time;
        self.observers_by_boot.push(old_observer);
    }

    fn kill_daemon(&mut self, tail: UnsyncedBytesOutcome) {
        let daemon = &mut self.rig.daemon;
        daemon.is_killed = true;
        // The daemon may have been about to write the journal's pending bytes too.
        let mut unsynced = [
            &daemon.log_appender.pending_bytes[..],
            &daemon.driver.journal.pending_bytes,
        ]
        .concat();
        let offset = self.rng.sample_index(unsynced.len() + 1);
        match tail {
            UnsyncedBytesOutcome::Kept => {}
            UnsyncedBytesOutcome::Lost => unsynced.clear(),
            UnsyncedBytesOutcome::Truncated => unsynced.truncate(offset),
            UnsyncedBytesOutcome::Zeroed => {
                let end = unsynced.len().min(offset + SECTOR_SIZE);
                unsynced[offset..end].fill(0);
            }
        }
        let disk = &mut daemon.log_appender.storage;
        disk.bytes.truncate(disk.synced_byte_count);
        disk.bytes.extend(unsynced);
    }

    fn restart_daemon(&mut self) {
        let now = self.rig.now;
        let mut disk = std::mem::take(&mut self.rig.daemon.log_appender.storage);
        let ReplayResult {
            journal,
            matched_byte_count,
            ..
        } = self.replay_log_and_assert_match(&disk.bytes);
        assert!(
            matched_byte_count as usize >= disk.synced_byte_count,
            "a restart dropped synced rows"
        );
        disk.bytes.truncate(matched_byte_count as usize);
        disk.synced_byte_count = disk.bytes.len();

        let calendar_offset_us = self.calendar_offset_s * MICROS_PER_SECOND as i64;
        let elapsed = now.0.checked_add_signed(calendar_offset_us).map(Micros);
        let driver = SessionDriver::new(journal, &self.rig.header, matched_byte_count, now)
            .into_resumed_after_daemon_restart(elapsed)
            .with_recovery_and_alarm_settings(RECOVERY_POLICY, AlarmThresholds::default());
        let link = BoardLink::new(self.rng.next_u64() as u32);
        self.rig.daemon = VirtualDaemon::new(driver, link, disk);
    }
}

/// Prints the log if a check has failed.
impl Drop for Simulation {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = &self.rig.daemon.log_appender.storage.bytes;
            eprintln!("{}", String::from_utf8_lossy(log));
        }
    }
}
