//! Finds boards by id without opening any port, so that a search never disturbs a session.
//!
//! A real board's USB serial number is its id. A virtual board creates a link named by its id.

use anyhow::{Result, bail};
use operant_api::create_runtime_directory;
use operant_board::{BoardId, USB_PRODUCT};
use serialport::{SerialPortInfo, SerialPortType};
use std::fs::{DirEntry, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs};

/// A real or virtual board that is connected to this PC.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DiscoveredBoard {
    /// The id from the board's USB serial number, or from the name of a virtual board's link.
    pub id: BoardId,
    /// The path of the board's serial port or pseudo-terminal.
    pub port_path: PathBuf,
    /// Whether the board is virtual.
    pub is_simulated: bool,
}

/// Returns the directory in which virtual boards create their links.
pub(crate) fn resolve_virtual_board_link_directory() -> Result<PathBuf> {
    match env::var_os("OPERANT_BOARDS") {
        Some(directory) => Ok(directory.into()),
        None => Ok(create_runtime_directory()?.join("boards")),
    }
}

/// Returns all connected boards, real and virtual, sorted by id.
pub fn list_boards() -> Vec<DiscoveredBoard> {
    let mut boards = Vec::new();
    // The library panics without sysfs, as in some containers.
    if Path::new("/sys/class/tty").is_dir() {
        for port in serialport::available_ports().unwrap_or_default() {
            boards.extend(identify_usb_board(port));
        }
    }
    if let Ok(registry) = resolve_virtual_board_link_directory()
        && let Ok(links) = fs::read_dir(registry)
    {
        for link in links.filter_map(Result::ok) {
            boards.extend(identify_virtual_board(&link));
        }
    }
    boards.sort_by_key(|board| board.id);
    boards
}

/// Returns the board on `port`; `None` if that is another kind of device.
fn identify_usb_board(port: SerialPortInfo) -> Option<DiscoveredBoard> {
    let SerialPortType::UsbPort(usb_device) = port.port_type else {
        return None;
    };
    if usb_device.product? != USB_PRODUCT {
        return None;
    }
    Some(DiscoveredBoard {
        id: usb_device.serial_number?.parse().ok()?,
        port_path: port.port_name.into(),
        is_simulated: false,
    })
}

/// Returns the board that `link` refers to; `None` if the link is invalid or stale.
fn identify_virtual_board(link: &DirEntry) -> Option<DiscoveredBoard> {
    let id = link.file_name().to_str()?.parse().ok()?;
    let port_path = fs::read_link(link.path()).ok()?;
    // A killed board leaves its link, and a terminal created since then belongs to another program.
    if was_changed_after(&port_path.metadata().ok()?, &link.metadata().ok()?) {
        return None;
    }
    Some(DiscoveredBoard {
        id,
        port_path,
        is_simulated: true,
    })
}

fn was_changed_after(file: &Metadata, reference: &Metadata) -> bool {
    (file.ctime(), file.ctime_nsec()) > (reference.ctime(), reference.ctime_nsec())
}

/// Returns the port of the board with `id`; fails unless exactly one connected board has that id.
pub fn find_board_port(id: BoardId) -> Result<PathBuf> {
    select_unique_port(id, list_boards())
}

/// Returns the port of the only one of `boards` with `id`.
///
/// The id is that of the flash chip, and some chips share one. A guess could run the wrong chamber.
fn select_unique_port(id: BoardId, mut boards: Vec<DiscoveredBoard>) -> Result<PathBuf> {
    boards.retain(|board| board.id == id);
    match &boards[..] {
        [] => bail!("board {id} is not plugged in; `operant boards` lists those that are"),
        [board] => Ok(board.port_path.clone()),
        [first, second, ..] => bail!(
            "the boards at {} and {} both have the id {id}; replace one of them",
            first.port_path.display(),
            second.port_path.display()
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_that_two_boards_share_selects_neither() {
        let boards = [(1, "a"), (2, "b"), (2, "c")].map(|(id, path)| DiscoveredBoard {
            id: BoardId(id),
            port_path: path.into(),
            is_simulated: false,
        });
        let port_path = select_unique_port(BoardId(1), boards.to_vec()).unwrap();
        assert_eq!(port_path, Path::new("a"));
        let error = select_unique_port(BoardId(2), boards.to_vec()).unwrap_err();
        assert!(
            error.to_string().contains("at b and c both have the id"),
            "{error}"
        );
    }
}
