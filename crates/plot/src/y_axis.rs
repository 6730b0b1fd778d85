//! The layout and drawing of a vertical axis: its ticks, their labels and its title.

use crate::canvas::{BLACK, Canvas, Paint, TextAnchor, TextOrientation};
use crate::scale::{Extent, Scale};
use crate::text::{Font, TextBlock};
use crate::ticks::{self, Direction, Tick};
use crate::x_axis::TICK_LENGTH;

const FONT: Font = Font::LABEL;
const LABEL_OFFSET: f64 = TICK_LENGTH + 3.0;
const TITLE_GAP: f64 = 6.0;
/// The axis is made longer if its title needs more lines than this.
const MAX_TITLE_LINE_COUNT: usize = 2;

/// The side of the axis line on which the labels are.
#[derive(Clone, Copy)]
pub(crate) enum LabelSide {
    Left,
    Right,
}

/// A laid-out vertical axis.
pub(crate) struct YAxis<'a> {
    scale: Scale<'a>,
    /// The height that the text needs. The axis may be drawn at any greater height.
    pub min_height: f64,
    ticks: Vec<Tick>,
    /// The width at which tick labels wrap.
    wrap_width: f64,
    labels_width: f64,
    title: TextBlock<'a>,
}

impl<'a> YAxis<'a> {
    /// Lays out an axis at least `height` pixels high, whose category labels wrap at
    /// `max_label_width`.
    pub(crate) fn lay_out(scale: Scale<'a>, height: f64, max_label_width: f64) -> Self {
        let title_text = &scale.axis.title;
        let mut min_height = height.max(Font::AXIS_TITLE.measure_longest_word(title_text));
        let mut title = Font::AXIS_TITLE.wrap(title_text, min_height);
        while title.lines.len() > MAX_TITLE_LINE_COUNT {
            min_height *= 1.1;
            title = Font::AXIS_TITLE.wrap(title_text, min_height);
        }

        let Some(categories) = ticks::list_categories(&scale) else {
            let ticks = ticks::choose_ticks(&scale, min_height, Direction::Vertical);
            let labels_width = ticks::measure_widest_label(&ticks);
            return Self {
                scale,
                min_height,
                ticks,
                wrap_width: f64::INFINITY,
                labels_width,
                title,
            };
        };

        let mut ticks = Vec::new();
        let mut labels_width: f64 = 0.0;
        for (value, name) in categories {
            let label = FONT.wrap(name, max_label_width);
            labels_width = labels_width.max(label.width);
            min_height = min_height.max((label.get_height() + 2.0) * scale.range.get_length());
            ticks.push(Tick {
                value,
                label: name.to_owned(),
            });
        }
        Self {
            scale,
            min_height,
            ticks,
            wrap_width: max_label_width,
            labels_width,
            title,
        }
    }

    /// Returns the distance from the axis line to the far edge of the title.
    pub(crate) fn get_width(&self) -> f64 {
        LABEL_OFFSET + self.labels_width + TITLE_GAP + self.title.get_height()
    }

    /// Draws the axis line at `x` over the vertical range `span`, with its text on `side`.
    pub(crate) fn draw(&self, canvas: &mut Canvas, x: f64, span: Extent, side: LabelSide) {
        let (outward, anchor) = match side {
            LabelSide::Left => (-1.0, TextAnchor::End),
            LabelSide::Right => (1.0, TextAnchor::Start),
        };
        let projection = self.scale.project_onto(span.high, span.low);

        canvas.begin_group(Paint::from_stroke(BLACK, 1.0));
        canvas.draw_polyline(&[(x, span.low), (x, span.high)]);
        for tick in &self.ticks {
            let y = projection.to_pixel(tick.value);
            canvas.draw_polyline(&[(x, y), (x + outward * TICK_LENGTH, y)]);
        }
        canvas.end_group();

        for tick in &self.ticks {
            let label = FONT.wrap(&tick.label, self.wrap_width);
            let y = projection.to_pixel(tick.value);
            canvas.draw_text_block(
                &label,
                (x + outward * LABEL_OFFSET, y),
                anchor,
                TextOrientation::Horizontal,
            );
        }

        let title_x = x + outward * (self.get_width() - self.title.get_height() / 2.0);
        canvas.draw_text_block(
            &self.title,
            (title_x, span.get_midpoint()),
            TextAnchor::Middle,
            TextOrientation::Vertical,
        );
    }
}
