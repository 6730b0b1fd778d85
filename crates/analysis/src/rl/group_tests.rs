//! Wilcoxon tests on the parameters of a cohort's Q-learning model.
//!
//! Signed-rank tests compare a parameter between the two options, within subjects. Rank-sum tests
//! compare each parameter between each pair of groups.

use crate::request::FittedSeries;
use itertools::Itertools;
use operant_stats::rl::{
    CohortModelSelection, QLearningFit, QLearningFits, QLearningModel, select_cohort_model,
};
use operant_stats::wilcoxon::WilcoxonTest;
use operant_stats::{ChoiceTrial, NotFitted, SubjectSeries};
use serde::Serialize;
use statrs::statistics::{Data, Median};
use std::collections::BTreeMap;

/// The cohort's best model, and the tests on one model's parameters.
#[derive(Debug, Serialize)]
pub(super) struct CohortTests {
    #[serde(flatten)]
    pub selection: CohortModelSelection,
    #[serde(rename = "tested")]
    pub tested_model: QLearningModel,
    pub tests: Vec<ParameterTest>,
    /// The number of estimates that are on a bound or not identified. They are ranked like others.
    #[serde(rename = "flagged")]
    pub flagged_estimate_count: usize,
    #[serde(rename = "without_fit")]
    pub unfitted_subjects: Vec<String>,
    /// The subjects that have a fit, of which there is at least one.
    #[serde(skip)]
    pub subjects: Vec<FittedSubject>,
}

/// One subject's trials, and its fit of the tested model.
#[derive(Debug)]
pub(super) struct FittedSubject {
    pub series: SubjectSeries<ChoiceTrial>,
    pub fit: QLearningFit,
}

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(rename_all = "snake_case")]
enum TestKind {
    SignedRank,
    RankSum,
}

/// One comparison of two samples of estimates.
#[derive(Debug, Serialize)]
pub(super) struct ParameterTest {
    #[serde(rename = "test")]
    kind: TestKind,
    /// The parameter that a rank-sum test compares; `None` for a signed-rank test.
    pub parameter: Option<&'static str>,
    /// The two parameters of a signed-rank test, or the two groups of a rank-sum test.
    #[serde(rename = "between")]
    pub sample_names: [String; 2],
    #[serde(rename = "n")]
    pub sample_sizes: [usize; 2],
    pub medians: [f64; 2],
    /// The test's result; `None` if the values are all equal.
    #[serde(flatten)]
    pub result: Option<WilcoxonTest>,
}

impl ParameterTest {
    /// Runs the signed-rank test on the paired `samples` of two `parameters`.
    fn compute_signed_rank(parameters: [&str; 2], samples: [Vec<f64>; 2]) -> Self {
        let differences = samples[0]
            .iter()
            .zip(&samples[1])
            .map(|(first, second)| first - second)
            .collect_vec();
        Self {
            kind: TestKind::SignedRank,
            parameter: None,
            sample_names: parameters.map(String::from),
            sample_sizes: samples.each_ref().map(Vec::len),
            result: WilcoxonTest::run_signed_rank_test(&differences),
            medians: samples.map(compute_median),
        }
    }

    /// Runs the rank-sum test on the `samples` of `parameter` in two `groups`.
    fn compute_rank_sum(
        parameter: &'static str,
        groups: [&str; 2],
        samples: [Vec<f64>; 2],
    ) -> Self {
        Self {
            kind: TestKind::RankSum,
            parameter: Some(parameter),
            sample_names: groups.map(String::from),
            sample_sizes: samples.each_ref().map(Vec::len),
            result: WilcoxonTest::run_rank_sum_test(&samples[0], &samples[1]),
            medians: samples.map(compute_median),
        }
    }
}

fn compute_median(sample: Vec<f64>) -> f64 {
    Data::new(sample).median()
}

impl CohortTests {
    /// Tests the parameters of `requested_model`, or else of the cohort's best model.
    ///
    /// Fails if no subject in `cohort` has a fit.
    pub(super) fn compute(
        cohort: Vec<FittedSeries<ChoiceTrial, QLearningFits>>,
        requested_model: Option<QLearningModel>,
    ) -> Result<Self, NotFitted> {
        let all_fits = cohort
            .iter()
            .filter_map(|subject| subject.fits.as_ref())
            .collect_vec();
        let Some(selection) = select_cohort_model(&all_fits) else {
            return Err(NotFitted::from_insufficient_count(
                "subject with a Q-learning fit",
                0,
                1,
            ));
        };
        let tested_model = requested_model.unwrap_or(selection.best_model);

        let mut subjects = Vec::new();
        let mut unfitted_subjects = Vec::new();
        for FittedSeries { series, fits } in cohort {
            match fits {
                Some(mut fits) => {
                    let fit = fits.fits.swap_remove(tested_model as usize);
                    subjects.push(FittedSubject { series, fit });
                }
                None => unfitted_subjects.push(series.subject),
            }
        }

        let mut tests = compare_parameters_between_options(&subjects);
        tests.extend(compare_groups(&subjects));
        let flagged_estimate_count = subjects
            .iter()
            .flat_map(|subject| &subject.fit.estimates)
            .filter(|estimate| estimate.flag.is_some())
            .count();
        Ok(Self {
            selection,
            tested_model,
            tests,
            flagged_estimate_count,
            unfitted_subjects,
            subjects,
        })
    }
}

/// Returns the names of the estimated parameters, which all `subjects` share.
pub(super) fn list_parameter_names(subjects: &[FittedSubject]) -> Vec<&'static str> {
    subjects[0]
        .fit
        .estimates
        .iter()
        .map(|estimate| estimate.name)
        .collect()
}

fn list_estimates<'a>(
    subjects: impl IntoIterator<Item = &'a FittedSubject>,
    parameter_index: usize,
) -> Vec<f64> {
    subjects
        .into_iter()
        .map(|subject| subject.fit.estimates[parameter_index].value)
        .collect()
}

/// Returns a signed-rank test for each parameter that has a separate value for each option.
fn compare_parameters_between_options(subjects: &[FittedSubject]) -> Vec<ParameterTest> {
    let mut tests = Vec::new();
    if subjects.len() < 2 {
        return tests;
    }
    let names = list_parameter_names(subjects);
    // A parameter of option 1 directly follows its counterpart for option 0.
    for option_1_index in names.iter().positions(|name| name.ends_with("_1")) {
        let indices = [option_1_index - 1, option_1_index];
        let parameters = indices.map(|index| names[index]);
        let samples = indices.map(|index| list_estimates(subjects, index));
        tests.push(ParameterTest::compute_signed_rank(parameters, samples));
    }
    tests
}

/// Returns a rank-sum test for each pair of groups and each parameter.
fn compare_groups(subjects: &[FittedSubject]) -> Vec<ParameterTest> {
    let mut members_by_group = BTreeMap::<&str, Vec<_>>::new();
    for subject in subjects {
        if let Some(group) = &subject.series.group {
            members_by_group.entry(group).or_default().push(subject);
        }
    }
    let names = list_parameter_names(subjects);
    let mut tests = Vec::new();
    for groups in members_by_group.keys().copied().array_combinations::<2>() {
        for (index, &parameter) in names.iter().enumerate() {
            let samples =
                groups.map(|group| list_estimates(members_by_group[group].iter().copied(), index));
            tests.push(ParameterTest::compute_rank_sum(parameter, groups, samples));
        }
    }
    tests
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_rank_sum_test_is_serialized_with_its_documented_keys() {
        let samples = [vec![1.0, 2.0, 3.0], vec![4.0, 6.0]];
        let test = ParameterTest::compute_rank_sum("alpha", ["drug", "saline"], samples);
        let value = serde_json::to_value(test).unwrap();
        assert_eq!(value["test"], "rank_sum");
        assert_eq!(value["between"], json!(["drug", "saline"]));
        assert_eq!(value["n"], json!([3, 2]));
        assert_eq!(value["medians"], json!([2.0, 5.0]));
    }
}
