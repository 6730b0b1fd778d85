//! The psychometric curve: a cumulative normal with a lapse rate at each end.
//!
//! P(right) = λ₁ + (1 − λ₁ − λ₂) Φ((x − μ) / σ), fitted by maximum likelihood (Wichmann and Hill,
//! 2001). x is the stimulus, μ is the bias, and λ₁ and λ₂ are the lapse rates at low and high x.

use super::curve::{Curve, FittedCurve, Parameter, normal_cdf, normal_pdf};
use super::data::{find_x_range, sum_by_x};
use super::objective::{CurveValue, LossKind};
use super::{CurvePoints, StandardFit};
use crate::NotFitted;
use itertools::{Itertools, iproduct};
use std::f64::consts::SQRT_2;

const MAX_BIAS_STARTS: usize = 12;
const LN_SIGMA_STARTS: [f64; 3] = [-4.0, -2.5, -1.0];
const LAPSE_STARTS: [f64; 2] = [0.02, 0.2];

/// Fits the curve to `rows` of stimulus, choices of right and trials, which must not be empty.
///
/// Also returns the share of right choices by stimulus. Fails if there are too few distinct stimuli.
pub fn fit_psychometric_curve(rows: &[[f64; 3]]) -> Result<(StandardFit, CurvePoints), NotFitted> {
    let data = sum_by_x(rows.to_vec());
    // The search normalises the stimuli to the range −0.5 to 0.5.
    let [low, high] = find_x_range(&data);
    let centre = (low + high) / 2.0;
    let span = (high - low).max(1e-12);
    let normalised = data
        .iter()
        .map(|&[stimulus, right, trials]| [(stimulus - centre) / span, right, trials])
        .collect_vec();
    let curve = Curve {
        model_name: "psychometric",
        parameters: [
            Parameter::linear("bias", [-1.5, 1.5], 2.0),
            Parameter::logarithmic("sigma", [-9.0, 3.0]),
            Parameter::linear("lapse_low", [0.0, 0.5], 0.45),
            Parameter::linear("lapse_high", [0.0, 0.5], 0.45),
        ],
        loss_kind: LossKind::Binomial,
        function: evaluate_psychometric,
    };
    let stride = normalised.len().div_ceil(MAX_BIAS_STARTS);
    let starts = iproduct!(
        normalised.iter().step_by(stride),
        LN_SIGMA_STARTS,
        LAPSE_STARTS
    )
    .map(|(&[bias, _, _], ln_sigma, lapse)| [bias, ln_sigma, lapse, lapse]);
    let FittedCurve { mut fit, optimum } = curve.fit(&normalised, starts, 6)?;

    // The bias and sigma, which are the first two estimates, return to the stimulus's units.
    for (estimate, offset) in fit.estimates.iter_mut().zip([centre, 0.0]) {
        for value in [&mut estimate.value, &mut estimate.low, &mut estimate.high] {
            *value = offset + *value * span;
        }
        fit.params[estimate.name] = estimate.value;
    }
    let mut line = curve.sample_points(optimum, [-0.5, 0.5]);
    for (stimulus, _) in &mut line {
        *stimulus = centre + *stimulus * span;
    }
    let points = CurvePoints {
        observed: data
            .iter()
            .map(|&[stimulus, right, trials]| (stimulus, right / trials))
            .collect(),
        fitted: vec![line],
    };
    let fit = fit.with_derived("slope", ["sigma"], |[sigma]| sigma * SQRT_2);
    Ok((fit, points))
}

/// Returns the probability of choosing right at `stimulus`.
fn evaluate_psychometric(
    stimulus: f64,
    [bias, ln_sigma, lapse_low, lapse_high]: [f64; 4],
) -> CurveValue<4> {
    let inverse_sigma = (-ln_sigma).exp();
    let z = (stimulus - bias) * inverse_sigma;
    let amplitude = 1.0 - lapse_low - lapse_high;
    let cdf = normal_cdf(z);
    let density = normal_pdf(z);
    CurveValue {
        height: lapse_low + amplitude * cdf,
        gradient: [
            -amplitude * density * inverse_sigma,
            -amplitude * density * z,
            1.0 - cdf,
            -cdf,
        ],
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EstimateFlag;

    #[test]
    fn slope_of_flat_curve_is_not_identified() {
        let rows = [-2.0, -1.0, 0.0, 1.0, 2.0].map(|stimulus| [stimulus, 10.0, 20.0]);
        let (fit, _) = fit_psychometric_curve(&rows).unwrap();
        assert_eq!(fit.get_flag("slope"), Some(EstimateFlag::NotIdentified));
    }
}
