//! Tests that assume normal errors: t, one-way ANOVA, and a straight line.

use super::compute_variance_explained;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, FisherSnedecor, StudentsT};
use statrs::statistics::Statistics;
use std::iter::zip;

/// A standard error or sum of squares that is no larger than this is rounding error.
const NEGLIGIBLE_SPREAD: f64 = 1e-12;

/// An estimate, its 95% interval, and its two-sided t test against zero.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WaldTest {
    /// The point estimate.
    pub estimate: f64,
    /// The standard error.
    pub se: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// The upper end of the 95% interval.
    pub high: f64,
    /// The degrees of freedom.
    pub df: usize,
    /// The t statistic, or `None` if the standard error is negligible.
    pub t: Option<f64>,
    /// The two-sided p value, or `None` if there is no t statistic.
    pub p: Option<f64>,
}

impl WaldTest {
    /// Tests `estimate`, whose standard error is `se`. Returns `None` if `df` is zero.
    pub(crate) fn new(estimate: f64, se: f64, df: usize) -> Option<Self> {
        let student = StudentsT::new(0.0, 1.0, df as f64).ok()?;
        let half_width = student.inverse_cdf(0.975) * se;
        let t = Some(estimate / se).filter(|t| se > NEGLIGIBLE_SPREAD && t.is_finite());
        let p = t.map(|t| 2.0 * student.sf(t.abs()));
        Some(Self {
            estimate,
            se,
            low: estimate - half_width,
            high: estimate + half_width,
            df,
            t,
            p,
        })
    }

    /// Tests the mean of `values` against zero, which for paired differences is the paired t test.
    /// Returns `None` for fewer than two values.
    pub fn from_sample_mean(values: &[f64]) -> Option<Self> {
        let se = values.std_dev() / (values.len() as f64).sqrt();
        Self::new(values.mean(), se, values.len().saturating_sub(1))
    }
}

/// The result of an F test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct FTest {
    /// The F statistic.
    pub f: f64,
    /// The degrees of freedom of the numerator and the denominator.
    pub df: [usize; 2],
    /// The upper-tail p value.
    pub p: f64,
}

impl FTest {
    /// Tests the statistic `f`. Returns `None` if it is not finite, or if either of `df` is zero.
    pub(crate) fn new(f: f64, df: [usize; 2]) -> Option<Self> {
        let fisher = FisherSnedecor::new(df[0] as f64, df[1] as f64).ok()?;
        if !f.is_finite() {
            return None;
        }
        Some(Self {
            f,
            df,
            p: fisher.sf(f),
        })
    }

    /// Returns the one-way ANOVA of `groups`, or `None` unless there are two groups and some
    /// variance within them. The function in statrs rejects any group whose values are all tied.
    pub fn from_one_way_anova(groups: &[Vec<f64>]) -> Option<Self> {
        let grand_mean = groups.iter().flatten().mean();
        let mut value_count = 0;
        let mut between_squares = 0.0;
        let mut within_squares = 0.0;
        for group in groups {
            value_count += group.len();
            between_squares += group.len() as f64 * (group.mean() - grand_mean).powi(2);
            within_squares += group.len() as f64 * group.population_variance();
        }
        if within_squares.is_nan() || within_squares <= NEGLIGIBLE_SPREAD {
            return None;
        }
        let df = [groups.len() - 1, value_count - groups.len()];
        Self::new(
            between_squares / df[0] as f64 / (within_squares / df[1] as f64),
            df,
        )
    }
}

/// A straight line fitted by least squares.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct LinearFit {
    /// The slope and its t test.
    pub slope: WaldTest,
    /// The intercept and its t test.
    pub intercept: WaldTest,
    /// The share of variance explained, or `None` if y is constant.
    pub r_squared: Option<f64>,
}

/// Returns the intercept and the slope of the least-squares line of `ys` on `xs`.
pub fn compute_intercept_and_slope(xs: &[f64], ys: &[f64]) -> (f64, f64) {
    let slope = xs.covariance(ys) / xs.variance();
    (ys.mean() - slope * xs.mean(), slope)
}

impl LinearFit {
    /// Fits a line to `xs` and `ys`. Returns `None` unless there are three points and x varies.
    pub fn from_points(xs: &[f64], ys: &[f64]) -> Option<Self> {
        let df = xs.len().checked_sub(2)?;
        let mean_x = xs.mean();
        let mean_y = ys.mean();
        let x_squares: f64 = xs.iter().map(|x| (x - mean_x) * (x - mean_x)).sum();
        if x_squares.is_nan() || x_squares <= NEGLIGIBLE_SPREAD {
            return None;
        }
        let (intercept, slope) = compute_intercept_and_slope(xs, ys);
        let rss: f64 = zip(xs, ys)
            .map(|(x, y)| (y - mean_y - slope * (x - mean_x)).powi(2))
            .sum();
        let slope_variance = 1.0 / x_squares * rss / df as f64;
        let intercept_variance =
            (1.0 / xs.len() as f64 + mean_x * mean_x / x_squares) * rss / df as f64;
        Some(Self {
            slope: WaldTest::new(slope, slope_variance.sqrt(), df)?,
            intercept: WaldTest::new(intercept, intercept_variance.sqrt(), df)?,
            r_squared: compute_variance_explained(rss, ys),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_way_anova_accepts_a_group_of_tied_values() {
        let test = FTest::from_one_way_anova(&[vec![1.0, 1.0], vec![3.0, 5.0]]).unwrap();
        assert_eq!(test.df, [1, 2]);
        assert!((test.f - 9.0).abs() < 1e-12);
    }
}
