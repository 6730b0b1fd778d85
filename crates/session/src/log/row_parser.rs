//! Splits one line of a log into fields, and parses them as a [`LogRow`].
//!
//! Nearly every line is short and has no quotes, and is split with SIMD comparisons. Any other goes
//! through a CSV parser. Both paths must give the same fields.

use super::{LogRow, RowKind};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};
use operant_board::{Micros, SequenceNumber};
use operant_formats::table::unescape_formula;

/// The number of bytes that are compared at once. Nearly every line is shorter than this.
pub(super) const SCAN_WIDTH: usize = 64;
const COLUMN_COUNT: usize = 7;
pub(super) const KIND_COLUMN: usize = 1;
pub(super) const NAME_COLUMN: usize = 2;
pub(super) const VALUE_COLUMN: usize = 3;
pub(super) const LAST_COLUMN: usize = COLUMN_COUNT - 1;
/// A time must be less than this many seconds, so its whole part has at most nine digits.
const TIMESTAMP_UPPER_BOUND_S: f64 = 1e9;
const MAX_WHOLE_SECOND_DIGITS: usize = 9;

/// The offset within a line of the comma or newline that ends each field.
type FieldEnds = [usize; COLUMN_COUNT];
type Fields<'a> = [&'a str; COLUMN_COUNT];

/// The reason that a line is not a row.
#[derive(Clone, Copy, Debug, strum::Display)]
pub(super) enum RowError {
    #[strum(to_string = "the row is not UTF-8")]
    NotUtf8,
    #[strum(to_string = "a row has seven columns")]
    WrongColumnCount,
    #[strum(to_string = "a time is not a number of seconds")]
    InvalidTime,
    #[strum(to_string = "the kind is unknown")]
    UnknownKind,
    #[strum(to_string = "the value is not a number")]
    InvalidValue,
    #[strum(to_string = "seq is not a whole number")]
    InvalidSequence,
}

/// Returns a mask whose bit `n` is set if `bytes[n]` equals `byte`.
#[inline(always)]
fn find_byte_mask(bytes: &[u8; SCAN_WIDTH], byte: u8) -> u64 {
    // The baseline is known at compile time, so no row pays for detecting the processor.
    dispatch!(Level::baseline(), simd => {
        u8x64::from_slice(simd, bytes).simd_eq(u8x64::splat(simd, byte)).to_bitmask()
    })
}

/// Returns the field ends of the first line in `bytes`, taking no account of quotes.
///
/// Returns `None` unless the line ends within `bytes` and has exactly seven fields.
#[inline(always)]
pub(super) fn find_field_ends(bytes: &[u8; SCAN_WIDTH]) -> Option<FieldEnds> {
    let newline_mask = std::num::NonZero::new(find_byte_mask(bytes, b'\n'))?.get();
    // This selects every bit up to and including the first newline.
    let first_line_mask = newline_mask ^ (newline_mask - 1);
    let mut separator_mask = (find_byte_mask(bytes, b',') | newline_mask) & first_line_mask;
    let ends: FieldEnds = std::array::from_fn(|_| {
        let end = separator_mask.trailing_zeros() as usize;
        // Clear the lowest set bit.
        separator_mask &= separator_mask.wrapping_sub(1);
        end
    });
    if ends[LAST_COLUMN] != newline_mask.trailing_zeros() as usize {
        return None;
    }
    Some(ends)
}

/// Returns whether `bytes` has no quote or carriage return up to the offset `line_end`.
#[inline(always)]
pub(super) fn has_no_quote_or_cr(bytes: &[u8; SCAN_WIDTH], line_end: usize) -> bool {
    let special_mask = find_byte_mask(bytes, b'"') | find_byte_mask(bytes, b'\r');
    special_mask.trailing_zeros() as usize > line_end
}

/// Returns the fields of a plain `line`.
#[inline(always)]
pub(super) fn slice_fields(line: &str, ends: FieldEnds) -> Fields<'_> {
    [
        &line[..ends[0]],
        &line[ends[0] + 1..ends[1]],
        &line[ends[1] + 1..ends[2]],
        &line[ends[2] + 1..ends[3]],
        &line[ends[3] + 1..ends[4]],
        &line[ends[4] + 1..ends[5]],
        &line[ends[5] + 1..ends[6]],
    ]
}

/// Splits the lines that are not plain.
#[derive(Default)]
pub(super) struct CsvSplitter {
    /// It is created on first use: that takes as long as reading a thousand rows, and many logs
    /// never need it.
    parser: Option<Box<csv_core::Reader>>,
    unquoted_bytes: Vec<u8>,
}

impl CsvSplitter {
    pub(super) fn split_fields(&mut self, line: &[u8]) -> Result<Fields<'_>, RowError> {
        let parser = self
            .parser
            .get_or_insert_with(|| Box::new(csv_core::Reader::new()));
        if self.unquoted_bytes.len() < line.len() {
            self.unquoted_bytes.resize(line.len(), 0);
        }
        let mut ends = [0; COLUMN_COUNT + 1];
        let (result, _, _, field_count) =
            parser.read_record(line, &mut self.unquoted_bytes, &mut ends);
        if result != csv_core::ReadRecordResult::Record || field_count != COLUMN_COUNT {
            return Err(RowError::WrongColumnCount);
        }
        let text =
            str::from_utf8(&self.unquoted_bytes[..ends[LAST_COLUMN]]).or(Err(RowError::NotUtf8))?;
        let mut fields = [""; COLUMN_COUNT];
        let mut start = 0;
        for (field, end) in fields.iter_mut().zip(ends) {
            *field = text.get(start..end).ok_or(RowError::NotUtf8)?;
            start = end;
        }
        Ok(fields)
    }
}

/// Parses `fields` as a row. The kind is parsed only if `known_kind` is `None`.
#[inline(always)]
pub(super) fn parse_row(
    known_kind: Option<RowKind>,
    fields: Fields<'_>,
) -> Result<LogRow<'_>, RowError> {
    let [
        time_text,
        kind_text,
        name,
        value_text,
        detail,
        clock_text,
        sequence_text,
    ] = fields;
    let time = parse_time(time_text)?;
    let kind = match known_kind {
        Some(kind) => kind,
        None => kind_text.parse().or(Err(RowError::UnknownKind))?,
    };
    let value = match value_text {
        "" => None,
        "0" => Some(0.0),
        "1" => Some(1.0),
        _ => match value_text.parse::<f64>() {
            Ok(number) if number.is_finite() => Some(number),
            _ => return Err(RowError::InvalidValue),
        },
    };
    let seq = match sequence_text {
        "" => None,
        _ => Some(SequenceNumber(
            sequence_text.parse().or(Err(RowError::InvalidSequence))?,
        )),
    };
    let session_clock = if clock_text == time_text {
        time
    } else {
        parse_time(clock_text)?
    };
    Ok(LogRow {
        time,
        kind,
        name,
        value,
        detail: unescape_formula(detail),
        session_clock,
        seq,
    })
}

fn parse_time(text: &str) -> Result<Micros, RowError> {
    // Two fields of every row are times, and Operant writes each with six decimals.
    if let Some((whole @ [_, ..], [b'.', decimals @ ..])) = text.as_bytes().split_last_chunk::<7>()
        && whole.len() <= MAX_WHOLE_SECOND_DIGITS
        && let Some(seconds) = accumulate_decimal_digits(0, whole)
        && let Some(micros) = accumulate_decimal_digits(seconds, decimals)
    {
        return Ok(Micros(micros));
    }
    match text.parse() {
        Ok(seconds) if (0.0..TIMESTAMP_UPPER_BOUND_S).contains(&seconds) => {
            Ok(Micros::from_secs_f64(seconds))
        }
        _ => Err(RowError::InvalidTime),
    }
}

/// Returns `number` with the decimal `digits` appended, or `None` if any is not an ASCII digit.
#[inline(always)]
fn accumulate_decimal_digits(mut number: u64, digits: &[u8]) -> Option<u64> {
    for digit in digits {
        if !digit.is_ascii_digit() {
            return None;
        }
        number = number * 10 + u64::from(digit - b'0');
    }
    Some(number)
}
