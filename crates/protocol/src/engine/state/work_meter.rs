//! Limits on the work done in a second, so that no protocol can block its chamber's thread.
//!
//! The window is measured in running time, so a replay reaches a limit exactly where the session did.

use operant_board::Micros;

/// The most rules fired and requirements drawn in one window. It stops a loop that takes no time.
pub(crate) const MAX_STEPS_PER_WINDOW: u32 = 10_000;
/// The most expression terms evaluated in one window. It bounds the cost of those steps.
pub(crate) const MAX_TERMS_PER_WINDOW: u64 = 1_000_000;
const WINDOW_LENGTH: Micros = Micros::from_secs(1);

/// The error that is returned when a window's limit is exceeded.
#[derive(Debug, PartialEq, Eq)]
pub(crate) struct WorkLimitExceeded;

/// Counts the work done in the current window.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct WorkMeter {
    window_began_at: Micros,
    step_count_in_window: u32,
    total_term_count: u64,
    term_count_before_window: u64,
}

impl WorkMeter {
    /// Counts one fired rule or drawn requirement at `now`. Fails above [`MAX_STEPS_PER_WINDOW`].
    pub(crate) fn count_step(&mut self, now: Micros) -> Result<(), WorkLimitExceeded> {
        self.renew_expired_window(now);
        self.step_count_in_window += 1;
        if self.step_count_in_window > MAX_STEPS_PER_WINDOW {
            return Err(WorkLimitExceeded);
        }
        Ok(())
    }

    /// Counts `term_count` evaluated terms at `now`. Fails above [`MAX_TERMS_PER_WINDOW`].
    pub(crate) fn count_terms(
        &mut self,
        term_count: u64,
        now: Micros,
    ) -> Result<(), WorkLimitExceeded> {
        self.renew_expired_window(now);
        self.total_term_count += term_count;
        if self.total_term_count - self.term_count_before_window > MAX_TERMS_PER_WINDOW {
            return Err(WorkLimitExceeded);
        }
        Ok(())
    }

    /// Returns the number of terms evaluated in the whole session.
    pub(crate) fn total_term_count(&self) -> u64 {
        self.total_term_count
    }

    fn renew_expired_window(&mut self, now: Micros) {
        if now >= self.window_began_at + WINDOW_LENGTH {
            self.window_began_at = now;
            self.step_count_in_window = 0;
            self.term_count_before_window = self.total_term_count;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_limits_apply_to_one_window() {
        let mut meter = WorkMeter::default();
        for _ in 0..MAX_STEPS_PER_WINDOW {
            assert_eq!(meter.count_step(Micros::ZERO), Ok(()));
        }
        assert_eq!(
            meter.count_terms(MAX_TERMS_PER_WINDOW, Micros::ZERO),
            Ok(())
        );

        assert_eq!(meter.count_step(Micros(999_999)), Err(WorkLimitExceeded));
        assert_eq!(
            meter.count_terms(1, Micros(999_999)),
            Err(WorkLimitExceeded)
        );

        assert_eq!(meter.count_step(WINDOW_LENGTH), Ok(()));
        assert_eq!(meter.count_terms(1, WINDOW_LENGTH), Ok(()));
        assert_eq!(meter.total_term_count(), 1_000_002);
    }
}
