//! The events that a session which is yoked live receives from its master.

use super::step::StimulusStep;
use crate::{DeviceKind, RequirementSeries};
use serde::{Deserialize, Serialize};

/// The master of a session that is yoked live.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LiveMaster {
    /// The name of the chamber in which the master runs.
    pub chamber: String,
    /// The master's name; `None` accepts the next subject that is started in `chamber`.
    pub subject: Option<String>,
    /// The kind of reinforcer that a yoked schedule follows if it names none.
    #[serde(rename = "kind")]
    pub(crate) default_kind: DeviceKind,
}

/// An event in a live master's session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum MasterEvent {
    /// The session started.
    SessionStarted,
    /// A device came on with the first of this many pulses. The count is zero for a later pulse.
    DeviceOn(DeviceKind, u16),
    /// A device went off, or the connection to the master was lost.
    DeviceOff(DeviceKind),
    /// The session ended.
    SessionEnded,
}

impl StimulusStep<'_> {
    /// Passes `event` to each yoked schedule that follows its kind of device.
    pub(super) fn handle_master_event(&mut self, event: MasterEvent) {
        if event == MasterEvent::SessionEnded {
            self.state.schedules.has_master_ended = true;
        }
        let is_running = self.state.is_running();
        let default_kind = self
            .config
            .live_master
            .as_ref()
            .map(|master| master.default_kind);
        let states = &mut self.state.schedules.states;
        for (schedule, state) in self.config.program.schedules.iter().zip(states) {
            let RequirementSeries::Yoked(named_kind) = schedule.series else {
                continue;
            };
            let followed_kind = named_kind.or(default_kind);
            match event {
                MasterEvent::DeviceOn(kind, pulse_count)
                    if Some(kind) == followed_kind && is_running =>
                {
                    state.record_master_onset(pulse_count);
                }
                MasterEvent::DeviceOff(kind) if Some(kind) == followed_kind => {
                    state.is_master_device_on = false
                }
                MasterEvent::SessionEnded => state.is_master_device_on = false,
                _ => {}
            }
        }
    }
}
