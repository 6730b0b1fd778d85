//! Least squares on preference, by Gauss-Newton descents from the best points of a grid.
//!
//! A memory is one average of past rates, and its decay is that average's c or β.

use super::model::{
    AveragingModel, ChoiceRule, FIRST_RULE_PARAMETER_INDEX, FIRST_WEIGHT_INDEX, PARAMETER_COUNT,
    ParameterVector,
};
use super::rate_history::RateHistory;
use crate::OptionPair;
use crate::optimise::{Axis, Evaluation, Matrix, ScoredPosition, minimise};
use itertools::{Itertools, iproduct, izip};
use std::iter::zip;
use std::mem;

/// The number of grid steps along each decay, for one, two and three memories.
const DECAY_GRID_STEPS_BY_COMPONENT_COUNT: [usize; 3] = [32, 12, 8];
const TWO_COMPONENT_WEIGHT_GRID: &[f64] = &[
    1e-24, 1e-18, 1e-12, 1e-8, 1e-5, 1e-3, 0.01, 0.05, 0.2, 0.5, 0.8, 0.95, 0.99, 0.999,
];
const THREE_COMPONENT_WEIGHT_GRID: &[f64] = &[1e-20, 1e-12, 1e-7, 1e-4, 0.01, 0.1, 0.5, 0.9, 0.99];
/// The number of grid steps along the choice rule's sensitivity or gain.
const RULE_PARAMETER_GRID_STEPS: usize = 6;
/// The number of grid steps along the decay that is added to a nested model's optimum.
const ADDED_DECAY_STEPS: usize = 8;
/// The number of grid points that are descended from.
const DESCENT_COUNT: usize = 40;
const FINITE_DIFFERENCE_STEP: f64 = 1e-6;
/// A smaller sum of squares is rounding error.
pub(super) const MIN_RSS: f64 = 1e-18;

/// The options' values on one day, and the share of responses on A that they predict.
pub(super) struct Prediction {
    pub values: OptionPair,
    pub preference: f64,
}

/// Computes one model's predictions for a list of days.
#[derive(Clone, Copy)]
pub(super) struct Predictor<'a> {
    pub history: &'a RateHistory,
    pub model: AveragingModel,
    pub rule: ChoiceRule,
    /// The days to predict, in ascending order. None may precede the first paid day.
    pub days: &'a [i32],
}

impl Predictor<'_> {
    /// Returns the values on each day of one memory with `decay`.
    fn compute_component_average(&self, decay: f64) -> Vec<OptionPair> {
        if self.model.is_exponential() {
            self.history.compute_exponential_averages(decay, self.days)
        } else {
            self.history.compute_power_law_averages(decay, self.days)
        }
    }

    fn compute_component_averages(&self, parameters: &ParameterVector) -> Vec<Vec<OptionPair>> {
        let decays = parameters
            .iter()
            .take(self.model.count_component_averages());
        decays
            .map(|&decay| self.compute_component_average(decay))
            .collect()
    }

    /// Returns each day's prediction from `memories`, with the weights and rule in `parameters`.
    fn predict_from_components(
        &self,
        memories: &[impl AsRef<[OptionPair]>],
        parameters: &ParameterVector,
    ) -> impl Iterator<Item = Prediction> {
        let weights = self.model.compute_memory_weights(parameters);
        (0..self.days.len()).map(move |day_index| {
            let mut values = [0.0; 2];
            for (weight, memory) in zip(weights, memories) {
                let [a, b] = memory.as_ref()[day_index];
                values[0] += weight * a;
                values[1] += weight * b;
            }
            Prediction {
                values,
                preference: self.rule.compute_preference(values, parameters),
            }
        })
    }

    fn compute_preferences(
        &self,
        memories: &[Vec<OptionPair>],
        parameters: &ParameterVector,
    ) -> Vec<f64> {
        self.predict_from_components(memories, parameters)
            .map(|prediction| prediction.preference)
            .collect()
    }

    /// Returns the prediction for each of `days`.
    pub(super) fn predict_days(&self, parameters: &ParameterVector) -> Vec<Prediction> {
        self.predict_from_components(&self.compute_component_averages(parameters), parameters)
            .collect()
    }
}

/// The fit of one model to one subject's preferences.
pub(super) struct LeastSquaresProblem<'a> {
    pub predictor: Predictor<'a>,
    /// The observed preference on each of the predictor's days.
    pub observed_preferences: &'a [f64],
    pub axes: [Axis; PARAMETER_COUNT],
}

impl LeastSquaresProblem<'_> {
    pub(super) fn compute_rss(&self, parameters: &ParameterVector) -> f64 {
        self.compute_rss_from_components(
            &self.predictor.compute_component_averages(parameters),
            parameters,
        )
    }

    fn compute_rss_from_components(
        &self,
        memories: &[impl AsRef<[OptionPair]>],
        parameters: &ParameterVector,
    ) -> f64 {
        let days = zip(
            self.predictor.predict_from_components(memories, parameters),
            self.observed_preferences,
        );
        days.map(|(prediction, observed)| (prediction.preference - observed).powi(2))
            .sum()
    }

    /// Returns the profile loss for normal errors, n/2 ln RSS, with Gauss-Newton derivatives.
    pub(super) fn evaluate(&self, position: ParameterVector) -> Evaluation<PARAMETER_COUNT> {
        let mut memories = self.predictor.compute_component_averages(&position);
        let predicted = self.predictor.compute_preferences(&memories, &position);
        let jacobian = self.compute_jacobian(&position, &mut memories, &predicted);
        let mut rss = MIN_RSS;
        let mut gradient = ParameterVector::zeros();
        let mut hessian = Matrix::zeros();
        for (slopes, predicted, observed) in izip!(&jacobian, &predicted, self.observed_preferences)
        {
            rss += (predicted - observed).powi(2);
            gradient += slopes * (predicted - observed);
            hessian += slopes * slopes.transpose();
        }
        let n = self.observed_preferences.len() as f64;
        Evaluation {
            position,
            loss: n / 2.0 * rss.ln(),
            gradient: gradient * (n / rss),
            hessian: hessian * (n / rss),
        }
    }

    /// Returns the gradient of each day's `predicted` preference at `position`, by finite differences
    /// towards the middle of each range. `memories` are those at `position`, and are restored.
    fn compute_jacobian(
        &self,
        position: &ParameterVector,
        memories: &mut [Vec<OptionPair>],
        predicted: &[f64],
    ) -> Vec<ParameterVector> {
        let mut jacobian = vec![ParameterVector::zeros(); predicted.len()];
        for (index, axis) in self.axes.iter().enumerate() {
            if !axis.is_free() {
                continue;
            }
            let to_middle = (axis.low + axis.high) / 2.0 - position[index];
            let scale = axis.compute_scale_derivatives(position[index]).first;
            let step = (FINITE_DIFFERENCE_STEP * scale).copysign(to_middle);
            let mut perturbed = *position;
            perturbed[index] += step;
            // Only a decay changes a memory.
            let preferences = if index < memories.len() {
                let original = mem::replace(
                    &mut memories[index],
                    self.predictor.compute_component_average(perturbed[index]),
                );
                let preferences = self.predictor.compute_preferences(memories, &perturbed);
                memories[index] = original;
                preferences
            } else {
                self.predictor.compute_preferences(memories, &perturbed)
            };
            for (slopes, after, before) in izip!(&mut jacobian, preferences, predicted) {
                slopes[index] = (after - before) / step;
            }
        }
        jacobian
    }

    /// Returns each local minimum that is reached, lowest first. The lowest is no worse than
    /// `nested_optimum`, which is that of the model nested in this one.
    pub(super) fn find_local_minima(
        &self,
        nested_optimum: Option<ParameterVector>,
    ) -> Vec<ScoredPosition<PARAMETER_COUNT>> {
        let mut starts = self.select_grid_starts();
        if let Some(nested) = nested_optimum {
            starts.extend(self.list_starts_from_nested_optimum(nested));
        }
        let mut minima = Vec::with_capacity(starts.len());
        for start in starts {
            let best = minimise(
                &self.axes,
                start,
                1.0,
                |position| self.evaluate(position),
                |_, step| step.predicted_decrease < 1e-7,
            )
            .best;
            minima.push(ScoredPosition {
                position: self.predictor.model.sort_components_by_decay(best.position),
                loss: best.loss,
            });
        }
        minima.sort_by(|a, b| a.loss.total_cmp(&b.loss));
        minima
    }

    /// Returns the values that divide the axis of parameter `index` into `step_count` equal steps,
    /// or its one value if it is fixed.
    fn list_grid_values(&self, index: usize, step_count: usize) -> Vec<f64> {
        let axis = self.axes[index];
        if !axis.is_free() {
            return vec![axis.low];
        }
        (0..=step_count)
            .map(|step| axis.interpolate(step as f64 / step_count as f64))
            .collect()
    }

    /// Returns the best sets of decays on the grid, each with its best weights and rule parameters.
    fn select_grid_starts(&self) -> Vec<ParameterVector> {
        let memory_count = self.predictor.model.count_component_averages();
        let decays =
            self.list_grid_values(0, DECAY_GRID_STEPS_BY_COMPONENT_COUNT[memory_count - 1]);
        let memories = decays
            .iter()
            .map(|&decay| self.predictor.compute_component_average(decay))
            .collect_vec();
        let [first_weights, second_weights]: [&[f64]; 2] = match memory_count {
            1 => [&[0.0], &[0.0]],
            2 => [TWO_COMPONENT_WEIGHT_GRID, &[0.0]],
            _ => [THREE_COMPONENT_WEIGHT_GRID; 2],
        };
        // The middle of b's scale is no bias.
        let bias = self.axes[FIRST_RULE_PARAMETER_INDEX + 1].interpolate(0.5);
        let settings = iproduct!(
            first_weights,
            second_weights,
            self.list_grid_values(FIRST_RULE_PARAMETER_INDEX, RULE_PARAMETER_GRID_STEPS)
        )
        .collect_vec();

        let mut candidates = Vec::new();
        for indices in (0..decays.len()).combinations(memory_count) {
            let mut position = ParameterVector::zeros();
            for (memory, &index) in indices.iter().enumerate() {
                position[memory] = decays[index];
            }
            position[FIRST_RULE_PARAMETER_INDEX + 1] = bias;
            let selected = indices.iter().map(|&index| &memories[index]).collect_vec();
            let scored = settings
                .iter()
                .map(|&(&first_weight, &second_weight, sensitivity)| {
                    position[FIRST_WEIGHT_INDEX] = first_weight;
                    position[FIRST_WEIGHT_INDEX + 1] = second_weight;
                    position[FIRST_RULE_PARAMETER_INDEX] = sensitivity;
                    ScoredPosition {
                        position,
                        loss: self.compute_rss_from_components(&selected, &position),
                    }
                });
            if let Some(best) = scored.min_by(|a, b| a.loss.total_cmp(&b.loss)) {
                candidates.push(best);
            }
        }
        let best = candidates
            .into_iter()
            .k_smallest_by(DESCENT_COUNT, |a, b| a.loss.total_cmp(&b.loss));
        best.map(|candidate| candidate.position).collect()
    }

    /// Returns `nested` with a further memory of each decay, at zero weight and at a small one.
    fn list_starts_from_nested_optimum(&self, nested: ParameterVector) -> Vec<ParameterVector> {
        if self.predictor.model.count_component_averages() == 1 {
            return vec![nested];
        }
        let mut starts = Vec::new();
        for decay in self.list_grid_values(0, ADDED_DECAY_STEPS) {
            for weight in [0.0, 0.02] {
                let mut start = nested;
                start[0] = decay;
                start[1] = nested[0];
                start[2] = nested[1];
                start[FIRST_WEIGHT_INDEX] = weight;
                start[FIRST_WEIGHT_INDEX + 1] = nested[FIRST_WEIGHT_INDEX];
                starts.push(start);
            }
        }
        starts
    }
}
