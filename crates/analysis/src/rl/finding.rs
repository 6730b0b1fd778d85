//! Presents a cohort's Q-learning tests as tables, and as an R script that reproduces them.

use super::figures::render_cohort_figures;
use super::group_tests::{CohortTests, ParameterTest, list_parameter_names};
use crate::finding::{
    Files, build_csv, build_r_script, escape_name_for_spreadsheet, format_p_value,
};
use crate::tables::{TableRow, TrialRow};
use crate::text::{format_decimals, format_starred_if_best, format_statistic};
use crate::{Finding, FitRequest, ReportBlock};
use anyhow::Result;
use itertools::Itertools;
use operant_stats::rl::CohortModelSelection;

impl Finding for CohortTests {
    fn render_figures(&self, request: &FitRequest) -> Result<maud::Html> {
        let option_names = request.data.get_option_names(TrialRow::REQUIREMENTS);
        render_cohort_figures(self, &option_names[1])
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let mut passages = Vec::new();
        passages.extend(tabulate_model_selection(&self.selection));

        let title = format!(
            "Wilcoxon tests on {}, not adjusted for their number",
            self.tested_model
        );
        let header = ["test", "between", "n", "medians", "V or W", "z", "p"];
        let rows = self.tests.iter().map(format_test_row);
        passages.extend(ReportBlock::from_rows(title, &[&header], rows));

        if self.tests.iter().all(|test| test.parameter.is_none()) {
            passages.push(ReportBlock::from_omission(
                "rank-sum tests, which need two groups",
            ));
        }
        if !self.unfitted_subjects.is_empty() {
            let subjects = self.unfitted_subjects.join(", ");
            passages.push(ReportBlock::Note(format!(
                "Left out, for want of a fit: {subjects}."
            )));
        }
        if self.flagged_estimate_count > 0 {
            passages.push(ReportBlock::Note(format!(
                "{} of the estimates are on a bound or not identified. They are ranked as they are.",
                self.flagged_estimate_count
            )));
        }
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        let mut header = vec!["subject", "group"];
        header.extend(list_parameter_names(&self.subjects));
        let rows = self.subjects.iter().map(|subject| {
            let values = subject.fit.estimates.iter().map(|estimate| estimate.value);
            (
                escape_name_for_spreadsheet(Some(&subject.series.subject)),
                escape_name_for_spreadsheet(subject.series.group.as_deref()),
                values.collect_vec(),
            )
        });
        let table = build_csv(header, rows)?;
        let script = build_r_script(&[], include_str!("reproduce.R"));
        Ok(vec![("table.csv", table), ("reproduce.R", script)])
    }
}

fn format_test_row(test: &ParameterTest) -> Vec<String> {
    let test_name = match test.parameter {
        Some(parameter) => format!("rank sum of {parameter}"),
        None => "signed rank".into(),
    };
    let p_value = match test.result {
        Some(result) if result.is_exact => format!("{} exact", format_p_value(result.p)),
        Some(result) => format_p_value(result.p),
        None => "all the same".into(),
    };
    vec![
        test_name,
        test.sample_names.join(" against "),
        test.sample_sizes.iter().join(", "),
        test.medians.map(format_statistic).join(", "),
        format_decimals(test.result.map(|result| result.statistic), 1),
        format_decimals(test.result.map(|result| result.z), 2),
        p_value,
    ]
}

/// Returns the table of each model's mean AIC over the cohort.
fn tabulate_model_selection(selection: &CohortModelSelection) -> Option<ReportBlock> {
    let rows = selection.scores.iter().map(|score| {
        vec![
            format_starred_if_best(score.model, score.model == selection.best_model),
            format_decimals(score.mean_aic, 1),
            score.best_fit_subject_count.to_string(),
        ]
    });
    let title = format!("Cohort of {}", selection.subject_count);
    ReportBlock::from_rows(title, &[&["model (* best)", "mean AIC", "best for"]], rows)
}
