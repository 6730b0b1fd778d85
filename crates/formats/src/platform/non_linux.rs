//! Portable implementations of the operations for which only Linux has a system call.

use super::sync;
use crate::durable::get_parent_directory;
use std::path::Path;
use std::time::Duration;
use std::{fs, io};

/// Fails if there is no file at `path`. The system has no call that starts a writeback.
pub fn start_writeback(path: &Path) -> io::Result<()> {
    path.metadata()?;
    Ok(())
}

/// Waits until each of `directories`, its name and the files in it are on the disk.
pub fn sync_directories(directories: &[&Path]) -> io::Result<()> {
    for directory in directories {
        for entry in fs::read_dir(directory)? {
            sync(&entry?.path())?;
        }
        // The parent is a subject's directory, which may be new too.
        for ancestor in directory.ancestors().take(2) {
            sync(get_parent_directory(ancestor))?;
        }
        sync(directory)?;
    }
    Ok(())
}

/// Returns the age beyond which an unfinished file cannot have a writer.
pub(crate) fn get_max_writer_age() -> Duration {
    Duration::from_hours(7 * 24)
}
