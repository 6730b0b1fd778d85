//! A scenario's stored session, and queries on it.

use super::scenario::Scenario;
use indexmap::IndexMap;
use operant_formats::document::SourceFile;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_protocol::library;
use operant_protocol::query::{EventWindow, Query};
use operant_session::log::{ProgramSource, SessionDirectory, SessionHeader, SessionSummary};
use operant_session::measures::{
    MeasureCache, MeasuredSession, NumericTrialTable, ProtocolSymbols, SessionLabels,
    SessionObservations,
};
use operant_session::runtime::Journal;
use std::fs::OpenOptions;
use std::io::Write;
use std::sync::Arc;
use tempfile::TempDir;

/// A closed session in a temporary directory.
pub(crate) struct StoredSession {
    pub summary: SessionSummary,
    pub hidden_names: Vec<String>,
    session_directory: SessionDirectory,
    header: SessionHeader,
    columns: Arc<NumericTrialTable>,
    naming: Arc<ProtocolSymbols>,
    cache: MeasureCache,
    _directory: TempDir,
}

impl Scenario {
    /// Returns the program source and the session configuration of the scenario's protocol.
    pub(crate) fn compile(&self) -> (ProgramSource, SessionConfig) {
        let protocol = SourceFile::new("task.toml", self.format_protocol());
        let wiring = library::resolve_wiring(library::DEFAULT_WIRING, None).unwrap();
        let program_source = ProgramSource::new(protocol, wiring, Vec::new());
        let program = program_source.compile().unwrap();
        let config = SessionConfig::new(program, Some(1), SessionLimits::default(), None).unwrap();
        (program_source, config)
    }

    /// Runs the session, and appends its rows to the log in `session_directory`.
    pub(crate) fn write_log(
        &self,
        program_source: ProgramSource,
        config: SessionConfig,
        session_directory: &SessionDirectory,
    ) -> Journal {
        let mut journal = Journal::new(program_source, Arc::new(config));
        self.play(&mut journal);
        let log_path = session_directory.file_path(SessionDirectory::EVENTS_FILE);
        let mut log = OpenOptions::new().append(true).open(log_path).unwrap();
        log.write_all(&journal.pending_bytes).unwrap();
        journal
    }
}

impl StoredSession {
    pub(crate) fn record(scenario: &Scenario) -> Self {
        let (program_source, config) = scenario.compile();
        let header = SessionHeader::new(
            "R1".parse().unwrap(),
            Default::default(),
            &program_source,
            &config,
        );
        let directory = TempDir::new().unwrap();
        let session_directory =
            SessionDirectory::create(directory.path(), &header, &program_source.files_to_store())
                .unwrap();

        let journal = scenario.write_log(program_source, config, &session_directory);
        let summary = journal.summary_builder.build_summary();
        let mut columns = NumericTrialTable::default();
        if summary.trial_count > 0 {
            let table = journal
                .summary_builder
                .build_trials_csv("R1", "1")
                .unwrap()
                .unwrap();
            columns = NumericTrialTable::parse("trials.csv", table).unwrap();
        }
        let cache = MeasureCache::default();
        Self {
            summary,
            hidden_names: Vec::new(),
            naming: cache.load_protocol_symbols(&session_directory, &header),
            session_directory,
            header,
            columns: Arc::new(columns),
            cache,
            _directory: directory,
        }
    }

    pub(crate) fn observe(&self, query: &Query) -> SessionObservations {
        let run = MeasuredSession {
            directory: &self.session_directory,
            header: &self.header,
            summary: &self.summary,
            definitions: &self.naming.definitions,
            excluded_measures: &[],
            load_trial_table: &|| Ok(self.columns.clone()),
            load_protocol_symbols: &|| self.naming.clone(),
            cache: &self.cache,
            subject_attributes: &IndexMap::new(),
            weight_g: None,
            earlier_phase_trial_count: 0,
            hidden_names: &self.hidden_names,
        };
        let labels = SessionLabels {
            is_included_in_analysis: true,
            ..SessionLabels::default()
        };
        let observed = run.evaluate_query(query, labels).unwrap();
        assert!(
            observed.unknown_names.is_empty(),
            "{:?}",
            observed.unknown_names
        );
        observed
    }

    /// Returns the query's first value in each cell.
    pub(crate) fn list_values(&self, query: &Query) -> Vec<f64> {
        let cells = self.observe(query).observations;
        cells.iter().map(|cell| cell.values[0].value).collect()
    }

    /// Returns the sum over the cells of each of the query's values.
    pub(crate) fn sum_cells(&self, query: &Query) -> Vec<f64> {
        let mut sums = vec![0.0; query.measures.len()];
        for cell in self.observe(query).observations {
            for (sum, sample) in sums.iter_mut().zip(cell.values) {
                *sum += sample.value;
            }
        }
        sums
    }
}

/// Returns a query for `values` over the whole session.
pub(crate) fn create_query(values: &[&str]) -> Query {
    Query {
        measures: values.iter().map(|value| value.to_string()).collect(),
        ..Query::default()
    }
}

pub(crate) fn create_window(event: &str, from_ms: i64, to_ms: i64) -> Option<EventWindow> {
    Some(EventWindow {
        event: event.into(),
        start_us: from_ms * 1_000,
        end_us: to_ms * 1_000,
    })
}

/// Panics unless `actual` equals `expected` but for rounding. `context` is shown on failure.
#[track_caller]
pub(crate) fn assert_close(actual: &[f64], expected: &[f64], context: impl std::fmt::Debug) {
    let mut pairs = actual.iter().zip(expected);
    assert!(
        actual.len() == expected.len() && pairs.all(|(left, right)| (left - right).abs() < 1e-7),
        "got {actual:?}, expected {expected:?}, for {context:?}"
    );
}
