//! Keeps a verified backup of each sealed session and each record file.
//!
//! Nothing is deleted from the backup, so damage to the data directory cannot spread to it.
//!
//! Only the copier's thread may access the backup's directory. An operation on a network share can
//! block indefinitely, and the other threads must remain able to report that.

mod copier;
mod divergence;
mod drive;
mod inventory;
mod layout;
mod monitor;
mod record_lines;
mod remedy;
mod separation;

use anyhow::Result;
use copier::Copier;
use crossbeam_channel::Sender;
use monitor::Monitor;
use operant_api::BackupStatus;
use operant_lab::LabStore;
use operant_session::log::current_local_time;
use std::path::Path;
use std::sync::Arc;
use std::thread;

/// A handle to the backup's threads, which exit when it is dropped.
pub(crate) struct Backup {
    pass_requests: Sender<()>,
    monitor: Arc<Monitor>,
}

impl Backup {
    /// Starts backing up the data of `store` to `directory`; fails if a thread cannot be spawned.
    pub(crate) fn spawn(store: Arc<LabStore>, directory: &Path) -> Result<Self> {
        let directory = std::path::absolute(directory)?;
        let error_path = store.lab().backup_error_path();
        let monitor = Arc::new(Monitor::new(directory.clone(), error_path));

        let copier = Copier::new(store, directory, Arc::clone(&monitor));
        let (pass_requests, request_receiver) = crossbeam_channel::bounded(1);
        thread::Builder::new()
            .name("second copy".into())
            .spawn(move || copier.run(&request_receiver))?;

        let watched_monitor = Arc::downgrade(&monitor);
        thread::Builder::new()
            .name("copy watchdog".into())
            .spawn(move || monitor::run_watchdog(&watched_monitor))?;

        Ok(Self {
            pass_requests,
            monitor,
        })
    }

    /// Requests a pass, because there may be something new to copy.
    pub(crate) fn request_pass(&self) {
        // A full channel means that a pass has already been requested.
        self.pass_requests.try_send(()).ok();
    }

    /// Returns the backup's status, without any file operation.
    pub(crate) fn get_status(&self) -> BackupStatus {
        let mut status = self.monitor.lock_status().clone();
        if let Some(completed_at) = status.last_complete_at {
            status.age_s = Some((current_local_time() - completed_at).num_seconds());
        }
        status
    }
}
