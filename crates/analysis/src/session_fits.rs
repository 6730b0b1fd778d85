//! The contents of `fits.json`: the models that a session's protocol lists, fitted to its
//! subject's history up to that session.
//!
//! An error or a panic in a model is stored in the result, so that it cannot prevent a session from
//! closing. The keys and the error messages are written to the file, and must not be reworded.

use crate::tables::DataSource;
use crate::{FitRequest, Model, find_model_fitted_on_close};
use anyhow::{Context, Result, bail};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_lab::LabStore;
use operant_protocol::catalog::FitTrigger;
use operant_protocol::format_count;
use operant_session::log::{SessionDirectory, SessionHeader, SubjectId};
use operant_stats::NotFitted;
use serde::Serialize;
use std::fmt;
use std::panic::{self, AssertUnwindSafe};

/// The contents of a session's `fits.json`.
#[derive(Clone, Debug, Default, Serialize)]
pub struct SessionFits {
    subject: SubjectId,
    /// The largest number of sessions that any one of the models takes from the history.
    #[serde(rename = "sessions")]
    session_count: usize,
    /// The outcome of each model by name, in the order that the protocol lists them.
    #[serde(flatten)]
    outcomes: IndexMap<String, ModelOutcome>,
    /// The error message, if fitting failed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[serde(rename = "failed")]
    pub error_message: Option<String>,
}

/// The result of one model for one subject.
#[derive(Clone, Debug, Serialize)]
#[serde(untagged)]
enum ModelOutcome {
    Fitted {
        /// The estimates, as stored in the file.
        #[serde(flatten)]
        json: serde_json::Value,
        /// The estimates, as a text table for the terminal.
        #[serde(skip)]
        table: String,
    },
    /// The data do not permit a fit, which is not an error.
    NotFitted {
        #[serde(rename = "not_fitted")]
        reason: String,
    },
}

/// Fits the history of the sealed session in `directory`, and stores the result there.
///
/// Fails only if the result cannot be stored. A failure to fit is part of the result.
pub fn fit_and_store_history(
    store: &LabStore,
    directory: &SessionDirectory,
    header: &SessionHeader,
) -> Result<SessionFits> {
    let fits = fit_history(store, header);
    directory.add_model_fits_file(header, &fits)?;
    Ok(fits)
}

/// Fits a subject's history up to and including the sealed session that has `header`.
///
/// If a model fails or panics, the result has the error and the outcomes of the earlier models.
pub fn fit_history(store: &LabStore, header: &SessionHeader) -> SessionFits {
    let mut fits = SessionFits {
        subject: header.subject.clone(),
        ..SessionFits::default()
    };
    let result = panic::catch_unwind(AssertUnwindSafe(|| fits.add_outcomes(store, header)));
    fits.error_message = match result {
        Ok(Ok(())) => None,
        Ok(Err(error)) => Some(format!("{error:#}")),
        Err(_) => Some("the fitting code panicked".into()),
    };
    fits
}

impl SessionFits {
    /// Adds the outcome of each model that `header` lists, and stops at the first error.
    fn add_outcomes(&mut self, store: &LabStore, header: &SessionHeader) -> Result<()> {
        let model_names = &header.layout.models_at_close;
        if model_names.is_empty() {
            return Ok(());
        }

        let mut sessions = store.read_history(&header.subject).sessions;
        sessions.retain(|session| session.header.started_at <= header.started_at);
        let data = DataSource::from_sessions_requiring_listed_model(&sessions);

        for name in model_names {
            let model = find_model_fitted_on_close(name)
                .with_context(|| format!("there is no model {name}"))?;
            let model_sessions = data.select_sessions(model.descriptor().requirements);
            self.session_count = self.session_count.max(model_sessions.len());
            let outcome = fit_model(name, model, &data)?;
            self.outcomes.insert(name.clone(), outcome);
        }
        Ok(())
    }

    /// Returns a one-line summary for the `status` command.
    pub fn format_summary(&self) -> String {
        if let Some(error) = &self.error_message {
            return format!("FAILED: {error}");
        }
        if self.outcomes.is_empty() {
            return "none asked for".into();
        }
        self.outcomes
            .iter()
            .map(|(name, outcome)| outcome.format_summary(name))
            .join("; ")
    }
}

/// Fits `model`, which is called `name`, to `data`, which has one subject's sessions.
///
/// Fails if the model fails or returns no result for the subject.
fn fit_model(name: &str, model: &dyn Model, data: &DataSource) -> Result<ModelOutcome> {
    let mut results = model.fit(&FitRequest::new(data, FitTrigger::SessionClose))?;
    let Some(subject) = results.subjects.pop() else {
        bail!("{name} gave no result");
    };
    match subject.result {
        Ok(fits) => Ok(ModelOutcome::Fitted {
            json: fits.json,
            table: fits.text,
        }),
        Err(NotFitted { reason }) => Ok(ModelOutcome::NotFitted { reason }),
    }
}

impl ModelOutcome {
    /// Formats `model_name` with its best variant, or with the reason that it was not fitted.
    fn format_summary(&self, model_name: &str) -> String {
        match self {
            Self::Fitted { json, .. } => match json["best"].as_str() {
                Some(best) => format!("{model_name}: best is {best}"),
                None => format!("{model_name}: fitted"),
            },
            Self::NotFitted { reason } => format!("{model_name}: {reason}"),
        }
    }
}

impl fmt::Display for SessionFits {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (name, outcome) in &self.outcomes {
            match outcome {
                ModelOutcome::Fitted { table, .. } => {
                    let sessions = format_count(self.session_count as u32, "session");
                    writeln!(f, "  {name} over {sessions}")?;
                    for line in table.lines() {
                        writeln!(f, "    {line}")?;
                    }
                }
                ModelOutcome::NotFitted { reason } => {
                    writeln!(f, "  {name:<12}not fitted: {reason}")?;
                }
            }
        }
        if let Some(error) = &self.error_message {
            writeln!(f, "  the fits failed: {error}")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    fn create_fits() -> SessionFits {
        let fitted = ModelOutcome::Fitted {
            json: json!({ "best": "decay" }),
            table: "first\nsecond".into(),
        };
        let not_fitted = ModelOutcome::NotFitted {
            reason: "too few days".into(),
        };
        SessionFits {
            subject: "R1".parse().unwrap(),
            session_count: 2,
            outcomes: IndexMap::from([("rl".into(), fitted), ("matching".into(), not_fitted)]),
            error_message: None,
        }
    }

    #[test]
    fn serialisation_uses_the_stored_keys() {
        assert_eq!(
            serde_json::to_string(&create_fits()).unwrap(),
            r#"{"subject":"R1","sessions":2,"rl":{"best":"decay"},"matching":{"not_fitted":"too few days"}}"#
        );
    }

    #[test]
    fn an_error_replaces_the_outcomes_in_the_summary() {
        let mut fits = create_fits();
        assert_eq!(
            fits.format_summary(),
            "rl: best is decay; matching: too few days"
        );
        fits.error_message = Some("no data".into());
        assert_eq!(fits.format_summary(), "FAILED: no data");
    }

    #[test]
    fn display_indents_each_table_under_its_model() {
        assert_eq!(
            create_fits().to_string(),
            "  rl over 2 sessions\n    first\n    second\n  matching    not fitted: too few days\n"
        );
    }
}
