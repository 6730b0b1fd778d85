//! The cumulative record: one line for each active device, with a pip at each reinforcer.

use super::FULL_WIDTH_PX;
use super::events::{DeviceTrack, Events, to_minutes};
use itertools::Itertools;
use operant_board::Micros;
use operant_plot::{Axis, Plot, Point};

/// The number of times that the line with the most responses may reach the top of the plot.
const MAX_PEN_EXCURSION_COUNT: usize = 4;
/// No line resets before it has this many responses.
const MIN_RESPONSES_BEFORE_RESET: usize = 200;
/// The width of a pip, as a fraction of the width of the plot.
const PIP_WIDTH_FRACTION: f64 = 0.005;
/// The height of a pip, as a fraction of the height of the plot.
const PIP_HEIGHT_FRACTION: f64 = 0.03;
const HEIGHT_PX: u32 = 380;

/// Plots the cumulative record, or returns `None` if there is no response.
pub(super) fn plot_record(events: &Events) -> Option<Plot> {
    let tracks = events.list_plotted_tracks();
    let max_count = tracks.iter().map(|track| track.responses.len()).max()?;
    if max_count == 0 {
        return None;
    }
    let reset_count = select_responses_per_reset(max_count);
    let mut pips_by_track = vec![Vec::new(); tracks.len()];
    for reinforcer in &events.reinforcers {
        pips_by_track[find_earning_track(&tracks, reinforcer.time)].push(reinforcer.time);
    }

    let title = format!(
        "Cumulative record, with a pip at each {}",
        format_pip_noun(events)
    );
    let x_axis = Axis::new("Time in session (min)").with_min_range(0.0, to_minutes(events.end));
    let y_axis = Axis::new_integer(format!("Responses (resets at {reset_count})"))
        .with_min_range(0.0, reset_count as f64);
    let mut plot = Plot::new(title, x_axis, y_axis)
        .with_min_size(FULL_WIDTH_PX, HEIGHT_PX)
        .without_embedded_csv();
    for (track, pips) in tracks.iter().zip(pips_by_track) {
        let path = trace_line(&track.responses, &pips, reset_count, events.end);
        plot = plot.with_line(&track.device.name, path);
    }
    Some(plot)
}

/// Returns the least of 10, 20, 50, 100 and so on that suits a line of `response_count` responses.
fn select_responses_per_reset(response_count: usize) -> usize {
    let lower_limit = response_count
        .min(MIN_RESPONSES_BEFORE_RESET)
        .max(response_count.div_ceil(MAX_PEN_EXCURSION_COUNT));
    let mut power_of_ten = 10;
    loop {
        for multiplier in [1, 2, 5] {
            if multiplier * power_of_ten >= lower_limit {
                return multiplier * power_of_ten;
            }
        }
        power_of_ten *= 10;
    }
}

/// Returns what a pip stands for, such as `infusion or shock`.
fn format_pip_noun(events: &Events) -> String {
    let mut nouns = Vec::new();
    for track in &events.tracks {
        if !track.pulses.is_empty()
            && let Some(noun) = track.device.reinforcer_noun()
            && !nouns.contains(&noun)
        {
            nouns.push(noun);
        }
    }
    match nouns[..] {
        [] | ["pellet"] => "reinforcer".to_owned(),
        _ => nouns.join(" or "),
    }
}

/// A track's claim to a reinforcer. The fields are compared in order, and the greatest claim wins.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct ReinforcerAttributionRank {
    is_operant_with_recent_response: bool,
    is_magazine: bool,
    latest_response: Option<Micros>,
}

/// Returns the index of the track that had the latest response at `time`.
///
/// A reinforcer with no response in the second before it belongs to the magazine's track, if any.
fn find_earning_track(tracks: &[&DeviceTrack], time: Micros) -> usize {
    let claims = tracks
        .iter()
        .map(|track| compute_attribution_rank(track, time));
    claims.position_max().unwrap_or(0)
}

fn compute_attribution_rank(track: &DeviceTrack, time: Micros) -> ReinforcerAttributionRank {
    let earlier_count = track
        .responses
        .partition_point(|&response| response <= time);
    let latest_response = track.responses[..earlier_count].last().copied();
    let is_recent = latest_response.is_some_and(|response| time - response <= Micros::from_secs(1));
    ReinforcerAttributionRank {
        is_operant_with_recent_response: is_recent && !track.is_magazine,
        is_magazine: track.is_magazine,
        latest_response,
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum CumulativeEventKind {
    Response,
    Pip,
}

/// Returns the line of `responses` and `pips`, with at most a few points for each pixel.
fn trace_line(
    responses: &[Micros],
    pips: &[Micros],
    reset_count: usize,
    end: Micros,
) -> Vec<Point> {
    let responses = responses
        .iter()
        .map(|&time| (time, CumulativeEventKind::Response));
    let pips = pips.iter().map(|&time| (time, CumulativeEventKind::Pip));
    let mut builder = LineBuilder::new(to_minutes(end), reset_count as f64);
    for (time, stroke) in responses.merge(pips) {
        builder.advance_to(to_minutes(time));
        match stroke {
            CumulativeEventKind::Response => builder.add_response(),
            CumulativeEventKind::Pip => builder.add_pip(),
        }
    }
    builder.finish()
}

/// Builds one line of the record. Its x is in minutes, and its y in responses.
struct LineBuilder {
    duration_minutes: f64,
    responses_per_reset: f64,
    minutes_per_pixel: f64,
    path: Vec<Point>,
    /// The x of the latest event, which can be up to a pixel beyond the end of `path`.
    x: f64,
    y: f64,
    /// The x at which a point was last added for an event.
    last_drawn_x: f64,
    last_pip_x: f64,
}

impl LineBuilder {
    fn new(width: f64, height: f64) -> Self {
        Self {
            duration_minutes: width,
            responses_per_reset: height,
            minutes_per_pixel: width / f64::from(FULL_WIDTH_PX),
            path: vec![(0.0, 0.0)],
            x: 0.0,
            y: 0.0,
            last_drawn_x: 0.0,
            last_pip_x: f64::NEG_INFINITY,
        }
    }

    /// Moves to `x`, and draws the pause before it if that is wide enough to see.
    fn advance_to(&mut self, x: f64) {
        if x - self.x > 2.0 * self.minutes_per_pixel {
            self.path.extend([(self.x, self.y), (x, self.y)]);
            self.last_drawn_x = x;
        }
        self.x = x;
    }

    fn add_response(&mut self) {
        if self.y == self.responses_per_reset {
            self.path
                .extend([(self.x, self.responses_per_reset), (self.x, 0.0)]);
            self.y = 0.0;
        }
        self.y += 1.0;
        if self.x - self.last_drawn_x >= self.minutes_per_pixel {
            self.path.push((self.x, self.y));
            self.last_drawn_x = self.x;
        }
    }

    fn add_pip(&mut self) {
        if self.x - self.last_pip_x < self.minutes_per_pixel {
            return;
        }
        let base = (self.x, self.y);
        let tip = (
            self.x + PIP_WIDTH_FRACTION * self.duration_minutes,
            self.y - PIP_HEIGHT_FRACTION * self.responses_per_reset,
        );
        self.path.extend([base, tip, base]);
        self.last_drawn_x = self.x;
        self.last_pip_x = self.x;
    }

    fn finish(mut self) -> Vec<Point> {
        self.path
            .extend([(self.x, self.y), (self.duration_minutes, self.y)]);
        self.path.dedup();
        self.path
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::session::events::tests::{create_layout, parse_events};

    #[test]
    fn the_line_has_steps_pips_and_resets() {
        let responses = [60, 120, 180].map(Micros::from_secs);
        let expected = [
            (0.0, 0.0),
            (1.0, 0.0),
            (1.0, 1.0),
            (
                1.0 + PIP_WIDTH_FRACTION * 4.0,
                1.0 - PIP_HEIGHT_FRACTION * 2.0,
            ),
            (1.0, 1.0),
            (2.0, 1.0),
            (2.0, 2.0),
            (3.0, 2.0),
            (3.0, 0.0),
            (3.0, 1.0),
            (4.0, 1.0),
        ];
        let path = trace_line(&responses, &responses[..1], 2, Micros::from_secs(240));
        assert_eq!(path, expected);
    }

    #[test]
    fn downsampling_loses_no_response() {
        let responses: Vec<_> = (0..100_123).map(|index| Micros(index * 10_000)).collect();
        let path = trace_line(&responses, &[], 50_000, Micros::from_secs(1002));
        assert!(path.len() < 2 * FULL_WIDTH_PX as usize);
        let reset_count = path.windows(2).filter(|pair| pair[1].1 < pair[0].1).count();
        assert_eq!(reset_count, 2);
        assert_eq!(path.last().unwrap().1, 123.0);
    }

    #[test]
    fn the_reset_count_is_a_round_number() {
        assert_eq!(
            [1, 30, 800, 801].map(select_responses_per_reset),
            [10, 50, 200, 500]
        );
    }

    #[test]
    fn a_pip_belongs_to_the_lever_that_was_pressed_last() {
        let layout = create_layout();
        let events = parse_events(&layout, "1 input b 1; 2 input magazine 1; 4 input a 1");
        let tracks: Vec<_> = events.tracks.iter().take(3).collect();
        for (time_s, expected_index) in [(2, 1), (3, 2), (4, 0)] {
            assert_eq!(
                find_earning_track(&tracks, Micros::from_secs(time_s)),
                expected_index
            );
        }
        assert_eq!(find_earning_track(&tracks[..2], Micros::from_secs(3)), 1);
    }
}
