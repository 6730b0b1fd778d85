//! Finds the devices that subjects responded on, so that each can be fitted separately.
//!
//! A device is named by its role if it has one, so that a bottle keeps its name when sides are
//! counterbalanced.

use crate::tables::DataSource;
use indexmap::IndexMap;
use operant_lab::Session;
use operant_protocol::DeviceKind;
use operant_session::log::ChoiceLayout;
use std::collections::HashMap;
use std::sync::Arc;

/// A device that has responses in a session.
struct UsedDevice {
    /// The role's name, or else `wiring_name`.
    role_or_wiring_name: String,
    wiring_name: String,
    response_count: u32,
}

/// Returns the devices that are fitted in `session` and have responses.
///
/// These are the lickometers and the operanda that the protocol refers to, or else the magazines.
fn list_used_devices(session: &Session) -> Vec<UsedDevice> {
    let layout = &session.header.layout;
    let naming = session.get_naming();
    let mut operanda = Vec::new();
    let mut magazines = Vec::new();
    for device in layout
        .devices
        .iter()
        .filter(|device| device.is_response_input)
    {
        let response_count = session.summary.responses.get(&device.name);
        let used_device = UsedDevice {
            role_or_wiring_name: find_unblinded_role(session, &device.name)
                .unwrap_or_else(|| device.name.clone()),
            wiring_name: device.name.clone(),
            response_count: response_count.copied().unwrap_or(0),
        };
        let is_offered = match &naming.used_device_names {
            Some(names) => {
                names.contains(&device.name) || layout.choice_options().contains(&device.name)
            }
            // Without a protocol, a response is the only evidence that a device was offered.
            None => used_device.response_count > 0,
        };
        if device.kind == Some(DeviceKind::Lickometer) && used_device.response_count > 0 {
            operanda.push(used_device);
        } else if layout.is_magazine(&device.name) {
            magazines.push(used_device);
        } else if is_offered {
            operanda.push(used_device);
        }
    }
    let mut devices = if operanda.is_empty() {
        magazines
    } else {
        operanda
    };
    devices.retain(|device| device.response_count > 0);
    devices
}

/// Returns the first role of the device `wiring_name` that blinding does not hide.
fn find_unblinded_role(session: &Session, wiring_name: &str) -> Option<String> {
    for (role, device) in &session.get_naming().device_name_by_role {
        if device == wiring_name && !session.hidden_names().contains(role) {
            return Some(role.clone());
        }
    }
    None
}

/// Returns the names of the devices used in the sessions of `data`, by descending response count.
pub(super) fn list_devices_by_response_count(data: &DataSource) -> Vec<String> {
    let mut response_counts = IndexMap::<String, u64>::new();
    for session in data.sessions.iter().flatten() {
        for device in list_used_devices(session.as_session()) {
            *response_counts
                .entry(device.role_or_wiring_name)
                .or_default() += u64::from(device.response_count);
        }
    }
    response_counts.sort_by(|_, a, _, b| b.cmp(a));
    response_counts.into_keys().collect()
}

/// Returns whether any subject used more than one device in the sessions of `data`.
pub(super) fn has_subject_with_several_devices(data: &DataSource) -> bool {
    let mut first_devices = HashMap::new();
    for session in data.sessions.iter().flatten() {
        let subject = session.get_labels().subject;
        for device in list_used_devices(session.as_session()) {
            let first_device = first_devices
                .entry(subject.clone())
                .or_insert_with(|| device.role_or_wiring_name.clone());
            if *first_device != device.role_or_wiring_name {
                return true;
            }
        }
    }
    false
}

/// Returns a copy of each session of `data` whose response rows are only those of the device `name`.
/// Without a `name`, each session must have at most one device in use, which is kept.
///
/// A session's response rows are those of its options, so each copy has that device as its only
/// option. The copies are for reading response and trial rows, and must not be used to score choice.
pub(super) fn clone_sessions_for_device(data: &DataSource, name: Option<&str>) -> Vec<Session> {
    let mut copies = Vec::new();
    for session in data.sessions.iter().flatten() {
        let mut copy = session.as_session().clone();
        // An empty name matches no device.
        let mut choice = ChoiceLayout::default();
        for device in list_used_devices(&copy) {
            if name.is_none_or(|name| name == device.role_or_wiring_name) {
                let options = copy.header.layout.choice_options();
                let option_index = usize::from(options.get(1) == Some(&device.wiring_name));
                choice.options[option_index] = device.wiring_name;
            }
        }
        Arc::make_mut(&mut copy.header).layout.choice = Some(choice);
        copies.push(copy);
    }
    copies
}
