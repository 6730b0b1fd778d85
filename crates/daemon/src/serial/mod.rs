//! Finds, opens and polls the serial ports of boards.

mod blocking_connection;
pub mod boot_rom;
pub mod discovery;
mod opener;
mod poll;
mod port;

pub use blocking_connection::BlockingConnection;
pub(crate) use opener::PortOpener;
pub(crate) use poll::Waker;
pub use poll::{poll_port, try_set_realtime_priority};
pub use port::{NonBlockingPort, PortInUseError};

use anyhow::Result;
use operant_lab::rack::BoardAddress;

/// Opens the port that a chamber's `address` in the rack file refers to.
///
/// Fails with [`PortInUseError`] if another program holds it, or if it cannot be found or opened.
pub fn open_address(address: &BoardAddress) -> Result<NonBlockingPort> {
    match address {
        BoardAddress::Board(id) => NonBlockingPort::open(&discovery::find_board_port(*id)?),
        BoardAddress::Port(path) => NonBlockingPort::open(path),
    }
}
