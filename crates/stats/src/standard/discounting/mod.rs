//! Discounting by delay or by odds against: from indifference points, blocks of choices or an
//! adjusting delay.
//!
//! V is the value of a reward as a fraction of its amount, D is the delay, k is the discount rate
//! and s is an exponent. The curves are:
//!
//! - hyperbolic, V = 1 / (1 + kD) (Mazur, 1987);
//! - exponential, V = exp(−kD) (Samuelson, 1937);
//! - V = 1 / (1 + kDˢ) (Rachlin, 2006);
//! - V = 1 / (1 + kD)ˢ (Myerson and Green, 1995).

mod functions;

use super::curve::{Curve, FittedCurve, Parameter};
use super::data::{DataPoint, find_x_range, generate_plot_grid, list_coordinates, sum_by_x};
use super::objective::{CurveFunction, LossKind};
use super::{CurvePoints, StandardFit, StandardFits};
use crate::NotFitted;
use functions::{
    compute_ln_delay, evaluate_choice_probability, evaluate_exponential, evaluate_hyperbolic,
    evaluate_myerson_green, evaluate_rachlin, evaluate_scaled_hyperbolic, softplus,
};
use itertools::{Itertools, iproduct};
use statrs::statistics::Statistics;

const LN_K_BOUNDS: [f64; 2] = [-700.0, 705.0];
/// The most delays of the data from which starts are derived.
const MAX_DELAYS_FOR_INITIAL_GUESSES: usize = 12;
const MIN_ADJUSTING_CHOICES: usize = 20;

/// The result of an adjusting-delay procedure.
pub struct AdjustingDelayFit {
    /// The estimates from the stable delay and from the choices.
    pub fits: StandardFits,
    /// The mean delay over the second half of the choices.
    pub stable_delay: f64,
    /// The shortest delay offered.
    pub shortest_delay: f64,
}

/// Returns one point for each delay in ascending order, with the mean y and the total count.
fn average_by_delay(data: &[DataPoint]) -> Vec<DataPoint> {
    let sums = sum_by_x(data.to_vec());
    sums.into_iter()
        .map(|[delay, sum, count]| [delay, sum / count, count])
        .collect()
}

/// Returns the trapezoidal area under `means`, divided by the range of the delays (Myerson, Green
/// and Warusawitharana, 2001).
fn compute_auc(means: &[DataPoint]) -> f64 {
    let [shortest, longest] = find_x_range(means);
    let trapezoids = means
        .iter()
        .tuple_windows()
        .map(|([x0, y0, _], [x1, y1, _])| (x1 - x0) * (y0 + y1) / 2.0);
    trapezoids.sum::<f64>() / (longest - shortest)
}

/// Returns candidates for the logarithm of the delay at which V is 0.5: between, beyond and at the
/// delays of `means`.
fn list_ln_half_life_candidates(means: &[DataPoint]) -> Vec<f64> {
    let mut ln_delays = Vec::new();
    for &[delay, _, _] in means
        .iter()
        .step_by(means.len().div_ceil(MAX_DELAYS_FOR_INITIAL_GUESSES))
    {
        if delay > 0.0 {
            ln_delays.push(delay.ln());
        }
    }
    let mut candidates = ln_delays
        .iter()
        .tuple_windows()
        .map(|(a, b)| (a + b) / 2.0)
        .collect_vec();
    if let Some(shortest) = ln_delays.first()
        && let Some(longest) = ln_delays.last()
    {
        for distance in [1.0, 3.0, 8.0] {
            candidates.extend([shortest - distance, longest + distance]);
        }
    }
    candidates.extend(ln_delays);
    candidates
}

/// Fits several curves to one subject's indifference points, and collects the results.
struct DiscountingFitter {
    /// The data with ln D for x, so that the logarithm is computed once.
    ln_delay_data: Vec<DataPoint>,
    longest_delay: f64,
    auc: f64,
    results: StandardFits,
    fitted_curve_points: Vec<Vec<(f64, f64)>>,
}

impl DiscountingFitter {
    /// Fits one curve, and records its result and its line, or the reason that it has none.
    ///
    /// Rachlin's curve does not fall with delay unless `s` is positive. Its `k` is then not a
    /// discount rate, so the fit is flagged and takes no part in the comparison by AIC.
    fn fit_and_record_curve<const N: usize>(
        &mut self,
        model_name: &'static str,
        parameters: [Parameter; N],
        function: impl CurveFunction<N>,
        starts: impl IntoIterator<Item = [f64; N]>,
        descent_count: usize,
    ) {
        let curve = Curve {
            model_name,
            parameters,
            loss_kind: LossKind::LeastSquares,
            function,
        };
        let FittedCurve { mut fit, optimum } =
            match curve.fit(&self.ln_delay_data, starts, descent_count) {
                Ok(fitted) => fitted,
                Err(error) => {
                    self.results.not_fitted.push(error.reason);
                    return;
                }
            };
        let mut line = Vec::new();
        for fraction in generate_plot_grid([0.0, 1.0]) {
            // The points are densest at short delays, where the curves are steepest.
            let delay = self.longest_delay * fraction.powi(2);
            line.push((
                delay,
                (curve.function)(compute_ln_delay(delay), optimum).height,
            ));
        }
        self.fitted_curve_points.push(line);

        if model_name == "rachlin" && fit.params["s"] <= 0.0 {
            fit.flag_all_estimates_not_identified();
            fit.aic = None;
            self.results.not_fitted.push(
                "rachlin's k and s, because value does not fall with delay (s is not positive)"
                    .into(),
            );
        }
        let fit = fit
            .with_derived("ln_k", ["k"], |[k]| k.ln())
            .with_statistic("auc", self.auc);
        self.results.fits.push(fit);
    }
}

/// Fits four discounting curves to `data` of delay, value and a count of 1, which must not be empty.
///
/// Also returns the mean value by delay, with a curve for each fit. Fails if no curve can be fitted.
pub fn fit_discounting_curves(
    data: &[DataPoint],
) -> Result<(StandardFits, CurvePoints), NotFitted> {
    let means = average_by_delay(data);
    let ln_half_lives = list_ln_half_life_candidates(&means);
    let mean_value = data
        .iter()
        .map(|&[_, value, _]| value)
        .mean()
        .clamp(0.001, 0.9999);
    let mut fitter = DiscountingFitter {
        ln_delay_data: data
            .iter()
            .map(|&[delay, value, count]| [compute_ln_delay(delay), value, count])
            .collect(),
        longest_delay: find_x_range(&means)[1],
        auc: compute_auc(&means),
        results: StandardFits::default(),
        fitted_curve_points: Vec::new(),
    };
    let k = Parameter::logarithmic("k", LN_K_BOUNDS);

    let starts = ln_half_lives.iter().map(|ln_half_life| [-ln_half_life]);
    fitter.fit_and_record_curve("hyperbolic", [k], evaluate_hyperbolic, starts, 3);

    // k is ln 2 over the half-life, and ln(ln 2) is about −0.37.
    let starts = ln_half_lives
        .iter()
        .map(|ln_half_life| [-ln_half_life - 0.37]);
    fitter.fit_and_record_curve("exponential", [k], evaluate_exponential, starts, 8);

    let constant_start = [(1.0 / mean_value - 1.0).ln(), 0.0];
    let starts = iproduct!(
        &ln_half_lives,
        [-40.0, -4.0, -1.0, 0.5, 1.0, 2.0, 5.0, 40.0]
    )
    .map(|(ln_half_life, s)| [-s * ln_half_life, s])
    .chain([constant_start]);
    let s = Parameter::linear("s", [-200.0, 200.0], 10.0);
    fitter.fit_and_record_curve("rachlin", [k, s], evaluate_rachlin, starts, 12);

    let starts = list_myerson_green_starts(&fitter.ln_delay_data, &ln_half_lives, mean_value);
    let s = Parameter::logarithmic("s", [-30.0, 30.0]);
    fitter.fit_and_record_curve("myerson_green", [k, s], evaluate_myerson_green, starts, 12);

    if fitter.results.fits.is_empty() {
        return Err(NotFitted::new(fitter.results.not_fitted.swap_remove(0)));
    }
    let points = CurvePoints {
        observed: list_coordinates(&means),
        fitted: fitter.fitted_curve_points,
    };
    Ok((fitter.results, points))
}

/// Returns starts of ln k and ln s: curves of several shapes with each half-life, and then curves
/// that approximate `mean_value` over the delays of `log_data`.
fn list_myerson_green_starts(
    log_data: &[DataPoint],
    ln_half_lives: &[f64],
    mean_value: f64,
) -> Vec<[f64; 2]> {
    let mut starts = Vec::new();
    for ln_half_life in ln_half_lives {
        for ln_kd in [-25.0, -2.0, 0.0, 2.0] {
            starts.push([ln_kd - ln_half_life, (2f64.ln() / softplus(ln_kd)).ln()]);
        }
    }
    for ln_k in ln_half_lives
        .iter()
        .map(|ln_half_life| -ln_half_life)
        .chain([30.0, LN_K_BOUNDS[1]])
    {
        let mean_ln_base = log_data
            .iter()
            .map(|[ln_delay, _, _]| softplus(ln_k + ln_delay))
            .mean();
        starts.push([ln_k, (-mean_value.ln() / mean_ln_base).ln()]);
    }
    starts
}

/// Returns the delay at which `a / (1 + k × delay)` is 0.5, or NaN if that is outside `delay_range`.
fn find_indifference_delay([a, k]: [f64; 2], delay_range: [f64; 2]) -> f64 {
    let delay = (2.0 * a - 1.0) / k;
    if (delay_range[0]..=delay_range[1]).contains(&delay) {
        delay
    } else {
        f64::NAN
    }
}

/// Fits A / (1 + kD) to `choices` of delay, choice and a count of 1, which must not be empty.
///
/// A share of choices is not a value, so its curve has an amplitude A of its own.
/// Also returns the share of choices by delay. Fails if there are too few distinct delays.
pub fn fit_delay_blocks(choices: &[DataPoint]) -> Result<(StandardFits, CurvePoints), NotFitted> {
    let means = average_by_delay(choices);
    let curve = Curve {
        model_name: "blocks",
        parameters: [
            Parameter::linear("a", [0.0, 2.0], 1.8),
            Parameter::logarithmic("k", [-30.0, 30.0]),
        ],
        loss_kind: LossKind::LeastSquares,
        function: evaluate_scaled_hyperbolic,
    };
    let [_, first_share, _] = means[0];
    let starts = list_ln_half_life_candidates(&means)
        .into_iter()
        .map(|ln_half_life| [first_share.max(0.1), -ln_half_life]);
    let FittedCurve { fit, optimum } = curve.fit(&means, starts, 4)?;
    let delay_range = find_x_range(&means);
    let fit = fit
        .with_derived("indifference_delay", ["a", "k"], |parameters| {
            find_indifference_delay(parameters, delay_range)
        })
        .with_statistic("auc", compute_auc(&means));
    let mut results = StandardFits::default();
    if fit.params["indifference_delay"].is_nan() {
        results
            .not_fitted
            .push("the delay at which choice crosses 50% is beyond the range".into());
    }
    results.fits.push(fit);
    let points = CurvePoints {
        observed: list_coordinates(&means),
        fitted: vec![curve.sample_points(optimum, delay_range)],
    };
    Ok((results, points))
}

/// Estimates the indifference delay and k from `choices` of delay, choice and a count of 1, in an
/// adjusting-delay procedure (Mazur, 1987). Fails if there are too few choices.
///
/// `reward_ratio` is the large reward over the small one. The stable delay is the mean of the
/// second half. A titration's steps are not independent, so the interval comes from a logistic
/// curve through the choices.
pub fn fit_adjusting_delay_choices(
    choices: &[DataPoint],
    reward_ratio: f64,
    small_reward_delay: f64,
) -> Result<AdjustingDelayFit, NotFitted> {
    if choices.len() < MIN_ADJUSTING_CHOICES {
        return Err(NotFitted::from_insufficient_count(
            "free choices",
            choices.len(),
            MIN_ADJUSTING_CHOICES,
        ));
    }
    let stable_delay = choices[choices.len() / 2..]
        .iter()
        .map(|&[delay, _, _]| delay)
        .mean();
    let [shortest_delay, longest_delay] = find_x_range(choices);

    let mut fits = StandardFits::default();
    let mut k = (reward_ratio - 1.0) / (stable_delay - reward_ratio * small_reward_delay);
    if k <= 0.0 || !k.is_finite() {
        k = f64::NAN;
        fits.not_fitted
            .push("k, as the delay fell to that of the small reward".into());
    }
    let stable_fit = StandardFit::new("adjusting", choices.len())
        .with_statistic("k", k)
        .with_statistic("stable_delay", stable_delay);
    fits.fits.push(stable_fit);
    match fit_choice_probability(choices, stable_delay, longest_delay) {
        Ok(fit) => fits.fits.push(fit),
        Err(error) => fits.not_fitted.push(error.reason),
    }
    Ok(AdjustingDelayFit {
        fits,
        stable_delay,
        shortest_delay,
    })
}

/// Fits a logistic curve to `choices`, with a profile-likelihood interval for its midpoint.
fn fit_choice_probability(
    choices: &[DataPoint],
    stable_delay: f64,
    longest_delay: f64,
) -> Result<StandardFit, NotFitted> {
    let bound = 10.0 * (longest_delay + 1.0);
    let curve = Curve {
        model_name: "logistic",
        parameters: [
            Parameter::linear(
                "indifference_delay",
                [-bound, bound],
                2.0 * (longest_delay + 1.0),
            ),
            Parameter::logarithmic("steepness", [-10.0, 6.0]),
        ],
        loss_kind: LossKind::Binomial,
        function: evaluate_choice_probability,
    };
    let data = sum_by_x(choices.to_vec());
    let starts = [-3.0, -1.0, 1.0].map(|ln_steepness| [stable_delay, ln_steepness]);
    let FittedCurve { mut fit, optimum } = curve.fit(&data, starts, starts.len())?;
    curve.widen_first_parameter_profile_interval(&data, optimum, &mut fit.estimates[0]);
    fit.aic = None;
    Ok(fit)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::EstimateFlag;

    fn fit_model(model: &str, values: [f64; 5]) -> StandardFit {
        let mut data = Vec::new();
        for (delay, value) in [1.0, 5.0, 10.0, 30.0, 60.0].into_iter().zip(values) {
            data.push([delay, value, 1.0]);
        }
        let (fits, _) = fit_discounting_curves(&data).unwrap();
        let mut fits = fits.fits.into_iter();
        fits.find(|fit| fit.model == model).unwrap()
    }

    #[test]
    fn ln_k_inherits_flag_of_k() {
        let fit = fit_model("hyperbolic", [1.0; 5]);
        assert_eq!(fit.get_flag("ln_k"), Some(EstimateFlag::NotIdentified));
        assert_eq!(fit.get_flag("auc"), None);
    }

    #[test]
    fn rising_rachlin_curve_is_flagged_and_not_compared() {
        let fit = fit_model("rachlin", [0.2, 0.4, 0.55, 0.7, 0.8]);
        for name in ["k", "s", "ln_k"] {
            assert_eq!(
                fit.get_flag(name),
                Some(EstimateFlag::NotIdentified),
                "{name}"
            );
        }
        assert_eq!(fit.aic, None);
    }

    #[test]
    fn falling_rachlin_curve_is_not_flagged() {
        let fit = fit_model("rachlin", [0.9, 0.68, 0.49, 0.26, 0.14]);
        assert_eq!(fit.get_flag("ln_k"), None);
        assert!(fit.aic.is_some());
    }
}
