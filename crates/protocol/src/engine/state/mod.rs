//! All of the engine's mutable state, and the calculation of its next deadline.
//!
//! The state is cloned for each possible next stimulus, so it must stay cheap to clone: anything
//! that is constant during a session belongs in [`SessionConfig`].

mod changeover;
mod clocks;
mod counts;
mod inputs;
mod machine;
mod outputs;
mod schedule;
mod schedule_set;
mod work_meter;

pub(super) use clocks::ClockMode;
pub(super) use counts::DeliverySource;
pub(super) use machine::MachineState;
pub(super) use outputs::TrainState;
pub(super) use work_meter::{MAX_STEPS_PER_WINDOW, MAX_TERMS_PER_WINDOW};

use super::{EndReason, SessionConfig};
use crate::{
    BuiltinVariable, CounterScope, DeviceId, DeviceOrScheduleAttribute, Operand, Program, Value,
    VariableId,
};
use clocks::{Clocks, time_until_next};
use counts::{PelletCounts, TrialCounts};
use inputs::Inputs;
use operant_board::Micros;
use operant_random::{SeededRng, ShuffledSampler};
use outputs::Outputs;
use schedule_set::ScheduleSet;
use work_meter::WorkMeter;

/// Everything about a session that changes as it runs.
#[derive(Clone, Debug, Default)]
pub(crate) struct EngineState {
    pub clocks: Clocks,
    pub status: SessionStatus,
    /// The board time at which the state next changes without a stimulus.
    pub deadline: Micros,
    /// The state of each parallel state machine; empty until the session starts.
    pub machines: Vec<MachineState>,
    /// The value of each variable, indexed by `VariableId`.
    pub variables: Vec<Value>,
    /// The sampler of each draw, indexed by `DrawId`.
    pub draw_samplers: Vec<ShuffledSampler>,
    pub schedules: ScheduleSet,
    pub inputs: Inputs,
    pub outputs: Outputs,
    pub pellets: PelletCounts,
    pub trials: TrialCounts,
    pub work_meter: WorkMeter,
}

/// The conditions that stop some of the clocks.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct SessionStatus {
    /// Whether the chamber is in its safe state.
    pub is_suspended: bool,
    /// Whether some current state pauses the session clock.
    pub is_clock_paused: bool,
    pub end_reason: Option<EndReason>,
}

/// The values of an expression's operands that depend on where it is evaluated.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct EvaluationContext {
    /// The state machine that `state_time` and per-state counters refer to.
    pub machine_index: usize,
    /// The value of `step` in a progressive ratio's formula.
    pub requirement_number: u32,
}

/// The reason that a response has no effect. The log stores these names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::IntoStaticStr)]
pub(crate) enum ResponseIgnoreReason {
    #[strum(serialize = "ended")]
    SessionEnded,
    #[strum(serialize = "safe")]
    ChamberSafe,
    #[strum(serialize = "retracted")]
    DeviceRetracted,
}

impl EngineState {
    /// Creates the state of a session that has not started.
    pub(crate) fn new(config: &SessionConfig) -> Self {
        let program = &config.program;
        let draw_samplers = program
            .draws
            .iter()
            .map(|draw| ShuffledSampler::new(SeededRng::new(config.seed, "draw", &draw.name)))
            .collect();
        Self {
            clocks: Clocks {
                time_of_day_offset: config.start_time_of_day,
                ..Clocks::default()
            },
            deadline: Micros::NEVER,
            variables: program
                .variables
                .iter()
                .map(|variable| variable.initial_value)
                .collect(),
            draw_samplers,
            schedules: ScheduleSet::new(&program.schedules, config.seed),
            inputs: Inputs::new(
                program.wiring.devices.len(),
                program.response_counters.len(),
            ),
            ..Self::default()
        }
    }

    /// Returns the value of each carried variable, formatted as in a setting.
    pub(crate) fn format_carried_variables(&self, program: &Program) -> Vec<(VariableId, String)> {
        let mut carried = Vec::new();
        for (index, (variable, &value)) in program.variables.iter().zip(&self.variables).enumerate()
        {
            if variable.carries_to_next_session {
                carried.push((VariableId(index), program.format_value(value)));
            }
        }
        carried
    }

    /// Returns whether the session has started, and is neither suspended nor ended.
    pub(crate) fn is_running(&self) -> bool {
        !self.machines.is_empty() && !self.status.is_suspended && self.status.end_reason.is_none()
    }

    pub(crate) fn clock_mode(&self) -> ClockMode {
        if !self.is_running() {
            ClockMode::Stopped
        } else if self.status.is_clock_paused {
            ClockMode::Paused
        } else {
            ClockMode::Running
        }
    }

    /// Returns the reason that a response on `device_id` would have no effect, if there is one.
    pub(crate) fn get_response_ignore_reason(
        &self,
        program: &Program,
        device_id: DeviceId,
    ) -> Option<ResponseIgnoreReason> {
        let device = &program.wiring.devices[device_id];
        if self.status.end_reason.is_some() {
            Some(ResponseIgnoreReason::SessionEnded)
        } else if !self.is_running() {
            Some(ResponseIgnoreReason::ChamberSafe)
        } else if device.is_retractable && !device.is_output_on(self.outputs.levels) {
            Some(ResponseIgnoreReason::DeviceRetracted)
        } else {
            None
        }
    }

    /// Advances every clock to `board_time`, which must be no later than the deadline.
    pub(crate) fn advance_clocks(&mut self, program: &Program, board_time: Micros) {
        let elapsed = board_time - self.clocks.board_time;
        let mode = self.clock_mode();
        self.clocks.advance_by(elapsed, mode);
        if mode == ClockMode::Running {
            self.schedules.advance_clocks(&program.schedules, elapsed);
        }
    }

    /// Returns the board time at which the state next changes without a stimulus, or `NEVER`.
    pub(crate) fn compute_deadline(&self, config: &SessionConfig) -> Micros {
        if !self.is_running() {
            return Micros::NEVER;
        }
        let program = &config.program;
        let mut wait = self.time_until_running_time_event(config);
        if program.uses_time_of_day {
            wait = wait.min(self.clocks.time_until_next_minute());
        }
        if !self.status.is_clock_paused {
            wait = wait.min(self.time_until_session_clock_event(program));
        }
        self.clocks.board_time + wait
    }

    /// Returns the time until the next timer, flash edge, end of a train or rack limit.
    fn time_until_running_time_event(&self, config: &SessionConfig) -> Micros {
        let now = self.clocks.running_time;
        let mut wait = time_until_next([config.limits.max_duration], now);
        for machine in &self.machines {
            wait = wait.min(machine.time_until_timer_or_delivery_end(now));
            for flash in &config.program.states[machine.current_state].flashes {
                let phase = machine.flash_phase(flash, now);
                wait = wait.min(time_until_next([flash.pulse_width, flash.period], phase));
            }
        }
        if self.pellets.remaining_count(config.limits.max_pellets) == 0 {
            wait = wait.min(time_until_next([self.pellets.dispensing_ends_at], now));
        }
        wait.min(self.outputs.time_until_next_change(now))
    }

    /// Returns the time until the next change in a schedule, or a timed end condition.
    fn time_until_session_clock_event(&self, program: &Program) -> Micros {
        let now = self.clocks.session_clock;
        let mut wait = time_until_next(program.end_conditions.max_duration, now);
        if let Some(timeout) = program.end_conditions.inactivity_timeout {
            wait = wait.min(time_until_next(
                [self.inputs.last_awaited_input_at + timeout],
                now,
            ));
        }
        wait.min(self.schedules.time_until_next_change(&program.schedules))
    }

    /// Returns the current value of `operand`.
    pub(crate) fn evaluate_operand(
        &self,
        program: &Program,
        operand: Operand,
        context: EvaluationContext,
    ) -> Value {
        match operand {
            Operand::Constant(value) => value,
            Operand::Variable(id) => self.variables[id.0],
            Operand::Builtin(builtin) => self.evaluate_builtin(builtin, context),
            Operand::Attribute(attribute) => self.evaluate_attribute(program, attribute, context),
        }
    }

    fn evaluate_builtin(&self, builtin: BuiltinVariable, context: EvaluationContext) -> Value {
        match builtin {
            BuiltinVariable::SessionTime => self.clocks.session_clock.into(),
            BuiltinVariable::StateTime => match self.machines.get(context.machine_index) {
                Some(machine) => (self.clocks.running_time - machine.entered_at).into(),
                None => Micros::ZERO.into(),
            },
            BuiltinVariable::ResponseDuration => self.inputs.last_response_duration.into(),
            BuiltinVariable::LastResponseDevice => Value::Device(self.inputs.last_response_device),
            BuiltinVariable::TrialNumber => Value::from_count(self.trials.begun),
            BuiltinVariable::RecordedTrialCount => Value::from_count(self.trials.recorded),
            BuiltinVariable::PelletCount => Value::from_count(self.pellets.by_protocol),
            BuiltinVariable::RequirementIndex => Value::from_count(context.requirement_number),
            BuiltinVariable::TimeOfDay => self.clocks.time_of_day_floored_to_minute().into(),
        }
    }

    fn evaluate_attribute(
        &self,
        program: &Program,
        attribute: DeviceOrScheduleAttribute,
        context: EvaluationContext,
    ) -> Value {
        let inputs = &self.inputs.devices;
        let schedules = &self.schedules.states;
        match attribute {
            DeviceOrScheduleAttribute::ResponseCounter(index) => {
                let mut count = self.inputs.counter_values[index];
                if program.response_counters[index].scope == CounterScope::State
                    && let Some(machine) = self.machines.get(context.machine_index)
                    && let Some(count_at_entry) = machine.counters_at_entry.get(index)
                {
                    count -= count_at_entry;
                }
                Value::from_count(count)
            }
            DeviceOrScheduleAttribute::MasterActive(id) => {
                Value::Boolean(schedules[id.0].is_master_device_on)
            }
            DeviceOrScheduleAttribute::MasterEnded => {
                Value::Boolean(self.schedules.has_master_ended)
            }
            DeviceOrScheduleAttribute::ResponseCount(id) => {
                Value::from_count(inputs[id.0].response_count)
            }
            DeviceOrScheduleAttribute::Active(id) => Value::Boolean(inputs[id.0].is_active),
            DeviceOrScheduleAttribute::PulseCount(id) => match program.wiring.devices[id].output {
                Some(line) => {
                    Value::from_count(self.outputs.train_state(line).session_protocol_pulse_count)
                }
                None => Value::from_count(0),
            },
            DeviceOrScheduleAttribute::EarnedCount(id) => {
                Value::from_count(schedules[id.0].earned_count)
            }
            DeviceOrScheduleAttribute::LastRequirement(id) => schedules[id.0].last_met_requirement,
        }
    }
}
