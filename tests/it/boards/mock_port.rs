//! A pseudo-terminal that the program discovers as a board.

use super::BOARD_ID;
use crate::lab::{TestLab, wait_until};
use operant_board::frame::{self, Decoder};
use operant_board::{BoardMessage, BoardStatus, Command, CommandKind, Micros};
use operant_daemon::serial::{NonBlockingPort, poll_port};
use serialport::{SerialPort, TTYPort};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, mpsc};
use std::{fs, os::unix::fs::symlink, path::PathBuf, thread};

/// A pseudo-terminal that is listed as `BOARD_ID` until it is dropped.
pub struct MockPort {
    pub terminal_path: PathBuf,
    link_path: PathBuf,
    should_stop: Arc<AtomicBool>,
    thread: Option<thread::JoinHandle<()>>,
}

impl MockPort {
    /// Starts a thread that passes received bytes to `respond`, and sends what that returns.
    fn new(lab: &TestLab, mut respond: impl FnMut(&[u8]) -> Vec<u8> + Send + 'static) -> Self {
        let (master, slave) = TTYPort::pair().unwrap();
        let terminal_path = PathBuf::from(slave.name().unwrap());
        let [master, slave] = [master, slave].map(|end| NonBlockingPort::from_tty(end).unwrap());
        // Child processes must not keep the terminal open.
        for end in [&master, &slave] {
            rustix::io::fcntl_setfd(end, rustix::io::FdFlags::CLOEXEC).unwrap();
        }

        let link_path = lab.resolve_path("boards").join(BOARD_ID);
        fs::create_dir_all(lab.resolve_path("boards")).unwrap();
        fs::remove_file(&link_path).ok();
        symlink(&terminal_path, &link_path).unwrap();

        let should_stop = Arc::new(AtomicBool::new(false));
        let stop_flag = should_stop.clone();
        let thread = thread::spawn(move || {
            let _slave = slave;
            let mut outgoing = Vec::new();
            while !stop_flag.load(Ordering::Relaxed) {
                outgoing.extend(respond(&read_bytes(&master)));
                master.write_pending(&mut outgoing).unwrap();
            }
        });
        Self {
            terminal_path,
            link_path,
            should_stop,
            thread: Some(thread),
        }
    }

    /// Returns a proxy to the board at `port_name`. The board keeps running when it is dropped.
    pub fn spawn_proxy(lab: &TestLab, port_name: &str) -> Self {
        let port = wait_until("the board's port", || {
            NonBlockingPort::open(&lab.resolve_path(port_name)).ok()
        });
        let mut outgoing = Vec::new();
        Self::new(lab, move |bytes| {
            outgoing.extend(bytes);
            port.write_pending(&mut outgoing).unwrap();
            read_bytes(&port)
        })
    }

    /// Returns a board that answers pings in frames of `version`, and a receiver of other commands.
    pub fn spawn_ping_responder(lab: &TestLab, version: u8) -> (Self, mpsc::Receiver<CommandKind>) {
        let mut decoder = Decoder::default();
        let (sender, receiver) = mpsc::channel();
        let port = Self::new(lab, move |mut bytes| {
            let mut responses = Vec::new();
            while let Some(Ok(Command { kind, .. })) = decoder.decode_next(&mut bytes) {
                let CommandKind::Ping { number, .. } = kind else {
                    sender.send(kind).ok();
                    continue;
                };
                let status = BoardMessage::Status(BoardStatus {
                    ping_number: number,
                    ..BoardStatus::default()
                });
                responses.extend(frame::encode_with_version(version, &status));
            }
            responses
        });
        (port, receiver)
    }
}

impl Drop for MockPort {
    fn drop(&mut self) {
        fs::remove_file(&self.link_path).ok();
        self.should_stop.store(true, Ordering::Relaxed);
        self.thread.take().unwrap().join().ok();
    }
}

/// Returns the bytes available on `port`, after waiting up to 2 ms for some.
fn read_bytes(port: &NonBlockingPort) -> Vec<u8> {
    if !poll_port(Some((port, false)), None, Micros::from_millis(2)) {
        return Vec::new();
    }
    port.read_available(&mut [0; 4096])
        .unwrap_or_default()
        .into()
}
