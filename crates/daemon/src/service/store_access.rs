//! Runs jobs on the lab's store, off the async runtime and with the chambers' current activity.
//!
//! Jobs that may append records run one at a time, so that each is validated against the records
//! of all the previous ones.

use super::ChamberSet;
use crate::archive::Archive;
use crate::cancellation;
use crate::thread_pools::QUERY_POOL;
use anyhow::Result;
use operant_lab::commands::{KeyLine, KeyRequest, RecordLine, SubjectFormOptions};
use operant_lab::today::DailySchedule;
use operant_lab::{LabSnapshot, LabStore, RackActivity, SessionVerificationScope};
use operant_protocol::Setting;
use operant_session::log::{SubjectId, current_local_time};
use std::sync::Arc;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

/// The asynchronous interface to the [`LabStore`].
pub(super) struct StoreAccess {
    chambers: Arc<ChamberSet>,
    archive: Arc<Archive>,
    /// Held while a command or a start is validated against the records.
    write_lock: Mutex<()>,
}

impl StoreAccess {
    /// Creates an interface to the store of `archive`.
    pub(super) fn new(chambers: Arc<ChamberSet>, archive: Arc<Archive>) -> Self {
        Self {
            chambers,
            archive,
            write_lock: Mutex::default(),
        }
    }

    /// Runs `job`, which may append records, after any other such job.
    ///
    /// Fails without running it if the client has disconnected in the meantime.
    pub(super) async fn run_exclusively<T: Send + 'static>(
        &self,
        job: impl FnOnce(&LabStore, RackActivity) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let _write_guard = self.write_lock.lock().await;
        let activity = self.chambers.collect_activity().await;
        cancellation::ensure_client_connected()?;
        let store = self.archive.store.clone();
        let result = spawn_blocking(move || job(&store, activity)).await?;
        self.archive.request_backup_pass();
        result
    }

    /// Runs `query` on a snapshot of the lab. It takes no lock, so it cannot delay a start.
    pub(super) async fn query_snapshot<T: Send + 'static>(
        &self,
        query: impl FnOnce(&LabSnapshot) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let activity = self.chambers.collect_activity().await;
        let store = self.archive.store.clone();
        spawn_blocking(move || {
            QUERY_POOL.run(move || {
                let snapshot = store.read_snapshot(SessionVerificationScope::InRotation);
                query(&snapshot.with_activity(activity))
            })
        })
        .await?
    }

    /// Returns the schedule for the current date.
    pub(super) async fn compute_current_daily_schedule(&self) -> Result<DailySchedule> {
        self.query_snapshot(|snapshot| {
            Ok(snapshot.compute_daily_schedule(current_local_time().date_naive()))
        })
        .await
    }

    /// Returns the sessions of `subject` and the phases of `study`.
    pub(super) async fn list_subject_form_options(
        &self,
        subject: SubjectId,
        study: String,
    ) -> Result<SubjectFormOptions> {
        self.query_snapshot(move |snapshot| Ok(snapshot.list_form_options(&subject, &study)))
            .await
    }

    /// Returns the values that the next session of `subject` would carry over.
    pub(super) async fn list_carried_values(&self, subject: SubjectId) -> Result<Vec<Setting>> {
        self.query_snapshot(move |snapshot| snapshot.list_carried_values(&subject))
            .await
    }

    /// Returns a line for each record of `subject`.
    pub(super) async fn list_record_lines(&self, subject: SubjectId) -> Result<Vec<RecordLine>> {
        self.query_snapshot(move |snapshot| snapshot.list_record_lines(&subject))
            .await
    }

    /// Returns a blind study's key, and records that it was revealed.
    pub(super) async fn reveal_blinding_key(&self, request: KeyRequest) -> Result<Vec<KeyLine>> {
        self.run_exclusively(move |store, activity| {
            store.record_request_and_reveal_key(&request, || {
                store
                    .read_snapshot(SessionVerificationScope::All)
                    .with_activity(activity)
            })
        })
        .await
    }
}
