//! The pseudo-terminals that stand in for the boards' serial ports.

use anyhow::{Context, Result};
use operant_daemon::serial::NonBlockingPort;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serialport::{ClearBuffer, SerialPort, TTYPort};
use std::time::Duration;

pub const READ_BUFFER_SIZE: usize = 8192;

/// A pseudo-terminal. The benchmark uses `master`, and the process under test opens `slave_path`.
pub struct Terminal {
    pub master: NonBlockingPort,
    pub slave_path: String,
    slave: TTYPort,
}

impl Terminal {
    pub fn open() -> Result<Self> {
        let (master, slave) = TTYPort::pair()?;
        Ok(Self {
            master: NonBlockingPort::from_tty(master)?,
            slave_path: slave.name().context("the pseudo-terminal has no path")?,
            slave,
        })
    }
}

/// Discards the bytes that are queued in `terminals`, in both directions.
pub fn clear_buffers(terminals: &[Terminal]) -> Result<()> {
    for terminal in terminals {
        terminal.slave.clear(ClearBuffer::All)?;
    }
    Ok(())
}

/// Waits at most `timeout`, and returns the indices of the `terminals` that have input.
pub fn poll_readable(terminals: &[Terminal], timeout: Duration) -> Result<Vec<usize>> {
    let mut poll_fds: Vec<_> = terminals
        .iter()
        .map(|terminal| PollFd::new(&terminal.master, PollFlags::IN))
        .collect();
    poll(&mut poll_fds, Some(&Timespec::try_from(timeout)?))?;
    Ok((0..poll_fds.len())
        .filter(|&index| !poll_fds[index].revents().is_empty())
        .collect())
}
