//! Separates the backups of subjects whose names differ only in case.
//!
//! A directory can have been copied under its plain name before the other subject existed. On a
//! case-insensitive drive, an earlier release can also have merged both into one directory.

use super::drive::{Drive, RECORD_FILE_MODE, read_file};
use super::inventory::list_record_files;
use super::layout::{Layout, decode_name, differ_only_in_case};
use super::monitor::Monitor;
use super::record_lines::{RecordValue, parse_records, remove_records};
use anyhow::{Context, Result};
use operant_formats::durable::create_directory;
use operant_lab::{LabPaths, search_sessions};
use std::collections::HashSet;
use std::fs;
use std::path::{Path, PathBuf};

/// Gives each colliding one of `backup_directories` its encoded name and only its own sessions.
///
/// This must precede copying, which would otherwise write `R1`'s files into a directory named `r1`.
pub(super) fn separate_case_colliding_directories(
    lab: &LabPaths,
    layout: &Layout,
    backup_directories: &[PathBuf],
    monitor: &Monitor,
) -> Result<()> {
    let mut colliding_directories = Vec::new();
    for directory in backup_directories {
        if layout.has_case_collision(directory) {
            let encoded_directory = layout.get_backup_directory(directory);
            rename_unless_taken(directory, &encoded_directory)?;
            colliding_directories.push(encoded_directory);
            monitor.record_progress();
        }
    }

    for directory in colliding_directories {
        let owner_name = decode_name(&directory);
        for session in search_sessions(&directory).sessions {
            if let Ok(header) = session.read_header()
                && differ_only_in_case(&header.subject, &owner_name)
            {
                let subject_directory = lab.subject_directory(&header.subject);
                let destination = layout.get_backup_directory(&subject_directory);
                rename_unless_taken(&session.0, &destination.join(session.name()))?;
            }
            monitor.record_progress();
        }
    }
    Ok(())
}

/// Renames `source` to `destination`, unless `destination` exists.
fn rename_unless_taken(source: &Path, destination: &Path) -> Result<()> {
    if destination.exists() {
        return Ok(());
    }
    if let Some(parent) = destination.parent() {
        create_directory(parent).with_context(|| format!("cannot create {}", parent.display()))?;
    }
    fs::rename(source, destination).with_context(|| {
        format!(
            "cannot rename {} to {}",
            source.display(),
            destination.display()
        )
    })
}

/// Removes from the backup of each of `data_directories` the records of a colliding subject.
///
/// Call it only after every record file has been copied, so that each removed record is in the
/// backup of the subject that it belongs to.
pub(super) fn remove_case_colliding_subject_records(
    drive: &Drive,
    layout: &Layout,
    data_directories: &[PathBuf],
) -> Result<()> {
    for directory in data_directories {
        if !layout.has_case_collision(directory) {
            continue;
        }
        let backup_directory = layout.get_backup_directory(directory);
        if !backup_directory.is_dir() {
            continue;
        }
        let foreign_records = read_case_colliding_subject_records(directory, data_directories)?;
        for path in list_record_files(&backup_directory)? {
            let contents = read_file(&path)?;
            if !parse_records(&contents).is_disjoint(&foreign_records) {
                let own_contents = remove_records(&contents, &foreign_records);
                drive.write_and_verify_file(&path, &own_contents, RECORD_FILE_MODE)?;
            }
        }
    }
    Ok(())
}

/// Returns the records that `directory` lacks and a colliding one of `data_directories` has.
fn read_case_colliding_subject_records(
    directory: &Path,
    data_directories: &[PathBuf],
) -> Result<HashSet<RecordValue>> {
    let name = decode_name(directory);
    let mut own_records = HashSet::new();
    let mut foreign_records = HashSet::new();
    for other_directory in data_directories {
        let other_name = decode_name(other_directory);
        if other_name == name {
            own_records.extend(read_records(other_directory)?);
        } else if differ_only_in_case(&other_name, &name) {
            foreign_records.extend(read_records(other_directory)?);
        }
    }
    foreign_records.retain(|record| !own_records.contains(record));
    Ok(foreign_records)
}

fn read_records(directory: &Path) -> Result<HashSet<RecordValue>> {
    let mut records = HashSet::new();
    for path in list_record_files(directory)? {
        records.extend(parse_records(&read_file(&path)?));
    }
    Ok(records)
}
