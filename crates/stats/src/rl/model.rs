//! The six models, as restrictions of the full model.

use crate::optimise::{Axis, Evaluation, Matrix, Vector};
use serde::Serialize;

pub(crate) const MAX_BETA: f64 = 10.0;
const GAMMA_AXIS: Axis = Axis::linear(-10.0, 10.0);

/// A Q-learning model. Each variant is declared after those nested in it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    strum::Display,
    strum::VariantArray,
    strum::EnumString,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum QLearningModel {
    /// The model has one learning rate and no stay bias.
    Simple,
    /// The model has one learning rate and one stay bias.
    SimpleBiased,
    /// The model has one learning rate, and a stay bias for each option.
    SimpleDualBiased,
    /// The model has a learning rate for each option and no stay bias.
    Asymmetric,
    /// The model has a learning rate for each option and one stay bias.
    AsymmetricBiased,
    /// The model has a learning rate and a stay bias for each option.
    AsymmetricDualBiased,
}

/// The full model's parameters. A simpler model repeats a value or has zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct QLearningParameters {
    /// Option 0's learning rate.
    pub alpha_0: f64,
    /// Option 1's learning rate.
    pub alpha_1: f64,
    /// The inverse temperature.
    pub beta: f64,
    /// The bias to stay with option 0.
    pub gamma_0: f64,
    /// The bias to stay with option 1.
    pub gamma_1: f64,
}

impl From<Vector<5>> for QLearningParameters {
    fn from(vector: Vector<5>) -> Self {
        let [alpha_0, alpha_1, beta, gamma_0, gamma_1] = vector.into();
        Self {
            alpha_0,
            alpha_1,
            beta,
            gamma_0,
            gamma_1,
        }
    }
}

impl QLearningModel {
    pub(super) fn count_learning_rates(self) -> usize {
        match self {
            Self::Simple | Self::SimpleBiased | Self::SimpleDualBiased => 1,
            Self::Asymmetric | Self::AsymmetricBiased | Self::AsymmetricDualBiased => 2,
        }
    }

    fn count_stay_biases(self) -> usize {
        match self {
            Self::Simple | Self::Asymmetric => 0,
            Self::SimpleBiased | Self::AsymmetricBiased => 1,
            Self::SimpleDualBiased | Self::AsymmetricDualBiased => 2,
        }
    }

    pub(super) fn count_parameters(self) -> usize {
        self.count_learning_rates() + 1 + self.count_stay_biases()
    }

    /// Returns whether `other` is this model or a restriction of it.
    pub(super) fn equals_or_generalises(self, other: Self) -> bool {
        self.count_learning_rates() >= other.count_learning_rates()
            && self.count_stay_biases() >= other.count_stay_biases()
    }

    /// Returns the name of each parameter. A parameter that both options share has no suffix.
    pub(super) fn get_parameter_names(self) -> [&'static str; 5] {
        let alpha = if self.count_learning_rates() == 2 {
            "alpha_0"
        } else {
            "alpha"
        };
        let gamma = if self.count_stay_biases() == 2 {
            "gamma_0"
        } else {
            "gamma"
        };
        [alpha, "alpha_1", "beta", gamma, "gamma_1"]
    }

    /// Returns whether the model estimates the parameter at `index` in a parameter vector.
    pub(super) fn has_parameter(self, index: usize) -> bool {
        let bias_count = self.count_stay_biases();
        [
            true,
            self.count_learning_rates() == 2,
            true,
            bias_count >= 1,
            bias_count == 2,
        ][index]
    }

    /// Returns each parameter's axis. A parameter that the model lacks is fixed at zero.
    pub(super) fn build_axes(self, alpha_axis: Axis, beta_axis: Axis) -> [Axis; 5] {
        let mut axes = [alpha_axis, alpha_axis, beta_axis, GAMMA_AXIS, GAMMA_AXIS];
        for (index, axis) in axes.iter_mut().enumerate() {
            if !self.has_parameter(index) {
                *axis = Axis::fixed(0.0);
            }
        }
        axes
    }

    /// Returns the matrix that maps this model's parameters to the full model's, by copying α0 to
    /// α1 and γ0 to γ1 where they are shared.
    pub(super) fn build_expansion_matrix(self) -> Matrix<5> {
        let mut expansion = Matrix::<5>::identity();
        if self.count_learning_rates() == 1 {
            expansion.swap((1, 1), (1, 0));
        }
        if self.count_stay_biases() < 2 {
            expansion.swap((4, 4), (4, 3));
        }
        expansion
    }
}

/// Calls `evaluate_full` at `expansion` × `position`, and returns the result with its derivatives
/// taken in `position`.
pub(super) fn evaluate_restricted<const N: usize>(
    expansion: &Matrix<N>,
    position: Vector<N>,
    evaluate_full: impl FnOnce(Vector<N>) -> Evaluation<N>,
) -> Evaluation<N> {
    let full = evaluate_full(expansion * position);
    Evaluation {
        position,
        loss: full.loss,
        gradient: expansion.tr_mul(&full.gradient),
        hessian: expansion.tr_mul(&full.hessian) * expansion,
    }
}
