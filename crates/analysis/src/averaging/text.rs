//! Dynamic averaging fits and design predictions as terminal text.

use crate::text::{
    format_decimals, format_estimate, format_starred_if_best, format_statistic, format_table,
};
use operant_stats::averaging::design::{DesignPrediction, DesignPredictions};
use operant_stats::averaging::{AveragingFits, DayPrediction, UnfittedModel};

/// The header of the rows that [`format_fit_rows`] returns.
pub(super) const FIT_HEADER: [&str; 7] = [
    "model (* best)",
    "RSS",
    "R²",
    "AIC",
    "BIC",
    "evidence ratio",
    "estimate [95% interval]",
];

/// Returns a row of the columns in [`FIT_HEADER`] for each model.
pub(super) fn format_fit_rows(fits: &AveragingFits) -> impl Iterator<Item = Vec<String>> {
    fits.fits.iter().map(|fit| {
        let mut parameter_lines = Vec::new();
        for (name, &value) in &fit.params {
            let line = match fit.estimates.iter().find(|estimate| estimate.name == *name) {
                Some(estimate) => format_estimate(estimate),
                None => format!("{name} {} fixed", format_statistic(value)),
            };
            parameter_lines.push(line);
        }
        let evidence_ratio = match fit.evidence_ratio {
            Some(ratio) => format_statistic(ratio),
            None => "-".into(),
        };
        vec![
            format_starred_if_best(fit.model, Some(fit.model) == fits.best),
            format_decimals(fit.rss, 4),
            format_decimals(fit.r_squared, 3),
            format_decimals(fit.aic, 1),
            format_decimals(fit.bic, 1),
            evidence_ratio,
            parameter_lines.join("\n"),
        ]
    })
}

/// Formats each model's predictions that satisfy `is_shown`, or returns `None` if none does.
pub(super) fn format_daily_predictions(
    fits: &AveragingFits,
    is_shown: impl Fn(&DayPrediction) -> bool,
) -> Option<String> {
    let mut rows = Vec::new();
    for fit in &fits.fits {
        for prediction in fit
            .predictions
            .iter()
            .filter(|prediction| is_shown(prediction))
        {
            rows.push(vec![
                fit.model.to_string(),
                prediction.day.to_string(),
                format_decimals(prediction.value_a, 2),
                format_decimals(prediction.value_b, 2),
                format_decimals(prediction.preference, 3),
                format_decimals(prediction.observed, 3),
            ]);
        }
    }
    if rows.is_empty() {
        return None;
    }
    let header = [
        "model",
        "day",
        "value A",
        "value B",
        "preference",
        "observed",
    ];
    Some(format_table(&header, rows))
}

/// Formats one subject's fits as a table, followed by the models that were not fitted.
pub(super) fn format_fits(fits: &AveragingFits) -> String {
    let mut text = String::new();
    if let Some(fit) = fits.fits.first() {
        text += &format!(
            "Dynamic averaging, {} sessions, {} rule\n",
            fit.scored_session_count, fit.rule
        );
    }
    text += &format_table(&FIT_HEADER, format_fit_rows(fits));
    for UnfittedModel { model, error } in &fits.not_fitted {
        text += &format!("\nNot fitted: {model}: {error}");
    }
    text
}

/// Formats `predictions` as a table, followed by the best design if its margin is positive.
pub fn format_designs(predictions: &DesignPredictions) -> String {
    let headings = list_design_headings(&predictions.best);
    let header: Vec<_> = headings.iter().map(String::as_str).collect();
    let [rate_a, rate_b] = predictions.rates;

    let mut text = predictions.model.to_string();
    for (name, value) in &predictions.params {
        text += &format!(", {name} = {value}");
    }
    text += &format!(
        ", {} rule; A pays {rate_a} and B {rate_b} an hour, then the reverse\n",
        predictions.rule
    );
    text += &format_table(&header, predictions.designs.iter().map(format_design_row));
    text += "\n\n";
    if predictions.best.margin > 0.0 {
        text += "Furthest across indifference both ways\n";
        text += &format_table(&header, [format_design_row(&predictions.best)]);
    } else {
        text += "In no design does preference cross indifference and come back.";
    }
    text
}

/// Returns the heading of each cell that [`format_design_row`] gives for `design`.
fn list_design_headings(design: &DesignPrediction) -> Vec<String> {
    let mut headings = vec![
        "phase 1\n(days)".into(),
        "phase 2\n(days)".into(),
        "reversal".into(),
        "preference\nreversed".into(),
    ];
    for test in &design.tests {
        headings.push(format!("preference\nat {} d", test.delay_days));
        headings.push(format!("recovery\nat {} d", test.delay_days));
    }
    headings.push("margin".into());
    headings
}

fn format_design_row(design: &DesignPrediction) -> Vec<String> {
    let mut cells = vec![
        design.phase_1_days.to_string(),
        design.phase_2_days.to_string(),
        format_decimals(design.preference_decrease, 3),
        format_decimals(design.reversed_preference, 3),
    ];
    for test in &design.tests {
        cells.push(format_decimals(test.preference, 3));
        cells.push(format_decimals(test.recovery, 3));
    }
    cells.push(format_decimals(design.margin, 3));
    cells
}
