//! A streaming reader of a data file's lines.
//!
//! Only one line is held in memory. Lines may end in LF, CR LF or CR. The text is UTF-8, UTF-16
//! with a byte order mark, or else Windows-1252.

use anyhow::{Context, Result, anyhow};
use encoding_rs::WINDOWS_1252;
use encoding_rs_io::DecodeReaderBytesBuilder;
use std::borrow::Cow;
use std::fmt::Display;
use std::io::{BufRead, BufReader, Read};
use std::sync::Arc;

const MAX_LINE_BYTES: usize = 1 << 20;
const READ_BUFFER_BYTES: usize = 1 << 16;

/// A cursor over the lines of a file.
pub(super) struct LineReader {
    pub file_name: Arc<str>,
    /// The current line, trimmed.
    pub line: String,
    /// The number of the current line, counted from 1.
    pub line_number: usize,
    /// Whether the cursor has passed the last line.
    pub is_at_end: bool,
    input: Box<dyn BufRead + Send>,
    line_bytes: Vec<u8>,
    /// Whether the current line ended in CR, so that an LF after it belongs to the same ending.
    follows_carriage_return: bool,
}

impl LineReader {
    /// Creates a reader that is positioned at the first line of `input` that is not blank.
    pub(super) fn new(file_name: Arc<str>, input: impl Read + Send + 'static) -> Result<Self> {
        let decoder = DecodeReaderBytesBuilder::new()
            .utf8_passthru(true)
            .strip_bom(true)
            .build(input);
        let mut reader = Self {
            file_name,
            line: String::new(),
            line_number: 0,
            is_at_end: false,
            input: Box::new(BufReader::with_capacity(READ_BUFFER_BYTES, decoder)),
            line_bytes: Vec::new(),
            follows_carriage_return: false,
        };
        reader.skip_blank_lines()?;
        Ok(reader)
    }

    /// Moves to the next line. Fails if it cannot be read or is longer than [`MAX_LINE_BYTES`].
    pub(super) fn advance(&mut self) -> Result<()> {
        self.line_number += 1;
        self.read_line_bytes()?;
        let text = match str::from_utf8(&self.line_bytes) {
            Ok(text) => Cow::Borrowed(text),
            Err(_) => WINDOWS_1252.decode_without_bom_handling(&self.line_bytes).0,
        };
        text.trim().clone_into(&mut self.line);
        Ok(())
    }

    /// Reads the next line, without its ending, into `line_bytes`.
    fn read_line_bytes(&mut self) -> Result<()> {
        self.line_bytes.clear();
        loop {
            let buffer = self
                .input
                .fill_buf()
                .with_context(|| format!("cannot read {}", self.file_name))?;
            if std::mem::take(&mut self.follows_carriage_return) && buffer.first() == Some(&b'\n') {
                self.input.consume(1);
                continue;
            }
            if buffer.is_empty() {
                self.is_at_end = self.line_bytes.is_empty();
                return Ok(());
            }

            let ending_index = memchr::memchr2(b'\n', b'\r', buffer);
            let text_length = ending_index.unwrap_or(buffer.len());
            self.line_bytes.extend_from_slice(&buffer[..text_length]);
            self.follows_carriage_return = buffer.get(text_length) == Some(&b'\r');
            if self.line_bytes.len() > MAX_LINE_BYTES {
                return Err(self.make_error(self.line_number, "the line is over 1 MiB"));
            }
            if ending_index.is_some() {
                self.input.consume(text_length + 1);
                return Ok(());
            }
            self.input.consume(text_length);
        }
    }

    /// Advances while the current line is blank.
    pub(super) fn skip_blank_lines(&mut self) -> Result<()> {
        while !self.is_at_end && self.is_blank() {
            self.advance()?;
        }
        Ok(())
    }

    /// Returns whether the current line is empty or is a comment, which starts with a backslash.
    pub(super) fn is_blank(&self) -> bool {
        self.line.is_empty() || self.line.starts_with('\\')
    }

    /// Returns an error that gives the file's name, `line_number` and `message`.
    pub(super) fn make_error(&self, line_number: usize, message: impl Display) -> anyhow::Error {
        anyhow!("{}:{line_number}: {message}", self.file_name)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_line_ending_and_windows_1252() {
        let input: &[u8] = b"\\ comment\r\n a \r\nb\rcaf\xe9\nd";
        let mut reader = LineReader::new("data.txt".into(), input).unwrap();
        let mut lines = Vec::new();
        while !reader.is_at_end {
            lines.push(format!("{} {}", reader.line_number, reader.line));
            reader.advance().unwrap();
        }
        assert_eq!(lines, ["2 a", "3 b", "4 café", "5 d"]);
    }
}
