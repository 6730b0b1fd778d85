//! Runs a protocol's draws, which assign random or sequential values to variables.
//!
//! Sessions are replayed from their seeds, so the order of the random numbers must not change.

use super::step::{SessionHalt, StepResult, StimulusStep};
use crate::{Distribution, DrawId, Expr, SamplingMethod, Value, VariableId};
use operant_random::SeededRng;
use std::ops::RangeInclusive;

/// The most samples that are tried for one value of a bounded distribution.
const MAX_REJECTION_ATTEMPTS: usize = 10_000;

/// A [`Distribution`] whose parameters have been evaluated.
enum EvaluatedDistribution {
    Uniform { low: f64, high: f64 },
    Exponential { mean: f64 },
    Normal { mean: f64, sd: f64 },
}

impl EvaluatedDistribution {
    /// Returns the first sample in `bounds` (rejection sampling), or `None` after too many attempts.
    fn sample_within(&self, bounds: RangeInclusive<f64>, rng: &mut SeededRng) -> Option<f64> {
        for _ in 0..MAX_REJECTION_ATTEMPTS {
            let sample = match *self {
                Self::Uniform { low, high } => low + (high - low) * rng.sample_nonzero_uniform(),
                Self::Exponential { mean } => -mean * libm::log(rng.sample_nonzero_uniform()),
                Self::Normal { mean, sd } => mean + sd * rng.sample_standard_normal(),
            };
            if bounds.contains(&sample) {
                return Some(sample);
            }
        }
        None
    }
}

impl StimulusStep<'_> {
    /// Assigns the next item or sample of draw `id` to its variables.
    pub(super) fn run_draw(&mut self, id: DrawId) -> StepResult {
        let draw = &self.config.program.draws[id];
        let sampler = &mut self.state.draw_samplers[id.0];
        let item_count = draw.items.len();
        let item_index = match &draw.sampling_method {
            SamplingMethod::Shuffle { copies } => {
                sampler.next_shuffled_index(item_count * copies) / copies
            }
            SamplingMethod::Sequential { copies } => {
                sampler.next_sequential_index(item_count * copies) / copies
            }
            SamplingMethod::Random {
                probabilities: None,
            } => sampler.rng.sample_index(item_count),
            SamplingMethod::Random {
                probabilities: Some(probabilities),
            } => {
                let quantile = sampler.rng.sample_nonzero_uniform();
                self.find_index_at_quantile(&draw.name, probabilities, quantile)?
            }
            SamplingMethod::Continuous {
                distribution,
                bounds,
            } => {
                for &variable in &draw.target_variables {
                    self.assign_sample(id, variable, distribution, bounds.as_ref())?;
                }
                return Ok(());
            }
        };
        for (&variable, expr) in draw.target_variables.iter().zip(&draw.items[item_index]) {
            self.assign_variable(variable, expr)?;
        }
        Ok(())
    }

    /// Returns the index of the item whose share of the unit interval contains `quantile`.
    ///
    /// Fails if `probabilities` do not sum to 1.
    fn find_index_at_quantile(
        &mut self,
        draw_name: &str,
        probabilities: &[Expr],
        quantile: f64,
    ) -> StepResult<usize> {
        let mut sum = 0.0;
        let mut chosen_index = 0;
        for (index, expr) in probabilities.iter().enumerate() {
            let probability = self.evaluate_as(expr, Value::to_probability)?;
            if probability > 0.0 && sum < quantile {
                chosen_index = index;
            }
            sum += probability;
        }
        if !SamplingMethod::is_valid_probability_sum(sum) {
            return Err(SessionHalt::from_fault(format!(
                "the odds of `{draw_name}` sum to {sum}, not 1"
            )));
        }
        Ok(chosen_index)
    }

    /// Assigns to `variable` a sample of `distribution` within `bounds`. A duration is never negative.
    fn assign_sample(
        &mut self,
        id: DrawId,
        variable: VariableId,
        distribution: &Distribution,
        bounds: Option<&[Expr; 2]>,
    ) -> StepResult {
        let is_duration = matches!(self.state.variables[variable.0], Value::Duration(_));
        let distribution = self.evaluate_distribution(distribution)?;
        let mut minimum = f64::NEG_INFINITY;
        let mut maximum = f64::INFINITY;
        if let Some([lower, upper]) = bounds {
            minimum = self.evaluate_as(lower, Value::to_f64)?;
            maximum = self.evaluate_as(upper, Value::to_f64)?;
        }
        if is_duration {
            minimum = minimum.max(0.0);
        }
        let rng = &mut self.state.draw_samplers[id.0].rng;
        let Some(sample) = distribution.sample_within(minimum..=maximum, rng) else {
            let name = &self.config.program.draws[id].name;
            return Err(SessionHalt::from_fault(format!(
                "the draw `{name}` hardly ever falls within its bounds"
            )));
        };
        let value = if is_duration {
            Value::Duration(sample.round())
        } else {
            Value::Number(sample)
        };
        self.set_variable(variable, value);
        Ok(())
    }

    fn evaluate_distribution(
        &mut self,
        distribution: &Distribution,
    ) -> StepResult<EvaluatedDistribution> {
        Ok(match distribution {
            Distribution::Uniform([low, high]) => EvaluatedDistribution::Uniform {
                low: self.evaluate_as(low, Value::to_f64)?,
                high: self.evaluate_as(high, Value::to_f64)?,
            },
            Distribution::Exponential(mean) => EvaluatedDistribution::Exponential {
                mean: self.evaluate_as(mean, Value::to_f64)?,
            },
            Distribution::Normal { mean, sd } => EvaluatedDistribution::Normal {
                mean: self.evaluate_as(mean, Value::to_f64)?,
                sd: self.evaluate_as(sd, Value::to_f64)?,
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rejection_sampling_respects_the_bounds_or_fails() {
        let mut rng = SeededRng::new(1, "draw", "delay");
        let uniform = EvaluatedDistribution::Uniform {
            low: 0.0,
            high: 10.0,
        };
        let sample = uniform.sample_within(2.0..=2.5, &mut rng).unwrap();
        assert!((2.0..=2.5).contains(&sample));
        assert_eq!(uniform.sample_within(11.0..=12.0, &mut rng), None);
    }
}
