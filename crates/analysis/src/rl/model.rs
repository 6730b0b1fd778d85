//! The [`Model`] for Q-learning, which fits each subject and then runs tests across the cohort.

use super::figures::{self, ChoiceAnalysis};
use super::group_tests::CohortTests;
use super::text::format_fits;
use crate::tables::{DataSource, TableRow, TrialRow};
use crate::{FitRequest, FitResults, Model, SubjectAnalysis, downcast_analyses};
use anyhow::Result;
use operant_protocol::catalog::{self, ModelDescriptor, options};
use operant_stats::rl::fit_q_learning_models;

/// The model `rl`.
pub(crate) struct QLearning;

impl Model for QLearning {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::RL
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let subjects = request
            .load_selected_rows::<TrialRow>()?
            .list_subject_series();
        let (results, fitted_series) = request.fit_each_subject(
            subjects,
            |series| fit_q_learning_models(&series.history),
            format_fits,
        )?;
        let tests = CohortTests::compute(fitted_series, request.get_option(&options::RL_MODEL));
        Ok(FitResults {
            subjects: results.subjects,
            ..FitResults::from_cohort_finding(tests)
        })
    }

    fn analyse_subject(&self, data: &DataSource) -> Result<Option<Box<dyn SubjectAnalysis>>> {
        let table = data.load_table()?;
        let option_names = data.get_option_names(TrialRow::REQUIREMENTS);
        match ChoiceAnalysis::compute(&table, &option_names[1]) {
            Some(analysis) => Ok(Some(Box::new(analysis))),
            None => Ok(None),
        }
    }

    fn render_study_section(&self, cohort: &[(&str, &dyn SubjectAnalysis)]) -> Result<maud::Html> {
        figures::render_study_section(&downcast_analyses(cohort))
    }
}
