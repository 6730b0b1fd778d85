//! The SVG document: a grid of panels, its physical size and its embedded data.

use crate::canvas::{Canvas, Paint, Rect, WHITE};
use crate::panel::{Panel, WidthPolicy};
use crate::plot::Size;
use crate::scale::Extent;
use crate::text::{FONT_FAMILY, Font};
use crate::{Plot, table};
use anyhow::{Context, Result, ensure};

const PIXELS_PER_MM: f64 = 96.0 / 25.4;
const PIXELS_PER_POINT: f64 = 96.0 / 72.0;
/// The least scale at which the smallest font is 7 pt, with an allowance for rounding.
const MIN_ZOOM: f64 = 7.02 * PIXELS_PER_POINT / Font::ANNOTATION.size;
const MIN_WIDTH_MM: f64 = 40.0;
const MAX_WIDTH_MM: f64 = 5000.0;
/// A figure of fixed width has fewer columns if its panels would be narrower than this.
const MIN_PANEL_WIDTH: f64 = 200.0;
/// A panel of fixed width is at least this high, unless it was requested to be lower.
const MIN_PANEL_HEIGHT: f64 = 250.0;

/// Returns one SVG document with `plots` in a grid of `column_count` columns, filled row by row.
///
/// The first plot sets the minimum size of each panel, and the width in millimetres of the whole
/// document, which may reduce the number of columns. If any plot has a [`crate::DataTable`], the
/// saved CSV holds only the tables.
///
/// Fails if `plots` is empty, if an axis has invalid limits, or if the width is too small.
pub fn render_panels(plots: &[Plot], column_count: usize) -> Result<String> {
    let first_plot = plots.first().context("there is nothing to plot")?;
    let grid = Grid::new(first_plot, column_count.clamp(1, plots.len()))?;
    let mut panels = Vec::with_capacity(plots.len());
    let mut panel_width = grid.panel_size.width;
    for plot in plots {
        let panel = Panel::lay_out(plot, grid.panel_size, grid.width_policy)?;
        panel_width = panel_width.max(panel.width);
        panels.push(panel);
    }

    let mut rows = Vec::new();
    let mut height = 0.0;
    for row_panels in panels.chunks(grid.column_count) {
        let row = Row::lay_out(row_panels, height, grid.panel_size.height);
        height = row.bottom;
        rows.push(row);
    }
    let size = Size {
        width: panel_width * grid.column_count as f64,
        height,
    };

    let mut canvas = Canvas::new();
    write_root_tag_and_background(&mut canvas, plots, size);
    for row in rows {
        for (column_index, panel) in row.panels.iter().enumerate() {
            panel.draw(
                &mut canvas,
                (column_index as f64 * panel_width, row.top),
                row.plot_area_y_span,
            );
        }
    }
    if let Some(csv) = table::format_csv(plots)? {
        canvas.write_markup("<metadata>");
        canvas.write_escaped(&csv);
        canvas.write_markup("</metadata>");
    }
    canvas.write_markup("</svg>");
    Ok(canvas.into_markup())
}

struct Grid {
    column_count: usize,
    panel_size: Size,
    width_policy: WidthPolicy,
}

impl Grid {
    fn new(first_plot: &Plot, column_count: usize) -> Result<Self> {
        let requested = first_plot.min_size;
        let Some(width_mm) = first_plot.width_mm else {
            return Ok(Self {
                column_count,
                panel_size: requested,
                width_policy: WidthPolicy::Grow,
            });
        };
        ensure!(
            (MIN_WIDTH_MM..=MAX_WIDTH_MM).contains(&width_mm),
            "a figure cannot be {width_mm} mm wide; give a width from {MIN_WIDTH_MM} to {MAX_WIDTH_MM} mm"
        );
        // The figure is scaled down as far as its text allows, and then laid out more narrowly.
        let physical_width = width_mm * PIXELS_PER_MM;
        let zoom = (physical_width / (requested.width * column_count as f64)).clamp(MIN_ZOOM, 1.0);
        let total_width = physical_width / zoom;
        let column_count = ((total_width / MIN_PANEL_WIDTH) as usize).clamp(1, column_count);
        let width = total_width / column_count as f64;
        let proportional_height = requested.height * width / requested.width;
        let height = proportional_height.max(requested.height.min(MIN_PANEL_HEIGHT));
        Ok(Self {
            column_count,
            panel_size: Size { width, height },
            width_policy: WidthPolicy::Fixed,
        })
    }
}

/// A row of panels, whose plot areas are aligned.
struct Row<'a> {
    panels: &'a [Panel<'a>],
    top: f64,
    plot_area_y_span: Extent,
    bottom: f64,
}

impl<'a> Row<'a> {
    fn lay_out(panels: &'a [Panel<'a>], top: f64, min_height: f64) -> Self {
        let mut header_height: f64 = 0.0;
        let mut area_height: f64 = 0.0;
        let mut footer_height: f64 = 0.0;
        for panel in panels {
            header_height = header_height.max(panel.get_header_height());
            area_height = area_height.max(panel.min_area_height);
            footer_height = footer_height.max(panel.get_footer_height());
        }
        let bottom = top
            + min_height
                .max(header_height + area_height + footer_height)
                .ceil();
        let area_span = Extent {
            low: top + header_height,
            high: bottom - footer_height,
        };
        Self {
            panels,
            top,
            plot_area_y_span: area_span,
            bottom,
        }
    }
}

/// Writes the opening `<svg>` tag and the background.
fn write_root_tag_and_background(canvas: &mut Canvas, plots: &[Plot], size: Size) {
    let Size { width, height } = size;
    let dimensions = match plots[0].width_mm {
        Some(width_mm) => {
            let height_mm = width_mm * height / width;
            format!("<svg width=\"{width_mm}mm\" height=\"{height_mm:.3}mm\"")
        }
        None => format!("<svg width=\"{width}\" height=\"{height}\""),
    };
    canvas.write_markup(&dimensions);
    canvas.write_prefixed_length(" viewBox=\"0 0 ", width);
    canvas.write_prefixed_length(" ", height);
    canvas.write_markup("\" xmlns=\"http://www.w3.org/2000/svg\" font-family=\"");
    canvas.write_markup(FONT_FAMILY);
    canvas.write_prefixed_length("\" font-size=\"", Font::LABEL.size);
    // Geometric precision turns off hinting, which would change the widths of glyphs.
    canvas.write_markup("\" text-anchor=\"middle\" text-rendering=\"geometricPrecision\"");
    canvas.write_markup(" stroke-linejoin=\"round\" role=\"img\" aria-label=\"");
    for (index, plot) in plots.iter().enumerate() {
        if index > 0 {
            canvas.write_markup("; ");
        }
        let name = if plot.title.is_empty() {
            &plot.y_axis.title
        } else {
            &plot.title
        };
        canvas.write_escaped(name);
    }
    canvas.write_markup("\">");

    canvas.begin_group(Paint::from_fill(WHITE));
    canvas.draw_rect(Rect::from_corners((0.0, 0.0), (width, height)));
    canvas.end_group();
}
