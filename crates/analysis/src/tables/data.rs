//! Where a model's table comes from: a CSV file, or whichever sessions have the columns it needs.
//!
//! Sessions are chosen by what they hold, so a model runs on those that are older than itself.

use super::left_out::LeftOutLog;
use super::{DayRow, LabelledTable};
use crate::find_model_fitted_on_close;
use anyhow::Result;
use operant_board::Micros;
use operant_formats::cache::Cache;
use operant_formats::table::Dialect;
use operant_lab::{Dataset, OmissionReason};
use operant_protocol::Setting;
use operant_protocol::catalog::DataRequirements;
use operant_protocol::query::Query;
use operant_session::measures::{SessionLabels, SessionObservations};
use std::any::{Any, TypeId};
use std::collections::HashSet;
use std::path::Path;
use std::sync::Arc;

pub use super::left_out::SubjectOmissionReason;

/// A closed session's trial table.
#[derive(Clone, Debug)]
pub struct StoredTrials {
    /// The name of the table in error messages.
    pub name: String,
    /// The table as CSV.
    pub bytes: Vec<u8>,
    /// The columns whose values are treated as missing, because they are excluded or hidden.
    pub omitted_columns: Vec<String>,
}

/// The interface through which models read a closed session.
pub trait SessionData: Sync {
    /// Returns the session's subject, group, phase and other labels.
    fn get_labels(&self) -> SessionLabels;
    /// Returns the reason that the session is not scored, if there is one.
    fn get_omission_reason(&self) -> Option<&OmissionReason>;
    /// Returns the settings that the session's treatment gave, except those that are blind.
    fn list_treatment_settings(&self) -> Vec<&Setting>;
    /// Returns the protocol's name and the models that the protocol lists.
    fn get_protocol_name_and_models(&self) -> (&str, &[String]);
    /// Returns whether the session satisfies `needs`.
    fn meets_requirements(&self, needs: DataRequirements) -> bool;
    /// Returns the session's observations for `query`.
    fn evaluate_query(&self, query: &Query) -> Result<SessionObservations>;
    /// Returns the names of the protocol's two options, if it has them.
    fn get_option_names(&self) -> Option<[String; 2]>;
    /// Whether its protocol is known to keep the options' rates the same throughout.
    fn has_steady_rates(&self) -> bool;
    /// Returns the session's trial table, or `None` if no trial was recorded.
    fn read_trials(&self) -> Option<Result<StoredTrials>>;
    /// Returns the session's allocation between two options, with the day set to zero.
    fn compute_allocation(&self) -> Option<DayRow>;
    /// Returns the length of the opening window and each option's response times in it, if
    /// preference counts only such a window.
    fn read_opening_window_responses(&self) -> Result<Option<(Micros, [Vec<Micros>; 2])>>;

    /// Returns the session itself, for fits that read each of its devices separately.
    fn as_session(&self) -> &operant_lab::Session;
}

/// A row of a table that some model takes.
pub trait TableRow: Clone + Send + Sync + 'static {
    /// What a session must have to give such rows.
    const REQUIREMENTS: DataRequirements;

    /// Reads the rows of the CSV file at `path`. `dialect` is present if a user named the file.
    fn read(path: &Path, dialect: Option<&Dialect>) -> Result<LabelledTable<Self>>;

    /// Builds the rows of `sessions`, which must be ordered by subject and then chronologically.
    fn from_sessions(sessions: &[&dyn SessionData]) -> Result<LabelledTable<Self>>;
}

/// A function that answers a query from a table, with an entry for each session in it.
type ReadTable = fn(&Path, &Dialect, &Query) -> Result<Vec<SessionObservations>>;

/// The sessions that a model takes if no protocol lists it.
#[derive(Clone, Copy, PartialEq, Eq)]
enum UnlistedModelSessionPolicy {
    /// The model takes every session that meets its requirements.
    AllEligibleSessions,
    /// The model takes no session.
    NoSessions,
}

/// A source of tables, which reads each kind of table once however many models use it.
pub struct DataSource<'a> {
    /// The table, or the directory that the sessions are from.
    pub(crate) path: &'a Path,
    /// The sessions, by subject and then in the order run; `None` if the source is a table.
    pub(crate) sessions: Option<Vec<&'a dyn SessionData>>,
    /// The dataset that the sessions are from, which has each subject's progress in its study.
    pub(super) dataset: Option<&'a Dataset>,
    unlisted_model_session_policy: UnlistedModelSessionPolicy,
    pub(super) read_table: ReadTable,
    pub(super) dialect: Dialect,
    table_cache: Cache<TypeId, Arc<dyn Any + Send + Sync>>,
    pub(super) left_out: Arc<LeftOutLog>,
}

impl<'a> DataSource<'a> {
    /// Returns data that `read_table` reads from the table at `path`, in `dialect`.
    pub fn from_table_file(path: &'a Path, dialect: Dialect, read_table: ReadTable) -> Self {
        Self {
            path,
            sessions: None,
            dataset: None,
            unlisted_model_session_policy: UnlistedModelSessionPolicy::AllEligibleSessions,
            read_table,
            dialect,
            table_cache: Cache::new(),
            left_out: Arc::default(),
        }
    }

    /// Returns a source like [`Self::from_listing_sessions`], except that a model which no protocol lists uses
    /// every session that meets its requirements.
    pub fn from_sessions(directory: &'a Path, sessions: &'a [impl SessionData]) -> Self {
        let mut references: Vec<&dyn SessionData> = Vec::new();
        for session in sessions {
            references.push(session);
        }
        Self {
            sessions: Some(references),
            ..Self::from_table_file(directory, Dialect::default(), |_, _, _| Ok(Vec::new()))
        }
    }

    /// Returns a source in which each model uses only the sessions whose protocols list it.
    pub fn from_sessions_requiring_listed_model(sessions: &'a [impl SessionData]) -> Self {
        Self {
            unlisted_model_session_policy: UnlistedModelSessionPolicy::NoSessions,
            ..Self::from_sessions(Path::new(""), sessions)
        }
    }

    /// Names the `dataset` that the sessions are from, which makes milestones available as measures.
    pub fn with_dataset(self, dataset: &'a Dataset) -> Self {
        Self {
            dataset: Some(dataset),
            ..self
        }
    }

    /// Returns the same source restricted to `sessions`. A table is not restricted.
    pub fn restrict_to_sessions(&self, sessions: Vec<&'a dyn SessionData>) -> Self {
        Self {
            sessions: self.sessions.as_ref().and(Some(sessions)),
            dataset: self.dataset,
            left_out: self.left_out.clone(),
            ..Self::from_table_file(self.path, self.dialect.clone(), self.read_table)
        }
    }

    /// Returns what figures call the two options of the sessions that meet `requirements`.
    pub(crate) fn get_option_names(&self, requirements: DataRequirements) -> [String; 2] {
        for session in self.select_sessions(requirements).iter().rev() {
            if let Some(options) = session.get_option_names() {
                return options;
            }
        }
        match requirements {
            DataRequirements::TwoOptions => ["A".into(), "B".into()],
            _ => ["option 0".into(), "option 1".into()],
        }
    }

    /// Returns the sessions that a model with `requirements` takes.
    ///
    /// Another task may use the same column names for other things, so if any protocol lists such a
    /// model, only the sessions of those protocols are taken.
    pub(crate) fn select_sessions(
        &self,
        requirements: DataRequirements,
    ) -> Vec<&'a dyn SessionData> {
        let mut sessions = self.sessions.clone().unwrap_or_default();
        sessions.retain(|session| session.meets_requirements(requirements));

        let mut listing_protocols = HashSet::new();
        for session in &sessions {
            let (protocol, model_names) = session.get_protocol_name_and_models();
            if includes_model_with_requirements(model_names, requirements) {
                listing_protocols.insert(protocol.to_owned());
            }
        }
        if !listing_protocols.is_empty()
            || self.unlisted_model_session_policy == UnlistedModelSessionPolicy::NoSessions
        {
            sessions.retain(|session| {
                listing_protocols.contains(session.get_protocol_name_and_models().0)
            });
        }
        sessions
    }

    /// Returns the rows of type `R`, from the file or the sessions.
    pub fn load_table<R: TableRow>(&self) -> Result<Arc<LabelledTable<R>>> {
        if let Some(cached) = self.table_cache.get(&TypeId::of::<R>())
            && let Ok(table) = cached.downcast()
        {
            return Ok(table);
        }
        let table = if self.sessions.is_some() {
            let sessions = self.select_sessions(R::REQUIREMENTS);
            for &session in &sessions {
                self.left_out.record_session_if_omitted(session);
            }
            R::from_sessions(&sessions)?
        } else {
            R::read(self.path, Some(&self.dialect))?
        };
        let table = Arc::new(table);
        self.table_cache.insert(TypeId::of::<R>(), table.clone());
        Ok(table)
    }

    /// Records that `subject` has no value in a mean, for [`Self::left_out`] to name.
    pub(crate) fn note_omitted_subject(&self, subject: &str, reason: SubjectOmissionReason) {
        self.left_out.note_subject(subject, reason);
    }

    /// Names the sessions and subjects that results so far have left out, with a line for each reason.
    pub fn describe_omissions(&self) -> Option<String> {
        self.left_out.describe()
    }
}

/// Returns whether any of a protocol's `model_names` is of a model that has `requirements`.
fn includes_model_with_requirements(
    model_names: &[String],
    requirements: DataRequirements,
) -> bool {
    let mut models = model_names
        .iter()
        .filter_map(|name| find_model_fitted_on_close(name));
    models.any(|model| model.descriptor().requirements == requirements)
}
