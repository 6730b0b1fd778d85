//! Adds another data directory's sessions and records to this one: another rack's, or a backup.
//!
//! It only adds, and adds nothing twice, so it can be run again after any failure. Records are added
//! before sessions, so that no session is ever present without its exclusion.

use crate::commands::MAX_PLAUSIBLE_WEIGHT_CHANGE_FRACTION;
use crate::layout::{IMPORTED_RECORDS_FILE_NAME, RECORDS_FILE_NAME};
use crate::records::{self, append_json_lines, released};
use crate::{
    BACKUP_MARKER_FILE_NAME, History, LabPaths, LabSnapshot, LabStore, LoadError, Record,
    SessionVerificationScope, StudySet, Weighing, list_visible_entries, search_sessions,
};
use anyhow::{Context, Result, ensure};
use itertools::Itertools;
use operant_formats::durable::{Durability, create_directory, write_atomically};
use operant_formats::platform::{create_temp_builder, sync};
use operant_session::log::{SessionDirectory, SubjectId};
use serde::{Deserialize, Serialize};
use std::collections::{BTreeSet, HashSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};

/// The accumulated results of merging other data directories into a lab.
#[derive(Debug, Default, Serialize)]
pub struct MergeReport {
    /// The number of sessions that were copied.
    pub sessions: usize,
    /// The number of sessions that were skipped because the lab already had them.
    pub already_there: usize,
    /// The number of records that were appended.
    pub records: usize,
    /// What was left behind, and why.
    pub errors: Vec<String>,
}

/// A merge that has begun and not finished. Its subjects' histories may be partial.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct UnfinishedImport {
    pub source: PathBuf,
    pub subjects: BTreeSet<SubjectId>,
}

impl UnfinishedImport {
    pub(crate) fn read(lab: &LabPaths) -> Option<Self> {
        serde_json::from_slice(&fs::read(lab.unfinished_import_path()).ok()?).ok()
    }
}

/// The evidence that one name stands for two animals.
enum SubjectIdentityConflict {
    Studies {
        ours: BTreeSet<String>,
        theirs: BTreeSet<String>,
    },
    Weights {
        ours: Weighing,
        theirs: Weighing,
    },
}

impl LabStore {
    /// Copies the sessions and records that this lab lacks from `source`, counting them in `report`.
    ///
    /// A subject that seems to be another animal is left out, unless it is among `same_animals`.
    /// What is left out is listed in `report.errors`. Fails if `source` is unreadable or has no
    /// session, or if a record cannot be written.
    pub fn merge_data(
        &self,
        source: &Path,
        same_animals: &[SubjectId],
        report: &mut MergeReport,
    ) -> Result<()> {
        let lab = self.lab();
        list_visible_entries(source)?;
        let search = search_sessions(source);
        ensure!(
            !search.sessions.is_empty(),
            "there is no session in {}",
            source.display()
        );
        let _lock = self.lock_import()?;

        let their_store = LabStore::new(LabPaths::from_data_directory(source));
        let theirs =
            their_store.read_snapshot_with(StudySet::default(), SessionVerificationScope::All);
        let ours = self.read_snapshot_with(StudySet::default(), SessionVerificationScope::All);
        let mut errors = search.errors.iter().map(ToString::to_string).collect_vec();
        let mut refused = HashSet::new();
        for (subject, history) in &theirs.histories {
            if let Some(conflict) = find_conflict(subject, history, &ours)
                && !same_animals.contains(subject)
            {
                errors.push(conflict.describe(subject));
                refused.insert(subject);
            }
        }

        let subjects = theirs
            .histories
            .keys()
            .filter(|subject| !refused.contains(subject))
            .cloned()
            .collect();
        let marker = UnfinishedImport {
            source: std::path::absolute(source)?,
            subjects,
        };
        let earlier_marker =
            UnfinishedImport::read(lab).filter(|earlier| earlier.source != marker.source);
        write_unfinished_import_marker(lab, &marker)?;
        for (subject, directory) in their_store.list_record_directories() {
            if !refused.contains(&subject) {
                report.records += self.copy_records(&directory, &subject, &mut errors)?;
            }
        }

        let mut known: HashSet<_> = search_sessions(&lab.data)
            .sessions
            .iter()
            .filter_map(compute_header_checksum)
            .collect();
        for session in &search.sessions {
            let identity = compute_header_checksum(session);
            if identity
                .as_ref()
                .is_some_and(|identity| known.contains(identity))
            {
                report.already_there += 1;
            } else if session
                .read_header()
                .is_ok_and(|header| refused.contains(&header.subject))
            {
                continue;
            } else if let Err(error) = copy_session(lab, session) {
                errors.push(LoadError::new(&session.0, &error).to_string());
            } else {
                known.extend(identity);
                report.sessions += 1;
            }
        }

        match earlier_marker {
            Some(earlier) => write_unfinished_import_marker(lab, &earlier)?,
            None => fs::remove_file(lab.unfinished_import_path())?,
        }
        if errors.is_empty() && source.join(BACKUP_MARKER_FILE_NAME).exists() {
            fs::remove_file(lab.backup_divergence_path()).ok();
        }
        report.errors.extend(errors);
        Ok(())
    }

    /// Waits until no other import into this lab is running.
    fn lock_import(&self) -> Result<File> {
        let lab = self.lab();
        let open = || -> std::io::Result<File> {
            create_directory(&lab.data)?;
            let file = File::create(lab.private_file_path("import.lock"))?;
            file.lock()?;
            Ok(file)
        };
        open().with_context(|| format!("cannot write {}", lab.data.display()))
    }

    /// Appends to the imported records of `subject` each record in `directory` that it lacks.
    ///
    /// Lines are copied as they are stored. Returns how many were added.
    fn copy_records(
        &self,
        directory: &Path,
        subject: &SubjectId,
        errors: &mut Vec<String>,
    ) -> Result<usize> {
        let _lock = self.lock_records()?;
        let home = self.lab().subject_directory(subject);
        let mut known = records::read_directory(&home)
            .records
            .into_iter()
            .into_group_map_by(|record| record.at);
        let mut new_lines = Vec::new();
        for path in [RECORDS_FILE_NAME, IMPORTED_RECORDS_FILE_NAME].map(|name| directory.join(name))
        {
            for line in records::read_json_lines::<serde_json::Value>(&path)? {
                let parsed = line.and_then(|line| {
                    Ok((released::upgrade_record(Record::deserialize(&line)?), line))
                });
                match parsed {
                    Ok((record, line)) => {
                        let simultaneous = known.entry(record.at).or_default();
                        if !simultaneous.contains(&record) {
                            simultaneous.push(record);
                            new_lines.push(line);
                        }
                    }
                    Err(error) => errors.push(LoadError::new(&path, &error).to_string()),
                }
            }
        }
        if !new_lines.is_empty() {
            append_json_lines(&home.join(IMPORTED_RECORDS_FILE_NAME), &new_lines)?;
        }
        Ok(new_lines.len())
    }
}

fn write_unfinished_import_marker(lab: &LabPaths, marker: &UnfinishedImport) -> Result<()> {
    write_atomically(
        &lab.unfinished_import_path(),
        &serde_json::to_vec(marker)?,
        0o644,
        Durability::Synced,
    )
}

/// Returns the checksum of a session's header, which identifies it wherever it is.
fn compute_header_checksum(session: &SessionDirectory) -> Option<String> {
    session.compute_checksum(SessionDirectory::HEADER_FILE).ok()
}

/// Returns why `subject`, whose history in the source is `theirs`, may be another animal here.
fn find_conflict(
    subject: &SubjectId,
    theirs: &History,
    lab: &LabSnapshot,
) -> Option<SubjectIdentityConflict> {
    let ours = lab.get_history(subject);
    // A history that shares a session or a record with ours is a copy of it.
    let our_starts: HashSet<_> = ours
        .sessions
        .iter()
        .map(|session| (session.header.started_at, session.header.seed))
        .collect();
    if theirs
        .sessions
        .iter()
        .any(|session| our_starts.contains(&(session.header.started_at, session.header.seed)))
        || theirs
            .records
            .iter()
            .any(|record| ours.records.contains(record))
    {
        return None;
    }

    let our_weights = ours.view().list_weights();
    let their_weights = theirs.view().list_weights();
    let pairs = our_weights.iter().cartesian_product(&their_weights);
    if let Some((&ours, &theirs)) =
        pairs.min_by_key(|(ours, theirs)| (ours.date - theirs.date).abs())
        && (theirs.grams / ours.grams - 1.0).abs() > MAX_PLAUSIBLE_WEIGHT_CHANGE_FRACTION
    {
        return Some(SubjectIdentityConflict::Weights { ours, theirs });
    }
    let our_studies = list_studies(ours);
    let their_studies = list_studies(theirs);
    if !our_studies.is_empty()
        && !their_studies.is_empty()
        && our_studies.is_disjoint(&their_studies)
    {
        return Some(SubjectIdentityConflict::Studies {
            ours: our_studies,
            theirs: their_studies,
        });
    }
    None
}

fn list_studies(history: &History) -> BTreeSet<String> {
    history
        .sessions
        .iter()
        .filter_map(|session| session.study())
        .cloned()
        .collect()
}

impl SubjectIdentityConflict {
    fn describe(&self, subject: &SubjectId) -> String {
        let evidence = match self {
            Self::Studies { ours, theirs } => {
                format!(
                    "it is in {} there, and in {} here",
                    theirs.iter().join(" and "),
                    ours.iter().join(" and ")
                )
            }
            Self::Weights { ours, theirs } => format!(
                "it weighed {} g on {} there, and {} g on {} here",
                theirs.grams, theirs.date, ours.grams, ours.date
            ),
        };
        format!(
            "{subject} was not imported, as it may be another animal: {evidence}. Keep it in a data folder of its own; \
             or, if it is the same, add --same-animal {}",
            shell_words::quote(subject)
        )
    }
}

/// Copies `session` under a hidden name first, so that a partial copy is never taken for a session.
fn copy_session(lab: &LabPaths, session: &SessionDirectory) -> Result<()> {
    ensure!(session.is_sealed(), "it has not closed");
    let header = session.read_header()?;
    let checksums = session.read_checksums()?;
    let home = lab.subject_directory(&header.subject);
    let destination = home.join(session.original_name(&header));
    ensure!(
        !destination.exists(),
        "{} is another session of the same second",
        destination.display()
    );

    create_directory(&home).with_context(|| format!("cannot make {}", home.display()))?;
    let staging = create_temp_builder(0o777).prefix(".").tempdir_in(&home)?;
    let copy = SessionDirectory(staging.path().into());
    for name in checksums
        .keys()
        .map(String::as_str)
        .chain([SessionDirectory::CHECKSUMS_FILE])
    {
        fs::copy(session.file_path(name), copy.file_path(name))
            .with_context(|| format!("cannot copy {name}"))?;
        sync(&copy.file_path(name))?;
        if let Some(expected) = checksums.get(name) {
            ensure!(
                copy.compute_checksum(name)? == *expected,
                "{name} does not match its checksum"
            );
        }
    }
    sync(&copy.0)?;
    fs::rename(staging.keep(), &destination)?;
    Ok(sync(&home)?)
}
