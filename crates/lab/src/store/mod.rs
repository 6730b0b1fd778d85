//! The owner of a lab's files and caches.
//!
//! Every read looks at the files again, and writes nothing. No lock is held while a file is read, so
//! a thread of low priority cannot delay a start.

mod catalog;
mod loading;
mod owners;
mod scan;
mod writing;

pub(crate) use loading::LoadedHistories;

use crate::enrolment::SettingsValidator;
use crate::layout::{IMPORTED_RECORDS_FILE_NAME, RECORDS_FILE_NAME};
use crate::search::list_subdirectories;
use crate::session::DefinitionResolver;
use crate::snapshot::{ChamberSetup, LabFileProblems};
use crate::study::StudyCache;
use crate::{History, LabPaths, LabSnapshot, Rack, StudySet, list_visible_entries};
use indexmap::IndexMap;
use loading::{CachedHistory, CachedScan};
use operant_formats::cache::Cache;
use operant_formats::platform::FileVersion;
use operant_protocol::ProtocolInterfaceCache;
use operant_session::log::SubjectId;
use operant_session::measures::MeasureCache;
use owners::OwnerIndex;
use std::collections::BTreeSet;
use std::collections::HashMap;
use std::ffi::OsString;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::AtomicU64;

/// A lab's files, and everything that has been read from them.
pub struct LabStore {
    lab: LabPaths,
    /// The rack that a daemon runs. Without one, the rack file is read for each snapshot.
    rack: Option<Arc<Rack>>,
    scans: Cache<OsString, CachedScan>,
    owners: Cache<OsString, Arc<OwnerIndex>>,
    histories: Cache<SubjectId, Arc<CachedHistory>>,
    /// The number of loads so far, which orders the directories by when they were last verified.
    load_count: AtomicU64,
    studies: StudyCache,
    interface_cache: Arc<ProtocolInterfaceCache>,
    measure_cache: Arc<MeasureCache>,
    settings_validator: Arc<SettingsValidator>,
}

/// Which closed sessions are checked for edits and damage since the store last read them.
///
/// A new record, and a session that has been added, moved or removed, is always seen.
#[derive(Clone, Copy, Debug)]
pub enum SessionVerificationScope<'s> {
    /// Every session is checked.
    All,
    /// Those of this subject are checked, and those of any that it is yoked with.
    Subject(&'s SubjectId),
    /// About 1,000 are checked, beginning with those that have waited the longest.
    InRotation,
}

impl LabStore {
    /// Returns a store for `lab` that has read nothing yet.
    pub fn new(lab: LabPaths) -> Self {
        Self {
            lab,
            rack: None,
            scans: Cache::new(),
            owners: Cache::new(),
            histories: Cache::new(),
            load_count: AtomicU64::new(0),
            studies: StudyCache::default(),
            interface_cache: Arc::default(),
            measure_cache: Arc::default(),
            settings_validator: Arc::default(),
        }
    }

    /// Returns a store whose snapshots have `rack`, whatever the rack file comes to say.
    pub fn with_rack(lab: LabPaths, rack: Arc<Rack>) -> Self {
        Self {
            rack: Some(rack),
            ..Self::new(lab)
        }
    }

    /// Returns the lab's paths.
    pub fn lab(&self) -> &LabPaths {
        &self.lab
    }

    /// Reads every study file.
    pub fn read_studies(&self) -> StudySet {
        StudySet::read(&self.lab.studies, &self.studies, &self.interface_cache)
    }

    /// Reads the lab's studies, and every subject's history.
    pub fn read_snapshot(&self, verification: SessionVerificationScope) -> LabSnapshot {
        self.read_snapshot_with(self.read_studies(), verification)
    }

    /// Reads every subject's history, and takes `studies` in place of the lab's study files.
    pub fn read_snapshot_with(
        &self,
        studies: StudySet,
        verification: SessionVerificationScope,
    ) -> LabSnapshot {
        let loaded = self.load_lab(&studies, verification);
        self.create_snapshot(studies, loaded)
    }

    /// Reads the histories of the subjects of the study `name`, in any letter case, and no others.
    pub fn read_study_snapshot(&self, studies: StudySet, name: &str) -> LabSnapshot {
        let mut subjects = BTreeSet::new();
        for study in &studies.valid {
            if study.name.eq_ignore_ascii_case(name) {
                subjects.extend(study.members.iter().map(|member| member.subject.clone()));
            }
        }
        let loaded = self.load_subjects(subjects, &studies);
        self.create_snapshot(studies, loaded)
    }

    /// Reads the history of `subject` alone, with nothing redacted.
    pub fn read_history(&self, subject: &SubjectId) -> History {
        let mut loaded = self.load_subjects([subject.clone()].into(), &StudySet::default());
        let mut history = loaded
            .histories
            .remove(subject)
            .map(Arc::unwrap_or_clone)
            .unwrap_or_default();
        let resolver = self.create_definition_resolver();
        for session in &mut history.sessions {
            session.definition_resolver = Some(resolver.clone());
        }
        history
    }

    fn create_definition_resolver(&self) -> Arc<DefinitionResolver> {
        Arc::new(DefinitionResolver::new(
            self.lab.protocols_directory(),
            self.interface_cache.clone(),
        ))
    }

    pub(crate) fn create_snapshot(
        &self,
        studies: StudySet,
        loaded: LoadedHistories,
    ) -> LabSnapshot {
        let rack = self.rack.clone().or_else(|| {
            Rack::read_without_wirings(&self.lab.rack)
                .ok()
                .map(Arc::new)
        });
        LabSnapshot {
            file_problems: LabFileProblems::read(
                &self.lab,
                &studies,
                loaded.unowned_errors,
                loaded.misfiled_sessions,
            ),
            lab: self.lab.clone(),
            studies,
            histories: loaded.histories,
            empty_history: Arc::default(),
            chambers: rack.as_deref().map(read_chambers).unwrap_or_default(),
            rack,
            activity: Default::default(),
            interface_cache: self.interface_cache.clone(),
            definition_resolver: self.create_definition_resolver(),
            settings_validator: self.settings_validator.clone(),
        }
    }

    /// Returns a number that changes with any study, protocol, wiring or record, or list of sessions.
    pub fn compute_revision(&self) -> u64 {
        let mut paths = vec![
            self.lab.logbook_path(),
            self.lab.backup_divergence_path(),
            self.lab.unfinished_import_path(),
        ];
        for directory in [
            self.lab.studies.clone(),
            self.lab.protocols_directory(),
            self.lab.wirings_directory(),
        ] {
            for entry in list_visible_entries(&directory).unwrap_or_default() {
                paths.extend(list_visible_entries(&entry).unwrap_or_default());
                paths.push(entry);
            }
        }
        for directory in list_subdirectories(&self.lab.data).unwrap_or_default() {
            paths.extend([
                directory.join(RECORDS_FILE_NAME),
                directory.join(IMPORTED_RECORDS_FILE_NAME),
                directory,
            ]);
        }
        let mut hasher = DefaultHasher::new();
        for path in paths {
            FileVersion::read(&path).hash(&mut hasher);
        }
        hasher.finish()
    }
}

fn read_chambers(rack: &Rack) -> IndexMap<String, ChamberSetup> {
    let mut wirings = HashMap::new();
    let mut chambers = IndexMap::new();
    for (name, chamber) in &rack.chambers {
        let wiring = wirings.entry(&chamber.wiring).or_insert_with(|| {
            rack.read_wiring(chamber)
                .map(Arc::new)
                .map_err(|error| format!("{error:#}"))
        });
        chambers.insert(
            name.clone(),
            ChamberSetup {
                wiring: wiring.clone(),
                ceilings: chamber.ceilings,
            },
        );
    }
    chambers
}
