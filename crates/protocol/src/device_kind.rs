//! The kinds of device, and what follows from each: its default limits and input filter, whether its
//! pulses queue, and the noun for one delivery.
//!
//! Stored sessions name their devices' kinds, so a name must never change. The limits are Operant's own
//! choices, and `docs/safety.md` lists them.

use operant_board::{Micros, OutputConfig};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use strum::{Display, EnumString, VariantArray};

/// What a device is.
#[expect(
    missing_docs,
    reason = "a comment on each would turn the schema's list into alternatives"
)]
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    JsonSchema,
    Display,
    EnumString,
    VariantArray,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum DeviceKind {
    Lever,
    Light,
    Sound,
    #[default]
    Feeder,
    Decoy,
    Dipper,
    Valve,
    Pump,
    Shocker,
    Laser,
    Fan,
    Ttl,
    Beam,
    Lickometer,
}

/// The shortest gap between shocks. A shock with gaps too short to feel is one shock.
const MIN_SHOCK_GAP_US: u32 = 100_000;
const MICROS_PER_SECOND: u32 = 1_000_000;

/// The times with which the board filters an input.
#[derive(Clone, Copy, Debug)]
pub(crate) struct InputFilterTimes {
    pub debounce: Micros,
    pub spike_filter: Micros,
}

impl DeviceKind {
    /// Returns whether the kind is a reinforcer: a feeder, dipper, valve, pump or laser.
    pub fn is_reinforcer(self) -> bool {
        self.delivery_noun().is_some() && self != Self::Shocker
    }

    /// Returns the noun for one activation, or `None` unless the kind is a reinforcer or a punisher.
    pub fn delivery_noun(self) -> Option<&'static str> {
        match self {
            Self::Feeder => Some("pellet"),
            Self::Dipper => Some("dip"),
            Self::Valve => Some("drop"),
            Self::Pump => Some("infusion"),
            Self::Shocker => Some("shock"),
            Self::Laser => Some("laser pulse"),
            _ => None,
        }
    }

    /// Returns whether pulses queue. Those of any other kind are given on time or not at all.
    pub fn has_pulse_queue(self) -> bool {
        matches!(
            self,
            Self::Feeder | Self::Decoy | Self::Dipper | Self::Valve
        )
    }

    /// Returns whether each pulse is a measured amount, so that the wiring's `pulse` is also its limit.
    pub(crate) fn has_fixed_dose_pulses(self) -> bool {
        self.has_pulse_queue() || self == Self::Pump
    }

    /// Returns whether too much output can harm the animal.
    pub fn is_hazardous(self) -> bool {
        matches!(self, Self::Pump | Self::Shocker | Self::Laser)
    }

    /// Returns whether the kind is a light or a sound.
    pub(crate) fn is_cue(self) -> bool {
        matches!(self, Self::Light | Self::Sound)
    }

    /// Returns the limits of an output whose wiring gives none.
    pub(crate) fn default_output_config(self) -> OutputConfig {
        let unlimited = OutputConfig {
            is_time_critical: !self.has_pulse_queue(),
            max_on_us: None,
            min_gap_us: 0,
            max_activations: None,
            max_total_on_time: None,
        };
        match self {
            Self::Shocker => OutputConfig {
                max_on_us: Some(2 * MICROS_PER_SECOND),
                min_gap_us: MIN_SHOCK_GAP_US,
                max_activations: Some(100),
                max_total_on_time: Some(Micros::from_secs(60)),
                ..unlimited
            },
            Self::Pump => OutputConfig {
                max_on_us: Some(15 * MICROS_PER_SECOND),
                max_activations: Some(300),
                max_total_on_time: Some(Micros::from_secs(900)),
                ..unlimited
            },
            Self::Laser => OutputConfig {
                max_on_us: Some(30 * MICROS_PER_SECOND),
                max_activations: Some(50_000),
                max_total_on_time: Some(Micros::from_secs(600)),
                ..unlimited
            },
            Self::Dipper | Self::Valve => OutputConfig {
                max_activations: Some(1000),
                ..unlimited
            },
            _ => unlimited,
        }
    }

    /// Returns the filter times of an input of `kind` whose wiring gives none.
    ///
    /// A contact bounces and picks up noise; a logic signal does not.
    pub(crate) fn get_default_filter_times(kind: Option<Self>) -> InputFilterTimes {
        match kind {
            Some(Self::Ttl) => InputFilterTimes {
                debounce: Micros::ZERO,
                spike_filter: Micros::ZERO,
            },
            Some(Self::Lickometer | Self::Valve) => InputFilterTimes {
                debounce: Micros::from_millis(5),
                spike_filter: Micros(50),
            },
            _ => InputFilterTimes {
                debounce: Micros::from_millis(5),
                spike_filter: Micros(500),
            },
        }
    }
}

/// Formats `count` followed by `noun` in the singular or the plural, as in `1 shock` and `2 shocks`.
pub fn format_count(count: u32, noun: &str) -> String {
    let plural_suffix = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural_suffix}")
}

#[cfg(test)]
mod tests {
    use super::{DeviceKind, VariantArray, format_count};

    #[test]
    fn every_hazardous_kind_has_all_three_limits() {
        for kind in DeviceKind::VARIANTS {
            let config = kind.default_output_config();
            let has_all_limits = config.max_on_us.is_some()
                && config.max_activations.is_some()
                && config.max_total_on_time.is_some();
            assert_eq!(has_all_limits, kind.is_hazardous(), "{kind}");
        }
    }

    #[test]
    fn only_a_count_of_one_is_singular() {
        assert_eq!(format_count(0, "shock"), "0 shocks");
        assert_eq!(format_count(1, "shock"), "1 shock");
    }
}
