//! Extraction of a few kinds of row from a log by substring search.
//!
//! One device's responses are a small part of a log, and a search is several times as fast as
//! splitting every row. The rows that it skips are not validated.

use anyhow::{Result, ensure};
use memchr::memmem::Finder;
use std::io::Read;

const BUFFER_SIZE: usize = 64 * 1024;

/// Returns the first line of `input`, and then each line that contains one of `patterns`.
///
/// As in the log's reader, the text ends at a NUL byte, and an unterminated line is dropped. Fails
/// if `input` cannot be read or has a line that is longer than the buffer.
pub(super) fn read_header_and_matching_lines(
    mut input: impl Read,
    patterns: &[String],
) -> Result<Vec<u8>> {
    let finders: Vec<Finder> = patterns.iter().map(Finder::new).collect();
    let mut output = Vec::new();
    let mut buffer = vec![0; BUFFER_SIZE];
    let mut filled = 0;
    loop {
        ensure!(filled < BUFFER_SIZE, "a line is over {BUFFER_SIZE} bytes");
        let read_count = input.read(&mut buffer[filled..])?;
        filled += read_count;
        let first_nul = memchr::memchr(0, &buffer[..filled]);
        if let Some(last_newline) = memchr::memrchr(b'\n', &buffer[..first_nul.unwrap_or(filled)]) {
            append_matching_lines(&buffer[..=last_newline], &finders, &mut output);
            buffer.copy_within(last_newline + 1..filled, 0);
            filled -= last_newline + 1;
        }
        if read_count == 0 || first_nul.is_some() {
            return Ok(output);
        }
    }
}

/// Appends the matching lines of `text` to `output`, and its first line if `output` is empty.
fn append_matching_lines(text: &[u8], finders: &[Finder], output: &mut Vec<u8>) {
    let mut offsets = Vec::new();
    if output.is_empty() {
        offsets.push(0);
    }
    for finder in finders {
        offsets.extend(finder.find_iter(text));
    }
    offsets.sort();

    let mut line_end = 0;
    for offset in offsets {
        if offset < line_end {
            continue;
        }
        let line_start = match memchr::memrchr(b'\n', &text[..offset]) {
            Some(newline) => newline + 1,
            None => 0,
        };
        line_end = match memchr::memchr(b'\n', &text[offset..]) {
            Some(newline) => offset + newline + 1,
            None => text.len(),
        };
        output.extend_from_slice(&text[line_start..line_end]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn filter(text: &str) -> String {
        let patterns = ["one".to_owned(), "two".to_owned()];
        String::from_utf8(read_header_and_matching_lines(text.as_bytes(), &patterns).unwrap())
            .unwrap()
    }

    #[test]
    fn matching_lines_are_kept_once_and_in_order_across_buffers() {
        let text = format!("header\n{}", "a two\nthree\none two\n".repeat(10_000));
        let expected = format!("header\n{}", "a two\none two\n".repeat(10_000));
        assert_eq!(filter(&text), expected);
    }

    #[test]
    fn the_remains_of_a_torn_write_are_dropped() {
        assert_eq!(filter("header\none\ntwo"), "header\none\n");
        assert_eq!(filter("header\none\ntwo\0\ntwo\n"), "header\none\n");
    }
}
