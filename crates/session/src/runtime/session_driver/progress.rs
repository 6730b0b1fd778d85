//! Builds the snapshot of an open session that is shown to the operator.

use super::SessionDriver;
use crate::log::SessionSummary;
use operant_board::{Micros, SafeCause};
use operant_protocol::Program;
use serde::{Deserialize, Serialize};

/// The state of an open session, as shown to the operator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum SessionState {
    /// The session is waiting for its trigger.
    Armed,
    /// The protocol is running, and the board is responding.
    Running,
    /// The operator has paused the session, and the chamber is safe.
    Paused,
    /// The board is not responding, or the chamber went safe for a cause other than a pause.
    Interrupted,
    /// The session has ended, and its log has not yet closed.
    Closing,
}

/// A snapshot of an open session.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionProgress {
    /// The state of the session as a whole, as opposed to the protocol's `states`.
    pub state: SessionState,
    /// The state that each part of the protocol is in.
    #[serde(rename = "states")]
    pub protocol_states: Vec<String>,
    /// The progress towards the nearest planned ending, from 0 to 1.
    #[serde(rename = "fraction")]
    pub completed_fraction: Option<f64>,
    /// The session's totals so far.
    #[serde(flatten)]
    pub summary: SessionSummary,
}

impl SessionDriver {
    /// Returns a snapshot of the session at `now`, a time on the PC's monotonic clock.
    pub fn compute_progress(&self, now: Micros) -> SessionProgress {
        let recorder = &self.journal.recorder;
        let session_time = self.to_session_time(self.clock.estimate_displayed_time(now));
        let summary = self.journal.build_summary(session_time);
        SessionProgress {
            state: self.classify_state(&summary, now),
            protocol_states: recorder
                .engine()
                .current_state_names()
                .map(String::from)
                .collect(),
            completed_fraction: compute_completed_fraction(recorder.program(), &summary),
            summary,
        }
    }

    fn classify_state(&self, summary: &SessionSummary, now: Micros) -> SessionState {
        let recorder = &self.journal.recorder;
        if summary.ending.is_some() {
            return SessionState::Closing;
        }
        if recorder.is_awaiting_trigger() {
            return SessionState::Armed;
        }
        match recorder.safe_state() {
            Some(safe_state) if safe_state.cause == SafeCause::Paused => SessionState::Paused,
            None if self.clock.is_board_responding(now) => SessionState::Running,
            _ => SessionState::Interrupted,
        }
    }
}

/// Returns the largest fraction reached of the program's duration, trial count and pellet count, or
/// `None` if it ends on none of them.
fn compute_completed_fraction(program: &Program, summary: &SessionSummary) -> Option<f64> {
    let conditions = &program.end_conditions;
    let mut fractions = Vec::new();
    if let Some(duration) = conditions.max_duration {
        fractions.push(summary.session_clock_s / duration.as_secs_f64());
    }
    if let Some(target_count) = conditions.trial_count {
        fractions.push(f64::from(summary.trial_count) / f64::from(target_count.max(1)));
    }
    if let Some(target_count) = conditions.pellet_count {
        let earned_count = summary.pellet_count - summary.manual_pellet_count;
        fractions.push(f64::from(earned_count) / f64::from(target_count.max(1)));
    }
    let largest_fraction = fractions.into_iter().reduce(f64::max)?;
    Some(largest_fraction.min(1.0))
}
