//! Q-learning fits and recovery studies as terminal text.

use crate::text::{format_decimals, format_estimate, format_starred_if_best, format_table};
use operant_stats::rl::QLearningFits;
use operant_stats::rl::recovery::RecoveryResults;

/// Formats one subject's fits as a table with a row for each model.
pub(super) fn format_fits(fits: &QLearningFits) -> String {
    let header = [
        "model (* best)",
        "log lik",
        "AIC",
        "BIC",
        "weight",
        "ω²",
        "estimate [95% interval]",
    ];
    let rows = fits.fits.iter().map(|fit| {
        vec![
            format_starred_if_best(fit.model, fit.model == fits.best),
            format_decimals(fit.log_lik, 2),
            format_decimals(fit.aic, 1),
            format_decimals(fit.bic, 1),
            format_decimals(fit.akaike_weight, 3),
            format_decimals(fit.omega_squared, 3),
            itertools::join(fit.estimates.iter().map(format_estimate), "\n"),
        ]
    });
    let choice_count = match fits.fits.first() {
        Some(fit) => fit.scored_choice_count,
        None => 0,
    };
    format!(
        "Q-learning, {choice_count} free choices\n{}",
        format_table(&header, rows)
    )
}

/// Formats `recovery` as a table of parameters and a confusion matrix.
pub fn format_recovery(recovery: &RecoveryResults) -> String {
    format!(
        "Recovery of {} animals, seed {}\n{}\n\nAnimals that each model fitted best, by AIC\n{}",
        recovery.count_animals(),
        recovery.seed,
        format_parameter_table(recovery),
        format_confusion_matrix(recovery)
    )
}

fn format_parameter_table(recovery: &RecoveryResults) -> String {
    let header = [
        "model",
        "parameter",
        "r",
        "bias",
        "median |error|",
        "coverage",
        "not identified",
    ];
    let rows = recovery.parameters.iter().map(|row| {
        vec![
            row.model.to_string(),
            row.parameter.into(),
            format_decimals(row.correlation, 3),
            format_decimals(row.bias, 3),
            format_decimals(row.median_absolute_error, 3),
            format_decimals(row.coverage, 3),
            format_decimals(row.not_identified_fraction, 3),
        ]
    });
    format_table(&header, rows)
}

fn format_confusion_matrix(recovery: &RecoveryResults) -> String {
    let header = ["true model", "1", "2", "3", "4", "5", "6", "not fitted"];
    let mut rows = Vec::new();
    for (row, model_number) in recovery.confusion.iter().zip(1..) {
        let mut cells = vec![format!("{model_number} {}", row.true_model)];
        cells.extend(row.selection_counts.iter().map(usize::to_string));
        cells.push(row.not_fitted_count.to_string());
        rows.push(cells);
    }
    format_table(&header, rows)
}
