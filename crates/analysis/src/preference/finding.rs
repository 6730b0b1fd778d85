//! Presents the preference tests as tables, and as an R script that reproduces them.

use super::{OccasionResult, PreferenceTests, figures};
use crate::finding::{
    Files, WALD_HEADER, build_csv, build_r_script, escape_name_for_spreadsheet, format_p_value,
    format_wald_row,
};
use crate::tables::{DayRow, TableRow};
use crate::text::format_decimals;
use crate::{Finding, FitRequest, ReportBlock};
use anyhow::Result;
use itertools::Itertools;

impl Finding for PreferenceTests {
    fn render_figures(&self, request: &FitRequest) -> Result<maud::Html> {
        let sessions = request.data.select_sessions(DayRow::REQUIREMENTS);
        figures::render_cumulative_records(&sessions, &request.selection.phases)
    }

    fn get_flat_table_json_key(&self) -> &'static str {
        "scores"
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let method = format!(
            "Tests are on logit preference. Where a session's preference is 0 or 1, each option is \
             given half a response more; {} sessions were.",
            self.exclusive_session_count
        );
        let mut passages = vec![ReportBlock::Note(method)];
        passages.extend(self.omissions.iter().map(ReportBlock::from_omission));
        passages.extend(self.tabulate_means());
        passages.extend(self.tabulate_paired_tests());
        passages.extend(self.tabulate_anovas());
        passages.extend(self.tabulate_regressions());
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        let header = [
            "subject",
            "group",
            "occasion",
            "test",
            "delay",
            "preference",
        ];
        let rows = self.scores.iter().map(|score| {
            (
                escape_name_for_spreadsheet(Some(&score.subject)),
                escape_name_for_spreadsheet(score.group.as_deref()),
                &score.occasion,
                score.test_number,
                score.delay_days,
                score.preference,
            )
        });
        let table = build_csv(header, rows)?;
        let script = build_r_script(&[], include_str!("reproduce.R"));
        Ok(vec![("table.csv", table), ("reproduce.R", script)])
    }
}

impl PreferenceTests {
    fn tabulate_means(&self) -> Option<ReportBlock> {
        let rows = self.means.iter().map(|mean| {
            vec![
                mean.occasion.clone(),
                mean.group.clone().unwrap_or_default(),
                mean.subject_count.to_string(),
                format_decimals(mean.preference, 3),
                format_decimals(mean.logit, 3),
            ]
        });
        let header = ["occasion", "group", "n", "preference", "logit"];
        ReportBlock::from_rows("Means", &[&header], rows)
    }

    fn tabulate_paired_tests(&self) -> Option<ReportBlock> {
        let rows = self
            .paired_tests
            .iter()
            .map(|test| format_wald_row(&[&test.occasion], &test.result));
        ReportBlock::from_rows("Paired t tests", &[&["change"], WALD_HEADER], rows)
    }

    fn tabulate_anovas(&self) -> Option<ReportBlock> {
        let rows = self.group_anovas.iter().map(|anova| {
            vec![
                anova.occasion.clone(),
                format_decimals(anova.result.f, 3),
                anova.result.df.iter().join(", "),
                format_p_value(anova.result.p),
            ]
        });
        let header = ["occasion", "F", "df", "p"];
        ReportBlock::from_rows("One-way ANOVA across groups", &[&header], rows)
    }

    fn tabulate_regressions(&self) -> Option<ReportBlock> {
        let mut rows = Vec::new();
        for OccasionResult { occasion, result } in &self.delay_regressions {
            let r_squared = format_decimals(result.r_squared, 3);
            for (term, test) in [("intercept", &result.intercept), ("per day", &result.slope)] {
                rows.push(format_wald_row(&[occasion, &r_squared, term], test));
            }
        }
        let header = [&["occasion", "R²", "term"], WALD_HEADER];
        ReportBlock::from_rows("Regression on test delay", &header, rows.into_iter())
    }
}
