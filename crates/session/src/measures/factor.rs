//! The meaning of each of a query's `by` in one session.

use super::attribute::find_unshadowed_subject_attribute;
use super::dimension::MeasureDimension;
use super::graph::NodeId;
use super::parameter::ParameterValueHistory;
use super::record::LazySessionData;
use super::resolve::{FormulaContext, Resolver};
use super::variable::VariableHistory;
use super::{FactorLevel, MeasuredSession, NumericTrialTable, SessionLabels};
use crate::log::BlindingMask;
use operant_protocol::Formula;
use operant_protocol::query::Query;

/// The labels that a table has without a column of that name in the query.
const TABLE_LABEL_FACTOR_NAMES: [&str; 5] = ["subject", "group", "phase", "date", "session"];

/// Something by which a session's observations are divided.
pub(super) enum Factor {
    /// The whole session has this level, or it has none.
    Session(Option<FactorLevel>),
    /// Each trial's level is its value of this node.
    Trial(NodeId),
    /// The level at each time is the value of a variable.
    Variable(VariableHistory),
}

impl Factor {
    /// Resolves `formula` as a factor of the session that has `labels`.
    pub(super) fn resolve<'s>(
        resolver: &mut Resolver<'_, 's>,
        formula: &'s Formula,
        labels: &SessionLabels,
    ) -> Self {
        let record = resolver.record;
        let name = formula.text();
        if TABLE_LABEL_FACTOR_NAMES.contains(&name)
            || record.session.is_some() && Query::SESSION_FACTORS.contains(&name)
        {
            let level = find_session_factor_level(record.session, labels, name);
            if level.is_none() {
                resolver.unknown_names.push(name.into());
            }
            return Self::Session(level);
        }
        if let Some(attribute) = find_unshadowed_subject_attribute(record, name) {
            return Self::Session(Some(attribute.to_level()));
        }
        if let Some(factor) = resolve_variable_or_parameter(record, name) {
            return factor;
        }
        let node = resolver.add_formula(formula, FormulaContext::Selector);
        match resolver.graph.get_node(node).dimension {
            MeasureDimension::Constant(None) => Self::Session(None),
            MeasureDimension::Constant(Some(value)) => {
                Self::Session(Some(decode_level(record, value)))
            }
            _ => Self::Trial(node),
        }
    }
}

/// Returns `value` as a level. The trial table is read only if `value` is the code of a word.
pub(super) fn decode_level(record: &LazySessionData, value: f64) -> FactorLevel {
    if NumericTrialTable::is_word_code(value) {
        return record.get_trial_table().decode_level(value);
    }
    FactorLevel::from_number(value)
}

/// Returns the factor for a variable or parameter, unless a column or measure has its `name`.
fn resolve_variable_or_parameter(record: &LazySessionData, name: &str) -> Option<Factor> {
    let run = record.session?;
    if run.header.layout.trial_columns.contains_key(name)
        || run.definitions.measures.contains_key(name)
    {
        return None;
    }
    let is_variable = record.get_protocol_symbols().variable_names.contains(name);
    if !is_variable && !run.header.params.contains_key(name) {
        return None;
    }
    if run.is_blinded(name) {
        return Some(Factor::Session(Some(FactorLevel::from_word(
            BlindingMask::REDACTED_VALUE,
        ))));
    }
    if is_variable {
        let history = VariableHistory::read(run, name, record.session_end.time);
        return Some(Factor::Variable(record.unwrap_or_defer_error(history)));
    }
    let parameter = ParameterValueHistory::find(record, name)?;
    Some(Factor::Session(Some(parameter.to_level())))
}

/// Returns the session's level of `name`, which is one of [`Query::SESSION_FACTORS`].
fn find_session_factor_level(
    run: Option<MeasuredSession>,
    labels: &SessionLabels,
    name: &str,
) -> Option<FactorLevel> {
    let word = match name {
        "subject" => &labels.subject,
        "group" => labels.group.as_ref()?,
        "date" => &labels.date?.to_string(),
        "session" => return find_session_number_level(labels),
        "phase" => match &labels.phase {
            Some(phase) => phase,
            None => &run?.header.protocol_name,
        },
        "protocol" => &run?.header.protocol_name,
        "study" => &run?.header.study.as_ref()?.study,
        "chamber" => run?.header.chamber.as_ref()?,
        "treatment" => return find_treatment_level(run?),
        _ => return None,
    };
    Some(FactorLevel::from_word(word))
}

fn find_session_number_level(labels: &SessionLabels) -> Option<FactorLevel> {
    if let Some(number) = labels.number_in_phase {
        return Some(FactorLevel::from_number(number.into()));
    }
    if labels.session.is_empty() {
        return None;
    }
    match labels.session.parse() {
        Ok(number) => Some(FactorLevel::from_number(number)),
        Err(_) => Some(FactorLevel::from_word(&labels.session)),
    }
}

/// Returns the session's treatment, ranked in the order in which its study lists them.
fn find_treatment_level(run: MeasuredSession) -> Option<FactorLevel> {
    let study_metadata = run.header.study.as_ref()?;
    let rank = match study_metadata.treatment_index {
        Some(index) => index as f64,
        None => -1.0,
    };
    Some(FactorLevel {
        numeric_sort_key: rank,
        word: Some(study_metadata.treatment.clone()?),
    })
}
