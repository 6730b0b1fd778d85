//! Defines the inputs from which a log is derived, and recovers them from its rows.
//!
//! Every other row follows from the entries, so replaying them must rebuild the log exactly.

use crate::log::{AlarmKind, LogEvent, LogRow};
use operant_board::{BoardEvent, BootId, EventRecord, InputLine, Micros, SYNC_LINE, SafeCause};
use operant_protocol::{Device, Wiring};

/// An input to the recorder, from which log rows are derived.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum JournalEntry<'a> {
    /// A timestamped event from the board's stream.
    BoardEvent(EventRecord),
    /// The event that started an armed session.
    Trigger {
        /// The triggering input, or `None` if the trigger was the start of the master's session.
        line: Option<InputLine>,
        /// The time from arming to the trigger.
        wait_duration: Micros,
    },
    /// A new stream is about to open, and any earlier stream is lost.
    Boot {
        /// The boot id of the board that begins the stream.
        boot_id: BootId,
        /// The latest session time to which the previous stream may have run; zero if none ran.
        previous_stream_end: Micros,
    },
    /// The session closes without its board.
    AbandonBoard(SafeCause),
    /// The PC's clock is this many seconds ahead of the board's.
    ClockOffset(f64),
    /// An alarm was raised or cleared.
    Alarm {
        /// The kind of alarm.
        kind: AlarmKind,
        /// Whether the alarm was raised, as opposed to cleared.
        is_raised: bool,
        /// The description for the operator, which is logged in the `detail` column.
        detail: &'a str,
    },
    /// The text of an operator's note.
    Note(&'a str),
    /// A parameter's new value, which takes effect at a later mark.
    ParameterChangeRequest {
        /// The parameter's name.
        name: &'a str,
        /// The new value, formatted as the log stores it.
        value: &'a str,
    },
}

impl<'a> JournalEntry<'a> {
    /// Returns the entry that `row` records, or `None` if the row is derived from other entries.
    pub(crate) fn from_row(row: &LogRow<'a>, wiring: &Wiring) -> Option<Self> {
        let entry = match row.parse_event()? {
            LogEvent::Boot { id, .. } => Self::Boot {
                boot_id: id,
                previous_stream_end: row.time,
            },
            LogEvent::BoardAbandoned(cause) => Self::AbandonBoard(cause),
            LogEvent::Trigger(wait_duration) => Self::Trigger {
                line: find_device(wiring, row.name).and_then(|device| device.input),
                wait_duration,
            },
            LogEvent::ClockOffset(seconds) => Self::ClockOffset(seconds),
            LogEvent::Alarm(kind, is_raised) => Self::Alarm {
                kind,
                is_raised,
                detail: row.detail,
            },
            LogEvent::Note => Self::Note(row.detail),
            LogEvent::ParameterChangeRequested => Self::ParameterChangeRequest {
                name: row.name,
                value: row.detail,
            },
            log_event => Self::BoardEvent(EventRecord {
                time: row.time,
                event: convert_to_board_event(log_event, row.name, wiring)?,
            }),
        };
        Some(entry)
    }
}

/// Returns the board event that was logged as `event` under `name`.
///
/// Returns `None` if `event` does not come from the board, or `wiring` has no line for it.
fn convert_to_board_event(event: LogEvent, name: &str, wiring: &Wiring) -> Option<BoardEvent> {
    let board_event = match event {
        LogEvent::Response | LogEvent::IgnoredResponse | LogEvent::Release => BoardEvent::Input {
            line: find_device(wiring, name)?.input?,
            active: event != LogEvent::Release,
        },
        LogEvent::Output(on) => BoardEvent::Output {
            line: find_device(wiring, name)?.output?,
            on,
        },
        LogEvent::Sync(on) => BoardEvent::Output {
            line: SYNC_LINE,
            on,
        },
        LogEvent::Timer => BoardEvent::Alarm,
        LogEvent::Reaction(path) => BoardEvent::StepHandled(path),
        LogEvent::Mark(code) => BoardEvent::Mark(code),
        LogEvent::EnteredSafeState(cause) => BoardEvent::EnteredSafeState(cause),
        LogEvent::Resumed => BoardEvent::Resumed,
        LogEvent::UndeliveredPulses(count) => BoardEvent::Undelivered {
            line: find_device(wiring, name)?.output?,
            count: count as u16,
        },
        LogEvent::CancelledPulses(count) => BoardEvent::Cancelled {
            line: find_device(wiring, name)?.output?,
            count: count as u16,
        },
        LogEvent::OutputCutOff(limit) => BoardEvent::LimitReached {
            line: find_device(wiring, name)?.output?,
            limit,
        },
        LogEvent::Chatter => BoardEvent::Chatter {
            line: find_device(wiring, name)?.input?,
        },
        LogEvent::BacklogOverflow(edge_count) => BoardEvent::Overflow(edge_count as u16),
        LogEvent::StreamOpened => BoardEvent::Started,
        LogEvent::StreamClosed => BoardEvent::Closed,
        _ => return None,
    };
    Some(board_event)
}

fn find_device<'w>(wiring: &'w Wiring, name: &str) -> Option<&'w Device> {
    let device_id = wiring.find_device_by_name(name)?;
    Some(&wiring.devices[device_id])
}
