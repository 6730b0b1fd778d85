//! Generates the protocols of `operant work`, which drive one output and then monitor the inputs.
//!
//! They run in the same way as a box check, so they are logged, and the board enforces each
//! device's limits. The generated text is stored with the session.

use anyhow::{Result, anyhow, bail};
use itertools::Itertools;
use operant_api::TEST_SOUND_ATTENUATION_DB;
use operant_board::Micros;
use operant_formats::document::SourceFile;
use operant_protocol::duration::format_duration;
use operant_protocol::engine::Engine;
use operant_protocol::{Device, DeviceKind, Wiring};
use operant_session::log::SessionSummary;

/// The name of the generated protocols, which is also the subject of their sessions.
pub(crate) const PROTOCOL_NAME: &str = "by hand";
/// The protocol's state after the output has finished and any lockout has elapsed.
pub(crate) const MONITORING_STATE: &str = "watching";

const PROTOCOL_FILE_NAME: &str = "by_hand.toml";
const DEFAULT_PULSE_WIDTH: Micros = Micros::from_secs(2);
const HAZARDOUS_PULSE_WIDTH: Micros = Micros::from_millis(500);
/// The shortest time in the state that drives the output.
const MIN_DRIVE_DURATION: Micros = Micros::from_millis(1);

/// A sound for a level meter to measure.
#[derive(Clone, Copy)]
pub(crate) enum TestSound {
    Noise,
    Tone { frequency_hz: f64 },
}

/// The parts of a generated protocol that depend on its output.
struct OutputPlan {
    /// The TOML line of the state that drives the output.
    drive_state_toml_line: String,
    /// The time until the output has finished and any lockout has elapsed.
    drive_and_lockout_duration: Micros,
    /// The TOML line of the monitoring state, which is empty unless the output stays on.
    monitor_state_toml_line: String,
}

/// Returns the outputs of `wiring`, except those that are always on.
pub(crate) fn list_switchable_outputs(wiring: &Wiring) -> impl Iterator<Item = &Device> {
    wiring
        .devices
        .iter()
        .filter(|device| device.output.is_some() && !device.is_always_on)
}

/// Returns whether `device` can be held on indefinitely, as opposed to pulsed.
pub(crate) fn can_stay_on(device: &Device) -> bool {
    let is_unlimited = device.max_on_time().is_none() && !device.has_session_limit();
    device.is_retractable || (device.get_holdable_output().is_ok() && is_unlimited)
}

/// Returns the width of a test pulse of `device`; `None` if it can stay on.
pub(crate) fn choose_pulse_width(device: &Device) -> Option<Micros> {
    if can_stay_on(device) {
        return None;
    }
    if let Some(width) = device.default_pulse_width {
        return Some(width);
    }
    let width = if device.is_kind_and(DeviceKind::is_hazardous) {
        HAZARDOUS_PULSE_WIDTH
    } else {
        DEFAULT_PULSE_WIDTH
    };
    match device.max_on_time() {
        Some(max_on_time) => Some(max_on_time.min(width)),
        None => Some(width),
    }
}

/// Returns the TOML line that pulses `device` for `pulse_width`, or holds it on if that is `None`.
pub(crate) fn format_output_action(device: &Device, pulse_width: Option<Micros>) -> String {
    let name = &device.name;
    match pulse_width.map(format_duration) {
        Some(width) => format!("deliver = {{ '{name}' = {{ count = 1, pulse = '{width}' }} }}"),
        None => format!("hold = '{name}'"),
    }
}

/// Generates a protocol that drives `device_name`, if any, and then waits for `monitor_duration`.
///
/// Without an `on_time`, the device gets a test pulse, or stays on if it can. Fails if `wiring` has
/// no such output, or the pulse exceeds its limits.
pub(crate) fn generate_protocol(
    wiring: &Wiring,
    device_name: Option<&str>,
    on_time: Option<Micros>,
    monitor_duration: Micros,
) -> Result<SourceFile> {
    let OutputPlan {
        drive_state_toml_line: drive_action,
        drive_and_lockout_duration: drive_duration,
        monitor_state_toml_line: monitor_action,
    } = match device_name {
        Some(name) => plan_output(find_output(wiring, name)?, on_time)?,
        None => OutputPlan {
            drive_state_toml_line: String::new(),
            drive_and_lockout_duration: MIN_DRIVE_DURATION,
            monitor_state_toml_line: String::new(),
        },
    };
    let drive_duration = format_duration(drive_duration);
    let monitor_duration = format_duration(monitor_duration);
    let text = format!(
        "name = '{PROTOCOL_NAME}'\nends = {{ after = '2 h' }}\n\n\
         [states.working]\n{drive_action}\n\
         when = [{{ after = '{drive_duration}', goto = '{MONITORING_STATE}' }}]\n\n\
         [states.{MONITORING_STATE}]\n{monitor_action}\n\
         when = [{{ after = '{monitor_duration}', goto = 'end' }}]\n"
    );
    Ok(SourceFile::new(PROTOCOL_FILE_NAME, text))
}

fn find_output<'a>(wiring: &'a Wiring, name: &str) -> Result<&'a Device> {
    for device in list_switchable_outputs(wiring) {
        if device.name.eq_ignore_ascii_case(name) {
            return Ok(device);
        }
    }
    let known_names = list_switchable_outputs(wiring)
        .map(|device| &device.name)
        .join(", ");
    bail!("there is no output {name}; choose from {known_names}")
}

fn plan_output(device: &Device, requested_on_time: Option<Micros>) -> Result<OutputPlan> {
    let Some(on_time) = requested_on_time.or(choose_pulse_width(device)) else {
        let hold_action = format_output_action(device, None);
        return Ok(OutputPlan {
            drive_state_toml_line: hold_action.clone(),
            drive_and_lockout_duration: MIN_DRIVE_DURATION,
            monitor_state_toml_line: hold_action,
        });
    };
    if can_stay_on(device) {
        return Ok(OutputPlan {
            drive_state_toml_line: format_output_action(device, None),
            drive_and_lockout_duration: on_time.max(MIN_DRIVE_DURATION),
            monitor_state_toml_line: String::new(),
        });
    }
    let train = device
        .build_train(1, Some(on_time), None)
        .map_err(|cause| anyhow!(cause))?;
    Ok(OutputPlan {
        drive_state_toml_line: format_output_action(device, Some(on_time)),
        drive_and_lockout_duration: Micros::from(train.period_us)
            .max(on_time + device.min_time_between_trains),
        monitor_state_toml_line: String::new(),
    })
}

/// Generates a protocol that plays `sound` for `duration`.
pub(crate) fn generate_sound_protocol(sound: TestSound, duration: Micros) -> SourceFile {
    let waveform = match sound {
        TestSound::Noise => "noise = true".to_owned(),
        TestSound::Tone { frequency_hz } => format!("tone = {frequency_hz}"),
    };
    let duration = format_duration(duration);
    let text = format!(
        "name = '{PROTOCOL_NAME}'\nends = {{ after = '{duration}' }}\n\
         sounds.test_sound = {{ {waveform}, level = '-{TEST_SOUND_ATTENUATION_DB} dB' }}\n\n\
         [states.{MONITORING_STATE}]\nhold = 'test_sound'\n"
    );
    SourceFile::new(PROTOCOL_FILE_NAME, text)
}

/// Lists each input with its number of activations and whether it is active, as in `lever 3 ON`.
pub(crate) fn format_input_counts_and_states(
    wiring: &Wiring,
    engine: &Engine,
    summary: &SessionSummary,
) -> String {
    let mut descriptions = Vec::new();
    for (device_id, device) in wiring.iter() {
        if device.input.is_none() {
            continue;
        }
        let name = &device.name;
        let mut description = match (
            summary.responses.get(name),
            summary.ignored_responses.get(name),
        ) {
            (Some(counted), Some(ignored)) => format!("{name} {}", counted + ignored),
            (Some(count), None) | (None, Some(count)) => format!("{name} {count}"),
            (None, None) => name.clone(),
        };
        if engine.is_input_active(device_id) {
            description += " ON";
        }
        descriptions.push(description);
    }
    descriptions.join(", ")
}
