//! Read-only queries about a compiled program, and the formatting of its values.

use super::{Delivery, Program, RequirementKind, RequirementSeries, StateId};
use crate::duration::format_duration;
use crate::{DeviceId, DeviceKind, Expr, Value};
use indexmap::IndexMap;
use operant_board::InputLine;
use std::collections::BTreeSet;

const MICROS_PER_SECOND: f64 = 1e6;
const SECONDS_PER_HOUR: f64 = 3600.0;

impl Program {
    /// Returns `value` as a number with empty text, or else as the name of a device or a word.
    ///
    /// Durations are in seconds, and booleans are 1 and 0. An undefined value has neither form.
    pub fn to_number_or_text(&self, value: Value) -> (Option<f64>, &str) {
        match value {
            // Adding zero turns -0 into 0.
            Value::Number(number) if value.is_defined() => (Some(number + 0.0), ""),
            Value::Duration(micros) if value.is_defined() => {
                (Some(micros / MICROS_PER_SECOND + 0.0), "")
            }
            Value::Boolean(boolean) => (Some(boolean.into()), ""),
            Value::Device(id) => (None, &self.wiring.devices[id].name),
            Value::Word(id) => (None, &self.one_of_words[id]),
            _ => (None, ""),
        }
    }

    /// Returns `value` as it would be written in a protocol.
    pub(crate) fn format_value(&self, value: Value) -> String {
        if let Ok(duration) = value.to_duration() {
            return format_duration(duration);
        }
        match value {
            Value::Duration(micros) => format!("{} s", micros / MICROS_PER_SECOND),
            Value::Boolean(boolean) => boolean.to_string(),
            _ => match self.to_number_or_text(value) {
                (Some(number), _) => number.to_string(),
                (None, text) => text.into(),
            },
        }
    }

    /// Returns the input line of the second option of the choice, if the protocol names one.
    pub fn get_second_option_input(&self) -> Option<InputLine> {
        let [_, second_option] = self.choice_analysis_config.as_ref()?.options;
        self.wiring.devices[second_option].input
    }

    /// Returns whether the protocol refers anywhere to the device called `name`.
    pub fn references_device(&self, name: &str) -> bool {
        self.wiring
            .find_device_by_name(name)
            .is_some_and(|id| self.referenced_devices.contains(&id))
    }

    /// Returns the deliveries that could select `device`.
    pub(crate) fn iter_device_deliveries(
        &self,
        device: DeviceId,
    ) -> impl Iterator<Item = &Delivery> {
        self.possible_device_deliveries
            .iter()
            .filter(move |(id, _)| *id == device)
            .map(|(_, delivery)| delivery)
    }

    /// Returns whether the wiring or the protocol gives the width of a pulse of `device_id`.
    pub fn has_pulse_width(&self, device_id: DeviceId) -> bool {
        let device = &self.wiring.devices[device_id];
        if device.default_pulse_width.is_some() {
            return true;
        }
        device.output_config.is_time_critical
            && self.iter_device_deliveries(device_id).next().is_some()
    }

    /// Returns whether any schedule is yoked to a master.
    pub fn is_yoked(&self) -> bool {
        self.iter_yoked_kinds().next().is_some()
    }

    /// Returns the kind of reinforcer that each yoked schedule names, or `None` if it names none.
    pub(crate) fn iter_yoked_kinds(&self) -> impl Iterator<Item = Option<DeviceKind>> {
        self.schedules
            .iter()
            .filter_map(|schedule| match schedule.series {
                RequirementSeries::Yoked(kind) => Some(kind),
                _ => None,
            })
    }

    /// Returns the first kind of reinforcer that any yoked schedule names.
    pub(crate) fn find_named_yoked_kind(&self) -> Option<DeviceKind> {
        self.iter_yoked_kinds().find_map(|named_kind| named_kind)
    }

    /// Returns the kinds of reinforcer and punisher that the protocol can deliver, sorted.
    pub fn list_deliverable_kinds(&self) -> Vec<DeviceKind> {
        let mut kinds = BTreeSet::new();
        for &id in &self.referenced_devices {
            if let Some(kind) = self.wiring.devices[id].kind
                && kind.delivery_noun().is_some()
            {
                kinds.insert(kind);
            }
        }
        kinds.into_iter().collect()
    }

    /// Maps each reachable state's name to the index of the first part that can reach it.
    ///
    /// The entries are in depth-first order.
    pub fn map_states_to_machine_indices(&self) -> IndexMap<String, usize> {
        let mut parts_by_state = IndexMap::new();
        for (part_index, &start_state) in self.start_states.iter().enumerate() {
            let mut stack: Vec<StateId> = vec![start_state];
            while let Some(id) = stack.pop() {
                let state = &self.states[id];
                if !parts_by_state.contains_key(&state.name) {
                    parts_by_state.insert(state.name.clone(), part_index);
                    stack.extend(
                        state
                            .rules
                            .iter()
                            .filter_map(|rule| rule.transition.target_state()),
                    );
                }
            }
        }
        parts_by_state
    }

    /// Returns the names of the variables that carry to the subject's next session.
    pub fn carried_variable_names(&self) -> impl Iterator<Item = &String> {
        self.variables
            .iter()
            .filter(|variable| variable.carries_to_next_session)
            .map(|variable| &variable.name)
    }

    /// Returns the reinforcers per hour that the schedules on `device` arrange.
    ///
    /// Returns `None` if the rate depends on the animal's behaviour or on a variable.
    pub fn compute_programmed_reinforcers_per_hour(&self, device: DeviceId) -> Option<f64> {
        let mut rate = 0.0;
        for schedule in &self.schedules {
            let Some(response_device) = &schedule.response_device else {
                continue;
            };
            if response_device.evaluate_constant()? != Value::Device(device) {
                continue;
            }
            let intervals = match (schedule.requirement_kind, &schedule.series) {
                (RequirementKind::Extinction, _) => continue,
                (RequirementKind::Interval, RequirementSeries::Shuffled(list)) => list,
                (
                    RequirementKind::Interval,
                    RequirementSeries::Fixed(mean)
                    | RequirementSeries::Variable { mean, .. }
                    | RequirementSeries::Random(mean),
                ) => std::slice::from_ref(mean),
                _ => return None,
            };
            let total_seconds = intervals
                .iter()
                .map(evaluate_constant_seconds)
                .sum::<Option<f64>>()?;
            rate += SECONDS_PER_HOUR * intervals.len() as f64 / total_seconds;
        }
        if rate.is_finite() { Some(rate) } else { None }
    }
}

/// Returns the value of `expr` in seconds, if it is a constant duration.
fn evaluate_constant_seconds(expr: &Expr) -> Option<f64> {
    let duration = expr.evaluate_constant()?.to_duration().ok()?;
    Some(duration.as_secs_f64())
}
