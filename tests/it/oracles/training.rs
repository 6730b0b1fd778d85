//! The training and test protocols, and the session limits that apply to every protocol.

use super::{IntervalBounds, check_sampled_without_replacement, is_plausible_binomial};
use crate::support::edges::EdgeLog;
use crate::support::responder::Responder;
use crate::support::{
    ExecutionMode, HIGH_LATENCY_LINK, LEVERS, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture,
};
use itertools::Itertools;
use operant_board::Micros;
use operant_protocol::engine::EndReason;
use operant_sim::InputScript;

const MODES: [ExecutionMode; 2] = [ExecutionMode::Simulator, HIGH_LATENCY_LINK];
const CONSUMPTION_TIME: u64 = 3 * MICROS_PER_SECOND;

#[test]
fn vt_60_magazine_training_gives_thirty_signalled_pellets_regardless_of_responding() {
    for (seed, mode) in (0..3).cartesian_product(MODES) {
        let fixture = SessionFixture::new("magazine_training_vt", &[], seed);
        let responder = Responder::with_random_presses(seed, 0..4 * MICROS_PER_SECOND);

        let idle_session =
            fixture.run_session_and_verify_replay(ExecutionMode::Simulator, InputScript::default());
        let edges = fixture.run_session_and_verify_replay(mode, responder).edges;

        let pellet_times = idle_session.edges.list_pellet_times();
        let mut consumption_spans = Vec::new();
        let mut intervals = Vec::new();
        let mut interval_start = 0;
        for &time in &pellet_times {
            intervals.push(time - interval_start);
            interval_start = time + CONSUMPTION_TIME;
            consumption_spans.push((time, interval_start));
        }
        assert_eq!(intervals.len(), 30);
        let bounds = intervals
            .iter()
            .map(|&interval| IntervalBounds {
                min: interval,
                max: interval,
            })
            .collect_vec();
        check_sampled_without_replacement(&bounds, 60 * MICROS_PER_SECOND).unwrap();
        assert_ne!(
            intervals[..10],
            intervals[10..20],
            "the intervals are not reshuffled"
        );

        edges.check_pellets_at(&pellet_times).unwrap();
        edges
            .check_on_exactly_during("magazine", &consumption_spans)
            .unwrap();
        edges
            .check_other_outputs_unchanged(&["feeder", "magazine"])
            .unwrap();
    }
}

#[test]
fn rt_60_magazine_training_gives_exponential_intervals_for_two_hours() {
    let mut intervals = Vec::new();
    for seed in 1..=20 {
        let mode = if seed == 1 {
            HIGH_LATENCY_LINK
        } else {
            ExecutionMode::Simulator
        };
        let fixture = SessionFixture::new("magazine_training_rt", &[], seed);

        let session = fixture.run_session_and_verify_replay(mode, InputScript::default());

        session
            .edges
            .check_other_outputs_unchanged(&["feeder"])
            .unwrap();
        assert_eq!(session.build_summary().duration_s, 7200.0);
        for pair in session.edges.list_pellet_times().windows(2) {
            intervals.push(pair[1] - pair[0]);
        }
    }

    // Each of the 20 sessions has one more pellet than it has intervals.
    let pellet_count = intervals.len() + 20;
    assert!(
        is_plausible_binomial(pellet_count, 20 * 7200, 1.0 / 60.0),
        "{pellet_count} pellets"
    );
    for threshold_s in [6, 60, 180] {
        let threshold = threshold_s * MICROS_PER_SECOND;
        let longer_count = intervals
            .iter()
            .filter(|&&interval| interval > threshold)
            .count();
        let survival = (threshold_s as f64 / -60.0).exp();
        assert!(
            is_plausible_binomial(longer_count, intervals.len(), survival),
            "{longer_count} intervals exceed {threshold_s} s"
        );
    }
}

#[test]
fn fr_1_training_reinforces_every_press_on_the_active_lever_up_to_one_hundred() {
    for (active_side, setting) in ["lever=a", "lever=b"].into_iter().enumerate() {
        for mode in MODES {
            let fixture = SessionFixture::new("lever_training_fr1", &[setting], 1);
            let responder = Responder::with_random_presses(1, 0..2 * MICROS_PER_SECOND);

            let edges = fixture.run_session_and_verify_replay(mode, responder).edges;

            let mut reinforced_times = Vec::new();
            let mut lever_spans = Vec::new();
            let mut consumption_spans = Vec::new();
            let mut resume_time = 0;
            for (time, side) in edges.list_lever_presses() {
                if side == active_side && time >= resume_time && reinforced_times.len() < 100 {
                    reinforced_times.push(time);
                    lever_spans.push((resume_time, time));
                    resume_time = time + CONSUMPTION_TIME;
                    consumption_spans.push((time, resume_time));
                }
            }
            let lever = LEVERS[active_side];
            assert_eq!(reinforced_times.len(), 100);
            edges.check_pellets_at(&reinforced_times).unwrap();
            edges.check_on_exactly_during(lever, &lever_spans).unwrap();
            edges
                .check_on_exactly_during("house_light", &lever_spans)
                .unwrap();
            edges
                .check_on_exactly_during("magazine", &consumption_spans)
                .unwrap();
            edges
                .check_other_outputs_unchanged(&[lever, "house_light", "magazine", "feeder"])
                .unwrap();
        }
    }
}

/// Asserts that in each stage, one for each of `ratios`, each lever stays extended until it has
/// earned 20 pellets. Returns the number of presses on extended levers in each stage.
fn check_ratio_stages(edges: &EdgeLog, ratios: &[u32]) -> Vec<usize> {
    const PELLETS_PER_LEVER: u32 = 20;
    let mut presses = edges.list_lever_presses().into_iter();
    let pellet_times = edges.list_pellet_times();
    let mut reinforced_times = Vec::new();
    let mut lever_spans = [Vec::new(), Vec::new()];
    let mut last_retraction_time = 0;
    let mut press_counts = Vec::new();

    for &ratio in ratios {
        let mut pellet_counts = [0; 2];
        let mut extension_times = [last_retraction_time; 2];
        let mut press_count = 0;
        while pellet_counts != [PELLETS_PER_LEVER; 2] {
            let (time, side) = presses.next().unwrap();
            // On FR 1, the right lever extends only when the left lever retracts.
            let has_extended = ratio > 1 || side == 0 || pellet_counts[0] == PELLETS_PER_LEVER;
            if !has_extended || pellet_counts[side] == PELLETS_PER_LEVER {
                continue;
            }
            press_count += 1;
            if let Some(&pellet_time) = pellet_times.get(reinforced_times.len())
                && edges.is_within_latency(time, pellet_time)
            {
                reinforced_times.push(time);
                pellet_counts[side] += 1;
            }
            if pellet_counts[side] == PELLETS_PER_LEVER {
                lever_spans[side].push((extension_times[side], time));
                last_retraction_time = time;
                if ratio == 1 {
                    extension_times[1] = time;
                }
            }
        }
        press_counts.push(press_count);
    }

    edges.check_pellets_at(&reinforced_times).unwrap();
    for (lever, spans) in LEVERS.into_iter().zip(&lever_spans) {
        edges.check_on_exactly_during(lever, spans).unwrap();
    }
    edges
        .check_other_outputs_unchanged(&["left_lever", "right_lever", "feeder"])
        .unwrap();
    press_counts
}

#[test]
fn ratio_training_runs_fr_1_rr_3_and_rr_5_to_twenty_pellets_per_lever() {
    for (setting, ratios) in [
        ("with_fr1=true", &[1, 3, 5][..]),
        ("with_fr1=false", &[3, 5]),
    ] {
        let mut session_press_counts = Vec::new();
        for seed in 0..16 {
            let fixture = SessionFixture::new("lever_training_ratio", &[setting], seed);
            let responder =
                Responder::with_random_presses(seed, 300 * MICROS_PER_MS..MICROS_PER_SECOND);

            let session =
                fixture.run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

            assert_eq!(session.build_summary().counters["finished"], 1);
            session_press_counts.push(check_ratio_stages(&session.edges, ratios));
        }

        // Each stage delivers 40 pellets in each of 16 sessions.
        for (stage, &ratio) in ratios.iter().enumerate() {
            let press_count = session_press_counts
                .iter()
                .map(|counts| counts[stage])
                .sum();
            assert!(
                is_plausible_binomial(16 * 40, press_count, 1.0 / f64::from(ratio)),
                "{press_count} presses at ratio {ratio}"
            );
        }
    }
}

#[test]
fn test_session_never_reinforces_and_scores_its_first_two_minutes() {
    // The fourth press counts towards the preference only if it comes before 120 s.
    let cases = [
        (120 * MICROS_PER_SECOND - 1, 0.5),
        (120 * MICROS_PER_SECOND, 2.0 / 3.0),
    ];
    for mode in MODES {
        for (fourth_press_time, expected_preference) in cases {
            let fixture = SessionFixture::new("concurrent_test", &[], 1);
            let presses = [
                (MICROS_PER_SECOND, 0),
                (50 * MICROS_PER_SECOND, 1),
                (90 * MICROS_PER_SECOND, 0),
                (fourth_press_time, 1),
                (900 * MICROS_PER_SECOND, 0),
            ];

            let session =
                fixture.run_session_and_verify_replay(mode, Responder::from_presses(&presses));

            let held_devices = ["left_lever", "right_lever", "house_light"];
            let whole_session = [(0, 1800 * MICROS_PER_SECOND)];
            for device in held_devices {
                session
                    .edges
                    .check_on_exactly_during(device, &whole_session)
                    .unwrap();
            }
            session
                .edges
                .check_other_outputs_unchanged(&held_devices)
                .unwrap();
            let choice = session.build_summary().choice.unwrap();
            assert_eq!(choice.responses, [3, 2]);
            assert_eq!(choice.preference, Some(expected_preference));
        }
    }
}

#[test]
fn duration_limit_ends_a_session_during_consumption() {
    let press_time = 40 * MICROS_PER_SECOND;
    let max_duration = 41 * MICROS_PER_SECOND;
    for mode in MODES {
        let mut fixture = SessionFixture::new("concurrent_vi", &[], 1);
        fixture.limits.max_duration = Micros(max_duration);

        let session = fixture
            .run_session_and_verify_replay(mode, Responder::from_presses(&[(press_time, 0)]));

        let edges = &session.edges;
        edges
            .check_on_exactly_during("house_light", &[(0, press_time)])
            .unwrap();
        edges
            .check_on_exactly_during("magazine", &[(press_time, max_duration)])
            .unwrap();
        assert_eq!(session.build_summary().ending, Some(EndReason::TimeCeiling));
    }
}

#[test]
fn pellet_limit_truncates_a_multi_pellet_outcome() {
    for max_pellets in 1..=24 {
        let mut fixture = SessionFixture::new("risky_choice", &[], 1);
        fixture.limits.max_pellets = max_pellets;
        let responder = Responder::with_random_presses(1, 0..MICROS_PER_SECOND);

        let session = fixture
            .run_session_and_verify_replay(ExecutionMode::for_seed(max_pellets.into()), responder);

        assert_eq!(
            session.edges.list_pellet_times().len(),
            max_pellets as usize
        );
        assert_eq!(
            session.build_summary().ending,
            Some(EndReason::PelletCeiling)
        );
    }
}
