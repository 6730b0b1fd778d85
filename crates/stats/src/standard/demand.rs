//! Demand curves: consumption Q as a function of price C.
//!
//! The exponential equation is log₁₀ Q = log₁₀ Q0 + k (exp(−α Q0 C) − 1) (Hursh and Silberberg,
//! 2008). The exponentiated equation is the same curve fitted to Q itself, so that it can use
//! zeros (Koffarnus and others, 2015). Q0 is consumption at zero price, k is the span of log₁₀ Q,
//! and α is the rate of its decline. Omax is the greatest expenditure, and Pmax is its price.

use super::curve::{Curve, FittedCurve, Parameter};
use super::data::{DataPoint, find_range, find_x_range, generate_plot_grid};
use super::objective::{CurveValue, LossKind};
use super::{CurvePoints, StandardFits};
use crate::{Estimate, NotFitted};
use std::f64::consts::{E, LN_10};

const LN_Q0_AND_RATE_BOUNDS: [f64; 2] = [-60.0, 60.0];
const LOG_ALPHA_BOUNDS: [f64; 2] = [-120.0, 120.0];
const BISECTION_STEPS: usize = 56;

#[derive(Clone, Copy, strum::IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
enum DemandEquation {
    /// The response is log₁₀ Q.
    Exponential,
    /// The response is Q.
    Exponentiated,
}

/// Fits both equations, with the span `k`, to `data` of price, consumption and a count of 1.
///
/// Also returns log₁₀ consumption by log₁₀ price, with a curve for each fit. Prices and consumptions
/// must not be negative. Fails if neither equation can be fitted.
pub fn fit_demand_curves(
    data: &[DataPoint],
    k: f64,
) -> Result<(StandardFits, CurvePoints), NotFitted> {
    let mut log_data = Vec::new();
    let mut observed = Vec::new();
    for &[price, consumption, count] in data {
        if consumption > 0.0 {
            log_data.push([price, consumption.log10(), count]);
            if price > 0.0 {
                observed.push((price.log10(), consumption.log10()));
            }
        }
    }
    let log_price_range = find_range(observed.iter().map(|&(log_price, _)| log_price));

    let mut results = StandardFits::default();
    let mut fitted = Vec::new();
    for (equation, data) in [
        (DemandEquation::Exponential, &log_data[..]),
        (DemandEquation::Exponentiated, data),
    ] {
        match equation.fit(data, k) {
            Ok(FittedCurve { fit, optimum }) => {
                let points = generate_plot_grid(log_price_range).map(|log_price| {
                    (
                        log_price,
                        evaluate_log_demand(10f64.powf(log_price), optimum, k).height,
                    )
                });
                fitted.push(points.collect());
                results.fits.push(fit);
            }
            Err(error) => results.not_fitted.push(error.reason),
        }
    }
    if results.fits.is_empty() {
        return Err(NotFitted::new(results.not_fitted.swap_remove(0)));
    }
    if solve_normalised_p_max(k).is_none() {
        results
            .not_fitted
            .push("Pmax and Omax, which need a k over 1.1805".into());
    }
    Ok((results, CurvePoints { observed, fitted }))
}

/// Returns log₁₀ Q at `price`. The parameters, ln Q0 and ln(α Q0), are nearly independent.
fn evaluate_log_demand(price: f64, [ln_q0, ln_rate]: [f64; 2], k: f64) -> CurveValue<2> {
    let normalised_price = ln_rate.exp() * price;
    CurveValue {
        height: ln_q0 / LN_10 + k * (-normalised_price).exp_m1(),
        gradient: [
            1.0 / LN_10,
            -k * normalised_price * (-normalised_price).exp(),
        ],
    }
}

/// Returns α Q0 Pmax, which is −W(−1 / (k ln 10)) for Lambert's W (Gilroy and others, 2019).
///
/// Returns `None` if `k` is so small that expenditure has no maximum.
fn solve_normalised_p_max(k: f64) -> Option<f64> {
    let has_maximum = k * LN_10 > E;
    if !has_maximum {
        return None;
    }
    let mut low = 0.0;
    let mut high = 1.0;
    for _ in 0..BISECTION_STEPS {
        let middle: f64 = (low + high) / 2.0;
        if middle * (-middle).exp() * k * LN_10 < 1.0 {
            low = middle;
        } else {
            high = middle;
        }
    }
    Some(low)
}

impl DemandEquation {
    /// Returns the response at `price`, for the `parameters` ln Q0 and ln(α Q0).
    fn evaluate(self, price: f64, parameters: [f64; 2], k: f64) -> CurveValue<2> {
        let log_demand = evaluate_log_demand(price, parameters, k);
        match self {
            Self::Exponential => log_demand,
            Self::Exponentiated => {
                let height = 10f64.powf(log_demand.height);
                CurveValue {
                    height,
                    gradient: log_demand.gradient.map(|slope| slope * LN_10 * height),
                }
            }
        }
    }

    /// Returns the least-squares ln Q0 for a given ln(α Q0), which has a closed form.
    fn solve_ln_q0(self, data: &[DataPoint], ln_rate: f64, k: f64) -> f64 {
        let mut residual_sum = 0.0;
        let mut product_sum = 0.0;
        let mut square_sum = 0.0;
        for &[price, response, _] in data {
            let height = self.evaluate(price, [0.0, ln_rate], k).height;
            residual_sum = residual_sum + response - height;
            product_sum += response * height;
            square_sum += height * height;
        }
        match self {
            Self::Exponential => residual_sum / data.len() as f64 * LN_10,
            Self::Exponentiated => (product_sum / square_sum).ln(),
        }
    }

    /// Fits the equation to `data`. The optimum that is returned is ln Q0 and ln(α Q0).
    fn fit(self, data: &[DataPoint], k: f64) -> Result<FittedCurve<2>, NotFitted> {
        let q0 = Parameter::logarithmic("q0", LN_Q0_AND_RATE_BOUNDS);
        let rate_curve = Curve {
            model_name: self.into(),
            parameters: [q0, Parameter::logarithmic("rate", LN_Q0_AND_RATE_BOUNDS)],
            loss_kind: LossKind::LeastSquares,
            function: |price, parameters| self.evaluate(price, parameters, k),
        };
        let [_, max_price] = find_x_range(data);
        let starts = (-6..=12).map(|step| {
            let ln_rate = f64::from(step) - max_price.max(1e-12).ln();
            [self.solve_ln_q0(data, ln_rate, k), ln_rate]
        });
        let FittedCurve {
            fit: rate_fit,
            optimum,
        } = rate_curve.fit(data, starts, 5)?;

        // The same optimum is refitted in terms of α, to obtain its interval.
        let alpha_curve = Curve {
            model_name: self.into(),
            parameters: [q0, Parameter::logarithmic("alpha", LOG_ALPHA_BOUNDS)],
            loss_kind: LossKind::LeastSquares,
            function: |price, [ln_q0, ln_alpha]: [f64; 2]| {
                let mut value = self.evaluate(price, [ln_q0, ln_q0 + ln_alpha], k);
                value.gradient[0] += value.gradient[1];
                value
            },
        };
        let [ln_q0, ln_rate] = optimum;
        let mut fit = alpha_curve.fit(data, [[ln_q0, ln_rate - ln_q0]], 1)?.fit;
        if let Some(normalised_p_max) = solve_normalised_p_max(k) {
            let p_max = divide_by_estimate("p_max", normalised_p_max, rate_fit.estimates[1]);
            let o_max_numerator = normalised_p_max * 10f64.powf(k * (-normalised_p_max).exp_m1());
            let o_max = divide_by_estimate("o_max", o_max_numerator, fit.estimates[1]);
            fit = fit
                .with_derived_estimate(p_max, &["q0", "alpha"])
                .with_derived_estimate(o_max, &["alpha"]);
        }
        // The two equations' errors are on different scales, so their AICs are not comparable.
        fit.aic = None;
        let fit = fit
            .with_derived("essential_value", ["alpha"], |[alpha]| {
                1.0 / (100.0 * alpha * k.powf(1.5))
            })
            .with_statistic("k", k);
        Ok(FittedCurve { fit, optimum })
    }
}

/// Returns `numerator / divisor` as an estimate called `name`. Both must be positive.
fn divide_by_estimate(name: &'static str, numerator: f64, divisor: Estimate) -> Estimate {
    Estimate {
        name,
        value: numerator / divisor.value,
        low: numerator / divisor.high,
        high: numerator / divisor.low,
        flag: divisor.flag,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EstimateFlag;

    #[test]
    fn constant_consumption_identifies_no_derived_quantity() {
        let data = [1.0, 3.0, 10.0, 30.0, 100.0].map(|price| [price, 50.0, 1.0]);
        let (fits, _) = fit_demand_curves(&data, 2.0).unwrap();
        for fit in &fits.fits {
            for name in ["alpha", "p_max", "o_max", "essential_value"] {
                assert_eq!(
                    fit.get_flag(name),
                    Some(EstimateFlag::NotIdentified),
                    "{name}"
                );
            }
        }
    }
}
