//! Finds the session that an import would duplicate.
//!
//! Two sessions are the same if they have the same subject, box and second of starting. The index
//! covers the sessions in the lab and those that the import has staged.

use super::staging::STAGING_DIRECTORY;
use anyhow::Result;
use chrono::{NaiveDateTime, SubsecRound};
use operant_lab::{LabPaths, find_sessions};
use operant_session::log::{SessionDirectory, SessionHeader, SessionOrigin, SubjectId};
use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};

/// A session that the lab has, or will have when the import is committed.
#[derive(Clone)]
pub(super) struct IndexedSession {
    pub chamber: Option<String>,
    /// The session's final directory.
    pub directory: SessionDirectory,
    /// The session's directory until the commit; `None` if it is already in the lab.
    pub staged_directory: Option<SessionDirectory>,
}

type SessionsByStart = HashMap<NaiveDateTime, Vec<IndexedSession>>;

/// The sessions of each subject that an import has met, which are loaded on first use.
pub(super) struct SessionIndex<'a> {
    lab: &'a LabPaths,
    by_subject: HashMap<SubjectId, SessionsByStart>,
}

impl<'a> SessionIndex<'a> {
    pub(super) fn new(lab: &'a LabPaths) -> Self {
        Self {
            lab,
            by_subject: HashMap::new(),
        }
    }

    /// Returns the session that has the subject, box and start of `header`.
    pub(super) fn find_duplicate(
        &mut self,
        header: &SessionHeader,
    ) -> Result<Option<IndexedSession>> {
        let sessions = self.load_simultaneous_sessions(header)?;
        Ok(sessions
            .iter()
            .find(|session| session.chamber == header.chamber)
            .cloned())
    }

    /// Adds `staged`, whose header is `header`, and removes any session that it duplicates.
    pub(super) fn insert_staged(
        &mut self,
        header: &SessionHeader,
        staged: IndexedSession,
    ) -> Result<()> {
        let sessions = self.load_simultaneous_sessions(header)?;
        sessions.retain(|session| session.chamber != header.chamber);
        sessions.push(staged);
        Ok(())
    }

    /// Forgets the staged directories that were deleted, and the sessions that have no other.
    pub(super) fn remove_deleted_sessions(&mut self) {
        for sessions in self.by_subject.values_mut().flat_map(HashMap::values_mut) {
            for session in sessions.iter_mut() {
                session
                    .staged_directory
                    .take_if(|directory| !directory.0.exists());
            }
            sessions.retain(|session| {
                session.staged_directory.is_some() || session.directory.0.exists()
            });
        }
    }

    /// Returns the directories of the subjects that have been loaded, if they exist.
    pub(super) fn list_subject_directories(&self) -> Vec<PathBuf> {
        self.by_subject
            .keys()
            .map(|subject| self.lab.subject_directory(subject))
            .filter(|directory| directory.exists())
            .collect()
    }

    /// Returns the sessions, in any box, that have the subject and start of `header`.
    fn load_simultaneous_sessions(
        &mut self,
        header: &SessionHeader,
    ) -> Result<&mut Vec<IndexedSession>> {
        let subject = &header.subject;
        if !self.by_subject.contains_key(subject) {
            let sessions = recover_and_load_sessions(&self.lab.subject_directory(subject))?;
            self.by_subject.insert(subject.clone(), sessions);
        }
        let sessions = self.by_subject.entry(subject.clone()).or_default();
        Ok(sessions.entry(header.started_at.naive_local()).or_default())
    }
}

/// Returns the sessions in `subject_directory`, after cleaning up any interrupted import.
fn recover_and_load_sessions(subject_directory: &Path) -> Result<SessionsByStart> {
    fs::remove_dir_all(subject_directory.join(STAGING_DIRECTORY)).ok();
    let mut sessions = SessionsByStart::new();
    if !subject_directory.exists() {
        return Ok(sessions);
    }
    for directory in find_sessions(subject_directory)? {
        let header = directory.read_header()?;
        // An interrupted import by version 0.1.0 leaves a session unsealed, with a complete log.
        if header.origin == SessionOrigin::Import && !directory.is_sealed() {
            let (summary_builder, read_result) = directory.summarize_log(&header.layout);
            read_result?;
            directory.seal(&header, &summary_builder, &summary_builder.build_summary())?;
        }
        let start_second = header.started_at.naive_local().trunc_subsecs(0);
        sessions
            .entry(start_second)
            .or_default()
            .push(IndexedSession {
                chamber: header.chamber,
                directory,
                staged_directory: None,
            });
    }
    Ok(sessions)
}
