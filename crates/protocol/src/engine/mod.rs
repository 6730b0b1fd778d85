//! Runs a program: takes a stimulus, and returns output levels, pulse trains, events and a deadline.
//!
//! There is no I/O, clock or thread here, so a live session, a simulation, a verification and a
//! resumption all get the same results. Any change to those results needs a new
//! [`SemanticsVersion`](crate::SemanticsVersion).
//!
//! Every change that time alone can cause is a deadline. Between two deadlines a response
//! therefore has the same effect whenever it occurs, so the board can be given that effect in advance.

// A panic here would stop a chamber.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod actions;
mod bit_set;
mod config;
mod draws;
mod effects;
mod ending;
mod evaluation;
mod master;
mod requirements;
mod rules;
mod state;
mod step;
mod trains;

pub use config::{
    MasterReinforcer, SessionConfig, SessionInputMismatchError, SessionLimits, YokeSource,
};
pub use effects::{Effects, EndReason, EngineEvent, TimedEngineEvent};
pub use master::{LiveMaster, MasterEvent};

use crate::{DeviceId, Expr, Rule, Trigger, Value};
use operant_board::{Micros, OutputSet};
use state::{ClockMode, EngineState, EvaluationContext};
use std::sync::Arc;
use step::StimulusStep;

/// An event that the engine handles.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stimulus {
    /// The session starts.
    Start,
    /// An input changed level.
    InputEdge {
        /// The device whose input changed.
        device: DeviceId,
        /// Whether the input became active, as opposed to inactive.
        is_active: bool,
    },
    /// A deadline was reached.
    Timer,
    /// The chamber entered its safe state: the session's clocks stop until `Resume`.
    Suspend,
    /// The chamber left its safe state.
    Resume,
    /// The session is ended from outside the protocol, for this reason.
    Stop(EndReason),
    /// The operator requested one pulse of this dispenser.
    ManualDelivery(DeviceId),
    /// An event occurred in the live master's session.
    Master(MasterEvent),
}

/// The interpreter of one session's protocol.
#[derive(Clone, Debug, Default)]
pub struct Engine {
    config: Arc<SessionConfig>,
    state: EngineState,
}

impl Engine {
    /// Creates an engine that waits for [`Stimulus::Start`].
    pub fn new(config: Arc<SessionConfig>) -> Self {
        Self {
            state: EngineState::new(&config),
            config,
        }
    }

    /// Returns the configuration in effect, which [`Self::replace_config`] may have replaced.
    pub fn config(&self) -> &Arc<SessionConfig> {
        &self.config
    }

    /// Continues under `config`, which must be the same protocol with other parameter values.
    ///
    /// Running timers keep their durations. If `changed_name` names a variable, that variable
    /// takes its new initial value at once.
    pub fn replace_config(&mut self, config: Arc<SessionConfig>, changed_name: &str) {
        for (variable, value) in config
            .program
            .variables
            .iter()
            .zip(&mut self.state.variables)
        {
            if variable.name == changed_name {
                *value = variable.initial_value;
            }
        }
        self.config = config;
    }

    /// Adds `delay`, the time between arming and starting, to the time of day.
    ///
    /// It must be called before the session starts.
    pub fn add_time_of_day_offset(&mut self, delay: Micros) {
        self.state.clocks.time_of_day_offset += delay;
    }

    /// Returns whether the engine has been notified that its live master's session ended.
    pub fn has_master_ended(&self) -> bool {
        self.state.schedules.has_master_ended
    }

    /// Returns the name and current value of each carried variable, formatted as in a setting.
    pub fn format_carried_variables(&self) -> impl Iterator<Item = (String, String)> {
        let program = &self.config.program;
        self.state
            .format_carried_variables(program)
            .into_iter()
            .map(|(id, value)| (program.variables[id].name.clone(), value))
    }

    /// Fires every deadline up to `board_time`, each at its own time, appending to `effects`.
    pub fn advance_to(&mut self, board_time: Micros, effects: &mut Effects) {
        while self.state.deadline <= board_time {
            let deadline = self.state.deadline;
            StimulusStep::new(&self.config, &mut self.state, effects)
                .run(deadline, Stimulus::Timer);
        }
    }

    /// Fires the deadlines up to `board_time`, then handles `stimulus`, appending to `effects`.
    ///
    /// `board_time` must not be earlier than that of the previous call.
    pub fn handle_stimulus(
        &mut self,
        board_time: Micros,
        stimulus: Stimulus,
        effects: &mut Effects,
    ) {
        self.advance_to(board_time, effects);
        StimulusStep::new(&self.config, &mut self.state, effects).run(board_time, stimulus);
    }

    /// Returns the output levels that `stimulus` would cause if it came next, and appends its
    /// trains to `effects`.
    ///
    /// Returns `None` if the result depends on when the stimulus occurs.
    pub fn predict_outputs(&self, stimulus: Stimulus, effects: &mut Effects) -> Option<OutputSet> {
        let is_timer = stimulus == Stimulus::Timer;
        let board_time = if is_timer {
            self.next_deadline()?
        } else {
            self.state.clocks.board_time
        };
        let mut state = self.state.clone();
        let mut step = StimulusStep::new(&self.config, &mut state, effects);
        step.run(board_time, stimulus);
        // The work limit is per second, so a fault may depend on the time too.
        let depends_on_time =
            step.depends_on_time || state.status.end_reason == Some(EndReason::Fault);
        if depends_on_time && !is_timer {
            return None;
        }
        Some(state.outputs.levels)
    }

    /// Returns whether any schedule or rule could react to `device` changing to `is_active`.
    ///
    /// When none could, the caller can skip the costlier [`Self::predict_outputs`].
    pub fn is_waiting_for_edge(&self, device: DeviceId, is_active: bool) -> bool {
        if is_active && self.has_active_schedule_on(device) {
            return true;
        }
        for machine in &self.state.machines {
            for rule in &self.config.program.states[machine.current_state].rules {
                let could_fire = match &rule.trigger {
                    Trigger::Response(devices) => {
                        is_active && devices.iter().any(|expr| self.selects_device(expr, device))
                    }
                    Trigger::Release(_) => !is_active,
                    Trigger::Immediate => true,
                    _ => false,
                };
                if could_fire {
                    return true;
                }
            }
        }
        false
    }

    fn has_active_schedule_on(&self, device: DeviceId) -> bool {
        for (index, schedule) in self.config.program.schedules.iter().enumerate() {
            if self.state.schedules.active.contains(index)
                && let Some(expr) = &schedule.response_device
                && self.selects_device(expr, device)
            {
                return true;
            }
        }
        false
    }

    fn selects_device(&self, expr: &Expr, device: DeviceId) -> bool {
        self.evaluate(expr) == Value::Device(device)
    }

    /// Returns the board time at which the state next changes without a stimulus, if it ever does.
    pub fn next_deadline(&self) -> Option<Micros> {
        match self.state.deadline {
            Micros::NEVER => None,
            deadline => Some(deadline),
        }
    }

    /// Returns the outputs to hold on.
    pub fn output_levels(&self) -> OutputSet {
        self.state.outputs.levels
    }

    /// Returns the number of expression terms evaluated so far, which measures the session's cost.
    pub fn evaluated_term_count(&self) -> u64 {
        self.state.work_meter.total_term_count()
    }

    /// Returns the reason that the session ended, or `None` if it has not.
    pub fn end_reason(&self) -> Option<EndReason> {
        self.state.status.end_reason
    }

    /// Returns whether the input of `device` is active.
    pub fn is_input_active(&self, device: DeviceId) -> bool {
        self.state.inputs.devices[device.0].is_active
    }

    /// Returns whether a pulse on `device` would be dropped at present.
    pub fn would_drop_pulse(&self, device: DeviceId) -> bool {
        let device = &self.config.program.wiring.devices[device];
        let Some(line) = device.output else {
            return false;
        };
        device.output_config.is_time_critical
            && self.state.clocks.running_time < self.state.outputs.train_state(line).available_at
    }

    /// Returns the reason, as the log stores it, that a response on `device` would have no effect.
    pub fn get_response_ignore_reason(&self, device: DeviceId) -> Option<&'static str> {
        let reason = self
            .state
            .get_response_ignore_reason(&self.config.program, device)?;
        Some(reason.into())
    }

    /// Returns the session clock at `board_time`, which must be before the next deadline.
    pub fn session_clock_at(&self, board_time: Micros) -> Micros {
        let clocks = &self.state.clocks;
        match self.state.clock_mode() {
            ClockMode::Running => clocks.session_clock + (board_time - clocks.board_time),
            ClockMode::Paused | ClockMode::Stopped => clocks.session_clock,
        }
    }

    /// Returns the longest wait of any current state that pauses the clock and that only time can
    /// end, measured from the state's entry. Returns zero if there is no such state.
    pub fn get_longest_timed_pause(&self) -> Micros {
        let mut longest = Micros::ZERO;
        for machine in &self.state.machines {
            let state = &self.config.program.states[machine.current_state];
            if !state.pauses_clock || !state.rules.iter().all(is_triggered_by_time) {
                continue;
            }
            let pause = machine.time_until_timer_or_delivery_end(machine.entered_at);
            if pause != Micros::NEVER {
                longest = longest.max(pause);
            }
        }
        longest
    }

    /// Returns the name of each state machine's current state.
    pub fn current_state_names(&self) -> impl Iterator<Item = &str> {
        let states = &self.config.program.states;
        self.state
            .machines
            .iter()
            .map(|machine| states[machine.current_state].name.as_str())
    }

    /// Evaluates `expr` against the engine's current state, without changing that state.
    pub fn evaluate(&self, expr: &Expr) -> Value {
        let context = EvaluationContext::default();
        expr.evaluate(|operand| {
            self.state
                .evaluate_operand(&self.config.program, operand, context)
        })
    }
}

fn is_triggered_by_time(rule: &Rule) -> bool {
    matches!(
        rule.trigger,
        Trigger::After(_) | Trigger::DeliveryFinished | Trigger::Immediate
    )
}
