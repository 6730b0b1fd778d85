//! Response counters, such as `lever.responses_in_trial` and `lever.total_in_cue`, and the periods
//! that they can be restricted to.
//!
//! A counter is created when an expression first names it, so its index depends on the order in
//! which expressions are compiled.

use super::context::Context;
use super::symbols::{NameKind, validate_name};
use crate::protocol_file::ProtocolFile;
use crate::{CounterScope, DeviceOrScheduleAttribute, Operand, ResponseCounter, StateId, Value};
use operant_formats::document::iter_entries;
use std::ops::Range;

const MAX_RESPONSE_COUNTERS: usize = 256;
/// The words after `responses_in_` that name a scope, rather than a state or a period.
const SCOPE_NAMES: [&str; 2] = ["trial", "state"];

/// The meaning of the part of a counter's name that follows the dot.
#[derive(Debug, PartialEq)]
struct CounterSuffix<'n> {
    scope: CounterScope,
    /// The state or period in which responses are counted; `None` counts them in every state.
    period_name: Option<&'n str>,
}

impl<'n> CounterSuffix<'n> {
    fn parse(suffix: &'n str) -> Option<Self> {
        let (scope, period_name) = match suffix.strip_prefix("responses_in_") {
            Some("trial") => (CounterScope::Trial, None),
            Some("state") => (CounterScope::State, None),
            Some(period_name) => (CounterScope::Trial, Some(period_name)),
            None => (
                CounterScope::Session,
                Some(suffix.strip_prefix("total_in_")?),
            ),
        };
        Some(Self { scope, period_name })
    }
}

/// Reports each period whose name is ambiguous in a counter, or that lists an unknown state.
pub(super) fn check_periods(context: &mut Context) {
    for (name, state_names) in iter_entries(&context.file.periods) {
        validate_name(name, context.report);
        if SCOPE_NAMES.contains(&name.as_str()) || find_state(context.file, name).is_some() {
            let message = format!("`{}` already means something in a count", **name);
            context
                .report
                .add_error_with_help(name.span(), message, "rename it");
        }
        for state_name in state_names.iter() {
            context.resolve_state(state_name);
        }
    }
}

/// Returns the operand for the response counter `name`, adding the counter if it is new.
///
/// Returns `None` if `name` does not have the form of a counter on an input device.
pub(super) fn resolve_response_counter(
    context: &mut Context,
    name: &str,
    span: Range<usize>,
) -> Option<Operand> {
    let (owner, suffix) = name.split_once('.')?;
    let Operand::Constant(Value::Device(device)) = context.symbols.get(owner)? else {
        return None;
    };
    context.program.wiring.devices[device].input?;
    let suffix = CounterSuffix::parse(suffix)?;

    let mut counter = ResponseCounter {
        device,
        state_filter: None,
        scope: suffix.scope,
    };
    if let Some(period_name) = suffix.period_name {
        let states = resolve_period_or_state(context.file, period_name);
        if states.is_empty() {
            report_unknown_period(context, period_name, span.clone());
        }
        counter.state_filter = Some((period_name.to_owned(), states));
    }
    context.symbols.references.insert(NameKind::Operand, owner);
    context.program.referenced_devices.insert(device);

    let counters = &mut context.program.response_counters;
    if let Some(index) = counters.iter().position(|existing| *existing == counter) {
        return Some(Operand::Attribute(
            DeviceOrScheduleAttribute::ResponseCounter(index),
        ));
    }
    let index = counters.len();
    if index == MAX_RESPONSE_COUNTERS {
        let message = format!("a protocol can have at most {MAX_RESPONSE_COUNTERS} such counts");
        context.report.add_error(span, message);
        return Some(Operand::Constant(Value::default()));
    }
    counters.push(counter);
    Some(Operand::Attribute(
        DeviceOrScheduleAttribute::ResponseCounter(index),
    ))
}

/// Returns the states of the period `name`, or else the one state of that name, or else none.
fn resolve_period_or_state(file: &ProtocolFile, name: &str) -> Vec<StateId> {
    for (period_name, state_names) in iter_entries(&file.periods) {
        if **period_name == name {
            return state_names
                .iter()
                .filter_map(|state_name| find_state(file, state_name))
                .collect();
        }
    }
    Vec::from_iter(find_state(file, name))
}

fn find_state(file: &ProtocolFile, name: &str) -> Option<StateId> {
    let index = iter_entries(&file.states).position(|(state_name, _)| **state_name == name)?;
    Some(StateId(index))
}

fn report_unknown_period(context: &mut Context, name: &str, span: Range<usize>) {
    let mut known_names = Vec::new();
    known_names.extend(iter_entries(&context.file.periods).map(|(known, _)| known.as_str()));
    known_names.extend(iter_entries(&context.file.states).map(|(known, _)| known.as_str()));
    known_names.extend(SCOPE_NAMES);
    // `total_in_trial` is invalid, and must not get the suggestion `trial`.
    known_names.retain(|known| *known != name);
    context
        .report
        .add_unknown_name(span, "state or period", name, known_names);
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{MINIMAL_PROTOCOL, compile_lines};
    use crate::{CounterScope, StateId};

    #[test]
    fn each_distinct_counter_is_created_once_in_order_of_first_use() {
        let lines = [
            MINIMAL_PROTOCOL,
            "counters.a = 'left_key.total_in_main + left_key.responses_in_state'",
            "counters.b = 'left_key.total_in_main'",
        ];
        let counters = compile_lines(&lines, &[]).unwrap().response_counters;
        let scopes: Vec<_> = counters.iter().map(|counter| counter.scope).collect();
        assert_eq!(scopes, [CounterScope::Session, CounterScope::State]);
        assert_eq!(
            counters[0].state_filter,
            Some(("main".into(), vec![StateId(0)]))
        );
    }
}
