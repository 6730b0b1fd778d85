//! Generalised matching (Baum, 1974): log behaviour ratio against log reinforcer ratio.
//!
//! Each session gives one point, so the reinforcer ratio must be steady within a session. Sessions
//! that label their components are fitted by the model `components` instead.

mod figures;
mod steadiness;

use crate::tables::{DataSource, DayRow, TableRow};
use crate::text::{format_decimals, format_estimate, format_table};
use crate::{FitRequest, FitResults, Model, SubjectAnalysis, downcast_analyses};
use anyhow::Result;
use figures::MatchingAnalysis;
use operant_protocol::catalog::{self, ModelDescriptor};
use operant_stats::NotFitted;
use operant_stats::matching::{MatchingFits, fit_matching_lines};
use steadiness::find_subjects_with_unsteady_ratio;

const UNSTEADY_REASON: &str = "the reinforcer ratio changes within its sessions, so their totals \
    would mislead. Give the protocol a column `ratio`, for `fit components`";

/// The model `matching`.
pub(crate) struct MatchingModel;

impl Model for MatchingModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::MATCHING
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let components_model: &dyn Model = &crate::standard::components::MODEL;
        let requirements = components_model.descriptor().requirements;
        let sessions = request.data.select_sessions(DayRow::REQUIREMENTS);
        if !sessions.is_empty()
            && sessions
                .iter()
                .all(|session| session.meets_requirements(requirements))
        {
            return components_model.fit(request);
        }

        let subjects = request
            .load_selected_rows::<DayRow>()?
            .list_subject_series();
        let unsteady_subjects = find_subjects_with_unsteady_ratio(request.data)?;
        let (results, _) = request.fit_each_subject(
            subjects,
            |series| {
                if unsteady_subjects.contains(&series.subject) {
                    return Err(NotFitted::new(UNSTEADY_REASON));
                }
                fit_matching_lines(&series.history)
            },
            format_fits,
        )?;
        Ok(results)
    }

    fn analyse_subject(&self, data: &DataSource) -> Result<Option<Box<dyn SubjectAnalysis>>> {
        let is_steady = find_subjects_with_unsteady_ratio(data)?.is_empty();
        match data.load_table::<DayRow>()?.list_subject_series().pop() {
            Some(series) if is_steady => {
                Ok(Some(Box::new(MatchingAnalysis::compute(&series.history))))
            }
            _ => Ok(None),
        }
    }

    fn render_study_section(&self, cohort: &[(&str, &dyn SubjectAnalysis)]) -> Result<maud::Html> {
        figures::render_study_section(&downcast_analyses(cohort))
    }
}

/// Formats one subject's matching lines as a table, followed by the measures that were not fitted.
fn format_fits(fits: &MatchingFits) -> String {
    let header = [
        "matching by",
        "sessions",
        "without a ratio",
        "R²",
        "bias",
        "estimate [95% interval]",
    ];
    let rows = fits.fits.iter().map(|fit| {
        vec![
            fit.measure.into(),
            fit.session_count.to_string(),
            fit.sessions_without_ratio.to_string(),
            format_decimals(fit.r_squared, 3),
            format_decimals(fit.bias, 3),
            itertools::join(fit.estimates.iter().map(format_estimate), "\n"),
        ]
    });
    let mut text = format_table(&header, rows);
    for reason in &fits.not_fitted {
        text += &format!("\nNot fitted: {reason}");
    }
    text
}
