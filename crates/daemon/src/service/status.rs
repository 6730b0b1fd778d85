//! Assembles the rack's status, and owns the parts of it that belong to no chamber.

use super::ChamberSet;
use crate::archive::Archive;
use operant_api::RackStatus;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::watch;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

/// This is short enough for an edit to appear on every screen within a second.
const REVISION_POLL_INTERVAL: Duration = Duration::from_millis(200);

/// The source of the [`RackStatus`].
pub(crate) struct StatusReporter {
    chambers: Arc<ChamberSet>,
    archive: Arc<Archive>,
    lab_files_revision: watch::Sender<u32>,
    sleep_inhibitor_error: watch::Sender<Option<String>>,
}

impl StatusReporter {
    /// Creates a reporter whose revision is zero until [`Self::poll_revision_and_trigger_backup`] runs.
    pub(super) fn new(chambers: Arc<ChamberSet>, archive: Arc<Archive>) -> Self {
        Self {
            chambers,
            archive,
            lab_files_revision: watch::Sender::new(0),
            sleep_inhibitor_error: watch::Sender::new(None),
        }
    }

    /// Returns the current status, without any file operation.
    pub(crate) async fn get_rack_status(&self) -> RackStatus {
        let mut chambers = self.chambers.collect_statuses().await;
        let logbook = &self.archive.logbook;
        for status in &mut chambers {
            status.last_box_check = logbook.get_last_box_check(&status.chamber);
            status.reminders = logbook.list_reminders(&status.chamber);
        }
        RackStatus {
            revision: *self.lab_files_revision.borrow(),
            lab: self.archive.lab.clone(),
            backup: self
                .archive
                .backup
                .as_ref()
                .map(|backup| backup.get_status()),
            sleep_inhibitor_error: self.sleep_inhibitor_error.borrow().clone(),
            load_errors: self.archive.load_errors.borrow().clone(),
            has_realtime_priority: chambers.iter().all(|status| status.has_realtime_priority),
            chambers,
        }
    }

    /// Publishes the reason that sleep cannot be inhibited, or `None` if it can.
    pub(crate) fn set_sleep_inhibitor_error(&self, error: Option<String>) {
        self.sleep_inhibitor_error.send_replace(error);
    }

    /// Polls the lab's files, whichever program changes them, to update `revision`. Never returns.
    pub(crate) async fn poll_revision_and_trigger_backup(&self) {
        loop {
            let store = self.archive.store.clone();
            if let Ok(full_revision) = spawn_blocking(move || store.compute_revision()).await {
                // A JavaScript number cannot represent all 64 bits.
                let revision = full_revision as u32;
                if self.lab_files_revision.send_replace(revision) != revision {
                    self.archive.request_backup_pass();
                }
            }
            sleep(REVISION_POLL_INTERVAL).await;
        }
    }
}
