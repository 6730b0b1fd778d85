//! One subject's validated sessions, and the fit of one model to them.

use super::model::ParameterVector;
use super::rate_history::RateHistory;
use super::search::{LeastSquaresProblem, MIN_RSS, Predictor};
use super::{AveragingFit, AveragingModel, AveragingOptions, DayPrediction, MAX_ROWS_PER_SUBJECT};
use crate::estimate::compute_estimates;
use crate::optimise::Axis;
use crate::{ConcurrentSession, NotFitted, compute_variance_explained};
use indexmap::IndexMap;
use itertools::Itertools;
use std::iter::zip;

/// The most days from a subject's first row to its last, which is a century.
const MAX_SPAN_DAYS: u32 = 36_525;
/// The fewest days with responses that are scored. A model also needs two more than it has parameters.
const MIN_SCORED_DAYS: usize = 3;

/// The data that every model of one subject is fitted to.
pub(super) struct SubjectData<'a> {
    options: &'a AveragingOptions,
    history: RateHistory,
    /// Every row in order of day, without its predicted values.
    rows_without_predictions: Vec<DayPrediction>,
    /// The index of the first row on or after the first paid day.
    first_reinforced_row_index: usize,
    scored_days: Vec<i32>,
    /// The observed preference on each of `scored_days`.
    observed_preferences: Vec<f64>,
}

impl<'a> SubjectData<'a> {
    /// Fails if `sessions` are over a limit, have a value out of range, or were never paid.
    pub(super) fn new(
        sessions: &[ConcurrentSession],
        options: &'a AveragingOptions,
    ) -> Result<Self, NotFitted> {
        validate_sessions(sessions)?;
        let history = RateHistory::new(sessions, |session| options.select_rates(session));
        let Some(first_paid_day) = history.find_first_reinforced_day() else {
            let qualifier = if options.uses_obtained_rates {
                "an obtained"
            } else {
                "a"
            };
            return Err(NotFitted::new(format!(
                "no session has {qualifier} reinforcement rate above zero, so there was nothing to learn"
            )));
        };
        let mut rows = Vec::new();
        let mut scored_days = Vec::new();
        let mut observed = Vec::new();
        for session in sessions.iter().sorted_by_key(|session| session.day_number) {
            let mut row = DayPrediction {
                day: session.day_number,
                observed: session.compute_preference(),
                is_prediction_only: options.select_rates(session).is_none(),
                ..DayPrediction::default()
            };
            if session.is_scored
                && row.day >= first_paid_day
                && let Some(preference) = row.observed
            {
                row.scored = true;
                scored_days.push(row.day);
                observed.push(preference);
            }
            rows.push(row);
        }
        let first_paid_index = rows.partition_point(|row| row.day < first_paid_day);
        Ok(Self {
            options,
            history,
            rows_without_predictions: rows,
            first_reinforced_row_index: first_paid_index,
            scored_days,
            observed_preferences: observed,
        })
    }

    /// Fails unless the responses can score a model with `free_parameter_count` parameters.
    fn check_scorable(&self, free_parameter_count: usize) -> Result<(), NotFitted> {
        let found = self.scored_days.iter().dedup().count();
        let required = MIN_SCORED_DAYS.max(free_parameter_count + 2);
        if found < required {
            return Err(NotFitted::from_insufficient_count(
                "days with responses",
                found,
                required,
            ));
        }
        for (option, exclusive_preference) in [("A", 1.0), ("B", 0.0)] {
            if self
                .observed_preferences
                .iter()
                .all(|&preference| preference == exclusive_preference)
            {
                return Err(NotFitted::new(format!(
                    "one side only: every response was on option {option}"
                )));
            }
        }
        Ok(())
    }

    /// Fits `model`, no worse than `nested_optimum`, and returns the fit with its parameter vector.
    ///
    /// Fails if the model has free parameters and the responses cannot score it.
    pub(super) fn fit_model(
        &self,
        model: AveragingModel,
        nested_optimum: Option<ParameterVector>,
    ) -> Result<(AveragingFit, ParameterVector), NotFitted> {
        let rule = self.options.rule;
        let parameters = model.list_parameters(rule, self.history.find_max_rate());
        let names = parameters.map(|(name, _)| name);
        let mut axes = parameters.map(|(_, axis)| axis);
        if let Some(decay) = self.options.get_fixed_decay(model) {
            axes[0] = Axis::fixed(decay);
        }
        let free_count = axes.iter().filter(|axis| axis.is_free()).count();
        let predictor = Predictor {
            history: &self.history,
            model,
            rule,
            days: &self.scored_days,
        };
        let problem = LeastSquaresProblem {
            predictor,
            observed_preferences: &self.observed_preferences,
            axes,
        };

        let mut optimum = axes.map(|axis| axis.low).into();
        let mut estimates = Vec::new();
        if free_count > 0 {
            self.check_scorable(free_count)?;
            let minima = problem.find_local_minima(nested_optimum);
            optimum = minima[0].position;
            estimates = compute_estimates(names, &axes, &problem.evaluate(optimum), &minima);
        }
        let mut params = IndexMap::new();
        for (name, &value) in zip(names, &optimum) {
            if !name.is_empty() {
                params.insert(name, value);
            }
        }
        let mut fit = AveragingFit {
            model,
            rule,
            scored_session_count: self.observed_preferences.len(),
            rss: None,
            r_squared: None,
            aic: None,
            bic: None,
            akaike_weight: None,
            evidence_ratio: None,
            params,
            estimates,
            predictions: self.predict_rows(predictor, &optimum),
        };
        if self.check_scorable(free_count).is_ok() {
            let rss = problem.compute_rss(&optimum);
            let n = self.observed_preferences.len() as f64;
            let deviance = n * (rss.max(MIN_RSS) / n).ln();
            fit.rss = Some(rss);
            fit.r_squared = compute_variance_explained(rss, &self.observed_preferences);
            fit.aic = Some(deviance + 2.0 * free_count as f64);
            fit.bic = Some(deviance + free_count as f64 * n.ln());
        }
        Ok((fit, optimum))
    }

    /// Returns every row, with a prediction for each from the first paid day.
    fn predict_rows(
        &self,
        predictor: Predictor,
        parameters: &ParameterVector,
    ) -> Vec<DayPrediction> {
        let mut rows = self.rows_without_predictions.clone();
        let predictable_rows = &mut rows[self.first_reinforced_row_index..];
        let days = &predictable_rows.iter().map(|row| row.day).collect_vec();
        let predictions = Predictor { days, ..predictor }.predict_days(parameters);
        for (row, prediction) in zip(predictable_rows, predictions) {
            [row.value_a, row.value_b] = prediction.values;
            row.preference = Some(prediction.preference);
        }
        rows
    }
}

fn validate_sessions(sessions: &[ConcurrentSession]) -> Result<(), NotFitted> {
    let days = sessions.iter().map(|session| session.day_number);
    let (first_day, last_day) = days.minmax().into_option().unwrap_or_default();
    let span = last_day.abs_diff(first_day);
    if sessions.len() > MAX_ROWS_PER_SUBJECT || span > MAX_SPAN_DAYS {
        return Err(NotFitted::new(format!(
            "{} rows across {span} days are over the limit of {MAX_ROWS_PER_SUBJECT} rows or {MAX_SPAN_DAYS} days",
            sessions.len()
        )));
    }
    for session in sessions {
        session.validate()?;
    }
    Ok(())
}
