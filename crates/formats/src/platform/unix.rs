//! The implementation for Linux and macOS.

use rustix::fs::{AtFlags, CWD, Stat, statat};
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use tempfile::NamedTempFile;

/// A file's inode, length and change time, which differ after any write or replacement.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct FileVersion([i128; 4]);

impl FileVersion {
    /// Returns the version of the file at `path`, or `None` if it cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        statat(CWD, path, AtFlags::empty())
            .ok()
            .map(Self::from_stat)
    }

    fn from_stat(stat: Stat) -> Self {
        Self([
            stat.st_ino.into(),
            stat.st_size.into(),
            stat.st_ctime.into(),
            stat.st_ctime_nsec.into(),
        ])
    }
}

/// Reads the versions of many files under one directory, whose path is resolved only once.
pub struct VersionReader(Option<File>);

impl VersionReader {
    /// Opens `parent`. If that fails, no file under it has a version.
    pub fn open(parent: &Path) -> Self {
        Self(File::open(Path::new(".").join(parent)).ok())
    }

    /// Returns the version of `file_name` in `subdirectory`.
    pub fn read(&self, subdirectory: &OsStr, file_name: &str) -> Option<FileVersion> {
        let path = [subdirectory.as_encoded_bytes(), b"/", file_name.as_bytes()].concat();
        let stat = statat(self.0.as_ref()?, path, AtFlags::empty()).ok()?;
        Some(FileVersion::from_stat(stat))
    }
}

/// A value that is equal for all paths to one file or directory.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct FileIdentity {
    device: u64,
    inode: u64,
}

impl FileIdentity {
    /// Returns the identity of the file at `path`, or `None` if it cannot be read.
    pub fn read(path: &Path) -> Option<Self> {
        let metadata = path.metadata().ok()?;
        Some(Self {
            device: metadata.dev(),
            inode: metadata.ino(),
        })
    }
}

/// Returns the path of the entry `name` in `directory`.
pub fn join_entry(directory: &Path, name: &OsStr) -> PathBuf {
    directory.join(name)
}

/// Returns a builder of temporary files and directories that have the permissions `mode`.
pub fn create_temp_builder(mode: u32) -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(mode));
    builder
}

/// Renames `file`, which was created with the permissions `_mode`, over `path`.
pub fn replace_file(file: NamedTempFile, path: &Path, _mode: u32) -> io::Result<()> {
    file.persist(path)?;
    Ok(())
}

/// Sets the permissions of the file at `path` to `mode`.
pub fn set_mode(path: &Path, mode: u32) -> io::Result<()> {
    fs::set_permissions(path, Permissions::from_mode(mode))
}

/// Waits until the file or directory at `path` is on the disk.
pub fn sync(path: &Path) -> io::Result<()> {
    File::open(path)?.sync_all()
}

/// Waits for an exclusive lock on `directory`, which is held until the result is dropped.
///
/// On a file system that has no locks, the result holds none.
pub fn lock_directory(directory: &Path) -> io::Result<File> {
    let handle = File::open(directory)?;
    handle.lock().ok();
    Ok(handle)
}
