//! Replays an hour of a real pigeon's pecks through `simulate` and through the daemon.

use crate::lab::{TestLab, read_event_rows};
use std::fs;
use std::path::{Path, PathBuf};

/// The directories of two sessions that have the same seed and inputs.
struct SessionPair {
    simulated: PathBuf,
    live: PathBuf,
}

fn get_pecks_path() -> PathBuf {
    let samples_directory = fs::canonicalize(std::env::var("OPERANT_SAMPLES").unwrap()).unwrap();
    samples_directory.join("pigeon_responses.csv")
}

/// Replays the pecks in the simulator, and on a virtual board at `speed` times real time.
fn run_simulated_and_live_sessions(lab: &TestLab, session_length: &str, speed: u32) -> SessionPair {
    let inputs = format!("--inputs {}", get_pecks_path().display());
    let options = format!("--seed 5 --set session_length={session_length}");

    let result = lab.run_json(&format!(
        "simulate concurrent_vi --data sim {inputs} {options}"
    ));
    let simulated = lab.resolve_path(result["folder"].as_str().unwrap());

    let _board = lab.spawn_virtual_board(1, &format!("{inputs} --speed {speed}"));
    let _daemon = lab.spawn_daemon();
    let live = lab.start_session(&format!("1 --subject P --protocol concurrent_vi {options}"));
    lab.wait_for_session_close_and_fits(1);
    lab.run_ok("verify .");
    SessionPair { simulated, live }
}

/// Asserts that the session logged every scripted edge before its end, and returns their count.
fn verify_input_edges(session_directory: &Path) -> usize {
    let (end_time, _, _) = read_event_rows(session_directory, "end")[0];
    let mut script = csv::Reader::from_path(get_pecks_path()).unwrap();
    let expected_edges: Vec<_> = script
        .deserialize::<(f64, String, String)>()
        .map(Result::unwrap)
        .filter(|(time, _, _)| *time < end_time)
        .collect();
    assert_eq!(read_event_rows(session_directory, "input"), expected_edges);
    expected_edges.len()
}

#[test]
#[ignore = "needs OPERANT_SAMPLES"]
fn an_hour_on_an_accelerated_board_matches_the_simulator_to_the_microsecond() {
    let lab = TestLab::new(1, "");
    let script = fs::read_to_string(get_pecks_path()).unwrap();
    let edge_count = script.lines().count() - 1;

    let SessionPair { simulated, live } = run_simulated_and_live_sessions(&lab, "61min", 500);

    assert_eq!(verify_input_edges(&simulated), edge_count);
    assert_eq!(verify_input_edges(&live), edge_count);
    let live_outputs = read_event_rows(&live, "output");
    assert_eq!(read_event_rows(&simulated, "output"), live_outputs);
    println!(
        "{edge_count} input edges, {} output edges",
        live_outputs.len()
    );
}

#[test]
#[ignore = "needs OPERANT_SAMPLES, and takes over two minutes"]
fn two_minutes_in_real_time_match_the_simulator() {
    let lab = TestLab::new(1, "");

    let SessionPair { simulated, live } = run_simulated_and_live_sessions(&lab, "2min", 1);

    let edge_count = verify_input_edges(&live);
    assert_eq!(verify_input_edges(&simulated), edge_count);
    for kind in ["state", "requires", "earned", "deliver"] {
        assert_eq!(
            read_event_rows(&simulated, kind),
            read_event_rows(&live, kind)
        );
    }

    // In real time an output can be late, so only the sequence of output edges must match.
    let simulated_outputs = read_event_rows(&simulated, "output");
    let live_outputs = read_event_rows(&live, "output");
    assert_eq!(simulated_outputs.len(), live_outputs.len());
    let mut exact_time_count = 0;
    for (expected, (time, name, value)) in simulated_outputs.iter().zip(&live_outputs) {
        let (expected_time, expected_name, expected_value) = expected;
        assert_eq!((name, value), (expected_name, expected_value));
        if time == expected_time {
            exact_time_count += 1;
        }
    }
    assert!(live_outputs.iter().any(|(_, name, _)| name == "feeder"));
    println!(
        "{edge_count} input edges; {exact_time_count} of {} output edges to the microsecond",
        live_outputs.len()
    );
}
