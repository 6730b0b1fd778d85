//! Computes timing statistics from a self-test's log.
//!
//! Each round has four output edges: the two of a pulse, and then two reactions, each to the edge
//! before it. The loopback wire must turn every output edge into one input edge.

use super::PULSE_WIDTH;
use anyhow::{Result, ensure};
use operant_board::{Micros, StepPath};
use operant_session::log::{LogEvent, LogReader};
use serde::Serialize;

/// An input edge that is further than this from the output's edge did not come through the wire.
const MAX_LOOPBACK_DELAY_US: u64 = 1000;
const EDGES_PER_ROUND: usize = 4;

/// The summary statistics of a non-empty set of measured durations.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct TimingStatistics {
    /// The number of measurements.
    pub count: usize,
    /// The median, in microseconds.
    pub median_us: u64,
    /// The 99th percentile, in microseconds.
    pub p99_us: u64,
    /// The maximum, in microseconds.
    #[serde(rename = "worst_us")]
    pub max_us: u64,
}

/// The measurements of a self-test. A latency is `None` if no reaction took that path.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct SelfTestResults {
    /// The time from an edge on the wire to the output that responds, through the next-step table.
    #[serde(rename = "table")]
    pub table_latency: Option<TimingStatistics>,
    /// The time from an edge on the wire to the output that responds, through USB and the PC.
    #[serde(rename = "pc")]
    pub host_latency: Option<TimingStatistics>,
    /// The difference between an output's edge and the input's timestamp of it.
    #[serde(rename = "stamp")]
    pub timestamp_error: Option<TimingStatistics>,
    /// The difference between a pulse's width, as measured by the input, and the requested width.
    #[serde(rename = "pulse_error")]
    pub pulse_width_error: Option<TimingStatistics>,
}

/// An edge of the output that drives the wire.
struct OutputEdge {
    time: Micros,
    /// The path of the reaction that caused the edge; `None` if no reaction did.
    reaction_path: Option<StepPath>,
}

impl TimingStatistics {
    /// Summarises `durations_us`; returns `None` if there are none.
    fn from_durations(mut durations_us: Vec<u64>) -> Option<Self> {
        durations_us.sort_unstable();
        let max_us = *durations_us.last()?;
        let count = durations_us.len();
        Some(Self {
            count,
            median_us: durations_us[count / 2],
            p99_us: durations_us[count * 99 / 100],
            max_us,
        })
    }
}

impl SelfTestResults {
    /// Computes the results of `log`; fails unless the input followed all `round_count` rounds.
    pub(super) fn from_log(log: &[u8], round_count: u16) -> Result<Self> {
        let mut output_edges = Vec::new();
        let mut input_times = Vec::new();
        let mut reaction_path = None;
        LogReader::new(log, "the test's log")?.for_each_row(|row| match row.parse_event() {
            Some(LogEvent::Reaction(path)) => reaction_path = Some(path),
            Some(LogEvent::Output(_)) => output_edges.push(OutputEdge {
                time: row.time,
                reaction_path: reaction_path.take(),
            }),
            Some(LogEvent::Response | LogEvent::IgnoredResponse | LogEvent::Release) => {
                input_times.push(row.time)
            }
            _ => {}
        })?;

        let mut loopback_delays_us = Vec::new();
        for (edge, input_time) in output_edges.iter().zip(&input_times) {
            loopback_delays_us.push(edge.time.0.abs_diff(input_time.0));
        }
        let followed_count = loopback_delays_us
            .iter()
            .take_while(|&&delay_us| delay_us <= MAX_LOOPBACK_DELAY_US)
            .count();
        ensure!(
            followed_count > 0,
            "there is no jumper: input 1 does not follow output 1. Join GP0 (pin 1) to GP16 \
             (pin 21) with a wire"
        );
        let expected_count = EDGES_PER_ROUND * usize::from(round_count);
        ensure!(
            output_edges.len() == expected_count
                && input_times.len() == expected_count
                && followed_count == expected_count,
            "input 1 stopped following output 1 in round {}: check that the jumper is firm",
            followed_count / EDGES_PER_ROUND + 1
        );

        Ok(Self {
            table_latency: measure_latency(&output_edges, StepPath::Table),
            host_latency: measure_latency(&output_edges, StepPath::Pc),
            timestamp_error: TimingStatistics::from_durations(loopback_delays_us),
            pulse_width_error: measure_pulse_width_error(&input_times),
        })
    }
}

/// Summarises the latencies of the reactions that took `path`.
///
/// Each is measured between two output edges, so that a late input timestamp hides none of it.
fn measure_latency(output_edges: &[OutputEdge], path: StepPath) -> Option<TimingStatistics> {
    let mut latencies_us = Vec::new();
    for round in output_edges.chunks(EDGES_PER_ROUND) {
        for [stimulus, reaction] in round[1..].array_windows() {
            if reaction.reaction_path == Some(path) {
                latencies_us.push((reaction.time - stimulus.time).0);
            }
        }
    }
    TimingStatistics::from_durations(latencies_us)
}

fn measure_pulse_width_error(input_times: &[Micros]) -> Option<TimingStatistics> {
    let mut errors_us = Vec::new();
    for round in input_times.chunks(EDGES_PER_ROUND) {
        let measured_width = round[1] - round[0];
        errors_us.push(measured_width.0.abs_diff(PULSE_WIDTH.0));
    }
    TimingStatistics::from_durations(errors_us)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn percentiles_are_taken_from_the_sorted_durations() {
        let expected = TimingStatistics {
            count: 200,
            median_us: 100,
            p99_us: 198,
            max_us: 199,
        };
        assert_eq!(
            TimingStatistics::from_durations((0..200).rev().collect()),
            Some(expected)
        );
        assert_eq!(TimingStatistics::from_durations(Vec::new()), None);
    }

    #[test]
    fn a_latency_is_measured_from_the_previous_output_edge() {
        let edges = [
            (0, None),
            (20_000, None),
            (20_030, Some(StepPath::Table)),
            (20_930, Some(StepPath::Pc)),
        ]
        .map(|(time_us, reaction_path)| OutputEdge {
            time: Micros(time_us),
            reaction_path,
        });
        assert_eq!(measure_latency(&edges, StepPath::Table).unwrap().max_us, 30);
        assert_eq!(measure_latency(&edges, StepPath::Pc).unwrap().max_us, 900);
    }
}
