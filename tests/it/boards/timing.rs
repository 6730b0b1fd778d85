//! Checks the sync pulses, clock offsets and reaction times that a session records.

use super::{BOARD_ID, Edge, create_scripted_lab, generate_toggles, read_times_us, to_micros};
use crate::lab::{TestLab, read_event_rows, read_json};
use serde_json::json;
use std::path::PathBuf;

/// Runs `blink.toml` for `length`, on a board whose clock waits for the PC.
fn run_blink_session(lab: &TestLab, length: &str) -> PathBuf {
    let _board = lab.spawn_virtual_board(
        1,
        &format!("--id {BOARD_ID} --inputs inputs.csv --speed 100"),
    );
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session(&format!(
        "1 --subject A --protocol blink.toml --set length={length}"
    ));
    lab.wait_for_session_close_and_fits(1);
    lab.run_ok("verify data");
    session
}

#[test]
fn the_log_records_sync_pulses_clock_offsets_and_reactions_that_match_the_summary() {
    // The last 30 edges of the magazine occur while a key is being debounced.
    let mut edges = generate_toggles("magazine", 1_000_000, 1_000_000, 100);
    for second in 71..=100 {
        let time_us = second * 1_000_000;
        edges.extend(generate_toggles("left_key", time_us - 100, 250, 3));
        edges.push(Edge {
            time_us: time_us + 100_000,
            device: "left_key",
            is_active: false,
        });
    }
    let lab = create_scripted_lab(&edges);

    let session = run_blink_session(&lab, "2min");

    let sync_times_us = read_times_us(&session, "sync", "");
    assert!(sync_times_us.len() > 20);
    for [onset_us, offset_us] in sync_times_us.as_chunks::<2>().0 {
        assert_eq!(offset_us - onset_us, 50_000);
    }
    let sync_periods_us: Vec<_> = sync_times_us
        .windows(3)
        .step_by(2)
        .map(|times_us| times_us[2] - times_us[0])
        .collect();
    for period_us in &sync_periods_us {
        assert!((500_000..=9_500_000).contains(period_us));
    }
    assert_ne!(sync_periods_us[0], sync_periods_us[1]);

    let (_, name, value) = &read_event_rows(&session, "clock")[0];
    assert_eq!(name, "pc_offset");
    assert!(value.parse::<f64>().is_ok());

    let input_times_us = read_times_us(&session, "input", "magazine");
    let output_times_us = read_times_us(&session, "output", "house_light");
    let mut delays_us: Vec<_> = output_times_us
        .iter()
        .zip(input_times_us)
        .map(|(output_us, input_us)| output_us - input_us)
        .collect();
    let logged_delays_us: Vec<_> = read_event_rows(&session, "reaction")
        .iter()
        .map(|(_, _, delay_s)| to_micros(delay_s.parse().unwrap()))
        .collect();
    assert_eq!(logged_delays_us, delays_us);

    delays_us.sort();
    let median_us = delays_us[50];
    let worst_us = delays_us[99];
    let slow_path_count = read_times_us(&session, "reaction", "pc").len();
    let expected = json!({
        "reactions": 100,
        "median_us": median_us,
        "worst_us": worst_us,
        "slow_path": slow_path_count,
    });
    assert_eq!(read_json(session.join("summary.json"))["timing"], expected);
    assert_eq!(slow_path_count, 30);
    assert_eq!(median_us, 500);
    assert_eq!(worst_us, 900);
}

#[test]
fn chattering_inputs_cannot_starve_another_input() {
    // The left key is fast enough to be muted. The right is not, but never passes its spike filter.
    let left_chatter = generate_toggles("left_key", 1000, 40, 50_000);
    let right_chatter = generate_toggles("right_key", 1000, 310, 6400);
    let responses = generate_toggles("magazine", 100_000, 45_000, 40);
    let expected_times_us: Vec<_> = responses.iter().map(|edge| edge.time_us).collect();
    let lab = create_scripted_lab(&[left_chatter, right_chatter, responses].concat());

    let session = run_blink_session(&lab, "3s");

    assert_eq!(
        read_times_us(&session, "input", "magazine"),
        expected_times_us
    );
    assert!(!read_times_us(&session, "chatter", "left_key").is_empty());
    let summary = read_json(session.join("summary.json"));
    assert_eq!(summary["lost_edges"], 0);
    assert_eq!(summary["gaps"], json!([]));

    // A pending edge delays the stream by at most one debounce interval and one spike filter.
    let output_times_us = read_times_us(&session, "output", "house_light");
    assert_eq!(output_times_us.len(), expected_times_us.len());
    for (output_us, input_us) in output_times_us.iter().zip(expected_times_us) {
        assert!(output_us - input_us <= 5500);
    }
}
