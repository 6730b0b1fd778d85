//! A listing of the data directory or of the backup, which have the same structure.

use super::monitor::Monitor;
use anyhow::Result;
use operant_lab::{list_visible_entries, search_sessions};
use operant_session::log::SessionDirectory;
use std::path::{Path, PathBuf};

/// The top-level directories and sealed sessions under one root.
#[derive(Default)]
pub(super) struct Inventory {
    /// The top-level directories, in the order of their paths.
    pub directories: Vec<TopLevelDirectory>,
    /// A message for each directory that could not be read.
    pub errors: Vec<String>,
}

/// A directory directly under the root, which is usually a subject's.
pub(super) struct TopLevelDirectory {
    pub path: PathBuf,
    /// The sealed sessions in the directory.
    pub sessions: Vec<SessionDirectory>,
}

impl Inventory {
    /// Lists `root`; fails if `root` itself cannot be read.
    ///
    /// Each top-level directory is searched separately, so that a large backup on a slow share does
    /// not exceed the watchdog's timeout.
    pub(super) fn scan(root: &Path, monitor: &Monitor) -> Result<Self> {
        let mut inventory = Self::default();
        for path in list_directories(root)? {
            let search = search_sessions(&path);
            for error in &search.errors {
                inventory.errors.push(error.to_string());
            }
            let mut sessions = Vec::new();
            for session in search.sessions {
                if session.is_sealed() {
                    sessions.push(session);
                }
                monitor.record_progress();
            }
            inventory
                .directories
                .push(TopLevelDirectory { path, sessions });
            monitor.record_progress();
        }
        Ok(inventory)
    }

    /// Returns every sealed session.
    pub(super) fn iter_sessions(&self) -> impl Iterator<Item = &SessionDirectory> {
        self.directories
            .iter()
            .flat_map(|directory| &directory.sessions)
    }

    /// Returns the paths of the top-level directories.
    pub(super) fn list_top_level_paths(&self) -> Vec<PathBuf> {
        self.directories
            .iter()
            .map(|directory| directory.path.clone())
            .collect()
    }
}

/// Returns the sorted subdirectories of `root`.
///
/// A broken symbolic link is included, since it can be a subject's directory on an unmounted disk.
pub(super) fn list_directories(root: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = list_visible_entries(root)?;
    paths.retain(|path| path.is_dir() || (path.is_symlink() && !path.exists()));
    paths.sort();
    Ok(paths)
}

/// Returns the JSON Lines files directly in `directory`.
pub(super) fn list_record_files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut paths = list_visible_entries(directory)?;
    paths.retain(|path| path.extension() == Some("jsonl".as_ref()) && path.is_file());
    Ok(paths)
}
