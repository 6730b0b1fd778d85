//! Holds the steps that the board has not confirmed, and the output edges that they should cause.
//!
//! Steps are numbered consecutively within a stream, and the board confirms them in that order.

use operant_board::{
    MAX_OUTPUTS, MAX_TRAINS_PER_ACTION, Micros, OutputAction, OutputLine, OutputSet, OutputStep,
    PulseTrain, SequenceNumber, StepId, StepPath,
};
use std::collections::VecDeque;

/// A number of pulses for each output line, by the line's index.
pub(super) type PulseCounts = [u32; MAX_OUTPUTS];

#[derive(Debug, Default)]
pub(super) struct StepQueue {
    /// The unconfirmed steps, oldest first.
    steps: VecDeque<OutputStep>,
    next_step_id: StepId,
    /// The levels of the latest step that was queued.
    requested_levels: OutputSet,
    /// The levels of the latest step that the board applied.
    applied_levels: OutputSet,
    /// The levels according to the edges that the board has reported.
    observed_levels: OutputSet,
    /// The pulses that have been requested and not yet reported.
    expected_pulses: PulseCounts,
}

impl StepQueue {
    pub(super) fn iter(&self) -> impl ExactSizeIterator<Item = &OutputStep> {
        self.steps.iter()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.steps.is_empty()
    }

    pub(super) fn next_step_id(&self) -> StepId {
        self.next_step_id
    }

    pub(super) fn into_expected_pulses(self) -> PulseCounts {
        self.expected_pulses
    }

    /// Records that the board has gone safe, so that any level must be requested again.
    pub(super) fn clear_requested_levels(&mut self) {
        self.requested_levels = OutputSet::EMPTY;
    }

    /// Returns whether requesting `levels` and `trains` would need a step.
    pub(super) fn would_change_outputs(&self, levels: OutputSet, trains: &[PulseTrain]) -> bool {
        levels != self.requested_levels || !trains.is_empty()
    }

    /// Queues as many steps as `levels` and `trains` need, which may be none.
    ///
    /// `trigger_sequence` is the event that caused them, and `due_time` is in board time.
    pub(super) fn push(
        &mut self,
        levels: OutputSet,
        mut trains: &[PulseTrain],
        trigger_sequence: SequenceNumber,
        due_time: Micros,
    ) {
        while self.would_change_outputs(levels, trains) {
            let (step_trains, remaining_trains) =
                trains.split_at(trains.len().min(MAX_TRAINS_PER_ACTION));
            for train in step_trains {
                let expected_count = &mut self.expected_pulses[train.line.index()];
                *expected_count = expected_count.saturating_add(train.pulse_count.into());
            }
            let action = OutputAction {
                held_outputs: levels,
                trains: step_trains.iter().copied().collect(),
            };
            self.steps.push_back(OutputStep {
                id: self.next_step_id,
                trigger_sequence,
                due_time,
                action,
            });
            self.next_step_id.0 += 1;
            self.requested_levels = levels;
            trains = remaining_trains;
        }
    }

    /// Removes the oldest step, which the board handled by `path`, and returns its due time.
    pub(super) fn confirm_oldest(&mut self, path: StepPath) -> Option<Micros> {
        let step = self.steps.pop_front()?;
        if path != StepPath::Refused {
            self.applied_levels = step.action.held_outputs;
        }
        Some(step.due_time)
    }

    /// Stops expecting `pulse_count` of the pulses on `line`.
    pub(super) fn remove_expected_pulses(&mut self, line: OutputLine, pulse_count: u32) {
        if let Some(expected_count) = self.expected_pulses.get_mut(line.index()) {
            *expected_count = expected_count.saturating_sub(pulse_count);
        }
    }

    /// Records an edge on `line`, and returns whether a step accounts for it.
    pub(super) fn reconcile_edge(&mut self, line: OutputLine, is_on: bool) -> bool {
        let Some(&expected_count) = self.expected_pulses.get(line.index()) else {
            return false;
        };
        let has_level_changed = self.observed_levels.contains(line) != is_on;
        self.observed_levels.set(line, is_on);
        if !is_on || self.applied_levels.contains(line) {
            return has_level_changed;
        }
        self.remove_expected_pulses(line, 1);
        has_level_changed && expected_count > 0
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_queue(train_count: usize) -> StepQueue {
        let train = PulseTrain {
            pulse_count: 1,
            ..PulseTrain::default()
        };
        let mut queue = StepQueue::default();
        queue.push(
            OutputSet::EMPTY,
            &vec![train; train_count],
            SequenceNumber(3),
            Micros(40),
        );
        queue
    }

    #[test]
    fn trains_are_split_among_consecutive_steps() {
        assert!(create_queue(0).is_empty());
        let mut queue = create_queue(MAX_TRAINS_PER_ACTION + 1);
        let train_counts: Vec<_> = queue.iter().map(|step| step.action.trains.len()).collect();
        assert_eq!(train_counts, [MAX_TRAINS_PER_ACTION, 1]);
        assert_eq!(queue.next_step_id(), StepId(2));
        assert_eq!(queue.confirm_oldest(StepPath::Pc), Some(Micros(40)));
    }

    #[test]
    fn a_pulse_beyond_those_requested_is_unexpected() {
        let mut queue = create_queue(1);
        let line = OutputLine::default();
        assert!(queue.reconcile_edge(line, true));
        assert!(queue.reconcile_edge(line, false));
        assert!(!queue.reconcile_edge(line, true));
    }
}
