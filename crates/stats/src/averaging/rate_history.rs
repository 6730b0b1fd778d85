//! The rates that each option has paid, and the values that a memory of them has on each day.

use super::pool::average_pairs;
use crate::{ConcurrentSession, OptionPair};
use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch};
use itertools::{Itertools, izip};
use std::iter::zip;

/// A memory never decays below this fraction, so a ratio of values survives any gap.
const MIN_RETENTION: f64 = 1e-200;
/// A day is paid if its two rates add to more than this.
const REINFORCED_DAY_RATE_THRESHOLD: f64 = 1e-100;
/// The number of zeros after a column, so that the widest SIMD vector may extend past its end.
const SIMD_PADDING_LENGTH: usize = 8;

/// The mean reinforcement rates of one day's sessions.
#[derive(Clone, Copy)]
struct DailyRates {
    day: i32,
    rates: OptionPair,
}

/// One subject's reinforcement rates, by day.
pub(super) struct RateHistory {
    /// The days that have rates, in ascending order.
    recorded_days: Vec<DailyRates>,
    /// For each calendar day from the first recorded: A's rate, B's rate, and 1 if it is recorded.
    daily_rate_and_mask_columns: [Vec<f64>; 3],
}

impl RateHistory {
    /// Returns the history of those `sessions` for which `get_rates` returns rates.
    pub(super) fn new(
        sessions: &[ConcurrentSession],
        get_rates: impl Fn(&ConcurrentSession) -> Option<OptionPair>,
    ) -> Self {
        let sorted = sessions
            .iter()
            .sorted_by_key(|session| session.day_number)
            .collect_vec();
        let mut recorded_days = Vec::new();
        for same_day in sorted.chunk_by(|a, b| a.day_number == b.day_number) {
            if let Some(rates) =
                average_pairs(same_day.iter().filter_map(|session| get_rates(session)))
            {
                recorded_days.push(DailyRates {
                    day: same_day[0].day_number,
                    rates,
                });
            }
        }
        let mut calendar_columns: [Vec<f64>; 3] = Default::default();
        for &DailyRates { day, rates: [a, b] } in &recorded_days {
            let index = (day - recorded_days[0].day) as usize;
            for (column, value) in zip(&mut calendar_columns, [a, b, 1.0]) {
                column.resize(index + 1 + SIMD_PADDING_LENGTH, 0.0);
                column[index] = value;
            }
        }
        Self {
            recorded_days,
            daily_rate_and_mask_columns: calendar_columns,
        }
    }

    fn iter_reinforced_days(&self) -> impl Iterator<Item = &DailyRates> {
        self.recorded_days
            .iter()
            .filter(|daily| daily.rates[0] + daily.rates[1] > REINFORCED_DAY_RATE_THRESHOLD)
    }

    /// Returns the first paid day. Before it, both values are zero and there is no preference.
    pub(super) fn find_first_reinforced_day(&self) -> Option<i32> {
        Some(self.iter_reinforced_days().next()?.day)
    }

    pub(super) fn find_max_rate(&self) -> f64 {
        self.iter_reinforced_days()
            .flat_map(|daily| daily.rates)
            .fold(0.0, f64::max)
    }

    /// Returns the values V on `days`, where V becomes βq + (1 − β)V on each calendar day with rate q.
    ///
    /// `days` must be in ascending order, and none may precede the first paid day.
    pub(super) fn compute_exponential_averages(&self, beta: f64, days: &[i32]) -> Vec<OptionPair> {
        let mut paid_days = self.iter_reinforced_days().peekable();
        let mut values = [0.0; 2];
        let mut last_update_day = self.find_first_reinforced_day().unwrap_or(0);
        let mut averages = vec![[0.0; 2]; days.len()];
        for (average, &today) in zip(&mut averages, days) {
            while let Some(paid) = paid_days.next_if(|paid| paid.day <= today) {
                let retention = compute_retention(beta, paid.day - last_update_day);
                values =
                    [0, 1].map(|option| beta * paid.rates[option] + retention * values[option]);
                last_update_day = paid.day;
            }
            let retention = compute_retention(beta, today - last_update_day);
            *average = values.map(|value| retention * value);
        }
        averages
    }

    /// Returns the mean of past rates on each of `days`, weighted by age^−`c`. Today's age is 1.
    ///
    /// `days` must be in ascending order, and none may precede the first paid day.
    pub(super) fn compute_power_law_averages(&self, c: f64, days: &[i32]) -> Vec<OptionPair> {
        let (Some(first), Some(last_day)) = (self.recorded_days.first(), days.last()) else {
            return Vec::new();
        };
        // The oldest is first, so any day's weights are a suffix. Days after it align with the padding.
        let ages = (1..=last_day - first.day + 1).rev();
        let weights = ages
            .map(|age| f64::from(age).powf(-c))
            .chain([0.0; SIMD_PADDING_LENGTH])
            .collect_vec();
        let averages = days.iter().map(|today| {
            let weights = &weights[(last_day - today) as usize..];
            let [a, b, total_weight] =
                dispatch!(Level::new(), simd => self.sum_weighted_columns(simd, weights));
            [a / total_weight, b / total_weight]
        });
        averages.collect()
    }

    /// Returns the dot product of `weights` with each calendar column.
    #[inline(always)]
    fn sum_weighted_columns<S: Simd>(&self, simd: S, weights: &[f64]) -> [f64; 3] {
        let lanes = S::f64s::LEN;
        let mut sums = [S::f64s::splat(simd, 0.0); 3];
        let [a, b, is_recorded] = self
            .daily_rate_and_mask_columns
            .each_ref()
            .map(|column| column.chunks_exact(lanes));
        for (weights, a, b, is_recorded) in izip!(weights.chunks_exact(lanes), a, b, is_recorded) {
            let weights = S::f64s::from_slice(simd, weights);
            for (sum, column) in zip(&mut sums, [a, b, is_recorded]) {
                *sum = weights.mul_add(S::f64s::from_slice(simd, column), *sum);
            }
        }
        [
            sums[0].reduce_sum(),
            sums[1].reduce_sum(),
            sums[2].reduce_sum(),
        ]
    }
}

/// Returns the fraction of an exponential average that remains after `day_count` days.
#[inline]
fn compute_retention(beta: f64, day_count: i32) -> f64 {
    match day_count {
        0 => 1.0,
        1 => (1.0 - beta).max(MIN_RETENTION),
        _ => (1.0 - beta).powi(day_count).max(MIN_RETENTION),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exponential_average_decays_on_days_without_sessions() {
        let mut session = ConcurrentSession::new_prediction_only(1);
        session.programmed_rates = Some([8.0, 4.0]);
        let history = RateHistory::new(&[session], |session| session.programmed_rates);
        assert_eq!(
            history.compute_exponential_averages(0.5, &[1, 3]),
            [[4.0, 2.0], [1.0, 0.5]]
        );
        assert_eq!(history.compute_power_law_averages(1.0, &[2]), [[8.0, 4.0]]);
    }
}
