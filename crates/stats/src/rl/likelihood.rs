//! The negative log likelihood and its derivatives, on the widest vectors that the CPU has.
//!
//! The scan over learning rates needs only [`evaluate_loss_at_fixed_alphas`], in single precision. Every
//! reported number comes from [`ExactLikelihood`]. z is a trial's log odds of option 1.
//!
//! Each function that takes a `simd` token must be inlined into its `dispatch!`, or it is compiled
//! without that level's CPU features.

use super::choices::{ChoiceTable, STAY_COEFFICIENTS};
use crate::optimise::{Evaluation, Matrix, Vector};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use itertools::izip;
use std::iter::zip;

/// The number of trials whose probabilities are multiplied before a logarithm is taken. Each is at
/// least ½, so the product cannot underflow.
const TRIALS_PER_PRODUCT_BLOCK: usize = 256;

/// The largest absolute log odds that is exponentiated. Beyond it, a probability rounds to 1.
const MAX_LOG_ODDS: f64 = 36.0;

/// A floating-point type, with the settings for which the exponential reaches its precision.
trait Float: SimdFloatElement + Into<f64> {
    /// The degree of the Taylor polynomial.
    const TAYLOR_DEGREE: usize;
    /// The number of times that the polynomial's value is squared.
    const SQUARINGS: u32;
    fn from_f64(value: f64) -> Self;
}

impl Float for f32 {
    const TAYLOR_DEGREE: usize = 5;
    const SQUARINGS: u32 = 4;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Float for f64 {
    const TAYLOR_DEGREE: usize = 8;
    const SQUARINGS: u32 = 5;
    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// Scores trials a vector at a time. A trial's loss is ln(1 + eᵘ), where u is the log odds against
/// the choice made; that is max(u, 0) less the log probability of the likelier option.
struct LossAccumulator<V> {
    /// The sum of max(u, 0) in each lane.
    positive_part_sum: V,
    /// The product of the probabilities of the likelier option in each lane.
    probability_product: V,
}

impl<V> LossAccumulator<V> {
    #[inline(always)]
    fn new<S: Simd>(simd: S) -> Self
    where
        V: SimdFloat<S, Element: Float>,
    {
        Self {
            positive_part_sum: V::splat(simd, Float::from_f64(0.0)),
            probability_product: V::splat(simd, Float::from_f64(1.0)),
        }
    }

    /// Adds trials whose log odds of option 1 are `z`. Returns the loss's first two derivatives in z.
    #[inline(always)]
    fn add_trials_and_compute_derivatives<S: Simd>(&mut self, simd: S, z: V, sign: V) -> (V, V)
    where
        V: SimdFloat<S, Element: Float>,
    {
        let [zero, one, max_log_odds] = [
            V::splat(simd, Float::from_f64(0.0)),
            V::splat(simd, Float::from_f64(1.0)),
            V::splat(simd, Float::from_f64(MAX_LOG_ODDS)),
        ];
        let u = z * sign;
        // e^|u| is computed by scaling and squaring, so a few terms of the series are enough.
        let magnitude = u.abs().min(max_log_odds);
        let coefficients = const { compute_taylor_coefficients(V::Element::SQUARINGS) };
        let mut odds = V::splat(
            simd,
            Float::from_f64(coefficients[V::Element::TAYLOR_DEGREE]),
        );
        for term in (0..V::Element::TAYLOR_DEGREE).rev() {
            odds = odds.mul_add(
                magnitude,
                V::splat(simd, Float::from_f64(coefficients[term])),
            );
        }
        for _ in 0..V::Element::SQUARINGS {
            odds *= odds;
        }
        let min_probability = one / (one + odds);
        let max_probability = one - min_probability;
        self.positive_part_sum += u.max(zero);
        self.probability_product *= max_probability;
        let slope = sign * u.simd_gt(zero).select(max_probability, min_probability);
        (slope, slope * (sign - slope))
    }

    /// Returns the total loss of the trials that were added.
    #[inline(always)]
    fn compute_loss<S: Simd>(&self) -> f64
    where
        V: SimdFloat<S, Element: Float>,
    {
        let lanes = self.probability_product.as_slice().iter();
        self.positive_part_sum.reduce_sum().into() - lanes.map(|&p| p.into()).product::<f64>().ln()
    }
}

/// Returns the Taylor coefficients of exp(x / 2^`squarings`).
const fn compute_taylor_coefficients(squarings: u32) -> [f64; 9] {
    let mut terms = [1.0; 9];
    let mut n = 1;
    while n < terms.len() {
        terms[n] = terms[n - 1] / (n << squarings) as f64;
        n += 1;
    }
    terms
}

/// Returns the loss at `position`, which is β, γ0 and γ1, given both options' Q in every slot.
pub(super) fn evaluate_loss_at_fixed_alphas(
    choices: &ChoiceTable,
    q_values: [&[f32]; 2],
    position: Vector<3>,
) -> Evaluation<3> {
    let mut evaluation =
        Evaluation::with_zero_derivatives(position, -choices.compute_padding_loss());
    for (slots, [stay_0, stay_1]) in zip(&choices.slots_by_previous_choice, STAY_COEFFICIENTS) {
        let columns = [q_values[0], q_values[1], &choices.choice_signs_f32]
            .map(|column| &column[slots.clone()]);
        let stay = Vector::from([0.0, stay_0, stay_1]);
        let beta = position[0] as f32;
        let offset = stay.dot(&position) as f32;
        let [
            loss,
            beta_slope,
            offset_slope,
            beta_curvature,
            cross_curvature,
            offset_curvature,
        ] = dispatch!(Level::new(), simd => sum_regression_terms(simd, columns, beta, offset));
        let jacobian = nalgebra::Matrix3x2::from_columns(&[Vector::<3>::x(), stay]);
        evaluation.loss += loss;
        evaluation.gradient += jacobian * Vector::from([beta_slope, offset_slope]);
        evaluation.hessian += jacobian
            * Matrix::from([
                [beta_curvature, cross_curvature],
                [cross_curvature, offset_curvature],
            ])
            * jacobian.transpose();
    }
    evaluation
}

/// Returns one group's loss, its gradient in `beta` and `offset`, and the upper triangle of its
/// Hessian, in that order. `columns` are Q0, Q1 and the signs, and z is `beta` (Q1 − Q0) + `offset`.
#[inline(always)]
fn sum_regression_terms<S: Simd>(
    simd: S,
    columns: [&[f32]; 3],
    beta: f32,
    offset: f32,
) -> [f64; 6] {
    let mut loss = 0.0;
    let mut sums = [S::f32s::splat(simd, 0.0); 5];
    let [q0, q1, signs] = columns.map(|column| column.chunks(TRIALS_PER_PRODUCT_BLOCK));
    for (q0, q1, signs) in izip!(q0, q1, signs) {
        let mut accumulator = LossAccumulator::<S::f32s>::new(simd);
        let lanes = S::f32s::LEN;
        for (q0, q1, sign) in izip!(
            q0.chunks_exact(lanes),
            q1.chunks_exact(lanes),
            signs.chunks_exact(lanes)
        ) {
            let q_difference = S::f32s::from_slice(simd, q1) - S::f32s::from_slice(simd, q0);
            let sign = S::f32s::from_slice(simd, sign);
            let (slope, weight) = accumulator.add_trials_and_compute_derivatives(
                simd,
                q_difference.mul_add(beta, offset),
                sign,
            );
            let weighted = weight * q_difference;
            let [
                beta_slope,
                offset_slope,
                beta_curvature,
                cross_curvature,
                offset_curvature,
            ] = &mut sums;
            *beta_slope = slope.mul_add(q_difference, *beta_slope);
            *offset_slope += slope;
            *beta_curvature = weighted.mul_add(q_difference, *beta_curvature);
            *cross_curvature += weighted;
            *offset_curvature += weight;
        }
        loss += accumulator.compute_loss();
    }
    let mut totals = [loss; 6];
    for (total, sum) in zip(&mut totals[1..], sums) {
        *total = sum.reduce_sum().into();
    }
    totals
}

/// Computes the loss in double precision, as a function of α0, α1, β, γ0 and γ1.
pub(super) struct ExactLikelihood<'a> {
    choices: &'a ChoiceTable,
    /// For each option, its Q and Q's first two derivatives in α, after each number of rewards.
    q_and_derivative_histories: [Vec<[f64; 3]>; 2],
}

/// The loss of one group's trials, and its derivatives in the features' coefficients.
///
/// The features are ∂Q0/∂α0, ∂Q1/∂α1, Q1 − Q0 and 1.
struct TrialGroupSums {
    loss: f64,
    gradient: Vector<4>,
    curvature: Matrix<4>,
    /// The sum of the loss's derivative in z times each option's ∂²Q/∂α².
    second_derivative_sums: [f64; 2],
}

impl<'a> ExactLikelihood<'a> {
    pub(super) fn new(choices: &'a ChoiceTable) -> Self {
        let rewards = choices.rewards.each_ref();
        let histories = rewards.map(|rewards| vec![[0.0; 3]; rewards.len() + 1]);
        Self {
            choices,
            q_and_derivative_histories: histories,
        }
    }

    /// Recomputes `histories` for the learning rates in `position`.
    #[inline]
    fn recompute_q_histories(&mut self, position: &Vector<5>) {
        for (option, history) in self.q_and_derivative_histories.iter_mut().enumerate() {
            let alpha = position[option];
            let retention = 1.0 - alpha;
            let [mut q, mut first, mut second] = [0.0; 3];
            for (entry, reward) in zip(&mut history[1..], &self.choices.rewards[option]) {
                second = retention * second - 2.0 * first;
                first = retention * first + (reward - q);
                q = retention * q + alpha * reward;
                *entry = [q, first, second];
            }
        }
    }

    /// Returns the loss and its exact derivatives at `position`.
    pub(super) fn evaluate(&mut self, position: Vector<5>) -> Evaluation<5> {
        self.recompute_q_histories(&position);
        let beta = position[2];
        let mut evaluation =
            Evaluation::with_zero_derivatives(position, -self.choices.compute_padding_loss());
        for (group, [stay_0, stay_1]) in STAY_COEFFICIENTS.into_iter().enumerate() {
            let offset = stay_0 * position[3] + stay_1 * position[4];
            let sums = dispatch!(Level::new(), simd => self.sum_group_loss_terms(simd, group, beta, offset));
            // The log odds' derivative in each parameter, in terms of the features.
            let jacobian = nalgebra::Matrix5x4::from([
                [-beta, 0.0, 0.0, 0.0, 0.0],
                [0.0, beta, 0.0, 0.0, 0.0],
                [0.0, 0.0, 1.0, 0.0, 0.0],
                [0.0, 0.0, 0.0, stay_0, stay_1],
            ]);
            evaluation.loss += sums.loss;
            evaluation.gradient += jacobian * sums.gradient;
            evaluation.hessian += jacobian * sums.curvature * jacobian.transpose();
            // z is not linear in α or in α and β together, which adds these terms.
            for (option, sign) in [(0, -1.0), (1, 1.0)] {
                evaluation.hessian[(option, option)] +=
                    sign * beta * sums.second_derivative_sums[option];
                evaluation.hessian[(option, 2)] += sign * sums.gradient[option];
                evaluation.hessian[(2, option)] += sign * sums.gradient[option];
            }
        }
        evaluation
    }

    /// Returns the sums over the trials of `group`, in which z is `beta` (Q1 − Q0) + `offset`.
    #[inline(always)]
    fn sum_group_loss_terms<S: Simd>(
        &self,
        simd: S,
        group: usize,
        beta: f64,
        offset: f64,
    ) -> TrialGroupSums {
        let slots = self.choices.slots_by_previous_choice[group].clone();
        let lanes = S::f64s::LEN;
        let zero = S::f64s::splat(simd, 0.0);
        let mut loss = 0.0;
        let mut slopes = [zero; 4];
        let mut curvature = [[zero; 4]; 4];
        let mut second_derivative_sums = [zero; 2];
        // Q1 − Q0, then each option's first and second derivative.
        let mut columns = [[0.0; TRIALS_PER_PRODUCT_BLOCK]; 5];
        for start in slots.clone().step_by(TRIALS_PER_PRODUCT_BLOCK) {
            let block = start..slots.end.min(start + TRIALS_PER_PRODUCT_BLOCK);
            let [counts_0, counts_1] = self
                .choices
                .prior_reward_counts
                .each_ref()
                .map(|counts| &counts[block.clone()]);
            for (i, &count_0, &count_1) in izip!(0..TRIALS_PER_PRODUCT_BLOCK, counts_0, counts_1) {
                let [q0, first_0, second_0] = self.q_and_derivative_histories[0][count_0 as usize];
                let [q1, first_1, second_1] = self.q_and_derivative_histories[1][count_1 as usize];
                for (column, value) in zip(
                    &mut columns,
                    [q1 - q0, first_0, first_1, second_0, second_1],
                ) {
                    column[i] = value;
                }
            }
            let mut accumulator = LossAccumulator::<S::f64s>::new(simd);
            for (i, sign) in zip(
                (0..TRIALS_PER_PRODUCT_BLOCK).step_by(lanes),
                self.choices.choice_signs[block].chunks_exact(lanes),
            ) {
                let mut loaded = [zero; 5];
                for (vector, column) in zip(&mut loaded, &columns) {
                    *vector = S::f64s::from_slice(simd, &column[i..i + lanes]);
                }
                let [q_difference, first_0, first_1, second_0, second_1] = loaded;
                let sign = S::f64s::from_slice(simd, sign);
                let (slope, weight) = accumulator.add_trials_and_compute_derivatives(
                    simd,
                    q_difference.mul_add(beta, offset),
                    sign,
                );
                let features = [first_0, first_1, q_difference, zero + 1.0];
                for row in 0..4 {
                    slopes[row] = slope.mul_add(features[row], slopes[row]);
                    let weighted = weight * features[row];
                    for column in row..4 {
                        curvature[row][column] =
                            weighted.mul_add(features[column], curvature[row][column]);
                    }
                }
                second_derivative_sums = [
                    slope.mul_add(second_0, second_derivative_sums[0]),
                    slope.mul_add(second_1, second_derivative_sums[1]),
                ];
            }
            loss += accumulator.compute_loss();
        }
        TrialGroupSums {
            loss,
            gradient: slopes.map(|sum| sum.reduce_sum()).into(),
            curvature: Matrix::from_fn(|i, j| curvature[i.min(j)][i.max(j)].reduce_sum()),
            second_derivative_sums: second_derivative_sums.map(|sum| sum.reduce_sum()),
        }
    }
}
