//! The Laplace criterion and its derivatives, in the coefficients β and the Cholesky factor Λ.
//!
//! The criterion is the negative log likelihood, with each subject's integral over u approximated
//! at its conditional mode. A position is β followed by the free entries of Λ. Sums over subjects
//! are taken in the subjects' order, so that the number of threads cannot change the rounding.

use super::mode::{ConditionalMode, compute_weighted_product};
use super::newton::Eigensystem;
use super::{Cluster, Family, MixedModel};
use itertools::{Itertools, iproduct};
use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;
use std::iter::{Sum, zip};

type Matrix = DMatrix<f64>;
type Vector = DVector<f64>;

const FINITE_DIFFERENCE_STEP: f64 = 1e-6;
/// The initial standard deviation that each random effect adds to the linear predictor.
const INITIAL_EFFECT_SD: f64 = 0.2;

/// The Laplace criterion of one model.
pub(super) struct Criterion<'m> {
    model: &'m MixedModel,
    observation_count: f64,
    fixed_effect_count: usize,
    random_effect_count: usize,
    /// The row and column of each free entry of Λ.
    free_cholesky_indices: Vec<(usize, usize)>,
}

/// The criterion's value at one position.
pub(super) struct Evaluation {
    pub position: Vector,
    pub loss: f64,
    /// The reciprocal of the residual variance that Λ is relative to.
    pub residual_precision: f64,
    /// The derivative of `loss` in the total half deviance.
    deviance_slope: f64,
    /// Each subject's conditional mode.
    pub modes: Vec<ConditionalMode>,
}

/// The criterion's second derivatives, with the scale of each parameter.
pub(super) struct Curvature {
    pub hessian: Matrix,
    /// The approximate standard error of each parameter.
    pub approximate_standard_errors: Vector,
}

impl Evaluation {
    /// Returns the least variance between subjects in any direction, over a subject's sampling
    /// variance. `factor` is Λ.
    pub(super) fn compute_min_variance_ratio(&self, factor: &Matrix) -> f64 {
        let information: Matrix = self.modes.iter().map(|mode| &mode.information).sum();
        let eigenvalues = (factor.tr_mul(&information) * factor).symmetric_eigenvalues();
        eigenvalues.min() / self.modes.len() as f64
    }
}

impl<'m> Criterion<'m> {
    pub(super) fn new(model: &'m MixedModel) -> Self {
        let first_cluster = &model.clusters[0];
        let random_count = first_cluster.get_random_design().ncols();
        let factor_entries = iproduct!(0..random_count, 0..random_count)
            .filter(|&(row, column)| {
                row == column || (model.has_correlated_effects && row > column)
            })
            .collect();
        Self {
            model,
            observation_count: model
                .clusters
                .iter()
                .map(|cluster| cluster.observation_counts.sum())
                .sum(),
            fixed_effect_count: first_cluster.fixed_design.ncols(),
            random_effect_count: random_count,
            free_cholesky_indices: factor_entries,
        }
    }

    /// Returns the position to search from, with `factor` for Λ if it is given.
    ///
    /// For a gamma response, the first coefficient must be the intercept.
    pub(super) fn choose_start(&self, factor: Option<&Matrix>) -> Vector {
        let mut beta = Vector::zeros(self.fixed_effect_count);
        if let Family::Gamma { .. } = self.model.family {
            let sums = self
                .model
                .clusters
                .iter()
                .map(|cluster| cluster.mean_responses.dot(&cluster.observation_counts));
            beta[0] = (sums.sum::<f64>() / self.observation_count).ln();
        }
        if let Some(factor) = factor {
            return self.pack_parameters(&beta, factor);
        }
        let mut factor = Matrix::zeros(self.random_effect_count, self.random_effect_count);
        for effect in 0..self.random_effect_count {
            let mut sum_of_squares = 0.0;
            for cluster in &self.model.clusters {
                let squares = cluster.get_random_design().column(effect).map(|z| z * z);
                sum_of_squares += squares.dot(&cluster.observation_counts);
            }
            factor[(effect, effect)] =
                INITIAL_EFFECT_SD / (sum_of_squares / self.observation_count).sqrt();
        }
        self.pack_parameters(&beta, &factor)
    }

    /// Returns `beta` followed by the free entries of `factor`.
    fn pack_parameters(&self, beta: &Vector, factor: &Matrix) -> Vector {
        let entries = self
            .free_cholesky_indices
            .iter()
            .map(|&entry| factor[entry]);
        beta.iter().copied().chain(entries).collect_vec().into()
    }

    /// Returns the β and the Λ of `position`.
    pub(super) fn unpack_parameters(&self, position: &Vector) -> (Vector, Matrix) {
        let mut factor = Matrix::zeros(self.random_effect_count, self.random_effect_count);
        for (&entry, &value) in zip(
            &self.free_cholesky_indices,
            &position.as_slice()[self.fixed_effect_count..],
        ) {
            factor[entry] = value;
        }
        (position.rows(0, self.fixed_effect_count).into(), factor)
    }

    /// Evaluates the criterion at `position`, searching for the modes from those of `warm_start`.
    ///
    /// Returns `None` if a mode is not found or the loss is not finite.
    pub(super) fn evaluate(
        &self,
        position: Vector,
        warm_start: Option<&Evaluation>,
    ) -> Option<Evaluation> {
        let family = self.model.family;
        let (beta, factor) = self.unpack_parameters(&position);
        let modes = self
            .model
            .clusters
            .par_iter()
            .enumerate()
            .map(|(index, cluster)| {
                let start = match warm_start {
                    Some(previous) => previous.modes[index].spherical_effects.clone(),
                    None => Vector::zeros(self.random_effect_count),
                };
                ConditionalMode::find(family, cluster, &beta, &factor, start)
            });
        let modes = modes.collect::<Option<Vec<_>>>()?;

        let half_deviance = modes.iter().map(|mode| mode.half_deviance).sum();
        let squared_length: f64 = modes
            .iter()
            .map(|mode| mode.spherical_effects.norm_squared())
            .sum();
        let log_determinant: f64 = modes.iter().map(|mode| mode.log_determinant).sum();
        let penalised = family.compute_penalised_loss(
            self.observation_count,
            half_deviance,
            squared_length / 2.0,
        );
        let loss = penalised.loss + log_determinant / 2.0;
        if !loss.is_finite() {
            return None;
        }
        Some(Evaluation {
            position,
            loss,
            residual_precision: penalised.penalty_slope,
            deviance_slope: penalised.deviance_slope,
            modes,
        })
    }

    /// Calls `compute_term` for each subject in parallel, and sums the results in order.
    fn sum_over_subjects<T: Send + Sum>(
        &self,
        evaluation: &Evaluation,
        compute_term: impl Fn(&Cluster, &ConditionalMode) -> T + Sync,
    ) -> T {
        let subjects = self.model.clusters.par_iter().zip(&evaluation.modes);
        let terms: Vec<T> = subjects
            .map(|(cluster, mode)| compute_term(cluster, mode))
            .collect();
        terms.into_iter().sum()
    }

    /// Returns the exact gradient at `evaluation`.
    ///
    /// The modes move with the parameters. The adjoint method accounts for that with one solve.
    pub(super) fn compute_gradient(&self, evaluation: &Evaluation) -> Vector {
        let (_, factor) = self.unpack_parameters(&evaluation.position);
        self.sum_over_subjects(evaluation, |cluster, mode| {
            let z = cluster.get_random_design();
            let u = &mode.spherical_effects;
            let leverages = (z * mode.compute_effect_covariance(&factor))
                .component_mul(z)
                .column_sum();
            // The loss's derivative in each row's linear predictor, with u held and then with u free.
            let partial_slopes = mode
                .expected_curvature_derivatives
                .component_mul(&leverages)
                / 2.0
                - &mode.scores * evaluation.deviance_slope;
            let adjoint = &mode.observed_covariance
                * (factor.tr_mul(&z.tr_mul(&partial_slopes)) + u * evaluation.residual_precision);
            let total_slopes =
                partial_slopes - mode.curvatures.component_mul(&(z * (&factor * &adjoint)));
            let factor_gradient = z.tr_mul(&total_slopes) * u.transpose()
                + z.tr_mul(&mode.scores) * adjoint.transpose()
                + &mode.information * &factor * &mode.spherical_effect_covariance;
            self.pack_parameters(
                &cluster.fixed_design.tr_mul(&total_slopes),
                &factor_gradient,
            )
        })
    }

    /// Returns one subject's term of the Hessian of the linear mixed model that approximates this
    /// one. An extra last column has the information that sets each parameter's scale.
    ///
    /// V is the subject's marginal covariance, and a name such as `zvx` is the product Z′V⁻¹X.
    fn compute_linearised_hessian(
        &self,
        cluster: &Cluster,
        mode: &ConditionalMode,
        factor: &Matrix,
        precision: f64,
    ) -> Matrix {
        let x = &cluster.fixed_design;
        let z = cluster.get_random_design();
        let zwz = &mode.information;
        let [zwx, xwx] = [z, x].map(|left| match cluster.random_design {
            Some(_) => compute_weighted_product(left, &mode.expected_curvatures, x),
            None => zwz.clone(),
        });
        // V⁻¹ follows from the Woodbury identity.
        let effect_covariance = mode.compute_effect_covariance(factor);
        let shrinkage = zwz * &effect_covariance;
        let zvz = zwz - &shrinkage * zwz;
        let zvx = &zwx - &shrinkage * &zwx;
        let beta_block = (xwx - zwx.tr_mul(&effect_covariance) * &zwx) * precision;

        // A column of `shifts` is the derivative of ΛΛ′ in one free entry, times `effect_scores`.
        let effect_scores = z.tr_mul(&mode.scores);
        let shifts = Matrix::from_fn(
            self.random_effect_count,
            self.free_cholesky_indices.len(),
            |row, entry| {
                let (i, j) = self.free_cholesky_indices[entry];
                f64::from(row == i) * mode.spherical_effects[j]
                    + factor[(row, j)] * effect_scores[i]
            },
        );
        let zvz_factor = &zvz * factor;
        let factor_zvz_factor = factor.tr_mul(&zvz_factor);
        let cross_block = zvx.tr_mul(&shifts) * precision;
        let shift_products = shifts.tr_mul(&zvz) * &shifts * precision;

        let beta_count = self.fixed_effect_count;
        let size = beta_count + self.free_cholesky_indices.len();
        let mut hessian = Matrix::zeros(size, size + 1);
        hessian
            .view_mut((0, 0), beta_block.shape())
            .copy_from(&beta_block);
        hessian
            .view_mut((0, beta_count), cross_block.shape())
            .copy_from(&cross_block);
        hessian
            .view_mut((beta_count, 0), (size - beta_count, beta_count))
            .tr_copy_from(&cross_block);
        for row in 0..beta_count {
            hessian[(row, size)] = beta_block[(row, row)];
        }
        for (row, &(i, j)) in self.free_cholesky_indices.iter().enumerate() {
            for (column, &(k, l)) in self.free_cholesky_indices.iter().enumerate() {
                let second_order = zvz[(i, k)] - effect_scores[i] * effect_scores[k] * precision;
                hessian[(beta_count + row, beta_count + column)] = shift_products[(row, column)]
                    + f64::from(j == l) * second_order
                    - zvz[(i, k)] * factor_zvz_factor[(j, l)]
                    - zvz_factor[(i, l)] * zvz_factor[(k, j)];
            }
            hessian[(beta_count + row, size)] = zvz[(i, i)];
        }
        hessian
    }

    /// Returns the curvature at `evaluation`, whose gradient is `gradient`.
    ///
    /// Returns `None` if finite differences are needed and the criterion cannot be evaluated nearby.
    pub(super) fn compute_curvature(
        &self,
        evaluation: &Evaluation,
        gradient: &Vector,
    ) -> Option<Curvature> {
        let (_, factor) = self.unpack_parameters(&evaluation.position);
        let linearised = self.sum_over_subjects(evaluation, |cluster, mode| {
            self.compute_linearised_hessian(cluster, mode, &factor, evaluation.residual_precision)
        });
        let size = evaluation.position.len();
        let scales = linearised
            .column(size)
            .map(|information| information.max(1e-12).powf(-0.5));
        let mut hessian = linearised.remove_column(size);
        // lme4's gamma criterion finds the modes as if the shape were 1, so it is like no linear model.
        if let Family::Gamma { .. } = self.model.family {
            for (index, mut column) in hessian.column_iter_mut().enumerate() {
                let mut position = evaluation.position.clone();
                position[index] += FINITE_DIFFERENCE_STEP;
                let perturbed = self.evaluate(position, Some(evaluation))?;
                column.copy_from(
                    &((self.compute_gradient(&perturbed) - gradient) / FINITE_DIFFERENCE_STEP),
                );
            }
            hessian = hessian.symmetric_part();
        }
        Some(Curvature {
            hessian,
            approximate_standard_errors: scales,
        })
    }

    /// Returns the covariance of β at `best` as lme4 and nlme compute it, which is conditional on Λ
    /// except for a gamma response. Returns `None` if the curvature cannot be computed or inverted.
    pub(super) fn compute_fixed_effect_covariance(&self, best: &Evaluation) -> Option<Matrix> {
        let mut curvature = self.compute_curvature(best, &self.compute_gradient(best))?;
        let beta_shape = (self.fixed_effect_count, self.fixed_effect_count);
        if !matches!(self.model.family, Family::Gamma { .. }) {
            curvature.hessian = curvature.hessian.view((0, 0), beta_shape).into_owned();
            curvature.approximate_standard_errors = curvature
                .approximate_standard_errors
                .rows(0, self.fixed_effect_count)
                .into();
        }
        let inverse = Eigensystem::new(curvature)?.invert_with_absolute_eigenvalues();
        Some(inverse.view((0, 0), beta_shape).into_owned())
    }
}
