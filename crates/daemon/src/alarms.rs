//! Dispatches alarms to the daemon's log and to the rack's alarm command, off the chambers' threads.

use anyhow::{Context, Result, ensure};
use operant_api::SessionInfo;
use operant_lab::rack::Rack;
use operant_session::log::AlarmRecord;
use serde::Serialize;
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::Arc;
use std::time::Duration;
use tokio::io::AsyncWriteExt;
use tokio::process::Command;
use tokio::sync::{Semaphore, mpsc};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_CONCURRENT_COMMANDS: usize = 8;

/// The channel to [`dispatch_alarms`]. It is unbounded, so that sending never blocks a chamber.
pub(crate) type AlarmSender = mpsc::UnboundedSender<AlarmNotification>;

/// An alarm with its session, as the alarm command reads it from standard input.
#[derive(Debug, Serialize)]
pub(crate) struct AlarmNotification {
    pub chamber: String,
    #[serde(flatten)]
    pub session: SessionInfo,
    #[serde(flatten)]
    pub alarm: AlarmRecord,
}

/// Logs each of `notifications`, and runs the alarm command of `rack` for it.
pub(crate) async fn dispatch_alarms(
    mut notifications: mpsc::UnboundedReceiver<AlarmNotification>,
    rack: Arc<Rack>,
) {
    let semaphore = Arc::new(Semaphore::new(MAX_CONCURRENT_COMMANDS));
    while let Some(notification) = notifications.recv().await {
        tracing::warn!(
            chamber = notification.chamber,
            subject = %notification.session.subject,
            "{}",
            notification.alarm.detail
        );
        let rack = rack.clone();
        let semaphore = semaphore.clone();
        tokio::spawn(async move {
            let _permit = semaphore.acquire().await;
            if let Err(error) = run_alarm_command(&rack, &notification).await {
                tracing::error!("the alarm command failed: {error:#}");
            }
        });
    }
}

/// Returns the path of the alarm program `name`.
///
/// A relative path is resolved against the rack file's directory; a bare name is left to `PATH`.
pub fn resolve_alarm_program(rack: &Rack, name: &str) -> PathBuf {
    match rack.path.parent() {
        Some(rack_directory) if name.contains('/') => rack_directory.join(name),
        _ => PathBuf::from(name),
    }
}

/// Runs the alarm command, if there is one. No shell is used, so no name is interpreted as a command.
async fn run_alarm_command(rack: &Rack, notification: &AlarmNotification) -> Result<()> {
    let Some((program, arguments)) = rack.alarm_command.split_first() else {
        return Ok(());
    };
    let mut child = Command::new(resolve_alarm_program(rack, program))
        .args(arguments)
        .env("OPERANT_CHAMBER", &notification.chamber)
        .env("OPERANT_SUBJECT", &*notification.session.subject)
        .env("OPERANT_ALARM", &notification.alarm.name)
        .env("OPERANT_DETAIL", &notification.alarm.detail)
        .stdin(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        let json_line = serde_json::to_string(notification)? + "\n";
        // The command is not required to read its input.
        stdin.write_all(json_line.as_bytes()).await.ok();
    }
    let exit_status = tokio::time::timeout(COMMAND_TIMEOUT, child.wait())
        .await
        .context("it took over a minute")??;
    ensure!(exit_status.success(), "{program} ended with {exit_status}");
    Ok(())
}
