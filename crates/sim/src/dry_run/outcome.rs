//! The outcome of one dry run, as JSON and as text.

use indexmap::IndexMap;
use operant_board::{Micros, OutputConfig};
use operant_protocol::duration::format_duration;
use operant_protocol::engine::{EndReason, SessionLimits};
use operant_protocol::{Device, format_count};
use operant_session::log::{AlarmKind, SessionSummary, format_elapsed_time};
use operant_session::runtime::Journal;
use serde::Serialize;
use std::fmt;

/// What happened in one dry run.
#[derive(Debug, Serialize)]
pub struct DryRunOutcome {
    /// Why the session ended; `None` if the budget was spent first.
    pub ending: Option<EndReason>,
    pub(super) fault: Option<String>,
    pub(super) duration_s: f64,
    /// The number of pellets that were really given.
    #[serde(rename = "pellets")]
    pub pellet_count: u32,
    #[serde(rename = "trials")]
    trial_count: u32,
    /// The number of requested pulses that the board could not give.
    #[serde(rename = "undelivered")]
    undelivered_pulse_count: u32,
    /// The number of reinforcers that came later than they were earned.
    #[serde(rename = "late")]
    late_reinforcer_count: u32,
    /// The usage of each device that has limits and that the protocol names.
    #[serde(rename = "limited")]
    pub(super) limited_devices: IndexMap<String, LimitedDeviceUsage>,
    #[serde(skip)]
    reinforcer_description: String,
    #[serde(skip)]
    pub(super) ending_description: String,
}

/// How much a device was used, with the limits that apply to it.
#[derive(Debug, Serialize)]
pub(super) struct LimitedDeviceUsage {
    #[serde(rename = "activations")]
    activation_count: u32,
    total_on_s: f64,
    longest_on_s: f64,
    #[serde(skip)]
    limits: OutputConfig,
}

impl DryRunOutcome {
    pub(super) fn from_journal(journal: &Journal) -> Self {
        let summary = journal.build_summary(journal.recorder.last_row_time());
        let limits = journal.recorder.engine().config().limits;
        Self {
            ending: summary.ending,
            duration_s: summary.duration_s,
            pellet_count: summary.pellet_count,
            trial_count: summary.trial_count,
            undelivered_pulse_count: summary.undelivered_pulses.values().sum(),
            late_reinforcer_count: summary.late_deliveries.values().sum(),
            limited_devices: measure_limited_devices(journal),
            reinforcer_description: summary.format_reinforcer_counts(),
            ending_description: describe_ending(&summary, limits),
            fault: summary.fault,
        }
    }
}

/// Returns whether `device` has a limit that a protocol could reach.
fn has_reachable_limit(device: &Device) -> bool {
    // A dispenser's pulse is its own longest activation, which says nothing of the protocol.
    let is_holdable = device.default_pulse_width.is_none();
    device.has_session_limit() || (is_holdable && device.max_on_time().is_some())
}

fn measure_limited_devices(journal: &Journal) -> IndexMap<String, LimitedDeviceUsage> {
    let program = &journal.recorder.engine().config().program;
    let mut usages = IndexMap::new();
    for device in &program.wiring.devices {
        let Some(line) = device.output else { continue };
        if !has_reachable_limit(device) || !program.references_device(&device.name) {
            continue;
        }
        let usage = journal.recorder.output_usage(line);
        usages.insert(
            device.name.clone(),
            LimitedDeviceUsage {
                activation_count: usage.activation_count,
                total_on_s: usage.total_on_time.as_secs_f64(),
                longest_on_s: usage.longest_on_time.as_secs_f64(),
                limits: device.output_config,
            },
        );
    }
    usages
}

fn describe_ending(summary: &SessionSummary, limits: SessionLimits) -> String {
    match summary.ending {
        Some(EndReason::TimeCeiling) => describe_ceiling(&format_duration(limits.max_duration)),
        Some(EndReason::PelletCeiling) => {
            describe_ceiling(&format_count(limits.max_pellets, "pellet"))
        }
        Some(EndReason::DeviceLimit) => {
            let alarm_name: &str = AlarmKind::EndedEarly.into();
            let mut alarms = summary.alarms.iter();
            let detail = match alarms.rfind(|alarm| alarm.name == alarm_name) {
                Some(alarm) => alarm.detail.as_str(),
                None => "",
            };
            format!("REACHED A LIMIT, and {detail}")
        }
        Some(_) => summary.describe_ending().into(),
        None => "NOT RUN TO ITS END: too busy, so look for a fast loop or endless pulses".into(),
    }
}

fn describe_ceiling(ceiling: &str) -> String {
    format!("DID NOT END BY ITSELF: only the rack's ceiling of {ceiling} stopped it")
}

impl fmt::Display for DryRunOutcome {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let duration = format_elapsed_time(self.duration_s);
        write!(formatter, "{duration}, {}", self.reinforcer_description)?;
        for (count, noun) in [
            (self.trial_count, "trial"),
            (self.undelivered_pulse_count, "undelivered pulse"),
            (self.late_reinforcer_count, "late reinforcer"),
        ] {
            if count > 0 {
                write!(formatter, ", {}", format_count(count, noun))?;
            }
        }
        write!(formatter, "; {}", self.ending_description)
    }
}

impl fmt::Display for LimitedDeviceUsage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&format_count(self.activation_count, "activation"))?;
        if let Some(limit) = self.limits.max_activations {
            write!(formatter, " (limit {limit})")?;
        }
        write!(formatter, ", {:.1} s in all", self.total_on_s)?;
        if let Some(limit) = self.limits.max_total_on_time {
            write!(formatter, " (limit {} s)", limit.as_secs_f64())?;
        }
        write!(formatter, ", longest {:.3} s", self.longest_on_s)?;
        if let Some(limit_us) = self.limits.max_on_us {
            let limit_s = Micros::from(limit_us).as_secs_f64();
            write!(formatter, " (limit {limit_s} s)")?;
        }
        Ok(())
    }
}
