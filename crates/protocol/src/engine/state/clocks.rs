//! The engine's three clocks, and the time of day.
//!
//! The clocks never go backwards, and `session_clock <= running_time <= board_time`.

use operant_board::Micros;

const MINUTE: Micros = Micros::from_secs(60);
const DAY: Micros = Micros::from_secs(24 * 3600);

/// Selects the clocks that advance.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ClockMode {
    /// The session has not started, is suspended or has ended: only `board_time` advances.
    Stopped,
    /// A current state pauses the session clock: `running_time` also advances.
    Paused,
    /// All three clocks advance.
    Running,
}

/// The reading of each clock at the latest step.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Clocks {
    /// The board's timestamp, which never stops.
    pub board_time: Micros,
    /// The time since the start, excluding the time for which the session was suspended.
    pub running_time: Micros,
    /// `running_time`, excluding the time spent in states that pause the clock.
    pub session_clock: Micros,
    /// The time of day at which `board_time` was zero.
    pub time_of_day_offset: Micros,
}

impl Clocks {
    /// Adds `elapsed` to the clocks that `mode` selects.
    pub(crate) fn advance_by(&mut self, elapsed: Micros, mode: ClockMode) {
        self.board_time += elapsed;
        if mode != ClockMode::Stopped {
            self.running_time += elapsed;
        }
        if mode == ClockMode::Running {
            self.session_clock += elapsed;
        }
    }

    /// Returns the time since midnight, rounded down to a whole minute.
    pub(crate) fn time_of_day_floored_to_minute(&self) -> Micros {
        Micros(self.time_of_day().0 / MINUTE.0 * MINUTE.0)
    }

    /// Returns the time until [`Self::time_of_day_floored_to_minute`] next changes.
    pub(crate) fn time_until_next_minute(&self) -> Micros {
        MINUTE - Micros(self.time_of_day().0 % MINUTE.0)
    }

    fn time_of_day(&self) -> Micros {
        Micros((self.time_of_day_offset + self.board_time).0 % DAY.0)
    }
}

/// Returns the time from `now` to the earliest of `times` after it, or `NEVER` if there is none.
pub(crate) fn time_until_next(times: impl IntoIterator<Item = Micros>, now: Micros) -> Micros {
    let mut earliest = Micros::NEVER;
    for time in times {
        if time > now {
            earliest = earliest.min(time);
        }
    }
    if earliest == Micros::NEVER {
        return Micros::NEVER;
    }
    earliest - now
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_mode_advances_its_own_clocks() {
        let mut clocks = Clocks::default();
        clocks.advance_by(Micros(100), ClockMode::Stopped);
        clocks.advance_by(Micros(20), ClockMode::Paused);
        clocks.advance_by(Micros(3), ClockMode::Running);
        assert_eq!(clocks.board_time, Micros(123));
        assert_eq!(clocks.running_time, Micros(23));
        assert_eq!(clocks.session_clock, Micros(3));
    }

    #[test]
    fn time_of_day_wraps_at_midnight() {
        let clocks = Clocks {
            board_time: Micros::from_secs(135),
            time_of_day_offset: DAY - MINUTE,
            ..Clocks::default()
        };
        assert_eq!(clocks.time_of_day_floored_to_minute(), MINUTE);
        assert_eq!(clocks.time_until_next_minute(), Micros::from_secs(45));
    }

    #[test]
    fn time_until_next_skips_past_present_and_infinite_times() {
        let times = [Micros(9), Micros(2), Micros(5), Micros::NEVER];
        assert_eq!(time_until_next(times, Micros(5)), Micros(4));
        assert_eq!(time_until_next(times, Micros(9)), Micros::NEVER);
    }
}
