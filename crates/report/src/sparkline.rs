//! The small plot of a subject's trend in a row of the day's page.

use itertools::Itertools;
use maud::{Html, html};
use operant_lab::review::{TREND_LENGTH, Trend, TrendMeasure};

const WIDTH_PX: f64 = 140.0;
const HEIGHT_PX: f64 = 32.0;
const MARGIN_PX: f64 = 3.0;
const COLOUR: &str = "#0072b2";

/// Renders `trend` as inline SVG, with its latest session at the right edge.
///
/// A missing value is a gap in the line. The result is empty if every value is missing.
pub(crate) fn render_sparkline(trend: &Trend) -> Html {
    let points = compute_points(trend);
    let Some(&(last_x, last_y)) = points.iter().flatten().next_back() else {
        return Html::default();
    };
    let reference_value = match trend.measure {
        TrendMeasure::Preference => 0.5,
        TrendMeasure::ResponsesPerMin | TrendMeasure::Named(_) => 0.0,
    };
    let reference_y = compute_y(reference_value, trend.compute_axis_maximum());
    let reference_path = format!("M{MARGIN_PX},{reference_y}H{}", WIDTH_PX - MARGIN_PX);
    let view_box = format!("0 0 {WIDTH_PX} {HEIGHT_PX}");
    html! {
        svg width=(WIDTH_PX) height=(HEIGHT_PX) viewBox=(view_box) fill="none" {
            path d=(reference_path) stroke="#ccc" {}
            @for segment in points.split(Option::is_none) {
                @if !segment.is_empty() {
                    polyline points=(format_points(segment)) stroke=(COLOUR) {}
                }
            }
            circle cx=(last_x) cy=(last_y) r="2" fill=(COLOUR) {}
        }
    }
}

/// Returns the pixel coordinates of each value of `trend`, or `None` for a missing value.
fn compute_points(trend: &Trend) -> Vec<Option<(f64, f64)>> {
    let ceiling = trend.compute_axis_maximum();
    let step_px = (WIDTH_PX - 2.0 * MARGIN_PX) / (TREND_LENGTH - 1) as f64;
    let mut points = Vec::new();
    for (index, &value) in trend.values.iter().enumerate() {
        if !value.is_finite() {
            points.push(None);
            continue;
        }
        let later_count = trend.values.len() - 1 - index;
        let x = WIDTH_PX - MARGIN_PX - later_count as f64 * step_px;
        points.push(Some((x.round(), compute_y(value, ceiling))));
    }
    points
}

/// Returns the pixel row of `value` on a scale from zero to `ceiling`.
fn compute_y(value: f64, ceiling: f64) -> f64 {
    let fraction = (value / ceiling).clamp(0.0, 1.0);
    (HEIGHT_PX - MARGIN_PX - fraction * (HEIGHT_PX - 2.0 * MARGIN_PX)).round()
}

fn format_points(points: &[Option<(f64, f64)>]) -> String {
    let points = points.iter().flatten();
    points.map(|(x, y)| format!("{x},{y}")).join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render_preferences(values: &[f64]) -> String {
        let trend = Trend {
            measure: TrendMeasure::Preference,
            values: values.to_vec(),
        };
        render_sparkline(&trend).into_string()
    }

    #[test]
    fn a_missing_value_is_a_gap_and_the_latest_is_at_the_right_edge() {
        let markup = render_preferences(&[0.0, 0.5, f64::NAN, 1.0]);
        assert!(markup.contains(r#"points="116,29 123,16""#), "{markup}");
        assert!(markup.contains(r#"points="137,3""#), "{markup}");
    }

    #[test]
    fn a_trend_without_a_value_is_not_drawn() {
        assert_eq!(render_preferences(&[f64::NAN]), "");
    }
}
