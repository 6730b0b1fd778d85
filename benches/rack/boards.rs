//! A rack of virtual boards on one thread, which times each reply from the daemon.
//!
//! The board and the terminal at the same index belong to the same chamber.

use crate::terminal::{READ_BUFFER_SIZE, Terminal, poll_readable};
use anyhow::Result;
use operant_board::{BACKLOG_CAPACITY, BoardId, BoardIdentity, BootId, Line, Micros, OutputLine};
use operant_daemon::serial::try_set_realtime_priority;
use operant_sim::{InputEdge, InputScript, VirtualFirmware};
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;
use std::time::{Duration, Instant};

/// The feeder's line in the wiring `two_lever`.
const FEEDER_LINE: OutputLine = Line::new(6);
/// The longest wait for input, which bounds the delay in noticing a request to stop.
const MAX_POLL_TIMEOUT: Duration = Duration::from_millis(50);
/// The time before a script's first random interval begins.
const SCRIPT_START: Micros = Micros::from_millis(100);

/// Returns random presses on both levers, at about `edges_per_second`, that end before `duration`.
pub fn generate_presses(edges_per_second: u64, duration: Micros) -> Vec<InputEdge> {
    let mean_interval = 1_000_000 / edges_per_second;
    let mut time = SCRIPT_START;
    let mut edges = Vec::new();
    while time < duration {
        let line = Line::new(usize::from(fastrand::u8(0..2)));
        for is_active in [true, false] {
            time += Micros(fastrand::u64(mean_interval / 2..=mean_interval * 3 / 2));
            edges.push(InputEdge {
                at: time,
                line,
                is_active,
            });
        }
    }
    edges.retain(|edge| edge.at < duration);
    edges
}

struct VirtualBoard {
    firmware: VirtualFirmware<InputScript>,
    unsent_bytes: Vec<u8>,
    /// When the board wrote the earliest event to which the daemon has not replied.
    request_time: Option<Instant>,
    was_feeder_on: bool,
}

impl VirtualBoard {
    fn new(board_id: BoardId, script: Vec<InputEdge>) -> Self {
        let identity = BoardIdentity {
            board_id,
            boot_id: BootId(fastrand::u32(..)),
            is_simulated: true,
            ..BoardIdentity::default()
        };
        Self {
            firmware: VirtualFirmware::new(identity, BACKLOG_CAPACITY, InputScript::new(script)),
            unsent_bytes: Vec::new(),
            request_time: None,
            was_feeder_on: false,
        }
    }

    /// Handles `bytes` from the daemon, and returns the request's time if they complete its reply.
    fn handle_input(&mut self, bytes: &[u8], now: Micros) -> Option<Instant> {
        // The clock stops short of the next event, which would hide the reply to the previous one.
        let before_next_event = self.firmware.chamber.next_event_time() - Micros(1);
        self.firmware
            .chamber
            .advance_one_event(before_next_event.min(now));
        self.firmware.receive_commands(bytes, now);
        if self.firmware.chamber.board.is_awaiting_pc() {
            return None;
        }
        self.request_time.take()
    }

    /// Returns whether the feeder has come on since the previous call.
    fn poll_feeder_onset(&mut self) -> bool {
        let is_feeder_on = self.firmware.chamber.output_levels().contains(FEEDER_LINE);
        let is_onset = is_feeder_on && !self.was_feeder_on;
        self.was_feeder_on = is_feeder_on;
        is_onset
    }

    /// Writes the unsent bytes to `terminal`, and starts timing if they need a reply.
    fn write_output(&mut self, terminal: &Terminal) -> Result<()> {
        if self.firmware.chamber.board.is_awaiting_pc() {
            self.request_time.get_or_insert_with(Instant::now);
        }
        terminal.master.write_pending(&mut self.unsent_bytes)?;
        Ok(())
    }
}

/// The boards of all chambers, and the measurements that are taken while they run.
pub struct VirtualBoards {
    boards: Vec<VirtualBoard>,
    /// The total number of edges in the boards' scripts.
    pub scripted_edge_count: usize,
    /// The times from writing an event to having read the daemon's reply to it.
    pub round_trips: Vec<Duration>,
    /// For each board, the times at which its feeder came on.
    pub feeder_onsets: Vec<Vec<Instant>>,
}

impl VirtualBoards {
    /// Creates one board for each of `scripts`.
    pub fn new(scripts: Vec<Vec<InputEdge>>) -> Self {
        let scripted_edge_count = scripts.iter().map(Vec::len).sum();
        let mut boards = Vec::new();
        for (id, script) in (0..).zip(scripts) {
            boards.push(VirtualBoard::new(BoardId(id), script));
        }
        Self {
            feeder_onsets: vec![Vec::new(); boards.len()],
            boards,
            scripted_edge_count,
            round_trips: Vec::new(),
        }
    }

    /// Runs the boards on another thread until `action` returns, and returns its result.
    ///
    /// The thread sleeps for `batch_interval` before each poll. If the thread fails, its error is
    /// returned instead.
    pub fn serve_during<T>(
        &mut self,
        terminals: &[Terminal],
        batch_interval: Duration,
        action: impl FnOnce() -> Result<T>,
    ) -> Result<T> {
        let should_stop = AtomicBool::new(false);
        thread::scope(|scope| {
            let board_thread =
                scope.spawn(|| self.serve_until(terminals, batch_interval, &should_stop));
            let result = action();
            should_stop.store(true, Ordering::Relaxed);
            board_thread
                .join()
                .expect("the board thread does not panic")?;
            result
        })
    }

    fn serve_until(
        &mut self,
        terminals: &[Terminal],
        batch_interval: Duration,
        should_stop: &AtomicBool,
    ) -> Result<()> {
        try_set_realtime_priority();
        let start_time = Instant::now();
        let mut buffer = [0; READ_BUFFER_SIZE];
        let mut next_event_time = Micros::ZERO;
        while !should_stop.load(Ordering::Relaxed) {
            thread::sleep(batch_interval);
            let timeout = Duration::from(next_event_time - start_time.elapsed().into());
            for index in poll_readable(terminals, timeout.min(MAX_POLL_TIMEOUT))? {
                let bytes = terminals[index].master.read_available(&mut buffer)?;
                let arrival_time = Instant::now();
                let now = start_time.elapsed().into();
                if let Some(request_time) = self.boards[index].handle_input(bytes, now) {
                    self.round_trips.push(arrival_time - request_time);
                }
            }

            next_event_time = self.advance_boards(start_time.elapsed().into());

            // Writing last keeps this loop's own work out of the round trips.
            for (board, terminal) in self.boards.iter_mut().zip(terminals) {
                if !board.unsent_bytes.is_empty() {
                    board.write_output(terminal)?;
                }
            }
        }
        Ok(())
    }

    /// Advances each board to `now` and queues its messages. Returns the earliest next event's time.
    fn advance_boards(&mut self, now: Micros) -> Micros {
        let mut next_event_time = Micros::NEVER;
        for (board, onsets) in self.boards.iter_mut().zip(&mut self.feeder_onsets) {
            while board.firmware.chamber.advance_one_event(now) {}
            if board.poll_feeder_onset() {
                onsets.push(Instant::now());
            }
            board
                .firmware
                .transmit_messages(&mut board.unsent_bytes, READ_BUFFER_SIZE);
            next_event_time = next_event_time.min(board.firmware.chamber.next_event_time());
        }
        next_event_time
    }
}
