//! Presents a choice or latency model as tables.

use super::{figures, reproduction};
use crate::finding::{Files, WALD_HEADER, format_interval, format_p_value, format_wald_row};
use crate::mixed::{describe_fit, tabulate_candidates};
use crate::tables::{TableRow, TrialRow};
use crate::text::{format_decimals, format_statistic};
use crate::{Finding, FitRequest, ReportBlock};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_stats::factorial::FactorialFit;
use operant_stats::mixed::PredictorVariable;

const AS_PUBLISHED_WARNING: &str = "As published. This model takes condition and probability to \
    move every subject alike. Where they do not, its p values for terms with either are far too \
    small.";

impl Finding for FactorialFit {
    fn render_figures(&self, request: &FitRequest) -> Result<maud::Html> {
        let option_names = request.data.get_option_names(TrialRow::REQUIREMENTS);
        figures::render_marginal_means(self, &option_names[1])
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let title = if self.is_latency() {
            "Latency after option 1, gamma with the log link"
        } else {
            "Choice of option 1, binomial with the logit link"
        };
        let mut caveats = self
            .omissions
            .iter()
            .map(ReportBlock::from_omission)
            .collect_vec();
        if self.is_as_published {
            caveats.push(ReportBlock::Warning(AS_PUBLISHED_WARNING.into()));
        }
        let mut passages = describe_fit(&self.fit, title, caveats);
        passages.extend(tabulate_term_tests(self));
        passages.extend(tabulate_marginal_means(self));
        passages.extend(tabulate_contrasts(self));
        passages.extend(tabulate_candidates("Candidate models", &self.candidates));
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        reproduction::build_files(self)
    }
}

fn tabulate_term_tests(fit: &FactorialFit) -> Option<ReportBlock> {
    let rows = fit.term_tests.iter().map(|term_test| {
        let test = &term_test.test;
        vec![
            term_test.term.clone(),
            format_decimals(test.f, 2),
            test.df.iter().join(", "),
            format_p_value(test.p),
        ]
    });
    let header = ["term", "F", "df", "p"];
    ReportBlock::from_rows("Wald tests of whole terms", &[&header], rows)
}

fn tabulate_marginal_means(fit: &FactorialFit) -> Option<ReportBlock> {
    let unit = if fit.is_latency() {
        "seconds"
    } else {
        "share of choices"
    };
    let rows = fit.means.iter().map(|mean| {
        vec![
            format_levels(&mean.fixed_levels),
            format_statistic(mean.mean),
            format_interval(mean.low, mean.high),
        ]
    });
    ReportBlock::from_rows("Marginal means", &[&["at", unit, "95% interval"]], rows)
}

fn tabulate_contrasts(fit: &FactorialFit) -> Option<ReportBlock> {
    let scale = if fit.is_latency() {
        "log seconds"
    } else {
        "log odds"
    };
    let rows = fit.contrasts.iter().map(|contrast| {
        let label = format!(
            "{} {}",
            contrast.variable,
            contrast.compared_levels.join(" − ")
        );
        let levels = format_levels(&contrast.fixed_levels);
        format_wald_row(&[&label, &levels], &contrast.wald)
    });
    let title = format!("Wald contrasts in {scale}, not adjusted for their number");
    ReportBlock::from_rows(title, &[&["contrast", "at"], WALD_HEADER], rows)
}

/// Formats each variable with the level at which it is held, or `overall` if none is held.
fn format_levels(levels: &IndexMap<PredictorVariable, String>) -> String {
    if levels.is_empty() {
        return "overall".into();
    }
    levels
        .iter()
        .map(|(variable, level)| format!("{variable} {level}"))
        .join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_mean_with_no_fixed_level_is_overall() {
        let mut levels = IndexMap::new();
        assert_eq!(format_levels(&levels), "overall");
        levels.insert(PredictorVariable::Probability, "0.5".to_owned());
        assert_eq!(format_levels(&levels), "probability 0.5");
    }
}
