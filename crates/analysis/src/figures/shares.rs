//! One subject's share of choices in each session, and the axes on which it is drawn.

use operant_plot::{Axis, Plot, Point};

/// A session's share of choices, as observed and as a model predicts it.
#[derive(Clone, Debug, Default)]
pub(crate) struct SessionChoiceShare {
    /// The session's day on its subject's own calendar.
    pub day: i32,
    pub phase: Option<String>,
    /// The session's number in its phase; `None` if it was run again.
    pub number_in_phase: Option<u32>,
    /// The observed share; `None` if the session is not scored or has no choice.
    pub observed: Option<f64>,
    pub predicted: Option<f64>,
    /// The prediction for each day of rest since the previous session.
    pub preceding_rest_day_predictions: Vec<f64>,
}

/// Creates axes for shares by day, with a line before the first day of each phase in `shares`.
pub(crate) fn create_share_by_day_axes(
    title: &str,
    measure: &str,
    shares: &[SessionChoiceShare],
) -> Plot {
    let y_axis = Axis::new(measure).with_min_range(0.0, 1.0);
    let mut plot = Plot::new(title, Axis::new_integer("Day"), y_axis).with_min_size(1100, 400);
    for phase_shares in shares.chunk_by(|a, b| a.phase == b.phase) {
        let first = &phase_shares[0];
        if let Some(phase) = &first.phase {
            plot = plot.with_phase_line(f64::from(first.day) - 0.5, phase);
        }
    }
    plot
}

/// Returns the day and the observed share of each session that has one.
pub(crate) fn list_observed_points(shares: &[SessionChoiceShare]) -> Vec<Point> {
    let mut points = Vec::new();
    for share in shares {
        if let Some(observed) = share.observed {
            points.push((share.day.into(), observed));
        }
    }
    points
}

/// Returns the day and the predicted share of each session that has one.
pub(crate) fn list_predicted_points(shares: &[SessionChoiceShare]) -> Vec<Point> {
    let mut points = Vec::new();
    for share in shares {
        if let Some(predicted) = share.predicted {
            points.push((share.day.into(), predicted));
        }
    }
    points
}
