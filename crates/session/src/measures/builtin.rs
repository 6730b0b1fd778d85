//! The meanings of the built-in names: totals, `DEVICE.WORD`, `STATE.WORD` and a window's event.

use super::graph::ResolvedOperand;
use super::quantity::BuiltinQuantity;
use super::record::LazySessionData;
use super::series::{DurationKind, DurationSeries, EventKind, EventSeries};
use crate::log::DeliveryTotals;
use operant_protocol::DeviceKind;
use operant_protocol::formula::{MEASURE_STATE_SEPARATOR, STATE_MEASURES};

/// Returns the total called `name`, or `None` if there is no such total.
pub(super) fn resolve_total(record: &LazySessionData, name: &str) -> Option<ResolvedOperand> {
    let quantity = match name {
        "trials" => Some(BuiltinQuantity::Trials),
        "minutes" => Some(BuiltinQuantity::Minutes),
        "pellets" => create_pellet_total_quantity(record),
        "infusions" => create_pulse_total_quantity(record, DeviceKind::Pump),
        "dips" => create_pulse_total_quantity(record, DeviceKind::Dipper),
        "drops" => create_pulse_total_quantity(record, DeviceKind::Valve),
        "shocks" => create_pulse_total_quantity(record, DeviceKind::Shocker),
        "mg_per_kg" => create_dose_total_quantity(record),
        "preference" => create_preference(record),
        "responses_a" => create_option_response_series(record, 0).map(BuiltinQuantity::Count),
        "responses_b" => create_option_response_series(record, 1).map(BuiltinQuantity::Count),
        "reinforcers_a" => create_option_reinforcer_quantity(record, 0),
        "reinforcers_b" => create_option_reinforcer_quantity(record, 1),
        _ => return None,
    };
    let Some(quantity) = quantity else {
        return Some(ResolvedOperand::Constant(None));
    };
    match super::list_total_names().find(|&summary_name| summary_name == name) {
        Some(summary_name) => Some(ResolvedOperand::Total(summary_name, quantity)),
        None => Some(ResolvedOperand::Quantity(quantity)),
    }
}

fn create_pulse_count_quantity(record: &LazySessionData, device: usize) -> BuiltinQuantity {
    BuiltinQuantity::Count(EventSeries::new(record, EventKind::Pulses(device), None))
}

fn create_pellet_total_quantity(record: &LazySessionData) -> Option<BuiltinQuantity> {
    let mut parts = Vec::new();
    for (index, device) in record.session?.header.layout.devices.iter().enumerate() {
        if device.is_food {
            parts.push((create_pulse_count_quantity(record, index), 1.0));
        }
    }
    Some(BuiltinQuantity::Sum(parts))
}

fn create_pulse_total_quantity(
    record: &LazySessionData,
    kind: DeviceKind,
) -> Option<BuiltinQuantity> {
    let mut parts = Vec::new();
    for (index, device) in record.session?.header.layout.devices.iter().enumerate() {
        if device.reinforcer_kind() == Some(kind) {
            parts.push((create_pulse_count_quantity(record, index), 1.0));
        }
    }
    Some(BuiltinQuantity::Sum(parts))
}

/// Returns the sum over pumps of the time on, multiplied by the dose in each second.
fn create_dose_total_quantity(record: &LazySessionData) -> Option<BuiltinQuantity> {
    let run = record.session?;
    let mut parts = Vec::new();
    for (index, device) in run.header.layout.devices.iter().enumerate() {
        if device.reinforcer_kind() == Some(DeviceKind::Pump)
            && let Some(given) = run.summary.delivery_totals.get(&device.name)
            && let Some(dose_rate) = compute_mg_per_kg_per_s(given)
        {
            let on_time = DurationSeries::new(record, DurationKind::On(index), None);
            parts.push((BuiltinQuantity::Seconds(on_time), dose_rate));
        }
    }
    Some(BuiltinQuantity::Sum(parts))
}

fn compute_mg_per_kg_per_s(given: &DeliveryTotals) -> Option<f64> {
    Some(given.mg_per_kg? / given.on_time_s.max(f64::MIN_POSITIVE))
}

fn create_option_response_series(record: &LazySessionData, option: usize) -> Option<EventSeries> {
    let name = record.session?.header.layout.choice_options().get(option)?;
    let kind = EventKind::Responses(record.resolve_device_index(name)?);
    Some(EventSeries::new(record, kind, None))
}

fn create_preference(record: &LazySessionData) -> Option<BuiltinQuantity> {
    let first = create_option_response_series(record, 0)?;
    let second = create_option_response_series(record, 1)?;
    Some(BuiltinQuantity::Preference([first, second]))
}

fn create_option_reinforcer_quantity(
    record: &LazySessionData,
    option: usize,
) -> Option<BuiltinQuantity> {
    if record.session?.header.layout.choice_options().is_empty() {
        return None;
    }
    let series = EventSeries::new(record, EventKind::Reinforcers(option), None);
    Some(BuiltinQuantity::Count(series))
}

/// Returns the meaning of a name such as `cue.entries` or `lever.rate_in_cue`, if it has one.
pub(super) fn resolve_dotted_name(record: &LazySessionData, name: &str) -> Option<ResolvedOperand> {
    let (owner, mut word) = name.split_once('.')?;
    if STATE_MEASURES.contains(&word) {
        return resolve_state_measure(record, owner, word).map(ResolvedOperand::Quantity);
    }
    let mut state = None;
    if let Some((device_word, state_name)) = word.split_once(MEASURE_STATE_SEPARATOR) {
        if !record.has_state(state_name) {
            return None;
        }
        word = device_word;
        state = Some(state_name);
    }
    let run = record.session?;
    let device = record.resolve_device_index(owner)?;
    // The time for which a pump ran would reveal a blind dose.
    let is_pump = run.header.layout.devices[device].kind == Some(DeviceKind::Pump);
    if word == "on_s" && is_pump && !run.hidden_names.is_empty() {
        return Some(ResolvedOperand::Constant(None));
    }
    resolve_device_measure(record, device, word, state).map(ResolvedOperand::Quantity)
}

fn resolve_state_measure(
    record: &LazySessionData,
    state: &str,
    word: &str,
) -> Option<BuiltinQuantity> {
    if !record.has_state(state) {
        return None;
    }
    if word == "entries" {
        let series = EventSeries::new(record, EventKind::Entries(state.into()), None);
        return Some(BuiltinQuantity::Count(series));
    }
    Some(BuiltinQuantity::Seconds(create_state_duration_series(
        record, state,
    )))
}

fn create_state_duration_series(record: &LazySessionData, state: &str) -> DurationSeries {
    DurationSeries::new(record, DurationKind::State(state.into()), None)
}

fn resolve_device_measure(
    record: &LazySessionData,
    device: usize,
    word: &str,
    state: Option<&str>,
) -> Option<BuiltinQuantity> {
    let responses = EventKind::Responses(device);
    let active = DurationKind::Active(device);
    let quantity = match word {
        "responses" => BuiltinQuantity::Count(EventSeries::new(record, responses, state)),
        "latency_s" => BuiltinQuantity::Latency(EventSeries::new(record, responses, state)),
        "rate" => BuiltinQuantity::Rate {
            responses: EventSeries::new(record, responses, state),
            state_time: state.map(|name| create_state_duration_series(record, name)),
        },
        "pulses" => {
            BuiltinQuantity::Count(EventSeries::new(record, EventKind::Pulses(device), state))
        }
        "active_s" => BuiltinQuantity::Seconds(DurationSeries::new(record, active, state)),
        "on_s" => {
            BuiltinQuantity::Seconds(DurationSeries::new(record, DurationKind::On(device), state))
        }
        _ => return None,
    };
    Some(quantity)
}

/// Returns the events that `name` stands for as the event of a window, if it stands for any.
///
/// A device alone stands for its responses if it has any, and otherwise for each train's onset.
pub(super) fn resolve_window_event(record: &LazySessionData, name: &str) -> Option<EventSeries> {
    if name == "trial" {
        return Some(EventSeries::new(record, EventKind::TrialStarts, None));
    }
    if record.has_state(name) {
        let kind = EventKind::Entries(name.into());
        return Some(EventSeries::new(record, kind, None));
    }
    let (owner, word) = name.split_once('.').unwrap_or((name, ""));
    let device = record.resolve_device_index(owner)?;
    let kind = match word {
        "responses" => EventKind::Responses(device),
        "pulses" => EventKind::Pulses(device),
        "" if record.session?.header.layout.devices[device].is_response_input => {
            EventKind::Responses(device)
        }
        "" => EventKind::TrainOnsets(device),
        _ => return None,
    };
    Some(EventSeries::new(record, kind, None))
}
