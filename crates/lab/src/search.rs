//! Finds session directories, without reading their files.

use crate::layout::NON_SESSION_DIRECTORY_NAMES;
use anyhow::{Context, Result};
use operant_formats::platform::join_entry;
use operant_session::log::SessionDirectory;
use std::path::{MAIN_SEPARATOR, Path, PathBuf};
use std::{fmt, fs};

/// The greatest number of directory levels between a data directory and a session.
pub(crate) const MAX_DEPTH: usize = 3;

/// A file or directory that cannot be read, and so is left out.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct LoadError {
    /// The session directory, record file or other directory.
    pub path: PathBuf,
    /// The error message.
    pub cause: String,
}

impl LoadError {
    pub(crate) fn new(path: &Path, error: &anyhow::Error) -> Self {
        let path_prefix = format!("{}{MAIN_SEPARATOR}", path.display());
        Self {
            path: path.into(),
            cause: format!("{error:#}").replace(&path_prefix, ""),
        }
    }

    /// Returns the last component of the path.
    pub(crate) fn file_name(&self) -> String {
        self.path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .into()
    }
}

impl fmt::Display for LoadError {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} is set aside: {}",
            self.path.display(),
            self.cause
        )
    }
}

/// The result of [`search_sessions`].
#[derive(Debug, Default)]
pub struct SessionSearch {
    /// The session directories, in the order of their paths.
    pub sessions: Vec<SessionDirectory>,
    /// The directories that could not be listed.
    pub errors: Vec<LoadError>,
}

impl SessionSearch {
    fn visit_path(&mut self, path: PathBuf, remaining_depth: usize) {
        if is_session(&path) {
            self.sessions.push(SessionDirectory(path));
            return;
        }
        if remaining_depth == 0 {
            return;
        }
        match list_subdirectories(&path) {
            Ok(children) => {
                for child in children {
                    self.visit_path(child, remaining_depth - 1);
                }
            }
            Err(error) => self.errors.push(LoadError::new(&path, &error)),
        }
    }
}

/// Finds every session in `path`, which is a data, subject or session directory.
pub fn search_sessions(path: &Path) -> SessionSearch {
    let mut search = SessionSearch::default();
    search.visit_path(path.into(), MAX_DEPTH);
    search
}

/// Returns every session that can be reached from `path`. Fails only if `path` is unreadable.
pub fn find_sessions(path: &Path) -> Result<Vec<SessionDirectory>> {
    read_entries(path)?;
    Ok(search_sessions(path).sessions)
}

/// Returns whether `path` is a session, which includes a sealed one that has lost its header.
pub(crate) fn is_session(path: &Path) -> bool {
    path.join(SessionDirectory::HEADER_FILE).exists()
        || path.join(SessionDirectory::EVENTS_FILE).exists()
            && path.join(SessionDirectory::CHECKSUMS_FILE).exists()
}

/// Returns the entries of `directory`, except those that are hidden or reserved.
fn read_entries(directory: &Path) -> Result<Vec<fs::DirEntry>> {
    let mut entries: Vec<_> = fs::read_dir(directory)
        .and_then(Iterator::collect)
        .with_context(|| format!("cannot read {}", directory.display()))?;
    entries.retain(|entry: &fs::DirEntry| {
        let name = entry.file_name();
        !name.as_encoded_bytes().starts_with(b".")
            && !NON_SESSION_DIRECTORY_NAMES
                .iter()
                .any(|reserved| name == *reserved)
    });
    Ok(entries)
}

/// Returns the paths in `directory`, except those that are hidden or reserved.
pub fn list_visible_entries(directory: &Path) -> Result<Vec<PathBuf>> {
    let entries = read_entries(directory)?;
    Ok(entries
        .iter()
        .map(|entry| join_entry(directory, &entry.file_name()))
        .collect())
}

/// Returns the subdirectories of `directory`, sorted by name.
///
/// Links are included, because a subject's directory may be on another disk.
pub(crate) fn list_subdirectories(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut names = Vec::new();
    for entry in read_entries(directory)? {
        if let Ok(file_type) = entry.file_type()
            && (file_type.is_dir() || file_type.is_symlink() && !entry.path().is_file())
        {
            names.push(entry.file_name());
        }
    }
    names.sort();
    Ok(names
        .iter()
        .map(|name| join_entry(directory, name))
        .collect())
}
