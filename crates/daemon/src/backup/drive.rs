//! Verified writes to the backup's directory.

use super::monitor::Monitor;
use super::record_lines::merge_records;
use anyhow::{Context, Result, bail};
use operant_api::BackupError;
use operant_formats::durable::{Durability, create_directory, write_atomically};
use operant_lab::BACKUP_MARKER_FILE_NAME;
use operant_session::log::SessionDirectory;
use rustix::fs::{Access, Advice, access, fadvise};
use sha2::{Digest, Sha256};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

const READ_ONLY_MODE: u32 = 0o444;
/// The permissions of a record file in the backup.
pub(super) const RECORD_FILE_MODE: u32 = 0o644;

/// The backup's directory. Each operation on it reports progress to the watchdog.
pub(super) struct Drive {
    directory: PathBuf,
    monitor: Arc<Monitor>,
}

impl Drive {
    /// Creates a handle to `directory`, without accessing it.
    pub(super) fn new(directory: PathBuf, monitor: Arc<Monitor>) -> Self {
        Self { directory, monitor }
    }

    /// Returns the absolute path of the backup's directory.
    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    /// Returns whether the directory has its marker file, which an empty mount point lacks.
    pub(super) fn has_marker(&self) -> bool {
        self.directory.join(BACKUP_MARKER_FILE_NAME).exists()
    }

    /// Returns whether the daemon has permission to write in the directory.
    pub(super) fn is_writable(&self) -> bool {
        access(&self.directory, Access::WRITE_OK).is_ok()
    }

    /// Creates the marker file.
    pub(super) fn write_marker(&self) -> Result<()> {
        let path = self.directory.join(BACKUP_MARKER_FILE_NAME);
        let contents = b"Operant copies its data here.\n";
        write_atomically(&path, contents, READ_ONLY_MODE, Durability::Synced)
    }

    /// Fails with [`BackupError::NotMounted`] if the marker file is absent.
    pub(super) fn ensure_mounted(&self) -> Result<()> {
        if !self.has_marker() {
            bail!(BackupError::NotMounted {
                directory: self.directory.clone(),
            });
        }
        Ok(())
    }

    /// Returns whether `copy` has the same checksum list and file sizes as `session`.
    pub(super) fn has_up_to_date_copy(
        &self,
        session: &SessionDirectory,
        copy: &SessionDirectory,
    ) -> bool {
        self.monitor.record_progress();
        let Ok(checksums) = session.read_checksums() else {
            return false;
        };
        let Ok(copied_checksums) = copy.read_checksums() else {
            return false;
        };
        checksums == copied_checksums
            && checksums
                .keys()
                .all(|name| read_file_size(session, name) == read_file_size(copy, name))
    }

    /// Copies the files of `session` that are absent from `copy` or damaged there.
    ///
    /// Fails if a file of `session` does not match its checksum, or would replace an intact copy.
    pub(super) fn copy_session(
        &self,
        session: &SessionDirectory,
        copy: &SessionDirectory,
    ) -> Result<()> {
        self.monitor.record_progress();
        let checksum_file = read_file(&session.file_path(SessionDirectory::CHECKSUMS_FILE))?;
        let checksums = session.read_checksums()?;
        if !checksums.contains_key(SessionDirectory::EVENTS_FILE) {
            bail!(BackupError::ChecksumMismatch {
                session: session.to_string(),
                file_name: SessionDirectory::EVENTS_FILE.to_owned(),
            });
        }

        // Fits are added after the seal. No other difference from an intact copy is allowed.
        for (file_name, copied_checksum) in copy.read_checksums().unwrap_or_default() {
            if checksums.get(&file_name) != Some(&copied_checksum)
                && self.file_matches_checksum(copy, &file_name, &copied_checksum)
            {
                bail!(BackupError::SessionChanged {
                    session: session.to_string(),
                    file_name,
                });
            }
        }

        for (file_name, checksum) in &checksums {
            if self.file_matches_checksum(copy, file_name, checksum) {
                continue;
            }
            let contents = read_file(&session.file_path(file_name))?;
            if hex::encode(Sha256::digest(&contents)) != *checksum {
                bail!(BackupError::ChecksumMismatch {
                    session: session.to_string(),
                    file_name: file_name.clone(),
                });
            }
            self.write_and_verify_file(&copy.file_path(file_name), &contents, READ_ONLY_MODE)?;
        }
        // The checksum file is written last, so that a copy that has one is complete.
        self.write_and_verify_file(
            &copy.file_path(SessionDirectory::CHECKSUMS_FILE),
            &checksum_file,
            READ_ONLY_MODE,
        )
    }

    /// Adds to the file `copy` the records of the file `original` that it lacks.
    pub(super) fn merge_records_into_copy(&self, original: &Path, copy: &Path) -> Result<()> {
        self.monitor.record_progress();
        let original_contents = read_committed_records(original)?;
        let copied_contents = if copy.exists() {
            read_file(copy)?
        } else {
            Vec::new()
        };
        let new_contents = if original_contents.starts_with(&copied_contents) {
            original_contents
        } else {
            merge_records(&copied_contents, &original_contents)
        };
        if new_contents == copied_contents {
            return Ok(());
        }
        self.write_and_verify_file(copy, &new_contents, RECORD_FILE_MODE)
    }

    /// Writes `contents` to `path`, and verifies them by reading past the page cache.
    pub(super) fn write_and_verify_file(
        &self,
        path: &Path,
        contents: &[u8],
        mode: u32,
    ) -> Result<()> {
        self.ensure_mounted()?;
        if let Some(parent) = path.parent() {
            create_directory(parent)
                .with_context(|| format!("cannot create {}", parent.display()))?;
        }
        self.monitor.record_progress();
        write_atomically(path, contents, mode, Durability::Synced)?;
        self.monitor.record_progress();

        fadvise(File::open(path)?, 0, None, Advice::DontNeed)?;
        if read_file(path)? != contents {
            fs::remove_file(path).ok();
            bail!(
                "{} did not read back as written; replace the drive",
                path.display()
            );
        }
        self.monitor.record_progress();
        Ok(())
    }

    fn file_matches_checksum(
        &self,
        session: &SessionDirectory,
        file_name: &str,
        expected: &str,
    ) -> bool {
        let actual = session.compute_checksum(file_name);
        self.monitor.record_progress();
        actual.is_ok_and(|checksum| checksum == expected)
    }
}

fn read_file_size(session: &SessionDirectory, file_name: &str) -> Option<u64> {
    let metadata = session.file_path(file_name).metadata().ok()?;
    Some(metadata.len())
}

/// Reads the record file at `path` after any append in progress, which could still be rolled back.
fn read_committed_records(path: &Path) -> Result<Vec<u8>> {
    let lock = File::open(path).with_context(|| format!("cannot read {}", path.display()))?;
    lock.lock_shared()
        .with_context(|| format!("cannot lock {}", path.display()))?;
    read_file(path)
}

/// Reads the file at `path`, naming it in any error.
pub(super) fn read_file(path: &Path) -> Result<Vec<u8>> {
    fs::read(path).with_context(|| format!("cannot read {}", path.display()))
}
