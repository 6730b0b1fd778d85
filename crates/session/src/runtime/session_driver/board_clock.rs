//! Estimates the board's time from the PC's monotonic clock, and tracks when the board last
//! answered.
//!
//! Board time counts from the arming of the session. No estimate here decides a contingency.

use crate::runtime::link::HEARTBEAT_TIMEOUT;
use operant_board::Micros;

/// One instant, by the PC's monotonic clock and by the board's clock.
#[derive(Clone, Copy, Debug, Default)]
struct ClockSample {
    pc_time: Micros,
    board_time: Micros,
}

impl ClockSample {
    fn extrapolate_board_time(self, pc_time: Micros) -> Micros {
        self.board_time + (pc_time - self.pc_time)
    }
}

#[derive(Debug, Default)]
pub(super) struct BoardClock {
    /// The instant at which the driver was created, with the PC's estimate of the board's time.
    initial_sample: ClockSample,
    /// The time in the latest status of the session's stream.
    latest_sample: Option<ClockSample>,
    /// The PC time of the board's latest status, whether or not the board had the session's stream.
    pub last_status_at: Micros,
}

impl BoardClock {
    pub(super) fn new(now: Micros) -> Self {
        Self {
            initial_sample: ClockSample {
                pc_time: now,
                board_time: Micros::ZERO,
            },
            latest_sample: None,
            last_status_at: now,
        }
    }

    pub(super) fn set_initial_board_time(&mut self, board_time: Micros) {
        self.initial_sample.board_time = board_time;
    }

    pub(super) fn record_sample(&mut self, board_time: Micros, now: Micros) {
        self.latest_sample = Some(ClockSample {
            pc_time: now,
            board_time,
        });
    }

    pub(super) fn last_reported_time(&self) -> Option<Micros> {
        Some(self.latest_sample?.board_time)
    }

    pub(super) fn time_since_status(&self, now: Micros) -> Micros {
        now - self.last_status_at
    }

    pub(super) fn is_board_responding(&self, now: Micros) -> bool {
        self.time_since_status(now) <= HEARTBEAT_TIMEOUT
    }

    /// Returns the board time at `now`, extrapolated from the most recent sample.
    pub(super) fn estimate_board_time(&self, now: Micros) -> Micros {
        self.latest_sample
            .unwrap_or(self.initial_sample)
            .extrapolate_board_time(now)
    }

    /// Returns the board time to display, which stops advancing while the board does not respond.
    pub(super) fn estimate_displayed_time(&self, now: Micros) -> Micros {
        match self.latest_sample {
            Some(sample) if self.is_board_responding(now) => sample.extrapolate_board_time(now),
            Some(sample) => sample.board_time,
            None => Micros::ZERO,
        }
    }

    /// Returns the seconds by which the PC's clock is ahead of the board's.
    ///
    /// The board is assumed to have read `board_time` midway between `ping_sent_at` and `now`.
    pub(super) fn compute_pc_ahead_s(
        &self,
        board_time: Micros,
        ping_sent_at: Micros,
        now: Micros,
    ) -> f64 {
        let midpoint = ping_sent_at + Micros((now - ping_sent_at).0 / 2);
        let expected_time = self.initial_sample.extrapolate_board_time(midpoint);
        (expected_time.0 as f64 - board_time.0 as f64) / 1e6
    }
}

/// Returns the calendar clock's `elapsed` time, raised to at least the log's `logged_time`.
///
/// Returns `None` if `elapsed` is unknown, or is further behind the log than drift can explain.
pub(super) fn reconcile_elapsed_time_with_log(
    elapsed: Option<Micros>,
    logged_time: Micros,
) -> Option<Micros> {
    let elapsed = elapsed?;
    // Two crystals drift apart by less than one part in a thousand.
    let tolerance = Micros::from_secs(1) + Micros(logged_time.0 / 1000);
    if elapsed + tolerance < logged_time {
        return None;
    }
    Some(elapsed.max(logged_time))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_displayed_time_stops_while_the_board_does_not_respond() {
        let mut clock = BoardClock::new(Micros(100));
        clock.record_sample(Micros(40), Micros(100));
        assert_eq!(clock.estimate_displayed_time(Micros(110)), Micros(50));
        assert_eq!(clock.estimate_displayed_time(Micros(1_000_100)), Micros(40));
        assert_eq!(
            clock.estimate_board_time(Micros(1_000_100)),
            Micros(1_000_040)
        );
        assert_eq!(
            clock.compute_pc_ahead_s(Micros(0), Micros(100), Micros(1_000_100)),
            0.5
        );
    }

    #[test]
    fn a_calendar_clock_far_behind_the_log_is_rejected() {
        let logged_time = Micros::from_secs(1000);
        assert_eq!(
            reconcile_elapsed_time_with_log(Some(Micros::from_secs(998)), logged_time),
            Some(logged_time)
        );
        assert_eq!(
            reconcile_elapsed_time_with_log(Some(Micros::from_secs(997)), logged_time),
            None
        );
    }
}
