//! Protocols driven through every trial outcome by an input script in `scripts/`.

use crate::lab::{TestLab, read_event_rows};
use itertools::Itertools;
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// Simulates `protocol` with its input script, and returns the session's directory.
fn simulate_script(lab: &TestLab, protocol: &str, settings: &[&str]) -> PathBuf {
    let script_path = format!(
        "{}/tests/it/protocol_library/scripts/{protocol}.csv",
        env!("CARGO_MANIFEST_DIR")
    );
    lab.write_file("script.csv", &fs::read_to_string(script_path).unwrap());
    let options = settings
        .iter()
        .map(|setting| format!("--set {setting}"))
        .join(" ");
    let output = lab.run_json(&format!(
        "simulate {protocol} --data data --seed 1 --inputs script.csv {options}"
    ));
    lab.resolve_path(output["folder"].as_str().unwrap())
}

/// Returns the values of `columns` in each row of the trial table, joined with commas.
fn read_trials(session_directory: &Path, columns: &[&str]) -> Vec<String> {
    let mut reader = csv::Reader::from_path(session_directory.join("trials.csv")).unwrap();
    let mut trials = Vec::new();
    for row in reader.deserialize::<HashMap<String, String>>() {
        let row = row.unwrap();
        trials.push(columns.iter().map(|&column| &row[column]).join(","));
    }
    trials
}

#[test]
fn rat_gambling_gives_each_option_its_published_reward_or_timeout() {
    let lab = TestLab::new(0, "");

    let session = simulate_script(&lab, "rat_gambling", &["session_length=450s"]);

    assert_eq!(
        read_trials(&session, &["outcome", "option", "reward", "timeout"]),
        [
            "premature,0,0,5",
            "omission,0,0,0",
            "premature,0,0,5",
            "win,1,1,0",
            "win,2,2,0",
            "loss,1,0,5",
            "loss,3,0,30",
            "win,3,3,0",
            "loss,2,0,10",
            "win,4,4,0",
            "loss,4,0,40",
        ]
    );
    // The hole is already lit when the first flash starts, so falling edges are counted.
    let flash_count = read_event_rows(&session, "output")
        .into_iter()
        .filter(|(time_s, device, value)| *time_s > 406.0 && device == "hole_2" && value == "0")
        .count();
    assert_eq!(flash_count, 20);
}

#[test]
fn delayed_matching_reinforces_only_the_sample_and_distinguishes_omissions() {
    let lab = TestLab::new(0, "");
    let settings = [
        "session_trials=6",
        "iti=1s",
        "response_time=3s",
        "timeout=1s",
        "delay_unit=100ms",
    ];

    let session = simulate_script(&lab, "delayed_matching", &settings);

    assert_eq!(
        read_trials(&session, &["outcome", "choice_latency", "reward"]),
        [
            "correct,1,1",
            "error,1,0",
            "sample_omission,,0",
            "poke_omission,,0",
            "choice_omission,,0",
            "correct,1,1",
        ]
    );
}

#[test]
fn go_no_go_reinforces_hits_and_correct_rejections() {
    let lab = TestLab::new(0, "");
    let settings = ["session_trials=4", "iti=2s", "cue_time=3s", "timeout=1s"];

    let session = simulate_script(&lab, "go_no_go", &settings);

    assert_eq!(
        read_trials(&session, &["go", "outcome", "press_latency", "reward"]),
        [
            "0,false_alarm,1,0",
            "1,hit,1,1",
            "0,correct_rejection,,1",
            "1,miss,,0"
        ]
    );
}
