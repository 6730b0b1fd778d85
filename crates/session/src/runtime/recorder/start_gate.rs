//! Holds an armed session until its trigger, and converts between board time and session time.
//!
//! The wait is on the same stream as the session, so the trigger's timestamp is time zero and the
//! board's table answers it. Rows and the engine use session time, in which the whole wait is at
//! zero. Any time that goes to or comes from the board must be converted here.

use anyhow::{Result, ensure};
use operant_board::{InputLine, Micros, OutputSet};
use operant_protocol::engine::{Effects, Engine, Stimulus};
use operant_protocol::{DeviceId, DeviceKind, Wiring};

/// The trigger name that stands for a response on any available input.
const ANY_RESPONSE_TRIGGER: &str = "response";
/// The trigger name of a session that is yoked to a live master. No device can have this name.
pub const MASTER_START_TRIGGER: &str = "its master's start";

/// What an armed session waits for.
#[derive(Default)]
pub(super) struct Trigger {
    /// A device's name, [`ANY_RESPONSE_TRIGGER`] or [`MASTER_START_TRIGGER`].
    pub name: String,
    /// The inputs that start the session, in the wiring's order.
    pub input_lines: Vec<InputLine>,
    /// The outputs that extend the retractable levers among those inputs during the wait.
    pub extended_levers: OutputSet,
}

impl Trigger {
    /// Finds the inputs that `name` stands for in the program of `engine`, which has not started.
    ///
    /// Fails if there are none, unless the session is to start with its live master.
    pub(super) fn resolve(name: &str, engine: &Engine) -> Result<Self> {
        let mut started_engine = engine.clone();
        started_engine.handle_stimulus(Micros::ZERO, Stimulus::Start, &mut Effects::default());
        let initial_levels = started_engine.output_levels();

        let wiring = &engine.config().program.wiring;
        let mut trigger = Self {
            name: name.into(),
            ..Self::default()
        };
        let mut candidate_names = Vec::new();
        let mut has_device = false;
        for (device_id, device) in wiring.iter() {
            let is_ttl_input = device.input.is_some() && device.kind == Some(DeviceKind::Ttl);
            if !wiring.is_response_input(device_id) && !is_ttl_input {
                continue;
            }
            candidate_names.push(device.name.as_str());
            let is_trigger = if name == ANY_RESPONSE_TRIGGER {
                // A lever that the session does not extend at its start stays retracted.
                !is_ttl_input && (!device.is_retractable || device.is_output_on(initial_levels))
            } else {
                device.name == name
            };
            if !is_trigger {
                continue;
            }
            has_device = true;
            trigger.input_lines.extend(device.input);
            if device.is_retractable
                && let Some(line) = device.output
            {
                trigger.extended_levers.set(line, true);
            }
        }

        let follows_master = name == MASTER_START_TRIGGER && engine.config().live_master.is_some();
        ensure!(
            has_device || follows_master,
            "a session cannot start on `{name}`; choose `{ANY_RESPONSE_TRIGGER}` or one of {}",
            candidate_names.join(", ")
        );
        Ok(trigger)
    }
}

/// The trigger that a session waits for, if any, and the origin of its session time.
#[derive(Default)]
pub(crate) struct StartGate {
    /// This is `Some` until an armed session starts.
    trigger: Option<Trigger>,
    /// Whether the stream has had a tick. Until then inputs are not triggers, so that one which is
    /// already active when the stream opens starts nothing.
    accepts_trigger_inputs: bool,
    /// The board time at session time zero.
    start_board_time: Micros,
}

impl StartGate {
    pub(super) fn with_trigger(trigger: Trigger) -> Self {
        Self {
            trigger: Some(trigger),
            ..Self::default()
        }
    }

    pub(super) fn trigger(&self) -> Option<&Trigger> {
        self.trigger.as_ref()
    }

    /// Returns the trigger, if the current stream has had its first tick.
    pub(super) fn listening_trigger(&self) -> Option<&Trigger> {
        if self.accepts_trigger_inputs {
            self.trigger()
        } else {
            None
        }
    }

    pub(super) fn is_armed_on_master(&self) -> bool {
        self.trigger()
            .is_some_and(|trigger| trigger.name == MASTER_START_TRIGGER)
    }

    /// Returns whether a tick must be recorded before an input can start the session.
    pub(crate) fn needs_tick_to_accept_trigger(&self) -> bool {
        self.trigger.is_some() && !self.accepts_trigger_inputs
    }

    pub(super) fn start_listening(&mut self) {
        self.accepts_trigger_inputs = true;
    }

    pub(super) fn stop_listening(&mut self) {
        self.accepts_trigger_inputs = false;
    }

    /// Ends the wait, and makes `board_time` the zero of session time.
    pub(super) fn start_session(&mut self, board_time: Micros) {
        self.trigger = None;
        self.start_board_time = board_time;
    }

    /// Converts `board_time` to session time, which is zero throughout the wait.
    pub(crate) fn to_session_time(&self, board_time: Micros) -> Micros {
        if self.trigger.is_some() {
            return Micros::ZERO;
        }
        board_time - self.start_board_time
    }

    pub(crate) fn to_board_time(&self, session_time: Micros) -> Micros {
        session_time + self.start_board_time
    }
}

/// Returns the device on the input `line`, or `None` if the trigger had no line.
pub(super) fn find_trigger_device(wiring: &Wiring, line: Option<InputLine>) -> Option<DeviceId> {
    let line = line?;
    wiring.find_device(|device| device.input == Some(line))
}

/// Returns a copy of `engine` in which the input `line`, if any, has become active.
///
/// The engine has not started, so the edge earns nothing.
pub(super) fn clone_engine_after_trigger(engine: &Engine, line: Option<InputLine>) -> Engine {
    let mut triggered_engine = engine.clone();
    if let Some(device) = find_trigger_device(&engine.config().program.wiring, line) {
        let edge = Stimulus::InputEdge {
            device,
            is_active: true,
        };
        triggered_engine.handle_stimulus(Micros::ZERO, edge, &mut Effects::default());
    }
    triggered_engine
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn session_time_is_zero_until_the_trigger_and_counts_from_it() {
        let mut gate = StartGate::with_trigger(Trigger::default());
        assert_eq!(gate.to_session_time(Micros(70)), Micros::ZERO);
        gate.start_session(Micros(100));
        assert_eq!(gate.to_session_time(Micros(130)), Micros(30));
        assert_eq!(gate.to_board_time(Micros(30)), Micros(130));
    }

    #[test]
    fn a_trigger_is_ignored_until_the_first_tick() {
        let mut gate = StartGate::with_trigger(Trigger::default());
        assert!(gate.needs_tick_to_accept_trigger() && gate.listening_trigger().is_none());
        gate.start_listening();
        assert!(!gate.needs_tick_to_accept_trigger() && gate.listening_trigger().is_some());
    }
}
