//! Tracks whether the chamber is in its safe state, why, and since when.
//!
//! Only the operator may end a pause or a loss of power, so no later cause may hide either.

use operant_board::{Micros, SafeCause};

/// A period in which every output is at its safe level.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct SafeState {
    /// The cause that decides whether the session may resume automatically.
    pub cause: SafeCause,
    /// The session time at which the period began.
    pub since: Micros,
}

#[derive(Debug, Default)]
pub(super) struct SafeStateTracker {
    current: Option<SafeState>,
    /// Whether the board has been reset since the session last ran.
    was_board_reset: bool,
    /// The start of a span that was lost in a reset, until the span is logged.
    unknown_span_start: Option<Micros>,
}

impl SafeStateTracker {
    pub(super) fn current(&self) -> Option<SafeState> {
        self.current
    }

    pub(super) fn was_board_reset(&self) -> bool {
        self.was_board_reset
    }

    /// Enters the safe state at `time`. If the chamber is already safe, the start time is kept.
    ///
    /// The first cause is kept too, except that a pause replaces any cause, and a loss of power
    /// replaces any cause but a pause.
    pub(super) fn enter(&mut self, cause: SafeCause, time: Micros) {
        let state = self.current.get_or_insert(SafeState { cause, since: time });
        if cause == SafeCause::Paused
            || (cause == SafeCause::CutOff && state.cause != SafeCause::Paused)
        {
            state.cause = cause;
        }
    }

    /// Leaves the safe state and returns it, or returns `None` if the chamber was not safe.
    pub(super) fn resume(&mut self) -> Option<SafeState> {
        self.was_board_reset = false;
        self.current.take()
    }

    /// Records a board reset, which has lost every event after `last_known_time`.
    pub(super) fn record_reset(&mut self, last_known_time: Micros) {
        self.was_board_reset = true;
        self.unknown_span_start.get_or_insert(last_known_time);
    }

    /// Removes and returns the start of the span that was lost in a reset, if there is one.
    pub(super) fn take_unknown_span_start(&mut self) -> Option<Micros> {
        self.unknown_span_start.take()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use SafeCause::{CutOff, Paused, Reset, Watchdog};

    #[test]
    fn causes_that_need_the_operator_take_precedence() {
        for (first, second, expected) in [
            (Watchdog, Reset, Watchdog),
            (Watchdog, CutOff, CutOff),
            (CutOff, Watchdog, CutOff),
            (CutOff, Paused, Paused),
            (Paused, CutOff, Paused),
        ] {
            let mut tracker = SafeStateTracker::default();
            tracker.enter(first, Micros(1));
            tracker.enter(second, Micros(2));
            assert_eq!(
                tracker.resume(),
                Some(SafeState {
                    cause: expected,
                    since: Micros(1)
                })
            );
            assert_eq!(tracker.current(), None);
        }
    }

    #[test]
    fn consecutive_resets_are_one_unknown_span() {
        let mut tracker = SafeStateTracker::default();
        tracker.record_reset(Micros(5));
        tracker.record_reset(Micros(9));
        assert_eq!(tracker.take_unknown_span_start(), Some(Micros(5)));
        assert!(tracker.was_board_reset());
        tracker.resume();
        assert!(!tracker.was_board_reset());
    }
}
