//! A session's parameters, as factors and as operands of formulas.

use super::FactorLevel;
use super::record::LazySessionData;
use operant_protocol::duration;

/// The values that one parameter had in a session, in order. There is at least one.
pub(super) struct ParameterValueHistory<'a> {
    texts: Vec<&'a str>,
}

impl<'a> ParameterValueHistory<'a> {
    /// Returns the values of the parameter `name`, or `None` if the session has no such parameter.
    pub(super) fn find(record: &'a LazySessionData, name: &str) -> Option<Self> {
        let initial = record.session?.header.params.get(name)?;
        let mut texts = vec![initial.value.as_str()];
        for change in record.get_applied_parameter_changes() {
            if change.name == name {
                texts.push(&change.value);
            }
        }
        texts.dedup_by(|later, earlier| is_same_value(later, earlier));
        Some(Self { texts })
    }

    /// Returns whether the parameter can be an operand, which a word or a device cannot.
    pub(super) fn is_numeric(&self) -> bool {
        parse_parameter_as_number(self.texts[0]).is_some()
    }

    /// Returns the parameter as an operand, which is missing if it was changed.
    pub(super) fn to_operand(&self) -> Option<f64> {
        match self.texts[..] {
            [text] => parse_parameter_as_number(text),
            _ => None,
        }
    }

    /// Returns the parameter as a level, which is a word such as `0.5 then 1` if it was changed.
    pub(super) fn to_level(&self) -> FactorLevel {
        let [text] = self.texts[..] else {
            return FactorLevel::from_word(&self.texts.join(" then "));
        };
        if let Ok(number) = text.parse() {
            return FactorLevel::from_number(number);
        }
        FactorLevel {
            numeric_sort_key: parse_parameter_as_number(text).unwrap_or(f64::INFINITY),
            word: Some(text.into()),
        }
    }
}

fn is_same_value(left: &str, right: &str) -> bool {
    match parse_parameter_as_number(left) {
        Some(number) => parse_parameter_as_number(right) == Some(number),
        None => left == right,
    }
}

/// Parses a parameter's value as a number. A duration is its seconds, and a flag is 1 or 0.
pub(super) fn parse_parameter_as_number(text: &str) -> Option<f64> {
    if let Ok(number) = text.parse() {
        return Some(number);
    }
    if let Ok(flag) = text.parse::<bool>() {
        return Some(flag.into());
    }
    Some(duration::parse(text).ok()?.as_secs_f64())
}
