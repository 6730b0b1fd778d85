//! Approximate comparison with a stored answer.

use super::fixture::get_number;
use serde_json::Value;

/// The largest relative error from rounding a stored answer to 10 significant digits.
const MAX_RELATIVE_ROUNDING_ERROR: f64 = 5e-10;

/// The largest allowed difference from an oracle's unrounded answer.
#[derive(Clone, Copy, Debug)]
pub enum Tolerance {
    Absolute(f64),
    /// A fraction of the expected value.
    Relative(f64),
}

impl Tolerance {
    /// Panics, naming `label`, unless `actual` is within this tolerance of `expected`.
    #[track_caller]
    pub fn assert_numbers(self, label: &str, actual: f64, expected: f64) {
        let limit = match self {
            Self::Absolute(limit) => limit,
            Self::Relative(fraction) => fraction * expected.abs(),
        };
        assert!(
            (actual - expected).abs() <= limit + MAX_RELATIVE_ROUNDING_ERROR * expected.abs(),
            "{label} is {actual}, expected {expected} within {self:?}"
        );
    }

    /// Applies [`Self::assert_numbers`] to the field `key` of two JSON objects.
    #[track_caller]
    pub fn assert_field(self, label: &str, key: &str, actual: &Value, expected: &Value) {
        let label = format!("{label}: {key}");
        assert!(actual[key].is_number(), "{label} is {}", actual[key]);
        self.assert_numbers(&label, get_number(&actual[key]), get_number(&expected[key]));
    }

    /// Applies [`Self::assert_numbers`] to `actual` and the JSON array `expected`, by index.
    #[track_caller]
    pub fn assert_array(self, label: &str, actual: &[f64], expected: &Value) {
        let expected = expected.as_array().unwrap();
        assert_eq!(actual.len(), expected.len(), "{label}: the lengths differ");
        for (index, (actual, expected)) in actual.iter().zip(expected).enumerate() {
            self.assert_numbers(&format!("{label}[{index}]"), *actual, get_number(expected));
        }
    }
}
