//! The values that a query returns for one session, with the labels and levels that identify them.

use super::FactorLevel;
use chrono::NaiveDate;

/// The subject and session that a row belongs to, and the session's position in its study.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct SessionLabels {
    /// The subject's name.
    pub subject: String,
    /// The session's name, which is unique within its subject.
    pub session: String,
    /// The session's number in its subject's phase, from 1, counted before any is left out.
    ///
    /// It is `None` for a session that its study ran again, and in a table that has no numbers.
    pub number_in_phase: Option<u32>,
    /// The subject's group, if it has one.
    pub group: Option<String>,
    /// The study's phase, if any.
    pub phase: Option<String>,
    /// A condition within the phase, if any.
    pub condition: Option<String>,
    /// The session's day, if known.
    pub date: Option<NaiveDate>,
    /// Whether the session is analysed. A model of learning is updated by one that is not.
    pub is_included_in_analysis: bool,
}

impl SessionLabels {
    /// The condition of a session whose trials differ in theirs.
    pub const MIXED_LABEL: &str = "(several)";
}

/// The values of a query's expressions for one cell, trial or response.
#[derive(Clone, Debug)]
pub struct Observation {
    /// A level for each of `by`, and then any bin's start in seconds.
    pub factor_levels: Vec<FactorLevel>,
    /// The value of each of the query's expressions.
    pub values: Vec<MeasureSample>,
}

/// The value of one expression in one cell of one session.
#[derive(Clone, Debug)]
pub struct MeasureSample {
    /// The value, which is NaN if it is missing.
    pub value: f64,
    /// The weight of `value` in its subject's mean.
    ///
    /// It is the number of trials for a mean over trials, the observed fraction of its bin for a rate
    /// in a bin, and otherwise 1.
    pub weight: f64,
    /// The seconds observed, if `value` grows with time and the session ended inside its bin.
    pub partial_bin_observed_s: Option<f64>,
    /// The value on each trial or event, if `value` is their mean and the query needs them.
    pub averaged_values: Vec<FactorLevel>,
}

impl MeasureSample {
    /// Creates a sample that is one whole observation of `value`.
    pub fn new(value: f64) -> Self {
        Self {
            value,
            weight: 1.0,
            partial_bin_observed_s: None,
            averaged_values: Vec::new(),
        }
    }
}

/// The result of a query for one session.
#[derive(Clone, Debug, Default)]
pub struct SessionObservations {
    /// The labels that identify the session.
    pub labels: SessionLabels,
    /// The observations, one for each cell, trial or response that the query selects.
    pub observations: Vec<Observation>,
    /// The names in the query that have no meaning in the session.
    pub unknown_names: Vec<String>,
    /// Valid names to suggest in place of those in `unknown_names`; empty if `unknown_names` is empty.
    pub suggested_names: Vec<String>,
    /// The title of each of the values, and then of each of `by`.
    pub titles: Vec<Title>,
    /// For each of `by`, the session's level, or `None` if the factor varies within the session.
    ///
    /// It is empty if the session lacks a level, or fails a condition that is the same on all trials.
    pub session_wide_factor_levels: Vec<Option<FactorLevel>>,
    /// For each of the values, whether it is a count that is 0 over no trials.
    pub is_count_by_measure: Vec<bool>,
}

/// The name that a figure shows for a measure or a factor.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Title {
    /// The title for an axis, which includes any unit.
    pub with_unit: String,
    /// The title for a legend, which has no unit.
    pub without_unit: String,
}

impl Title {
    /// Creates a title that has no unit.
    pub fn new(text: &str) -> Self {
        Self {
            with_unit: text.into(),
            without_unit: text.into(),
        }
    }

    /// Creates a title whose full form ends with `qualifier`, such as a unit, in parentheses.
    pub fn with_qualifier(text: &str, qualifier: &str) -> Self {
        Self {
            with_unit: format!("{text} ({qualifier})"),
            without_unit: text.into(),
        }
    }
}
