//! The defining property of each reinforcement schedule, checked from edges alone over random
//! response streams. This file has the fixtures. All `u64` times are in microseconds.

mod compound;
mod concurrent;
mod ratio;
mod states;
mod timed;

use crate::support::edges::get_device_edges;
use crate::support::responder::Responder;
use crate::support::{ExecutionMode, MICROS_PER_MS, MICROS_PER_SECOND, SessionFixture};
use itertools::Itertools;
use std::ops::Range;

const LEFT: usize = 0;
const RIGHT: usize = 1;
const MINIMAL_PRESS_GAP_RANGE_US: Range<u64> = 0..MICROS_PER_MS;
const SHORT_PRESS_GAP_RANGE_US: Range<u64> = 0..600 * MICROS_PER_MS;
const LONG_PRESS_GAP_RANGE_US: Range<u64> = 0..4 * MICROS_PER_SECOND;
/// The exact delay from a press to its output in the simulator.
const SPIKE_FILTER_US: u64 = 500;

/// A session's presses and outputs. An output that a press caused has the time of that press.
struct Observations {
    /// The time and side of each press before `end_time`.
    presses: Vec<(u64, usize)>,
    reinforcer_times: Vec<u64>,
    /// The time and new level of each edge of the left key light.
    key_light_edges: Vec<(u64, bool)>,
    end_time: u64,
}

/// Creates a fixture for the protocol `body`, which ends after `duration_s`.
///
/// The feeder is made fast, so that no pellet queues behind another.
fn create_fast_feeder_fixture(body: &str, duration_s: u64, seed: u64) -> SessionFixture {
    let mut fixture = SessionFixture::new("concurrent_vi", &[], seed);
    let wiring = &mut fixture.program_source.wiring.text;
    *wiring = wiring.replace(
        "\"50 ms\"\nevery = \"300 ms\"\nfastest = \"200 ms\"",
        "\"1 ms\"\nevery = \"2 ms\"",
    );
    fixture.program_source.protocol.text =
        format!("ends = {{ after = \"{duration_s} s\" }}\n{body}");
    fixture.limits.max_pellets = 100_000;
    fixture
}

/// Returns the time of the press that caused the output at `output_time`, or else `output_time`.
fn find_cause_time(presses: &[(u64, usize)], output_time: u64) -> u64 {
    let press_time = output_time.saturating_sub(SPIKE_FILTER_US);
    match presses.binary_search_by_key(&press_time, |&(time, _)| time) {
        Ok(_) => press_time,
        Err(_) => output_time,
    }
}

/// Simulates the protocol `body` with random presses separated by `pauses`.
fn run_protocol(body: &str, pauses: Range<u64>, duration_s: u64, seed: u64) -> Observations {
    let fixture = create_fast_feeder_fixture(body, duration_s, seed);
    let responder = Responder::with_random_presses(seed, pauses);
    let edges = fixture
        .run_session_and_verify_replay(ExecutionMode::Simulator, responder)
        .edges;

    let end_time = duration_s * MICROS_PER_SECOND;
    let mut presses = edges.list_lever_presses();
    presses.retain(|&(time, _)| time < end_time);
    let reinforcer_times = edges
        .list_pellet_times()
        .into_iter()
        .map(|time| find_cause_time(&presses, time))
        .collect();
    let key_light_edges = get_device_edges(&edges.outputs, "left_key")
        .iter()
        .map(|&(time, is_on)| (find_cause_time(&presses, time), is_on))
        .collect();
    Observations {
        presses,
        reinforcer_times,
        key_light_edges,
        end_time,
    }
}

/// Simulates a protocol with both levers extended, in which each of `schedules` earns a pellet.
///
/// Each of `schedules` is the contents of a TOML inline table.
fn run_schedules(
    schedules: &[&str],
    pauses: Range<u64>,
    duration_s: u64,
    seed: u64,
) -> Observations {
    let definitions = schedules
        .iter()
        .enumerate()
        .map(|(index, keys)| format!("s{index} = {{ {keys} }}"))
        .join("\n");
    let names = (0..schedules.len())
        .map(|index| format!(r#""s{index}""#))
        .join(", ");
    let body = format!(
        r#"[schedules]
{definitions}
[states.main]
hold = ["left_lever", "right_lever"]
when = [{{ earned = [{names}], deliver = {{ feeder = 1 }} }}]"#
    );
    run_protocol(&body, pauses, duration_s, seed)
}

/// Simulates one schedule on the left lever, defined by the TOML `keys`.
fn run_left_schedule(keys: &str, pauses: Range<u64>, duration_s: u64, seed: u64) -> Observations {
    let schedule = format!(r#"response = "left_lever", {keys}"#);
    run_schedules(&[&schedule], pauses, duration_s, seed)
}

impl Observations {
    fn list_left_press_times(&self) -> Vec<u64> {
        let left_presses = self.presses.iter().filter(|&&(_, side)| side == LEFT);
        left_presses.map(|&(time, _)| time).collect()
    }

    fn list_key_light_onsets(&self) -> Vec<u64> {
        let rising_edges = self.key_light_edges.iter().filter(|&&(_, is_on)| is_on);
        rising_edges.map(|&(time, _)| time).collect()
    }

    /// Returns the number of left presses that each reinforcer took.
    fn list_presses_per_reinforcer(&self) -> Vec<usize> {
        let press_times = self.list_left_press_times();
        let mut ratios = Vec::new();
        let mut previous_count = 0;
        for &time in &self.reinforcer_times {
            let press_count = find_reinforced_press_index(&press_times, time) + 1;
            ratios.push(press_count - previous_count);
            previous_count = press_count;
        }
        ratios
    }

    /// Returns the time to each reinforcer from the previous one, or from the start of the session.
    fn list_interreinforcer_times(&self) -> Vec<u64> {
        let mut durations = Vec::new();
        let mut previous_time = 0;
        for &time in &self.reinforcer_times {
            durations.push(time - previous_time);
            previous_time = time;
        }
        durations
    }

    /// Returns, for each reinforcer, the range of intervals that is consistent with the left presses.
    fn list_interval_bounds(&self) -> Vec<Range<u64>> {
        let press_times = self.list_left_press_times();
        let mut bounds = Vec::new();
        let mut interval_start = 0;
        for &time in &self.reinforcer_times {
            let index = find_reinforced_press_index(&press_times, time);
            let lower_bound = match press_times[..index].last() {
                Some(previous_press_time) => {
                    (previous_press_time + 1).saturating_sub(interval_start)
                }
                None => 0,
            };
            bounds.push(lower_bound..time - interval_start + 1);
            interval_start = time;
        }
        bounds
    }

    /// Asserts that exactly the presses for which `oracle` returns `true` were reinforced.
    ///
    /// `oracle` is called once for each press, in order, with its time and side.
    #[track_caller]
    fn assert_reinforced_presses(&self, mut oracle: impl FnMut(u64, usize) -> bool) {
        let mut expected_times = Vec::new();
        for &(time, side) in &self.presses {
            if oracle(time, side) {
                expected_times.push(time);
            }
        }
        assert!(
            expected_times.len() >= 3 && expected_times.len() < self.presses.len(),
            "the presses do not exercise the schedule: {} of {} should be reinforced",
            expected_times.len(),
            self.presses.len()
        );
        assert_eq!(self.reinforcer_times, expected_times);
    }
}

/// Returns the index of `reinforcer_time` in `left_press_times`. Panics if it is absent.
fn find_reinforced_press_index(left_press_times: &[u64], reinforcer_time: u64) -> usize {
    left_press_times
        .binary_search(&reinforcer_time)
        .expect("only a left press should be reinforced")
}

/// An oracle for a fixed-interval schedule.
struct FixedIntervalOracle {
    interval: u64,
    start_time: u64,
}

impl FixedIntervalOracle {
    fn from_seconds(interval_s: u64) -> Self {
        Self {
            interval: interval_s * MICROS_PER_SECOND,
            start_time: 0,
        }
    }

    /// Returns whether a response at `time` is reinforced, and if so restarts the interval.
    fn try_reinforce_response(&mut self, time: u64) -> bool {
        if time < self.start_time + self.interval {
            return false;
        }
        self.start_time = time;
        true
    }
}

/// Returns the fraction of `values` that satisfy `predicate`.
fn compute_fraction<T>(values: &[T], predicate: impl Fn(&T) -> bool) -> f64 {
    values.iter().filter(|value| predicate(value)).count() as f64 / values.len() as f64
}

/// Asserts equality to within 1 ms, because a timed output may wait for an input's spike filter.
#[track_caller]
fn assert_times_near(actual: &[u64], expected: &[u64]) {
    assert!(expected.len() >= 3);
    assert_eq!(
        actual.len(),
        expected.len(),
        "got {actual:?}, expected {expected:?}"
    );
    for (&actual_time, &expected_time) in actual.iter().zip(expected) {
        assert!(
            actual_time.abs_diff(expected_time) <= MICROS_PER_MS,
            "got {actual:?}, expected {expected:?}"
        );
    }
}
