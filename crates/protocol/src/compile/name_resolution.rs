//! Resolves the names in expressions to operands, and records what the program thereby depends on.

use super::context::Context;
use super::response_counters::resolve_response_counter;
use super::schedule_kind::is_last_requirement_duration;
use super::symbols::NameKind;
use crate::{BuiltinVariable, DeviceId, DeviceOrScheduleAttribute, Operand, Value, ValueType};
use std::ops::Range;

/// A built-in name that is not in the symbol table, so that a protocol's own name takes precedence.
const TIME_OF_DAY_NAME: &str = "time_of_day";

/// Returns the operand that `name` stands for.
///
/// An unknown name is reported at `span`, and resolves to the suggested name or else to an invalid
/// value. If `expected_type` is given, only names of that type are suggested.
pub(super) fn resolve_operand(
    context: &mut Context,
    name: &str,
    span: Range<usize>,
    expected_type: Option<ValueType>,
) -> Operand {
    if let Some(operand) = look_up_and_mark_referenced(context, name) {
        return operand;
    }
    if name == TIME_OF_DAY_NAME {
        context.program.uses_time_of_day = true;
        return Operand::Builtin(BuiltinVariable::TimeOfDay);
    }
    if let Some(operand) = resolve_response_counter(context, name, span.clone()) {
        return operand;
    }
    let candidates = list_suggestion_candidates(context, name, expected_type);
    let noun = match expected_type {
        Some(ValueType::Device) => "device",
        _ => "name",
    };
    let known_names = candidates.iter().map(String::as_str);
    if let Some(suggestion) = context
        .report
        .add_unknown_name(span, noun, name, known_names)
        && let Some(operand) = look_up_and_mark_referenced(context, suggestion)
    {
        return operand;
    }
    Operand::Constant(Value::default())
}

/// Looks `name` up in the symbol table and, if it is defined, records that the program uses it.
fn look_up_and_mark_referenced(context: &mut Context, name: &str) -> Option<Operand> {
    let operand = context.symbols.get(name)?;
    context.symbols.references.insert(NameKind::Operand, name);
    match operand {
        Operand::Attribute(
            DeviceOrScheduleAttribute::MasterActive(_) | DeviceOrScheduleAttribute::MasterEnded,
        ) => {
            context.program.needs_live_master = true;
        }
        Operand::Constant(Value::Device(id))
        | Operand::Attribute(
            DeviceOrScheduleAttribute::ResponseCount(id) | DeviceOrScheduleAttribute::Active(id),
        ) => {
            context.program.referenced_devices.insert(id);
        }
        _ => {}
    }
    Some(operand)
}

/// Returns the names that `unknown_name` could be a misspelling of.
fn list_suggestion_candidates(
    context: &Context,
    unknown_name: &str,
    expected_type: Option<ValueType>,
) -> Vec<String> {
    let mut candidates = Vec::new();
    for (name, operand) in context.symbols.iter() {
        if expected_type.is_none()
            || get_type_check_placeholder(context, operand).value_type() == expected_type
        {
            candidates.push(name.to_owned());
        }
    }
    if let Some((owner, _)) = unknown_name.split_once('.')
        && context.symbols.get(&format!("{owner}.responses")).is_some()
    {
        candidates.push(format!("{owner}.responses_in_trial"));
        candidates.push(format!("{owner}.responses_in_state"));
    }
    if expected_type.is_none() {
        candidates.push(TIME_OF_DAY_NAME.into());
    }
    candidates
}

/// Returns a value of the type that `operand` has, with which an expression can be type-checked.
pub(super) fn get_type_check_placeholder(context: &Context, operand: Operand) -> Value {
    match operand {
        Operand::Constant(value) => value,
        Operand::Variable(id) => context.program.variables[id].initial_value,
        Operand::Builtin(BuiltinVariable::LastResponseDevice) => Value::Device(DeviceId(0)),
        Operand::Builtin(
            BuiltinVariable::SessionTime
            | BuiltinVariable::StateTime
            | BuiltinVariable::ResponseDuration
            | BuiltinVariable::TimeOfDay,
        ) => Value::Duration(1.0),
        Operand::Attribute(
            DeviceOrScheduleAttribute::Active(_)
            | DeviceOrScheduleAttribute::MasterActive(_)
            | DeviceOrScheduleAttribute::MasterEnded,
        ) => Value::Boolean(false),
        Operand::Attribute(DeviceOrScheduleAttribute::LastRequirement(id))
            if is_last_requirement_duration(context.file, id) =>
        {
            Value::Duration(1.0)
        }
        _ => Value::Number(1.0),
    }
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{MINIMAL_PROTOCOL, compile_lines};

    #[test]
    fn a_variable_shadows_time_of_day() {
        let counter = "counters.now = 'time_of_day'";
        let program = compile_lines(&[MINIMAL_PROTOCOL, counter], &[]).unwrap();
        assert!(program.uses_time_of_day);
        let lines = [MINIMAL_PROTOCOL, counter, "variables.time_of_day = 0"];
        assert!(!compile_lines(&lines, &[]).unwrap().uses_time_of_day);
    }

    #[test]
    fn a_response_counter_can_be_suggested() {
        let lines = [
            MINIMAL_PROTOCOL,
            "counters.n = 'left_key.responses_n_trial'",
        ];
        let errors = compile_lines(&lines, &[]).unwrap_err().0;
        let expected = "did you mean `left_key.responses_in_trial`?";
        assert_eq!(errors[0].help.as_deref(), Some(expected));
    }
}
