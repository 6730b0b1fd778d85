//! The colour, marker, dash pattern and hatching that identify a series.

/// Okabe and Ito's colour-blind-safe palette, with a dark wine for its yellow, which is too faint
/// on white.
const COLOURS: [&str; 8] = [
    "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000", "#882255",
];

/// Alternating dash and gap lengths in pixels. The first pattern is a solid line.
const DASH_PATTERNS: [&[f64]; 8] = [
    &[],
    &[6.0, 3.0],
    &[1.5, 2.5],
    &[7.0, 2.5, 1.5, 2.5],
    &[13.0, 3.0],
    &[3.0, 6.0],
    &[7.0, 2.0, 1.5, 2.0, 1.5, 2.0],
    &[1.5, 2.0, 1.5, 7.0],
];

const SQUARE: &[(f64, f64)] = &[(-0.9, -0.9), (0.9, -0.9), (0.9, 0.9), (-0.9, 0.9)];
const TRIANGLE: &[(f64, f64)] = &[(0.0, -1.3), (1.2, 0.8), (-1.2, 0.8)];
const DIAMOND: &[(f64, f64)] = &[(0.0, -1.3), (1.2, 0.0), (0.0, 1.3), (-1.2, 0.0)];
const INVERTED_TRIANGLE: &[(f64, f64)] = &[(0.0, 1.3), (1.2, -0.8), (-1.2, -0.8)];

const MARKERS: [Marker; 8] = [
    Marker::Filled(MarkerShape::Circle),
    Marker::Filled(MarkerShape::Polygon(SQUARE)),
    Marker::Filled(MarkerShape::Polygon(TRIANGLE)),
    Marker::Filled(MarkerShape::Polygon(DIAMOND)),
    Marker::Filled(MarkerShape::Polygon(INVERTED_TRIANGLE)),
    Marker::Open(MarkerShape::Circle),
    Marker::Open(MarkerShape::Polygon(SQUARE)),
    Marker::Open(MarkerShape::Polygon(TRIANGLE)),
];

const HATCHES: [Option<Hatch>; 8] = [
    None,
    Some(Hatch {
        angle: 45,
        spacing: 4,
    }),
    Some(Hatch {
        angle: 0,
        spacing: 4,
    }),
    Some(Hatch {
        angle: 135,
        spacing: 4,
    }),
    Some(Hatch {
        angle: 90,
        spacing: 4,
    }),
    Some(Hatch {
        angle: 45,
        spacing: 8,
    }),
    Some(Hatch {
        angle: 0,
        spacing: 8,
    }),
    Some(Hatch {
        angle: 135,
        spacing: 8,
    }),
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Marker {
    Filled(MarkerShape),
    Open(MarkerShape),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum MarkerShape {
    Circle,
    /// The vertices, as offsets from the centre in units of the radius.
    Polygon(&'static [(f64, f64)]),
}

/// Parallel lines that fill a bar.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Hatch {
    /// The rotation from horizontal, in degrees.
    pub angle: u8,
    /// The distance between lines, in pixels.
    pub spacing: u8,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct SeriesStyle {
    pub colour: &'static str,
    pub marker: Marker,
    pub dashes: &'static [f64],
    pub hatch: Option<Hatch>,
}

impl SeriesStyle {
    /// Returns the style of the series at `index`.
    ///
    /// The first 64 styles differ whether they are drawn as lines, points or bars. The first 512
    /// differ when lines and points are drawn together.
    pub(crate) fn from_index(index: usize) -> Self {
        let cycle = index / COLOURS.len();
        Self {
            colour: COLOURS[index % COLOURS.len()],
            marker: MARKERS[(index + cycle + cycle / DASH_PATTERNS.len()) % MARKERS.len()],
            dashes: DASH_PATTERNS[cycle % DASH_PATTERNS.len()],
            hatch: HATCHES[cycle % HATCHES.len()],
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn series_of_one_colour_differ_in_every_other_attribute() {
        for first_index in 0..64 {
            for second_index in 0..first_index {
                let first = SeriesStyle::from_index(first_index);
                let second = SeriesStyle::from_index(second_index);
                if first.colour == second.colour {
                    assert_ne!(first.marker, second.marker);
                    assert_ne!(first.dashes, second.dashes);
                    assert_ne!(first.hatch, second.hatch);
                }
            }
        }
    }

    #[test]
    fn the_first_512_styles_are_distinct() {
        let styles: Vec<_> = (0..512).map(SeriesStyle::from_index).collect();
        for (index, style) in styles.iter().enumerate() {
            assert!(!styles[..index].contains(style));
        }
    }
}
