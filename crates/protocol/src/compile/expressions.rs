//! Parses and type-checks the expressions of a protocol.
//!
//! An expression is type-checked by evaluating it once with a sample value for each operand. One
//! that has an error is replaced by an invalid constant, which causes no further errors.

use super::context::Context;
use super::devices::DeviceRequirement;
use super::name_resolution::{get_type_check_placeholder, resolve_operand};
use crate::protocol_file::{ProtocolFile, RawExpr};
use crate::{BuiltinVariable, Expr, Value, ValueType, VariableId};
use operant_board::Micros;
use operant_formats::document::{DiagnosticCollector, iter_entries};
use std::fmt::Display;
use std::ops::Range;

/// The description of a condition that has no trigger, for [`reject_clock_reference`].
pub(super) const UNTRIGGERED_CONDITION_DESCRIPTION: &str = "a condition on its own";

/// Compiles `text`, which is at `span`, and reports an error unless it has `expected_type`.
///
/// The expression may use `step`, and may have an `if` with no `else`.
pub(super) fn compile_unrestricted_expr(
    context: &mut Context,
    text: &str,
    span: Range<usize>,
    expected_type: Option<ValueType>,
) -> Expr {
    let opening_quote_length = usize::from(span.len() > text.len());
    let parsed = Expr::parse(text, |name, offset| {
        let start = span.start + opening_quote_length + offset;
        // The type of a name is known only if the name is the whole expression.
        let name_type = if name == text.trim() {
            expected_type
        } else {
            None
        };
        resolve_operand(context, name, start..start + name.len(), name_type)
    });
    let expr = match parsed {
        Ok(expr) => expr,
        Err(error) => {
            context.report.add_error(span, error.to_string());
            return create_invalid_expr(text);
        }
    };

    let sample = expr.evaluate(|operand| get_type_check_placeholder(context, operand));
    let Some(actual_type) = sample.value_type() else {
        if let Value::Invalid(reason) = sample
            && !reason.is_empty()
        {
            context.report.add_error(span, reason);
        }
        return create_invalid_expr(text);
    };
    if let Some(expected_type) = expected_type
        && actual_type != expected_type
    {
        report_type_mismatch(context, text.trim(), span, actual_type, expected_type);
        return create_invalid_expr(text);
    }
    if expr.has_if_without_else {
        expr
    } else {
        expr.fold_constant()
    }
}

/// Returns the placeholder for an expression whose error has been reported.
pub(super) fn create_invalid_expr(text: &str) -> Expr {
    Expr::from_constant(text, Value::default())
}

fn report_type_mismatch(
    context: &mut Context,
    text: &str,
    span: Range<usize>,
    actual: ValueType,
    expected: ValueType,
) {
    if actual != ValueType::Number || expected != ValueType::Duration {
        let message = format!(
            "expected {}, found {}",
            expected.description(),
            actual.description()
        );
        context.report.add_error(span, message);
        return;
    }
    // If `text` is a name, the unit is missing from its definition, which may be far from `span`.
    let (number_span, number) = match find_default_value(context.file, text) {
        Some(default) => (default.span(), &***default),
        None => (span, text),
    };
    context.report.add_error_with_help(
        number_span,
        format!("`{text}` has no unit, but is used as a duration"),
        format!("write it as \"{number} s\", or with ms, min or h"),
    );
}

/// Returns the default value of the parameter or variable `name`.
fn find_default_value<'f>(file: &'f ProtocolFile, name: &str) -> Option<&'f RawExpr> {
    for (param_name, param) in iter_entries(&file.params) {
        if **param_name == name {
            return Some(&param.default);
        }
    }
    for (variable_name, variable) in iter_entries(&file.variables) {
        if **variable_name == name {
            return Some(&variable.default);
        }
    }
    None
}

/// Compiles an expression that must always have a value, and so needs an `else` for each `if`.
pub(super) fn compile_expr(
    context: &mut Context,
    raw: &RawExpr,
    expected_type: Option<ValueType>,
) -> Expr {
    let expr = compile_unrestricted_expr(context, raw, raw.span(), expected_type);
    if expr.has_if_without_else {
        let help = "write: x if condition else y";
        context
            .report
            .add_error_with_help(raw.span(), "this `if` has no `else`", help);
    }
    reject_step_reference(&expr, raw, context.report);
    expr
}

/// Compiles an expression that may have an `if` with no `else`.
pub(super) fn compile_expr_with_optional_else(
    context: &mut Context,
    raw: &RawExpr,
    expected_type: Option<ValueType>,
) -> Expr {
    let expr = compile_unrestricted_expr(context, raw, raw.span(), expected_type);
    reject_step_reference(&expr, raw, context.report);
    expr
}

/// Compiles an expression whose value `convert` must accept.
///
/// A constant is checked here. Any other expression is checked by the engine as it runs.
pub(super) fn compile_validated_expr<T, E: Display>(
    context: &mut Context,
    raw: &RawExpr,
    expected_type: ValueType,
    convert: impl Fn(Value) -> Result<T, E>,
) -> Expr {
    let expr = compile_expr(context, raw, Some(expected_type));
    if let Some(value) = expr.evaluate_constant()
        && value.value_type().is_some()
        && let Err(constraint) = convert(value)
    {
        let mut message = format!("`{}` {constraint}", expr.text);
        let value_text = context.program.format_value(value);
        if value_text != expr.text {
            message += &format!(", but is {value_text}");
        }
        context.report.add_error(raw.span(), message);
        return create_invalid_expr(raw);
    }
    expr
}

/// Compiles an expression whose value is a duration, which may change during the session.
pub(super) fn compile_duration_expr(context: &mut Context, raw: &RawExpr) -> Expr {
    compile_validated_expr(context, raw, ValueType::Duration, Value::to_duration)
}

/// Compiles an expression that selects a device, which must meet `requirement`.
pub(super) fn compile_device_expr(
    context: &mut Context,
    raw: &RawExpr,
    requirement: DeviceRequirement,
) -> Expr {
    let expr = compile_expr(context, raw, Some(ValueType::Device));
    context
        .device_usages
        .add_requirement(&expr, raw.span(), requirement);
    expr
}

/// Compiles a new value for `target`, which must have the type of the variable's initial value.
///
/// `target` is `None` if its name did not resolve.
pub(super) fn compile_assigned_expr(
    context: &mut Context,
    target: Option<VariableId>,
    raw: &RawExpr,
) -> Expr {
    let Some(variable) = target else {
        return compile_expr(context, raw, None);
    };
    let variable_type = context.program.variables[variable]
        .initial_value
        .value_type();
    let expr = compile_expr(context, raw, variable_type);
    if variable_type == Some(ValueType::Device) {
        context.device_usages.add_assignment(variable, &expr);
    }
    expr
}

/// Evaluates an expression that must be known before the session starts, and applies `convert`.
///
/// Returns `None` if an error was reported.
pub(super) fn compile_constant<T, E: Display>(
    context: &mut Context,
    raw: &RawExpr,
    expected_type: ValueType,
    convert: impl Fn(Value) -> Result<T, E>,
) -> Option<T> {
    let expr = compile_validated_expr(context, raw, expected_type, &convert);
    let Some(value) = expr.evaluate_constant() else {
        let message = "this can use parameters, but nothing that changes";
        context.report.add_error(raw.span(), message);
        return None;
    };
    convert(value).ok()
}

/// Returns the constant duration in `raw`, or `None` if it is absent or an error was reported.
pub(super) fn compile_constant_duration(
    context: &mut Context,
    raw: &Option<RawExpr>,
) -> Option<Micros> {
    compile_constant(
        context,
        raw.as_ref()?,
        ValueType::Duration,
        Value::to_duration,
    )
}

/// Returns the constant count in `raw`, or `None` if it is absent or an error was reported.
pub(super) fn compile_constant_count(context: &mut Context, raw: &Option<RawExpr>) -> Option<u16> {
    compile_constant(context, raw.as_ref()?, ValueType::Number, Value::to_count)
}

/// Returns whether `expr` uses `step`, the index of a progressive ratio's requirement.
pub(super) fn references_requirement_index(expr: &Expr) -> bool {
    expr.references_builtin(|builtin| builtin == BuiltinVariable::RequirementIndex)
}

fn reject_step_reference(expr: &Expr, raw: &RawExpr, report: &mut DiagnosticCollector) {
    if references_requirement_index(expr) {
        report.add_error(raw.span(), "`step` only has a meaning in a PR formula");
    }
}

/// Reports an error if `expr` uses a clock. `usage` describes the expression in the message.
///
/// The engine has no deadline at the moment when such an expression changes, so the change would
/// take effect only at the next response.
pub(super) fn reject_clock_reference(
    usage: &str,
    expr: &Expr,
    raw: &RawExpr,
    report: &mut DiagnosticCollector,
) {
    if expr.references_builtin(BuiltinVariable::is_continuous_clock) {
        let message = format!("{usage} cannot watch a clock");
        report.add_error_with_help(raw.span(), message, "wait for a time with `after`");
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{compile_lines, list_errors};

    #[test]
    fn a_missing_unit_is_reported_at_the_parameter_definition() {
        let lines = [
            "states.main = {}",
            "params.length = 30",
            "ends.after = 'length'",
        ];
        let errors = compile_lines(&lines, &[]).unwrap_err().0;
        assert_eq!(errors[0].line, 2);
        assert_eq!(
            errors[0].message,
            "`length` has no unit, but is used as a duration"
        );
    }

    #[test]
    fn a_constant_out_of_range_is_reported_with_its_value() {
        let errors = list_errors(&[
            "states.main = {}",
            "ends = { after = '1 h', pellets = '3 / 2' }",
        ]);
        assert_eq!(
            errors,
            ["`3 / 2` must be a whole number from 0 to 60000, but is 1.5"]
        );
    }
}
