//! A rehearsal on a virtual board does not count when a real board takes its place.

use super::*;
use crate::lab::wait_until;
use operant_board::{BACKLOG_CAPACITY, BoardId, BoardIdentity, Micros};
use operant_daemon::serial::{NonBlockingPort, poll_port};
use operant_sim::{LoopbackJumper, VirtualFirmware};
use serialport::{SerialPort, TTYPort};
use std::os::unix::fs::symlink;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread::{self, JoinHandle};
use std::time::Instant;

const POLL_INTERVAL: Micros = Micros::from_millis(2);

/// A board on a pseudo-terminal that identifies itself as hardware. It stops when dropped.
struct MockPhysicalBoard {
    should_stop: Arc<AtomicBool>,
    thread: Option<JoinHandle<()>>,
}

impl MockPhysicalBoard {
    /// Connects a new board to a new port, and gives `chamber` that port in the rack file.
    fn spawn_and_assign_to_chamber(lab: &TestLab, chamber: u64) -> Self {
        let (master, slave) = TTYPort::pair().unwrap();
        let link = format!("hardware{chamber}");
        symlink(slave.name().unwrap(), lab.resolve_path(&link)).unwrap();
        replace_in_file(lab, "rack.toml", &format!("port{chamber}"), &link);
        let master = create_close_on_exec_port(master);
        let slave = create_close_on_exec_port(slave);

        let should_stop = Arc::new(AtomicBool::new(false));
        let thread = thread::spawn({
            let should_stop = should_stop.clone();
            move || {
                serve_board(BoardId(chamber), &master, &should_stop);
                // The master would hang up if the slave were closed earlier.
                drop(slave);
            }
        });
        Self {
            should_stop,
            thread: Some(thread),
        }
    }
}

impl Drop for MockPhysicalBoard {
    fn drop(&mut self) {
        self.should_stop.store(true, Ordering::Relaxed);
        if let Some(thread) = self.thread.take() {
            thread.join().ok();
        }
    }
}

/// Returns `terminal` as a port that child processes do not inherit.
fn create_close_on_exec_port(terminal: TTYPort) -> NonBlockingPort {
    let port = NonBlockingPort::from_tty(terminal).unwrap();
    rustix::io::fcntl_setfd(&port, rustix::io::FdFlags::CLOEXEC).unwrap();
    port
}

/// Runs a board on `port` in real time until `should_stop` is set.
fn serve_board(board: BoardId, port: &NonBlockingPort, should_stop: &AtomicBool) {
    let identity = BoardIdentity {
        board_id: board,
        is_simulated: false,
        ..BoardIdentity::default()
    };
    let mut shell = VirtualFirmware::new(identity, BACKLOG_CAPACITY, LoopbackJumper::default());
    let start_time = Instant::now();
    let mut previous_time = Micros::ZERO;
    let mut buffer = [0; 4096];
    let mut outgoing = Vec::new();
    while !should_stop.load(Ordering::Relaxed) {
        let mut input: &[u8] = &[];
        if poll_port(Some((port, false)), None, POLL_INTERVAL) {
            input = port.read_available(&mut buffer).unwrap_or_default();
        }
        let now = Micros::from(start_time.elapsed());
        let chamber_time = shell.chamber.current_time() + (now - previous_time);
        previous_time = now;
        while shell.chamber.advance_one_event(chamber_time) {}
        shell.receive_commands(input, now);
        shell.transmit_messages(&mut outgoing, usize::MAX);
        port.write_pending(&mut outgoing).unwrap();
    }
}

#[test]
fn a_squad_on_real_boards_starts_in_the_phase_that_today_shows_after_a_rehearsal() {
    let lab = create_lab(&STUDY.replacen("sessions = 2", "sessions = 1", 1));
    {
        let _boards = [
            lab.spawn_virtual_board(1, "--speed 100"),
            lab.spawn_virtual_board(2, "--speed 100"),
        ];
        let _daemon = lab.spawn_daemon();
        lab.run_ok("start --squad 1");
        lab.wait_for_session_close_and_fits(1);
        lab.wait_for_session_close_and_fits(2);
        assert_eq!(
            request_daemon_schedule_entry(&lab, "R1")
                .next_description
                .unwrap(),
            "baseline, session 1"
        );
    }

    let _boards = [
        MockPhysicalBoard::spawn_and_assign_to_chamber(&lab, 1),
        MockPhysicalBoard::spawn_and_assign_to_chamber(&lab, 2),
    ];
    let _daemon = lab.spawn_daemon();
    for chamber in [1, 2] {
        lab.wait_for_chamber_status(chamber, "the board to connect", |status| {
            status["state"] == "idle"
        });
    }
    for subject in ["R1", "R2"] {
        assert_due(&request_daemon_schedule_entry(&lab, subject), "training", 1);
    }

    lab.run_ok("start --squad 1");
    for subject in ["R1", "R2"] {
        let slot = wait_until("the session to close", || {
            Some(request_daemon_schedule_entry(&lab, subject))
                .filter(|slot| slot.state == ScheduleEntryState::Done)
        });
        assert_eq!(slot.next_description.unwrap(), "baseline, session 1");
    }
    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "phase"]),
        ["R1,training", "R2,training"]
    );
}
