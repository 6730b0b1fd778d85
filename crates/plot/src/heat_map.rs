//! Heat maps: their cells, the values printed in them, and the colour bar.

use crate::Axis;
use crate::axis::is_drawable;
use crate::canvas::{BLACK, Canvas, Paint, Rect, TextAnchor, TextOrientation, WHITE};
use crate::marks::PlotArea;
use crate::plot::Size;
use crate::scale::{Extent, Scale};
use crate::text::Font;
use crate::y_axis::{LabelSide, YAxis};
use anyhow::Result;

const COLOUR_BAR_GAP: f64 = 14.0;
const COLOUR_BAR_WIDTH: f64 = 12.0;
const COLOUR_BAR_STEP_COUNT: u32 = 32;
const CELL_PADDING: f64 = 4.0;

/// Equally spaced samples of the viridis colour map, which is perceptually uniform.
const VIRIDIS: [[f64; 3]; 9] = [
    [68.0, 1.0, 84.0],
    [71.0, 45.0, 123.0],
    [59.0, 82.0, 139.0],
    [44.0, 114.0, 142.0],
    [33.0, 145.0, 140.0],
    [40.0, 174.0, 128.0],
    [94.0, 201.0, 98.0],
    [173.0, 220.0, 48.0],
    [253.0, 231.0, 37.0],
];

/// A grid of cells, each one unit square and coloured by its value.
#[derive(Clone, Debug)]
pub struct HeatMap {
    /// The axis of the colour bar.
    pub colour_axis: Axis,
    /// The `(x, y, value)` of each cell, where x and y are its centre.
    pub cells: Vec<(f64, f64, f64)>,
    /// The number of decimal places with which each value is printed in its cell, if it is printed.
    pub decimals: Option<usize>,
}

pub(crate) struct HeatMapLayout<'a> {
    cells: Vec<HeatMapCell>,
    value_scale: Scale<'a>,
    pub colour_axis: YAxis<'a>,
}

struct HeatMapCell {
    x: f64,
    y: f64,
    value: f64,
    text: Option<String>,
}

impl<'a> HeatMapLayout<'a> {
    /// Lays out `heat_map` with a colour bar at least `height` pixels high. Fails if the colour
    /// bar's axis has invalid limits.
    pub(crate) fn lay_out(heat_map: &'a HeatMap, height: f64) -> Result<Self> {
        let mut cells = Vec::new();
        let mut values = Extent::EMPTY;
        for &(x, y, value) in &heat_map.cells {
            if is_drawable(x) && is_drawable(y) && heat_map.colour_axis.can_represent(value) {
                values.include(value);
                let text = heat_map
                    .decimals
                    .map(|decimals| format!("{value:.decimals$}"));
                cells.push(HeatMapCell { x, y, value, text });
            }
        }
        let value_scale = Scale::resolve(&heat_map.colour_axis, values, 0.0)?;
        let colour_axis = YAxis::lay_out(value_scale, height, f64::INFINITY);
        Ok(Self {
            cells,
            value_scale,
            colour_axis,
        })
    }

    /// Returns the width of the colour bar and its axis.
    pub(crate) fn get_colour_bar_total_width(&self) -> f64 {
        COLOUR_BAR_GAP + COLOUR_BAR_WIDTH + self.colour_axis.get_width()
    }

    /// Returns the size of cell that holds every value horizontally, or `None` if none is printed.
    pub(crate) fn measure_min_cell_size(&self) -> Option<Size> {
        let texts = self.cells.iter().filter_map(|cell| cell.text.as_deref());
        let text_width = texts
            .map(|text| Font::LABEL.measure_width(text))
            .reduce(f64::max)?;
        Some(Size {
            width: text_width + CELL_PADDING,
            height: Font::LABEL.get_line_height(),
        })
    }

    pub(crate) fn draw_cells(&self, canvas: &mut Canvas, area: &PlotArea) {
        let to_fraction = self.value_scale.project_onto(0.0, 1.0);
        begin_tile_group(canvas);
        for cell in &self.cells {
            if let Some(first) = area.project((cell.x - 0.5, cell.y - 0.5))
                && let Some(second) = area.project((cell.x + 0.5, cell.y + 0.5))
            {
                draw_tile(
                    canvas,
                    Rect::from_corners(first, second),
                    to_fraction.to_pixel(cell.value),
                );
            }
        }
        canvas.end_group();
    }

    /// Prints the value of each cell that is wholly inside `area`.
    pub(crate) fn draw_values(
        &self,
        canvas: &mut Canvas,
        area: &PlotArea,
        orientation: TextOrientation,
    ) {
        let to_fraction = self.value_scale.project_onto(0.0, 1.0);
        for cell in &self.cells {
            if let Some(text) = &cell.text
                && area.contains((cell.x - 0.5, cell.y - 0.5))
                && area.contains((cell.x + 0.5, cell.y + 0.5))
                && let Some(centre) = area.project((cell.x, cell.y))
            {
                let is_dark = to_fraction.to_pixel(cell.value) < 0.5;
                canvas.begin_group(Paint::from_fill(if is_dark { WHITE } else { BLACK }));
                canvas.draw_text(text, Font::LABEL, centre, TextAnchor::Middle, orientation);
                canvas.end_group();
            }
        }
    }

    /// Draws the colour bar to the right of the plot area `rect`.
    pub(crate) fn draw_colour_bar(&self, canvas: &mut Canvas, rect: Rect) {
        let left = rect.x.high + COLOUR_BAR_GAP;
        let right = left + COLOUR_BAR_WIDTH;
        let step_count = f64::from(COLOUR_BAR_STEP_COUNT);
        let step_height = rect.y.get_length() / step_count;
        begin_tile_group(canvas);
        for step in (0..COLOUR_BAR_STEP_COUNT).map(f64::from) {
            let bottom = rect.y.high - step * step_height;
            let tile = Rect::from_corners((left, bottom), (right, bottom - step_height));
            draw_tile(canvas, tile, (step + 0.5) / step_count);
        }
        canvas.end_group();
        self.colour_axis
            .draw(canvas, right, rect.y, LabelSide::Right);
    }
}

/// Opens a group without anti-aliasing, which would show as seams between tiles.
fn begin_tile_group(canvas: &mut Canvas) {
    canvas.write_markup("<g shape-rendering=\"crispEdges\">");
}

fn draw_tile(canvas: &mut Canvas, rect: Rect, fraction: f64) {
    canvas.begin_group(Paint::from_fill(&interpolate_colour(fraction)));
    canvas.draw_rect(rect);
    canvas.end_group();
}

/// Returns the colour at `fraction` of the colour map, which is clamped to between 0 and 1.
fn interpolate_colour(fraction: f64) -> String {
    let position = fraction.clamp(0.0, 1.0) * (VIRIDIS.len() - 1) as f64;
    let index = (position as usize).min(VIRIDIS.len() - 2);
    let weight = position - index as f64;
    let mut rgb = 0;
    for (from, to) in VIRIDIS[index].into_iter().zip(VIRIDIS[index + 1]) {
        rgb = (rgb << 8) | (from + weight * (to - from)).round() as u32;
    }
    format!("#{rgb:06X}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_colour_map_is_clamped_to_its_ends() {
        assert_eq!(interpolate_colour(-1.0), "#440154");
        assert_eq!(interpolate_colour(0.5), "#21918C");
        assert_eq!(interpolate_colour(2.0), "#FDE725");
    }
}
