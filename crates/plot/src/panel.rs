//! The layout and drawing of one plot.
//!
//! A panel is a stack of bands: title, legend, phase labels, plot area, x axis and sample sizes.
//! Each band has the height that its text needs, so text in different bands cannot overlap.
//! Vertical axes are laid out first, since their widths determine where the other text wraps.

use crate::Plot;
use crate::canvas::{Canvas, GREY, Paint, Position, Rect, TextAnchor, TextOrientation};
use crate::heat_map::HeatMapLayout;
use crate::layer::{DataBounds, LayerData};
use crate::legend::{KEY_WIDTH, Legend, Series, group_into_series};
use crate::marks::{self, PlotArea};
use crate::plot::Size;
use crate::scale::{Extent, Scale};
use crate::span_labels::SpanLabels;
use crate::text::{Font, TextBlock};
use crate::x_axis::XAxis;
use crate::y_axis::{LabelSide, YAxis};
use anyhow::{Result, ensure};

/// The blank border of a panel, in pixels.
const PADDING: f64 = 6.0;
const SECTION_GAP: f64 = 5.0;
/// The space above the plot area, for the half of the top tick label that overhangs it.
const AREA_TOP_GAP: f64 = 8.0;
const RIGHT_MARGIN: f64 = 20.0;
/// The typical height of a panel's text. Any more text makes the panel higher than was requested.
const TYPICAL_TOTAL_TEXT_HEIGHT: f64 = 115.0;
const MIN_AREA_HEIGHT: f64 = 50.0;
/// The minimum width of the plot area in a panel that may grow.
const MIN_GROWABLE_AREA_WIDTH: f64 = 120.0;
/// The minimum width of the plot area in a panel of fixed width.
const MIN_FIXED_AREA_WIDTH: f64 = 30.0;
/// The fraction of a panel's width at which category labels on the y axis wrap.
const Y_LABEL_WRAP_WIDTH_FRACTION: f64 = 0.3;
/// The fraction of its range by which an axis extends beyond the data.
const DATA_MARGIN_FRACTION: f64 = 0.03;
/// The width of the heading of a row of sample sizes: a series' key and the letter n.
const SAMPLE_SIZE_HEADING_WIDTH: f64 = KEY_WIDTH + 16.0;

/// Whether a panel may become wider than was requested.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum WidthPolicy {
    Grow,
    Fixed,
}

pub(crate) struct Panel<'a> {
    plot: &'a Plot,
    pub width: f64,
    /// The height that the plot area needs. It may be drawn at any greater height.
    pub min_area_height: f64,
    x_scale: Scale<'a>,
    y_scale: Scale<'a>,
    series: Vec<Series<'a>>,
    title: TextBlock<'a>,
    legend: Legend<'a>,
    phase_labels: SpanLabels,
    x_axis: XAxis<'a>,
    y_axis: YAxis<'a>,
    sample_size_rows: Vec<SampleSizeRow>,
    heat_map: Option<HeatMapLayout<'a>>,
    cell_text_orientation: TextOrientation,
}

struct SampleSizeRow {
    series_index: usize,
    labels: SpanLabels,
}

impl<'a> Panel<'a> {
    /// Lays out `plot` in at least `size`. Fails if an axis has invalid limits, or if the width is
    /// fixed and too small.
    pub(crate) fn lay_out(plot: &'a Plot, size: Size, policy: WidthPolicy) -> Result<Self> {
        let (x_scale, y_scale) = resolve_scales(plot)?;
        let series = group_into_series(&plot.layers);

        let area_height = (size.height - TYPICAL_TOTAL_TEXT_HEIGHT).max(MIN_AREA_HEIGHT);
        let y_axis = YAxis::lay_out(
            y_scale,
            area_height,
            Y_LABEL_WRAP_WIDTH_FRACTION * size.width,
        );
        let mut left_margin = PADDING + y_axis.get_width();
        if plot
            .layers
            .iter()
            .any(|layer| matches!(layer.data, LayerData::SampleSizes(_)))
        {
            left_margin = left_margin.max(PADDING + SAMPLE_SIZE_HEADING_WIDTH + 6.0);
        }

        let mut heat_map = None;
        let mut cell_size = None;
        let mut right_margin = RIGHT_MARGIN;
        let mut min_area_height = y_axis.min_height;
        if let Some(description) = &plot.heat_map {
            let layout = HeatMapLayout::lay_out(description, min_area_height)?;
            right_margin = PADDING + layout.get_colour_bar_total_width();
            min_area_height = layout.colour_axis.min_height;
            cell_size = layout.measure_min_cell_size();
            heat_map = Some(layout);
        }

        let mut width = size.width;
        if policy == WidthPolicy::Grow {
            let area_width = compute_preferred_area_width(&x_scale, cell_size);
            width = width.max((left_margin + area_width + right_margin).ceil());
        }
        let bounds = Extent {
            low: PADDING,
            high: width - PADDING,
        };
        let span = Extent {
            low: left_margin,
            high: width - right_margin,
        };
        let x_axis = XAxis::lay_out(x_scale, span, bounds);
        ensure!(
            x_axis.span.get_length() >= MIN_FIXED_AREA_WIDTH,
            "the labels of the figure \"{}\" leave no room for its data; give a greater width",
            plot.title
        );

        let mut cell_text_orientation = TextOrientation::Horizontal;
        if let Some(mut cell_size) = cell_size {
            let cell_width = x_axis.span.get_length() / x_scale.range.get_length();
            // The cell's padding absorbs any shortening of the axis for its end labels.
            if cell_width < cell_size.width - 2.0 {
                ensure!(
                    cell_width >= cell_size.height,
                    "the cells of the heat map \"{}\" are too narrow for their values; give a greater width",
                    plot.title
                );
                cell_text_orientation = TextOrientation::Vertical;
                cell_size.height = cell_size.width;
            }
            min_area_height = min_area_height.max(cell_size.height * y_scale.range.get_length());
        }

        Ok(Self {
            plot,
            width,
            min_area_height,
            x_scale,
            y_scale,
            title: Font::TITLE.wrap(&plot.title, bounds.get_length()),
            legend: Legend::lay_out(&series, bounds.get_length()),
            phase_labels: SpanLabels::from_phases(&plot.phases, &x_scale, x_axis.span, bounds),
            sample_size_rows: lay_out_sample_sizes(&series, &x_scale, x_axis.span, bounds),
            series,
            x_axis,
            y_axis,
            heat_map,
            cell_text_orientation,
        })
    }

    /// Returns the height of everything above the plot area.
    pub(crate) fn get_header_height(&self) -> f64 {
        PADDING
            + add_gap_if_nonzero(self.title.get_height())
            + add_gap_if_nonzero(self.legend.height)
            + self.phase_labels.get_height()
            + AREA_TOP_GAP
    }

    /// Returns the height of everything below the plot area.
    pub(crate) fn get_footer_height(&self) -> f64 {
        let rows_height = self
            .sample_size_rows
            .iter()
            .map(|row| row.labels.get_height())
            .sum();
        self.x_axis.get_height() + add_gap_if_nonzero(rows_height) + PADDING
    }

    /// Draws the panel from its top left corner, with its plot area over the heights `area_span`.
    pub(crate) fn draw(&self, canvas: &mut Canvas, (left, top): Position, area_span: Extent) {
        let centre = left + self.width / 2.0;
        let title_y = top + PADDING + self.title.get_height() / 2.0;
        canvas.draw_text_block(
            &self.title,
            (centre, title_y),
            TextAnchor::Middle,
            TextOrientation::Horizontal,
        );
        let legend_top = top + PADDING + add_gap_if_nonzero(self.title.get_height());
        self.legend.draw(
            canvas,
            &self.series,
            (centre - self.legend.width / 2.0, legend_top),
        );
        let phases_top = area_span.low - AREA_TOP_GAP - self.phase_labels.get_height();
        self.phase_labels.draw(canvas, (left, phases_top));

        let rect = Rect {
            x: Extent {
                low: left + self.x_axis.span.low,
                high: left + self.x_axis.span.high,
            },
            y: area_span,
        };
        self.x_axis.draw(canvas, (left, rect.y.high));
        self.y_axis
            .draw(canvas, rect.x.low, rect.y, LabelSide::Left);
        self.draw_sample_sizes(
            canvas,
            (left, rect.y.high + self.x_axis.get_height() + SECTION_GAP),
        );
        self.draw_data(canvas, &PlotArea::new(rect, self.x_scale, self.y_scale));
    }

    fn draw_sample_sizes(&self, canvas: &mut Canvas, (left, top): Position) {
        let font = Font::ANNOTATION;
        let mut row_top = top;
        for row in &self.sample_size_rows {
            let y = row_top + font.get_line_height() / 2.0;
            self.series[row.series_index]
                .draw_legend_key(canvas, (left + PADDING + KEY_WIDTH / 2.0, y));
            let heading_position = (left + PADDING + KEY_WIDTH + 4.0, y);
            canvas.draw_text(
                "n",
                font,
                heading_position,
                TextAnchor::Start,
                TextOrientation::Horizontal,
            );
            row.labels.draw(canvas, (left, row_top));
            row_top += row.labels.get_height();
        }
    }

    fn draw_data(&self, canvas: &mut Canvas, area: &PlotArea) {
        let needs_clipping = self.x_scale.clips_data || self.y_scale.clips_data;
        if needs_clipping {
            canvas.begin_clip_group(area.rect);
        }
        if let Some(heat_map) = &self.heat_map {
            heat_map.draw_cells(canvas, area);
        }
        for series in &self.series {
            marks::draw_fills(canvas, area, series);
        }
        for layer in &self.plot.layers {
            if let LayerData::Guide(points) = &layer.data {
                marks::draw_guide(canvas, area, points);
            }
        }
        for series in &self.series {
            marks::draw_lines(canvas, area, series);
        }
        if needs_clipping {
            canvas.end_group();
        }

        self.draw_phase_lines(canvas, area);
        for series in &self.series {
            marks::draw_points(canvas, area, series);
        }
        if let Some(heat_map) = &self.heat_map {
            heat_map.draw_values(canvas, area, self.cell_text_orientation);
            heat_map.draw_colour_bar(canvas, area.rect);
        }
    }

    fn draw_phase_lines(&self, canvas: &mut Canvas, area: &PlotArea) {
        if self.plot.phases.is_empty() {
            return;
        }
        canvas.begin_group(Paint::from_stroke(GREY, 0.75));
        for phase in &self.plot.phases {
            if self.plot.x_axis.can_represent(phase.start)
                && self.x_scale.range.contains(phase.start)
            {
                let x = area.x_projection.to_pixel(phase.start);
                canvas.draw_polyline(&[(x, area.rect.y.low - AREA_TOP_GAP), (x, area.rect.y.high)]);
            }
        }
        canvas.end_group();
    }
}

/// Returns the x and y scales of `plot`.
fn resolve_scales(plot: &Plot) -> Result<(Scale<'_>, Scale<'_>)> {
    let mut bounds = DataBounds::new(&plot.x_axis, &plot.y_axis);
    for layer in &plot.layers {
        bounds.include_layer(&layer.data);
    }
    for phase in &plot.phases {
        bounds.include_x(phase.start);
    }
    let mut margin = DATA_MARGIN_FRACTION;
    if let Some(heat_map) = &plot.heat_map {
        margin = 0.0;
        for &(x, y, _) in &heat_map.cells {
            bounds.include_point(x - 0.5, y - 0.5);
            bounds.include_point(x + 0.5, y + 0.5);
        }
    }
    let x_scale = Scale::resolve(&plot.x_axis, bounds.x, margin)?;
    let y_scale = Scale::resolve(&plot.y_axis, bounds.y, margin)?;
    Ok((x_scale, y_scale))
}

fn compute_preferred_area_width(x_scale: &Scale, cell_size: Option<Size>) -> f64 {
    let mut width = MIN_GROWABLE_AREA_WIDTH.max(XAxis::compute_min_width(x_scale));
    if let Some(cell_size) = cell_size {
        width = width.max(cell_size.width * x_scale.range.get_length());
    }
    width
}

/// Returns a row for each series that has a sample size within `scale`.
fn lay_out_sample_sizes(
    all_series: &[Series],
    scale: &Scale,
    axis_span: Extent,
    mut bounds: Extent,
) -> Vec<SampleSizeRow> {
    bounds.low += SAMPLE_SIZE_HEADING_WIDTH;
    let mut rows = Vec::new();
    for (series_index, series) in all_series.iter().enumerate() {
        let mut sizes = Vec::new();
        for layer in &series.layers {
            if let LayerData::SampleSizes(layer_sizes) = layer {
                sizes.extend_from_slice(layer_sizes);
            }
        }
        let labels = SpanLabels::from_sample_sizes(&sizes, scale, axis_span, bounds);
        if labels.get_height() > 0.0 {
            rows.push(SampleSizeRow {
                series_index,
                labels,
            });
        }
    }
    rows
}

/// Returns the height of a band with the gap that separates it from the next, or 0 if it is empty.
fn add_gap_if_nonzero(height: f64) -> f64 {
    if height > 0.0 {
        height + SECTION_GAP
    } else {
        0.0
    }
}
