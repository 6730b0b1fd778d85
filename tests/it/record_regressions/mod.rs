//! No edit, decision, import or typing error moves, unblinds or hides a subject.

mod attributes;
mod blinding;
mod care;
mod corrections;
mod criteria;
mod decisions;
mod identity;
mod importing;
mod page_client;
mod rehearsal;
mod session_files;
mod weights;

use crate::lab::TestLab;
use chrono::{Days, Local, NaiveDate};
use operant_lab::commands::RecordLine;
use operant_lab::today::{DailySchedule, ScheduleEntry, ScheduleEntryState};
use std::fs;
use std::path::PathBuf;

const PROTOCOL_PATH: &str = "protocols/task.toml";
const STUDY_PATH: &str = "studies/pilot.toml";

/// A protocol that gives exactly two pellets and records one trial, whatever the animal does.
///
/// It ends after that trial, unless `length` is at least a minute.
const PROTOCOL: &str = "name = 'Task'
ends.after = 'length'
params = { length = '30 s', ratio = 1, dose = 0 }
counters.total = 'ratio + dose'
columns.choice = '1'
measures.score = 'pellets'
[states.trial]
trial = 'begin'
deliver.feeder = 2
when = [{ delivered = true, trial = 'record', goto = 'rest' }]
[states.rest]
hold = 'house_light'
when = [{ if = 'length < 1 min', goto = 'end' }]
";

/// A study of two subjects and three phases.
const STUDY: &str = "name = 'pilot'
subjects = ['R1', 'R2']
chambers = [1, 2]
[phases.training]
protocol = 'task'
sessions = 2
[phases.baseline]
protocol = 'task'
sessions = 3
[phases.test]
protocol = 'task'
sessions = 2
";

/// Returns a lab with two chambers, an empty data directory, [`PROTOCOL`] and `study`.
fn create_lab(study: &str) -> TestLab {
    let lab = TestLab::new(2, "");
    lab.write_file(PROTOCOL_PATH, PROTOCOL);
    lab.write_file(STUDY_PATH, study);
    fs::create_dir(lab.resolve_path("data")).unwrap();
    lab
}

/// Simulates the first `day_count` days of the lab's study, from 1 June 2026.
#[track_caller]
fn simulate_days(lab: &TestLab, day_count: usize) {
    lab.run_ok(&format!(
        "simulate {STUDY_PATH} --data data --date 2026-06-01 --days {day_count} --no-fits"
    ));
}

/// Replaces each `old` with `new` in the lab's file at `path`, which may be read-only.
#[track_caller]
fn replace_in_file(lab: &TestLab, path: impl Into<PathBuf>, old: &str, new: &str) {
    let path = lab.resolve_path(path.into());
    let text = fs::read_to_string(&path).unwrap();
    assert_contains(&text, old);
    fs::remove_file(&path).unwrap();
    fs::write(&path, text.replace(old, new)).unwrap();
}

/// Runs `command` on the lab's data directory with a reason, and returns its output.
#[track_caller]
fn run_command_with_reason(lab: &TestLab, command: &str) -> String {
    lab.run_ok(&format!("{command} --reason testing --data data"))
}

/// Returns the schedule that `today` computes from the lab's data directory.
#[track_caller]
fn read_daily_schedule(lab: &TestLab) -> DailySchedule {
    serde_json::from_value(lab.run_json("today --data data")).unwrap()
}

/// Returns the slot of `subject` that `today` computes from the lab's data directory.
#[track_caller]
fn read_schedule_entry(lab: &TestLab, subject: &str) -> ScheduleEntry {
    select_schedule_entry(read_daily_schedule(lab), subject)
}

/// Returns the slot of `subject` that the lab's daemon computes.
#[track_caller]
fn request_daemon_schedule_entry(lab: &TestLab, subject: &str) -> ScheduleEntry {
    select_schedule_entry(
        serde_json::from_value(lab.run_json("today")).unwrap(),
        subject,
    )
}

#[track_caller]
fn select_schedule_entry(today: DailySchedule, subject: &str) -> ScheduleEntry {
    let mut slots = today.subjects.into_iter();
    slots.find(|slot| *slot.subject == *subject).unwrap()
}

/// Returns the lines that `operant records` lists for `subject`, oldest first.
#[track_caller]
fn list_records(lab: &TestLab, subject: &str) -> Vec<RecordLine> {
    serde_json::from_value(lab.run_json(&format!("records {subject} --data data"))).unwrap()
}

/// Returns the directories of the sessions that are stored under `subject`, oldest first.
fn list_session_directories(lab: &TestLab, subject: &str) -> Vec<PathBuf> {
    let sessions = operant_lab::find_sessions(&lab.resolve_path("data").join(subject)).unwrap();
    sessions.into_iter().map(|session| session.0).collect()
}

/// Returns each row of the CSV `table` as its cells in `columns`, joined by commas.
#[track_caller]
fn select_columns(table: &str, columns: &[&str]) -> Vec<String> {
    let mut reader = csv::Reader::from_reader(table.as_bytes());
    let header = reader.headers().unwrap().clone();
    let mut indexes = Vec::new();
    for column in columns {
        let Some(index) = header.iter().position(|name| name == *column) else {
            panic!("the table has no column `{column}`:\n{table}");
        };
        indexes.push(index);
    }
    let mut rows = Vec::new();
    for record in reader.records() {
        let record = record.unwrap();
        let cells: Vec<_> = indexes.iter().map(|&index| &record[index]).collect();
        rows.push(cells.join(","));
    }
    rows
}

/// Returns the text of `export --format FORMAT` for the lab's data directory.
#[track_caller]
fn export_table(lab: &TestLab, format: &str) -> String {
    lab.run_ok(&format!("export data --format {format} --out -"))
}

/// Returns each exported row of `format` as its cells in `columns`, joined by commas.
#[track_caller]
fn export_columns(lab: &TestLab, format: &str, columns: &[&str]) -> Vec<String> {
    select_columns(&export_table(lab, format), columns)
}

/// Runs `command`, which must fail, and returns its standard output and standard error.
#[track_caller]
fn run_expecting_failure(lab: &TestLab, command: &str) -> String {
    let output = lab.run_unchecked(command);
    let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert!(!output.status.success(), "`{command}` succeeded:\n{text}");
    text
}

/// Returns the local date `day_count` days before today.
fn get_date_days_ago(day_count: u64) -> NaiveDate {
    Local::now().date_naive() - Days::new(day_count)
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

/// Asserts that the subject of `slot` is due to run session `session_number` of `phase`.
#[track_caller]
fn assert_due(slot: &ScheduleEntry, phase: &str, session_number: usize) {
    assert_eq!(
        (slot.state, slot.phase.as_deref(), slot.session_number),
        (ScheduleEntryState::Due, Some(phase), Some(session_number)),
        "{slot:#?}"
    );
}
