//! The implementation for Windows.

use super::is_windows_device_name;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::windows::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{io, thread};
use tempfile::NamedTempFile;

const FILE_FLAG_DELETE_ON_CLOSE: u32 = 0x0400_0000;
const ERROR_SHARING_VIOLATION: i32 = 32;
const LOCK_FILE_NAME: &str = ".operant-lock";
const LOCK_POLL_INTERVAL: Duration = Duration::from_millis(20);
const OWNER_WRITE: u32 = 0o200;

/// A file's length, creation time and write time, which differ after any write or replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion([u64; 3]);

impl FileVersion {
    /// Returns the version of the file at `path`, or `None` if it cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self([
            metadata.file_size(),
            metadata.creation_time(),
            metadata.last_write_time(),
        ]))
    }
}

/// Reads the versions of many files under one directory.
pub struct VersionReader(PathBuf);

impl VersionReader {
    /// Returns a reader for the files under `parent`.
    pub fn open(parent: &Path) -> Self {
        Self(parent.into())
    }

    /// Returns the version of `file_name` in `subdirectory`.
    pub fn read(&self, subdirectory: &OsStr, file_name: &str) -> Option<FileVersion> {
        FileVersion::read(&self.0.join(subdirectory).join(file_name))
    }
}

/// A value that is equal for all paths to one file or directory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FileIdentity(PathBuf);

impl FileIdentity {
    /// Returns the identity of the file at `path`, or `None` if it cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        path.canonicalize().ok().map(Self)
    }
}

/// Returns the path of the entry `name` in `directory`.
///
/// An entry that has a device's name, such as `CON`, can be opened only by a verbatim path.
pub fn join_entry(directory: &Path, name: &OsStr) -> PathBuf {
    if name.to_str().is_some_and(is_windows_device_name)
        && let Ok(verbatim_directory) = directory.canonicalize()
    {
        return verbatim_directory.join(name);
    }
    directory.join(name)
}

/// Returns a builder of temporary files and directories. [`replace_file`] applies the mode.
pub fn create_temp_builder(_mode: u32) -> tempfile::Builder<'static, 'static> {
    tempfile::Builder::new()
}

/// Renames `file` over `path`, and gives it the permissions `mode`.
pub fn replace_file(file: NamedTempFile, path: &Path, mode: u32) -> io::Result<()> {
    // Windows refuses to replace a read-only file.
    if path.exists() {
        set_mode(path, OWNER_WRITE)?;
    }
    file.persist(path)?;
    set_mode(path, mode)
}

/// Makes the file at `path` read-only, unless `mode` lets its owner write.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    let mut permissions = path.metadata()?.permissions();
    permissions.set_readonly(mode & OWNER_WRITE == 0);
    fs::set_permissions(path, permissions)
}

/// Waits until the file at `path` is on the disk. Windows has no such call for a directory.
pub fn sync(path: &Path) -> io::Result<()> {
    let metadata = path.metadata()?;
    if metadata.is_dir() {
        return Ok(());
    }
    // Only a handle that can write can be flushed.
    set_mode(path, OWNER_WRITE)?;
    let result = File::options()
        .write(true)
        .open(path)
        .and_then(|file| file.sync_all());
    fs::set_permissions(path, metadata.permissions())?;
    result
}

/// Waits for an exclusive lock on `directory`, which is held until the result is dropped.
///
/// Windows cannot lock a directory, so the lock is an unshared file in it. The system deletes the
/// file when it is closed, even if the process is killed.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    let mut options = File::options();
    options
        .write(true)
        .create(true)
        .share_mode(0)
        .custom_flags(FILE_FLAG_DELETE_ON_CLOSE);
    loop {
        match options.open(directory.join(LOCK_FILE_NAME)) {
            Err(error) if error.raw_os_error() == Some(ERROR_SHARING_VIOLATION) => {
                thread::sleep(LOCK_POLL_INTERVAL);
            }
            result => return result,
        }
    }
}
