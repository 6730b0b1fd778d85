//! Feeds a log's entries to a new journal, and compares the journal's rows with the log.

use super::{Journal, JournalEntry};
use crate::log::{LOG_HEADER_LINE, LogReader, SessionDirectory, SessionHeader};
use anyhow::Result;
use serde::Serialize;
use std::io::BufRead;

/// No entry produces this many bytes, so a log with more between two entries is not Operant's.
const MAX_UNMATCHED_BYTES: usize = 16 << 20;

/// How far a replay reproduced a log.
pub struct ReplayResult {
    /// The replayed journal. Its `pending_bytes` are any rows of the last entry that the log lacks.
    pub journal: Journal,
    /// The number of bytes of the log that the replay reproduced, including the header line.
    pub matched_byte_count: u64,
    pub(super) matched_row_count: u64,
    /// Whether the log continues past `matched_byte_count` with the rows of an unfinished entry.
    pub has_incomplete_tail: bool,
    /// The first row at which the log and the replay differ, if any.
    pub first_difference: Option<RowDifference>,
}

/// One line of a log, and what a replay produced in its place. A missing line is empty.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct RowDifference {
    #[serde(rename = "line")]
    pub line_number: u64,
    pub logged: String,
    pub replayed: String,
}

impl ReplayResult {
    /// Replays the log in `directory` with its stored protocol and the settings in `header`.
    ///
    /// Fails if a file cannot be read or the protocol does not compile. A mismatch with the log is
    /// reported in the result, and is not an error.
    pub fn from_directory(directory: &SessionDirectory, header: &SessionHeader) -> Result<Self> {
        let source = directory.read_program_source(header)?;
        let config = header.build_session_config(&source)?;
        let journal = Journal::new(source, config).with_trigger(header.start_trigger.as_deref())?;
        replay_log(journal, directory.open_log()?)
    }

    /// Returns the first line of `unmatched_log` with the replay's first unmatched line.
    pub(super) fn build_row_difference(&self, unmatched_log: &[u8]) -> RowDifference {
        RowDifference {
            // Line 1 is the header.
            line_number: self.matched_row_count + 2,
            logged: decode_first_line(unmatched_log),
            replayed: decode_first_line(&self.journal.pending_bytes),
        }
    }
}

/// Replays `log` into `journal`, which must have had no entries, up to the first difference.
///
/// Fails if the log cannot be read or parsed.
pub fn replay_log(journal: Journal, mut log: LogReader<impl BufRead>) -> Result<ReplayResult> {
    let mut replay = ReplayResult {
        journal,
        matched_byte_count: LOG_HEADER_LINE.len() as u64,
        matched_row_count: 0,
        has_incomplete_tail: false,
        first_difference: None,
    };
    // A deadline's rows precede the entry which shows that it has passed, so the log runs ahead.
    let mut unmatched_log = Vec::new();
    while let Some((row, line)) = log.next_row()? {
        unmatched_log.extend_from_slice(line);
        let journal = &mut replay.journal;
        let was_closed = journal.recorder.is_log_closed();
        if let Some(entry) = JournalEntry::from_row(&row, &journal.recorder.program().wiring) {
            journal.record_entry(entry);
        }

        let prefix = measure_common_prefix(&unmatched_log, &journal.pending_bytes, line);
        replay.matched_row_count += prefix.line_count;
        replay.matched_byte_count += prefix.byte_count as u64;
        unmatched_log.drain(..prefix.byte_count);
        journal.pending_bytes.drain(..prefix.byte_count);

        let cannot_match_later = was_closed
            || !journal.pending_bytes.is_empty()
            || unmatched_log.len() > MAX_UNMATCHED_BYTES;
        if cannot_match_later && !unmatched_log.is_empty() {
            replay.first_difference = Some(replay.build_row_difference(&unmatched_log));
            return Ok(replay);
        }
    }
    replay.has_incomplete_tail = log.has_truncated_tail || !unmatched_log.is_empty();
    Ok(replay)
}

/// The size of the whole lines with which two texts both begin.
#[derive(Default)]
struct CommonPrefix {
    line_count: u64,
    byte_count: usize,
}

/// Measures the common prefix of `logged`, which ends with `last_logged_line`, and `replayed`.
fn measure_common_prefix(logged: &[u8], replayed: &[u8], last_logged_line: &[u8]) -> CommonPrefix {
    // Usually the log is one line ahead, and that line is the next one replayed.
    if logged.len() == last_logged_line.len() && replayed.starts_with(last_logged_line) {
        return CommonPrefix {
            line_count: 1,
            byte_count: last_logged_line.len(),
        };
    }
    let mut prefix = CommonPrefix::default();
    for (logged_line, replayed_line) in split_lines(logged).zip(split_lines(replayed)) {
        if logged_line != replayed_line {
            break;
        }
        prefix.line_count += 1;
        prefix.byte_count += logged_line.len();
    }
    prefix
}

fn split_lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

fn decode_first_line(text: &[u8]) -> String {
    let line = split_lines(text).next().unwrap_or_default();
    String::from_utf8_lossy(line).trim_end_matches('\n').into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_differing_line_is_reported() {
        let log =
            format!("{LOG_HEADER_LINE}0.000000,note,,,a,0.000000,\n1.000000,note,,,b,0.000000,\n");
        let reader = LogReader::new(log.as_bytes(), "events.csv").unwrap();
        let replay = replay_log(Journal::default(), reader).unwrap();
        let expected = RowDifference {
            line_number: 3,
            logged: "1.000000,note,,,b,0.000000,".into(),
            replayed: "0.000000,note,,,b,0.000000,".into(),
        };
        assert_eq!(replay.first_difference, Some(expected));
    }
}
