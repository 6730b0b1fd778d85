//! The counts, rates and inter-response times of a session's responses.

use super::events::{DeviceTrack, Events, to_minutes};
use super::histogram::{DurationSeries, plot_durations};
use super::overview::has_pauses;
use maud::Html;
use operant_board::Micros;
use operant_lab::Session;
use operant_plot::html::{render_escaped_text, render_html_table};
use operant_plot::{Axis, Plot, Point};
use operant_session::log::SessionSummary;

const RATE_BIN_COUNT: usize = 20;

/// Renders the count and the rate of the responses on each device.
pub(super) fn render_table(session: &Session, events: &Events) -> Html {
    let mut headings = vec!["Device", "Responses", "Without effect", "Per min"];
    if has_pauses(&session.summary) {
        headings.push("Per min of session clock");
    }
    let mut rows = Vec::new();
    for track in &events.tracks {
        if track.device.is_response_input {
            rows.push(render_row(track, &session.summary));
        }
    }
    render_html_table(&headings, rows)
}

fn render_row(track: &DeviceTrack, summary: &SessionSummary) -> Vec<Html> {
    let name = &track.device.name;
    let response_count = track.responses.len();
    let mut cells = vec![
        render_escaped_text(name),
        render_escaped_text(response_count),
        render_escaped_text(summary.ignored_responses.get(name).unwrap_or(&0)),
        render_rate(response_count, summary.duration_s),
    ];
    if !has_pauses(summary) {
        return cells;
    }
    // Most head entries occur while the session clock is stopped, so they have no rate on it.
    if track.is_magazine {
        cells.push(Html::default());
    } else {
        cells.push(render_rate(response_count, summary.session_clock_s));
    }
    cells
}

/// Renders a rate per minute. The result is empty if `duration_s` is zero.
fn render_rate(response_count: usize, duration_s: f64) -> Html {
    if duration_s <= 0.0 {
        return Html::default();
    }
    render_escaped_text(format!("{:.1}", response_count as f64 * 60.0 / duration_s))
}

/// Plots the rates of responses and changeovers over the session, or returns `None` if it has none.
pub(super) fn plot_rates(events: &Events) -> Option<Plot> {
    let tracks = events.list_plotted_tracks();
    if events.changeovers.is_empty() && tracks.iter().all(|track| track.responses.is_empty()) {
        return None;
    }
    let x_axis = Axis::new("Time in session (min)").with_min_range(0.0, to_minutes(events.end));
    let y_axis = Axis::new("Rate (per min)").with_min_range(0.0, 0.0);
    let mut plot = Plot::new("Response rate", x_axis, y_axis);
    for track in tracks {
        plot = plot.with_line(
            &track.device.name,
            compute_binned_rates_per_minute(&track.responses, events.end),
        );
    }
    if !events.changeovers.is_empty() {
        plot = plot.with_line(
            "changeovers",
            compute_binned_rates_per_minute(&events.changeovers, events.end),
        );
    }
    Some(plot)
}

/// Returns the centre, in minutes, and the rate per minute of each equal bin from zero to `end`.
fn compute_binned_rates_per_minute(times: &[Micros], end: Micros) -> Vec<Point> {
    let bin_width = to_minutes(end) / RATE_BIN_COUNT as f64;
    let mut counts = [0.0; RATE_BIN_COUNT];
    for &time in times {
        let bin_index = (to_minutes(time) / bin_width) as usize;
        counts[bin_index.min(RATE_BIN_COUNT - 1)] += 1.0;
    }
    let mut points = Vec::new();
    for (bin_index, count) in counts.into_iter().enumerate() {
        points.push(((bin_index as f64 + 0.5) * bin_width, count / bin_width));
    }
    points
}

/// Plots the distribution of inter-response times, or returns `None` if there are too few.
pub(super) fn plot_inter_response_times(events: &Events) -> Option<Plot> {
    let mut all_series = Vec::new();
    for track in events.list_plotted_tracks() {
        if !track.is_magazine {
            all_series.push(DurationSeries {
                label: &track.device.name,
                durations: &track.inter_response_times,
            });
        }
    }
    plot_durations("Inter-response times", "Inter-response time", &all_series)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_response_every_two_seconds_is_thirty_a_minute() {
        let times: Vec<_> = (0..300)
            .map(|index| Micros::from_secs(2 * index + 1))
            .collect();
        let rates = compute_binned_rates_per_minute(&times, Micros::from_secs(600));
        assert_eq!(rates[0], (0.25, 30.0));
        assert!(rates.iter().all(|&(_, rate)| rate == 30.0));
    }
}
