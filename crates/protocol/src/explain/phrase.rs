//! An expression in words, and the simplification of conditions that are partly constant.

use crate::Value;

/// An expression in words, with what a caller needs to know of its structure.
#[derive(Clone, Debug)]
pub(super) struct Phrase {
    pub text: String,
    kind: PhraseKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum PhraseKind {
    /// The session's parameters decide the value.
    Constant(Value),
    /// The phrase joins two clauses with `or`.
    Disjunction,
    Other,
}

impl Phrase {
    pub(super) fn from_text(text: String) -> Self {
        Self {
            text,
            kind: PhraseKind::Other,
        }
    }

    pub(super) fn from_constant(text: String, value: Value) -> Self {
        Self {
            text,
            kind: PhraseKind::Constant(value),
        }
    }

    /// Returns the value of the expression, if the session's parameters decide it.
    pub(super) fn get_constant(&self) -> Option<Value> {
        match self.kind {
            PhraseKind::Constant(value) => Some(value),
            PhraseKind::Disjunction | PhraseKind::Other => None,
        }
    }

    /// Returns the value of a condition, if the session's parameters decide it.
    pub(super) fn get_boolean(&self) -> Option<bool> {
        match self.kind {
            PhraseKind::Constant(Value::Boolean(boolean)) => Some(boolean),
            _ => None,
        }
    }

    /// Returns whether the session's parameters make the expression equal `count`.
    pub(super) fn equals_count(&self, count: u16) -> bool {
        matches!(self.kind, PhraseKind::Constant(value) if value.to_count() == Ok(count))
    }

    /// Returns the phrase as an operand of `and`, in which a disjunction would be ambiguous.
    fn into_conjunct(self) -> Self {
        match self.kind {
            PhraseKind::Disjunction => Self::from_text(format!("either {}", self.text)),
            PhraseKind::Constant(_) | PhraseKind::Other => self,
        }
    }
}

/// Returns the disjunction of two conditions, simplified if either is constant.
pub(super) fn join_with_or(left: Phrase, right: Phrase) -> Phrase {
    match (left.get_boolean(), right.get_boolean()) {
        (Some(true), _) | (_, Some(false)) => left,
        (Some(false), _) | (_, Some(true)) => right,
        (None, None) => Phrase {
            text: format!("{} or {}", left.text, right.text),
            kind: PhraseKind::Disjunction,
        },
    }
}

/// Returns the conjunction of two conditions, simplified if either is constant.
pub(super) fn join_with_and(left: Phrase, right: Phrase) -> Phrase {
    let left = left.into_conjunct();
    let right = right.into_conjunct();
    match (left.get_boolean(), right.get_boolean()) {
        (Some(false), _) | (_, Some(true)) => left,
        (Some(true), _) | (_, Some(false)) => right,
        (None, None) => Phrase::from_text(format!("{} and {}", left.text, right.text)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn constants_are_dropped_and_nested_disjunctions_are_marked() {
        let [a, b, c] = ["a", "b", "c"].map(|text| Phrase::from_text(text.into()));
        let always = Phrase::from_constant("true".into(), Value::Boolean(true));
        assert_eq!(join_with_and(always.clone(), a.clone()).text, "a");
        assert_eq!(join_with_or(a.clone(), always).get_boolean(), Some(true));
        assert_eq!(
            join_with_and(join_with_or(a, b), c).text,
            "either a or b and c"
        );
    }
}
