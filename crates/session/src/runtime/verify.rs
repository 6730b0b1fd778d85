//! Checks a session's files against their checksums, and its log against a replay.

use super::replay::{ReplayResult, RowDifference};
use crate::log::SessionDirectory;
use anyhow::Result;
use serde::Serialize;
use std::fmt;

/// The result of verifying one session's checksums and replaying its log.
#[derive(Clone, Debug, Serialize)]
pub struct VerificationResult {
    /// The directory of the verified session.
    #[serde(rename = "session")]
    pub session_directory: SessionDirectory,
    /// Whether verification found no problem and no differing row.
    #[serde(rename = "ok")]
    pub is_valid: bool,
    /// Whether the session is sealed; checksums are verified only if it is.
    #[serde(rename = "sealed")]
    pub is_sealed: bool,
    /// The number of rows that the replay reproduced, or `None` if there was no replay.
    #[serde(rename = "rows")]
    pub replayed_row_count: Option<u64>,
    /// The first line at which the log and the replay differ, if any.
    pub first_difference: Option<RowDifference>,
    /// The error messages for all other failures, such as a checksum mismatch.
    #[serde(rename = "problems")]
    pub errors: Vec<String>,
}

/// Verifies the session in `directory`. Every failure is reported in the result.
pub fn verify_session(directory: &SessionDirectory) -> VerificationResult {
    let mut result = VerificationResult {
        session_directory: directory.clone(),
        is_valid: false,
        is_sealed: directory.is_sealed(),
        replayed_row_count: None,
        first_difference: None,
        errors: Vec::new(),
    };
    let log_result = result.verify_log(directory);
    let checksum_result = result.verify_checksums(directory);
    for step_result in [log_result, checksum_result] {
        if let Err(error) = step_result {
            result.errors.push(format!("{error:#}"));
        }
    }
    result.is_valid = result.errors.is_empty() && result.first_difference.is_none();
    result
}

impl VerificationResult {
    /// Replays the log, or only parses it if this engine cannot replay it.
    fn verify_log(&mut self, directory: &SessionDirectory) -> Result<()> {
        let header = directory.read_header()?;
        // Fits are written only after the seal.
        if !self.is_sealed && directory.file_path(SessionDirectory::FITS_FILE).exists() {
            self.errors
                .push(format!("{} is missing", SessionDirectory::CHECKSUMS_FILE));
        }
        if !header.is_replayable() {
            return directory.open_log()?.for_each_row(|_| {});
        }
        let replay = ReplayResult::from_directory(directory, &header)?;
        self.replayed_row_count = Some(replay.matched_row_count);
        if replay.first_difference.is_some() {
            self.first_difference = replay.first_difference;
        } else if self.is_sealed {
            self.verify_log_is_complete(&replay);
        }
        Ok(())
    }

    fn verify_log_is_complete(&mut self, replay: &ReplayResult) {
        let lacks_rows = !replay.journal.pending_bytes.is_empty();
        if lacks_rows {
            self.first_difference = Some(replay.build_row_difference(b""));
        }
        if lacks_rows || replay.has_incomplete_tail || !replay.journal.recorder.is_log_closed() {
            self.errors.push(format!(
                "{} stops after line {} without closing",
                SessionDirectory::EVENTS_FILE,
                replay.matched_row_count + 1
            ));
        }
    }

    /// Compares each listed file with its checksum. Does nothing if the session is not sealed.
    fn verify_checksums(&mut self, directory: &SessionDirectory) -> Result<()> {
        if !self.is_sealed {
            return Ok(());
        }
        let checksums = directory.read_checksums()?;
        for name in [
            SessionDirectory::EVENTS_FILE,
            SessionDirectory::HEADER_FILE,
            SessionDirectory::SUMMARY_FILE,
        ] {
            if !checksums.contains_key(name) {
                self.errors.push(format!(
                    "{} no longer lists {name}",
                    SessionDirectory::CHECKSUMS_FILE
                ));
            }
        }
        for (name, expected) in checksums {
            match directory.compute_checksum(&name) {
                Ok(actual) if actual == expected => {}
                Ok(_) => self
                    .errors
                    .push(format!("{name} has changed since the session closed")),
                Err(error) => self.errors.push(format!("{error:#}")),
            }
        }
        Ok(())
    }
}

impl fmt::Display for VerificationResult {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_valid {
            let replay_status = match self.replayed_row_count {
                Some(row_count) => format!("{row_count} rows replay exactly"),
                None => "not replayed, as this engine did not run it".into(),
            };
            let checksum_status = if self.is_sealed {
                "checksums match"
            } else {
                "not closed yet"
            };
            return writeln!(
                f,
                "{}: ok; {replay_status}; {checksum_status}",
                self.session_directory
            );
        }
        writeln!(f, "{}: FAILED", self.session_directory)?;
        if let Some(difference) = &self.first_difference {
            let file_name = SessionDirectory::EVENTS_FILE;
            writeln!(
                f,
                "  {file_name}:{} is the first row that differs",
                difference.line_number
            )?;
            writeln!(f, "    logged:   {}", format_line(&difference.logged))?;
            writeln!(f, "    replayed: {}", format_line(&difference.replayed))?;
        }
        for error in &self.errors {
            writeln!(f, "  {error}")?;
        }
        Ok(())
    }
}

fn format_line(line: &str) -> &str {
    if line.is_empty() { "(nothing)" } else { line }
}
