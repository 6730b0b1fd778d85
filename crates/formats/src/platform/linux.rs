//! The operations for which Linux has a system call that other systems lack.

use rustix::fs::{Advice, fadvise, syncfs};
use std::collections::HashSet;
use std::fs::File;
use std::io;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

/// Asks the system to begin writing the file at `path`, so that [`sync_directories`] waits less.
pub fn start_writeback(path: &Path) -> io::Result<()> {
    fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
    Ok(())
}

/// Waits until each of `directories`, its name and the files in it are on the disk.
///
/// This syncs each file system once, which is far faster than syncing thousands of files.
pub fn sync_directories(directories: &[&Path]) -> io::Result<()> {
    let mut synced_devices = HashSet::new();
    for directory in directories {
        if synced_devices.insert(directory.metadata()?.dev()) {
            syncfs(File::open(directory)?)?;
        }
    }
    Ok(())
}

/// Returns the age beyond which an unfinished file cannot have a writer, which is the uptime.
pub(crate) fn get_max_writer_age() -> Duration {
    Duration::from_secs(rustix::system::sysinfo().uptime as u64 + 1)
}
