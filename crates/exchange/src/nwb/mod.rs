//! Exports each session as a Neurodata Without Borders (NWB) file.
//!
//! This module writes the metadata, `tables` converts the log, and `hdf5` encodes both. A file
//! appears under its final name only when it is complete.

mod hdf5;
mod tables;

use anyhow::{Context, Result};
use chrono::{DateTime, FixedOffset, NaiveTime, SecondsFormat};
use hdf5::{NeurodataType, create_typed_group, write_string};
use itertools::Itertools;
use operant_formats::document::SourceFile;
use operant_formats::durable::{Durability, write_atomically_with};
use operant_lab::attributes::{AnimalMetadata, Attributes, BORN, SEX, SPECIES, STRAIN};
use operant_lab::study::Study;
use operant_lab::{Session, StudySet, encode_directory_name};
use operant_session::log::{SessionDirectory, SessionOrigin, SubjectId, current_local_time};
use rayon::prelude::*;
use rust_hdf5::{H5File, H5Group};
use std::{collections::BTreeSet, path::Path};
use tables::SessionTables;

const NWB_VERSION: &str = "2.11.0";
/// The permissions of an exported file, before the umask is applied.
const FILE_MODE: u32 = 0o666;

/// Writes a file for each of `sessions` in `output_directory`.
///
/// `defaults` supplies a species, sex or birth date that a subject's attributes lack. Returns the
/// subjects that still lack one.
pub fn export_sessions(
    sessions: &[Session],
    studies: &StudySet,
    defaults: &AnimalMetadata,
    output_directory: &Path,
) -> Result<BTreeSet<SubjectId>> {
    sessions.par_iter().try_for_each(|session| {
        let subject_name = encode_directory_name(&session.header.subject);
        let path = output_directory.join(format!("{subject_name}_{}.nwb", session.name()));
        let animal = create_animal(session, defaults);
        write_atomically_with(&path, FILE_MODE, Durability::Synced, |file| {
            write_nwb_file(session, find_study(session, studies), &animal, file.path())
                .with_context(|| format!("cannot export {}", session.directory))
        })
    })?;
    let mut incomplete_subjects = BTreeSet::new();
    for session in sessions {
        let animal = create_animal(session, defaults);
        if animal.species.is_none() || animal.sex.is_none() || animal.born.is_none() {
            incomplete_subjects.insert(session.header.subject.clone());
        }
    }
    Ok(incomplete_subjects)
}

/// Returns the study of `session` if it lists the subject, or else any other that does.
fn find_study<'s>(session: &Session, studies: &'s StudySet) -> Option<&'s Study> {
    let subject = &session.header.subject;
    let candidates = studies
        .valid
        .iter()
        .filter(|study| study.find_member(subject).is_some());
    candidates.max_by_key(|study| session.is_in_study(&study.name))
}

/// Returns the attributes for which the subject of `session` has a value.
fn list_known_attributes(session: &Session) -> Attributes {
    let mut attributes = Attributes::clone(&session.attributes);
    attributes.retain(|_, value| !value.is_empty());
    attributes
}

fn create_animal(session: &Session, defaults: &AnimalMetadata) -> AnimalMetadata {
    AnimalMetadata::from_attributes(&list_known_attributes(session)).with_fallback(defaults)
}

/// Creates the NWB file of `session` at `path`, without syncing it to the disk.
fn write_nwb_file(
    session: &Session,
    study: Option<&Study>,
    animal: &AnimalMetadata,
    path: &Path,
) -> Result<()> {
    let tables = SessionTables::build(session)?;
    let file = H5File::create(path)?;
    let root = file.root_group();
    for (name, value) in NeurodataType::FILE.create_attributes() {
        file.set_attr_string(name, &value)?;
    }
    file.set_attr_string("nwb_version", NWB_VERSION)?;
    write_identification(&root, session)?;
    create_required_groups(&root)?;

    let events = root.create_group("events")?;
    for table in &tables.events {
        table.write(&events, NeurodataType::EVENTS_TABLE)?;
    }
    let intervals = root.create_group("intervals")?;
    for table in &tables.intervals {
        table.write(&intervals, NeurodataType::TIME_INTERVALS)?;
    }

    let general = root.create_group("general")?;
    write_source_files(&general, session)?;
    write_session_metadata(&general, session)?;
    if let Some(study) = study {
        write_study_metadata(&general, study)?;
    }
    write_subject_metadata(&general, session, animal)?;
    file.close_no_sync()?;
    Ok(())
}

/// Writes the description, identifier and times that NWB requires at the root of a file.
fn write_identification(root: &H5Group, session: &Session) -> Result<()> {
    let header = &session.header;
    let mut description = format!("{} on {}", header.subject, header.protocol_name);
    if !header.origin.is_real_animal() {
        description += ", simulated";
    }
    let identifier = format!("{} {} {}", header.subject, session.name(), header.seed);
    let start_time = format_timestamp(session.zero_time());
    let creation_time = format_timestamp(current_local_time());
    write_string(root, "session_description", &description)?;
    write_string(root, "identifier", &identifier)?;
    write_string(root, "session_start_time", &start_time)?;
    write_string(root, "timestamps_reference_time", &start_time)?;
    root.write_vlen_strings_ascii("file_create_date", &[&creation_time])?;
    Ok(())
}

/// Creates the groups that NWB requires, and that an operant session leaves empty.
fn create_required_groups(root: &H5Group) -> Result<()> {
    for name in ["acquisition", "analysis", "processing"] {
        root.create_group(name)?;
    }
    let stimulus = root.create_group("stimulus")?;
    stimulus.create_group("presentation")?;
    stimulus.create_group("templates")?;
    Ok(())
}

fn format_timestamp(time: DateTime<FixedOffset>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Micros, false)
}

/// Writes the text of the protocol and the wiring of `session`, or of its import profile.
fn write_source_files(general: &H5Group, session: &Session) -> Result<()> {
    let datasets_and_files: &[_] = if session.header.origin == SessionOrigin::Import {
        &[("data_collection", SessionDirectory::IMPORT_PROFILE_FILE)]
    } else {
        &[
            ("protocol", SessionDirectory::PROTOCOL_FILE),
            ("data_collection", SessionDirectory::WIRING_FILE),
        ]
    };
    for &(dataset_name, file_name) in datasets_and_files {
        let source = SourceFile::read(&session.directory.file_path(file_name))?;
        write_string(general, dataset_name, &source.text)?;
    }
    Ok(())
}

fn write_session_metadata(general: &H5Group, session: &Session) -> Result<()> {
    let header = &session.header;
    let mut notes = format!("seed = {}\n", header.seed);
    for (name, parameter) in &header.params {
        notes += &format!("{name} = {}\n", parameter.value);
    }
    write_string(general, "notes", &notes)?;
    write_string(
        general,
        "experiment_description",
        &format_experiment_description(session),
    )?;
    write_string(general, "session_id", session.name())?;
    let keywords = ["behavior", "operant chamber", &header.protocol_name];
    general.write_vlen_strings("keywords", &keywords)?;
    let software = ["operant", env!("CARGO_PKG_VERSION")];
    general.write_vlen_strings_nd("was_generated_by", &software, &[1, 2])?;
    Ok(())
}

fn format_experiment_description(session: &Session) -> String {
    let mut description = format!("Protocol {}", session.header.protocol_name);
    for (label, value) in [
        ("study", session.study()),
        ("phase", session.phase()),
        ("treatment", session.treatment()),
        ("chamber", session.header.chamber.as_ref()),
    ] {
        if let Some(value) = value {
            description += &format!("; {label} {value}");
        }
    }
    description
}

fn write_study_metadata(general: &H5Group, study: &Study) -> Result<()> {
    if !study.experimenters.is_empty() {
        let names = study.experimenters.iter().map(String::as_str).collect_vec();
        general.write_vlen_strings("experimenter", &names)?;
    }
    if let Some(institution) = &study.institution {
        write_string(general, "institution", institution)?;
    }
    Ok(())
}

fn write_subject_metadata(
    general: &H5Group,
    session: &Session,
    animal: &AnimalMetadata,
) -> Result<()> {
    let header = &session.header;
    let attributes = list_known_attributes(session);
    let subject = create_typed_group(general, "subject", NeurodataType::SUBJECT)?;
    // An archive uses the identifier as the name of a directory.
    write_string(
        &subject,
        "subject_id",
        &header.subject.replace(['/', '\\'], "_"),
    )?;
    write_string(
        &subject,
        "description",
        &format_subject_description(session, &attributes),
    )?;
    if let Some(species) = &animal.species {
        write_string(&subject, "species", species)?;
    }
    if let Some(strain) = attributes.get(STRAIN) {
        write_string(&subject, "strain", strain)?;
    }
    if let Some(sex) = animal.sex {
        write_string(&subject, "sex", <&str>::from(sex))?;
    }
    if let Some(born) = animal.born
        && let Some(midnight) = born
            .and_time(NaiveTime::MIN)
            .and_local_timezone(header.started_at.timezone())
            .single()
    {
        write_string(&subject, "date_of_birth", &format_timestamp(midnight))?;
    }
    if let Some(grams) = header.layout.weight_g {
        write_string(&subject, "weight", &format!("{grams} g"))?;
    }
    Ok(())
}

/// Describes the subject by its name, its group, and the attributes that NWB has no field for.
fn format_subject_description(session: &Session, attributes: &Attributes) -> String {
    let mut description = format!("Subject {}", session.header.subject);
    if let Some(group) = &session.group {
        description += &format!(", in group {group}");
    }
    for (name, value) in attributes {
        if ![SPECIES, SEX, BORN, STRAIN].contains(&name.as_str()) {
            description += &format!("; {name}: {value}");
        }
    }
    description
}
