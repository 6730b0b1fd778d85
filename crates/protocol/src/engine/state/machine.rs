//! The run-time state of one of a protocol's parallel state machines (the manual's "parts").
//!
//! Every time here is a reading of the running time.

use super::time_until_next;
use crate::{Flash, StateId};
use operant_board::{Micros, OutputSet};

/// The current state of one state machine, with its timers and deliveries.
#[derive(Clone, Debug, Default)]
pub(crate) struct MachineState {
    pub current_state: StateId,
    pub entered_at: Micros,
    /// The time at which each rule of the state is due; `NEVER` if it has no timer or has fired.
    pub rule_timers: Vec<Micros>,
    /// The time at which the last pulse that this machine requested ends.
    pub delivery_ends_at: Micros,
    /// The outputs on which this machine has requested pulses.
    pub pulsed_outputs: OutputSet,
    /// The value of each response counter when the current state was entered.
    pub counters_at_entry: Vec<u32>,
}

impl MachineState {
    /// Makes `state` current at `now`, clears the timers and saves `counter_values`.
    pub(crate) fn enter_state(&mut self, state: StateId, now: Micros, counter_values: &[u32]) {
        self.current_state = state;
        self.entered_at = now;
        self.rule_timers.clear();
        counter_values.clone_into(&mut self.counters_at_entry);
    }

    /// Returns whether the timer of the rule at `rule_index` is due at `now`, and if so disarms it.
    pub(crate) fn take_expired_timer(&mut self, rule_index: usize, now: Micros) -> bool {
        let timer = &mut self.rule_timers[rule_index];
        if *timer > now {
            return false;
        }
        *timer = Micros::NEVER;
        true
    }

    /// Returns the time from `now` until a timer expires or the delivery ends.
    pub(crate) fn time_until_timer_or_delivery_end(&self, now: Micros) -> Micros {
        let until_timer = time_until_next(self.rule_timers.iter().copied(), now);
        until_timer.min(time_until_next([self.delivery_ends_at], now))
    }

    /// Returns the time at `now` since the current cycle of `flash` began.
    pub(crate) fn flash_phase(&self, flash: &Flash, now: Micros) -> Micros {
        Micros((now - self.entered_at).0 % flash.period.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_timer_expires_once() {
        let mut machine = MachineState::default();
        machine.rule_timers.push(Micros(10));
        assert!(!machine.take_expired_timer(0, Micros(9)));
        assert!(machine.take_expired_timer(0, Micros(10)));
        assert!(!machine.take_expired_timer(0, Micros(11)));
    }

    #[test]
    fn entering_a_state_clears_the_timers_but_not_the_delivery() {
        let mut machine = MachineState {
            rule_timers: vec![Micros(10)],
            delivery_ends_at: Micros(30),
            ..MachineState::default()
        };
        assert_eq!(
            machine.time_until_timer_or_delivery_end(Micros(4)),
            Micros(6)
        );
        machine.enter_state(StateId(1), Micros(4), &[7]);
        assert_eq!(
            machine.time_until_timer_or_delivery_end(Micros(4)),
            Micros(26)
        );
        assert_eq!(machine.counters_at_entry, [7]);
    }
}
