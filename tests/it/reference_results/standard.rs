//! The standard fits, with the tolerances of `tests/checks/standard.py`.

use super::fixture::{
    find_element, find_fit, get_nonempty_array, get_number, run_fixture_fit, zip_elements,
};
use super::tolerance::Tolerance;
use serde_json::Value;

/// Applies to the RSS or log likelihood. The script limits only a worse score; here a better one
/// fails too.
const FIT_SCORE_TOLERANCE: Tolerance = Tolerance::Relative(1e-5);
const FITTED_PARAMETER_TOLERANCE: Tolerance = Tolerance::Relative(1e-3);
const PSYCHOMETRIC_PARAMETER_TOLERANCE: Tolerance = Tolerance::Relative(5e-3);
/// Operant finds the detection indices with its optimiser, which stops up to 4e-6 from the
/// closed-form values that the oracle computes.
const DETECTION_INDEX_TOLERANCE: Tolerance = Tolerance::Absolute(1e-5);
/// Applies to values that no optimiser affects.
const CLOSED_FORM_TOLERANCE: Tolerance = Tolerance::Relative(1e-9);

/// Models whose parameters are in closed form, though they share a fixture with a fitted model.
const CLOSED_FORM_MODELS: [&str; 4] = [
    "adjusting",
    "single_trials",
    "quarter_life",
    "one_exponential",
];

/// Compares every stored value of the fixture `name` with Operant's.
///
/// `parameter_tolerance` applies to the parameters of every model but the `CLOSED_FORM_MODELS`.
fn assert_standard_fits(name: &str, parameter_tolerance: Tolerance) {
    let comparison = run_fixture_fit(name);
    for expected in get_nonempty_array(&comparison.expected["fits"]) {
        let label = format!("{} {}", expected["subject"], expected["model"]);
        let actual = find_fit(&comparison.actual, &expected["subject"], &expected["model"]);

        for score_key in ["rss", "log_lik"] {
            if expected.get(score_key).is_some() {
                FIT_SCORE_TOLERANCE.assert_field(&label, score_key, actual, expected);
            }
        }

        let model = expected["model"].as_str().unwrap();
        let tolerance = if CLOSED_FORM_MODELS.contains(&model) {
            CLOSED_FORM_TOLERANCE
        } else {
            parameter_tolerance
        };
        assert_fields(&label, tolerance, &actual["params"], &expected["params"]);

        if let Some(intervals) = expected.get("intervals") {
            assert_intervals(&label, &actual["estimates"], intervals);
        }
        if let Some(rows) = expected.get("rows") {
            for (actual_row, expected_row) in zip_elements(&actual["rows"], rows) {
                assert_fields(&label, Tolerance::Absolute(0.0), actual_row, expected_row);
            }
        }
    }
}

/// Compares every field of the object `expected` with the same field of `actual`.
fn assert_fields(label: &str, tolerance: Tolerance, actual: &Value, expected: &Value) {
    for key in expected.as_object().unwrap().keys() {
        tolerance.assert_field(label, key, actual, expected);
    }
}

/// Compares the bounds in `estimates` with `intervals`, which maps a name to `[low, high]`.
fn assert_intervals(label: &str, estimates: &Value, intervals: &Value) {
    for (name, interval) in intervals.as_object().unwrap() {
        let estimate = find_element(estimates, "name", name);
        let bounds = [get_number(&estimate["low"]), get_number(&estimate["high"])];
        CLOSED_FORM_TOLERANCE.assert_array(
            &format!("{label}: interval of {name}"),
            &bounds,
            interval,
        );
    }
}

#[test]
fn discounting_curves_agree_with_scipy() {
    assert_standard_fits("discounting", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn discounting_blocks_agree_with_scipy() {
    assert_standard_fits("discounting_blocks", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn adjusting_delay_agrees_with_scipy() {
    assert_standard_fits("discounting_adjusting", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn demand_agrees_with_scipy() {
    assert_standard_fits("demand", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn timing_agrees_with_scipy() {
    assert_standard_fits("timing", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn bouts_agree_with_scipy() {
    assert_standard_fits("bouts", FITTED_PARAMETER_TOLERANCE);
}

#[test]
fn bursts_agree_with_numpy() {
    assert_standard_fits("bursts", CLOSED_FORM_TOLERANCE);
}

#[test]
fn bursts_of_at_least_three_agree_with_numpy() {
    assert_standard_fits("bursts_fewest_3", CLOSED_FORM_TOLERANCE);
}

#[test]
fn detection_agrees_with_scipy() {
    assert_standard_fits("detection", DETECTION_INDEX_TOLERANCE);
}

#[test]
fn psychometric_agrees_with_scipy() {
    assert_standard_fits("psychometric", PSYCHOMETRIC_PARAMETER_TOLERANCE);
}

#[test]
fn approach_agrees_with_numpy() {
    assert_standard_fits("approach", CLOSED_FORM_TOLERANCE);
}

#[test]
fn components_agree_with_scipy() {
    assert_standard_fits("components", CLOSED_FORM_TOLERANCE);
}
