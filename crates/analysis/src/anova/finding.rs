//! An analysis of variance as text, tables and a figure.

use super::AnovaFit;
use super::reproduction::build_files;
use crate::finding::{Files, WALD_HEADER, format_p_value, format_wald_row};
use crate::text::format_decimals;
use crate::{Finding, FitRequest, ReportBlock};
use anyhow::Result;
use itertools::Itertools;
use operant_protocol::query::ErrorBars;
use operant_stats::anova::{Contrast, Design, FamilyKind, TermTest};

const TERM_HEADER: &[&str] = &["term", "F", "df", "p", "ε", "generalised η²", "partial η²"];

impl Finding for AnovaFit {
    fn render_figures(&self, _: &FitRequest) -> Result<maud::Html> {
        let title = &self.summary.measure_and_factor_titles[0];
        let svg = self
            .summary
            .create_plot(title, ErrorBars::Sem)
            .render_svg()?;
        Ok(operant_plot::html::render_html_figure(title, &svg))
    }

    fn get_flat_table_json_key(&self) -> &'static str {
        "terms"
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let mut passages = vec![ReportBlock::Note(format!(
            "ANOVA of {}: {} subjects.",
            self.measure, self.subject_count
        ))];
        passages.extend(ReportBlock::from_rows(
            "Type III tests, with the Greenhouse-Geisser correction",
            &[TERM_HEADER],
            self.terms.iter().map(format_term_row),
        ));
        for family in self.contrasts.chunk_by(Contrast::shares_family) {
            passages.extend(ReportBlock::from_rows(
                format!("Holm's family: {}", describe_holm_family(family)),
                &[&["contrast", "at"], WALD_HEADER, &["p (Holm)"]],
                family.iter().map(format_contrast_row),
            ));
        }
        passages.extend(self.omitted_levels.iter().map(ReportBlock::from_omission));
        passages.push(ReportBlock::Note(format!("Methods: {}", self.methods)));
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        build_files(&self.design)
    }
}

/// Returns a paragraph that states the tests, the treatment of empty cells and each Holm family.
pub(super) fn format_methods_paragraph(design: &Design, contrasts: &[Contrast]) -> String {
    let mut text = "Terms were tested by ANOVA with type III sums of squares".to_owned();
    if !design.within.is_empty() {
        text += " and the Greenhouse-Geisser correction";
    }
    text += ".";

    let mut incomplete_names = Vec::new();
    for subject in &design.subjects {
        if subject.within_cell_values.contains(&None) {
            incomplete_names.push(subject.name.as_str());
        }
    }
    if !incomplete_names.is_empty() {
        text += &format!(
            " Subjects with empty cells were kept ({}; {} in all). Models were fitted to the \
             observed values by least squares, with subject as a fixed effect, and each contrast \
             used the subjects that had values for it.",
            incomplete_names.join(", "),
            format_count(design.count_empty_cells(), "cell")
        );
    }

    if !contrasts.is_empty() {
        let families = contrasts.chunk_by(Contrast::shares_family);
        text += &format!(
            " Pairs of levels were compared by t tests, with Holm's adjustment within each \
             family: {}.",
            families.map(describe_holm_family).join("; ")
        );
    }
    text
}

/// Returns the size and scope of `family`, which is not empty.
fn describe_holm_family(family: &[Contrast]) -> String {
    let first = &family[0];
    let noun = match first.family {
        FamilyKind::Overall => "overall comparison",
        FamilyKind::SimpleEffects => "simple effect",
    };
    let count = format_count(first.family_size, noun);
    format!("{count} of {}", first.factor)
}

fn format_count(count: usize, noun: &str) -> String {
    if count == 1 {
        return format!("1 {noun}");
    }
    format!("{count} {noun}s")
}

fn format_term_row(test: &TermTest) -> Vec<String> {
    let rounded_df = test.df.map(|df| (df * 100.0).round() / 100.0);
    vec![
        test.term.clone(),
        format_decimals(test.f, 2),
        rounded_df.iter().join(", "),
        format_p_value(test.p),
        format_decimals(test.epsilon, 3),
        format_decimals(test.ges, 3),
        format_decimals(test.pes, 3),
    ]
}

fn format_contrast_row(contrast: &Contrast) -> Vec<String> {
    let name = format!("{} {}", contrast.factor, contrast.levels.join(" − "));
    let mut row = format_wald_row(&[&name, &contrast.cell], &contrast.wald);
    row.push(match contrast.p_holm {
        Some(p) => format_p_value(p),
        None => "-".to_owned(),
    });
    row
}
