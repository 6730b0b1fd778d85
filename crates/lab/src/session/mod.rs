//! A closed session, with the decisions about it applied.

mod definitions;
mod measures;

pub(crate) use definitions::DefinitionResolver;

use crate::attributes::Attributes;
use crate::{OmissionReason, Timestamp};
use anyhow::Result;
use chrono::NaiveDate;
use itertools::Itertools;
use operant_formats::cache::Cache;
use operant_formats::document::SourceFile;
use operant_protocol::{Setting, SettingSource};
use operant_session::log::{
    BlindingMask, SessionDirectory, SessionHeader, SessionOrigin, SessionSummary, StudyMetadata,
    SubjectId,
};
use operant_session::measures::{MeasureCache, NumericTrialTable, ProtocolSymbols};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

/// A closed session, with what people have decided about it.
#[derive(Clone, Debug)]
pub struct Session {
    /// The session's directory.
    pub directory: SessionDirectory,
    /// The header, with the subject as corrected and the study's names as they are today.
    pub header: Arc<SessionHeader>,
    /// The totals of the log.
    pub summary: Arc<SessionSummary>,
    /// The subject that the session was started as, if that was a mistake.
    pub started_as_subject: Option<SubjectId>,
    /// The reason that the session is excluded, if it is.
    pub exclusion_reason: Option<String>,
    /// The names of the measures that have been excluded individually.
    pub excluded_measures: Vec<String>,
    /// The subject's group, which may have been formed after the session.
    pub group: Option<String>,
    /// The subject's attributes. One that only other subjects have is empty.
    pub attributes: Arc<Attributes>,
    /// The subject's weight on the session's date, in grams.
    pub weight_g: Option<f64>,
    /// The session's number in its subject's phase, from 1; `None` if its study ran it again.
    pub number_in_phase: Option<u32>,
    /// The reason that no analysis scores the session, if there is one.
    pub omission: Option<OmissionReason>,
    /// The key of the header's study and phase, which must be updated when either is renamed.
    pub(crate) phase_key: PhaseKey,
    /// A copy of the header's origin, so that a scan of a history need not read each header.
    pub(crate) origin: SessionOrigin,
    /// A copy of `summary.has_ended_as_planned()`, so that a scan need not read each summary.
    pub(crate) ended_as_planned: bool,
    /// The number of trials in the subject's earlier numbered sessions of the same phase.
    pub(crate) earlier_trial_count: u32,
    /// Whether a person has included the session in spite of an omission.
    pub(crate) is_included_by_decision: bool,
    /// Whether a correction caused the exclusion.
    pub(crate) is_exclusion_automatic: bool,
    /// Whether the session that this one was yoked to ended early.
    pub(crate) has_master_ended_early: bool,
    /// The names whose values were removed for blinding; `None` unless the session is redacted.
    hidden_names: Option<Arc<[String]>>,
    pub(crate) definition_resolver: Option<Arc<DefinitionResolver>>,
    trial_column_cache: Option<Arc<OnceLock<Arc<NumericTrialTable>>>>,
    stored: Arc<StoredSession>,
}

/// A hash of a session's study and phase.
///
/// Comparing two takes no memory access, where comparing the names takes several.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct PhaseKey(u64);

impl PhaseKey {
    pub(crate) fn new(header: &SessionHeader) -> Self {
        let mut hasher = DefaultHasher::new();
        if let Some(study_metadata) = &header.study {
            (&study_metadata.study, &study_metadata.phase).hash(&mut hasher);
        }
        Self(hasher.finish())
    }
}

/// What depends only on a session's sealed files. All clones of a [`Session`] share it.
#[derive(Debug)]
struct StoredSession {
    header: Arc<SessionHeader>,
    name: String,
    measure_cache: Arc<MeasureCache>,
    naming: OnceLock<Arc<ProtocolSymbols>>,
    protocol: OnceLock<Arc<SourceFile>>,
    formula_value_cache: Cache<measures::FormulaValueCacheKey, Option<f64>>,
}

impl Session {
    /// Reads the session in `directory`, with no decision applied.
    pub fn read(directory: SessionDirectory) -> Result<Self> {
        let header = directory.read_header()?;
        Self::from_header(directory, header, Arc::default())
    }

    /// Reads the summary of the session in `directory`, whose header is `header`.
    pub(crate) fn from_header(
        directory: SessionDirectory,
        header: SessionHeader,
        measure_cache: Arc<MeasureCache>,
    ) -> Result<Self> {
        let summary = directory.read_summary(&header)?;
        let header = Arc::new(header);
        let stored = StoredSession {
            header: header.clone(),
            name: directory.original_name(&header),
            measure_cache,
            naming: OnceLock::new(),
            protocol: OnceLock::new(),
            formula_value_cache: Cache::new(),
        };
        Ok(Self {
            directory,
            phase_key: PhaseKey::new(&header),
            origin: header.origin,
            ended_as_planned: summary.has_ended_as_planned(),
            summary: Arc::new(summary),
            started_as_subject: None,
            exclusion_reason: None,
            excluded_measures: Vec::new(),
            group: header
                .study
                .as_ref()
                .and_then(|metadata| metadata.group.clone()),
            attributes: Arc::default(),
            weight_g: None,
            number_in_phase: None,
            omission: None,
            earlier_trial_count: 0,
            is_included_by_decision: false,
            header,
            is_exclusion_automatic: false,
            has_master_ended_early: false,
            hidden_names: None,
            definition_resolver: None,
            trial_column_cache: None,
            stored: Arc::new(stored),
        })
    }

    /// Returns the name by which records refer to the session.
    pub fn name(&self) -> &str {
        &self.stored.name
    }

    /// Returns `PARENT/NAME`. Two subjects' sessions can share a name, and one can be given both.
    pub(crate) fn qualified_name(&self) -> String {
        let parent = SessionDirectory(self.directory.0.with_file_name(""));
        format!("{}/{}", parent.name(), self.directory.name())
    }

    /// Returns the subject that the session was started as, whose records have its decisions.
    pub fn original_subject(&self) -> &SubjectId {
        &self.stored.header.subject
    }

    /// Returns the local date on which the session was started.
    pub fn date(&self) -> NaiveDate {
        self.header.started_at.date_naive()
    }

    /// Returns the time of the session's zero, which is its trigger if it was armed.
    pub fn zero_time(&self) -> Timestamp {
        let waited = Duration::try_from_secs_f64(self.summary.trigger_wait_s.unwrap_or(0.0));
        self.header.started_at + waited.unwrap_or_default()
    }

    /// Returns the name of the session's study, or `None` outside any study.
    pub fn study(&self) -> Option<&String> {
        Some(&self.header.study.as_ref()?.study)
    }

    /// Returns whether the session ran as part of the study named `study`.
    pub fn is_in_study(&self, study: &str) -> bool {
        self.study().is_some_and(|own| own == study)
    }

    /// Returns the name of the session's phase, or `None` outside any study.
    pub fn phase(&self) -> Option<&String> {
        Some(&self.header.study.as_ref()?.phase)
    }

    /// Returns the name of the session's treatment, or its code if the session is redacted.
    pub fn treatment(&self) -> Option<&String> {
        self.header.study.as_ref()?.treatment.as_ref()
    }

    /// Returns the settings that the session's treatment gave.
    pub fn treatment_settings(&self) -> impl Iterator<Item = &Setting> {
        self.header
            .settings
            .iter()
            .filter(|setting| matches!(setting.source, SettingSource::Treatment(_)))
    }

    /// Returns the blinding that the session was started under, if any.
    pub(crate) fn get_blinding_mask(&self) -> Option<&BlindingMask> {
        self.header.study.as_ref()?.blinding.as_ref()
    }

    /// Returns whether the session ran the protocol that has the title `name` or the file `file`.
    ///
    /// Either is enough, so a protocol keeps its identity when one of them changes.
    pub(crate) fn ran_protocol(&self, name: &str, file: &str) -> bool {
        self.header.protocol_name == name
            || self.header.origin != SessionOrigin::Import
                && Path::new(&self.header.protocol_file).file_stem() == Path::new(file).file_stem()
    }

    /// Returns whether the two sessions ran the same protocol.
    pub(crate) fn has_same_protocol(&self, other: &Self) -> bool {
        self.ran_protocol(&other.header.protocol_name, &other.header.protocol_file)
    }

    /// Returns the copy of the protocol that is stored with the session.
    pub(crate) fn read_protocol(&self) -> Result<Arc<SourceFile>> {
        if let Some(protocol) = self.stored.protocol.get() {
            return Ok(protocol.clone());
        }
        let protocol =
            SourceFile::read(&self.directory.file_path(SessionDirectory::PROTOCOL_FILE))?;
        Ok(self
            .stored
            .protocol
            .get_or_init(|| Arc::new(protocol))
            .clone())
    }

    /// Returns whether analyses score the session. The animal learns from it either way.
    pub fn is_scored(&self) -> bool {
        self.omission.is_none()
    }

    /// Returns whether the session ended too early to count in its study.
    pub fn is_cut_short(&self) -> bool {
        let Some(study_metadata) = &self.header.study else {
            return false;
        };
        if self.header.origin == SessionOrigin::Import || study_metadata.counts_interrupted_sessions
        {
            return false;
        }
        self.has_master_ended_early || !self.summary.has_ended_as_planned()
    }

    /// Returns whether the session ended as planned and is not excluded.
    pub(crate) fn is_complete_and_included(&self) -> bool {
        self.summary.has_ended_as_planned() && self.exclusion_reason.is_none()
    }

    /// Returns whether `measure` is neither excluded nor hidden, whether or not it exists.
    pub fn includes_measure(&self, measure: &str) -> bool {
        !self
            .excluded_measures
            .iter()
            .chain(self.hidden_names())
            .any(|name| name == measure)
    }

    /// Describes what is excluded from the session, if anything is.
    pub(crate) fn describe_exclusion(&self) -> Option<String> {
        if let Some(reason) = &self.exclusion_reason {
            return Some(format!("excluded ({reason})"));
        }
        if self.excluded_measures.is_empty() {
            return None;
        }
        Some(format!(
            "{} excluded",
            self.excluded_measures.iter().unique().join(" and ")
        ))
    }

    /// Returns whether the session's group and treatment have been removed for blinding.
    pub fn is_redacted(&self) -> bool {
        self.hidden_names.is_some()
    }

    /// Returns the parameters, variables, counters and columns that must not be shown.
    pub fn hidden_names(&self) -> &[String] {
        self.hidden_names.as_deref().unwrap_or_default()
    }

    /// Returns the names that the session's blinding covers, with all that is computed from them.
    pub(crate) fn list_blind_names(&self) -> Vec<String> {
        match self.get_blinding_mask() {
            Some(blind) if !blind.hidden_parameters.is_empty() => self
                .get_naming()
                .interface
                .list_with_dependents(&blind.hidden_parameters),
            _ => Vec::new(),
        }
    }

    /// Removes the session's group and treatment, and every value that depends on them.
    pub(crate) fn redact_blinded_fields(&mut self) {
        let hidden_names = self.list_blind_names();
        let header = Arc::make_mut(&mut self.header);
        header.study = header.study.take().map(StudyMetadata::into_redacted);
        header
            .settings
            .retain(|setting| !hidden_names.contains(&setting.name));
        for (name, param) in &mut header.params {
            if hidden_names.contains(name) {
                param.value = BlindingMask::REDACTED_VALUE.into();
                param.source = SettingSource::Blinded;
            }
        }
        Arc::make_mut(&mut self.summary).redact(&hidden_names);
        self.group = None;
        self.hidden_names = Some(hidden_names.into());
    }
}
