//! Checks the log of a closed FR 3 session against its chamber's input script.

use super::{Edge, generate_random_input_edges, to_micros};
use crate::lab::TestLab;
use std::ops::RangeInclusive;
use std::path::Path;

/// The last edge may still be in its spike filter at the close.
const SPIKE_FILTER_US: i64 = 1000;
/// A new stream reports the inputs that are active, and debounces the edges that follow.
const STREAM_START_DEBOUNCE_US: i64 = 6000;

#[derive(Default)]
struct ParsedLog {
    inputs: Vec<Edge>,
    unknown_spans_us: Vec<RangeInclusive<i64>>,
    end_us: i64,
    poke_count: i64,
    requested_pellet_count: i64,
    pending_pellet_count: i64,
    active_outputs: Vec<String>,
}

impl ParsedLog {
    fn add_row(&mut self, row: &csv::StringRecord, chamber: usize) {
        let time_us = to_micros(row[0].parse().unwrap());
        let value = row[3].parse().unwrap_or(0.0);
        let detail = &row[4];
        match (&row[1], &row[2]) {
            ("input", name) => {
                self.inputs.push(Edge::new(time_us, name, value == 1.0));
                if name == "left_key" && value == 1.0 && detail.is_empty() {
                    self.poke_count += 1;
                }
            }
            ("deliver", _) => {
                self.requested_pellet_count += 1;
                self.pending_pellet_count += 1;
            }
            ("output", name) if value == 1.0 => {
                if name == "feeder" {
                    self.pending_pellet_count -= 1;
                }
                self.active_outputs.push(name.to_string());
            }
            ("output", name) => self.active_outputs.retain(|output| output != name),
            ("undelivered", "feeder") => self.pending_pellet_count -= value as i64,
            ("unknown", "feeder") => {
                // The value counts every pending pellet, and one that the next poke would earn.
                let excess = value as i64 - self.pending_pellet_count;
                let max_excess = i64::from(self.poke_count % 3 == 2);
                assert!(
                    (0..=max_excess).contains(&excess),
                    "chamber {chamber}: {row:?}"
                );
                self.pending_pellet_count = 0;
            }
            ("unknown", _) => self
                .unknown_spans_us
                .push(time_us - to_micros(value)..=time_us + STREAM_START_DEBOUNCE_US),
            ("board", "boot") => self.active_outputs.clear(),
            _ => {}
        }
        assert!(
            self.pending_pellet_count >= 0 && detail != "unexpected",
            "chamber {chamber}: duplicate output at {row:?}"
        );
        self.end_us = time_us;
    }

    /// Returns those of `edges` that are before the end and outside every unknown span.
    fn select_known_edges<'a>(&self, edges: &'a [Edge]) -> Vec<&'a Edge> {
        let mut known_edges = Vec::new();
        for edge in edges {
            if edge.time_us < self.end_us - SPIKE_FILTER_US
                && !self
                    .unknown_spans_us
                    .iter()
                    .any(|span| span.contains(&edge.time_us))
            {
                known_edges.push(edge);
            }
        }
        known_edges
    }
}

/// Asserts that no edge or pellet was lost or duplicated. Returns the number of edges compared.
#[track_caller]
pub fn assert_log_matches_script(lab: &TestLab, chamber: usize, session: &Path) -> usize {
    let verified = lab.run_json(&format!("verify data/R{chamber}"))["sessions"].take();
    assert_eq!(
        verified.as_array().unwrap().len(),
        1,
        "expected one session, in one log"
    );
    assert_eq!(verified[0]["sealed"], true);

    let mut log = ParsedLog::default();
    let mut reader = csv::Reader::from_path(session.join("events.csv")).unwrap();
    for row in reader.records() {
        log.add_row(&row.unwrap(), chamber);
    }
    assert_eq!(
        log.requested_pellet_count,
        log.poke_count / 3,
        "chamber {chamber}: requested pellets"
    );
    assert_eq!(
        log.pending_pellet_count, 0,
        "chamber {chamber}: pending pellets"
    );
    assert!(
        log.active_outputs.is_empty(),
        "chamber {chamber} left on {:?}",
        log.active_outputs
    );

    let script = generate_random_input_edges(chamber as u64);
    let expected = log.select_known_edges(&script);
    let logged = log.select_known_edges(&log.inputs);
    for (logged_edge, expected_edge) in logged.iter().zip(&expected) {
        assert_eq!(logged_edge, expected_edge, "chamber {chamber}");
    }
    assert_eq!(logged.len(), expected.len(), "chamber {chamber}");
    assert!(!logged.is_empty());
    logged.len()
}
