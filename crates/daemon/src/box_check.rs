//! Generates the box check's protocol from a chamber's wiring, and evaluates its log.
//!
//! A box check runs as an ordinary session, but in a hidden directory that no study, fit or export
//! reads. The operator's hands are in the chamber, so it must never drive a shocker, laser or pump.

use crate::manual_output::{
    can_stay_on, choose_pulse_width, format_output_action, list_switchable_outputs,
};
use anyhow::{Result, ensure};
use itertools::Itertools;
use operant_api::BoxCheckResult;
use operant_board::Micros;
use operant_formats::document::SourceFile;
use operant_protocol::duration::format_duration;
use operant_protocol::engine::EndReason;
use operant_protocol::{Device, DeviceKind, Wiring};
use operant_session::log::{LogEvent, SessionDirectory, SessionHeader, SessionSummary};

/// The name of the generated protocol, which is also the subject of its sessions.
pub(crate) const PROTOCOL_NAME: &str = "box check";
/// This is long enough to see an output, and for a pellet to pass its sensor.
const OUTPUT_STEP_DURATION: Micros = Micros::from_secs(2);

/// The test of one device.
struct CheckStep<'a> {
    /// The name of the protocol's state during this step.
    state_name: String,
    device: &'a Device,
    kind: StepKind,
}

#[derive(Clone, Copy, PartialEq, Eq, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum StepKind {
    Output,
    Feed,
    Input,
}

/// The names of the devices that became active during one step.
#[derive(Default)]
struct StepActivity {
    outputs: Vec<String>,
    inputs: Vec<String>,
}

/// Returns whether `device` dispenses one pellet per pulse.
pub(crate) fn is_feeder(device: &Device) -> bool {
    device.default_pulse_width.is_some() && !device.output_config.is_time_critical
}

/// Returns a step for each safe output, and then for each input that is not a feeder's sensor.
fn list_steps(wiring: &Wiring) -> Vec<CheckStep<'_>> {
    let mut steps = Vec::new();
    for device in list_switchable_outputs(wiring) {
        if device.is_kind_and(DeviceKind::is_hazardous) {
            continue;
        }
        let kind = if is_feeder(device) {
            StepKind::Feed
        } else {
            StepKind::Output
        };
        steps.push(CheckStep::new(steps.len(), device, kind));
    }
    for (device_id, device) in wiring.iter() {
        if wiring.is_response_input(device_id) {
            steps.push(CheckStep::new(steps.len(), device, StepKind::Input));
        }
    }
    steps
}

impl<'a> CheckStep<'a> {
    fn new(index: usize, device: &'a Device, kind: StepKind) -> Self {
        Self {
            state_name: format!("{kind}_{}", index + 1),
            device,
            kind,
        }
    }

    /// Returns the TOML table of this step's state, which is followed by `next_state`.
    fn format_state_toml(&self, next_state: &str, input_timeout: Micros) -> String {
        // An input is switched on too if it can stay on, which extends a retractable lever.
        let action = if self.kind == StepKind::Input && !can_stay_on(self.device) {
            String::new()
        } else {
            format_output_action(self.device, choose_pulse_width(self.device))
        };
        let rules = if self.kind == StepKind::Input {
            let name = &self.device.name;
            let timeout = format_duration(input_timeout);
            format!(
                "{{ response = '{name}', goto = '{next_state}' }}, \
                 {{ after = '{timeout}', goto = '{next_state}' }}"
            )
        } else {
            let duration = format_duration(OUTPUT_STEP_DURATION);
            format!("{{ after = '{duration}', goto = '{next_state}' }}")
        };
        format!(
            "\n[states.{}]\n{action}\nwhen = [{rules}]\n",
            self.state_name
        )
    }
}

/// Returns the operator's instruction for the step at `index` in `steps`.
fn format_prompt(steps: &[CheckStep], index: usize) -> String {
    let step = &steps[index];
    let instruction = match step.kind {
        StepKind::Output => "should be on",
        StepKind::Feed => "should drop one pellet",
        StepKind::Input => "is waiting: work it now",
    };
    format!(
        "[{}/{}] {} {instruction}",
        index + 1,
        steps.len(),
        step.device.name
    )
}

/// Returns the operator's instruction for each step of the box check of `wiring`.
pub(crate) fn list_prompts(wiring: &Wiring) -> Vec<String> {
    let steps = list_steps(wiring);
    (0..steps.len())
        .map(|index| format_prompt(&steps, index))
        .collect()
}

/// Returns the instruction for the step whose state is one of `active_states`, if any.
pub(crate) fn find_prompt(wiring: &Wiring, active_states: &[String]) -> Option<String> {
    let steps = list_steps(wiring);
    let index = steps
        .iter()
        .position(|step| active_states.contains(&step.state_name))?;
    Some(format_prompt(&steps, index))
}

/// Generates the protocol, which waits `input_timeout` for each input; fails if it has no step.
pub(crate) fn generate_protocol(wiring: &Wiring, input_timeout: Micros) -> Result<SourceFile> {
    let steps = list_steps(wiring);
    ensure!(!steps.is_empty(), "the wiring has nothing to test");
    let mut text = format!("name = '{PROTOCOL_NAME}'\nends = {{ after = '2 h' }}\n");
    for (index, step) in steps.iter().enumerate() {
        let next_state = match steps.get(index + 1) {
            Some(next_step) => &next_step.state_name,
            None => "end",
        };
        text += &step.format_state_toml(next_state, input_timeout);
    }
    Ok(SourceFile::new("box_check.toml", text))
}

/// Returns the result of the box check in `directory`; fails if its files cannot be read.
pub(crate) fn evaluate(
    directory: &SessionDirectory,
    header: &SessionHeader,
    summary: &SessionSummary,
) -> Result<BoxCheckResult> {
    let program = directory.read_program_source(header)?.compile()?;
    let mut activities = read_step_activities(directory)?;
    let has_finished = summary.ending == Some(EndReason::Finished);
    if !has_finished {
        // The last step was interrupted, so it proves nothing about its device.
        activities.pop();
    }

    let mut failures = Vec::new();
    for (step, activity) in list_steps(&program.wiring).iter().zip(&activities) {
        let name = &step.device.name;
        let sensor = match header.layout.find_device(name) {
            Some(device) => device.sensor.as_ref(),
            None => None,
        };
        failures.extend(activity.describe_failure(step.kind, name, sensor));
    }
    if !has_finished {
        failures.push(format!("the check was {}", summary.describe_ending()));
    }
    Ok(BoxCheckResult {
        started_at: header.started_at,
        directory: directory.clone(),
        failures,
    })
}

/// Returns the activity during each step that the log in `directory` reached.
fn read_step_activities(directory: &SessionDirectory) -> Result<Vec<StepActivity>> {
    let mut activities: Vec<StepActivity> = Vec::new();
    directory
        .open_log()?
        .for_each_row(|row| match (row.parse_event(), activities.last_mut()) {
            (Some(LogEvent::StateEntered), _) => activities.push(StepActivity::default()),
            (Some(LogEvent::Output(true)), Some(activity)) => {
                activity.outputs.push(row.name.into())
            }
            (Some(LogEvent::Response | LogEvent::IgnoredResponse), Some(activity)) => {
                activity.inputs.push(row.name.into())
            }
            _ => {}
        })?;
    Ok(activities)
}

impl StepActivity {
    /// Describes how `device`, which `sensor` should detect, failed its step; `None` if it passed.
    fn describe_failure(
        &self,
        kind: StepKind,
        device: &String,
        sensor: Option<&String>,
    ) -> Option<String> {
        if kind == StepKind::Input {
            if self.inputs.contains(device) {
                return None;
            }
            if self.inputs.is_empty() {
                return Some(format!("{device} gave no input"));
            }
            let other_inputs = self.inputs.iter().unique().join(", ");
            return Some(format!("{device} gave no input, but {other_inputs} did"));
        }
        if !self.outputs.contains(device) {
            return Some(format!("the board did not switch {device} on"));
        }
        let sensor = sensor?;
        if self.inputs.contains(sensor) {
            return None;
        }
        match kind {
            StepKind::Feed => Some(format!("no pellet from {device} passed {sensor}")),
            _ => Some(format!("{sensor} did not answer {device}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failure_names_the_device_and_what_happened_instead() {
        let [feeder, left, right, beam] = ["feeder", "left", "right", "beam"].map(String::from);
        let activity = StepActivity {
            outputs: vec![feeder.clone()],
            inputs: vec![right.clone(), right.clone()],
        };
        assert_eq!(
            activity.describe_failure(StepKind::Input, &right, None),
            None
        );
        assert_eq!(
            activity.describe_failure(StepKind::Feed, &feeder, None),
            None
        );
        assert_eq!(
            activity
                .describe_failure(StepKind::Input, &left, None)
                .unwrap(),
            "left gave no input, but right did"
        );
        assert_eq!(
            activity
                .describe_failure(StepKind::Feed, &feeder, Some(&beam))
                .unwrap(),
            "no pellet from feeder passed beam"
        );
    }
}
