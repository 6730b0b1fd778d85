//! The terms that a response's distribution contributes to the Laplace criterion.

use statrs::function::gamma::{digamma, ln_gamma};
use std::f64::consts::TAU;

/// A response distribution and its link function.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Family {
    /// The binomial distribution, with the logit link.
    Binomial,
    /// The gamma distribution, with the log link.
    Gamma {
        /// The sum of the responses' logarithms, which pooled rows do not preserve.
        log_response_sum: f64,
    },
    /// The normal distribution, with the identity link.
    Gaussian,
}

/// One observation's loss, and its derivatives in the linear predictor.
pub(super) struct ObservationTerms {
    /// Half the deviance, up to a constant.
    pub half_deviance: f64,
    /// The first derivative of the log likelihood.
    pub score: f64,
    /// The observed second derivative of `half_deviance`.
    pub curvature: f64,
    /// The derivative of the expected curvature.
    pub expected_curvature_derivative: f64,
}

/// The criterion without its log determinant, and its derivatives in the two totals that it combines.
pub(super) struct PenalisedLoss {
    pub loss: f64,
    pub deviance_slope: f64,
    pub penalty_slope: f64,
}

impl Family {
    /// Returns the terms of the response `y` at the linear `predictor`.
    pub(super) fn evaluate_observation(self, predictor: f64, y: f64) -> ObservationTerms {
        match self {
            Self::Binomial => {
                // The odds of the less likely outcome cannot overflow.
                let odds = (-predictor.abs()).exp();
                let max_probability = 1.0 / (1.0 + odds);
                let mean = if predictor > 0.0 {
                    max_probability
                } else {
                    odds * max_probability
                };
                let curvature = odds * max_probability * max_probability;
                ObservationTerms {
                    half_deviance: predictor.max(0.0) - max_probability.ln() - y * predictor,
                    score: y - mean,
                    curvature,
                    expected_curvature_derivative: curvature * (1.0 - 2.0 * mean),
                }
            }
            Self::Gamma { .. } => {
                let ratio = y * (-predictor).exp();
                ObservationTerms {
                    half_deviance: predictor + ratio - 1.0,
                    score: ratio - 1.0,
                    curvature: ratio,
                    expected_curvature_derivative: 0.0,
                }
            }
            Self::Gaussian => {
                let score = y - predictor;
                ObservationTerms {
                    half_deviance: score * score / 2.0,
                    score,
                    curvature: 1.0,
                    expected_curvature_derivative: 0.0,
                }
            }
        }
    }

    /// Combines the total `half_deviance` of `n` observations with `penalty`, which is half the
    /// squared length of all the spherical random effects. Any dispersion is profiled out.
    pub(super) fn compute_penalised_loss(
        self,
        n: f64,
        half_deviance: f64,
        penalty: f64,
    ) -> PenalisedLoss {
        match self {
            Self::Binomial => PenalisedLoss {
                loss: half_deviance + penalty,
                deviance_slope: 1.0,
                penalty_slope: 1.0,
            },
            // lme4 takes the shape from the deviance, and counts it with a constant 1.
            Self::Gamma { log_response_sum } => {
                let shape = n / (2.0 * (half_deviance - log_response_sum));
                let log_density =
                    n * (shape * shape.ln() - ln_gamma(shape) - shape - 0.5) - log_response_sum;
                PenalisedLoss {
                    loss: 1.0 - log_density + penalty,
                    deviance_slope: 2.0 * shape * shape * (shape.ln() - digamma(shape)),
                    penalty_slope: 1.0,
                }
            }
            Self::Gaussian => {
                let variance = 2.0 * (half_deviance + penalty) / n;
                PenalisedLoss {
                    loss: n / 2.0 * (1.0 + (TAU * variance).ln()),
                    deviance_slope: 1.0 / variance,
                    penalty_slope: 1.0 / variance,
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn binomial_terms_at_even_odds() {
        let terms = Family::Binomial.evaluate_observation(0.0, 1.0);
        assert_eq!(terms.half_deviance, std::f64::consts::LN_2);
        assert_eq!(
            [
                terms.score,
                terms.curvature,
                terms.expected_curvature_derivative
            ],
            [0.5, 0.25, 0.0]
        );
    }
}
