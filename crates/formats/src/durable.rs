//! Files and directories that survive a power cut.
//!
//! Syncing a file does not sync its name. That takes a sync of the directory that it is in, and so
//! on up to the first directory that existed before.

use crate::platform::{self, sync};
use anyhow::{Context, Result};
use std::fs;
use std::io::{self, Write};
use std::path::Path;
use std::time::SystemTime;

pub use crate::platform::{start_writeback, sync_directories};

/// The prefix of the name of a file that is still being written.
const TEMP_FILE_PREFIX: &str = ".operant-unfinished-";

/// Whether a write waits for the disk.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Durability {
    /// The file and its name are on the disk when the write returns.
    Synced,
    /// The operating system writes the file later, so a power cut may lose it.
    Unsynced,
}

/// Creates the directory `path` and any missing ancestors, and syncs their names.
pub fn create_directory(path: &Path) -> io::Result<()> {
    let missing_directories: Vec<&Path> = path
        .ancestors()
        .take_while(|ancestor| *ancestor != Path::new("") && !ancestor.exists())
        .collect();
    fs::create_dir_all(path)?;
    for directory in missing_directories {
        sync(get_parent_directory(directory))?;
    }
    Ok(())
}

/// Replaces the file at `path` with `bytes`, so that a reader sees all of the old or of the new.
///
/// The file has the permissions `mode`.
pub fn write_atomically(
    path: &Path,
    bytes: &[u8],
    mode: u32,
    durability: Durability,
) -> Result<()> {
    write_atomically_with(path, mode, durability, |file| {
        file.as_file()
            .write_all(bytes)
            .with_context(|| format_write_error(path))
    })
}

/// Works as [`write_atomically`], but calls `write_contents`. If that fails, nothing changes.
pub fn write_atomically_with<T>(
    path: &Path,
    mode: u32,
    durability: Durability,
    write_contents: impl FnOnce(&tempfile::NamedTempFile) -> Result<T>,
) -> Result<T> {
    let file = platform::create_temp_builder(mode)
        .prefix(TEMP_FILE_PREFIX)
        .tempfile_in(get_parent_directory(path))
        // The original message would name the temporary file, which means nothing to the user.
        .map_err(|error| io::Error::from(error.kind()))
        .with_context(|| format_write_error(path))?;
    let result = write_contents(&file)?;
    commit_temp_file(file, path, mode, durability).with_context(|| format_write_error(path))?;
    Ok(result)
}

/// Renames the complete temporary `file` to `path`.
fn commit_temp_file(
    file: tempfile::NamedTempFile,
    path: &Path,
    mode: u32,
    durability: Durability,
) -> io::Result<()> {
    let directory = get_parent_directory(path);
    if durability == Durability::Synced {
        remove_abandoned_files(directory, file.as_file().metadata()?.modified()?);
        file.as_file().sync_all()?;
    }
    platform::replace_file(file, path, mode)?;
    if durability == Durability::Synced {
        sync(directory)?;
    }
    Ok(())
}

fn format_write_error(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// Removes the temporary files that a power cut left in `directory`, ignoring any errors.
///
/// `now` is by the drive's own clock, which on a network may differ from the PC's.
fn remove_abandoned_files(directory: &Path, now: SystemTime) {
    let Ok(entries) = fs::read_dir(directory) else {
        return;
    };
    let cutoff = now - platform::get_max_writer_age();
    for entry in entries.filter_map(Result::ok) {
        if entry
            .file_name()
            .as_encoded_bytes()
            .starts_with(TEMP_FILE_PREFIX.as_bytes())
            && let Ok(metadata) = entry.metadata()
            && let Ok(modified) = metadata.modified()
            && modified < cutoff
        {
            fs::remove_file(entry.path()).ok();
        }
    }
}

/// Returns the directory that contains `path`, which is `.` for a bare file name.
pub(crate) fn get_parent_directory(path: &Path) -> &Path {
    match path.parent() {
        Some(parent) if parent != Path::new("") => parent,
        _ => Path::new("."),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn list_names(directory: &Path) -> Vec<std::ffi::OsString> {
        let entries = fs::read_dir(directory).unwrap();
        let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    }

    #[test]
    fn a_read_only_file_is_replaced_and_stays_read_only() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("sums");
        write_atomically(&path, b"old", 0o444, Durability::Synced).unwrap();
        write_atomically(&path, b"new", 0o444, Durability::Synced).unwrap();
        sync(&path).unwrap();
        assert_eq!(fs::read(&path).unwrap(), b"new");
        assert!(path.metadata().unwrap().permissions().readonly());
    }

    #[test]
    fn a_failed_write_keeps_the_old_file_and_leaves_no_other() {
        let directory = tempfile::tempdir().unwrap();
        let path = directory.path().join("table");
        fs::write(&path, "old").unwrap();
        let result: Result<()> = write_atomically_with(&path, 0o644, Durability::Synced, |file| {
            file.as_file().write_all(b"half")?;
            anyhow::bail!("the export failed")
        });
        assert_eq!(result.unwrap_err().to_string(), "the export failed");
        assert_eq!(fs::read(&path).unwrap(), b"old");
        assert_eq!(list_names(directory.path()), ["table"]);
    }

    #[test]
    fn only_unfinished_files_that_cannot_have_a_writer_are_removed() {
        let directory = tempfile::tempdir().unwrap();
        let recent_name = format!("{TEMP_FILE_PREFIX}recent");
        fs::write(directory.path().join(&recent_name), "").unwrap();
        for name in [format!("{TEMP_FILE_PREFIX}old"), "old".into()] {
            let file = fs::File::create(directory.path().join(name)).unwrap();
            file.set_modified(SystemTime::UNIX_EPOCH).unwrap();
        }
        write_atomically(
            &directory.path().join("new"),
            b"",
            0o644,
            Durability::Synced,
        )
        .unwrap();
        assert_eq!(list_names(directory.path()), [&*recent_name, "new", "old"]);
    }
}
