//! Checks board discovery, the self-test, flashing, and the timing that a session records.

mod discovery;
mod mock_port;
mod selftest;
mod timing;

use crate::lab::{TestLab, read_event_rows};
use operant_board::Micros;
use std::{fmt::Write, path::Path};

const BOARD_ID: &str = "00000000000000a1";
const RACK: &str = r#"[chambers.1]
wiring = "two_lever"
board = "00000000000000a1"
"#;
/// The house light follows the magazine's input.
const BLINK_PROTOCOL: &str = r#"ends = { after = "length" }
[params]
length = "1 h"
[states.dark]
when = [{ response = "magazine", goto = "lit" }]
[states.lit]
hold = ["house_light"]
when = [{ release = "magazine", goto = "dark" }]
"#;

#[derive(Clone, Copy)]
struct Edge {
    time_us: u64,
    device: &'static str,
    is_active: bool,
}

fn to_micros(seconds: f64) -> u64 {
    Micros::from_secs_f64(seconds).0
}

/// Returns a lab with the protocol `blink.toml`, and with `edges` in `inputs.csv`.
fn create_scripted_lab(edges: &[Edge]) -> TestLab {
    let mut table = String::from("time_s,name,value\n");
    for edge in edges {
        let time = Micros(edge.time_us);
        writeln!(table, "{time},{},{}", edge.device, u8::from(edge.is_active)).unwrap();
    }
    let lab = TestLab::new(0, RACK);
    lab.write_file("inputs.csv", &table);
    lab.write_file("blink.toml", BLINK_PROTOCOL);
    lab
}

/// Returns `count` alternating edges of `device`, of which the first is an onset.
fn generate_toggles(
    device: &'static str,
    start_us: u64,
    interval_us: u64,
    count: u64,
) -> Vec<Edge> {
    (0..count)
        .map(|index| Edge {
            time_us: start_us + index * interval_us,
            device,
            is_active: index % 2 == 0,
        })
        .collect()
}

/// Returns the time of each row of the log that has this `kind` and `name`.
fn read_times_us(session: &Path, kind: &str, name: &str) -> Vec<u64> {
    let mut times_us = Vec::new();
    for (time_s, row_name, _) in read_event_rows(session, kind) {
        if row_name == name {
            times_us.push(to_micros(time_s));
        }
    }
    times_us
}
