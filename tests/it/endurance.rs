//! Very long sessions, run through the real link and log code in virtual time.

use crate::support::rig::VirtualRig;
use crate::support::{ExecutionMode, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture};
use allocation_counter::measure;
use operant_board::{Line, Micros};
use operant_session::runtime::RecoveryPolicy;
use operant_sim::{InputEdge, InputScript};

const MICROS_PER_HOUR: u64 = 3600 * MICROS_PER_SECOND;
/// The period with which a 32-bit microsecond counter overflows.
const U32_COUNTER_OVERFLOW_US: u64 = 1 << 32;
const PRESS_DURATION: u64 = 90 * MICROS_PER_MS;

/// Generates a press every `period` for `duration`, changing lever after every five presses.
fn generate_presses(period: u64, duration: u64) -> Vec<InputEdge> {
    let mut edges = Vec::new();
    for index in 1..duration / period {
        let line = Line::new(index as usize / 5 % 2);
        for (offset, is_active) in [(0, true), (PRESS_DURATION, false)] {
            edges.push(InputEdge {
                at: Micros(index * period + offset),
                line,
                is_active,
            });
        }
    }
    edges
}

fn run_until_hour(rig: &mut VirtualRig<InputScript>, hour: u64) {
    while rig.now < Micros(hour * MICROS_PER_HOUR) {
        rig.run_next_event();
    }
}

/// Runs a session on a board that has been on for `uptime`, and returns its input and output rows.
fn list_edge_rows_after_uptime(fixture: &SessionFixture, uptime: u64) -> Vec<String> {
    let presses = generate_presses(700 * MICROS_PER_MS, 80 * MICROS_PER_SECOND);
    let mut rig = VirtualRig::new(fixture, 0, InputScript::new(presses));
    rig.now = Micros(uptime);
    rig.board.chamber.advance_one_event(rig.now);
    // The driver was created at time zero, so the jump must not count as a lost board.
    let policy = RecoveryPolicy {
        abandon_timeout: Micros::NEVER,
        ..RecoveryPolicy::default()
    };
    rig.daemon.driver = rig
        .daemon
        .driver
        .with_recovery_and_alarm_settings(policy, Default::default());

    let (log, _) = rig.run_to_completion();

    assert_eq!(fixture.replay_log(&log).first_difference, None);
    let log = String::from_utf8(log).unwrap();
    let edge_rows = log
        .lines()
        .filter(|row| row.contains("input,") || row.contains("output,"));
    edge_rows.map(String::from).collect()
}

#[test]
fn day_long_session_runs_and_replays_in_bounded_memory() {
    let mut fixture = SessionFixture::new(
        "concurrent_vi",
        &["session_length=24h", "consumption=0.5s"],
        1,
    );
    fixture.limits.max_duration = Micros(30 * MICROS_PER_HOUR);
    fixture.limits.max_pellets = 100_000;
    let edges = generate_presses(2_345_678, 24 * MICROS_PER_HOUR);
    let mut rig = VirtualRig::new(&fixture, MICROS_PER_MS, InputScript::new(edges.clone()));
    // The in-memory disk is allocated in advance, so that it does not count as growth.
    rig.daemon.log_appender.storage.bytes.reserve(64 << 20);

    run_until_hour(&mut rig, 1);
    let growth_bytes = measure(|| run_until_hour(&mut rig, 24)).bytes_current;
    assert!(
        growth_bytes < 64 * 1024,
        "memory grew by {growth_bytes} bytes in 23 hours"
    );

    let (log, journal) = rig.run_to_completion();
    let summary = journal.summary_builder.build_summary();
    assert_eq!(summary.session_clock_s, 86_400.0);
    assert_eq!(summary.gaps.len(), 0);
    let input_row_count = String::from_utf8_lossy(&log).matches(",input,").count();
    assert_eq!(input_row_count, edges.len());

    let replay_allocations = measure(|| {
        let replay = fixture.replay_log(&log);
        assert_eq!(replay.first_difference, None);
        assert_eq!(replay.matched_byte_count, log.len() as u64);
    });
    let replay_peak_bytes = replay_allocations.bytes_max;
    assert!(
        replay_peak_bytes < 2 << 20,
        "replay used {replay_peak_bytes} bytes"
    );
    println!(
        "{} MB of log; {growth_bytes} bytes of growth; {replay_peak_bytes} bytes to verify",
        log.len() / 1_000_000
    );
}

#[test]
fn board_counter_overflow_does_not_change_the_edges() {
    let fixture = SessionFixture::new("concurrent_vi", &["session_length=60s"], 2);

    let expected_rows = list_edge_rows_after_uptime(&fixture, 0);

    assert!(
        expected_rows
            .iter()
            .any(|row| row.contains("output,feeder"))
    );
    for uptime in [
        U32_COUNTER_OVERFLOW_US - 30 * MICROS_PER_SECOND,
        7 * U32_COUNTER_OVERFLOW_US - 1,
    ] {
        assert_eq!(list_edge_rows_after_uptime(&fixture, uptime), expected_rows);
    }
}

#[test]
fn pending_pulses_keep_a_session_open_for_at_most_a_minute_after_its_end() {
    let mut fixture = SessionFixture::new("concurrent_vi", &[], 1);
    fixture.program_source.protocol.text = r"ends.after = '1 s'
[states.flash]
deliver.feeder = { count = 500, every = '25 s' }"
        .into();

    let session =
        fixture.run_session_and_verify_replay(ExecutionMode::Simulator, InputScript::default());

    // Only the pulses at 0 s, 25 s and 50 s are delivered.
    assert_eq!(session.build_summary().undelivered_pulses["feeder"], 497);
    assert_eq!(
        session.journal.recorder.last_row_time(),
        Micros(61 * MICROS_PER_SECOND)
    );
}
