//! Reads a log row by row, in constant memory.
//!
//! A crash can leave a partial line or zeros at the end of a log. Reading stops there without an
//! error, and sets [`LogReader::has_truncated_tail`].

use super::row_parser::{
    CsvSplitter, KIND_COLUMN, LAST_COLUMN, NAME_COLUMN, RowError, SCAN_WIDTH, VALUE_COLUMN,
    find_field_ends, has_no_quote_or_cr, parse_row, slice_fields,
};
use super::{AnnotatedRow, LOG_HEADER_LINE, LogRow, RowAnnotator, RowKind, SessionLayout};
use anyhow::{Context, Result, anyhow, ensure};
use std::fmt::Display;
use std::io::{BufRead, Read};

/// This is far above the longest row, which is a note.
const MAX_LINE_BYTES: usize = 64 * 1024;

/// A set of row kinds, with one bit for each.
#[derive(Clone, Copy)]
struct RowKindSet(u64);

impl RowKindSet {
    const ALL: Self = Self(u64::MAX);
    const EMPTY: Self = Self(0);

    fn insert(&mut self, kind: RowKind) {
        self.0 |= 1 << kind as u8;
    }

    #[inline(always)]
    fn contains(self, kind: RowKind) -> bool {
        (self.0 >> kind as u8) & 1 == 1
    }
}

/// Reads the rows of one log.
pub struct LogReader<R> {
    input: R,
    file_name: String,
    splitter: CsvSplitter,
    /// Whole lines, followed by [`SCAN_WIDTH`] bytes of padding.
    buffer: String,
    /// The offset in `buffer` of the next line.
    offset: usize,
    /// The number of the line that was last read, counting from 1.
    pub line_number: u64,
    /// Whether the log ended in the remains of a write that a crash interrupted.
    pub has_truncated_tail: bool,
    /// Rows of any other kind may be skipped without being parsed.
    included_kinds: RowKindSet,
    includes_off_edges: bool,
}

impl<R: BufRead> LogReader<R> {
    /// Creates a reader for `input`, which error messages call `file_name`.
    ///
    /// Fails if the first line is not a log's header.
    pub fn new(input: R, file_name: impl Into<String>) -> Result<Self> {
        let mut reader = Self {
            input,
            file_name: file_name.into(),
            splitter: CsvSplitter::default(),
            buffer: String::new(),
            offset: 0,
            line_number: 0,
            has_truncated_tail: false,
            included_kinds: RowKindSet::ALL,
            includes_off_edges: true,
        };
        let has_header = reader.refill_buffer()? && reader.buffer.starts_with(LOG_HEADER_LINE);
        ensure!(
            has_header,
            "{}:1: the header should be {}",
            reader.file_name,
            LOG_HEADER_LINE.trim()
        );
        reader.offset = LOG_HEADER_LINE.len();
        reader.line_number = 1;
        Ok(reader)
    }

    /// Restricts the reader to rows of `kinds`, and the rows that are needed to annotate them.
    pub fn with_kind_filter(mut self, kinds: &[RowKind]) -> Self {
        self.included_kinds = RowKindSet::EMPTY;
        for &kind in kinds {
            self.included_kinds.insert(kind);
            for &prerequisite in RowAnnotator::prerequisite_kinds(kind) {
                self.included_kinds.insert(prerequisite);
            }
        }
        self
    }

    /// Sets whether rows for inputs and outputs going off are needed. They are a third of a log,
    /// and may be skipped if `includes_off_edges` is false.
    pub fn with_off_edges(mut self, includes_off_edges: bool) -> Self {
        self.includes_off_edges = includes_off_edges;
        self
    }

    /// Returns the next row with its line as stored, or `None` after the last whole line.
    ///
    /// Fails if the input cannot be read or the line is not a valid row.
    #[inline(always)]
    pub fn next_row(&mut self) -> Result<Option<(LogRow<'_>, &[u8])>> {
        // The loop skips filtered rows. `field_ends` is `None` for a line that needs a CSV parser.
        let (line_start, kind, field_ends) = loop {
            if self.offset + SCAN_WIDTH >= self.buffer.len() && !self.refill_buffer()? {
                return Ok(None);
            }
            let line_start = self.offset;
            let remaining = &self.buffer.as_bytes()[line_start..];
            self.line_number += 1;
            if let Some(bytes) = remaining.first_chunk()
                && let Some(ends) = find_field_ends(bytes)
            {
                self.offset += ends[LAST_COLUMN] + 1;
                let kind_start = ends[KIND_COLUMN - 1] + 1;
                let kind_end = ends[KIND_COLUMN];
                let kind = match &bytes[kind_start..kind_end] {
                    b"input" | b"output"
                        if !self.includes_off_edges
                            && bytes[ends[NAME_COLUMN]..ends[VALUE_COLUMN]] == *b",0" =>
                    {
                        continue;
                    }
                    b"input" => Some(RowKind::Input),
                    b"output" => Some(RowKind::Output),
                    _ => self.buffer[line_start + kind_start..line_start + kind_end]
                        .parse()
                        .ok(),
                };
                if kind.is_some_and(|kind| !self.included_kinds.contains(kind)) {
                    continue;
                }
                if has_no_quote_or_cr(bytes, ends[LAST_COLUMN]) {
                    break (line_start, kind, Some(ends));
                }
                break (line_start, kind, None);
            }
            self.offset += memchr::memchr(b'\n', remaining).unwrap_or(remaining.len()) + 1;
            break (line_start, None, None);
        };
        let line = &self.buffer[line_start..self.offset];
        let fields = match field_ends {
            Some(ends) => slice_fields(line, ends),
            None => match self.splitter.split_fields(line.as_bytes()) {
                Ok(fields) => fields,
                Err(error) => {
                    return Err(create_error_at_line(
                        &self.file_name,
                        self.line_number,
                        error,
                    ));
                }
            },
        };
        match parse_row(kind, fields) {
            Ok(row) => Ok(Some((row, line.as_bytes()))),
            Err(error) => Err(create_error_at_line(
                &self.file_name,
                self.line_number,
                error,
            )),
        }
    }

    /// Passes `visit` each row of the included kinds. Fails as [`Self::next_row`] does.
    pub fn for_each_row(mut self, mut visit: impl FnMut(&LogRow)) -> Result<()> {
        let included_kinds = self.included_kinds;
        while let Some((row, _)) = self.next_row()? {
            if included_kinds.contains(row.kind) {
                visit(&row);
            }
        }
        Ok(())
    }

    /// Passes `visit` each row, annotated according to `layout`. Fails as [`Self::next_row`] does.
    pub fn for_each_annotated_row(
        self,
        layout: &SessionLayout,
        mut visit: impl FnMut(&AnnotatedRow),
    ) -> Result<()> {
        self.for_each_annotated_row_dyn(layout, &mut visit)
    }

    /// Takes a trait object, so that the loop, with the annotator inlined, is compiled only once.
    fn for_each_annotated_row_dyn(
        self,
        layout: &SessionLayout,
        visit: &mut dyn FnMut(&AnnotatedRow),
    ) -> Result<()> {
        let mut annotator = RowAnnotator::default();
        self.for_each_row(|row| {
            if let Some(annotated) = &annotator.annotate_row(row, layout) {
                visit(annotated);
            }
        })
    }

    /// Replaces the buffer with the next whole lines, and returns whether there were any.
    fn refill_buffer(&mut self) -> Result<bool> {
        self.buffer.clear();
        self.offset = 0;
        if self.has_truncated_tail {
            return Ok(false);
        }
        let available = self
            .input
            .fill_buf()
            .with_context(|| format!("cannot read {}", self.file_name))?;
        let text = decode_valid_prefix(&available[..available.len().min(MAX_LINE_BYTES - 1)])?;
        if let Some(last_newline) = text.rfind('\n') {
            self.buffer.push_str(&text[..=last_newline]);
            self.input.consume(last_newline + 1);
        } else if !self.read_single_line()? {
            return Ok(false);
        }
        self.buffer.extend(std::iter::repeat_n(' ', SCAN_WIDTH));
        Ok(true)
    }

    /// Reads a line that is damaged, or that extends past the input's own buffer.
    ///
    /// Returns whether it was a whole line. Fails if it is too long, or is not UTF-8.
    fn read_single_line(&mut self) -> Result<bool> {
        let mut line = Vec::new();
        let length = (&mut self.input)
            .take(MAX_LINE_BYTES as u64)
            .read_until(b'\n', &mut line)
            .with_context(|| format!("cannot read {}", self.file_name))?;
        let line_number = self.line_number + 1;
        let has_zeros = line.contains(&0);
        if length >= MAX_LINE_BYTES && !has_zeros {
            let cause = format!("the line is over {MAX_LINE_BYTES} bytes");
            return Err(create_error_at_line(&self.file_name, line_number, cause));
        }
        if has_zeros || !line.ends_with(b"\n") {
            self.has_truncated_tail = length > 0;
            self.line_number = line_number;
            return Ok(false);
        }
        let Ok(text) = str::from_utf8(&line) else {
            return Err(create_error_at_line(
                &self.file_name,
                line_number,
                RowError::NotUtf8,
            ));
        };
        self.buffer.push_str(text);
        Ok(true)
    }
}

/// Returns the text in `bytes` before the first zero or invalid UTF-8 sequence.
fn decode_valid_prefix(bytes: &[u8]) -> Result<&str> {
    // After a power cut, a file's last blocks may be zeros.
    let bytes = &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())];
    match str::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(error) => Ok(str::from_utf8(&bytes[..error.valid_up_to()])?),
    }
}

#[cold]
fn create_error_at_line(file_name: &str, line_number: u64, cause: impl Display) -> anyhow::Error {
    anyhow!("{file_name}:{line_number}: {cause}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reading_stops_at_a_truncated_line() {
        let log = format!("{LOG_HEADER_LINE}1.500000,note,,,\"a, b\",1.000000,7\n2.0000");
        let mut reader = LogReader::new(log.as_bytes(), "events.csv").unwrap();
        let (row, _) = reader.next_row().unwrap().unwrap();
        assert_eq!(
            (row.time, row.detail),
            (operant_board::Micros(1_500_000), "a, b")
        );
        assert!(reader.next_row().unwrap().is_none());
        assert!(reader.has_truncated_tail);
    }

    #[test]
    fn an_error_names_the_file_and_line() {
        let log = format!("{LOG_HEADER_LINE}1,input,lever,x,,1,\n");
        let reader = LogReader::new(log.as_bytes(), "events.csv").unwrap();
        let error = reader.for_each_row(|_| {}).unwrap_err();
        assert_eq!(error.to_string(), "events.csv:2: the value is not a number");
    }
}
