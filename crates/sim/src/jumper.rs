//! A wire from output 1 to input 1, for the self-test.

use crate::{InputEdge, InputSource};
use operant_board::{InputSet, Line, Micros, OutputSet};
use std::collections::VecDeque;

/// A wire from the first output to the first input, as the self-test has.
#[derive(Debug, Default)]
pub struct LoopbackJumper {
    is_high: bool,
    pending_edges: VecDeque<InputEdge>,
}

impl InputSource for LoopbackJumper {
    fn start_stream(&mut self, _now: Micros) -> InputSet {
        self.pending_edges.clear();
        let mut active_inputs = InputSet::EMPTY;
        active_inputs.set(Line::new(0), self.is_high);
        active_inputs
    }

    fn handle_outputs(&mut self, levels: OutputSet, now: Micros) {
        let is_high = levels.contains(Line::new(0));
        if is_high == self.is_high {
            return;
        }
        self.is_high = is_high;
        self.pending_edges.push_back(InputEdge {
            at: now,
            line: Line::new(0),
            is_active: is_high,
        });
    }

    fn next_action_time(&self) -> Micros {
        match self.pending_edges.front() {
            Some(edge) => edge.at,
            None => Micros::NEVER,
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        self.pending_edges.pop_front()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_change_of_the_first_output_gives_one_input_edge_at_its_time() {
        let mut jumper = LoopbackJumper::default();
        for (levels, time) in [(0b10_u32, 1), (0b11, 2), (0b01, 3), (0b00, 4)] {
            jumper.handle_outputs(levels.into(), Micros(time));
        }
        let edges = std::iter::from_fn(|| jumper.perform_next_action());
        let edges: Vec<_> = edges.map(|edge| (edge.at, edge.is_active)).collect();
        assert_eq!(edges, [(Micros(2), true), (Micros(4), false)]);
        assert_eq!(jumper.next_action_time(), Micros::NEVER);
    }
}
