//! Dynamic averaging: six models of how past days' reinforcement sets today's preference.
//!
//! Each option's value is a weighted average of its past reinforcement rates: by the temporal
//! weighting rule (Devenport and Devenport, 1994), by its scaled form, by exponential decay, or by
//! a weighted sum of those. A choice rule converts the two values into a preference.

pub mod design;
mod model;
mod pool;
mod rate_history;
mod search;
mod subject;
#[cfg(test)]
mod tests;

use crate::{ConcurrentSession, Estimate, NotFitted, OptionPair, compute_akaike_weights};
use indexmap::IndexMap;
use itertools::{Itertools, izip};
use serde::Serialize;
use strum::VariantArray;
use subject::SubjectData;

pub use model::{AveragingModel, ChoiceRule};
pub use pool::{
    average_training_and_first_tests, compute_group_means, split_training_and_first_test,
};

/// The most rows of one subject.
pub const MAX_ROWS_PER_SUBJECT: usize = 2_000;

/// The settings of a fit. The default is all six models, on programmed rates, with strict matching.
#[derive(Clone, Debug, Default)]
pub struct AveragingOptions {
    /// The models to fit. An empty list means all six.
    pub models: Vec<AveragingModel>,
    /// The rule that converts values into a preference.
    pub rule: ChoiceRule,
    /// Whether the models learn from obtained rates instead of programmed ones.
    pub uses_obtained_rates: bool,
    /// The value at which the c of `stwr` is fixed, or `None` to estimate it.
    pub fixed_c: Option<f64>,
    /// The value at which the β of `ewma` is fixed, or `None` to estimate it.
    pub fixed_beta: Option<f64>,
}

/// One subject's fits, in the order of [`AveragingModel`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AveragingFits {
    /// The model with the lowest AIC, if any was scored.
    pub best: Option<AveragingModel>,
    /// The fit of each model that could be fitted.
    pub fits: Vec<AveragingFit>,
    /// The models that have too many parameters for the data.
    pub not_fitted: Vec<UnfittedModel>,
}

/// A model that the data cannot support.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct UnfittedModel {
    /// The model that was not fitted.
    pub model: AveragingModel,
    /// The reason that it was not fitted.
    #[serde(flatten)]
    pub error: NotFitted,
}

/// One model fitted to one subject.
/// A model without free parameters predicts from however few days. Its scores are then `None`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct AveragingFit {
    /// The model that was fitted.
    pub model: AveragingModel,
    /// The rule that converts values into a preference.
    pub rule: ChoiceRule,
    /// The number of rows scored.
    #[serde(rename = "sessions")]
    pub scored_session_count: usize,
    /// The residual sum of squares.
    pub rss: Option<f64>,
    /// The share of variance explained.
    pub r_squared: Option<f64>,
    /// Akaike's information criterion.
    pub aic: Option<f64>,
    /// The Bayesian information criterion.
    pub bic: Option<f64>,
    /// The model's share of the evidence among the models fitted.
    pub akaike_weight: Option<f64>,
    /// The ratio of the best model's Akaike weight to this model's.
    pub evidence_ratio: Option<f64>,
    /// The value of every parameter, fitted or fixed.
    pub params: IndexMap<&'static str, f64>,
    /// The fitted parameters, with intervals and flags.
    pub estimates: Vec<Estimate>,
    /// The prediction for each row, in order of day.
    #[serde(rename = "days")]
    pub predictions: Vec<DayPrediction>,
}

/// A model's prediction for one day.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct DayPrediction {
    /// The calendar day, as in [`ConcurrentSession::day_number`].
    pub day: i32,
    /// The first option's value.
    pub value_a: f64,
    /// The second option's value.
    pub value_b: f64,
    /// The predicted share of responses on A, or `None` before the first paid day.
    pub preference: Option<f64>,
    /// The share of responses on A, if there were any.
    pub observed: Option<f64>,
    /// Whether the day counts toward the fit.
    pub scored: bool,
    /// Whether the row has no rates, and so updates no value.
    #[serde(rename = "only_predicted")]
    pub is_prediction_only: bool,
}

impl AveragingOptions {
    /// Returns options for the three models that the paper compares.
    pub fn with_published_models() -> Self {
        Self {
            models: vec![
                AveragingModel::Twr,
                AveragingModel::Stwr,
                AveragingModel::Ewma,
            ],
            ..Self::default()
        }
    }

    fn is_selected(&self, model: AveragingModel) -> bool {
        self.models.is_empty() || self.models.contains(&model)
    }

    /// Returns whether `model` is selected, or is nested in a model that is.
    fn is_selected_or_nested(&self, model: AveragingModel) -> bool {
        self.is_selected(model)
            || AveragingModel::VARIANTS.iter().any(|&larger| {
                larger.get_nested_model() == Some(model) && self.is_selected_or_nested(larger)
            })
    }

    /// Returns the rates of `session` that the models learn from.
    fn select_rates(&self, session: &ConcurrentSession) -> Option<OptionPair> {
        if self.uses_obtained_rates {
            session.obtained_rates
        } else {
            session.programmed_rates
        }
    }

    /// Returns the value at which the c or β of `model` is fixed, if it is.
    fn get_fixed_decay(&self, model: AveragingModel) -> Option<f64> {
        match model {
            AveragingModel::Stwr => self.fixed_c,
            AveragingModel::Ewma => self.fixed_beta,
            _ => None,
        }
    }

    /// Fails if a fixed parameter is out of range, or if its model is not selected.
    pub fn validate(&self) -> Result<(), NotFitted> {
        for (model, name, low, high) in [
            (AveragingModel::Stwr, "c", 0.0, 10.0),
            (AveragingModel::Ewma, "beta", 1e-6, 1.0),
        ] {
            let reason = match self.get_fixed_decay(model) {
                Some(value) if !(low..=high).contains(&value) => {
                    format!("{name} must be from {low} to {high}, not {value}")
                }
                Some(_) if !self.is_selected(model) => {
                    format!("{name} is a parameter of {model}, which was not asked for")
                }
                _ => continue,
            };
            return Err(NotFitted::new(reason));
        }
        Ok(())
    }
}

/// Fits the models that `options` selects to one subject's `sessions`.
///
/// Fails if `options` or `sessions` are invalid, or if no model can be fitted. Unless a parameter is
/// fixed, it also fails if one model cannot be fitted and no other can be scored.
pub fn fit_averaging_models(
    sessions: &[ConcurrentSession],
    options: &AveragingOptions,
) -> Result<AveragingFits, NotFitted> {
    options.validate()?;
    let subject = SubjectData::new(sessions, options)?;
    let mut fits = Vec::new();
    let mut not_fitted = Vec::new();
    let mut optima = [None; AveragingModel::VARIANTS.len()];
    for &model in AveragingModel::VARIANTS {
        // Nested models are fitted even if not selected, so that no result depends on the selection.
        if !options.is_selected_or_nested(model) {
            continue;
        }
        let nested_optimum = model
            .get_nested_model()
            .and_then(|nested| optima[nested as usize]);
        let result = subject.fit_model(model, nested_optimum);
        if let Ok((_, optimum)) = &result {
            optima[model as usize] = Some(*optimum);
        }
        if !options.is_selected(model) {
            continue;
        }
        match result {
            Ok((fit, _)) => fits.push(fit),
            Err(error) => not_fitted.push(UnfittedModel { model, error }),
        }
    }
    let has_fixed_parameter = options.fixed_c.is_some() || options.fixed_beta.is_some();
    let has_useful_fit = fits
        .iter()
        .any(|fit| has_fixed_parameter || fit.rss.is_some());
    if !has_useful_fit && let Some(first) = not_fitted.first() {
        return Err(first.error.clone());
    }
    let best = set_akaike_weights_and_find_best(&mut fits);
    Ok(AveragingFits {
        best,
        fits,
        not_fitted,
    })
}

/// Sets the Akaike weight and evidence ratio of each of `fits` that has an AIC, and returns the
/// best model, or `None` if none has.
fn set_akaike_weights_and_find_best(fits: &mut [AveragingFit]) -> Option<AveragingModel> {
    let aics = fits.iter().filter_map(|fit| fit.aic).collect_vec();
    let best_index = aics.iter().position_min_by(|a, b| a.total_cmp(b))?;
    let mut scored_fits = fits
        .iter_mut()
        .filter(|fit| fit.aic.is_some())
        .collect_vec();
    for (fit, aic, weight) in izip!(&mut scored_fits, &aics, compute_akaike_weights(&aics)) {
        fit.akaike_weight = Some(weight);
        fit.evidence_ratio = Some(((aic - aics[best_index]) / 2.0).exp().min(f64::MAX));
    }
    Some(scored_fits[best_index].model)
}
