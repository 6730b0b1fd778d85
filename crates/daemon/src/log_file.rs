//! The open `events.csv` of a running session, and the directory that holds it.
//!
//! Either can be renamed, replaced or deleted during the session. Both are therefore kept open, and
//! are located or recreated before each write.

use anyhow::{Context, Result};
use operant_formats::durable::{Durability, create_directory, write_atomically};
use operant_session::log::SessionDirectory;
use operant_session::runtime::{LogAppender, LogStorage};
use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

/// The files that are written before a session starts. The header is last, because its presence
/// marks a directory as a complete session.
const INITIAL_FILE_NAMES: [&str; 3] = [
    SessionDirectory::PROTOCOL_FILE,
    SessionDirectory::WIRING_FILE,
    SessionDirectory::HEADER_FILE,
];

/// A log file that is open for reading and writing.
pub(crate) struct LogFile(File);

impl LogStorage for LogFile {
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.0.write_all_at(bytes, offset)
    }

    fn sync(&mut self) -> io::Result<()> {
        self.0.sync_data()
    }
}

impl LogFile {
    /// Truncates the log at `path` to `length` and syncs it, so that it can be acknowledged.
    ///
    /// The contents are written again: if an earlier daemon's sync failed, Linux still shows its
    /// rows but will never write them.
    pub(crate) fn open_truncate_and_sync(path: &Path, length: u64) -> io::Result<Self> {
        let file = File::options().read(true).write(true).open(path)?;
        file.set_len(length)?;
        match file.write_all_at(&fs::read(path)?, 0) {
            // A filesystem that copies on write needs room even for this. Its session must go on.
            Err(error) if error.kind() == io::ErrorKind::StorageFull => {}
            rewritten => rewritten?,
        }
        file.sync_data()?;
        Ok(Self(file))
    }
}

/// A session's log, with everything that is needed to find or recreate its directory.
pub(crate) struct OpenSessionDirectory {
    /// The session's log.
    pub log: LogAppender<LogFile>,
    /// The most recently known path of the session's directory.
    directory: SessionDirectory,
    directory_handle: File,
    /// The lab's data directory, as the daemon names it.
    data_directory: PathBuf,
    initial_files: Vec<InitialFile>,
}

/// An in-memory copy of one of [`INITIAL_FILE_NAMES`].
struct InitialFile {
    name: &'static str,
    contents: Vec<u8>,
}

impl OpenSessionDirectory {
    /// Opens `directory`, which holds `log`, and reads its initial files into memory.
    pub(crate) fn open(
        log: LogAppender<LogFile>,
        directory: &SessionDirectory,
        data_directory: &Path,
    ) -> Result<Self> {
        let directory_handle =
            File::open(&directory.0).with_context(|| format!("cannot open {directory}"))?;
        let mut initial_files = Vec::new();
        for name in INITIAL_FILE_NAMES {
            let path = directory.file_path(name);
            let contents =
                fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
            initial_files.push(InitialFile { name, contents });
        }
        Ok(Self {
            log,
            directory: directory.clone(),
            directory_handle,
            data_directory: data_directory.to_owned(),
            initial_files,
        })
    }

    /// Writes and syncs the log's pending bytes, and returns the length that is on the disk.
    pub(crate) fn restore_files_and_flush(&mut self) -> Result<u64> {
        // A rename during the first attempt invalidates the path that it is using.
        if self.restore_files().is_err() {
            self.restore_files()?;
        }
        Ok(self.log.flush()?)
    }

    /// Returns the current path of the session's directory, or its last path if it has been deleted.
    pub(crate) fn follow_directory_rename(&mut self) -> SessionDirectory {
        if !is_same_file(&self.directory_handle, &self.directory.0)
            && let Ok(path) = self.read_handle_path()
            && is_same_file(&self.directory_handle, &path)
        {
            tracing::warn!(session = %self.directory, "renamed to {}", path.display());
            self.directory = SessionDirectory(path);
        }
        self.directory.clone()
    }

    /// Locates the directory, recreates it and any file that is missing, and returns its path.
    ///
    /// A move to another file system is a copy and a deletion, so it is treated as a deletion.
    pub(crate) fn restore_files(&mut self) -> Result<SessionDirectory> {
        let directory = self.follow_directory_rename();
        if !is_same_file(&self.directory_handle, &directory.0) {
            create_directory(&directory.0)
                .with_context(|| format!("cannot recreate {directory}"))?;
            self.directory_handle =
                File::open(&directory.0).with_context(|| format!("cannot open {directory}"))?;
            tracing::warn!(session = %directory, "recreated after it was deleted");
        }
        self.rewrite_log_if_unlinked()?;
        for file in &self.initial_files {
            let path = directory.file_path(file.name);
            if !path.exists() {
                write_atomically(&path, &file.contents, 0o444, Durability::Synced)?;
            }
        }
        Ok(directory)
    }

    /// Writes the log again if its path does not name the open file.
    ///
    /// An editor or a sync client can replace or delete the file, and rows would then be appended to
    /// a file with no name.
    fn rewrite_log_if_unlinked(&mut self) -> Result<()> {
        let path = self.directory.file_path(SessionDirectory::EVENTS_FILE);
        if is_same_file(&self.log.storage.0, &path) {
            return Ok(());
        }
        let length = self.log.synced_len();
        let mut contents = vec![0; length as usize];
        self.log.storage.0.read_exact_at(&mut contents, 0)?;
        write_atomically(&path, &contents, 0o644, Durability::Synced)?;
        self.log.storage = LogFile::open_truncate_and_sync(&path, length)?;
        Ok(())
    }

    /// Returns the kernel's path for the open directory.
    ///
    /// The kernel resolves symbolic links, so a path inside the data directory is rewritten to begin
    /// with `data_directory`, like every other session's.
    fn read_handle_path(&self) -> io::Result<PathBuf> {
        let descriptor = self.directory_handle.as_raw_fd();
        let path = fs::read_link(format!("/proc/self/fd/{descriptor}"))?;
        if let Ok(canonical_data) = self.data_directory.canonicalize()
            && let Ok(relative_path) = path.strip_prefix(canonical_data)
        {
            return Ok(self.data_directory.join(relative_path));
        }
        Ok(path)
    }
}

/// Returns whether `path` names the open file or directory `file`.
fn is_same_file(file: &File, path: &Path) -> bool {
    if let Ok(opened) = file.metadata()
        && let Ok(named) = path.metadata()
    {
        return opened.dev() == named.dev() && opened.ino() == named.ino();
    }
    false
}
