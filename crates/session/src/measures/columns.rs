//! A table of trials as numbers.
//!
//! A word is stored as a code, a number that no measure can have, so that one expression can
//! compare both words and numbers.

use super::FactorLevel;
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable};

/// The code of a table's first word. Each later word's code is one less.
const FIRST_WORD_CODE: f64 = -1e15;

/// A trial table stored as numeric columns, in which words are encoded as reserved numbers.
#[derive(Clone, Debug, Default)]
pub struct NumericTrialTable {
    /// The number of rows in the table.
    pub row_count: usize,
    /// The values of each column by its name. An empty cell is NaN.
    pub values_by_column: IndexMap<String, Vec<f64>>,
    interned_words: IndexSet<String>,
}

impl NumericTrialTable {
    /// Parses the contents of a session's `trials.csv`. Error messages call the file `name`.
    pub fn parse(name: &str, bytes: Vec<u8>) -> Result<Self> {
        let table = CsvTable::from_bytes(name, bytes, &["trial"])?;
        let rows: Vec<CsvRow> = table.rows().collect();
        let mut columns = Self::default();
        // The first two columns are the subject and the session.
        for (column, column_name) in table.columns().skip(2) {
            columns.add_csv_column(column_name, &rows, column);
        }
        Ok(columns)
    }

    /// Returns the number in `column` on `row`, or `None` if the cell is absent, empty or a word.
    pub fn get_number(&self, column: &str, row: usize) -> Option<f64> {
        let value = *self.values_by_column.get(column)?.get(row)?;
        if value.is_nan() || Self::is_word_code(value) {
            return None;
        }
        Some(value)
    }

    /// Returns the value in `column`, if every row has the same one.
    pub(super) fn find_uniform_value(&self, column: &str) -> Option<f64> {
        let values = self.values_by_column.get(column)?;
        let first = *values.first()?;
        if values.iter().any(|&value| value != first) {
            return None;
        }
        Some(first)
    }

    /// Returns the code of `word`, if it occurs in the table.
    pub(super) fn find_word_code(&self, word: &str) -> Option<f64> {
        Some(FIRST_WORD_CODE - self.interned_words.get_index_of(word)? as f64)
    }

    /// Returns a code for `word` that equals no code in any table.
    pub(super) fn hash_word_to_code(word: &str) -> f64 {
        let hash = operant_random::SeededRng::new(0, "label", word).next_u64() >> 16;
        2.0 * FIRST_WORD_CODE - hash as f64
    }

    /// Returns whether `value` is the code of a word.
    pub(super) fn is_word_code(value: f64) -> bool {
        value <= FIRST_WORD_CODE
    }

    /// Returns the level of a number, or of the code of one of the table's words.
    pub(super) fn decode_level(&self, value: f64) -> FactorLevel {
        if Self::is_word_code(value)
            && let Some(word) = self
                .interned_words
                .get_index((FIRST_WORD_CODE - value) as usize)
        {
            return FactorLevel::from_word(word);
        }
        FactorLevel::from_number(value)
    }

    /// Adds the cells of `column` in `rows`, as a column called `name`.
    pub(super) fn add_csv_column(&mut self, name: &str, rows: &[CsvRow], column: ColumnIndex) {
        let mut values = Vec::with_capacity(rows.len());
        // Most cells repeat the one above, and need not be parsed.
        let mut previous_text = "";
        let mut previous_value = f64::NAN;
        for row in rows {
            let text = row.get_text(column);
            if text != previous_text {
                previous_text = text;
                previous_value = self.parse_cell(row, column);
            }
            values.push(previous_value);
        }
        self.row_count = rows.len();
        self.values_by_column.insert(name.into(), values);
    }

    fn parse_cell(&mut self, row: &CsvRow, column: ColumnIndex) -> f64 {
        let text = row.get_text(column);
        if let Ok(integer) = text.parse::<u32>() {
            return integer.into();
        }
        if row.is_missing(column) {
            return f64::NAN;
        }
        if text.eq_ignore_ascii_case("true") {
            return 1.0;
        }
        if text.eq_ignore_ascii_case("false") {
            return 0.0;
        }
        if !text.starts_with(char::is_alphabetic)
            && let Ok(number) = row.parse_number(column)
        {
            return number;
        }
        self.intern_word(text)
    }

    /// Returns the code of `word`, which is added to the table's words if it is new.
    pub(super) fn intern_word(&mut self, word: &str) -> f64 {
        if let Some(code) = self.find_word_code(word) {
            return code;
        }
        let (index, _) = self.interned_words.insert_full(word.into());
        FIRST_WORD_CODE - index as f64
    }
}
