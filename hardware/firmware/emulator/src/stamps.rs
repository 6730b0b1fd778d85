//! Compares the board's timestamps with the true times of the edges at its pins.

use crate::host::Host;
use crate::measurement::Measurement;
use crate::pico::{Nanos, Pico, Timed, US};
use anyhow::{Result, ensure};
use operant_board::{BoardEvent, InputSet, Line, MAX_INPUTS, OutputSet, SYNC_LINE};

/// Toggles the input switches, and keeps the event that the board should record for each edge.
#[derive(Default)]
pub struct InputDriver {
    pub expected_events: Vec<Timed<BoardEvent>>,
    /// The state of each switch after its last scheduled edge.
    pub is_closed: [bool; MAX_INPUTS],
}

impl InputDriver {
    /// Schedules the switch on `line` to change state at `time`.
    pub fn schedule_toggle(&mut self, pico: &mut Pico, time: Nanos, line: u8) -> Result<()> {
        let index = usize::from(line);
        let active = !self.is_closed[index];
        self.is_closed[index] = active;
        let value = BoardEvent::Input {
            line: Line::new(index),
            active,
        };
        self.expected_events.push(Timed { time, value });
        pico.schedule_switch(time, line, active)
    }

    /// Measures the lost edges and the timestamp errors, over every input and output edge. Fails if
    /// the stream is out of order, or if the board entered the safe state.
    ///
    /// The session's zero cannot be observed from outside, so it is taken as the median of
    /// timestamp minus true time. The error of an interval does not depend on it.
    pub fn measure_timestamps(&self, host: &Host) -> Result<Vec<Measurement>> {
        ensure!(
            host.events.is_sorted_by_key(|record| record.time),
            "the stream goes backwards"
        );
        let safe_times =
            host.find_timestamps(|event| matches!(event, BoardEvent::EnteredSafeState(_)));
        ensure!(safe_times.is_empty(), "the board entered the safe state");

        let mut comparison = Comparison::default();
        for line in InputSet::ALL.iter() {
            for active in [false, true] {
                let edge = BoardEvent::Input { line, active };
                let true_times: Vec<_> = self
                    .expected_events
                    .iter()
                    .filter(|event| event.value == edge)
                    .map(|event| event.time)
                    .collect();
                comparison.add_edges(&true_times, &host.find_timestamps(|event| event == edge));
            }
        }
        for output in (OutputSet::from(host.pico.model.output_mask()) | SYNC_LINE).iter() {
            let timestamps = host.find_timestamps(
                |event| matches!(event, BoardEvent::Output { line, .. } if line == output),
            );
            comparison.add_edges(
                &host.pico.find_output_edges(output.index() as u8),
                &timestamps,
            );
        }

        let mut offsets = comparison.offsets;
        offsets.sort();
        let min = offsets[0];
        let median = offsets[offsets.len() / 2];
        let max = offsets[offsets.len() - 1];
        let worst_error = median.abs_diff(min).max(median.abs_diff(max));
        Ok(vec![
            Measurement::from_fault_count(
                format!(
                    "edges lost or made up, of {} in",
                    self.expected_events.len()
                ),
                comparison.unmatched_count,
            ),
            Measurement::from_duration("stamp error, worst", worst_error, 3 * US),
            Measurement::from_duration(
                "error between any two stamps, worst",
                max.abs_diff(min),
                5 * US,
            ),
        ])
    }
}

/// The differences between recorded and true edges.
#[derive(Default)]
struct Comparison {
    unmatched_count: usize,
    /// Each edge's timestamp minus its true time, in nanoseconds.
    offsets: Vec<i64>,
}

impl Comparison {
    fn add_edges(&mut self, true_times: &[Nanos], timestamps: &[Nanos]) {
        self.unmatched_count += true_times.len().abs_diff(timestamps.len());
        for (&true_time, &timestamp) in true_times.iter().zip(timestamps) {
            self.offsets.push(timestamp as i64 - true_time as i64);
        }
    }
}
