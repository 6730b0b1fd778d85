//! Assigns the contents of scanned directories to subjects.

use super::scan::{DirectoryScan, RecordDirectory};
use crate::history::{SubjectFiles, is_damaged_copy};
use crate::{LabPaths, LoadError, Session, StudySet, decode_directory_name};
use itertools::Itertools;
use operant_session::log::SubjectId;
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;
use std::sync::Arc;

/// The directories in which each subject has anything.
pub(super) struct Catalog<'d> {
    lab: &'d LabPaths,
    pub entries: BTreeMap<SubjectId, CatalogEntry<'d>>,
}

#[derive(Default)]
pub(super) struct CatalogEntry<'d> {
    /// The scans that have the subject's sessions or records, or that are named after it.
    pub scans: Vec<&'d Arc<DirectoryScan>>,
    pub record_directories: Vec<&'d RecordDirectory>,
    /// The subjects whose records give a session to this one.
    pub reassigning_subjects: BTreeSet<SubjectId>,
}

impl<'d> CatalogEntry<'d> {
    fn add_scan(&mut self, scan: &'d Arc<DirectoryScan>) {
        if !self.scans.iter().any(|known| Arc::ptr_eq(known, scan)) {
            self.scans.push(scan);
        }
    }
}

impl<'d> Catalog<'d> {
    pub(super) fn new(
        lab: &'d LabPaths,
        scans: &'d [Arc<DirectoryScan>],
        studies: &StudySet,
    ) -> Self {
        let mut catalog = Self {
            lab,
            entries: BTreeMap::new(),
        };
        for subject in studies.iter_subjects() {
            catalog.entries.entry(subject.clone()).or_default();
        }
        for scan in scans {
            for subject in &scan.subjects {
                catalog
                    .entries
                    .entry(subject.clone())
                    .or_default()
                    .add_scan(scan);
            }
        }
        for scan in scans {
            for directory in &scan.record_directories {
                catalog.add_record_directory(scan, directory);
            }
        }
        for scan in scans {
            if let Some(subject) = decode_directory_name(&scan.path)
                && let Some(entry) = catalog.entries.get_mut(&subject)
            {
                entry.add_scan(scan);
            }
        }
        catalog
    }

    fn add_record_directory(
        &mut self,
        scan: &'d Arc<DirectoryScan>,
        directory: &'d RecordDirectory,
    ) {
        let Some(owner) = self.find_owner(scan, directory) else {
            return;
        };
        for target in &directory.correction_targets {
            if *target != owner {
                self.entries
                    .entry(target.clone())
                    .or_default()
                    .reassigning_subjects
                    .insert(owner.clone());
            }
        }
        let is_home = directory.path == self.lab.subject_directory(&owner);
        let entry = self.entries.entry(owner).or_default();
        entry.add_scan(scan);
        let index = if is_home {
            0
        } else {
            entry.record_directories.len()
        };
        entry.record_directories.insert(index, directory);
    }

    /// Returns the subject that `directory` is named after, unless it is a renamed or copied one.
    ///
    /// It is if no subject has its name, and it has only one subject's sessions, from the first.
    fn find_owner(&self, scan: &DirectoryScan, directory: &RecordDirectory) -> Option<SubjectId> {
        let named = decode_directory_name(&directory.path);
        if named
            .as_ref()
            .is_some_and(|subject| self.entries.contains_key(subject))
        {
            return named;
        }
        let closed = scan
            .sessions
            .iter()
            .map(|session| (&session.directory, &session.header));
        let open = scan
            .open_sessions
            .iter()
            .map(|session| (&session.directory, &session.header));
        let headers = closed
            .chain(open)
            .filter(|(session_directory, _)| session_directory.0.starts_with(&directory.path))
            .map(|(_, header)| header)
            .collect_vec();
        let Ok(subject) = headers
            .iter()
            .map(|header| &header.subject)
            .all_equal_value()
        else {
            return named;
        };
        let first_here = headers.iter().map(|header| header.started_at).min();
        let has_earlier = self
            .iter_sessions(subject)
            .any(|session| Some(session.header.started_at) < first_here);
        if has_earlier {
            named
        } else {
            Some(subject.clone())
        }
    }

    fn iter_sessions(&self, subject: &SubjectId) -> impl Iterator<Item = &'d Session> {
        let sessions = self.entries[subject]
            .scans
            .iter()
            .flat_map(|scan| &scan.sessions);
        sessions.filter(move |session| session.header.subject == *subject)
    }

    /// Returns everything that has the name of `subject`, who must have an entry.
    pub(super) fn list_files(&self, subject: &SubjectId) -> SubjectFiles<'d> {
        let entry = &self.entries[subject];
        let mut files = SubjectFiles {
            sessions: self.iter_sessions(subject).collect(),
            record_files: entry
                .record_directories
                .iter()
                .map(|directory| &directory.file)
                .collect(),
            ..SubjectFiles::default()
        };
        for scan in &entry.scans {
            files.open_sessions.extend(
                scan.open_sessions
                    .iter()
                    .filter(|open| open.header.subject == *subject),
            );
            if self.is_directory_of(scan, subject) {
                files.load_errors.extend(&scan.errors);
            }
        }
        files
    }

    fn is_directory_of(&self, scan: &DirectoryScan, subject: &SubjectId) -> bool {
        decode_directory_name(&scan.path).as_ref() == Some(subject)
            || self.entries[subject]
                .record_directories
                .iter()
                .any(|directory| directory.path == scan.path)
    }

    /// Returns what cannot be read in directories that are no subject's own.
    pub(super) fn list_unowned_errors(&self, scans: &[Arc<DirectoryScan>]) -> Vec<LoadError> {
        let mut errors = Vec::new();
        for scan in scans {
            if scan.errors.is_empty()
                || self
                    .entries
                    .keys()
                    .any(|subject| self.is_directory_of(scan, subject))
            {
                continue;
            }
            let sessions = scans.iter().flat_map(|scan| &scan.sessions).collect_vec();
            errors.extend(
                scan.errors
                    .iter()
                    .filter(|error| !is_damaged_copy(error, &sessions))
                    .cloned(),
            );
        }
        errors
    }

    /// Returns the sessions that are in the directory of another subject.
    pub(super) fn list_misfiled_sessions(&self, scans: &[Arc<DirectoryScan>]) -> Vec<PathBuf> {
        let mut paths = Vec::new();
        for scan in scans {
            if let Some(owner) = decode_directory_name(&scan.path)
                && self.entries.contains_key(&owner)
                && scan.subjects.iter().any(|subject| *subject != owner)
            {
                let misfiled = scan
                    .sessions
                    .iter()
                    .filter(|session| session.header.subject != owner);
                paths.extend(misfiled.map(|session| session.directory.0.clone()));
            }
        }
        paths
    }
}
