//! A measured value and its upper limit, formatted as one row of the report.

use crate::pico::{MS, Nanos, US};
use std::fmt;

/// A value that passes if it does not exceed its limit.
pub struct Measurement {
    name: String,
    value: f64,
    limit: f64,
    unit: &'static str,
}

impl Measurement {
    /// Creates a measurement whose `value` and `limit` are both in `unit`.
    pub fn new(name: impl Into<String>, value: f64, limit: f64, unit: &'static str) -> Self {
        Self {
            name: name.into(),
            value,
            limit,
            unit,
        }
    }

    /// Creates a measurement of a duration, in microseconds or milliseconds as suits `limit`.
    pub fn from_duration(name: impl Into<String>, value: Nanos, limit: Nanos) -> Self {
        let (unit, unit_nanos) = if limit < 2 * MS {
            ("µs", US as f64)
        } else {
            ("ms", MS as f64)
        };
        Self::new(
            name,
            value as f64 / unit_nanos,
            limit as f64 / unit_nanos,
            unit,
        )
    }

    /// Creates a measurement that passes only if `count` is 0.
    pub fn from_fault_count(name: impl Into<String>, count: usize) -> Self {
        Self::new(name, count as f64, 0.0, "")
    }

    pub fn is_within_limit(&self) -> bool {
        self.value <= self.limit
    }
}

impl fmt::Display for Measurement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self {
            name,
            value,
            limit,
            unit,
        } = self;
        let verdict = if self.is_within_limit() {
            "ok"
        } else {
            "MISSED"
        };
        let decimals = if unit.is_empty() { 0 } else { 1 };
        write!(
            f,
            "  {name:<58}{value:>7.decimals$} {unit:<2}  limit {limit:>4} {unit:<2}  {verdict}"
        )
    }
}
