//! Parses each row of a log to a typed event.
//!
//! This is the only place that reads the words in a row's `name` and `detail`. Stored logs never
//! change, so a word that was once written must keep its meaning here.

use super::{LogRow, RowKind};
use operant_board::{BootId, LimitKind, SafeCause, StepPath};
use operant_protocol::engine::EndReason;
use strum::{EnumString, IntoStaticStr};

/// The detail of a delivery that the operator asked for.
pub const MANUAL_DELIVERY_DETAIL: &str = "free";
/// The name of a `mark` row that keeps an imported code with no meaning.
pub const UNDEFINED_CODE_MARK_NAME: &str = "code";

/// The name of the `mark` row at which a parameter changes.
pub(crate) const PARAMETER_CHANGE_MARK_NAME: &str = "change";

/// A fault that needs an operator's attention. `docs/faults.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "its variants and their fields say what they are"
)]
pub enum AlarmKind {
    StuckInput,
    Chatter,
    NoResponses,
    #[strum(serialize = "uncollected")]
    UncollectedDelivery,
    #[strum(serialize = "unconfirmed")]
    UnconfirmedDelivery,
    OutputCut,
    #[strum(serialize = "overflow")]
    BacklogOverflow,
    EndedEarly,
    #[strum(serialize = "late")]
    LateDelivery,
    #[strum(serialize = "waiting")]
    ClockStopped,
    // The session driver raises the rest.
    #[strum(serialize = "board_silent")]
    BoardUnresponsive,
    LinkErrors,
    #[strum(serialize = "disk")]
    LogWriteFailure,
    Interrupted,
    NoTrigger,
    ClockRate,
    #[strum(serialize = "yoke")]
    YokeFault,
}

/// The meaning of a row. Its subject, such as a device or a state, is the row's `name`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum LogEvent {
    /// An input came on, and the protocol could act on it.
    Response,
    /// An input came on while it was retracted, or while the session was not running.
    IgnoredResponse,
    /// An input went off.
    Release,
    /// An output went on (`true`) or off (`false`).
    Output(bool),
    /// A sync pulse began (`true`) or ended (`false`).
    Sync(bool),
    /// The board reached one of the protocol's deadlines.
    Timer,
    /// The board applied or refused a step, by the given path; the row's value is the latency.
    Reaction(StepPath),
    /// The board timestamped a command from the PC, which has this code.
    Mark(u16),
    /// An imported event has this code, which its profile does not define.
    UndefinedCode(u32),
    /// Every output went to its safe level, for the given cause.
    EnteredSafeState(SafeCause),
    /// The session continued after a gap, whose length in seconds is the row's value.
    Resumed,
    /// This many pulses were not given, because the chamber went safe or the step was late.
    UndeliveredPulses(u32),
    /// The protocol cancelled this many pulses, by a restart, a `cancel` or its end.
    CancelledPulses(u32),
    /// A train of this many pulses never began, because of another train or the session's end.
    DroppedPulses(u32),
    /// An output reached the given limit, and the board cut it off.
    OutputCutOff(LimitKind),
    /// An input changed too fast to be a response.
    Chatter,
    /// This many input edges were lost, because the board's backlog was full.
    BacklogOverflow(u32),
    /// A stream is about to begin, perhaps because the one before was lost.
    Boot {
        /// The board's boot id, which changes when it restarts.
        id: BootId,
        /// Whether the previous stream was lost.
        is_reset: bool,
    },
    /// The board's stream began.
    StreamOpened,
    /// The session waits for its trigger.
    Armed,
    /// An armed session was triggered after waiting this long.
    Trigger(operant_board::Micros),
    /// The board's stream ended.
    StreamClosed,
    /// The session closed without its board, for the given cause.
    BoardAbandoned(SafeCause),
    /// The PC's clock was ahead of the board's by this many seconds.
    ClockOffset(f64),
    /// The alarm was raised (`true`) or cleared (`false`).
    Alarm(AlarmKind, bool),
    /// A note was added, whose text is the row's `detail`.
    Note,
    /// The operator requested a parameter value, which takes effect at the next `change` mark.
    ParameterChangeRequested,
    /// A state was entered.
    StateEntered,
    /// A schedule set its next requirement, in seconds or responses, which is the row's value.
    RequirementSet,
    /// A schedule's requirement was met; the row's value is the number of times so far.
    RequirementMet,
    /// A schedule's limited hold expired.
    LimitedHoldExpired,
    /// A variable was assigned the row's value, or the device or word in its `detail`.
    VariableAssigned,
    /// A pulse train was requested; `Output` events record the pulses that were actually given.
    DeliveryRequested {
        /// The number of pulses requested.
        pulse_count: u32,
        /// Whether the operator requested the train, as opposed to the protocol.
        is_manual: bool,
    },
    /// A trial began; the row's value is its number.
    TrialStarted,
    /// A trial was recorded in the trial table; the row's value is its number.
    TrialRecorded,
    /// A trial column was evaluated for the current trial.
    ColumnEvaluated,
    /// A counter was evaluated at the session's end.
    CounterEvaluated,
    /// A variable's final value, in the row's `detail`, was saved for the next session.
    VariableCarried,
    /// The session ended, for the given reason.
    SessionEnded(EndReason),
    /// Nothing is known of this many seconds before the row.
    UnknownSpan(f64),
    /// A lost board may or may not have given this many pulses.
    UnknownPulses(u32),
}

impl LogRow<'_> {
    /// Returns the row's event, or `None` if the row is not one that Operant writes.
    #[inline(always)]
    pub fn parse_event(&self) -> Option<LogEvent> {
        let is_on = self.value == Some(1.0);
        let count = self.value_as_count();
        Some(match (self.kind, self.name) {
            (RowKind::Input, _) if !is_on => LogEvent::Release,
            (RowKind::Input, _) if self.detail.is_empty() => LogEvent::Response,
            (RowKind::Input, _) => LogEvent::IgnoredResponse,
            (RowKind::Output, _) => LogEvent::Output(is_on),
            (RowKind::Sync, _) | (RowKind::Armed, "") => LogEvent::Sync(is_on),
            (RowKind::Armed, _) => LogEvent::Armed,
            (RowKind::Trigger, _) => {
                LogEvent::Trigger(operant_board::Micros::from_secs_f64(self.value?))
            }
            (RowKind::Timer, _) => LogEvent::Timer,
            (RowKind::Reaction, path) => LogEvent::Reaction(path.parse().ok()?),
            (RowKind::Mark, UNDEFINED_CODE_MARK_NAME) => LogEvent::UndefinedCode(count),
            (RowKind::Mark, _) => LogEvent::Mark(count as u16),
            (RowKind::Safe, cause) => LogEvent::EnteredSafeState(cause.parse().ok()?),
            (RowKind::Resumed, _) => LogEvent::Resumed,
            (RowKind::Undelivered, _) => LogEvent::UndeliveredPulses(count),
            (RowKind::Cancelled, _) => LogEvent::CancelledPulses(count),
            (RowKind::Dropped, _) => LogEvent::DroppedPulses(count),
            (RowKind::Cut, _) => LogEvent::OutputCutOff(self.detail.parse().ok()?),
            (RowKind::Chatter, _) => LogEvent::Chatter,
            (RowKind::Overflow, _) => LogEvent::BacklogOverflow(count),
            (RowKind::Board, "boot") => LogEvent::Boot {
                id: BootId(count),
                is_reset: self.detail == "reset",
            },
            (RowKind::Board, "began") => LogEvent::StreamOpened,
            (RowKind::Board, "closed") => LogEvent::StreamClosed,
            (RowKind::Board, "abandoned") => LogEvent::BoardAbandoned(self.detail.parse().ok()?),
            (RowKind::Clock, _) => LogEvent::ClockOffset(self.value?),
            (RowKind::Alarm, name) => LogEvent::Alarm(name.parse().ok()?, is_on),
            (RowKind::Note, _) => LogEvent::Note,
            (RowKind::Request, _) => LogEvent::ParameterChangeRequested,
            (RowKind::State, _) => LogEvent::StateEntered,
            (RowKind::Requires, _) => LogEvent::RequirementSet,
            (RowKind::Earned, _) => LogEvent::RequirementMet,
            (RowKind::Lapsed, _) => LogEvent::LimitedHoldExpired,
            (RowKind::Set, _) => LogEvent::VariableAssigned,
            (RowKind::Deliver, _) => LogEvent::DeliveryRequested {
                pulse_count: count,
                is_manual: self.detail == MANUAL_DELIVERY_DETAIL,
            },
            (RowKind::Trial, "begin") => LogEvent::TrialStarted,
            (RowKind::Trial, "record") => LogEvent::TrialRecorded,
            (RowKind::Column, _) => LogEvent::ColumnEvaluated,
            (RowKind::Counter, _) => LogEvent::CounterEvaluated,
            (RowKind::Carried, _) => LogEvent::VariableCarried,
            (RowKind::End, ending) => LogEvent::SessionEnded(ending.parse().ok()?),
            (RowKind::Unknown, "") => LogEvent::UnknownSpan(self.value?),
            (RowKind::Unknown, _) => LogEvent::UnknownPulses(count),
            (RowKind::Board | RowKind::Trial, _) => return None,
        })
    }
}

impl LogEvent {
    /// Returns whether a latency or an inter-response time that spans the event is invalid.
    pub fn is_timing_discontinuity(self) -> bool {
        use LogEvent::*;
        matches!(
            self,
            EnteredSafeState(_)
                | Boot { .. }
                | StreamOpened
                | StreamClosed
                | BoardAbandoned(_)
                | BacklogOverflow(_)
        )
    }
}
