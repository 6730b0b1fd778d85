//! Turns directories into histories, reading again only what has changed.

use super::catalog::Catalog;
use super::owners::OwnerIndex;
use super::scan::DirectoryScan;
use super::{LabStore, SessionVerificationScope};
use crate::history::assemble_history;
use crate::search::list_subdirectories;
use crate::{Event, History, LoadError, StudySet, decode_directory_name};
use itertools::Itertools;
use operant_session::log::SubjectId;
use rayon::prelude::*;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering;

/// The most sessions that [`SessionVerificationScope::InRotation`] checks, unless one directory has more.
const SESSIONS_VERIFIED_PER_LOAD: usize = 1000;

#[derive(Clone)]
pub(super) struct CachedScan {
    scan: Arc<DirectoryScan>,
    /// The number of the load that last checked every session.
    last_verified_load_number: u64,
}

/// A history, with the inputs that it was assembled from.
pub(super) struct CachedHistory {
    scans: Vec<Arc<DirectoryScan>>,
    record_directory_count: usize,
    history: Arc<History>,
}

/// The histories in some directories.
pub(crate) struct LoadedHistories {
    pub histories: BTreeMap<SubjectId, Arc<History>>,
    pub unowned_errors: Vec<LoadError>,
    pub misfiled_sessions: Vec<PathBuf>,
}

/// A directory to load, and what is known of it.
struct ScanTask {
    path: PathBuf,
    cached: Option<CachedScan>,
    verifies_sessions: bool,
}

impl LabStore {
    /// Loads every history in the data directory.
    pub(crate) fn load_lab(
        &self,
        studies: &StudySet,
        verification: SessionVerificationScope,
    ) -> LoadedHistories {
        let mut tasks = self.create_tasks(self.list_top_directories());
        match verification {
            SessionVerificationScope::All => {}
            SessionVerificationScope::Subject(subject) => {
                let yoked_set = list_yoked_set(subject, studies);
                for task in &mut tasks {
                    let is_relevant =
                        |cached: &CachedScan| !cached.scan.subjects.is_disjoint(&yoked_set);
                    task.verifies_sessions = task.cached.as_ref().is_some_and(is_relevant);
                }
            }
            SessionVerificationScope::InRotation => select_least_recently_verified(&mut tasks),
        }
        self.assemble_histories(&self.run_tasks(tasks), studies)
    }

    /// Loads the histories of `subjects` from wherever their sessions are. Others are partial.
    pub(crate) fn load_subjects(
        &self,
        mut subjects: BTreeSet<SubjectId>,
        studies: &StudySet,
    ) -> LoadedHistories {
        let home_directories = subjects
            .iter()
            .map(|subject| self.lab.subject_directory(subject));
        let home = self.scan_directories(home_directories.collect());
        for directory in home.iter().flat_map(|scan| &scan.record_directories) {
            for record in &directory.file.records {
                if let Event::Adopt { from, .. } = &record.event {
                    subjects.insert(from.clone());
                }
            }
        }
        let is_relevant = |path: &PathBuf| {
            decode_directory_name(path).is_some_and(|name| subjects.contains(&name))
                || self.has_sessions_of(path, &subjects)
        };
        let mut paths = self.list_top_directories();
        paths.retain(|path| home.iter().all(|scan| scan.path != *path));
        let mut scans = self.scan_directories(paths.into_par_iter().filter(is_relevant).collect());
        scans.extend(home);
        self.assemble_histories(&scans, studies)
    }

    /// Loads the sessions under `path`, with the directories of their subjects.
    ///
    /// Also returns the subject and the name of each session that is under `path`.
    pub(crate) fn load_directory(
        &self,
        path: &Path,
        studies: &StudySet,
    ) -> (LoadedHistories, BTreeSet<(SubjectId, String)>) {
        let mut scans = self.scan_directories(vec![path.into()]);
        let mut selected = BTreeSet::new();
        let mut pending = Vec::new();
        for scan in &scans {
            pending.extend(scan.subjects.iter().cloned());
            selected.extend(
                scan.sessions
                    .iter()
                    .map(|session| (session.header.subject.clone(), session.name().to_owned())),
            );
        }
        while let Some(subject) = pending.pop() {
            let home = self.lab.subject_directory(&subject);
            if scans.iter().any(|scan| scan.path == home) {
                continue;
            }
            for scan in self.scan_directories(vec![home]) {
                pending.extend(
                    scan.record_directories
                        .iter()
                        .flat_map(|directory| &directory.correction_targets)
                        .cloned(),
                );
                scans.push(scan);
            }
        }
        (self.assemble_histories(&scans, studies), selected)
    }

    /// Returns each directory that has records, with the subject whose records they are.
    pub(crate) fn list_record_directories(&self) -> Vec<(SubjectId, PathBuf)> {
        let scans = self.scan_directories(self.list_top_directories());
        let mut directories = Vec::new();
        for (subject, entry) in Catalog::new(&self.lab, &scans, &StudySet::default()).entries {
            directories.extend(
                entry
                    .record_directories
                    .iter()
                    .map(|directory| (subject.clone(), directory.path.clone())),
            );
        }
        directories
    }

    fn list_top_directories(&self) -> Vec<PathBuf> {
        list_subdirectories(&self.lab.data).unwrap_or_default()
    }

    fn has_sessions_of(&self, directory: &Path, subjects: &BTreeSet<SubjectId>) -> bool {
        let key = directory.as_os_str().to_owned();
        if let Some(cached) = self.scans.get(&key) {
            let task = ScanTask {
                path: directory.into(),
                cached: Some(cached),
                verifies_sessions: false,
            };
            return !self.run_task(task, 0).subjects.is_disjoint(subjects);
        }
        let index = match self.owners.get(&key) {
            Some(index) if index.is_current(directory) => index,
            _ => self
                .owners
                .insert(key, Arc::new(OwnerIndex::read(directory))),
        };
        !index.subjects.is_disjoint(subjects)
    }

    /// Scans and verifies each of `paths` that exists.
    fn scan_directories(&self, mut paths: Vec<PathBuf>) -> Vec<Arc<DirectoryScan>> {
        paths.retain(|path| path.symlink_metadata().is_ok());
        self.run_tasks(self.create_tasks(paths))
    }

    fn create_tasks(&self, paths: Vec<PathBuf>) -> Vec<ScanTask> {
        let create_task = |path: PathBuf| ScanTask {
            cached: self.scans.get(&path.clone().into()),
            path,
            verifies_sessions: true,
        };
        paths.into_iter().map(create_task).collect()
    }

    fn run_tasks(&self, tasks: Vec<ScanTask>) -> Vec<Arc<DirectoryScan>> {
        let load_number = self.load_count.fetch_add(1, Ordering::Relaxed) + 1;
        tasks
            .into_par_iter()
            .map(|task| self.run_task(task, load_number))
            .collect()
    }

    fn run_task(&self, task: ScanTask, load_number: u64) -> Arc<DirectoryScan> {
        let previous = task.cached.map(|cached| cached.scan);
        let scan = match previous {
            Some(scan) if !task.verifies_sessions && scan.is_listing_current() => return scan,
            Some(scan) if scan.is_listing_current() && scan.are_sessions_current() => scan,
            previous => Arc::new(DirectoryScan::read(
                &task.path,
                previous.as_deref(),
                &self.measure_cache,
            )),
        };
        self.scans
            .insert(
                task.path.into(),
                CachedScan {
                    scan,
                    last_verified_load_number: load_number,
                },
            )
            .scan
    }

    fn assemble_histories(
        &self,
        scans: &[Arc<DirectoryScan>],
        studies: &StudySet,
    ) -> LoadedHistories {
        let catalog = Catalog::new(&self.lab, scans, studies);
        let subjects = catalog.entries.keys().collect_vec();
        LoadedHistories {
            histories: subjects
                .into_par_iter()
                .map(|subject| (subject.clone(), self.get_history(subject, &catalog)))
                .collect(),
            unowned_errors: catalog.list_unowned_errors(scans),
            misfiled_sessions: catalog.list_misfiled_sessions(scans),
        }
    }

    /// Returns the cached history of `subject`, or assembles it if any of its inputs has changed.
    fn get_history(&self, subject: &SubjectId, catalog: &Catalog) -> Arc<History> {
        let entry = &catalog.entries[subject];
        let mut scans = entry.scans.iter().copied().cloned().collect_vec();
        for reassigning_subject in &entry.reassigning_subjects {
            scans.extend(
                catalog.entries[reassigning_subject]
                    .scans
                    .iter()
                    .copied()
                    .cloned(),
            );
        }
        let record_directory_count = entry.record_directories.len();
        if let Some(cached) = self.histories.get(subject)
            && cached.record_directory_count == record_directory_count
            && cached
                .scans
                .iter()
                .map(Arc::as_ptr)
                .eq(scans.iter().map(Arc::as_ptr))
        {
            return cached.history.clone();
        }
        let reassigning_files = entry
            .reassigning_subjects
            .iter()
            .map(|reassigning_subject| catalog.list_files(reassigning_subject))
            .collect_vec();
        let home = self.lab.subject_directory(subject);
        let history = Arc::new(assemble_history(
            subject,
            &home,
            &catalog.list_files(subject),
            &reassigning_files,
        ));
        self.histories.insert(
            subject.clone(),
            Arc::new(CachedHistory {
                scans,
                record_directory_count,
                history: history.clone(),
            }),
        );
        history
    }
}

/// Returns `subject`, and each subject that is in a yoked set with it.
fn list_yoked_set(subject: &SubjectId, studies: &StudySet) -> BTreeSet<SubjectId> {
    let mut subjects = BTreeSet::from([subject.clone()]);
    for study in &studies.valid {
        let Some(own_index) = study.find_member_index(subject) else {
            continue;
        };
        let master_index = study.members[own_index].master_index.unwrap_or(own_index);
        for (index, member) in study.members.iter().enumerate() {
            if member.master_index.unwrap_or(index) == master_index {
                subjects.insert(member.subject.clone());
            }
        }
    }
    subjects
}

fn select_least_recently_verified(tasks: &mut [ScanTask]) {
    let mut queue = tasks.iter_mut().collect_vec();
    queue.sort_by_key(|task| {
        task.cached
            .as_ref()
            .map(|cached| cached.last_verified_load_number)
    });
    let mut session_count = 0;
    for task in queue {
        let is_first = session_count == 0;
        session_count += task
            .cached
            .as_ref()
            .map_or(0, |cached| cached.scan.sessions.len());
        task.verifies_sessions = is_first || session_count <= SESSIONS_VERIFIED_PER_LOAD;
    }
}
