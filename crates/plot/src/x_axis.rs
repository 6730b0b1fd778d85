//! The layout and drawing of the horizontal axis: its ticks, their labels and its title.

use crate::canvas::{BLACK, Canvas, Paint, Position, TextAnchor, TextOrientation};
use crate::scale::{Extent, Scale};
use crate::text::{Font, TextBlock};
use crate::ticks::{self, Direction, Tick};
use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

pub(crate) const TICK_LENGTH: f64 = 4.0;
const FONT: Font = Font::LABEL;
/// The distance from the axis to its labels, which clears the lowest label of the y axis.
const LABEL_OFFSET: f64 = 8.0;
const LABEL_GAP: f64 = 6.0;
const TITLE_GAP: f64 = 4.0;
/// Category labels that need more lines than this are rotated.
const MAX_HORIZONTAL_LINE_COUNT: usize = 3;
/// Rotated labels longer than this are wrapped, if the categories are wide enough.
const ROTATED_LABEL_WRAP_WIDTH: f64 = 130.0;

/// A laid-out x axis. Horizontal positions are relative to the panel.
pub(crate) struct XAxis<'a> {
    scale: Scale<'a>,
    /// The horizontal range of the plot area.
    pub span: Extent,
    labels: Labels<'a>,
    title: TextBlock<'a>,
}

enum Labels<'a> {
    Numeric(Vec<Tick>),
    Categorical(CategoryLabels<'a>),
}

impl<'a> XAxis<'a> {
    /// Returns the width of plot area that gives each category of `scale` room for a label.
    pub(crate) fn compute_min_width(scale: &Scale) -> f64 {
        match ticks::list_categories(scale) {
            Some(_) => scale.range.get_length() * FONT.get_line_height() + 0.01,
            None => 0.0,
        }
    }

    /// Lays out the axis over `span`, with all text within `bounds`. The axis is shortened if the
    /// label at either end needs that.
    pub(crate) fn lay_out(scale: Scale<'a>, mut span: Extent, bounds: Extent) -> Self {
        let labels = match ticks::list_categories(&scale) {
            Some(categories) => {
                Labels::Categorical(CategoryLabels::lay_out(&categories, &scale, span, bounds))
            }
            None => Labels::Numeric(choose_ticks_and_shrink_span(&scale, &mut span, bounds)),
        };
        let centre = span.get_midpoint();
        let title_width = 2.0 * (centre - bounds.low).min(bounds.high - centre);
        let title = Font::AXIS_TITLE.wrap(&scale.axis.title, title_width);
        Self {
            scale,
            span,
            labels,
            title,
        }
    }

    /// Returns the height of everything that is drawn below the plot area.
    pub(crate) fn get_height(&self) -> f64 {
        let labels_height = match &self.labels {
            Labels::Numeric(_) => FONT.get_line_height(),
            Labels::Categorical(labels) => labels.get_height(),
        };
        LABEL_OFFSET + labels_height + TITLE_GAP + self.title.get_height()
    }

    /// Draws the axis at height `y`, in the panel whose left edge is `panel_left`.
    pub(crate) fn draw(&self, canvas: &mut Canvas, (panel_left, y): Position) {
        let left = panel_left + self.span.low;
        let right = panel_left + self.span.high;
        let projection = self.scale.project_onto(left, right);
        let mut tick_positions = Vec::new();
        match &self.labels {
            Labels::Numeric(ticks) => {
                for tick in ticks {
                    let x = projection.to_pixel(tick.value);
                    let position = (x, y + LABEL_OFFSET + FONT.get_line_height() / 2.0);
                    canvas.draw_text(
                        &tick.label,
                        FONT,
                        position,
                        TextAnchor::Middle,
                        TextOrientation::Horizontal,
                    );
                    tick_positions.push(x);
                }
            }
            Labels::Categorical(labels) => {
                labels.draw(canvas, (panel_left, y + LABEL_OFFSET));
                tick_positions.extend(labels.labels.iter().map(|label| panel_left + label.x));
            }
        }

        canvas.begin_group(Paint::from_stroke(BLACK, 1.0));
        canvas.draw_polyline(&[(left, y), (right, y)]);
        for x in tick_positions {
            canvas.draw_polyline(&[(x, y), (x, y + TICK_LENGTH)]);
        }
        canvas.end_group();

        let title_y = y + self.get_height() - self.title.get_height() / 2.0;
        canvas.draw_text_block(
            &self.title,
            (left.midpoint(right), title_y),
            TextAnchor::Middle,
            TextOrientation::Horizontal,
        );
    }
}

/// Chooses ticks for `span`, and shortens `span` until their labels are within `bounds`.
fn choose_ticks_and_shrink_span(scale: &Scale, span: &mut Extent, bounds: Extent) -> Vec<Tick> {
    loop {
        let ticks = ticks::choose_ticks(scale, span.get_length(), Direction::Horizontal);
        let overhang = ticks::measure_widest_label(&ticks) / 2.0;
        let fitted = Extent {
            low: span.low.max(bounds.low + overhang),
            high: span.high.min(bounds.high - overhang),
        };
        if fitted == *span {
            return ticks;
        }
        *span = fitted;
    }
}

struct CategoryLabel<'a> {
    x: f64,
    text: TextBlock<'a>,
}

/// The labels of a categorical axis, in the first orientation in which all of them fit.
struct CategoryLabels<'a> {
    labels: Vec<CategoryLabel<'a>>,
    orientation: TextOrientation,
    /// The number of tiers that vertical labels alternate between. It exceeds 1 only if the
    /// figure's width is fixed and a category is narrower than a line of text.
    stagger_level_count: usize,
}

impl<'a> CategoryLabels<'a> {
    fn lay_out(categories: &[(f64, &'a str)], scale: &Scale, span: Extent, bounds: Extent) -> Self {
        let category_width = span.get_length() / scale.range.get_length();
        let line_height = FONT.get_line_height();

        let wrap_width = category_width - LABEL_GAP;
        let has_long_word = categories
            .iter()
            .any(|(_, name)| FONT.measure_longest_word(name) > wrap_width);
        if !has_long_word {
            let horizontal = Self::wrap(
                categories,
                scale,
                span,
                wrap_width,
                TextOrientation::Horizontal,
            );
            if horizontal.get_max_line_count() <= MAX_HORIZONTAL_LINE_COUNT
                && horizontal.is_within(bounds)
            {
                return horizontal;
            }
        }

        let mut rotated = Self::wrap(
            categories,
            scale,
            span,
            ROTATED_LABEL_WRAP_WIDTH,
            TextOrientation::Diagonal,
        );
        let has_split_word = categories
            .iter()
            .any(|(_, name)| FONT.measure_longest_word(name) > ROTATED_LABEL_WRAP_WIDTH);
        if has_split_word || rotated.get_max_text_height() > category_width {
            rotated = Self::wrap(
                categories,
                scale,
                span,
                f64::INFINITY,
                TextOrientation::Diagonal,
            );
        }
        if rotated.get_max_text_height() * SQRT_2 <= category_width && rotated.is_within(bounds) {
            return rotated;
        }

        rotated.orientation = TextOrientation::Vertical;
        if !rotated.is_within(bounds) {
            rotated = Self::wrap(
                categories,
                scale,
                span,
                f64::INFINITY,
                TextOrientation::Vertical,
            );
        }
        rotated.stagger_level_count = (line_height / category_width).ceil() as usize;
        rotated
    }

    fn wrap(
        categories: &[(f64, &'a str)],
        scale: &Scale,
        span: Extent,
        wrap_width: f64,
        orientation: TextOrientation,
    ) -> Self {
        let projection = scale.project_onto(span.low, span.high);
        let mut labels = Vec::new();
        for &(value, name) in categories {
            labels.push(CategoryLabel {
                x: projection.to_pixel(value),
                text: FONT.wrap(name, wrap_width),
            });
        }
        Self {
            labels,
            orientation,
            stagger_level_count: 1,
        }
    }

    /// Returns the number of lines in the label that has most.
    fn get_max_line_count(&self) -> usize {
        self.labels
            .iter()
            .map(|label| label.text.lines.len())
            .max()
            .unwrap_or(0)
    }

    /// Returns the greatest size of a label across its reading direction.
    fn get_max_text_height(&self) -> f64 {
        self.get_max_line_count() as f64 * FONT.get_line_height()
    }

    /// Returns the greatest size of a label along its reading direction.
    fn get_max_text_width(&self) -> f64 {
        self.labels
            .iter()
            .map(|label| label.text.width)
            .fold(0.0, f64::max)
    }

    fn is_within(&self, bounds: Extent) -> bool {
        for CategoryLabel { x, text } in &self.labels {
            let half_thickness = text.get_height() / 2.0;
            let (left_overhang, right_overhang) = match self.orientation {
                TextOrientation::Horizontal => (text.width / 2.0, text.width / 2.0),
                TextOrientation::Diagonal => (
                    (text.width + half_thickness) * FRAC_1_SQRT_2,
                    half_thickness * FRAC_1_SQRT_2,
                ),
                TextOrientation::Vertical => (half_thickness, half_thickness),
            };
            if x - left_overhang < bounds.low || x + right_overhang > bounds.high {
                return false;
            }
        }
        true
    }

    fn get_height(&self) -> f64 {
        match self.orientation {
            TextOrientation::Horizontal => self.get_max_text_height(),
            TextOrientation::Diagonal => {
                (self.get_max_text_width() + self.get_max_text_height()) * FRAC_1_SQRT_2
            }
            TextOrientation::Vertical => {
                self.stagger_level_count as f64 * (self.get_max_text_width() + LABEL_GAP)
                    - LABEL_GAP
            }
        }
    }

    fn draw(&self, canvas: &mut Canvas, (panel_left, top): Position) {
        let tier_height = self.get_max_text_width() + LABEL_GAP;
        let diagonal_offset = self.get_max_text_height() / 2.0 * FRAC_1_SQRT_2;
        for (index, label) in self.labels.iter().enumerate() {
            let (anchor, offset) = match self.orientation {
                TextOrientation::Horizontal => (TextAnchor::Middle, label.text.get_height() / 2.0),
                TextOrientation::Diagonal => (TextAnchor::End, diagonal_offset),
                TextOrientation::Vertical => (
                    TextAnchor::End,
                    (index % self.stagger_level_count) as f64 * tier_height,
                ),
            };
            canvas.draw_text_block(
                &label.text,
                (panel_left + label.x, top + offset),
                anchor,
                self.orientation,
            );
        }
    }
}
