//! Checks the disk that holds the data directory, and the backup.

use super::{Problem, RESTART_INSTRUCTION};
use crate::rack::status::{format_import_command, format_missing_subjects};
use operant_api::{BackupError, RackStatus};
use operant_daemon::disk::get_free_megabytes;
use operant_lab::rack::Rack;
use std::path::Path;

/// The least free space that passes, which is about a month of data from a full rack.
const MIN_FREE_MEGABYTES: u64 = 2000;
const CHECK_DRIVE_INSTRUCTION: &str = "check that its drive is connected, working and not full";

/// Returns a problem if the free space for `data_directory` is low, or cannot be read.
pub(super) fn check_free_space(data_directory: &Path) -> Option<Problem> {
    let quoted_path = shell_words::quote(data_directory.to_str()?);
    match get_free_megabytes(data_directory) {
        Ok(MIN_FREE_MEGABYTES..) => None,
        Ok(free_megabytes) => Some(Problem::new(
            format!("{quoted_path} has only {free_megabytes} MB free"),
            format!("sudo du -xhd 2 \"$(stat -c %m {quoted_path})\" | sort -h | tail"),
        )),
        Err(error) => Some(Problem::new(
            format!("{error:#}"),
            format!("ls -ld {quoted_path}"),
        )),
    }
}

/// Returns the problems with the backup, from `status` alone: its directory may be a hung share.
pub(super) fn check_backup(status: &RackStatus, rack: &Rack) -> Vec<Problem> {
    let configure_backup = format!(
        "under [storage] in {}, set second_copy to a folder on another drive; {RESTART_INSTRUCTION}",
        rack.path.display()
    );
    let Some(backup) = &status.backup else {
        return vec![Problem::new("there is none", configure_backup)];
    };

    let mut problems = Vec::new();
    if let Some(failure) = &backup.failure {
        problems.push(diagnose_backup_failure(
            failure,
            &backup.directory,
            &configure_backup,
        ));
    } else if let Some(error) = &backup.error {
        // A running daemon of an earlier release sends only the message.
        problems.push(Problem::new(error, CHECK_DRIVE_INSTRUCTION));
    } else if backup.is_on_same_file_system {
        let cause = "it is on the same disk as the data";
        problems.push(Problem::new(cause, configure_backup));
    }
    if !backup.missing_subjects.is_empty() {
        problems.push(Problem::new(
            format_missing_subjects(backup),
            format_import_command(backup, &status.lab.data),
        ));
    }
    problems
}

/// Returns the cause and remedy of `failure`, which occurred in the backup at `directory`.
///
/// `configure_backup` is the instruction for choosing another directory.
fn diagnose_backup_failure(
    failure: &BackupError,
    directory: &Path,
    configure_backup: &str,
) -> Problem {
    match failure {
        BackupError::AccessDenied { remedy, .. } => {
            let cause = format!("the daemon cannot write in {}", directory.display());
            Problem::new(cause, remedy)
        }
        BackupError::DirectoryNotFound { .. } | BackupError::NotMounted { .. } => {
            Problem::new(failure, "sudo mount --all")
        }
        BackupError::OverlapsData { .. } => Problem::new(failure, configure_backup),
        BackupError::Timeout { .. } => Problem::new(
            failure,
            "check the connection to its drive or server; copying resumes when that responds",
        ),
        BackupError::ChecksumMismatch { .. } | BackupError::SessionChanged { .. } => Problem::new(
            failure,
            "operant verify, and then put back from the copy whatever is damaged",
        ),
        BackupError::Io { .. } => Problem::new(failure, CHECK_DRIVE_INSTRUCTION),
    }
}
