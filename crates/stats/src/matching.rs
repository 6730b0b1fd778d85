//! Generalised matching: log behaviour ratio against log reinforcer ratio, across sessions.
//!
//! The line is log(B₁ / B₂) = s log(R₁ / R₂) + log b (Baum, 1974), for behaviour B, reinforcers R,
//! sensitivity s and bias b.

use super::classical::LinearFit;
use super::{ConcurrentSession, Estimate, NotFitted, OptionPair};
use serde::Serialize;

const MIN_SESSIONS: usize = 3;

/// The matching line by responses, and by time where that was recorded.
#[derive(Clone, Debug, Serialize)]
pub struct MatchingFits {
    /// The line for each measure of behaviour.
    pub fits: Vec<MatchingFit>,
    /// The reason for each measure that was recorded but could not be fitted.
    pub not_fitted: Vec<NotFitted>,
}

/// A line through log ratios.
#[derive(Clone, Debug, Serialize)]
pub struct MatchingFit {
    /// The measure of behaviour, which is `responses` or `time`.
    pub measure: &'static str,
    /// The source of the reinforcer ratio: `obtained`, or `rates` for a series without obtained
    /// rates.
    #[serde(rename = "reinforcers")]
    pub reinforcer_rate_source: &'static str,
    /// The number of sessions fitted.
    #[serde(rename = "sessions")]
    pub session_count: usize,
    /// The number of scored sessions that have no log ratio, because a value is zero or missing.
    pub sessions_without_ratio: usize,
    /// The slope.
    pub sensitivity: f64,
    /// The ratio of A to B at equal reinforcement: 1 is no bias.
    pub bias: f64,
    /// The share of variance explained.
    pub r_squared: Option<f64>,
    /// The estimates of `sensitivity` and `log_bias` (base 10).
    pub estimates: Vec<Estimate>,
}

/// A quantity that a session records for both options.
#[derive(Clone, Copy)]
struct Measure {
    name: &'static str,
    get_values: fn(&ConcurrentSession) -> Option<OptionPair>,
}

impl Measure {
    const RESPONSES: Self = Self {
        name: "responses",
        get_values: |session| session.response_counts,
    };
    const TIME: Self = Self {
        name: "time",
        get_values: |session| session.time_allocation,
    };
    const OBTAINED_RATES: Self = Self {
        name: "obtained",
        get_values: |session| session.obtained_rates,
    };
    const PROGRAMMED_RATES: Self = Self {
        name: "rates",
        get_values: |session| session.programmed_rates,
    };

    fn is_recorded_in_any(self, sessions: &[ConcurrentSession]) -> bool {
        sessions
            .iter()
            .any(|session| (self.get_values)(session).is_some())
    }
}

/// Fits a line to one subject's scored `sessions`, for each measure of behaviour.
///
/// Fails if a value is out of range, or if no measure can be fitted.
pub fn fit_matching_lines(sessions: &[ConcurrentSession]) -> Result<MatchingFits, NotFitted> {
    for session in sessions {
        session.validate()?;
    }
    let mut measures = vec![Measure::RESPONSES];
    if Measure::TIME.is_recorded_in_any(sessions) {
        measures.push(Measure::TIME);
    }
    let mut fits = Vec::new();
    let mut not_fitted = Vec::new();
    for behaviour in measures {
        match fit_line(sessions, behaviour) {
            Ok(fit) => fits.push(fit),
            Err(error) => not_fitted.push(error),
        }
    }
    if fits.is_empty() {
        return Err(not_fitted.swap_remove(0));
    }
    Ok(MatchingFits { fits, not_fitted })
}

/// Returns log₁₀(A / B), or `None` unless both values of `pair` are positive.
pub fn compute_log_ratio(pair: Option<OptionPair>) -> Option<f64> {
    let [a, b] = pair?;
    if a > 0.0 && b > 0.0 {
        Some(a.log10() - b.log10())
    } else {
        None
    }
}

/// Fits the line of `behaviour`. Fails if too few sessions have both ratios, or if the reinforcer
/// ratio does not vary.
fn fit_line(sessions: &[ConcurrentSession], behaviour: Measure) -> Result<MatchingFit, NotFitted> {
    let reinforcers = if Measure::OBTAINED_RATES.is_recorded_in_any(sessions) {
        Measure::OBTAINED_RATES
    } else {
        Measure::PROGRAMMED_RATES
    };
    let mut xs = Vec::new();
    let mut ys = Vec::new();
    let mut sessions_without_ratio = 0;
    for session in sessions {
        let behaviour_values = (behaviour.get_values)(session);
        if !session.is_scored || behaviour_values.is_none() {
            continue;
        }
        if let Some(x) = compute_log_ratio((reinforcers.get_values)(session))
            && let Some(y) = compute_log_ratio(behaviour_values)
        {
            xs.push(x);
            ys.push(y);
        } else {
            sessions_without_ratio += 1;
        }
    }
    let description = format!(
        "sessions with {} and reinforcers on both options",
        behaviour.name
    );
    if xs.len() < MIN_SESSIONS {
        return Err(NotFitted::from_insufficient_count(
            &description,
            xs.len(),
            MIN_SESSIONS,
        ));
    }
    let line = match LinearFit::from_points(&xs, &ys) {
        Some(line) if compute_bias(&line).is_normal() => line,
        _ => {
            return Err(NotFitted::new(format!(
                "the reinforcer ratio hardly differs between the {description}, \
                 so sensitivity cannot be told from bias"
            )));
        }
    };
    Ok(MatchingFit {
        measure: behaviour.name,
        reinforcer_rate_source: reinforcers.name,
        session_count: xs.len(),
        sessions_without_ratio,
        sensitivity: line.slope.estimate,
        bias: compute_bias(&line),
        r_squared: line.r_squared,
        estimates: vec![
            Estimate::from_wald_test("sensitivity", line.slope),
            Estimate::from_wald_test("log_bias", line.intercept),
        ],
    })
}

fn compute_bias(line: &LinearFit) -> f64 {
    10f64.powf(line.intercept.estimate)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn line_recovers_sensitivity_and_bias() {
        let sessions = [0.0, 0.25, 1.0, 4.0].map(|ratio: f64| ConcurrentSession {
            programmed_rates: Some([ratio, 1.0]),
            response_counts: Some([2.0 * ratio.sqrt(), 1.0]),
            is_scored: true,
            ..ConcurrentSession::new_prediction_only(0)
        });
        let fit = &fit_matching_lines(&sessions).unwrap().fits[0];
        assert!((fit.sensitivity - 0.5).abs() < 1e-12 && (fit.bias - 2.0).abs() < 1e-12);
        assert_eq!(fit.sessions_without_ratio, 1);
    }
}
