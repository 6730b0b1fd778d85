//! The cells below a table's header, stored in one string to avoid an allocation for each row.
//!
//! Offsets have 32 bits, which the limit on a file's size allows.

use super::dialect::{Dialect, Substitution, matches_code};
use super::header::Header;
use super::parser::with_csv_reader;
use super::source::TableSource;
use anyhow::Result;
use csv::StringRecord;

/// The non-empty rows of a table.
#[derive(Debug)]
pub(super) struct TableBody {
    /// The text of every cell, concatenated.
    pub cell_text: String,
    /// The offset in `cell_text` at which each cell starts, and then that at which the last ends.
    pub cell_offsets: Vec<u32>,
    pub rows: Vec<RowStart>,
}

/// The position of a row's first cell.
#[derive(Debug)]
pub(super) struct RowStart {
    /// The row's byte offset in the source.
    pub source_offset: u32,
    /// The index of its first cell in `cell_offsets`.
    pub first_cell_index: u32,
}

impl TableBody {
    /// Parses the text of `source` below `header`, replacing the codes that `dialect` defines.
    ///
    /// Fails if a row is wider than the header, or a quotation mark is not closed.
    pub(super) fn parse(
        source: &TableSource,
        header: &Header,
        dialect: Option<&Dialect>,
    ) -> Result<Self> {
        let mut substitutions = Vec::new();
        if let Some(dialect) = dialect
            && !dialect.is_empty()
        {
            substitutions.extend(
                header
                    .names
                    .iter()
                    .map(|name| dialect.list_substitutions(name)),
            );
        }
        let text = &source.text[header.end..];
        let mut body = Self {
            cell_text: String::with_capacity(text.len()),
            cell_offsets: vec![0],
            rows: Vec::new(),
        };
        let mut record = StringRecord::new();
        let mut record_offset = header.end;
        with_csv_reader(text, header.separator, |reader| {
            loop {
                let next_offset = header.end + reader.position().byte() as usize;
                if !reader.read_record(&mut record)? {
                    return Ok(());
                }
                record_offset = next_offset;
                if record.as_slice().trim().is_empty() {
                    continue;
                }
                if has_extra_cells(&record, header.names.len()) {
                    return Err(
                        source.make_error(record_offset, format_width_error(&record, header))
                    );
                }
                if !substitutions.is_empty() {
                    record = record
                        .iter()
                        .zip(&substitutions)
                        .map(|(cell, substitutions)| substitute_cell(cell, substitutions))
                        .collect();
                }
                body.push_row(&record, record_offset, header.names.len());
            }
        })?;
        // An unclosed quotation mark makes every later line part of the last record.
        let last_record = source.text[record_offset..].trim();
        if last_record.contains(['\r', '\n']) && last_record.matches('"').count() % 2 == 1 {
            return Err(source.make_error(record_offset, "a quotation mark is never closed"));
        }
        Ok(body)
    }

    /// Appends the first `column_count` cells of `record`.
    fn push_row(&mut self, record: &StringRecord, source_offset: usize, column_count: usize) {
        self.rows.push(RowStart {
            source_offset: source_offset as u32,
            first_cell_index: self.cell_offsets.len() as u32 - 1,
        });
        let mut cell_end = self.cell_text.len();
        self.cell_text.push_str(record.as_slice());
        for cell in record.iter().take(column_count) {
            cell_end += cell.len();
            self.cell_offsets.push(cell_end as u32);
        }
        self.cell_text.truncate(cell_end);
    }

    /// Returns the offsets that bound the cells of the row at `row_index`.
    #[inline]
    pub(super) fn get_row_offsets(&self, row_index: usize) -> &[u32] {
        let first = self.rows[row_index].first_cell_index as usize;
        match self.rows.get(row_index + 1) {
            Some(next_row) => &self.cell_offsets[first..=next_row.first_cell_index as usize],
            None => &self.cell_offsets[first..],
        }
    }

    /// Returns the trimmed text of every cell.
    pub(super) fn iter_cells(&self) -> impl Iterator<Item = &str> {
        self.cell_offsets
            .windows(2)
            .map(|bounds| self.cell_text[bounds[0] as usize..bounds[1] as usize].trim())
    }
}

fn has_extra_cells(record: &StringRecord, column_count: usize) -> bool {
    record.len() > column_count
        && record
            .iter()
            .skip(column_count)
            .any(|cell| !cell.trim().is_empty())
}

fn format_width_error(record: &StringRecord, header: &Header) -> String {
    format!(
        "{} cells under a header of {}; put quotes round a value that holds a {:?}",
        record.len(),
        header.names.len(),
        char::from(header.separator)
    )
}

fn substitute_cell<'a>(cell: &'a str, substitutions: &'a [Substitution]) -> &'a str {
    for substitution in substitutions {
        if matches_code(cell.trim(), substitution.code) {
            return &substitution.replacement;
        }
    }
    cell
}
