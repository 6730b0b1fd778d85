//! No edit, copy, operator error or corrupt file changes a subject's progress or stops the lab.

mod backup;
mod files;
mod operator_errors;
mod study_edits;

use crate::lab::TestLab;
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const PROTOCOL: &str = "ends.after = 'session_length'
[params]
session_length = '20 s'
ratio = 1
[roles]
lever = 'left_lever'
[schedules]
work = { response = 'lever', FR = 'ratio' }
[states.a]
hold = 'lever'
trial = 'begin'
when = [{ earned = 'work', deliver.feeder = 1, trial = 'record', goto = 'a' }]";

const STUDY: &str = "name = 'pilot'
subjects = ['A', 'B', 'C', 'D']
chambers = [1, 2]
groups = { low = { ratio = 2 }, high = { ratio = 3 } }
counterbalance.side = [{ swap_sides = false }, { swap_sides = true }]
[phases.first]
protocol = 'fr'
sessions = 2
[phases.second]
protocol = 'fr'
sessions = 3
set.session_length = '30 s'
[phases.third]
protocol = 'fr'
sessions = 2
";

/// The result of `list_next_session_labels` for the lab that `create_lab_with_simulated_history` returns.
const INITIAL_NEXT_SESSION_LABELS: [&str; 4] = ["second 2"; 4];

/// Returns a lab in which each subject has run `first` twice and `second` once, from 1 June 2026.
fn create_lab_with_simulated_history() -> TestLab {
    let lab = TestLab::new(2, "");
    lab.write_file("protocols/fr.toml", PROTOCOL);
    write_study(&lab, STUDY);
    lab.run_ok("simulate studies/pilot.toml --data data --date 2026-06-01");

    // The simulation runs the whole study, so later sessions and their records are deleted.
    for subject in ["A", "B", "C", "D"] {
        for directory in &list_session_directories(&lab, subject)[3..] {
            fs::remove_dir_all(directory).unwrap();
        }
        let records_path = lab.resolve_path(format!("data/{subject}/records.jsonl"));
        let records = fs::read_to_string(&records_path).unwrap();
        let early_records: String = records.split_inclusive('\n').take(2).collect();
        fs::write(records_path, early_records).unwrap();
    }
    lab
}

fn write_study(lab: &TestLab, text: &str) {
    lab.write_file("studies/pilot.toml", text);
}

/// Returns the session directories under `data/{subject}`, oldest first.
fn list_session_directories(lab: &TestLab, subject: &str) -> Vec<PathBuf> {
    let directories = operant_lab::find_sessions(&lab.resolve_path("data").join(subject)).unwrap();
    directories
        .into_iter()
        .map(|directory| directory.0)
        .collect()
}

/// Returns each subject's entry in the output of `operant today`.
fn list_today_entries(lab: &TestLab) -> Vec<Value> {
    serde_json::from_value(lab.run_json("today --data data")["subjects"].take()).unwrap()
}

/// Returns each subject's phase and next session number, or its state if it has no next session.
fn list_next_session_labels(lab: &TestLab) -> Vec<String> {
    let mut progress = Vec::new();
    for entry in list_today_entries(lab) {
        progress.push(match entry["session"].as_u64() {
            Some(number) => format!("{} {number}", entry["phase"].as_str().unwrap()),
            None => entry["state"].as_str().unwrap().to_owned(),
        });
    }
    progress
}

/// Replaces the file at `path`, which is read-only if its session is sealed.
fn overwrite_file(path: &Path, contents: &str) {
    fs::remove_file(path).unwrap();
    fs::write(path, contents).unwrap();
}

/// Runs `script` in the lab's directory, and panics if any of its commands fails.
fn run_shell(lab: &TestLab, script: &str) {
    let status = Command::new("sh")
        .args(["-ec", script])
        .current_dir(lab.resolve_path(""))
        .status()
        .unwrap();
    assert!(status.success(), "`{script}` failed");
}
