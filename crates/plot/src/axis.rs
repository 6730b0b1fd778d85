//! The description of an axis, before its range is resolved against the data.

use crate::scale::Extent;

/// An axis of a plot. Its title names the quantity and its unit, such as `Time (min)`.
#[derive(Clone, Debug)]
pub struct Axis {
    pub(crate) title: String,
    pub(crate) kind: AxisKind,
    /// The range that is shown even if it has no data.
    pub(crate) min_range: Extent,
    pub(crate) limits: Option<Extent>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum AxisKind {
    Linear,
    Integer,
    Logarithmic,
    Categorical(Vec<String>),
}

impl Axis {
    /// Returns a linear axis that covers the data.
    pub fn new(title: impl Into<String>) -> Self {
        Self::with_kind(title.into(), AxisKind::Linear)
    }

    /// Returns a linear axis with ticks only at integers, as for days or counts.
    pub fn new_integer(title: impl Into<String>) -> Self {
        Self::with_kind(title.into(), AxisKind::Integer)
    }

    /// Returns a base-10 logarithmic axis. Data is given in the quantity's own unit, and a value
    /// that is not positive is a gap.
    pub fn new_logarithmic(title: impl Into<String>) -> Self {
        Self::with_kind(title.into(), AxisKind::Logarithmic)
    }

    /// Returns a categorical axis. The category at index `i` spans `i - 0.5` to `i + 0.5`, and
    /// data outside every category is clipped.
    pub fn new_categorical(
        title: impl Into<String>,
        names: impl IntoIterator<Item = String>,
    ) -> Self {
        Self::with_kind(
            title.into(),
            AxisKind::Categorical(names.into_iter().collect()),
        )
    }

    fn with_kind(title: String, kind: AxisKind) -> Self {
        Self {
            title,
            kind,
            min_range: Extent::EMPTY,
            limits: None,
        }
    }

    /// Makes a numeric axis show at least the range from `low` to `high`.
    pub fn with_min_range(mut self, low: f64, high: f64) -> Self {
        for value in [low, high] {
            if self.can_represent(value) {
                self.min_range.include(value);
            }
        }
        self
    }

    /// Fixes the range of the axis. Data outside it is clipped, but is still in the saved CSV.
    ///
    /// Drawing fails unless both limits are finite and `low` is less than `high`.
    pub fn with_limits(mut self, low: f64, high: f64) -> Self {
        self.limits = Some(Extent { low, high });
        self
    }

    /// Returns whether `value` has a position on an axis of this kind.
    pub(crate) fn can_represent(&self, value: f64) -> bool {
        is_drawable(value) && (value > 0.0 || !self.is_logarithmic())
    }

    pub(crate) fn is_logarithmic(&self) -> bool {
        matches!(self.kind, AxisKind::Logarithmic)
    }

    /// Returns the name of the category that contains `value`, if the axis is categorical.
    pub(crate) fn find_category(&self, value: f64) -> Option<&str> {
        let AxisKind::Categorical(names) = &self.kind else {
            return None;
        };
        if value.is_nan() || value < -0.5 {
            return None;
        }
        let name = names.get((value + 0.5) as usize)?;
        Some(name)
    }
}

/// Returns whether `value` is finite and small enough for tick arithmetic to be exact.
pub(crate) fn is_drawable(value: f64) -> bool {
    value.abs() < 1e15
}
