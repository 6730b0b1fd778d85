//! Converts the results of a standard fit to the text, JSON and plots of `operant fit`.

use super::SampleFit;
use super::result::FitSet;
use crate::{FitResults, FormattedFits, SubjectFitResult};
use anyhow::Result;
use itertools::Itertools;
use operant_session::measures::FactorLevel;
use operant_stats::NotFitted;
use serde_json::{Map, Value, json};

/// Returns an outcome for each subject at each level of `factors`, and all their plots.
///
/// `sample_fits` must be ordered by subject and level. An outcome holds the fits of all its devices.
pub(super) fn collect_outcomes(
    sample_fits: &[SampleFit],
    factors: &[String],
) -> Result<FitResults> {
    let mut fitted = FitResults::default();
    for device_fits in sample_fits.chunk_by(has_same_subject_and_levels) {
        let first = &device_fits[0];
        let mut builder = OutcomeBuilder::new(factors, &first.levels);
        for sample_fit in device_fits {
            let device = sample_fit.device.as_deref();
            match &sample_fit.result {
                Ok(fit_set) => {
                    builder.add_fits(device, fit_set)?;
                    let title = builder.format_plot_title(&first.labels.subject, device);
                    for plot in &fit_set.plots {
                        fitted.plots.push(plot.clone().with_title_suffix(&title));
                    }
                }
                Err(error) => builder.add_failure(device, error),
            }
        }
        fitted.subjects.push(SubjectFitResult {
            subject: first.labels.subject.clone(),
            group: first.labels.group.clone(),
            result: builder.finish(),
        });
    }
    Ok(fitted)
}

fn has_same_subject_and_levels(a: &SampleFit, b: &SampleFit) -> bool {
    a.labels.subject == b.labels.subject && a.levels == b.levels
}

/// The JSON and text of one subject at one level of each factor.
#[derive(Default)]
struct OutcomeBuilder {
    /// The level of each factor, as the first fields of each fit.
    level_fields: Map<String, Value>,
    /// The same levels as text, which is empty if there are no factors.
    level_text: String,
    fits: Vec<Map<String, Value>>,
    not_fitted: Vec<Value>,
    /// The best model, unless the fits are by device.
    best_model: Option<String>,
    /// The message for each device that has no fit at all.
    device_failure_messages: Vec<String>,
    text_blocks: Vec<String>,
}

impl OutcomeBuilder {
    fn new(factors: &[String], levels: &[FactorLevel]) -> Self {
        let mut builder = Self::default();
        let mut level_texts = Vec::new();
        for (factor, level) in factors.iter().zip(levels) {
            builder.level_fields.insert(factor.clone(), json!(level));
            level_texts.push(format!("{factor} {level}"));
        }
        builder.level_text = level_texts.join(", ");
        builder
    }

    fn format_plot_title(&self, subject: &str, device: Option<&str>) -> String {
        let parts = [subject, &self.level_text, device.unwrap_or_default()];
        parts.iter().filter(|part| !part.is_empty()).join(", ")
    }

    fn add_fits(&mut self, device: Option<&str>, fit_set: &FitSet) -> Result<()> {
        let best_model = fit_set.find_best_model();
        for fit in &fit_set.fits {
            let mut fields = self.level_fields.clone();
            if let Some(device) = device {
                fields.insert("device".into(), json!(device));
            }
            if let Value::Object(fit_fields) = serde_json::to_value(fit)? {
                fields.extend(fit_fields);
            }
            // Each device has a best model of its own, so it is marked on the fit.
            if device.is_some()
                && let Some(best_model) = best_model
            {
                fields.insert("best".into(), json!(fit.model == best_model));
            }
            self.fits.push(fields);
        }
        if device.is_none() {
            self.best_model = best_model.map(String::from);
        }
        for reason in &fit_set.not_fitted {
            self.add_not_fitted_reason(device, reason);
        }
        self.add_text(device, fit_set.format_table());
        Ok(())
    }

    fn add_failure(&mut self, device: Option<&str>, error: &NotFitted) {
        self.add_not_fitted_reason(device, &error.reason);
        self.add_text(device, format!("Not fitted: {error}"));
        self.device_failure_messages.push(match device {
            Some(device) => format!("on {device}, {error}"),
            None => error.to_string(),
        });
    }

    fn add_not_fitted_reason(&mut self, device: Option<&str>, reason: &str) {
        self.not_fitted.push(match device {
            Some(device) => json!({ "device": device, "reason": reason }),
            None => json!({ "reason": reason }),
        });
    }

    fn add_text(&mut self, device: Option<&str>, text: String) {
        if let Some(device) = device {
            // A name from a file must not send commands to the terminal.
            let heading = format!("device {device}").replace(char::is_control, " ");
            self.text_blocks.push(heading);
        }
        self.text_blocks.push(text);
    }

    /// Returns the JSON and the text, or the reasons if no device has a fit.
    fn finish(mut self) -> Result<FormattedFits, NotFitted> {
        if self.fits.is_empty() {
            let mut reason = self.device_failure_messages.join("; ");
            if !self.level_text.is_empty() {
                reason = format!("at {}, {reason}", self.level_text);
            }
            return Err(NotFitted::new(reason));
        }
        let mut value = json!({ "fits": self.fits, "not_fitted": self.not_fitted });
        if let Some(best_model) = self.best_model {
            value["best"] = json!(best_model);
        }
        if !self.level_text.is_empty() {
            self.text_blocks.insert(0, self.level_text);
        }
        Ok(FormattedFits {
            json: value,
            text: self.text_blocks.join("\n"),
        })
    }
}
