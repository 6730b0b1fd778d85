//! Reads the cells of one row as text, numbers and booleans.

use super::{ColumnIndex, CsvTable, number, unescape_formula};
use anyhow::Result;
use std::fmt::Display;

/// The spellings of a missing value in statistics packages and spreadsheets.
const MISSING_VALUE_WORDS: [&str; 7] = ["", "NA", "N/A", "#N/A", "NaN", "null", "."];
/// The numbers that labs use for a missing value.
const SENTINEL_NUMBERS: [&str; 4] = ["-99", "-999", "-9999", "-99999"];
const FALSE_WORDS: [&str; 6] = ["0", "false", "f", "no", "n", "0.0"];
const TRUE_WORDS: [&str; 5] = ["1", "true", "t", "yes", "y"];
/// The most characters of a cell that an error message quotes.
const MAX_QUOTED_LENGTH: usize = 40;

/// One row of a table.
#[derive(Clone, Copy)]
pub struct CsvRow<'a> {
    pub(super) table: &'a CsvTable,
    pub(super) source_offset: u32,
    /// The offsets that bound the row's cells in the table's cell text.
    pub(super) cell_offsets: &'a [u32],
}

impl<'a> CsvRow<'a> {
    /// Returns the cell in `column`, trimmed and unescaped. A short row has empty cells.
    pub fn get_text(&self, column: ColumnIndex) -> &'a str {
        let Some(&[start, end]) = self.cell_offsets.get(column.0..column.0 + 2) else {
            return "";
        };
        let cell = &self.table.body.cell_text[start as usize..end as usize];
        // Most cells start and end with a letter or digit, and so need no further work.
        let bytes = cell.as_bytes();
        if bytes.first().is_none_or(u8::is_ascii_alphanumeric)
            && bytes.last().is_none_or(u8::is_ascii_alphanumeric)
        {
            return cell;
        }
        unescape_formula(cell.trim())
    }

    /// Returns whether the cell in `column` is empty, or is `NA` or a similar word.
    pub fn is_missing(&self, column: ColumnIndex) -> bool {
        contains_ignoring_case(&MISSING_VALUE_WORDS, self.get_text(column))
    }

    /// Parses the cell in `column` as a finite number. Fails if it is not one, or is ambiguous.
    pub fn parse_number(&self, column: ColumnIndex) -> Result<f64> {
        self.parse_number_text(self.get_text(column), column)
    }

    fn parse_number_text(&self, text: &str, column: ColumnIndex) -> Result<f64> {
        let table = self.table;
        if table.dialect.is_some() && SENTINEL_NUMBERS.contains(&text) {
            let cause = format!(
                "that usually means \"none\". If it does, give --missing {text}; if not, write {text}.0"
            );
            return Err(self.make_cell_error(column, cause));
        }
        number::parse_number(text, table.header.separator, || table.get_decimal_marks())
            .map_err(|cause| self.make_cell_error(column, cause))
    }

    /// Works as [`Self::parse_number`], but returns `None` for a missing value.
    pub fn parse_optional_number(&self, column: ColumnIndex) -> Result<Option<f64>> {
        if self.is_missing(column) {
            return Ok(None);
        }
        self.parse_number(column).map(Some)
    }

    /// Parses a number from 0 to 1 or a percentage, and returns `None` for a missing value.
    pub fn parse_optional_probability(&self, column: ColumnIndex) -> Result<Option<f64>> {
        let probability = match self.get_text(column).strip_suffix('%') {
            Some(percentage) => self.parse_number_text(percentage.trim_end(), column)? / 100.0,
            None if self.is_missing(column) => return Ok(None),
            None => self.parse_number(column)?,
        };
        if !(0.0..=1.0).contains(&probability) {
            return Err(self.make_cell_error(
                column,
                "it must be from 0 to 1, or a percentage with its % sign",
            ));
        }
        Ok(Some(probability))
    }

    /// Parses the cell in `column` as 1 or 0, true or false, or yes or no. Fails on anything else.
    pub fn parse_bool(&self, column: ColumnIndex) -> Result<bool> {
        let cell = self.get_text(column);
        if contains_ignoring_case(&FALSE_WORDS, cell) {
            return Ok(false);
        }
        if contains_ignoring_case(&TRUE_WORDS, cell) {
            return Ok(true);
        }
        match self.parse_number(column) {
            Ok(value) if value == 0.0 || value == 1.0 => Ok(value == 1.0),
            _ => Err(self.make_cell_error(column, "it must be 1 or 0 (or true or false)")),
        }
    }

    /// Returns the row's line number, from 1. This scans the file, and is meant for errors.
    pub fn compute_line_number(&self) -> usize {
        self.table
            .source
            .compute_line_number(self.source_offset as usize)
    }

    /// Returns an error with `cause` that names this row's file and line.
    pub fn make_error(&self, cause: impl Display) -> anyhow::Error {
        self.table
            .source
            .make_error(self.source_offset as usize, cause)
    }

    /// Works as [`Self::make_error`], and also names `column` and quotes its cell.
    pub fn make_cell_error(&self, column: ColumnIndex, cause: impl Display) -> anyhow::Error {
        let name = &self.table.header.names[column.0];
        let cell: String = self
            .get_text(column)
            .chars()
            .take(MAX_QUOTED_LENGTH)
            .collect();
        if cell.is_empty() {
            return self.make_error(format!("`{name}` is empty: {cause}"));
        }
        self.make_error(format!("`{name}` is {cell:?}: {cause}"))
    }
}

#[inline]
fn contains_ignoring_case(words: &[&str], cell: &str) -> bool {
    words.iter().any(|word| cell.eq_ignore_ascii_case(word))
}
