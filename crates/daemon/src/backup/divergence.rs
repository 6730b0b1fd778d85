//! Finds what the backup has and the data directory lacks, as after old data has been restored.

use super::inventory::{Inventory, TopLevelDirectory};
use super::layout::{Layout, decode_name, fold_case};
use super::monitor::Monitor;
use operant_lab::{LabStore, decode_directory_name, records};
use operant_session::log::{SessionDirectory, SessionOrigin, SubjectId};
use std::collections::{BTreeMap, HashSet};
use std::path::Path;

/// The subjects that have lost data, each with whether any of it is from a real chamber.
///
/// This is the format of the file at `Lab::backup_divergence_path`.
pub(super) type MissingSubjects = BTreeMap<SubjectId, bool>;

/// Returns the subjects that have sessions or records in `backup` that are not in `data`.
///
/// A subject is omitted if its missing sessions are all simulations, or if it has been archived.
pub(super) fn find_subjects_with_lost_data(
    store: &LabStore,
    data: &Inventory,
    backup: &Inventory,
    layout: &Layout,
    monitor: &Monitor,
) -> MissingSubjects {
    let mut origins = find_subjects_with_lost_sessions(data, backup, layout, monitor);
    for subject in find_subjects_with_lost_records(data, backup, monitor) {
        origins.entry(subject).or_insert(SessionOrigin::Chamber);
    }

    let mut subjects = MissingSubjects::new();
    for (subject, origin) in origins {
        if origin != SessionOrigin::Simulation {
            subjects.insert(subject, origin.is_real_animal());
        }
    }
    remove_archived_subjects(store, &mut subjects);
    subjects
}

/// Removes each subject that has no data directory and is in no study, if the lab has studies.
fn remove_archived_subjects(store: &LabStore, subjects: &mut MissingSubjects) {
    if subjects.is_empty() {
        return;
    }
    let studies = store.read_studies();
    if studies.is_empty() {
        return;
    }
    let lab = store.lab();
    subjects.retain(|subject, _| {
        studies.may_list_subject(subject) || lab.subject_directory(subject).exists()
    });
}

/// Returns each subject that has sessions only in `backup`, with the most real of their origins.
fn find_subjects_with_lost_sessions(
    data: &Inventory,
    backup: &Inventory,
    layout: &Layout,
    monitor: &Monitor,
) -> BTreeMap<SubjectId, SessionOrigin> {
    let mut expected_paths = HashSet::new();
    for session in data.iter_sessions() {
        expected_paths.insert(layout.get_backup_path(&session.0));
    }
    let unmatched_copies: Vec<&SessionDirectory> = backup
        .iter_sessions()
        .filter(|copy| !expected_paths.contains(&copy.0))
        .collect();
    let mut origins = BTreeMap::new();
    if unmatched_copies.is_empty() {
        return origins;
    }

    // A session that has only been moved is recognised by its header's checksum.
    let mut known_checksums = HashSet::new();
    for session in data.iter_sessions() {
        known_checksums.extend(read_header_checksum(session));
        monitor.record_progress();
    }
    for copy in unmatched_copies {
        if let Some(checksum) = read_header_checksum(copy)
            && !known_checksums.contains(&checksum)
            && let Ok(header) = copy.read_header()
        {
            let origin = origins.entry(header.subject).or_insert(header.origin);
            if header.origin.is_real_animal() || *origin == SessionOrigin::Simulation {
                *origin = header.origin;
            }
        }
        monitor.record_progress();
    }
    origins
}

fn read_header_checksum(session: &SessionDirectory) -> Option<String> {
    let mut checksums = session.read_checksums().ok()?;
    checksums.swap_remove(SessionDirectory::HEADER_FILE)
}

/// Returns the subjects whose directory in `backup` has a record that `data` lacks.
fn find_subjects_with_lost_records(
    data: &Inventory,
    backup: &Inventory,
    monitor: &Monitor,
) -> Vec<SubjectId> {
    let mut data_directories: Vec<(&Path, HashSet<String>)> = Vec::new();
    for directory in &data.directories {
        data_directories.push((
            directory.path.as_path(),
            read_case_folded_subject_names(directory),
        ));
        monitor.record_progress();
    }

    let mut subjects = Vec::new();
    for directory in &backup.directories {
        let Some(subject) = decode_directory_name(&directory.path) else {
            continue;
        };
        let owner_keys = read_case_folded_subject_names(directory);
        let mut known_records = Vec::new();
        for (path, keys) in &data_directories {
            if !keys.is_disjoint(&owner_keys) {
                known_records.extend(records::read_directory(path).records);
            }
        }
        let copied_records = records::read_directory(&directory.path).records;
        if copied_records != known_records
            && copied_records
                .iter()
                .any(|record| !known_records.contains(record))
        {
            subjects.push(subject);
        }
        monitor.record_progress();
    }
    subjects
}

/// Returns the case-folded names of the subjects whose records `directory` can hold.
///
/// Case is ignored because a backup directory can be a merge of two subjects. The subject of the
/// first session is included because the directory can have been renamed.
fn read_case_folded_subject_names(directory: &TopLevelDirectory) -> HashSet<String> {
    let mut keys = HashSet::from([fold_case(&decode_name(&directory.path))]);
    if let Some(session) = directory.sessions.first()
        && let Ok(header) = session.read_header()
    {
        keys.insert(fold_case(&header.subject));
    }
    keys
}
