//! The baseline for the daemon's latency: a process that writes back what it reads.
//!
//! It has a real-time thread for each port, which is the least that any daemon could do.

use crate::boards::generate_presses;
use crate::process::ChildProcess;
use crate::terminal::{READ_BUFFER_SIZE, Terminal, clear_buffers, poll_readable};
use anyhow::Result;
use operant_board::Micros;
use operant_daemon::serial::try_set_realtime_priority;
use std::fs::File;
use std::io::{Read, Write};
use std::process::Command;
use std::thread;
use std::time::{Duration, Instant};

/// The first argument that makes this executable run as the echo process.
pub const SUBCOMMAND: &str = "echo";
/// A message of the same length as a frame that carries one edge.
const MESSAGE: [u8; 24] = [1; 24];
/// The time that the echo process is given to open its ports.
const STARTUP_DELAY: Duration = Duration::from_millis(300);

/// A message to send. The derived order is chronological.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ScheduledMessage {
    time: Micros,
    terminal_index: usize,
}

/// Echoes the port at each of `paths` on a thread of its own, until the process is killed.
pub fn serve_ports(paths: &[String]) -> Result<()> {
    thread::scope(|scope| {
        for path in paths {
            let port = File::options().read(true).write(true).open(path)?;
            scope.spawn(move || echo_port(port));
        }
        Ok(())
    })
}

fn echo_port(mut port: File) -> Result<()> {
    try_set_realtime_priority();
    let mut buffer = [0; 256];
    loop {
        let length = port.read(&mut buffer)?;
        port.write_all(&buffer[..length])?;
    }
}

/// Starts an echo process on `terminals`, and returns the round trips of messages to it.
///
/// Each terminal sends about `messages_per_second` for `duration`, at the times of random presses.
pub fn measure_round_trips(
    terminals: &[Terminal],
    messages_per_second: u64,
    duration: Micros,
) -> Result<Vec<Duration>> {
    clear_buffers(terminals)?;
    let _echo_process = ChildProcess::spawn(
        Command::new(std::env::current_exe()?)
            .arg(SUBCOMMAND)
            .args(terminals.iter().map(|terminal| &terminal.slave_path)),
    )?;
    thread::sleep(STARTUP_DELAY);

    let mut schedule = Vec::new();
    for terminal_index in 0..terminals.len() {
        for edge in generate_presses(messages_per_second, duration) {
            schedule.push(ScheduledMessage {
                time: edge.at,
                terminal_index,
            });
        }
    }
    schedule.sort();

    // A separate thread takes the real-time priority, so that the calling thread keeps its own.
    thread::scope(|scope| {
        let send_thread = scope.spawn(|| send_and_time_messages(terminals, &schedule));
        send_thread.join().expect("the send thread does not panic")
    })
}

/// Sends each message of `schedule`, which must be sorted, and returns the round trips.
fn send_and_time_messages(
    terminals: &[Terminal],
    schedule: &[ScheduledMessage],
) -> Result<Vec<Duration>> {
    try_set_realtime_priority();
    let mut buffer = [0; READ_BUFFER_SIZE];
    let start_time = Instant::now();
    let mut request_times: Vec<Option<Instant>> = vec![None; terminals.len()];
    let mut round_trips = Vec::new();
    let mut unsent = schedule.iter().peekable();
    while let Some(next_message) = unsent.peek() {
        let timeout = next_message.time - start_time.elapsed().into();
        for index in poll_readable(terminals, timeout.into())? {
            terminals[index].master.read_available(&mut buffer)?;
            if let Some(request_time) = request_times[index].take() {
                round_trips.push(request_time.elapsed());
            }
        }
        while let Some(due) = unsent.next_if(|message| message.time <= start_time.elapsed().into())
        {
            let mut bytes = MESSAGE.to_vec();
            request_times[due.terminal_index].get_or_insert_with(Instant::now);
            terminals[due.terminal_index]
                .master
                .write_pending(&mut bytes)?;
        }
    }
    Ok(round_trips)
}
