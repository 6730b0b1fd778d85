//! Runs sessions under real faults: killed processes, unplugged cables and full disks.

mod alarms;
mod chaos;
mod environment;
mod log_oracle;
mod restarts;

use crate::lab::{ChildGuard, TestLab, read_event_rows, wait_until};
use log_oracle::assert_log_matches_script;
use rustix::process::Signal;
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The signals that disconnect and reconnect a virtual board's cable.
const UNPLUG_CABLE_SIGNAL: Signal = Signal::USR1;
const PLUG_IN_CABLE_SIGNAL: Signal = Signal::USR2;

/// Every third poke is reinforced, so a ratio that loses its count is detectable.
const FR_3_PROTOCOL: &str = r#"
ends = { after = "length" }
[params]
length = "20 min"
[schedules]
poke = { response = "left_key", FR = 3 }
[states.work]
hold = ["house_light"]
when = [{ earned = "poke", deliver = { feeder = 1 } }]
"#;

/// An edge of an input.
#[derive(Clone, Debug, PartialEq)]
struct Edge {
    time_us: i64,
    device: String,
    is_active: bool,
}

impl Edge {
    fn new(time_us: i64, device: &str, is_active: bool) -> Self {
        Self {
            time_us,
            device: device.into(),
            is_active,
        }
    }
}

fn to_micros(seconds: f64) -> i64 {
    (seconds * 1e6).round() as i64
}

/// Returns five minutes of random pokes and head entries.
fn generate_random_input_edges(seed: u64) -> Vec<Edge> {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut time_us = 100_000;
    let mut edges = Vec::new();
    while time_us < 300_000_000 {
        let device = if rng.u8(..4) == 0 {
            "magazine"
        } else {
            "left_key"
        };
        for is_active in [true, false] {
            time_us += rng.i64(30_000..200_000);
            edges.push(Edge::new(time_us, device, is_active));
        }
    }
    edges
}

fn spawn_board_with_inputs(
    lab: &TestLab,
    chamber: usize,
    edges: &[Edge],
    options: &str,
) -> ChildGuard {
    let mut table = String::from("time_s,name,value\n");
    for edge in edges {
        let time_s = edge.time_us as f64 / 1e6;
        table += &format!("{time_s},{},{}\n", edge.device, u8::from(edge.is_active));
    }
    lab.write_file(&format!("inputs{chamber}.csv"), &table);
    lab.spawn_virtual_board(chamber, &format!("--inputs inputs{chamber}.csv {options}"))
}

/// Spawns a board that plays the script whose seed is `chamber`.
fn spawn_scripted_board(lab: &TestLab, chamber: usize) -> ChildGuard {
    spawn_board_with_inputs(
        lab,
        chamber,
        &generate_random_input_edges(chamber as u64),
        "",
    )
}

fn start_fr_3(lab: &TestLab, chamber: usize, options: &str) -> PathBuf {
    lab.write_file("fr3.toml", FR_3_PROTOCOL);
    lab.start_session(&format!(
        "{chamber} --subject R{chamber} --protocol fr3.toml {options}"
    ))
}

/// Starts FR 3 in a lab of one chamber, and waits until its first pellet is logged.
///
/// Returns the lab, the board, the daemon and the session's directory. Bound as a tuple, the
/// processes are dropped before the lab.
fn start_session_until_first_pellet(
    extra_rack_toml: &str,
) -> (TestLab, ChildGuard, ChildGuard, PathBuf) {
    let lab = TestLab::new(1, extra_rack_toml);
    let board = spawn_scripted_board(&lab, 1);
    let daemon = lab.spawn_daemon();
    let session = start_fr_3(&lab, 1, "");
    wait_for_row(&session, "deliver");
    (lab, board, daemon, session)
}

#[track_caller]
fn wait_for_row(session: &Path, kind: &str) {
    wait_until(&format!("a row of kind `{kind}`"), || {
        read_event_rows(session, kind).pop()
    });
}

#[track_caller]
fn wait_for_state(lab: &TestLab, chamber: usize, state: &str) -> Value {
    lab.wait_for_chamber_status(chamber, &format!("the state `{state}`"), |status| {
        status["state"] == state
    })
}

fn wait_for_next_pellet(lab: &TestLab, chamber: usize) {
    let initial_count = wait_for_state(lab, chamber, "running")["session"]["pellets"].as_u64();
    lab.wait_for_chamber_status(chamber, "a pellet", |status| {
        status["session"]["pellets"].as_u64() > initial_count
    });
}

fn has_alarm(summary: &Value, name: &str) -> bool {
    let Some(alarms) = summary["alarms"].as_array() else {
        return false;
    };
    alarms.iter().any(|alarm| alarm["name"] == name)
}

#[track_caller]
fn wait_for_alarm(lab: &TestLab, chamber: usize, name: &str) {
    lab.wait_for_chamber_status(chamber, name, |status| has_alarm(&status["session"], name));
}

/// Waits for another pellet in chamber 1, stops its session, and checks the log.
#[track_caller]
fn assert_session_continues_then_stop_it(lab: &TestLab, session: &Path) {
    wait_for_next_pellet(lab, 1);
    lab.run_ok("stop 1");
    assert_log_matches_script(lab, 1, session);
}
