//! Statistics take numbers and return estimates, and know nothing of files, plots or flags.
//!
//! A fit returns its result, or a [`NotFitted`] if the data cannot support it. A parameter is an
//! [`Estimate`]. A subject's history is a sequence of [`ChoiceTrial`]s or
//! [`ConcurrentSession`]s.
//!
//! - [`classical`] and [`wilcoxon`] have t tests, one-way ANOVA, regression and rank tests.
//! - [`anova`] tests factorial designs with factors between and within subjects.
//! - [`factorial`] and [`history`] fit mixed models, whose results are in [`mixed`].
//! - [`rl`] fits and simulates Q-learning models of trial-by-trial choice.
//! - [`averaging`] and [`matching`] fit daily preference on concurrent schedules.
//! - [`standard`] has the per-subject fits, such as discounting, demand and timing.
//!
//! No public fit is generic. A generic function is compiled in its caller's crate, at that
//! crate's optimisation level, which would make fits slow in debug builds.

pub mod anova;
pub mod averaging;
pub mod classical;
mod estimate;
pub mod factorial;
pub mod history;
pub mod matching;
pub mod mixed;
mod optimise;
pub mod rl;
mod series;
pub mod standard;
pub mod wilcoxon;

pub use estimate::{Estimate, EstimateFlag};
pub use series::{ChoiceTrial, ConcurrentSession, OptionPair, SubjectSeries};

use serde::Serialize;

/// The reason that data were not fitted.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{reason}")]
pub struct NotFitted {
    /// The message for the user.
    pub reason: String,
}

impl NotFitted {
    /// Returns an error whose message is `reason`.
    pub fn new(reason: impl Into<String>) -> Self {
        Self {
            reason: reason.into(),
        }
    }

    /// Returns an error which says that a fit needs `needed` of `what` and has `found`.
    pub fn from_insufficient_count(what: &str, found: usize, needed: usize) -> Self {
        Self::new(format!(
            "too little data: a fit needs {needed} {what} and has {found}"
        ))
    }
}

/// Returns the Akaike weight of each model (Burnham and Anderson, 2002), given all their `aics`.
fn compute_akaike_weights(aics: &[f64]) -> Vec<f64> {
    let min_aic = aics.iter().copied().fold(f64::INFINITY, f64::min);
    let mut weights: Vec<f64> = aics
        .iter()
        .map(|aic| ((min_aic - aic) / 2.0).exp())
        .collect();
    let total: f64 = weights.iter().sum();
    for weight in &mut weights {
        *weight /= total;
    }
    weights
}

/// Returns 1 − `rss` / (total sum of squares of `observed`), or `None` if `observed` is constant.
fn compute_variance_explained(rss: f64, observed: &[f64]) -> Option<f64> {
    const NEGLIGIBLE_SUM_OF_SQUARES: f64 = 1e-20;
    let mean = observed.iter().sum::<f64>() / observed.len() as f64;
    let total: f64 = observed.iter().map(|y| (y - mean).powi(2)).sum();
    if total > NEGLIGIBLE_SUM_OF_SQUARES {
        Some(1.0 - rss / total)
    } else {
        None
    }
}

/// Returns the probability that has these `log_odds`.
fn logistic(log_odds: f64) -> f64 {
    1.0 / (1.0 + (-log_odds).exp())
}
