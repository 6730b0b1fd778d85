//! A log records every edge and is independent of link latency, and replay detects any edit to it.

use super::{concurrent_vi, risky_choice};
use crate::support::responder::Responder;
use crate::support::{
    CompletedSession, ExecutionMode, HIGH_LATENCY_LINK, MICROS_PER_MS, MICROS_PER_SECOND,
    SessionFixture, get_seed_range,
};
use itertools::Itertools;
use operant_board::{Line, Micros};
use operant_protocol::SemanticsVersion;
use operant_random::SeededRng;
use operant_sim::{InputEdge, InputScript};
use sha2::{Digest, Sha256};

/// The kinds of row that record a decision of the protocol.
const DECISION_KINDS: [&str; 8] = [
    "state", "requires", "earned", "set", "deliver", "trial", "column", "end",
];

fn create_short_fixtures(seed: u64) -> [SessionFixture; 2] {
    let risky_settings = ["session_length=4 min", "ldw=true", "fixed_interval=2 s"];
    [
        SessionFixture::new("concurrent_vi", &["session_length=3 min"], seed),
        SessionFixture::new("risky_choice", &risky_settings, seed),
    ]
}

/// Generates independent edges on all five inputs, many closer together than the link's delay.
fn generate_dense_inputs(seed: u64) -> InputScript {
    let mut rng = SeededRng::new(seed, "test", "scramble");
    let mut edges = Vec::new();
    for line_index in 0..5 {
        let mut time = 0;
        let mut is_active = false;
        while time < 400 * MICROS_PER_SECOND {
            let max_gap = if rng.sample_index(4) == 0 {
                8 * MICROS_PER_SECOND
            } else {
                20 * MICROS_PER_MS
            };
            time += 6 * MICROS_PER_MS + rng.sample_index(max_gap as usize) as u64;
            is_active = !is_active;
            edges.push(InputEdge {
                at: Micros(time),
                line: Line::new(line_index),
                is_active,
            });
        }
    }
    InputScript::new(edges)
}

fn list_decision_rows(session: &CompletedSession) -> Vec<&str> {
    let rows = session.events_csv.lines();
    rows.filter(|row| DECISION_KINDS.contains(&row.split(',').nth(1).unwrap()))
        .collect()
}

/// Returns the log that `rows` make up, with the row at `index` replaced by `replacement`.
fn replace_row(rows: &[&str], index: usize, replacement: &str) -> Vec<u8> {
    let mut edited_rows = rows.to_vec();
    edited_rows[index] = replacement;
    edited_rows.concat().into_bytes()
}

/// Simulates a session, and returns the first 8 bytes of its log's SHA-256 in hexadecimal.
fn hash_session_log(fixture: &SessionFixture, responder: Responder) -> String {
    let log = fixture
        .run_session_and_verify_replay(ExecutionMode::Simulator, responder)
        .events_csv;
    // Replay takes alarms as given, so their wording and thresholds are free to change.
    let hashed_text = log
        .lines()
        .filter(|row| !row.contains(",alarm,"))
        .join("\n");
    hex::encode(&Sha256::digest(hashed_text)[..8])
}

#[test]
fn log_contains_exactly_the_edges_that_occurred() {
    for seed in 0..8 {
        for fixture in create_short_fixtures(seed) {
            let mut responder = Responder::with_random_presses(seed, 0..300 * MICROS_PER_MS);

            let session = fixture
                .run_session_and_verify_replay(ExecutionMode::for_seed(seed), &mut responder);

            assert_eq!(session.edges.outputs, responder.observed_edges.outputs);
            let end_time = (session.build_summary().duration_s * 1e6) as u64;
            for (device, produced_edges) in &responder.observed_edges.inputs {
                let logged_edges = &session.edges.inputs[device];
                assert!(produced_edges.starts_with(logged_edges));
                // Only edges at or after the end of the session may be missing from the log.
                for &(time, _) in &produced_edges[logged_edges.len()..] {
                    assert!(time + MICROS_PER_MS >= end_time);
                }
            }
        }
    }
}

#[test]
fn link_latency_changes_no_decision_or_pulse_count() {
    for fixture in get_seed_range(12).flat_map(create_short_fixtures) {
        let seed = fixture.seed;
        let baseline = fixture
            .run_session_and_verify_replay(ExecutionMode::Simulator, generate_dense_inputs(seed));
        let expected_decisions = list_decision_rows(&baseline);
        let expected_pulses = baseline.build_summary().pulses;
        assert!(expected_pulses["feeder"] > 0);

        for max_delay_us in [0, 2 * MICROS_PER_MS, 80 * MICROS_PER_MS] {
            let mode = ExecutionMode::VirtualLink(max_delay_us);

            let session = fixture.run_session_and_verify_replay(mode, generate_dense_inputs(seed));

            assert!(
                list_decision_rows(&session) == expected_decisions,
                "seed {seed}, {mode:?}"
            );
            assert_eq!(
                session.build_summary().pulses,
                expected_pulses,
                "seed {seed}, {mode:?}"
            );
        }
    }
}

#[test]
fn most_reactions_use_the_next_step_table_on_a_high_latency_link() {
    for fixture in create_short_fixtures(1) {
        let responder = Responder::with_random_presses(1, 0..MICROS_PER_SECOND);

        let session = fixture.run_session_and_verify_replay(HIGH_LATENCY_LINK, responder);

        let timing = session.build_summary().timing;
        assert!(timing.median_us <= Some(500), "{timing:?}");
        assert!(
            timing.slow_path_count * 2 < timing.reaction_count,
            "{timing:?}"
        );
    }
}

#[test]
fn replay_reports_an_edited_or_deleted_row_as_the_first_difference() {
    for fixture in create_short_fixtures(1) {
        let responder = Responder::with_random_presses(1, 0..MICROS_PER_SECOND);
        let log = fixture
            .run_session_and_verify_replay(HIGH_LATENCY_LINK, responder)
            .events_csv;
        let rows = log.split_inclusive('\n').collect_vec();

        for pattern in [",requires,", ",earned,", ",deliver,"] {
            let index = rows.iter().rposition(|row| row.contains(pattern)).unwrap();
            let line_number = index as u64 + 1;
            let mut fields = rows[index].split(',').collect_vec();
            fields[3] = "77";
            let edited_row = fields.join(",");

            let after_edit = fixture.replay_log(&replace_row(&rows, index, &edited_row));
            let after_deletion = fixture.replay_log(&replace_row(&rows, index, ""));

            let difference = after_edit.first_difference.unwrap();
            assert_eq!(difference.line_number, line_number);
            assert_eq!(&*difference.logged, edited_row.trim());
            assert_eq!(&*difference.replayed, rows[index].trim());
            assert_eq!(
                after_deletion.first_difference.unwrap().line_number,
                line_number
            );
        }
        for pattern in [",input,left_lever,1", ",output,feeder,1"] {
            let index = rows.iter().position(|row| row.contains(pattern)).unwrap();

            let after_deletion = fixture.replay_log(&replace_row(&rows, index, ""));

            assert_eq!(
                after_deletion.first_difference.unwrap().line_number,
                index as u64 + 1
            );
        }
    }
}

/// If a hash changes, logs of this version do not replay: increment `SemanticsVersion::CURRENT` as well.
#[test]
fn seeded_logs_change_only_with_the_semantics_version() {
    let concurrent_vi_hash = hash_session_log(
        &SessionFixture::new("concurrent_vi", &[], 1),
        concurrent_vi::create_boundary_responder(1, concurrent_vi::DEFAULT_MEAN_INTERVALS_US),
    );
    let risky_choice_hash = hash_session_log(
        &SessionFixture::new("risky_choice", &["ldw=true"], 1),
        risky_choice::create_boundary_responder(1),
    );

    assert_eq!(
        (
            SemanticsVersion::CURRENT.0,
            &*concurrent_vi_hash,
            &*risky_choice_hash
        ),
        (2, "fe8b98580344ce58", "5979064e83ec0462")
    );
}
