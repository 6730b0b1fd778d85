//! Checks the operating system's configuration: groups, clock, restarts, scheduling and sleep.

use super::{DaemonKind, Problem, RESTART_INSTRUCTION};
use crate::rack::installed::{JOIN_GROUP_COMMAND, is_outside_service_group};
use operant_api::RackStatus;
use std::path::Path;
use std::process::Command;

/// Returns a problem if the daemon is the service, and this login is not in its group.
pub(super) fn check_group(daemon_kind: DaemonKind) -> Option<Problem> {
    if daemon_kind == DaemonKind::Service && is_outside_service_group() {
        return Some(Problem::new(
            "this login is not in the group operant",
            JOIN_GROUP_COMMAND,
        ));
    }
    None
}

/// Returns a problem unless the clock is synchronised by NTP.
pub(super) fn check_clock() -> Option<Problem> {
    let arguments = ["show", "--value", "--property=NTPSynchronized"];
    if read_program_output("timedatectl", &arguments) == "yes" {
        return None;
    }
    Some(Problem::new(
        "nothing keeps the clock right, so sessions may be misdated",
        "sudo apt install systemd-timesyncd && sudo timedatectl set-ntp true",
    ))
}

/// Returns a problem if an upgrade can restart the service, and one if it does not start at boot.
pub(super) fn check_restarts() -> Vec<Problem> {
    let mut problems = Vec::new();
    if Path::new("/usr/sbin/needrestart").exists()
        && !Path::new("/etc/needrestart/conf.d/operant.conf").exists()
    {
        problems.push(Problem::new(
            "an upgrade of a library may restart the daemon in a session",
            "sudo dpkg --install --force-confmiss operant_*.deb",
        ));
    }
    if read_unit_state("operant") != "enabled" {
        problems.push(Problem::new(
            "the daemon will not come back after a power cut",
            "sudo systemctl enable operant",
        ));
    }
    problems
}

/// Returns a problem unless the daemon has real-time priority.
pub(super) fn check_priority(status: &RackStatus, daemon_kind: DaemonKind) -> Option<Problem> {
    if status.has_realtime_priority {
        return None;
    }
    let remedy = match daemon_kind {
        DaemonKind::Service => format!("sudo systemctl revert operant; {RESTART_INSTRUCTION}"),
        DaemonKind::UserProcess => {
            "echo \"$USER - rtprio 50\" | sudo tee /etc/security/limits.d/operant.conf; \
             then log in again"
                .into()
        }
    };
    Some(Problem::new(
        "other programs can delay the chambers",
        remedy,
    ))
}

/// Returns a problem if the daemon cannot inhibit sleep, and sleep is not disabled.
pub(super) fn check_sleep(status: &RackStatus) -> Option<Problem> {
    let error = status.sleep_inhibitor_error.as_ref()?;
    if read_unit_state("sleep.target") == "masked" {
        return None;
    }
    Some(Problem::new(
        format!("the daemon cannot keep the PC awake: {error}"),
        "sudo systemctl mask sleep.target",
    ))
}

/// Returns the enablement state of the systemd unit `unit`, such as `enabled` or `masked`.
fn read_unit_state(unit: &str) -> String {
    read_program_output("systemctl", &["is-enabled", unit])
}

/// Returns the trimmed standard output of `program`, or an empty string if it cannot be run.
fn read_program_output(program: &str, arguments: &[&str]) -> String {
    match Command::new(program).args(arguments).output() {
        Ok(output) => String::from_utf8_lossy(&output.stdout).trim().to_owned(),
        Err(_) => String::new(),
    }
}
