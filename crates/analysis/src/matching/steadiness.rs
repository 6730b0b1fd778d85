//! Detects subjects whose reinforcer ratio changes within sessions.
//!
//! Under steady schedules, the options of successive reinforcers are independent, or alternate.
//! A changing ratio makes them come in runs, which a one-sided test of lag-1 autocovariance detects.

use crate::tables::{DataSource, DayRow, TableRow};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_protocol::query::{ObservationUnit, Query};
use statrs::statistics::Statistics;

/// The number of standard errors by which the autocovariance must exceed zero.
const Z_THRESHOLD: f64 = 4.0;

/// The lag-1 autocovariance of one subject's reinforced options, summed over its sessions.
#[derive(Default)]
struct Autocovariance {
    /// The sum of (x[i] − p)(x[i+1] − p), where x is an option and p is its session's mean.
    product_sum: f64,
    /// The variance of `product_sum` under independence, which is (p(1 − p))² for each term.
    null_variance: f64,
}

impl Autocovariance {
    /// Adds a session, given the option, 0 or 1, of each of its reinforcers.
    fn add_session(&mut self, options: &[f64]) {
        let mean = options.iter().mean();
        for [earlier, later] in options.array_windows() {
            self.product_sum += (earlier - mean) * (later - mean);
            self.null_variance += (mean * (1.0 - mean)).powi(2);
        }
    }

    fn is_significantly_positive(&self) -> bool {
        self.product_sum > Z_THRESHOLD * self.null_variance.sqrt()
    }
}

/// Returns the subjects in `data` whose reinforcers come in runs on one option.
///
/// Sessions that are known to have steady rates are not read. Fails if another is unreadable.
pub(super) fn find_subjects_with_unsteady_ratio(data: &DataSource) -> Result<Vec<String>> {
    let mut sessions = data.select_sessions(DayRow::REQUIREMENTS);
    sessions.retain(|session| !session.has_steady_rates());
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let query = Query {
        measures: vec!["reinforcers".into(), "paid".into()],
        observation_unit: ObservationUnit::Response,
        ..Query::default()
    };
    let mut autocovariances = IndexMap::<String, Autocovariance>::new();
    for session in data
        .restrict_to_sessions(sessions)
        .evaluate_query(&query, &Default::default())?
    {
        // Each response has the count of reinforcers so far and the option of the latest, so a
        // change in that pair is a new reinforcer.
        let options = session
            .observations
            .iter()
            .map(|response| (response.values[0].value, response.values[1].value))
            .filter(|(_, option)| !option.is_nan())
            .dedup()
            .map(|(_, option)| option)
            .collect_vec();
        autocovariances
            .entry(session.labels.subject)
            .or_default()
            .add_session(&options);
    }
    autocovariances.retain(|_, autocovariance| autocovariance.is_significantly_positive());
    Ok(autocovariances.into_keys().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn runs_are_detected_and_alternation_is_not() {
        let mut runs = Autocovariance::default();
        runs.add_session(&[[0.0; 15], [1.0; 15]].concat());
        assert!(runs.is_significantly_positive());

        let mut alternation = Autocovariance::default();
        alternation.add_session(&[0.0, 1.0].repeat(15));
        assert!(!alternation.is_significantly_positive());
    }
}
