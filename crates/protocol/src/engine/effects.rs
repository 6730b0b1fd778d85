//! The results of a step other than its output levels: pulse trains, and events to log.

use crate::{DeviceId, ScheduleId, StateId, Value, VariableId};
use operant_board::{Micros, PulseTrain};
use serde::{Deserialize, Serialize};
use strum::{EnumString, IntoStaticStr};

/// The trains and events that steps have appended since the caller last cleared them.
#[derive(Debug, Default)]
pub struct Effects {
    /// The pulse trains to send to the board, in the order requested.
    pub trains: Vec<PulseTrain>,
    /// The decisions to log, in the order made.
    pub events: Vec<TimedEngineEvent>,
}

/// An engine decision with the times at which it was made.
#[derive(Debug)]
pub struct TimedEngineEvent {
    /// The board time of the step that made the decision.
    pub timestamp: Micros,
    /// The session clock's reading at that step.
    pub session_clock: Micros,
    /// The decision to log.
    pub event: EngineEvent,
}

/// A decision of the engine that is written to the log.
#[derive(Debug)]
pub enum EngineEvent {
    /// The state was entered.
    StateEntered(StateId),
    /// The schedule's next interval or ratio was set to the value.
    RequirementSet(ScheduleId, Value),
    /// The schedule's requirement was met, with the number of times so far.
    RequirementMet(ScheduleId, u32),
    /// The schedule's limited hold expired.
    LimitedHoldExpired(ScheduleId),
    /// The variable was assigned the value.
    VariableAssigned(VariableId, Value),
    /// A pulse train was requested.
    DeliveryRequested {
        /// The device to pulse.
        device: DeviceId,
        /// The number of pulses requested.
        pulse_count: u16,
        /// Whether the operator requested the train, as opposed to the protocol.
        is_manual: bool,
    },
    /// A train overlapped another or the session's end, and was not sent to the board.
    DeliveryDropped {
        /// The device that would have been pulsed.
        device: DeviceId,
        /// The number of pulses dropped.
        pulse_count: u16,
        /// Whether the operator requested the train, as opposed to the protocol.
        is_manual: bool,
    },
    /// The trial with this number, from 1, began.
    TrialStarted(u32),
    /// The trial column at this index in the program has the value for the current trial.
    ColumnEvaluated(usize, Value),
    /// The trial with this number, from 1, was recorded.
    TrialRecorded(u32),
    /// The counter at this index in the program has the value at the session's end.
    CounterEvaluated(usize, Value),
    /// The variable carries this value, formatted as in a setting, to the next session.
    VariableCarried(VariableId, String),
    /// The session ended. The text describes a fault, and is otherwise empty.
    SessionEnded(EndReason, String),
}

/// Why a session ended. Logs store these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, EnumString, IntoStaticStr)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum EndReason {
    /// The session clock reached `ends.after`.
    Time,
    /// The pellet count reached `ends.pellets`.
    Pellets,
    /// The recorded trial count reached `ends.trials`.
    Trials,
    /// No awaited response occurred for `ends.inactive`.
    Inactive,
    /// The condition `ends.if` became true.
    Condition,
    /// A rule went to `end`.
    Finished,
    /// The session reached the rack's time limit.
    TimeCeiling,
    /// The session reached the rack's pellet limit.
    PelletCeiling,
    /// A device was asked for more than its limits allow.
    DeviceLimit,
    /// The operator ended the session.
    Stopped,
    /// The chamber entered its safe state, and the session was not resumed.
    Interrupted,
    /// The protocol asked for something impossible.
    Fault,
}

impl EndReason {
    /// Returns whether the protocol itself ended the session.
    pub fn is_planned(self) -> bool {
        use EndReason::*;
        matches!(
            self,
            Time | Pellets | Trials | Inactive | Condition | Finished
        )
    }

    /// Returns the `snake_case` name that logs store, such as `time_ceiling`.
    pub fn as_str(self) -> &'static str {
        self.into()
    }
}
