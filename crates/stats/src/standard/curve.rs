//! Fits a parametric curve from many starts, and reports its parameters with intervals and flags.
//!
//! Every standard curve is fitted here, so all have the same optimiser and kind of interval.

use super::StandardFit;
use super::data::{DataPoint, generate_plot_grid};
use super::objective::{CurveFunction, LossKind, Objective};
use crate::estimate::compute_estimates;
use crate::optimise::{Axis, Evaluation, Vector, clamp_to_axes, minimise};
use crate::{Estimate, EstimateFlag, NotFitted};
use itertools::Itertools;
use statrs::distribution::{ContinuousCDF, StudentsT};
use std::f64::consts::{SQRT_2, TAU};
use std::iter::zip;

/// With this many points, the residuals can show how the variance changes along the curve.
const MIN_POINTS_FOR_SANDWICH: usize = 20;
/// The 97.5% quantile of the standard normal distribution.
const NORMAL_QUANTILE: f64 = 1.959_963_984_540_054;
const PROFILE_ITERATIONS: usize = 3;

/// One parameter of a curve.
#[derive(Clone, Copy)]
pub(super) struct Parameter {
    name: &'static str,
    axis: Axis,
    /// Whether the search, the bounds and the curve's function use the parameter's logarithm.
    is_logarithmic: bool,
    /// The parameter is not identified if its interval is wider than this, on the scale of `axis`.
    unidentified_interval_width_threshold: f64,
}

impl Parameter {
    /// Returns a parameter that is searched from `low` to `high` on its own scale.
    pub(super) fn linear(
        name: &'static str,
        [low, high]: [f64; 2],
        max_interval_width: f64,
    ) -> Self {
        Self {
            name,
            axis: Axis::linear(low, high),
            is_logarithmic: false,
            unidentified_interval_width_threshold: max_interval_width,
        }
    }

    /// Returns a parameter whose natural logarithm is searched within `log_bounds`.
    ///
    /// It is not identified if its interval spans four orders of magnitude.
    pub(super) fn logarithmic(name: &'static str, log_bounds: [f64; 2]) -> Self {
        Self {
            is_logarithmic: true,
            ..Self::linear(name, log_bounds, 1e4f64.ln())
        }
    }

    /// Converts `estimate` from the scale of the axis, and flags it if it is uninformative.
    fn back_transform_and_flag_estimate(&self, mut estimate: Estimate) -> Estimate {
        let is_too_wide = estimate.high - estimate.low > self.unidentified_interval_width_threshold;
        // A bound on a logarithm stands for zero or infinity.
        if is_too_wide || (self.is_logarithmic && estimate.flag.is_some()) {
            estimate.flag = Some(EstimateFlag::NotIdentified);
        }
        if self.is_logarithmic {
            estimate.value = estimate.value.exp();
            estimate.low = estimate.low.exp();
            estimate.high = estimate.high.exp();
        }
        estimate
    }
}

/// A model that predicts one response from one predictor.
pub(super) struct Curve<const N: usize, F> {
    pub model_name: &'static str,
    pub parameters: [Parameter; N],
    pub loss_kind: LossKind,
    pub function: F,
}

/// The result of [`Curve::fit`].
pub(super) struct FittedCurve<const N: usize> {
    pub fit: StandardFit,
    /// The best parameters, as the curve's function takes them.
    pub optimum: [f64; N],
}

impl<const N: usize, F: CurveFunction<N>> Curve<N, F> {
    fn get_axes(&self) -> [Axis; N] {
        self.parameters.map(|parameter| parameter.axis)
    }

    /// Returns the local minima reached from the `descent_count` best of `starts`, lowest first.
    pub(super) fn find_local_minima(
        &self,
        data: &[DataPoint],
        starts: impl IntoIterator<Item = [f64; N]>,
        descent_count: usize,
    ) -> Vec<Evaluation<N>> {
        let axes = self.get_axes();
        let objective = Objective::new(&self.function, self.loss_kind, data);
        starts
            .into_iter()
            .map(|start| objective.evaluate_gauss_newton(clamp_to_axes(&axes, start.into())))
            .filter(|start| start.loss.is_finite())
            .k_smallest_by(descent_count, |a, b| a.loss.total_cmp(&b.loss))
            .map(|start| objective.find_local_minimum(&axes, start.position))
            .sorted_by(|a, b| a.loss.total_cmp(&b.loss))
            .collect()
    }

    /// Fits the curve to `data`, descending from the `descent_count` best of `starts`.
    ///
    /// Fails if `data` has too few distinct x, or if the loss is not finite at any start.
    pub(super) fn fit(
        &self,
        data: &[DataPoint],
        starts: impl IntoIterator<Item = [f64; N]>,
        descent_count: usize,
    ) -> Result<FittedCurve<N>, NotFitted> {
        self.check_distinct_x_count(data)?;
        let minima = self.find_local_minima(data, starts, descent_count);
        let Some(mut best) = minima.first().copied() else {
            return Err(NotFitted::new(format!(
                "{} cannot be worked out for these values",
                self.model_name
            )));
        };
        let mut visited = minima
            .iter()
            .map(Evaluation::get_scored_position)
            .collect_vec();

        let mut fit = StandardFit::new(self.model_name, data.len());
        let mut is_response_constant = false;
        if self.loss_kind == LossKind::LeastSquares {
            let objective = Objective::new(&self.function, self.loss_kind, data);
            let rss = best.loss * objective.squared_residual_divisor;
            let n = data.len() as f64;
            fit.rss = Some(rss);
            fit.aic = Some(n * (rss.max(1e-300) / n).ln() + 2.0 * (N + 1) as f64);
            let loss_scale = rescale_to_student_interval(&objective, data.len(), &mut best);
            for minimum in &mut visited {
                minimum.loss *= loss_scale;
            }
            is_response_constant = data.iter().map(|[_, y, _]| y.to_bits()).all_equal();
        } else {
            fit.sample_size = data.iter().map(|[_, _, count]| count).sum::<f64>() as usize;
            fit.log_lik = Some(-best.loss);
            fit.aic = Some(2.0 * (best.loss + N as f64));
        }

        let names = self.parameters.map(|parameter| parameter.name);
        let estimates = compute_estimates(names, &self.get_axes(), &best, &visited);
        for (estimate, parameter) in zip(estimates, &self.parameters) {
            fit = fit.with_estimate(parameter.back_transform_and_flag_estimate(estimate));
        }
        if is_response_constant {
            fit.flag_all_estimates_not_identified();
        }
        Ok(FittedCurve {
            fit,
            optimum: best.position.into(),
        })
    }

    /// Fails unless `data` has a distinct x for each parameter, and one more if it is not binomial.
    fn check_distinct_x_count(&self, data: &[DataPoint]) -> Result<(), NotFitted> {
        let required = N + usize::from(self.loss_kind != LossKind::Binomial);
        let found = data
            .iter()
            .map(|[x, _, _]| x.to_bits())
            .unique()
            .take(required)
            .count();
        if found < required {
            let description = format!("different points for {}", self.model_name);
            return Err(NotFitted::from_insufficient_count(
                &description,
                found,
                required,
            ));
        }
        Ok(())
    }

    /// Moves each end of `estimate`, which is of the first parameter, out to its profile-likelihood
    /// limit. The curve must be fitted by likelihood.
    ///
    /// Curvature alone gives too narrow an interval if the animal's choices decided what it was offered.
    pub(super) fn widen_first_parameter_profile_interval(
        &self,
        data: &[DataPoint],
        optimum: [f64; N],
        estimate: &mut Estimate,
    ) {
        let objective = Objective::new(&self.function, self.loss_kind, data);
        let min_loss = objective.evaluate_gauss_newton(optimum.into()).loss;
        let Axis { low, high, .. } = self.parameters[0].axis;
        for limit in [&mut estimate.low, &mut estimate.high] {
            for _ in 0..PROFILE_ITERATIONS {
                let mut axes = self.get_axes();
                axes[0] = Axis::fixed(*limit);
                let mut start = Vector::from(optimum);
                start[0] = *limit;
                let profile = minimise(
                    &axes,
                    start,
                    1.0,
                    |position| objective.evaluate_gauss_newton(position),
                    |_, step| step.predicted_decrease < 1e-6,
                );
                let z = (2.0 * (profile.best.loss - min_loss).max(1e-9)).sqrt();
                let expansion = (NORMAL_QUANTILE / z).clamp(1.0, 3.0);
                *limit = (optimum[0] + (*limit - optimum[0]) * expansion).clamp(low, high);
            }
        }
    }

    /// Returns evenly spaced points across `x_range` on the curve with `parameters`.
    pub(super) fn sample_points(&self, parameters: [f64; N], x_range: [f64; 2]) -> Vec<(f64, f64)> {
        generate_plot_grid(x_range)
            .map(|x| (x, (self.function)(x, parameters).height))
            .collect()
    }
}

/// Rescales the least-squares optimum `best` so that its likelihood-ratio interval is Student's,
/// and returns the factor by which its loss was multiplied.
fn rescale_to_student_interval<const N: usize>(
    objective: &Objective<N, impl CurveFunction<N>>,
    point_count: usize,
    best: &mut Evaluation<N>,
) -> f64 {
    let df = (point_count - N) as f64;
    let t_quantile = match StudentsT::new(0.0, 1.0, df) {
        Ok(student) => student.inverse_cdf(0.975),
        Err(_) => NORMAL_QUANTILE,
    };
    let student_correction = (NORMAL_QUANTILE / t_quantile).powi(2);
    let loss_scale = df / (2.0 * best.loss.max(1e-20)) * student_correction;
    let hessian = objective.evaluate_gauss_newton(best.position).hessian;
    let normal_matrix = hessian * objective.squared_residual_divisor / 2.0;
    if point_count >= MIN_POINTS_FOR_SANDWICH
        && let Some(precision) = objective.compute_sandwich_precision(normal_matrix, best.position)
    {
        best.hessian = precision * student_correction;
    } else {
        best.hessian = hessian * loss_scale;
    }
    best.loss *= loss_scale;
    best.gradient *= loss_scale;
    loss_scale
}

/// Returns the standard normal distribution function at `z`.
pub(super) fn normal_cdf(z: f64) -> f64 {
    libm::erfc(-z / SQRT_2) / 2.0
}

/// Returns the standard normal density at `z`.
pub(super) fn normal_pdf(z: f64) -> f64 {
    (-z * z / 2.0).exp() / TAU.sqrt()
}
