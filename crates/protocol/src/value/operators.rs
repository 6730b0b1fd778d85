//! The operators of the expression language.
//!
//! No operator skips an operand, so evaluating an expression once checks every unit in it. An
//! invalid operand is passed on unchanged, so the first misuse is the one that is reported.

use super::Value::{self, Blank, Boolean, Duration, Invalid, Number};
use exmex::{BinOp, MakeOperators, Operator};
use std::cmp::Ordering;

const TYPE_MISMATCH: &str =
    "this mixes unlike things, such as a duration and a number with no unit";

/// An operator that is replaced with another during parsing.
pub(crate) struct OperatorOverride {
    pub written: &'static str,
    pub replacement: &'static str,
}

/// The overrides for measures, in which NaN means a missing value that the ordinary operators
/// would hide. The tokeniser never produces the replacements, so a user cannot write them.
pub(crate) const NAN_AWARE_OPERATORS: &[OperatorOverride] = &[
    OperatorOverride {
        written: "!=",
        replacement: "?!",
    },
    OperatorOverride {
        written: "at_least",
        replacement: "?>",
    },
    OperatorOverride {
        written: "at_most",
        replacement: "?<",
    },
];

/// The binding strength of the binary operators, from the loosest.
#[derive(Clone, Copy)]
enum Precedence {
    Else,
    If,
    Or,
    And,
    Comparison,
    Limit,
    Sum,
    Product,
    Power,
}

/// Supplies the table of operators to `exmex`.
#[derive(Clone, Debug)]
pub(crate) struct OperatorFactory;

impl MakeOperators<Value> for OperatorFactory {
    fn make<'a>() -> Vec<Operator<'a, Value>> {
        use Precedence::*;
        vec![
            define_binary("else", Else, apply_else),
            define_binary("if", If, apply_if),
            define_binary("or", Or, |a, b| apply_logical(a, b, |a, b| a || b)),
            define_binary("and", And, |a, b| apply_logical(a, b, |a, b| a && b)),
            define_binary("==", Comparison, |a, b| {
                require_same_type(a, b, Boolean(a == b))
            }),
            define_binary("!=", Comparison, |a, b| {
                require_same_type(a, b, Boolean(a != b))
            }),
            define_binary("<", Comparison, |a, b| compare(a, b, Ordering::is_lt)),
            define_binary("<=", Comparison, |a, b| compare(a, b, Ordering::is_le)),
            define_binary(">", Comparison, |a, b| compare(a, b, Ordering::is_gt)),
            define_binary(">=", Comparison, |a, b| compare(a, b, Ordering::is_ge)),
            define_binary("at_least", Limit, |a, b| apply_arithmetic(a, b, f64::max)),
            define_binary("at_most", Limit, |a, b| apply_arithmetic(a, b, f64::min)),
            define_binary("?!", Comparison, apply_nan_aware_not_equal),
            define_binary("?>", Limit, |a, b| apply_arithmetic(a, b, max_or_nan)),
            define_binary("?<", Limit, |a, b| apply_arithmetic(a, b, min_or_nan)),
            define_binary("+", Sum, |a, b| apply_arithmetic(a, b, |a, b| a + b)),
            Operator::make_bin_unary("-", create_bin_op(Sum, subtract), negate),
            define_binary("*", Product, multiply),
            define_binary("/", Product, divide),
            define_binary("%", Product, |a, b| apply_arithmetic(a, b, floored_modulo)),
            define_binary("^", Power, raise_to_power),
            Operator::make_unary("not", |a| apply_logical(a, a, |a, _| !a)),
            Operator::make_unary("abs", |a| apply_arithmetic(a, a, |a, _| a.abs())),
            Operator::make_unary("round", |a| apply_unary_numeric_function(a, libm::round)),
            Operator::make_unary("floor", |a| apply_unary_numeric_function(a, libm::floor)),
            Operator::make_unary("ceil", |a| apply_unary_numeric_function(a, libm::ceil)),
            Operator::make_unary("sqrt", |a| apply_unary_numeric_function(a, libm::sqrt)),
            Operator::make_unary("exp", |a| apply_unary_numeric_function(a, libm::exp)),
            Operator::make_unary("ln", |a| apply_unary_numeric_function(a, libm::log)),
        ]
    }
}

fn define_binary(
    name: &str,
    precedence: Precedence,
    apply: fn(Value, Value) -> Value,
) -> Operator<'_, Value> {
    Operator::make_bin(name, create_bin_op(precedence, apply))
}

fn create_bin_op(precedence: Precedence, apply: fn(Value, Value) -> Value) -> BinOp<Value> {
    BinOp {
        apply,
        prio: precedence as i64,
        is_commutative: false,
    }
}

/// Returns the first of the operands that is invalid, or else a new invalid value with `message`.
fn propagate_invalid(left: Value, right: Value, message: &'static str) -> Value {
    match (left, right) {
        (Invalid(_), _) => left,
        (_, Invalid(_)) => right,
        _ => Invalid(message),
    }
}

/// Applies `operation` to two numbers or two durations.
fn apply_arithmetic(left: Value, right: Value, operation: fn(f64, f64) -> f64) -> Value {
    match (left, right) {
        (Number(a), Number(b)) => Number(operation(a, b)),
        (Duration(a), Duration(b)) => Duration(operation(a, b)),
        _ => propagate_invalid(left, right, TYPE_MISMATCH),
    }
}

fn subtract(left: Value, right: Value) -> Value {
    apply_arithmetic(left, right, |a, b| a - b)
}

/// Subtracts `operand` from zero, which unlike `-` never gives a negative zero.
fn negate(operand: Value) -> Value {
    apply_arithmetic(operand, operand, |a, _| 0.0 - a)
}

fn multiply(left: Value, right: Value) -> Value {
    match (left, right) {
        (Number(a), Number(b)) => Number(a * b),
        (Duration(micros), Number(factor)) | (Number(factor), Duration(micros)) => {
            Duration((micros * factor).round())
        }
        _ => propagate_invalid(
            left,
            right,
            "only a number can multiply a number or a duration",
        ),
    }
}

fn divide(left: Value, right: Value) -> Value {
    match (left, right) {
        (Number(a), Number(b)) | (Duration(a), Duration(b)) => Number(a / b),
        (Duration(micros), Number(divisor)) => Duration((micros / divisor).round()),
        _ => propagate_invalid(left, right, TYPE_MISMATCH),
    }
}

fn raise_to_power(left: Value, right: Value) -> Value {
    match (left, right) {
        (Number(base), Number(exponent)) => Number(libm::pow(base, exponent)),
        _ => propagate_invalid(left, right, "`^` needs two numbers"),
    }
}

fn floored_modulo(dividend: f64, divisor: f64) -> f64 {
    dividend - divisor * libm::floor(dividend / divisor)
}

fn max_or_nan(a: f64, b: f64) -> f64 {
    if a < b || b.is_nan() { b } else { a }
}

fn min_or_nan(a: f64, b: f64) -> f64 {
    if a > b || b.is_nan() { b } else { a }
}

/// Returns whether the ordering of two numbers or durations satisfies `predicate`; false for NaN.
fn compare(left: Value, right: Value, predicate: fn(Ordering) -> bool) -> Value {
    match (left, right) {
        (Number(a), Number(b)) | (Duration(a), Duration(b)) => {
            Boolean(a.partial_cmp(&b).is_some_and(predicate))
        }
        _ => propagate_invalid(left, right, TYPE_MISMATCH),
    }
}

/// Returns whether the operands differ, or false if either is NaN.
fn apply_nan_aware_not_equal(left: Value, right: Value) -> Value {
    require_same_type(
        left,
        right,
        Boolean(left != right && !is_nan(left) && !is_nan(right)),
    )
}

fn is_nan(value: Value) -> bool {
    matches!(value, Number(number) if number.is_nan())
}

/// Returns `result` if both operands are valid and have the same type.
fn require_same_type(left: Value, right: Value, result: Value) -> Value {
    if left.value_type().is_some() && left.value_type() == right.value_type() {
        result
    } else {
        propagate_invalid(left, right, TYPE_MISMATCH)
    }
}

fn apply_logical(left: Value, right: Value, operation: fn(bool, bool) -> bool) -> Value {
    match (left, right) {
        (Boolean(a), Boolean(b)) => Boolean(operation(a, b)),
        _ => propagate_invalid(
            left,
            right,
            "`and`, `or` and `not` need conditions; try brackets: not (a > b)",
        ),
    }
}

fn apply_if(value: Value, condition: Value) -> Value {
    match (value.value_type(), condition) {
        (Some(_), Boolean(true)) => value,
        (Some(value_type), Boolean(false)) => Blank(value_type),
        _ => propagate_invalid(value, condition, "`if` needs a condition after it"),
    }
}

fn apply_else(value: Value, alternative: Value) -> Value {
    let result = if matches!(value, Blank(_)) {
        alternative
    } else {
        value
    };
    require_same_type(value, alternative, result)
}

fn apply_unary_numeric_function(argument: Value, function: fn(f64) -> f64) -> Value {
    match argument {
        Number(number) => Number(function(number)),
        Invalid(_) => argument,
        _ => Invalid("this function needs a number; divide a duration by 1 s first"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn units_follow_the_arithmetic() {
        assert_eq!(divide(Duration(10.0), Duration(4.0)), Number(2.5));
        assert_eq!(divide(Duration(10.0), Number(4.0)), Duration(3.0));
        assert_eq!(subtract(Duration(1.0), Number(1.0)), Invalid(TYPE_MISMATCH));
        assert_eq!(multiply(Number(2.0), Invalid("first")), Invalid("first"));
    }

    #[test]
    fn else_checks_the_type_of_the_branch_not_taken() {
        let blank = apply_if(Number(1.0), Boolean(false));
        assert_eq!(apply_else(blank, Number(2.0)), Number(2.0));
        assert_eq!(apply_else(blank, Duration(2.0)), Invalid(TYPE_MISMATCH));
    }
}
