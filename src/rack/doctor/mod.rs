//! `operant doctor`, which checks that this PC can run a rack. It changes nothing.
//!
//! Each problem comes with a remedy, which is a shell command wherever one exists.

mod rack_file;
mod storage;
mod system;
mod usb;

use crate::init::SERVICE_LAB_DIRECTORY;
use crate::options::SocketArgs;
use crate::output::{OutputFormat, print_result};
use anyhow::{Result, ensure};
use operant_api::{RackStatus, Request};
use operant_lab::rack::Rack;
use serde::Serialize;
use serde_json::json;
use std::path::Path;

/// The end of each remedy that takes effect only when the service restarts.
const RESTART_INSTRUCTION: &str = "then, when no session is open: sudo systemctl restart operant";
const USB_DEVICES_DIRECTORY: &str = "/sys/bus/usb/devices";

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    socket: SocketArgs,
}

/// The way in which the daemon is run, which determines the checks and their remedies.
#[derive(Clone, Copy, PartialEq, Eq)]
enum DaemonKind {
    /// The daemon is the systemd service that the Debian package installs.
    Service,
    /// A user runs `operant daemon`.
    UserProcess,
}

#[derive(Serialize)]
struct Problem {
    cause: String,
    remedy: String,
}

impl Problem {
    fn new(cause: impl ToString, remedy: impl ToString) -> Self {
        Self {
            cause: cause.to_string(),
            remedy: remedy.to_string(),
        }
    }
}

/// The result of one check, which has passed if it has no problems.
#[derive(Serialize)]
struct CheckResult {
    name: &'static str,
    #[serde(rename = "troubles")]
    problems: Vec<Problem>,
}

impl CheckResult {
    fn new(name: &'static str, problems: impl IntoIterator<Item = Problem>) -> Self {
        Self {
            name,
            problems: problems.into_iter().collect(),
        }
    }

    fn format_text(&self) -> String {
        let name = self.name;
        if self.problems.is_empty() {
            return format!("ok      {name}\n");
        }
        let mut text = String::new();
        for Problem { cause, remedy } in &self.problems {
            text += &format!("FAILED  {name}: {cause}\n        {remedy}\n");
        }
        text
    }
}

/// Runs every check that applies and prints the results; fails if any finds a problem.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let client = args.socket.create_client()?;
    let status = client.send_request::<RackStatus>(&Request::GetStatus);
    let daemon_kind = detect_daemon_kind(status.as_ref().ok());
    let mut results = vec![
        CheckResult::new("group", system::check_group(daemon_kind)),
        CheckResult::new("clock", system::check_clock()),
        CheckResult::new("USB", usb::check_usb(Path::new(USB_DEVICES_DIRECTORY))),
        CheckResult::new("firmware", check_firmware()),
        CheckResult::new("daemon", check_daemon(&status, daemon_kind)),
    ];
    if daemon_kind == DaemonKind::Service {
        results.push(CheckResult::new("restarts", system::check_restarts()));
    }
    if let Ok(status) = &status {
        let rack = Rack::read_without_wirings(&status.lab.rack)?;
        results.extend([
            CheckResult::new("boards", rack_file::check_boards(status, &rack)),
            CheckResult::new("priority", system::check_priority(status, daemon_kind)),
            CheckResult::new("sleep", system::check_sleep(status)),
            CheckResult::new("disk", storage::check_free_space(&status.lab.data)),
            CheckResult::new("second copy", storage::check_backup(status, &rack)),
            CheckResult::new(
                "alarm command",
                rack_file::check_alarm_command(&rack, daemon_kind),
            ),
        ]);
    }
    print_result(format, &json!({ "checks": results }), |_| {
        results.iter().map(CheckResult::format_text).collect()
    })?;
    let failure_count = results
        .iter()
        .filter(|result| !result.problems.is_empty())
        .count();
    ensure!(
        failure_count == 0,
        "{failure_count} of {} checks failed",
        results.len()
    );
    Ok(())
}

/// Returns the kind of the daemon that sent `status` or, without one, the kind that is installed.
fn detect_daemon_kind(status: Option<&RackStatus>) -> DaemonKind {
    let is_service = match status {
        Some(status) => status.lab.rack.starts_with(SERVICE_LAB_DIRECTORY),
        None => Path::new(SERVICE_LAB_DIRECTORY).exists(),
    };
    if is_service {
        DaemonKind::Service
    } else {
        DaemonKind::UserProcess
    }
}

/// Returns a problem if `status`, the daemon's response, is an error.
fn check_daemon(status: &Result<RackStatus>, daemon_kind: DaemonKind) -> Option<Problem> {
    let Err(error) = status else {
        return None;
    };
    let start_command = match daemon_kind {
        DaemonKind::Service => "sudo systemctl enable --now operant",
        DaemonKind::UserProcess => "operant daemon",
    };
    Some(Problem::new(
        format!("{error:#}. The other checks need it"),
        start_command,
    ))
}

/// Returns a problem for each board that cannot be queried, of those that no daemon holds.
fn check_firmware() -> Vec<Problem> {
    let mut problems = Vec::new();
    for board in super::boards::probe_boards() {
        if let Some(error) = &board.error {
            let id = &board.id;
            problems.push(Problem::new(
                format!("board {id}: {error}"),
                format!("sudo operant flash {id}"),
            ));
        }
    }
    problems
}
