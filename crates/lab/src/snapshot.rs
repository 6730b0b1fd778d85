//! A lab at one moment. Every answer about it is a pure function of this.

use crate::enrolment::SettingsValidator;
use crate::merge::UnfinishedImport;
use crate::session::DefinitionResolver;
use crate::{History, LabPaths, LoadError, Rack, StudySet};
use anyhow::{Result, ensure};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_formats::document::SourceFile;
use operant_protocol::ProtocolInterfaceCache;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_session::log::SubjectId;
use std::collections::{BTreeMap, HashMap};
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// A lab's studies, histories and chambers, as they were read together.
///
/// Nothing in it is redacted. What is shown to a user comes from a [`Dataset`](crate::Dataset), or
/// from a function that redacts its own result.
pub struct LabSnapshot {
    /// The lab's paths.
    pub lab: LabPaths,
    /// The lab's studies.
    pub studies: StudySet,
    pub(crate) histories: BTreeMap<SubjectId, Arc<History>>,
    pub(crate) empty_history: Arc<History>,
    /// The rack; `None` if its file is missing or invalid.
    pub(crate) rack: Option<Arc<Rack>>,
    pub(crate) chambers: IndexMap<String, ChamberSetup>,
    pub(crate) activity: RackActivity,
    pub(crate) file_problems: LabFileProblems,
    pub(crate) interface_cache: Arc<ProtocolInterfaceCache>,
    pub(crate) definition_resolver: Arc<DefinitionResolver>,
    pub(crate) settings_validator: Arc<SettingsValidator>,
}

/// What a session in one chamber is compiled with.
#[derive(Clone, Debug)]
pub(crate) struct ChamberSetup {
    /// The wiring, or the message of the error in reading it.
    pub wiring: Result<Arc<SourceFile>, String>,
    pub ceilings: SessionLimits,
}

/// What only a running daemon knows about its chambers. The default is to know nothing.
#[derive(Clone, Debug, Default)]
pub struct RackActivity {
    /// The kind of each chamber's board, if it is connected.
    pub boards: HashMap<String, BoardKind>,
    /// The sessions that are running or armed.
    pub sessions: Vec<ActiveSession>,
}

/// Whether a board drives a real chamber.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum BoardKind {
    /// A real board, for which no rehearsal counts.
    Real,
    /// A virtual board, on which a study is rehearsed.
    Virtual,
}

/// A session that is running or armed.
#[derive(Clone, Debug)]
pub struct ActiveSession {
    /// The animal.
    pub subject: SubjectId,
    /// The name of the chamber.
    pub chamber: String,
    /// The name of the session's study, if it is in one.
    pub study: Option<String>,
    /// The configuration that the session runs.
    pub config: Arc<SessionConfig>,
    /// Whether the session is waiting for its trigger.
    pub is_armed: bool,
    /// A description of what has been delivered so far; `None` until the session has begun.
    pub delivery_description: Option<String>,
}

/// What is wrong with a lab's files as a whole.
#[derive(Clone, Debug, Default)]
pub(crate) struct LabFileProblems {
    /// What cannot be read in directories that are no subject's own.
    pub unowned_errors: Vec<LoadError>,
    pub misfiled_sessions: Vec<PathBuf>,
    pub backup_error: Option<String>,
    /// The subjects of which the backup has more, each with the kind of board that those ran on.
    pub subjects_with_newer_backup: BTreeMap<SubjectId, BoardKind>,
    pub unfinished_import: Option<UnfinishedImport>,
}

impl LabFileProblems {
    pub(crate) fn read(
        lab: &LabPaths,
        studies: &StudySet,
        unowned_errors: Vec<LoadError>,
        misfiled_sessions: Vec<PathBuf>,
    ) -> Self {
        let bytes = fs::read(lab.backup_divergence_path()).unwrap_or_default();
        let divergence: BTreeMap<SubjectId, bool> =
            serde_json::from_slice(&bytes).unwrap_or_default();
        let mut only_in_backup = BTreeMap::new();
        for (subject, is_real) in divergence {
            // A subject that has been archived with its study is not missed.
            if studies.is_empty()
                || studies.may_list_subject(&subject)
                || lab.subject_directory(&subject).exists()
            {
                only_in_backup.insert(
                    subject,
                    if is_real {
                        BoardKind::Real
                    } else {
                        BoardKind::Virtual
                    },
                );
            }
        }
        Self {
            unowned_errors,
            misfiled_sessions,
            backup_error: fs::read_to_string(lab.backup_error_path()).ok(),
            subjects_with_newer_backup: only_in_backup,
            unfinished_import: UnfinishedImport::read(lab),
        }
    }
}

impl RackActivity {
    /// Returns the kind of the board in `chamber`. If that is unknown, it is real if any board is.
    pub(crate) fn get_board_kind(&self, chamber: Option<&String>) -> BoardKind {
        if let Some(kind) = chamber.and_then(|name| self.boards.get(name)) {
            return *kind;
        }
        if self.boards.values().contains(&BoardKind::Real) {
            BoardKind::Real
        } else {
            BoardKind::Virtual
        }
    }

    pub(crate) fn find_session(&self, subject: &SubjectId) -> Option<&ActiveSession> {
        self.sessions
            .iter()
            .find(|session| session.subject == *subject)
    }
}

impl LabSnapshot {
    /// Returns the snapshot with the daemon's knowledge of its chambers.
    pub fn with_activity(self, activity: RackActivity) -> Self {
        Self { activity, ..self }
    }

    /// Returns the history of `subject`, which is empty if nothing is known of it.
    pub fn get_history(&self, subject: &SubjectId) -> &Arc<History> {
        self.histories.get(subject).unwrap_or(&self.empty_history)
    }

    /// Returns an existing subject whose name differs from the new `subject` only in letter case.
    pub(crate) fn find_subject_differing_in_case(&self, subject: &SubjectId) -> Option<&SubjectId> {
        if !self.get_history(subject).is_empty() {
            return None;
        }
        let lower_case = subject.to_lowercase();
        let mut existing = self
            .histories
            .iter()
            .filter(|(_, history)| !history.is_empty())
            .map(|(other, _)| other);
        existing.find(|other| other.to_lowercase() == lower_case)
    }

    /// Fails if `subject` may be in a study whose file cannot be used.
    ///
    /// A truncated file may have lost the subject's name, so a missing last study counts too.
    pub(crate) fn ensure_study_is_readable(&self, subject: &SubjectId) -> Result<()> {
        let last_study = self.get_history(subject).view().find_last_study();
        let is_missing = last_study.is_some_and(|name| self.studies.find_study(name).is_none());
        let suspects = self
            .studies
            .invalid
            .iter()
            .filter(|study| is_missing || study.may_list_subject(subject))
            .join("\n");
        ensure!(
            suspects.is_empty(),
            "{subject}'s place is unknown, as {suspects}"
        );
        Ok(())
    }

    /// Returns every file and directory that cannot be read.
    pub fn list_load_errors(&self) -> Vec<&LoadError> {
        let owned = self
            .histories
            .values()
            .flat_map(|history| &history.load_errors);
        owned
            .chain(&self.file_problems.unowned_errors)
            .unique()
            .collect()
    }

    /// Returns whether the lab has a valid rack file that configures no backup.
    pub fn lacks_backup(&self) -> bool {
        self.rack
            .as_ref()
            .is_some_and(|rack| rack.backup_directory.is_none())
    }

    /// Returns the command that adds the data directory `source` to this lab's.
    pub(crate) fn format_import_command(&self, source: &Path) -> String {
        shell_words::join([
            "operant",
            "import",
            &source.to_string_lossy(),
            "--data",
            &self.lab.data.to_string_lossy(),
        ])
    }

    /// Returns the command that adds the backup to the data directory.
    pub(crate) fn format_restore_command(&self) -> String {
        let backup = self
            .rack
            .as_ref()
            .and_then(|rack| rack.backup_directory.clone());
        self.format_import_command(&backup.unwrap_or_default())
    }

    /// Describes what needs attention in the lab as a whole.
    pub fn describe_problems(&self) -> Vec<String> {
        let notices = &self.file_problems;
        let mut problems = self
            .list_load_errors()
            .iter()
            .map(ToString::to_string)
            .collect_vec();
        if let Some(cause) = &notices.backup_error {
            problems.push(format!("the second copy is failing: {cause}"));
        }
        if !notices.subjects_with_newer_backup.is_empty() {
            problems.push(format!(
                "the second copy has sessions or records of {} that the data folder lacks: run `{}`",
                notices.subjects_with_newer_backup.keys().join(", "),
                self.format_restore_command()
            ));
        }
        if let Some(import) = &notices.unfinished_import {
            problems.push(format!(
                "an import has not finished: run `{}`",
                self.format_import_command(&import.source)
            ));
        }
        for path in &notices.misfiled_sessions {
            problems.push(format!(
                "{} is in another subject's folder: move it back",
                path.display()
            ));
        }
        for study in self.studies.valid.iter().filter(|_| self.rack.is_some()) {
            let chambers = study
                .members
                .iter()
                .filter_map(|member| member.chamber.as_ref());
            let missing = chambers
                .filter(|name| !self.chambers.contains_key(*name))
                .unique()
                .join(", ");
            if !missing.is_empty() {
                problems.push(format!(
                    "the study {} uses chambers that the rack lacks: {missing}",
                    study.name
                ));
            }
        }
        problems
    }
}
