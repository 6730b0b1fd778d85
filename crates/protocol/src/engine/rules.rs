//! Passes responses to the schedules, and fires the first matching rule of each state machine.
//!
//! A schedule that is met keeps its reinforcer until a rule collects it.

use super::bit_set::BitSet;
use super::step::{StepResult, StimulusStep};
use super::{EndReason, EngineEvent};
use crate::{DeviceId, Expr, Rule, ScheduleId, Transition, Trigger};

/// An event that is dispatched to the rules.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum RuleEvent {
    Response(DeviceId),
    Release(DeviceId),
    /// No input changed: the rules that wait for a time or a condition are checked.
    Poll,
}

impl StimulusStep<'_> {
    /// Handles the input of `device` becoming active.
    pub(super) fn handle_response(&mut self, device: DeviceId) -> StepResult {
        if self
            .state
            .get_response_ignore_reason(&self.config.program, device)
            .is_some()
        {
            self.state.inputs.record_ignored_response(device);
            return Ok(());
        }
        self.state
            .inputs
            .record_response(device, self.state.clocks.running_time);
        self.increment_response_counters(device);
        let met_schedules = self.pass_response_to_schedules(device)?;
        self.dispatch_event(RuleEvent::Response(device), met_schedules)?;
        Ok(())
    }

    /// Handles the input of `device` becoming inactive.
    pub(super) fn handle_release(&mut self, device: DeviceId) -> StepResult {
        if self
            .state
            .inputs
            .record_release(device, self.state.clocks.running_time)
        {
            self.dispatch_pending_releases()?;
        }
        Ok(())
    }

    /// Dispatches each pending release, unless the session is suspended.
    ///
    /// A release during a suspension stays pending until the session resumes. If it were dropped,
    /// a task that reinforces holding a lever would reinforce one that had been released.
    pub(super) fn dispatch_pending_releases(&mut self) -> StepResult {
        for index in 0..self.state.inputs.devices.len() {
            if self.state.is_running()
                && let Some(duration) = self.state.inputs.devices[index]
                    .undispatched_response_duration
                    .take()
            {
                self.state.inputs.last_response_duration = duration;
                self.dispatch_event(RuleEvent::Release(DeviceId(index)), BitSet::EMPTY)?;
            }
        }
        Ok(())
    }

    fn increment_response_counters(&mut self, device: DeviceId) {
        let machines = &self.state.machines;
        let values = &mut self.state.inputs.counter_values;
        for (counter, value) in self.config.program.response_counters.iter().zip(values) {
            if counter.device != device {
                continue;
            }
            if let Some((_, states)) = &counter.state_filter
                && !machines
                    .iter()
                    .any(|machine| states.contains(&machine.current_state))
            {
                continue;
            }
            *value += 1;
        }
    }

    /// Passes a response on `device` to the active schedules, and returns those that it meets.
    fn pass_response_to_schedules(&mut self, device: DeviceId) -> StepResult<BitSet> {
        let schedules = &self.config.program.schedules;
        let mut on_this_device = BitSet::EMPTY;
        let mut on_other_devices = BitSet::EMPTY;
        for (index, schedule) in schedules.iter().enumerate() {
            if self.state.schedules.active.contains(index)
                && let Some(expr) = &schedule.response_device
            {
                if self.evaluate_device(expr)? == device {
                    on_this_device.insert(index);
                } else {
                    on_other_devices.insert(index);
                }
            }
        }
        if on_this_device.is_empty() {
            return Ok(BitSet::EMPTY);
        }

        self.restart_inactivity_timeout();
        let mut met_schedules = BitSet::EMPTY;
        for (index, schedule) in schedules.iter().enumerate() {
            let state = &mut self.state.schedules.states[index];
            if on_other_devices.contains(index) {
                state.record_other_schedule_response(schedule);
            } else if on_this_device.contains(index)
                && state.count_response_and_check_requirement(schedule)
            {
                met_schedules.insert(index);
            }
        }
        Ok(met_schedules)
    }

    /// Restarts the inactivity timeout.
    fn restart_inactivity_timeout(&mut self) {
        self.state.inputs.last_awaited_input_at = self.state.clocks.session_clock;
    }

    /// Fires each state machine's first rule that matches `event` or one of `met_schedules`.
    ///
    /// Returns whether any rule fired or any unit of a second-order schedule was completed.
    pub(super) fn dispatch_event(
        &mut self,
        event: RuleEvent,
        mut met_schedules: BitSet,
    ) -> StepResult<bool> {
        let program = &self.config.program;
        let mut collected = self.advance_second_order_schedules(&mut met_schedules);
        let mut has_changed = !collected.is_empty();
        for machine_index in 0..self.state.machines.len() {
            self.context.machine_index = machine_index;
            let state = &program.states[self.state.machines[machine_index].current_state];
            for (rule_index, rule) in state.rules.iter().enumerate() {
                if !self.poll_trigger(rule_index, &rule.trigger, event, met_schedules)? {
                    continue;
                }
                if let Some(condition) = &rule.condition
                    && !self.evaluate_condition(condition)?
                {
                    continue;
                }
                self.fire_rule(rule, met_schedules, &mut collected)?;
                has_changed = true;
                break;
            }
        }
        Ok(has_changed)
    }

    /// Counts each met unit schedule as a response on its second-order schedules, adds those that
    /// this meets to `met_schedules`, and returns the unit schedules that were collected.
    fn advance_second_order_schedules(&mut self, met_schedules: &mut BitSet) -> BitSet {
        let schedules = &self.config.program.schedules;
        let mut units = BitSet::EMPTY;
        for (index, schedule) in schedules.iter().enumerate() {
            if let Some(unit) = schedule.second_order_unit_schedule
                && met_schedules.contains(unit.0)
                && self.state.schedules.active.contains(index)
            {
                units.insert(unit.0);
                if self.state.schedules.states[index].count_response_and_check_requirement(schedule)
                {
                    met_schedules.insert(index);
                }
            }
        }
        for index in 0..schedules.len() {
            if units.contains(index) {
                self.record_earned_reinforcer(ScheduleId(index));
            }
        }
        units
    }

    /// Returns whether `trigger`, of the current state's rule at `rule_index`, has occurred.
    ///
    /// An expired timer is disarmed, and an awaited response counts as activity, even if the
    /// rule's condition then proves false.
    fn poll_trigger(
        &mut self,
        rule_index: usize,
        trigger: &Trigger,
        event: RuleEvent,
        met_schedules: BitSet,
    ) -> StepResult<bool> {
        let now = self.state.clocks.running_time;
        let has_occurred = match (trigger, event) {
            (Trigger::RequirementMet(schedules), _) => {
                schedules.iter().any(|id| met_schedules.contains(id.0))
            }
            (Trigger::Response(devices), RuleEvent::Response(device))
            | (Trigger::Release(devices), RuleEvent::Release(device)) => {
                let is_awaited = self.any_expr_selects_device(devices, device)?;
                if is_awaited {
                    self.restart_inactivity_timeout();
                }
                is_awaited
            }
            (Trigger::After(_), RuleEvent::Poll) => self
                .current_machine_mut()
                .take_expired_timer(rule_index, now),
            (Trigger::DeliveryFinished, RuleEvent::Poll) => {
                let machine = self.current_machine_mut();
                machine.delivery_ends_at <= now && machine.take_expired_timer(rule_index, now)
            }
            (Trigger::Immediate, RuleEvent::Poll) => true,
            _ => false,
        };
        Ok(has_occurred)
    }

    /// Returns whether any of `exprs` selects `device`. All are evaluated, since any can fault.
    fn any_expr_selects_device(&mut self, exprs: &[Expr], device: DeviceId) -> StepResult<bool> {
        let mut is_included = false;
        for expr in exprs {
            is_included |= self.evaluate_device(expr)? == device;
        }
        Ok(is_included)
    }

    /// Collects the reinforcer of `rule` unless it is in `collected`, runs the rule's actions and
    /// makes its transition.
    fn fire_rule(
        &mut self,
        rule: &Rule,
        met_schedules: BitSet,
        collected: &mut BitSet,
    ) -> StepResult {
        self.count_work_step()?;
        // Several state machines may act on one reinforcer, but it is earned once.
        if let Trigger::RequirementMet(schedules) = &rule.trigger
            && let Some(&id) = schedules.iter().find(|id| met_schedules.contains(id.0))
            && !collected.contains(id.0)
        {
            collected.insert(id.0);
            self.record_earned_reinforcer(id);
        }
        self.run_actions(&rule.actions)?;
        match rule.transition {
            Transition::Stay => Ok(()),
            Transition::State(id) => self.enter_state(id),
            Transition::End => Err(EndReason::Finished.into()),
        }
    }

    fn record_earned_reinforcer(&mut self, id: ScheduleId) {
        let state = &mut self.state.schedules.states[id.0];
        state.record_earned_reinforcer();
        let earned_count = state.earned_count;
        self.emit_event(EngineEvent::RequirementMet(id, earned_count));
    }
}
