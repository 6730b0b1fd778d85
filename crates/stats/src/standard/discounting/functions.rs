//! The discounting functions and their gradients, in the symbols of the parent module.

use crate::logistic;
use crate::standard::objective::CurveValue;

/// The finite substitute for the logarithm of a delay of zero.
const LN_ZERO_DELAY: f64 = -1e6;

pub(super) fn compute_ln_delay(delay: f64) -> f64 {
    delay.ln().max(LN_ZERO_DELAY)
}

/// Returns ln(1 + exp(`z`)), without overflow.
pub(super) fn softplus(z: f64) -> f64 {
    z.max(0.0) + (-z.abs()).exp().ln_1p()
}

/// Returns 1 / (1 + exp(`z`)), and its derivative in `z`.
fn evaluate_decreasing_logistic(z: f64) -> CurveValue<1> {
    let height = logistic(-z);
    CurveValue {
        height,
        gradient: [-height * (1.0 - height)],
    }
}

pub(super) fn evaluate_hyperbolic(ln_delay: f64, [ln_k]: [f64; 1]) -> CurveValue<1> {
    evaluate_decreasing_logistic(ln_k + ln_delay)
}

pub(super) fn evaluate_exponential(ln_delay: f64, [ln_k]: [f64; 1]) -> CurveValue<1> {
    // The limit prevents overflow.
    let exponent = (ln_k + ln_delay).min(700.0).exp();
    let height = (-exponent).exp();
    CurveValue {
        height,
        gradient: [-exponent * height],
    }
}

pub(super) fn evaluate_rachlin(ln_delay: f64, [ln_k, s]: [f64; 2]) -> CurveValue<2> {
    let CurveValue {
        height,
        gradient: [slope],
    } = if ln_delay > LN_ZERO_DELAY {
        evaluate_decreasing_logistic(ln_k + s * ln_delay)
    } else {
        CurveValue {
            height: 1.0,
            gradient: [0.0],
        }
    };
    CurveValue {
        height,
        gradient: [slope, slope * ln_delay],
    }
}

pub(super) fn evaluate_myerson_green(ln_delay: f64, [ln_k, ln_s]: [f64; 2]) -> CurveValue<2> {
    let s = ln_s.exp();
    let ln_base = softplus(ln_k + ln_delay);
    let height = (-s * ln_base).exp();
    CurveValue {
        height,
        gradient: [
            -height * s * logistic(ln_k + ln_delay),
            -height * s * ln_base,
        ],
    }
}

/// Returns `amplitude` / (1 + kD) at `delay`.
pub(super) fn evaluate_scaled_hyperbolic(delay: f64, [amplitude, ln_k]: [f64; 2]) -> CurveValue<2> {
    let CurveValue {
        height,
        gradient: [slope],
    } = evaluate_hyperbolic(delay.ln(), [ln_k]);
    CurveValue {
        height: amplitude * height,
        gradient: [height, amplitude * slope],
    }
}

/// Returns the probability of choosing the delayed reward, as a logistic function of `delay`.
pub(super) fn evaluate_choice_probability(
    delay: f64,
    [indifference_delay, ln_steepness]: [f64; 2],
) -> CurveValue<2> {
    let steepness = ln_steepness.exp();
    let excess = delay - indifference_delay;
    let CurveValue {
        height,
        gradient: [slope],
    } = evaluate_decreasing_logistic(steepness * excess);
    CurveValue {
        height,
        gradient: [-slope * steepness, slope * steepness * excess],
    }
}
