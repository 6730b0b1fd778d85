//! The grouping of layers into series, and the legend that names them.

use crate::canvas::{Canvas, Position, Rect, TextAnchor, TextOrientation};
use crate::layer::{Layer, LayerData};
use crate::marks::{self, MarkerSize};
use crate::style::SeriesStyle;
use crate::text::{Font, TextBlock};

/// The width of a series' key, which is long enough to show every dash pattern.
pub(crate) const KEY_WIDTH: f64 = 26.0;
const LABEL_INDENT: f64 = KEY_WIDTH + 5.0;
const COLUMN_GAP: f64 = 14.0;

/// The layers that share a label.
pub(crate) struct Series<'a> {
    pub label: &'a str,
    pub style: SeriesStyle,
    pub layers: Vec<&'a LayerData>,
}

/// Groups `layers` by label, in order of first appearance. Guides belong to no series.
pub(crate) fn group_into_series(layers: &[Layer]) -> Vec<Series<'_>> {
    let mut all_series: Vec<Series> = Vec::new();
    for layer in layers {
        if matches!(layer.data, LayerData::Guide(_)) {
            continue;
        }
        match all_series
            .iter_mut()
            .find(|series| series.label == layer.label)
        {
            Some(series) => series.layers.push(&layer.data),
            None => all_series.push(Series {
                label: &layer.label,
                style: SeriesStyle::from_index(all_series.len()),
                layers: vec![&layer.data],
            }),
        }
    }
    all_series
}

impl Series<'_> {
    /// Draws a sample of each kind of layer in the series, centred on `centre`.
    pub(crate) fn draw_legend_key(&self, canvas: &mut Canvas, centre: Position) {
        let (x, y) = centre;
        let swatch = Rect::from_corners((x - 9.0, y - 5.0), (x + 9.0, y + 5.0));
        let mut drawn_kinds = Vec::new();
        for &layer in &self.layers {
            let kind = std::mem::discriminant(layer);
            if drawn_kinds.contains(&kind) {
                continue;
            }
            drawn_kinds.push(kind);
            match layer {
                LayerData::Line(_) | LayerData::Steps(_) => {
                    canvas.begin_group(marks::get_line_paint(self.style));
                    canvas.draw_polyline(&[(x - KEY_WIDTH / 2.0, y), (x + KEY_WIDTH / 2.0, y)]);
                    canvas.end_group();
                }
                LayerData::ErrorBars(_) => {
                    canvas.begin_group(marks::get_error_bar_paint(self.style));
                    canvas.draw_capped_line(x, y - 5.0, y + 5.0, marks::ERROR_BAR_CAP_WIDTH);
                    canvas.end_group();
                }
                LayerData::Band(_) => {
                    canvas.begin_group(marks::get_band_paint(self.style));
                    canvas.draw_rect(swatch);
                    canvas.end_group();
                }
                LayerData::Histogram(_) => {
                    canvas.begin_group(marks::get_histogram_paint(self.style));
                    canvas.draw_rect(swatch);
                    canvas.end_group();
                }
                LayerData::Bars { .. } => marks::draw_bars(canvas, &[swatch], self.style),
                LayerData::Points(_) => {
                    marks::draw_markers(canvas, &[centre], self.style, MarkerSize::Normal);
                }
                LayerData::SubjectPoints(_) => {
                    marks::draw_markers(canvas, &[centre], self.style, MarkerSize::Subject);
                }
                LayerData::Guide(_) | LayerData::SampleSizes(_) => {}
            }
        }
    }
}

/// A legend that is laid out in one row if that fits, and otherwise in a grid.
pub(crate) struct Legend<'a> {
    entries: Vec<Entry<'a>>,
    pub width: f64,
    pub height: f64,
}

struct Entry<'a> {
    series_index: usize,
    label: TextBlock<'a>,
    /// The entry's top left corner, relative to the legend's.
    offset: Position,
}

impl<'a> Legend<'a> {
    pub(crate) fn lay_out(all_series: &[Series<'a>], max_width: f64) -> Self {
        let mut entries = Vec::new();
        let mut single_row_width = 0.0;
        let mut column_width: f64 = 0.0;
        for (series_index, series) in all_series.iter().enumerate() {
            let label = Font::LABEL.wrap(series.label, max_width - LABEL_INDENT);
            if label.lines.is_empty() {
                continue;
            }
            let entry_width = LABEL_INDENT + label.width + COLUMN_GAP;
            entries.push(Entry {
                series_index,
                label,
                offset: (single_row_width, 0.0),
            });
            single_row_width += entry_width;
            column_width = column_width.max(entry_width);
        }
        if single_row_width - COLUMN_GAP > max_width {
            let column_count = ((max_width + COLUMN_GAP) / column_width) as usize;
            arrange_in_grid(&mut entries, column_count.max(1), column_width);
        }

        let mut width: f64 = 0.0;
        let mut height: f64 = 0.0;
        for entry in &entries {
            width = width.max(entry.offset.0 + LABEL_INDENT + entry.label.width);
            height = height.max(entry.offset.1 + entry.label.get_height());
        }
        Self {
            entries,
            width,
            height,
        }
    }

    /// Draws the legend of `all_series`, which it was laid out for, from its top left corner.
    pub(crate) fn draw(&self, canvas: &mut Canvas, all_series: &[Series], (left, top): Position) {
        for entry in &self.entries {
            let x = left + entry.offset.0;
            let y = top + entry.offset.1 + entry.label.get_height() / 2.0;
            all_series[entry.series_index].draw_legend_key(canvas, (x + KEY_WIDTH / 2.0, y));
            canvas.draw_text_block(
                &entry.label,
                (x + LABEL_INDENT, y),
                TextAnchor::Start,
                TextOrientation::Horizontal,
            );
        }
    }
}

fn arrange_in_grid(entries: &mut [Entry], column_count: usize, column_width: f64) {
    let mut row_top = 0.0;
    for row in entries.chunks_mut(column_count) {
        let mut row_height: f64 = 0.0;
        for (column_index, entry) in row.iter_mut().enumerate() {
            entry.offset = (column_index as f64 * column_width, row_top);
            row_height = row_height.max(entry.label.get_height());
        }
        row_top += row_height + 1.0;
    }
}
