//! Answers a query for one session.

use super::evaluate::Evaluator;
use super::factor::Factor;
use super::grouping::Grouping;
use super::record::LazySessionData;
use super::resolve::{FormulaContext, Resolver};
use super::response_table::ResponseTable;
use super::sampler::QuerySampler;
use super::{MeasuredSession, NumericTrialTable, SessionLabels, SessionObservations, Title};
use anyhow::Result;
use operant_protocol::definitions::format_heading;
use operant_protocol::formula::{BUILTIN_MEASURES, DEVICE_MEASURES};
use operant_protocol::query::{ObservationUnit, Query};
use operant_protocol::{Formula, WEIGHT_NAME};
use std::sync::Arc;

/// Evaluates `query` on `run`, or else on a table's `columns`.
///
/// `formulas` are the query's values, then its factors, then any condition. Fails if a required
/// file cannot be read, or if the query divides the session into too many cells.
pub(super) fn evaluate_session_query(
    run: Option<MeasuredSession>,
    columns: Option<NumericTrialTable>,
    query: &Query,
    formulas: &[Arc<Formula>],
    labels: SessionLabels,
) -> Result<SessionObservations> {
    let mut record = LazySessionData::new(run);
    if let Some(columns) = columns {
        record.set_trial_table(columns);
    } else if query.observation_unit == ObservationUnit::Response {
        record.set_response_table(ResponseTable::build(&record));
    }

    // Every name is resolved before any is evaluated, so that the log is read once.
    let mut resolver = Resolver::new(&record);
    let (value_formulas, selector_formulas) = formulas.split_at(query.measures.len());
    let grouping = resolve_grouping(&mut resolver, query, selector_formulas, &labels);
    let context = choose_formula_context(query, &grouping);
    let mut values = Vec::new();
    for formula in value_formulas {
        values.push(resolver.add_formula(formula, context));
    }
    let mut events = None;
    if let Some(window) = &query.window {
        events = resolver.resolve_event(&window.event);
    }

    let mut observed = SessionObservations {
        labels,
        ..SessionObservations::default()
    };
    if grouping.is_session_selected {
        let sampler = QuerySampler {
            evaluator: Evaluator::new(&record, &resolver.graph),
            query,
            measure_nodes: &values,
            grouping: &grouping,
        };
        observed.session_wide_factor_levels = grouping.list_session_levels();
        observed.observations = match (&query.window, &events) {
            _ if query.observation_unit != ObservationUnit::Cell => sampler.observe_rows(),
            (Some(window), Some(events)) => sampler.observe_windows(window, events),
            (Some(_), None) => Vec::new(),
            _ if context == FormulaContext::WholeSession && run.is_some() => {
                sampler.observe_session()
            }
            _ => sampler.observe_groups_and_bins()?,
        };
    }
    record.take_deferred_read_error()?;

    for &node in &values {
        // In windows, a count is a mean for each event, and so is missing if there are none.
        let is_additive = resolver.graph.get_node(node).dimension.is_additive();
        observed
            .is_count_by_measure
            .push(is_additive && query.window.is_none());
    }
    for text in query.measures.iter().chain(&query.factors) {
        observed.titles.push(create_title(run, text));
    }
    observed.unknown_names = resolver.unknown_names;
    if !observed.unknown_names.is_empty() {
        observed.suggested_names = list_known_names(&record);
    }
    Ok(observed)
}

/// Resolves `formulas`, which are the factors of `query` and then any condition.
fn resolve_grouping<'s>(
    resolver: &mut Resolver<'_, 's>,
    query: &Query,
    formulas: &'s [Arc<Formula>],
    labels: &SessionLabels,
) -> Grouping {
    let mut factors = Vec::new();
    for formula in &formulas[..query.factors.len()] {
        factors.push(Factor::resolve(resolver, formula, labels));
    }
    let mut grouping = Grouping::new(factors, labels);
    if let Some(condition) = formulas.get(query.factors.len()) {
        grouping.apply_filter_condition(resolver, condition);
    }
    grouping
}

/// Returns the context of the query's values.
fn choose_formula_context(query: &Query, grouping: &Grouping) -> FormulaContext {
    let divides_session = query.observation_unit != ObservationUnit::Cell
        || query.bin_width.is_some()
        || query.window.is_some()
        || grouping.depends_on_trials()
        || grouping.has_variable_factor();
    if divides_session {
        return FormulaContext::Part;
    }
    FormulaContext::WholeSession
}

/// Returns the title of the expression `text`, which is its label if it names a measure.
fn create_title(run: Option<MeasuredSession>, text: &str) -> Title {
    if let Some(run) = run
        && let Some(measure) = run.definitions.measures.get(text)
    {
        return Title {
            with_unit: measure.label.clone(),
            without_unit: measure.label_without_unit.clone(),
        };
    }
    match text.strip_suffix("_s") {
        Some(name) => Title::with_qualifier(&format_expression_as_heading(name), "s"),
        None => Title::new(&format_expression_as_heading(text)),
    }
}

/// Formats an expression as a heading: `left_lever.rate` becomes `Left lever responses per min`.
fn format_expression_as_heading(text: &str) -> String {
    format_heading(
        &text
            .replace(".rate", " responses per min")
            .replace('.', " "),
    )
}

/// Returns valid names, from which a replacement for an unknown one can be suggested.
fn list_known_names(record: &LazySessionData) -> Vec<String> {
    let mut names = Vec::new();
    let Some(run) = record.session else {
        return names;
    };
    let layout = &run.header.layout;
    names.extend(run.definitions.measures.keys().cloned());
    names.extend(run.summary.counters.keys().cloned());
    names.extend(layout.trial_columns.keys().cloned());
    names.extend(run.header.params.keys().cloned());
    names.extend(BUILTIN_MEASURES.map(String::from));
    names.extend(Query::SESSION_FACTORS.map(String::from));
    names.extend(run.subject_attributes.keys().cloned());
    names.push(WEIGHT_NAME.into());
    let devices = layout.devices.iter().map(|device| &device.name);
    for owner in devices.chain(record.get_protocol_symbols().device_name_by_role.keys()) {
        for word in DEVICE_MEASURES {
            names.push(format!("{owner}.{word}"));
        }
    }
    names
}
