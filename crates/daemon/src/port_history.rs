//! Stores which board was on each port that the rack file identifies by its path.
//!
//! Linux numbers ports in the order that boards appear, so after a restart a path can refer to
//! another chamber's board.

use anyhow::Result;
use operant_board::BoardId;
use operant_formats::durable::{Durability, write_atomically};
use operant_lab::LabPaths;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

const FILE_NAME: &str = "ports.json";

/// The board on each port, keyed by the result of [`resolve_port_path`].
pub(crate) type BoardsByPort = BTreeMap<PathBuf, BoardId>;

/// Resolves `port_path` against the directory of the rack file of `lab`.
pub(crate) fn resolve_port_path(lab: &LabPaths, port_path: &Path) -> PathBuf {
    lab.rack.with_file_name("").join(port_path)
}

/// Returns the stored boards. If the file is missing or damaged, none is known until it is seen again.
pub(crate) fn load(lab: &LabPaths) -> BoardsByPort {
    let json = std::fs::read(lab.private_file_path(FILE_NAME)).unwrap_or_default();
    serde_json::from_slice(&json).unwrap_or_default()
}

/// Replaces the stored boards with `boards`, durably; fails if the file cannot be written.
pub(crate) fn save(lab: &LabPaths, boards: &BoardsByPort) -> Result<()> {
    let json = serde_json::to_vec(boards)?;
    write_atomically(
        &lab.private_file_path(FILE_NAME),
        &json,
        0o644,
        Durability::Synced,
    )
}
