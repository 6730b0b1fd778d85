//! The mixed models of choice and of latency, which cross an outcome with the study's design.
//!
//! This module selects the trials. [`operant_stats::factorial`] fits them.

mod figures;
mod finding;
mod reproduction;

use crate::tables::{TrialTable, list_free_choices_by_session};
use crate::{FitRequest, FitResults, Model};
use anyhow::Result;
use itertools::Itertools;
use operant_protocol::catalog::{self, ModelDescriptor, options};
use operant_stats::NotFitted;
use operant_stats::factorial::{
    FactorialFit, RandomSlopes, TrialObservation, fit_choice, fit_latency,
};

/// The model `choice`, of each free choice as a function of the previous outcome.
pub(crate) struct ChoiceModel;

impl Model for ChoiceModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::CHOICE
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        // An empty list allows every variable.
        let variables = request.list_option_values(&options::CHOICE_TERMS);
        // With random slopes, the effects of condition and probability differ by subject.
        let has_random_slopes = request.is_flag_set(&options::CHOICE_RANDOM_SLOPES)
            || !request.is_flag_set(&options::USE_PUBLISHED_MODEL);
        let slopes = if has_random_slopes {
            RandomSlopes::All
        } else {
            RandomSlopes::OutcomeOnly
        };
        let table = request.load_selected_rows()?;
        let fit = fit_choice(list_choice_observations(&table), &variables, slopes);
        Ok(FitResults::from_cohort_finding(fit))
    }
}

/// Returns each scored free choice but a session's first, with the outcome of the one before it.
fn list_choice_observations(table: &TrialTable) -> Vec<TrialObservation<'_>> {
    let mut observations = Vec::new();
    for session in list_free_choices_by_session(table) {
        for &[previous, row] in session.array_windows() {
            if row.labels.is_included_in_analysis {
                observations.push(TrialObservation {
                    subject: &row.labels.subject,
                    group: row.labels.group.as_ref(),
                    condition: row.labels.condition.as_ref(),
                    probability: row.values.loss_probability,
                    outcome: previous.values.reward,
                    response: f64::from(row.values.chose_option_1 == Some(true)),
                });
            }
        }
    }
    observations
}

/// The model `latency`, of the time to collect each outcome of option 1.
pub(crate) struct LatencyModel;

impl Model for LatencyModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::LATENCY
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let table = request.load_selected_rows()?;
        Ok(FitResults::from_cohort_finding(fit_option_1_latencies(
            &table,
        )))
    }
}

/// Fits the scored trials on option 1, both forced and free. Fails if their latencies do not vary.
fn fit_option_1_latencies(table: &TrialTable) -> Result<FactorialFit, NotFitted> {
    let mut observations = Vec::new();
    let mut untimed_trial_count = 0;
    for row in &table.rows {
        if !row.labels.is_included_in_analysis || row.values.chose_option_1 != Some(true) {
            continue;
        }
        match row.values.latency_s {
            Some(latency_s) if latency_s > 0.0 => observations.push(TrialObservation {
                subject: &row.labels.subject,
                group: row.labels.group.as_ref(),
                condition: row.labels.condition.as_ref(),
                probability: None,
                outcome: row.values.reward,
                response: latency_s,
            }),
            _ => untimed_trial_count += 1,
        }
    }
    if observations
        .iter()
        .map(|observation| observation.response)
        .all_equal()
    {
        return Err(NotFitted::new(
            "the trials on option 1 have no `latency_s` above zero, or all have the same",
        ));
    }
    fit_latency(observations, untimed_trial_count)
}
