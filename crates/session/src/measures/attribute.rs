//! A subject's attributes, such as sex or cage, as factors and as operands of formulas.

use super::record::LazySessionData;
use super::{FactorLevel, NumericTrialTable};
use operant_protocol::Formula;
use operant_protocol::formula::{BUILTIN_MEASURES, OperandTypeContext};
use operant_protocol::query::Query;

/// The level of a subject that has no value for an attribute.
const UNKNOWN_LEVEL: &str = "unknown";

/// One subject's value of an attribute.
#[derive(Clone, Copy, Debug)]
pub(super) enum AttributeValue<'s> {
    Missing,
    Number(f64),
    Word(&'s str),
}

impl<'s> AttributeValue<'s> {
    pub(super) fn parse(text: &'s str) -> Self {
        if text.is_empty() {
            return Self::Missing;
        }
        match text.parse::<f64>() {
            Ok(number) if number.is_finite() => Self::Number(number),
            _ => Self::Word(text),
        }
    }

    /// Returns the subject's level when the attribute is a factor.
    pub(super) fn to_level(self) -> FactorLevel {
        match self {
            Self::Missing => FactorLevel::from_word(UNKNOWN_LEVEL),
            Self::Number(number) => FactorLevel::from_number(number),
            Self::Word(word) => FactorLevel::from_word(word),
        }
    }

    /// Returns the value of the attribute `name` in `formula`.
    ///
    /// A word can only be tested for equality, so it is missing if `formula` uses it otherwise.
    pub(super) fn to_operand(self, name: &str, formula: &Formula) -> Option<f64> {
        match self {
            Self::Number(number) => Some(number),
            Self::Word(word)
                if formula
                    .iter_operand_type_contexts(name)
                    .all(|usage| usage == OperandTypeContext::Equality) =>
            {
                Some(NumericTrialTable::hash_word_to_code(word))
            }
            Self::Word(_) | Self::Missing => None,
        }
    }
}

/// Returns the subject's value of the attribute `name`, unless the name has another meaning.
pub(super) fn find_unshadowed_subject_attribute<'s>(
    record: &LazySessionData<'s>,
    name: &str,
) -> Option<AttributeValue<'s>> {
    let run = record.session?;
    let text = run.subject_attributes.get(name)?;
    let is_shadowed = record.has_column(name)
        || run.has_param_or_counter(name)
        || run.definitions.measures.contains_key(name)
        || run.is_blinded_or_excluded(name)
        || BUILTIN_MEASURES.contains(&name)
        || Query::SESSION_FACTORS.contains(&name);
    if is_shadowed {
        return None;
    }
    Some(AttributeValue::parse(text))
}

#[cfg(test)]
mod tests {
    use crate::log::{SessionDirectory, SessionHeader, SessionSummary};
    use crate::measures::{
        FactorLevel, MeasureCache, MeasuredSession, SessionLabels, SessionObservations,
    };
    use indexmap::IndexMap;
    use operant_protocol::MeasureAndFigureDefinitions;
    use operant_protocol::query::Query;
    use std::sync::Arc;

    /// Evaluates `value` by `factors` for a female of 250 g, in a session with `summary`.
    fn observe(summary: &SessionSummary, value: &str, factors: &[&str]) -> SessionObservations {
        let mut attributes = IndexMap::new();
        for (name, text) in [("sex", "F"), ("cage", "12"), ("strain", "")] {
            attributes.insert(name.to_owned(), text.to_owned());
        }
        let run = MeasuredSession {
            directory: &SessionDirectory("unused".into()),
            header: &SessionHeader::default(),
            summary,
            definitions: &MeasureAndFigureDefinitions::default(),
            excluded_measures: &[],
            load_trial_table: &|| Ok(Arc::default()),
            load_protocol_symbols: &Arc::default,
            cache: &MeasureCache::default(),
            subject_attributes: &attributes,
            weight_g: Some(250.0),
            earlier_phase_trial_count: 0,
            hidden_names: &["intake".to_owned()],
        };
        let query = Query {
            measures: vec![value.into()],
            factors: factors.iter().map(|factor| factor.to_string()).collect(),
            ..Query::default()
        };
        let labels = SessionLabels {
            is_included_in_analysis: true,
            ..SessionLabels::default()
        };
        run.evaluate_query(&query, labels).unwrap()
    }

    fn evaluate(summary: &SessionSummary, value: &str) -> f64 {
        observe(summary, value, &[]).observations[0].values[0].value
    }

    #[test]
    fn attributes_are_factors() {
        let observed = observe(
            &SessionSummary::default(),
            "pellets",
            &["sex", "cage", "strain"],
        );
        let expected = [
            FactorLevel::from_word("F"),
            FactorLevel::from_number(12.0),
            FactorLevel::from_word("unknown"),
        ];
        assert_eq!(observed.observations[0].factor_levels, expected);
    }

    #[test]
    fn attributes_and_weight_are_operands() {
        let summary = SessionSummary::default();
        for (expression, expected) in [
            ("sex == F", 1.0),
            ("sex == M", 0.0),
            ("sex != M", 1.0),
            ("cage + 1", 13.0),
            ("cage != A1", 1.0),
            ("strain == SD", 0.0),
            ("weight / 1000", 0.25),
        ] {
            assert_eq!(evaluate(&summary, expression), expected, "{expression}");
        }
        assert!(evaluate(&summary, "sex").is_nan());
        assert!(evaluate(&summary, "strain").is_nan());
    }

    #[test]
    fn a_counter_shadows_an_attribute_or_weight_unless_it_is_hidden() {
        let mut summary = SessionSummary::default();
        for name in ["cage", "weight", "intake"] {
            summary.counters.insert(name.into(), 7.into());
        }
        assert_eq!(evaluate(&summary, "cage"), 7.0);
        assert_eq!(evaluate(&summary, "weight"), 7.0);
        assert!(evaluate(&summary, "intake").is_nan());
    }
}
