//! No text in a figure overlaps other text, is clipped or is dropped.

#[path = "../../../crates/plot/src/tests/text_boxes.rs"]
mod text_boxes;

use crate::lab::TestLab;
use operant_plot::{Axis, Plot};
use std::fs;
use text_boxes::{find_text_faults, parse_text_boxes, parse_view_box};

const STUDY: &str = "
name = 'Figures'
seed = 1
subjects = ['A', 'B', 'C', 'D']
set.session_length = '120 s'
[groups]
vehicle_given_before_each_session = {}
antagonist_given_before_each_session = {}
[phases.acquisition_of_lever_pressing]
protocol = 'concurrent_vi'
sessions = 2
[phases.reversal_of_the_richer_lever]
protocol = 'concurrent_vi'
sessions = 1
[phases.reinstatement]
protocol = 'concurrent_vi'
sessions = 5
";

/// Returns the SVG of each `<figure>` in `page`.
fn extract_figures(page: &str) -> Vec<&str> {
    let mut figures = Vec::new();
    for element in page.split("<figure").skip(1) {
        let start = element.find("<svg").unwrap();
        let end = element.find("</svg>").unwrap();
        figures.push(&element[start..end]);
    }
    figures
}

/// Asserts that `plot` shows every one of `labels` legibly, at its own width and at journal widths.
fn assert_legible(plot: &Plot, labels: &[String]) {
    for width_mm in [None, Some(55.0), Some(85.0), Some(180.0)] {
        let svg = match width_mm {
            Some(width_mm) => plot.clone().with_width_mm(width_mm).render_svg().unwrap(),
            None => plot.render_svg().unwrap(),
        };
        let faults = find_text_faults(&svg);
        assert!(faults.is_empty(), "width {width_mm:?}: {faults:?}");

        // The lines of a wrapped label are consecutive elements.
        let mut drawn_text = String::new();
        for text_box in parse_text_boxes(&svg) {
            drawn_text += &text_box.text;
            drawn_text += " ";
            if let Some(width_mm) = width_mm {
                let size_mm = text_box.font_size * width_mm / parse_view_box(&svg).0;
                assert!(
                    size_mm * 72.0 / 25.4 >= 7.0,
                    "{} is under 7 pt",
                    text_box.text
                );
            }
        }
        for label in labels {
            assert!(
                drawn_text.contains(&format!("{label} ")),
                "width {width_mm:?}: {label} is missing"
            );
        }
    }
}

#[test]
fn every_figure_of_a_simulated_study_is_legible() {
    let lab = TestLab::new(0, "");
    lab.write_file("study.toml", STUDY);
    lab.run_ok("simulate study.toml --data data --date 2026-03-01 --days 4 --no-fits");
    lab.run_ok("report data --out pages");

    let mut figure_count = 0;
    for entry in fs::read_dir(lab.resolve_path("pages")).unwrap() {
        let path = entry.unwrap().path();
        if path.extension() != Some("html".as_ref()) {
            continue;
        }
        for svg in extract_figures(&fs::read_to_string(&path).unwrap()) {
            let faults = find_text_faults(svg);
            assert!(faults.is_empty(), "{}: {faults:?}", path.display());
            figure_count += 1;
        }
    }
    // Each of the 16 sessions has at least one figure.
    assert!(figure_count >= 16, "{figure_count}");
}

#[test]
fn twenty_long_phase_names_are_clear_of_each_other_and_of_the_legend() {
    let mut plot = Plot::new(
        "Presses by day",
        Axis::new_integer("Day"),
        Axis::new("Presses"),
    )
    .with_line("vehicle", [(1.0, 0.0), (20.0, 5.0)])
    .with_line("antagonist", [(1.0, 5.0), (20.0, 0.0)]);
    let mut labels = vec!["vehicle".to_owned(), "antagonist".to_owned()];
    for day in 1..=20 {
        let label = format!("cue-induced reinstatement after extinction {day}");
        plot = plot.with_phase_line(f64::from(day) - 0.5, &label);
        labels.push(label);
    }
    assert_legible(&plot, &labels);
}

#[test]
fn each_of_twelve_doses_has_its_label() {
    let doses: Vec<_> = (1..=12)
        .map(|step| format!("amphetamine {step}.25 mg/kg"))
        .collect();
    let tops = (0..12).map(|index| (f64::from(index), 10.0));
    let plot = Plot::new(
        "Rate by dose",
        Axis::new_categorical("Dose", doses.clone()),
        Axis::new("Rate"),
    )
    .with_bars("", 0.7, tops);
    assert_legible(&plot, &doses);
}

#[test]
fn each_of_thirty_series_has_its_legend_entry_and_sample_sizes() {
    let mut plot = Plot::new(
        "Presses by day",
        Axis::new_integer("Day"),
        Axis::new("Presses"),
    );
    let mut labels = Vec::new();
    for index in 0..30 {
        let label = format!("cohort {index}, female");
        let sample_sizes = [(1.0, 12), (2.0, 11), (3.0, 10), (60.0, 10)];
        plot = plot
            .with_line(&label, [(1.0, 0.0), (60.0, f64::from(index))])
            .with_sample_sizes(&label, sample_sizes);
        labels.push(label);
    }
    assert_legible(&plot, &labels);
}
