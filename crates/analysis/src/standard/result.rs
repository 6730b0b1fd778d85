//! The models fitted to one sample, as data and as text.

use crate::text::{
    format_decimals, format_estimate, format_starred_if_best, format_statistic, format_table,
};
use operant_plot::Plot;
use operant_stats::EstimateFlag;
use operant_stats::standard::{StandardFit, StandardFits};

/// The models fitted to one sample, with their plots.
#[derive(Clone, Debug, Default)]
pub(super) struct FitSet {
    pub fits: Vec<StandardFit>,
    /// A message for each model or parameter that could not be fitted.
    pub not_fitted: Vec<String>,
    pub plots: Vec<Plot>,
}

impl FitSet {
    /// Combines the numerical results in `fits` with their `plots`.
    pub(super) fn new(fits: StandardFits, plots: Vec<Plot>) -> Self {
        Self {
            fits: fits.fits,
            not_fitted: fits.not_fitted,
            plots,
        }
    }

    /// Creates a set of one fit and its plot.
    pub(super) fn from_fit(fit: StandardFit, plot: Plot) -> Self {
        Self {
            fits: vec![fit],
            not_fitted: Vec::new(),
            plots: vec![plot],
        }
    }

    /// Returns the name and AIC of each model that has a comparable AIC.
    pub(super) fn list_compared_models(&self) -> Vec<(&str, f64)> {
        let mut models = Vec::new();
        for fit in &self.fits {
            if let Some(aic) = fit.aic {
                models.push((fit.model.as_str(), aic));
            }
        }
        models
    }

    /// Returns the name of the model with the lowest AIC, if at least two are compared.
    pub(super) fn find_best_model(&self) -> Option<&str> {
        let models = self.list_compared_models();
        if models.len() < 2 {
            return None;
        }
        let (model, _) = models.into_iter().min_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(model)
    }

    /// Formats the fits as a table, followed by what was not fitted.
    pub(super) fn format_table(&self) -> String {
        let best_model = self.find_best_model();
        let mut rows = Vec::new();
        for fit in &self.fits {
            let mut lines: Vec<_> = fit.estimates.iter().map(format_estimate).collect();
            lines.extend(format_values_without_intervals(fit));
            rows.push(vec![
                format_starred_if_best(&fit.model, best_model == Some(fit.model.as_str())),
                fit.sample_size.to_string(),
                format_decimals(fit.aic, 1),
                lines.join("\n"),
            ]);
        }
        let mut text = format_table(&["model", "n", "AIC", "estimate [95% interval]"], rows);
        for reason in &self.not_fitted {
            text += &format!("\nNot fitted: {reason}");
        }
        text
    }
}

/// Formats each finite value of `fit` that has no interval, with its name and any flag.
pub(super) fn format_values_without_intervals(fit: &StandardFit) -> Vec<String> {
    let mut lines = Vec::new();
    for (&name, &value) in &fit.params {
        let has_interval = fit.estimates.iter().any(|estimate| estimate.name == name);
        if has_interval || !value.is_finite() {
            continue;
        }
        let number = if value.fract() == 0.0 && value.abs() < 1e9 {
            value.to_string()
        } else {
            format_statistic(value)
        };
        lines.push(match fit.get_flag(name) {
            None => format!("{name} {number}"),
            Some(EstimateFlag::OnBound) => format!("{name} {number} on a bound"),
            Some(EstimateFlag::NotIdentified) => format!("{name} {number} not identified"),
        });
    }
    lines
}
