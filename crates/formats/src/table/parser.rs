//! Splits CSV text into records.

use anyhow::Result;
use csv::{Position, ReaderBuilder};
use std::io::{Cursor, SeekFrom};
use std::{cell::RefCell, collections::BTreeMap};

type Reader = csv::Reader<Cursor<Vec<u8>>>;

thread_local! {
    /// An idle reader for each separator. Creating one takes longer than reading a session's trials.
    static READER_POOL: RefCell<BTreeMap<u8, Reader>> = RefCell::default();
}

/// Calls `read` with a pooled reader that is at the start of `text`, and returns its result.
pub(super) fn with_csv_reader<T>(
    text: &str,
    separator: u8,
    read: impl FnOnce(&mut Reader) -> Result<T>,
) -> Result<T> {
    let mut reader = READER_POOL
        .with_borrow_mut(|pool| pool.remove(&separator))
        .unwrap_or_else(|| {
            ReaderBuilder::new()
                .delimiter(separator)
                .has_headers(false)
                .flexible(true)
                .from_reader(Cursor::default())
        });
    *reader.get_mut() = Cursor::new(text.into());
    reader.seek_raw(SeekFrom::Start(0), Position::new())?;
    let result = read(&mut reader);
    *reader.get_mut() = Cursor::default();
    READER_POOL.with_borrow_mut(|pool| pool.insert(separator, reader));
    result
}
