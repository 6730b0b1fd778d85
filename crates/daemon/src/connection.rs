//! A chamber's connection to its board, which reopens the port after any failure.
//!
//! Once it has identified a board as another chamber's, it closes the port and delivers none of
//! that board's messages.

use crate::serial::{NonBlockingPort, PortOpener, Waker, open_address, poll_port};
use operant_board::{BoardId, BoardIdentity, BoardMessage, Micros};
use operant_lab::rack::BoardAddress;
use operant_session::runtime::link::BoardLink;
use std::mem;

const REOPEN_INTERVAL: Micros = Micros::from_millis(250);
/// A port that has delivered nothing for this long may be stale, and is reopened.
const RECEIVE_TIMEOUT: Micros = Micros::from_secs(3);
const RECEIVE_BUFFER_BYTES: usize = 8192;

/// The reason that a chamber's board cannot be used.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ConnectionError {
    #[error("the port is not open yet")]
    NotYetOpened,
    #[error("{0}")]
    OpenFailed(String),
    #[error("the port has gone: {0}")]
    WriteFailed(String),
    #[error("the board has been unplugged")]
    Unplugged,
    /// The board is not the one on which the open session began.
    #[error("board {found} is on the port of board {expected}")]
    NotSessionBoard { found: BoardId, expected: BoardId },
    /// The board is not the one that is assigned to the idle chamber.
    #[error(
        "board {found} is on the port of board {expected}. In the rack file, replace this \
         chamber's `port` with `board` and its own board's id"
    )]
    NotAssignedBoard { found: BoardId, expected: BoardId },
    /// The port is open, but the link has no current status, for the given reason.
    #[error("{0}")]
    NoStatus(String),
    #[error(
        "the chamber has power though the cut-off is open: check its wiring, or replace the board"
    )]
    CutOffStuck,
}

/// A serial port, and the state of the link to the board behind it.
pub(crate) struct BoardConnection {
    pub link: BoardLink,
    address: BoardAddress,
    /// The board that the rack file names, or else the first that was ever found on the port.
    pub assigned_board_id: Option<BoardId>,
    port: Result<NonBlockingPort, ConnectionError>,
    /// The reason that the last board to respond was rejected, if it was.
    last_board_id_mismatch: Option<ConnectionError>,
    opener: PortOpener,
    /// The time at which to open the port, or to reopen it if nothing has arrived.
    reopen_at: Micros,
    receive_buffer: Box<[u8; RECEIVE_BUFFER_BYTES]>,
}

impl BoardConnection {
    /// Creates a connection to `address`, without opening it.
    pub(crate) fn new(address: BoardAddress, assigned_board_id: Option<BoardId>) -> Self {
        Self {
            link: BoardLink::new(fastrand::u32(..)),
            address,
            assigned_board_id,
            port: Err(ConnectionError::NotYetOpened),
            last_board_id_mismatch: None,
            opener: PortOpener::default(),
            reopen_at: Micros::ZERO,
            receive_buffer: Box::new([0; _]),
        }
    }

    /// Reopens the port if the retry interval or the receive timeout has elapsed.
    pub(crate) fn reopen_if_due(&mut self, now: Micros) {
        if now >= self.reopen_at {
            self.reopen(now);
        }
    }

    /// Like [`Self::reopen_if_due`], but retries a closed port without waiting for the interval.
    pub(crate) fn reopen_if_closed_or_due(&mut self, now: Micros) {
        if !self.is_open() || now >= self.reopen_at {
            self.reopen(now);
        }
    }

    fn reopen(&mut self, now: Micros) {
        let old_port = mem::replace(&mut self.port, Err(ConnectionError::NotYetOpened)).ok();
        let address = self.address.clone();
        match self.opener.reopen(old_port, move || open_address(&address)) {
            Ok(port) => {
                self.port = Ok(port);
                self.reopen_at = now + RECEIVE_TIMEOUT;
                self.link.schedule_heartbeat_by(now);
            }
            Err(error) => self.close(ConnectionError::OpenFailed(format!("{error:#}")), now),
        }
    }

    fn close(&mut self, cause: ConnectionError, now: Micros) {
        self.port = Err(cause);
        self.reopen_at = now + REOPEN_INTERVAL;
    }

    /// Returns whether the port is open, whether or not a board is responding.
    pub(crate) fn is_open(&self) -> bool {
        self.port.is_ok()
    }

    /// Returns the identity of the board; fails unless it is responding and usable.
    pub(crate) fn get_usable_board_identity(
        &self,
        now: Micros,
    ) -> Result<BoardIdentity, ConnectionError> {
        if let Err(error) = &self.port {
            return Err(error.clone());
        }
        let Some(status) = self.link.unexpired_status(now) else {
            return Err(match &self.last_board_id_mismatch {
                Some(rejection) => rejection.clone(),
                None => {
                    ConnectionError::NoStatus(self.link.connection_error(now).unwrap_or_default())
                }
            });
        };
        if status.is_cut_off_stuck {
            return Err(ConnectionError::CutOffStuck);
        }
        Ok(status.identity)
    }

    /// Writes as many queued bytes as the port accepts, or discards them if it is closed.
    pub(crate) fn send_pending(&mut self, now: Micros) {
        let Ok(port) = &self.port else {
            self.link.outgoing_bytes.clear();
            return;
        };
        if let Err(error) = port.write_pending(&mut self.link.outgoing_bytes) {
            self.close(ConnectionError::WriteFailed(error.to_string()), now);
        }
    }

    /// Blocks until the port is ready, `waker` is woken, or `deadline` or a reopen is due.
    ///
    /// Returns whether the port is readable.
    pub(crate) fn wait_readable(&self, waker: &Waker, deadline: Micros, now: Micros) -> bool {
        let has_pending_output = !self.link.outgoing_bytes.is_empty();
        let port = match &self.port {
            Ok(port) => Some((port, has_pending_output)),
            Err(_) => None,
        };
        poll_port(port, Some(waker), deadline.min(self.reopen_at) - now)
    }

    /// Passes each message that has arrived to `handle_message`.
    ///
    /// Closes the port if the board is not `session_board_id`, or, without one, the assigned board.
    pub(crate) fn receive_messages(
        &mut self,
        session_board_id: Option<BoardId>,
        now: Micros,
        mut handle_message: impl FnMut(BoardMessage, &mut BoardLink),
    ) {
        let Ok(port) = &self.port else {
            return;
        };
        let Ok(mut input) = port.read_available(&mut *self.receive_buffer) else {
            return self.close(ConnectionError::Unplugged, now);
        };
        if !input.is_empty() {
            self.reopen_at = now + RECEIVE_TIMEOUT;
        }
        while let Some(message) = self.link.receive_message(&mut input, now) {
            if let BoardMessage::Status(status) = &message {
                let found = status.identity.board_id;
                let assigned = *self
                    .assigned_board_id
                    .get_or_insert(session_board_id.unwrap_or(found));
                if let Err(error) = verify_board_id(found, session_board_id, assigned) {
                    self.link.clear_status();
                    self.last_board_id_mismatch = Some(error.clone());
                    return self.close(error, now);
                }
                self.last_board_id_mismatch = None;
            }
            handle_message(message, &mut self.link);
        }
    }
}

/// Fails unless `found` is `session_board_id`, or is `assigned` when there is no session.
fn verify_board_id(
    found: BoardId,
    session_board_id: Option<BoardId>,
    assigned: BoardId,
) -> Result<(), ConnectionError> {
    match session_board_id {
        Some(expected) if found != expected => {
            Err(ConnectionError::NotSessionBoard { found, expected })
        }
        None if found != assigned => Err(ConnectionError::NotAssignedBoard {
            found,
            expected: assigned,
        }),
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_board_of_a_session_takes_precedence_over_the_assigned_board() {
        let [assigned, other] = [BoardId(1), BoardId(2)];
        assert_eq!(verify_board_id(assigned, None, assigned), Ok(()));
        assert_eq!(verify_board_id(other, Some(other), assigned), Ok(()));
        assert_eq!(
            verify_board_id(other, None, assigned),
            Err(ConnectionError::NotAssignedBoard {
                found: other,
                expected: assigned
            })
        );
        assert_eq!(
            verify_board_id(assigned, Some(other), assigned),
            Err(ConnectionError::NotSessionBoard {
                found: assigned,
                expected: other
            })
        );
    }
}
