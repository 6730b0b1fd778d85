//! One session as MED-PC saved it.
//!
//! Arrays are kept as text, so that only those that a profile names are parsed.

use super::decimal::Decimal;
use anyhow::{Result, anyhow};
use chrono::NaiveDateTime;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_board::Micros;
use std::fmt::Display;
use std::ops::RangeInclusive;
use std::sync::Arc;

/// The names of a MedState program's variables, each of which may be an array.
pub(super) const ARRAY_NAMES: RangeInclusive<char> = 'A'..='Z';

/// The header fields and the arrays of one session in a data file.
#[derive(Debug, Default)]
pub(super) struct MedPcSession {
    pub file_name: Arc<str>,
    /// The number of the session's first line in the file.
    pub line_number: usize,
    pub subject: String,
    pub experiment: String,
    pub group: String,
    /// The header's Box field.
    pub chamber: String,
    /// The header's MSN field, which names the MedState program.
    pub program: String,
    pub started_at: NaiveDateTime,
    /// The end time; `None` if the session was saved while it was running.
    pub ended_at: Option<NaiveDateTime>,
    pub arrays: IndexMap<char, RawArray>,
}

/// The unparsed rows of one array.
#[derive(Debug, Default)]
pub(super) struct RawArray {
    /// The concatenated text of the rows.
    text: String,
    rows: Vec<RowBoundary>,
    pub value_count: usize,
}

#[derive(Debug)]
struct RowBoundary {
    line_number: usize,
    /// The offset in [`RawArray::text`] at which the row ends.
    end_offset: usize,
}

/// A parsed element of an array.
#[derive(Clone, Copy, Debug)]
pub(super) struct ArrayValue {
    pub number: Decimal,
    pub line_number: usize,
}

impl RawArray {
    /// Appends `row`, whose values are separated by white space.
    pub(super) fn push_row(&mut self, line_number: usize, row: &str) {
        // Values are counted without a branch, because this loop sees every byte of a file.
        let mut follows_space = true;
        for byte in row.bytes() {
            let is_space = byte.is_ascii_whitespace();
            self.value_count += usize::from(follows_space & !is_space);
            follows_space = is_space;
        }
        self.text.push_str(row);
        self.rows.push(RowBoundary {
            line_number,
            end_offset: self.text.len(),
        });
    }
}

impl MedPcSession {
    /// Returns the time from start to end, or `None` if the end is missing or precedes the start.
    pub(super) fn duration(&self) -> Option<Micros> {
        let elapsed = self.ended_at? - self.started_at;
        Some(elapsed.to_std().ok()?.into())
    }

    /// Returns the number of values in all arrays.
    pub(super) fn count_values(&self) -> usize {
        self.arrays.values().map(|array| array.value_count).sum()
    }

    /// Returns an error that gives the file's name, `line_number` and `message`.
    pub(super) fn make_error(&self, line_number: usize, message: impl Display) -> anyhow::Error {
        anyhow!("{}:{line_number}: {message}", self.file_name)
    }

    /// Parses the array `name` up to its terminator, and removes trailing zeros, which are padding.
    ///
    /// Fails if the session has no such array, or if a value is not a number.
    pub(super) fn parse_array(&self, name: char) -> Result<Vec<ArrayValue>> {
        let Some(array) = self.arrays.get(&name) else {
            let message = format!("this session has no array {name}");
            return Err(self.make_error(self.line_number, message));
        };
        let mut values = Vec::with_capacity(array.value_count);
        let mut start_offset = 0;
        'rows: for &RowBoundary {
            line_number,
            end_offset,
        } in &array.rows
        {
            for text in array.text[start_offset..end_offset].split_ascii_whitespace() {
                match Decimal::parse(text) {
                    Some(Decimal::ARRAY_TERMINATOR) => break 'rows,
                    Some(number) => values.push(ArrayValue {
                        number,
                        line_number,
                    }),
                    None => {
                        return Err(
                            self.make_error(line_number, format!("{text:?} is not a number"))
                        );
                    }
                }
            }
            start_offset = end_offset;
        }
        while values
            .last()
            .is_some_and(|value| value.number == Decimal::ZERO)
        {
            values.pop();
        }
        Ok(values)
    }
}

/// Returns the upper-case letter in `text`, or `None` if `text` is not a single letter.
pub(super) fn parse_array_name(text: &str) -> Option<char> {
    let character = text.trim().chars().exactly_one().ok()?;
    if !character.is_ascii_alphabetic() {
        return None;
    }
    Some(character.to_ascii_uppercase())
}

/// Returns the text of a header field, or `None` if it is empty or 0, MED-PC's mark for empty.
pub(super) fn parse_optional_field(field: &str) -> Option<String> {
    match field {
        "" | "0" => None,
        _ => Some(field.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use crate::medpc::test_support::create_session;

    #[test]
    fn parsing_stops_at_the_terminator_and_removes_padding() {
        let session = create_session("1 0 2 0 -987.987 5");
        let values = session.parse_array('A').unwrap();
        let numbers: Vec<_> = values.iter().map(|value| value.number.to_u32()).collect();
        assert_eq!(numbers, [Some(1), Some(0), Some(2)]);
        assert_eq!(session.count_values(), 6);
    }

    #[test]
    fn an_invalid_value_is_reported_with_its_line() {
        let error = create_session("1 x").parse_array('A').unwrap_err();
        assert_eq!(error.to_string(), "data.txt:2: \"x\" is not a number");
    }
}
