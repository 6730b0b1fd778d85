//! Converts one entry of `[devices]` to a [`Device`], filling in the defaults of its kind.

use super::device_rules::validate_device;
use super::{DeviceEntry, Level, SafeLevel, WiringFile};
use crate::duration::{self, MAX_DURATION, format_duration};
use crate::protocol_file::{RawExpr, SpannedName};
use crate::wiring::{MAX_PULSE_WIDTH, MIN_PULSE_PERIOD};
use crate::{Device, DeviceId, DeviceKind, DoseCalibration, validate_name};
use operant_board::{InputConfig, Micros, OutputConfig};
use operant_formats::document::{DiagnosticCollector, Spanned};

const MAX_DEBOUNCE: Micros = Micros::from_millis(200);
const MAX_SPIKE_FILTER: Micros = Micros::from_millis(50);

/// Reads one device, and reports the errors in its entry.
pub(super) struct DeviceReader<'a, 's> {
    name: &'a SpannedName,
    entry: &'a DeviceEntry,
    /// The kind that the entry states or implies.
    kind: Option<DeviceKind>,
    file: &'a WiringFile,
    report: &'a mut DiagnosticCollector<'s>,
}

impl<'a, 's> DeviceReader<'a, 's> {
    pub(super) fn new(
        name: &'a SpannedName,
        entry: &'a DeviceEntry,
        file: &'a WiringFile,
        report: &'a mut DiagnosticCollector<'s>,
    ) -> Self {
        Self {
            name,
            entry,
            kind: infer_kind(entry),
            file,
            report,
        }
    }

    /// Returns the device, which is valid only if no error was reported.
    pub(super) fn read_device(mut self) -> Device {
        let name = self.name;
        let entry = self.entry;
        validate_name(name, self.report);
        self.check_line_conflicts();
        let opposite = self.resolve_device(
            &entry.opposite,
            "device with this one as its opposite",
            |other| other.opposite.as_ref() == Some(name),
        );
        let collection_input = self.resolve_input(&entry.collected_at);
        let delivery_sensor = self.resolve_input(&entry.sensor);
        let dose_calibration = DoseCalibration {
            ml_per_pulse: self.read_positive_number(&entry.ml_per_pulse),
            ml_per_s: self.read_positive_number(&entry.ml_per_s),
            mg_per_ml: self.read_positive_number(&entry.mg_per_ml),
        };
        let default_pulse_width = self.read_duration(&entry.pulse, MAX_PULSE_WIDTH);
        let default_period = self.read_duration(&entry.every, MAX_PULSE_WIDTH);
        let stated_min_period = self.read_duration(&entry.fastest, MAX_PULSE_WIDTH);
        let max_on_time = self.read_max_on_time(default_pulse_width);
        let device = Device {
            name: name.to_string(),
            kind: self.kind,
            input: convert_one_based_line_number(&entry.input),
            output: convert_one_based_line_number(&entry.output),
            input_config: self.read_input_config(),
            is_retractable: is_true(&entry.retractable),
            opposite_side_device: opposite,
            default_pulse_width,
            default_period,
            min_period: stated_min_period
                .or(default_period)
                .unwrap_or_default()
                .max(MIN_PULSE_PERIOD),
            min_time_between_trains: stated_min_period.unwrap_or_default(),
            output_config: self.read_output_config(max_on_time),
            dose_calibration,
            counts_pulses_as_pellets: is_true(&entry.food) || self.kind == Some(DeviceKind::Feeder),
            collection_input,
            delivery_sensor,
            is_always_on: is_always_on(entry),
        };
        if let Err(error) = validate_device(&device, entry) {
            self.report.add_error(name.span(), error.to_string());
        }
        device
    }

    /// Reports each line of this device that an earlier device also uses.
    fn check_line_conflicts(&mut self) {
        for (other_name, other) in &self.file.devices {
            if other_name == self.name {
                return;
            }
            for (line, other_line) in [
                (&self.entry.input, &other.input),
                (&self.entry.output, &other.output),
            ] {
                if let Some(number) = line
                    && line == other_line
                {
                    let message = format!("line {} is taken by `{}`", **number, **other_name);
                    self.report.add_error(number.span(), message);
                }
            }
        }
    }

    /// Returns the id of the device `name`, if the key is present.
    ///
    /// Reports an unknown `noun` unless the device exists and satisfies `is_eligible`.
    fn resolve_device(
        &mut self,
        name: &Option<SpannedName>,
        noun: &str,
        is_eligible: impl Fn(&DeviceEntry) -> bool,
    ) -> Option<DeviceId> {
        let name = name.as_ref()?;
        let mut eligible_names = Vec::new();
        for (index, (other_name, other)) in self.file.devices.iter().enumerate() {
            if !is_eligible(other) {
                continue;
            }
            if other_name == name {
                return Some(DeviceId(index));
            }
            eligible_names.push(other_name.as_str());
        }
        self.report
            .add_unknown_name(name.span(), noun, name, eligible_names);
        None
    }

    fn resolve_input(&mut self, name: &Option<SpannedName>) -> Option<DeviceId> {
        self.resolve_device(name, "input", |other| other.input.is_some())
    }

    fn read_positive_number(&mut self, raw: &Option<Spanned<f64>>) -> Option<f64> {
        let raw = raw.as_ref()?;
        let number = **raw;
        if !number.is_finite() || number <= 0.0 {
            self.report
                .add_error(raw.span(), "this must be a number over zero");
        }
        Some(number)
    }

    /// Parses an optional duration, and reports an error if it exceeds `max`.
    fn read_duration(&mut self, raw: &Option<RawExpr>, max: Micros) -> Option<Micros> {
        let span = raw.as_ref()?.span();
        let duration = duration::parse_optional(raw, self.report)?;
        if duration > max {
            self.report.add_error(
                span,
                format!("this can be at most {}", format_duration(max)),
            );
        }
        Some(duration)
    }

    /// Returns `longest_on`. It defaults to `pulse_width` if the device is metered or has no kind.
    fn read_max_on_time(&mut self, pulse_width: Option<Micros>) -> Option<Micros> {
        let stated = self.read_duration(&self.entry.longest_on, MAX_PULSE_WIDTH);
        if self.kind.is_none_or(DeviceKind::has_fixed_dose_pulses) {
            return stated.or(pulse_width);
        }
        stated
    }

    fn read_input_config(&mut self) -> InputConfig {
        let defaults = DeviceKind::get_default_filter_times(self.kind);
        let debounce = self.read_duration(&self.entry.debounce, MAX_DEBOUNCE);
        let spike_filter = self.read_duration(&self.entry.spike_filter, MAX_SPIKE_FILTER);
        InputConfig {
            is_enabled: true,
            is_active_high: self.entry.active == Some(Level::High),
            debounce_us: debounce.unwrap_or(defaults.debounce).0 as u32,
            spike_filter_us: spike_filter.unwrap_or(defaults.spike_filter).0 as u32,
        }
    }

    /// Returns the limits of the device's kind, overridden by `max_on_time` and the entry's own.
    fn read_output_config(&mut self, max_on_time: Option<Micros>) -> OutputConfig {
        let mut config = match self.kind {
            Some(kind) => kind.default_output_config(),
            None => OutputConfig::default(),
        };
        if let Some(max_on_time) = max_on_time {
            config.max_on_us = Some(max_on_time.0 as u32);
        }
        if let Some(max_activations) = &self.entry.most_activations {
            config.max_activations = Some(**max_activations);
        }
        if let Some(max_total) = self.read_duration(&self.entry.total_on, MAX_DURATION) {
            config.max_total_on_time = Some(max_total);
        }
        config
    }
}

/// Returns the entry's `kind`, or else the one that `food`, `retractable` or `safe` implies.
fn infer_kind(entry: &DeviceEntry) -> Option<DeviceKind> {
    if let Some(kind) = &entry.kind {
        Some(**kind)
    } else if is_true(&entry.food) {
        Some(DeviceKind::Feeder)
    } else if is_true(&entry.retractable) {
        Some(DeviceKind::Lever)
    } else if is_always_on(entry) {
        Some(DeviceKind::Fan)
    } else {
        None
    }
}

fn is_true(flag: &Option<Spanned<bool>>) -> bool {
    flag.as_deref() == Some(&true)
}

fn is_always_on(entry: &DeviceEntry) -> bool {
    entry.safe.as_deref() == Some(&SafeLevel::On)
}

/// Converts a line number, which counts from 1, to a line of the board, which counts from 0.
fn convert_one_based_line_number<Line: TryFrom<u8>>(number: &Option<Spanned<u8>>) -> Option<Line> {
    let number = number.as_deref()?;
    Line::try_from(number - 1).ok()
}

#[cfg(test)]
mod tests {
    use crate::DeviceKind;
    use crate::wiring_file::parse_devices;
    use operant_board::Micros;

    #[test]
    fn food_implies_a_feeder_whose_pulse_is_its_limit() {
        let entry = "hopper = { output = 3, food = true, pulse = '50 ms', every = '300 ms' }";
        let device = &parse_devices(entry).unwrap().devices[0];
        assert_eq!(device.kind, Some(DeviceKind::Feeder));
        assert_eq!(device.output.unwrap().index(), 2);
        assert_eq!(device.max_on_time(), Some(Micros::from_millis(50)));
        assert_eq!(device.min_period, Micros::from_millis(300));
        assert_eq!(device.min_time_between_trains, Micros::ZERO);
    }

    #[test]
    fn two_devices_cannot_share_a_line() {
        let errors = parse_devices("left = { input = 1 }\nright = { input = 1 }")
            .unwrap_err()
            .0;
        assert_eq!(errors.len(), 1);
        assert_eq!(errors[0].message, "line 1 is taken by `left`");
    }
}
