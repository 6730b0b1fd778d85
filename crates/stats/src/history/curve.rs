//! The four functions for how an outcome's weight falls with its lag.
//!
//! A is the weight at lag 1 above the asymptote, k is the decay rate, and γ is the asymptote.

use nalgebra::{DMatrix, DVector};
use serde::Serialize;
use strum::VariantArray;

/// A function for the weight of an outcome at a lag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::Display, VariantArray)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum DecayCurve {
    /// The weight is A (1 − k)^(lag − 1).
    Exponential,
    /// The weight is A (1 − k)^(lag − 1) + γ.
    BiasedExponential,
    /// The weight is A / (1 + k (lag − 1)).
    Hyperbolic,
    /// The weight is A / (1 + k (lag − 1)) + γ.
    BiasedHyperbolic,
}

/// The fraction of A that remains at one lag.
pub(super) struct Retention {
    pub fraction: f64,
    /// The derivative of `fraction` in k.
    pub decay_rate_derivative: f64,
}

impl DecayCurve {
    /// Returns how many of A, k and γ the curve has.
    pub(super) fn count_parameters(self) -> usize {
        match self {
            Self::Exponential | Self::Hyperbolic => 2,
            Self::BiasedExponential | Self::BiasedHyperbolic => 3,
        }
    }

    /// Returns the retention at `lag`, which starts at 1, for the decay rate `k`.
    pub(super) fn compute_retention(self, k: f64, lag: usize) -> Retention {
        let age = lag as i32 - 1;
        match self {
            Self::Exponential | Self::BiasedExponential => Retention {
                fraction: (1.0 - k).powi(age),
                decay_rate_derivative: -f64::from(age) * (1.0 - k).powi((age - 1).max(0)),
            },
            Self::Hyperbolic | Self::BiasedHyperbolic => {
                let fraction = 1.0 / (1.0 + k * f64::from(age));
                Retention {
                    fraction,
                    decay_rate_derivative: -f64::from(age) * fraction * fraction,
                }
            }
        }
    }

    /// Returns the weight at `lag` for the parameters A, k and γ.
    pub fn compute_weight(self, [a, k, gamma]: [f64; 3], lag: usize) -> f64 {
        a * self.compute_retention(k, lag).fraction + gamma
    }

    /// Returns the design matrix of A and of any γ, in which the curve is linear for a given `k`.
    pub(super) fn build_linear_design(self, k: f64, lag_count: usize) -> DMatrix<f64> {
        let mut design = DMatrix::repeat(lag_count, self.count_parameters() - 1, 1.0);
        for row in 0..lag_count {
            design[(row, 0)] = self.compute_retention(k, row + 1).fraction;
        }
        design
    }

    /// Returns the A, k and γ that fit `weights` best on a grid of k, or `None` if no k gives a fit.
    pub(super) fn estimate_initial_parameters(self, weights: &DVector<f64>) -> Option<[f64; 3]> {
        let mut candidates = Vec::new();
        for percent in 1..100 {
            // The fraction of A that is lost from lag 1 to lag 2.
            let decline = f64::from(percent) / 100.0;
            let k = match self {
                Self::Exponential | Self::BiasedExponential => decline,
                Self::Hyperbolic | Self::BiasedHyperbolic => decline / (1.0 - decline),
            };
            let design = self.build_linear_design(k, weights.len());
            let Some(cholesky) = design.tr_mul(&design).cholesky() else {
                continue;
            };
            let coefficients = cholesky.solve(&design.tr_mul(weights));
            let residual_norm = (design * &coefficients - weights).norm();
            let gamma = coefficients.get(1).copied().unwrap_or(0.0);
            candidates.push((residual_norm, [coefficients[0], k, gamma]));
        }
        let (_, parameters) = candidates
            .into_iter()
            .min_by(|(a, _), (b, _)| a.total_cmp(b))?;
        Some(parameters)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn start_recovers_parameters_that_lie_on_the_grid() {
        let weights = DVector::from(vec![3.0, 2.0, 1.5, 1.25]);
        let [a, k, gamma] = DecayCurve::BiasedExponential
            .estimate_initial_parameters(&weights)
            .unwrap();
        assert_eq!(k, 0.5);
        assert!((a - 2.0).abs() < 1e-9 && (gamma - 1.0).abs() < 1e-9);
    }
}
