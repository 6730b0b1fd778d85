//! The path of everything in a lab directory. No other module joins these names to a path.
//!
//! A command resolves one [`LabPaths`] and passes it down. Deriving it again from a session's path fails
//! when `data` is a link, and a subject is then judged without its study.

use crate::search::{is_session, list_subdirectories, search_sessions};
use anyhow::{Context, Result};
use chrono::NaiveDate;
use operant_formats::durable::create_directory;
use operant_formats::platform::{is_windows_device_name, join_entry};
use operant_session::log::{SessionDirectory, SessionHeader, SubjectId};
use percent_encoding::{percent_decode_str, percent_encode_byte};
use rayon::prelude::*;
use serde::{Deserialize, Serialize};
use std::path::{Path, PathBuf};
use std::{env, fs};

/// The rack file's name in a lab directory.
pub const RACK_FILE_NAME: &str = "rack.toml";
/// The default name of the data directory in a lab directory.
pub const DATA_DIRECTORY_NAME: &str = "data";
/// The name of the directory of study files in a lab directory.
pub const STUDIES_DIRECTORY_NAME: &str = "studies";
/// The name of the file that marks a backup directory. An empty mount point lacks it.
pub const BACKUP_MARKER_FILE_NAME: &str = "operant-second-copy";
/// The name of the file of a subject's own records.
pub(crate) const RECORDS_FILE_NAME: &str = "records.jsonl";
/// The name of the file of the records that were imported from another data directory.
pub(crate) const IMPORTED_RECORDS_FILE_NAME: &str = "joined.jsonl";
const LOGBOOK_FILE_NAME: &str = "chambers.jsonl";
const REPORTS_DIRECTORY_NAME: &str = "reports";
const BOX_CHECKS_DIRECTORY_NAME: &str = ".box-checks";
/// Directories in the data directory that hold no sessions, and that may be unreadable.
pub(crate) const NON_SESSION_DIRECTORY_NAMES: [&str; 2] = [REPORTS_DIRECTORY_NAME, "lost+found"];
/// The printable characters that a file system or a shell would misread in a directory name.
const UNSAFE_CHARACTERS: &str = r#"/\%:*?"<>|"#;

/// The paths of a lab's data, studies and rack file.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct LabPaths {
    /// The data directory, which has a subdirectory for each subject.
    pub data: PathBuf,
    /// The directory of study files, which may not exist.
    pub studies: PathBuf,
    /// The rack file, which may not exist.
    pub rack: PathBuf,
}

impl LabPaths {
    /// Returns the lab of the rack file at `rack`. Its data are in `data`, or else beside it.
    pub fn from_rack_file(rack: &Path, data: Option<PathBuf>) -> Result<Self> {
        let rack = std::path::absolute(rack)?;
        let data = data.unwrap_or_else(|| rack.with_file_name(DATA_DIRECTORY_NAME));
        Ok(Self {
            data: std::path::absolute(data)?,
            studies: rack.with_file_name(STUDIES_DIRECTORY_NAME),
            rack,
        })
    }

    /// Returns the lab whose data directory is `data`.
    pub fn from_data_directory(data: &Path) -> Self {
        let studies = find_studies_directory(data);
        Self {
            data: data.into(),
            rack: studies.with_file_name(RACK_FILE_NAME),
            studies,
        }
    }

    /// Returns whether `directory` has both a rack file and a data directory.
    pub fn is_lab_directory(directory: &Path) -> bool {
        directory.join(RACK_FILE_NAME).is_file() && directory.join(DATA_DIRECTORY_NAME).is_dir()
    }

    /// Returns the directory that has, or would have, the sessions and records of `subject`.
    pub fn subject_directory(&self, subject: &SubjectId) -> PathBuf {
        find_subject_directory(&self.data, subject)
    }

    /// Returns the path of the list of subjects of which the backup has more than the data.
    pub fn backup_divergence_path(&self) -> PathBuf {
        self.private_file_path("behind-its-copy.json")
    }

    /// Returns the path of the file that says why the backup is failing, while it is.
    pub fn backup_error_path(&self) -> PathBuf {
        self.private_file_path("second-copy-error")
    }

    /// Returns the path of the file that exists while an import of another rack is incomplete.
    pub(crate) fn unfinished_import_path(&self) -> PathBuf {
        self.private_file_path("unfinished-import.json")
    }

    /// Returns the path of the link to the session that last closed without `board`.
    pub fn session_awaiting_board_link_path(&self, board: &str) -> PathBuf {
        self.private_file_path(&format!("awaiting-{board}"))
    }

    /// Returns the path of a file of the program's own, such as a lock, which is not data.
    pub fn private_file_path(&self, name: &str) -> PathBuf {
        self.data.join(format!(".{name}"))
    }

    pub(crate) fn protocols_directory(&self) -> PathBuf {
        self.rack.with_file_name("protocols")
    }

    pub(crate) fn wirings_directory(&self) -> PathBuf {
        self.rack.with_file_name("wirings")
    }

    /// Returns the default output directory for report pages, inside the data directory.
    pub fn reports_directory(&self) -> PathBuf {
        self.data.join(REPORTS_DIRECTORY_NAME)
    }

    /// Returns the path of the file of each chamber's hoppers and box checks.
    pub fn logbook_path(&self) -> PathBuf {
        self.data.join(LOGBOOK_FILE_NAME)
    }

    /// Returns a lab that stores box checks as sessions, where no study, fit or export reads them.
    pub fn to_box_check_lab(&self) -> Self {
        Self {
            data: self.data.join(BOX_CHECKS_DIRECTORY_NAME),
            ..self.clone()
        }
    }

    /// Creates a session directory with `header` and `files` in the subject's directory.
    ///
    /// Each of `files` is a name and its contents. Fails if anything cannot be written.
    pub fn create_session(
        &self,
        header: &SessionHeader,
        files: &[(&str, &[u8])],
    ) -> Result<SessionDirectory> {
        SessionDirectory::create(&self.subject_directory(&header.subject), header, files)
    }

    /// Moves a session that never had its trigger to where no study, fit or export reads it.
    pub fn move_unstarted_session(
        &self,
        session: &SessionDirectory,
        header: &SessionHeader,
    ) -> Result<SessionDirectory> {
        let parent = self
            .private_file_path("unstarted")
            .join(encode_directory_name(&header.subject));
        let destination = parent.join(format!(
            "{}-{}",
            header.format_start_timestamp(),
            header.stream_token.0
        ));
        create_directory(&parent)?;
        fs::rename(&session.0, &destination).with_context(|| format!("cannot move {session}"))?;
        // This succeeds only if the directory is empty, as a mistyped subject's would be.
        fs::remove_dir(self.subject_directory(&header.subject)).ok();
        Ok(SessionDirectory(destination))
    }

    /// Returns each subject's sessions of its latest date, and then all older directories.
    ///
    /// An open session is nearly always among the first. The others are not opened, because that
    /// takes seconds on a cold disk.
    pub fn partition_latest_and_older_sessions(
        &self,
    ) -> Result<(Vec<SessionDirectory>, Vec<SessionDirectory>)> {
        let directories = list_subdirectories(&self.data)?;
        let (latest, older): (Vec<_>, Vec<_>) =
            directories.into_par_iter().map(partition_by_age).unzip();
        Ok((latest.concat(), older.concat()))
    }

    /// Returns every subject that has a directory.
    pub fn list_subjects(&self) -> Vec<SubjectId> {
        let directories = list_subdirectories(&self.data).unwrap_or_default();
        directories
            .iter()
            .filter_map(|directory| decode_directory_name(directory))
            .collect()
    }
}

/// Returns the `studies` directory beside `data`, or beside another path to the same directory.
fn find_studies_directory(data: &Path) -> PathBuf {
    let mut candidates = vec![data.to_owned()];
    // Only the shell remembers the links that led to the working directory.
    if let Some(working_directory) = env::var_os("PWD").map(PathBuf::from)
        && is_same_directory(&working_directory, Path::new("."))
    {
        candidates.push(working_directory.join(data));
    }
    candidates.push(DATA_DIRECTORY_NAME.into());

    for candidate in candidates {
        let studies = candidate.with_file_name(STUDIES_DIRECTORY_NAME);
        if candidate.file_name().is_some()
            && is_same_directory(&candidate, data)
            && studies.exists()
        {
            return studies;
        }
    }
    data.join("..").join(STUDIES_DIRECTORY_NAME)
}

fn is_same_directory(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => false,
    }
}

fn partition_by_age(directory: PathBuf) -> (Vec<SessionDirectory>, Vec<SessionDirectory>) {
    if is_session(&directory) {
        return (vec![SessionDirectory(directory)], Vec::new());
    }
    let children = list_subdirectories(&directory).unwrap_or_default();
    let latest_date = children
        .iter()
        .filter_map(|child| parse_directory_date(child))
        .max();
    let mut latest = Vec::new();
    let mut older = Vec::new();
    for child in children {
        let date = parse_directory_date(&child);
        if date.is_some() && date < latest_date {
            older.push(SessionDirectory(child));
        } else {
            latest.extend(search_sessions(&child).sessions);
        }
    }
    (latest, older)
}

/// Returns the date that the name of a session's directory begins with.
pub(crate) fn parse_directory_date(directory: &Path) -> Option<NaiveDate> {
    let name = directory.file_name()?.to_str()?;
    let (date, _) = NaiveDate::parse_and_remainder(name, "%F").ok()?;
    Some(date)
}

/// Returns whether the path of `session` is inside the directory of box checks.
pub fn is_box_check(session: &SessionDirectory) -> bool {
    session
        .0
        .ancestors()
        .nth(2)
        .is_some_and(|data| data.ends_with(BOX_CHECKS_DIRECTORY_NAME))
}

/// Returns a directory name that differs for each subject, and that no other file can have.
pub fn encode_directory_name(subject: &SubjectId) -> String {
    let name = encode_unsafe_characters(subject);
    if is_windows_device_name(&name) {
        // Every device name begins with an ASCII letter.
        return format!("{}{}", percent_encode_byte(name.as_bytes()[0]), &name[1..]);
    }
    name
}

/// Returns the subject that the last component of `directory` names, if it is a valid name.
pub fn decode_directory_name(directory: &Path) -> Option<SubjectId> {
    let name = directory.file_name()?.to_string_lossy();
    percent_decode_str(&name).decode_utf8_lossy().parse().ok()
}

/// Returns the path that the directory of `subject` has, or would have, in the directory `data`.
pub(crate) fn find_subject_directory(data: &Path, subject: &SubjectId) -> PathBuf {
    // Releases 0.1.0 and 0.2.0 did not encode the names that Windows reserves, such as `CON`.
    if is_windows_device_name(subject) {
        let directory = join_entry(data, encode_unsafe_characters(subject).as_ref());
        if directory.is_dir() {
            return directory;
        }
    }
    data.join(encode_directory_name(subject))
}

fn encode_unsafe_characters(subject: &SubjectId) -> String {
    let file_names = [
        LOGBOOK_FILE_NAME,
        RECORDS_FILE_NAME,
        SessionDirectory::HEADER_FILE,
        SessionDirectory::EVENTS_FILE,
        SessionDirectory::CHECKSUMS_FILE,
    ];
    let is_reserved = NON_SESSION_DIRECTORY_NAMES
        .iter()
        .chain(&file_names)
        .any(|name| name.eq_ignore_ascii_case(subject));
    let has_unsafe_start = is_reserved || subject.starts_with(['.', '-']);

    let mut encoded = String::new();
    for (index, character) in subject.char_indices() {
        // A drive that is formatted for Windows drops a final dot.
        let is_final_dot = character == '.' && index + 1 == subject.len();
        if index == 0 && has_unsafe_start || is_final_dot || UNSAFE_CHARACTERS.contains(character) {
            encoded.push_str(percent_encode_byte(character as u8));
        } else {
            encoded.push(character);
        }
    }
    encoded
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::find_sessions;

    #[test]
    fn every_subject_has_its_own_directory_name_that_windows_accepts() {
        let expected = [
            ("R1", "R1"),
            ("CON", "%43ON"),
            ("%43ON", "%2543ON"),
            ("nul.1", "%6Eul.1"),
            ("aux.", "aux%2E"),
            ("COM1", "%43OM1"),
            ("a:b", "a%3Ab"),
            ("R9.", "R9%2E"),
        ];
        for (subject, name) in expected {
            let subject = subject.parse().unwrap();
            assert_eq!(encode_directory_name(&subject), name);
            assert_eq!(decode_directory_name(Path::new(name)), Some(subject));
        }
    }

    #[test]
    fn a_stored_directory_that_has_a_device_name_stays_in_use() {
        let data = tempfile::tempdir().unwrap();
        let lab = LabPaths::from_data_directory(data.path());
        let subject = "CON".parse().unwrap();
        assert_eq!(lab.subject_directory(&subject), data.path().join("%43ON"));

        let stored_directory = join_entry(data.path(), "CON".as_ref());
        fs::create_dir(&stored_directory).unwrap();
        assert_eq!(lab.subject_directory(&subject), stored_directory);
    }

    #[test]
    fn a_copy_among_the_reports_is_no_session_but_a_subject_may_have_their_name() {
        let data = tempfile::tempdir().unwrap();
        let lab = LabPaths::from_data_directory(data.path());
        let session = lab
            .subject_directory(&"reports".parse().unwrap())
            .join("day");
        for directory in [&session, &lab.reports_directory().join("day")] {
            fs::create_dir_all(directory).unwrap();
            fs::write(directory.join(SessionDirectory::HEADER_FILE), "").unwrap();
        }
        assert_eq!(
            find_sessions(data.path()).unwrap(),
            [SessionDirectory(session)]
        );
    }
}
