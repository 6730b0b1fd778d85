//! The generalised matching sections of a subject's page and a study's page.

use crate::SubjectAnalysis;
use crate::figures::render_parameter_plots;
use anyhow::Result;
use itertools::Itertools;
use maud::{Html, html};
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot, Point};
use operant_stats::ConcurrentSession;
use operant_stats::matching::{MatchingFits, compute_log_ratio, fit_matching_lines};

/// One subject's log ratios, and the matching lines that were fitted to them.
pub(super) struct MatchingAnalysis {
    /// Each scored session's log ratio of reinforcers (x) and of responses (y).
    log_ratio_points: Vec<Point>,
    fits: Option<MatchingFits>,
}

impl MatchingAnalysis {
    pub(super) fn compute(sessions: &[ConcurrentSession]) -> Self {
        let mut points = Vec::new();
        for session in sessions {
            if session.is_scored
                && let Some(reinforcer_ratio) = compute_log_ratio(session.obtained_rates)
                && let Some(response_ratio) = compute_log_ratio(session.response_counts)
            {
                points.push((reinforcer_ratio, response_ratio));
            }
        }
        Self {
            log_ratio_points: points,
            fits: fit_matching_lines(sessions).ok(),
        }
    }
}

impl SubjectAnalysis for MatchingAnalysis {
    fn render_section(&self, subject: &str) -> Result<Html> {
        let Some((min_x, max_x)) = self
            .log_ratio_points
            .iter()
            .map(|&(x, _)| x)
            .minmax()
            .into_option()
        else {
            return Ok(Html::default());
        };
        let mut plot = create_ratio_plot(&self.log_ratio_points);
        if let Some(fits) = &self.fits {
            for fit in fits.fits.iter().filter(|fit| fit.measure == "responses") {
                let label = format!("Sensitivity {:.2}, bias {:.2}", fit.sensitivity, fit.bias);
                let line_ends = [min_x, max_x].map(|x| (x, fit.sensitivity * x + fit.bias.log10()));
                plot = plot.with_line(&label, line_ends);
            }
        }
        Ok(
            html! { h2 { "Matching" } (render_html_figure(&format!("{subject} matching"), &plot.render_svg()?)) },
        )
    }
}

/// Renders every subject's ratios and parameters. `cohort` has each subject's group and analysis.
pub(super) fn render_study_section(cohort: &[(&str, &MatchingAnalysis)]) -> Result<Html> {
    let mut points = Vec::new();
    let mut grouped_estimates = Vec::new();
    for &(group, analysis) in cohort {
        points.extend_from_slice(&analysis.log_ratio_points);
        if let Some(fits) = &analysis.fits
            && let Some(fit) = fits.fits.first()
        {
            grouped_estimates.push((group, fit.estimates.as_slice()));
        }
    }
    if points.is_empty() {
        return Ok(Html::default());
    }
    Ok(html! {
        h2 { "Matching" }
        div.figures {
            (render_html_figure("matching", &create_ratio_plot(&points).render_svg()?))
            (render_parameter_plots(grouped_estimates.into_iter())?)
        }
    })
}

/// Plots `points` on equal axes, with the diagonal of strict matching.
fn create_ratio_plot(points: &[Point]) -> Plot {
    let limit = points.iter().map(|(x, _)| x.abs()).fold(1.0, f64::max);
    let x_axis = Axis::new("log₁₀ (reinforcers A / B)").with_min_range(-limit, limit);
    let y_axis = Axis::new("log₁₀ (responses A / B)").with_min_range(-limit, limit);
    Plot::new("Matching", x_axis, y_axis)
        .with_min_size(660, 440)
        .with_reference_line([(-limit, -limit), (limit, limit)])
        .with_points("Sessions", points.iter().copied())
}
