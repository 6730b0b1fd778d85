//! The outcome history model, which estimates the weight of each recent outcome in a choice.
//!
//! This module selects the choices and presents the fit. [`operant_stats::history`] computes it.

mod decay;
mod figures;

use crate::finding::{Files, build_csv, build_r_script, escape_name_for_spreadsheet};
use crate::mixed::describe_fit;
use crate::tables::{TrialTable, list_free_choices_by_session};
use crate::{Finding, FitRequest, FitResults, Model, ReportBlock};
use anyhow::Result;
use itertools::Itertools;
use operant_protocol::catalog::{self, ModelDescriptor, options};
use operant_stats::history::{
    FreeChoice, HistoryFit, SessionChoices, StandardErrorMethod, fit_lag_weights_and_decay,
};

const DEFAULT_LAG_COUNT: u8 = 10;
const ZERO_WEIGHT_VARIANCE_WARNING: &str = "At a lag whose weight does not vary between subjects, the \
    curves below see one number many times, so their standard errors are too small.";

/// The model `history`.
pub(crate) struct HistoryModel;

impl Model for HistoryModel {
    fn descriptor(&self) -> &'static ModelDescriptor {
        &catalog::HISTORY
    }

    fn fit(&self, request: &FitRequest) -> Result<FitResults> {
        let table = request.load_selected_rows()?;
        let lag_count = request
            .get_option(&options::HISTORY_LAGS)
            .unwrap_or(DEFAULT_LAG_COUNT);
        let method = if request.is_flag_set(&options::USE_PUBLISHED_MODEL) {
            StandardErrorMethod::ModelBased
        } else {
            StandardErrorMethod::Jackknife
        };
        let fit = fit_lag_weights_and_decay(&list_session_choices(&table), lag_count, method);
        Ok(FitResults::from_cohort_finding(fit))
    }
}

/// Returns the free choices of each session in `table`.
fn list_session_choices(table: &TrialTable) -> Vec<SessionChoices<'_>> {
    let mut sessions = Vec::new();
    for rows in list_free_choices_by_session(table) {
        let labels = &rows[0].labels;
        let choices = rows.iter().map(|row| FreeChoice {
            chose_option_1: row.values.chose_option_1 == Some(true),
            reward: row.values.reward,
            is_scored: row.labels.is_included_in_analysis,
        });
        sessions.push(SessionChoices {
            subject: &labels.subject,
            group: labels.group.as_ref(),
            choices: choices.collect(),
        });
    }
    sessions
}

impl Finding for HistoryFit {
    fn render_figures(&self, _request: &FitRequest) -> Result<maud::Html> {
        figures::render_lag_weights(self)
    }

    fn list_report_blocks(&self) -> Vec<ReportBlock> {
        let title = "Outcome history, binomial with the logit link";
        let omissions = self
            .omissions
            .iter()
            .map(ReportBlock::from_omission)
            .collect();
        let mut passages = describe_fit(&self.fit, title, omissions);
        if let Some(decay) = &self.decay {
            if self.fit.singular && decay.is_as_published {
                passages.push(ReportBlock::Warning(ZERO_WEIGHT_VARIANCE_WARNING.into()));
            }
            passages.extend(decay::describe_decay(decay));
        }
        passages
    }

    fn build_reproduction(&self) -> Result<Files> {
        // The first fixed effect is the intercept.
        let lag_terms = self.fit.fixed_effects[1..]
            .iter()
            .map(|effect| effect.term.as_str())
            .collect_vec();
        let mut header = vec!["subject", "choice", "other"];
        header.extend(&lag_terms);
        let rows = self.list_choice_counts().into_iter().map(|row| {
            (
                escape_name_for_spreadsheet(Some(row.subject)),
                row.option_1_count,
                row.option_0_count,
                row.signed_rewards_by_lag,
            )
        });
        let table = build_csv(header, rows)?;

        let terms = lag_terms.join(" + ");
        let model = format!("model <- cbind(choice, other) ~ {terms} + (1 + {terms} || subject)");
        let script = build_r_script(&[model], include_str!("reproduce.R"));

        let mut files = vec![("table.csv", table), ("reproduce.R", script)];
        if let Some(decay) = &self.decay {
            files.extend(decay::build_reproduction(decay, &self.weights)?);
        }
        Ok(files)
    }
}
