//! Checks that every device that an expression could select can do what the protocol requires.
//!
//! A variable can hold a device, so the check runs only after every assignment has been compiled.

use crate::duration::format_duration;
use crate::{
    Delivery, Device, DeviceId, Expr, HoldError, Operand, Program, TrainError, Value, Variable,
    VariableId,
};
use operant_formats::document::DiagnosticCollector;
use std::collections::BTreeSet;
use std::ops::Range;

/// A capability that a protocol requires of a device.
pub(super) enum DeviceRequirement {
    Input,
    HoldableOutput,
    /// The device has an output, whose train can be cancelled.
    Output,
    PulseTrain(Box<Delivery>),
}

/// The reason why a device cannot meet a [`DeviceRequirement`].
#[derive(Debug, thiserror::Error)]
enum RequirementError {
    #[error("`{0}` has no input, so it cannot be responded on")]
    NoInput(String),
    #[error("`{0}` has no output, so it has no train to cancel")]
    NoOutput(String),
    #[error("the pulses of `{0}` wait their turn, so `overlap` has no effect")]
    UnusedOverlap(String),
    #[error(transparent)]
    Hold(#[from] HoldError),
    #[error(transparent)]
    Train(#[from] TrainError),
}

/// An expression that selects a device, with the requirement on that device.
struct DeviceUsage {
    result_operands: Vec<Operand>,
    span: Range<usize>,
    requirement: DeviceRequirement,
}

/// An assignment to a variable that holds a device.
struct DeviceAssignment {
    variable: VariableId,
    result_operands: Vec<Operand>,
}

/// Every use of a device in a protocol, in order of compilation.
#[derive(Default)]
pub(super) struct DeviceUsages {
    usages: Vec<DeviceUsage>,
    assignments: Vec<DeviceAssignment>,
}

impl DeviceUsages {
    /// Records that any device selected by `expr`, which is at `span`, must meet `requirement`.
    pub(super) fn add_requirement(
        &mut self,
        expr: &Expr,
        span: Range<usize>,
        requirement: DeviceRequirement,
    ) {
        self.usages.push(DeviceUsage {
            result_operands: expr.operands_outside_conditions.clone(),
            span,
            requirement,
        });
    }

    /// Records that `variable` can hold any device selected by `expr`.
    pub(super) fn add_assignment(&mut self, variable: VariableId, expr: &Expr) {
        self.assignments.push(DeviceAssignment {
            variable,
            result_operands: expr.operands_outside_conditions.clone(),
        });
    }

    /// Reports each requirement that a possible device fails, and fills in `program.deliveries`.
    pub(super) fn check_and_record_deliveries(
        &self,
        program: &mut Program,
        report: &mut DiagnosticCollector,
    ) {
        let variable_devices = self.compute_variable_devices(&program.variables);
        // A dose for the placeholder weight says nothing about the real dose, which is checked
        // when the weight is known.
        let uses_placeholder_weight = program.uses_weight && program.weight_grams.is_none();
        for usage in &self.usages {
            for id in list_possible_devices(&usage.result_operands, &variable_devices) {
                let device = &program.wiring.devices[id];
                if let DeviceRequirement::PulseTrain(delivery) = &usage.requirement {
                    program
                        .possible_device_deliveries
                        .push((id, Delivery::clone(delivery)));
                    if uses_placeholder_weight && device.output.is_some() {
                        continue;
                    }
                }
                usage.check_device(device, report);
            }
        }
    }

    /// Returns the devices that each variable can hold: the fixed point of all assignments.
    fn compute_variable_devices(&self, variables: &[Variable]) -> Vec<BTreeSet<DeviceId>> {
        let mut variable_devices = Vec::new();
        for variable in variables {
            variable_devices.push(BTreeSet::from_iter(variable.initial_value.as_device()));
        }
        loop {
            let mut has_changed = false;
            for assignment in &self.assignments {
                for id in list_possible_devices(&assignment.result_operands, &variable_devices) {
                    has_changed |= variable_devices[assignment.variable.0].insert(id);
                }
            }
            if !has_changed {
                return variable_devices;
            }
        }
    }
}

impl DeviceUsage {
    fn check_device(&self, device: &Device, report: &mut DiagnosticCollector) {
        let Err(error) = check_requirement(device, &self.requirement) else {
            return;
        };
        match self.suggest_remedy(device, &error) {
            Some(help) => report.add_error_with_help(self.span.clone(), error.to_string(), help),
            None => report.add_error(self.span.clone(), error.to_string()),
        }
    }

    fn suggest_remedy(&self, device: &Device, error: &RequirementError) -> Option<String> {
        if let RequirementError::Train(train_error) = error
            && train_error.is_width_out_of_range()
            && device.output_config.is_time_critical
        {
            let help = "shorten it; or, if the device and the animal can stand it, raise `longest_on` in the wiring";
            return Some(help.into());
        }
        if let DeviceRequirement::PulseTrain(delivery) = &self.requirement
            && delivery.overlap_policy.is_none()
            && device.default_pulse_width.is_some()
        {
            let min_period = format_duration(device.min_period);
            return Some(format!(
                "make `every` at least {min_period}, or leave `pulse` and `every` to the wiring"
            ));
        }
        None
    }
}

/// Returns the devices that `operands` can evaluate to, given those that each variable can hold.
///
/// The built-in `response` adds none: it could be any input, and the dry run tests its values.
fn list_possible_devices(
    operands: &[Operand],
    variable_devices: &[BTreeSet<DeviceId>],
) -> BTreeSet<DeviceId> {
    let mut devices = BTreeSet::new();
    for operand in operands {
        match *operand {
            Operand::Constant(Value::Device(id)) => {
                devices.insert(id);
            }
            Operand::Variable(id) => devices.extend(&variable_devices[id.0]),
            _ => {}
        }
    }
    devices
}

fn check_requirement(
    device: &Device,
    requirement: &DeviceRequirement,
) -> Result<(), RequirementError> {
    match requirement {
        DeviceRequirement::Input if device.input.is_none() => {
            Err(RequirementError::NoInput(device.name.clone()))
        }
        DeviceRequirement::Output if device.output.is_none() => {
            Err(RequirementError::NoOutput(device.name.clone()))
        }
        DeviceRequirement::Input | DeviceRequirement::Output => Ok(()),
        DeviceRequirement::HoldableOutput => {
            device.get_holdable_output()?;
            Ok(())
        }
        DeviceRequirement::PulseTrain(delivery) => check_delivery(device, delivery),
    }
}

fn check_delivery(device: &Device, delivery: &Delivery) -> Result<(), RequirementError> {
    if delivery.overlap_policy.is_some() && !device.output_config.is_time_critical {
        return Err(RequirementError::UnusedOverlap(device.name.clone()));
    }
    let mut durations = [None; 2];
    for (duration, expr) in durations
        .iter_mut()
        .zip([&delivery.pulse_width, &delivery.period])
    {
        let Some(expr) = expr else {
            continue;
        };
        // A duration that is not constant is checked as the session runs.
        let Some(Ok(constant)) = expr.evaluate_constant().map(Value::to_duration) else {
            return Ok(());
        };
        *duration = Some(constant);
    }
    let [pulse_width, period] = durations;
    let pulse_count = match delivery.pulse_count.evaluate_constant() {
        Some(count) => count.to_count().unwrap_or(1),
        // A count that varies may exceed one, in which case the train needs a period.
        None => 2,
    };
    device.build_train(pulse_count, pulse_width, period)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use crate::compile::test_support::list_errors;

    #[test]
    fn a_device_is_traced_through_a_chain_of_assignments() {
        let errors = list_errors(&[
            "ends.after = '1 min'",
            "variables = { cue = 'left_key', next_cue = 'right_key' }",
            "states.main = { hold = 'cue', set = { cue = 'next_cue', next_cue = 'feeder' } }",
        ]);
        assert_eq!(errors, ["`feeder` cannot be held on; use `deliver`"]);
    }

    #[test]
    fn a_count_that_varies_needs_a_period() {
        let errors = list_errors(&[
            "ends.after = '1 min'",
            "states.main.deliver.house_light = { count = 'pellets', pulse = '1 s' }",
        ]);
        assert_eq!(
            errors,
            ["give `every` to space the pulses of `house_light`"]
        );
    }
}
