//! Implements the PC's end of the serial link to a board: framing and heartbeats.
//!
//! It performs no I/O. All times are on the PC's monotonic clock.

use operant_board::frame::{self, DecodeError, Decoder};
use operant_board::{
    BoardMessage, BoardStatus, Command, CommandKind, Micros, SequenceNumber, StreamToken,
};

/// The time between heartbeats. Four fit in the board's watchdog timeout, so one or two can be
/// lost.
pub const HEARTBEAT_INTERVAL: Micros = Micros::from_millis(200);
/// The time without a status after which a board counts as unresponsive.
pub const HEARTBEAT_TIMEOUT: Micros = Micros::from_millis(700);
/// The most bytes that are buffered for a blocked port. Dropping a command is safe, because each is
/// repeated until it is acknowledged.
const MAX_OUTGOING_BYTES: usize = 16 * 1024;

#[derive(Clone, Copy, Debug)]
struct ReceivedStatus {
    status: BoardStatus,
    received_at: Micros,
}

/// The state of the connection to one board.
#[derive(Debug, Default)]
pub struct BoardLink {
    /// The encoded frames that have not been written to the port.
    pub outgoing_bytes: Vec<u8>,
    decoder: Decoder,
    last_ping_number: u32,
    last_ping_sent_at: Micros,
    /// Replies to this ping and to earlier ones are stale.
    newest_stale_ping_number: u32,
    /// The time at which the next heartbeat is due.
    pub next_heartbeat_at: Micros,
    latest_status: Option<ReceivedStatus>,
    /// The board's frame version, if it differs from this program's.
    pub incompatible_version: Option<u8>,
    pub(crate) corrupt_frame_count: u32,
}

impl BoardLink {
    /// Creates a link whose pings are numbered from just after `initial_ping_number`.
    ///
    /// The number should be random, so that replies left in the port for another daemon are stale.
    pub fn new(initial_ping_number: u32) -> Self {
        Self {
            last_ping_number: initial_ping_number,
            newest_stale_ping_number: initial_ping_number,
            ..Self::default()
        }
    }

    /// Queues a command for the stream `stream_token`, or drops it if `outgoing_bytes` is full.
    pub fn queue_command(&mut self, stream_token: Option<StreamToken>, kind: CommandKind) {
        if self.outgoing_bytes.len() < MAX_OUTGOING_BYTES {
            let encoded_frame = frame::encode(&Command { stream_token, kind });
            self.outgoing_bytes.extend_from_slice(&encoded_frame);
        }
    }

    /// Queues a ping if one is due. It tells the board that `stored_event_count` events are on
    /// disk.
    pub fn send_heartbeat_if_due(
        &mut self,
        mut stream_token: Option<StreamToken>,
        stored_event_count: SequenceNumber,
        now: Micros,
    ) {
        if now < self.next_heartbeat_at {
            return;
        }
        self.last_ping_number = self.last_ping_number.wrapping_add(1);
        self.last_ping_sent_at = now;
        self.next_heartbeat_at = now + HEARTBEAT_INTERVAL;
        if self.unexpired_status(now).is_none() {
            // A PC that receives nothing from the board must not keep resetting its watchdog.
            stream_token = None;
        }
        self.queue_command(
            stream_token,
            CommandKind::Ping {
                number: self.last_ping_number,
                stored_event_count,
            },
        );
    }

    /// Makes the next heartbeat due no later than `deadline`.
    pub fn schedule_heartbeat_by(&mut self, deadline: Micros) {
        self.next_heartbeat_at = self.next_heartbeat_at.min(deadline);
    }

    /// Makes the replies to every ping so far stale.
    pub(crate) fn invalidate_pending_pings(&mut self) {
        self.newest_stale_ping_number = self.last_ping_number;
    }

    /// Discards the latest status, for use when it came from the wrong board.
    pub fn clear_status(&mut self) {
        self.latest_status = None;
    }

    /// Consumes `input` up to its next message, skipping stale replies and undecodable frames.
    ///
    /// Returns `None` when `input` is exhausted.
    pub fn receive_message(&mut self, input: &mut &[u8], now: Micros) -> Option<BoardMessage> {
        loop {
            match self.decoder.decode_next(input)? {
                Ok(BoardMessage::Status(status)) => {
                    if self.is_ping_pending(status.ping_number) {
                        self.newest_stale_ping_number = status.ping_number;
                        self.incompatible_version = None;
                        self.latest_status = Some(ReceivedStatus {
                            status,
                            received_at: now,
                        });
                        return Some(BoardMessage::Status(status));
                    }
                }
                Ok(message) => return Some(message),
                Err(DecodeError::Corrupt) => {
                    self.corrupt_frame_count = self.corrupt_frame_count.saturating_add(1)
                }
                Err(DecodeError::VersionMismatch(version)) => {
                    self.incompatible_version = Some(version)
                }
            }
        }
    }

    /// Returns the board's latest status, unless it is older than [`HEARTBEAT_TIMEOUT`].
    pub fn unexpired_status(&self, now: Micros) -> Option<BoardStatus> {
        let latest = self.latest_status?;
        if now >= latest.received_at + HEARTBEAT_TIMEOUT {
            return None;
        }
        Some(latest.status)
    }

    /// Returns when the ping that `status` answers was sent, if it was the latest ping.
    pub(crate) fn find_ping_send_time(&self, status: &BoardStatus) -> Option<Micros> {
        if status.ping_number != self.last_ping_number {
            return None;
        }
        Some(self.last_ping_sent_at)
    }

    /// Returns the reason that the board cannot be used, or `None` if it can.
    pub fn connection_error(&self, now: Micros) -> Option<String> {
        if let Some(version) = self.incompatible_version {
            return Some(format!(
                "the board's firmware speaks version {version} and this program speaks {}; stop the \
                 daemon and run `operant flash --all`",
                frame::VERSION
            ));
        }
        if self.unexpired_status(now).is_none() {
            return Some("the board is not answering".into());
        }
        None
    }

    /// Returns whether the ping `number` has been sent and is not stale. Ping numbers wrap around.
    fn is_ping_pending(&self, number: u32) -> bool {
        let pending_count = self
            .last_ping_number
            .wrapping_sub(self.newest_stale_ping_number);
        self.last_ping_number.wrapping_sub(number) < pending_count
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_unanswered_pings_are_pending_across_a_wraparound() {
        let mut link = BoardLink::new(u32::MAX);
        link.send_heartbeat_if_due(None, SequenceNumber(0), Micros::ZERO);
        assert_eq!(
            [u32::MAX, 0, 1].map(|number| link.is_ping_pending(number)),
            [false, true, false]
        );
        link.invalidate_pending_pings();
        assert!(!link.is_ping_pending(0));
    }
}
