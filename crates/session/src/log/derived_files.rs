//! Reads the files that are derived from a session's log: its summary and its trial table.
//!
//! People open and save these files, so each is checked against the session's checksums before it
//! is used. One that does not match is rebuilt in memory from the log. Nothing here writes.

use super::{
    LogReader, ParameterChange, SessionDirectory, SessionHeader, SessionLayout, SessionSummary,
    SummaryBuilder,
};
use anyhow::{Context, Result, bail};
use operant_protocol::SettingSource;
use sha2::{Digest, Sha256};
use std::{fs, io};

/// The text of a session's checksum file, which is searched without being parsed.
struct ChecksumList(String);

impl ChecksumList {
    /// Returns whether the list gives the file `name` the checksum of `contents`.
    fn matches(&self, name: &str, contents: &[u8]) -> bool {
        let checksum = hex::encode(Sha256::digest(contents));
        let expected_entry = Some((checksum.as_str(), name));
        // An editor may have added a byte-order mark.
        let text = self.0.trim_start_matches('\u{feff}');
        text.lines()
            .any(|line| line.split_once("  ") == expected_entry)
    }
}

impl SessionDirectory {
    /// Returns the session's summary, or that of the log so far if the session is not sealed.
    ///
    /// Fails if the summary must be rebuilt, and the log is unreadable or fails its checksum.
    pub fn read_summary(&self, header: &SessionHeader) -> Result<SessionSummary> {
        let checksums = self.read_checksum_list()?;
        if let Some(checksums) = &checksums
            && let Some(bytes) = self.read_if_unchanged(Self::SUMMARY_FILE, checksums)
            && let Ok(summary) = serde_json::from_slice(&bytes)
        {
            return Ok(summary);
        }
        let builder =
            self.rebuild_from_log(Self::SUMMARY_FILE, &header.layout, checksums.as_ref())?;
        Ok(builder.build_summary())
    }

    /// Returns the session's trial table as CSV, which is empty if the protocol has no trials.
    ///
    /// `subject` and `session_name` label the rows of a table that must be rebuilt. Fails as
    /// [`Self::read_summary`] does.
    pub fn read_trial_table(
        &self,
        layout: &SessionLayout,
        subject: &str,
        session_name: &str,
    ) -> Result<Vec<u8>> {
        let checksums = self.read_checksum_list()?;
        if let Some(checksums) = &checksums
            && let Some(bytes) = self.read_if_unchanged(Self::TRIALS_FILE, checksums)
        {
            return Ok(bytes);
        }
        let builder = self.rebuild_from_log(Self::TRIALS_FILE, layout, checksums.as_ref())?;
        Ok(builder
            .build_trials_csv(subject, session_name)?
            .unwrap_or_default())
    }

    /// Returns the parameter changes that took effect, oldest first.
    ///
    /// Changes of parameters that are redacted in `header` are omitted. The log is read only if
    /// `summary` counts changes and has none as data. Fails as [`Self::read_summary`] does.
    pub fn read_applied_parameter_changes(
        &self,
        header: &SessionHeader,
        summary: &SessionSummary,
    ) -> Result<Vec<ParameterChange>> {
        if summary.parameter_change_count == 0 || summary.iter_parameter_changes().next().is_some()
        {
            return Ok(list_unredacted_applied_changes(header, summary));
        }
        let checksums = self.read_checksum_list()?;
        let builder = self.summarize_verified_log(&header.layout, checksums.as_ref())?;
        Ok(list_unredacted_applied_changes(
            header,
            &builder.build_summary(),
        ))
    }

    /// Returns the checksum list, or `None` if the session is not sealed.
    fn read_checksum_list(&self) -> Result<Option<ChecksumList>> {
        let path = self.file_path(Self::CHECKSUMS_FILE);
        match fs::read(&path) {
            Ok(bytes) => Ok(Some(ChecksumList(String::from_utf8_lossy_owned(bytes)))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(error).with_context(|| format!("cannot read {}", path.display())),
        }
    }

    /// Returns the contents of the file `name`, or `None` if it is unreadable or has changed.
    fn read_if_unchanged(&self, name: &str, checksums: &ChecksumList) -> Option<Vec<u8>> {
        let bytes = fs::read(self.file_path(name)).ok()?;
        if !checksums.matches(name, &bytes) {
            return None;
        }
        Some(bytes)
    }

    /// Summarises the log in place of the derived file `name`, which any error mentions.
    fn rebuild_from_log(
        &self,
        name: &str,
        layout: &SessionLayout,
        checksums: Option<&ChecksumList>,
    ) -> Result<SummaryBuilder> {
        let result = self.summarize_verified_log(layout, checksums);
        if checksums.is_none() {
            return result;
        }
        result.with_context(|| {
            let path = self.file_path(name);
            format!("{} is damaged, and cannot be rebuilt", path.display())
        })
    }

    /// Summarises the whole log, which must match `checksums` if the session has them.
    fn summarize_verified_log(
        &self,
        layout: &SessionLayout,
        checksums: Option<&ChecksumList>,
    ) -> Result<SummaryBuilder> {
        let Some(checksums) = checksums else {
            let (builder, read_result) = self.summarize_log(layout);
            read_result?;
            return Ok(builder);
        };
        let path = self.file_path(Self::EVENTS_FILE);
        let bytes = fs::read(&path).with_context(|| format!("cannot read {}", path.display()))?;
        if !checksums.matches(Self::EVENTS_FILE, &bytes) {
            bail!(
                "{} does not match its checksum in {}",
                path.display(),
                Self::CHECKSUMS_FILE
            );
        }
        let mut builder = SummaryBuilder::new(layout.clone());
        LogReader::new(bytes.as_slice(), path.display().to_string())?
            .for_each_row(|row| builder.add_row(row))?;
        Ok(builder)
    }
}

fn list_unredacted_applied_changes(
    header: &SessionHeader,
    summary: &SessionSummary,
) -> Vec<ParameterChange> {
    let mut changes = Vec::new();
    for change in summary.iter_parameter_changes() {
        let param = header.params.get(&change.name);
        let is_redacted = param.is_some_and(|param| param.source == SettingSource::Blinded);
        if change.is_applied && !is_redacted {
            changes.push(change.clone());
        }
    }
    changes
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::log::{LOG_HEADER_LINE, SubjectId, TrialColumnKind, current_local_time};
    use operant_formats::platform::set_mode;
    use operant_protocol::Param;
    use tempfile::TempDir;

    /// The rows of a session with one trial, one applied change, a note, and one unapplied change.
    const ROWS: &str = "\
        0,trial,begin,1,,0,\n\
        1,column,choice,1,,1,\n\
        1,trial,record,1,,1,\n\
        2,request,dose,,3,2,\n\
        2,mark,change,1,,2,1\n\
        3,note,,,ratio changed to 99,3,\n\
        4,request,delay,,5 s,4,\n\
        5,counter,intake,2,,5,\n\
        5,end,time,,,5,\n";

    struct SealedSession {
        directory: SessionDirectory,
        header: SessionHeader,
        summary: SessionSummary,
        _temporary_directory: TempDir,
    }

    impl SealedSession {
        fn create() -> Self {
            let temporary_directory = tempfile::tempdir().unwrap();
            let mut layout = SessionLayout::default();
            layout
                .trial_columns
                .insert("choice".into(), TrialColumnKind::Value);
            let header =
                SessionHeader::without_protocol(SubjectId::default(), current_local_time(), layout);
            let log = format!("{LOG_HEADER_LINE}{ROWS}");
            let files = [(SessionDirectory::EVENTS_FILE, log.as_bytes())];
            let directory =
                SessionDirectory::create(temporary_directory.path(), &header, &files).unwrap();
            let (builder, read_result) = directory.summarize_log(&header.layout);
            read_result.unwrap();
            let summary = builder.build_summary();
            directory.seal(&header, &builder, &summary).unwrap();
            Self {
                directory,
                header,
                summary,
                _temporary_directory: temporary_directory,
            }
        }

        fn read_file(&self, name: &str) -> String {
            fs::read_to_string(self.directory.file_path(name)).unwrap()
        }

        /// Replaces every `old` in the file `name` with `new`, and returns the new contents.
        fn edit_file(&self, name: &str, old: &str, new: &str) -> String {
            let original = self.read_file(name);
            assert!(original.contains(old), "{original}");
            let edited = original.replace(old, new);
            let path = self.directory.file_path(name);
            set_mode(&path, 0o644).unwrap();
            fs::write(path, &edited).unwrap();
            edited
        }

        fn read_trial_table(&self) -> Result<String> {
            let SessionHeader {
                layout, subject, ..
            } = &self.header;
            let bytes = self
                .directory
                .read_trial_table(layout, subject, &self.directory.name())?;
            Ok(String::from_utf8(bytes)?)
        }

        fn read_parameter_changes(&self) -> Vec<ParameterChange> {
            self.directory
                .read_applied_parameter_changes(&self.header, &self.summary)
                .unwrap()
        }
    }

    fn create_dose_change() -> ParameterChange {
        ParameterChange {
            name: "dose".into(),
            value: "3".into(),
            is_applied: true,
        }
    }

    #[test]
    fn unchanged_files_are_read_without_the_log() {
        let session = SealedSession::create();
        session.edit_file(SessionDirectory::EVENTS_FILE, "intake", "other");
        assert_eq!(
            session.directory.read_summary(&session.header).unwrap(),
            session.summary
        );
        assert_eq!(
            session.read_trial_table().unwrap(),
            session.read_file(SessionDirectory::TRIALS_FILE)
        );
    }

    #[test]
    fn an_edited_summary_is_rebuilt_in_memory() {
        let session = SealedSession::create();
        let edited = session.edit_file(
            SessionDirectory::SUMMARY_FILE,
            "\"pellets\": 0",
            "\"pellets\": 20",
        );
        assert_eq!(
            session.directory.read_summary(&session.header).unwrap(),
            session.summary
        );
        assert_eq!(session.read_file(SessionDirectory::SUMMARY_FILE), edited);
    }

    #[test]
    fn a_trial_table_saved_with_semicolons_is_rebuilt_in_memory() {
        let session = SealedSession::create();
        let original = session.read_file(SessionDirectory::TRIALS_FILE);
        let edited = session.edit_file(SessionDirectory::TRIALS_FILE, ",", ";");
        assert_eq!(session.read_trial_table().unwrap(), original);
        assert_eq!(session.read_file(SessionDirectory::TRIALS_FILE), edited);
    }

    #[test]
    fn nothing_is_rebuilt_from_an_edited_log() {
        let session = SealedSession::create();
        session.edit_file(SessionDirectory::EVENTS_FILE, "intake,2", "intake,20");
        session.edit_file(
            SessionDirectory::SUMMARY_FILE,
            "\"intake\": 2",
            "\"intake\": 20",
        );
        session.edit_file(SessionDirectory::TRIALS_FILE, ",", ";");
        assert!(session.directory.read_summary(&session.header).is_err());
        assert!(session.read_trial_table().is_err());
    }

    #[test]
    fn only_applied_requests_are_parameter_changes() {
        let session = SealedSession::create();
        assert_eq!(session.read_parameter_changes(), [create_dose_change()]);
        assert_eq!(
            session.summary.notes[2].text,
            "delay was NOT changed to 5 s"
        );
    }

    #[test]
    fn the_changes_of_a_summary_with_untyped_notes_come_from_the_log() {
        let mut session = SealedSession::create();
        for note in &mut session.summary.notes {
            note.change = None;
        }
        assert_eq!(session.read_parameter_changes(), [create_dose_change()]);
    }

    #[test]
    fn redacted_changes_are_not_recovered_from_the_log() {
        let mut session = SealedSession::create();
        let hidden_names = ["dose", "delay", "intake"].map(String::from);
        session.summary.redact(&hidden_names);
        let redacted_param = Param {
            value: "blind".into(),
            source: SettingSource::Blinded,
        };
        session.header.params.insert("dose".into(), redacted_param);
        assert!(session.summary.counters.is_empty());
        assert_eq!(session.summary.notes.len(), 1);
        assert_eq!(session.read_parameter_changes(), []);
    }
}
