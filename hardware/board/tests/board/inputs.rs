//! Tests of the spike filter, the debouncer and chatter detection.

use crate::harness::*;
use operant_board::*;

/// Returns the timestamps of the edges that the board confirms, of those at `raw_edges`.
fn filter_edges(raw_edges: &[u64]) -> Vec<u64> {
    Harness::new()
        .toggle_input(0, raw_edges.iter().copied())
        .advance_to(1_000_000)
        .find_input_edges(0)
}

#[test]
fn a_bounce_is_one_response_stamped_at_its_first_edge() {
    let raw_edges = [
        1000, 1100, 1300, 2500, 3200, 90_000, 90_200, 90_600, 92_000, 93_000,
    ];
    assert_eq!(filter_edges(&raw_edges), [1000, 90_000]);
}

#[test]
fn a_spike_is_no_response_and_a_short_tap_keeps_both_edges() {
    assert_eq!(filter_edges(&[1000, 1499]), []);
    assert_eq!(filter_edges(&[1000, 1500]), [1000, 1500]);
    assert_eq!(filter_edges(&[1000, 50_000, 50_499]), [1000]);
}

#[test]
fn a_press_after_a_spike_has_its_own_timestamp() {
    assert_eq!(filter_edges(&[1000, 1100, 1700]), [1700]);
}

#[test]
fn with_the_filters_off_every_edge_counts() {
    let mut config = make_config();
    config.inputs[0].debounce_us = 0;
    config.inputs[0].spike_filter_us = 0;
    let raw_edges = [10, 11, 12, 500];
    assert_eq!(
        Harness::with_config(config)
            .toggle_input(0, raw_edges)
            .advance_to(500)
            .find_input_edges(0),
        raw_edges
    );
}

#[test]
fn an_active_low_input_held_at_the_start_is_recorded_before_the_session_begins() {
    let mut config = make_config();
    config.inputs[0].is_active_high = false;
    config.inputs[1].is_enabled = false;
    let mut harness = Harness::with_config(config);
    let line = Line::new(0);
    let expected = [
        (0, BoardEvent::Input { line, active: true }),
        (0, BoardEvent::Started),
        (
            1000,
            BoardEvent::Input {
                line,
                active: false,
            },
        ),
    ];
    assert_eq!(
        harness
            .toggle_input(0, [1000])
            .toggle_input(1, [2000])
            .advance_to(9000)
            .read_events(),
        expected
    );
}

#[test]
fn later_events_wait_for_an_undecided_edge() {
    let mut harness = Harness::new();
    harness
        .toggle_input(0, [1000])
        .advance_to(1200)
        .send_mark(0, MarkCommand::Code(5));
    assert_eq!(
        harness.advance_to(1499).read_events(),
        [(0, BoardEvent::Started)]
    );
    let press = BoardEvent::Input {
        line: Line::new(0),
        active: true,
    };
    assert_eq!(
        harness.advance_to(1500).read_events()[1..],
        [(1000, press), (1200, BoardEvent::Mark(5))]
    );
}

#[test]
fn a_chattering_input_is_reported_and_does_not_delay_another() {
    let mut harness = Harness::new();
    harness
        .toggle_input(0, (1000..100_000).step_by(20))
        .toggle_input(1, [100_001]);
    assert_eq!(
        harness
            .toggle_input(0, (100_020..103_000).step_by(20))
            .find_input_edges(1),
        [100_001]
    );
    assert_eq!(
        harness
            .find_times(BoardEvent::Chatter { line: Line::new(0) })
            .len(),
        1
    );
    // The input stops at its active level, which is recorded once it is unmuted.
    assert_eq!(harness.advance_to(300_000).pins.input_levels & 1, 1);
    assert_eq!(harness.find_input_edges(0).len(), 1);
}

#[test]
fn whatever_the_noise_the_stream_is_ordered_and_ends_at_the_pins_levels() {
    for seed in 0..300 {
        let mut rng = oorandom::Rand32::new(seed);
        let mut harness = Harness::new();
        let max_gap = [30, 400, 4000][seed as usize % 3];
        let mut now = 0;
        for _ in 0..250 {
            now += u64::from(rng.rand_range(0..max_gap));
            harness.toggle_input(rng.rand_range(0..3) as u8, [now]);
        }
        harness.advance_to(now + 100_000);
        for line in 0..3 {
            assert_eq!(
                harness.find_input_edges(line).len() % 2,
                usize::from(harness.pins.input_levels >> line & 1)
            );
        }
    }
}
