//! Implements both ends of a live yoke.
//!
//! A master's events reach the yoked session as marks on its own board, so its log replays alone.
//! No reinforcer is delivered late: one that cannot be relayed within a second is dropped, with an
//! alarm.

use super::SessionDriver;
use crate::log::AlarmKind;
use crate::runtime::link::BoardLink;
use crate::runtime::{MarkCode, Recorder};
use operant_board::Micros;
use operant_protocol::engine::MasterEvent;
use operant_protocol::{DeviceKind, format_count};

const MAX_RELAY_DELAY: Micros = Micros::from_secs(1);
/// A master's reinforcer is dropped while this many marks are queued.
const MAX_QUEUED_MARKS: usize = 64;

/// An event of a master's session, on its way to the sessions that are yoked to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RelayedMasterEvent {
    /// What happened in the master's session.
    pub event: MasterEvent,
    /// Whether the event is recent enough for a reinforcer to be delivered.
    pub is_within_relay_deadline: bool,
}

#[derive(Debug, Default)]
pub(super) struct YokeState {
    /// In a master: the kinds of device that were last reported to be on.
    active_master_device_kinds: Vec<DeviceKind>,
    // The remaining fields are used in a yoked session.
    has_master_started: bool,
    has_master_ended: bool,
    missed_reinforcer_count: u32,
}

impl YokeState {
    /// Returns the master's start or end, if it has happened and `recorder` has yet to act on it.
    pub(super) fn find_pending_master_start_or_end(
        &self,
        recorder: &Recorder,
    ) -> Option<MasterEvent> {
        if self.has_master_started && recorder.is_awaiting_master() {
            return Some(MasterEvent::SessionStarted);
        }
        if self.has_master_ended
            && !recorder.engine().has_master_ended()
            && !recorder.has_protocol_ended()
        {
            return Some(MasterEvent::SessionEnded);
        }
        None
    }

    fn record_outgoing_event(&mut self, event: MasterEvent) {
        match event {
            MasterEvent::DeviceOn(kind, _) => self.active_master_device_kinds.push(kind),
            MasterEvent::DeviceOff(kind) => self
                .active_master_device_kinds
                .retain(|&active_kind| active_kind != kind),
            MasterEvent::SessionStarted | MasterEvent::SessionEnded => {}
        }
    }

    fn record_incoming_event(&mut self, event: MasterEvent) {
        self.has_master_started |= event == MasterEvent::SessionStarted;
        self.has_master_ended |= event == MasterEvent::SessionEnded;
    }
}

impl SessionDriver {
    /// Returns this session's events since the last call, for the sessions that are yoked to it.
    pub fn take_master_events(&mut self, now: Micros) -> Vec<RelayedMasterEvent> {
        let session_time = self.to_session_time(self.clock.estimate_board_time(now));
        let mut events = Vec::with_capacity(self.journal.outgoing_yoke_events.len());
        for (event_time, event) in self.journal.outgoing_yoke_events.drain(..) {
            self.yoke.record_outgoing_event(event);
            let is_fresh = session_time <= event_time + MAX_RELAY_DELAY;
            events.push(RelayedMasterEvent {
                event,
                is_within_relay_deadline: is_fresh,
            });
        }
        // A yoked shock must not last for as long as the master's cable is disconnected.
        if !self.is_chamber_running(now) {
            for kind in self.yoke.active_master_device_kinds.drain(..) {
                events.push(RelayedMasterEvent {
                    event: MasterEvent::DeviceOff(kind),
                    is_within_relay_deadline: true,
                });
            }
        }
        events
    }

    /// Queues a mark for an event of this session's master, if the protocol subscribes to it.
    pub fn handle_master_event(
        &mut self,
        relayed: RelayedMasterEvent,
        link: &mut BoardLink,
        now: Micros,
    ) {
        let event = relayed.event;
        self.yoke.record_incoming_event(event);
        let recorder = &self.journal.recorder;
        if recorder.has_protocol_ended() || !recorder.engine().config().subscribes_to(event) {
            return;
        }
        let can_deliver = relayed.is_within_relay_deadline
            && self.is_chamber_running(now)
            && self.mark_sender.len() < MAX_QUEUED_MARKS;
        let mark = MarkCode::MasterEvent(event).to_command();
        match event {
            // Only the first pulse of a delivery has a pulse count, so each delivery counts once.
            MasterEvent::DeviceOn(_, pulse_count) if !can_deliver => {
                self.report_missed_reinforcers(u32::from(pulse_count > 0));
            }
            MasterEvent::SessionStarted if !recorder.is_awaiting_trigger() => {}
            MasterEvent::DeviceOff(_) if self.mark_sender.contains_after_last_reinforcer(mark) => {}
            _ => {
                self.mark_sender.push(mark);
                // The reply to a heartbeat allows the next mark to be sent.
                link.schedule_heartbeat_by(now);
            }
        }
    }

    /// Drops the queued reinforcers, which are stale after the board was unresponsive or reset.
    pub(super) fn drop_master_reinforcers(&mut self) {
        let dropped_count = self.mark_sender.remove_master_reinforcers();
        self.report_missed_reinforcers(dropped_count);
    }

    fn report_missed_reinforcers(&mut self, count: u32) {
        if count == 0 {
            return;
        }
        self.yoke.missed_reinforcer_count += count;
        let total = format_count(self.yoke.missed_reinforcer_count, "reinforcer");
        // The alarm is cleared first, so that the new total is logged.
        self.journal.clear_alarm(AlarmKind::YokeFault);
        self.journal.raise_alarm(
            AlarmKind::YokeFault,
            &format!("it has missed {total} of its master's"),
        );
    }

    /// Returns whether the board is responding and the chamber is not in its safe state.
    fn is_chamber_running(&self, now: Micros) -> bool {
        self.clock.is_board_responding(now) && self.journal.recorder.safe_state().is_none()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unresponsive_master_turns_its_active_devices_off_once() {
        let mut driver = SessionDriver::default();
        let shock = MasterEvent::DeviceOn(DeviceKind::Shocker, 1);
        driver
            .journal
            .outgoing_yoke_events
            .push((Micros::ZERO, shock));
        let now = Micros::from_secs(2);
        let expected = [
            RelayedMasterEvent {
                event: shock,
                is_within_relay_deadline: false,
            },
            RelayedMasterEvent {
                event: MasterEvent::DeviceOff(DeviceKind::Shocker),
                is_within_relay_deadline: true,
            },
        ];
        assert_eq!(driver.take_master_events(now), expected);
        assert_eq!(driver.take_master_events(now), []);
    }
}
