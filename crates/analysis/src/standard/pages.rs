//! The sections that subject and study pages have for a standard fit, which is of the latest phase.

use super::result::{FitSet, format_values_without_intervals};
use super::sample::create_missing_columns_error;
use super::{FitUnit, StandardModel, devices};
use crate::figures::{
    FLAGGED_ESTIMATE_NOTE, render_estimates_cell, render_model_name_cell, render_number_cell,
    render_parameter_plots,
};
use crate::tables::DataSource;
use crate::{FitRequest, SubjectAnalysis};
use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::{render_escaped_text, render_html_figure, render_html_table};
use operant_protocol::catalog::FitTrigger;
use operant_stats::{EstimateFlag, NotFitted};

/// One subject's fits in its latest phase.
pub(super) struct LatestPhaseFits {
    fit_name: &'static str,
    subject: String,
    phase: Option<String>,
    /// The result for each device, or one result for a fit that is not by device.
    results: Vec<DeviceResult>,
}

struct DeviceResult {
    device: Option<String>,
    result: Result<FitSet, NotFitted>,
}

/// Fits the latest phase of one subject's `data`, or returns `None` if no session suits `standard`.
pub(super) fn fit_latest_phase(
    standard: &StandardModel,
    data: &DataSource,
) -> Option<Box<dyn SubjectAnalysis>> {
    let mut sessions = data.select_sessions(standard.descriptor.requirements);
    let labels = sessions.last()?.get_labels();
    sessions.retain(|session| session.get_labels().phase == labels.phase);
    Some(Box::new(LatestPhaseFits {
        fit_name: standard.descriptor.name,
        subject: labels.subject,
        phase: labels.phase,
        results: fit_devices(standard, &data.restrict_to_sessions(sessions)),
    }))
}

/// Returns at least one result for one subject's `data`. A failure to read the data is a result too.
fn fit_devices(standard: &StandardModel, data: &DataSource) -> Vec<DeviceResult> {
    let sample_fits = match standard.fit_subjects(&FitRequest::new(data, FitTrigger::Command), &[])
    {
        Ok(sample_fits) => sample_fits,
        Err(error) => return create_failure(NotFitted::new(error.to_string())),
    };
    if sample_fits.is_empty() {
        return create_failure(create_missing_columns_error("data"));
    }
    let mut results = Vec::new();
    for sample_fit in sample_fits {
        let mut device = sample_fit.device;
        // A subject's only device is named too, because other subjects of its study may use several.
        if device.is_none() && standard.unit != FitUnit::Subject {
            device = devices::list_devices_by_response_count(data)
                .into_iter()
                .next();
        }
        results.push(DeviceResult {
            device,
            result: sample_fit.result,
        });
    }
    results
}

fn create_failure(error: NotFitted) -> Vec<DeviceResult> {
    vec![DeviceResult {
        device: None,
        result: Err(error),
    }]
}

impl SubjectAnalysis for LatestPhaseFits {
    fn render_section(&self, subject: &str) -> Result<Html> {
        let mut blocks = Vec::new();
        for DeviceResult { device, result } in &self.results {
            let mut figure_name = format!("{subject} {}", self.fit_name);
            if let Some(device) = device {
                if self.results.len() > 1 {
                    figure_name = format!("{figure_name} {device}");
                }
                blocks.push(html! { h3 { "Device: " (device) } });
            }
            blocks.push(match result {
                Ok(fit_set) => render_fit_set(fit_set, &figure_name)?,
                Err(error) => html! { p { "Not fitted: " (error.reason) } },
            });
        }
        Ok(html! {
            h2 {
                "Fit: " (self.fit_name)
                @if let Some(phase) = &self.phase { ", in " (phase) }
            }
            @for block in blocks { (block) }
        })
    }
}

/// Renders the plots and the table of `fit_set`. Its figures are saved as `figure_name`.
fn render_fit_set(fit_set: &FitSet, figure_name: &str) -> Result<Html> {
    let best_model = fit_set.find_best_model();
    let mut rows = Vec::new();
    for fit in &fit_set.fits {
        rows.push(vec![
            render_model_name_cell(&fit.model, best_model == Some(fit.model.as_str())),
            render_escaped_text(fit.sample_size),
            render_number_cell(fit.aic, 1),
            render_estimates_cell(&fit.estimates),
            render_escaped_text(format_values_without_intervals(fit).join("; ")),
        ]);
    }
    let compared_models = fit_set.list_compared_models();
    let is_partial_comparison = best_model.is_some() && compared_models.len() < fit_set.fits.len();
    let compared_names = compared_models.iter().map(|(model, _)| model).join(", ");
    Ok(html! {
        div.figures { @for plot in &fit_set.plots { (render_html_figure(figure_name, &plot.render_svg()?)) } }
        (render_html_table(&["Model", "n", "AIC", "Estimates", "Also"], rows))
        @if is_partial_comparison {
            p { "Only these models are compared by AIC: " (compared_names) "." }
        }
        @for reason in &fit_set.not_fitted { p { "Not fitted: " (reason) } }
        p.quiet { (FLAGGED_ESTIMATE_NOTE) }
    })
}

/// One subject's result on one device, as a study's page uses it.
struct CohortEntry<'a> {
    group: &'a str,
    subject: &'a str,
    result: &'a Result<FitSet, NotFitted>,
}

/// Renders the parameters of `standard`, given each subject's group and fits in `cohort`.
///
/// If any subject used several devices, each device has a section of its own.
pub(super) fn render_study_section(
    standard: &StandardModel,
    cohort: &[(&str, &LatestPhaseFits)],
) -> Result<Html> {
    let fit_name = standard.descriptor.name;
    let mut subjects = cohort.to_vec();
    subjects.retain(|(_, fits)| fits.fit_name == fit_name);
    let is_by_device = subjects.iter().any(|(_, fits)| fits.results.len() > 1);

    let mut entries_by_device = IndexMap::<Option<&str>, Vec<CohortEntry>>::new();
    for (group, fits) in subjects {
        for DeviceResult { device, result } in &fits.results {
            let device = if is_by_device {
                device.as_deref()
            } else {
                None
            };
            entries_by_device
                .entry(device)
                .or_default()
                .push(CohortEntry {
                    group,
                    subject: &fits.subject,
                    result,
                });
        }
    }

    let mut sections = Vec::new();
    for (device, entries) in &entries_by_device {
        let title = match device {
            Some(device) => format!("{fit_name} on {device}"),
            None => fit_name.to_owned(),
        };
        sections.push(render_cohort_parameters(&title, entries)?);
    }
    Ok(html! { @for section in sections { (section) } })
}

/// Renders the parameters of the first model in `entries`, and names the models and subjects that
/// are left out. Renders nothing if no subject was fitted.
fn render_cohort_parameters(title: &str, entries: &[CohortEntry]) -> Result<Html> {
    let mut models = IndexSet::new();
    for entry in entries {
        if let Ok(fit_set) = entry.result {
            models.extend(fit_set.fits.iter().map(|fit| fit.model.as_str()));
        }
    }
    let Some(shown_model) = find_plotted_model(entries) else {
        return Ok(html! {});
    };
    models.shift_remove(shown_model);

    let mut group_estimates = Vec::new();
    let mut unfitted_subjects = Vec::new();
    let mut unidentified_subjects = IndexMap::<&str, Vec<&str>>::new();
    for entry in entries {
        if let Ok(fit_set) = entry.result
            && let Some(fit) = fit_set.fits.iter().find(|fit| fit.model == shown_model)
        {
            group_estimates.push((entry.group, fit.estimates.as_slice()));
            for estimate in &fit.estimates {
                if estimate.flag == Some(EstimateFlag::NotIdentified) {
                    let subjects = unidentified_subjects.entry(estimate.name).or_default();
                    subjects.push(entry.subject);
                }
            }
        } else {
            unfitted_subjects.push(entry.subject);
        }
    }

    Ok(html! {
        h2 { "Fit: " (title) ", " (shown_model) ", in each subject's latest phase" }
        @if !models.is_empty() {
            p.quiet {
                "Only the model " (shown_model) " is shown here. Subjects' pages also have: "
                (models.iter().join(", ")) "."
            }
        }
        (render_parameter_plots(group_estimates.into_iter())?)
        @for (name, subjects) in &unidentified_subjects {
            p { "Left out of " (name) ", which is not identified: " (subjects.join(", ")) "." }
        }
        @if !unfitted_subjects.is_empty() {
            p { "Left out, with no fit of " (shown_model) ": " (unfitted_subjects.join(", ")) "." }
        }
    })
}

/// Returns the first model in `entries` that has estimates to plot.
fn find_plotted_model<'e>(entries: &[CohortEntry<'e>]) -> Option<&'e str> {
    let fit_sets = entries.iter().flat_map(|entry| entry.result);
    let mut fits = fit_sets.flat_map(|fit_set| &fit_set.fits);
    Some(&fits.find(|fit| !fit.estimates.is_empty())?.model)
}
