//! Schedules that depend on time: interval, time and differential-reinforcement schedules.

use super::{
    FixedIntervalOracle, LEFT, LONG_PRESS_GAP_RANGE_US, MINIMAL_PRESS_GAP_RANGE_US,
    SHORT_PRESS_GAP_RANGE_US, assert_times_near, compute_fraction, run_left_schedule,
    run_schedules,
};
use crate::support::{MICROS_PER_SECOND, get_seed_range};
use itertools::Itertools;

#[test]
fn fixed_interval_reinforces_the_first_response_after_the_interval() {
    for seed in get_seed_range(4) {
        let observed = run_left_schedule(r#"FI = "5 s""#, LONG_PRESS_GAP_RANGE_US, 200, seed);

        let mut oracle = FixedIntervalOracle::from_seconds(5);
        observed.assert_reinforced_presses(|time, side| {
            side == LEFT && oracle.try_reinforce_response(time)
        });
    }
}

#[test]
fn variable_interval_samples_its_list_without_replacement() {
    let intervals = [1, 6, 14].map(|seconds| seconds * MICROS_PER_SECOND);
    for seed in get_seed_range(4) {
        let observed = run_left_schedule(
            r#"VI = ["1 s", "6 s", "14 s"]"#,
            SHORT_PRESS_GAP_RANGE_US,
            200,
            seed,
        );

        let bounds = observed.list_interval_bounds();
        assert!(bounds.len() >= 9);
        let (blocks, _) = bounds.as_chunks::<3>();
        for block in blocks {
            let has_matching_order = intervals.iter().permutations(3).any(|order| {
                block
                    .iter()
                    .zip(order)
                    .all(|(range, interval)| range.contains(interval))
            });
            assert!(has_matching_order, "{block:?}");
        }
    }
}

#[test]
fn random_interval_and_random_time_are_exponential() {
    let mut interval_bounds = Vec::new();
    let mut random_times = Vec::new();
    for seed in get_seed_range(3) {
        let random_interval =
            run_left_schedule(r#"RI = "1 s""#, MINIMAL_PRESS_GAP_RANGE_US, 200, seed);
        interval_bounds.extend(random_interval.list_interval_bounds());
        let random_time = run_schedules(&[r#"RT = "1 s""#], LONG_PRESS_GAP_RANGE_US, 200, seed);
        random_times.extend(random_time.list_interreinforcer_times());
    }

    for threshold_s in [0.5f64, 1.0, 2.0] {
        let threshold = (threshold_s * 1e6) as u64;
        let expected_survival = (-threshold_s).exp();
        let min_survival = compute_fraction(&interval_bounds, |range| range.start > threshold);
        let max_survival = compute_fraction(&interval_bounds, |range| range.end > threshold);
        assert!(
            min_survival - 0.06 < expected_survival
                && expected_survival < max_survival + 0.06
                && max_survival - min_survival < 0.25,
            "survival at {threshold_s} s is from {min_survival} to {max_survival}"
        );
        let survival = compute_fraction(&random_times, |&time| time > threshold);
        assert!((survival - expected_survival).abs() < 0.06);
    }
}

#[test]
fn fixed_and_variable_time_ignore_responding() {
    for seed in get_seed_range(3) {
        let fixed = run_schedules(&[r#"FT = "7 s""#], SHORT_PRESS_GAP_RANGE_US, 60, seed);
        let variable = run_schedules(
            &[r#"VT = ["2 s", "3 s", "7 s"]"#],
            SHORT_PRESS_GAP_RANGE_US,
            61,
            seed,
        );

        let expected_times = (1..=8)
            .map(|count| count * 7 * MICROS_PER_SECOND)
            .collect_vec();
        assert_times_near(&fixed.reinforcer_times, &expected_times);

        let mut intervals = variable.list_interreinforcer_times();
        assert_eq!(intervals.len(), 15);
        for block in intervals.chunks_mut(3) {
            block.sort();
            assert_times_near(block, &[2, 3, 7].map(|seconds| seconds * MICROS_PER_SECOND));
        }
    }
}

#[test]
fn drl_reinforces_interresponse_times_within_its_window() {
    let cases = [
        (r#"DRL = "2 s""#, 2 * MICROS_PER_SECOND..u64::MAX),
        (
            r#"DRL = "2 s", limited_hold = "1 s""#,
            2 * MICROS_PER_SECOND..3 * MICROS_PER_SECOND,
        ),
    ];
    for seed in get_seed_range(3) {
        for (keys, window) in &cases {
            let observed = run_left_schedule(keys, LONG_PRESS_GAP_RANGE_US, 300, seed);

            let mut previous_time = 0;
            observed.assert_reinforced_presses(|time, side| {
                if side != LEFT {
                    return false;
                }
                let interresponse_time = time - previous_time;
                previous_time = time;
                window.contains(&interresponse_time)
            });
        }
    }
}

#[test]
fn drh_reinforces_a_burst_of_responses() {
    for seed in get_seed_range(4) {
        let observed = run_left_schedule(
            r#"DRH = 4, within = "1 s""#,
            SHORT_PRESS_GAP_RANGE_US,
            120,
            seed,
        );

        let mut burst_times = Vec::new();
        observed.assert_reinforced_presses(|time, side| {
            if side != LEFT {
                return false;
            }
            burst_times.retain(|&earlier_time| time - earlier_time < MICROS_PER_SECOND);
            burst_times.push(time);
            if burst_times.len() < 4 {
                return false;
            }
            burst_times.clear();
            true
        });
    }
}

#[test]
fn dro_reinforces_each_interval_without_a_response() {
    const INTERVAL: u64 = 3 * MICROS_PER_SECOND;
    for seed in get_seed_range(4) {
        let observed = run_left_schedule(r#"DRO = "3 s""#, LONG_PRESS_GAP_RANGE_US, 200, seed);

        let mut pause_ends = observed.list_left_press_times();
        pause_ends.push(observed.end_time);
        let mut expected_times = Vec::new();
        let mut pause_start = 0;
        for pause_end in pause_ends {
            expected_times.extend((pause_start + INTERVAL..=pause_end).step_by(INTERVAL as usize));
            pause_start = pause_end;
        }
        assert_times_near(&observed.reinforcer_times, &expected_times);
    }
}

#[test]
fn expired_limited_hold_cancels_the_reinforcer_and_starts_the_next_interval() {
    for seed in get_seed_range(4) {
        let observed = run_left_schedule(
            r#"FI = "4 s", limited_hold = "1 s""#,
            LONG_PRESS_GAP_RANGE_US,
            400,
            seed,
        );

        // Until a press is reinforced, a 4 s interval alternates with a 1 s hold.
        let mut last_reinforcer_time = 0;
        observed.assert_reinforced_presses(|time, side| {
            let time_in_cycle = (time - last_reinforcer_time) % (5 * MICROS_PER_SECOND);
            if side != LEFT || time_in_cycle < 4 * MICROS_PER_SECOND {
                return false;
            }
            last_reinforcer_time = time;
            true
        });
    }
}
