//! Adds and acknowledges reminders on blocking threads, because the logbook writes to the disk.

use crate::archive::Archive;
use anyhow::{Result, ensure};
use operant_api::Reminder;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// Adds `reminder` to `chamber`.
pub(super) async fn add_reminder(archive: &Arc<Archive>, chamber: &str, reminder: Reminder) {
    let archive = archive.clone();
    let chamber = chamber.to_owned();
    spawn_blocking(move || archive.logbook.add_reminder(&chamber, reminder))
        .await
        .ok();
}

/// Clears the reminders of `chamber` that have one of `texts`, or all of them if that is `None`.
///
/// Returns the texts that were cleared; fails if there were none, or the logbook cannot be written.
pub(super) async fn acknowledge_reminders(
    archive: &Arc<Archive>,
    chamber: String,
    texts: Option<Vec<String>>,
) -> Result<Vec<String>> {
    let archive = archive.clone();
    spawn_blocking(move || {
        let cleared_texts =
            archive
                .logbook
                .acknowledge_reminders(&chamber, |reminder| match &texts {
                    Some(texts) => texts.contains(&reminder.text),
                    None => true,
                })?;
        ensure!(
            !cleared_texts.is_empty(),
            "chamber {chamber} has nothing to acknowledge"
        );
        Ok(cleared_texts)
    })
    .await?
}
