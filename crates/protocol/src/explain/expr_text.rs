//! Rewrites the text of one expression in words, by recursive descent.
//!
//! It works on the text because a compiled [`Expr`] does not expose its syntax tree.

use super::english::{quote_name, replace_underscores};
use super::phrase::{Phrase, join_with_and, join_with_or};
use super::phraser::Phraser;
use super::syntax::{NAME_OR_OPERATOR_PATTERN, split_at_keyword, strip_outer_brackets};
use crate::{Expr, Operand, Value, VariableId};
use itertools::Itertools;
use regex::Captures;
use std::collections::HashMap;

/// A non-constant operand, for a name whose meaning is irrelevant or unknown.
const PLACEHOLDER_OPERAND: Operand = Operand::Variable(VariableId(0));

/// Describes any part of the text of one expression.
pub(super) struct ExprTextPhraser<'p> {
    phraser: Phraser<'p>,
    operands_by_name: HashMap<String, Operand>,
}

impl<'p> ExprTextPhraser<'p> {
    pub(super) fn new(phraser: Phraser<'p>, expr: &Expr) -> Self {
        Self {
            phraser,
            operands_by_name: map_names_to_operands(expr),
        }
    }

    pub(super) fn phrase_condition(&self, text: &str) -> Phrase {
        let text = strip_outer_brackets(text);
        if let Some((left, right)) = split_at_keyword(text, "or") {
            return join_with_or(self.phrase_condition(left), self.phrase_condition(right));
        }
        if let Some((left, right)) = split_at_keyword(text, "and") {
            return join_with_and(self.phrase_condition(left), self.phrase_condition(right));
        }
        if let Some(("", operand)) = split_at_keyword(text, "not") {
            return self.phrase_negation(strip_outer_brackets(operand));
        }
        if self.is_variable(text) {
            return Phrase::from_text(format!("{} was true", quote_name(text)));
        }
        self.phrase_value(text)
    }

    fn phrase_negation(&self, operand: &str) -> Phrase {
        if self.is_variable(operand) {
            return Phrase::from_text(format!("{} was false", quote_name(operand)));
        }
        let condition = self.phrase_condition(operand);
        if let Some(boolean) = condition.get_boolean() {
            return self.phraser.phrase_constant(Value::Boolean(!boolean));
        }
        let the = self.phraser.article;
        Phrase::from_text(format!("it was not {the}case that {}", condition.text))
    }

    fn is_variable(&self, name: &str) -> bool {
        matches!(self.operands_by_name.get(name), Some(Operand::Variable(_)))
    }

    pub(super) fn phrase_value(&self, text: &str) -> Phrase {
        let text = strip_outer_brackets(text);
        if let Some((value, rest)) = split_at_keyword(text, "if") {
            let (condition, alternative) = split_at_keyword(rest, "else").unwrap_or((rest, ""));
            return self.phrase_if_else(value, condition, alternative);
        }
        let is_comparison = text.contains(['<', '>', '=']);
        for keyword in ["at_most", "at_least"] {
            if !is_comparison && let Some((value, limit)) = split_at_keyword(text, keyword) {
                let value = self.phrase_value(value).text;
                let limit = self.phrase_value(limit).text;
                return Phrase::from_text(format!(
                    "{value} ({} {limit})",
                    replace_underscores(keyword)
                ));
            }
        }
        if let Some(value) = self.evaluate_constant(text) {
            return self.phraser.phrase_constant(value);
        }
        let text = text.replace('%', " modulo ");
        let words = NAME_OR_OPERATOR_PATTERN
            .replace_all(&text, |word: &Captures| self.describe_token(&word[0]));
        Phrase::from_text(words.split_whitespace().join(" "))
    }

    fn phrase_if_else(&self, value: &str, condition: &str, alternative: &str) -> Phrase {
        let condition = self.phrase_condition(condition);
        match condition.get_boolean() {
            Some(true) => self.phrase_value(value),
            Some(false) => self.phrase_value(alternative),
            None => Phrase::from_text(format!(
                "{} if {} (otherwise {})",
                self.phrase_value(value).text,
                condition.text,
                self.phrase_value(alternative).text
            )),
        }
    }

    /// Returns the value of `text`, if it has only literals and parameters.
    fn evaluate_constant(&self, text: &str) -> Option<Value> {
        let parsed = Expr::parse(text, |name, _offset| {
            *self
                .operands_by_name
                .get(name)
                .unwrap_or(&PLACEHOLDER_OPERAND)
        });
        parsed.ok()?.evaluate_constant()
    }

    /// Describes one match of [`NAME_OR_OPERATOR_PATTERN`].
    fn describe_token(&self, word: &str) -> String {
        match self.operands_by_name.get(word) {
            Some(&Operand::Constant(value)) => self.phraser.phrase_constant(value).text,
            Some(&Operand::Attribute(attribute)) => self.phraser.describe_attribute(attribute),
            Some(&Operand::Builtin(builtin)) => self.phraser.describe_builtin(builtin, word),
            Some(Operand::Variable(_)) => quote_name(word),
            None => self.describe_operator(word),
        }
    }

    fn describe_operator(&self, operator: &str) -> String {
        let the = self.phraser.article;
        match operator {
            "==" => " was ".into(),
            "!=" => " was not ".into(),
            "<" => " was under ".into(),
            "<=" => " was at most ".into(),
            ">" => " was over ".into(),
            ">=" => " was at least ".into(),
            "*" => "×".into(),
            "at_least" => "but at least".into(),
            "at_most" => "but at most".into(),
            "else" => "and otherwise".into(),
            "ceil" => format!("{the}whole number at or above "),
            "floor" => format!("{the}whole number at or below "),
            "round" => format!("{the}whole number nearest "),
            _ => replace_underscores(operator),
        }
    }
}

/// Returns the operand that each name in `expr` was resolved to.
fn map_names_to_operands(expr: &Expr) -> HashMap<String, Operand> {
    // A second parse lists the names, and marks which operands are names and not literals.
    let mut names = Vec::new();
    let parsed = Expr::parse(&expr.text, |name, _offset| {
        names.push(name.to_owned());
        PLACEHOLDER_OPERAND
    });
    let Ok(marked) = parsed else {
        return HashMap::new();
    };
    let mut named_operands = Vec::new();
    for (&marker, &operand) in marked.operands.iter().zip(&expr.operands) {
        if marker == PLACEHOLDER_OPERAND {
            named_operands.push(operand);
        }
    }
    names.into_iter().zip(named_operands).collect()
}
