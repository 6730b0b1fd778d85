//! Checks the boards and the alarm command that the rack file names.

use super::{DaemonKind, Problem, RESTART_INSTRUCTION};
use operant_api::RackStatus;
use operant_daemon::resolve_alarm_program;
use operant_lab::rack::{BoardAddress, Rack};

/// Returns a problem for each chamber that is disconnected, or is addressed by an unstable port.
pub(super) fn check_boards(status: &RackStatus, rack: &Rack) -> Vec<Problem> {
    let mut problems = Vec::new();
    for chamber_status in &status.chambers {
        let name = &chamber_status.chamber;
        let Some(chamber) = rack.chambers.get(name) else {
            continue;
        };
        if let Some(error) = &chamber_status.connection_error {
            problems.push(Problem::new(
                format!("chamber {name}: {error}"),
                "operant boards",
            ));
        } else if let BoardAddress::Port(port) = &chamber.address
            && port.to_string_lossy().starts_with("/dev/tty")
            && let Some(board_id) = &chamber_status.board_id
        {
            let port = port.display();
            let rack_path = rack.path.display();
            problems.push(Problem::new(
                format!("chamber {name}: {port} can be another board's after a restart"),
                format!("in {rack_path}, replace its port with board = \"{board_id}\""),
            ));
        }
    }
    problems
}

/// Returns a problem unless `rack` has an alarm command that the daemon can run.
pub(super) fn check_alarm_command(rack: &Rack, daemon_kind: DaemonKind) -> Option<Problem> {
    let rack_path = rack.path.display();
    let Some(program_name) = rack.alarm_command.first() else {
        return Some(Problem::new(
            "there is none, so only someone at a screen sees an alarm",
            format!("under [alarms] in {rack_path}, set command; {RESTART_INSTRUCTION}"),
        ));
    };
    let program_path = resolve_alarm_program(rack, program_name);
    match which::which(&program_path) {
        Ok(executable) if daemon_kind == DaemonKind::Service && executable.starts_with("/home") => {
            let quoted_path = shell_words::quote(executable.to_str()?);
            Some(Problem::new(
                format!("the service cannot see {}", executable.display()),
                format!(
                    "sudo install {quoted_path} /usr/local/bin; then name that one in {rack_path}"
                ),
            ))
        }
        Ok(_) => None,
        Err(_) if program_path.is_file() => Some(Problem::new(
            format!("{program_name} cannot be run"),
            format!("chmod +x {}", shell_words::quote(program_path.to_str()?)),
        )),
        Err(_) => Some(Problem::new(
            format!("there is no program {program_name}"),
            format!("install it, or correct it in {rack_path}"),
        )),
    }
}
