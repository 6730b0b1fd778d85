//! Groups the daemon's handles to the data directory: the store, the logbook and the backup.

use crate::backup::Backup;
use crate::logbook::Logbook;
use anyhow::Result;
use operant_lab::{LabPaths, LabStore, Rack};
use std::sync::Arc;
use tokio::sync::watch;

/// The daemon's shared access to the data directory.
pub(crate) struct Archive {
    pub lab: LabPaths,
    pub store: Arc<LabStore>,
    pub logbook: Logbook,
    /// The backup; `None` if the rack file configures none.
    pub backup: Option<Backup>,
    /// An error message for each item that the latest load of the data directory had to skip.
    pub load_errors: watch::Sender<Vec<String>>,
}

impl Archive {
    /// Opens the store and the logbook of `lab`, and starts any backup that `rack` configures.
    ///
    /// Fails if the logbook cannot be read, or a thread cannot be spawned.
    pub(crate) fn open_and_start_backup(lab: LabPaths, rack: Arc<Rack>) -> Result<Self> {
        std::fs::remove_file(lab.backup_error_path()).ok();
        let store = Arc::new(LabStore::with_rack(lab.clone(), rack.clone()));
        let backup = match &rack.backup_directory {
            Some(directory) => Some(Backup::spawn(store.clone(), directory)?),
            None => None,
        };
        Ok(Self {
            logbook: Logbook::load(&lab)?,
            backup,
            lab,
            store,
            load_errors: watch::Sender::default(),
        })
    }

    /// Tells the backup that a session or a record has been added to the data directory.
    pub(crate) fn request_backup_pass(&self) {
        if let Some(backup) = &self.backup {
            backup.request_pass();
        }
    }
}
