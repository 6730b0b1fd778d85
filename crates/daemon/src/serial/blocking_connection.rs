//! A blocking connection to one board, for commands that run without the daemon.

use super::{NonBlockingPort, poll_port};
use anyhow::{Context, Result, bail};
use operant_board::{BoardEvent, BoardMessage, BoardStatus, CommandKind, Micros, SequenceNumber};
use operant_session::runtime::link::{BoardLink, HEARTBEAT_TIMEOUT};
use rustix::termios::{self, OptionalActions};
use std::path::Path;
use std::time::Instant;

const RECEIVE_BUFFER_BYTES: usize = 4096;
const UNPLUGGED_MESSAGE: &str = "the board has been unplugged";

/// A blocking connection to one board, for use without the daemon.
pub struct BlockingConnection {
    /// The framing and heartbeat state of the connection.
    pub link: BoardLink,
    port: NonBlockingPort,
    opened_at: Instant,
}

impl BlockingConnection {
    /// Opens the serial port at `path`, without sending anything; fails if it cannot be opened.
    pub fn open(path: &Path) -> Result<Self> {
        Ok(Self {
            port: NonBlockingPort::open(path)?,
            link: BoardLink::new(fastrand::u32(..)),
            opened_at: Instant::now(),
        })
    }

    /// Sets the port's `baud_rate`, which over USB serves only to request the boot ROM.
    pub fn set_baud_rate(&self, baud_rate: u32) -> Result<()> {
        let mut settings = termios::tcgetattr(&self.port)?;
        settings.set_speed(baud_rate)?;
        termios::tcsetattr(&self.port, OptionalActions::Now, &settings)?;
        Ok(())
    }

    /// Returns the time since the port was opened, which is the clock of `link`.
    pub(crate) fn now(&self) -> Micros {
        self.opened_at.elapsed().into()
    }

    /// Sends the queued bytes, waits until `deadline` for one read, and passes its messages to
    /// `handle_message`. Fails if the board has been unplugged.
    pub(crate) fn exchange_messages(
        &mut self,
        deadline: Micros,
        mut handle_message: impl FnMut(BoardMessage, &mut BoardLink, Micros),
    ) -> Result<()> {
        self.port
            .write_pending(&mut self.link.outgoing_bytes)
            .context(UNPLUGGED_MESSAGE)?;
        let has_pending_output = !self.link.outgoing_bytes.is_empty();
        if !poll_port(
            Some((&self.port, has_pending_output)),
            None,
            deadline - self.now(),
        ) {
            return Ok(());
        }
        let now = self.now();
        let mut buffer = [0; RECEIVE_BUFFER_BYTES];
        let mut input = self
            .port
            .read_available(&mut buffer)
            .context(UNPLUGGED_MESSAGE)?;
        while let Some(message) = self.link.receive_message(&mut input, now) {
            handle_message(message, &mut self.link, now);
        }
        Ok(())
    }

    /// Returns the board's status, without changing its state.
    ///
    /// Fails if the board does not respond, or its firmware is incompatible.
    pub fn query_status(&mut self) -> Result<BoardStatus> {
        let deadline = self.now() + HEARTBEAT_TIMEOUT;
        loop {
            let now = self.now();
            if let Some(status) = self.link.unexpired_status(now) {
                return Ok(status);
            }
            if now >= deadline || self.link.incompatible_version.is_some() {
                bail!(self.link.connection_error(now).unwrap_or_default());
            }
            self.link
                .send_heartbeat_if_due(None, SequenceNumber(0), now);
            self.exchange_messages(self.link.next_heartbeat_at.min(deadline), |_, _, _| {})?;
        }
    }

    /// Returns whether the board with `status` holds an unclosed stream, which a new one would erase.
    ///
    /// Fails if the board does not resend its last event.
    pub fn query_has_open_stream(&mut self, status: &BoardStatus) -> Result<bool> {
        if status.stream_token.is_none() {
            return Ok(false);
        }
        let Some(last_sequence) = status.event_count.0.checked_sub(1) else {
            return Ok(true);
        };
        self.link.queue_command(
            status.stream_token,
            CommandKind::Resend(SequenceNumber(last_sequence)),
        );

        let deadline = self.now() + HEARTBEAT_TIMEOUT;
        let mut is_open = None;
        while is_open.is_none() && self.now() < deadline {
            self.exchange_messages(deadline, |message, _, _| {
                if let BoardMessage::Events {
                    first_sequence,
                    records,
                    ..
                } = message
                    && first_sequence.0 + records.len() as u32 > last_sequence
                {
                    is_open = records
                        .last()
                        .map(|record| record.event != BoardEvent::Closed);
                }
            })?;
        }
        is_open.context("the board is not answering")
    }
}
