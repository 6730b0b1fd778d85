//! Schedules built from other schedules: multiple, mixed, chained, tandem, second-order and yoked.

use super::{
    FixedIntervalOracle, LEFT, Observations, SHORT_PRESS_GAP_RANGE_US, assert_times_near,
    create_fast_feeder_fixture, run_left_schedule, run_protocol,
};
use crate::support::edges::EdgeLog;
use crate::support::responder::Responder;
use crate::support::{MICROS_PER_MS, MICROS_PER_SECOND, get_seed_range};
use operant_board::Micros;
use operant_protocol::engine::{MasterReinforcer, SessionConfig};
use operant_sim::simulate_session;
use std::sync::Arc;

/// The stimulus that marks the second of two components.
#[derive(Clone, Copy, PartialEq)]
enum SecondComponentStimulus {
    KeyLight,
    None,
}

/// Simulates states `one` and `two` with these rules, which may use FR 3 as `ratio` and FI 2 s as
/// `interval`, both on the left lever.
fn run_two_components(
    first_rules: &str,
    second_rules: &str,
    stimulus: SecondComponentStimulus,
    seed: u64,
) -> Observations {
    let second_outputs = match stimulus {
        SecondComponentStimulus::KeyLight => r#""left_lever", "left_key""#,
        SecondComponentStimulus::None => r#""left_lever""#,
    };
    let body = format!(
        r#"[schedules]
ratio = {{ response = "left_lever", FR = 3 }}
interval = {{ response = "left_lever", FI = "2 s" }}
[states.one]
hold = ["left_lever"]
when = [{first_rules}]
[states.two]
hold = [{second_outputs}]
when = [{second_rules}]"#
    );
    run_protocol(&body, SHORT_PRESS_GAP_RANGE_US, 115, seed)
}

#[test]
fn multiple_and_mixed_schedules_alternate_and_suspend_the_inactive_component() {
    const COMPONENT_DURATION: u64 = 10 * MICROS_PER_SECOND;
    let first_rules =
        r#"{ earned = "ratio", deliver = { feeder = 1 } }, { after = "10 s", goto = "two" }"#;
    let second_rules =
        r#"{ earned = "interval", deliver = { feeder = 1 } }, { after = "10 s", goto = "one" }"#;
    for seed in get_seed_range(3) {
        for (stimulus, expected_edge_count) in [
            (SecondComponentStimulus::KeyLight, 12),
            (SecondComponentStimulus::None, 0),
        ] {
            let observed = run_two_components(first_rules, second_rules, stimulus, seed);

            let mut ratio_press_count = 0;
            let mut interval = FixedIntervalOracle::from_seconds(2);
            observed.assert_reinforced_presses(|time, side| {
                if side != LEFT {
                    return false;
                }
                let component_index = time / COMPONENT_DURATION;
                if component_index.is_multiple_of(2) {
                    ratio_press_count += 1;
                    return ratio_press_count % 3 == 0;
                }
                // The interval's clock runs only during its own components.
                let interval_clock =
                    component_index / 2 * COMPONENT_DURATION + time % COMPONENT_DURATION;
                interval.try_reinforce_response(interval_clock)
            });
            assert_eq!(observed.key_light_edges.len(), expected_edge_count);
        }
    }
}

#[test]
fn chained_and_tandem_schedules_reinforce_only_at_the_end_of_the_last_link() {
    let first_rules = r#"{ earned = "ratio", goto = "two" }"#;
    let second_rules = r#"{ earned = "interval", deliver = { feeder = 1 }, goto = "one" }"#;
    for seed in get_seed_range(3) {
        for stimulus in [
            SecondComponentStimulus::KeyLight,
            SecondComponentStimulus::None,
        ] {
            let observed = run_two_components(first_rules, second_rules, stimulus, seed);

            let mut press_count = 0;
            let mut terminal_link_starts = Vec::new();
            observed.assert_reinforced_presses(|time, side| {
                if side != LEFT {
                    return false;
                }
                press_count += 1;
                if press_count == 3 {
                    terminal_link_starts.push(time);
                }
                if press_count <= 3
                    || time < terminal_link_starts.last().unwrap() + 2 * MICROS_PER_SECOND
                {
                    return false;
                }
                press_count = 0;
                true
            });
            let expected_onsets = match stimulus {
                SecondComponentStimulus::KeyLight => terminal_link_starts,
                SecondComponentStimulus::None => Vec::new(),
            };
            assert_eq!(observed.list_key_light_onsets(), expected_onsets);
        }
    }
}

#[test]
fn second_order_schedule_counts_completed_units() {
    let body = r#"[schedules]
unit = { response = "left_lever", FR = 4 }
whole = { counts = "unit", FI = "9 s" }
[states.main]
hold = ["left_lever", "right_lever"]
when = [{ earned = "whole", deliver = { feeder = 1 } },
{ earned = "unit", deliver = { left_key = { count = 1, pulse = "10 ms" } } }]"#;
    for seed in get_seed_range(4) {
        let observed = run_protocol(body, SHORT_PRESS_GAP_RANGE_US, 120, seed);

        let mut press_count = 0;
        let mut interval = FixedIntervalOracle::from_seconds(9);
        observed.assert_reinforced_presses(|time, side| {
            if side != LEFT {
                return false;
            }
            press_count += 1;
            press_count % 4 == 0 && interval.try_reinforce_response(time)
        });
        // Each completed unit gives either a flash or a pellet.
        let flash_count = observed.list_key_light_onsets().len();
        assert_eq!(
            flash_count + observed.reinforcer_times.len(),
            press_count / 4
        );
    }
}

#[test]
fn yoked_schedule_reinforces_at_the_times_of_its_master() {
    let body = r#"[schedules]
s = { yoked = true }
[states.main]
when = { earned = "s", deliver = { feeder = "s.last" } }"#;
    for seed in get_seed_range(3) {
        let master_times =
            run_left_schedule(r#"VI = "5 s""#, SHORT_PRESS_GAP_RANGE_US, 60, seed).reinforcer_times;
        let master_reinforcers = master_times
            .iter()
            .map(|&time| MasterReinforcer {
                session_clock: Micros(time),
                pulse_count: 1,
                kind: Default::default(),
            })
            .collect();
        let fixture = create_fast_feeder_fixture(body, 60, seed);
        let config = SessionConfig {
            master_reinforcers,
            ..Arc::unwrap_or_clone(fixture.compile_config())
        };
        let responder = Responder::with_random_presses(seed + 99, SHORT_PRESS_GAP_RANGE_US);

        let journal = simulate_session(fixture.program_source, Arc::new(config), responder);

        // The empty first line stands for the header, which `EdgeLog::parse` skips.
        let log = format!("\n{}", String::from_utf8(journal.pending_bytes).unwrap());
        let pellet_times = EdgeLog::parse(&log, MICROS_PER_MS).list_pellet_times();
        assert_times_near(&pellet_times, &master_times);
    }
}
