//! `operant status`, which prints the state of each chamber and of the rack.

use crate::options::SocketArgs;
use crate::output::{OutputFormat, format_table, print_result};
use anyhow::Result;
use itertools::Itertools;
use operant_api::{BackupStatus, ChamberStatus, Client, RackStatus, Request, SessionInfo};
use operant_session::log::{SessionSummary, format_counter, format_elapsed_time};
use serde_json::json;
use std::io::{IsTerminal, Write, stdout};
use std::path::Path;
use std::thread;
use std::time::Duration;

const HEADINGS: [&str; 8] = [
    "chamber", "state", "subject", "protocol", "time", "done", "given", "counts",
];
const REFRESH_INTERVAL: Duration = Duration::from_secs(1);
/// The ANSI sequence that moves the cursor to the top left and clears the screen.
const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";
/// The age of a backup from which it is given in minutes.
const MINUTES_THRESHOLD_S: i64 = 120;
/// The age of a backup from which it is given in hours.
const HOURS_THRESHOLD_S: i64 = 7200;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Keep it up to date until Ctrl-C; with --json, print a line each second
    #[arg(long)]
    watch: bool,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Prints the rack's status once or, with `--watch`, repeatedly.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let client = args.socket.create_client()?;
    if args.watch {
        return watch_status(&client, format);
    }
    let status: RackStatus = client.send_request(&Request::GetStatus)?;
    print_result(format, &status, format_rack_status)
}

/// Prints the status at each [`REFRESH_INTERVAL`], until standard output cannot be written.
///
/// A failed request is printed in place of the status, so that watching survives a daemon's restart.
fn watch_status(client: &Client, format: OutputFormat) -> Result<()> {
    let separator = if stdout().is_terminal() {
        CLEAR_SCREEN
    } else {
        "\n"
    };
    loop {
        let response = client.send_request::<RackStatus>(&Request::GetStatus);
        let frame = match (response, format) {
            (Ok(status), OutputFormat::Json) => serde_json::to_string(&status)? + "\n",
            (Ok(status), OutputFormat::Text) => {
                format!("{separator}{}", format_rack_status(&status))
            }
            (Err(error), OutputFormat::Json) => {
                format!("{}\n", json!({ "error": format!("{error:#}") }))
            }
            (Err(error), OutputFormat::Text) => format!("{separator}{error:#}\n"),
        };
        stdout().write_all(frame.as_bytes())?;
        thread::sleep(REFRESH_INTERVAL);
    }
}

fn format_rack_status(status: &RackStatus) -> String {
    let mut text = format_table(HEADINGS, status.chambers.iter().map(format_chamber_row)) + "\n";
    for chamber in &status.chambers {
        for remark in list_remarks(chamber) {
            text += &format!("chamber {}: {remark}\n", chamber.chamber);
        }
    }
    for error in &status.load_errors {
        text += &format!("{error}\n");
    }
    if status.sleep_inhibitor_error.is_some() {
        text += "THE PC MAY SLEEP DURING A SESSION: run `operant doctor`\n";
    }
    let backup = match &status.backup {
        Some(backup) => format_backup_status(backup, &status.lab.data),
        None => "none (set storage.second_copy in the rack file)".to_owned(),
    };
    let priority = if status.has_realtime_priority {
        "yes"
    } else {
        "no (not allowed for this user)"
    };
    text + &format!("second copy: {backup}\nreal-time priority: {priority}\n")
}

/// Formats the status of `backup`, which is a copy of `data_directory`.
fn format_backup_status(backup: &BackupStatus, data_directory: &Path) -> String {
    let age = match backup.age_s {
        None => "never complete".to_owned(),
        Some(age_s @ ..MINUTES_THRESHOLD_S) => format!("complete {age_s} s ago"),
        Some(age_s @ ..HOURS_THRESHOLD_S) => format!("complete {} min ago", age_s / 60),
        Some(age_s) => format!("complete {} h ago", age_s / 3600),
    };
    let directory = backup.directory.display();
    let mut text = format!(
        "{directory}, {age}, {} waiting",
        backup.pending_session_count
    );
    if backup.is_on_same_file_system {
        text.push_str("; ON THE SAME DISK as the data");
    }
    if let Some(error) = &backup.error {
        text.push_str(&format!("; FAILING: {error}"));
    }
    if !backup.missing_subjects.is_empty() {
        let cause = format_missing_subjects(backup);
        let command = format_import_command(backup, data_directory);
        text.push_str(&format!("\nATTENTION: {cause}: run `{command}`"));
    }
    text
}

/// Returns a message that names the subjects whose data is only in `backup`.
pub(super) fn format_missing_subjects(backup: &BackupStatus) -> String {
    let subjects = backup.missing_subjects.iter().join(", ");
    format!("the second copy has sessions or records of {subjects} that the data directory lacks")
}

/// Returns the shell command that restores to `data_directory` whatever is only in `backup`.
pub(super) fn format_import_command(backup: &BackupStatus, data_directory: &Path) -> String {
    let backup_path = backup.directory.to_string_lossy();
    let data_path = data_directory.to_string_lossy();
    shell_words::join(["operant", "import", &*backup_path, "--data", &*data_path])
}

/// Returns the cells of a chamber, which describe its armed, running or else last session.
fn format_chamber_row(status: &ChamberStatus) -> Vec<String> {
    let mut cells = vec![status.chamber.clone(), status.state.to_string()];
    if let Some(session) = &status.armed_session {
        cells.push(session.info.subject.to_string());
        cells.push(session.info.protocol.clone());
    } else if let Some(session) = &status.running_session {
        let completion = match session.progress.completed_fraction {
            Some(fraction) => format!("{:.0}%", fraction * 100.0),
            None => String::new(),
        };
        cells.extend(format_session_cells(
            &session.info,
            &session.progress.summary,
            completion,
        ));
    } else if let Some(session) = &status.last_session {
        let ending = session.summary.describe_ending().into();
        cells.extend(format_session_cells(
            &session.info,
            &session.summary,
            ending,
        ));
    }
    cells.resize(HEADINGS.len(), String::new());
    cells
}

/// Returns the cells from `subject` onwards. `completion` is the text of the column `done`.
fn format_session_cells(
    info: &SessionInfo,
    summary: &SessionSummary,
    completion: String,
) -> [String; 6] {
    [
        info.subject.to_string(),
        info.protocol.clone(),
        format_elapsed_time(summary.duration_s),
        completion,
        summary.format_reinforcer_counts(),
        format_counts(summary),
    ]
}

/// Returns the protocol's counters or, if it has none, the response counts that are not zero.
pub(crate) fn format_counts(summary: &SessionSummary) -> String {
    if summary.counters.is_empty() {
        let responses = summary.responses.iter().filter(|(_, count)| **count > 0);
        return responses
            .map(|(name, count)| format!("{name} {count}"))
            .join(", ");
    }
    summary
        .counters
        .iter()
        .map(|(name, value)| format!("{name} {}", format_counter(value)))
        .join(", ")
}

/// Returns the lines about a chamber that are printed under the table.
fn list_remarks(status: &ChamberStatus) -> Vec<String> {
    let mut remarks = Vec::new();
    if let Some(error) = &status.connection_error {
        remarks.push(error.clone());
    }
    if let Some(session) = &status.armed_session
        && let Some(trigger) = &session.info.start_trigger
    {
        remarks.push(format!("starts on {trigger}"));
    }
    if let Some(prompt) = &status.operator_prompt {
        remarks.push(prompt.clone());
    }
    if let Some(box_check) = &status.last_box_check {
        let start_time = box_check.started_at.format("%F %R");
        if box_check.failures.is_empty() {
            remarks.push(format!("passed its box check on {start_time}"));
        } else {
            let failures = box_check.failures.join("; ");
            remarks.push(format!("FAILED its box check on {start_time}: {failures}"));
        }
    }
    for alarm in &status.active_alarms {
        remarks.push(format!("ALARM: {alarm}"));
    }
    for reminder in &status.reminders {
        remarks.push(format!("ATTENTION: {}", reminder.text));
    }
    if let Some(remark) = describe_last_session(status) {
        remarks.push(remark);
    }
    remarks
}

/// Returns the remark on the sealing or the fits of a chamber's last session, if one is needed.
fn describe_last_session(status: &ChamberStatus) -> Option<String> {
    let session = status.last_session.as_ref()?;
    let subject = &session.info.subject;
    if !session.is_sealed {
        let error = session.error.as_ref()?;
        return Some(format!("{subject} is not sealed yet: {error}"));
    }
    if session.info.is_box_check() {
        return session.error.clone();
    }
    if status.running_session.is_some() && session.error.is_none() {
        return None;
    }
    let fits = session.fit_summary.as_deref().unwrap_or("running");
    Some(format!("fits for {subject}: {fits}"))
}
