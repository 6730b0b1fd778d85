//! Concurrent schedules, with one schedule on each lever.

use super::{
    FixedIntervalOracle, LONG_PRESS_GAP_RANGE_US, Observations, SHORT_PRESS_GAP_RANGE_US,
    run_schedules,
};
use crate::support::{MICROS_PER_SECOND, get_seed_range};
use std::ops::Range;

/// Simulates 200 s with the schedules that the TOML `left_keys` and `right_keys` define.
fn run_concurrent(
    left_keys: &str,
    right_keys: &str,
    pauses: Range<u64>,
    seed: u64,
) -> Observations {
    let left = format!(r#"response = "left_lever", {left_keys}"#);
    let right = format!(r#"response = "right_lever", {right_keys}"#);
    run_schedules(&[&left, &right], pauses, 200, seed)
}

/// Simulates FR 1 on both levers, each with `changeover_keys`.
fn run_with_changeover(changeover_keys: &str, seed: u64) -> Observations {
    let keys = format!("FR = 1, {changeover_keys}");
    run_concurrent(&keys, &keys, SHORT_PRESS_GAP_RANGE_US, seed)
}

#[test]
fn independent_timers_run_simultaneously() {
    for seed in get_seed_range(4) {
        let observed = run_concurrent(
            r#"FI = "3 s""#,
            r#"FI = "5 s""#,
            LONG_PRESS_GAP_RANGE_US,
            seed,
        );

        let mut oracles = [3, 5].map(FixedIntervalOracle::from_seconds);
        observed.assert_reinforced_presses(|time, side| oracles[side].try_reinforce_response(time));
    }
}

#[test]
fn dependent_timers_stop_while_either_holds_a_reinforcer() {
    let intervals = [3 * MICROS_PER_SECOND, 5 * MICROS_PER_SECOND];
    for seed in get_seed_range(4) {
        let observed = run_concurrent(
            r#"FI = "3 s", dependent = true"#,
            r#"FI = "5 s", dependent = true"#,
            SHORT_PRESS_GAP_RANGE_US,
            seed,
        );

        let mut remaining = intervals;
        let mut previous_time = 0;
        observed.assert_reinforced_presses(|time, side| {
            let running_time = (time - previous_time).min(remaining[0]).min(remaining[1]);
            previous_time = time;
            remaining[0] -= running_time;
            remaining[1] -= running_time;
            if remaining[side] > 0 {
                return false;
            }
            remaining[side] = intervals[side];
            true
        });
    }
}

#[test]
fn changeover_delays_and_ratios_withhold_reinforcement_after_a_switch() {
    for seed in get_seed_range(3) {
        assert_delay_from_switch(seed);
        assert_delay_from_last_response(seed);
        assert_changeover_ratio(seed);
    }
}

fn assert_delay_from_switch(seed: u64) {
    let observed = run_with_changeover(r#"changeover_delay = "1 s""#, seed);

    let mut previous_side = None;
    let mut delay_end = 0;
    observed.assert_reinforced_presses(|time, side| {
        if previous_side == Some(1 - side) {
            delay_end = time + MICROS_PER_SECOND;
        }
        previous_side = Some(side);
        time >= delay_end
    });
}

fn assert_delay_from_last_response(seed: u64) {
    let observed = run_with_changeover(
        r#"changeover_delay = "1 s", changeover_from = "last_response""#,
        seed,
    );

    let mut delay_ends = [0; 2];
    observed.assert_reinforced_presses(|time, side| {
        delay_ends[1 - side] = time + MICROS_PER_SECOND;
        time >= delay_ends[side]
    });
}

fn assert_changeover_ratio(seed: u64) {
    let observed = run_with_changeover("changeover_ratio = 3", seed);

    // The ratio does not apply before the first switch.
    let mut run_length = 3;
    let mut previous_side = None;
    observed.assert_reinforced_presses(|_, side| {
        if previous_side == Some(1 - side) {
            run_length = 0;
        }
        previous_side = Some(side);
        run_length += 1;
        run_length >= 3
    });
}
