//! Serves the emulated board through a pseudo-terminal, in real time, so that the daemon can use it.

use crate::pico::{MS, Nanos, Pico};
use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use serialport::{SerialPort, TTYPort};
use std::io::{ErrorKind, Read, Write};
use std::os::unix::fs::symlink;
use std::path::Path;
use std::time::{Duration, Instant};

/// In the `two_lever` wiring, each lever has the same input and output index.
const LEVER_LINES: [u8; 2] = [0, 1];
const MAGAZINE_INPUT: u8 = 4;
const RESPONSE_DURATION: Nanos = 40 * MS;

/// What drives the board's inputs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum InputSource {
    /// Output 1 drives input 1.
    Loopback,
    /// An animal presses the extended levers of the `two_lever` wiring, or else visits the magazine.
    SimulatedAnimal,
}

/// Creates a symbolic link at `link_path` to the board's port, and serves it until the process is
/// killed. Fails if the board does not enumerate, or if it resets.
pub fn serve_board(mut pico: Pico, link_path: &Path, input_source: InputSource) -> Result<()> {
    if input_source == InputSource::Loopback {
        pico.connect_loopback()?;
    }
    while pico.usb_strings.len() < 2 {
        ensure!(pico.now < 1_000 * MS, "the board did not appear on USB");
        pico.run_until(pico.now + 10 * MS)?;
    }
    let (mut port, client_port) = TTYPort::pair()?;
    port.set_timeout(Duration::from_millis(1))?;
    let client_path = client_port
        .name()
        .context("the pseudo-terminal has no name")?;
    symlink(client_path, link_path)
        .with_context(|| format!("cannot create {}", link_path.display()))?;

    let real_start_time = Instant::now();
    let emulated_start_time = pico.now;
    let mut rng = Rng::with_seed(1);
    let mut next_response_time = 0;
    let mut buffer = [0; 4096];
    loop {
        let now = emulated_start_time + real_start_time.elapsed().as_nanos() as Nanos;
        while pico.now < now {
            let bytes = pico.run_until(now)?;
            // With no reader, a real port drops bytes too.
            port.write_all(&bytes).ok();
        }
        ensure!(!pico.has_reset, "the hardware watchdog fired");
        if input_source == InputSource::SimulatedAnimal && now >= next_response_time {
            schedule_response(&mut pico, now, &mut rng)?;
            next_response_time = now + rng.u64(100 * MS..300 * MS);
        }
        match port.read(&mut buffer) {
            Ok(length) => pico.send_usb(&buffer[..length])?,
            Err(error) if error.kind() == ErrorKind::TimedOut => {}
            Err(error) => return Err(error.into()),
        }
    }
}

/// Schedules a press of a random extended lever at `time`, or a magazine entry if none is extended.
fn schedule_response(pico: &mut Pico, time: Nanos, rng: &mut Rng) -> Result<()> {
    let mut levers = LEVER_LINES.to_vec();
    levers.retain(|lever| pico.output_levels() & (1 << lever) != 0);
    let line = rng.choice(levers).unwrap_or(MAGAZINE_INPUT);
    pico.schedule_switch(time, line, true)?;
    pico.schedule_switch(time + RESPONSE_DURATION, line, false)
}
