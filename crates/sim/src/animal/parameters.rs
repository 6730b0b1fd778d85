//! The parameters that distinguish one virtual animal from another.

use anyhow::{Result, bail, ensure};
use operant_board::InputLine;
use operant_random::SeededRng;
use std::slice;

/// The median discount rate of a population, per second.
const MEDIAN_DISCOUNT_RATE: f64 = 0.15;

/// An animal's Q-learning parameters for option 0 and option 1, and its speed and attention.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct AnimalParameters {
    /// The learning rate for each option, from 0 to 1.
    pub alpha: [f64; 2],
    /// The inverse temperature, which scales the effect of learned values on choice.
    pub beta: f64,
    /// The perseveration weight for each option; a positive value favours repeating a choice.
    pub gamma: [f64; 2],
    /// The divisor of the random part of every latency.
    pub vigour: f64,
    /// The preference for option 1, in log odds.
    pub option_1_bias: f64,
    /// The hyperbolic discount rate k: a pellet that is delayed by d seconds is worth 1 / (1 + k d).
    pub discount_rate: f64,
    /// The divisor of the time that the animal takes to notice a light.
    pub detection_speed: f64,
    /// The probability that the animal loses track of a light, however practised it is.
    pub lapse_probability: f64,
    /// The input line of option 1. Every other line is option 0.
    pub option_1_line: Option<InputLine>,
}

impl Default for AnimalParameters {
    fn default() -> Self {
        Self {
            alpha: [0.15; 2],
            beta: 0.5,
            gamma: [0.5; 2],
            vigour: 1.0,
            option_1_bias: 0.0,
            discount_rate: 0.0,
            detection_speed: 1.0,
            lapse_probability: 0.04,
            option_1_line: None,
        }
    }
}

impl AnimalParameters {
    /// Draws one animal from a population that is centred on the defaults, and discounts delays.
    pub(crate) fn sample_from_population(rng: &mut SeededRng) -> Self {
        let defaults = Self::default();
        // A seed's animal depends on the order of these draws.
        let gamma = defaults.gamma[0] + 0.25 * rng.sample_standard_normal();
        let option_1_bias = 0.3 * rng.sample_standard_normal();
        let alpha = sample_log_normal(rng, defaults.alpha[0], 0.3).min(1.0);
        let beta = sample_log_normal(rng, defaults.beta, 0.25);
        let vigour = sample_log_normal(rng, defaults.vigour, 0.2);
        let discount_rate = sample_log_normal(rng, MEDIAN_DISCOUNT_RATE, 0.5);
        let detection_speed = sample_log_normal(rng, defaults.detection_speed, 0.2);
        let lapse_probability = sample_log_normal(rng, defaults.lapse_probability, 0.4);
        Self {
            alpha: [alpha; 2],
            beta,
            gamma: [gamma; 2],
            vigour,
            option_1_bias,
            discount_rate,
            detection_speed,
            lapse_probability,
            option_1_line: None,
        }
    }

    /// Returns the animal's bias toward the input `line`, in log odds.
    pub(super) fn get_bias(&self, line: InputLine) -> f64 {
        self.option_1_bias * self.get_option_index(line) as f64
    }

    /// Returns 1 if `line` is the input of option 1, and 0 otherwise.
    pub(super) fn get_option_index(&self, line: InputLine) -> usize {
        usize::from(self.option_1_line == Some(line))
    }

    /// Sets the parameter that fits call `name`.
    ///
    /// Fails if there is no such parameter, or `value` is outside its range.
    pub fn set_parameter(&mut self, name: &str, value: f64) -> Result<()> {
        let (fields, range) = match name {
            "alpha" => (&mut self.alpha[..], 0.0..=1.0),
            "alpha_0" => (&mut self.alpha[..1], 0.0..=1.0),
            "alpha_1" => (&mut self.alpha[1..], 0.0..=1.0),
            "beta" => (slice::from_mut(&mut self.beta), 0.0..=10.0),
            "gamma" => (&mut self.gamma[..], -10.0..=10.0),
            "gamma_0" => (&mut self.gamma[..1], -10.0..=10.0),
            "gamma_1" => (&mut self.gamma[1..], -10.0..=10.0),
            "vigour" => (slice::from_mut(&mut self.vigour), 0.001..=10.0),
            "bias" => (slice::from_mut(&mut self.option_1_bias), -10.0..=10.0),
            "k" => (slice::from_mut(&mut self.discount_rate), 0.0..=100.0),
            "attention" => (slice::from_mut(&mut self.detection_speed), 0.01..=1000.0),
            "lapse" => (slice::from_mut(&mut self.lapse_probability), 0.0..=1.0),
            _ => bail!(
                "an animal has no `{name}`; choose from alpha, alpha_0, alpha_1, beta, gamma, \
                 gamma_0, gamma_1, bias, k, vigour, attention, lapse"
            ),
        };
        ensure!(
            range.contains(&value),
            "{name} must be from {} to {}, and is {value}",
            range.start(),
            range.end()
        );
        fields.fill(value);
        Ok(())
    }
}

/// Draws from the log-normal distribution with this `median`, whose logarithm has the SD `log_sd`.
fn sample_log_normal(rng: &mut SeededRng, median: f64, log_sd: f64) -> f64 {
    median * libm::exp(log_sd * rng.sample_standard_normal())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_sets_one_option_and_a_rejected_value_sets_none() {
        let mut parameters = AnimalParameters::default();
        parameters.set_parameter("alpha_1", 0.9).unwrap();
        assert_eq!(parameters.alpha, [0.15, 0.9]);

        let error = parameters.set_parameter("alpha", 2.0).unwrap_err();
        assert_eq!(error.to_string(), "alpha must be from 0 to 1, and is 2");
        assert_eq!(parameters.alpha, [0.15, 0.9]);
    }
}
