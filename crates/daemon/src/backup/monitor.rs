//! The state that the copier shares with the daemon, and the watchdog that detects a blocked copier.

use operant_api::{BackupError, BackupStatus};
use operant_formats::durable::{Durability, write_atomically};
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError, Weak};
use std::time::Duration;
use std::{fs, thread};

/// The number of seconds without progress after which the backup is reported as failing.
const PROGRESS_TIMEOUT_S: u32 = 10;

/// The backup's status and the copier's heartbeat.
pub(super) struct Monitor {
    /// The published status. This lock is never held during a file operation.
    status: Mutex<BackupStatus>,
    /// The current failures. This lock also serialises writes to `error_path`.
    failures: Mutex<Failures>,
    /// Whether the copier has completed an operation since the watchdog's previous check.
    has_progressed: AtomicBool,
    /// The file from which `today` and `review` read the failure without asking the daemon.
    error_path: PathBuf,
}

#[derive(Default)]
struct Failures {
    /// The watchdog's failure, which takes precedence.
    timeout: Option<BackupError>,
    /// The failure of the latest pass that ended.
    latest_pass: Option<BackupError>,
}

impl Monitor {
    /// Creates the monitor of the backup in `directory`, which writes failures to `error_path`.
    pub(super) fn new(directory: PathBuf, error_path: PathBuf) -> Self {
        let status = BackupStatus {
            directory,
            ..BackupStatus::default()
        };
        Self {
            status: Mutex::new(status),
            failures: Mutex::default(),
            has_progressed: AtomicBool::new(false),
            error_path,
        }
    }

    /// Locks the status. The guard must be dropped before any file operation.
    pub(super) fn lock_status(&self) -> MutexGuard<'_, BackupStatus> {
        self.status.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Tells the watchdog that the copier is not blocked.
    pub(super) fn record_progress(&self) {
        self.has_progressed.store(true, Ordering::Relaxed);
    }

    /// Publishes the result of a pass, where `None` is success.
    pub(super) fn set_pass_failure(&self, failure: Option<BackupError>) {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.latest_pass = failure;
        self.publish_failure(&failures);
    }

    fn set_timeout_failure(&self, failure: Option<BackupError>) {
        let mut failures = self.failures.lock().unwrap_or_else(PoisonError::into_inner);
        failures.timeout = failure;
        self.publish_failure(&failures);
    }

    fn publish_failure(&self, failures: &Failures) {
        let failure = failures.timeout.as_ref().or(failures.latest_pass.as_ref());
        let previous_failure = self.lock_status().failure.clone();
        // If the data directory cannot be written, the status still reports the failure.
        match failure {
            Some(failure) => {
                if previous_failure.as_ref() != Some(failure) {
                    tracing::error!("second copy: {failure}");
                }
                let message = failure.to_string();
                write_atomically(
                    &self.error_path,
                    message.as_bytes(),
                    0o644,
                    Durability::Unsynced,
                )
                .ok();
            }
            None => {
                fs::remove_file(&self.error_path).ok();
            }
        }
        self.lock_status().set_failure(failure.cloned());
    }
}

/// Reports a timeout for as long as the copier makes no progress. Returns once `monitor` is dropped.
///
/// It counts its own checks instead of reading a clock, so that the time for which the whole process
/// was stopped is not attributed to the backup.
pub(super) fn run_watchdog(monitor: &Weak<Monitor>) {
    let mut blocked_s: u32 = 0;
    loop {
        thread::sleep(Duration::from_secs(1));
        let Some(monitor) = monitor.upgrade() else {
            return;
        };
        if monitor.has_progressed.swap(false, Ordering::Relaxed) {
            if blocked_s >= PROGRESS_TIMEOUT_S {
                monitor.set_timeout_failure(None);
            }
            blocked_s = 0;
            continue;
        }
        blocked_s += 1;
        if blocked_s == PROGRESS_TIMEOUT_S {
            let directory = monitor.lock_status().directory.clone();
            monitor.set_timeout_failure(Some(BackupError::Timeout {
                directory,
                timeout_s: PROGRESS_TIMEOUT_S,
            }));
        }
    }
}
