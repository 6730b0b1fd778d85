//! The two reductions of a result: observations to a subject's value, and subjects to a group's.

use operant_protocol::query::{ErrorBars, Statistic};
use operant_session::measures::{FactorLevel, MeasureSample};
use operant_stats::classical::WaldTest;
use statrs::statistics::Statistics;
use std::collections::BTreeMap;

/// The size, mean and standard error of a group, in which each subject has one value.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct GroupStatistics {
    /// The number of subjects.
    pub subject_count: usize,
    /// The mean of the subjects' values, which is NaN if there are none.
    pub mean: f64,
    /// The standard error of the mean; `None` with fewer than two subjects.
    pub sem: Option<f64>,
}

impl GroupStatistics {
    /// Computes the statistics of `values`, which has one value for each subject.
    pub fn compute(values: &[f64]) -> Self {
        let count = values.len();
        let mut sem = None;
        if count > 1 {
            sem = Some(values.std_dev() / (count as f64).sqrt());
        }
        Self {
            subject_count: count,
            mean: values.mean(),
            sem,
        }
    }
}

/// Returns the ends of the error bar of the mean of `values`; `None` with fewer than two.
pub(super) fn compute_error_bar(values: &[f64], kind: ErrorBars) -> Option<(f64, f64)> {
    match kind {
        ErrorBars::Sem => {
            let group = GroupStatistics::compute(values);
            let sem = group.sem?;
            Some((group.mean - sem, group.mean + sem))
        }
        ErrorBars::Ci => {
            let interval = WaldTest::from_sample_mean(values)?;
            Some((interval.low, interval.high))
        }
    }
}

/// Reduces one subject's `samples` of one cell to a value; `None` if it has too few.
pub(super) fn compute_subject_value(
    samples: &[&MeasureSample],
    statistic: Statistic,
) -> Option<f64> {
    match statistic {
        Statistic::Mean => compute_weighted_mean(samples),
        Statistic::Count => Some(list_observed_values(samples).len() as f64),
        Statistic::Entropy => compute_entropy(&list_observed_values(samples)),
        Statistic::Sum => list_numbers(samples)
            .into_iter()
            .reduce(|sum, item| sum + item),
        Statistic::Sd => {
            let numbers = list_numbers(samples);
            if numbers.len() < 2 {
                return None;
            }
            Some(numbers.std_dev())
        }
        Statistic::Min => compute_percentile(list_numbers(samples), 0),
        Statistic::Median => compute_percentile(list_numbers(samples), 50),
        Statistic::Max => compute_percentile(list_numbers(samples), 100),
        Statistic::Percentile(percent) => compute_percentile(list_numbers(samples), percent),
    }
}

fn compute_weighted_mean(samples: &[&MeasureSample]) -> Option<f64> {
    let mut weighted_sum = 0.0;
    let mut total_weight = 0.0;
    for sample in samples {
        if !sample.value.is_nan() {
            weighted_sum += sample.value * sample.weight;
            total_weight += sample.weight;
        }
    }
    if total_weight == 0.0 {
        return None;
    }
    Some(weighted_sum / total_weight)
}

/// Returns the value on each trial or event, or else in each session.
fn list_observed_values(samples: &[&MeasureSample]) -> Vec<FactorLevel> {
    let mut items = Vec::new();
    for sample in samples {
        if !sample.averaged_values.is_empty() {
            items.extend_from_slice(&sample.averaged_values);
        } else if !sample.value.is_nan() {
            items.push(FactorLevel {
                numeric_sort_key: sample.value,
                word: None,
            });
        }
    }
    items
}

/// Returns the items of `samples` that are not words.
fn list_numbers(samples: &[&MeasureSample]) -> Vec<f64> {
    let mut numbers = Vec::new();
    for item in list_observed_values(samples) {
        if item.word.is_none() {
            numbers.push(item.numeric_sort_key);
        }
    }
    numbers
}

/// Returns a percentile by definition 7 of Hyndman and Fan (1996), as R and NumPy do by default.
fn compute_percentile(mut numbers: Vec<f64>, percent: u8) -> Option<f64> {
    let last_index = numbers.len().checked_sub(1)?;
    numbers.sort_by(f64::total_cmp);
    let position = last_index as f64 * f64::from(percent) / 100.0;
    let below = numbers[position.floor() as usize];
    let above = numbers[position.ceil() as usize];
    Some(below + position.fract() * (above - below))
}

fn compute_entropy(items: &[FactorLevel]) -> Option<f64> {
    if items.is_empty() {
        return None;
    }
    let mut counts = BTreeMap::<&FactorLevel, f64>::new();
    for item in items {
        *counts.entry(item).or_default() += 1.0;
    }
    let mut bits = 0.0;
    for count in counts.values() {
        let share = count / items.len() as f64;
        bits -= share * share.log2();
    }
    Some(bits)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Creates the sample of a session that has `values` on its trials.
    fn create_session_sample(values: &[f64]) -> MeasureSample {
        MeasureSample {
            weight: values.len() as f64,
            averaged_values: values
                .iter()
                .copied()
                .map(FactorLevel::from_number)
                .collect(),
            ..MeasureSample::new(values.mean())
        }
    }

    #[test]
    fn statistics_pool_the_trials_of_all_sessions() {
        let first = create_session_sample(&[1.0, 2.0, 10.0]);
        let second = create_session_sample(&[4.0]);
        // The expected values are R's, for c(1, 2, 10, 4).
        for (statistic, expected) in [
            (Statistic::Mean, 4.25),
            (Statistic::Count, 4.0),
            (Statistic::Sum, 17.0),
            (Statistic::Sd, 4.031_128_874_149_275),
            (Statistic::Min, 1.0),
            (Statistic::Max, 10.0),
            (Statistic::Median, 3.0),
            (Statistic::Percentile(25), 1.75),
            (Statistic::Percentile(90), 8.2),
            (Statistic::Entropy, 2.0),
        ] {
            let actual = compute_subject_value(&[&first, &second], statistic).unwrap();
            assert!((actual - expected).abs() < 1e-12, "{statistic}: {actual}");
        }
    }

    #[test]
    fn entropy_counts_words() {
        let sample = MeasureSample {
            averaged_values: ["left", "left", "right", "centre"]
                .map(FactorLevel::from_word)
                .into(),
            ..MeasureSample::new(f64::NAN)
        };
        let samples = [&sample];
        assert_eq!(
            compute_subject_value(&samples, Statistic::Entropy),
            Some(1.5)
        );
        assert_eq!(compute_subject_value(&samples, Statistic::Median), None);
    }

    #[test]
    fn only_a_count_has_a_value_over_nothing() {
        let samples = [&MeasureSample::new(f64::NAN)];
        assert_eq!(compute_subject_value(&samples, Statistic::Count), Some(0.0));
        for statistic in [
            Statistic::Mean,
            Statistic::Sum,
            Statistic::Sd,
            Statistic::Max,
        ] {
            assert_eq!(compute_subject_value(&samples, statistic), None);
        }
    }

    #[test]
    fn one_subject_has_no_standard_error() {
        assert_eq!(GroupStatistics::compute(&[3.0]).sem, None);
        assert_eq!(GroupStatistics::compute(&[0.0, 4.0]).sem, Some(2.0));
    }
}
