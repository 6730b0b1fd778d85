//! Measures the free space of the file system that holds the data directory.

use anyhow::{Context, Result};
use std::path::Path;

const BYTES_PER_MEGABYTE: u64 = 1_000_000;

/// Returns the megabytes that an unprivileged user can still write under `directory`.
///
/// Fails if `directory` cannot be accessed.
pub fn get_free_megabytes(directory: &Path) -> Result<u64> {
    let file_system = rustix::fs::statvfs(directory)
        .with_context(|| format!("cannot read {}", directory.display()))?;
    Ok(file_system.f_bavail * file_system.f_frsize / BYTES_PER_MEGABYTE)
}
