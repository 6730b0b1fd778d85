//! The logic and the wire format of an Operant I/O board, with no I/O of its own.
//!
//! A *platform* supplies a [`Board`] with edges, commands, the time and its [`Pins`]. The firmware
//! and the virtual board are both thin platforms, so what is tested on a
//! PC is what runs in a chamber.
#![no_std]

mod backlog;
mod board;
mod cut_off;
mod filter;
pub mod frame;
mod limits;
mod lines;
mod message;
mod pins;
mod pulses;
pub mod sound;
mod sync;
mod table;
mod time;
mod watchdog;

pub use board::Board;
pub use cut_off::CutOffController;
pub use lines::{Line, LineSet};
pub use message::*;
pub use pins::Pins;
pub use time::Micros;
pub use watchdog::Watchdog;

/// The most input lines that a board can have. Its [`Capabilities`] say how many it has.
pub const MAX_INPUTS: usize = 17;
/// The most output lines that something can be wired to.
pub const MAX_WIRED_OUTPUTS: usize = 17;
/// The most sounds that a session can have. Each has an output line, after the wired ones.
pub const MAX_SOUNDS: usize = 8;
/// The number of wired outputs and sounds together. It excludes the sync line.
pub const MAX_OUTPUTS: usize = MAX_WIRED_OUTPUTS + MAX_SOUNDS;
/// The line that carries sync pulses, which is numbered after the outputs.
pub const SYNC_LINE: OutputLine = Line::new(MAX_OUTPUTS);
/// The most events that a board can retain until the PC has them on disk.
pub const BACKLOG_CAPACITY: usize = 16_384;
/// A pulse that cannot start within this delay is late, and a time-critical output drops it.
pub const MAX_PULSE_DELAY: Micros = Micros::from_millis(100);
/// The product name that a board reports over USB. Its USB serial number is its [`BoardId`].
pub const USB_PRODUCT: &str = "Operant board";

/// The baud rate that makes a board with no session restart in its boot ROM, to be flashed.
pub const FLASH_BAUD: u32 = 1200;

/// An input line.
pub type InputLine = Line<MAX_INPUTS>;
/// A set of input lines.
pub type InputSet = LineSet<MAX_INPUTS>;
/// An output line, or the sync line.
pub type OutputLine = Line<{ MAX_OUTPUTS + 1 }>;
/// A set of output lines.
pub type OutputSet = LineSet<{ MAX_OUTPUTS + 1 }>;
