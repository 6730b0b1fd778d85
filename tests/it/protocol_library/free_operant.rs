//! Free-operant protocols, in which the subject may respond at any time.

use super::{LEFT_LEVER, RIGHT_LEVER, repeat_response, run_with_responses};
use crate::support::CompletedSession;

#[test]
fn progressive_ratio_follows_the_published_series_to_a_breakpoint() {
    // Nine ratios take 94 presses, and 31 more are one short of the tenth.
    let mut responses = repeat_response(LEFT_LEVER, 1000, 4000, 94 + 31);
    responses.extend(repeat_response(RIGHT_LEVER, 1500, 4000, 50));

    let session = run_with_responses("progressive_ratio", &[], responses);

    let expected_ratios = [1.0, 2.0, 4.0, 6.0, 9.0, 12.0, 15.0, 20.0, 25.0];
    let mut expected_onsets = Vec::new();
    let mut press_count = 0.0;
    for ratio in expected_ratios {
        press_count += ratio;
        // Press n occurs at 4n − 3 seconds.
        expected_onsets.push(4.0 * press_count - 3.0);
    }
    assert_eq!(session.list_onsets_s("feeder"), expected_onsets);
    assert_eq!(session.read_rounded_trial_column("ratio"), expected_ratios);
    assert_eq!(session.get_counter("breakpoint"), 25.0);
    assert_eq!(
        session.list_on_durations_s(LEFT_LEVER).last(),
        Some(&1200.0)
    );
}

#[test]
fn drl_reinforces_only_long_interresponse_times_and_restarts_at_each_press() {
    let press_times_ms = [21_000, 40_990, 42_000, 61_000, 81_010, 101_020];
    let responses = press_times_ms.map(|time_ms| (LEFT_LEVER, time_ms)).to_vec();

    let session = run_with_responses("drl", &["session_length=2min"], responses);

    assert_eq!(session.list_onsets_s("feeder"), [21.0, 81.01, 101.02]);
    assert_eq!(
        session.read_rounded_trial_column("irt_s"),
        [21.0, 19.99, 1.01, 19.0, 20.01, 20.01]
    );
    assert_eq!(
        session.read_rounded_trial_column("reward"),
        [1.0, 0.0, 0.0, 0.0, 1.0, 1.0]
    );
    assert_eq!(session.get_counter("burst_presses"), 1.0);
    assert_eq!(session.get_counter("efficiency"), 0.5);
    assert_eq!(session.list_on_durations_s(LEFT_LEVER), [120.0]);
}

/// Runs one phase of `resurgence` with a 16 s cycle: eight left presses, then eight right presses.
fn run_resurgence_phase(phase_setting: &str) -> CompletedSession {
    let responses = (1..400)
        .map(|second| {
            (
                [LEFT_LEVER, RIGHT_LEVER][second as usize / 8 % 2],
                second * 1000,
            )
        })
        .collect();
    let session = run_with_responses(
        "resurgence",
        &[phase_setting, "session_length=5min"],
        responses,
    );
    assert!(!session.list_onsets_s(LEFT_LEVER).is_empty());
    session
}

/// Returns the index of each reinforced press in the cycle of [`run_resurgence_phase`].
fn list_reinforced_cycle_offsets(session: &CompletedSession) -> Vec<u64> {
    let onsets = session.list_onsets_s("feeder");
    onsets.into_iter().map(|onset| onset as u64 % 16).collect()
}

#[test]
fn resurgence_reinforces_the_target_then_the_alternative_then_neither() {
    let baseline = run_resurgence_phase("phase=baseline");
    let elimination = run_resurgence_phase("phase=elimination");
    let test = run_resurgence_phase("phase=test");

    let indices = list_reinforced_cycle_offsets(&baseline);
    assert!(indices.len() >= 5);
    assert!(indices.iter().all(|&index| index < 8));
    assert!(baseline.list_onsets_s(RIGHT_LEVER).is_empty());

    // The last target press has index 7, and the changeover delay is 3 s.
    let indices = list_reinforced_cycle_offsets(&elimination);
    assert!(indices.len() >= 10);
    assert!(indices.iter().all(|&index| index >= 10));
    assert!(!elimination.list_onsets_s(RIGHT_LEVER).is_empty());

    assert!(list_reinforced_cycle_offsets(&test).is_empty());
    assert!(!test.list_onsets_s(RIGHT_LEVER).is_empty());
}
