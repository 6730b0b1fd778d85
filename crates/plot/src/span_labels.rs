//! Bands of labels that each apply to a span of the x axis: phases and sample sizes.

use crate::canvas::{Canvas, GREY, Paint, Position, TextAnchor, TextOrientation};
use crate::plot::Phase;
use crate::scale::{Extent, Scale};
use crate::text::Font;

const FONT: Font = Font::ANNOTATION;
/// The minimum distance between two labels in a row, in pixels.
const LABEL_GAP: f64 = 5.0;
/// The height that a row adds to its text, for the rule.
const RULE_HEIGHT: f64 = 4.0;
/// A phase's label is not wrapped to less than this width, however short the phase is.
const MIN_WRAP_WIDTH: f64 = 130.0;

/// Labels that are packed into as many rows as they need. Each is centred over a rule that marks
/// its span. Horizontal positions are relative to the panel.
pub(crate) struct SpanLabels {
    /// The horizontal range that text must stay within.
    bounds: Extent,
    rows: Vec<Row>,
}

struct Row {
    labels: Vec<SpanLabel>,
    /// The right edge of the last label or its rule.
    right_edge_x: f64,
    text_height: f64,
}

struct SpanLabel {
    text: String,
    wrap_width: f64,
    centre: f64,
    span: Extent,
}

impl SpanLabels {
    /// Lays out the label of each phase that is within `scale`, which is drawn over `axis_span`.
    pub(crate) fn from_phases(
        phases: &[Phase],
        scale: &Scale,
        axis_span: Extent,
        bounds: Extent,
    ) -> Self {
        let mut sorted: Vec<_> = phases
            .iter()
            .filter(|phase| scale.axis.can_represent(phase.start))
            .collect();
        sorted.sort_by(|a, b| a.start.total_cmp(&b.start));

        let projection = scale.project_onto(axis_span.low, axis_span.high);
        let mut band = Self {
            bounds,
            rows: Vec::new(),
        };
        for (index, phase) in sorted.iter().enumerate() {
            let end = match sorted.get(index + 1) {
                Some(next_phase) => next_phase.start,
                None => scale.range.high,
            };
            let is_visible = scale.range.contains(phase.start)
                || (phase.start < scale.range.low && end > scale.range.low);
            if !is_visible {
                continue;
            }
            let mut span = Extent {
                low: projection.to_pixel(phase.start).max(axis_span.low),
                high: projection.to_pixel(end).min(axis_span.high),
            };
            // The rules of consecutive phases are inset, so that they read as separate.
            let inset = (LABEL_GAP / 2.0 + 0.01).min(span.get_length() / 4.0);
            span.low += inset;
            span.high -= inset;
            band.add_label(&phase.label, span);
        }
        band
    }

    /// Lays out one label for each run of equal `sizes` that is within `scale`.
    pub(crate) fn from_sample_sizes(
        sizes: &[(f64, usize)],
        scale: &Scale,
        axis_span: Extent,
        bounds: Extent,
    ) -> Self {
        let mut sorted = sizes.to_vec();
        sorted.retain(|&(x, _)| scale.axis.can_represent(x) && scale.range.contains(x));
        sorted.sort_by(|a, b| a.0.total_cmp(&b.0));

        let projection = scale.project_onto(axis_span.low, axis_span.high);
        let mut band = Self {
            bounds,
            rows: Vec::new(),
        };
        for run in sorted.chunk_by(|a, b| a.1 == b.1) {
            let (first_x, sample_size) = run[0];
            let (last_x, _) = run[run.len() - 1];
            let span = Extent {
                low: projection.to_pixel(first_x),
                high: projection.to_pixel(last_x),
            };
            band.add_label(&sample_size.to_string(), span);
        }
        band
    }

    /// Adds a label to the first row that has space. Labels must be added from left to right.
    fn add_label(&mut self, text: &str, span: Extent) {
        let wrap_width = span
            .get_length()
            .max(MIN_WRAP_WIDTH)
            .max(FONT.measure_longest_word(text))
            .min(self.bounds.get_length());
        let block = FONT.wrap(text, wrap_width);
        if block.lines.is_empty() {
            return;
        }
        let half_width = block.width / 2.0;
        let centre = span
            .get_midpoint()
            .min(self.bounds.high - half_width)
            .max(self.bounds.low + half_width);
        let left = (centre - half_width - LABEL_GAP / 2.0).min(span.low);
        let right = (centre + half_width + LABEL_GAP / 2.0).max(span.high);

        let row = match self.rows.iter().position(|row| row.right_edge_x <= left) {
            Some(index) => &mut self.rows[index],
            None => self.rows.push_mut(Row {
                labels: Vec::new(),
                right_edge_x: right,
                text_height: 0.0,
            }),
        };
        row.right_edge_x = right;
        row.text_height = row.text_height.max(block.get_height());
        row.labels.push(SpanLabel {
            text: text.to_owned(),
            wrap_width,
            centre,
            span,
        });
    }

    pub(crate) fn get_height(&self) -> f64 {
        self.rows
            .iter()
            .map(|row| row.text_height + RULE_HEIGHT)
            .sum()
    }

    /// Draws the band below `top`, in the panel whose left edge is `panel_left`.
    pub(crate) fn draw(&self, canvas: &mut Canvas, (panel_left, top): Position) {
        let mut row_top = top;
        for row in &self.rows {
            let text_bottom = row_top + row.text_height;
            for label in &row.labels {
                let block = FONT.wrap(&label.text, label.wrap_width);
                let position = (
                    panel_left + label.centre,
                    text_bottom - block.get_height() / 2.0,
                );
                canvas.draw_text_block(
                    &block,
                    position,
                    TextAnchor::Middle,
                    TextOrientation::Horizontal,
                );
            }
            canvas.begin_group(Paint::from_stroke(GREY, 0.75));
            for label in &row.labels {
                if label.span.get_length() > 0.0 {
                    let y = text_bottom + 0.5;
                    canvas.draw_polyline(&[
                        (panel_left + label.span.low, y),
                        (panel_left + label.span.high, y),
                    ]);
                }
            }
            canvas.end_group();
            row_top = text_bottom + RULE_HEIGHT;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Axis;

    fn lay_out_sample_sizes(sizes: &[(f64, usize)]) -> Vec<Vec<String>> {
        let axis = Axis::new("x").with_limits(0.0, 100.0);
        let scale = Scale::resolve(&axis, Extent::EMPTY, 0.0).unwrap();
        let band = SpanLabels::from_sample_sizes(sizes, &scale, scale.range, scale.range);
        let mut rows = Vec::new();
        for row in band.rows {
            rows.push(row.labels.into_iter().map(|label| label.text).collect());
        }
        rows
    }

    #[test]
    fn a_run_of_equal_sizes_has_one_label() {
        let rows = lay_out_sample_sizes(&[(10.0, 8), (20.0, 8), (50.0, 7), (90.0, 8)]);
        assert_eq!(rows, [["8", "7", "8"]]);
    }

    #[test]
    fn a_label_that_would_overlap_starts_a_row() {
        assert_eq!(
            lay_out_sample_sizes(&[(50.0, 12), (52.0, 11)]),
            [["12"], ["11"]]
        );
    }
}
