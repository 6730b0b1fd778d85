//! Holds a systemd inhibitor, which prevents sleep and shutdown, while any session is open.

use crate::service::{ChamberSet, StatusReporter};
use anyhow::{Context, Result, bail};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const RETRY_INTERVAL: Duration = Duration::from_secs(30);
/// This directory exists only if the system was booted with systemd.
const SYSTEMD_RUNTIME_DIRECTORY: &str = "/run/systemd/system";

/// Holds an inhibitor whenever one of `chambers` has a session, and publishes failures. Never returns.
///
/// One inhibitor is also acquired at startup, so that a refusal is reported before it matters.
pub(crate) async fn run_sleep_inhibitor(chambers: &ChamberSet, status_reporter: &StatusReporter) {
    if !Path::new(SYSTEMD_RUNTIME_DIRECTORY).exists() {
        return std::future::pending().await;
    }
    let mut inhibitor: Option<Child> = None;
    let mut last_attempt_succeeded = false;
    loop {
        let statuses = chambers.collect_statuses().await;
        let is_needed = statuses
            .iter()
            .any(|status| status.current_session().is_some());
        if let Some(process) = &mut inhibitor
            && (!is_needed || !is_running(process))
        {
            inhibitor = None;
        }
        if inhibitor.is_none() && (is_needed || !last_attempt_succeeded) {
            match acquire_inhibitor().await {
                Ok(process) => {
                    inhibitor = Some(process);
                    status_reporter.set_sleep_inhibitor_error(None);
                }
                Err(error) => status_reporter.set_sleep_inhibitor_error(Some(format!("{error:#}"))),
            }
            last_attempt_succeeded = inhibitor.is_some();
        }
        let interval = if last_attempt_succeeded {
            POLL_INTERVAL
        } else {
            RETRY_INTERVAL
        };
        tokio::time::sleep(interval).await;
    }
}

fn is_running(process: &mut Child) -> bool {
    matches!(process.try_wait(), Ok(None))
}

/// Returns a process that holds the inhibitor; fails with its error output if systemd refuses.
///
/// The process runs `cat`, which exits when its input closes: on drop, or when the daemon exits.
async fn acquire_inhibitor() -> Result<Child> {
    let mut process = Command::new("systemd-inhibit")
        .args([
            "--what=sleep:idle:shutdown:handle-lid-switch",
            "--who=Operant",
            "--why=An animal is in a chamber",
            "cat",
        ])
        .env_remove("NOTIFY_SOCKET")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .context("cannot run systemd-inhibit")?;
    // An echoed byte proves that `cat` is running, and so that the inhibitor was granted.
    if let Some(stdin) = &mut process.stdin
        && let Some(stdout) = &mut process.stdout
        && stdin.write_u8(0).await.is_ok()
        && stdout.read_u8().await.is_ok()
    {
        return Ok(process);
    }
    let output = process.wait_with_output().await?;
    bail!("{}", String::from_utf8_lossy(&output.stderr).trim())
}
