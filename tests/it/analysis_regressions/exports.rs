//! Tests that exports keep a session's labels, and that spare protocol files change no measure.

use crate::lab::TestLab;
use serde_json::Value;
use std::collections::HashMap;
use std::fs;

/// A protocol of three trials, each with one pellet, whose columns are named like labels.
const PROTOCOL: &str = "name = 'Task'
ends.trials = 3
states.rest = { trial = 'begin', when = { after = '2 s', goto = 'cue' } }
states.cue = { when = { after = '2 s', deliver.feeder = 1, trial = 'record', goto = 'rest' } }
columns = { choice = 'trial % 2', reward = { pulses = 'feeder' }, group = '7', scored = '0', sex = '5' }
";

const STUDY: &str = "name = 'One'
subjects = ['A', 'B']
subject.A.sex = 'F'
subject.B.sex = 'M'
phases.training = { protocol = 't', sessions = 3 }
";

fn simulate_study(protocol: &str) -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("protocols/t.toml", protocol);
    lab.write_file("studies/one.toml", STUDY);
    lab.run_ok("simulate one --data data --date 2026-03-01 --no-fits");
    lab
}

fn export_rows(lab: &TestLab, format: &str) -> Vec<HashMap<String, String>> {
    let text = lab.run_ok(&format!("export data --format {format} --out -"));
    let mut reader = csv::Reader::from_reader(text.as_bytes());
    reader.deserialize().map(Result::unwrap).collect()
}

/// Returns the level of `factor`, n and the mean in each row of a summary of `source`.
fn summarise_trial_counts_by_factor(lab: &TestLab, source: &str, factor: &str) -> Vec<[Value; 3]> {
    let summary = lab.run_json(&format!(
        "summarise {source} --measure trials --by {factor}"
    ));
    let rows = summary.as_array().unwrap().iter();
    rows.map(|row| [factor, "n", "mean"].map(|key| row[key].clone()))
        .collect()
}

#[test]
fn trial_columns_named_like_labels_are_kept_beside_the_labels() {
    let lab = simulate_study(PROTOCOL);
    let rows = export_rows(&lab, "trials");
    assert_eq!(rows.len(), 18);
    for (column, expected) in [
        ("group", ""),
        ("trial_group", "7"),
        ("scored", "1"),
        ("trial_scored", "0"),
        ("sex", "F"),
        ("trial_sex", "5"),
        ("session_number", "1"),
    ] {
        assert_eq!(rows[0][column], expected, "{column}");
    }
}

#[test]
fn exported_trials_give_the_same_summary_as_the_data_directory() {
    let lab = simulate_study(&PROTOCOL.replace(", sex = '5'", ""));
    let first_session = &export_rows(&lab, "sessions")[0]["session"];
    lab.run_ok(&format!("exclude A {first_session} --reason x --data data"));
    assert_ne!(export_rows(&lab, "sessions")[0]["left_out"], "");
    lab.run_ok("export data --format trials --out trials.csv");
    for (factor, row_count) in [("session", 3), ("sex", 2), ("study", 1)] {
        let expected = summarise_trial_counts_by_factor(&lab, "data", factor);
        assert_eq!(expected.len(), row_count, "{factor}");
        assert_eq!(
            summarise_trial_counts_by_factor(&lab, "trials.csv", factor),
            expected
        );
    }
}

#[test]
fn spare_copy_of_a_protocol_does_not_redefine_measures() {
    let original = format!("{PROTOCOL}measures.score = 'trials'\n");
    let lab = simulate_study(&original);
    let read_score = || export_rows(&lab, "sessions")[0]["measure_score"].clone();
    let copy = original.replace("'trials'", "'trials * 100'");
    lab.write_file("protocols/t - Copy.toml", &copy);
    assert_eq!(read_score(), "3");

    // Two files have the title and neither has the name, so the stored copy applies.
    fs::remove_file(lab.resolve_path("studies/one.toml")).unwrap();
    fs::remove_file(lab.resolve_path("protocols/t.toml")).unwrap();
    let renamed = original.replace("'trials'", "'trials * 2'");
    lab.write_file("protocols/u.toml", &renamed);
    assert_eq!(read_score(), "3");

    fs::remove_file(lab.resolve_path("protocols/t - Copy.toml")).unwrap();
    assert_eq!(read_score(), "6");
}
