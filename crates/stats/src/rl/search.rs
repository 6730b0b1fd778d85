//! Finds each model's global optimum.
//!
//! With the learning rates fixed, a model is a logistic regression, which has one optimum. So only
//! the learning rates are searched: a grid is scanned, solving the regression in each cell, and
//! Newton's method refines the grid's lowest local minima. Nothing is random.

use super::choices::ChoiceTable;
use super::likelihood::{ExactLikelihood, evaluate_loss_at_fixed_alphas};
use super::model::{MAX_BETA, QLearningModel, evaluate_restricted};
use crate::optimise::{
    Axis, Evaluation, Minimum, ScoredPosition, Step, Vector, find_grid_minima, minimise,
};
use itertools::iproduct;
use std::iter::zip;

/// The number of steps from α = 0 to 1 when one learning rate is scanned.
const ALPHA_STEPS: usize = 48;
/// A grid over two learning rates uses one in this many of those steps.
const COARSE_STRIDE: usize = 3;
/// The most local minima of one scan that are refined.
const MAX_REFINED_MINIMA: usize = 8;
/// Scans along single learning rates repeat while they decrease the loss by at least this.
const RESCAN_LOSS_DECREASE_THRESHOLD: f64 = 1e-3;
/// Two positions are one minimum if each parameter differs by less than this on its search scale.
const SAME_MINIMUM_DISTANCE: f64 = 0.05;
const MAX_Q_DIFFERENCE_SAMPLES: usize = 128;

/// One option's Q in every slot, at one learning rate.
struct QColumn {
    alpha: f64,
    values: Vec<f32>,
}

impl QColumn {
    fn new(choices: &ChoiceTable, option: usize, alpha: f64) -> Self {
        let values = choices
            .compute_q_values(option, alpha)
            .map(|q| q as f32)
            .collect();
        Self { alpha, values }
    }
}

/// A subject's choices, with each option's Q at the learning rates that all six models scan.
pub(super) struct SearchGrid<'a> {
    choices: &'a ChoiceTable,
    alpha_axis: Axis,
    beta_axis: Axis,
    columns_by_option: [Vec<QColumn>; 2],
}

/// One model's global optimum.
pub(super) struct Optimum {
    pub axes: [Axis; 5],
    pub best: Evaluation<5>,
    /// Every cell that was scanned and every minimum that was refined.
    pub visited: Vec<ScoredPosition<5>>,
}

impl<'a> SearchGrid<'a> {
    pub(super) fn new(choices: &'a ChoiceTable) -> Self {
        let magnitudes = choices.rewards.iter().flatten().map(|reward| reward.abs());
        let total_reward: f64 = magnitudes.clone().sum();
        let max_reward = magnitudes.fold(0.0, f64::max);
        // Optima can lie very near α = 0, so the scale is logarithmic down to the rate at which
        // all the rewards together barely move the log odds.
        let negligible_alpha = (0.3 / (MAX_BETA * total_reward)).min(0.01);
        let alpha_axis = Axis::log_odds(0.0, 1.0, negligible_alpha, 0.3);
        let beta_axis = Axis::log_odds(0.0, MAX_BETA, (0.1 / max_reward).min(1.0), 10.0 * MAX_BETA);
        let mut columns_by_option = [Vec::new(), Vec::new()];
        for (option, columns) in columns_by_option.iter_mut().enumerate() {
            for step in 0..=ALPHA_STEPS {
                let alpha = alpha_axis.interpolate(step as f64 / ALPHA_STEPS as f64);
                columns.push(QColumn::new(choices, option, alpha));
            }
        }
        Self {
            choices,
            alpha_axis,
            beta_axis,
            columns_by_option,
        }
    }

    /// Returns the optimum of `model`, which is no worse than any of `nested_optima`.
    pub(super) fn find_optimum(
        &self,
        model: QLearningModel,
        nested_optima: &[Vector<5>],
    ) -> Optimum {
        let mut search = ModelSearch {
            choices: self.choices,
            likelihood: ExactLikelihood::new(self.choices),
            model,
            axes: model.build_axes(self.alpha_axis, self.beta_axis),
            minima: Vec::new(),
            visited: Vec::new(),
        };
        for &start in nested_optima {
            search.descend_and_record_minimum(start);
        }
        let [columns_0, columns_1] = &self.columns_by_option;
        if model.count_learning_rates() == 1 {
            search.scan_grid_and_refine_minima(zip(columns_0, columns_1), ALPHA_STEPS + 1);
        } else {
            let coarse_grid = iproduct!(
                columns_0.iter().step_by(COARSE_STRIDE),
                columns_1.iter().step_by(COARSE_STRIDE)
            );
            search.scan_grid_and_refine_minima(coarse_grid, ALPHA_STEPS / COARSE_STRIDE + 1);
            // One rate may be sharply determined, between the grid's lines, while the other has
            // several shallow minima. Only a scan through the optimum ranks those correctly.
            loop {
                let previous = search.minima[0];
                let fixed_0 = QColumn::new(self.choices, 0, previous.position[0]);
                search
                    .scan_grid_and_refine_minima(iproduct!([&fixed_0], columns_1), ALPHA_STEPS + 1);
                let fixed_1 = QColumn::new(self.choices, 1, search.minima[0].position[1]);
                search
                    .scan_grid_and_refine_minima(iproduct!(columns_0, [&fixed_1]), ALPHA_STEPS + 1);
                if search.minima[0].loss > previous.loss - RESCAN_LOSS_DECREASE_THRESHOLD {
                    break;
                }
            }
        }
        Optimum {
            axes: search.axes,
            best: search.minima[0],
            visited: search.visited,
        }
    }
}

/// The state of the search for one model's optimum.
struct ModelSearch<'a> {
    choices: &'a ChoiceTable,
    likelihood: ExactLikelihood<'a>,
    model: QLearningModel,
    axes: [Axis; 5],
    /// The local minima found so far, lowest first. There is at least one after a scan.
    minima: Vec<Evaluation<5>>,
    visited: Vec<ScoredPosition<5>>,
}

/// The best regression at one pair of learning rates.
#[derive(Clone, Copy)]
struct GridCell {
    solution: ScoredPosition<5>,
    /// The loss, plus the standardised gradient that would take β below zero. Where β = 0 every
    /// cell has the same loss, and this still decreases towards the cells where β is positive.
    ranking_loss: f64,
    /// β times the typical size of Q1 − Q0, then γ0 and γ1. Unlike β, it suits the next cell too.
    warm_start: Vector<3>,
}

impl ModelSearch<'_> {
    fn get_min_loss(&self) -> f64 {
        self.minima
            .first()
            .map_or(f64::INFINITY, |minimum| minimum.loss)
    }

    /// Solves each cell of `grid`, which is in rows of `width`, and refines its local minima.
    fn scan_grid_and_refine_minima<'c>(
        &mut self,
        grid: impl Iterator<Item = (&'c QColumn, &'c QColumn)>,
        width: usize,
    ) {
        let mut cells: Vec<GridCell> = Vec::new();
        let mut min_loss = self.get_min_loss();
        for (index, columns) in grid.enumerate() {
            let start = if index == 0 {
                Vector::zeros()
            } else if index % width == 0 {
                cells[index - width].warm_start
            } else {
                cells[index - 1].warm_start
            };
            let cell = self.solve_regression(columns.into(), start, min_loss);
            min_loss = min_loss.min(cell.solution.loss);
            cells.push(cell);
        }
        let losses: Vec<_> = cells.iter().map(|cell| cell.ranking_loss).collect();
        for index in find_grid_minima(&losses, width)
            .into_iter()
            .take(MAX_REFINED_MINIMA)
        {
            self.descend_and_record_minimum(cells[index].solution.position);
        }
        self.visited.extend(cells.iter().map(|cell| cell.solution));
    }

    /// Optimises β, γ0 and γ1 from `start`, at the learning rates of `columns`.
    ///
    /// A cell whose loss is far above `min_loss` is solved less precisely.
    fn solve_regression(
        &self,
        columns: [&QColumn; 2],
        start: Vector<3>,
        min_loss: f64,
    ) -> GridCell {
        let q_values = columns.map(|column| &column.values[..]);
        let q_scale = estimate_rms_difference(q_values);
        let axes = [
            Axis::linear(0.0, MAX_BETA * q_scale),
            self.axes[3],
            self.axes[4],
        ];
        let mut expansion = self
            .model
            .build_expansion_matrix()
            .fixed_view::<3, 3>(2, 2)
            .into_owned();
        expansion[(0, 0)] = 1.0 / q_scale;
        let Minimum { best, next_step } = minimise(
            &axes,
            start,
            2.0 + start[0],
            |position| {
                evaluate_restricted(&expansion, position, |full| {
                    evaluate_loss_at_fixed_alphas(self.choices, q_values, full)
                })
            },
            |current, step| {
                let loose_tolerance = 0.05 + 0.05 * (current.loss - min_loss).clamp(0.0, 400.0);
                step.predicted_decrease < 2e-3
                    || (step.is_undamped && step.predicted_decrease < loose_tolerance)
            },
        );
        let loss = best.loss - next_step.predicted_decrease;
        let [scaled_beta, gamma_0, gamma_1] = next_step.destination.into();
        let gradient_at_bound = if scaled_beta == 0.0 {
            best.gradient[0].max(0.0)
        } else {
            0.0
        };
        let position = [
            columns[0].alpha,
            columns[1].alpha,
            scaled_beta / q_scale,
            gamma_0,
            gamma_1,
        ]
        .into();
        GridCell {
            solution: ScoredPosition { position, loss },
            ranking_loss: loss + gradient_at_bound / best.hessian[(0, 0)].max(1e-9).sqrt(),
            warm_start: next_step.destination,
        }
    }

    /// Descends from `start` in all the parameters, and records the result. It stops early if it
    /// approaches a known minimum, or one that is much higher than the lowest.
    fn descend_and_record_minimum(&mut self, start: Vector<5>) {
        let expansion = self.model.build_expansion_matrix();
        let min_loss = self.get_min_loss();
        let Minimum { best, .. } = minimise(
            &self.axes,
            start,
            0.7,
            |position| {
                evaluate_restricted(&expansion, position, |full| self.likelihood.evaluate(full))
            },
            |current, step| {
                let is_uncompetitive = step.is_undamped
                    && current.loss - min_loss > 2.0 + 100.0 * step.predicted_decrease;
                step.predicted_decrease < 1e-7
                    || is_uncompetitive
                    || self.minima.iter().any(|minimum| {
                        is_approaching_known_minimum(&self.axes, current, step, minimum)
                    })
            },
        );
        self.visited.push(best.get_scored_position());
        let index = self
            .minima
            .partition_point(|minimum| minimum.loss <= best.loss);
        self.minima.insert(index, best);
    }
}

/// Returns whether `step` from `current` ends near `minimum`, and is not predicted to improve on it.
fn is_approaching_known_minimum(
    axes: &[Axis; 5],
    current: &Evaluation<5>,
    step: &Step<5>,
    minimum: &Evaluation<5>,
) -> bool {
    minimum.loss <= current.loss - step.predicted_decrease + 1e-4
        && axes.iter().enumerate().all(|(i, axis)| {
            let distance = axis.convert_to_search_scale(minimum.position[i])
                - axis.convert_to_search_scale(step.destination[i]);
            distance.abs() < SAME_MINIMUM_DISTANCE
        })
}

/// Returns the root mean square of Q1 − Q0 over a sample of slots. It only scales the search.
fn estimate_rms_difference([q0, q1]: [&[f32]; 2]) -> f64 {
    let slots = (0..q0.len()).step_by(q0.len().div_ceil(MAX_Q_DIFFERENCE_SAMPLES));
    let sample_count = slots.len() as f64;
    let sum_of_squares: f64 = slots
        .map(|slot| f64::from(q1[slot] - q0[slot]).powi(2))
        .sum();
    (sum_of_squares / sample_count).sqrt().max(1e-3)
}
