//! Tracks the evidence of a fault in one device: a stuck or chattering input, or deliveries that
//! are not collected or not confirmed. All times are session times.

use operant_board::Micros;
use std::collections::VecDeque;

/// No animal makes this many responses within [`BURST_WINDOW`].
const CHATTER_RESPONSE_THRESHOLD: u32 = 100;
const BURST_WINDOW: Micros = Micros::from_secs(4);
/// An input counts as chattering for this long after it last chattered.
const CHATTER_ALARM_DURATION: Micros = Micros::from_secs(60);
/// A pellet passes its sensor within this time of its pulse.
const SENSOR_TIMEOUT: Micros = Micros::from_secs(2);

#[derive(Clone, Debug, Default)]
pub(super) struct DeviceMonitor {
    active_since: Option<Micros>,
    burst_start_time: Micros,
    burst_response_count: u32,
    pub last_chatter_time: Option<Micros>,
    /// The deliveries since the animal last used the device's collection input.
    pub uncollected_count: u32,
    /// The times of the pulses that the sensor has not confirmed, oldest first.
    unconfirmed_pulse_times: VecDeque<Micros>,
    /// When a later pellet last showed that one was missing, perhaps between two evaluations.
    missing_pellet_detected_at: Option<Micros>,
}

impl DeviceMonitor {
    pub(super) fn record_input_edge(&mut self, is_active: bool, time: Micros) {
        if time > self.burst_start_time + BURST_WINDOW {
            self.burst_start_time = time;
            self.burst_response_count = 0;
        }
        if is_active {
            self.active_since = Some(time);
            self.burst_response_count += 1;
        } else {
            self.active_since = None;
        }
        if self.burst_response_count >= CHATTER_RESPONSE_THRESHOLD {
            self.last_chatter_time = Some(time);
        }
    }

    /// Records a pulse that the device's sensor should confirm.
    pub(super) fn record_unconfirmed_pulse(&mut self, time: Micros) {
        self.unconfirmed_pulse_times.push_back(time);
    }

    /// Records a pellet at the sensor, which confirms the oldest pulse that has not timed out.
    pub(super) fn confirm_pulse(&mut self, time: Micros) {
        if self.is_confirmation_overdue(time) {
            self.missing_pellet_detected_at = Some(time);
            self.unconfirmed_pulse_times
                .retain(|&pulse_time| time < pulse_time + SENSOR_TIMEOUT);
        }
        self.unconfirmed_pulse_times.pop_front();
    }

    pub(super) fn is_stuck(&self, now: Micros, timeout: Micros) -> bool {
        self.active_since
            .is_some_and(|since| now >= since + timeout)
    }

    pub(super) fn is_chattering(&self, now: Micros) -> bool {
        self.last_chatter_time
            .is_some_and(|time| now < time + CHATTER_ALARM_DURATION)
    }

    pub(super) fn has_missing_pellet(&self, now: Micros) -> bool {
        self.is_confirmation_overdue(now)
            || self
                .missing_pellet_detected_at
                .is_some_and(|time| now < time + SENSOR_TIMEOUT)
    }

    fn is_confirmation_overdue(&self, now: Micros) -> bool {
        self.unconfirmed_pulse_times
            .front()
            .is_some_and(|&time| now >= time + SENSOR_TIMEOUT)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hundredth_response_of_a_burst_is_chatter_for_a_minute() {
        let mut monitor = DeviceMonitor::default();
        for _ in 0..99 {
            monitor.record_input_edge(true, Micros::from_secs(1));
        }
        assert!(!monitor.is_chattering(Micros::from_secs(1)));
        monitor.record_input_edge(true, Micros::from_secs(2));
        assert!(monitor.is_chattering(Micros::from_secs(61)));
        assert!(!monitor.is_chattering(Micros::from_secs(62)));
    }

    #[test]
    fn a_later_pellet_does_not_confirm_a_missing_one() {
        let mut monitor = DeviceMonitor::default();
        monitor.record_unconfirmed_pulse(Micros::from_secs(1));
        assert!(!monitor.has_missing_pellet(Micros::from_secs(2)));
        monitor.record_unconfirmed_pulse(Micros::from_secs(4));
        monitor.confirm_pulse(Micros::from_secs(5));
        assert!(monitor.has_missing_pellet(Micros::from_secs(6)));
        assert!(!monitor.has_missing_pellet(Micros::from_secs(7)));
    }
}
