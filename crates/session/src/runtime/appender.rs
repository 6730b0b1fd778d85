//! Appends a log's bytes durably to a disk that may be full or failing.

use std::io;

/// A log file, or a test double for one.
pub trait LogStorage {
    /// Writes all of `bytes` at `offset`.
    fn write_at(&mut self, bytes: &[u8], offset: u64) -> io::Result<()>;
    /// Returns once everything that was written would survive a power cut.
    fn sync(&mut self) -> io::Result<()>;
}

/// Appends to one log, and keeps each byte until it has been synced.
pub struct LogAppender<S> {
    /// The destination of the bytes.
    pub storage: S,
    synced_len: u64,
    /// The bytes that are not yet known to be on the disk.
    pub pending_bytes: Vec<u8>,
}

impl<S: LogStorage> LogAppender<S> {
    /// Creates an appender for `storage`, which already holds `synced_len` bytes.
    pub fn new(storage: S, synced_len: u64) -> Self {
        Self {
            storage,
            synced_len,
            pending_bytes: Vec::new(),
        }
    }

    /// Returns the number of bytes that are known to be on the disk.
    pub fn synced_len(&self) -> u64 {
        self.synced_len
    }

    /// Writes and syncs the pending bytes, and returns the length of the log on the disk.
    ///
    /// After a failure the bytes stay pending, and the next call writes them all again. Linux marks
    /// the pages of a failed sync as clean, so a second sync alone would falsely succeed.
    pub fn flush(&mut self) -> io::Result<u64> {
        self.storage
            .write_at(&self.pending_bytes, self.synced_len)?;
        self.storage.sync()?;
        self.synced_len += self.pending_bytes.len() as u64;
        self.pending_bytes.clear();
        Ok(self.synced_len)
    }
}
