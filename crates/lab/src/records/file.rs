//! Reads and appends files that have one JSON value on each line.

use super::{Record, released};
use crate::LoadError;
use crate::layout::{IMPORTED_RECORDS_FILE_NAME, RECORDS_FILE_NAME};
use anyhow::{Context, Result};
use itertools::Itertools;
use operant_formats::durable::create_directory;
use operant_formats::platform::sync;
use serde::Serialize;
use serde::de::DeserializeOwned;
use std::collections::HashMap;
use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::Path;

/// The text that ends a line which a crash left incomplete.
const TORN_SUFFIX: &str = " (torn)\n";

/// The records in one subject directory.
#[derive(Clone, Debug, Default)]
pub struct RecordFile {
    /// The readable records, oldest first, including any that have been undone.
    pub records: Vec<Record>,
    /// The lines and files that cannot be read.
    pub errors: Vec<LoadError>,
}

/// Reads the subject's own records in `directory`, and those that were imported into it.
pub fn read_directory(directory: &Path) -> RecordFile {
    let mut errors = Vec::new();
    let own = read_records(&directory.join(RECORDS_FILE_NAME), &mut errors);
    let mut imported = read_records(&directory.join(IMPORTED_RECORDS_FILE_NAME), &mut errors);
    imported.sort_by_key(|record| record.at);
    RecordFile {
        records: merge_records(own, imported),
        errors,
    }
}

fn read_records(path: &Path, errors: &mut Vec<LoadError>) -> Vec<Record> {
    let mut records = Vec::new();
    for line in read_json_lines(path).unwrap_or_else(|error| vec![Err(error)]) {
        match line {
            Ok(record) => records.push(released::upgrade_record(record)),
            Err(error) => errors.push(LoadError::new(path, &error)),
        }
    }
    records
}

/// Merges `additional` into `records` by time, keeping each list's order and dropping duplicates.
pub(crate) fn merge_records(records: Vec<Record>, additional: Vec<Record>) -> Vec<Record> {
    if additional.is_empty() {
        return records;
    }
    let mut known_by_time: HashMap<_, Vec<_>> = HashMap::new();
    for record in &records {
        known_by_time
            .entry(record.at)
            .or_default()
            .push(&record.event);
    }
    let mut new_records = Vec::new();
    for record in &additional {
        let known = known_by_time.entry(record.at).or_default();
        if !known.contains(&&record.event) {
            known.push(&record.event);
            new_records.push(record.clone());
        }
    }
    records
        .into_iter()
        .merge_by(new_records, |own, new| own.at <= new.at)
        .collect()
}

/// Parses each line of the file at `path`, except any that a crash left incomplete.
///
/// A missing file has no lines. Fails if the file cannot be read.
pub fn read_json_lines<T: DeserializeOwned>(path: &Path) -> Result<Vec<Result<T>>> {
    let bytes = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        result => result.with_context(|| format!("cannot read {}", path.display()))?,
    };
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let mut values = Vec::new();
    for (index, line) in text.split_inclusive('\n').enumerate() {
        if line.trim().is_empty() {
            continue;
        }
        let is_torn = line.ends_with(TORN_SUFFIX) || !line.ends_with('\n');
        let value = serde_json::from_str(line.strip_suffix(TORN_SUFFIX).unwrap_or(line));
        if value.is_ok() || !is_torn {
            values.push(
                value.with_context(|| format!("{}:{}: not a record", path.display(), index + 1)),
            );
        }
    }
    Ok(values)
}

/// Appends `value` to the file at `path` so that it survives a power cut, or else appends nothing.
pub fn append_json_line(path: &Path, value: &impl Serialize) -> Result<()> {
    append_json_lines(path, &[value])
}

/// Appends all of `values` in one write, as [`append_json_line`] does for one.
pub(crate) fn append_json_lines(path: &Path, values: &[impl Serialize]) -> Result<()> {
    let mut text = String::new();
    for value in values {
        text += &serde_json::to_string(value)?;
        text.push('\n');
    }
    append_text(path, &text).with_context(|| format!("cannot write {}", path.display()))
}

fn append_text(path: &Path, text: &str) -> io::Result<()> {
    let directory = path.parent().unwrap_or(path);
    create_directory(directory)?;
    let file = File::options()
        .create(true)
        .read(true)
        .append(true)
        .open(path)?;
    append_text_or_roll_back(&file, text, || {
        file.sync_data()?;
        sync(directory)
    })
}

/// Appends `text` to `file` and calls `sync_file`. If either fails, `text` is removed again.
///
/// Otherwise it would be read from memory without being on the disk, and the person who saw the
/// failure would repeat the decision.
fn append_text_or_roll_back(
    mut file: &File,
    text: &str,
    sync_file: impl FnOnce() -> io::Result<()>,
) -> io::Result<()> {
    file.lock()?;
    let length = file.metadata()?.len();
    let mut last_byte = *b"\n";
    if length > 0 {
        file.seek(SeekFrom::End(-1))?;
        file.read_exact(&mut last_byte)?;
    }
    let prefix = if last_byte == *b"\n" { "" } else { TORN_SUFFIX };
    let result = file
        .write_all(format!("{prefix}{text}").as_bytes())
        .and_then(|()| sync_file());
    if result.is_err() {
        file.set_len(length).and_then(|()| file.sync_data()).ok();
    }
    result
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_whose_sync_fails_counts_once_when_it_is_tried_again() {
        let data = tempfile::tempdir().unwrap();
        let path = data.path().join("new/R1").join(RECORDS_FILE_NAME);
        append_json_line(&path, &1).unwrap();
        let file = File::options().read(true).append(true).open(&path).unwrap();
        append_text_or_roll_back(&file, "2\n", || Err(io::Error::other("the disk failed")))
            .unwrap_err();
        drop(file);
        append_json_line(&path, &2).unwrap();
        assert_eq!(fs::read_to_string(path).unwrap(), "1\n2\n");
    }
}
