//! The rules that relate a device's keys to one another and to its kind.
//!
//! A key that contradicts the kind is an error, because it would be unclear which limits apply.

use super::DeviceEntry;
use crate::DeviceKind::{
    self, Beam, Decoy, Dipper, Fan, Feeder, Laser, Lever, Lickometer, Light, Pump, Shocker, Sound,
    Ttl, Valve,
};
use crate::protocol_file::SpannedName;
use crate::{Device, TrainError};
use itertools::Itertools;
use operant_board::{Micros, OutputLine};
use operant_formats::document::DiagnosticCollector;
use strum::VariantArray;

/// The only output that a bare Pico can keep on when the chamber is safe.
const FAN_OUTPUT: OutputLine = OutputLine::new(15);
/// Substrings of a device's name that suggest its kind. They are tried before the kinds' own names.
const KIND_HINTS: [(&str, DeviceKind); 4] = [
    ("shock", Shocker),
    ("decoy", Decoy),
    ("tone", Sound),
    ("cue", Light),
];

/// The reason why a device's entry is inconsistent. Each `String` is the device's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum DeviceError {
    #[error("`{0}` needs an `input` line, an `output` line or both")]
    NoLines(String),
    #[error("`{0}` is retractable, so it needs both an `input` and an `output`")]
    RetractableLacksLine(String),
    #[error("only output 16 can be on when the chamber is safe")]
    AlwaysOnWrongLine,
    #[error("`{0}` is a dispenser, so it needs both `pulse` and `every`")]
    DispenserLacksTiming(String),
    #[error(transparent)]
    InvalidDefaultTrain(#[from] TrainError),
    #[error("`{0}` {1}")]
    KindConflict(String, KindConflict),
}

/// A way in which a device's keys contradict its kind. It is displayed after the device's name.
#[derive(Debug, thiserror::Error)]
pub(super) enum KindConflict {
    #[error("gives no food: remove `food`")]
    CannotGiveFood,
    #[error("is a feeder that gives no food: make it a `decoy`")]
    FeederWithoutFood,
    #[error("is `retractable`, which only a lever can be")]
    CannotRetract,
    #[error("must be off when the chamber is safe")]
    CannotBeAlwaysOn,
    #[error("has an output: give it the output's kind, such as `light`")]
    SensorWithOutput,
    #[error("needs an `output` line")]
    MissingOutput,
    #[error("has a volume, which needs a dipper, valve or pump")]
    CannotGiveLiquid,
    #[error("can have `ml_per_pulse` or `ml_per_s`, but not both")]
    TwoVolumes,
    #[error("has `mg_per_ml`, so it needs `ml_per_s` or `ml_per_pulse`")]
    ConcentrationWithoutVolume,
    #[error("has a limit of zero, so it could never come on")]
    ZeroLimit,
}

/// Fails with the first rule that `device`, which was read from `entry`, violates.
pub(super) fn validate_device(device: &Device, entry: &DeviceEntry) -> Result<(), DeviceError> {
    validate_lines(device)?;
    validate_default_train(device, entry)?;
    validate_kind(device, entry)
        .map_err(|conflict| DeviceError::KindConflict(device.name.clone(), conflict))
}

fn validate_lines(device: &Device) -> Result<(), DeviceError> {
    if device.input.is_none() && device.output.is_none() {
        return Err(DeviceError::NoLines(device.name.clone()));
    }
    if device.is_retractable && (device.input.is_none() || device.output.is_none()) {
        return Err(DeviceError::RetractableLacksLine(device.name.clone()));
    }
    if device.is_always_on && device.output != Some(FAN_OUTPUT) {
        return Err(DeviceError::AlwaysOnWrongLine);
    }
    Ok(())
}

fn validate_default_train(device: &Device, entry: &DeviceEntry) -> Result<(), DeviceError> {
    let is_dispenser = match device.kind {
        Some(kind) => kind.has_pulse_queue(),
        None => entry.pulse.is_some(),
    };
    if is_dispenser && (entry.pulse.is_none() || entry.every.is_none()) {
        return Err(DeviceError::DispenserLacksTiming(device.name.clone()));
    }
    if device.default_pulse_width.is_none() {
        return Ok(());
    }
    // A dispenser has no period here only if its `every` has been reported as invalid.
    if device.default_period.is_some() {
        device.build_train(2, None, None)?;
    } else if !is_dispenser {
        device.build_train(1, None, None)?;
    }
    Ok(())
}

/// Compares the device's keys with the kind that its entry states. An implied kind is not compared.
fn validate_kind(device: &Device, entry: &DeviceEntry) -> Result<(), KindConflict> {
    let stated_kind = entry.kind.as_deref().copied();
    if device.counts_pulses_as_pellets
        && !matches!(stated_kind, None | Some(Feeder | Dipper | Valve))
    {
        return Err(KindConflict::CannotGiveFood);
    }
    if entry.food.as_deref() == Some(&false) && stated_kind == Some(Feeder) {
        return Err(KindConflict::FeederWithoutFood);
    }
    if device.is_retractable && !matches!(stated_kind, None | Some(Lever)) {
        return Err(KindConflict::CannotRetract);
    }
    if device.is_always_on && !matches!(stated_kind, None | Some(Fan | Light | Sound | Ttl)) {
        return Err(KindConflict::CannotBeAlwaysOn);
    }
    if device.output.is_some() && matches!(stated_kind, Some(Beam | Lickometer)) {
        return Err(KindConflict::SensorWithOutput);
    }
    let needs_output =
        matches!(stated_kind, Some(Pump | Shocker | Laser)) || device.has_session_limit();
    if needs_output && device.output.is_none() {
        return Err(KindConflict::MissingOutput);
    }
    validate_dose_calibration(device, stated_kind)?;
    let has_zero_limit = device.output_config.max_total_on_time == Some(Micros::ZERO)
        || device.max_on_time() == Some(Micros::ZERO);
    if has_zero_limit && stated_kind.is_some() {
        return Err(KindConflict::ZeroLimit);
    }
    Ok(())
}

fn validate_dose_calibration(
    device: &Device,
    stated_kind: Option<DeviceKind>,
) -> Result<(), KindConflict> {
    let calibration = device.dose_calibration;
    let has_volume = calibration.ml_per_pulse.is_some() || calibration.ml_per_s.is_some();
    if has_volume && !matches!(stated_kind, Some(Dipper | Valve | Pump)) {
        return Err(KindConflict::CannotGiveLiquid);
    }
    if calibration.ml_per_pulse.is_some() && calibration.ml_per_s.is_some() {
        return Err(KindConflict::TwoVolumes);
    }
    if calibration.mg_per_ml.is_some() && !has_volume {
        return Err(KindConflict::ConcentrationWithoutVolume);
    }
    Ok(())
}

/// Reports that the output device `name` has no kind.
///
/// No default is safe for an unknown device, so the kind that its name implies is only suggested.
pub(super) fn report_missing_kind(
    name: &SpannedName,
    entry: &DeviceEntry,
    report: &mut DiagnosticCollector,
) {
    let suggestion = match suggest_kind(name, entry) {
        Some(kind) => kind.to_string(),
        None => "...".into(),
    };
    let output_kinds = iter_output_kinds().join(", ");
    report.add_error_with_help(
        name.span(),
        format!("`{}` has an output but no `kind`", **name),
        format!("add kind = \"{suggestion}\", with whichever it is of: {output_kinds}"),
    );
}

fn suggest_kind(name: &str, entry: &DeviceEntry) -> Option<DeviceKind> {
    let name = name.to_lowercase();
    for (hint, kind) in KIND_HINTS {
        if name.contains(hint) {
            return Some(kind);
        }
    }
    for kind in iter_output_kinds() {
        if name.contains(&kind.to_string()) {
            return Some(kind);
        }
    }
    // An input with an output that is not pulsed is usually an illuminated key or port.
    if entry.input.is_some() && entry.pulse.is_none() {
        return Some(Light);
    }
    None
}

/// Returns the kinds that can have an output.
fn iter_output_kinds() -> impl Iterator<Item = DeviceKind> {
    DeviceKind::VARIANTS
        .iter()
        .copied()
        .filter(|kind| !matches!(kind, Beam | Lickometer))
}

#[cfg(test)]
mod tests {
    use crate::wiring_file::parse_devices;

    #[test]
    fn only_the_first_violated_rule_is_reported() {
        let entry = "grid = { kind = 'shocker', output = 1, food = true, ml_per_s = 1.0 }";
        let errors = parse_devices(entry).unwrap_err().0;
        assert_eq!(errors.len(), 1);
        assert_eq!(errors[0].message, "`grid` gives no food: remove `food`");
    }

    #[test]
    fn a_missing_kind_is_suggested_from_the_name() {
        let errors = parse_devices("Footshock = { output = 1 }").unwrap_err().0;
        let help = errors[0].help.as_deref().unwrap();
        assert!(help.starts_with("add kind = \"shocker\""), "{help}");
    }
}
