//! The drawing of each kind of layer in the plot area.

use crate::Point;
use crate::canvas::{Canvas, GREY, Paint, Position, Rect, WHITE};
use crate::layer::{Bin, Interval, LayerData};
use crate::legend::Series;
use crate::scale::{Projection, Scale};
use crate::style::{Marker, SeriesStyle};

const SUBJECT_MARKER_RADIUS: f64 = 2.25;
/// The greatest width in pixels over which equal subject points are spread, if there is no bar.
const DEFAULT_SPREAD_WIDTH: f64 = 20.0;
/// A layer with more points than this has small translucent markers, so that density is visible.
const DENSE_POINT_THRESHOLD: usize = 200;
pub(crate) const ERROR_BAR_CAP_WIDTH: f64 = 6.0;

/// The rectangle in which data is drawn, and the mapping of data to it.
pub(crate) struct PlotArea<'a> {
    pub rect: Rect,
    pub x_scale: Scale<'a>,
    pub y_scale: Scale<'a>,
    pub x_projection: Projection,
    pub y_projection: Projection,
}

impl<'a> PlotArea<'a> {
    pub(crate) fn new(rect: Rect, x_scale: Scale<'a>, y_scale: Scale<'a>) -> Self {
        Self {
            rect,
            x_scale,
            y_scale,
            x_projection: x_scale.project_onto(rect.x.low, rect.x.high),
            y_projection: y_scale.project_onto(rect.y.high, rect.y.low),
        }
    }

    /// Returns the position of a point, or `None` if the point is a gap.
    pub(crate) fn project(&self, (x, y): Point) -> Option<Position> {
        if !self.x_scale.axis.can_represent(x) || !self.y_scale.axis.can_represent(y) {
            return None;
        }
        Some((self.x_projection.to_pixel(x), self.y_projection.to_pixel(y)))
    }

    pub(crate) fn contains(&self, (x, y): Point) -> bool {
        self.x_scale.range.contains(x) && self.y_scale.range.contains(y)
    }

    /// Returns the positions of the `points` that are within the ranges of both axes.
    fn project_visible(&self, points: &[Point]) -> Vec<Position> {
        let mut positions = Vec::with_capacity(points.len());
        for &point in points {
            if self.contains(point) {
                positions.extend(self.project(point));
            }
        }
        positions
    }

    /// Returns the y position at which bars start.
    fn get_bar_baseline_y(&self) -> f64 {
        if self.y_scale.axis.is_logarithmic() {
            return self.rect.y.high;
        }
        self.y_projection.to_pixel(0.0)
    }
}

/// Draws a reference line.
pub(crate) fn draw_guide(canvas: &mut Canvas, area: &PlotArea, points: &[Point]) {
    canvas.begin_group(Paint {
        dashes: &[5.0, 4.0],
        ..Paint::from_stroke(GREY, 1.0)
    });
    draw_polylines_between_gaps(canvas, area, points);
    canvas.end_group();
}

/// Draws the bands, bars and histograms of `series`, which go beneath every line.
pub(crate) fn draw_fills(canvas: &mut Canvas, area: &PlotArea, series: &Series) {
    for layer in &series.layers {
        match layer {
            LayerData::Band(intervals) => draw_band(canvas, area, intervals, series.style),
            LayerData::Histogram(bins) => draw_histogram(canvas, area, bins, series.style),
            LayerData::Bars { width, tops } => {
                draw_bars(canvas, &project_bars(area, *width, tops), series.style);
            }
            _ => {}
        }
    }
}

/// Draws the lines and error bars of `series`.
pub(crate) fn draw_lines(canvas: &mut Canvas, area: &PlotArea, series: &Series) {
    for layer in &series.layers {
        match layer {
            LayerData::Line(points) => draw_line(canvas, area, points, series.style),
            LayerData::Steps(points) => {
                draw_line(canvas, area, &insert_step_corners(points), series.style);
            }
            LayerData::ErrorBars(intervals) => {
                draw_error_bars(canvas, area, intervals, series.style);
            }
            _ => {}
        }
    }
}

/// Draws the markers of `series` whose centres are in the plot area. They need no clip path.
pub(crate) fn draw_points(canvas: &mut Canvas, area: &PlotArea, series: &Series) {
    for layer in &series.layers {
        match layer {
            LayerData::Points(points) => {
                let is_dense = points.len() > DENSE_POINT_THRESHOLD;
                let size = if is_dense {
                    MarkerSize::Dense
                } else {
                    MarkerSize::Normal
                };
                draw_markers(canvas, &area.project_visible(points), series.style, size);
            }
            LayerData::SubjectPoints(points) => {
                let mut positions = area.project_visible(points);
                spread_coincident(&mut positions, compute_spread_width(area, series));
                draw_markers(canvas, &positions, series.style, MarkerSize::Subject);
            }
            _ => {}
        }
    }
}

pub(crate) fn get_line_paint(style: SeriesStyle) -> Paint<'static> {
    Paint {
        dashes: style.dashes,
        ..Paint::from_stroke(style.colour, 1.75)
    }
}

pub(crate) fn get_error_bar_paint(style: SeriesStyle) -> Paint<'static> {
    Paint::from_stroke(style.colour, 1.25)
}

pub(crate) fn get_band_paint(style: SeriesStyle) -> Paint<'static> {
    Paint {
        fill_opacity: Some(".18"),
        ..Paint::from_fill(style.colour)
    }
}

pub(crate) fn get_histogram_paint(style: SeriesStyle) -> Paint<'static> {
    Paint {
        fill: style.colour,
        fill_opacity: Some(".18"),
        stroke_width: 1.25,
        ..get_line_paint(style)
    }
}

#[derive(Clone, Copy)]
pub(crate) enum MarkerSize {
    Normal,
    Subject,
    Dense,
}

pub(crate) fn draw_markers(
    canvas: &mut Canvas,
    positions: &[Position],
    style: SeriesStyle,
    size: MarkerSize,
) {
    let (radius, fill_opacity, stroke_width) = match size {
        MarkerSize::Normal => (3.25, None, 1.25),
        MarkerSize::Subject => (SUBJECT_MARKER_RADIUS, Some(".55"), 0.625),
        MarkerSize::Dense => (1.5, Some(".4"), 0.375),
    };
    let (outline, paint) = match style.marker {
        Marker::Filled(outline) => (outline, Paint::from_fill(style.colour)),
        Marker::Open(outline) => (
            outline,
            Paint {
                fill: WHITE,
                ..Paint::from_stroke(style.colour, stroke_width)
            },
        ),
    };
    canvas.begin_group(Paint {
        fill_opacity,
        ..paint
    });
    for &position in positions {
        canvas.draw_marker(outline, position, radius);
    }
    canvas.end_group();
}

pub(crate) fn draw_bars(canvas: &mut Canvas, bars: &[Rect], style: SeriesStyle) {
    canvas.begin_group(Paint {
        fill: style.colour,
        fill_opacity: Some(".35"),
        ..Paint::from_stroke(style.colour, 1.0)
    });
    for &bar in bars {
        canvas.draw_rect(bar);
    }
    canvas.end_group();
    if let Some(hatch) = style.hatch {
        canvas.begin_hatch_group(hatch);
        for &bar in bars {
            canvas.draw_rect(bar);
        }
        canvas.end_group();
    }
}

fn project_bars(area: &PlotArea, width: f64, tops: &[Point]) -> Vec<Rect> {
    let mut bars = Vec::new();
    for &(x, y) in tops {
        if let Some(top_left) = area.project((x - width / 2.0, y))
            && let Some((right, _)) = area.project((x + width / 2.0, y))
        {
            bars.push(Rect::from_corners(
                top_left,
                (right, area.get_bar_baseline_y()),
            ));
        }
    }
    bars
}

fn draw_line(canvas: &mut Canvas, area: &PlotArea, points: &[Point], style: SeriesStyle) {
    canvas.begin_group(get_line_paint(style));
    draw_polylines_between_gaps(canvas, area, points);
    canvas.end_group();
}

/// Draws a polyline through each run of `points` between gaps.
fn draw_polylines_between_gaps(canvas: &mut Canvas, area: &PlotArea, points: &[Point]) {
    let mut run = Vec::with_capacity(points.len());
    for &point in points {
        match area.project(point) {
            Some(position) => run.push(position),
            None => {
                canvas.draw_polyline(&run);
                run.clear();
            }
        }
    }
    canvas.draw_polyline(&run);
}

fn insert_step_corners(points: &[Point]) -> Vec<Point> {
    let mut corners: Vec<Point> = Vec::with_capacity(2 * points.len());
    for &(x, y) in points {
        if let Some(&(_, previous_y)) = corners.last() {
            corners.push((x, previous_y));
        }
        corners.push((x, y));
    }
    corners
}

/// Returns `interval` in pixels, or `None` if it is a gap.
fn project_interval(area: &PlotArea, interval: Interval) -> Option<Interval> {
    let (x, low) = area.project((interval.x, interval.low))?;
    let (_, high) = area.project((interval.x, interval.high))?;
    Some(Interval { x, low, high })
}

fn draw_error_bars(
    canvas: &mut Canvas,
    area: &PlotArea,
    intervals: &[Interval],
    style: SeriesStyle,
) {
    canvas.begin_group(get_error_bar_paint(style));
    for &interval in intervals {
        if let Some(bar) = project_interval(area, interval) {
            canvas.draw_capped_line(bar.x, bar.low, bar.high, ERROR_BAR_CAP_WIDTH);
        }
    }
    canvas.end_group();
}

fn draw_band(canvas: &mut Canvas, area: &PlotArea, intervals: &[Interval], style: SeriesStyle) {
    let projected: Vec<_> = intervals
        .iter()
        .map(|&interval| project_interval(area, interval))
        .collect();
    canvas.begin_group(get_band_paint(style));
    for run in projected.split(Option::is_none) {
        // An isolated interval would have no area, so it is drawn as a narrow rectangle.
        if let [Some(Interval { x, low, high })] = *run {
            let half_width = ERROR_BAR_CAP_WIDTH / 2.0;
            canvas.draw_rect(Rect::from_corners(
                (x - half_width, low),
                (x + half_width, high),
            ));
            continue;
        }
        let mut outline = Vec::with_capacity(2 * run.len());
        for interval in run.iter().flatten() {
            outline.push((interval.x, interval.high));
        }
        for interval in run.iter().flatten().rev() {
            outline.push((interval.x, interval.low));
        }
        canvas.draw_polyline(&outline);
    }
    canvas.end_group();
}

/// Draws `bins` as one translucent outline, so that overlapping histograms are all visible.
fn draw_histogram(canvas: &mut Canvas, area: &PlotArea, bins: &[Bin], style: SeriesStyle) {
    let baseline = area.get_bar_baseline_y();
    let mut outline: Vec<Position> = Vec::new();
    for bin in bins {
        if let Some((left, top)) = area.project((bin.left, bin.height))
            && let Some((right, _)) = area.project((bin.right, bin.height))
        {
            // Adjacent bins share an edge, which does not return to the baseline.
            if outline
                .pop_if(|&mut (x, _)| (x - left).abs() < 0.01)
                .is_none()
            {
                outline.push((left, baseline));
            }
            outline.extend([(left, top), (right, top), (right, baseline)]);
        }
    }
    outline.dedup();
    canvas.begin_group(get_histogram_paint(style));
    canvas.draw_polyline(&outline);
    canvas.end_group();
}

/// Returns the width in pixels over which equal subject points of `series` may be spread.
fn compute_spread_width(area: &PlotArea, series: &Series) -> f64 {
    for layer in &series.layers {
        if let LayerData::Bars { width, tops } = layer
            && let Some(bar) = project_bars(area, *width, tops).first()
        {
            return 0.7 * bar.x.get_length();
        }
    }
    DEFAULT_SPREAD_WIDTH
}

/// Spreads each cluster of overlapping markers symmetrically about its x, over at most `max_width`.
/// The result does not depend on the order of `positions`.
fn spread_coincident(positions: &mut [Position], max_width: f64) {
    let diameter = 2.0 * SUBJECT_MARKER_RADIUS;
    positions.sort_by(|a, b| a.0.total_cmp(&b.0).then_with(|| a.1.total_cmp(&b.1)));
    let mut start = 0;
    while let Some(&(x, y)) = positions.get(start) {
        let count = positions[start..]
            .iter()
            .take_while(|position| position.0 == x && position.1 - y < diameter)
            .count();
        let gap_count = (count - 1) as f64;
        let spacing = (max_width / gap_count.max(1.0)).min(diameter + 0.5);
        for (index, position) in positions[start..start + count].iter_mut().enumerate() {
            position.0 += spacing * (index as f64 - gap_count / 2.0);
        }
        start += count;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_points_are_spread_and_others_are_not_moved() {
        let mut positions = [(50.0, 10.0), (50.0, 40.0), (50.0, 10.0), (50.0, 10.0)];
        spread_coincident(&mut positions, 20.0);
        assert_eq!(
            positions,
            [(45.0, 10.0), (50.0, 10.0), (55.0, 10.0), (50.0, 40.0)]
        );
    }

    #[test]
    fn the_spread_is_limited_to_the_maximum_width() {
        let mut positions = [(50.0, 10.0); 11];
        spread_coincident(&mut positions, 20.0);
        assert_eq!([positions[0].0, positions[10].0], [40.0, 60.0]);
    }

    #[test]
    fn a_step_holds_its_value_until_the_next_point() {
        let corners = insert_step_corners(&[(0.0, 1.0), (2.0, 3.0)]);
        assert_eq!(corners, [(0.0, 1.0), (2.0, 1.0), (2.0, 3.0)]);
    }
}
