//! Time as whole microseconds, so that every platform agrees on every comparison.

use core::{fmt, ops};
use serde::{Deserialize, Serialize};

/// An instant or a duration. Arithmetic saturates, so adding to [`Micros::NEVER`] leaves it unchanged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Micros(pub u64);

impl Micros {
    /// The start of a session, or a duration of zero.
    pub const ZERO: Self = Self(0);
    /// A time later than any other, which stands for no deadline.
    pub const NEVER: Self = Self(u64::MAX);

    /// Converts from whole milliseconds.
    pub const fn from_millis(millis: u64) -> Self {
        Self(millis * 1_000)
    }

    /// Converts from whole seconds.
    pub const fn from_secs(secs: u64) -> Self {
        Self(secs * 1_000_000)
    }

    /// Converts from seconds, to the nearest microsecond. A negative value becomes zero.
    pub fn from_secs_f64(secs: f64) -> Self {
        Self((secs * 1e6 + 0.5) as u64)
    }

    /// Returns the earlier time. [`Ord::min`] compares three ways, which is much slower on a Pico.
    #[inline(always)]
    pub fn min(self, other: Self) -> Self {
        if other.0 < self.0 { other } else { self }
    }

    /// Returns the later time. It replaces [`Ord::max`], for the same reason as [`Self::min`].
    #[inline(always)]
    pub fn max(self, other: Self) -> Self {
        if other.0 > self.0 { other } else { self }
    }

    /// Returns the value in seconds.
    pub fn as_secs_f64(self) -> f64 {
        self.0 as f64 / 1e6
    }
}

impl From<u32> for Micros {
    fn from(micros: u32) -> Self {
        Self(micros.into())
    }
}

impl From<core::time::Duration> for Micros {
    fn from(duration: core::time::Duration) -> Self {
        Self(duration.as_micros() as u64)
    }
}

impl From<Micros> for core::time::Duration {
    fn from(duration: Micros) -> Self {
        Self::from_micros(duration.0)
    }
}

impl ops::Add for Micros {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl ops::AddAssign for Micros {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl ops::Sub for Micros {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }
}

/// Formats the value as seconds with six decimals.
impl fmt::Display for Micros {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{:06}", self.0 / 1_000_000, self.0 % 1_000_000)
    }
}
