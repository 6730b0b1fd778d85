//! Reads the sessions and records under one directory, and tells whether they have changed since.

use crate::history::OpenSession;
use crate::layout::{IMPORTED_RECORDS_FILE_NAME, RECORDS_FILE_NAME};
use crate::records::{self, RecordFile};
use crate::search::{MAX_DEPTH, is_session, list_subdirectories};
use crate::{Event, LoadError, Session};
use operant_formats::platform::{FileVersion, VersionReader};
use operant_session::log::{SessionDirectory, SubjectId};
use operant_session::measures::MeasureCache;
use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The versions of a session's header and summary.
type SessionVersions = [Option<FileVersion>; 2];

/// Everything under one entry of a data directory.
#[derive(Default)]
pub(super) struct DirectoryScan {
    pub path: PathBuf,
    pub sessions: Vec<Session>,
    session_versions: Vec<SessionVersions>,
    /// The subjects in the headers of `sessions` and `open_sessions`.
    pub subjects: BTreeSet<SubjectId>,
    pub open_sessions: Vec<OpenSession>,
    pub record_directories: Vec<RecordDirectory>,
    pub errors: Vec<LoadError>,
    /// The paths whose versions change when a session is added, removed or sealed, or a record is.
    watched: Vec<(PathBuf, Option<FileVersion>)>,
    /// The number of subdirectories of `path`.
    child_count: usize,
}

/// A directory that has a file of records.
pub(super) struct RecordDirectory {
    pub path: PathBuf,
    pub file: RecordFile,
    /// The subjects to whom these records give a session.
    pub correction_targets: BTreeSet<SubjectId>,
}

impl DirectoryScan {
    /// Reads `path`, taking from `previous` each session whose files have not changed.
    pub(super) fn read(
        path: &Path,
        previous: Option<&Self>,
        measure_cache: &Arc<MeasureCache>,
    ) -> Self {
        let mut scanner = Scanner {
            scan: Self {
                path: path.into(),
                ..Self::default()
            },
            cached_sessions: HashMap::new(),
            measure_cache,
        };
        if let Some(previous) = previous {
            for (session, versions) in previous.sessions.iter().zip(&previous.session_versions) {
                scanner
                    .cached_sessions
                    .insert(session.directory.0.as_os_str(), (session, versions));
            }
        }
        let parent = path.parent().unwrap_or(path);
        scanner.visit_path(path.into(), &VersionReader::open(parent), MAX_DEPTH - 1);
        scanner.scan
    }

    /// Returns whether no session or record has been added, removed or sealed since the scan.
    pub(super) fn is_listing_current(&self) -> bool {
        // What could not be read may be readable without any change to its version.
        let has_errors = !self.errors.is_empty()
            || self
                .record_directories
                .iter()
                .any(|directory| !directory.file.errors.is_empty());
        !has_errors
            && self
                .watched
                .iter()
                .all(|(path, version)| FileVersion::read(path) == *version)
    }

    /// Returns whether the files of every session are as they were read.
    pub(super) fn are_sessions_current(&self) -> bool {
        // A directory's version misses a change in the same tick of the file system's clock.
        if self.child_count > 0
            && !list_subdirectories(&self.path)
                .is_ok_and(|children| children.len() == self.child_count)
        {
            return false;
        }
        let reader = VersionReader::open(&self.path);
        let prefix_length = self.path.as_os_str().len();
        self.sessions
            .iter()
            .zip(&self.session_versions)
            .all(|(session, versions)| {
                let path = &session.directory.0;
                let name = path.file_name().unwrap_or_default();
                if path.as_os_str().len() == prefix_length + 1 + name.len() {
                    read_versions(&reader, name) == *versions
                } else {
                    [
                        SessionDirectory::HEADER_FILE,
                        SessionDirectory::SUMMARY_FILE,
                    ]
                    .map(|file| FileVersion::read(&path.join(file)))
                        == *versions
                }
            })
    }
}

fn read_versions(parent: &VersionReader, name: &OsStr) -> SessionVersions {
    [
        SessionDirectory::HEADER_FILE,
        SessionDirectory::SUMMARY_FILE,
    ]
    .map(|file| parent.read(name, file))
}

struct Scanner<'a> {
    scan: DirectoryScan,
    cached_sessions: HashMap<&'a OsStr, (&'a Session, &'a SessionVersions)>,
    measure_cache: &'a Arc<MeasureCache>,
}

impl Scanner<'_> {
    /// Records the version of `path`, which must come before anything is read from it.
    fn watch_path(&mut self, path: PathBuf) -> Option<FileVersion> {
        let version = FileVersion::read(&path);
        self.scan.watched.push((path, version));
        version
    }

    fn visit_path(&mut self, path: PathBuf, parent: &VersionReader, remaining_depth: usize) {
        let versions = match path.file_name() {
            Some(name) => read_versions(parent, name),
            None => SessionVersions::default(),
        };
        if let Some(&(session, cached_versions)) = self.cached_sessions.get(path.as_os_str())
            && *cached_versions == versions
            && versions[0].is_some()
        {
            self.add_session(session.clone(), versions);
        } else if versions[0].is_some() || is_session(&path) {
            self.read_session(SessionDirectory(path), versions);
        } else if remaining_depth > 0 {
            self.read_directory(&path, remaining_depth);
        }
    }

    fn read_directory(&mut self, path: &Path, remaining_depth: usize) {
        self.watch_path(path.into());
        let record_versions = [RECORDS_FILE_NAME, IMPORTED_RECORDS_FILE_NAME]
            .map(|name| self.watch_path(path.join(name)));
        if record_versions.iter().any(Option::is_some) {
            self.scan
                .record_directories
                .push(RecordDirectory::read(path));
        }
        match list_subdirectories(path) {
            Ok(children) => {
                if path == self.scan.path {
                    self.scan.child_count = children.len();
                }
                let reader = VersionReader::open(path);
                for child in children {
                    self.visit_path(child, &reader, remaining_depth - 1);
                }
            }
            Err(error) => self.scan.errors.push(LoadError::new(path, &error)),
        }
    }

    fn read_session(&mut self, session_directory: SessionDirectory, versions: SessionVersions) {
        let header = match session_directory.read_header() {
            Ok(header) => header,
            Err(error) => {
                return self
                    .scan
                    .errors
                    .push(LoadError::new(&session_directory.0, &error));
            }
        };
        if !session_directory.is_sealed()
            && self
                .watch_path(session_directory.file_path(SessionDirectory::CHECKSUMS_FILE))
                .is_none()
        {
            self.scan.subjects.insert(header.subject.clone());
            self.scan.open_sessions.push(OpenSession {
                directory: session_directory,
                header: Arc::new(header),
            });
            return;
        }
        let path = session_directory.0.clone();
        match Session::from_header(session_directory, header, self.measure_cache.clone()) {
            Ok(session) => self.add_session(session, versions),
            Err(error) => self.scan.errors.push(LoadError::new(&path, &error)),
        }
    }

    fn add_session(&mut self, session: Session, versions: SessionVersions) {
        if !self.scan.subjects.contains(&session.header.subject) {
            self.scan.subjects.insert(session.header.subject.clone());
        }
        self.scan.sessions.push(session);
        self.scan.session_versions.push(versions);
    }
}

impl RecordDirectory {
    fn read(path: &Path) -> Self {
        let file = records::read_directory(path);
        let mut correction_targets = BTreeSet::new();
        for record in &file.records {
            if let Event::Correct { subject, .. } = &record.event {
                correction_targets.insert(subject.clone());
            }
        }
        Self {
            path: path.into(),
            file,
            correction_targets,
        }
    }
}
