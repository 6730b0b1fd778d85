//! End-to-end tests of study designs: titration, yoking, ladders, dose series and blinding.

mod blinding;
mod carried_values;
mod doses;
mod ladders;
mod language;
mod yoking;

use crate::lab::{TestLab, read_json};
use itertools::Itertools;
use serde_json::Value;
use std::path::PathBuf;

/// Returns the session directories of `subject`, oldest first.
fn list_session_directories(lab: &TestLab, subject: &str) -> Vec<PathBuf> {
    let directories = operant_lab::find_sessions(&lab.resolve_path("data").join(subject)).unwrap();
    directories
        .into_iter()
        .map(|directory| directory.0)
        .collect()
}

/// Returns, as text, the value at the JSON `pointer` in `file_name` of each session of `subject`.
///
/// A missing value is an empty string.
fn read_json_values(lab: &TestLab, subject: &str, file_name: &str, pointer: &str) -> Vec<String> {
    let mut values = Vec::new();
    for directory in list_session_directories(lab, subject) {
        let text = match read_json(directory.join(file_name)).pointer(pointer) {
            None => String::new(),
            Some(Value::String(text)) => text.clone(),
            Some(value) => value.to_string(),
        };
        values.push(text);
    }
    values
}

fn read_header_values(lab: &TestLab, subject: &str, pointer: &str) -> Vec<String> {
    read_json_values(lab, subject, "session.json", pointer)
}

fn read_summary_values(lab: &TestLab, subject: &str, pointer: &str) -> Vec<String> {
    read_json_values(lab, subject, "summary.json", pointer)
}

/// Returns the day of the month of each session of `subject`, separated by spaces.
fn format_session_days_of_month(lab: &TestLab, subject: &str) -> String {
    let timestamps = read_header_values(lab, subject, "/started");
    timestamps
        .iter()
        .map(|timestamp| &timestamp[8..10])
        .join(" ")
}

/// Returns the entry at `subject_index` in the output of `operant today`.
fn get_today_entry(lab: &TestLab, subject_index: usize) -> Value {
    lab.run_json("today --data data")["subjects"][subject_index].take()
}

#[test]
fn each_builtin_design_simulates_and_verifies() {
    for study in [
        "adjusting_delay_across_days",
        "yoked_triads --set session_length=5min",
    ] {
        let lab = TestLab::new(0, "");

        let result = lab.run_json(&format!("simulate {study} --data data --no-fits"));

        assert!(result["sessions"].as_u64() >= Some(30));
        lab.run_ok("verify data");
    }
}

#[test]
fn error_in_a_design_key_is_rejected_with_its_line_and_a_suggestion() {
    let lab = TestLab::new(0, "");

    let study_prefix = "name = 's'\nsubjects = ['R1', 'R2']\n[phases.p]\nprotocol = 'five_choice'";
    let study_cases = [
        (
            "until = [{ if = 'acuracy >= 0.5' }]",
            "did you mean `accuracy`",
        ),
        (
            "until = ['accuracy >= 80% and correct > 3']",
            "as a fraction",
        ),
        (
            "until = { if = 'trials > 5', on = 2 }",
            "on = 2, of_last = 3",
        ),
        (
            "until = { if = 'trials > 5', on = 2, of_lats = 3 }",
            "did you mean `of_last`",
        ),
        ("until = 'trials'", "goes with `if`"),
        ("stages = [{ stimulos = '1 s' }]", "did you mean `stimulus`"),
        (
            "treatments = { a = { stimulos = '1 s' }, b = {} }",
            "did you mean `stimulus`",
        ),
        (
            "treatments = { baseline = {}, b = {} }",
            "perhaps to vehicle",
        ),
        ("washout_day = 2", "did you mean `washout_days`"),
        ("[yoking]\nsets = [['R1', 'R3']]", "did you mean `R"),
    ];
    for (invalid_text, expected_help) in study_cases {
        lab.write_file("s.toml", &format!("{study_prefix}\n{invalid_text}"));
        let last_line_number = 4 + invalid_text.lines().count();

        lab.assert_fails_with("check s.toml", expected_help);
        lab.assert_fails_with("check s.toml", &format!("s.toml:{last_line_number}:"));
    }

    let protocol_prefix = "ends.after = '1 s'\nvariables.y = 0\nstates.wait = {}";
    let protocol_cases = [
        (
            "variables.x = { default = 1, cary = true }",
            "did you mean `carry`",
        ),
        (
            "counters.n = 'left_lever.responses_in_trail'",
            "did you mean `trial`",
        ),
        ("periods.cue = ['wiat']", "did you mean `wait`"),
        ("draws.d = { into = 'y', normal = 3 }", "add `sd`"),
        (
            "draws.d = { into = 'y', uniform = [3, 1] }",
            "the least and then the most",
        ),
        (
            "states.more = { flash = { left_kye = '1 s' } }",
            "did you mean `left_key`",
        ),
        ("counters.n = 'time_of_dya'", "did you mean `time_of_day`"),
    ];
    for (invalid_text, expected_help) in protocol_cases {
        lab.write_file("p.toml", &format!("{protocol_prefix}\n{invalid_text}"));

        lab.assert_fails_with("check p.toml", expected_help);
        lab.assert_fails_with("check p.toml", "p.toml:4:");
    }
}
