//! Signal detection: d′ and the criterion c (Green and Swets, 1966), and log d and log b (Davison
//! and Tustin, 1978).
//!
//! With s = +1 on signal trials and −1 on noise trials, P(yes) is Φ(s d′ / 2 − c), and the base-10
//! log odds of yes are s log d + log b.

use super::curve::{Curve, Parameter, normal_cdf, normal_pdf};
use super::data::DataPoint;
use super::objective::{CurveFunction, CurveValue, LossKind};
use super::{StandardFit, StandardFits};
use crate::{Estimate, NotFitted, logistic};
use std::f64::consts::LN_10;

/// With more distinct delays than this, only the overall indices are estimated.
const MAX_SEPARATELY_FITTED_DELAYS: usize = 30;

/// The responses on one kind of trial.
#[derive(Clone, Copy, Default)]
struct ResponseCounts {
    yes_count: f64,
    trial_count: f64,
}

/// Estimates the indices over all `rows`, and then at each delay if there are several.
///
/// Each row has the signal as 0 or 1, the count of yes responses, an unused value, the delay and
/// the count of trials. Fails unless there are trials both with and without the signal.
pub fn fit_detection_indices(rows: &[[f64; 5]]) -> Result<StandardFits, NotFitted> {
    let mut results = StandardFits::default();
    results.fits.push(estimate_indices(
        "overall".into(),
        count_responses(rows, None),
    )?);

    let mut delays: Vec<f64> = rows.iter().map(|&[_, _, _, delay, _]| delay).collect();
    delays.retain(|delay| !delay.is_nan());
    delays.sort_by(f64::total_cmp);
    delays.dedup();
    if !(2..=MAX_SEPARATELY_FITTED_DELAYS).contains(&delays.len()) {
        return Ok(results);
    }
    for delay in delays {
        match estimate_indices(format!("delay_{delay}"), count_responses(rows, Some(delay))) {
            Ok(fit) => results.fits.push(fit.with_statistic("delay", delay)),
            Err(error) => results
                .not_fitted
                .push(format!("at a delay of {delay}, {error}")),
        }
    }
    Ok(results)
}

/// Returns the counts on noise trials and on signal trials, at `selected_delay` or at all delays.
fn count_responses(rows: &[[f64; 5]], selected_delay: Option<f64>) -> [ResponseCounts; 2] {
    let mut counts = [ResponseCounts::default(); 2];
    for &[signal, yes_count, _, delay, trial_count] in rows {
        if selected_delay.is_none() || selected_delay == Some(delay) {
            counts[signal as usize].yes_count += yes_count;
            counts[signal as usize].trial_count += trial_count;
        }
    }
    counts
}

/// Returns the four indices and the two rates. Fails if either kind of trial is absent.
fn estimate_indices(
    model_name: String,
    [noise, signal]: [ResponseCounts; 2],
) -> Result<StandardFit, NotFitted> {
    if noise.trial_count == 0.0 || signal.trial_count == 0.0 {
        return Err(NotFitted::new(
            "it needs trials both with and without the signal",
        ));
    }
    let mut data = [
        [-1.0, noise.yes_count, noise.trial_count],
        [1.0, signal.yes_count, signal.trial_count],
    ];
    // A rate of 0 or 1 gives an infinite index, so the log-linear correction applies (Hautus, 1995).
    if data
        .iter()
        .any(|&[_, yes, trials]| yes == 0.0 || yes == trials)
    {
        data = data.map(|[sign, yes, trials]| [sign, yes + 0.5, trials + 1.0]);
    }
    let probit_indices = fit_index_pair(["d_prime", "criterion"], evaluate_probit, &data)?;
    let logit_indices = fit_index_pair(["log_d", "log_b"], evaluate_logit, &data)?;
    let mut fit = StandardFit::new(
        model_name,
        (noise.trial_count + signal.trial_count) as usize,
    );
    for estimate in probit_indices.into_iter().chain(logit_indices) {
        fit = fit.with_estimate(estimate);
    }
    Ok(fit
        .with_statistic("hit_rate", signal.yes_count / signal.trial_count)
        .with_statistic("false_alarm_rate", noise.yes_count / noise.trial_count))
}

/// Estimates the two parameters of `function`. They fit two rates exactly, so the search serves
/// only to give their intervals.
fn fit_index_pair(
    names: [&'static str; 2],
    function: impl CurveFunction<2>,
    data: &[DataPoint],
) -> Result<Vec<Estimate>, NotFitted> {
    let curve = Curve {
        model_name: "",
        parameters: names.map(|name| Parameter::linear(name, [-20.0, 20.0], 20.0)),
        loss_kind: LossKind::Binomial,
        function,
    };
    Ok(curve.fit(data, [[0.0; 2]], 1)?.fit.estimates)
}

fn evaluate_probit(sign: f64, [d_prime, criterion]: [f64; 2]) -> CurveValue<2> {
    let z = sign * d_prime / 2.0 - criterion;
    let density = normal_pdf(z);
    CurveValue {
        height: normal_cdf(z),
        gradient: [density * sign / 2.0, -density],
    }
}

fn evaluate_logit(sign: f64, [log_d, log_b]: [f64; 2]) -> CurveValue<2> {
    let p = logistic(LN_10 * (sign * log_d + log_b));
    CurveValue {
        height: p,
        gradient: [sign, 1.0].map(|coefficient| coefficient * LN_10 * p * (1.0 - p)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn indices_match_their_closed_forms() {
        let rows = [[0.0, 10.0, 0.0, 0.0, 100.0], [1.0, 90.0, 0.0, 0.0, 100.0]];
        let fit = &fit_detection_indices(&rows).unwrap().fits[0];
        assert!((fit.params["d_prime"] - 2.563_103).abs() < 1e-4);
        assert!((fit.params["log_d"] - 9f64.log10()).abs() < 1e-4);
    }
}
