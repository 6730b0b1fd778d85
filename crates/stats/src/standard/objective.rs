//! The loss of a curve on a data set, with its derivatives and its local minimisation.

use super::data::DataPoint;
use crate::optimise::{Axis, Evaluation, Matrix, Step, Vector, minimise};

/// The bound that keeps a predicted probability away from 0 and 1.
const MIN_PROBABILITY: f64 = 1e-12;
const MIN_DENSITY: f64 = 1e-300;
const FINITE_DIFFERENCE_STEP: f64 = 1e-6;
const MAX_GAUSS_NEWTON_STEPS: usize = 40;

/// The relation between a curve's height and a [`DataPoint`].
#[derive(Clone, Copy, PartialEq)]
pub(super) enum LossKind {
    /// The height predicts y, by least squares.
    LeastSquares,
    /// The height is the probability of success, and there were y successes in n trials.
    Binomial,
    /// The height is a probability density, and x was observed n times.
    Density,
}

/// A curve's height at one x, and the partial derivative of that in each parameter.
#[derive(Clone, Copy)]
pub(super) struct CurveValue<const N: usize> {
    pub height: f64,
    pub gradient: [f64; N],
}

/// One point's loss, with its first and expected second derivatives in the curve's height.
struct PointLoss {
    loss: f64,
    slope: f64,
    curvature: f64,
}

/// A function of x and of `N` parameters.
pub(super) trait CurveFunction<const N: usize>: Fn(f64, [f64; N]) -> CurveValue<N> {}

impl<const N: usize, F: Fn(f64, [f64; N]) -> CurveValue<N>> CurveFunction<N> for F {}

/// The loss of `function` on `data`, as a function of the parameters.
pub(super) struct Objective<'a, const N: usize, F> {
    function: &'a F,
    loss_kind: LossKind,
    data: &'a [DataPoint],
    /// The divisor of squared residuals, which keeps their sum far above the optimiser's tolerances.
    pub squared_residual_divisor: f64,
}

impl<'a, const N: usize, F: CurveFunction<N>> Objective<'a, N, F> {
    pub(super) fn new(function: &'a F, loss_kind: LossKind, data: &'a [DataPoint]) -> Self {
        let sum_of_squares: f64 = data.iter().map(|[_, y, _]| y * y).sum();
        Self {
            function,
            loss_kind,
            data,
            squared_residual_divisor: sum_of_squares.max(1e-100) / 1e4,
        }
    }

    /// Returns the loss of one point with response `y` and count `n`, where the curve has `height`.
    #[inline(always)]
    fn compute_point_loss(&self, height: f64, y: f64, n: f64) -> PointLoss {
        match self.loss_kind {
            LossKind::LeastSquares => PointLoss {
                loss: (height - y).powi(2) / self.squared_residual_divisor,
                slope: 2.0 * (height - y) / self.squared_residual_divisor,
                curvature: 2.0 / self.squared_residual_divisor,
            },
            LossKind::Binomial => {
                let p = height.clamp(MIN_PROBABILITY, 1.0 - MIN_PROBABILITY);
                PointLoss {
                    loss: -y * p.ln() - (n - y) * (1.0 - p).ln(),
                    slope: (n * p - y) / (p * (1.0 - p)),
                    curvature: n / (p * (1.0 - p)),
                }
            }
            LossKind::Density => {
                let density = height.max(MIN_DENSITY);
                PointLoss {
                    loss: -n * density.ln(),
                    slope: -n / density,
                    curvature: 0.0,
                }
            }
        }
    }

    /// Returns the loss at `position`, with a Hessian from the curve's first derivatives alone:
    /// that of Gauss-Newton for least squares, or of Fisher scoring. For a density it is zero.
    pub(super) fn evaluate_gauss_newton(&self, position: Vector<N>) -> Evaluation<N> {
        let mut total = Evaluation::with_zero_derivatives(position, 0.0);
        for &[x, y, n] in self.data {
            let CurveValue { height, gradient } = (self.function)(x, position.into());
            let PointLoss {
                loss,
                slope,
                curvature,
            } = self.compute_point_loss(height, y, n);
            total.loss += loss;
            let gradient = Vector::from(gradient);
            total.gradient += gradient * slope;
            total.hessian.ger(curvature, &gradient, &gradient, 1.0);
        }
        total
    }

    /// Returns the loss at `position`, with the Hessian from forward differences of the gradient.
    fn evaluate_newton(&self, position: Vector<N>) -> Evaluation<N> {
        let mut evaluation = self.evaluate_gauss_newton(position);
        let mut differences = Matrix::<N>::zeros();
        for index in 0..N {
            let mut offset = Vector::<N>::zeros();
            offset[index] = FINITE_DIFFERENCE_STEP;
            let change =
                self.evaluate_gauss_newton(position + offset).gradient - evaluation.gradient;
            differences.set_column(index, &(change / FINITE_DIFFERENCE_STEP));
        }
        evaluation.hessian = (differences + differences.transpose()) / 2.0;
        evaluation
    }

    /// Returns the local minimum that is reached from `start`.
    ///
    /// Gauss-Newton steps converge slowly where residuals are large, so Newton steps then finish.
    pub(super) fn find_local_minimum(&self, axes: &[Axis; N], start: Vector<N>) -> Evaluation<N> {
        let has_gauss_newton_hessian = self.loss_kind != LossKind::Density;
        let mut step_count = 0;
        let approximate = minimise(
            axes,
            start,
            1.0,
            |position| self.evaluate_gauss_newton(position),
            |current, step| {
                step_count += 1;
                !has_gauss_newton_hessian
                    || step_count > MAX_GAUSS_NEWTON_STEPS
                    || has_converged(current, step)
            },
        );
        if has_gauss_newton_hessian && has_converged(&approximate.best, &approximate.next_step) {
            return approximate.best;
        }
        minimise(
            axes,
            approximate.best.position,
            1.0,
            |position| self.evaluate_newton(position),
            has_converged,
        )
        .best
    }

    /// Returns the inverse of the HC3 sandwich covariance (MacKinnon and White, 1985) at `position`.
    ///
    /// `normal_matrix` is J′J, for the curve's Jacobian J. Returns `None` if a matrix is singular.
    pub(super) fn compute_sandwich_precision(
        &self,
        normal_matrix: Matrix<N>,
        position: Vector<N>,
    ) -> Option<Matrix<N>> {
        let inverse = normal_matrix.cholesky()?.inverse();
        let mut score_covariance = Matrix::<N>::zeros();
        for &[x, y, _] in self.data {
            let CurveValue { height, gradient } = (self.function)(x, position.into());
            let gradient = Vector::from(gradient);
            let leverage = gradient.dot(&(inverse * gradient));
            let variance = ((y - height) / (1.0 - leverage)).powi(2);
            score_covariance.ger(variance, &gradient, &gradient, 1.0);
        }
        Some(normal_matrix * score_covariance.cholesky()?.inverse() * normal_matrix)
    }
}

/// Returns whether `step` would decrease the loss of `current` by a negligible fraction.
fn has_converged<const N: usize>(current: &Evaluation<N>, step: &Step<N>) -> bool {
    step.predicted_decrease < 1e-11 * (1e-3 + current.loss.abs())
}
