//! Tests on logit preference: between test sessions, across groups, and against a test's delay.
//!
//! `scores` reduces sessions to one preference for each subject and occasion, this module runs the
//! statistical tests on those, and `finding` and `figures` present the results.

mod figures;
mod finding;
mod scores;

use crate::tables::DayTable;
use crate::{FitRequest, FitResults, Model};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_protocol::catalog::{self, ModelDescriptor, options};
use operant_stats::NotFitted;
use operant_stats::classical::{FTest, LinearFit, WaldTest};
use scores::{PreferenceScore, ScoreSet};
use serde::Serialize;
use statrs::statistics::Statistics;
use std::collections::BTreeMap;

/// The default number of sessions at the end of a phase that are averaged.
const DEFAULT_FINAL_SESSION_COUNT: u16 = 2;

/// The model `preference`.
pub(crate) struct PreferenceModel;

impl Model for PreferenceModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::PREFERENCE
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let table = request.load_selected_rows()?;
        let final_session_count = request
            .get_option(&options::PREFERENCE_LAST_SESSION_COUNT)
            .unwrap_or(DEFAULT_FINAL_SESSION_COUNT);
        Ok(FitResults::from_cohort_finding(PreferenceTests::compute(
            &table,
            final_session_count.into(),
        )))
    }
}

/// The results of every test, with the scores that they were computed from.
#[derive(Debug, Default, Serialize)]
struct PreferenceTests {
    means: Vec<GroupMean>,
    /// The paired t test of each test session minus the one before it.
    #[serde(rename = "paired")]
    paired_tests: Vec<OccasionResult<WaldTest>>,
    #[serde(rename = "anova")]
    group_anovas: Vec<OccasionResult<FTest>>,
    #[serde(rename = "regression")]
    delay_regressions: Vec<OccasionResult<LinearFit>>,
    /// The number of sessions with every response on one option.
    #[serde(rename = "exclusive_sessions")]
    exclusive_session_count: usize,
    /// The statistical tests that the data do not allow, each with its requirement.
    #[serde(rename = "left_out")]
    omissions: Vec<&'static str>,
    scores: Vec<PreferenceScore>,
}

/// A statistical result, labelled with the occasion or the pair of occasions that it is about.
#[derive(Debug, Serialize)]
struct OccasionResult<T> {
    occasion: String,
    #[serde(flatten)]
    result: T,
}

/// One group's mean preference and mean logit on one occasion.
#[derive(Debug, Serialize)]
struct GroupMean {
    occasion: String,
    group: Option<String>,
    #[serde(rename = "subjects")]
    subject_count: usize,
    preference: f64,
    logit: f64,
}

impl PreferenceTests {
    /// Runs every test that `table` allows. Fails if no session gives a score.
    fn compute(table: &DayTable, final_session_count: usize) -> Result<Self, NotFitted> {
        let ScoreSet {
            scores,
            exclusive_preference_session_count: exclusive_session_count,
        } = ScoreSet::compute(table, final_session_count);
        if scores.is_empty() {
            return Err(NotFitted::new(
                "no session with responses is in a `phase`, or is a test: an unpaid session after a \
                 paid one",
            ));
        }
        let mut scores_by_occasion = IndexMap::<&str, Vec<&PreferenceScore>>::new();
        for score in &scores {
            scores_by_occasion
                .entry(&score.occasion)
                .or_default()
                .push(score);
        }

        let mut tests = Self {
            exclusive_session_count,
            ..Self::default()
        };
        for (occasion, occasion_scores) in &scores_by_occasion {
            tests.add_group_means_and_anova(occasion, occasion_scores);
            tests
                .delay_regressions
                .extend(regress_on_delay(occasion, occasion_scores));
        }
        let numbered_tests = scores_by_occasion
            .values()
            .filter(|scores| scores[0].test_number.is_some());
        for (earlier, later) in numbered_tests.tuple_windows() {
            tests
                .paired_tests
                .extend(compute_paired_test(earlier, later));
        }
        tests.omissions = tests.list_omitted_tests();
        tests.scores = scores;
        Ok(tests)
    }

    /// Adds each group's mean of `scores`, and the one-way ANOVA across the named groups.
    fn add_group_means_and_anova(&mut self, occasion: &str, scores: &[&PreferenceScore]) {
        let mut scores_by_group = BTreeMap::<_, Vec<&PreferenceScore>>::new();
        for &score in scores {
            scores_by_group.entry(&score.group).or_default().push(score);
        }
        let mut samples = Vec::new();
        for (group, members) in scores_by_group {
            let logits = list_logits(&members);
            self.means.push(GroupMean {
                occasion: occasion.into(),
                group: group.clone(),
                subject_count: members.len(),
                preference: members.iter().map(|score| score.preference).mean(),
                logit: logits.iter().mean(),
            });
            if group.is_some() {
                samples.push(logits);
            }
        }
        if let Some(result) = FTest::from_one_way_anova(&samples) {
            self.group_anovas.push(OccasionResult {
                occasion: occasion.into(),
                result,
            });
        }
    }

    fn list_omitted_tests(&self) -> Vec<&'static str> {
        let mut omissions = Vec::new();
        if self.paired_tests.is_empty() {
            omissions.push("the paired t test, which needs two subjects with two tests");
        }
        if self.group_anovas.is_empty() {
            omissions.push("ANOVA, which needs two groups, and subjects that differ within one");
        }
        if self.delay_regressions.is_empty() {
            omissions
                .push("the regression, which needs three subjects, and two delays to one test");
        }
        omissions
    }
}

fn list_logits(scores: &[&PreferenceScore]) -> Vec<f64> {
    scores.iter().map(|score| score.logit()).collect()
}

/// Regresses logit preference on delay by least squares, or returns `None` if `scores` do not allow it.
fn regress_on_delay(
    occasion: &str,
    scores: &[&PreferenceScore],
) -> Option<OccasionResult<LinearFit>> {
    let delays = scores
        .iter()
        .filter_map(|score| score.delay_days)
        .map(f64::from)
        .collect_vec();
    Some(OccasionResult {
        occasion: occasion.into(),
        result: LinearFit::from_points(&delays, &list_logits(scores))?,
    })
}

/// Runs Student's paired t test on `later` minus `earlier`, over the subjects that are in both.
fn compute_paired_test(
    earlier: &[&PreferenceScore],
    later: &[&PreferenceScore],
) -> Option<OccasionResult<WaldTest>> {
    let earlier_logits: BTreeMap<_, _> = earlier
        .iter()
        .map(|score| (&score.subject, score.logit()))
        .collect();
    let mut changes = Vec::new();
    for score in later {
        if let Some(earlier_logit) = earlier_logits.get(&score.subject) {
            changes.push(score.logit() - earlier_logit);
        }
    }
    Some(OccasionResult {
        occasion: format!("{} − {}", later[0].occasion, earlier[0].occasion),
        result: WaldTest::from_sample_mean(&changes)?,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_score(subject: &str, test_number: usize, logit: f64) -> PreferenceScore {
        PreferenceScore {
            subject: subject.into(),
            group: None,
            occasion: format!("test {test_number}"),
            test_number: Some(test_number),
            delay_days: Some(1),
            preference: 1.0 / (1.0 + (-logit).exp()),
        }
    }

    #[test]
    fn the_paired_test_uses_only_subjects_with_both_scores() {
        let earlier = [create_score("R1", 1, 0.0), create_score("R2", 1, -1.0)];
        let later = [
            create_score("R2", 2, 2.0),
            create_score("R3", 2, 5.0),
            create_score("R1", 2, 1.0),
        ];
        let test = compute_paired_test(&earlier.each_ref(), &later.each_ref()).unwrap();
        assert_eq!(test.occasion, "test 2 − test 1");
        assert!((test.result.estimate - 2.0).abs() < 1e-9);
        assert!((test.result.se - 1.0).abs() < 1e-9);
    }
}
