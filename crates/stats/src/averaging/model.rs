//! The six ways to value an option, and the three ways to choose between values.

use crate::optimise::{Axis, Vector};
use crate::{OptionPair, logistic};
use serde::Serialize;
use strum::{Display, EnumString, VariantArray};

/// The length of a [`ParameterVector`].
pub(super) const PARAMETER_COUNT: usize = 7;
/// The index of the first of the two weights.
pub(super) const FIRST_WEIGHT_INDEX: usize = 3;
/// The index of the first of the choice rule's two parameters.
pub(super) const FIRST_RULE_PARAMETER_INDEX: usize = 5;

/// Three memories' decays, two weights, and the choice rule's two parameters. Unused ones are zero.
pub(super) type ParameterVector = Vector<PARAMETER_COUNT>;

const BETA_AXIS: Axis = Axis::log_odds(1e-3, 1.0 - 1e-3, 2e-3, 2e-3);
const C_AXIS: Axis = Axis::log_odds(0.0, 10.0, 1.0, 10.0);
/// After a gap a short memory has all but vanished, so a minute weight on a long one can decide.
const WEIGHT_AXIS: Axis = Axis::log_odds(0.0, 1.0, 1e-30, 1e-4);

/// A way to value an option from its past rates. Each variant is declared after the one nested in
/// it.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Serialize,
    Display,
    EnumString,
    VariantArray,
    strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum AveragingModel {
    /// The temporal weighting rule weights each day by the reciprocal of its age.
    Twr,
    /// The scaled temporal weighting rule weights each day by its age to the power −c.
    Stwr,
    /// The value is an exponentially weighted moving average with learning rate β.
    Ewma,
    /// The value is a weighted sum of two exponential averages.
    Ewma2,
    /// The value is a weighted sum of two scaled temporal weightings.
    Stwr2,
    /// The value is a weighted sum of three exponential averages.
    Ewma3,
}

/// A rule that converts two values into a preference.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Display, EnumString, strum::VariantNames,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case", ascii_case_insensitive)]
pub enum ChoiceRule {
    /// The response ratio A / B is VA / VB.
    #[default]
    Matching,
    /// The response ratio A / B is b (VA / VB)^s.
    #[strum(to_string = "generalised", serialize = "generalized")]
    Generalised,
    /// The response ratio A / B is exp(gain (VA − VB)).
    Softmax,
}

impl AveragingModel {
    /// The names of the models, as `FromStr` accepts them.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// Returns the number of averages of which the value is a weighted sum.
    pub(super) fn count_component_averages(self) -> usize {
        match self {
            Self::Twr | Self::Stwr | Self::Ewma => 1,
            Self::Ewma2 | Self::Stwr2 => 2,
            Self::Ewma3 => 3,
        }
    }

    pub(super) fn is_exponential(self) -> bool {
        matches!(self, Self::Ewma | Self::Ewma2 | Self::Ewma3)
    }

    /// Returns the largest model that is a restriction of this one.
    pub(super) fn get_nested_model(self) -> Option<Self> {
        match self {
            Self::Twr | Self::Ewma => None,
            Self::Stwr => Some(Self::Twr),
            Self::Stwr2 => Some(Self::Stwr),
            Self::Ewma2 => Some(Self::Ewma),
            Self::Ewma3 => Some(Self::Ewma2),
        }
    }

    /// Returns the name and axis of each entry of a [`ParameterVector`]. An unused entry has an empty
    /// name. The range of the softmax gain is inversely proportional to `max_rate`.
    pub(super) fn list_parameters(
        self,
        rule: ChoiceRule,
        max_rate: f64,
    ) -> [(&'static str, Axis); PARAMETER_COUNT] {
        let decays: &[_] = match self {
            Self::Twr => &[("c", Axis::fixed(1.0))],
            Self::Stwr => &[("c", C_AXIS)],
            Self::Stwr2 => &[("c_1", C_AXIS), ("c_2", C_AXIS)],
            Self::Ewma => &[("beta", BETA_AXIS)],
            _ => &[
                ("beta_1", BETA_AXIS),
                ("beta_2", BETA_AXIS),
                ("beta_3", BETA_AXIS),
            ][..self.count_component_averages()],
        };
        let weights = &[("weight_1", WEIGHT_AXIS), ("weight_2", WEIGHT_AXIS)][..decays.len() - 1];
        let gain = Axis::log_odds(0.0, 1e3 / max_rate, 0.1 / max_rate, 1e4 / max_rate);
        let rule_parameters: &[_] = match rule {
            ChoiceRule::Matching => &[],
            ChoiceRule::Generalised => &[
                ("s", Axis::log_odds(0.0, 10.0, 0.1, 100.0)),
                ("b", Axis::log_odds(0.01, 100.0, 0.01, 1e3)),
            ],
            ChoiceRule::Softmax => &[("gain", gain)],
        };
        let mut entries = [("", Axis::fixed(0.0)); PARAMETER_COUNT];
        for (offset, part) in [
            (0, decays),
            (FIRST_WEIGHT_INDEX, weights),
            (FIRST_RULE_PARAMETER_INDEX, rule_parameters),
        ] {
            entries[offset..offset + part.len()].copy_from_slice(part);
        }
        entries
    }

    /// Returns each memory's weight. The second weight parameter is a share of what the first leaves.
    pub(super) fn compute_memory_weights(self, parameters: &ParameterVector) -> [f64; 3] {
        let first = parameters[FIRST_WEIGHT_INDEX];
        let second = parameters[FIRST_WEIGHT_INDEX + 1];
        match self.count_component_averages() {
            1 => [1.0, 0.0, 0.0],
            2 => [first, 1.0 - first, 0.0],
            _ => [
                first,
                (1.0 - first) * second,
                (1.0 - first) * (1.0 - second),
            ],
        }
    }

    /// Returns equivalent parameters with the memories from longest to shortest. In the opposite
    /// order, a very small weight would be lost to rounding in 1 − weight.
    pub(super) fn sort_components_by_decay(
        self,
        mut parameters: ParameterVector,
    ) -> ParameterVector {
        let weights = self.compute_memory_weights(&parameters);
        let mut memories: Vec<_> = (0..self.count_component_averages())
            .map(|i| (parameters[i], weights[i]))
            .collect();
        memories.sort_by(|(a, _), (b, _)| a.total_cmp(b));
        for (i, &(decay, weight)) in memories.iter().enumerate() {
            parameters[i] = decay;
            if i + 1 < memories.len() {
                let remaining_weight: f64 = memories[i..].iter().map(|(_, weight)| weight).sum();
                parameters[FIRST_WEIGHT_INDEX + i] = if remaining_weight > 0.0 {
                    weight / remaining_weight
                } else {
                    0.0
                };
            }
        }
        parameters
    }
}

impl ChoiceRule {
    /// The names of the rules, as `FromStr` accepts them.
    pub const NAMES: &[&str] = <Self as strum::VariantNames>::VARIANTS;

    /// Returns the share of behaviour on A, for values `a` and `b` that are not both zero.
    pub(super) fn compute_preference(
        self,
        [a, b]: OptionPair,
        parameters: &ParameterVector,
    ) -> f64 {
        match self {
            Self::Matching => a / (a + b),
            Self::Generalised => {
                let log_ratio = (a / b).ln().clamp(-700.0, 700.0);
                logistic(
                    parameters[FIRST_RULE_PARAMETER_INDEX] * log_ratio
                        + parameters[FIRST_RULE_PARAMETER_INDEX + 1].ln(),
                )
            }
            Self::Softmax => logistic(parameters[FIRST_RULE_PARAMETER_INDEX] * (a - b)),
        }
    }
}
