//! Derives a session's devices from the names in a profile's `[codes]` table.
//!
//! Devices are listed in the order of their first mention, which is stored in session headers.

use super::codes::CodeEntry;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_formats::document::{DiagnosticCollector, NamedEntries};
use operant_protocol::protocol_file::Analysis;
use operant_protocol::{DeviceKind, duration};
use operant_session::log::{ChoiceLayout, DeviceDescriptor, SessionLayout};
use std::ops::Range;

type DevicesByName<'a> = IndexMap<&'a str, DeviceDescriptor>;

/// Returns a layout with the devices that `entries` name and the choice that `analysis` defines.
pub(super) fn build_session_layout(
    entries: &NamedEntries<CodeEntry>,
    analysis: Option<&Analysis>,
    diagnostics: &mut DiagnosticCollector,
) -> SessionLayout {
    let devices = collect_devices(entries, diagnostics);
    validate_dispenser_kinds(entries, diagnostics);
    for name in entries.values().flat_map(|entry| &entry.earned_by) {
        validate_response_name(name, name.span(), &devices, diagnostics);
    }
    if let Some(analysis) = analysis
        && let Some(options) = &analysis.options
    {
        for name in options.iter() {
            validate_response_name(name, name.span(), &devices, diagnostics);
        }
    }
    for name in entries.values().flat_map(|entry| &entry.on) {
        if devices[name.as_str()].is_dispenser {
            diagnostics.add_error(name.span(), "a dispenser coming on is a `reinforcer`");
        }
    }
    SessionLayout {
        devices: devices.into_values().collect(),
        choice: analysis.and_then(|analysis| build_choice_layout(analysis, diagnostics)),
        ..SessionLayout::default()
    }
}

fn collect_devices<'a>(
    entries: &'a NamedEntries<CodeEntry>,
    diagnostics: &mut DiagnosticCollector,
) -> DevicesByName<'a> {
    let magazine = entries
        .values()
        .find_map(|entry| entry.head_entry.as_deref());
    let mut devices = DevicesByName::new();
    let mut mentioned_names = Vec::new();
    for entry in entries.values() {
        let input_names = [&entry.response, &entry.head_entry, &entry.release];
        let output_names = [&entry.reinforcer, &entry.on, &entry.off];
        for (index, name) in input_names.into_iter().chain(output_names).enumerate() {
            let Some(name) = name else {
                continue;
            };
            mentioned_names.push(name);
            let device = devices.entry(name.as_str()).or_default();
            device.name = name.to_string();
            device.is_response_input |= index < input_names.len();
            if entry.reinforcer.is_some() {
                configure_dispenser(device, entry.kind.as_deref().copied(), magazine);
            }
        }
    }
    diagnostics.check_confusable_names("device", mentioned_names);
    devices
}

/// Marks `device` as a dispenser. Pellets and drops are collected at `magazine`.
fn configure_dispenser(
    device: &mut DeviceDescriptor,
    declared_kind: Option<DeviceKind>,
    magazine: Option<&String>,
) {
    device.kind = declared_kind.or(device.kind);
    let kind = device.kind.unwrap_or_default();
    device.is_dispenser = true;
    device.is_food = kind == DeviceKind::Feeder;
    device.collected_at = if kind.has_pulse_queue() {
        magazine.cloned()
    } else {
        None
    };
}

fn validate_dispenser_kinds(
    entries: &NamedEntries<CodeEntry>,
    diagnostics: &mut DiagnosticCollector,
) {
    for entry in entries.values() {
        if let Some(kind) = &entry.kind
            && (entry.reinforcer.is_none() || kind.delivery_noun().is_none())
        {
            let message = "`kind` goes with `reinforcer`, and is feeder, dipper, valve, pump, \
                           shocker or laser";
            diagnostics.add_error(kind.span(), message);
        }
    }
}

/// Reports `name`, at `span`, unless it is a response input among `devices`.
fn validate_response_name(
    name: &str,
    span: Range<usize>,
    devices: &DevicesByName,
    diagnostics: &mut DiagnosticCollector,
) {
    if let Some(device) = devices.get(name)
        && device.is_response_input
    {
        return;
    }
    let response_names = devices
        .values()
        .filter(|device| device.is_response_input)
        .map(|device| device.name.as_str());
    diagnostics.add_unknown_name(span, "response", name, response_names);
}

/// Returns the choice between the two options of `analysis`, or `None` if it has no valid pair.
fn build_choice_layout(
    analysis: &Analysis,
    diagnostics: &mut DiagnosticCollector,
) -> Option<ChoiceLayout> {
    let options = analysis.options.as_ref()?;
    match options.iter().map(|name| name.to_string()).collect_array() {
        Some([first, second]) if first != second => Some(ChoiceLayout {
            options: [first, second],
            preference_window: duration::parse_optional(&analysis.window, diagnostics),
            ..ChoiceLayout::default()
        }),
        _ => {
            diagnostics.add_error(options.span(), "give two different responses");
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use crate::medpc::test_support::parse_profile;

    #[test]
    fn pellets_are_collected_at_the_head_entry() {
        let profile = parse_profile(
            "[codes]\n1 = { reinforcer = \"feeder\" }\n2 = { head_entry = \"magazine\" }",
        );
        let devices = &profile.layout.devices;
        assert!(devices[0].is_food && !devices[0].is_response_input);
        assert_eq!(devices[0].collected_at.as_deref(), Some("magazine"));
        assert!(devices[1].is_response_input && !devices[1].is_dispenser);
    }
}
