//! The dynamic averaging sections of a subject's page, a study's page and a fit's report.

use super::cohort::{CohortFits, GroupFit, prepend_rest_day_placeholders};
use crate::SubjectAnalysis;
use crate::figures::{
    FLAGGED_ESTIMATE_NOTE, MODEL_COMPARISON_HEADER, SessionChoiceShare, create_share_by_day_axes,
    draw_daily_means, format_sample_sizes, list_observed_points, render_estimates_cell,
    render_group_time_courses, render_model_name_cell, render_number_cell, render_parameter_plots,
};
use crate::summary::GroupStatistics;
use crate::tables::DayTable;
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::Plot;
use operant_plot::html::{render_escaped_text, render_html_figure, render_html_table};
use operant_stats::NotFitted;
use operant_stats::averaging::{
    AveragingFits, AveragingModel, AveragingOptions, fit_averaging_models,
};
use statrs::statistics::Statistics;
use std::collections::{BTreeMap, HashMap};

fn format_axis_label(option_name: &str) -> String {
    format!("Preference for {option_name} (share of responses)")
}

/// Renders the statement that a page compares only the published models.
fn render_published_models_note() -> Html {
    let mut models = AveragingOptions::with_published_models().models;
    let Some(last_model) = models.pop() else {
        return Html::default();
    };
    html! {
        p {
            "This section compares only " (models.iter().join(", ")) " and " (last_model.to_string())
            ". " code { "operant fit averaging" } " compares every model."
        }
    }
}

/// One subject's preference in each session, and its fits of the published models.
pub(super) struct PreferenceAnalysis {
    axis_label: String,
    session_shares: Vec<SessionChoiceShare>,
    fits: Result<AveragingFits, NotFitted>,
}

impl PreferenceAnalysis {
    /// Fits the one subject in `table`. Returns `None` if the table is empty.
    pub(super) fn compute(table: &DayTable, option_name: &str) -> Option<Self> {
        let history = table.list_subject_series().pop()?.history;
        let fits = fit_averaging_models(
            &prepend_rest_day_placeholders(&history),
            &AveragingOptions::with_published_models(),
        );
        let predictions = match &fits {
            Ok(fits) => collect_best_predictions(fits),
            Err(_) => HashMap::new(),
        };
        let mut shares: Vec<SessionChoiceShare> = Vec::new();
        for row in &table.rows {
            let day = row.values.day;
            let mut share = SessionChoiceShare {
                day,
                phase: row.labels.phase.clone(),
                number_in_phase: row.labels.number_in_phase,
                predicted: predictions.get(&day).copied(),
                ..SessionChoiceShare::default()
            };
            if row.labels.is_included_in_analysis
                && let Some([responses_a, responses_b]) = row.values.responses
                && responses_a + responses_b > 0.0
            {
                share.observed = Some(responses_a / (responses_a + responses_b));
            }
            if let Some(previous) = shares.last() {
                share.preceding_rest_day_predictions = (previous.day + 1..day)
                    .map_while(|rest_day| predictions.get(&rest_day).copied())
                    .collect();
            }
            shares.push(share);
        }
        Some(Self {
            axis_label: format_axis_label(option_name),
            session_shares: shares,
            fits,
        })
    }
}

/// Returns the preference that the best of `fits` predicts, by day.
fn collect_best_predictions(fits: &AveragingFits) -> HashMap<i32, f64> {
    let mut predictions = HashMap::new();
    if let Some(best) = fits.fits.iter().find(|fit| Some(fit.model) == fits.best) {
        for prediction in &best.predictions {
            if let Some(preference) = prediction.preference {
                predictions.insert(prediction.day, preference);
            }
        }
    }
    predictions
}

impl SubjectAnalysis for PreferenceAnalysis {
    fn render_section(&self, subject: &str) -> Result<Html> {
        let mut plot =
            create_share_by_day_axes("Preference by day", &self.axis_label, &self.session_shares)
                .with_points("Observed", list_observed_points(&self.session_shares));
        if let Ok(fits) = &self.fits {
            plot = draw_predicted_curves(plot, fits);
        }
        Ok(html! {
            (render_html_figure(&format!("{subject} preference"), &plot.render_svg()?))
            h2 { "Dynamic averaging models" }
            (render_published_models_note())
            @match &self.fits {
                Err(not_fitted) => p { "Not fitted: " (not_fitted.reason) },
                Ok(fits) => {
                    (render_fit_table(fits))
                    p.quiet { (FLAGGED_ESTIMATE_NOTE) }
                }
            }
        })
    }
}

/// Returns `plot` with a line of each model's predicted preference by day.
fn draw_predicted_curves(mut plot: Plot, fits: &AveragingFits) -> Plot {
    for fit in &fits.fits {
        let curve = fit
            .predictions
            .iter()
            .filter_map(|prediction| Some((prediction.day.into(), prediction.preference?)));
        plot = plot.with_line(&fit.model.to_string(), curve);
    }
    plot
}

fn render_fit_table(fits: &AveragingFits) -> Html {
    let rows = fits.fits.iter().map(|fit| {
        vec![
            render_model_name_cell(fit.model, Some(fit.model) == fits.best),
            render_number_cell(fit.aic, 1),
            render_number_cell(fit.evidence_ratio, 1),
            render_number_cell(fit.r_squared, 3),
            render_estimates_cell(&fit.estimates),
        ]
    });
    render_html_table(&["Model", "AIC", "Evidence ratio", "R²", "Estimates"], rows)
}

/// How one model fitted the subjects of a cohort.
#[derive(Default)]
struct ModelScore {
    aic_values: Vec<f64>,
    best_fit_subject_count: usize,
}

/// Renders each group's preference by day, the comparison of models, and their decay parameters.
///
/// `cohort` has each subject's group and analysis.
pub(super) fn render_study_section(cohort: &[(&str, &PreferenceAnalysis)]) -> Result<Html> {
    let axis_label = match cohort.first() {
        Some((_, analysis)) => analysis.axis_label.as_str(),
        None => "",
    };
    let shares = cohort
        .iter()
        .map(|(group, analysis)| (*group, analysis.session_shares.as_slice()));
    let daily_figure = render_group_time_courses(shares, "Preference by day", axis_label)?;

    let mut scores_by_model = IndexMap::<String, ModelScore>::new();
    let mut decay_estimates = Vec::new();
    for &(group, analysis) in cohort {
        let Ok(fits) = &analysis.fits else {
            continue;
        };
        for fit in &fits.fits {
            let score = scores_by_model.entry(fit.model.to_string()).or_default();
            score.aic_values.extend(fit.aic);
            score.best_fit_subject_count += usize::from(fits.best == Some(fit.model));
            if fit.model != AveragingModel::Twr {
                decay_estimates.push((group, fit.estimates.as_slice()));
            }
        }
    }
    scores_by_model.retain(|_, score| !score.aic_values.is_empty());
    let rows = scores_by_model.iter().map(|(model, score)| {
        let mean_aic = score.aic_values.iter().mean();
        vec![
            render_escaped_text(model),
            render_escaped_text(format!("{mean_aic:.1}")),
            render_escaped_text(score.best_fit_subject_count),
        ]
    });
    Ok(html! {
        (daily_figure)
        @if !scores_by_model.is_empty() {
            h2 { "Dynamic averaging models" }
            (render_published_models_note())
            (render_html_table(&MODEL_COMPARISON_HEADER, rows))
            h2 { "Parameters: c of stwr, and beta of ewma" }
            (render_parameter_plots(decay_estimates.into_iter())?)
        }
    })
}

/// Renders each group's daily mean preference, with each model that was fitted to it.
pub(super) fn render_group_figures(cohort: &CohortFits, option_name: &str) -> Result<Html> {
    let mut figures = Vec::new();
    for group in &cohort.groups {
        let title = format!("Preference by day: {}", group.name);
        let means = compute_daily_means(group);
        let sample_sizes =
            format_sample_sizes(means.iter().map(|(_, statistics)| statistics.subject_count));
        let label = format!("Mean ± SE, {sample_sizes}");
        let mut plot = create_share_by_day_axes(&title, &format_axis_label(option_name), &[]);
        plot = draw_daily_means(plot, &label, &means);
        plot = draw_predicted_curves(plot, &group.fits);
        figures.push(render_html_figure(&title, &plot.render_svg()?));
    }
    Ok(html! { @for plot in figures { (plot) } })
}

/// Computes the statistics of each day's preference, to which each subject gives one value.
fn compute_daily_means(group: &GroupFit) -> Vec<(i32, GroupStatistics)> {
    let mut subject_means_by_day = BTreeMap::<i32, Vec<f64>>::new();
    for history in &group.member_histories {
        let mut preferences_by_day = BTreeMap::<i32, Vec<f64>>::new();
        for session in history {
            if session.is_scored
                && let Some(preference) = session.compute_preference()
            {
                let preferences = preferences_by_day.entry(session.day_number).or_default();
                preferences.push(preference);
            }
        }
        for (day, preferences) in preferences_by_day {
            let subject_means = subject_means_by_day.entry(day).or_default();
            subject_means.push(preferences.mean());
        }
    }
    let mut means = Vec::new();
    for (day, subject_means) in subject_means_by_day {
        means.push((day, GroupStatistics::compute(&subject_means)));
    }
    means
}
