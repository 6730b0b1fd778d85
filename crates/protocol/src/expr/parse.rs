//! Parses the text of an expression.
//!
//! Each name and literal is replaced with a numbered placeholder, so `exmex` sees only operators,
//! brackets and placeholders.

use super::{Expr, MAX_EXPRESSION_LENGTH, Operand};
use crate::value::{OperatorFactory, OperatorOverride};
use crate::{Value, duration};
use exmex::{FlatEx, MakeOperators};
use regex::Regex;
use std::sync::LazyLock;

static TOKEN_PATTERN: LazyLock<Regex> = LazyLock::new(|| {
    let number = r"(?<number>[0-9]+,[0-9]+|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)";
    Regex::new(&format!(
        r"{number}|(?<word>[A-Za-z_µμ][A-Za-z0-9_.]*)|[<>=!]=|\S"
    ))
    .expect("the pattern is valid")
});

static OPERATOR_NAMES: LazyLock<Vec<&str>> = LazyLock::new(|| {
    OperatorFactory::make()
        .iter()
        .map(|operator| operator.repr())
        .collect()
});

/// The `exmex` source of an expression that is a single operand.
const SINGLE_OPERAND_SOURCE: &str = "{000} ";

/// A syntax error in an expression.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ExprError {
    #[error("an expression can have at most {MAX_EXPRESSION_LENGTH} characters")]
    TooLong,
    #[error("unexpected `{token}`: {advice}")]
    UnexpectedToken { token: String, advice: &'static str },
    #[error("write a percentage as a fraction, such as 0.1 for 10%")]
    Percentage,
    #[error("this expression is incomplete: look for a missing value, operator or bracket")]
    Incomplete,
}

/// Allows the error to be passed wherever a diagnostic's message is expected.
impl From<ExprError> for String {
    fn from(error: ExprError) -> Self {
        error.to_string()
    }
}

/// Returns whether `word` belongs to the expression language, and so cannot be a name.
pub(crate) fn is_reserved_word(word: &str) -> bool {
    OPERATOR_NAMES.contains(&word) || parse_boolean(word).is_some()
}

fn parse_boolean(word: &str) -> Option<bool> {
    word.to_lowercase().parse().ok()
}

impl Expr {
    /// Parses `text`, calling `resolve_name` with each name and its byte offset.
    pub(crate) fn parse(
        text: &str,
        resolve_name: impl FnMut(&str, usize) -> Operand,
    ) -> Result<Self, ExprError> {
        Self::parse_with_operator_overrides(text, &[], resolve_name)
    }

    /// Parses `text` as [`Self::parse`] does, but replaces the operators in `overrides`.
    pub(crate) fn parse_with_operator_overrides(
        text: &str,
        overrides: &[OperatorOverride],
        mut resolve_name: impl FnMut(&str, usize) -> Operand,
    ) -> Result<Self, ExprError> {
        if text.len() > MAX_EXPRESSION_LENGTH {
            return Err(ExprError::TooLong);
        }
        let mut builder = ExprBuilder::new();
        let mut tokens = TOKEN_PATTERN.captures_iter(text).peekable();
        while let Some(captures) = tokens.next() {
            let token = &captures[0];
            let operand = if captures.name("number").is_some() {
                let unit_micros = tokens
                    .peek()
                    .and_then(|next| duration::parse_unit_micros(&next[0]));
                if unit_micros.is_some() {
                    tokens.next();
                }
                Operand::Constant(parse_literal(token, unit_micros)?)
            } else if let Some(boolean) = parse_boolean(token) {
                Operand::Constant(Value::Boolean(boolean))
            } else if OPERATOR_NAMES.contains(&token) || token == "(" || token == ")" {
                builder.push_operator(token, overrides);
                continue;
            } else if let Some(name) = captures.name("word")
                && builder.previous_operand.is_none()
            {
                resolve_name(token, name.start())
            } else {
                return Err(create_token_error(token, builder.previous_operand));
            };
            if builder.previous_operand.is_some() {
                return Err(create_token_error(token, None));
            }
            builder.push_operand(operand);
        }
        builder.build(text)
    }
}

/// Parses `digits` as a duration if a unit of `unit_micros` follows, and otherwise as a number.
fn parse_literal(digits: &str, unit_micros: Option<f64>) -> Result<Value, ExprError> {
    let value = match unit_micros {
        Some(unit) => duration::parse_number_allowing_decimal_comma(digits)
            .map(|amount| Value::Duration((amount * unit).round())),
        // A decimal comma is refused here: with no unit, `2,4` could be meant as a list.
        None => digits.parse().ok().map(Value::Number),
    };
    value.ok_or_else(|| create_token_error(",", None))
}

/// Accumulates the tokens of one expression.
struct ExprBuilder {
    /// The text for `exmex`, with a space after each token.
    exmex_source: String,
    operands: Vec<Operand>,
    result_operands: Vec<Operand>,
    /// For each level of brackets, whether an `if` has been read and its `else` has not.
    is_in_condition_by_depth: Vec<bool>,
    has_if_without_else: bool,
    /// The last token, if it was an operand.
    previous_operand: Option<Operand>,
}

impl ExprBuilder {
    fn new() -> Self {
        Self {
            exmex_source: String::new(),
            operands: Vec::new(),
            result_operands: Vec::new(),
            is_in_condition_by_depth: vec![false],
            has_if_without_else: false,
            previous_operand: None,
        }
    }

    /// Appends an operator or a bracket.
    fn push_operator(&mut self, token: &str, overrides: &[OperatorOverride]) {
        match (token, self.is_in_condition_by_depth.last_mut()) {
            ("(", _) => self.is_in_condition_by_depth.push(false),
            (")", _) => {
                self.has_if_without_else |= self.is_in_condition_by_depth.pop() == Some(true)
            }
            ("if", Some(in_condition)) => *in_condition = true,
            ("else", Some(in_condition)) => *in_condition = false,
            _ => {}
        }
        match overrides.iter().find(|entry| entry.written == token) {
            Some(entry) => self.exmex_source.push_str(entry.replacement),
            None => self.exmex_source.push_str(token),
        }
        self.exmex_source.push(' ');
        self.previous_operand = None;
    }

    fn push_operand(&mut self, operand: Operand) {
        // The index is padded because `exmex` sorts its variables by name.
        self.exmex_source += &format!("{{{:03}}} ", self.operands.len());
        self.operands.push(operand);
        if !self.is_in_condition_by_depth.contains(&true) {
            self.result_operands.push(operand);
        }
        self.previous_operand = Some(operand);
    }

    fn build(self, text: &str) -> Result<Expr, ExprError> {
        let has_postfix_percent = self.exmex_source.ends_with("% ")
            || ["% and", "% or", "% )"]
                .iter()
                .any(|pattern| self.exmex_source.contains(pattern));
        if has_postfix_percent {
            return Err(ExprError::Percentage);
        }
        let tree = if self.exmex_source == SINGLE_OPERAND_SOURCE {
            None
        } else {
            let tree =
                FlatEx::parse_wo_compile(&self.exmex_source).map_err(|_| ExprError::Incomplete)?;
            Some(Box::new(tree))
        };
        Ok(Expr {
            text: text.trim().into(),
            operands: self.operands,
            operands_outside_conditions: self.result_operands,
            has_if_without_else: self.has_if_without_else
                || self.is_in_condition_by_depth.contains(&true),
            tree,
        })
    }
}

/// Returns the error for an unexpected `token`, with advice on the likeliest mistake.
fn create_token_error(token: &str, previous_operand: Option<Operand>) -> ExprError {
    let advice = match (token, previous_operand) {
        (",", _) => {
            "decimals take a point, thousands take no mark, and limits are written `x at_least 1 at_most 9`"
        }
        ("–" | "—" | "−" | "×" | "÷" | "≤" | "≥" | "≠", _) => {
            "write - * / <= >= != as on a keyboard"
        }
        ("=", _) => "to compare, write ==",
        ("&" | "|" | "!", _) => "write and, or, not",
        ("'" | "\"", _) => {
            "names and words take no quotes of their own; declare a word with `one_of`"
        }
        (_, Some(Operand::Constant(Value::Number(_)))) => "the units are ms, s, min and h",
        _ => "is an operator missing before it?",
    };
    ExprError::UnexpectedToken {
        token: token.into(),
        advice,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::VariableId;

    fn parse(text: &str) -> Result<Expr, ExprError> {
        Expr::parse(text, |_name, offset| Operand::Variable(VariableId(offset)))
    }

    #[test]
    fn units_and_precedence_are_applied() {
        let expr = parse("1 min + 2 * 1,5 s").unwrap();
        assert_eq!(expr.evaluate_constant(), Some(Value::Duration(63e6)));
    }

    #[test]
    fn a_condition_is_not_a_result_operand() {
        let expr = parse("a if b").unwrap();
        assert_eq!(
            expr.operands_outside_conditions,
            [Operand::Variable(VariableId(0))]
        );
        assert!(expr.has_if_without_else);
        assert!(!parse("a if b else c").unwrap().has_if_without_else);
    }

    #[test]
    fn syntax_errors_are_classified() {
        assert_eq!(parse("10%").unwrap_err(), ExprError::Percentage);
        assert_eq!(parse("1 +").unwrap_err(), ExprError::Incomplete);
        assert_eq!(
            parse("a = 1").unwrap_err().to_string(),
            "unexpected `=`: to compare, write =="
        );
    }
}
