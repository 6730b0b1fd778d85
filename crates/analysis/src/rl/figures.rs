//! The Q-learning sections of a subject's page, a study's page and a fit's report.

use super::group_tests::{CohortTests, FittedSubject};
use crate::SubjectAnalysis;
use crate::figures::{
    FLAGGED_ESTIMATE_NOTE, MODEL_COMPARISON_HEADER, SessionChoiceShare, create_share_by_day_axes,
    format_subject_title, list_observed_points, list_predicted_points, render_estimates_cell,
    render_group_time_courses, render_model_name_cell, render_number_cell, render_parameter_plots,
};
use crate::tables::{LabelledRow, TrialRow, TrialTable};
use anyhow::Result;
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::{render_escaped_text, render_html_figure, render_html_table};
use operant_plot::{Axis, Plot, Point, render_panels};
use operant_stats::NotFitted;
use operant_stats::rl::{
    QLearningFits, SMOOTHING_WINDOW_TRIALS, fit_q_learning_models, predict_choice_probabilities,
    select_cohort_model,
};
use statrs::statistics::Statistics;

/// The most points on a line of choices.
const MAX_LINE_POINTS: usize = 300;

/// One subject's share of choices in each session, and its Q-learning fits.
pub(super) struct ChoiceAnalysis {
    axis_label: String,
    session_shares: Vec<SessionChoiceShare>,
    fits: Result<QLearningFits, NotFitted>,
}

impl ChoiceAnalysis {
    /// Fits the one subject in `table`. Returns `None` if it has no dated trial.
    pub(super) fn compute(table: &TrialTable, option_name: &str) -> Option<Self> {
        let series = table.list_subject_series().pop()?;
        let first_date = table.rows.first()?.labels.date?;
        let fits = fit_q_learning_models(&series.history);
        let mut predictions = Vec::new();
        if let Ok(fits) = &fits {
            predictions =
                predict_choice_probabilities(&series.history, fits.fits[fits.best as usize].params);
        }
        let mut predictions = predictions.into_iter();
        let mut shares = Vec::new();
        for rows in table.rows.chunk_by(is_same_session) {
            let labels = &rows[0].labels;
            let date = labels.date.unwrap_or(first_date);
            let mut share = SessionChoiceShare {
                day: (date - first_date).num_days() as i32 + 1,
                phase: labels.phase.clone(),
                number_in_phase: labels.number_in_phase,
                ..SessionChoiceShare::default()
            };
            let choices = list_scored_free_choices(rows);
            if !choices.is_empty() {
                let choice_count = choices.len() as f64;
                share.observed = Some(choices.iter().sum::<f64>() / choice_count);
                if fits.is_ok() {
                    let predicted_count: f64 = predictions.by_ref().take(choices.len()).sum();
                    share.predicted = Some(predicted_count / choice_count);
                }
            }
            // A numbered session that is not scored keeps its position on the group's calendar.
            if share.observed.is_some() || share.number_in_phase.is_some() {
                shares.push(share);
            }
        }
        Some(Self {
            axis_label: format!("Choices of {option_name} (share of free trials)"),
            session_shares: shares,
            fits,
        })
    }
}

fn is_same_session(first: &LabelledRow<TrialRow>, second: &LabelledRow<TrialRow>) -> bool {
    first.labels.session == second.labels.session && first.labels.date == second.labels.date
}

/// Returns the option, 0 or 1, that was chosen on each scored free trial in `rows`.
fn list_scored_free_choices(rows: &[LabelledRow<TrialRow>]) -> Vec<f64> {
    let mut choices = Vec::new();
    for row in rows {
        if row.labels.is_included_in_analysis
            && !row.values.forced
            && let Some(choice) = row.values.chose_option_1
        {
            choices.push(f64::from(choice));
        }
    }
    choices
}

impl SubjectAnalysis for ChoiceAnalysis {
    fn render_section(&self, subject: &str) -> Result<Html> {
        let mut plot =
            create_share_by_day_axes("Choice by day", &self.axis_label, &self.session_shares)
                .with_points("Observed", list_observed_points(&self.session_shares));
        if let Ok(fits) = &self.fits {
            plot = plot.with_line(
                &fits.best.to_string(),
                list_predicted_points(&self.session_shares),
            );
        }
        Ok(html! {
            (render_html_figure(&format!("{subject} choice"), &plot.render_svg()?))
            h2 { "Q-learning models" }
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

fn render_fit_table(fits: &QLearningFits) -> Html {
    let rows = fits.fits.iter().map(|fit| {
        vec![
            render_model_name_cell(fit.model, fit.model == fits.best),
            render_number_cell(Some(fit.aic), 1),
            render_number_cell(Some(fit.akaike_weight), 3),
            render_number_cell(fit.omega_squared, 3),
            render_estimates_cell(&fit.estimates),
        ]
    });
    render_html_table(&["Model", "AIC", "Weight", "ω²", "Estimates"], rows)
}

/// Renders each group's choices by day, the comparison of models, and the best model's parameters.
///
/// `cohort` has each subject's group and analysis.
pub(super) fn render_study_section(cohort: &[(&str, &ChoiceAnalysis)]) -> Result<Html> {
    let axis_label = match cohort.first() {
        Some((_, analysis)) => analysis.axis_label.as_str(),
        None => "",
    };
    let shares = cohort
        .iter()
        .map(|(group, analysis)| (*group, analysis.session_shares.as_slice()));
    let daily_figure = render_group_time_courses(shares, "Choice by day", axis_label)?;

    let mut groups = Vec::new();
    let mut subject_fits = Vec::new();
    for &(group, analysis) in cohort {
        if let Ok(fits) = &analysis.fits {
            groups.push(group);
            subject_fits.push(fits);
        }
    }
    let Some(selection) = select_cohort_model(&subject_fits) else {
        return Ok(daily_figure);
    };
    let rows = selection.scores.iter().map(|score| {
        vec![
            render_escaped_text(score.model),
            render_escaped_text(format!("{:.1}", score.mean_aic)),
            render_escaped_text(score.best_fit_subject_count),
        ]
    });
    let best_model = selection.best_model;
    let best_estimates = subject_fits
        .iter()
        .map(|fits| fits.fits[best_model as usize].estimates.as_slice());
    Ok(html! {
        (daily_figure)
        h2 { "Q-learning models" }
        (render_html_table(&MODEL_COMPARISON_HEADER, rows))
        h2 { "Parameters of " (best_model.to_string()) ", the cohort's model" }
        (render_parameter_plots(groups.into_iter().zip(best_estimates))?)
    })
}

/// Renders data against model for up to five subjects, and then every subject's parameters.
pub(super) fn render_cohort_figures(tests: &CohortTests, option_name: &str) -> Result<Html> {
    let ranked_subjects = tests
        .subjects
        .iter()
        .sorted_by(|a, b| get_omega_squared(a).total_cmp(&get_omega_squared(b)))
        .collect_vec();
    let plots = list_quartile_ranks(ranked_subjects.len())
        .into_iter()
        .map(|rank| plot_data_against_model(ranked_subjects[rank], option_name))
        .collect_vec();
    let grouped_estimates = tests.subjects.iter().map(|subject| {
        let group = subject.series.group.as_deref().unwrap_or("all");
        (group, subject.fit.estimates.as_slice())
    });
    Ok(html! {
        (render_html_figure("Data against model", &render_panels(&plots, 1)?))
        p.quiet {
            "The subjects with the lowest ω², each quartile, and the highest, under "
            (tests.tested_model.to_string()) "."
        }
        (render_parameter_plots(grouped_estimates)?)
    })
}

/// Returns the ω² of the fit of `subject`, or negative infinity if it has none.
fn get_omega_squared(subject: &FittedSubject) -> f64 {
    subject.fit.omega_squared.unwrap_or(f64::NEG_INFINITY)
}

/// Returns the distinct ranks of the minimum, the quartiles and the maximum of `count` ≥ 1 items.
fn list_quartile_ranks(count: usize) -> Vec<usize> {
    (0..=4)
        .map(|quartile| (count - 1) * quartile / 4)
        .dedup()
        .collect()
}

fn plot_data_against_model(subject: &FittedSubject, option_name: &str) -> Plot {
    let FittedSubject { series, fit } = subject;
    let choices = series
        .history
        .iter()
        .filter(|trial| trial.is_free_and_scored())
        .map(|trial| f64::from(trial.chose_option_1))
        .collect_vec();
    let probabilities = predict_choice_probabilities(&series.history, fit.params);
    let block_size = fit
        .scored_choice_count
        .div_ceil(MAX_LINE_POINTS)
        .max(SMOOTHING_WINDOW_TRIALS);

    let mut plot_title = format_subject_title(&series.subject, series.group.as_ref());
    if let Some(omega_squared) = fit.omega_squared {
        plot_title += &format!(", ω² {omega_squared:.2}");
    }
    let x_axis = Axis::new_integer(format!("Free choice (means of {block_size})"));
    let y_axis = Axis::new(format!("Choices of {option_name}")).with_min_range(0.0, 1.0);
    Plot::new(plot_title, x_axis, y_axis)
        .with_min_size(1100, 240)
        .with_line("Data", compute_block_means(&choices, block_size))
        .with_line("Model", compute_block_means(&probabilities, block_size))
}

/// Returns the mean of each block of `values`, at the number of the block's last value.
fn compute_block_means(values: &[f64], block_size: usize) -> Vec<Point> {
    let mut points = Vec::new();
    for (index, block) in values.chunks(block_size).enumerate() {
        let last_number = index * block_size + block.len();
        points.push((last_number as f64, block.mean()));
    }
    points
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_last_block_is_averaged_alone() {
        assert_eq!(
            compute_block_means(&[0.0, 1.0, 1.0], 2),
            [(2.0, 0.5), (3.0, 1.0)]
        );
    }

    #[test]
    fn a_small_cohort_shows_each_subject_once() {
        assert_eq!(list_quartile_ranks(2), [0, 1]);
        assert_eq!(list_quartile_ranks(9), [0, 2, 4, 6, 8]);
    }
}
