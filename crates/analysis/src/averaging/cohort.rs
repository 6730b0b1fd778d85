//! The dynamic averaging models, fitted to a cohort's daily mean preference.

use super::figures::render_group_figures;
use super::text::{FIT_HEADER, format_fit_rows};
use crate::finding::{Files, build_csv, build_r_script, escape_name_for_spreadsheet};
use crate::tables::DayTable;
use crate::{Finding, FitRequest, ReportBlock};
use anyhow::Result;
use itertools::Itertools;
use operant_protocol::catalog::DataRequirements;
use operant_stats::averaging::{
    AveragingFits, AveragingOptions, MAX_ROWS_PER_SUBJECT, average_training_and_first_tests,
    compute_group_means, fit_averaging_models, split_training_and_first_test,
};
use operant_stats::{ConcurrentSession, NotFitted, SubjectSeries};
use serde::Serialize;

/// Which subjects are averaged together.
#[derive(Clone, Copy)]
pub(super) enum Grouping {
    /// Each group has its own series.
    ByGroup,
    /// One series pools all groups, up to each subject's first test.
    Pooled,
}

/// The fits to each series of daily means.
#[derive(Debug, Serialize)]
pub(super) struct CohortFits {
    #[serde(rename = "series")]
    pub groups: Vec<GroupFit>,
}

/// The fits to one series of daily means.
#[derive(Debug, Serialize)]
pub(super) struct GroupFit {
    /// The group's name, or `all`.
    pub name: String,
    #[serde(flatten)]
    pub fits: AveragingFits,
    #[serde(skip)]
    daily_means: Vec<ConcurrentSession>,
    /// Each subject's sessions, from which `daily_means` are computed.
    #[serde(skip)]
    pub member_histories: Vec<Vec<ConcurrentSession>>,
}

impl CohortFits {
    /// Fits every model to each series. Fails if `table` is empty or any series cannot be fitted.
    pub(super) fn compute(table: &DayTable, grouping: Grouping) -> Result<Self, NotFitted> {
        let subjects = table.align_to_group_calendars().list_subject_series();
        if subjects.is_empty() {
            return Err(NotFitted::from_insufficient_count(
                "session on concurrent schedules",
                0,
                1,
            ));
        }
        let mean_series = match grouping {
            Grouping::ByGroup => compute_group_means(&subjects),
            Grouping::Pooled => vec![average_training_and_first_tests(&subjects)],
        };
        let mut groups = Vec::new();
        for series in mean_series {
            let fits = fit_averaging_models(
                &prepend_rest_day_placeholders(&series.history),
                &AveragingOptions::default(),
            )?;
            let member_histories =
                list_member_histories(&subjects, series.group.as_ref(), grouping);
            groups.push(GroupFit {
                name: series.group.unwrap_or_else(|| "all".into()),
                fits,
                daily_means: series.history,
                member_histories,
            });
        }
        Ok(Self { groups })
    }
}

/// Returns the sessions that each of `subjects` contributes to the series of `group`.
fn list_member_histories(
    subjects: &[SubjectSeries<ConcurrentSession>],
    group: Option<&String>,
    grouping: Grouping,
) -> Vec<Vec<ConcurrentSession>> {
    match grouping {
        Grouping::ByGroup => subjects
            .iter()
            .filter(|subject| subject.group.as_ref() == group)
            .map(|subject| subject.history.clone())
            .collect(),
        Grouping::Pooled => subjects
            .iter()
            .filter_map(|subject| split_training_and_first_test(&subject.history))
            .map(|(training, first_test)| [training, first_test].concat())
            .collect(),
    }
}

/// Returns a placeholder for each day between `sessions` that has none, followed by `sessions`.
///
/// The placeholders make the predicted curves continue through the days of rest.
pub(super) fn prepend_rest_day_placeholders(
    sessions: &[ConcurrentSession],
) -> Vec<ConcurrentSession> {
    let days = sessions.iter().map(|session| session.day_number);
    let Some((first_day, last_day)) = days.minmax().into_option() else {
        return Vec::new();
    };
    let mut history = Vec::new();
    for day in (first_day..last_day).take(MAX_ROWS_PER_SUBJECT / 2) {
        if sessions.iter().all(|session| session.day_number != day) {
            history.push(ConcurrentSession::new_prediction_only(day));
        }
    }
    history.extend_from_slice(sessions);
    history
}

impl Finding for CohortFits {
    fn render_figures(&self, request: &FitRequest) -> Result<maud::Html> {
        let option_names = request.data.get_option_names(DataRequirements::TwoOptions);
        render_group_figures(self, &option_names[0])
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let mut passages = Vec::new();
        for group in &self.groups {
            let title = format!("Dynamic averaging of the daily means: {}", group.name);
            let rows = format_fit_rows(&group.fits);
            passages.extend(ReportBlock::from_rows(title, &[&FIT_HEADER], rows));
        }
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        let mut rows = Vec::new();
        for group in &self.groups {
            for mean in &group.daily_means {
                let rates = match mean.programmed_rates {
                    Some(rates) => rates.map(Some),
                    None => [None, None],
                };
                let name = escape_name_for_spreadsheet(Some(&group.name));
                rows.push((name, mean.day_number, rates, mean.compute_preference()));
            }
        }
        let table = build_csv(["series", "day", "rate_a", "rate_b", "preference"], rows)?;
        let script = build_r_script(&[], include_str!("reproduce.R"));
        Ok(vec![("table.csv", table), ("reproduce.R", script)])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rest_days_fill_the_gaps_between_sessions() {
        let sessions = [1, 2, 5].map(ConcurrentSession::new_prediction_only);
        let days = prepend_rest_day_placeholders(&sessions)
            .iter()
            .map(|session| session.day_number)
            .collect_vec();
        assert_eq!(days, [3, 4, 1, 2, 5]);
    }
}
