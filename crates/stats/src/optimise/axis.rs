//! The range of one parameter, and the scale on which it is searched.
//!
//! x is a value on the parameter's natural scale, and u is the same value on the search scale.

use crate::logistic;

/// A parameter's closed range, and the scale on which it is searched.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Axis {
    pub low: f64,
    pub high: f64,
    scale: SearchScale,
}

#[derive(Clone, Copy, Debug)]
enum SearchScale {
    /// u = x.
    Linear,
    /// u = ln((x − low + `low_margin`) / (high − x + `high_margin`)).
    ///
    /// The margins keep u finite at the bounds. A small margin gives fine steps near its bound.
    LogOdds { low_margin: f64, high_margin: f64 },
}

/// The derivatives dx/du and d²x/du².
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct ScaleDerivatives {
    pub first: f64,
    pub second: f64,
}

impl Axis {
    /// Returns an axis that is searched on its natural scale.
    pub(crate) const fn linear(low: f64, high: f64) -> Self {
        Self {
            low,
            high,
            scale: SearchScale::Linear,
        }
    }

    /// Returns an axis that is searched as the log odds of x within the range plus its margins.
    pub(crate) const fn log_odds(low: f64, high: f64, low_margin: f64, high_margin: f64) -> Self {
        Self {
            low,
            high,
            scale: SearchScale::LogOdds {
                low_margin,
                high_margin,
            },
        }
    }

    /// Returns an axis that allows only `value`.
    pub(crate) const fn fixed(value: f64) -> Self {
        Self::linear(value, value)
    }

    /// Returns whether the range has more than one value.
    pub(crate) fn is_free(&self) -> bool {
        self.low < self.high
    }

    /// Returns whether `x` is at or beyond either end of the range.
    pub(crate) fn is_on_bound(&self, x: f64) -> bool {
        x <= self.low || x >= self.high
    }

    /// Returns the x that is `fraction` of the way from `low` to `high` on the search scale.
    pub(crate) fn interpolate(&self, fraction: f64) -> f64 {
        let low = self.convert_to_search_scale(self.low);
        let high = self.convert_to_search_scale(self.high);
        match fraction {
            ..=0.0 => self.low,
            1.0.. => self.high,
            _ => self.convert_to_natural_scale(low + fraction * (high - low)),
        }
    }

    /// Returns u for `x`.
    pub(crate) fn convert_to_search_scale(&self, x: f64) -> f64 {
        match self.scale {
            SearchScale::Linear => x,
            SearchScale::LogOdds {
                low_margin,
                high_margin,
            } => ((x - self.low + low_margin) / (self.high - x + high_margin)).ln(),
        }
    }

    /// Returns x for `u`, clamped to the range.
    pub(super) fn convert_to_natural_scale(&self, u: f64) -> f64 {
        let x = match self.scale {
            SearchScale::Linear => u,
            SearchScale::LogOdds {
                low_margin,
                high_margin,
            } => {
                let width = self.high - self.low + low_margin + high_margin;
                self.low - low_margin + width * logistic(u)
            }
        };
        x.clamp(self.low, self.high)
    }

    /// Returns the derivatives of x with respect to u, at `x`.
    pub(crate) fn compute_scale_derivatives(&self, x: f64) -> ScaleDerivatives {
        match self.scale {
            SearchScale::Linear => ScaleDerivatives {
                first: 1.0,
                second: 0.0,
            },
            SearchScale::LogOdds {
                low_margin,
                high_margin,
            } => {
                let below = x - self.low + low_margin;
                let above = self.high - x + high_margin;
                let first = below * above / (below + above);
                ScaleDerivatives {
                    first,
                    second: first * (above - below) / (below + above),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn log_odds_axis_with_equal_margins_is_symmetric() {
        let axis = Axis::log_odds(0.0, 2.0, 1.0, 1.0);
        assert_eq!(
            [0.0, 1.0].map(|fraction| axis.interpolate(fraction)),
            [0.0, 2.0]
        );
        assert!((axis.interpolate(0.5) - 1.0).abs() < 1e-12);
        assert_eq!(
            axis.compute_scale_derivatives(1.0),
            ScaleDerivatives {
                first: 1.0,
                second: 0.0
            }
        );
    }
}
