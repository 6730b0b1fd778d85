//! Fills the next-step table, by predicting the outputs for each stimulus that could come next.
//!
//! Prediction never changes the session's engine. A stimulus with no entry is still handled
//! correctly, by the slow path through the PC.

use super::start_gate::{Trigger, clone_engine_after_trigger};
use super::step_queue::StepQueue;
use operant_board::{BoardEvent, NextStepTable, OutputAction};
use operant_protocol::engine::{Effects, Engine, Stimulus};

/// Appends entries to one next-step table.
pub(super) struct StepPredictor<'a> {
    pub table: &'a mut NextStepTable,
    pub step_queue: &'a StepQueue,
    /// A scratch buffer, which is cleared after each prediction.
    pub effects: &'a mut Effects,
}

impl StepPredictor<'_> {
    /// Adds entries for each input edge that `engine` is waiting for, and then for its deadline.
    pub(super) fn add_input_and_deadline_entries(&mut self, engine: &Engine) {
        for (device_id, device) in engine.config().program.wiring.iter() {
            let Some(line) = device.input else {
                continue;
            };
            let active = !engine.is_input_active(device_id);
            if engine.is_waiting_for_edge(device_id, active) {
                let stimulus = Stimulus::InputEdge {
                    device: device_id,
                    is_active: active,
                };
                self.add_entry(engine, BoardEvent::Input { line, active }, stimulus);
            }
        }
        self.add_entry(engine, BoardEvent::Alarm, Stimulus::Timer);
    }

    /// Adds an entry for each input edge on which `trigger` would start the session.
    pub(super) fn add_trigger_entries(&mut self, engine: &Engine, trigger: &Trigger) {
        // The time of day at which the trigger will come is unknown.
        if engine.config().program.uses_time_of_day {
            return;
        }
        for &line in &trigger.input_lines {
            let triggered_engine = clone_engine_after_trigger(engine, Some(line));
            let event = BoardEvent::Input { line, active: true };
            self.add_entry(&triggered_engine, event, Stimulus::Start);
        }
    }

    /// Adds an entry for `event`, if `stimulus` predictably changes the outputs and the entry fits.
    fn add_entry(&mut self, engine: &Engine, event: BoardEvent, stimulus: Stimulus) {
        let predicted_levels = engine.predict_outputs(stimulus, self.effects);
        let trains = self.effects.trains.as_slice();
        if let Some(held_outputs) = predicted_levels
            && self.step_queue.would_change_outputs(held_outputs, trains)
            && let Ok(trains) = trains.try_into()
        {
            let action = OutputAction {
                held_outputs,
                trains,
            };
            self.table.entries.push((event, action)).ok();
        }
        self.effects.trains.clear();
        self.effects.events.clear();
    }
}
