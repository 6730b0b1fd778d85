//! One device of a chamber, and the holds and pulse trains that its limits allow.
//!
//! The errors' messages are written to logs when they end a session, so their text is frozen.

use super::DeviceId;
use crate::DeviceKind;
use crate::duration::format_duration;
use crate::protocol_file::OverlapPolicy;
use operant_board::{
    InputConfig, InputLine, MAX_WIRED_OUTPUTS, Micros, OutputConfig, OutputLine, OutputSet,
    PulseTrain,
};
use serde::{Deserialize, Serialize};

/// The longest pulse on any device. The board counts pulse times in 32 bits of microseconds.
pub(crate) const MAX_PULSE_WIDTH: Micros = Micros::from_secs(3600);
/// The shortest period of any train. Faster pulses would flood the log.
pub(crate) const MIN_PULSE_PERIOD: Micros = Micros::from_millis(2);
/// The off-time after a single pulse that has no period of its own.
const SINGLE_PULSE_GAP: Micros = Micros::from_millis(1);

/// The volume and drug concentration that a device delivers, as far as the wiring gives them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DoseCalibration {
    /// The volume of one pulse, in millilitres; it takes precedence over `ml_per_s`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ml_per_pulse: Option<f64>,
    /// The flow rate while the output is on, in millilitres per second.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ml_per_s: Option<f64>,
    /// The drug's concentration, in milligrams per millilitre.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mg_per_ml: Option<f64>,
}

/// A validated device of a wiring, or one of a protocol's sounds.
#[derive(Clone, Debug, Default)]
pub struct Device {
    /// The name by which protocols and logs refer to the device.
    pub name: String,
    /// The device's kind; `None` if the wiring neither states nor implies one.
    pub kind: Option<DeviceKind>,
    /// The board's input line; `None` if the device has no input.
    pub input: Option<InputLine>,
    /// The board's output line; `None` if the device has no output.
    pub output: Option<OutputLine>,
    /// The polarity, debounce time and spike filter of the input.
    pub input_config: InputConfig,
    /// Whether responses count only while the device's output is on.
    pub is_retractable: bool,
    /// The device that takes this one's roles under `swap_sides`, if any.
    pub opposite_side_device: Option<DeviceId>,
    /// The default duration of a pulse. A device that has one cannot be held on.
    pub default_pulse_width: Option<Micros>,
    /// The default time from the start of one pulse of a train to the start of the next, if any.
    pub default_period: Option<Micros>,
    /// The minimum time from the start of one pulse of a train to the start of the next.
    pub min_period: Micros,
    /// The minimum time between trains on a time-critical output; an earlier train is dropped.
    pub min_time_between_trains: Micros,
    /// The limits that the board enforces on the output.
    pub output_config: OutputConfig,
    /// The volume and drug concentration that the device delivers.
    pub dose_calibration: DoseCalibration,
    /// Whether each pulse counts as one pellet.
    pub counts_pulses_as_pellets: bool,
    /// The input at which the animal collects this device's deliveries, if any.
    pub collection_input: Option<DeviceId>,
    /// The input that confirms each delivery, if any.
    pub delivery_sensor: Option<DeviceId>,
    /// Whether the output stays on even when the chamber is safe, as a fan's does.
    pub is_always_on: bool,
}

impl Device {
    /// Creates the device for one of a protocol's sounds, on the virtual output `line`.
    pub(crate) fn new_protocol_sound(name: String, line: OutputLine) -> Self {
        Self {
            name,
            kind: Some(DeviceKind::Sound),
            output: Some(line),
            min_period: MIN_PULSE_PERIOD,
            output_config: DeviceKind::Sound.default_output_config(),
            ..Self::default()
        }
    }

    /// Returns whether the device is a sound that the board synthesises, rather than a wired one.
    pub(crate) fn is_protocol_sound(&self) -> bool {
        self.output
            .is_some_and(|line| line.index() >= MAX_WIRED_OUTPUTS)
    }

    /// Returns whether the device has an output, and it is in `levels`.
    pub fn is_output_on(&self, levels: OutputSet) -> bool {
        self.output.is_some_and(|line| levels.contains(line))
    }

    /// Returns whether the device has a kind that satisfies `predicate`.
    pub fn is_kind_and(&self, predicate: impl Fn(DeviceKind) -> bool) -> bool {
        self.kind.is_some_and(predicate)
    }

    /// Returns the policy for a train that overlaps another: `requested`, or else the kind's default.
    ///
    /// Returns `None` if the device queues its trains.
    pub(crate) fn resolve_overlap_policy(
        &self,
        requested: Option<OverlapPolicy>,
    ) -> Option<OverlapPolicy> {
        if !self.output_config.is_time_critical {
            return None;
        }
        let default_policy = match self.kind {
            Some(DeviceKind::Pump | DeviceKind::Shocker) => OverlapPolicy::Drop,
            _ => OverlapPolicy::Restart,
        };
        Some(requested.unwrap_or(default_policy))
    }

    /// Returns the maximum duration of one activation, or `None` if there is no limit.
    pub fn max_on_time(&self) -> Option<Micros> {
        self.output_config.max_on_us.map(Micros::from)
    }

    /// Returns whether the number of activations or the total on-time in a session is limited.
    pub fn has_session_limit(&self) -> bool {
        self.output_config.max_activations.is_some()
            || self.output_config.max_total_on_time.is_some()
    }

    /// Returns the device's output line; fails if a protocol cannot hold that line on.
    pub fn get_holdable_output(&self) -> Result<OutputLine, HoldError> {
        let Some(line) = self.output else {
            return Err(HoldError::NoOutput(self.name.clone()));
        };
        if self.default_pulse_width.is_some() || self.is_kind_and(DeviceKind::has_fixed_dose_pulses)
        {
            return Err(HoldError::PulsedOnly(self.name.clone()));
        }
        if self.is_always_on {
            return Err(HoldError::AlwaysOn(self.name.clone()));
        }
        Ok(line)
    }

    /// Returns a train of `pulse_count` pulses; fails if it is outside the device's limits.
    ///
    /// `pulse_width` and `period` default to the wiring's.
    pub fn build_train(
        &self,
        pulse_count: u16,
        pulse_width: Option<Micros>,
        period: Option<Micros>,
    ) -> Result<PulseTrain, TrainError> {
        let line = match self.output {
            Some(line) if !self.is_retractable && !self.is_always_on => line,
            _ => return Err(self.create_train_error(TrainErrorKind::NoPulsedOutput)),
        };
        let Some(width) = pulse_width.or(self.default_pulse_width) else {
            return Err(self.create_train_error(TrainErrorKind::MissingWidth));
        };
        // Nothing queues behind a time-critical pulse, so a single one has no use for a period.
        let ignores_period = pulse_count <= 1 && self.output_config.is_time_critical;
        let period = match period.or(self.default_period) {
            Some(period) if !ignores_period => period,
            None if pulse_count > 1 => {
                return Err(self.create_train_error(TrainErrorKind::MissingPeriod));
            }
            _ => (width + SINGLE_PULSE_GAP).max(self.min_period),
        };
        self.validate_timing(width, period)
            .map_err(|kind| self.create_train_error(kind))?;
        Ok(PulseTrain {
            line,
            pulse_count,
            width_us: width.0 as u32,
            period_us: period.0 as u32,
            replaces_current: false,
        })
    }

    fn validate_timing(&self, width: Micros, period: Micros) -> Result<(), TrainErrorKind> {
        let max_width = self.max_on_time().unwrap_or(MAX_PULSE_WIDTH);
        if width == Micros::ZERO || width > max_width {
            return Err(TrainErrorKind::WidthOutOfRange { width, max_width });
        }
        let min_period = self.min_period;
        if period < min_period {
            return Err(TrainErrorKind::PeriodTooShort { period, min_period });
        }
        if period <= width || period.0 > u32::MAX.into() {
            return Err(TrainErrorKind::PeriodOutOfRange { period, width });
        }
        Ok(())
    }

    fn create_train_error(&self, kind: TrainErrorKind) -> TrainError {
        TrainError {
            device_name: self.name.clone(),
            kind,
        }
    }
}

/// The reason why a device cannot be held on. Each variant has the device's name.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HoldError {
    /// The device has only an input.
    #[error("`{0}` has no output to hold on")]
    NoOutput(String),
    /// The device can only be pulsed.
    #[error("`{0}` cannot be held on; use `deliver`")]
    PulsedOnly(String),
    /// The output is on at all times, as a fan's is.
    #[error("`{0}` is always on")]
    AlwaysOn(String),
}

/// The reason why a device cannot give a pulse train.
#[derive(Clone, Debug)]
pub struct TrainError {
    device_name: String,
    kind: TrainErrorKind,
}

#[derive(Clone, Copy, Debug)]
enum TrainErrorKind {
    NoPulsedOutput,
    MissingWidth,
    MissingPeriod,
    WidthOutOfRange { width: Micros, max_width: Micros },
    PeriodTooShort { period: Micros, min_period: Micros },
    PeriodOutOfRange { period: Micros, width: Micros },
}

impl TrainError {
    /// Returns whether the pulse width is zero or exceeds the device's longest on-time.
    pub(crate) fn is_width_out_of_range(&self) -> bool {
        matches!(self.kind, TrainErrorKind::WidthOutOfRange { .. })
    }
}

impl std::error::Error for TrainError {}

impl std::fmt::Display for TrainError {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let name = &self.device_name;
        match self.kind {
            TrainErrorKind::NoPulsedOutput => {
                write!(f, "`{name}` has no output that can be pulsed")
            }
            TrainErrorKind::MissingWidth => write!(
                f,
                "say how long to pulse `{name}`, as in {{ count = 1, pulse = \"0.1 s\" }}"
            ),
            TrainErrorKind::MissingPeriod => {
                write!(f, "give `every` to space the pulses of `{name}`")
            }
            TrainErrorKind::WidthOutOfRange { width, max_width } => write!(
                f,
                "a pulse of {} on `{name}` must be over zero and at most {}",
                format_duration(width),
                format_duration(max_width)
            ),
            TrainErrorKind::PeriodTooShort { period, min_period } => write!(
                f,
                "pulses every {} are faster than the wiring allows `{name}`: {}",
                format_duration(period),
                format_duration(min_period)
            ),
            TrainErrorKind::PeriodOutOfRange { period, width } => write!(
                f,
                "`every` ({}) must be longer than the pulse ({}), up to an hour",
                format_duration(period),
                format_duration(width)
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::{Device, DeviceKind, HoldError, Micros, OutputLine};

    fn create_device(kind: DeviceKind) -> Device {
        Device {
            name: kind.to_string(),
            kind: Some(kind),
            output: Some(OutputLine::new(0)),
            output_config: kind.default_output_config(),
            ..Device::default()
        }
    }

    #[test]
    fn a_pump_cannot_be_held_on() {
        let result = create_device(DeviceKind::Pump).get_holdable_output();
        assert_eq!(result, Err(HoldError::PulsedOnly("pump".into())));
    }

    #[test]
    fn a_single_time_critical_pulse_ignores_the_period() {
        let light = create_device(DeviceKind::Light);
        let width = Some(Micros::from_millis(100));
        let period = Some(Micros::from_secs(1));
        assert_eq!(
            light.build_train(1, width, period).unwrap().period_us,
            101_000
        );
        assert_eq!(
            light.build_train(2, width, period).unwrap().period_us,
            1_000_000
        );
    }

    #[test]
    fn a_pulse_cannot_exceed_the_limit_of_its_kind() {
        let shocker = create_device(DeviceKind::Shocker);
        let error = shocker
            .build_train(1, Some(Micros::from_secs(3)), None)
            .unwrap_err();
        assert!(error.is_width_out_of_range());
        assert_eq!(
            error.to_string(),
            "a pulse of 3 s on `shocker` must be over zero and at most 2 s"
        );
    }
}
