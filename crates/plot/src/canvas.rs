//! A writer of SVG elements.
//!
//! Callers give coordinates in pixels. They are written as integers in eighths of a pixel, which
//! are shorter and faster to format than decimals. Shapes take their paint from the enclosing group.

use crate::scale::Extent;
use crate::style::{Hatch, MarkerShape};
use crate::text::{Font, TextBlock};
use std::f64::consts::FRAC_1_SQRT_2;

pub(crate) const SVG_UNITS_PER_PIXEL: f64 = 8.0;
pub(crate) const BLACK: &str = "#000";
pub(crate) const WHITE: &str = "#fff";
pub(crate) const GREY: &str = "#666";

/// A position in pixels, from the top left of the document.
pub(crate) type Position = (f64, f64);

/// A rectangle in pixels. `y.low` is its top edge.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Rect {
    pub x: Extent,
    pub y: Extent,
}

impl Rect {
    pub(crate) fn from_corners(first: Position, second: Position) -> Self {
        Self {
            x: Extent {
                low: first.0.min(second.0),
                high: first.0.max(second.0),
            },
            y: Extent {
                low: first.1.min(second.1),
                high: first.1.max(second.1),
            },
        }
    }
}

/// The part of each line of text that is at its position, along the reading direction.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum TextAnchor {
    Start,
    Middle,
    End,
}

/// The reading direction of text.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum TextOrientation {
    Horizontal,
    /// Rising to the right at 45 degrees.
    Diagonal,
    /// Reading upwards.
    Vertical,
}

/// The paint of a group of shapes.
#[derive(Clone, Copy)]
pub(crate) struct Paint<'a> {
    pub fill: &'a str,
    pub fill_opacity: Option<&'a str>,
    pub stroke: Option<&'a str>,
    pub stroke_width: f64,
    pub dashes: &'a [f64],
}

impl<'a> Paint<'a> {
    pub(crate) const fn from_fill(colour: &'a str) -> Self {
        Self {
            fill: colour,
            fill_opacity: None,
            stroke: None,
            stroke_width: 0.0,
            dashes: &[],
        }
    }

    pub(crate) const fn from_stroke(colour: &'a str, stroke_width: f64) -> Self {
        Self {
            stroke: Some(colour),
            stroke_width,
            ..Self::from_fill("none")
        }
    }
}

pub(crate) struct Canvas {
    markup: String,
    defined_hatches: Vec<Hatch>,
}

impl Canvas {
    pub(crate) fn new() -> Self {
        Self {
            markup: String::with_capacity(1 << 14),
            defined_hatches: Vec::new(),
        }
    }

    pub(crate) fn into_markup(self) -> String {
        self.markup
    }

    /// Appends `markup` without escaping it.
    pub(crate) fn write_markup(&mut self, markup: &str) {
        self.markup.push_str(markup);
    }

    /// Appends `text`, escaped for an element's content or a quoted attribute. Line feeds are kept,
    /// and other control characters, which XML cannot hold, become spaces.
    pub(crate) fn write_escaped(&mut self, text: &str) {
        let mut start = 0;
        for (index, character) in text.char_indices() {
            let replacement = match character {
                '&' => "&amp;",
                '<' => "&lt;",
                '>' => "&gt;",
                '"' => "&quot;",
                '\n' => continue,
                '\0'..='\u{1f}' | '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => " ",
                _ => continue,
            };
            self.markup.push_str(&text[start..index]);
            self.markup.push_str(replacement);
            start = index + character.len_utf8();
        }
        self.markup.push_str(&text[start..]);
    }

    /// Appends `prefix` and then `pixels` in document units.
    pub(crate) fn write_prefixed_length(&mut self, prefix: &str, pixels: f64) {
        self.markup.push_str(prefix);
        self.markup
            .push_str(itoa::Buffer::new().format(convert_to_units(pixels)));
    }

    /// Opens a group whose shapes have `paint`.
    pub(crate) fn begin_group(&mut self, paint: Paint) {
        self.markup.extend(["<g fill=\"", paint.fill]);
        if let Some(opacity) = paint.fill_opacity {
            self.markup.extend(["\" fill-opacity=\"", opacity]);
        }
        if let Some(colour) = paint.stroke {
            self.markup.extend(["\" stroke=\"", colour]);
            self.write_prefixed_length("\" stroke-width=\"", paint.stroke_width);
        }
        let mut prefix = "\" stroke-dasharray=\"";
        for &length in paint.dashes {
            self.write_prefixed_length(prefix, length);
            prefix = " ";
        }
        self.write_markup("\">");
    }

    /// Opens a group whose shapes are clipped to `rect`.
    pub(crate) fn begin_clip_group(&mut self, rect: Rect) {
        // Figures on one page share a namespace, so equal ids must mean equal rectangles.
        let [left, right, top, bottom] =
            [rect.x.low, rect.x.high, rect.y.low, rect.y.high].map(convert_to_units);
        let id = format!("clip-{left}-{right}-{top}-{bottom}");
        self.markup.extend(["<clipPath id=\"", &id, "\">"]);
        self.draw_rect(rect);
        self.markup
            .extend(["</clipPath><g clip-path=\"url(#", &id, ")\">"]);
    }

    /// Opens a group whose shapes are filled with `hatch`.
    pub(crate) fn begin_hatch_group(&mut self, hatch: Hatch) {
        let id = format!("hatch-{}-{}", hatch.angle, hatch.spacing);
        if !self.defined_hatches.contains(&hatch) {
            self.defined_hatches.push(hatch);
            let size = convert_to_units(f64::from(hatch.spacing));
            let angle = hatch.angle;
            self.write_markup(&format!(
                "<pattern id=\"{id}\" width=\"{size}\" height=\"{size}\" \
                 patternUnits=\"userSpaceOnUse\" patternTransform=\"rotate({angle})\">\
                 <rect width=\"{size}\" height=\"{SVG_UNITS_PER_PIXEL}\" fill=\"#333\"/></pattern>"
            ));
        }
        self.begin_group(Paint::from_fill(&format!("url(#{id})")));
    }

    pub(crate) fn end_group(&mut self) {
        self.write_markup("</g>\n");
    }

    pub(crate) fn draw_polyline(&mut self, positions: &[Position]) {
        if positions.len() < 2 {
            return;
        }
        self.write_markup("<polyline points=\"");
        let mut buffer = itoa::Buffer::new();
        for &(x, y) in positions {
            self.markup.push_str(buffer.format(convert_to_units(x)));
            self.markup.push(',');
            self.markup.push_str(buffer.format(convert_to_units(y)));
            self.markup.push(' ');
        }
        self.markup.pop();
        self.write_markup("\"/>");
    }

    pub(crate) fn draw_rect(&mut self, rect: Rect) {
        self.write_prefixed_length("<path d=\"M", rect.x.low);
        self.write_prefixed_length(" ", rect.y.low);
        self.write_prefixed_length("H", rect.x.high);
        self.write_prefixed_length("V", rect.y.high);
        self.write_prefixed_length("H", rect.x.low);
        self.write_markup("z\"/>");
    }

    /// Draws a vertical line from `start_y` to `end_y`, with a cap of `cap_width` at each end.
    pub(crate) fn draw_capped_line(&mut self, x: f64, start_y: f64, end_y: f64, cap_width: f64) {
        self.write_prefixed_length("<path d=\"M", x);
        self.write_prefixed_length(" ", start_y);
        self.write_prefixed_length("V", end_y);
        for y in [start_y, end_y] {
            self.write_prefixed_length("M", x - cap_width / 2.0);
            self.write_prefixed_length(" ", y);
            self.write_prefixed_length("h", cap_width);
        }
        self.write_markup("\"/>");
    }

    pub(crate) fn draw_marker(&mut self, outline: MarkerShape, (x, y): Position, radius: f64) {
        match outline {
            MarkerShape::Circle => {
                self.write_prefixed_length("<circle cx=\"", x);
                self.write_prefixed_length("\" cy=\"", y);
                self.write_prefixed_length("\" r=\"", radius);
                self.write_markup("\"/>");
            }
            MarkerShape::Polygon(vertices) => {
                let mut prefix = "<path d=\"M";
                for (x_offset, y_offset) in vertices {
                    self.write_prefixed_length(prefix, x + radius * x_offset);
                    self.write_prefixed_length(" ", y + radius * y_offset);
                    prefix = " ";
                }
                self.write_markup("z\"/>");
            }
        }
    }

    /// Draws `block` with `anchor` at `position` along the reading direction, and centred on
    /// `position` across it.
    pub(crate) fn draw_text_block(
        &mut self,
        block: &TextBlock,
        position: Position,
        anchor: TextAnchor,
        orientation: TextOrientation,
    ) {
        let line_height = block.font.get_line_height();
        let mut offset = (line_height - block.get_height()) / 2.0;
        for line in &block.lines {
            let line_position = offset_towards_next_line(position, offset, orientation);
            self.draw_text(line, block.font, line_position, anchor, orientation);
            offset += line_height;
        }
    }

    /// Draws one line of text, positioned as by [`Self::draw_text_block`].
    pub(crate) fn draw_text(
        &mut self,
        text: &str,
        font: Font,
        position: Position,
        anchor: TextAnchor,
        orientation: TextOrientation,
    ) {
        let baseline_offset = font.get_ascent() - font.get_line_height() / 2.0;
        let (x, y) = offset_towards_next_line(position, baseline_offset, orientation);
        self.write_prefixed_length("<text x=\"", x);
        self.write_prefixed_length("\" y=\"", y);
        // The root element sets the label font and the middle anchor.
        if font != Font::LABEL {
            self.write_prefixed_length("\" font-size=\"", font.size);
        }
        match anchor {
            TextAnchor::Start => self.write_markup("\" text-anchor=\"start"),
            TextAnchor::Middle => {}
            TextAnchor::End => self.write_markup("\" text-anchor=\"end"),
        }
        match orientation {
            TextOrientation::Horizontal => {}
            TextOrientation::Diagonal => self.write_rotation("-45", (x, y)),
            TextOrientation::Vertical => self.write_rotation("-90", (x, y)),
        }
        self.write_markup("\">");
        self.write_escaped(text);
        self.write_markup("</text>");
    }

    fn write_rotation(&mut self, degrees: &str, (x, y): Position) {
        self.markup.extend(["\" transform=\"rotate(", degrees]);
        self.write_prefixed_length(" ", x);
        self.write_prefixed_length(" ", y);
        self.write_markup(")");
    }
}

/// Returns `position` moved by `distance` towards the next line of text.
fn offset_towards_next_line(
    (x, y): Position,
    distance: f64,
    orientation: TextOrientation,
) -> Position {
    match orientation {
        TextOrientation::Horizontal => (x, y + distance),
        TextOrientation::Diagonal => (x + distance * FRAC_1_SQRT_2, y + distance * FRAC_1_SQRT_2),
        TextOrientation::Vertical => (x + distance, y),
    }
}

/// Rounds `pixels` to document units. Clipped data can be arbitrarily far away, so the result is
/// limited to what renderers accept.
fn convert_to_units(pixels: f64) -> i32 {
    const LIMIT: i32 = 1 << 24;
    ((pixels * SVG_UNITS_PER_PIXEL + 0.5) as i32).clamp(-LIMIT, LIMIT)
}
