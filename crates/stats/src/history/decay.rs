//! Fits each decay curve to a cohort's lag weights, as a nonlinear mixed model.
//!
//! A and γ differ by subject, and A, k and γ differ by group. As in nlme, linear mixed models of
//! the curve's tangent are fitted until the estimates converge (Lindstrom and Bates, 1990).

use super::{DecayCurve, StandardErrorMethod};
use crate::NotFitted;
use crate::mixed::PredictorVariable::Group;
use crate::mixed::design::{CoefficientName, Column, Design, Levels};
use crate::mixed::summary::{CandidateModel, compare_models, compute_degrees_of_freedom};
use crate::mixed::{Cluster, Family, MixedFit, MixedModel, Solution};
use itertools::{Itertools, izip};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use serde::Serialize;
use std::iter::zip;
use strum::VariantArray;

const MIN_LAGS: usize = 4;
const MAX_GROUPS: usize = 12;
const MAX_ITERATIONS: usize = 60;
/// A fit has converged if an iteration moves no estimate by this many standard errors.
const CONVERGENCE_TOLERANCE: f64 = 1e-3;
/// The most that an iteration may move k, as a fraction of 1 + |k|.
const MAX_RELATIVE_DECAY_RATE_STEP: f64 = 0.2;
const PARAMETER_NAMES: [&str; 3] = ["A", "k", "gamma"];

/// A subject's weight for each lag, from 1.
#[derive(Clone, Debug, Serialize)]
pub struct SubjectLagWeights {
    /// The subject's name.
    pub subject: String,
    /// The subject's group.
    pub group: Option<String>,
    /// The weights in log odds per unit of reward, starting at lag 1.
    pub weights: Vec<f64>,
}

/// The decay curves fitted to a cohort's weights.
#[derive(Debug, Serialize)]
pub struct DecayFits {
    /// The comparison of the curves, in the order of `curves`.
    pub candidates: Vec<CandidateModel>,
    /// The curves that could be fitted.
    pub curves: Vec<DecayCurveFit>,
    /// Whether the standard errors are the model's own rather than the jackknife's.
    #[serde(rename = "as_published")]
    pub is_as_published: bool,
}

/// One decay curve fitted to a cohort.
#[derive(Debug, Serialize)]
pub struct DecayCurveFit {
    /// The form of the curve.
    pub curve: DecayCurve,
    /// The estimates and fit statistics.
    #[serde(flatten)]
    pub fit: MixedFit,
    /// Each subject's A, k and γ, in the order of the weights.
    pub subject_parameters: Vec<[f64; 3]>,
}

impl DecayFits {
    /// Returns the best curve by AIC, or `None` if no curve was fitted.
    pub fn find_best_curve(&self) -> Option<&DecayCurveFit> {
        let index = self
            .candidates
            .iter()
            .position(|candidate| candidate.is_best)?;
        self.curves.get(index)
    }

    /// Returns whether the curves have group effects.
    pub fn has_group_effects(&self) -> bool {
        self.curves
            .iter()
            .any(|fitted| fitted.fit.fixed_effects.len() > fitted.curve.count_parameters())
    }
}

/// Fits every curve to `subjects`, and adds a message to `omissions` for each curve or group effect
/// that is omitted. Fails if there are too few lags or subjects.
pub(super) fn fit_decay_curves(
    subjects: &[SubjectLagWeights],
    method: StandardErrorMethod,
    omissions: &mut Vec<String>,
) -> Result<DecayFits, NotFitted> {
    let lag_count = subjects.first().map_or(0, |subject| subject.weights.len());
    if lag_count < MIN_LAGS {
        return Err(NotFitted::from_insufficient_count(
            "lags", lag_count, MIN_LAGS,
        ));
    }
    let cohort = Cohort::new(subjects, omissions);
    let df = compute_degrees_of_freedom(subjects.len(), cohort.design_columns.len())?;
    let mut curves = Vec::new();
    let mut solutions = Vec::new();
    for &curve in DecayCurve::VARIANTS {
        match cohort.fit_curve(curve, method, df) {
            Some((fit, solution)) => {
                curves.push(fit);
                solutions.push(solution);
            }
            None => omissions.push(format!("{curve}: it cannot be fitted")),
        }
    }
    let named_solutions =
        zip(&curves, &solutions).map(|(fit, solution)| (fit.curve.to_string(), solution));
    Ok(DecayFits {
        candidates: compare_models(&named_solutions.collect_vec()),
        curves,
        is_as_published: method == StandardErrorMethod::ModelBased,
    })
}

/// The lag weights of several subjects, and the design between those subjects.
#[derive(Clone)]
struct Cohort {
    lag_weights: Vec<DVector<f64>>,
    /// The intercept and any group effects.
    design_columns: Vec<Column>,
    /// Each subject's values of `columns`.
    design_rows: Vec<DVector<f64>>,
}

impl Cohort {
    /// Returns the cohort of `subjects`. If it can have no group effects, `omissions` says so.
    fn new(subjects: &[SubjectLagWeights], omissions: &mut Vec<String>) -> Self {
        let levels = Levels::new(
            Group,
            subjects
                .iter()
                .filter_map(|subject| subject.group.as_deref()),
        );
        let mut design = Design::default();
        if (2..=MAX_GROUPS).contains(&levels.names.len())
            && subjects.iter().all(|subject| subject.group.is_some())
        {
            design.variables.insert(Group, levels.clone());
        } else {
            omissions.push(format!(
                "group, from the decay curves: it needs every subject to be in one of 2 to {MAX_GROUPS} groups"
            ));
        }
        let columns = design.build_columns(&design.expand_terms(&[&[Group]]));
        let mut design_rows = Vec::new();
        for subject in subjects {
            let level = levels
                .names
                .iter()
                .position(|name| Some(name) == subject.group.as_ref());
            design_rows.push(match level {
                Some(level) => design.encode_cell(&columns, &[(Group, level)]),
                None => design.encode_cell(&columns, &[]),
            });
        }
        Self {
            lag_weights: subjects
                .iter()
                .map(|subject| subject.weights.clone().into())
                .collect(),
            design_columns: columns,
            design_rows,
        }
    }

    /// Returns the linear mixed model that is tangent to `curve` at each subject's `parameters`.
    fn linearise(&self, curve: DecayCurve, parameters: &[[f64; 3]]) -> MixedModel {
        let mut clusters = Vec::with_capacity(parameters.len());
        for (weights, design_row, &[a, k, _]) in
            izip!(&self.lag_weights, &self.design_rows, parameters)
        {
            let jacobian =
                DMatrix::from_fn(weights.len(), curve.count_parameters(), |row, parameter| {
                    let retention = curve.compute_retention(k, row + 1);
                    [retention.fraction, a * retention.decay_rate_derivative, 1.0][parameter]
                });
            clusters.push(Cluster {
                fixed_design: jacobian.kronecker(&design_row.transpose()),
                random_design: Some(curve.build_linear_design(k, weights.len())),
                mean_responses: weights + jacobian.column(1) * k,
                observation_counts: DVector::repeat(weights.len(), 1.0),
            });
        }
        MixedModel {
            family: Family::Gaussian,
            clusters,
            has_correlated_effects: true,
        }
    }

    /// Iterates from each subject's `parameters`, which are updated. Returns the last linear model
    /// that could be fitted with its solution, or `None` if the first could not.
    fn refit_linearised_until_converged(
        &self,
        curve: DecayCurve,
        parameters: &mut [[f64; 3]],
    ) -> Option<(MixedModel, Solution)> {
        let mut latest: Option<(MixedModel, Solution)> = None;
        let mut has_converged = false;
        for iteration in 0..MAX_ITERATIONS {
            let model = self.linearise(curve, parameters);
            let previous = latest.as_ref().map(|(_, solution)| solution);
            let Ok(solution) = model.fit(previous) else {
                break;
            };
            if let Some(previous) = previous {
                let change = &solution.coefficients - &previous.coefficients;
                let standard_errors = solution.coefficient_covariance.diagonal().map(f64::sqrt);
                has_converged =
                    change.component_div(&standard_errors).amax() < CONVERGENCE_TOLERANCE;
            }
            // A rate that is slow to converge is oscillating, so its steps are halved.
            let rate_step_fraction = if iteration < MAX_ITERATIONS / 4 {
                1.0
            } else {
                0.5
            };
            self.update_parameters(parameters, &solution, rate_step_fraction);
            latest = Some((model, solution));
            if has_converged {
                break;
            }
        }
        let (model, mut solution) = latest?;
        solution.has_converged &= has_converged;
        Some((model, solution))
    }

    /// Sets each subject's A and γ from `solution`, and moves its k by `rate_step_fraction` of the way.
    fn update_parameters(
        &self,
        parameters: &mut [[f64; 3]],
        solution: &Solution,
        rate_step_fraction: f64,
    ) {
        let width = self.design_columns.len();
        let coefficients = &solution.coefficients;
        for ([a, k, gamma], design_row, effects) in
            izip!(parameters, &self.design_rows, &solution.subject_effects)
        {
            *a = design_row.dot(&coefficients.rows(0, width)) + effects[0];
            let target_k = design_row.dot(&coefficients.rows(width, width));
            let max_step = MAX_RELATIVE_DECAY_RATE_STEP * (1.0 + k.abs());
            *k += (rate_step_fraction * (target_k - *k)).clamp(-max_step, max_step);
            *gamma = match effects.get(1) {
                Some(effect) => design_row.dot(&coefficients.rows(2 * width, width)) + effect,
                None => 0.0,
            };
        }
    }

    /// Returns the jackknife covariance of the coefficients, omitting each subject in turn (Efron
    /// and Tibshirani, 1993, chapter 11). Returns `None` if one of the refits fails.
    ///
    /// The model's own covariance takes k to be the same within a group, and is far too small
    /// where it is not.
    fn compute_jackknife_covariance(
        &self,
        curve: DecayCurve,
        parameters: &[[f64; 3]],
    ) -> Option<DMatrix<f64>> {
        let replicates = (0..parameters.len()).into_par_iter().map(|omitted| {
            let mut cohort = self.clone();
            cohort.lag_weights.remove(omitted);
            cohort.design_rows.remove(omitted);
            let mut parameters = parameters.to_vec();
            parameters.remove(omitted);
            let (_, solution) = cohort.refit_linearised_until_converged(curve, &mut parameters)?;
            Some(solution.coefficients)
        });
        let replicates = DMatrix::from_columns(&replicates.collect::<Option<Vec<_>>>()?);
        let n = replicates.ncols() as f64;
        let mean = replicates.column_mean();
        Some(
            (&replicates * replicates.transpose() - &mean * mean.transpose() * n) * ((n - 1.0) / n),
        )
    }

    /// Fits `curve`, with tests on `df` degrees of freedom. Returns `None` if it cannot be fitted.
    fn fit_curve(
        &self,
        curve: DecayCurve,
        method: StandardErrorMethod,
        df: usize,
    ) -> Option<(DecayCurveFit, Solution)> {
        let subject_count = self.lag_weights.len();
        let mean_weights = self.lag_weights.iter().sum::<DVector<f64>>() / subject_count as f64;
        let mut subject_parameters =
            vec![curve.estimate_initial_parameters(&mean_weights)?; subject_count];
        let (model, mut solution) =
            self.refit_linearised_until_converged(curve, &mut subject_parameters)?;
        match method {
            StandardErrorMethod::ModelBased => {
                // This is nlme's correction to standard errors from maximum likelihood.
                let n = (subject_count * mean_weights.len()) as f64;
                solution.coefficient_covariance *= n / (n - solution.coefficients.len() as f64);
            }
            StandardErrorMethod::Jackknife => {
                solution.coefficient_covariance =
                    self.compute_jackknife_covariance(curve, &subject_parameters)?;
            }
        }
        let random_labels = vec!["A".into(), "gamma".into()];
        let fit = MixedFit::new(
            &model,
            &solution,
            df,
            self.name_coefficients(curve),
            random_labels,
        );
        Some((
            DecayCurveFit {
                curve,
                fit,
                subject_parameters,
            },
            solution,
        ))
    }

    /// Returns the names of the coefficients of `curve`, as nlme gives them.
    fn name_coefficients(&self, curve: DecayCurve) -> Vec<CoefficientName> {
        let mut names = Vec::new();
        for parameter in &PARAMETER_NAMES[..curve.count_parameters()] {
            for column in &self.design_columns {
                let mut name = CoefficientName {
                    r_name: parameter.to_string(),
                    label: parameter.to_string(),
                };
                if self.design_columns.len() > 1 {
                    name.r_name = format!("{parameter}.{}", column.name.r_name);
                }
                if !column.term.is_empty() {
                    name.label = format!("{parameter}: {}", column.name.label);
                }
                names.push(name);
            }
        }
        names
    }
}
