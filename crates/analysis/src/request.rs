//! The input and the output of [`crate::Model::fit`].
//!
//! Option values have been validated against the catalog before a request is made.

use super::Finding;
use crate::tables::{DataSource, LabelledTable, Selection, TableRow};
use anyhow::{Result, ensure};
use operant_protocol::catalog::{FitTrigger, ModelOption, OptionValues};
use operant_stats::{NotFitted, SubjectSeries};
use rayon::prelude::*;
use serde::Serialize;
use std::{str::FromStr, sync::Arc};

/// The data and options for one fit.
pub struct FitRequest<'a> {
    /// The sessions or table to fit.
    pub data: &'a DataSource<'a>,
    /// The event that caused the fit.
    pub trigger: FitTrigger,
    /// The values of the model's options.
    pub options: OptionValues,
    /// The subset of the data that is scored.
    pub selection: Selection,
    /// A callback that receives the number of subjects each time that one has been fitted.
    pub on_subject_fitted: &'a (dyn Fn(usize) + Sync),
}

/// The results of one request.
#[derive(Default)]
pub struct FitResults {
    /// The result for each subject, if the model fits subjects separately.
    pub subjects: Vec<SubjectFitResult>,
    /// The result for the cohort, if the model has one.
    pub cohort: Option<Result<Box<dyn Finding>, NotFitted>>,
    /// The key of a list inside each fit, whose items replace the fit as the rows of a flat table.
    pub flattened_list_key: Option<&'static str>,
    /// The plots of each subject's fits.
    pub plots: Vec<operant_plot::Plot>,
}

/// One subject's result.
pub struct SubjectFitResult {
    /// The subject's name.
    pub subject: String,
    /// The subject's group.
    pub group: Option<String>,
    /// The subject's fits, or the reason that it has none.
    pub result: Result<FormattedFits, NotFitted>,
}

/// One subject's fits, in each output format.
pub struct FormattedFits {
    /// An object with a list `fits`, and optionally `best` and `not_fitted`.
    pub json: serde_json::Value,
    /// The text for a terminal.
    pub text: String,
}

/// A subject's data, with the fits that were made to it.
pub(crate) struct FittedSeries<T, F> {
    pub series: SubjectSeries<T>,
    /// The fits; `None` if the subject could not be fitted.
    pub fits: Option<F>,
}

impl FitResults {
    /// Returns results that have only `finding`, which is about the whole cohort.
    pub(crate) fn from_cohort_finding(finding: Result<impl Finding + 'static, NotFitted>) -> Self {
        Self {
            cohort: Some(finding.map(|finding| Box::new(finding) as Box<dyn Finding>)),
            ..Self::default()
        }
    }
}

impl<'a> FitRequest<'a> {
    /// Returns a request for all of `data`, with no options.
    pub fn new(data: &'a DataSource, trigger: FitTrigger) -> Self {
        Self {
            data,
            trigger,
            options: OptionValues::default(),
            selection: Selection::default(),
            on_subject_fitted: &|_| {},
        }
    }

    /// Returns every value that was given for `option` and parses as a `T`, in order.
    pub(crate) fn list_option_values<T: FromStr>(&self, option: &ModelOption) -> Vec<T> {
        self.options
            .iter()
            .filter(|(name, _)| *name == option.name)
            .filter_map(|(_, value)| value.parse().ok())
            .collect()
    }

    /// Returns the last value that was given for `option`.
    pub(crate) fn get_option<T: FromStr>(&self, option: &ModelOption) -> Option<T> {
        self.list_option_values(option).pop()
    }

    /// Returns whether the boolean `option` was given as true.
    pub(crate) fn is_flag_set(&self, option: &ModelOption) -> bool {
        self.get_option(option) == Some(true)
    }

    /// Returns the selection, without the phases of a study that no subject has reached.
    ///
    /// If no selected phase has been reached, all are kept, since an empty list selects every phase.
    pub(crate) fn get_selection_without_unreached_phases(&self) -> Selection {
        let mut selection = self.selection.clone();
        if self.trigger != FitTrigger::Study {
            return selection;
        }
        let sessions = self.data.sessions.iter().flatten();
        let reached_phases: Vec<_> = sessions
            .filter_map(|session| session.get_labels().phase)
            .collect();
        if selection
            .phases
            .iter()
            .any(|phase| reached_phases.contains(phase))
        {
            selection
                .phases
                .retain(|phase| reached_phases.contains(phase));
        }
        selection
    }

    /// Returns the rows to fit. Those outside the selection are dropped, or are kept as unscored.
    ///
    /// Fails if the data is unreadable, if a command has no rows, or if a study has none in its
    /// scored phases. In the last case the error is a [`NotFitted`].
    pub(crate) fn load_selected_rows<R: TableRow>(&self) -> Result<Arc<LabelledTable<R>>> {
        let table = self.data.load_table::<R>()?;
        let mut selection = self.selection.clone();
        match self.trigger {
            FitTrigger::SessionClose => {}
            FitTrigger::Command => ensure!(
                !table.rows.is_empty(),
                "{} has no closed session {}",
                self.data.path.display(),
                R::REQUIREMENTS
            ),
            FitTrigger::Study => {
                selection.phases.retain(|phase| {
                    table
                        .rows
                        .iter()
                        .any(|row| row.labels.phase.as_ref() == Some(phase))
                });
                ensure!(
                    !selection.phases.is_empty(),
                    NotFitted::new("none of its phases has a session of this kind yet")
                );
            }
        }
        if selection == Selection::default() {
            return Ok(table);
        }
        Ok(table.apply_selection(&selection)?.into())
    }

    /// Applies `fit_subject` to each of `subjects` in parallel, and reports progress.
    ///
    /// Returns the formatted results, and each series with its typed fits, both in the given order.
    pub(crate) fn fit_each_subject<T: Send, F: Serialize + Send>(
        &self,
        mut subjects: Vec<SubjectSeries<T>>,
        fit_subject: impl Fn(&SubjectSeries<T>) -> Result<F, NotFitted> + Sync,
        format_fits: impl Fn(&F) -> String + Sync,
    ) -> Result<(FitResults, Vec<FittedSeries<T, F>>)> {
        // With nothing to fit, an empty series obtains the model's own reason for not fitting.
        if subjects.is_empty() {
            subjects.push(SubjectSeries {
                subject: String::new(),
                group: None,
                history: Vec::new(),
            });
        }
        let subject_count = subjects.len();
        let (subject_results, fitted_series) = subjects
            .into_par_iter()
            .with_max_len(1)
            .map(|series| {
                let fits = fit_subject(&series);
                let result = match &fits {
                    Ok(fits) => Ok(FormattedFits {
                        json: serde_json::to_value(fits)?,
                        text: format_fits(fits),
                    }),
                    Err(not_fitted) => Err(not_fitted.clone()),
                };
                (self.on_subject_fitted)(subject_count);
                let subject_result = SubjectFitResult {
                    subject: series.subject.clone(),
                    group: series.group.clone(),
                    result,
                };
                Ok((
                    subject_result,
                    FittedSeries {
                        series,
                        fits: fits.ok(),
                    },
                ))
            })
            .collect::<Result<_>>()?;
        let results = FitResults {
            subjects: subject_results,
            ..FitResults::default()
        };
        Ok((results, fitted_series))
    }
}
