//! A non-blocking serial port, locked so that only one program uses it at a time.

use anyhow::{Context, Result, anyhow};
use rustix::fs::{self, FlockOperation, OFlags};
use rustix::io::Errno;
use rustix::termios::{QueueSelector, tcflush};
use serialport::{ErrorKind, TTYPort};
use std::io;
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, IntoRawFd, OwnedFd};
use std::path::{Path, PathBuf};

/// The library requires a baud rate, although it has no effect over USB.
const NOMINAL_BAUD_RATE: u32 = 115_200;

/// A serial port whose reads and writes never block.
#[derive(Debug)]
pub struct NonBlockingPort(OwnedFd);

/// The error for a port that another program holds.
#[derive(Debug, thiserror::Error)]
#[error("{} is in use by another program", .0.display())]
pub struct PortInUseError(PathBuf);

impl NonBlockingPort {
    /// Opens and locks the port at `path`; fails with [`PortInUseError`] if it is already locked.
    pub fn open(path: &Path) -> Result<Self> {
        // An exclusive open would leave a pseudo-terminal busy after a crash, whereas a lock is
        // released when its process exits.
        let tty = serialport::new(path.to_string_lossy(), NOMINAL_BAUD_RATE)
            .exclusive(false)
            .open_native()
            .map_err(|error| explain_open_error(path, &error))?;
        let port = Self::from_tty(tty)?;
        fs::flock(&port, FlockOperation::NonBlockingLockExclusive)
            .with_context(|| PortInUseError(path.into()))?;
        Ok(port)
    }

    /// Takes ownership of the open terminal `tty`, without locking it, and makes it non-blocking.
    pub fn from_tty(tty: TTYPort) -> io::Result<Self> {
        // SAFETY: `into_raw_fd` gives up the descriptor, so this is its only owner.
        let port = Self(unsafe { OwnedFd::from_raw_fd(tty.into_raw_fd()) });
        fs::fcntl_setfl(&port, OFlags::NONBLOCK)?;
        Ok(port)
    }

    /// Reads into `buffer`, and returns the bytes that had arrived.
    ///
    /// Call it only after the port polls as readable, because a zero-length read is then a hang-up.
    pub fn read_available<'a>(&self, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
        match rustix::io::read(self, &mut *buffer) {
            Ok(0) => Err(io::ErrorKind::UnexpectedEof.into()),
            Ok(byte_count) => Ok(&buffer[..byte_count]),
            Err(Errno::AGAIN | Errno::INTR) => Ok(&[]),
            Err(error) => Err(error.into()),
        }
    }

    /// Writes as much of `outgoing` as the port accepts, and removes those bytes from it.
    pub fn write_pending(&self, outgoing: &mut Vec<u8>) -> io::Result<()> {
        if outgoing.is_empty() {
            return Ok(());
        }
        match rustix::io::write(self, outgoing) {
            Ok(byte_count) => {
                outgoing.drain(..byte_count);
                Ok(())
            }
            Err(Errno::AGAIN | Errno::INTR) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

/// Converts the `error` from opening `path` to one that gives the remedy.
fn explain_open_error(path: &Path, error: &serialport::Error) -> anyhow::Error {
    let name = path.display();
    match error.kind() {
        ErrorKind::Io(io::ErrorKind::NotFound) => anyhow!("there is no port {name}"),
        ErrorKind::Io(io::ErrorKind::PermissionDenied) => {
            let remedy = match path.canonicalize() {
                Ok(device) if device.starts_with("/dev/pts") => {
                    "start its virtual board with a link in the lab folder"
                }
                _ => "join the group that owns it, then log in again",
            };
            anyhow!("no permission to open {name}: {remedy}")
        }
        ErrorKind::NoDevice => PortInUseError(path.into()).into(),
        _ => anyhow!("cannot open {name} as a serial port: {error}"),
    }
}

impl AsFd for NonBlockingPort {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl Drop for NonBlockingPort {
    /// Discards unsent bytes, for which a close would wait 30 s if the board accepts none.
    ///
    /// Linux's USB serial driver has honoured this flush only since late 2023.
    fn drop(&mut self) {
        tcflush(&*self, QueueSelector::OFlush).ok();
    }
}
