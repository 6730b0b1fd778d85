//! Derives from a session's rows the alarms about its chamber and its animal.
//!
//! The alarm texts, and the order in which the alarms are evaluated, are stored in logs.

use super::Recorder;
use super::device_monitor::DeviceMonitor;
use crate::log::{AlarmKind, AnnotatedRow, LogEvent, SessionLayout, describe_limit_reached};
use itertools::Itertools;
use operant_board::{Micros, SafeCause};
use operant_protocol::DeviceKind;
use operant_protocol::duration::format_duration;
use operant_protocol::engine::EndReason;

/// A reinforcer later than this does not follow its response. A shorter delay is only counted.
const LATE_DELIVERY_THRESHOLD: Micros = Micros::from_secs(1);
/// The alarm for a late delivery stays raised for this long.
const LATE_DELIVERY_ALARM_DURATION: Micros = Micros::from_secs(60);

/// The configurable thresholds at which alarms are raised.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AlarmThresholds {
    /// The time for which an input must stay active to raise the `stuck_input` alarm.
    pub stuck_input_timeout: Micros,
    /// The time without a response that raises the `no_responses` alarm.
    pub no_response_timeout: Micros,
    /// The time for which the session clock must be stopped to raise the `waiting` alarm.
    pub clock_stopped_timeout: Micros,
    /// The number of consecutive uncollected deliveries that raises the `uncollected` alarm.
    pub uncollected_delivery_threshold: u32,
}

impl Default for AlarmThresholds {
    fn default() -> Self {
        Self {
            stuck_input_timeout: Micros::from_secs(300),
            no_response_timeout: Micros::from_secs(900),
            clock_stopped_timeout: Micros::from_secs(300),
            uncollected_delivery_threshold: 10,
        }
    }
}

/// The state that one alarm should have.
pub(super) struct DesiredAlarmState {
    pub kind: AlarmKind,
    /// The alarm's text if it should be raised, or `None` if it should be clear.
    pub detail_if_raised: Option<String>,
}

#[derive(Debug)]
struct LateDelivery {
    time: Micros,
    detail: String,
}

#[derive(Debug, Default)]
pub(super) struct AlarmMonitor {
    /// A monitor for each of the layout's devices, in the same order.
    devices: Vec<DeviceMonitor>,
    last_response_time: Micros,
    /// The session time at which the clock last advanced, a trial was recorded or the session
    /// resumed.
    last_progress_time: Micros,
    /// The session clock at `last_progress_time`.
    last_progress_clock: Micros,
    last_late_delivery: Option<LateDelivery>,
    output_cut_detail: Option<String>,
    early_end_detail: Option<String>,
    has_backlog_overflowed: bool,
}

impl AlarmMonitor {
    pub(super) fn new(layout: &SessionLayout) -> Self {
        Self {
            devices: vec![DeviceMonitor::default(); layout.devices.len()],
            ..Self::default()
        }
    }

    pub(super) fn add_row(&mut self, row: &AnnotatedRow, layout: &SessionLayout) {
        if row.session_clock > self.last_progress_clock
            || matches!(row.event, LogEvent::TrialRecorded | LogEvent::Resumed)
        {
            self.last_progress_clock = row.session_clock;
            self.last_progress_time = row.time;
        }
        match row.event {
            LogEvent::OutputCutOff(limit) => {
                self.output_cut_detail =
                    Some(format!("{} {}", row.name, describe_limit_reached(limit)));
            }
            LogEvent::SessionEnded(reason) => self.record_early_end_detail(reason, row.detail),
            LogEvent::BacklogOverflow(_) => self.has_backlog_overflowed = true,
            LogEvent::Boot { .. } => self.devices.fill(DeviceMonitor::default()),
            _ => {
                if let Some(device_index) = row.device_index {
                    self.add_device_row(device_index, row, layout);
                }
            }
        }
    }

    fn record_early_end_detail(&mut self, reason: EndReason, row_detail: &str) {
        self.early_end_detail = match reason {
            // This alarm replaces the one for the cut output.
            EndReason::DeviceLimit => self
                .output_cut_detail
                .take()
                .map(|cut| format!("the session was ended: {cut}")),
            EndReason::Fault => Some(row_detail.into()),
            EndReason::TimeCeiling | EndReason::PelletCeiling => Some(format!(
                "the session reached the {}",
                reason.as_str().replace('_', " ")
            )),
            _ => return,
        };
    }

    fn add_device_row(&mut self, device_index: usize, row: &AnnotatedRow, layout: &SessionLayout) {
        let device = &layout.devices[device_index];
        if let Some(delay) = row.late_delivery_delay()
            && delay > LATE_DELIVERY_THRESHOLD
            && let Some(noun) = device.reinforcer_noun()
        {
            let delay = format_duration(delay);
            let detail = format!(
                "a {noun} from {} came {delay} after it was earned",
                row.name
            );
            self.last_late_delivery = Some(LateDelivery {
                time: row.time,
                detail,
            });
        }
        let monitor = &mut self.devices[device_index];
        match row.event {
            LogEvent::Chatter => monitor.last_chatter_time = Some(row.time),
            LogEvent::DeliveryRequested { .. }
                if device.reinforcer_noun().is_some() && device.collected_at.is_some() =>
            {
                monitor.uncollected_count += 1;
            }
            LogEvent::Output(true) if device.sensor.is_some() => {
                monitor.record_unconfirmed_pulse(row.time)
            }
            // An instrument's TTL signal may stay on, or change quickly, for any length of time.
            LogEvent::Response | LogEvent::IgnoredResponse | LogEvent::Release
                if device.kind != Some(DeviceKind::Ttl) =>
            {
                self.add_input_row(device_index, row, layout);
            }
            _ => {}
        }
    }

    /// Records an input edge for its own device, and for each dispenser that the input serves.
    fn add_input_row(&mut self, device_index: usize, row: &AnnotatedRow, layout: &SessionLayout) {
        let is_active = row.event != LogEvent::Release;
        self.devices[device_index].record_input_edge(is_active, row.time);
        if layout.devices[device_index].is_response_input {
            self.last_response_time = row.time;
        }
        for (dispenser, monitor) in layout.devices.iter().zip(&mut self.devices) {
            if dispenser.collected_at.as_deref() == Some(row.name) {
                monitor.uncollected_count = 0;
            }
            if is_active && dispenser.sensor.as_deref() == Some(row.name) {
                monitor.confirm_pulse(row.time);
            }
        }
    }

    /// Returns the state that each alarm should have at the session time `now`.
    pub(super) fn evaluate(
        &self,
        now: Micros,
        recorder: &Recorder,
        thresholds: &AlarmThresholds,
        layout: &SessionLayout,
    ) -> [DesiredAlarmState; 10] {
        [
            (
                AlarmKind::StuckInput,
                self.check_stuck_inputs(now, thresholds.stuck_input_timeout, layout),
            ),
            (AlarmKind::Chatter, self.check_chatter(now, layout)),
            (
                AlarmKind::NoResponses,
                self.check_inactivity(now, thresholds.no_response_timeout),
            ),
            (
                AlarmKind::UncollectedDelivery,
                self.check_uncollected_deliveries(
                    thresholds.uncollected_delivery_threshold,
                    layout,
                ),
            ),
            (
                AlarmKind::UnconfirmedDelivery,
                self.check_unconfirmed_deliveries(now, layout),
            ),
            (AlarmKind::OutputCut, self.output_cut_detail.clone()),
            (AlarmKind::BacklogOverflow, self.check_overflow()),
            (AlarmKind::EndedEarly, self.early_end_detail.clone()),
            (AlarmKind::LateDelivery, self.check_late_delivery(now)),
            (
                AlarmKind::ClockStopped,
                self.check_stopped_clock(now, thresholds.clock_stopped_timeout, recorder),
            ),
        ]
        .map(|(kind, detail)| DesiredAlarmState {
            kind,
            detail_if_raised: detail,
        })
    }

    // Each `check_` method returns its alarm's text if the alarm should be raised.

    fn check_stuck_inputs(
        &self,
        now: Micros,
        timeout: Micros,
        layout: &SessionLayout,
    ) -> Option<String> {
        let index = self
            .devices
            .iter()
            .position(|device| device.is_stuck(now, timeout))?;
        let name = &layout.devices[index].name;
        Some(format!(
            "{name} has been active for {}",
            format_duration(timeout)
        ))
    }

    fn check_chatter(&self, now: Micros, layout: &SessionLayout) -> Option<String> {
        let index = self
            .devices
            .iter()
            .position(|device| device.is_chattering(now))?;
        Some(format!("{} is chattering", layout.devices[index].name))
    }

    fn check_inactivity(&self, now: Micros, timeout: Micros) -> Option<String> {
        if now < self.last_response_time + timeout {
            return None;
        }
        Some(format!("no responses for {}", format_duration(timeout)))
    }

    fn check_uncollected_deliveries(
        &self,
        threshold: u32,
        layout: &SessionLayout,
    ) -> Option<String> {
        let index = self
            .devices
            .iter()
            .position(|device| device.uncollected_count >= threshold)?;
        let name = &layout.devices[index].name;
        Some(format!(
            "{threshold} deliveries from {name} with no head entry"
        ))
    }

    fn check_unconfirmed_deliveries(&self, now: Micros, layout: &SessionLayout) -> Option<String> {
        let index = self
            .devices
            .iter()
            .position(|device| device.has_missing_pellet(now))?;
        let name = &layout.devices[index].name;
        Some(format!("a pellet from {name} did not pass its sensor"))
    }

    fn check_overflow(&self) -> Option<String> {
        if !self.has_backlog_overflowed {
            return None;
        }
        Some("the board's backlog was full, and input edges were lost".into())
    }

    fn check_late_delivery(&self, now: Micros) -> Option<String> {
        let delivery = self.last_late_delivery.as_ref()?;
        if now >= delivery.time + LATE_DELIVERY_ALARM_DURATION {
            return None;
        }
        Some(delivery.detail.clone())
    }

    /// While the session clock is stopped, no end condition can release the animal.
    fn check_stopped_clock(
        &self,
        now: Micros,
        timeout: Micros,
        recorder: &Recorder,
    ) -> Option<String> {
        let engine = recorder.engine();
        let deadline = self.last_progress_time + timeout;
        if recorder.has_protocol_ended()
            || engine.session_clock_at(now) > self.last_progress_clock
            || now < deadline
        {
            return None;
        }
        let duration = format_duration(timeout);
        match recorder.safe_state() {
            Some(safe_state) if safe_state.cause == SafeCause::Paused => {
                Some(format!("paused for {duration}: resume or stop the session"))
            }
            // An interruption has its own alarm.
            Some(_) => None,
            None if now < deadline + engine.get_longest_timed_pause() => None,
            None => {
                let states = engine.current_state_names().join(", ");
                Some(format!(
                    "the session clock has stood still for {duration}, in {states}: check the \
                     animal, and the input that it waits for"
                ))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the texts of the alarms that `monitor` raises at `now`.
    fn list_alarm_details(monitor: &AlarmMonitor, now: Micros) -> Vec<String> {
        let thresholds = AlarmThresholds::default();
        let conditions = monitor.evaluate(
            now,
            &Recorder::default(),
            &thresholds,
            &SessionLayout::default(),
        );
        conditions
            .into_iter()
            .filter_map(|condition| condition.detail_if_raised)
            .collect()
    }

    #[test]
    fn ending_at_a_device_limit_replaces_the_alarm_for_the_cut() {
        let mut monitor = AlarmMonitor {
            output_cut_detail: Some("pump was cut".into()),
            ..AlarmMonitor::default()
        };
        assert_eq!(list_alarm_details(&monitor, Micros::ZERO), ["pump was cut"]);
        monitor.record_early_end_detail(EndReason::DeviceLimit, "");
        assert_eq!(
            list_alarm_details(&monitor, Micros::ZERO),
            ["the session was ended: pump was cut"]
        );
    }
}
