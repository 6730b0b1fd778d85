//! A board, a cable, a daemon and a disk in virtual time, each running the product's own code.
//!
//! The parts share nothing but bytes, so a fault is a change to one field between two steps: edit a
//! pipe's chunks, truncate the disk to what is synced, or replace the daemon or the board.

use super::{MICROS_PER_MS, SessionFixture};
use operant_board::{BACKLOG_CAPACITY, BoardIdentity, Micros};
use operant_protocol::engine::SessionConfig;
use operant_random::SeededRng;
use operant_session::log::{LOG_HEADER_LINE, SessionHeader};
use operant_session::runtime::link::BoardLink;
use operant_session::runtime::{Journal, LogAppender, LogStorage, SessionDriver};
use operant_sim::{InputSource, VirtualFirmware};
use std::collections::VecDeque;
use std::sync::Arc;
use std::{io, mem};

const LOG_SYNC_DURATION: Micros = Micros(8 * MICROS_PER_MS);
const SYNC_RETRY_INTERVAL: Micros = Micros(500 * MICROS_PER_MS);
/// This many steps at one instant of virtual time indicate a busy loop.
const MAX_STEPS_PER_INSTANT: u32 = 1000;
/// The virtual time by which a session must have closed.
const SESSION_TIMEOUT_S: u64 = 48 * 3600;

/// One direction of a cable. Bytes keep their order, but each write has its own random delay.
pub struct VirtualPipe {
    pub max_delay_us: u64,
    /// The arrival time and the bytes of each write that has not been read.
    pub in_flight_chunks: VecDeque<(Micros, Vec<u8>)>,
    pub is_disconnected: bool,
    /// If set, about half of the writes are lost, truncated, corrupted or repeated.
    pub is_noisy: bool,
    previous_noisy_write: Vec<u8>,
    rng: SeededRng,
}

impl VirtualPipe {
    fn new(max_delay_us: u64, seed: u64, rng_stream: &str) -> Self {
        Self {
            max_delay_us,
            in_flight_chunks: VecDeque::new(),
            is_disconnected: false,
            is_noisy: false,
            previous_noisy_write: Vec::new(),
            rng: SeededRng::new(seed, "pipe", rng_stream),
        }
    }

    fn write(&mut self, mut bytes: Vec<u8>, now: Micros) {
        if bytes.is_empty() || self.is_disconnected {
            return;
        }
        if self.is_noisy {
            self.apply_noise(&mut bytes);
        }
        let delay = Micros(self.rng.sample_index(self.max_delay_us as usize + 1) as u64);
        self.in_flight_chunks.push_back((now + delay, bytes));
    }

    /// Corrupts `bytes` in one of seven ways, with a total probability of 7 in 12.
    fn apply_noise(&mut self, bytes: &mut Vec<u8>) {
        let previous_write = mem::replace(&mut self.previous_noisy_write, bytes.clone());
        let index = self.rng.sample_index(bytes.len());
        match self.rng.sample_index(12) {
            0 => bytes.clear(),
            1 => bytes.truncate(index),
            2 => {
                bytes.remove(index);
            }
            3 => bytes[index] ^= 1 << self.rng.sample_index(8),
            4 => bytes.extend_from_within(..),
            5 => bytes.extend_from_within(index..),
            6 => bytes.extend(previous_write),
            _ => {}
        }
    }

    fn next_arrival_time(&self) -> Micros {
        match self.in_flight_chunks.front() {
            Some(&(arrival_time, _)) => arrival_time,
            None => Micros::NEVER,
        }
    }

    /// Removes and returns the bytes that have arrived by `now`.
    fn read(&mut self, now: Micros) -> Vec<u8> {
        let mut bytes = Vec::new();
        while let Some((_, chunk)) = self
            .in_flight_chunks
            .pop_front_if(|(arrival_time, _)| *arrival_time <= now)
        {
            bytes.extend(chunk);
        }
        bytes
    }
}

/// Log storage in memory, with switches that inject faults.
#[derive(Default)]
pub struct MemoryDisk {
    pub bytes: Vec<u8>,
    /// The length of the prefix of `bytes` that would survive a power failure.
    pub synced_byte_count: usize,
    /// If set, each write stores half of its bytes and fails.
    pub is_full: bool,
    /// If set, no flush completes.
    pub is_stalled: bool,
}

impl LogStorage for MemoryDisk {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.bytes.truncate(offset as usize);
        if self.is_full {
            self.bytes.extend_from_slice(&bytes[..bytes.len() / 2]);
            return Err(io::ErrorKind::StorageFull.into());
        }
        self.bytes.extend_from_slice(bytes);
        Ok(())
    }

    fn sync(&mut self) -> io::Result<()> {
        self.synced_byte_count = self.bytes.len();
        Ok(())
    }
}

/// The PC's end of the cable: the session driver, its link and its log.
pub struct VirtualDaemon {
    pub driver: SessionDriver,
    pub link: BoardLink,
    pub log_appender: LogAppender<MemoryDisk>,
    /// If set, the daemon discards its input and does nothing.
    pub is_killed: bool,
    next_poll_time: Micros,
    next_log_sync_time: Micros,
}

impl VirtualDaemon {
    /// Creates a daemon that appends to the existing contents of `disk`.
    pub fn new(driver: SessionDriver, link: BoardLink, disk: MemoryDisk) -> Self {
        let log_length = disk.bytes.len() as u64;
        Self {
            driver,
            link,
            log_appender: LogAppender::new(disk, log_length),
            is_killed: false,
            next_poll_time: Micros::ZERO,
            next_log_sync_time: Micros::NEVER,
        }
    }

    fn next_wakeup_time(&self) -> Micros {
        if self.is_killed {
            return Micros::NEVER;
        }
        self.next_poll_time.min(self.next_log_sync_time)
    }

    /// Makes the rig's next step poll the session driver.
    pub fn schedule_immediate_poll(&mut self) {
        self.next_poll_time = Micros::ZERO;
    }

    /// Handles `input` from the board and all work that is due, and returns the bytes to send.
    fn run_step(&mut self, mut input: &[u8], now: Micros) -> Vec<u8> {
        if self.is_killed {
            return Vec::new();
        }
        if self.next_log_sync_time <= now {
            self.sync_log(now);
        }
        while let Some(message) = self.link.receive_message(&mut input, now) {
            self.driver.handle_message(message, &mut self.link, now);
        }
        self.next_poll_time = self.driver.poll(&mut self.link, now);
        if let Some(chunk) = self.driver.take_log_chunk(now) {
            self.log_appender.pending_bytes.extend(chunk);
            self.next_log_sync_time = self.next_log_sync_time.min(now + LOG_SYNC_DURATION);
        }
        mem::take(&mut self.link.outgoing_bytes)
    }

    /// Flushes the log unless the disk is stalled, and schedules a retry if bytes remain.
    fn sync_log(&mut self, now: Micros) {
        if !self.log_appender.storage.is_stalled {
            let result = self.log_appender.flush();
            self.driver.handle_sync_result(result, &mut self.link);
        }
        self.next_log_sync_time = if self.log_appender.pending_bytes.is_empty() {
            Micros::NEVER
        } else {
            now + SYNC_RETRY_INTERVAL
        };
    }
}

/// A discrete-event simulation of one session, with inputs from `S`.
pub struct VirtualRig<S> {
    pub now: Micros,
    pub board: VirtualFirmware<S>,
    pub to_board: VirtualPipe,
    pub to_pc: VirtualPipe,
    pub daemon: VirtualDaemon,
    pub header: SessionHeader,
    /// The number of consecutive steps that have not advanced `now`.
    steps_at_current_instant: u32,
}

impl<S: InputSource> VirtualRig<S> {
    /// Creates a rig whose link delays each write by up to `max_delay_us`.
    pub fn new(fixture: &SessionFixture, max_delay_us: u64, inputs: S) -> Self {
        Self::with_config(fixture, fixture.compile_config(), max_delay_us, inputs)
    }

    /// Creates a rig as [`Self::new`] does, from a `config` that is already compiled.
    pub fn with_config(
        fixture: &SessionFixture,
        config: Arc<SessionConfig>,
        max_delay_us: u64,
        inputs: S,
    ) -> Self {
        let start_time = chrono::DateTime::UNIX_EPOCH.fixed_offset();
        let subject = "rat".parse().unwrap();
        let header = SessionHeader::new(subject, start_time, &fixture.program_source, &config);
        let journal = Journal::new(fixture.program_source.clone(), config);
        let disk = MemoryDisk {
            bytes: LOG_HEADER_LINE.into(),
            synced_byte_count: LOG_HEADER_LINE.len(),
            ..MemoryDisk::default()
        };
        let log_length = disk.synced_byte_count as u64;
        let driver = SessionDriver::new(journal, &header, log_length, Micros::ZERO);
        Self {
            now: Micros::ZERO,
            board: VirtualFirmware::new(BoardIdentity::default(), BACKLOG_CAPACITY, inputs),
            to_board: VirtualPipe::new(max_delay_us, fixture.seed, "to the board"),
            to_pc: VirtualPipe::new(max_delay_us, fixture.seed, "to the PC"),
            daemon: VirtualDaemon::new(driver, BoardLink::new(fixture.seed as u32), disk),
            header,
            steps_at_current_instant: 0,
        }
    }

    /// Advances the clock to the next event, and runs that event.
    pub fn run_next_event(&mut self) {
        self.run_next_event_by(Micros::NEVER);
    }

    /// Runs the next event if it is due by `deadline`, or else advances the clock to `deadline`.
    pub fn run_next_event_by(&mut self, deadline: Micros) {
        let board_time = self
            .board
            .chamber
            .next_event_time()
            .min(self.board.watchdog.deadline())
            .min(self.to_board.next_arrival_time());
        let daemon_time = self
            .daemon
            .next_wakeup_time()
            .min(self.to_pc.next_arrival_time());
        self.advance_clock(board_time.min(daemon_time).min(deadline));

        if board_time <= self.now {
            self.run_board_step();
        }
        if daemon_time <= self.now {
            let input = self.to_pc.read(self.now);
            let output = self.daemon.run_step(&input, self.now);
            self.to_board.write(output, self.now);
        }
    }

    /// Advances the clock to `time` unless that is in the past. Panics on a busy loop.
    fn advance_clock(&mut self, time: Micros) {
        if time > self.now {
            self.now = time;
            self.steps_at_current_instant = 0;
            return;
        }
        self.steps_at_current_instant += 1;
        assert!(
            self.steps_at_current_instant < MAX_STEPS_PER_INSTANT,
            "busy loop: {MAX_STEPS_PER_INSTANT} steps ran at time {}",
            self.now
        );
    }

    fn run_board_step(&mut self) {
        while self.board.chamber.advance_one_event(self.now) {}
        let input = self.to_board.read(self.now);
        self.board.receive_commands(&input, self.now);

        let mut output = Vec::new();
        self.board.transmit_messages(&mut output, usize::MAX);
        self.to_pc.write(output, self.now);
    }

    /// Runs until the session closes, and returns the synced part of the log, with the journal.
    ///
    /// Panics if any output is left on.
    pub fn run_to_completion(mut self) -> (Vec<u8>, Journal) {
        while !self.daemon.driver.is_log_closed_and_synced() {
            assert!(
                self.now < Micros::from_secs(SESSION_TIMEOUT_S),
                "the session did not close within {SESSION_TIMEOUT_S} s"
            );
            self.run_next_event();
        }
        assert_eq!(
            self.board.chamber.output_levels().bits(),
            0,
            "an output was left on"
        );

        let mut disk = self.daemon.log_appender.storage;
        disk.bytes.truncate(disk.synced_byte_count);
        (disk.bytes, self.daemon.driver.journal)
    }
}
