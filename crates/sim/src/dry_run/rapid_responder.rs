//! An input source that operates every input quickly, and all at once, to stress a protocol.

use crate::{InputEdge, InputSource};
use operant_board::{InputSet, Micros};

/// The time for which each input is on, and then off, which gives five responses a second.
const HALF_PERIOD: Micros = Micros::from_millis(100);

/// A square wave on each of a set of inputs.
pub(super) struct RapidResponder {
    lines: InputSet,
    /// The lines that have yet to change at `edge_time`.
    pending_lines: InputSet,
    edge_time: Micros,
    /// Whether the edges at `edge_time` begin responses.
    is_onset: bool,
}

impl RapidResponder {
    pub(super) fn new(lines: InputSet) -> Self {
        Self {
            lines,
            pending_lines: lines,
            edge_time: HALF_PERIOD,
            is_onset: true,
        }
    }
}

impl InputSource for RapidResponder {
    fn start_stream(&mut self, _now: Micros) -> InputSet {
        InputSet::EMPTY
    }

    fn next_action_time(&self) -> Micros {
        if self.lines.is_empty() {
            Micros::NEVER
        } else {
            self.edge_time
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let edge = InputEdge {
            at: self.edge_time,
            line: self.pending_lines.iter().next()?,
            is_active: self.is_onset,
        };
        self.pending_lines = self.pending_lines - edge.line;
        if self.pending_lines.is_empty() {
            self.pending_lines = self.lines;
            self.edge_time += HALF_PERIOD;
            self.is_onset = !self.is_onset;
        }
        Some(edge)
    }
}
