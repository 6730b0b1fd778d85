//! The resolved range of an axis, and the mapping from data values to pixels.

use crate::axis::{Axis, AxisKind};
use anyhow::{Result, ensure};

/// A closed range of values.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Extent {
    pub low: f64,
    pub high: f64,
}

impl Extent {
    pub(crate) const EMPTY: Self = Self {
        low: f64::INFINITY,
        high: f64::NEG_INFINITY,
    };

    pub(crate) fn include(&mut self, value: f64) {
        if value < self.low {
            self.low = value;
        }
        if value > self.high {
            self.high = value;
        }
    }

    pub(crate) fn get_length(self) -> f64 {
        self.high - self.low
    }

    pub(crate) fn get_midpoint(self) -> f64 {
        self.low.midpoint(self.high)
    }

    /// Returns whether `value` is in the range, allowing for rounding error at its ends.
    pub(crate) fn contains(self, value: f64) -> bool {
        let tolerance = 1e-9 * self.get_length();
        value >= self.low - tolerance && value <= self.high + tolerance
    }

    /// Returns whether the range is too short for its ends to have different tick labels.
    fn is_degenerate(self) -> bool {
        self.get_length() <= 1e-9 * self.high.abs().max(1e-9)
    }
}

/// An axis and the range that it shows.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Scale<'a> {
    pub axis: &'a Axis,
    pub range: Extent,
    /// Whether some data lies outside `range`.
    pub clips_data: bool,
}

impl<'a> Scale<'a> {
    /// Resolves the range of `axis` for `data`. An end that the data determines is extended by
    /// `margin`, a fraction of the range. Fails if the axis has invalid limits.
    pub(crate) fn resolve(axis: &'a Axis, data: Extent, margin: f64) -> Result<Self> {
        let range = match (&axis.kind, axis.limits) {
            (AxisKind::Categorical(names), _) => resolve_category_range(axis, names.len())?,
            (_, Some(limits)) => validate_limits(axis, limits)?,
            (AxisKind::Logarithmic, None) => {
                let exponents =
                    compute_padded_range(take_log(axis.min_range), take_log(data), margin);
                Extent {
                    low: 10f64.powf(exponents.low.max(-300.0)),
                    high: 10f64.powf(exponents.high.max(-299.0)),
                }
            }
            (_, None) => compute_padded_range(axis.min_range, data, margin),
        };
        let clips_data = data.low < range.low || data.high > range.high;
        Ok(Self {
            axis,
            range,
            clips_data,
        })
    }

    /// Returns the projection that maps the low end to pixel `start` and the high end to `end`.
    pub(crate) fn project_onto(&self, start: f64, end: f64) -> Projection {
        let is_logarithmic = self.axis.is_logarithmic();
        let range = if is_logarithmic {
            take_log(self.range)
        } else {
            self.range
        };
        Projection {
            is_logarithmic,
            domain_start: range.low,
            start_pixel: start,
            pixels_per_unit: (end - start) / range.get_length(),
        }
    }
}

/// A mapping from data values to pixels along one direction.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Projection {
    is_logarithmic: bool,
    domain_start: f64,
    start_pixel: f64,
    pixels_per_unit: f64,
}

impl Projection {
    pub(crate) fn to_pixel(self, value: f64) -> f64 {
        let linear_value = if self.is_logarithmic {
            // Without this hint, the logarithm is computed speculatively for every point.
            std::hint::cold_path();
            value.log10()
        } else {
            value
        };
        self.start_pixel + (linear_value - self.domain_start) * self.pixels_per_unit
    }
}

fn take_log(extent: Extent) -> Extent {
    if extent == Extent::EMPTY {
        return extent;
    }
    Extent {
        low: extent.low.log10(),
        high: extent.high.log10(),
    }
}

fn validate_limits(axis: &Axis, limits: Extent) -> Result<Extent> {
    ensure!(
        axis.can_represent(limits.low)
            && axis.can_represent(limits.high)
            && !limits.is_degenerate(),
        "the axis \"{}\" cannot run from {} to {}; give two finite limits, the lower one first",
        axis.title,
        limits.low,
        limits.high
    );
    Ok(limits)
}

fn resolve_category_range(axis: &Axis, category_count: usize) -> Result<Extent> {
    let mut range = Extent {
        low: -0.5,
        high: category_count.max(1) as f64 - 0.5,
    };
    if let Some(limits) = axis.limits {
        validate_limits(axis, limits)?;
        // Only whole categories are shown, so that each has room for its label.
        range.low = range.low.max(limits.low.ceil() - 0.5);
        range.high = range.high.min(limits.high.floor() + 0.5);
        ensure!(
            !range.is_degenerate(),
            "the limits {} and {} exclude every category of the axis \"{}\"; its categories are at 0, 1, 2 and so on",
            limits.low,
            limits.high,
            axis.title
        );
    }
    Ok(range)
}

fn compute_padded_range(min_range: Extent, data: Extent, margin: f64) -> Extent {
    let mut range = Extent {
        low: min_range.low.min(data.low),
        high: min_range.high.max(data.high),
    };
    if range == Extent::EMPTY {
        return Extent {
            low: 0.0,
            high: 1.0,
        };
    }
    if range.is_degenerate() {
        let padding = (0.1 * range.high.abs()).max(0.5);
        return Extent {
            low: range.low - padding,
            high: range.high + padding,
        };
    }
    let padding = margin * range.get_length();
    if range.low < min_range.low {
        range.low -= padding;
    }
    if range.high > min_range.high {
        range.high += padding;
    }
    range
}

#[cfg(test)]
mod tests {
    use super::*;

    const DATA: Extent = Extent {
        low: 2.0,
        high: 10.0,
    };

    #[test]
    fn only_an_end_that_the_data_determines_has_a_margin() {
        let axis = Axis::new("y").with_min_range(0.0, 0.0);
        let scale = Scale::resolve(&axis, DATA, 0.1).unwrap();
        assert_eq!(
            scale.range,
            Extent {
                low: 0.0,
                high: 11.0
            }
        );
        assert!(!scale.clips_data);
    }

    #[test]
    fn limits_override_the_data() {
        let axis = Axis::new("y").with_limits(3.0, 5.0);
        let scale = Scale::resolve(&axis, DATA, 0.1).unwrap();
        assert_eq!(
            scale.range,
            Extent {
                low: 3.0,
                high: 5.0
            }
        );
        assert!(scale.clips_data);
    }

    #[test]
    fn invalid_limits_are_an_error() {
        for (low, high) in [
            (5.0, 3.0),
            (1.0, 1.0),
            (f64::NAN, 1.0),
            (0.0, f64::INFINITY),
        ] {
            let axis = Axis::new("y").with_limits(low, high);
            assert!(Scale::resolve(&axis, DATA, 0.0).is_err());
        }
    }

    #[test]
    fn decades_are_equally_spaced_on_a_logarithmic_axis() {
        let axis = Axis::new_logarithmic("x").with_limits(1.0, 100.0);
        let scale = Scale::resolve(&axis, DATA, 0.0).unwrap();
        assert_eq!(scale.project_onto(0.0, 200.0).to_pixel(10.0), 100.0);
    }
}
