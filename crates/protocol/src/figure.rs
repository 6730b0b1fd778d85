//! The appearance of a figure of means, as a protocol or the command line specifies it.

use crate::query::ErrorBars;
use std::ops::RangeInclusive;

/// The widths that a figure can be given, in millimetres.
const WIDTH_RANGE_MM: RangeInclusive<f64> = 40.0..=1000.0;

/// The appearance of a figure. An absent field has a default that depends on the data.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct FigureFormat {
    /// The kind of error bars or band.
    pub error_bars: ErrorBars,
    /// The marks that stand for the means.
    pub style: Option<FigureStyle>,
    /// The printed width, in millimetres.
    pub width_mm: Option<f64>,
    /// The range of the horizontal axis.
    pub x_range: Option<AxisRange>,
    /// The range of the vertical axis.
    pub y_range: Option<AxisRange>,
    /// The title of the horizontal axis.
    pub x_title: Option<String>,
    /// The title of the vertical axis.
    pub y_title: Option<String>,
}

/// The marks that stand for a figure's means.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    serde::Deserialize,
    schemars::JsonSchema,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum FigureStyle {
    /// Means with error bars, joined by lines.
    Lines,
    /// Lines with a shaded band for the error.
    Band,
    /// Means with error bars, and a point for each animal.
    Points,
    /// Bars with error bars, and a point for each animal.
    Bars,
}

/// The two ends of an axis, which are finite and in increasing order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AxisRange {
    /// The least value shown.
    pub min: f64,
    /// The greatest value shown.
    pub max: f64,
}

/// The reason why a figure's dimensions are invalid.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum FigureFormatError {
    /// The bounds of an axis are not two finite numbers in increasing order.
    #[error("an axis range is two numbers, the lower first")]
    InvalidAxisRange,
    /// This width, in millimetres, is too small or too large.
    #[error("a figure's width is from {min} to {max} mm, not {0}", min = WIDTH_RANGE_MM.start(), max = WIDTH_RANGE_MM.end())]
    WidthOutOfRange(f64),
}

impl AxisRange {
    /// Creates a range from `bounds`; fails unless they are two finite numbers, the lower first.
    pub fn from_bounds(bounds: &[f64]) -> Result<Self, FigureFormatError> {
        match *bounds {
            [min, max] if min < max && (max - min).is_finite() => Ok(Self { min, max }),
            _ => Err(FigureFormatError::InvalidAxisRange),
        }
    }
}

/// Returns `width_mm`; fails unless it is from 40 to 1000.
pub fn validate_width(width_mm: f64) -> Result<f64, FigureFormatError> {
    if !WIDTH_RANGE_MM.contains(&width_mm) {
        return Err(FigureFormatError::WidthOutOfRange(width_mm));
    }
    Ok(width_mm)
}

#[cfg(test)]
mod tests {
    use super::{AxisRange, validate_width};

    #[test]
    fn an_axis_range_is_two_finite_increasing_numbers() {
        assert_eq!(
            AxisRange::from_bounds(&[0.0, 1.0]),
            Ok(AxisRange { min: 0.0, max: 1.0 })
        );
        for bounds in [&[1.0][..], &[1.0, 1.0], &[0.0, f64::INFINITY]] {
            assert!(AxisRange::from_bounds(bounds).is_err(), "{bounds:?}");
        }
    }

    #[test]
    fn a_width_error_has_the_range_and_the_value() {
        let message = validate_width(39.5).unwrap_err().to_string();
        assert_eq!(message, "a figure's width is from 40 to 1000 mm, not 39.5");
    }
}
