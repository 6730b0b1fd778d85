//! The engine's model of the outputs: the levels held, and the latest pulse train on each.
//!
//! The model is nominal. The board counts the actual pulses and enforces the limits, so the
//! animal's safety depends on nothing here. Every time is a reading of the running time.

use super::time_until_next;
use operant_board::{MAX_OUTPUTS, Micros, OutputLine, OutputSet, PulseTrain};

/// The state of every output.
#[derive(Clone, Debug, Default)]
pub(crate) struct Outputs {
    /// The outputs that are held on.
    pub levels: OutputSet,
    /// The time-critical outputs that have had a train, whose end changes what the next one does.
    pub pulsed_time_critical_outputs: OutputSet,
    trains: [TrainState; MAX_OUTPUTS],
}

/// The latest pulse train on one output.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TrainState {
    pub train: PulseTrain,
    pub begins_at: Micros,
    pub ends_at: Micros,
    /// The earliest time at which another train can replace this one.
    pub replaceable_at: Micros,
    /// The earliest time at which another train can follow this one.
    pub available_at: Micros,
    /// The number of pulses that the protocol has requested in the session, less those dropped.
    pub session_protocol_pulse_count: u32,
}

impl Outputs {
    pub(crate) fn train_state(&self, line: OutputLine) -> &TrainState {
        &self.trains[line.index()]
    }

    pub(crate) fn train_state_mut(&mut self, line: OutputLine) -> &mut TrainState {
        &mut self.trains[line.index()]
    }

    /// Returns the time from `now` until a time-critical output would treat a train differently.
    pub(crate) fn time_until_next_change(&self, now: Micros) -> Micros {
        let mut wait = Micros::NEVER;
        for line in self.pulsed_time_critical_outputs.iter() {
            let state = self.train_state(line);
            let changes = [state.ends_at, state.replaceable_at, state.available_at];
            wait = wait.min(time_until_next(changes, now));
        }
        wait
    }
}

impl TrainState {
    /// Returns the time left at `now` of the pulse in progress, or zero if there is none.
    pub(crate) fn remaining_pulse_time(&self, now: Micros) -> Micros {
        let period = u64::from(self.train.period_us.max(1));
        let phase = Micros((now - self.begins_at).0 % period);
        (Micros::from(self.train.width_us) - phase).min(self.ends_at - now)
    }

    /// Ends the train by `now`, and makes the output available no later than `gap` afterwards.
    pub(crate) fn truncate_train(&mut self, now: Micros, gap: Micros) {
        self.ends_at = self.ends_at.min(now);
        self.available_at = self.available_at.min(now + gap);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_two_pulse_train() -> TrainState {
        TrainState {
            train: PulseTrain {
                pulse_count: 2,
                width_us: 30,
                period_us: 100,
                ..PulseTrain::default()
            },
            ends_at: Micros(130),
            available_at: Micros(200),
            ..TrainState::default()
        }
    }

    #[test]
    fn pulse_time_remains_only_during_a_pulse() {
        let state = create_two_pulse_train();
        assert_eq!(state.remaining_pulse_time(Micros(110)), Micros(20));
        assert_eq!(state.remaining_pulse_time(Micros(50)), Micros::ZERO);
        assert_eq!(state.remaining_pulse_time(Micros(210)), Micros::ZERO);
    }

    #[test]
    fn truncation_brings_the_next_change_forward() {
        let line = PulseTrain::default().line;
        let mut outputs = Outputs::default();
        *outputs.train_state_mut(line) = create_two_pulse_train();
        outputs.pulsed_time_critical_outputs.set(line, true);
        assert_eq!(outputs.time_until_next_change(Micros(10)), Micros(120));
        outputs
            .train_state_mut(line)
            .truncate_train(Micros(10), Micros(5));
        assert_eq!(outputs.time_until_next_change(Micros(10)), Micros(5));
    }
}
