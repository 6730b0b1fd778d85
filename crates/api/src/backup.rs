//! The status of the backup, which the manual calls the second copy.

use chrono::{DateTime, FixedOffset};
use operant_lab::BACKUP_MARKER_FILE_NAME;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};
use std::path::PathBuf;

/// The status of the backup of the data directory.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct BackupStatus {
    /// The backup's directory, from `storage.second_copy` in the rack file.
    #[serde(rename = "folder")]
    pub directory: PathBuf,
    /// The start time of the latest pass that left nothing uncopied.
    #[serde(rename = "complete")]
    pub last_complete_at: Option<DateTime<FixedOffset>>,
    /// The number of seconds since `last_complete_at`; `None` if that is `None`.
    pub age_s: Option<i64>,
    /// The number of sealed sessions that have not been copied.
    #[serde(rename = "waiting")]
    pub pending_session_count: usize,
    /// Whether the backup is on the same file system as the data directory.
    #[serde(rename = "same_disk")]
    pub is_on_same_file_system: bool,
    /// The subjects that have sessions or records in the backup that the data directory lacks.
    #[serde(default)]
    pub missing_subjects: Vec<SubjectId>,
    /// The reason that the backup is failing, if it is. Set it with [`BackupStatus::set_failure`].
    pub failure: Option<BackupError>,
    /// The message of `failure`, for display.
    pub error: Option<String>,
    /// The remedy in `failure`, if that is [`BackupError::AccessDenied`].
    pub remedy: Option<String>,
}

impl BackupStatus {
    /// Sets `failure`, and the fields `error` and `remedy` that are derived from it.
    pub fn set_failure(&mut self, failure: Option<BackupError>) {
        self.error = failure.as_ref().map(BackupError::to_string);
        self.remedy = match &failure {
            Some(BackupError::AccessDenied { remedy, .. }) => Some(remedy.clone()),
            _ => None,
        };
        self.failure = failure;
    }
}

/// A reason that the backup is failing.
///
/// A path that was read from a directory is a `String`, because a `PathBuf` that is not UTF-8
/// cannot be serialised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum BackupError {
    /// The backup's directory cannot be resolved.
    #[error("cannot find {directory}: {cause}; mount its drive, or create the directory")]
    DirectoryNotFound {
        /// The backup's directory.
        directory: PathBuf,
        /// The operating system's error message.
        cause: String,
    },
    /// The backup's directory lacks its marker file, as an empty mount point does.
    #[error(
        "the drive at {directory} seems not to be mounted. If it is a new drive, create an empty file named {marker} there",
        marker = BACKUP_MARKER_FILE_NAME
    )]
    NotMounted {
        /// The backup's directory.
        directory: PathBuf,
    },
    /// One of the backup's directory and the data directory contains the other.
    #[error("{directory} must neither contain the data directory nor be inside it")]
    OverlapsData {
        /// The backup's directory.
        directory: PathBuf,
    },
    /// A file operation has not returned, as on a network share that has hung.
    #[error("copying to {directory} has made no progress for at least {timeout_s} s")]
    Timeout {
        /// The backup's directory.
        directory: PathBuf,
        /// The timeout, in seconds.
        timeout_s: u32,
    },
    /// Permissions or the service's sandbox keep the daemon from writing in the backup.
    #[error("{cause}. To mend it: {remedy}")]
    AccessDenied {
        /// The message of the operation that failed.
        cause: String,
        /// The command or instruction that grants access.
        remedy: String,
    },
    /// A session's file is damaged or does not have its recorded checksum.
    #[error("{file_name} in {session} does not match the session's checksums, and was not copied")]
    ChecksumMismatch {
        /// The session's directory.
        session: String,
        /// The name of the file.
        file_name: String,
    },
    /// A session's recorded checksum differs from that of its intact copy.
    #[error("{file_name} in {session} has changed since it was copied; the copy is kept")]
    SessionChanged {
        /// The session's directory.
        session: String,
        /// The name of the file.
        file_name: String,
    },
    /// Any other file operation failed.
    #[error("{cause}")]
    Io {
        /// The message of the operation that failed.
        cause: String,
    },
}
