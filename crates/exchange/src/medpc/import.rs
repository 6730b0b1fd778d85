//! Imports each session of a data file into the lab, exactly once.
//!
//! Sessions are written to hidden staging directories, and are moved into the lab only when all are
//! on the disk. So neither an error late in a file nor a power cut leaves a partial import.

use super::data_file::DataFileReader;
use super::profile::Profile;
use super::session::{MedPcSession, parse_optional_field};
use super::session_index::{IndexedSession, SessionIndex};
use super::staging::{STAGING_DIRECTORY, SessionStager, StagingJob};
use super::subjects::{SubjectMapping, SubjectResolver};
use super::time_check::OmittedArrayValue;
use anyhow::{Context, Result};
use chrono::{Local, NaiveDateTime};
use itertools::Itertools;
use operant_analysis::fit_and_store_history;
use operant_formats::durable::sync_directories;
use operant_lab::{LabPaths, LabStore};
use operant_session::log::{
    SessionDirectory, SessionHeader, SessionOrigin, SessionSummary, StudyMetadata,
    current_local_time,
};
use operant_session::measures::MeasureCache;
use rayon::prelude::*;
use serde::Serialize;
use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

/// The directory, in a subject's directory, that keeps the sessions that imports have replaced.
const REPLACED_DIRECTORY: &str = ".replaced";
/// The number of values that are converted in parallel, which bounds an import's memory.
const BATCH_VALUE_LIMIT: usize = 400_000;
/// The name of the study or the protocol, if the data file gives none.
const DEFAULT_NAME: &str = "MED-PC";
const PERMISSION_REMEDY: &str = " (if it is the service's, copy the files and the profile into the \
    lab folder, and there run `sudo -u operant operant import` with the same options)";

/// What to do with a session that differs from an earlier import of it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ConflictPolicy {
    /// The file that contains the session is refused.
    Refuse,
    /// The session supersedes the earlier import, which is moved to a hidden directory.
    Replace,
}

/// The result of importing one session of a MED-PC data file.
#[derive(Debug, Default, Serialize)]
pub struct ImportedSession {
    /// The path of the data file that contains the session.
    #[serde(rename = "file")]
    pub source_path: PathBuf,
    /// The subject's name in the lab, or as written in the file if the session was skipped.
    pub subject: String,
    /// The local start time that the data file records.
    #[serde(rename = "started")]
    pub started_at: NaiveDateTime,
    /// The action that the import took for the session.
    pub outcome: ImportOutcome,
    /// The session's final directory; `None` if the session was skipped as another program's.
    #[serde(rename = "folder")]
    pub directory: Option<SessionDirectory>,
    /// The number of events that were decoded from the data file.
    #[serde(rename = "events")]
    pub event_count: usize,
    /// The number of occurrences of each code that the profile does not use.
    #[serde(rename = "unlisted_codes")]
    pub unlisted_code_counts: BTreeMap<u32, usize>,
    /// The values that were omitted from the log, each with its line number and the reason.
    #[serde(rename = "left_out")]
    pub omitted_values: Vec<OmittedArrayValue>,
    /// The session's totals; `None` if the session was skipped as another program's.
    pub summary: Option<SessionSummary>,
    #[serde(skip)]
    pub(super) staged_directory: Option<SessionDirectory>,
    #[serde(skip)]
    pub(super) replaced_directory: Option<SessionDirectory>,
}

/// The action that an import took for one session.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ImportOutcome {
    /// The session was new to the lab, and was added.
    Added,
    /// The session replaced an earlier import that had different events or a different profile.
    Replaced,
    /// The lab already has the session, so nothing was written.
    #[serde(rename = "already_there")]
    AlreadyExists,
    /// The session was skipped, because the profile does not list the program that ran it.
    #[default]
    #[serde(rename = "other_program")]
    SkippedUnlistedProgram,
}

/// An import of MED-PC data files, whose sessions are staged until [`Self::commit`] is called.
pub struct Importer<'a> {
    stager: SessionStager<'a>,
    subjects: SubjectResolver,
    index: SessionIndex<'a>,
    results: Vec<ImportedSession>,
    /// The lock that prevents two imports from both adding a session.
    _lock: File,
}

impl<'a> Importer<'a> {
    /// Creates an importer into `lab`, blocking until any other import releases its lock.
    ///
    /// Fails if the data directory cannot be written.
    pub fn new(
        profile: &'a Profile,
        lab: &'a LabPaths,
        mapping: SubjectMapping,
        conflict_policy: ConflictPolicy,
    ) -> Result<Self> {
        let lock = acquire_import_lock(lab).map_err(|error| {
            let remedy = match error.kind() {
                io::ErrorKind::PermissionDenied => PERMISSION_REMEDY,
                _ => "",
            };
            let message = format!("cannot write in {}{remedy}", lab.data.display());
            anyhow::Error::new(error).context(message)
        })?;
        Ok(Self {
            stager: SessionStager {
                profile,
                lab,
                conflict_policy,
                measure_cache: MeasureCache::default(),
            },
            subjects: SubjectResolver::new(mapping, lab.list_subjects()),
            index: SessionIndex::new(lab),
            results: Vec::new(),
            _lock: lock,
        })
    }

    /// Stages every session of the data file at `path`. On failure, none of them stays staged.
    pub fn stage_file(&mut self, path: &Path) -> Result<()> {
        let previous_count = self.results.len();
        let result = self.read_and_stage(path);
        if result.is_err() {
            for session in self.results.drain(previous_count..) {
                if let Some(directory) = session.staged_directory {
                    fs::remove_dir_all(&directory.0)?;
                }
            }
            self.index.remove_deleted_sessions();
        }
        result
    }

    /// Stages each batch of sessions in the file at `path` while the next batch is read.
    fn read_and_stage(&mut self, path: &Path) -> Result<()> {
        let mut reader = DataFileReader::open(path)?;
        let mut batch = reader.read_batch(BATCH_VALUE_LIMIT)?;
        while !batch.is_empty() {
            let (next_batch, staging_result) = rayon::join(
                || reader.read_batch(BATCH_VALUE_LIMIT),
                || self.stage_batch(path, batch),
            );
            staging_result?;
            batch = next_batch?;
        }
        Ok(())
    }

    fn stage_batch(&mut self, path: &Path, sessions: Vec<MedPcSession>) -> Result<()> {
        let mut jobs = Vec::new();
        for session in sessions {
            let header = self
                .build_header(path, &session)
                .map_err(|error| session.make_error(session.line_number, error))?;
            let mut duplicate = None;
            if let Some(header) = &header {
                // The index can find a duplicate only after that has been staged.
                if jobs
                    .iter()
                    .any(|job| has_same_subject_and_start(job, header))
                {
                    self.run_jobs(path, &std::mem::take(&mut jobs))?;
                }
                duplicate = self.index.find_duplicate(header)?;
            }
            jobs.push(StagingJob {
                session,
                header,
                duplicate,
            });
        }
        self.run_jobs(path, &jobs)
    }

    /// Returns the header of `session`, or `None` if the profile does not list its program.
    fn build_header(
        &mut self,
        path: &Path,
        session: &MedPcSession,
    ) -> Result<Option<SessionHeader>> {
        let profile = self.stager.profile;
        if !profile.accepts_program(&session.program) {
            return Ok(None);
        }
        let started_at = session
            .started_at
            .and_local_timezone(Local)
            .earliest()
            .context("this time zone has no such start time; set TZ")?;
        let subject = self.subjects.resolve_subject(session)?;
        Ok(Some(SessionHeader {
            origin: SessionOrigin::Import,
            chamber: parse_optional_field(&session.chamber),
            protocol_name: parse_optional_field(&session.program)
                .unwrap_or_else(|| DEFAULT_NAME.into()),
            protocol_file: path.display().to_string(),
            study: build_study_metadata(session),
            ..SessionHeader::without_protocol(
                subject,
                started_at.fixed_offset(),
                profile.layout.clone(),
            )
        }))
    }

    /// Runs `jobs` in parallel, and returns the first error.
    ///
    /// Every success is recorded even after an error, so that its directory can be removed.
    fn run_jobs(&mut self, path: &Path, jobs: &[StagingJob]) -> Result<()> {
        let results: Vec<_> = jobs
            .par_iter()
            .with_max_len(1)
            .map(|job| self.stager.stage_session(path, job))
            .collect();
        let mut first_error = None;
        for (job, result) in jobs.iter().zip(results) {
            match result {
                Ok(imported) => self.record_result(job, imported)?,
                Err(error) => first_error = first_error.or(Some(error)),
            }
        }
        match first_error {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    fn record_result(&mut self, job: &StagingJob, imported: ImportedSession) -> Result<()> {
        if let Some(header) = &job.header
            && let Some(directory) = &imported.directory
            && imported.staged_directory.is_some()
        {
            let staged = IndexedSession {
                chamber: header.chamber.clone(),
                directory: directory.clone(),
                staged_directory: imported.staged_directory.clone(),
            };
            self.index.insert_staged(header, staged)?;
        }
        self.results.push(imported);
        Ok(())
    }

    /// Moves the staged sessions into the lab, and returns the result for every session read.
    ///
    /// The sessions are on the disk when this returns, so the data files may then be deleted.
    pub fn commit(self) -> Result<Vec<ImportedSession>> {
        let subject_directories = self.index.list_subject_directories();
        let mut staged_paths = Vec::new();
        let mut final_paths = Vec::new();
        for session in &self.results {
            if let Some(staged) = &session.staged_directory
                && let Some(directory) = &session.directory
            {
                staged_paths.push(staged.0.as_path());
                final_paths.push(directory.0.as_path());
            }
        }
        sync_directories(&staged_paths)?;
        for session in &self.results {
            move_into_lab(session)?;
        }
        sync_directories(&final_paths)?;
        for directory in subject_directories {
            fs::remove_dir_all(directory.join(STAGING_DIRECTORY)).ok();
            // This succeeds only if the subject's directory is empty.
            fs::remove_dir(directory).ok();
        }
        Ok(self.results)
    }
}

fn acquire_import_lock(lab: &LabPaths) -> io::Result<File> {
    fs::create_dir_all(&lab.data)?;
    let file = File::create(lab.private_file_path("import.lock"))?;
    file.lock()?;
    Ok(file)
}

fn has_same_subject_and_start(job: &StagingJob, header: &SessionHeader) -> bool {
    let Some(job_header) = &job.header else {
        return false;
    };
    job_header.subject == header.subject && job_header.started_at == header.started_at
}

/// Returns the study and group that `session` names, or `None` if it names neither.
fn build_study_metadata(session: &MedPcSession) -> Option<StudyMetadata> {
    let experiment = parse_optional_field(&session.experiment);
    let group = parse_optional_field(&session.group);
    if experiment.is_none() && group.is_none() {
        return None;
    }
    Some(StudyMetadata {
        study: experiment.unwrap_or_else(|| DEFAULT_NAME.into()),
        group,
        phase: "imported".into(),
        ..StudyMetadata::default()
    })
}

/// Moves `session` to its final directory if it was staged, archiving the session that it replaces.
fn move_into_lab(session: &ImportedSession) -> Result<()> {
    let (Some(staged), Some(directory)) = (&session.staged_directory, &session.directory) else {
        return Ok(());
    };
    if let Some(replaced) = &session.replaced_directory {
        let timestamp = current_local_time().format("%F_%H%M%S%.3f").to_string();
        let archive_directory = directory
            .0
            .with_file_name(REPLACED_DIRECTORY)
            .join(timestamp);
        fs::create_dir_all(&archive_directory)?;
        fs::rename(&replaced.0, archive_directory.join(directory.name()))?;
    }
    fs::rename(&staged.0, &directory.0).with_context(|| format!("cannot make {directory}"))
}

/// Fits each subject's history once, and stores the result with the latest session added.
pub fn fit_imported_subjects(lab: &LabPaths, imported: &[ImportedSession]) -> Result<()> {
    let store = LabStore::new(lab.clone());
    let latest_sessions = imported
        .iter()
        .filter(|session| session.staged_directory.is_some())
        .into_grouping_map_by(|session| &session.subject)
        .max_by_key(|_, session| session.started_at);
    for session in latest_sessions.into_values() {
        if let Some(directory) = &session.directory {
            fit_and_store_history(&store, directory, &directory.read_header()?)?;
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_group_with_no_experiment_is_in_the_default_study() {
        let mut session = MedPcSession {
            experiment: "0".into(),
            ..MedPcSession::default()
        };
        assert!(build_study_metadata(&session).is_none());

        session.group = "saline".into();
        let metadata = build_study_metadata(&session).unwrap();
        assert_eq!(metadata.study, "MED-PC");
        assert_eq!(metadata.group.as_deref(), Some("saline"));
    }
}
