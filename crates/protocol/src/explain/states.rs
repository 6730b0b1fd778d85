//! Describes a state: its entry actions, its outputs and its rules.

use super::english::{join_list, join_with_copula, quote_name};
use super::phrase::Phrase;
use super::phraser::{ItemWithCondition, Phraser};
use crate::duration::format_duration;
use crate::{
    Actions, Delivery, DeviceId, Expr, Operand, OverlapPolicy, Program, Rule, State, Transition,
    TrialAction, Trigger, Value,
};
use indexmap::IndexMap;
use itertools::Itertools;

/// What the held devices that share one clause have in common.
#[derive(PartialEq, Eq, Hash)]
struct HeldDeviceGroupKey {
    condition: Option<String>,
    is_retractable: bool,
}

/// Returns the paragraph that describes `state`.
pub(super) fn describe_state(phraser: Phraser, state: &State) -> String {
    let name = quote_name(&state.name);
    let entry_actions = describe_actions(phraser, &state.entry_actions);
    let outputs = describe_continuous_state_effects(phraser, state).join(", and ");
    let mut sentences = Vec::new();
    if !entry_actions.is_empty() {
        sentences.push(format!(
            "On entering {name}, {}.",
            join_list(entry_actions, "and")
        ));
        if !outputs.is_empty() {
            sentences.push(format!("In this state, {outputs}."));
        }
    } else if outputs.is_empty() {
        sentences.push(format!("In {name}, everything was off."));
    } else {
        sentences.push(format!("In {name}, {outputs}."));
    }
    sentences.extend(describe_rules(phraser, state));
    sentences.join(" ")
}

/// Returns a clause for each thing that lasts throughout `state`.
fn describe_continuous_state_effects(phraser: Phraser, state: &State) -> Vec<String> {
    let mut clauses = describe_held_devices(phraser, state);
    for flash in &state.flashes {
        clauses.push(format!(
            "{} flashed for {} every {}",
            describe_output(phraser.program, phraser.phrase_device(&flash.device)),
            format_duration(flash.pulse_width),
            format_duration(flash.period)
        ));
    }
    if state.pauses_clock {
        clauses.push("the session clock and all schedules stood still".into());
    }
    clauses
}

fn describe_held_devices(phraser: Phraser, state: &State) -> Vec<String> {
    let mut groups: IndexMap<HeldDeviceGroupKey, Vec<String>> = IndexMap::new();
    for expr in &state.held_devices {
        let Some(held) = phraser.phrase_held_device(expr) else {
            continue;
        };
        let group = HeldDeviceGroupKey {
            condition: held.condition,
            is_retractable: selects_retractable_device(phraser.program, expr),
        };
        groups
            .entry(group)
            .or_default()
            .push(describe_output(phraser.program, held.item));
    }

    let sorted_groups = groups
        .into_iter()
        .sorted_by_key(|(group, _)| (group.condition.is_some(), group.is_retractable));
    let mut clauses = Vec::new();
    for (group, names) in sorted_groups {
        let subject = join_with_copula(names.into_iter().unique().collect());
        let predicate = if group.is_retractable {
            "extended"
        } else {
            "on"
        };
        clauses.push(match group.condition {
            Some(condition) => format!("{subject} {predicate} while {condition}"),
            None => format!("{subject} {predicate}"),
        });
    }
    clauses
}

/// Returns whether the first device that `expr` can select is retractable.
fn selects_retractable_device(program: &Program, expr: &Expr) -> bool {
    for &operand in &expr.operands_outside_conditions {
        let value = match operand {
            // A variable is assumed to keep the kind of device that it starts with.
            Operand::Variable(id) => program.variables[id].initial_value,
            Operand::Constant(value) => value,
            Operand::Builtin(_) | Operand::Attribute(_) => continue,
        };
        if let Value::Device(id) = value {
            return program.wiring.devices[id].is_retractable;
        }
    }
    false
}

/// Describes the output of `device`, which for a magazine or a key is its light.
fn describe_output(program: &Program, device: Phrase) -> String {
    let Some(Value::Device(id)) = device.get_constant() else {
        return device.text;
    };
    let name = program.wiring.devices[id].name.as_str();
    if matches!(name, "magazine" | "key") || name.ends_with("_key") {
        device.text + " light"
    } else {
        device.text
    }
}

/// Returns a sentence for each rule of `state` that can fire.
fn describe_rules(phraser: Phraser, state: &State) -> Vec<String> {
    let mut sentences = Vec::new();
    let mut follows_immediate_rule = false;
    let mut previous_trigger = None;
    for ItemWithCondition {
        item: rule,
        condition,
    } in phraser.list_enabled_rules(state)
    {
        let trigger = describe_trigger(phraser, &rule.trigger);
        let opening = match (&trigger, condition) {
            (Some(trigger), Some(condition)) => format!("{trigger}, if {condition},"),
            (Some(_), None) if trigger == previous_trigger => "Otherwise".into(),
            (Some(trigger), None) => format!("{trigger},"),
            (None, Some(condition)) => format!("If {condition},"),
            (None, None) if follows_immediate_rule => "Otherwise".into(),
            (None, None) => "At once".into(),
        };
        sentences.push(format!(
            "{opening} {}.",
            describe_actions_and_transition(phraser, state, rule)
        ));
        follows_immediate_rule |= trigger.is_none();
        previous_trigger = trigger;
    }
    sentences
}

/// Describes the actions and the transition of `rule`, which belongs to `state`.
fn describe_actions_and_transition(phraser: Phraser, state: &State, rule: &Rule) -> String {
    let states = &phraser.program.states;
    let mut clauses = describe_actions(phraser, &rule.actions);
    match rule.transition {
        Transition::Stay => {}
        Transition::State(id) if states[id].name == state.name => {
            clauses.push("the state began afresh".into())
        }
        Transition::State(id) => clauses.push(format!("{} began", quote_name(&states[id].name))),
        Transition::End => clauses.push("the session ended".into()),
    }
    if clauses.is_empty() {
        return "nothing changed".into();
    }
    join_list(clauses, "and")
}

/// Returns the opening words for a rule with `trigger`, or `None` if it is immediate.
fn describe_trigger(phraser: Phraser, trigger: &Trigger) -> Option<String> {
    let text = match trigger {
        Trigger::RequirementMet(ids) => {
            let names = ids
                .iter()
                .map(|&id| quote_name(&phraser.program.schedules[id].name));
            format!("When schedule {} was met", join_list(names, "or"))
        }
        Trigger::Response(devices) => {
            format!(
                "On a response on {}",
                describe_device_alternatives(phraser, devices)
            )
        }
        Trigger::Release(devices) => format!(
            "When a response on {} ended",
            describe_device_alternatives(phraser, devices)
        ),
        Trigger::After(delay) if delay.evaluate_constant().is_some() => {
            format!("After {}", phraser.describe_value(delay))
        }
        Trigger::After(delay) => format!("After a time equal to {}", phraser.describe_value(delay)),
        Trigger::DeliveryFinished => "When the last pulse had ended".into(),
        Trigger::Immediate => return None,
    };
    Some(text)
}

fn describe_device_alternatives(phraser: Phraser, devices: &[Expr]) -> String {
    join_list(
        devices.iter().map(|device| phraser.describe_device(device)),
        "or",
    )
}

/// Returns a clause for each of `actions`, in the order in which they run.
fn describe_actions(phraser: Phraser, actions: &Actions) -> Vec<String> {
    let program = phraser.program;
    let mut clauses = Vec::new();
    if actions.trial_action == Some(TrialAction::Begin) {
        clauses.push("a trial began".into());
    }
    for &id in &actions.draws {
        clauses.push(format!(
            "the draw {} was made",
            quote_name(&program.draws[id].name)
        ));
    }
    for (id, expr) in &actions.assignments {
        clauses.push(phraser.describe_assignment(*id, expr));
    }
    for &id in &actions.schedules_to_restart {
        clauses.push(format!(
            "schedule {} restarted",
            quote_name(&program.schedules[id].name)
        ));
    }
    for device in &actions.devices_to_cancel {
        clauses.push(format!("{} stopped", phraser.describe_device(device)));
    }
    for delivery in &actions.deliveries {
        if !phraser.phrase_value(&delivery.pulse_count).equals_count(0) {
            clauses.push(describe_delivery(phraser, delivery));
        }
    }
    if actions.trial_action == Some(TrialAction::Record) {
        clauses.push("the trial was recorded".into());
    }
    clauses
}

fn describe_delivery(phraser: Phraser, delivery: &Delivery) -> String {
    let device_id = delivery
        .device
        .evaluate_constant()
        .and_then(Value::as_device);
    let noun = phraser.get_pulse_noun(device_id);
    let count = phraser.phrase_value(&delivery.pulse_count);
    let amount = if count.equals_count(1) {
        format!("1 {noun}")
    } else if delivery.pulse_count.evaluate_constant().is_some() {
        format!("{} {noun}s", count.text)
    } else {
        format!("a number of {noun}s equal to {}", count.text)
    };

    let mut details = Vec::new();
    if let Some(width) = &delivery.pulse_width {
        details.push(format!("{} long", phraser.describe_value(width)));
    }
    if !count.equals_count(1)
        && let Some(period) = describe_period(phraser, delivery, device_id)
    {
        details.push(format!("one every {period}"));
    }
    if let Some(id) = device_id {
        match phraser.program.wiring.devices[id].resolve_overlap_policy(delivery.overlap_policy) {
            Some(OverlapPolicy::Restart) => details.push("in place of any under way".into()),
            Some(OverlapPolicy::Drop) => details.push("unless one was under way".into()),
            None => {}
        }
    }

    let mut text = format!(
        "{} gave {amount}",
        phraser.describe_device(&delivery.device)
    );
    if !details.is_empty() {
        text += &format!(" ({})", details.join(", "));
    }
    text
}

/// Describes the period of `delivery`, or else the default of its device if that is constant.
fn describe_period(
    phraser: Phraser,
    delivery: &Delivery,
    device_id: Option<DeviceId>,
) -> Option<String> {
    if let Some(period) = &delivery.period {
        return Some(phraser.describe_value(period));
    }
    let period = phraser.program.wiring.devices[device_id?].default_period?;
    Some(format_duration(period))
}
