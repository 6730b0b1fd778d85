//! Saves the events that a board still held when its session closed without it.
//!
//! The protocol never saw them, so they go in a file beside the log and count towards nothing.

use super::{Recorder, ReplayResult};
use crate::log::{LOG_HEADER_LINE, SessionDirectory, SessionHeader};
use anyhow::{Result, ensure};
use operant_board::{BoardEvent, EventRecord, SequenceNumber, StreamToken};
use operant_protocol::format_count;
use std::path::Path;

/// A closed session, replayed so that the events still held by its board can be saved with it.
pub struct PostCloseEventWriter {
    directory: SessionDirectory,
    header: SessionHeader,
    recorder: Recorder,
    /// The token of the stream that the log was following.
    pub stream_token: StreamToken,
    /// The sequence number of the first event of the stream that the log lacks.
    pub first_missing_sequence: SequenceNumber,
}

impl PostCloseEventWriter {
    /// Replays the session in `directory`, which may be relative to `data_directory`.
    ///
    /// Fails if the session cannot be read, or its replay does not reach the end of the log.
    pub fn open(data_directory: &Path, directory: SessionDirectory) -> Result<Self> {
        let directory = SessionDirectory(data_directory.join(directory.0));
        let header = directory.read_header()?;
        let recorder = ReplayResult::from_directory(&directory, &header)?
            .journal
            .recorder;
        ensure!(recorder.is_log_closed(), "its log does not replay");
        Ok(Self {
            stream_token: recorder.stream_token(header.stream_token),
            first_missing_sequence: recorder.next_sequence(),
            directory,
            header,
            recorder,
        })
    }

    /// Saves `records`, which are numbered from `first_sequence`, except for alarms, step
    /// confirmations and marks.
    ///
    /// Returns a message for the operator, or `None` if there was nothing to save.
    pub fn save_events(
        mut self,
        first_sequence: SequenceNumber,
        records: &[EventRecord],
    ) -> Result<Option<String>> {
        let mut csv = LOG_HEADER_LINE.as_bytes().to_vec();
        let mut saved_count: u32 = 0;
        for (sequence, &record) in (first_sequence.0..).zip(records) {
            if matches!(
                record.event,
                BoardEvent::Alarm | BoardEvent::StepHandled(_) | BoardEvent::Mark(_)
            ) {
                continue;
            }
            self.recorder
                .emit_post_close_event_row(record, SequenceNumber(sequence), &mut |row| {
                    row.append_csv_line(&mut csv);
                });
            saved_count += 1;
        }
        if saved_count == 0 {
            return Ok(None);
        }
        let file_name = SessionDirectory::LATE_EVENTS_FILE;
        self.directory
            .add_sealed_file(&self.header, file_name, &csv)?;
        Ok(Some(format!(
            "The board came back with {} from the end of {}'s session. {} in {}",
            format_count(saved_count, "event"),
            self.header.subject,
            if saved_count == 1 {
                "It is"
            } else {
                "They are"
            },
            self.directory.file_path(file_name).display()
        )))
    }
}
