//! Six Q-learning models of choice between two options, fitted by maximum likelihood.
//!
//! After a reward r, the chosen option's value Q moves by α (r − Q) (Sutton and Barto, 2018). The
//! log odds of option 1 are β (Q1 − Q0), less γ0 after a choice of option 0, or plus γ1 after a
//! choice of option 1. α is the learning rate, β is the inverse temperature, and γ is the stay
//! bias. A parameter vector is α0, α1, β, γ0 and γ1, in that order.

mod choices;
mod likelihood;
mod model;
pub mod recovery;
mod search;
mod task;
#[cfg(test)]
mod tests;

use crate::estimate::compute_estimates;
use crate::optimise::Vector;
use crate::{ChoiceTrial, Estimate, NotFitted, compute_akaike_weights, compute_variance_explained};
use choices::ChoiceTable;
use itertools::Itertools;
use search::SearchGrid;
use serde::Serialize;
use std::iter::zip;
use strum::VariantArray;

pub use model::{QLearningModel, QLearningParameters};
pub use task::{ChoiceTask, RewardDistribution, SimulationError, TaskSession};

/// The fewest scored free choices that are fitted.
pub(crate) const MIN_CHOICES: usize = 30;
/// The most trials of one subject.
pub(crate) const MAX_TRIALS: usize = 1_000_000;
/// The number of trials in ω²'s moving average.
pub const SMOOTHING_WINDOW_TRIALS: usize = 13;

/// One subject's fits, in the order of [`QLearningModel`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QLearningFits {
    /// The model with the lowest AIC.
    pub best: QLearningModel,
    /// The fit of each model.
    pub fits: Vec<QLearningFit>,
}

/// One model fitted to one subject.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct QLearningFit {
    /// The model that was fitted.
    pub model: QLearningModel,
    /// The number of free choices scored.
    #[serde(rename = "choices")]
    pub scored_choice_count: usize,
    /// The log likelihood at the best point.
    pub log_lik: f64,
    /// Akaike's information criterion.
    pub aic: f64,
    /// The Bayesian information criterion.
    pub bic: f64,
    /// The model's share of the evidence among the models fitted.
    pub akaike_weight: f64,
    /// The share of variance explained in the moving average of choices, or `None` if that is
    /// constant.
    pub omega_squared: Option<f64>,
    /// The estimates.
    pub params: QLearningParameters,
    /// The model's own parameters, with intervals and flags.
    pub estimates: Vec<Estimate>,
}
/// Fits all six models to one subject's `trials`, which are in chronological order.
///
/// Fails if there are too many trials or too few free choices, if a reward is out of range, if every
/// choice was of one option, or if no trial was rewarded.
pub fn fit_q_learning_models(trials: &[ChoiceTrial]) -> Result<QLearningFits, NotFitted> {
    validate_trials(trials)?;
    let choices = ChoiceTable::new(trials);
    let grid = SearchGrid::new(&choices);
    let scored_choice_count = choices.scored_trials.len();
    let mut optima: Vec<Vector<5>> = Vec::new();
    let mut fits = Vec::new();
    for &model in QLearningModel::VARIANTS {
        let mut nested_optima = Vec::new();
        for (&other, &position) in zip(QLearningModel::VARIANTS, &optima) {
            if model.equals_or_generalises(other)
                && model.count_parameters() == other.count_parameters() + 1
            {
                nested_optima.push(position);
            }
        }
        let optimum = grid.find_optimum(model, &nested_optima);
        let loss = optimum.best.loss;
        let parameter_count = model.count_parameters() as f64;
        let full_position = model.build_expansion_matrix() * optimum.best.position;
        optima.push(full_position);
        fits.push(QLearningFit {
            model,
            scored_choice_count,
            log_lik: -loss,
            aic: 2.0 * loss + 2.0 * parameter_count,
            bic: 2.0 * loss + parameter_count * (scored_choice_count as f64).ln(),
            akaike_weight: 0.0,
            omega_squared: compute_omega_squared(&choices, full_position.into()),
            params: full_position.into(),
            estimates: compute_estimates(
                model.get_parameter_names(),
                &optimum.axes,
                &optimum.best,
                &optimum.visited,
            ),
        });
    }
    let aics = fits.iter().map(|fit| fit.aic).collect_vec();
    for (fit, weight) in zip(&mut fits, compute_akaike_weights(&aics)) {
        fit.akaike_weight = weight;
    }
    Ok(QLearningFits {
        best: select_best_model(&aics),
        fits,
    })
}

fn validate_trials(trials: &[ChoiceTrial]) -> Result<(), NotFitted> {
    if trials.len() > MAX_TRIALS {
        return Err(NotFitted::new(format!(
            "{} trials are over the limit of {MAX_TRIALS}",
            trials.len()
        )));
    }
    let mut choice_count = 0;
    let mut option_1_count = 0;
    for trial in trials {
        trial.validate()?;
        if trial.is_free_and_scored() {
            choice_count += 1;
            option_1_count += usize::from(trial.chose_option_1);
        }
    }
    if choice_count < MIN_CHOICES {
        return Err(NotFitted::from_insufficient_count(
            "free choices",
            choice_count,
            MIN_CHOICES,
        ));
    }
    if option_1_count == 0 || option_1_count == choice_count {
        let option = usize::from(option_1_count > 0);
        return Err(NotFitted::new(format!(
            "one side only: all {choice_count} free choices were option {option}"
        )));
    }
    if trials
        .iter()
        .all(|trial| trial.reward.unwrap_or(0.0) == 0.0)
    {
        return Err(NotFitted::new(
            "no trial was rewarded, so there was nothing to learn",
        ));
    }
    Ok(())
}

/// Returns the first model with the lowest of `aics`, which are in the order of the variants.
fn select_best_model(aics: &[f64]) -> QLearningModel {
    let index = aics.iter().position_min_by(|a, b| a.total_cmp(b));
    QLearningModel::VARIANTS[index.unwrap_or(0)]
}

/// Returns the probability of option 1 on each scored free trial, given the preceding `trials`.
pub fn predict_choice_probabilities(
    trials: &[ChoiceTrial],
    params: QLearningParameters,
) -> Vec<f64> {
    ChoiceTable::new(trials).predict_probabilities(params)
}

/// Returns the variance in the moving average of the choices that is explained by that of the
/// model's probabilities, or `None` if the former is constant.
fn compute_omega_squared(choices: &ChoiceTable, params: QLearningParameters) -> Option<f64> {
    let observed = choices
        .scored_trials
        .iter()
        .map(|trial| (1.0 - choices.choice_signs[trial.slot]) / 2.0)
        .collect_vec();
    let residuals = zip(&observed, choices.predict_probabilities(params))
        .map(|(choice, probability)| choice - probability)
        .collect_vec();
    let rss = compute_moving_average(&residuals)
        .iter()
        .map(|residual| residual * residual)
        .sum();
    compute_variance_explained(rss, &compute_moving_average(&observed))
}

fn compute_moving_average(series: &[f64]) -> Vec<f64> {
    let windows = series.array_windows::<SMOOTHING_WINDOW_TRIALS>();
    windows
        .map(|window| window.iter().sum::<f64>() / SMOOTHING_WINDOW_TRIALS as f64)
        .collect()
}

/// The one model for a cohort.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct CohortModelSelection {
    /// The model with the lowest mean AIC.
    #[serde(rename = "model")]
    pub best_model: QLearningModel,
    /// The number of subjects fitted.
    #[serde(rename = "subjects")]
    pub subject_count: usize,
    /// The score of each model.
    #[serde(rename = "models")]
    pub scores: Vec<CohortScore>,
}

/// One model's score over all subjects.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct CohortScore {
    /// The model that was scored.
    pub model: QLearningModel,
    /// The mean of the subjects' AICs.
    pub mean_aic: f64,
    /// The number of subjects that this model fits best.
    #[serde(rename = "best_for")]
    pub best_fit_subject_count: usize,
}

/// Chooses a cohort's model by mean AIC. Returns `None` if there are no subjects.
pub fn select_cohort_model(subjects: &[&QLearningFits]) -> Option<CohortModelSelection> {
    if subjects.is_empty() {
        return None;
    }
    let mut scores = Vec::new();
    for &model in QLearningModel::VARIANTS {
        let total_aic: f64 = subjects
            .iter()
            .map(|subject| subject.fits[model as usize].aic)
            .sum();
        scores.push(CohortScore {
            model,
            mean_aic: total_aic / subjects.len() as f64,
            best_fit_subject_count: subjects
                .iter()
                .filter(|subject| subject.best == model)
                .count(),
        });
    }
    let mean_aics = scores.iter().map(|score| score.mean_aic).collect_vec();
    Some(CohortModelSelection {
        best_model: select_best_model(&mean_aics),
        subject_count: subjects.len(),
        scores,
    })
}
