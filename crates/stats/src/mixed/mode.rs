//! One subject's conditional mode: the most likely u, given β and Λ.
//!
//! The symbols are those of the parent module. W is the diagonal matrix of the rows' weights.

use super::{Cluster, Family};
use itertools::izip;
use nalgebra::{DMatrix, DVector};

const MAX_STEPS: usize = 200;
/// The squared length, in standard errors, of a step that is too small to take.
const STEP_TOLERANCE: f64 = 1e-15;
/// A relative increase in the loss that is no larger than this is rounding error.
const LOSS_TOLERANCE: f64 = 1e-10;

/// A subject's most likely u, and the quantities there that the criterion's derivatives need.
pub(super) struct ConditionalMode {
    /// The vector u.
    pub spherical_effects: DVector<f64>,
    pub half_deviance: f64,
    /// The log determinant of I + Λ′Z′WZΛ.
    pub log_determinant: f64,
    /// Each row's score.
    pub scores: DVector<f64>,
    /// Each row's observed curvature.
    pub curvatures: DVector<f64>,
    /// Each row's expected curvature, which is the diagonal of W.
    pub expected_curvatures: DVector<f64>,
    /// The derivative of each row's weight in its linear predictor.
    pub expected_curvature_derivatives: DVector<f64>,
    /// The matrix Z′WZ.
    pub information: DMatrix<f64>,
    /// The inverse of I + Λ′Z′WZΛ.
    pub spherical_effect_covariance: DMatrix<f64>,
    /// The same inverse, with the observed curvatures for W.
    pub observed_covariance: DMatrix<f64>,
}

/// Returns `left`′ × diag(`weights`) × `right`.
pub(super) fn compute_weighted_product(
    left: &DMatrix<f64>,
    weights: &DVector<f64>,
    right: &DMatrix<f64>,
) -> DMatrix<f64> {
    let mut left = left.clone();
    for mut column in left.column_iter_mut() {
        column.component_mul_assign(weights);
    }
    left.tr_mul(right)
}

/// Returns the conditional precision of u, I + Λ′ × `information` × Λ, where Λ is `factor`.
fn compute_precision(factor: &DMatrix<f64>, information: &DMatrix<f64>) -> DMatrix<f64> {
    factor.tr_mul(information) * factor + DMatrix::identity(factor.nrows(), factor.nrows())
}

impl ConditionalMode {
    /// Finds the mode by Newton's method from `u`, halving any step that increases the loss.
    ///
    /// Returns `None` if the search does not converge, or a precision matrix is singular.
    pub(super) fn find(
        family: Family,
        cluster: &Cluster,
        beta: &DVector<f64>,
        factor: &DMatrix<f64>,
        mut u: DVector<f64>,
    ) -> Option<Self> {
        let z = cluster.get_random_design();
        let counts = &cluster.observation_counts;
        let fixed_predictors = &cluster.fixed_design * beta;
        let mut scores = DVector::zeros(counts.len());
        let mut curvatures = DVector::zeros(counts.len());
        let mut weight_slopes = DVector::zeros(counts.len());
        let mut min_loss = f64::INFINITY;
        // If the loss at the start is not finite, u is halved towards zero.
        let mut step = u.clone();
        for _ in 0..MAX_STEPS {
            let predictors = z * (factor * &u) + &fixed_predictors;
            let mut half_deviance = 0.0;
            let rows = izip!(
                predictors.as_slice(),
                cluster.mean_responses.as_slice(),
                counts
            );
            for (row, (&predictor, &mean_response, count)) in rows.enumerate() {
                let terms = family.evaluate_observation(predictor, mean_response);
                half_deviance += count * terms.half_deviance;
                scores[row] = count * terms.score;
                curvatures[row] = count * terms.curvature;
                weight_slopes[row] = count * terms.expected_curvature_derivative;
            }
            let loss = half_deviance + u.norm_squared() / 2.0;
            if !loss.is_finite() || loss > min_loss + LOSS_TOLERANCE * (1.0 + min_loss.abs()) {
                step /= 2.0;
                u -= &step;
                continue;
            }
            min_loss = loss;

            let observed_information = compute_weighted_product(z, &curvatures, z);
            let observed_cholesky = compute_precision(factor, &observed_information).cholesky()?;
            let negative_gradient = factor.tr_mul(&z.tr_mul(&scores)) - &u;
            step = observed_cholesky.solve(&negative_gradient);
            if step.dot(&negative_gradient) > STEP_TOLERANCE {
                u += &step;
                continue;
            }

            // With a canonical link, the expected and observed curvatures are equal.
            let (weights, information) = match family {
                Family::Gamma { .. } => (counts.clone(), compute_weighted_product(z, counts, z)),
                Family::Binomial | Family::Gaussian => (curvatures.clone(), observed_information),
            };
            let cholesky = compute_precision(factor, &information).cholesky()?;
            return Some(Self {
                spherical_effects: u,
                half_deviance,
                log_determinant: cholesky.ln_determinant(),
                scores,
                curvatures,
                expected_curvatures: weights,
                expected_curvature_derivatives: weight_slopes,
                information,
                spherical_effect_covariance: cholesky.inverse(),
                observed_covariance: observed_cholesky.inverse(),
            });
        }
        None
    }

    /// Returns the conditional covariance of the random effects Λu, where Λ is `factor`.
    pub(super) fn compute_effect_covariance(&self, factor: &DMatrix<f64>) -> DMatrix<f64> {
        factor * &self.spherical_effect_covariance * factor.transpose()
    }
}
