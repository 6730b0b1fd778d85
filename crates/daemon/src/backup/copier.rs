//! The copier's thread: when a pass runs, and the order of its steps.

use super::divergence::{self, MissingSubjects};
use super::drive::Drive;
use super::inventory::{Inventory, list_directories, list_record_files};
use super::layout::Layout;
use super::monitor::Monitor;
use super::{remedy, separation};
use anyhow::{Context, Result, anyhow, bail};
use chrono::{DateTime, FixedOffset};
use crossbeam_channel::{Receiver, RecvTimeoutError};
use operant_api::BackupError;
use operant_formats::durable::{Durability, write_atomically};
use operant_formats::platform::FileIdentity;
use operant_lab::{LabPaths, LabStore};
use operant_session::log::{SessionDirectory, current_local_time};
use serde::{Deserialize, Serialize};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

/// The name of the private file in the data directory that holds the [`SavedState`].
const STATE_FILE_NAME: &str = "second-copy.json";
const MAX_PASS_INTERVAL: Duration = Duration::from_secs(300);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The margin by which a file's modification time can lag the system clock.
const FILE_TIME_RESOLUTION: Duration = Duration::from_millis(10);

/// What must be known about the backup after a restart, even if its drive is not mounted.
#[derive(Serialize, Deserialize)]
struct SavedState {
    #[serde(rename = "folder")]
    directory: PathBuf,
    #[serde(rename = "complete")]
    completed_at: Option<DateTime<FixedOffset>>,
}

/// The conditions that are polled between passes. A change in any of them starts a pass.
#[derive(PartialEq)]
struct PolledState {
    is_mounted: bool,
    is_writable: bool,
    /// This changes when the data directory is replaced.
    data_directory_identity: Option<FileIdentity>,
}

/// Copies the data directory to the backup, one pass at a time.
pub(super) struct Copier {
    store: Arc<LabStore>,
    drive: Drive,
    monitor: Arc<Monitor>,
    /// Whether the backup's directory has ever been given its marker file.
    was_marker_written: bool,
    /// Whether the latest pass left any subject listed in the lab's divergence file.
    has_subjects_in_divergence_file: bool,
}

impl Copier {
    /// Creates a copier for the backup in `directory`, without accessing that directory.
    pub(super) fn new(store: Arc<LabStore>, directory: PathBuf, monitor: Arc<Monitor>) -> Self {
        let saved_state = read_saved_state(store.lab(), &directory);
        if let Some(state) = &saved_state {
            monitor.lock_status().last_complete_at = state.completed_at;
        }
        Self {
            store,
            drive: Drive::new(directory, Arc::clone(&monitor)),
            monitor,
            was_marker_written: saved_state.is_some(),
            has_subjects_in_divergence_file: false,
        }
    }

    /// Runs passes until the sender of `pass_requests` is dropped.
    pub(super) fn run(mut self, pass_requests: &Receiver<()>) {
        rustix::process::setpriority_process(None, 19).ok();
        loop {
            let state_before_pass = self.poll_state();
            let deadline = Instant::now() + MAX_PASS_INTERVAL;
            let failure = match self.run_pass() {
                Ok(()) => None,
                Err(error) => Some(self.classify_error(&error)),
            };
            self.monitor.set_pass_failure(failure);

            while Instant::now() < deadline {
                match pass_requests.recv_timeout(POLL_INTERVAL) {
                    Ok(()) => break,
                    Err(RecvTimeoutError::Disconnected) => return,
                    Err(RecvTimeoutError::Timeout) => {}
                }
                if self.poll_state() != state_before_pass || self.was_divergence_file_removed() {
                    break;
                }
            }
        }
    }

    fn poll_state(&self) -> PolledState {
        let lab = self.store.lab();
        let is_mounted = if self.was_marker_written {
            self.drive.has_marker()
        } else {
            self.drive.directory().exists()
        };
        let state = PolledState {
            is_mounted,
            is_writable: self.drive.is_writable(),
            data_directory_identity: FileIdentity::read(&lab.data),
        };
        self.monitor.record_progress();
        state
    }

    /// Returns whether the divergence file has been removed, as `operant import` does on success.
    fn was_divergence_file_removed(&self) -> bool {
        self.has_subjects_in_divergence_file && !self.store.lab().backup_divergence_path().exists()
    }

    fn classify_error(&self, error: &anyhow::Error) -> BackupError {
        let cause = format!("{error:#}");
        if let Some(io_error) = error.downcast_ref::<std::io::Error>()
            && let Some(remedy) =
                remedy::suggest_access_error_remedy(self.drive.directory(), io_error.kind())
        {
            return BackupError::AccessDenied { cause, remedy };
        }
        match error.downcast_ref::<BackupError>() {
            Some(failure) => failure.clone(),
            None => BackupError::Io { cause },
        }
    }

    /// Copies whatever the backup lacks, and lists the subjects of which it has more than the data.
    ///
    /// A file that cannot be copied does not stop the others. The first error is returned at the end.
    fn run_pass(&mut self) -> Result<()> {
        let started_at = current_local_time();
        self.has_subjects_in_divergence_file = false;
        let lab = self.store.lab().clone();
        let data = Inventory::scan(&lab.data, &self.monitor)?;
        if let Err(error) = self.validate_directory_and_init_marker() {
            self.publish_pending_session_estimate(&data);
            return Err(error);
        }

        let mut errors = Vec::new();
        for message in &data.errors {
            errors.push(anyhow!("{message}"));
        }
        let backup_directories = list_directories(self.drive.directory())?;
        let layout = Layout::new(
            &lab.data,
            self.drive.directory(),
            &data.list_top_level_paths(),
            &backup_directories,
        );
        separation::separate_case_colliding_directories(
            &lab,
            &layout,
            &backup_directories,
            &self.monitor,
        )?;

        if let Err(error) = self.publish_subjects_with_lost_data(&data, &layout) {
            errors.push(error);
        }
        errors.extend(self.copy_sessions(&data, &layout));
        if let Err(error) = self.copy_record_files(&data, &layout) {
            errors.push(error);
        }

        match errors.into_iter().next() {
            Some(error) => Err(error),
            None => self.save_state(Some(started_at)),
        }
    }

    /// Checks that the backup's directory can be used, and gives it a marker file on first use.
    ///
    /// The directory is never created, because its absence can mean that a drive is not mounted.
    fn validate_directory_and_init_marker(&mut self) -> Result<()> {
        let directory = self.drive.directory().to_owned();
        let backup = match directory.canonicalize() {
            Ok(path) => path,
            Err(error) => {
                let cause = error.to_string();
                return Err(error).context(BackupError::DirectoryNotFound { directory, cause });
            }
        };
        let data = self.store.lab().data.canonicalize()?;
        if backup.starts_with(&data) || data.starts_with(&backup) {
            bail!(BackupError::OverlapsData { directory });
        }
        if !self.was_marker_written {
            self.drive.write_marker()?;
            self.save_state(None)?;
            self.was_marker_written = true;
        }
        self.drive.ensure_mounted()?;
        let is_same_disk = backup.metadata()?.dev() == data.metadata()?.dev();
        self.monitor.lock_status().is_on_same_file_system = is_same_disk;
        Ok(())
    }

    /// Counts the sessions that were sealed after the latest complete pass as waiting.
    fn publish_pending_session_estimate(&self, data: &Inventory) {
        let completed_at = self.monitor.lock_status().last_complete_at;
        let cutoff = match completed_at {
            Some(time) => SystemTime::from(time) - FILE_TIME_RESOLUTION,
            None => SystemTime::UNIX_EPOCH,
        };
        let mut waiting_count = 0;
        for session in data.iter_sessions() {
            if let Ok(metadata) = session
                .file_path(SessionDirectory::CHECKSUMS_FILE)
                .metadata()
                && let Ok(sealed_at) = metadata.modified()
                && sealed_at > cutoff
            {
                waiting_count += 1;
            }
            self.monitor.record_progress();
        }
        self.monitor.lock_status().pending_session_count = waiting_count;
    }

    /// Publishes the subjects that have lost data, in the status and in the lab's divergence file.
    fn publish_subjects_with_lost_data(&mut self, data: &Inventory, layout: &Layout) -> Result<()> {
        let path = self.store.lab().backup_divergence_path();
        let previous_subjects: MissingSubjects = match fs::read(&path) {
            Ok(bytes) => serde_json::from_slice(&bytes).unwrap_or_default(),
            Err(_) => MissingSubjects::new(),
        };
        let backup = Inventory::scan(self.drive.directory(), &self.monitor)?;
        let subjects = divergence::find_subjects_with_lost_data(
            &self.store,
            data,
            &backup,
            layout,
            &self.monitor,
        );

        // An unchanged list is not written, so that its removal by a concurrent import is not undone.
        let mut result: Result<()> = Ok(());
        if subjects != previous_subjects {
            result = write_atomically(
                &path,
                &serde_json::to_vec(&subjects)?,
                0o644,
                Durability::Unsynced,
            );
        }
        self.has_subjects_in_divergence_file = result.is_ok() && !subjects.is_empty();
        self.monitor.lock_status().missing_subjects = subjects.into_keys().collect();
        result
    }

    /// Copies the sessions that the backup lacks, and returns an error for each that fails.
    fn copy_sessions(&self, data: &Inventory, layout: &Layout) -> Vec<anyhow::Error> {
        let mut waiting_sessions = Vec::new();
        for session in data.iter_sessions() {
            let copy = SessionDirectory(layout.get_backup_path(&session.0));
            if !self.drive.has_up_to_date_copy(session, &copy) {
                waiting_sessions.push((session, copy));
            }
        }
        self.monitor.lock_status().pending_session_count = waiting_sessions.len();

        let mut errors = Vec::new();
        for (session, copy) in waiting_sessions {
            match self.drive.copy_session(session, &copy) {
                Ok(()) => self.monitor.lock_status().pending_session_count -= 1,
                Err(error) => errors.push(error),
            }
        }
        errors
    }

    /// Copies the rack's and every subject's record files, and then returns the first error.
    fn copy_record_files(&self, data: &Inventory, layout: &Layout) -> Result<()> {
        let mut paths = list_record_files(&self.store.lab().data)?;
        for directory in &data.directories {
            // An unreadable directory is already among the inventory's errors.
            paths.extend(list_record_files(&directory.path).unwrap_or_default());
            self.monitor.record_progress();
        }

        let mut first_error = None;
        for path in paths {
            let copy = layout.get_backup_path(&path);
            if let Err(error) = self.drive.merge_records_into_copy(&path, &copy) {
                first_error.get_or_insert(error);
            }
        }
        match first_error {
            Some(error) => Err(error),
            None => separation::remove_case_colliding_subject_records(
                &self.drive,
                layout,
                &data.list_top_level_paths(),
            ),
        }
    }

    fn save_state(&self, completed_at: Option<DateTime<FixedOffset>>) -> Result<()> {
        let state = SavedState {
            directory: self.drive.directory().to_owned(),
            completed_at,
        };
        let path = self.store.lab().private_file_path(STATE_FILE_NAME);
        write_atomically(
            &path,
            &serde_json::to_vec(&state)?,
            0o644,
            Durability::Synced,
        )?;
        self.monitor.lock_status().last_complete_at = completed_at;
        Ok(())
    }
}

/// Returns the saved state of the backup in `directory`, or `None` if `lab` has never used it.
fn read_saved_state(lab: &LabPaths, directory: &Path) -> Option<SavedState> {
    let bytes = fs::read(lab.private_file_path(STATE_FILE_NAME)).ok()?;
    let state: SavedState = serde_json::from_slice(&bytes).ok()?;
    if state.directory != directory {
        return None;
    }
    Some(state)
}
