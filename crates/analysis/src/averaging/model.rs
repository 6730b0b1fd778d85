//! The [`Model`] for dynamic averaging.
//!
//! A study fits each group's daily means. A command fits the series that its options select, and a
//! closing session fits only the published models.

use super::cohort::{CohortFits, Grouping};
use super::figures::{self, PreferenceAnalysis};
use super::text::{format_daily_predictions, format_fits};
use crate::tables::{DataSource, DayRow, DayTable, TableRow};
use crate::{FitRequest, FitResults, Model, SubjectAnalysis, downcast_analyses};
use anyhow::{Result, bail};
use operant_protocol::catalog::{self, FitTrigger, ModelDescriptor, options};
use operant_stats::averaging::{
    AveragingFits, AveragingOptions, average_training_and_first_tests, compute_group_means,
    fit_averaging_models,
};
use operant_stats::{ConcurrentSession, SubjectSeries};

/// The model `averaging`.
pub(crate) struct DynamicAveraging;

impl Model for DynamicAveraging {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::AVERAGING
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let fit_options = parse_fit_options(request)?;
        let table = request.load_selected_rows()?;
        if request.trigger == FitTrigger::Study {
            let grouping = if request.is_flag_set(&options::AVERAGING_POOLED) {
                Grouping::Pooled
            } else {
                Grouping::ByGroup
            };
            return Ok(FitResults::from_cohort_finding(CohortFits::compute(
                &table, grouping,
            )));
        }

        let requested_days = RequestedDays {
            prediction_days: request.list_option_values(&options::AVERAGING_DAYS_TO_PREDICT),
            shows_every_day: request.is_flag_set(&options::AVERAGING_LIST_DAILY_VALUES),
        };
        let mut all_series = build_requested_series(request, &table);
        for series in &mut all_series {
            requested_days.add_prediction_days(&mut series.history);
        }
        let (mut results, _) = request.fit_each_subject(
            all_series,
            |series| fit_averaging_models(&series.history, &fit_options),
            |fits| requested_days.format_fits_and_days(fits),
        )?;
        if requested_days.shows_every_day {
            results.flattened_list_key = Some("days");
        }
        Ok(results)
    }

    fn analyse_subject(&self, data: &DataSource) -> Result<Option<Box<dyn SubjectAnalysis>>> {
        let table = data.load_table()?;
        let option_names = data.get_option_names(DayRow::REQUIREMENTS);
        match PreferenceAnalysis::compute(&table, &option_names[0]) {
            Some(analysis) => Ok(Some(Box::new(analysis))),
            None => Ok(None),
        }
    }

    fn render_study_section(&self, cohort: &[(&str, &dyn SubjectAnalysis)]) -> Result<maud::Html> {
        figures::render_study_section(&downcast_analyses(cohort))
    }
}

/// The days whose predictions a request asks to see.
struct RequestedDays {
    prediction_days: Vec<i32>,
    shows_every_day: bool,
}

impl RequestedDays {
    /// Adds a placeholder to `history` for each prediction day on which it has no session.
    fn add_prediction_days(&self, history: &mut Vec<ConcurrentSession>) {
        for &day in &self.prediction_days {
            if history.iter().all(|session| session.day_number != day) {
                history.push(ConcurrentSession::new_prediction_only(day));
            }
        }
    }

    fn format_fits_and_days(&self, fits: &AveragingFits) -> String {
        let summary = format_fits(fits);
        let daily_table = format_daily_predictions(fits, |prediction| {
            self.shows_every_day
                || prediction.is_prediction_only
                || self.prediction_days.contains(&prediction.day)
        });
        match daily_table {
            Some(daily_table) => format!("{summary}\n{daily_table}"),
            None => summary,
        }
    }
}

/// Returns the series that `request` asks to fit: each group's, one pooled, or each subject's.
fn build_requested_series(
    request: &FitRequest,
    table: &DayTable,
) -> Vec<SubjectSeries<ConcurrentSession>> {
    match request
        .get_option::<String>(&options::AVERAGING_SERIES_GROUPING)
        .as_deref()
    {
        Some("group") => {
            compute_group_means(&table.align_to_group_calendars().list_subject_series())
        }
        Some("pooled") => vec![average_training_and_first_tests(
            &table.align_to_group_calendars().list_subject_series(),
        )],
        _ => table.list_subject_series(),
    }
}

/// Returns the options of the fit. Fails if a fixed parameter is unknown or has an invalid value.
fn parse_fit_options(request: &FitRequest) -> Result<AveragingOptions> {
    let models = if request.trigger == FitTrigger::SessionClose {
        AveragingOptions::with_published_models().models
    } else {
        request.list_option_values(&options::AVERAGING_MODEL)
    };
    let mut fit_options = AveragingOptions {
        models,
        rule: request
            .get_option(&options::AVERAGING_PREFERENCE_RULE)
            .unwrap_or_default(),
        uses_obtained_rates: request.is_flag_set(&options::AVERAGING_USE_OBTAINED_RATES),
        ..AveragingOptions::default()
    };
    for assignment in request.list_option_values::<String>(&options::AVERAGING_FIXED_PARAMETERS) {
        match assignment.split_once('=') {
            Some(("c", value)) => fit_options.fixed_c = Some(value.parse()?),
            Some(("beta", value)) => fit_options.fixed_beta = Some(value.parse()?),
            Some((name, _)) => bail!("only stwr's `c` or ewma's `beta` can be held, not `{name}`"),
            None => {}
        }
    }
    fit_options.validate()?;
    Ok(fit_options)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_prediction_day_is_added_only_once() {
        let requested_days = RequestedDays {
            prediction_days: vec![3, 9, 9],
            shows_every_day: false,
        };
        let mut history = vec![ConcurrentSession::new_prediction_only(3)];
        requested_days.add_prediction_days(&mut history);
        let days: Vec<_> = history.iter().map(|session| session.day_number).collect();
        assert_eq!(days, [3, 9]);
    }
}
