//! Defines and serialises one row of `events.csv`.
//!
//! A row is always one line, so that a truncated row can be recognised.

use operant_board::{Micros, SequenceNumber};
use operant_formats::table::escape_formula;
use std::io::Write;
use strum::{EnumString, IntoStaticStr, VariantNames};

const MICROS_PER_SECOND: u64 = 1_000_000;

/// The first line of every log.
pub const LOG_HEADER_LINE: &str = "time_s,kind,name,value,detail,clock_s,seq\n";

/// The `kind` column. `docs/log.md` describes each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, EnumString, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "snake_case")]
#[expect(
    missing_docs,
    reason = "its variants and their fields say what they are"
)]
pub enum RowKind {
    // From the board.
    Input,
    Output,
    Sync,
    Timer,
    Reaction,
    Mark,
    Safe,
    Resumed,
    Undelivered,
    Cancelled,
    Cut,
    Chatter,
    Overflow,
    Board,
    Armed,
    Trigger,
    // From the PC.
    Clock,
    Alarm,
    Note,
    Request,
    // From the protocol.
    State,
    Requires,
    Earned,
    Lapsed,
    Set,
    Deliver,
    Dropped,
    Trial,
    Column,
    Counter,
    Carried,
    End,
    Unknown,
}

/// One line of a log.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct LogRow<'a> {
    /// The time since the session began, including gaps.
    pub time: Micros,
    /// The kind of event.
    pub kind: RowKind,
    /// The name of the event's subject, such as a device or a state.
    pub name: &'a str,
    /// The event's value. It is never text, so that R and pandas read the column as numeric.
    pub value: Option<f64>,
    /// Any text that accompanies the event.
    pub detail: &'a str,
    /// The session clock.
    pub session_clock: Micros,
    /// The event's sequence number in the board's stream, if it came from the board.
    pub seq: Option<SequenceNumber>,
}

impl RowKind {
    pub(super) fn has_device_name(self) -> bool {
        use RowKind::*;
        matches!(
            self,
            Input | Output | Deliver | Dropped | Undelivered | Cancelled | Unknown | Cut | Chatter
        )
    }
}

impl<'a> LogRow<'a> {
    /// Creates a row with zero timestamps, and no value, detail or sequence number.
    pub fn new(kind: RowKind, name: &'a str) -> Self {
        Self {
            time: Micros::ZERO,
            kind,
            name,
            value: None,
            detail: "",
            session_clock: Micros::ZERO,
            seq: None,
        }
    }

    /// Returns the row with its `value` column set to `value`.
    pub fn with_value(self, value: impl Into<f64>) -> Self {
        Self {
            value: Some(value.into()),
            ..self
        }
    }

    /// Returns the row with its `detail` column set to `detail`.
    pub fn with_detail(self, detail: &'a str) -> Self {
        Self { detail, ..self }
    }

    /// Returns the row with `time` as its time and `clock` as its session clock reading.
    pub fn with_times(self, time: Micros, clock: Micros) -> Self {
        Self {
            time,
            session_clock: clock,
            ..self
        }
    }

    /// Returns the row's value truncated to a whole number, or zero if it has none.
    pub fn value_as_count(&self) -> u32 {
        self.value.unwrap_or_default() as u32
    }

    /// Appends the row to `output` as one CSV line; control characters in `detail` become spaces.
    pub fn append_csv_line(&self, output: &mut Vec<u8>) {
        let line_start = output.len();
        append_time(self.time, output);
        let time_range = line_start..output.len();
        for text in [",", self.kind.into(), ",", self.name, ","] {
            output.extend_from_slice(text.as_bytes());
        }
        if let Some(value) = self.value {
            append_value(value, output);
        }
        output.push(b',');
        append_detail(self.detail, output);
        output.push(b',');
        if self.session_clock == self.time {
            output.extend_from_within(time_range);
        } else {
            append_time(self.session_clock, output);
        }
        output.push(b',');
        if let Some(sequence) = self.seq {
            append_integer(sequence.0.into(), output);
        }
        output.push(b'\n');
    }
}

fn append_value(value: f64, output: &mut Vec<u8>) {
    if value == 0.0 || value == 1.0 {
        output.push(b'0' + value as u8);
    } else if value == f64::from(value as u32) {
        append_integer(value as u64, output);
    } else {
        // Writing to a vector cannot fail.
        write!(output, "{value}").ok();
    }
}

/// Appends `detail`, which is quoted and escaped unless it is empty or a plain identifier.
fn append_detail(detail: &str, output: &mut Vec<u8>) {
    if detail
        .bytes()
        .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    {
        output.extend_from_slice(detail.as_bytes());
        return;
    }
    let single_line = detail.replace(char::is_control, " ");
    let escaped = escape_formula(&single_line).replace('"', "\"\"");
    output.push(b'"');
    output.extend_from_slice(escaped.as_bytes());
    output.push(b'"');
}

fn append_integer(number: u64, output: &mut Vec<u8>) {
    output.extend_from_slice(itoa::Buffer::new().format(number).as_bytes());
}

/// Appends `time` as seconds with six decimals.
fn append_time(time: Micros, output: &mut Vec<u8>) {
    append_integer(time.0 / MICROS_PER_SECOND, output);
    let mut fraction = *b".000000";
    let mut remainder = (time.0 % MICROS_PER_SECOND) as u32;
    for digit in fraction[1..].iter_mut().rev() {
        *digit = b'0' + (remainder % 10) as u8;
        remainder /= 10;
    }
    output.extend_from_slice(&fraction);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_detail_is_quoted_and_kept_on_one_line() {
        let row = LogRow::new(RowKind::Note, "")
            .with_value(2.5)
            .with_detail("a\n\"b\"");
        let mut line = Vec::new();
        row.with_times(Micros(1_000_020), Micros(7))
            .append_csv_line(&mut line);
        assert_eq!(line, b"1.000020,note,,2.5,\"a \"\"b\"\"\",0.000007,\n");
    }
}
