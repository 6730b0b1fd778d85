//! A closed session, as the input to measures.

use super::cell::SessionSlice;
use super::evaluate::Evaluator;
use super::record::LazySessionData;
use super::resolve::{FormulaContext, Resolver};
use super::{
    MeasureCache, NumericTrialTable, ProtocolSymbols, SessionLabels, SessionObservations, observe,
};
use crate::log::{SessionDirectory, SessionHeader, SessionSummary};
use anyhow::Result;
use indexmap::IndexMap;
use operant_protocol::query::Query;
use operant_protocol::{Formula, MeasureAndFigureDefinitions};
use std::sync::Arc;

/// A closed session, with everything that its measures depend on.
#[derive(Clone, Copy)]
pub struct MeasuredSession<'s> {
    /// The session's directory, from which the log is read on demand.
    pub directory: &'s SessionDirectory,
    /// The session's header, which supplies its layout and parameters.
    pub header: &'s SessionHeader,
    /// The session's summary, which supplies whole-session totals and counters.
    pub summary: &'s SessionSummary,
    /// The named measures that formulas can refer to.
    pub definitions: &'s MeasureAndFigureDefinitions,
    /// The names of the excluded measures, which evaluate as missing.
    pub excluded_measures: &'s [String],
    /// The function that loads the trial table, which is called only if it is needed.
    pub load_trial_table: &'s dyn Fn() -> Result<Arc<NumericTrialTable>>,
    /// The function that loads the session's naming, which is called only if it is needed.
    pub load_protocol_symbols: &'s dyn Fn() -> Arc<ProtocolSymbols>,
    /// The cache of parsed formulas.
    pub cache: &'s MeasureCache,
    /// The subject's attributes by name. A value is empty if the subject has none.
    pub subject_attributes: &'s IndexMap<String, String>,
    /// The subject's weight in grams, which is the value of the measure `weight`.
    pub weight_g: Option<f64>,
    /// The number of trials in the subject's earlier sessions of the same phase.
    pub earlier_phase_trial_count: u32,
    /// The names that a blind study hides, which evaluate as missing.
    pub hidden_names: &'s [String],
}

impl MeasuredSession<'_> {
    /// Returns the value of `formula` for the whole session, or `None` if it is missing.
    ///
    /// Fails if a required file cannot be read.
    pub fn evaluate_formula(self, formula: &Formula) -> Result<Option<f64>> {
        let record = LazySessionData::new(Some(self));
        let mut resolver = Resolver::new(&record);
        let node = resolver.add_formula(formula, FormulaContext::WholeSession);
        let evaluator = Evaluator::new(&record, &resolver.graph);
        let estimates = evaluator.evaluate_nodes(&[node], &SessionSlice::Session);
        record.take_deferred_read_error()?;
        Ok(estimates[0].map(|estimate| estimate.value))
    }

    /// Evaluates `query` on the session, and returns the observations under `labels`.
    ///
    /// Fails if an expression is invalid or a required file cannot be read.
    pub fn evaluate_query(
        self,
        query: &Query,
        labels: SessionLabels,
    ) -> Result<SessionObservations> {
        let formulas = self.cache.parse_query_formulas(query)?;
        observe::evaluate_session_query(Some(self), None, query, &formulas, labels)
    }

    /// Returns whether a blind study hides `name`.
    pub(super) fn is_blinded(self, name: &str) -> bool {
        self.hidden_names.iter().any(|hidden| hidden == name)
    }

    /// Returns whether `name` is excluded or hidden, and so evaluates as missing.
    pub(super) fn is_blinded_or_excluded(self, name: &str) -> bool {
        self.is_blinded(name)
            || self
                .excluded_measures
                .iter()
                .any(|excluded| excluded == name)
    }

    /// Returns whether the session has a parameter or a counter called `name`.
    pub(super) fn has_param_or_counter(self, name: &str) -> bool {
        self.header.params.contains_key(name) || self.summary.counters.contains_key(name)
    }
}
