//! Set operations on JSON Lines files, which compare records by value and keep their text.

use serde_json::{Deserializer, Map, Value};
use std::collections::HashSet;

const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

/// The parsed value of one line.
pub(super) type RecordValue = Map<String, Value>;

/// Returns the distinct records of `copied`, followed by those that only `original` has.
///
/// A line that is not a record is dropped, since it may have been repaired in `original`.
pub(super) fn merge_records(copied: &[u8], original: &[u8]) -> Vec<u8> {
    let mut seen_records = HashSet::new();
    let mut merged = Vec::new();
    for line in split_lines(copied).chain(split_lines(original)) {
        if let Some(record) = parse_line(line)
            && seen_records.insert(record)
        {
            merged.extend_from_slice(line);
            merged.push(b'\n');
        }
    }
    merged
}

/// Returns the records in `contents`, ignoring any line that is not one.
pub(super) fn parse_records(contents: &[u8]) -> HashSet<RecordValue> {
    split_lines(contents).filter_map(parse_line).collect()
}

/// Returns the records of `contents` that are not in `excluded`.
pub(super) fn remove_records(contents: &[u8], excluded: &HashSet<RecordValue>) -> Vec<u8> {
    let mut remaining = Vec::new();
    for line in split_lines(contents) {
        if let Some(record) = parse_line(line)
            && !excluded.contains(&record)
        {
            remaining.extend_from_slice(line);
            remaining.push(b'\n');
        }
    }
    remaining
}

fn split_lines(contents: &[u8]) -> impl Iterator<Item = &[u8]> {
    let contents = contents.strip_prefix(BYTE_ORDER_MARK).unwrap_or(contents);
    contents.split(|&byte| byte == b'\n')
}

/// Parses the first value on `line`. A complete record can be followed by the mark of a torn write.
fn parse_line(line: &[u8]) -> Option<RecordValue> {
    let mut values = Deserializer::from_slice(line).into_iter::<RecordValue>();
    values.next()?.ok()
}
