//! Closes and opens a port on a separate thread.
//!
//! Linux communicates with a USB serial device during both operations, regardless of `O_NONBLOCK`,
//! so a hung board can block the caller for 30 s. On a chamber's thread that would trigger systemd's
//! watchdog, whose restart would interrupt every other chamber.

use super::NonBlockingPort;
use anyhow::{Result, bail};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use std::thread;
use std::time::Duration;

/// This is far longer than a working port takes to open.
const OPEN_TIMEOUT: Duration = Duration::from_secs(1);

/// An opener of one port, which has at most one attempt in progress.
#[derive(Default)]
pub(crate) struct PortOpener {
    /// The result of an attempt that timed out, and may still complete.
    pending_attempt: Option<Receiver<Result<NonBlockingPort>>>,
}

impl PortOpener {
    /// Closes `old_port`, and then runs `open_port`; fails if that does, or after [`OPEN_TIMEOUT`].
    ///
    /// If an earlier attempt timed out, this only polls that attempt, without blocking.
    pub(crate) fn reopen(
        &mut self,
        old_port: Option<NonBlockingPort>,
        open_port: impl FnOnce() -> Result<NonBlockingPort> + Send + 'static,
    ) -> Result<NonBlockingPort> {
        if let Some(attempt) = self.pending_attempt.take() {
            return self.wait_for_attempt(attempt, Duration::ZERO);
        }
        let (result_sender, attempt) = crossbeam_channel::bounded(1);
        thread::Builder::new()
            .name("opener".into())
            .spawn(move || {
                drop(old_port);
                result_sender.send(open_port()).ok();
            })?;
        self.wait_for_attempt(attempt, OPEN_TIMEOUT)
    }

    fn wait_for_attempt(
        &mut self,
        attempt: Receiver<Result<NonBlockingPort>>,
        timeout: Duration,
    ) -> Result<NonBlockingPort> {
        match attempt.recv_timeout(timeout) {
            Ok(result) => return result,
            Err(RecvTimeoutError::Timeout) => self.pending_attempt = Some(attempt),
            Err(RecvTimeoutError::Disconnected) => {}
        }
        bail!("the board's USB port has hung; unplug it and plug it in again")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Retries with an attempt that fails with "second", and returns the error message.
    fn retry_open(opener: &mut PortOpener) -> String {
        opener
            .reopen(None, || bail!("second"))
            .unwrap_err()
            .to_string()
    }

    #[test]
    fn a_blocked_open_is_neither_waited_for_nor_repeated() {
        let mut opener = PortOpener::default();
        let (unblock_sender, unblock_receiver) = crossbeam_channel::bounded::<()>(0);
        let result = opener.reopen(None, move || {
            unblock_receiver.recv().ok();
            bail!("first")
        });
        assert!(result.unwrap_err().to_string().contains("hung"));
        assert!(retry_open(&mut opener).contains("hung"));

        drop(unblock_sender);
        let messages: Vec<String> = std::iter::repeat_with(|| retry_open(&mut opener))
            .filter(|message| !message.contains("hung"))
            .take(2)
            .collect();
        assert_eq!(messages, ["first", "second"]);
    }
}
