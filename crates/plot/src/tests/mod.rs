//! Tests of whole figures.

mod random_figures;
mod text_boxes;

use crate::{Axis, HeatMap, Plot, Point, render_panels};
use text_boxes::{find_text_faults, parse_text_boxes};

fn create_plot_with_every_layer(text: &str, values: &[f64]) -> Plot {
    let points: Vec<Point> = (0..).map(f64::from).zip(values.iter().copied()).collect();
    let intervals: Vec<_> = points.iter().map(|&(x, y)| (x, y - 1.0, y + 1.0)).collect();
    Plot::new(
        text,
        Axis::new_categorical(text, [text.to_owned()]),
        Axis::new(text),
    )
    .with_bars(text, 0.5, points.clone())
    .with_line(text, points.clone())
    .with_steps("steps", points.clone())
    .with_points(text, points.clone())
    .with_subject_points(text, points.clone())
    .with_error_bars(text, intervals.clone())
    .with_band(text, intervals.clone())
    .with_histogram(text, intervals)
    .with_reference_line(points)
    .with_phase_line(0.0, text)
}

#[test]
fn text_is_escaped() {
    let svg = create_plot_with_every_layer("<script>&\"\u{1b}", &[1.0, 2.0])
        .render_svg()
        .unwrap();
    assert!(!svg.contains("<script") && !svg.contains('\u{1b}'));
    // The title, both axis titles, the category, the legend entry and the phase.
    let boxes = parse_text_boxes(&svg);
    let matches = boxes
        .iter()
        .filter(|text_box| text_box.text.trim() == "<script>&\"");
    assert_eq!(matches.count(), 6);
}

#[test]
fn empty_constant_and_non_finite_data_is_drawn() {
    for values in [
        &[][..],
        &[0.0],
        &[3.0, 3.0],
        &[1.0, f64::NAN, f64::INFINITY, -1e300, 1e-300],
    ] {
        let heat_map = HeatMap {
            colour_axis: Axis::new("z"),
            cells: values.iter().map(|&value| (1.0, 1.0, value)).collect(),
            decimals: Some(1),
        };
        let plots = [
            create_plot_with_every_layer("a", values).with_min_size(400, 300),
            Plot::new("map", Axis::new_integer("x"), Axis::new_integer("y"))
                .with_heat_map(heat_map),
        ];
        let svg = render_panels(&plots, 2).unwrap();
        assert!(svg.starts_with(r#"<svg width="800" height=""#));
        assert!(!svg.contains("NaN") && !svg.contains("inf"), "{svg}");
    }
}

#[test]
fn a_figure_with_little_text_has_the_requested_size() {
    let plot =
        Plot::new("a", Axis::new("x"), Axis::new("y")).with_line("b", [(0.0, 0.0), (1.0, 1.0)]);
    assert!(
        plot.with_min_size(400, 300)
            .render_svg()
            .unwrap()
            .starts_with(r#"<svg width="400" height="300""#)
    );
}

#[test]
fn data_outside_the_limits_is_clipped_but_saved() {
    let points = [(0.0, 0.5), (1.0, 7.0)];
    let plot = Plot::new("", Axis::new("x"), Axis::new("y").with_limits(0.0, 1.0));
    let svg = plot
        .with_line("", points)
        .with_points("", points)
        .render_svg()
        .unwrap();
    assert_eq!(svg.matches("<circle").count(), 1);
    assert!(svg.contains("clip-path=") && svg.contains(",points,1,7\n"));
}

#[test]
fn a_non_finite_item_splits_a_band() {
    let items = [0.0, 1.0, f64::NAN, 3.0, 4.0].map(|x| (x, 1.0, 2.0));
    let svg = Plot::new("", Axis::new("x"), Axis::new("y"))
        .with_band("", items)
        .render_svg()
        .unwrap();
    let (_, band) = svg.split_once("fill-opacity").unwrap();
    assert_eq!(band.matches("<polyline").count(), 2);
}

#[test]
fn an_unusable_width_is_an_error() {
    for width_mm in [-1.0, 10.0, f64::NAN, f64::INFINITY] {
        let plot = Plot::new("", Axis::new("x"), Axis::new("y")).with_width_mm(width_mm);
        assert!(
            plot.render_svg()
                .unwrap_err()
                .to_string()
                .contains("give a width from 40")
        );
    }
}

#[test]
fn the_checker_finds_planted_faults() {
    let svg = r#"<svg viewBox="0 0 100 100" font-size="10" text-anchor="start">
        <text x="10" y="50">first</text>
        <text x="20" y="70" transform="rotate(-90 20 70)">second</text>
        <text x="90" y="20">third</text></svg>"#;
    assert_eq!(
        find_text_faults(svg),
        [r#""second" overlaps "first""#, r#""third" is clipped"#]
    );
}
