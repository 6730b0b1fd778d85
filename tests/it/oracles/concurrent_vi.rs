//! The oracle for concurrent VI VI, and the tests that use it.

use super::{
    FLESHLER_HOFFMAN_INTERVAL_COUNT, IntervalBounds, check_sampled_without_replacement,
    compute_fleshler_hoffman_intervals,
};
use crate::support::edges::{EdgeLog, get_device_edges};
use crate::support::responder::{PolicyContext, Responder};
use crate::support::{
    ExecutionMode, HIGH_LATENCY_LINK, LEVERS, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture,
    get_seed_range,
};
use anyhow::{Result, ensure};

const CHANGEOVER_DELAY: u64 = 3 * MICROS_PER_SECOND;
const CONSUMPTION_TIME: u64 = 3 * MICROS_PER_SECOND;
const SESSION_LENGTH: u64 = 1800 * MICROS_PER_SECOND;
/// The mean intervals of the left and right levers with the protocol's default settings.
pub const DEFAULT_MEAN_INTERVALS_US: [u64; 2] = [10 * MICROS_PER_SECOND, 90 * MICROS_PER_SECOND];
const REVERSED_MEAN_INTERVALS_US: [u64; 2] = [90 * MICROS_PER_SECOND, 10 * MICROS_PER_SECOND];

/// The event that starts a changeover delay.
#[derive(Clone, Copy, PartialEq)]
enum ChangeoverStart {
    /// The last press on the other lever.
    LastResponse,
    /// The first press on this lever after a press on the other.
    Switch,
}

/// The procedure's timers. The session clock is the elapsed time less all consumption time.
#[derive(Default)]
struct Timers {
    total_consumption_time: u64,
    /// The elapsed time at which the latest consumption period ends and the levers extend.
    consumption_end_time: u64,
    /// For each side, on the session clock.
    interval_start: [u64; 2],
    /// For each side, on the session clock.
    changeover_end: [u64; 2],
}

impl Timers {
    fn record_press(&mut self, time: u64, side: usize) {
        self.changeover_end[1 - side] = time - self.total_consumption_time + CHANGEOVER_DELAY;
    }

    /// Restarts the interval of `side`, and begins consumption. Call this after `record_press`.
    fn record_reinforcer(&mut self, time: u64, side: usize) {
        self.interval_start[side] = time - self.total_consumption_time;
        self.total_consumption_time += CONSUMPTION_TIME;
        self.consumption_end_time = time + CONSUMPTION_TIME;
    }
}

/// The oracle's counts for a session. Arrays are indexed by side.
#[derive(Debug, Default)]
struct EventCounts {
    responses: [u32; 2],
    reinforcers: [u32; 2],
    presses_while_retracted: u32,
}

/// Checks `edges` against concurrent VI schedules with these `means`, and counts their events.
///
/// An eligible press that is not reinforced is a lower bound on the current interval, and a
/// reinforced press is an upper bound. So a withheld pellet leaves bounds that no interval fits.
fn check_session(
    edges: &EdgeLog,
    means: [u64; 2],
    changeover_start: ChangeoverStart,
) -> Result<EventCounts> {
    let pellet_times = edges.list_pellet_times();
    let mut timers = Timers::default();
    let mut counts = EventCounts::default();
    let mut bounds_by_side = [
        vec![IntervalBounds::UNBOUNDED],
        vec![IntervalBounds::UNBOUNDED],
    ];
    let mut reinforced_times = Vec::new();
    let mut choice_spans = Vec::new();
    let mut previous_side = None;

    for (time, side) in edges.list_lever_presses() {
        if time < timers.consumption_end_time {
            counts.presses_while_retracted += 1;
            continue;
        }
        let session_clock = time - timers.total_consumption_time;
        if session_clock >= SESSION_LENGTH {
            break;
        }
        if changeover_start == ChangeoverStart::Switch && previous_side == Some(1 - side) {
            timers.changeover_end[side] = session_clock + CHANGEOVER_DELAY;
        }
        previous_side = Some(side);

        let next_pellet_time = pellet_times.get(reinforced_times.len());
        let is_reinforced =
            next_pellet_time.is_some_and(|&pellet_time| edges.is_within_latency(time, pellet_time));
        let is_eligible = session_clock >= timers.changeover_end[side];
        let interval_elapsed = session_clock - timers.interval_start[side];
        counts.responses[side] += 1;
        timers.record_press(time, side);

        let bounds = bounds_by_side[side].last_mut().unwrap();
        if is_reinforced {
            ensure!(
                is_eligible,
                "the press at {time} was reinforced during the changeover delay"
            );
            bounds.max = interval_elapsed;
            bounds_by_side[side].push(IntervalBounds::UNBOUNDED);
            choice_spans.push((timers.consumption_end_time, time));
            reinforced_times.push(time);
            counts.reinforcers[side] += 1;
            timers.record_reinforcer(time, side);
        } else if is_eligible {
            bounds.min = interval_elapsed + 1;
        }
    }
    choice_spans.push((
        timers.consumption_end_time,
        SESSION_LENGTH + timers.total_consumption_time,
    ));

    check_outputs(edges, &reinforced_times, &choice_spans)?;
    for (bounds, mean) in bounds_by_side.iter().zip(means) {
        check_sampled_without_replacement(bounds, mean)?;
    }
    Ok(counts)
}

/// Checks every output, given the reinforced presses and the spans between consumption periods.
fn check_outputs(
    edges: &EdgeLog,
    reinforced_times: &[u64],
    choice_spans: &[(u64, u64)],
) -> Result<()> {
    edges.check_pellets_at(reinforced_times)?;
    for device in ["left_lever", "right_lever", "house_light"] {
        edges.check_on_exactly_during(device, choice_spans)?;
    }
    let consumption_spans: Vec<_> = reinforced_times
        .iter()
        .map(|&time| (time, time + CONSUMPTION_TIME))
        .collect();
    edges.check_on_exactly_during("magazine", &consumption_spans)?;
    edges.check_other_outputs_unchanged(&[
        LEVERS[0],
        LEVERS[1],
        "house_light",
        "magazine",
        "feeder",
    ])
}

/// Checks `edges` against the procedure with the protocol's default settings.
fn check_default_session(edges: &EdgeLog) -> Result<EventCounts> {
    check_session(
        edges,
        DEFAULT_MEAN_INTERVALS_US,
        ChangeoverStart::LastResponse,
    )
}

/// Creates a responder that presses within 1 µs of each time at which an interval, a changeover
/// delay, a consumption period or the session could end.
pub fn create_boundary_responder(seed: u64, means: [u64; 2]) -> Responder {
    let intervals =
        means.map(|mean| compute_fleshler_hoffman_intervals(mean, FLESHLER_HOFFMAN_INTERVAL_COUNT));
    let mut timers = Timers::default();
    let mut side = 0;
    let mut previous_press_time = None;
    let mut previous_pellet_count = 0;

    Responder::new(seed, move |context: &mut PolicyContext| {
        let feeder_edges = get_device_edges(&context.observed_edges.outputs, "feeder");
        let pellet_count = feeder_edges.len().div_ceil(2);
        if let Some(time) = previous_press_time
            && time >= timers.consumption_end_time
        {
            timers.record_press(time, side);
            if pellet_count > previous_pellet_count {
                timers.record_reinforcer(time, side);
            }
            previous_pellet_count = pellet_count;
        }
        if context.draw_one_in(5) {
            side = 1 - side;
        }

        let clock_offset = timers.total_consumption_time;
        let interval_ends = intervals[side]
            .iter()
            .map(|interval| timers.interval_start[side] + interval + clock_offset);
        let other_deadlines = [
            timers.changeover_end[side] + clock_offset,
            SESSION_LENGTH + clock_offset,
            timers.consumption_end_time,
        ];
        // A lever whose longest interval has elapsed has no deadline before the session's end.
        let mut next_deadline = context.earliest_press_us + 20 * MICROS_PER_SECOND;
        for deadline in interval_ends.chain(other_deadlines) {
            if deadline > context.earliest_press_us {
                next_deadline = next_deadline.min(deadline);
            }
        }
        let press_time = context.draw_time_near(next_deadline);
        previous_press_time = Some(press_time);
        Some((press_time, side))
    })
}

fn create_fixture(settings: &[&str], seed: u64) -> SessionFixture {
    SessionFixture::new("concurrent_vi", settings, seed)
}

#[test]
fn random_presses_satisfy_the_oracle_and_match_the_summary() {
    struct Case {
        settings: &'static [&'static str],
        means: [u64; 2],
        side_a: usize,
    }
    let cases = [
        Case {
            settings: &[],
            means: DEFAULT_MEAN_INTERVALS_US,
            side_a: 0,
        },
        Case {
            settings: &["vi_a=90 s", "vi_b=10 s"],
            means: REVERSED_MEAN_INTERVALS_US,
            side_a: 0,
        },
        Case {
            settings: &["swap_sides=true"],
            means: REVERSED_MEAN_INTERVALS_US,
            side_a: 1,
        },
    ];
    for seed in get_seed_range(48) {
        let Case {
            settings,
            means,
            side_a,
        } = cases[seed as usize % 3];
        let side_b = 1 - side_a;
        let responder = Responder::with_random_presses(seed, 0..(1 + seed % 5) * MICROS_PER_SECOND);

        let session = create_fixture(settings, seed)
            .run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

        let counts = check_session(&session.edges, means, ChangeoverStart::LastResponse)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(counts.reinforcers.iter().all(|&count| count >= 10));
        assert!(counts.presses_while_retracted > 0);

        let summary = session.build_summary();
        let choice = summary.choice.unwrap();
        assert_eq!(
            choice.responses,
            [counts.responses[side_a], counts.responses[side_b]]
        );
        assert_eq!(
            choice.reinforcers,
            [counts.reinforcers[side_a], counts.reinforcers[side_b]]
        );
        assert_eq!(summary.pellet_count, counts.reinforcers.iter().sum::<u32>());
        // The session clock stops for 3 s at each pellet.
        assert_eq!(summary.session_clock_s, 1800.0);
        assert_eq!(
            summary.duration_s,
            f64::from(1800 + 3 * summary.pellet_count)
        );
        let retracted_row_count = session.events_csv.matches(",1,retracted,").count();
        assert_eq!(retracted_row_count, counts.presses_while_retracted as usize);
    }
}

#[test]
fn presses_within_a_microsecond_of_each_deadline_satisfy_the_oracle() {
    for seed in get_seed_range(48) {
        let responder = create_boundary_responder(seed, DEFAULT_MEAN_INTERVALS_US);

        let session = create_fixture(&[], seed)
            .run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

        let counts = check_default_session(&session.edges)
            .unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        assert!(
            counts.reinforcers[0] > 10 && counts.presses_while_retracted > 0,
            "{counts:?}"
        );
    }
}

#[test]
fn changeover_delay_starts_at_the_switch_when_configured() {
    for seed in 0..8 {
        let fixture =
            create_fixture(&[], seed).with_protocol_edit(r#""last_response""#, r#""switch""#);
        let responder = Responder::with_random_presses(seed, 0..MICROS_PER_SECOND);

        let session =
            fixture.run_session_and_verify_replay(ExecutionMode::for_seed(seed), responder);

        check_session(
            &session.edges,
            DEFAULT_MEAN_INTERVALS_US,
            ChangeoverStart::Switch,
        )
        .unwrap();
        assert!(check_default_session(&session.edges).is_err());
    }
}

#[test]
fn oracle_rejects_each_protocol_mutation() {
    let mutations = [
        (r#"vi_a = "10 s""#, r#"vi_a = "10.000002 s""#),
        (r#"vi_a = "10 s""#, r#"vi_a = "9.999998 s""#),
        (r#"vi_b = "90 s""#, r#"vi_b = "90.00001 s""#),
        ("intervals = 10", "intervals = 11"),
        (
            r#"changeover_delay = "3 s""#,
            r#"changeover_delay = "2.999999 s""#,
        ),
        (
            r#"changeover_delay = "3 s""#,
            r#"changeover_delay = "3.000001 s""#,
        ),
        (r#"consumption = "3 s""#, r#"consumption = "2.999999 s""#),
        (r#"consumption = "3 s""#, r#"consumption = "3.000001 s""#),
        (r#"clock = "paused""#, ""),
        (r#""30 min""#, r#""1800.002 s""#),
        (
            r#"hold = ["magazine"]"#,
            r#"hold = ["magazine", "house_light"]"#,
        ),
        ("feeder = 1", "feeder = 2"),
    ];
    for (original, replacement) in mutations {
        let is_detected = (0..4).any(|seed| {
            let fixture = create_fixture(&[], seed).with_protocol_edit(original, replacement);
            let responder = create_boundary_responder(seed, DEFAULT_MEAN_INTERVALS_US);
            let session =
                fixture.run_session_and_verify_replay(ExecutionMode::Simulator, responder);
            check_default_session(&session.edges).is_err()
        });

        assert!(
            is_detected,
            "the oracle accepted `{replacement}` instead of `{original}`"
        );
    }
}

#[test]
fn first_press_is_reinforced_once_and_only_when_configured() {
    // Every interval is longer than the early presses wait, and shorter than the late ones wait.
    const EARLY: [u64; 2] = [100 * MICROS_PER_MS, 3200 * MICROS_PER_MS];
    const LATE: [u64; 2] = [40_000 * MICROS_PER_MS, 43_100 * MICROS_PER_MS];
    struct Case {
        press_times: [u64; 2],
        side: usize,
        first_press_pays: bool,
        expected_pellet_times: &'static [u64],
    }
    let cases = [
        Case {
            press_times: EARLY,
            side: 0,
            first_press_pays: false,
            expected_pellet_times: &[],
        },
        Case {
            press_times: EARLY,
            side: 0,
            first_press_pays: true,
            expected_pellet_times: &[EARLY[0]],
        },
        Case {
            press_times: EARLY,
            side: 1,
            first_press_pays: true,
            expected_pellet_times: &[EARLY[0]],
        },
        Case {
            press_times: LATE,
            side: 0,
            first_press_pays: true,
            expected_pellet_times: &[LATE[0]],
        },
        Case {
            press_times: LATE,
            side: 0,
            first_press_pays: false,
            expected_pellet_times: &[LATE[0]],
        },
    ];
    for case in cases {
        let setting = format!("first_press_pays={}", case.first_press_pays);
        let fixture = create_fixture(&[&setting, "session_length=1 min"], 1);
        let presses = case.press_times.map(|time| (time, case.side));
        for mode in [ExecutionMode::Simulator, HIGH_LATENCY_LINK] {
            let session =
                fixture.run_session_and_verify_replay(mode, Responder::from_presses(&presses));

            session
                .edges
                .check_pellets_at(case.expected_pellet_times)
                .unwrap();
        }
    }
}

#[test]
fn reinforcer_in_the_last_microsecond_gets_its_full_consumption_time() {
    let cases = [
        (SESSION_LENGTH - 1, 1),
        (SESSION_LENGTH, 0),
        (SESSION_LENGTH + 1, 0),
    ];
    for mode in [ExecutionMode::Simulator, HIGH_LATENCY_LINK] {
        for (press_time, expected_count) in cases {
            let responder = Responder::from_presses(&[(press_time, 0)]);

            let session = create_fixture(&[], 1).run_session_and_verify_replay(mode, responder);

            let counts = check_default_session(&session.edges).unwrap();
            assert_eq!(counts.reinforcers, [expected_count, 0]);
        }
    }
}
