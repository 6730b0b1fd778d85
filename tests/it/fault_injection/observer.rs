//! An input source that toggles inputs at random, and records every input and output edge.

use crate::support::MICROS_PER_MS;
use operant_board::{InputSet, Line, Micros, OutputSet, SYNC_LINE};
use operant_random::SeededRng;
use operant_sim::{InputEdge, InputSource};

const INPUT_COUNT: usize = 5;
/// Longer than the debounce interval, so that the board must report every edge.
const MIN_EDGE_SPACING: Micros = Micros(60 * MICROS_PER_MS);

/// An edge of an input or an output.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Edge {
    pub time: Micros,
    pub line: usize,
    pub is_active: bool,
}

/// Returns the number of onsets of the line with index `line` in `edges`.
pub fn count_onsets(edges: &[Edge], line: usize) -> u32 {
    edges
        .iter()
        .filter(|edge| edge.line == line && edge.is_active)
        .count() as u32
}

/// The record of one boot, from power-on to reset, in session time.
#[derive(Clone)]
pub struct InputGeneratorAndEdgeRecorder {
    pub inputs: Vec<Edge>,
    pub outputs: Vec<Edge>,
    pub stream_count: u32,
    pub reset_time: Micros,
    rng: SeededRng,
    /// The mean interval between input edges.
    mean_edge_interval_us: u64,
    next_action_time: Micros,
    earliest_edge_times: [Micros; INPUT_COUNT],
    input_levels: u8,
    output_levels: u32,
}

impl InputGeneratorAndEdgeRecorder {
    pub fn new(seed: u64, edge_interval_us: u64) -> Self {
        let mut rng = SeededRng::new(seed, "test", "witness");
        let input_levels = rng.sample_index(1 << INPUT_COUNT) as u8;
        Self {
            inputs: Vec::new(),
            outputs: Vec::new(),
            stream_count: 0,
            reset_time: Micros::ZERO,
            rng,
            mean_edge_interval_us: edge_interval_us,
            next_action_time: Micros::ZERO,
            earliest_edge_times: [Micros::ZERO; INPUT_COUNT],
            input_levels,
            output_levels: 0,
        }
    }

    fn schedule_next_action(&mut self) {
        let delay_us = 1 + self
            .rng
            .sample_index(2 * self.mean_edge_interval_us as usize);
        self.next_action_time += Micros(delay_us as u64);
    }
}

impl InputSource for InputGeneratorAndEdgeRecorder {
    fn start_stream(&mut self, time: Micros) -> InputSet {
        self.stream_count += 1;
        self.next_action_time = time;
        self.schedule_next_action();
        u32::from(self.input_levels).into()
    }

    fn handle_outputs(&mut self, levels: OutputSet, time: Micros) {
        let levels = levels.bits();
        let changed = OutputSet::from(self.output_levels ^ levels) - SYNC_LINE;
        self.output_levels = levels;
        for line in changed.iter().map(Line::index) {
            let is_active = levels & (1 << line) != 0;
            self.outputs.push(Edge {
                time,
                line,
                is_active,
            });
        }
    }

    fn next_action_time(&self) -> Micros {
        self.next_action_time
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let time = self.next_action_time;
        let line = self.rng.sample_index(INPUT_COUNT);
        self.schedule_next_action();
        if time < self.earliest_edge_times[line] {
            return None;
        }
        self.input_levels ^= 1 << line;
        self.earliest_edge_times[line] = time + MIN_EDGE_SPACING;
        let is_active = self.input_levels & (1 << line) != 0;
        self.inputs.push(Edge {
            time,
            line,
            is_active,
        });
        Some(InputEdge {
            at: time,
            line: Line::new(line),
            is_active,
        })
    }
}
