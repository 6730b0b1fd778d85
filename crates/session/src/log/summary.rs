//! Defines `summary.json`, the totals of a session. Its keys and their order are stored.
//!
//! A pulse is counted only if the board reported it.

use super::AlarmKind;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_protocol::engine::EndReason;
use operant_protocol::format_count;
use serde::{Deserialize, Serialize};
use std::fmt;

/// A count for each device or schedule, by name.
pub type CountsByName = IndexMap<String, u32>;

/// What happened in a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SessionSummary {
    /// The reason that the session ended, or `None` while it runs.
    pub ending: Option<EndReason>,
    /// The cause, if a fault ended it.
    pub fault: Option<String>,
    /// The seconds from the session's start to its end, including gaps.
    pub duration_s: f64,
    /// The final reading of the session clock, in seconds.
    #[serde(rename = "clock_s")]
    pub session_clock_s: f64,
    /// The seconds from arming to the trigger, if the session was armed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[serde(rename = "waited_s")]
    pub trigger_wait_s: Option<f64>,
    /// The number of trials that were recorded.
    #[serde(rename = "trials")]
    pub trial_count: u32,
    /// The number of pulses of the devices that give food.
    #[serde(rename = "pellets")]
    pub pellet_count: u32,
    /// The number of those pellets that the operator requested.
    #[serde(rename = "free_pellets")]
    pub manual_pellet_count: u32,
    /// The number of responses on each device, excluding those in `ignored`.
    pub responses: CountsByName,
    /// Responses on a retracted lever, or while the chamber was safe.
    #[serde(rename = "ignored")]
    pub ignored_responses: CountsByName,
    /// The number of pulses of each dispenser.
    pub pulses: CountsByName,
    /// What each pump, dipper, valve, shocker and laser gave.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[serde(rename = "given")]
    pub delivery_totals: IndexMap<String, super::DeliveryTotals>,
    /// Reinforcers that came more than 0.1 s after they were earned.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[serde(rename = "late")]
    pub late_deliveries: CountsByName,
    /// Pulses that the protocol dropped or cancelled.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[serde(rename = "dropped")]
    pub dropped_pulses: CountsByName,
    /// Pulses that the board refused or gave up.
    #[serde(rename = "undelivered")]
    pub undelivered_pulses: CountsByName,
    /// Pulses that a board may or may not have given before it was lost.
    #[serde(rename = "unknown")]
    pub unknown_pulses: CountsByName,
    /// The number of times that each schedule's requirement was met.
    #[serde(rename = "earned")]
    pub requirements_met: CountsByName,
    /// The value of each counter that the protocol defines.
    pub counters: IndexMap<String, serde_json::Value>,
    /// The final value of each variable that carries over to the next session.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    #[serde(rename = "carried")]
    pub carried_variables: IndexMap<String, String>,
    /// The allocation of behaviour, if the protocol is a choice between two options.
    pub choice: Option<ChoiceAllocation>,
    /// The latency of the chamber's reactions.
    pub timing: ReactionLatency,
    /// The periods in which the chamber was safe, oldest first.
    pub gaps: Vec<SessionGap>,
    /// The number of input edges that were lost because the board's backlog was full.
    #[serde(rename = "lost_edges")]
    pub lost_edge_count: u32,
    /// The alarms that were raised, oldest first.
    pub alarms: Vec<AlarmRecord>,
    /// Notes and parameter changes.
    pub notes: Vec<SessionNote>,
    /// The number of parameter changes during the session.
    #[serde(default)]
    #[serde(rename = "changes")]
    pub parameter_change_count: u32,
}

/// The allocation of responses, time and reinforcers between two options.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChoiceAllocation {
    /// The names of the two devices.
    pub options: [String; 2],
    /// The number of responses on each option.
    pub responses: [u32; 2],
    /// The responses inside the protocol's window, which preference counts.
    #[serde(rename = "scored")]
    pub scored_responses: [u32; 2],
    /// The first option's share of the scored responses.
    pub preference: Option<f64>,
    /// The number of reinforcers that each option earned.
    pub reinforcers: [u32; 2],
    /// The session clock's seconds from each option's responses to the next response on either.
    pub time_s: [f64; 2],
    /// The number of switches from one option to the other.
    pub changeovers: u32,
}

/// Statistics of the time from an input edge or a deadline to the outputs that it changed.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReactionLatency {
    /// The number of reactions.
    #[serde(rename = "reactions")]
    pub reaction_count: u32,
    /// The median latency in microseconds, or `None` if there were no reactions.
    pub median_us: Option<u64>,
    /// The longest latency in microseconds, or `None` if there were no reactions.
    #[serde(rename = "worst_us")]
    pub max_us: Option<u64>,
    /// Reactions that waited for the PC, rather than coming from the board's table.
    #[serde(rename = "slow_path")]
    pub slow_path_count: u32,
}

/// A time during which the chamber was safe.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionGap {
    /// The time in seconds since the session began.
    #[serde(rename = "time_s")]
    pub start_time_s: f64,
    /// Why the chamber went safe.
    pub cause: String,
    /// The gap's duration in seconds, or `None` if the session never resumed.
    #[serde(rename = "length_s")]
    pub duration_s: Option<f64>,
    /// The seconds of the gap for which the board's events were lost.
    pub unknown_s: f64,
}

/// An alarm that was raised.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AlarmRecord {
    /// The time in seconds since the session began.
    pub time_s: f64,
    /// The stored name of the [`AlarmKind`].
    pub name: String,
    /// The text that was shown to the operator.
    pub detail: String,
    /// The time at which the alarm cleared, or `None` if it has not.
    #[serde(rename = "cleared_s")]
    pub cleared_at_s: Option<f64>,
}

impl AlarmRecord {
    /// Describes the alarm for a reader after the session: in the past tense, and with no advice.
    pub fn describe_in_past_tense(&self) -> String {
        let detail = &self.detail;
        let Ok(alarm) = self.name.parse() else {
            return detail.clone();
        };
        match alarm {
            AlarmKind::BoardUnresponsive => "the board stopped answering".into(),
            AlarmKind::Interrupted => "it was interrupted, and did not go on".into(),
            AlarmKind::ClockStopped => "it was left with its clock stopped".into(),
            AlarmKind::NoTrigger => "no trigger came".into(),
            AlarmKind::LogWriteFailure => "its log could not be written for a time".into(),
            AlarmKind::LinkErrors => "frames were corrupted on the cable".into(),
            // Only the detail names the input, and it is in the present tense, so it is quoted.
            AlarmKind::StuckInput => format!("an input was stuck (“{detail}”)"),
            AlarmKind::Chatter => format!("an input was chattering (“{detail}”)"),
            AlarmKind::NoResponses
            | AlarmKind::UncollectedDelivery
            | AlarmKind::UnconfirmedDelivery
            | AlarmKind::OutputCut
            | AlarmKind::BacklogOverflow
            | AlarmKind::EndedEarly
            | AlarmKind::LateDelivery
            | AlarmKind::ClockRate
            | AlarmKind::YokeFault => detail.clone(),
        }
    }
}

/// A note, or a change of a parameter.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct SessionNote {
    /// The time in seconds since the session began.
    pub time_s: f64,
    /// The text that is shown to the operator.
    pub text: String,
    /// The change that `text` describes. It is `None` for a note, and in a summary from a release
    /// that stored only `text`; see [`super::SessionDirectory::read_parameter_changes`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<ParameterChange>,
}

impl SessionNote {
    /// Creates the note for a change that was requested `time_s` seconds into the session.
    pub(super) fn from_change(time_s: f64, change: ParameterChange) -> Self {
        Self {
            time_s,
            text: change.to_string(),
            change: Some(change),
        }
    }

    /// Records that the session ended before the note's change took effect.
    pub(super) fn mark_unapplied(&mut self) {
        if let Some(change) = &mut self.change {
            change.is_applied = false;
            self.text = change.to_string();
        }
    }
}

/// An operator's request to change a parameter while a session ran.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ParameterChange {
    /// The name of the parameter.
    pub name: String,
    /// The requested value, formatted as in a protocol file.
    pub value: String,
    /// This is `false` if the session ended before the change took effect.
    pub is_applied: bool,
}

impl fmt::Display for ParameterChange {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if self.is_applied {
            write!(f, "{} changed to {}", self.name, self.value)
        } else {
            write!(f, "{} was NOT changed to {}", self.name, self.value)
        }
    }
}

impl SessionSummary {
    /// Removes the doses, and the counters, carried values and parameter changes that are named in
    /// `hidden_names`. Does nothing if `hidden_names` is empty.
    pub fn redact(&mut self, hidden_names: &[String]) {
        if hidden_names.is_empty() {
            return;
        }
        for totals in self.delivery_totals.values_mut() {
            totals.on_time_s = 0.0;
            totals.ml = None;
            totals.mg = None;
            totals.mg_per_kg = None;
        }
        self.counters.retain(|name, _| !hidden_names.contains(name));
        self.carried_variables
            .retain(|name, _| !hidden_names.contains(name));
        self.notes.retain(|note| match &note.change {
            Some(change) => !hidden_names.contains(&change.name),
            None => true,
        });
    }

    /// Returns the parameter changes in `notes`, whether or not they were applied.
    pub(super) fn iter_parameter_changes(&self) -> impl Iterator<Item = &ParameterChange> {
        self.notes.iter().filter_map(|note| note.change.as_ref())
    }

    /// Returns the alarms that have not cleared.
    pub fn active_alarms(&self) -> impl Iterator<Item = &AlarmRecord> {
        self.alarms
            .iter()
            .filter(|alarm| alarm.cleared_at_s.is_none())
    }

    /// Returns whether the session ended as its protocol planned.
    pub fn has_ended_as_planned(&self) -> bool {
        self.ending.is_some_and(EndReason::is_planned)
    }

    /// Returns each option's reinforcers per hour of the session clock, which schedules run on.
    ///
    /// Returns `None` if the protocol is not a choice, or the clock has not run.
    pub fn option_reinforcers_per_hour(&self) -> Option<[f64; 2]> {
        let choice = self.choice.as_ref()?;
        if self.session_clock_s <= 0.0 {
            return None;
        }
        Some(
            choice
                .reinforcers
                .map(|count| f64::from(count) * 3600.0 / self.session_clock_s),
        )
    }

    /// Returns the number of reinforcers of each kind that was delivered, by its noun.
    ///
    /// If none was delivered, returns a zero count for the first kind that the chamber has.
    pub fn count_reinforcers_by_noun(&self) -> IndexMap<&'static str, u32> {
        let mut counts = IndexMap::from([("pellet", self.pellet_count)]);
        for totals in self.delivery_totals.values() {
            *counts.entry(totals.reinforcer_noun()).or_default() += totals.pulse_count;
        }
        counts.retain(|_, count| *count > 0);
        if counts.is_empty() {
            let has_feeder = self.pulses.len() != self.delivery_totals.len();
            let noun = match self.delivery_totals.first() {
                Some((_, totals)) if !has_feeder => totals.reinforcer_noun(),
                _ => "pellet",
            };
            counts.insert(noun, 0);
        }
        counts
    }

    /// Formats the reinforcer counts, such as `12 pellets` or `30 infusions, 4 shocks`.
    pub fn format_reinforcer_counts(&self) -> String {
        self.count_reinforcers_by_noun()
            .into_iter()
            .map(|(noun, count)| format_count(count, noun))
            .join(", ")
    }

    /// Returns a phrase that says how the session ended.
    pub fn describe_ending(&self) -> &'static str {
        match self.ending {
            None => "not closed",
            Some(EndReason::Time) => "ended on time",
            Some(EndReason::Pellets) => "ended on its last pellet",
            Some(EndReason::Trials) => "ended on its last trial",
            Some(EndReason::Inactive) => "ended on inactivity",
            Some(EndReason::Condition | EndReason::Finished) => "finished",
            Some(EndReason::TimeCeiling) => "cut short by the time ceiling",
            Some(EndReason::PelletCeiling) => "cut short by the pellet ceiling",
            Some(EndReason::DeviceLimit) => "cut short by a device's limit",
            Some(EndReason::Stopped) => "stopped by the operator",
            Some(EndReason::Interrupted) => "interrupted",
            Some(EndReason::Fault) => "ended by a fault in the protocol",
        }
    }
}
