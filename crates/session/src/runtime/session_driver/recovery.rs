//! Decides whether an interrupted session resumes by itself, and when it is abandoned.

use crate::runtime::SafeState;
use operant_board::{Micros, SafeCause};
use operant_protocol::duration::format_duration;

/// The time limits that apply when a session is interrupted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecoveryPolicy {
    /// The longest gap that needs no operator. After a longer one the animal may have been removed.
    pub max_auto_resume_gap: Micros,
    /// How long to wait for an operator, or for a board that does not respond.
    pub abandon_timeout: Micros,
}

impl Default for RecoveryPolicy {
    fn default() -> Self {
        Self {
            max_auto_resume_gap: Micros::from_secs(30),
            abandon_timeout: Micros::from_secs(1800),
        }
    }
}

/// A period in the safe state that the operator did not request with a pause.
#[derive(Clone, Copy)]
pub(super) struct Interruption {
    pub safe_state: SafeState,
    pub was_board_reset: bool,
}

#[derive(Debug, Default)]
pub(super) struct RecoveryTracker {
    pub policy: RecoveryPolicy,
    /// Whether the PC's calendar clock could not be trusted to measure the gap between daemons.
    pub is_gap_duration_unknown: bool,
    /// The PC time at which the wait for an operator began.
    operator_wait_started_at: Option<Micros>,
}

impl RecoveryTracker {
    /// Returns whether the session may resume at `session_time` without an operator.
    pub(super) fn can_auto_resume(&self, interruption: Interruption, session_time: Micros) -> bool {
        // Whoever pressed the stop button may still have their hands in the chamber.
        if interruption.safe_state.cause == SafeCause::CutOff {
            return false;
        }
        if interruption.was_board_reset && self.is_gap_duration_unknown {
            return false;
        }
        session_time - interruption.safe_state.since <= self.policy.max_auto_resume_gap
    }

    /// Returns the alarm text for an interruption by `cause` that needs an operator.
    pub(super) fn describe_interruption(&self, cause: SafeCause) -> String {
        let problem = if cause == SafeCause::CutOff {
            "the chamber lost its power: check the stop button and the supply".into()
        } else {
            let gap = format_duration(self.policy.max_auto_resume_gap);
            format!("safe for over {gap}: check the animal")
        };
        format!("{problem}, then resume or stop the session")
    }

    /// Starts or continues the wait for an operator, and returns whether it has timed out.
    pub(super) fn poll_abandon_timeout(&mut self, now: Micros) -> bool {
        let started_at = *self.operator_wait_started_at.get_or_insert(now);
        now - started_at >= self.policy.abandon_timeout
    }

    pub(super) fn clear_interruption(&mut self) {
        self.operator_wait_started_at = None;
        self.is_gap_duration_unknown = false;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_interruption(cause: SafeCause) -> Interruption {
        Interruption {
            safe_state: SafeState {
                cause,
                since: Micros::ZERO,
            },
            was_board_reset: cause == SafeCause::Reset,
        }
    }

    #[test]
    fn only_a_short_measured_gap_with_power_resumes_automatically() {
        let mut tracker = RecoveryTracker::default();
        let reset = create_interruption(SafeCause::Reset);
        assert!(tracker.can_auto_resume(reset, Micros::from_secs(30)));
        assert!(!tracker.can_auto_resume(reset, Micros::from_secs(31)));
        assert!(!tracker.can_auto_resume(create_interruption(SafeCause::CutOff), Micros(1)));
        tracker.is_gap_duration_unknown = true;
        assert!(!tracker.can_auto_resume(reset, Micros(1)));
        assert!(tracker.can_auto_resume(create_interruption(SafeCause::Watchdog), Micros(1)));
    }

    #[test]
    fn each_interruption_has_its_own_abandon_timeout() {
        let mut tracker = RecoveryTracker::default();
        assert!(!tracker.poll_abandon_timeout(Micros::from_secs(100)));
        assert!(tracker.poll_abandon_timeout(Micros::from_secs(1900)));
        tracker.clear_interruption();
        assert!(!tracker.poll_abandon_timeout(Micros::from_secs(1901)));
    }
}
