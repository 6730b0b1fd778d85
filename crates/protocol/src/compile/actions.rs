//! Compiles the actions of a state's entry or of a rule, which are written with the same keys.

use super::context::Context;
use super::devices::DeviceRequirement;
use super::expressions::{
    compile_assigned_expr, compile_device_expr, compile_duration_expr, compile_unrestricted_expr,
    compile_validated_expr,
};
use super::limits::truncate_and_report_excess;
use crate::protocol_file::{self, RawExpr, SpannedName, TrialAction};
use crate::{Actions, Delivery, ScheduleId, Value, ValueType};
use operant_formats::document::{NamedEntries, OneOrMany, Shorthand, Spanned, iter_entries};

/// The keys that states and rules share.
pub(super) struct ActionKeys<'f> {
    trial: &'f Option<Spanned<TrialAction>>,
    draw: &'f Option<OneOrMany<SpannedName>>,
    set: &'f Option<NamedEntries<RawExpr>>,
    restart: &'f Option<OneOrMany<SpannedName>>,
    cancel: &'f Option<OneOrMany<RawExpr>>,
    deliver: &'f Option<NamedEntries<Shorthand<protocol_file::Delivery>>>,
}

impl<'f> ActionKeys<'f> {
    pub(super) fn from_state(state: &'f protocol_file::State) -> Self {
        Self {
            trial: &state.trial,
            draw: &state.draw,
            set: &state.set,
            restart: &state.schedules_to_restart,
            cancel: &state.devices_to_cancel,
            deliver: &state.deliver,
        }
    }

    pub(super) fn from_rule(rule: &'f protocol_file::Rule) -> Self {
        Self {
            trial: &rule.trial,
            draw: &rule.draw,
            set: &rule.set,
            restart: &rule.restart,
            cancel: &rule.cancel,
            deliver: &rule.deliver,
        }
    }

    /// Compiles the actions. One whose name does not resolve is reported and omitted.
    pub(super) fn compile(&self, context: &mut Context) -> Actions {
        let mut draws = Vec::new();
        for name in truncate_and_report_excess(self.draw, context.report) {
            draws.extend(context.resolve_draw(name));
        }
        let mut assignments = Vec::new();
        for (name, raw) in iter_entries(self.set) {
            let target = context.resolve_variable(name);
            let value = compile_assigned_expr(context, target, raw);
            if let Some(variable) = target {
                assignments.push((variable, value));
            }
        }
        let schedules_to_restart = resolve_schedule_list(context, self.restart);
        let mut devices_to_cancel = Vec::new();
        for raw in truncate_and_report_excess(self.cancel, context.report) {
            devices_to_cancel.push(compile_device_expr(context, raw, DeviceRequirement::Output));
        }
        let mut deliveries = Vec::new();
        for (device_name, entry) in iter_entries(self.deliver) {
            deliveries.push(compile_delivery(context, device_name, entry));
        }
        Actions {
            trial_action: self.trial.as_deref().copied(),
            draws,
            assignments,
            schedules_to_restart,
            devices_to_cancel,
            deliveries,
        }
    }
}

/// Returns the id of each schedule in `names`. A name that does not resolve is reported and omitted.
pub(super) fn resolve_schedule_list(
    context: &mut Context,
    names: &Option<OneOrMany<SpannedName>>,
) -> Vec<ScheduleId> {
    let names = truncate_and_report_excess(names, context.report);
    names
        .iter()
        .filter_map(|name| context.resolve_schedule(name))
        .collect()
}

fn compile_delivery(
    context: &mut Context,
    device_name: &SpannedName,
    entry: &protocol_file::Delivery,
) -> Delivery {
    let delivery = Delivery {
        pulse_width: entry
            .pulse_width
            .as_ref()
            .map(|raw| compile_duration_expr(context, raw)),
        period: entry
            .period
            .as_ref()
            .map(|raw| compile_duration_expr(context, raw)),
        overlap_policy: entry.overlap.as_deref().copied(),
        pulse_count: compile_validated_expr(
            context,
            &entry.count,
            ValueType::Number,
            Value::to_count,
        ),
        device: compile_unrestricted_expr(
            context,
            device_name,
            device_name.span(),
            Some(ValueType::Device),
        ),
    };
    let requirement = DeviceRequirement::PulseTrain(Box::new(delivery.clone()));
    context
        .device_usages
        .add_requirement(&delivery.device, device_name.span(), requirement);
    delivery
}

#[cfg(test)]
mod tests {
    use crate::VariableId;
    use crate::compile::test_support::compile_lines;

    #[test]
    fn assignments_keep_the_order_in_which_they_are_written() {
        let lines = [
            "ends.after = '1 min'",
            "variables = { a = 0, b = 0 }",
            "states.main.set = { b = 1, a = 'b' }",
        ];
        let program = compile_lines(&lines, &[]).unwrap();
        let assignments = &program.states[0].entry_actions.assignments;
        let targets: Vec<_> = assignments.iter().map(|(variable, _)| *variable).collect();
        assert_eq!(targets, [VariableId(1), VariableId(0)]);
    }
}
