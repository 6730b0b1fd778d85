//! The results that every mixed model reports, and the comparison of models by AIC.

use super::design::CoefficientName;
use super::{MixedModel, Solution};
use crate::classical::WaldTest;
use crate::{NotFitted, compute_akaike_weights};
use serde::Serialize;
use std::iter::zip;

/// The estimates and fit statistics of a mixed model.
#[derive(Clone, Debug, Serialize)]
pub struct MixedFit {
    /// The number of observations.
    #[serde(rename = "observations")]
    pub observation_count: usize,
    /// The number of subjects.
    #[serde(rename = "subjects")]
    pub subject_count: usize,
    /// The maximised log likelihood.
    pub log_lik: f64,
    /// Akaike's information criterion.
    pub aic: f64,
    /// Whether the search reached a maximum.
    pub converged: bool,
    /// Whether the random effects' covariance matrix is singular.
    pub singular: bool,
    /// The fixed effects.
    #[serde(rename = "fixed")]
    pub fixed_effects: Vec<Coefficient>,
    /// The standard deviations of the random effects.
    #[serde(rename = "random")]
    pub random_effects: Vec<RandomEffect>,
}

/// A fixed effect of a mixed model.
#[derive(Clone, Debug, Serialize)]
pub struct Coefficient {
    /// The coefficient's name in R.
    pub term: String,
    /// The coefficient's name for display.
    pub label: String,
    /// The estimate and its t test.
    #[serde(flatten)]
    pub wald: WaldTest,
}

/// The variation of one random effect.
#[derive(Clone, Debug, Serialize)]
pub struct RandomEffect {
    /// The effect's name for display.
    pub label: String,
    /// The standard deviation between subjects.
    pub sd: f64,
}

/// Returns the degrees of freedom of every test, which is `subject_count` − `group_count`. Fails
/// unless that is positive.
///
/// Thousands of trials say no more about how subjects differ than the subjects do, and the normal
/// distribution would give too many false positives.
pub(crate) fn compute_degrees_of_freedom(
    subject_count: usize,
    group_count: usize,
) -> Result<usize, NotFitted> {
    let group_count = group_count.max(1);
    if subject_count <= group_count {
        return Err(NotFitted::from_insufficient_count(
            "subjects with data",
            subject_count,
            group_count + 1,
        ));
    }
    Ok(subject_count - group_count)
}

impl MixedFit {
    /// Summarises `solution`, with a t test on `df` degrees of freedom for each coefficient.
    pub(crate) fn new(
        model: &MixedModel,
        solution: &Solution,
        df: usize,
        fixed_names: Vec<CoefficientName>,
        random_labels: Vec<String>,
    ) -> Self {
        let mut fixed_effects = Vec::new();
        for (index, name) in fixed_names.into_iter().enumerate() {
            let se = solution.coefficient_covariance[(index, index)].sqrt();
            if let Some(wald) = WaldTest::new(solution.coefficients[index], se, df) {
                fixed_effects.push(Coefficient {
                    term: name.r_name,
                    label: name.label,
                    wald,
                });
            }
        }
        Self {
            observation_count: model
                .clusters
                .iter()
                .map(|cluster| cluster.observation_counts.sum() as usize)
                .sum(),
            subject_count: model.clusters.len(),
            log_lik: solution.log_lik,
            aic: solution.compute_aic(),
            converged: solution.has_converged,
            singular: solution.is_singular,
            fixed_effects,
            random_effects: zip(random_labels, &solution.effect_sds)
                .map(|(label, &sd)| RandomEffect { label, sd })
                .collect(),
        }
    }
}

/// One of several models of the same data.
#[derive(Clone, Debug, Serialize)]
pub struct CandidateModel {
    /// The model's name.
    pub model: String,
    /// The number of estimated parameters.
    #[serde(rename = "parameters")]
    pub parameter_count: usize,
    /// The maximised log likelihood.
    pub log_lik: f64,
    /// Akaike's information criterion.
    pub aic: f64,
    /// The model's share of the evidence among the candidates.
    pub akaike_weight: f64,
    /// Whether the model has the lowest AIC of those that converged.
    #[serde(rename = "best")]
    pub is_best: bool,
    /// Whether the search reached a maximum.
    pub converged: bool,
    /// Whether the random effects' covariance matrix is singular.
    pub singular: bool,
}

/// Compares the named `solutions` by AIC. One that has not converged has no weight, unless none has.
pub(crate) fn compare_models(solutions: &[(String, &Solution)]) -> Vec<CandidateModel> {
    let has_any_converged = solutions.iter().any(|(_, solution)| solution.has_converged);
    let mut aics = Vec::new();
    for (_, solution) in solutions {
        let is_eligible = solution.has_converged || !has_any_converged;
        aics.push(if is_eligible {
            solution.compute_aic()
        } else {
            f64::INFINITY
        });
    }
    let min_aic = aics.iter().copied().fold(f64::INFINITY, f64::min);
    let weights = compute_akaike_weights(&aics);
    let mut candidates = Vec::new();
    for (index, (name, solution)) in solutions.iter().enumerate() {
        candidates.push(CandidateModel {
            model: name.clone(),
            parameter_count: solution.parameter_count,
            log_lik: solution.log_lik,
            aic: solution.compute_aic(),
            akaike_weight: weights[index],
            is_best: aics[index] == min_aic,
            converged: solution.has_converged,
            singular: solution.is_singular,
        });
    }
    candidates
}
