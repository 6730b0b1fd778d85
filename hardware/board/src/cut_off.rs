//! Decides when the cut-off relay is closed, on a board that has one.
//!
//! The chamber has power only while the heartbeat toggles. The caller must toggle it from its main
//! loop, never from a timer or a peripheral, or a hung processor would keep the power on.

use crate::Micros;

/// How long levers, beams and the amplifier need to start after power arrives.
const POWER_SETTLING_TIME: Micros = Micros::from_millis(300);
/// A session still without power after this long starts anyway, so that its log says why it stops.
const POWER_ON_TIMEOUT: Micros = Micros::from_millis(700);
/// How long a request for power lasts. The PC repeats a command well within this time.
const REQUEST_LIFETIME: Micros = Micros::from_secs(1);
/// A working relay opens well within this time after the last heartbeat.
const RELAY_OPEN_TIMEOUT: Micros = Micros::from_secs(2);

/// The state of the heartbeat, and of the chamber's power in response to it.
#[derive(Debug, Default)]
pub struct CutOffController {
    request_expiry_time: Micros,
    is_heartbeat_on: bool,
    /// When `is_heartbeat_on` last changed.
    heartbeat_change_time: Micros,
    /// When the chamber's power arrived, or `None` while it has none.
    powered_since: Option<Micros>,
}

impl CutOffController {
    /// Records whether the board `needs_power` and the chamber `has_power`, and returns whether the
    /// heartbeat should toggle. It must be called on each iteration of the main loop.
    pub fn update_heartbeat(&mut self, needs_power: bool, has_power: bool, now: Micros) -> bool {
        let is_heartbeat_on = needs_power || now < self.request_expiry_time;
        if is_heartbeat_on != self.is_heartbeat_on {
            self.is_heartbeat_on = is_heartbeat_on;
            self.heartbeat_change_time = now;
        }
        if !has_power {
            self.powered_since = None;
        } else if self.powered_since.is_none() {
            self.powered_since = Some(now);
        }
        is_heartbeat_on
    }

    /// Requests power for a session, and returns whether the session may start.
    ///
    /// Until it returns true, the caller must ignore the command, which the PC repeats.
    pub fn request_power(&mut self, now: Micros) -> bool {
        self.request_expiry_time = now + REQUEST_LIFETIME;
        let ready_time = match self.powered_since {
            // Power that remains from the previous heartbeat may still drop out.
            Some(since) => since.max(self.heartbeat_change_time) + POWER_SETTLING_TIME,
            None => self.heartbeat_change_time + POWER_ON_TIMEOUT,
        };
        self.is_heartbeat_on && now >= ready_time
    }

    /// Returns whether the chamber still has power long after the heartbeat stopped.
    pub fn is_stuck(&self, now: Micros) -> bool {
        !self.is_heartbeat_on
            && self.powered_since.is_some()
            && now >= self.heartbeat_change_time + RELAY_OPEN_TIMEOUT
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn waits_for_power_to_settle_and_detects_a_stuck_relay() {
        let mut cut_off = CutOffController::default();
        assert!(!cut_off.request_power(Micros::ZERO));
        assert!(cut_off.update_heartbeat(false, true, Micros::from_millis(10)));
        assert!(!cut_off.request_power(Micros::from_millis(309)));
        assert!(cut_off.request_power(Micros::from_millis(310)));

        assert!(!cut_off.update_heartbeat(false, true, Micros::from_secs(2)));
        assert!(!cut_off.is_stuck(Micros::from_secs(3)));
        assert!(cut_off.is_stuck(Micros::from_secs(4)));
    }
}
