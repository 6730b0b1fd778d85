//! An expression over measures, such as `correct_trials >= 50 and accuracy >= 0.8`.
//!
//! It is the protocols' language, but every name is a number: a duration is its seconds, and a
//! condition is 1 or 0. Users' files use the names below, so each must keep its meaning.

use super::{Expr, Operand, Value, VariableId, value::NAN_AWARE_OPERATORS};
use indexmap::IndexSet;
use regex::Regex;
use std::fmt;
use std::ops::Range;
use std::sync::LazyLock;

/// The totals that can be named in any session.
pub const BUILTIN_MEASURES: [&str; 14] = [
    "pellets",
    "trials",
    "preference",
    "infusions",
    "dips",
    "drops",
    "shocks",
    "mg_per_kg",
    "minutes",
    "trial",
    "responses_a",
    "responses_b",
    "reinforcers_a",
    "reinforcers_b",
];
/// The measures that can follow a device's name and a dot.
pub const DEVICE_MEASURES: [&str; 6] = [
    "responses",
    "rate",
    "latency_s",
    "active_s",
    "pulses",
    "on_s",
];
/// The measures that can follow a state's name and a dot.
pub const STATE_MEASURES: [&str; 2] = ["entries", "time_s"];
/// The prefix that makes a column's name stand for its value on the previous trial.
pub const PREVIOUS_TRIAL_PREFIX: &str = "previous.";
/// The separator between a device's measure and the state that it is restricted to.
pub const MEASURE_STATE_SEPARATOR: &str = "_in_";

/// A parsed expression over a session's measures.
#[derive(Clone)]
pub struct Formula {
    expr: Expr,
    /// Each occurrence of a name, in order. Its index is the id of its operand in `expr`.
    occurrences: Vec<NameOccurrence>,
    /// The operands of the outermost `and`, if the expression is a conjunction.
    conjuncts: Vec<Formula>,
    /// The distinct names that the expression uses, in order of first use.
    pub names: Vec<String>,
    /// Whether the expression evaluates to a boolean, as opposed to a number.
    pub is_condition: bool,
}

/// The reason why a text is not a formula.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum FormulaError {
    /// The text is not a well-formed expression.
    #[error("{0}")]
    Syntax(String),
    /// An operator has an operand of the wrong type.
    #[error("{0}")]
    Type(&'static str),
}

/// One occurrence of a name in a formula.
#[derive(Clone)]
struct NameOccurrence {
    /// The index of the name in [`Formula::names`].
    name_index: usize,
    /// The bytes of the formula's text that the name occupies.
    range: Range<usize>,
    role: OperandTypeContext,
}

/// The role of a name in a formula.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OperandTypeContext {
    /// The name is a numeric operand.
    Number,
    /// The name is a boolean operand, which is true if its value is present and not zero.
    Condition,
    /// The name is beside `==` or `!=`, where it may be a word.
    Equality,
}

const EQUALITY_OPERATORS: [&str; 2] = ["==", "!="];

impl OperandTypeContext {
    /// Returns the role of a name that is between the texts `before` and `after`.
    fn from_context(before: &str, after: &str) -> Self {
        if is_boolean_operand(before, after) {
            return Self::Condition;
        }
        for operator in EQUALITY_OPERATORS {
            if before.trim_end().ends_with(operator) || after.trim_start().starts_with(operator) {
                return Self::Equality;
            }
        }
        Self::Number
    }
}

/// Returns whether a name stands alone after `if` or `not`, or beside `and` or `or`.
fn is_boolean_operand(before: &str, after: &str) -> bool {
    // `@` stands for the name.
    static PATTERN: LazyLock<Regex> = LazyLock::new(|| {
        let after_keyword = r"\b(if|not|and|or)[\s(]*@\s*(\)|$|(and|or|else)\b)";
        let before_keyword = r"(^|\()\s*@\s*(and|or)\b";
        Regex::new(&format!("{after_keyword}|{before_keyword}")).expect("the pattern is valid")
    });
    PATTERN.is_match(&format!("{before}@{after}"))
}

/// Returns the operands of the outermost `and` in `text`, or none if `text` is no conjunction.
fn split_conjunction(text: &str) -> Vec<&str> {
    static TOKEN: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r"[A-Za-z0-9_.]+|[()]").expect("the pattern is valid"));
    let mut operands = Vec::new();
    if !text.contains("and") {
        return operands;
    }
    let mut operand_start = 0;
    let mut depth = 0;
    for token in TOKEN.find_iter(text) {
        match token.as_str() {
            "(" => depth += 1,
            ")" => depth -= 1,
            "or" | "if" | "else" if depth == 0 => return Vec::new(),
            "and" if depth == 0 => {
                operands.push(text[operand_start..token.start()].trim());
                operand_start = token.end();
            }
            _ => {}
        }
    }
    if !operands.is_empty() {
        operands.push(text[operand_start..].trim());
    }
    operands
}

impl Formula {
    /// Parses `text` without resolving its names; fails on a syntax or type error.
    pub fn parse(text: &str) -> Result<Self, FormulaError> {
        let text = text.trim();
        let mut names = IndexSet::new();
        let mut occurrences = Vec::new();
        let mut expr =
            Expr::parse_with_operator_overrides(text, NAN_AWARE_OPERATORS, |name, start| {
                let end = start + name.len();
                occurrences.push(NameOccurrence {
                    name_index: names.insert_full(name.to_owned()).0,
                    range: start..end,
                    role: OperandTypeContext::from_context(&text[..start], &text[end..]),
                });
                Operand::Variable(VariableId(occurrences.len() - 1))
            })
            .map_err(|error| FormulaError::Syntax(error.to_string()))?;
        for operand in &mut expr.operands {
            if let Operand::Constant(Value::Duration(micros)) = *operand {
                *operand = Operand::Constant(Value::Number(micros / 1e6));
            }
        }
        let mut formula = Self {
            expr,
            occurrences,
            conjuncts: Vec::new(),
            names: names.into_iter().collect(),
            is_condition: false,
        };
        match formula.evaluate(|_| Some(1.0)) {
            Value::Invalid(reason) => return Err(FormulaError::Type(reason)),
            value => formula.is_condition = matches!(value, Value::Boolean(_)),
        }
        for operand in split_conjunction(text) {
            formula.conjuncts.push(Self::parse(operand)?);
        }
        Ok(formula)
    }

    fn evaluate(&self, get_operand: impl Fn(usize) -> Option<f64>) -> Value {
        self.expr.evaluate(|operand| {
            let Operand::Variable(id) = operand else {
                return Value::default();
            };
            let occurrence = &self.occurrences[id.0];
            let value = get_operand(occurrence.name_index);
            match occurrence.role {
                OperandTypeContext::Condition => {
                    Value::Boolean(value.is_some_and(|number| number != 0.0))
                }
                OperandTypeContext::Number | OperandTypeContext::Equality => {
                    Value::Number(value.unwrap_or(f64::NAN))
                }
            }
        })
    }

    /// Returns the formula's value, or `None` if it is undefined, as a share of nothing is.
    ///
    /// `get_operand` returns the value of the name at an index in [`Self::names`]. A comparison with
    /// a missing value is false.
    pub fn compute_value(&self, get_operand: impl Fn(usize) -> Option<f64>) -> Option<f64> {
        match self.evaluate(get_operand) {
            Value::Number(number) if number.is_finite() => Some(number),
            Value::Boolean(flag) => Some(flag.into()),
            _ => None,
        }
    }

    /// Returns the role of each occurrence of `name`, with or without [`PREVIOUS_TRIAL_PREFIX`].
    pub fn iter_operand_type_contexts(
        &self,
        name: &str,
    ) -> impl Iterator<Item = OperandTypeContext> {
        self.occurrences
            .iter()
            .filter(move |occurrence| {
                self.get_name(occurrence)
                    .trim_start_matches(PREVIOUS_TRIAL_PREFIX)
                    == name
            })
            .map(|occurrence| occurrence.role)
    }

    /// Returns the names that have only `==` or `!=` between them and `name`.
    pub fn iter_names_compared_with(&self, name: &str) -> impl Iterator<Item = &str> {
        let mut matched_names = Vec::new();
        for [left, right] in self.occurrences.array_windows() {
            let separator = self.text()[left.range.end..right.range.start].trim();
            if !EQUALITY_OPERATORS.contains(&separator) {
                continue;
            }
            if self.get_name(left) == name {
                matched_names.push(self.get_name(right));
            }
            if self.get_name(right) == name {
                matched_names.push(self.get_name(left));
            }
        }
        matched_names.into_iter()
    }

    fn get_name(&self, occurrence: &NameOccurrence) -> &str {
        &self.names[occurrence.name_index]
    }

    /// Returns the operands of the outermost `and`, or none if the formula is no conjunction.
    pub fn conjuncts(&self) -> &[Formula] {
        &self.conjuncts
    }

    /// Returns whether the expression consists of a single name.
    pub fn is_single_name(&self) -> bool {
        self.names == [self.text()]
    }

    /// Returns the expression's source text.
    pub fn text(&self) -> &str {
        &self.expr.text
    }
}

/// Pages are stamped with this text, so it must not include the addresses of the operators.
impl fmt::Debug for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        fmt::Debug::fmt(self.text(), formatter)
    }
}

impl fmt::Display for Formula {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(self.text())
    }
}

#[cfg(test)]
mod tests {
    use super::{Formula, split_conjunction};

    #[test]
    fn only_an_outermost_and_divides_a_formula_into_conjuncts() {
        let formula = Formula::parse("hand > 1 and (a or b) and not c").unwrap();
        let texts: Vec<&str> = formula.conjuncts().iter().map(Formula::text).collect();
        assert_eq!(texts, ["hand > 1", "(a or b)", "not c"]);
        for text in ["a and b or c", "x if a and b", "not (a and b)", "hand"] {
            assert!(split_conjunction(text).is_empty(), "{text}");
        }
    }

    #[test]
    fn names_are_matched_only_across_an_equality_operator() {
        let formula = Formula::parse("outcome == hit or miss != outcome and size > 1").unwrap();
        let matched_names: Vec<&str> = formula.iter_names_compared_with("outcome").collect();
        assert_eq!(matched_names, ["hit", "miss"]);
        assert_eq!(formula.iter_names_compared_with("size").count(), 0);
    }
}
