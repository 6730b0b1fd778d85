//! Tests the measures and figures on the report's pages.

use crate::lab::TestLab;
use itertools::Itertools;
use std::fs;

const STUDY: &str = "name = 'One'
subjects = ['A', 'B', 'C']
set.session_length = '2 min'
phases.first = { protocol = 'concurrent_vi', sessions = 5 }
phases.second = { protocol = 'concurrent_vi', sessions = 2, set = { vi_a = '90 s', vi_b = '10 s' } }
phases.test = { protocol = 'concurrent_test', delay_days = 8 }
analyses.models.fit = 'averaging'
analyses.tests.fit = 'preference'
";

/// Returns a lab in which [`STUDY`] has been simulated with `extra_options`.
fn simulate_study(extra_options: &str) -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("studies/one.toml", STUDY);
    lab.run_ok(&format!(
        "simulate one --data data --date 2026-03-01 --no-fits {extra_options}"
    ));
    lab
}

fn read_page(lab: &TestLab, name: &str) -> String {
    fs::read_to_string(lab.resolve_path(format!("data/reports/{name}.html"))).unwrap()
}

/// Returns the x values of the figure data that follow `series_prefix`. Each y must be a number.
fn parse_series_x_values(page: &str, series_prefix: &str) -> Vec<f64> {
    let mut x_values = Vec::new();
    for line in page.lines() {
        if let Some((_, values)) = line.split_once(series_prefix) {
            let cells = values.split(',').collect_vec();
            assert!(cells[1].parse::<f64>().is_ok(), "{line}");
            x_values.push(cells[0].parse().unwrap());
        }
    }
    x_values
}

#[test]
fn group_means_keep_a_subject_that_missed_a_day_and_model_curves_span_the_delay() {
    let lab = simulate_study("--fault B:3:missed");

    let result = lab.run_json("analyse one");

    let fits = &result["analyses"][0]["result"]["series"][0]["fits"];
    assert_eq!(fits.as_array().unwrap().len(), 6);
    let study_page = read_page(&lab, "study-One");
    assert_eq!(
        parse_series_x_values(&study_page, "Mean ± SE, n = 3&quot;,points,"),
        [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 15.0]
    );
    // The group figure's table has the columns group, phase, session, day and n.
    for row in ["all,first,3,3,3,", "all,second,2,7,3,", "all,test,1,15,3,"] {
        assert!(study_page.contains(row), "{row}");
    }
    let curve_days = parse_series_x_values(&read_page(&lab, "subject-A"), ",twr,line,");
    for delay_day in 8..15 {
        assert!(curve_days.contains(&f64::from(delay_day)), "{curve_days:?}");
    }
    assert!(study_page.contains("Preference for A"));
}

#[test]
fn a_second_study_does_not_change_the_first_studys_page() {
    let lab = simulate_study("");
    lab.run_ok("report data");
    let original_page = read_page(&lab, "study-One");

    lab.write_file("two.toml", &STUDY.replace("One", "Two"));
    lab.run_ok("simulate two.toml --data later --date 2026-05-01 --no-fits");
    lab.run_ok("import later --data data --same-animal A --same-animal B --same-animal C");
    lab.run_ok("report data");

    assert!(read_page(&lab, "study-Two").contains("Preference by day"));
    assert_eq!(read_page(&lab, "study-One"), original_page);
}

#[test]
fn a_sick_subject_is_flagged_for_responding_first_and_the_flag_is_shown_the_next_day() {
    let lab = simulate_study("--fault A:5:sick --set session_length=10min --animal A.vigour=0.5");

    // Low responding must rank above the suspicion of a failed sensor.
    let review = lab.run_json("review data --date 2026-03-05");
    assert_eq!(review["attention"][0]["concern"], "responding");
    let next_review = lab.run_json("review data --date 2026-03-06");
    assert_eq!(next_review["day_before"]["attention"], review["attention"]);

    lab.run_ok("report data");
    let detail = review["attention"][0]["detail"].as_str().unwrap();
    for name in ["day-2026-03-06", "subject-A", "session-A-2026-03-05_090000"] {
        assert!(read_page(&lab, name).contains(detail), "{name}");
    }
    assert!(read_page(&lab, "index").contains(">5!<"));
    assert!(read_page(&lab, "day-2026-03-06").contains("day-2026-03-07.html"));
}

/// Replaces the lab's data with a new simulation, and returns three pages of its report.
fn regenerate_data_and_pages(lab: &TestLab, animal_options: &str) -> [Vec<u8>; 3] {
    fs::remove_dir_all(lab.resolve_path("data")).ok();
    lab.run_ok(&format!(
        "simulate one.toml --data data --date 2026-03-01 --no-fits {animal_options}"
    ));
    lab.run_ok("report data --out pages");
    ["subject-A", "day-2026-03-02", "session-A-2026-03-02_090000"]
        .map(|name| fs::read(lab.resolve_path(format!("pages/{name}.html"))).unwrap())
}

#[test]
fn pages_are_regenerated_when_the_data_are_replaced() {
    let lab = TestLab::new(0, "");
    lab.write_file("one.toml", STUDY);

    let old_pages = regenerate_data_and_pages(&lab, "");
    let new_pages = regenerate_data_and_pages(&lab, "--animal vigour=3");

    for (old_page, new_page) in old_pages.iter().zip(&new_pages) {
        assert_ne!(old_page, new_page);
    }
}

#[test]
fn an_excluded_preference_is_missing_from_trends_and_figures() {
    let lab = simulate_study("");

    lab.run_ok("exclude A --measure preference --data data --reason stuck");

    let trend = lab.run_json("review data")["subjects"][0]["trend"]["values"].take();
    assert_eq!(trend.as_array().unwrap().len(), 8);
    assert!(trend[6].is_number());
    assert!(trend[7].is_null());

    lab.run_ok("analyse one");
    let study_page = read_page(&lab, "study-One");
    assert!(study_page.contains("\nB,A,steps,"));
    assert!(!study_page.contains("\nA,A,steps,"));
}
