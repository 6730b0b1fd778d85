//! Damped Newton steps on the Laplace criterion.
//!
//! Λ is not bounded, so a variance of zero is an ordinary minimum. But every variance of zero is
//! also a stationary point, so the search must leave saddle points, and a singular Λ has directions
//! that change nothing. Taking the step along the Hessian's eigenvectors deals with both.

use super::laplace::{Criterion, Curvature, Evaluation};
use nalgebra::{DMatrix, DVector};

const MAX_STEPS: usize = 300;
/// A longer search is in the flat region of a singular fit, where refinement changes no estimate.
const STEPS_BEFORE_LOOSE_TOLERANCE: usize = 40;
/// The search stops when the predicted decrease in the loss is below this.
const STRICT_TOLERANCE: f64 = 1e-8;
/// A search has converged if it stops with a predicted decrease below this.
const LOOSE_TOLERANCE: f64 = 1e-4;
/// A curvature below this, in standard errors, counts as zero.
const NEGLIGIBLE_CURVATURE: f64 = 1e-4;
/// A curvature below this, in standard errors, indicates a saddle point.
const SADDLE_CURVATURE_THRESHOLD: f64 = -0.02;
const INITIAL_DAMPING: f64 = 0.01;
const MAX_DAMPING: f64 = 1e6;
const MAX_EIGEN_ITERATIONS: usize = 100_000;

/// The eigendecomposition of a Hessian whose parameters are scaled by their standard errors.
pub(super) struct Eigensystem {
    /// The eigenvectors, in the parameters' own units.
    directions: DMatrix<f64>,
    /// The eigenvalues.
    curvatures: DVector<f64>,
}

impl Eigensystem {
    /// Decomposes `curvature`. Returns `None` if the decomposition does not converge.
    pub(super) fn new(curvature: Curvature) -> Option<Self> {
        let scales = DMatrix::from_diagonal(&curvature.approximate_standard_errors);
        let scaled_hessian = &scales * curvature.hessian * &scales;
        let eigen = scaled_hessian.try_symmetric_eigen(f64::EPSILON, MAX_EIGEN_ITERATIONS)?;
        Some(Self {
            directions: scales * eigen.eigenvectors,
            curvatures: eigen.eigenvalues,
        })
    }

    /// Returns the inverse of the Hessian, with every eigenvalue made positive.
    pub(super) fn invert_with_absolute_eigenvalues(&self) -> DMatrix<f64> {
        let variances = self
            .curvatures
            .map(|curvature| 1.0 / curvature.abs().max(1e-12));
        &self.directions * DMatrix::from_diagonal(&variances) * self.directions.transpose()
    }

    /// Returns the Newton step for `gradient`, with `damping` added to each absolute eigenvalue.
    fn compute_step(&self, gradient: &DVector<f64>, damping: f64) -> DVector<f64> {
        let slopes = self.directions.tr_mul(gradient);
        let distances = slopes.zip_map(&self.curvatures, |slope, curvature| {
            // At a saddle point the slope is zero, so a minimum slope moves the search off it.
            let min_slope = if curvature < SADDLE_CURVATURE_THRESHOLD {
                0.1 * curvature.abs()
            } else {
                0.0
            };
            -(slope.abs().max(min_slope) / (curvature.abs() + damping)).copysign(slope)
        });
        &self.directions * distances
    }
}

/// The result of [`minimise`].
pub(super) struct Minimum {
    pub best: Evaluation,
    pub has_converged: bool,
}

/// Minimises `criterion` from `start`.
///
/// Returns `None` if it cannot be evaluated at `start`, or if its curvature cannot be computed.
pub(super) fn minimise(criterion: &Criterion, start: DVector<f64>) -> Option<Minimum> {
    let mut best = criterion.evaluate(start, None)?;
    let mut damping = INITIAL_DAMPING;
    let mut step_number = 0;
    loop {
        step_number += 1;
        let gradient = criterion.compute_gradient(&best);
        let eigensystem = Eigensystem::new(criterion.compute_curvature(&best, &gradient)?)?;
        let remaining_decrease =
            -gradient.dot(&eigensystem.compute_step(&gradient, NEGLIGIBLE_CURVATURE)) / 2.0;
        let tolerance = if step_number > STEPS_BEFORE_LOOSE_TOLERANCE {
            LOOSE_TOLERANCE
        } else {
            STRICT_TOLERANCE
        };
        let is_at_minimum = remaining_decrease < tolerance
            && eigensystem.curvatures.min() > SADDLE_CURVATURE_THRESHOLD;
        // The damping increases until a step decreases the loss.
        loop {
            if is_at_minimum || step_number > MAX_STEPS || damping > MAX_DAMPING {
                return Some(Minimum {
                    best,
                    has_converged: remaining_decrease < LOOSE_TOLERANCE,
                });
            }
            let step = eigensystem.compute_step(&gradient, damping);
            let predicted_decrease = -gradient.dot(&step) / 2.0;
            if let Some(next) = criterion.evaluate(&best.position + step, Some(&best))
                && next.loss < best.loss
            {
                let is_well_predicted = best.loss - next.loss > predicted_decrease / 2.0;
                damping *= if is_well_predicted { 0.2 } else { 2.0 };
                best = next;
                break;
            }
            damping = (damping * 5.0).max(INITIAL_DAMPING);
        }
    }
}
