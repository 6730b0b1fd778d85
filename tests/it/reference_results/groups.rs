//! The group statistics, with the tolerances of `tests/checks/groups.py`.

use super::fixture::{
    ActualAndExpected, find_element, get_nonempty_array, get_number, run_fixture_fit, zip_elements,
};
use super::tolerance::Tolerance;
use serde_json::Value;

/// The script limits only a shortfall. Here an excess fails too.
const LOG_LIKELIHOOD_TOLERANCE: Tolerance = Tolerance::Absolute(0.05);
/// The largest difference in a coefficient, in units of R's standard error.
const COEFFICIENT_TOLERANCE_IN_STANDARD_ERRORS: f64 = 0.1;
const STANDARD_ERROR_TOLERANCE: Tolerance = Tolerance::Relative(0.05);
/// Applies on the scale of the link function.
const MARGINAL_MEAN_TOLERANCE: Tolerance = Tolerance::Absolute(0.01);
const CONTRAST_T_TOLERANCE: Tolerance = Tolerance::Absolute(0.1);
const RANK_STATISTIC_TOLERANCE: Tolerance = Tolerance::Absolute(0.0);
/// Applies to p values, and to an ANOVA's F, degrees of freedom and effect size.
const CLOSED_FORM_TOLERANCE: Tolerance = Tolerance::Absolute(1e-8);

/// Compares two arrays of Wilcoxon tests, by index.
pub fn assert_wilcoxon_tests(actual_tests: &Value, expected_tests: &Value) {
    for (actual, expected) in zip_elements(actual_tests, expected_tests) {
        let label = format!("{} between {}", actual["parameter"], actual["between"]);
        RANK_STATISTIC_TOLERANCE.assert_field(&label, "statistic", actual, expected);
        CLOSED_FORM_TOLERANCE.assert_field(&label, "p", actual, expected);
    }
}

/// Compares a mixed model's log likelihood, coefficients and standard errors with R's.
fn assert_mixed_model(model: &str, actual: &Value, expected: &Value) {
    assert_eq!(actual["converged"], true, "{model} did not converge");
    LOG_LIKELIHOOD_TOLERANCE.assert_field(model, "log_lik", actual, expected);
    for (actual_row, expected_row) in zip_elements(&actual["fixed"], &expected["fixed"]) {
        assert_eq!(actual_row["term"], expected_row["term"], "{model}");
        let label = format!("{model} {}", expected_row["term"]);
        let coefficient = Tolerance::Absolute(
            COEFFICIENT_TOLERANCE_IN_STANDARD_ERRORS * get_number(&expected_row["se"]),
        );
        coefficient.assert_field(&label, "estimate", actual_row, expected_row);
        STANDARD_ERROR_TOLERANCE.assert_field(&label, "se", actual_row, expected_row);
    }
}

/// Compares a factorial model with lme4's, and its means and group contrasts with emmeans'.
///
/// emmeans orders its cells differently, so the means and contrasts are compared in sorted order.
fn assert_factorial_model(fixture_name: &str, apply_link: fn(f64) -> f64) {
    let ActualAndExpected { actual, expected } = run_fixture_fit(fixture_name);
    assert_eq!(actual["observations"], expected["observations"]);
    assert_mixed_model(fixture_name, &actual, &expected);

    let mut means = Vec::new();
    for row in get_nonempty_array(&actual["means"]) {
        means.push(apply_link(get_number(&row["mean"])));
    }
    means.sort_by(f64::total_cmp);
    MARGINAL_MEAN_TOLERANCE.assert_array("sorted means", &means, &expected["means"]);

    let mut t_values = Vec::new();
    for contrast in get_nonempty_array(&actual["contrasts"]) {
        if contrast["of"] == "group" {
            t_values.push(get_number(&contrast["t"]));
        }
    }
    t_values.sort_by(f64::total_cmp);
    CONTRAST_T_TOLERANCE.assert_array("sorted contrasts", &t_values, &expected["contrasts"]);
}

/// Compares the history model with lme4's, and its decay curves with nlme's.
fn assert_history_model(fixture_name: &str) {
    let ActualAndExpected { actual, expected } = run_fixture_fit(fixture_name);
    assert_eq!(actual["observations"], expected["observations"]);
    assert_mixed_model(fixture_name, &actual, &expected);
    for (curve, expected_curve) in expected["curves"].as_object().unwrap() {
        let actual_curve = find_element(&actual["decay"]["curves"], "curve", curve);
        assert_mixed_model(curve, actual_curve, expected_curve);
    }
}

fn compute_logit(probability: f64) -> f64 {
    (probability / (1.0 - probability)).ln()
}

#[test]
fn choice_agrees_with_lme4() {
    assert_factorial_model("choice", compute_logit);
}

#[test]
fn published_choice_agrees_with_lme4() {
    assert_factorial_model("choice_as_published", compute_logit);
}

#[test]
fn latency_agrees_with_lme4() {
    assert_factorial_model("latency", f64::ln);
}

#[test]
fn history_agrees_with_lme4_and_nlme() {
    assert_history_model("history");
}

#[test]
fn published_history_agrees_with_lme4_and_nlme() {
    assert_history_model("history_as_published");
}

#[test]
fn preference_agrees_with_r() {
    let ActualAndExpected { actual, expected } = run_fixture_fit("preference");
    for (test, p_pointer) in [
        ("paired", "/p"),
        ("anova", "/p"),
        ("regression", "/slope/p"),
    ] {
        let mut p_values = Vec::new();
        for row in get_nonempty_array(&actual[test]) {
            p_values.push(get_number(row.pointer(p_pointer).unwrap()));
        }
        CLOSED_FORM_TOLERANCE.assert_array(test, &p_values, &expected[test]);
    }
}

/// Compares each term of an ANOVA, and the adjusted p value of each contrast, with R's.
fn assert_anova(fixture_name: &str) {
    let ActualAndExpected { actual, expected } = run_fixture_fit(fixture_name);
    for (index, term) in get_nonempty_array(&expected["term"]).iter().enumerate() {
        let term = term.as_str().unwrap().replace(':', " × ");
        let row = find_element(&actual["terms"], "term", &term);
        for key in ["f", "p", "ges"] {
            CLOSED_FORM_TOLERANCE.assert_numbers(
                &format!("{term}: {key}"),
                get_number(&row[key]),
                get_number(&expected[key][index]),
            );
        }
        let df = [get_number(&row["df"][0]), get_number(&row["df"][1])];
        CLOSED_FORM_TOLERANCE.assert_array(&format!("{term}: df"), &df, &expected["df"][index]);
    }

    let mut holm_p_values = Vec::new();
    for contrast in get_nonempty_array(&actual["contrasts"]) {
        holm_p_values.push(get_number(&contrast["p_holm"]));
    }
    CLOSED_FORM_TOLERANCE.assert_array("p_holm", &holm_p_values, &expected["holm"]);
}

#[test]
fn anova_agrees_with_afex() {
    assert_anova("anova");
}

#[test]
fn anova_with_empty_cells_agrees_with_lm() {
    assert_anova("anova_three_empty_cells");
    assert_anova("anova_empty_cells");
}
