//! The conditions that end a session, and what happens to its pulse trains when it ends.
//!
//! A planned end lets earned food finish, and an infusion in progress together with its cue.
//! Every other train is stopped.

use super::step::{SessionHalt, StepResult, StimulusStep};
use super::{EndReason, EngineEvent};
use crate::{DeviceId, DeviceKind};
use operant_board::{Micros, OutputLine, PulseTrain};

impl StimulusStep<'_> {
    /// Returns whether the rack's pellet limit has been reached.
    ///
    /// That ends the session and stops every train, so it waits for the last pellet to be dispensed.
    pub(super) fn has_dispensed_pellet_limit(&self) -> bool {
        let pellets = &self.state.pellets;
        let is_dispensed = self.state.clocks.running_time >= pellets.dispensing_ends_at
            || self.config.program.wiring.semantics.predates_device_kinds();
        is_dispensed && pellets.remaining_count(self.config.limits.max_pellets) == 0
    }

    /// Halts with the first end condition of the protocol, or limit of the rack, that holds.
    pub(super) fn halt_if_end_condition_met(&mut self) -> StepResult {
        let planned_reason = self.find_planned_end_reason()?;
        // The protocol's conditions wait for the clock to run, so the last pellet gets its eating time.
        if let Some(reason) = planned_reason
            && !self.state.status.is_clock_paused
        {
            return Err(reason.into());
        }
        if self.state.clocks.running_time >= self.config.limits.max_duration {
            return Err(EndReason::TimeCeiling.into());
        }
        if self.has_dispensed_pellet_limit() {
            return Err(EndReason::PelletCeiling.into());
        }
        Ok(())
    }

    fn find_planned_end_reason(&mut self) -> StepResult<Option<EndReason>> {
        let conditions = &self.config.program.end_conditions;
        // This is evaluated first, because its terms count as work whatever else holds.
        let is_condition_true = match &conditions.condition {
            Some(condition) => self.evaluate_condition(condition)?,
            None => false,
        };
        let session_clock = self.state.clocks.session_clock;
        if let Some(max_duration) = conditions.max_duration
            && session_clock >= max_duration
        {
            return Ok(Some(EndReason::Time));
        }
        if let Some(pellet_count) = conditions.pellet_count
            && self.state.pellets.by_protocol >= u32::from(pellet_count)
        {
            return Ok(Some(EndReason::Pellets));
        }
        if let Some(timeout) = conditions.inactivity_timeout
            && session_clock >= self.state.inputs.last_awaited_input_at + timeout
        {
            return Ok(Some(EndReason::Inactive));
        }
        if is_condition_true {
            return Ok(Some(EndReason::Condition));
        }
        Ok(None)
    }

    /// Ends the session, unless it has already ended, and emits its counters and carried variables.
    pub(super) fn end_session(&mut self, halt: SessionHalt) {
        if self.state.status.end_reason.is_some() {
            return;
        }
        let program = &self.config.program;
        if self.state.is_running() && !program.wiring.semantics.predates_device_kinds() {
            self.stop_trains_at_session_end(halt.reason);
        }
        self.state.status.end_reason = Some(halt.reason);
        self.context.machine_index = 0;
        for (index, (_, counter)) in program.counters.iter().enumerate() {
            let value = self.evaluate_unmetered(counter).value;
            self.emit_event(EngineEvent::CounterEvaluated(index, value));
        }
        for (id, value) in self.state.format_carried_variables(program) {
            self.emit_event(EngineEvent::VariableCarried(id, value));
        }
        self.emit_event(EngineEvent::SessionEnded(halt.reason, halt.fault_message));
    }

    /// Stops the trains that must not outlast a session which ends for `reason`.
    fn stop_trains_at_session_end(&mut self, reason: EndReason) {
        let now = self.state.clocks.running_time;
        let infusion_time = if reason.is_planned() {
            self.limit_pumps_to_current_pulse()
        } else {
            Micros::ZERO
        };
        // The state that this step entered has not set its outputs yet.
        let extends_cues = infusion_time > Micros::ZERO && self.update_output_levels().is_ok();
        for (id, device) in self.config.program.wiring.iter() {
            let Some(line) = device.output else { continue };
            let is_pulsing = now < self.state.outputs.train_state(line).ends_at;
            let may_finish =
                reason.is_planned() && device.is_kind_and(DeviceKind::has_fixed_dose_pulses);
            if extends_cues && device.is_kind_and(DeviceKind::is_cue) {
                let is_limited = device.has_session_limit() || device.max_on_time().is_some();
                if self.state.outputs.levels.contains(line) && !is_pulsing && !is_limited {
                    self.effects.trains.push(PulseTrain {
                        line,
                        pulse_count: 1,
                        width_us: infusion_time.0 as u32,
                        ..PulseTrain::default()
                    });
                }
            } else if is_pulsing && !may_finish {
                self.drop_unsent_trains(id, line);
                self.effects.trains.push(PulseTrain::cancel(line));
            }
        }
    }

    /// Lets each pump finish only its current pulse, and returns the longest time left of one.
    fn limit_pumps_to_current_pulse(&mut self) -> Micros {
        let now = self.state.clocks.running_time;
        let mut infusion_time = Micros::ZERO;
        for (id, device) in self.config.program.wiring.iter() {
            let (Some(DeviceKind::Pump), Some(line)) = (device.kind, device.output) else {
                continue;
            };
            let state = *self.state.outputs.train_state(line);
            let is_pulsing = now < state.ends_at;
            infusion_time = infusion_time.max(state.remaining_pulse_time(now));
            self.depends_on_time |= is_pulsing;
            let had_unsent_pulses = self.limit_unsent_trains_to_one_pulse(id, line);
            if !had_unsent_pulses && is_pulsing && state.train.pulse_count > 1 {
                // An empty train discards the pulses that the board has not begun.
                self.effects.trains.push(PulseTrain {
                    line,
                    ..PulseTrain::default()
                });
            }
        }
        infusion_time
    }

    /// Shortens this step's trains on `line` of `device_id`, which the board has not yet received,
    /// to one pulse. Returns whether any had a pulse.
    fn limit_unsent_trains_to_one_pulse(&mut self, device_id: DeviceId, line: OutputLine) -> bool {
        let mut had_pulses = false;
        for train in &mut self.effects.trains[self.first_train_index..] {
            if train.line == line && train.pulse_count > 0 {
                had_pulses = true;
                train.pulse_count = 1;
            }
        }
        for timed_event in &mut self.effects.events[self.first_event_index..] {
            if let EngineEvent::DeliveryRequested {
                device,
                pulse_count,
                ..
            } = &mut timed_event.event
                && *device == device_id
            {
                *pulse_count = (*pulse_count).min(1);
            }
        }
        had_pulses
    }

    /// Removes this step's trains on `line` of `device_id`, and logs them as dropped.
    fn drop_unsent_trains(&mut self, device_id: DeviceId, line: OutputLine) {
        let mut unsent_trains = self.effects.trains.split_off(self.first_train_index);
        unsent_trains.retain(|train| train.line != line);
        self.effects.trains.append(&mut unsent_trains);
        for timed_event in &mut self.effects.events[self.first_event_index..] {
            if let EngineEvent::DeliveryRequested {
                device,
                pulse_count,
                is_manual,
            } = timed_event.event
                && device == device_id
            {
                timed_event.event = EngineEvent::DeliveryDropped {
                    device,
                    pulse_count,
                    is_manual,
                };
            }
        }
    }
}
