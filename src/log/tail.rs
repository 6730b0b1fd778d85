//! Reads a log while its session is still writing it.

use operant_session::log::SessionDirectory;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::thread;
use std::time::Duration;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

/// A reader that waits for more of a log, and reaches its end only when the session is sealed.
///
/// Until then it returns only complete lines, because crash recovery may rewrite a partial one.
pub(super) struct TailReader {
    file: File,
    /// The number of bytes that have been returned.
    offset: u64,
    directory: SessionDirectory,
}

impl TailReader {
    /// Returns a reader at the start of `file`, which is the log of the session in `directory`.
    pub(super) fn new(file: File, directory: SessionDirectory) -> Self {
        Self {
            file,
            offset: 0,
            directory,
        }
    }
}

impl Read for TailReader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            // This is checked before the read, so that nothing can be appended between the two.
            let is_sealed = self.directory.is_sealed();
            self.file.seek(SeekFrom::Start(self.offset))?;
            let read_length = self.file.read(buffer)?;
            let text = truncate_at_nul(&buffer[..read_length]);
            let length = match text.iter().rposition(|&byte| byte == b'\n') {
                Some(newline_index) => newline_index + 1,
                // Waiting cannot complete a line that is final, or is longer than the buffer.
                None if is_sealed || text.len() == buffer.len() => read_length,
                None => {
                    thread::sleep(POLL_INTERVAL);
                    continue;
                }
            };
            self.offset += length as u64;
            return Ok(length);
        }
    }
}

/// Returns `bytes` up to the first NUL, which marks data that did not reach the disk.
fn truncate_at_nul(bytes: &[u8]) -> &[u8] {
    match bytes.iter().position(|&byte| byte == 0) {
        Some(nul_index) => &bytes[..nul_index],
        None => bytes,
    }
}
