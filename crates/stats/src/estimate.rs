//! Fitted parameters, with their 95% intervals and the flags that mark unreliable ones.

use crate::classical::WaldTest;
use crate::optimise::{Axis, Evaluation, ScoredPosition, solve_free_components};
use serde::Serialize;
use std::array::from_fn;

/// The largest increase in negative log likelihood that a likelihood-ratio test accepts, which is
/// half the 95% quantile of chi-squared on one degree of freedom.
const LIKELIHOOD_RATIO_LOSS_THRESHOLD: f64 = 1.920_729_410_347_062;
/// A parameter is not identified if its interval covers this fraction of its range.
const UNIDENTIFIED_RANGE_FRACTION: f64 = 0.9;
/// The curvature that is added so that a parameter with no effect leaves the Hessian invertible.
const RIDGE: f64 = 1e-9;

/// A parameter's value and 95% interval.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct Estimate {
    /// The parameter's name.
    pub name: &'static str,
    /// The point estimate.
    pub value: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// The upper end of the 95% interval.
    pub high: f64,
    /// The reason that the estimate is unreliable, if there is one.
    pub flag: Option<EstimateFlag>,
}

/// A reason that an estimate is unreliable.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum EstimateFlag {
    /// The best value is at an end of the allowed range.
    OnBound,
    /// The data fit about as well across nearly all of the range.
    NotIdentified,
}

impl Estimate {
    /// Returns an unflagged estimate called `name`, with the value and interval of `wald`.
    pub(crate) fn from_wald_test(name: &'static str, wald: WaldTest) -> Self {
        Self {
            name,
            value: wald.estimate,
            low: wald.low,
            high: wald.high,
            flag: None,
        }
    }
}

/// Returns an estimate of each free parameter at the optimum `best`.
///
/// Curvature alone misses secondary optima and plateaus. So each Wald interval is widened to
/// include every position in `visited` that a likelihood-ratio test would not reject.
pub(crate) fn compute_estimates<const N: usize>(
    names: [&'static str; N],
    axes: &[Axis; N],
    best: &Evaluation<N>,
    visited: &[ScoredPosition<N>],
) -> Vec<Estimate> {
    let mut estimates = Vec::new();
    for (index, axis) in axes.iter().enumerate() {
        if !axis.is_free() {
            continue;
        }
        let value = best.position[index];
        let half_width = compute_half_width(axes, best, index);
        let mut low = value - half_width;
        let mut high = value + half_width;
        for other in visited {
            if other.loss <= best.loss + LIKELIHOOD_RATIO_LOSS_THRESHOLD {
                low = low.min(other.position[index]);
                high = high.max(other.position[index]);
            }
        }
        low = low.max(axis.low);
        high = high.min(axis.high);
        let flag = if high - low >= UNIDENTIFIED_RANGE_FRACTION * (axis.high - axis.low) {
            Some(EstimateFlag::NotIdentified)
        } else if axis.is_on_bound(value) {
            Some(EstimateFlag::OnBound)
        } else {
            None
        };
        estimates.push(Estimate {
            name: names[index],
            value,
            low,
            high,
            flag,
        });
    }
    estimates
}

/// Returns how far parameter `index` can move from `best` before the quadratic approximation of
/// the profile loss rises by `LIKELIHOOD_RATIO_LOSS_THRESHOLD`. Parameters on a bound stay there.
fn compute_half_width<const N: usize>(axes: &[Axis; N], best: &Evaluation<N>, index: usize) -> f64 {
    let is_held = from_fn(|other| other == index || axes[other].is_on_bound(best.position[other]));
    let mut hessian = best.hessian;
    for i in 0..N {
        hessian[(i, i)] += RIDGE * hessian[(i, i)].abs() + RIDGE;
    }
    // The profile's curvature is the Schur complement of the other parameters.
    let coupling = hessian.column(index).into_owned();
    let curvature = match solve_free_components(&hessian, &coupling, &is_held) {
        Some(adjustment) => (hessian[(index, index)] - coupling.dot(&adjustment)).max(0.0),
        None => 0.0,
    };
    // The slope is zero except on a bound.
    let slope = best.gradient[index].abs();
    2.0 * LIKELIHOOD_RATIO_LOSS_THRESHOLD
        / (slope + (slope * slope + 2.0 * curvature * LIKELIHOOD_RATIO_LOSS_THRESHOLD).sqrt())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn wald_interval_is_widened_only_by_plausible_positions() {
        let mut best = Evaluation::with_zero_derivatives([0.0].into(), 0.0);
        best.hessian[0] = 1.0;
        let visited = [(5.0, 1.0), (-5.0, 3.0)].map(|(x, loss)| ScoredPosition {
            position: [x].into(),
            loss,
        });
        let estimate = compute_estimates(["x"], &[Axis::linear(-9.0, 9.0)], &best, &visited)[0];
        assert!((estimate.low + 1.959_964).abs() < 1e-6);
        assert_eq!(estimate.high, 5.0);
        assert_eq!(estimate.flag, None);
    }
}
