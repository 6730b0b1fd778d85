//! Reduces sessions to one preference for each subject on each occasion.
//!
//! A *paid* session has a programmed reinforcer rate above zero, and a *test* is an unpaid session
//! after a paid one. An *occasion* is the end of a phase, a numbered test, or the last test.

use crate::tables::{DayRow, DayTable, LabelledRow};
use indexmap::IndexMap;
use itertools::Itertools;
use serde::Serialize;
use statrs::statistics::Statistics;

const LAST_TEST_OCCASION: &str = "last test";
/// The count that is added to each option if either has no response (Haldane-Anscombe correction).
const ZERO_COUNT_CORRECTION: f64 = 0.5;

/// One subject's preference on one occasion.
#[derive(Clone, Debug, Serialize)]
pub(super) struct PreferenceScore {
    pub subject: String,
    pub group: Option<String>,
    /// The label `end of PHASE`, `test NUMBER` or `last test`.
    pub occasion: String,
    #[serde(rename = "test")]
    pub test_number: Option<usize>,
    /// The days from the last paid session to a numbered test.
    #[serde(rename = "delay")]
    pub delay_days: Option<i32>,
    /// The share of responses on option A, which is strictly between 0 and 1.
    pub preference: f64,
}

impl PreferenceScore {
    pub(super) fn logit(&self) -> f64 {
        (self.preference / (1.0 - self.preference)).ln()
    }
}

/// The scores of a cohort: the ends of phases, then the tests by number, then the last tests.
#[derive(Default)]
pub(super) struct ScoreSet {
    pub scores: Vec<PreferenceScore>,
    /// The number of sessions used that had every response on one option.
    pub exclusive_preference_session_count: usize,
}

impl ScoreSet {
    /// Scores `table`. A phase's score is the mean of its last `final_session_count` sessions.
    pub(super) fn compute(table: &DayTable, final_session_count: usize) -> Self {
        let mut set = Self::default();
        let mut last_tests = Vec::new();
        for (subject, rows) in table.group_by_subject() {
            let sessions = SubjectSessions::new(subject, rows);
            set.add_end_of_phase_scores(&sessions, final_session_count);
            last_tests.extend(set.add_test_scores_and_get_last(&sessions));
        }
        // The last test is an occasion of its own only if its number differs between subjects.
        if !last_tests.iter().map(|score| score.test_number).all_equal() {
            for score in last_tests {
                set.scores.push(PreferenceScore {
                    occasion: LAST_TEST_OCCASION.into(),
                    test_number: None,
                    delay_days: None,
                    ..score
                });
            }
        }
        set.scores
            .sort_by_key(|score| (score.occasion == LAST_TEST_OCCASION, score.test_number));
        set
    }

    fn add_end_of_phase_scores(&mut self, sessions: &SubjectSessions, final_session_count: usize) {
        for (phase, rows) in &sessions.reinforced_sessions_by_phase {
            let mean = rows
                .iter()
                .rev()
                .filter_map(|row| self.score_session_and_count_exclusive(row))
                .take(final_session_count)
                .mean();
            if mean.is_finite() {
                self.scores
                    .push(sessions.create_score(format!("end of {phase}"), mean));
            }
        }
    }

    /// Adds the score of each test in `sessions`, and returns that of the last test, if it has one.
    fn add_test_scores_and_get_last(
        &mut self,
        sessions: &SubjectSessions,
    ) -> Option<PreferenceScore> {
        let mut last_score = None;
        for (test, number) in sessions.tests.iter().zip(1..) {
            last_score = self
                .score_session_and_count_exclusive(test.row)
                .map(|preference| PreferenceScore {
                    test_number: Some(number),
                    delay_days: Some(test.delay_days),
                    ..sessions.create_score(format!("test {number}"), preference)
                });
            self.scores.extend(last_score.clone());
        }
        last_score
    }

    /// Returns the preference in `row`, or `None` if it is not scored or has no response.
    ///
    /// A preference of 0 or 1 has no logit, so it is corrected, and is counted as exclusive.
    fn score_session_and_count_exclusive(&mut self, row: &LabelledRow<DayRow>) -> Option<f64> {
        let [count_a, count_b] = row.values.responses?;
        let has_responses = count_a + count_b > 0.0;
        if !row.labels.is_included_in_analysis || !has_responses {
            return None;
        }
        let mut correction = 0.0;
        if count_a == 0.0 || count_b == 0.0 {
            correction = ZERO_COUNT_CORRECTION;
            self.exclusive_preference_session_count += 1;
        }
        Some((count_a + correction) / (count_a + count_b + 2.0 * correction))
    }
}

/// One subject's sessions, in order of day, divided into paid sessions and tests.
struct SubjectSessions<'a> {
    subject: &'a str,
    group: Option<String>,
    reinforced_sessions_by_phase: IndexMap<&'a str, Vec<&'a LabelledRow<DayRow>>>,
    tests: Vec<TestSession<'a>>,
}

struct TestSession<'a> {
    row: &'a LabelledRow<DayRow>,
    delay_days: i32,
}

impl<'a> SubjectSessions<'a> {
    fn new(subject: &'a str, mut rows: Vec<&'a LabelledRow<DayRow>>) -> Self {
        let mut sessions = Self {
            subject,
            group: rows.iter().rev().find_map(|row| row.labels.group.clone()),
            reinforced_sessions_by_phase: IndexMap::new(),
            tests: Vec::new(),
        };
        rows.sort_by_key(|row| row.values.day);
        let mut last_paid_day = None;
        for row in rows {
            if row
                .values
                .programmed_rates
                .is_some_and(|[rate_a, rate_b]| rate_a + rate_b > 0.0)
            {
                last_paid_day = Some(row.values.day);
                if let Some(phase) = &row.labels.phase {
                    sessions
                        .reinforced_sessions_by_phase
                        .entry(phase)
                        .or_default()
                        .push(row);
                }
            } else if let Some(paid_day) = last_paid_day
                && row.values.responses.is_some()
            {
                let delay_days = row.values.day.saturating_sub(paid_day);
                sessions.tests.push(TestSession { row, delay_days });
            }
        }
        sessions
    }

    fn create_score(&self, occasion: String, preference: f64) -> PreferenceScore {
        PreferenceScore {
            subject: self.subject.into(),
            group: self.group.clone(),
            occasion,
            test_number: None,
            delay_days: None,
            preference,
        }
    }
}
