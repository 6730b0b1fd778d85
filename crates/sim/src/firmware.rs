//! What firmware adds to a board: the frames on its serial line, and its watchdog.

use crate::{InputSource, VirtualChamber};
use operant_board::frame::{self, Decoder};
use operant_board::{BoardIdentity, Micros, Watchdog};

/// A virtual chamber behind a serial line.
pub struct VirtualFirmware<S> {
    /// The board and the source of its inputs.
    pub chamber: VirtualChamber<S>,
    decoder: Decoder,
    /// The watchdog, which runs on real time.
    pub watchdog: Watchdog,
}

impl<S: InputSource> VirtualFirmware<S> {
    /// Returns firmware whose board can retain `backlog_capacity` events.
    pub fn new(identity: BoardIdentity, backlog_capacity: usize, input_source: S) -> Self {
        Self {
            chamber: VirtualChamber::new(identity, backlog_capacity, input_source),
            decoder: Decoder::default(),
            watchdog: Watchdog::default(),
        }
    }

    /// Decodes and executes the commands in `bytes`, and then checks the watchdog.
    ///
    /// `real_time` is independent of how fast the chamber's clock runs.
    pub fn receive_commands(&mut self, mut bytes: &[u8], real_time: Micros) {
        while let Some(decoded) = self.decoder.decode_next(&mut bytes) {
            match decoded {
                Ok(command) => {
                    if self.chamber.handle_command(&command) {
                        self.watchdog.feed(real_time);
                    }
                }
                Err(error) => self.chamber.board.handle_decode_error(error),
            }
        }
        if self.watchdog.poll_expired(real_time) {
            self.chamber.handle_watchdog_timeout();
        }
    }

    /// Appends the board's messages to `outgoing` until it has `target_len` bytes or more.
    pub fn transmit_messages(&mut self, outgoing: &mut Vec<u8>, target_len: usize) {
        while outgoing.len() < target_len
            && let Some(message) = self.chamber.board.poll_message()
        {
            outgoing.extend_from_slice(&frame::encode(&message));
        }
    }
}
