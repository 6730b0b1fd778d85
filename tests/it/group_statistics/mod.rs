//! Tests the group statistics. Expected values come from R 4.2: lme4 1.1-31, nlme 3.1-162 and stats.

mod classical;
mod mixed;
mod study;

use serde_json::Value;

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!(
        (actual.as_f64().unwrap() - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}
