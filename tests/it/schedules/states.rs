//! Contingencies written as state rules or end conditions instead of as schedules.

use super::{
    LONG_PRESS_GAP_RANGE_US, SHORT_PRESS_GAP_RANGE_US, assert_times_near,
    create_fast_feeder_fixture,
};
use crate::support::edges::list_onset_times;
use crate::support::responder::Responder;
use crate::support::{ExecutionMode, MICROS_PER_MS, MICROS_PER_SECOND, get_seed_range};
use itertools::Itertools;
use operant_board::Micros;
use operant_protocol::engine::{Effects, Engine, Stimulus};

#[test]
fn inactivity_timeout_ends_a_session_at_the_first_long_pause() {
    const TIMEOUT: u64 = 8 * MICROS_PER_SECOND;
    let body = r#"[schedules]
s = { response = "left_lever", PR = 1 }
[states.main]
hold = ["left_lever", "right_lever"]
when = { earned = "s" }"#;
    for seed in get_seed_range(4) {
        let fixture = create_fast_feeder_fixture(body, 9000, seed)
            .with_protocol_edit(r#"after = "9000 s""#, r#"inactive = "8 s""#);
        let responder = Responder::with_random_presses(seed, LONG_PRESS_GAP_RANGE_US);

        let session = fixture.run_session_and_verify_replay(ExecutionMode::Simulator, responder);

        let mut last_press_time = 0;
        for time in list_onset_times(&session.edges.inputs, "left_lever") {
            assert!(time - last_press_time < TIMEOUT);
            last_press_time = time;
        }
        assert_eq!(
            session.build_summary().duration_s,
            (last_press_time + TIMEOUT) as f64 / 1e6
        );
    }
}

#[test]
fn parallel_states_keep_independent_timers_and_rules_can_require_a_duration() {
    let body = r#"start = ["task", "dark"]
[states.task]
hold = ["left_lever", "right_lever"]
when = { release = "left_lever", if = "response_duration >= 20 ms", deliver = { feeder = 1 } }
[states.dark]
when = { after = "4 s", goto = "lit" }
[states.lit]
hold = "left_key"
when = { after = "1 s", goto = "dark" }"#;
    for seed in get_seed_range(3) {
        let fixture = create_fast_feeder_fixture(body, 28, seed);
        let responder = Responder::with_random_presses(seed, SHORT_PRESS_GAP_RANGE_US);

        let edges = fixture
            .run_session_and_verify_replay(ExecutionMode::Simulator, responder)
            .edges;

        let expected_onsets = [4, 9, 14, 19, 24].map(|seconds| seconds * MICROS_PER_SECOND);
        assert_times_near(
            &list_onset_times(&edges.outputs, "left_key"),
            &expected_onsets,
        );

        let mut expected_pellet_times = Vec::new();
        for (&(press_time, _), &(release_time, _)) in edges.inputs["left_lever"].iter().tuples() {
            if release_time - press_time >= 20 * MICROS_PER_MS
                && release_time < 28 * MICROS_PER_SECOND
            {
                expected_pellet_times.push(release_time);
            }
        }
        assert_times_near(&edges.list_pellet_times(), &expected_pellet_times);
    }
}

#[test]
fn lever_released_during_suspension_is_not_reinforced_as_held() {
    let body = r#"[states.up]
hold = ["left_lever", "right_lever"]
when = { response = "left_lever", goto = "down" }
[states.down]
hold = ["left_lever", "right_lever"]
when = [{ release = "left_lever", goto = "up" }, { after = "2 s", deliver = { feeder = 1 }, goto = "up" }]"#;
    let config = create_fast_feeder_fixture(body, 60, 1).compile_config();
    let device = config
        .program
        .wiring
        .find_device_by_name("left_lever")
        .unwrap();
    let mut engine = Engine::new(config);
    let stimuli = [
        Stimulus::Start,
        Stimulus::InputEdge {
            device,
            is_active: true,
        },
        Stimulus::Suspend,
        Stimulus::InputEdge {
            device,
            is_active: false,
        },
        Stimulus::Resume,
    ];

    let mut states = Vec::new();
    for (second, stimulus) in (0..).zip(stimuli) {
        engine.handle_stimulus(
            Micros(second * MICROS_PER_SECOND),
            stimulus,
            &mut Effects::default(),
        );
        states.push(engine.current_state_names().join(" "));
    }

    assert_eq!(states, ["up", "down", "down", "down", "up"]);
}
