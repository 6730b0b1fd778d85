//! Totals each device's deliveries other than pellets: infusions, dips, drops, shocks and light.

use super::{AnnotatedRow, DeviceDescriptor, LogEvent};
use operant_board::Micros;
use operant_protocol::{DeviceKind, format_count};
use serde::{Deserialize, Serialize};
use std::fmt;

/// Amounts are stored to nine decimals, and displayed to four.
const STORED_ROUNDING_SCALE: f64 = 1e9;
const DISPLAYED_ROUNDING_SCALE: f64 = 1e4;

/// The totals of what one device delivered in a session.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct DeliveryTotals {
    pub kind: DeviceKind,
    #[serde(rename = "count")]
    pub pulse_count: u32,
    /// The number of those pulses that the operator requested.
    #[serde(rename = "free")]
    pub manual_pulse_count: u32,
    /// How long the output was really on, so that an infusion cut short counts for less.
    #[serde(rename = "on_s")]
    pub on_time_s: f64,
    pub ml: Option<f64>,
    pub mg: Option<f64>,
    pub mg_per_kg: Option<f64>,
    #[serde(skip)]
    on_since: Option<Micros>,
}

impl DeliveryTotals {
    /// Creates zero totals, or returns `None` if `device` is a feeder or does not reinforce or
    /// punish.
    pub(super) fn new(device: &DeviceDescriptor, weight_g: Option<f64>) -> Option<Self> {
        let kind = device.reinforcer_kind()?;
        if kind == DeviceKind::Feeder {
            return None;
        }
        let mut totals = Self {
            kind,
            ..Self::default()
        };
        totals.recompute_volume_and_dose(device, weight_g);
        Some(totals)
    }

    pub(super) fn add_output_row(
        &mut self,
        row: &AnnotatedRow,
        device: &DeviceDescriptor,
        weight_g: Option<f64>,
    ) {
        if row.event == LogEvent::Output(true) {
            self.pulse_count += 1;
            self.on_since = Some(row.time);
            if row.delivery.is_some_and(|delivery| delivery.is_manual) {
                self.manual_pulse_count += 1;
            }
        } else if let Some(start_time) = self.on_since.take() {
            let on_time = Micros::from_secs_f64(self.on_time_s) + (row.time - start_time);
            self.on_time_s = on_time.as_secs_f64();
        }
        self.recompute_volume_and_dose(device, weight_g);
    }

    /// Recomputes the volume and the dose from the pulse count or the on-time.
    fn recompute_volume_and_dose(&mut self, device: &DeviceDescriptor, weight_g: Option<f64>) {
        let calibration = &device.amounts;
        self.ml = match calibration.ml_per_pulse {
            Some(ml_per_pulse) => Some(ml_per_pulse * f64::from(self.pulse_count)),
            None => calibration
                .ml_per_s
                .map(|ml_per_s| ml_per_s * self.on_time_s),
        };
        self.mg = None;
        if let Some(ml) = self.ml
            && let Some(mg_per_ml) = calibration.mg_per_ml
        {
            self.mg = Some(ml * mg_per_ml);
        }
        // The dose per kilogram is computed from the unrounded mass.
        self.update_dose_per_kg(weight_g);
        self.ml = self.ml.map(|ml| round_to_scale(ml, STORED_ROUNDING_SCALE));
        self.mg = self.mg.map(|mg| round_to_scale(mg, STORED_ROUNDING_SCALE));
    }

    /// Sets `mg_per_kg` for an animal of `weight_g` grams, or clears it if the weight is unknown.
    pub fn update_dose_per_kg(&mut self, weight_g: Option<f64>) {
        self.mg_per_kg = None;
        if let Some(mg) = self.mg
            && let Some(grams) = weight_g
        {
            self.mg_per_kg = Some(round_to_scale(mg * 1000.0 / grams, STORED_ROUNDING_SCALE));
        }
    }

    /// Returns the noun for one of the device's pulses, such as `infusion`.
    pub fn reinforcer_noun(&self) -> &'static str {
        self.kind.delivery_noun().unwrap_or("pulse")
    }

    /// Returns each amount that is known, with its unit as a column would name it.
    pub fn iter_amounts(&self) -> impl Iterator<Item = (&'static str, f64)> {
        let is_on_time_known = self.on_time_s > 0.0 || self.pulse_count == 0;
        let on_time_s = if is_on_time_known {
            Some(self.on_time_s)
        } else {
            None
        };
        let amounts = [
            ("on_s", on_time_s),
            ("ml", self.ml),
            ("mg", self.mg),
            ("mg_per_kg", self.mg_per_kg),
        ];
        amounts
            .into_iter()
            .filter_map(|(unit, amount)| Some((unit, amount?)))
    }
}

/// Rounds `amount` to a multiple of `1 / scale`.
fn round_to_scale(amount: f64, scale: f64) -> f64 {
    (amount * scale).round() / scale
}

impl fmt::Display for DeliveryTotals {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&format_count(self.pulse_count, self.reinforcer_noun()))?;
        if self.manual_pulse_count > 0 {
            write!(f, " ({} from the operator)", self.manual_pulse_count)?;
        }
        for (column_unit, amount) in self.iter_amounts() {
            let unit = match column_unit {
                "on_s" => "s on",
                "mg_per_kg" => "mg/kg",
                other => other,
            };
            write!(
                f,
                ", {} {unit}",
                round_to_scale(amount, DISPLAYED_ROUNDING_SCALE)
            )?;
        }
        Ok(())
    }
}
