//! Compiles `[sounds]`.
//!
//! Each sound becomes a device with an output line of its own, so it is held, delivered, logged and
//! made safe as a light is.

use super::context::Context;
use super::expressions::{compile_constant, compile_constant_duration};
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::{Device, DeviceId, Operand, Value, ValueType, duration};
use operant_board::sound::{Sound, Waveform};
use operant_board::{MAX_SOUNDS, MAX_WIRED_OUTPUTS, Micros, OutputLine};
use operant_formats::document::iter_entries;
use std::ops::RangeInclusive;

const DEFAULT_RAMP: Micros = Micros::from_millis(5);
const TONE_RANGE_HZ: RangeInclusive<f64> = 20.0..=40_000.0;
const CLICK_RATE_RANGE_HZ: RangeInclusive<f64> = 0.1..=1000.0;
/// The lowest level relative to full scale. Below it, a sample has too few significant bits.
const MIN_RELATIVE_LEVEL_DB: f64 = -60.0;

/// The frequency units for [`parse_quantity`], each with its size in hertz.
pub const FREQUENCY_UNITS: &[(&str, f64)] = &[("hz", 1.0), ("khz", 1000.0)];
const LEVEL_UNITS: &[(&str, f64)] = &[("db", 1.0), ("db spl", 1.0)];

/// Parses a number followed by one of `units`, and returns the number times that unit's size.
///
/// The names in `units` are in lower case. Returns `None` if `text` has any other form.
pub fn parse_quantity(text: &str, units: &[(&str, f64)]) -> Option<f64> {
    let text = text.trim().to_lowercase().replace('−', "-");
    let (number, unit) = text.split_at(text.find(char::is_alphabetic)?);
    let (_, unit_size) = units.iter().find(|(name, _)| *name == unit)?;
    Some(duration::parse_number_allowing_decimal_comma(number.trim())? * unit_size)
}

/// Adds a device for each sound. This precedes the parameters and roles, which may name a sound.
pub(super) fn declare_sounds(context: &mut Context) {
    for (index, (name, _)) in iter_entries(&context.file.sounds)
        .enumerate()
        .take(MAX_SOUNDS)
    {
        let line = OutputLine::new(MAX_WIRED_OUTPUTS + index);
        let device = Device::new_protocol_sound(name.to_string(), line);
        let id = DeviceId(context.program.wiring.devices.len());
        context.symbols.insert_device_attributes(name, id, &device);
        context.program.wiring.devices.push(device);
        context.define_name(name, Operand::Constant(Value::Device(id)));
    }
}

/// Compiles the waveform of each sound. This follows the parameters, which a sound may use.
pub(super) fn compile_sounds(context: &mut Context) {
    for (index, (name, entry)) in iter_entries(&context.file.sounds)
        .enumerate()
        .take(MAX_SOUNDS)
    {
        context.program.wiring.sound_configs[index] = compile_sound(context, name, entry);
    }
}

fn compile_sound(
    context: &mut Context,
    name: &SpannedName,
    entry: &protocol_file::Sound,
) -> Option<Sound> {
    let amplitude = compile_amplitude(context, &entry.level);
    let ramp = compile_constant_duration(context, &entry.ramp).unwrap_or(DEFAULT_RAMP);
    let is_noise = entry.noise == Some(true);
    let (waveform, frequency_hz) = match (&entry.tone, &entry.clicks) {
        (Some(tone), None) if !is_noise => (
            Waveform::Tone,
            compile_frequency(context, tone, TONE_RANGE_HZ)?,
        ),
        (None, Some(rate)) if !is_noise => (
            Waveform::Clicks,
            compile_frequency(context, rate, CLICK_RATE_RANGE_HZ)?,
        ),
        (None, None) if is_noise => (Waveform::Noise, 0.0),
        _ => {
            context.report.add_error_with_help(
                name.span(),
                "a sound is one of a tone, clicks or noise",
                "as in tone = \"8 kHz\", clicks = \"10 Hz\" or noise = true",
            );
            return None;
        }
    };
    Some(Sound::new(
        waveform,
        frequency_hz,
        amplitude?,
        ramp.as_secs_f64(),
    ))
}

/// Evaluates a literal with one of `units`, or else a constant expression in the unit of size 1.
fn compile_quantity(context: &mut Context, raw: &RawExpr, units: &[(&str, f64)]) -> Option<f64> {
    if let Some(quantity) = parse_quantity(raw, units) {
        return Some(quantity);
    }
    compile_constant(context, raw, ValueType::Number, |value| match value {
        Value::Number(number) => Ok(number),
        _ => Err("must be a number"),
    })
}

fn compile_frequency(
    context: &mut Context,
    raw: &RawExpr,
    range_hz: RangeInclusive<f64>,
) -> Option<f64> {
    let frequency_hz = compile_quantity(context, raw, FREQUENCY_UNITS)?;
    if !range_hz.contains(&frequency_hz) {
        let (min, max) = range_hz.into_inner();
        let message = format!("{frequency_hz} Hz is not from {min} to {max} Hz");
        context.report.add_error(raw.span(), message);
    }
    Some(frequency_hz)
}

/// Converts a level in decibels to a fraction of full scale: 10^((level − full scale) / 20).
///
/// A positive level is a sound pressure level, which needs the speaker's calibration. Any other is
/// relative to full scale.
fn compile_amplitude(context: &mut Context, raw: &RawExpr) -> Option<f64> {
    let level_db = compile_quantity(context, raw, LEVEL_UNITS)?;
    let full_scale_db = if level_db > 0.0 {
        context.program.wiring.speaker_full_scale_db
    } else {
        Some(0.0)
    };
    let Some(full_scale_db) = full_scale_db else {
        context.report.add_error_with_help(
            raw.span(),
            format!("{level_db} dB needs the speaker's own level, which the wiring does not give"),
            "measure it with `operant test CHAMBER --sound`; or give a level below the loudest, as in \"-20 dB\"",
        );
        return None;
    };
    let relative_db = level_db - full_scale_db;
    if !(MIN_RELATIVE_LEVEL_DB..=0.0).contains(&relative_db) {
        let min_db = full_scale_db + MIN_RELATIVE_LEVEL_DB;
        let message = format!("{level_db} dB is not from {min_db} to {full_scale_db} dB");
        context.report.add_error(raw.span(), message);
    }
    Some(libm::pow(10.0, relative_db / 20.0))
}

#[cfg(test)]
mod tests {
    use super::{FREQUENCY_UNITS, LEVEL_UNITS, parse_quantity};
    use crate::compile::test_support::{MINIMAL_PROTOCOL, list_errors};

    #[test]
    fn a_quantity_is_scaled_by_its_unit() {
        assert_eq!(parse_quantity("2,5 kHz", FREQUENCY_UNITS), Some(2500.0));
        assert_eq!(parse_quantity("−20 dB", LEVEL_UNITS), Some(-20.0));
        assert_eq!(parse_quantity("440", FREQUENCY_UNITS), None);
    }

    #[test]
    fn a_level_and_a_frequency_out_of_range_are_both_reported() {
        let errors = list_errors(&[
            MINIMAL_PROTOCOL,
            "sounds.cue = { tone = '5 Hz', level = '-70 dB' }",
        ]);
        assert_eq!(
            errors,
            [
                "5 Hz is not from 20 to 40000 Hz",
                "-70 dB is not from -60 to 0 dB"
            ]
        );
    }
}
