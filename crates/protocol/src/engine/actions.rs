//! Runs the actions of a state that is entered or a rule that fires.
//!
//! Their order is part of the protocol language: see [`Actions`].

use super::evaluation::Evaluation;
use super::step::{StepResult, StimulusStep};
use super::{EndReason, EngineEvent};
use crate::{
    Actions, CounterScope, Expr, StateId, TrialAction, TrialColumn, Trigger, Value, VariableId,
};
use operant_board::Micros;

impl StimulusStep<'_> {
    /// Moves the current machine to state `id`, runs its entry actions and starts its timers.
    pub(super) fn enter_state(&mut self, id: StateId) -> StepResult {
        let state = &self.config.program.states[id];
        let now = self.state.clocks.running_time;
        let machine = &mut self.state.machines[self.context.machine_index];
        machine.enter_state(id, now, &self.state.inputs.counter_values);
        self.emit_event(EngineEvent::StateEntered(id));
        self.run_actions(&state.entry_actions)?;
        for rule in &state.rules {
            let due_at = match &rule.trigger {
                Trigger::After(delay) => now + self.evaluate_as(delay, Value::to_duration)?,
                Trigger::DeliveryFinished => now,
                _ => Micros::NEVER,
            };
            self.current_machine_mut().rule_timers.push(due_at);
        }
        Ok(())
    }

    pub(super) fn run_actions(&mut self, actions: &Actions) -> StepResult {
        if actions.trial_action == Some(TrialAction::Begin) {
            self.begin_trial()?;
        }
        for &draw in &actions.draws {
            self.run_draw(draw)?;
        }
        for (variable, expr) in &actions.assignments {
            self.assign_variable(*variable, expr)?;
        }
        for schedule in &actions.schedules_to_restart {
            self.state.schedules.states[schedule.0].requirement = None;
        }
        for expr in &actions.devices_to_cancel {
            let device = self.evaluate_device(expr)?;
            self.cancel_train(device);
        }
        for delivery in &actions.deliveries {
            self.run_delivery(delivery)?;
        }
        if actions.trial_action == Some(TrialAction::Record) {
            self.record_trial()?;
        }
        Ok(())
    }

    /// Begins the next trial, or halts if `ends.trials` trials have been recorded.
    fn begin_trial(&mut self) -> StepResult {
        let program = &self.config.program;
        if let Some(limit) = program.end_conditions.trial_count
            && self.state.trials.has_recorded_at_least(limit)
        {
            return Err(EndReason::Trials.into());
        }
        self.state.trials.begun += 1;
        let values = &mut self.state.inputs.counter_values;
        for (counter, value) in program.response_counters.iter().zip(values) {
            if counter.scope == CounterScope::Trial {
                *value = 0;
            }
        }
        self.emit_event(EngineEvent::TrialStarted(self.state.trials.begun));
        Ok(())
    }

    fn record_trial(&mut self) -> StepResult {
        self.state.trials.recorded += 1;
        for (index, (_, column)) in self.config.program.trial_columns.iter().enumerate() {
            if let TrialColumn::Expression(expr) = column {
                let value = self.evaluate_metered(expr)?.value;
                self.emit_event(EngineEvent::ColumnEvaluated(index, value));
            }
        }
        self.emit_event(EngineEvent::TrialRecorded(self.state.trials.begun));
        Ok(())
    }

    /// Assigns the value of `expr` to `variable`. Fails if the value is undefined.
    pub(super) fn assign_variable(&mut self, variable: VariableId, expr: &Expr) -> StepResult {
        let Evaluation {
            value,
            depends_on_time,
        } = self.evaluate_metered(expr)?;
        if !value.is_defined() {
            self.depends_on_time |= depends_on_time;
            return Err(self.create_value_fault(expr, value, "must have a value"));
        }
        if depends_on_time {
            self.time_dependent_variables.insert(variable.0);
        }
        self.set_variable(variable, value);
        Ok(())
    }

    pub(super) fn set_variable(&mut self, variable: VariableId, value: Value) {
        self.state.variables[variable.0] = value;
        self.emit_event(EngineEvent::VariableAssigned(variable, value));
    }
}
