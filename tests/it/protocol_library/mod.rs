//! A scenario for each built-in protocol, checked against its edges and its trial table.

mod choice;
mod designs;
mod free_operant;
mod scripted;
mod signalled;

use crate::support::edges::{get_device_edges, list_onset_times};
use crate::support::{CompletedSession, ExecutionMode, MICROS_PER_MS, SessionFixture};
use operant_board::{InputSet, Micros, OutputSet};
use operant_protocol::Wiring;
use operant_sim::{AnimalParameters, InputEdge, InputSource, VirtualAnimal};
use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::RangeInclusive;

const LEFT_LEVER: &str = "left_lever";
const RIGHT_LEVER: &str = "right_lever";
/// The cue that a policy receives when the session starts.
const START_CUE: &str = "start";
const RESPONSE_DURATION_MS: u64 = 20;
/// The value that [`CompletedSession::read_rounded_trial_column`] returns for an empty cell.
const EMPTY_CELL_SENTINEL: f64 = -1.0;

/// Brief responses, each a device name and a delay in milliseconds from the cue.
type Responses = Vec<(&'static str, u64)>;

/// An input source that makes the responses that `policy` returns for each cue.
///
/// A cue is [`START_CUE`], or the name of an output that has just turned on.
struct CuedResponder<F> {
    policy: F,
    wiring: Wiring,
    output_bits: u32,
    pending_edges: BinaryHeap<Reverse<InputEdge>>,
}

impl<F: FnMut(&str) -> Responses> CuedResponder<F> {
    fn handle_cue(&mut self, cue: &str, now: Micros) {
        for (device, delay_ms) in (self.policy)(cue) {
            let id = self.wiring.find_device_by_name(device).unwrap();
            let line = self.wiring.devices[id].input.unwrap();
            for (offset_ms, is_active) in
                [(delay_ms, true), (delay_ms + RESPONSE_DURATION_MS, false)]
            {
                let at = now + Micros(offset_ms * MICROS_PER_MS);
                self.pending_edges.push(Reverse(InputEdge {
                    at,
                    line,
                    is_active,
                }));
            }
        }
    }
}

impl<F: FnMut(&str) -> Responses + Send> InputSource for CuedResponder<F> {
    fn start_stream(&mut self, time: Micros) -> InputSet {
        self.handle_cue(START_CUE, time);
        InputSet::default()
    }

    fn handle_outputs(&mut self, levels: OutputSet, time: Micros) {
        let rising_lines = OutputSet::from(levels.bits() & !self.output_bits);
        self.output_bits = levels.bits();
        for line in rising_lines.iter() {
            if let Some(id) = self
                .wiring
                .find_device(|device| device.output == Some(line))
            {
                let cue = self.wiring.devices[id].name.clone();
                self.handle_cue(&cue, time);
            }
        }
    }

    fn next_action_time(&self) -> Micros {
        match self.pending_edges.peek() {
            Some(Reverse(edge)) => edge.at,
            None => Micros::NEVER,
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let Reverse(edge) = self.pending_edges.pop()?;
        Some(edge)
    }
}

/// Returns a fixture for `protocol` on the wiring that it declares, and that wiring.
fn create_fixture(protocol: &str, settings: &[&str]) -> (SessionFixture, Wiring) {
    let mut fixture = SessionFixture::new(protocol, settings, 1);
    fixture.program_source.wiring =
        operant_protocol::load_declared_wiring(&fixture.program_source.protocol, None).unwrap();
    let wiring = Wiring::parse(&fixture.program_source.wiring).unwrap();
    (fixture, wiring)
}

/// Simulates `protocol` with a [`CuedResponder`] that follows `policy`.
fn run_with_policy(
    protocol: &str,
    settings: &[&str],
    policy: impl FnMut(&str) -> Responses + Send,
) -> CompletedSession {
    let (fixture, wiring) = create_fixture(protocol, settings);
    let responder = CuedResponder {
        policy,
        wiring,
        output_bits: 0,
        pending_edges: BinaryHeap::new(),
    };
    fixture.run_session_and_verify_replay(ExecutionMode::Simulator, responder)
}

/// Simulates `protocol` with exactly `responses`, timed from the start of the session.
fn run_with_responses(protocol: &str, settings: &[&str], responses: Responses) -> CompletedSession {
    run_with_policy(protocol, settings, |cue| match cue {
        START_CUE => responses.clone(),
        _ => vec![],
    })
}

/// Returns `count` responses on `device`, `period_ms` apart, starting at `first_ms`.
fn repeat_response(device: &'static str, first_ms: u64, period_ms: u64, count: u64) -> Responses {
    (0..count)
        .map(|index| (device, first_ms + index * period_ms))
        .collect()
}

/// Converts `micros` to seconds, rounded to 10 ms, which hides the spike filter's latency.
fn convert_to_rounded_seconds(micros: u64) -> f64 {
    (micros as f64 / 1e4).round() / 100.0
}

fn compute_mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

impl CompletedSession {
    /// Returns column `name` of the trial table, rounded to two decimals.
    fn read_rounded_trial_column(&self, name: &str) -> Vec<f64> {
        let table = self.build_trials_csv();
        let mut reader = csv::Reader::from_reader(table.as_bytes());
        let headers = reader.headers().unwrap();
        let column_index = headers.iter().position(|header| header == name).unwrap();

        let mut values = Vec::new();
        for record in reader.records() {
            let value = match &record.unwrap()[column_index] {
                "" => EMPTY_CELL_SENTINEL,
                cell => cell.parse().unwrap(),
            };
            values.push((value * 100.0).round() / 100.0);
        }
        values
    }

    fn get_counter(&self, name: &str) -> f64 {
        self.build_summary().counters[name].as_f64().unwrap()
    }

    /// Returns the start and end, in microseconds, of each span in which output `device` was on.
    fn list_on_spans(&self, device: &str) -> Vec<(u64, u64)> {
        let edges = get_device_edges(&self.edges.outputs, device);
        edges.chunks(2).map(|pair| (pair[0].0, pair[1].0)).collect()
    }

    /// Returns each time at which output `device` turned on, in seconds.
    fn list_onsets_s(&self, device: &str) -> Vec<f64> {
        let onset_times = list_onset_times(&self.edges.outputs, device);
        onset_times
            .into_iter()
            .map(convert_to_rounded_seconds)
            .collect()
    }

    /// Returns the duration of each span in which output `device` was on, in seconds.
    fn list_on_durations_s(&self, device: &str) -> Vec<f64> {
        let spans = self.list_on_spans(device);
        spans
            .into_iter()
            .map(|(start, end)| convert_to_rounded_seconds(end - start))
            .collect()
    }
}

#[test]
fn virtual_animal_earns_pellets_and_finishes_before_the_time_limit() {
    struct Case {
        protocol: &'static str,
        settings: &'static [&'static str],
        expected_pellets: RangeInclusive<u32>,
        max_minutes: f64,
    }
    let cases = [
        Case {
            protocol: "progressive_ratio",
            settings: &["ratio_limit=5min"],
            expected_pellets: 8..=22,
            max_minutes: 60.0,
        },
        Case {
            protocol: "drl",
            settings: &["session_length=20min"],
            expected_pellets: 2..=60,
            max_minutes: 21.0,
        },
        Case {
            protocol: "peak_interval",
            settings: &["trial_limit=8"],
            expected_pellets: 5..=6,
            max_minutes: 20.0,
        },
        Case {
            protocol: "adjusting_delay",
            settings: &["blocks=2"],
            expected_pellets: 12..=20,
            max_minutes: 10.0,
        },
        Case {
            protocol: "probabilistic_reversal",
            settings: &["trial_limit=30"],
            expected_pellets: 6..=26,
            max_minutes: 6.0,
        },
        Case {
            protocol: "autoshaping",
            settings: &["trial_limit=5"],
            expected_pellets: 5..=5,
            max_minutes: 10.0,
        },
        Case {
            protocol: "five_choice",
            settings: &["trial_limit=20"],
            expected_pellets: 4..=14,
            max_minutes: 8.0,
        },
        Case {
            protocol: "concurrent_chains",
            settings: &["cycles=5"],
            expected_pellets: 5..=5,
            max_minutes: 15.0,
        },
        Case {
            protocol: "resurgence",
            settings: &["session_length=5min", "phase=elimination"],
            expected_pellets: 8..=32,
            max_minutes: 7.0,
        },
    ];
    for case in cases {
        let protocol = case.protocol;
        let (fixture, wiring) = create_fixture(protocol, case.settings);
        let animal = VirtualAnimal::new(&wiring, AnimalParameters::default(), 1);

        let summary = fixture
            .run_session_and_verify_replay(ExecutionMode::Simulator, animal)
            .build_summary();

        assert!(summary.fault.is_none(), "{protocol}: {:?}", summary.fault);
        assert!(
            case.expected_pellets.contains(&summary.pellet_count),
            "{protocol}: {} pellets",
            summary.pellet_count
        );
        assert!(
            summary.duration_s < 60.0 * case.max_minutes,
            "{protocol}: {} s",
            summary.duration_s
        );
    }
}
