//! One step of the engine: a stimulus, then every rule that it triggers, until none can fire.
//!
//! The other modules of the engine add methods to [`StimulusStep`]. Any of them can end the session by
//! returning a [`SessionHalt`].

use super::bit_set::BitSet;
use super::rules::RuleEvent;
use super::state::{EngineState, EvaluationContext, MAX_STEPS_PER_WINDOW, MachineState};
use super::{Effects, EndReason, EngineEvent, SessionConfig, Stimulus, TimedEngineEvent};
use crate::{DeviceId, RequirementKind, Schedule, ScheduleId};
use operant_board::{Micros, OutputLine, OutputSet};

/// The error that ends the session from any point in a step.
pub(super) struct SessionHalt {
    pub reason: EndReason,
    /// The description of a fault, which is logged; empty for any other reason.
    pub fault_message: String,
}

pub(super) type StepResult<T = ()> = Result<T, SessionHalt>;

impl SessionHalt {
    pub(super) fn from_fault(cause: String) -> Self {
        Self {
            reason: EndReason::Fault,
            fault_message: cause,
        }
    }
}

impl From<EndReason> for SessionHalt {
    fn from(reason: EndReason) -> Self {
        Self {
            reason,
            fault_message: String::new(),
        }
    }
}

/// The handling of one stimulus.
pub(super) struct StimulusStep<'a> {
    pub config: &'a SessionConfig,
    pub state: &'a mut EngineState,
    pub effects: &'a mut Effects,
    pub context: EvaluationContext,
    /// The variables that this step has assigned a value which depends on the exact time.
    pub time_dependent_variables: BitSet,
    /// Whether the outputs could have been different had the stimulus occurred later.
    pub depends_on_time: bool,
    /// The index in `effects.trains` of this step's first train.
    pub first_train_index: usize,
    /// The index in `effects.events` of this step's first event.
    pub first_event_index: usize,
}

impl<'a> StimulusStep<'a> {
    pub(super) fn new(
        config: &'a SessionConfig,
        state: &'a mut EngineState,
        effects: &'a mut Effects,
    ) -> Self {
        Self {
            first_train_index: effects.trains.len(),
            first_event_index: effects.events.len(),
            config,
            state,
            effects,
            context: EvaluationContext::default(),
            time_dependent_variables: BitSet::EMPTY,
            depends_on_time: false,
        }
    }

    /// Handles `stimulus` at `board_time`, which must be no later than the deadline.
    pub(super) fn run(&mut self, board_time: Micros, stimulus: Stimulus) {
        self.state.advance_clocks(&self.config.program, board_time);
        if let Err(halt) = self.run_to_completion(stimulus) {
            self.end_session(halt);
        }
        if !self.state.is_running() {
            self.state.outputs.levels = OutputSet::EMPTY;
        }
        self.state.deadline = self.state.compute_deadline(self.config);
    }

    /// Appends `event` to the effects, stamped with the current clocks.
    pub(super) fn emit_event(&mut self, event: EngineEvent) {
        self.effects.events.push(TimedEngineEvent {
            timestamp: self.state.clocks.board_time,
            session_clock: self.state.clocks.session_clock,
            event,
        });
    }

    /// Returns the state machine whose rules or actions are running.
    pub(super) fn current_machine_mut(&mut self) -> &mut MachineState {
        &mut self.state.machines[self.context.machine_index]
    }

    /// Counts one fired rule or drawn requirement. Fails if that exceeds the work limit.
    pub(super) fn count_work_step(&mut self) -> StepResult {
        if self
            .state
            .work_meter
            .count_step(self.state.clocks.running_time)
            .is_ok()
        {
            return Ok(());
        }
        let state_id = self.current_machine_mut().current_state;
        let name = &self.config.program.states[state_id].name;
        Err(SessionHalt::from_fault(format!(
            "over {MAX_STEPS_PER_WINDOW} steps in a second: a loop through `{name}` takes no time"
        )))
    }

    /// Applies `stimulus`, then fires rules until none is ready, and updates the output levels.
    fn run_to_completion(&mut self, stimulus: Stimulus) -> StepResult {
        self.apply_stimulus(stimulus)?;
        if !self.state.is_running() {
            return Ok(());
        }
        // With no pellet left to give, a state that feeds and waits for the delivery would loop.
        if !self.config.program.wiring.semantics.predates_device_kinds()
            && self.has_dispensed_pellet_limit()
        {
            return self.halt_if_end_condition_met();
        }
        loop {
            let met_schedules = self.activate_and_poll_schedules()?;
            if !self.dispatch_event(RuleEvent::Poll, met_schedules)? {
                break;
            }
        }
        self.halt_if_end_condition_met()?;
        self.update_output_levels()
    }

    fn apply_stimulus(&mut self, stimulus: Stimulus) -> StepResult {
        match stimulus {
            Stimulus::Start if self.state.machines.is_empty() => self.start_machines()?,
            Stimulus::InputEdge {
                device,
                is_active: true,
            } => self.handle_response(device)?,
            Stimulus::InputEdge {
                device,
                is_active: false,
            } => self.handle_release(device)?,
            Stimulus::Suspend => {
                self.state.status.is_suspended = true;
                self.truncate_time_critical_trains();
                for schedule in &mut self.state.schedules.states {
                    schedule.is_master_device_on = false;
                }
            }
            Stimulus::Resume => {
                self.state.status.is_suspended = false;
                self.dispatch_pending_releases()?;
            }
            Stimulus::Stop(reason) => {
                // The board is already in its safe state, so there is no train to stop.
                self.state.status.is_suspended = true;
                return Err(reason.into());
            }
            Stimulus::Master(event) => self.handle_master_event(event),
            Stimulus::ManualDelivery(device) if self.state.is_running() => {
                self.deliver_manual_pulse(device)
            }
            Stimulus::Start | Stimulus::Timer | Stimulus::ManualDelivery(_) => {}
        }
        Ok(())
    }

    fn start_machines(&mut self) -> StepResult {
        let start_states = &self.config.program.start_states;
        self.state.machines = start_states
            .iter()
            .map(|&current_state| MachineState {
                current_state,
                ..MachineState::default()
            })
            .collect();
        for (machine_index, &state_id) in start_states.iter().enumerate() {
            self.context.machine_index = machine_index;
            self.enter_state(state_id)?;
        }
        Ok(())
    }

    /// Activates the schedules of the current states, and returns those that time alone has met.
    fn activate_and_poll_schedules(&mut self) -> StepResult<BitSet> {
        let program = &self.config.program;
        let mut active = BitSet::EMPTY;
        let mut is_clock_paused = false;
        for machine in &self.state.machines {
            let state = &program.states[machine.current_state];
            active.0 |= state.active_schedule_mask;
            is_clock_paused |= state.pauses_clock;
        }
        self.state.schedules.active = active;
        self.state.status.is_clock_paused = is_clock_paused;

        let mut met_schedules = BitSet::EMPTY;
        for (index, schedule) in program.schedules.iter().enumerate() {
            if !active.contains(index) {
                continue;
            }
            self.draw_until_unexpired_requirement(ScheduleId(index), schedule)?;
            let needs_no_response = matches!(
                schedule.requirement_kind,
                RequirementKind::Time | RequirementKind::Omission
            );
            if needs_no_response && self.state.schedules.states[index].is_reinforcer_due() {
                met_schedules.insert(index);
            }
        }
        Ok(met_schedules)
    }

    /// Draws requirements until `schedule` has one whose limited hold has not expired.
    ///
    /// A yoked schedule may have missed several reinforcers by the time that it becomes active.
    fn draw_until_unexpired_requirement(
        &mut self,
        id: ScheduleId,
        schedule: &Schedule,
    ) -> StepResult {
        loop {
            let state = &self.state.schedules.states[id.0];
            if schedule.requirement_kind == RequirementKind::Interval
                && state.has_limited_hold_expired(schedule)
            {
                self.emit_event(EngineEvent::LimitedHoldExpired(id));
            } else if state.requirement.is_some() {
                return Ok(());
            }
            self.count_work_step()?;
            self.draw_requirement(id, schedule)?;
        }
    }

    /// Sets the output levels from the held and flashing devices of every current state.
    pub(super) fn update_output_levels(&mut self) -> StepResult {
        let program = &self.config.program;
        let now = self.state.clocks.running_time;
        let mut levels = OutputSet::EMPTY;
        for machine_index in 0..self.state.machines.len() {
            self.context.machine_index = machine_index;
            let state = &program.states[self.state.machines[machine_index].current_state];
            for expr in &state.held_devices {
                if let Some(device) = self.evaluate_optional_device(expr)? {
                    levels.set(self.get_holdable_output(device)?, true);
                }
            }
            for flash in &state.flashes {
                if self.state.machines[machine_index].flash_phase(flash, now) < flash.pulse_width {
                    let device = self.evaluate_device(&flash.device)?;
                    levels.set(self.get_holdable_output(device)?, true);
                }
            }
        }
        self.state.outputs.levels = levels;
        Ok(())
    }

    fn get_holdable_output(&self, device: DeviceId) -> StepResult<OutputLine> {
        self.config.program.wiring.devices[device]
            .get_holdable_output()
            .map_err(|error| SessionHalt::from_fault(error.to_string()))
    }
}
