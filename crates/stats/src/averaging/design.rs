//! What a model predicts for serial reversals of different lengths.

use super::model::{AveragingModel, ChoiceRule, ParameterVector};
use super::rate_history::RateHistory;
use super::search::Predictor;
use crate::{ConcurrentSession, OptionPair};
use indexmap::IndexMap;
use itertools::{Itertools, iproduct};
use serde::Serialize;
use std::ops::RangeInclusive;

const MAX_PHASE_DAYS: u16 = 120;
const MAX_DELAY_DAYS: u16 = 3_650;
const MAX_TEST_DELAY_COUNT: usize = 12;

/// A set of designs in which phase 1 favours option A, phase 2 swaps the rates, and a test follows
/// after a delay.
#[derive(Clone, Debug)]
pub struct ReversalDesignGrid {
    /// The model that predicts the values.
    pub model: AveragingModel,
    /// The rule that converts values into a preference.
    pub rule: ChoiceRule,
    /// A value for each of the model's and the rule's parameters.
    pub params: IndexMap<String, f64>,
    /// The reinforcers per hour in phase 1.
    pub phase_1_rates: OptionPair,
    /// The lengths to try for each phase, in days.
    pub phase_length_ranges: [RangeInclusive<u16>; 2],
    /// The numbers of days from the last session to a test. Each is predicted as the only test.
    pub test_delays_days: Vec<u16>,
}

/// The predictions for every pair of phase lengths in a [`ReversalDesignGrid`].
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DesignPredictions {
    /// The model that predicted the values.
    pub model: AveragingModel,
    /// The rule that converted values into a preference.
    pub rule: ChoiceRule,
    /// The parameters of the model and the rule.
    pub params: IndexMap<String, f64>,
    /// The reinforcers per hour in phase 1.
    pub rates: OptionPair,
    /// The design with the greatest margin, and of those the first.
    pub best: DesignPrediction,
    /// The best design's preference on each day from the first to the last test.
    #[serde(skip)]
    pub best_daily_preferences: Vec<f64>,
    /// The prediction for each pair of phase lengths.
    pub designs: Vec<DesignPrediction>,
}

/// The prediction for one pair of phase lengths.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct DesignPrediction {
    /// The length of phase 1 in days.
    pub phase_1_days: u16,
    /// The length of phase 2 in days.
    pub phase_2_days: u16,
    /// The preference on the last day of phase 2.
    pub reversed_preference: f64,
    /// The fall in preference from the last day of phase 1 to that of phase 2.
    #[serde(rename = "reversal")]
    pub preference_decrease: f64,
    /// The lesser of how far preference ends phase 2 below .5 and how far the last test is above.
    pub margin: f64,
    /// The tests, in order of increasing delay.
    pub tests: Vec<TestPrediction>,
}

/// The prediction for a test after one delay.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub struct TestPrediction {
    /// The number of days from the last session to the test.
    #[serde(rename = "delay")]
    pub delay_days: u16,
    /// The predicted share of responses on A.
    pub preference: f64,
    /// The rise in preference since the last day of phase 2.
    pub recovery: f64,
}

/// The reason that a [`ReversalDesignGrid`] is invalid.
#[derive(Debug, thiserror::Error)]
pub enum DesignGridError {
    /// These rates of A and B are out of range or do not favour A.
    #[error(
        "phase 1 must favour option A, at up to a million reinforcers an hour; {0},{1} does not"
    )]
    InvalidRates(f64, f64),
    /// A range of phase lengths is empty.
    #[error("give at least one length for each phase")]
    EmptyLengthRange,
    /// A phase length is zero or over the limit.
    #[error("a phase lasts 1 to {MAX_PHASE_DAYS} days")]
    LengthOutOfRange,
    /// A delay, or the number of delays, is out of range.
    #[error("give 1 to {MAX_TEST_DELAY_COUNT} delays, each of 1 to {MAX_DELAY_DAYS} days")]
    InvalidDelays,
    /// The parameter names differ from those of the model and the rule.
    #[error("{model} with the {rule} rule takes {expected}")]
    ParameterMismatch {
        /// The grid's model.
        model: AveragingModel,
        /// The grid's rule.
        rule: ChoiceRule,
        /// A description of the required parameters.
        expected: String,
    },
    /// A parameter's value is outside its range.
    #[error("{name} must be from {} to {}, not {value}", .range.start(), .range.end())]
    ParameterOutOfRange {
        /// The parameter's name.
        name: &'static str,
        /// The allowed values.
        range: RangeInclusive<f64>,
        /// The value that was given.
        value: f64,
    },
}

impl ReversalDesignGrid {
    /// Predicts every design in the grid. Fails if a rate, length, delay or parameter is invalid.
    pub fn predict_designs(&self) -> Result<DesignPredictions, DesignGridError> {
        self.validate()?;
        let parameters = self.build_parameter_vector()?;
        let delays = self
            .test_delays_days
            .iter()
            .copied()
            .sorted()
            .dedup()
            .collect_vec();
        let [phase_1_lengths, phase_2_lengths] = self.phase_length_ranges.clone();
        let designs = iproduct!(phase_1_lengths, phase_2_lengths)
            .map(|lengths| self.predict_design(&parameters, lengths.into(), &delays))
            .collect_vec();
        // Unlike `max_by`, this returns the first of equal margins.
        let best = designs.iter().min_by(|a, b| b.margin.total_cmp(&a.margin));
        let best = best.ok_or(DesignGridError::EmptyLengthRange)?.clone();
        let best_lengths = [best.phase_1_days, best.phase_2_days];
        let last_test_day = best.phase_1_days + best.phase_2_days + delays[delays.len() - 1];
        Ok(DesignPredictions {
            model: self.model,
            rule: self.rule,
            params: self.params.clone(),
            rates: self.phase_1_rates,
            best_daily_preferences: self.predict_preferences(
                &parameters,
                best_lengths,
                1..=last_test_day,
            ),
            best,
            designs,
        })
    }

    /// Fails if a rate, phase length or delay is out of range.
    fn validate(&self) -> Result<(), DesignGridError> {
        let [a, b] = self.phase_1_rates;
        if !(1e-3..=1e6).contains(&a) || !(0.0..a).contains(&b) {
            return Err(DesignGridError::InvalidRates(a, b));
        }
        for lengths in &self.phase_length_ranges {
            for length in [lengths.start(), lengths.end()] {
                if !(1..=MAX_PHASE_DAYS).contains(length) {
                    return Err(DesignGridError::LengthOutOfRange);
                }
            }
        }
        let delays = &self.test_delays_days;
        if !(1..=MAX_TEST_DELAY_COUNT).contains(&delays.len())
            || !delays
                .iter()
                .all(|delay| (1..=MAX_DELAY_DAYS).contains(delay))
        {
            return Err(DesignGridError::InvalidDelays);
        }
        Ok(())
    }

    /// Converts `params`. Fails unless it has exactly the free parameters, each within its range.
    fn build_parameter_vector(&self) -> Result<ParameterVector, DesignGridError> {
        let entries = self.model.list_parameters(self.rule, self.phase_1_rates[0]);
        let free_names = entries
            .iter()
            .filter(|(_, axis)| axis.is_free())
            .map(|&(name, _)| name)
            .collect_vec();
        if self.params.len() != free_names.len()
            || !free_names
                .iter()
                .all(|&name| self.params.contains_key(name))
        {
            let expected = if free_names.is_empty() {
                "no parameters".into()
            } else {
                format!("a value for {}, and no others", free_names.join(", "))
            };
            return Err(DesignGridError::ParameterMismatch {
                model: self.model,
                rule: self.rule,
                expected,
            });
        }
        let mut parameters = ParameterVector::zeros();
        for (index, (name, axis)) in entries.into_iter().enumerate() {
            let value = self.params.get(name).copied().unwrap_or(axis.low);
            let range = axis.low..=axis.high;
            if !range.contains(&value) {
                return Err(DesignGridError::ParameterOutOfRange { name, range, value });
            }
            parameters[index] = value;
        }
        Ok(parameters)
    }

    /// Predicts the design with `phase_lengths`, and a test after each of the ascending `delays`.
    fn predict_design(
        &self,
        parameters: &ParameterVector,
        phase_lengths: [u16; 2],
        delays: &[u16],
    ) -> DesignPrediction {
        let [phase_1_days, phase_2_days] = phase_lengths;
        let last_session_day = phase_1_days + phase_2_days;
        let test_days = delays.iter().map(|delay| last_session_day + delay);
        let days = [phase_1_days, last_session_day]
            .into_iter()
            .chain(test_days);
        let preferences = self.predict_preferences(parameters, phase_lengths, days);
        let trained_preference = preferences[0];
        let reversed_preference = preferences[1];
        let last_test_preference = preferences[preferences.len() - 1];
        let mut tests = Vec::new();
        for (&delay_days, &preference) in delays.iter().zip(&preferences[2..]) {
            tests.push(TestPrediction {
                delay_days,
                preference,
                recovery: preference - reversed_preference,
            });
        }
        DesignPrediction {
            phase_1_days,
            phase_2_days,
            reversed_preference,
            preference_decrease: trained_preference - reversed_preference,
            margin: f64::min(0.5 - reversed_preference, last_test_preference - 0.5),
            tests,
        }
    }

    /// Returns the preference on each of the ascending `days`, which count from 1, with daily sessions
    /// through both phases.
    fn predict_preferences(
        &self,
        parameters: &ParameterVector,
        [phase_1_days, phase_2_days]: [u16; 2],
        days: impl Iterator<Item = u16>,
    ) -> Vec<f64> {
        let [a, b] = self.phase_1_rates;
        let sessions = (1..=phase_1_days + phase_2_days).map(|day| ConcurrentSession {
            programmed_rates: Some(if day <= phase_1_days { [a, b] } else { [b, a] }),
            ..ConcurrentSession::new_prediction_only(day.into())
        });
        let predictor = Predictor {
            history: &RateHistory::new(&sessions.collect_vec(), |session| session.programmed_rates),
            model: self.model,
            rule: self.rule,
            days: &days.map(i32::from).collect_vec(),
        };
        predictor
            .predict_days(parameters)
            .into_iter()
            .map(|prediction| prediction.preference)
            .collect()
    }
}
