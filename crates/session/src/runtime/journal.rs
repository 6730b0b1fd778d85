//! Serialises and summarises a recorder's rows, and raises alarms from them.
//!
//! Every row passes through [`Journal::record_entry`], so the log, the summary and the alarms
//! agree.

use super::alarm_monitor::{AlarmMonitor, DesiredAlarmState};
use super::{AlarmThresholds, JournalEntry, Recorder};
use crate::log::{
    AlarmKind, AnnotatedRow, LogEvent, ProgramSource, SessionLayout, SessionSummary,
    SummaryBuilder, counter_to_json,
};
use operant_board::Micros;
use operant_protocol::engine::{MasterEvent, SessionConfig};
use std::sync::Arc;

/// The most by which an alarm's timestamp may precede the moment at which it was raised.
const MAX_ALARM_TIMESTAMP_AGE: Micros = Micros::from_secs(1);

/// One session's log, while it is being written.
#[derive(Default)]
pub struct Journal {
    /// The source of the rows.
    pub recorder: Recorder,
    /// The totals of the rows so far.
    pub summary_builder: SummaryBuilder,
    alarm_monitor: AlarmMonitor,
    /// The serialised rows that have not been taken for the disk.
    pub pending_bytes: Vec<u8>,
    /// The events for sessions that are yoked to this one, each with its session time.
    pub outgoing_yoke_events: Vec<(Micros, MasterEvent)>,
    /// The alarms that are raised, with one bit for each [`AlarmKind`].
    raised_alarm_mask: u32,
}

impl Journal {
    /// Creates an empty journal for `config`, whose program was compiled from `source`.
    pub fn new(source: ProgramSource, config: Arc<SessionConfig>) -> Self {
        let layout = SessionLayout::from_program(&config.program);
        Self {
            recorder: Recorder::new(source, config),
            alarm_monitor: AlarmMonitor::new(&layout),
            summary_builder: SummaryBuilder::new(layout),
            ..Self::default()
        }
    }

    /// Arms the session if there is a `trigger_name`, which is a device's name or `response`.
    ///
    /// Fails if the session cannot start on that trigger.
    pub fn with_trigger(mut self, trigger_name: Option<&str>) -> anyhow::Result<Self> {
        if let Some(name) = trigger_name {
            self.recorder.arm(name)?;
        }
        Ok(self)
    }

    /// Appends the rows that follow from `entry`. Does nothing if the log has closed.
    pub fn record_entry(&mut self, entry: JournalEntry) {
        if self.recorder.is_log_closed() {
            return;
        }
        if let JournalEntry::Alarm {
            kind, is_raised, ..
        } = entry
        {
            if is_raised {
                self.raised_alarm_mask |= alarm_bit(kind);
            } else {
                self.raised_alarm_mask &= !alarm_bit(kind);
            }
        }
        // The rows before a trigger all have the same time, and would be mistaken for chatter.
        let is_monitored =
            !self.recorder.is_awaiting_trigger() || matches!(entry, JournalEntry::Trigger { .. });
        self.recorder.record_entry(entry, &mut |row| {
            row.append_csv_line(&mut self.pending_bytes);
            let Some(row) = self.summary_builder.add_and_annotate_row(&row) else {
                return;
            };
            let layout = self.summary_builder.layout();
            if let Some(event) = convert_to_master_event(&row, layout) {
                self.outgoing_yoke_events.push((row.time, event));
            }
            if is_monitored {
                self.alarm_monitor.add_row(&row, layout);
            }
        });
    }

    /// Logs that the alarm `kind` is raised, unless it already is.
    pub(crate) fn raise_alarm(&mut self, kind: AlarmKind, detail: &str) {
        if !self.is_alarm_raised(kind) {
            self.record_entry(JournalEntry::Alarm {
                kind,
                is_raised: true,
                detail,
            });
        }
    }

    /// Logs that the alarm `kind` has cleared, if it is raised.
    pub(crate) fn clear_alarm(&mut self, kind: AlarmKind) {
        if self.is_alarm_raised(kind) {
            self.record_entry(JournalEntry::Alarm {
                kind,
                is_raised: false,
                detail: "",
            });
        }
    }

    /// Raises the alarm `kind` if there is a `detail`, and otherwise clears it.
    pub(crate) fn set_alarm(&mut self, kind: AlarmKind, detail: Option<String>) {
        match detail {
            Some(detail) => self.raise_alarm(kind, &detail),
            None => self.clear_alarm(kind),
        }
    }

    /// Raises or clears each alarm that depends on the rows, as of the session time `now`.
    ///
    /// Every event up to `now` must have been recorded.
    pub fn update_alarms(&mut self, now: Micros, thresholds: &AlarmThresholds) {
        for condition in self.evaluate_alarms(now, thresholds) {
            self.set_alarm(condition.kind, condition.detail_if_raised);
        }
    }

    /// Does the same as [`Self::update_alarms`], unless a change would get a stale timestamp.
    ///
    /// An alarm row has the time of the board's latest event. If that is too old, the change is
    /// deferred and the result is `true`: the caller should then ask the board for a tick.
    pub fn update_alarms_or_request_tick(
        &mut self,
        now: Micros,
        thresholds: &AlarmThresholds,
    ) -> bool {
        let is_timestamp_stale = now > self.recorder.last_row_time() + MAX_ALARM_TIMESTAMP_AGE;
        for condition in self.evaluate_alarms(now, thresholds) {
            let has_changed =
                condition.detail_if_raised.is_some() != self.is_alarm_raised(condition.kind);
            if has_changed && is_timestamp_stale {
                return true;
            }
            self.set_alarm(condition.kind, condition.detail_if_raised);
        }
        false
    }

    /// Returns the summary as of the session time `now`, with the counters' current values.
    pub fn build_summary(&self, now: Micros) -> SessionSummary {
        let mut summary = self.summary_builder.build_summary();
        if summary.ending.is_some() {
            return summary;
        }
        let engine = self.recorder.engine();
        let now = now.max(self.recorder.last_row_time());
        summary.duration_s = now.as_secs_f64();
        // The session clock is known only up to the next deadline, which may stop it.
        let known_until = engine.next_deadline().unwrap_or(now).min(now);
        summary.session_clock_s = engine.session_clock_at(known_until).as_secs_f64();

        let program = self.recorder.program();
        for (name, expression) in &program.counters {
            let (number, text) = program.to_number_or_text(engine.evaluate(expression));
            summary
                .counters
                .insert(name.clone(), counter_to_json(number, text));
        }
        summary
    }

    fn evaluate_alarms(
        &self,
        now: Micros,
        thresholds: &AlarmThresholds,
    ) -> [DesiredAlarmState; 10] {
        self.alarm_monitor.evaluate(
            now,
            &self.recorder,
            thresholds,
            self.summary_builder.layout(),
        )
    }

    fn is_alarm_raised(&self, kind: AlarmKind) -> bool {
        self.raised_alarm_mask & alarm_bit(kind) != 0
    }
}

fn alarm_bit(kind: AlarmKind) -> u32 {
    1 << kind as u32
}

/// Returns the event to relay if `row` is an edge of a reinforcing device, but not a manual pulse.
fn convert_to_master_event(row: &AnnotatedRow, layout: &SessionLayout) -> Option<MasterEvent> {
    let LogEvent::Output(is_on) = row.event else {
        return None;
    };
    let kind = layout.devices[row.device_index?].reinforcer_kind()?;
    if !is_on {
        return Some(MasterEvent::DeviceOff(kind));
    }
    let pulse_count = match row.delivery {
        Some(delivery) if delivery.is_manual => return None,
        // The first pulse of a delivery carries the count for the whole delivery.
        Some(delivery) if delivery.delivered_pulse_count == 0 => {
            delivery.pending_pulse_count as u16
        }
        Some(_) => 0,
        None => 1,
    };
    Some(MasterEvent::DeviceOn(kind, pulse_count))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_change_of_an_alarm_is_logged() {
        let mut journal = Journal::default();
        journal.clear_alarm(AlarmKind::Chatter);
        journal.raise_alarm(AlarmKind::Chatter, "first");
        journal.raise_alarm(AlarmKind::Chatter, "second");
        journal.clear_alarm(AlarmKind::Chatter);
        assert_eq!(
            String::from_utf8(journal.pending_bytes).unwrap(),
            "0.000000,alarm,chatter,1,first,0.000000,\n0.000000,alarm,chatter,0,,0.000000,\n"
        );
    }
}
