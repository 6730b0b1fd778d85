//! Keeps the pages in the data directory's `reports` up to date, at the priority of the fits.

use crate::archive::Archive;
use crate::service::StatusReporter;
use crate::thread_pools::REPORT_POOL;
use anyhow::Result;
use operant_api::RackStatus;
use operant_report::site;
use operant_session::log::{SessionDirectory, current_local_time};
use std::sync::Arc;
use std::thread;
use std::time::Duration;
use tokio::sync::oneshot;

const POLL_INTERVAL: Duration = Duration::from_secs(2);
const SECONDS_PER_HOUR: i64 = 3600;

/// The values whose change triggers a rebuild of the reports.
#[derive(PartialEq)]
struct RebuildKey {
    /// Each chamber's last session, if it is sealed.
    last_sealed_session_per_chamber: Vec<SessionDirectory>,
    revision: u32,
    hours_since_epoch: i64,
}

impl RebuildKey {
    fn from_status(status: RackStatus) -> Self {
        let mut sealed_sessions = Vec::new();
        for chamber in status.chambers {
            if let Some(session) = chamber.last_session
                && session.is_sealed
            {
                sealed_sessions.push(session.info.directory);
            }
        }
        Self {
            last_sealed_session_per_chamber: sealed_sessions,
            revision: status.revision,
            hours_since_epoch: current_local_time().timestamp() / SECONDS_PER_HOUR,
        }
    }
}

/// Rebuilds the reports after each seal or edit, and once an hour. Never returns.
pub(crate) async fn run_report_updater(status_reporter: &StatusReporter, archive: &Arc<Archive>) {
    let mut built_key = None;
    loop {
        tokio::time::sleep(POLL_INTERVAL).await;
        let key = Some(RebuildKey::from_status(
            status_reporter.get_rack_status().await,
        ));
        if key != built_key {
            built_key = key;
            rebuild_and_log(archive.clone()).await;
        }
    }
}

/// Rebuilds the reports on a thread of its own, so that a long rebuild cannot delay the daemon's exit.
async fn rebuild_and_log(archive: Arc<Archive>) {
    let (result_sender, result_receiver) = oneshot::channel();
    thread::Builder::new()
        .name("reports".into())
        .spawn(move || result_sender.send(rebuild_reports(&archive)).is_ok())
        .ok();
    match result_receiver.await {
        Ok(Ok(failures)) => {
            for failure in failures {
                tracing::error!("a report failed: {failure}");
            }
        }
        Ok(Err(error)) => tracing::error!("cannot update the reports: {error:#}"),
        Err(_) => tracing::error!("cannot update the reports"),
    }
}

/// Updates the pages, publishes the load errors, and returns a message for each page that failed.
fn rebuild_reports(archive: &Archive) -> Result<Vec<String>> {
    let lab = &archive.lab;
    let update = REPORT_POOL.run(|| {
        // Writing the pages would recreate a data directory that has been moved away.
        operant_lab::list_visible_entries(&lab.data)?;
        site::update_site(
            || archive.store.load_dataset(lab.clone().into()),
            &lab.reports_directory(),
            |_| {},
        )
    })?;
    archive.load_errors.send_replace(update.load_errors);
    Ok(update.failures)
}
