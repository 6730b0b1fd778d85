//! Compiles `[states]` and `start`: each state's outputs and rules, and the first state of each part.

use super::FILE_START_SPAN;
use super::actions::{ActionKeys, resolve_schedule_list};
use super::context::Context;
use super::devices::DeviceRequirement;
use super::expressions::{
    UNTRIGGERED_CONDITION_DESCRIPTION, compile_constant, compile_constant_duration,
    compile_device_expr, compile_duration_expr, compile_expr, compile_expr_with_optional_else,
    compile_unrestricted_expr, reject_clock_reference,
};
use super::limits::{MAX_LIST_LENGTH, truncate_and_report_excess};
use super::symbols::validate_name;
use crate::protocol_file::{self, ClockMode, RawExpr, SpannedName};
use crate::{
    Expr, Flash, Program, RequirementKind, Rule, ScheduleId, State, StateId, Transition, Trigger,
    Value, ValueType,
};
use operant_board::Micros;
use operant_formats::document::{OneOrMany, Spanned, get_items, iter_entries};

const MAX_RULES_PER_STATE: usize = 64;
const MAX_PARALLEL_STATE_MACHINES: usize = 16;
/// The shortest on-time or off-time of a flash, since each edge is a message to the board.
const MIN_FLASH_ON_OFF_TIME: Micros = Micros::from_millis(10);
/// The target of a `goto` that ends the session.
const END_TARGET: &str = "end";

pub(super) fn compile_states(context: &mut Context) {
    for (name, entry) in iter_entries(&context.file.states) {
        validate_name(name, context.report);
        if **name == END_TARGET {
            let message = "`end` means the end of the session; rename this state";
            context.report.add_error(name.span(), message);
        }
        let state = compile_state(context, name, entry);
        context.program.states.push(state);
    }
    compile_start_states(context);
}

fn compile_start_states(context: &mut Context) {
    let names = get_items(&context.file.start_states);
    if let Some(excess_name) = names.get(MAX_PARALLEL_STATE_MACHINES) {
        let message = format!("a protocol can have at most {MAX_PARALLEL_STATE_MACHINES} parts");
        context.report.add_error(excess_name.span(), message);
    }
    for name in names.iter().take(MAX_PARALLEL_STATE_MACHINES) {
        if let Some(id) = context.resolve_state(name) {
            context.program.start_states.push(id);
        }
    }
    if context.program.states.is_empty() {
        let help = "add one, such as [states.main]";
        context
            .report
            .add_error_with_help(FILE_START_SPAN, "the protocol has no states", help);
    } else if context.program.start_states.is_empty() {
        context.program.start_states.push(StateId(0));
    }
}

fn compile_state(context: &mut Context, name: &SpannedName, entry: &protocol_file::State) -> State {
    let rule_entries = get_items(&entry.rules);
    if let Some(excess_rule) = rule_entries.get(MAX_RULES_PER_STATE) {
        let message = format!("a state can have at most {MAX_RULES_PER_STATE} rules");
        context.report.add_error(excess_rule.span(), message);
    }
    let mut rules = Vec::new();
    for rule_entry in rule_entries {
        rules.push(compile_rule(context, rule_entry));
    }
    let mut held_devices = Vec::new();
    for raw in truncate_and_report_excess(&entry.hold, context.report) {
        held_devices.push(compile_held_device(context, raw));
    }
    let mut flashes = Vec::new();
    for (device_name, flash_entry) in iter_entries(&entry.flash).take(MAX_LIST_LENGTH) {
        flashes.push(compile_flash(context, device_name, flash_entry));
    }
    State {
        name: name.to_string(),
        held_devices,
        flashes,
        pauses_clock: entry.clock == Some(ClockMode::Paused),
        entry_actions: ActionKeys::from_state(entry).compile(context),
        active_schedule_mask: compute_active_schedule_mask(&context.program, &rules),
        rules,
    }
}

/// Returns a mask with a bit for each schedule that `rules` wait for, and for its unit schedule.
fn compute_active_schedule_mask(program: &Program, rules: &[Rule]) -> u64 {
    let mut mask = 0;
    for rule in rules {
        let Trigger::RequirementMet(schedule_ids) = &rule.trigger else {
            continue;
        };
        for &id in schedule_ids {
            mask |= 1 << id.0;
            if let Some(unit_id) = program.schedules[id].second_order_unit_schedule {
                mask |= 1 << unit_id.0;
            }
        }
    }
    mask
}

fn compile_held_device(context: &mut Context, raw: &RawExpr) -> Expr {
    let device = compile_expr_with_optional_else(context, raw, Some(ValueType::Device));
    context
        .device_usages
        .add_requirement(&device, raw.span(), DeviceRequirement::HoldableOutput);
    reject_clock_reference("`hold`", &device, raw, context.report);
    device
}

fn compile_flash(
    context: &mut Context,
    device_name: &SpannedName,
    entry: &protocol_file::Flash,
) -> Flash {
    let span = device_name.span();
    let device =
        compile_unrestricted_expr(context, device_name, span.clone(), Some(ValueType::Device));
    context
        .device_usages
        .add_requirement(&device, span, DeviceRequirement::HoldableOutput);
    let period = compile_constant(
        context,
        &entry.period,
        ValueType::Duration,
        Value::to_duration,
    )
    .unwrap_or(Micros::NEVER);
    let half_period = Micros(period.0 / 2);
    let pulse_width = compile_constant_duration(context, &entry.pulse_width).unwrap_or(half_period);
    if pulse_width.min(period - pulse_width) < MIN_FLASH_ON_OFF_TIME {
        context.report.add_error_with_help(
            entry.period.span(),
            "a flash and the gap after it each last 10 ms or more",
            "lengthen `every`; or, for a faster train, use `deliver`",
        );
    }
    Flash {
        device,
        pulse_width,
        period,
    }
}

fn compile_rule(context: &mut Context, entry: &Spanned<protocol_file::Rule>) -> Rule {
    let trigger = compile_trigger(context, entry);
    let condition = entry
        .condition
        .as_ref()
        .map(|raw| compile_condition(context, raw, &trigger));
    let transition = match &entry.goto {
        None => Transition::Stay,
        Some(target) => resolve_transition(context, target),
    };
    if matches!(trigger, Trigger::Immediate) && transition == Transition::Stay {
        context.report.add_error_with_help(
            entry.span(),
            "this rule waits for nothing and goes nowhere",
            "add `goto`, or one of earned, response, release, after, delivered",
        );
    }
    let actions = ActionKeys::from_rule(entry).compile(context);
    Rule {
        trigger,
        condition,
        actions,
        transition,
    }
}

fn resolve_transition(context: &mut Context, target: &SpannedName) -> Transition {
    if **target == END_TARGET {
        return Transition::End;
    }
    match context.resolve_state(target) {
        Some(id) => Transition::State(id),
        None => Transition::End,
    }
}

/// Compiles a rule's `if`, which can use a clock only if an event or a timer triggers the rule.
fn compile_condition(context: &mut Context, raw: &RawExpr, trigger: &Trigger) -> Expr {
    let condition = compile_expr(context, raw, Some(ValueType::Boolean));
    let usage = match trigger {
        Trigger::Immediate => UNTRIGGERED_CONDITION_DESCRIPTION,
        Trigger::RequirementMet(ids)
            if ids
                .iter()
                .any(|&id| needs_no_response(&context.program, id)) =>
        {
            "a condition on a schedule that needs no response"
        }
        _ => return condition,
    };
    reject_clock_reference(usage, &condition, raw, context.report);
    condition
}

fn needs_no_response(program: &Program, id: ScheduleId) -> bool {
    matches!(
        program.schedules[id].requirement_kind,
        RequirementKind::Time | RequirementKind::Omission
    )
}

/// Compiles the event that a rule waits for, and reports an error if it names more than one kind.
fn compile_trigger(context: &mut Context, entry: &Spanned<protocol_file::Rule>) -> Trigger {
    let mut triggers = Vec::new();
    if entry.response.is_some() {
        triggers.push(Trigger::Response(compile_input_list(
            context,
            &entry.response,
        )));
    }
    if entry.release.is_some() {
        triggers.push(Trigger::Release(compile_input_list(
            context,
            &entry.release,
        )));
    }
    if entry.earned.is_some() {
        triggers.push(Trigger::RequirementMet(resolve_schedule_list(
            context,
            &entry.earned,
        )));
    }
    if let Some(delay) = &entry.after {
        triggers.push(Trigger::After(compile_duration_expr(context, delay)));
    }
    if let Some(delivered) = &entry.delivered {
        if !**delivered {
            context
                .report
                .add_error(delivered.span(), "write delivered = true");
        }
        triggers.push(Trigger::DeliveryFinished);
    }
    if triggers.len() > 1 {
        context.report.add_error_with_help(
            entry.span(),
            "a rule can wait for only one kind of thing",
            "write a rule for each, or add a condition with `if`",
        );
    }
    triggers.pop().unwrap_or(Trigger::Immediate)
}

fn compile_input_list(context: &mut Context, list: &Option<OneOrMany<RawExpr>>) -> Vec<Expr> {
    let mut devices = Vec::new();
    for raw in truncate_and_report_excess(list, context.report) {
        devices.push(compile_device_expr(context, raw, DeviceRequirement::Input));
    }
    devices
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::{compile_lines, list_errors};

    #[test]
    fn a_second_order_schedule_activates_its_unit_schedule() {
        let lines = [
            "ends.after = '1 min'",
            "schedules.unit = { response = 'left_key', FR = 5 }",
            "schedules.overall = { counts = 'unit', FR = 3 }",
            "states.main.when.earned = 'overall'",
        ];
        assert_eq!(
            compile_lines(&lines, &[]).unwrap().states[0].active_schedule_mask,
            0b11
        );
    }

    #[test]
    fn a_condition_with_no_trigger_cannot_use_a_clock() {
        let errors = list_errors(&["states.main.when = { if = 'state_time > 5 s', goto = 'end' }"]);
        assert_eq!(errors, ["a condition on its own cannot watch a clock"]);
    }
}
