//! Wilcoxon's signed-rank and rank-sum tests (Wilcoxon, 1945), two-sided, as R 4.2's `wilcox.test`
//! computes them.

use itertools::Itertools;
use serde::Serialize;
use statrs::function::erf::erfc;
use statrs::statistics::{Data, OrderStatistics, RankTieBreaker};
use std::f64::consts::SQRT_2;

/// Smaller samples get an exact p, unless they have ties or zeros.
const EXACT_SAMPLE_SIZE_LIMIT: usize = 50;

/// The result of a rank test.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct WilcoxonTest {
    /// The test statistic, which R calls V or W.
    pub statistic: f64,
    /// The normal approximation, corrected for ties and continuity.
    pub z: f64,
    /// The two-sided p value.
    pub p: f64,
    /// Whether p is exact, rather than from z.
    #[serde(rename = "exact")]
    pub is_exact: bool,
}

/// The ranks of a sample.
struct Ranking {
    /// Each value's rank. Tied values have the mean of their ranks.
    ranks: Vec<f64>,
    /// The sum of t³ − t over each set of t tied values.
    tie_correction: f64,
}

impl Ranking {
    fn new(values: Vec<f64>) -> Self {
        let ranks = Data::new(values).ranks(RankTieBreaker::Average);
        let tie_sizes = ranks.iter().map(|rank| rank.to_bits()).counts();
        let tie_correction = tie_sizes.into_values().map(|t| (t.pow(3) - t) as f64).sum();
        Self {
            ranks,
            tie_correction,
        }
    }
}

/// Returns the number of subsets of the ranks 1 to `n`, indexed by size and then by sum.
fn count_rank_subsets(n: usize) -> Vec<Vec<f64>> {
    let mut counts = vec![vec![0.0; n * (n + 1) / 2 + 1]; n + 1];
    counts[0][0] = 1.0;
    for rank in 1..=n {
        for size in (1..=rank).rev() {
            for sum in rank..=rank * (rank + 1) / 2 {
                counts[size][sum] += counts[size - 1][sum - rank];
            }
        }
    }
    counts
}

/// Returns the fraction of the subsets in `counts_by_size` whose sum is at least as far from
/// `expected_sum` as `rank_sum` is.
fn compute_exact_p(counts_by_size: &[Vec<f64>], rank_sum: f64, expected_sum: f64) -> f64 {
    let mut extreme_count = 0.0;
    let mut total_count = 0.0;
    for counts_by_sum in counts_by_size {
        for (sum, count) in counts_by_sum.iter().enumerate() {
            total_count += count;
            if (sum as f64 - expected_sum).abs() >= (rank_sum - expected_sum).abs() {
                extreme_count += count;
            }
        }
    }
    extreme_count / total_count
}

impl WilcoxonTest {
    /// Returns the signed-rank test of `differences`, or `None` if all are zero.
    pub fn run_signed_rank_test(differences: &[f64]) -> Option<Self> {
        let nonzero = differences
            .iter()
            .copied()
            .filter(|&difference| difference != 0.0)
            .collect_vec();
        let Ranking {
            ranks,
            tie_correction,
        } = Ranking::new(nonzero.iter().copied().map(f64::abs).collect());
        let mut rank_sum = 0.0;
        for (rank, &difference) in ranks.iter().zip(&nonzero) {
            if difference > 0.0 {
                rank_sum += rank;
            }
        }
        let n = ranks.len() as f64;
        let expected_sum = n * (n + 1.0) / 4.0;
        let variance = n * (n + 1.0) * (2.0 * n + 1.0) / 24.0 - tie_correction / 48.0;
        let mut test =
            Self::from_normal_approximation(rank_sum, rank_sum - expected_sum, variance)?;
        if tie_correction == 0.0
            && nonzero.len() == differences.len()
            && ranks.len() < EXACT_SAMPLE_SIZE_LIMIT
        {
            test.p = compute_exact_p(&count_rank_subsets(ranks.len()), rank_sum, expected_sum);
            test.is_exact = true;
        }
        Some(test)
    }

    /// Returns the rank-sum test of two samples, or `None` if one is empty or all values are equal.
    pub fn run_rank_sum_test(first: &[f64], second: &[f64]) -> Option<Self> {
        let Ranking {
            ranks,
            tie_correction,
        } = Ranking::new([first, second].concat());
        let m = first.len() as f64;
        let n = second.len() as f64;
        let total = m + n;
        let rank_sum: f64 = ranks[..first.len()].iter().sum();
        let expected_sum = m * (total + 1.0) / 2.0;
        let variance = m * n / 12.0 * (total + 1.0 - tie_correction / (total * (total - 1.0)));
        let statistic = rank_sum - m * (m + 1.0) / 2.0;
        let mut test =
            Self::from_normal_approximation(statistic, rank_sum - expected_sum, variance)?;
        if tie_correction == 0.0 && first.len().max(second.len()) < EXACT_SAMPLE_SIZE_LIMIT {
            let counts = count_rank_subsets(ranks.len()).swap_remove(first.len());
            test.p = compute_exact_p(&[counts], rank_sum, expected_sum);
            test.is_exact = true;
        }
        Some(test)
    }

    /// Tests `statistic`, which exceeds its expectation by `deviation`, with a continuity correction.
    /// Returns `None` if z is not finite, as when `variance` is zero.
    fn from_normal_approximation(statistic: f64, deviation: f64, variance: f64) -> Option<Self> {
        let z = (deviation.abs() - 0.5).max(0.0).copysign(deviation) / variance.sqrt();
        if !z.is_finite() {
            return None;
        }
        Some(Self {
            statistic,
            z,
            p: erfc(z.abs() / SQRT_2),
            is_exact: false,
        })
    }
}

#[cfg(test)]
mod tests {
    //! Expected values are from R 4.2.

    use super::WilcoxonTest;

    #[track_caller]
    fn assert_result(test: Option<WilcoxonTest>, statistic: f64, p: f64, exact: bool) {
        let test = test.unwrap();
        assert!(
            test.statistic == statistic && (test.p - p).abs() < 1e-7 && test.is_exact == exact,
            "{test:?}"
        );
    }

    #[test]
    fn wilcoxon_is_exact_unless_there_are_ties_or_zeros() {
        assert_result(
            WilcoxonTest::run_signed_rank_test(&[1.5, -0.3, 2.2, 0.9, -1.1, 3.4, 0.7]),
            23.0,
            0.15625,
            true,
        );
        let tied = [1.0, -1.0, 2.0, 2.0, 0.0, 3.0, 4.0, -2.0, 5.0];
        assert_result(
            WilcoxonTest::run_signed_rank_test(&tied),
            30.5,
            0.0908887852,
            false,
        );
        let higher = [4.5, 6.1, 8.2, 9.9, 7.7, 10.1];
        assert_result(
            WilcoxonTest::run_rank_sum_test(&[1.1, 3.2, 5.3, 7.4, 2.6], &higher),
            3.0,
            0.0303030303,
            true,
        );
        let bounded = [0.0, 0.0, 1.0, 1.0, 0.5, 0.2];
        assert_result(
            WilcoxonTest::run_rank_sum_test(&bounded, &[1.0, 1.0, 1.0, 0.5, 0.9]),
            7.5,
            0.177931725,
            false,
        );
    }

    #[test]
    fn values_that_are_all_the_same_have_no_test() {
        assert_eq!(WilcoxonTest::run_signed_rank_test(&[0.0; 4]), None);
        assert_eq!(WilcoxonTest::run_rank_sum_test(&[1.0; 3], &[1.0; 2]), None);
    }
}
