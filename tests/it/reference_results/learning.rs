//! The learning models, with the tolerances of `tests/checks/fits.py`.
//!
//! That script accepts a better score than SciPy's after recomputing it from Operant's parameters.
//! These tests cannot recompute a score, so they limit the difference in both directions.

use super::fixture::{
    ActualAndExpected, find_element, find_fit, get_nonempty_array, get_number, run_fixture_fit,
    zip_elements,
};
use super::groups::assert_wilcoxon_tests;
use super::tolerance::Tolerance;
use serde_json::Value;

const LOG_LIKELIHOOD_TOLERANCE: Tolerance = Tolerance::Absolute(0.01);
const RSS_TOLERANCE: Tolerance = Tolerance::Relative(0.002);
/// Applies to AIC, BIC and R² where the scores differ by less than `SAME_OPTIMUM_SCORE_TOLERANCE`.
const FIT_STATISTIC_TOLERANCE: Tolerance = Tolerance::Absolute(1e-3);
const SAME_OPTIMUM_SCORE_TOLERANCE: f64 = 1e-6;
const NESTED_MODEL_SCORE_TOLERANCE: f64 = 1e-9;
/// The relative tolerance of `numpy.allclose`.
const MATCHING_LINE_TOLERANCE: Tolerance = Tolerance::Relative(1e-5);

/// Pairs of a model and a special case of it.
const NESTED_MODELS: [(&str, &str); 11] = [
    ("simple_biased", "simple"),
    ("simple_dual_biased", "simple_biased"),
    ("asymmetric", "simple"),
    ("asymmetric_biased", "asymmetric"),
    ("asymmetric_biased", "simple_biased"),
    ("asymmetric_dual_biased", "asymmetric_biased"),
    ("asymmetric_dual_biased", "simple_dual_biased"),
    ("stwr", "twr"),
    ("stwr2", "stwr"),
    ("ewma2", "ewma"),
    ("ewma3", "ewma2"),
];

/// Returns how much worse `fit` is than `other`: in log units, or as a fraction of `other`'s RSS.
fn compute_fit_score_deficit(fit: &Value, other: &Value) -> f64 {
    if fit.get("log_lik").is_some() {
        return get_number(&other["log_lik"]) - get_number(&fit["log_lik"]);
    }
    get_number(&fit["rss"]) / get_number(&other["rss"]) - 1.0
}

/// Compares every fit's `score_key`, and the statistics derived from it, with SciPy's.
fn assert_scores(comparison: &ActualAndExpected, score_key: &str, tolerance: Tolerance) {
    for expected in get_nonempty_array(&comparison.expected["fits"]) {
        let label = format!("{} {}", expected["subject"], expected["model"]);
        let actual = find_fit(&comparison.actual, &expected["subject"], &expected["model"]);
        tolerance.assert_field(&label, score_key, actual, expected);
        if compute_fit_score_deficit(actual, expected).abs() >= SAME_OPTIMUM_SCORE_TOLERANCE {
            continue;
        }
        for key in ["aic", "bic", "r_squared"] {
            if expected.get(key).is_some() {
                FIT_STATISTIC_TOLERANCE.assert_field(&label, key, actual, expected);
            }
        }
    }
}

/// Asserts that no model in `output` fits a subject worse than a special case of it does.
fn assert_nested_models_fit_no_better(output: &Value) {
    for fit in get_nonempty_array(&output["fits"]) {
        for (model, nested_model) in NESTED_MODELS {
            if fit["model"] != model {
                continue;
            }
            let subject = &fit["subject"];
            let shortfall =
                compute_fit_score_deficit(fit, find_fit(output, subject, &nested_model.into()));
            assert!(
                shortfall <= NESTED_MODEL_SCORE_TOLERANCE,
                "{model} fits subject {subject} worse than {nested_model}, by {shortfall}"
            );
        }
    }
}

#[test]
fn rl_agrees_with_scipy_and_r() {
    let comparison = run_fixture_fit("rl");
    assert_scores(&comparison, "log_lik", LOG_LIKELIHOOD_TOLERANCE);
    assert_nested_models_fit_no_better(&comparison.actual);
    let cohort = &comparison.actual["cohort"];
    assert_eq!(cohort["model"], comparison.expected["best_model"]);
    assert_wilcoxon_tests(&cohort["tests"], &comparison.expected["tests"]);
}

#[test]
fn averaging_agrees_with_scipy() {
    let comparison = run_fixture_fit("averaging");
    assert_scores(&comparison, "rss", RSS_TOLERANCE);
    assert_nested_models_fit_no_better(&comparison.actual);
}

#[test]
fn matching_agrees_with_numpy() {
    let ActualAndExpected { actual, expected } = run_fixture_fit("matching");
    for (actual_fit, expected_fit) in zip_elements(&actual["fits"], &expected["fits"]) {
        assert_eq!(actual_fit["subject"], expected_fit["subject"]);
        for name in ["sensitivity", "log_bias"] {
            let estimate = find_element(&actual_fit["estimates"], "name", name);
            MATCHING_LINE_TOLERANCE.assert_numbers(
                &format!("{}: {name}", expected_fit["subject"]),
                get_number(&estimate["value"]),
                get_number(&expected_fit[name]),
            );
        }
    }
}
