//! A session's measures and trial table.

use super::Session;
use anyhow::Result;
use operant_protocol::definitions::format_heading;
use operant_protocol::query::Query;
use operant_protocol::{Formula, MeasureAndFigureDefinitions};
use operant_session::measures::{
    self, MeasuredSession, NumericTrialTable, ProtocolSymbols, SessionLabels, SessionObservations,
};
use std::sync::Arc;

/// Everything that a cached value depends on, apart from the session's sealed files.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct FormulaValueCacheKey {
    expression: String,
    definitions_revision: u64,
    is_redacted: bool,
    is_corrected: bool,
    excluded_measures: Vec<String>,
    weight_bits: Option<u64>,
    earlier_trial_count: u32,
}

impl Session {
    /// Returns what the session's stored protocol says about its devices and states.
    pub fn get_naming(&self) -> Arc<ProtocolSymbols> {
        let stored = &self.stored;
        stored
            .naming
            .get_or_init(|| {
                stored
                    .measure_cache
                    .load_protocol_symbols(&self.directory, &stored.header)
            })
            .clone()
    }

    /// Returns the protocol's current measures and figures, or else those stored with the session.
    pub fn resolve_definitions(&self) -> Arc<MeasureAndFigureDefinitions> {
        match &self.definition_resolver {
            Some(resolver) => resolver.resolve(self),
            None => self.get_naming().definitions.clone(),
        }
    }

    fn with_measured_session<T>(
        &self,
        definitions: &MeasureAndFigureDefinitions,
        evaluate: impl FnOnce(MeasuredSession) -> T,
    ) -> T {
        evaluate(MeasuredSession {
            directory: &self.directory,
            header: &self.header,
            summary: &self.summary,
            definitions,
            excluded_measures: &self.excluded_measures,
            hidden_names: self.hidden_names(),
            subject_attributes: &self.attributes,
            weight_g: self.weight_g,
            earlier_phase_trial_count: self.earlier_trial_count,
            cache: &self.stored.measure_cache,
            load_protocol_symbols: &|| self.get_naming(),
            load_trial_table: &|| self.read_trial_columns(),
        })
    }

    /// Evaluates `query` on this session, and returns the observations under `labels`.
    pub fn evaluate_query(
        &self,
        query: &Query,
        labels: SessionLabels,
    ) -> Result<SessionObservations> {
        self.with_measured_session(&self.resolve_definitions(), |run| {
            run.evaluate_query(query, labels)
        })
    }

    /// Returns the counter or built-in total called `name`, unless it is excluded or hidden.
    pub fn get_total(&self, name: &str) -> Option<f64> {
        if !self.includes_measure(name) {
            return None;
        }
        measures::compute_counter_or_total(&self.summary, name)
    }

    /// Evaluates `formula` over the whole session. It has no value if the log cannot be read.
    pub(crate) fn evaluate_formula(
        &self,
        formula: &Formula,
        definitions: &MeasureAndFigureDefinitions,
    ) -> Option<f64> {
        let expression = formula.text();
        if formula.is_single_name()
            && !definitions.measures.contains_key(expression)
            && let Some(total) = self.get_total(expression)
        {
            return Some(total);
        }
        let key = FormulaValueCacheKey {
            expression: expression.into(),
            definitions_revision: definitions.fingerprint,
            is_redacted: self.is_redacted(),
            is_corrected: self.started_as_subject.is_some(),
            excluded_measures: self.excluded_measures.clone(),
            weight_bits: self.weight_g.map(f64::to_bits),
            earlier_trial_count: self.earlier_trial_count,
        };
        if let Some(value) = self.stored.formula_value_cache.get(&key) {
            return value;
        }
        let value = self
            .with_measured_session(definitions, |run| run.evaluate_formula(formula))
            .ok()?;
        self.stored.formula_value_cache.insert(key, value)
    }

    /// Evaluates the measure that `definitions` calls `name`.
    pub fn evaluate_measure(
        &self,
        name: &str,
        definitions: &MeasureAndFigureDefinitions,
    ) -> Option<f64> {
        let formula = self.stored.measure_cache.parse_formula(name).ok()?;
        self.evaluate_formula(&formula, definitions)
    }

    /// Returns the number of responses in a minute of the session clock.
    pub(crate) fn compute_response_rate(&self) -> Option<f64> {
        measures::compute_responses_per_minute(&self.header, &self.summary, &|| self.get_naming())
    }

    /// Returns the name that the protocol gives `device`, formatted for a figure.
    pub fn format_role(&self, device: &str) -> String {
        let naming = self.get_naming();
        match naming
            .device_name_by_role
            .iter()
            .find(|(_, role_device)| *role_device == device)
        {
            Some((role, _)) if role.len() <= 2 => role.to_uppercase(),
            Some((role, _)) => format_heading(role).to_lowercase(),
            None => device.replace('_', " "),
        }
    }

    /// Makes [`Self::read_trial_columns`] cache its result, which takes about 10 kB.
    pub fn enable_trial_column_cache(&mut self) {
        self.trial_column_cache = Some(Arc::default());
    }

    /// Returns the trial table as numeric columns; fails if it cannot be read or regenerated.
    pub fn read_trial_columns(&self) -> Result<Arc<NumericTrialTable>> {
        if let Some(retained) = &self.trial_column_cache
            && let Some(columns) = retained.get()
        {
            return Ok(columns.clone());
        }
        let columns = Arc::new(NumericTrialTable::parse(
            &self.trial_table_name(),
            self.read_trial_table()?,
        )?);
        if let Some(retained) = &self.trial_column_cache {
            retained.set(columns.clone()).ok();
        }
        Ok(columns)
    }

    /// Returns the path by which an error message refers to the trial table.
    pub fn trial_table_name(&self) -> String {
        self.directory.file_path("trials.csv").display().to_string()
    }

    /// Returns the bytes of the trial table, regenerated from the log if the file has changed.
    pub fn read_trial_table(&self) -> Result<Vec<u8>> {
        self.directory
            .read_trial_table(&self.header.layout, self.original_subject(), self.name())
    }
}
