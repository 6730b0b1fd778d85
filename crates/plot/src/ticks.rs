//! The choice of tick values and labels for an axis.

use crate::axis::AxisKind;
use crate::scale::{Extent, Scale};
use crate::text::Font;

const MAX_TICK_COUNT: usize = 8;
/// The minimum distance between two numeric labels, in pixels.
const LABEL_GAP: f64 = 8.0;

#[derive(Clone, Debug)]
pub(crate) struct Tick {
    pub value: f64,
    pub label: String,
}

#[derive(Clone, Copy)]
pub(crate) enum Direction {
    Horizontal,
    Vertical,
}

/// Returns the position and name of each category within the range of `scale`, or `None` if the
/// axis is numeric.
pub(crate) fn list_categories<'a>(scale: &Scale<'a>) -> Option<Vec<(f64, &'a str)>> {
    let AxisKind::Categorical(names) = &scale.axis.kind else {
        return None;
    };
    let mut categories = Vec::new();
    for (index, name) in names.iter().enumerate() {
        if scale.range.contains(index as f64) {
            categories.push((index as f64, name.as_str()));
        }
    }
    Some(categories)
}

/// Returns the densest round ticks whose labels do not overlap on an axis of `length` pixels.
pub(crate) fn choose_ticks(scale: &Scale, length: f64, direction: Direction) -> Vec<Tick> {
    for max_count in (2..=MAX_TICK_COUNT).rev() {
        let ticks = generate_ticks(scale, max_count);
        if !ticks.is_empty() && labels_fit_without_overlap(&ticks, scale, length, direction) {
            return ticks;
        }
    }
    let mut ticks = generate_ticks(scale, MAX_TICK_COUNT);
    ticks.truncate(1);
    ticks
}

/// Returns the width of the widest label of `ticks`.
pub(crate) fn measure_widest_label(ticks: &[Tick]) -> f64 {
    ticks
        .iter()
        .map(|tick| Font::LABEL.measure_width(&tick.label))
        .fold(0.0, f64::max)
}

fn labels_fit_without_overlap(
    ticks: &[Tick],
    scale: &Scale,
    length: f64,
    direction: Direction,
) -> bool {
    let label_length = match direction {
        Direction::Horizontal => measure_widest_label(ticks),
        Direction::Vertical => Font::LABEL.get_line_height(),
    };
    let projection = scale.project_onto(0.0, length);
    for [first, second] in ticks.array_windows() {
        let distance = projection.to_pixel(second.value) - projection.to_pixel(first.value);
        if distance < label_length + LABEL_GAP {
            return false;
        }
    }
    true
}

fn generate_ticks(scale: &Scale, max_count: usize) -> Vec<Tick> {
    let range = scale.range;
    match scale.axis.kind {
        AxisKind::Logarithmic if range.high / range.low >= 100.0 => {
            generate_decade_ticks(range, max_count)
        }
        AxisKind::Integer if range.low.ceil() <= range.high => {
            generate_linear_ticks(range, max_count, 0)
        }
        _ => generate_linear_ticks(range, max_count, i32::MIN),
    }
}

/// Returns the multiples of the smallest step that has at most `max_count` of them in `range`.
/// A step is 1, 2 or 5 times a power of ten whose exponent is at least `min_exponent`.
fn generate_linear_ticks(range: Extent, max_count: usize, min_exponent: i32) -> Vec<Tick> {
    let min_step = range.get_length() / max_count as f64;
    let mut exponent = (min_step.log10().floor() as i32).max(min_exponent);
    loop {
        for mantissa in [1, 2, 5] {
            let step = mantissa as f64 * 10f64.powi(exponent);
            let first = (range.low / step - 1e-9).ceil() as i64;
            let last = (range.high / step + 1e-9).floor() as i64;
            if last - first < max_count as i64 {
                return (first..=last)
                    .map(|index| create_tick(index * mantissa, exponent))
                    .collect();
            }
        }
        exponent += 1;
    }
}

fn generate_decade_ticks(range: Extent, max_count: usize) -> Vec<Tick> {
    let first = (range.low.log10() - 1e-9).ceil() as i32;
    let last = (range.high.log10() + 1e-9).floor() as i32;
    let stride = ((last - first + 1) as usize).div_ceil(max_count);
    (first..=last)
        .step_by(stride)
        .map(|exponent| create_tick(1, exponent))
        .collect()
}

/// Returns the tick at `significand` times ten to the power of `exponent`.
fn create_tick(significand: i64, exponent: i32) -> Tick {
    let value = significand as f64 * 10f64.powi(exponent);
    let magnitude = value.abs();
    let mut label = if significand == 0 {
        "0".to_owned()
    } else if (0..7).contains(&exponent) {
        (magnitude as u64).to_string()
    } else if (-6..0).contains(&exponent) {
        format!("{magnitude:.*}", exponent.unsigned_abs() as usize)
    } else {
        format!("{}e{exponent}", significand.unsigned_abs())
    };
    if significand < 0 {
        label.insert(0, '−');
    }
    Tick { value, label }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Axis;

    fn format_ticks(axis: Axis, low: f64, high: f64, length: f64) -> String {
        let scale = Scale::resolve(&axis, Extent { low, high }, 0.0).unwrap();
        let ticks = choose_ticks(&scale, length, Direction::Horizontal);
        let labels: Vec<_> = ticks.into_iter().map(|tick| tick.label).collect();
        labels.join(" ")
    }

    #[test]
    fn ticks_are_round_numbers() {
        assert_eq!(
            format_ticks(Axis::new(""), -0.2, 0.6, 400.0),
            "−0.2 0 0.2 0.4 0.6"
        );
        assert_eq!(
            format_ticks(Axis::new_integer(""), 0.5, 3.5, 400.0),
            "1 2 3"
        );
        assert_eq!(
            format_ticks(Axis::new_logarithmic(""), 0.03, 300.0, 400.0),
            "0.1 1 10 100"
        );
        assert_eq!(
            format_ticks(Axis::new(""), 0.0, 1e12, 150.0),
            "0 5e11 10e11"
        );
    }

    #[test]
    fn a_short_axis_has_fewer_ticks() {
        assert_eq!(
            format_ticks(Axis::new(""), 0.0, 10_000.0, 100.0),
            "0 5000 10000"
        );
    }
}
