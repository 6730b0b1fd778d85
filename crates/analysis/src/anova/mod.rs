//! Analysis of variance of any measure, with factors between and within subjects.
//!
//! A [`Summary`] supplies each subject's values, `cells` decides which of them can be compared,
//! and `design` indexes them for [`operant_stats::anova`].

mod cells;
mod design;
mod finding;
mod reproduction;

use super::{FitRequest, FitResults, Model, Summary};
use anyhow::{Context, Result, bail};
use cells::{CellTable, OmittedLevels, PHASE_FACTOR};
use itertools::Itertools;
use operant_board::Micros;
use operant_protocol::catalog::{self, ModelDescriptor, options};
use operant_protocol::query::Query;
use operant_stats::NotFitted;
use operant_stats::anova::{Contrast, Design, TermTest, compute_contrasts, test_terms};
use serde::Serialize;

/// The model of `operant fit anova`.
pub(crate) struct Anova;

/// An analysis of variance and the data that it was computed from.
#[derive(Serialize)]
struct AnovaFit {
    measure: String,
    #[serde(rename = "subjects")]
    subject_count: usize,
    #[serde(rename = "missing")]
    empty_cell_count: usize,
    terms: Vec<TermTest>,
    contrasts: Vec<Contrast>,
    #[serde(rename = "left_out")]
    omitted_levels: Vec<OmittedLevels>,
    /// A paragraph for a paper's Methods section.
    methods: String,
    #[serde(skip)]
    design: Design,
    #[serde(skip)]
    summary: Summary,
}

impl Model for Anova {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::ANOVA
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let measure: String = request
            .get_option(&options::ANOVA_MEASURE)
            .context("an ANOVA needs its `measure`")?;
        let between: Vec<String> = request.list_option_values(&options::ANOVA_BETWEEN);
        let mut factor_names: Vec<String> = request.list_option_values(&options::ANOVA_WITHIN);
        factor_names.extend_from_slice(&between);
        if let Some(name) = factor_names.iter().duplicates().next() {
            bail!("the factor `{name}` is given twice; give it once, in `between` or `within`");
        }
        let query = Query {
            measures: vec![measure.clone()],
            factors: factor_names,
            trial_filter: request.get_option(&options::ANOVA_TRIAL_FILTER),
            bin_width: request
                .get_option(&options::ANOVA_BIN)
                .map(Micros::from_secs),
            ..Query::default()
        };
        let summary = Summary::compute(
            request.data,
            &query,
            &request.get_selection_without_unreached_phases(),
        )?;

        let mut table = CellTable::new(&summary.factors, &between, &summary.cells_by_measure[0]);
        let has_implicit_phase = summary.factors.iter().any(|name| name == PHASE_FACTOR)
            && !query.factors.iter().any(|name| name == PHASE_FACTOR);
        if has_implicit_phase {
            table.resolve_implicit_phase_column();
        }
        table.omit_unshared_levels();

        let mut fit = fit_table(measure, table, summary);
        if has_implicit_phase && let Err(error) = &mut fit {
            error.reason += ". The data span several phases, which are kept apart; to test one, \
                             select it with --phase";
        }
        Ok(FitResults::from_cohort_finding(fit))
    }
}

fn fit_table(measure: String, table: CellTable, summary: Summary) -> Result<AnovaFit, NotFitted> {
    let design = design::build_design(&table)?;
    let terms = test_terms(&design)?;
    let contrasts = compute_contrasts(&design)?;
    Ok(AnovaFit {
        measure,
        subject_count: design.subjects.len(),
        empty_cell_count: design.count_empty_cells(),
        methods: finding::format_methods_paragraph(&design, &contrasts),
        terms,
        contrasts,
        omitted_levels: table.omitted_levels,
        design,
        summary,
    })
}
