//! The values that a session's summary gives without its log.

use super::ProtocolSymbols;
use crate::log::{SessionHeader, SessionSummary};
use operant_protocol::DeviceKind;
use std::sync::Arc;

const TOTAL_NAMES: [&str; 8] = [
    "pellets",
    "trials",
    "preference",
    "infusions",
    "dips",
    "drops",
    "shocks",
    "mg_per_kg",
];

/// Returns the names of the built-in totals that [`value()`] computes from a summary.
pub fn list_total_names<'n>() -> impl Iterator<Item = &'n str> + Clone {
    TOTAL_NAMES.into_iter()
}

/// Returns the counter, or else the built-in total, called `name` in `summary`.
///
/// Returns `None` if `name` is unknown or has no numeric value in this session.
pub fn compute_counter_or_total(summary: &SessionSummary, name: &str) -> Option<f64> {
    if let Some(counter) = summary.counters.get(name) {
        return counter.as_f64();
    }
    match name {
        "pellets" => Some((summary.pellet_count - summary.manual_pellet_count).into()),
        "trials" => Some(summary.trial_count.into()),
        "preference" => summary.choice.as_ref()?.preference,
        "infusions" => count_non_manual_pulses(summary, DeviceKind::Pump),
        "dips" => count_non_manual_pulses(summary, DeviceKind::Dipper),
        "drops" => count_non_manual_pulses(summary, DeviceKind::Valve),
        "shocks" => count_non_manual_pulses(summary, DeviceKind::Shocker),
        "mg_per_kg" => sum_doses_mg_per_kg(summary),
        _ => None,
    }
}

/// Counts the pulses that the protocol gave on devices of `kind`; `None` if there is no such device.
fn count_non_manual_pulses(summary: &SessionSummary, kind: DeviceKind) -> Option<f64> {
    let mut total = None;
    for given in summary.delivery_totals.values() {
        if given.kind == kind {
            *total.get_or_insert(0.0) += f64::from(given.pulse_count - given.manual_pulse_count);
        }
    }
    total
}

/// Returns the dose from all pumps in mg/kg, or `None` if no device has a dose.
fn sum_doses_mg_per_kg(summary: &SessionSummary) -> Option<f64> {
    let mut total = None;
    for given in summary.delivery_totals.values() {
        if let Some(dose) = given.mg_per_kg {
            *total.get_or_insert(0.0) += dose;
        }
    }
    total
}

/// Returns the responses in each minute of the session clock, or `None` if the clock never ran.
///
/// It counts head entries if the protocol has no other response, and otherwise all the others.
/// `naming` is called only if the layout does not show which applies.
pub fn compute_responses_per_minute(
    header: &SessionHeader,
    summary: &SessionSummary,
    naming: &dyn Fn() -> Arc<ProtocolSymbols>,
) -> Option<f64> {
    let minutes = summary.session_clock_s / 60.0;
    if minutes <= 0.0 {
        return None;
    }
    let counts_entries = uses_only_magazines(header, naming);
    let mut total = 0.0;
    for (name, &count) in &summary.responses {
        if header.layout.is_magazine(name) == counts_entries {
            total += f64::from(count);
        }
    }
    Some(total / minutes)
}

/// Returns whether magazines are the only response devices that the protocol uses.
fn uses_only_magazines(header: &SessionHeader, naming: &dyn Fn() -> Arc<ProtocolSymbols>) -> bool {
    let layout = &header.layout;
    let mut other_names = Vec::new();
    for device in &layout.devices {
        if device.is_response_input && !layout.is_magazine(&device.name) {
            other_names.push(&device.name);
        }
    }
    if other_names.is_empty() {
        return true;
    }
    if layout.choice.is_some() {
        return false;
    }
    // A layout lists every wired device, whether or not the protocol uses it.
    match &naming().used_device_names {
        Some(used_names) => other_names.iter().all(|name| !used_names.contains(name)),
        None => false,
    }
}
