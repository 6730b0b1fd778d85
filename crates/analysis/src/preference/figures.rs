//! The figure of the preference tests: each subject's cumulative responses in each test.

use crate::tables::SessionData;
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use maud::{Html, html};
use operant_board::Micros;
use operant_plot::html::render_html_figure;
use operant_plot::{Axis, Plot, Point, render_panels};

const PANELS_PER_ROW: usize = 4;

/// One session's responses during the window in which preference is counted.
struct CumulativeRecord {
    subject: String,
    window_duration: Micros,
    /// The times of the responses on options A and B.
    response_times: [Vec<Micros>; 2],
}

impl CumulativeRecord {
    /// Creates the record's plot, whose vertical axis reaches `max_response_count`.
    fn create_plot(&self, max_response_count: usize) -> Plot {
        let x_axis = Axis::new("Time (s)").with_min_range(0.0, self.window_duration.as_secs_f64());
        let y_axis = Axis::new_integer("Responses").with_min_range(0.0, max_response_count as f64);
        let mut plot = Plot::new(&self.subject, x_axis, y_axis).with_min_size(280, 230);
        for (option, times) in ["A", "B"].into_iter().zip(&self.response_times) {
            plot = plot.with_steps(option, list_cumulative_points(times, self.window_duration));
        }
        plot
    }
}

/// Returns the running count of `times`, from time zero to the end of `window`.
fn list_cumulative_points(times: &[Micros], window: Micros) -> Vec<Point> {
    let mut points = vec![(0.0, 0.0)];
    for (time, count) in times.iter().zip(1_u32..) {
        points.push((time.as_secs_f64(), f64::from(count)));
    }
    points.push((window.as_secs_f64(), times.len() as f64));
    points
}

/// Renders a figure for each of `scored_phases`, with a panel for each session that has a window.
pub(super) fn render_cumulative_records(
    sessions: &[&dyn SessionData],
    scored_phases: &[String],
) -> Result<Html> {
    let mut records_by_phase = IndexMap::<_, Vec<_>>::new();
    for session in sessions {
        let labels = session.get_labels();
        if let Some(phase) = labels.phase
            && labels.is_included_in_analysis
            && scored_phases.contains(&phase)
            && let Some((window, response_times)) = session.read_opening_window_responses()?
        {
            let record = CumulativeRecord {
                subject: labels.subject.to_string(),
                window_duration: window,
                response_times,
            };
            records_by_phase.entry(phase).or_default().push(record);
        }
    }

    let mut figures = Vec::new();
    for (phase, records) in records_by_phase {
        let max_response_count = records
            .iter()
            .flat_map(|record| &record.response_times)
            .map(Vec::len)
            .max()
            .unwrap_or(0);
        let plots = records
            .iter()
            .map(|record| record.create_plot(max_response_count))
            .collect_vec();
        let title = format!("Cumulative responses in {phase}");
        figures.push((title, render_panels(&plots, PANELS_PER_ROW)?));
    }
    Ok(html! { @for (title, svg) in figures { h3 { (title) } (render_html_figure(&title, &svg)) } })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_spans_the_whole_window() {
        let times = [2, 5].map(Micros::from_secs);
        let points = list_cumulative_points(&times, Micros::from_secs(9));
        assert_eq!(points, [(0.0, 0.0), (2.0, 1.0), (5.0, 2.0), (9.0, 2.0)]);
    }
}
