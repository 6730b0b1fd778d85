//! Mixed models with one grouping factor, fitted by lme4's Laplace criterion (Bates, Mächler, Bolker
//! and Walker, 2015).
//!
//! A subject's linear predictor is Xβ + ZΛu. X and Z are its fixed and random design matrices, β
//! is the coefficients, u is its spherical random effects, and Λ is the Cholesky factor of the
//! random effects' covariance, relative to any residual variance.
//!
//! With one factor the likelihood is a sum over subjects and has an exact gradient, so a fit takes
//! a few dozen evaluations where a general package takes thousands.

pub(crate) mod design;
mod family;
mod laplace;
mod mode;
mod newton;
pub(crate) mod rank;
pub(crate) mod summary;

use crate::NotFitted;
use laplace::Criterion;
use nalgebra::{DMatrix, DVector};

pub use design::PredictorVariable;
pub(crate) use family::Family;
pub use summary::{CandidateModel, Coefficient, MixedFit, RandomEffect};

/// A fit is singular if, in some direction, subjects differ by under this fraction of their
/// sampling variance.
const SINGULAR_VARIANCE_RATIO: f64 = 1e-4;
/// A larger standard error than this, in log odds, means that an estimate diverges to infinity.
const DIVERGENCE_STANDARD_ERROR_THRESHOLD: f64 = 100.0;

/// One subject's data. Each row stands for all the observations that have its predictors.
#[derive(Clone, Debug)]
pub(crate) struct Cluster {
    /// The matrix X.
    pub fixed_design: DMatrix<f64>,
    /// The matrix Z, or `None` if it equals X.
    pub random_design: Option<DMatrix<f64>>,
    pub mean_responses: DVector<f64>,
    pub observation_counts: DVector<f64>,
}

impl Cluster {
    fn get_random_design(&self) -> &DMatrix<f64> {
        self.random_design.as_ref().unwrap_or(&self.fixed_design)
    }
}

/// A mixed model with its data, which must have at least one cluster.
pub(crate) struct MixedModel {
    pub family: Family,
    pub clusters: Vec<Cluster>,
    pub has_correlated_effects: bool,
}

/// The maximum-likelihood solution of a [`MixedModel`].
#[derive(Clone, Debug)]
pub(crate) struct Solution {
    pub log_lik: f64,
    /// The number of coefficients, variances and covariances, plus one for any dispersion.
    pub parameter_count: usize,
    /// The vector β.
    pub coefficients: DVector<f64>,
    /// The sampling covariance of β.
    pub coefficient_covariance: DMatrix<f64>,
    /// Each subject's random effects, Λu.
    pub subject_effects: Vec<DVector<f64>>,
    /// The standard deviation of each random effect.
    pub effect_sds: Vec<f64>,
    pub is_singular: bool,
    pub has_converged: bool,
    /// The matrix Λ.
    cholesky_factor: DMatrix<f64>,
}

impl Solution {
    pub(crate) fn compute_aic(&self) -> f64 {
        2.0 * (self.parameter_count as f64 - self.log_lik)
    }
}

impl MixedModel {
    /// Fits the model, starting from the Λ of `warm_start`, which must have the same random effects.
    ///
    /// Fails if the likelihood or its curvature cannot be computed.
    pub(crate) fn fit(&self, warm_start: Option<&Solution>) -> Result<Solution, NotFitted> {
        let criterion = Criterion::new(self);
        let start = criterion.choose_start(warm_start.map(|solution| &solution.cholesky_factor));
        let Some(newton::Minimum {
            best,
            has_converged,
        }) = newton::minimise(&criterion, start)
        else {
            return Err(create_no_maximum_error());
        };
        let covariance = criterion
            .compute_fixed_effect_covariance(&best)
            .ok_or_else(create_no_maximum_error)?;
        let (coefficients, factor) = criterion.unpack_parameters(&best.position);
        let is_binomial = matches!(self.family, Family::Binomial);
        let has_diverged = is_binomial
            && covariance.diagonal().max()
                > DIVERGENCE_STANDARD_ERROR_THRESHOLD * DIVERGENCE_STANDARD_ERROR_THRESHOLD;
        Ok(Solution {
            log_lik: -best.loss,
            parameter_count: best.position.len() + usize::from(!is_binomial),
            coefficients,
            coefficient_covariance: covariance,
            subject_effects: best
                .modes
                .iter()
                .map(|mode| &factor * &mode.spherical_effects)
                .collect(),
            effect_sds: factor
                .row_iter()
                .map(|row| row.norm() / best.residual_precision.sqrt())
                .collect(),
            is_singular: best.compute_min_variance_ratio(&factor) < SINGULAR_VARIANCE_RATIO,
            has_converged: has_converged && !has_diverged,
            cholesky_factor: factor,
        })
    }
}

fn create_no_maximum_error() -> NotFitted {
    NotFitted::new("the likelihood has no maximum that can be computed")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn build_intercept_cluster(responses: &[f64]) -> Cluster {
        Cluster {
            fixed_design: DMatrix::repeat(responses.len(), 1, 1.0),
            random_design: None,
            mean_responses: DVector::from_column_slice(responses),
            observation_counts: DVector::repeat(responses.len(), 1.0),
        }
    }

    fn fit_random_intercepts(subjects: [[f64; 2]; 3]) -> Solution {
        let model = MixedModel {
            family: Family::Gaussian,
            clusters: subjects
                .iter()
                .map(|responses| build_intercept_cluster(responses))
                .collect(),
            has_correlated_effects: true,
        };
        model.fit(None).unwrap()
    }

    /// The residual variance is 2, and the subjects' means have a maximum-likelihood variance of 6,
    /// of which 2 / 2 is sampling variance.
    #[test]
    fn balanced_random_intercepts_match_the_closed_form() {
        let solution = fit_random_intercepts([[1.0, 3.0], [4.0, 6.0], [7.0, 9.0]]);
        assert!(solution.has_converged && !solution.is_singular);
        let log_lik = -3.0 * (1.0 + std::f64::consts::TAU.ln()) - 1.5 * 24f64.ln();
        for (actual, expected) in [
            (solution.coefficients[0], 5.0),
            (solution.coefficient_covariance[(0, 0)], 2.0),
            (solution.effect_sds[0], 5f64.sqrt()),
            (solution.log_lik, log_lik),
        ] {
            assert!(
                (actual - expected).abs() < 1e-2,
                "{actual} is not {expected}"
            );
        }
    }

    #[test]
    fn equal_subject_means_give_a_singular_fit() {
        let solution = fit_random_intercepts([[1.0, 3.0], [0.0, 4.0], [-1.0, 5.0]]);
        assert!(solution.is_singular);
        assert!((solution.coefficients[0] - 2.0).abs() < 1e-3);
    }
}
