//! Tests the import of the layouts, artefacts and trial structures that MED-PC programs produce.

use super::subject_names::build_file_with_subjects;
use super::{
    IMPORT_COMMAND, PECK_ARRAY, TWO_KEY_PROFILE, build_annotated_file, create_import_lab,
    get_session_directory, import_session,
};
use crate::lab::{TestLab, read_event_rows};
use itertools::Itertools;
use serde_json::{Value, json};
use std::fs;

/// An import profile for arrays that contain plain times in seconds.
const PLAIN_TIMES_PROFILE: &str = r"array = ['D', 'E']
packing = 'times'
unit = '1 s'
[codes]
D = { response = 'lever' }
";

/// Tables that add trials, measures and figures to [`TWO_KEY_PROFILE`].
const TRIAL_PROFILE_TOML: &str = r#"
[trials]
begin = [10, 11]
[columns]
forced = { first = { 11 = 1 }, otherwise = 0 }
choice = { first = { 12 = 0, 13 = 1 } }
side = { first = { 12 = "left", 13 = "right" } }
reward = { count = [54, 64] }
latency_s = { time_to = [12, 13] }
[measures]
lefts = "side == left"
[figures.latency]
measure = "latency_s"
by = "side"
"#;

fn read_input_times(lab: &TestLab, session: &Value) -> Vec<f64> {
    let rows = read_event_rows(&get_session_directory(lab, session), "input");
    rows.into_iter().map(|(time, _, _)| time).collect()
}

#[test]
fn zeros_sentinels_and_floating_point_noise_create_no_events() {
    let plain_arrays =
        "D:\n0: -1 0 1.81400000000000002 0.000 7.0999999999999996 -987.98699999999997 9\nE:\n";
    let lab = create_import_lab(&build_annotated_file(plain_arrays), PLAIN_TIMES_PROFILE);
    assert_eq!(read_input_times(&lab, &import_session(&lab)), [1.814, 7.1]);

    let packed_array = "A:\n0: -1.000 150.12000000000000455 55120.119999999995\n";
    let lab = create_import_lab(&build_annotated_file(packed_array), TWO_KEY_PROFILE);
    assert_eq!(read_input_times(&lab, &import_session(&lab)), [1.5, 551.2]);
}

#[test]
fn the_stripped_layout_that_lists_all_26_lengths_is_read() {
    // Variable D has three values, and the other 25 variables have one each.
    let header = "3 9 21 3 9 21 P1 e 1 2 9 0 0 9 1 0 25 1 .3 ";
    let lengths = "1 1 1 3 ".to_owned() + &"1 ".repeat(22);
    let values = "0 0 0 -1 2.25 30 ".to_owned() + &"0 ".repeat(22);
    let medpc_text = format!("{header}{lengths}{values}").replace(' ', "\r\n");
    let lab = create_import_lab(&medpc_text, PLAIN_TIMES_PROFILE);

    assert_eq!(read_input_times(&lab, &import_session(&lab)), [2.25, 30.0]);
}

#[test]
fn a_single_impossible_time_is_dropped_and_reported() {
    for values in ["10 20 1 30 40", "10 500 20 30 40", "10 20 30 40 90000"] {
        let medpc_text = build_annotated_file(&format!("D:\n0: {values}\nE:\n"));
        let lab = create_import_lab(&medpc_text, PLAIN_TIMES_PROFILE);

        let output = lab.run_ok(IMPORT_COMMAND);

        assert!(output.contains("in.txt:15: left out one value"), "{values}");
        let session = import_session(&lab);
        assert_eq!(read_input_times(&lab, &session), [10.0, 20.0, 30.0, 40.0]);
        assert_eq!(session["summary"]["notes"].as_array().unwrap().len(), 1);
    }
}

#[test]
fn one_code_can_be_both_a_response_and_its_reinforcer() {
    let profile = PLAIN_TIMES_PROFILE.replace("'lever'", "'lever', reinforcer = 'feeder'");
    let lab = create_import_lab(&build_annotated_file("D:\n0: 1 2 3\nE:\n"), &profile);

    let summary = import_session(&lab)["summary"].take();

    assert_eq!(summary["responses"]["lever"], json!(3));
    assert_eq!(summary["pellets"], json!(3));
}

#[test]
fn the_draft_profile_detects_plain_times_and_reports_an_unknown_format() {
    let mut rng = fastrand::Rng::with_seed(1);
    for (event_count, resolution_ticks) in [(400, 1), (400, 10), (60, 5), (12, 1), (3000, 1)] {
        let mut rows = String::new();
        let mut ticks = 0;
        for index in 0..event_count {
            ticks += resolution_ticks * rng.u32(1..110_000 / event_count / resolution_ticks);
            rows += &format!("{index}: {}.{:02}0\n", ticks / 100, ticks % 100);
        }
        // Only array P contains times.
        let arrays = format!("K:\n0: 1 2 3 4 5 6 7\nP:\n{rows}Q:\n0: 9 4 7 1 8 3\n");
        let medpc_text = build_annotated_file(&arrays).replace("9:10:00", "9:20:00");

        let draft = create_import_lab(&medpc_text, "").run_ok("import in.txt");

        let expected_format = "array = [\"P\"]\npacking = \"times\"\nunit = \"1 s\"";
        assert!(draft.contains(expected_format), "{event_count}: {draft}");
    }

    let lab = create_import_lab(&build_annotated_file("Q:\n0: 9 4 7 1 8 3\n"), "");
    assert!(lab.run_ok("import in.txt").contains("cannot tell"));
}

#[test]
fn an_import_has_the_trials_measures_and_figures_of_its_profile() {
    let arrays = "A:\n0: 100.100 150.120 150.540 300.110 420.130 500.100 600.100 610.120 700.020\n";
    let lab = create_import_lab(&build_annotated_file(arrays), TWO_KEY_PROFILE);
    lab.run_ok(IMPORT_COMMAND);
    let replace_command = format!("{IMPORT_COMMAND} --replace");

    lab.write_file("p.toml", &format!("{TWO_KEY_PROFILE}{TRIAL_PROFILE_TOML}"));
    lab.assert_fails_with(IMPORT_COMMAND, "give --replace");
    let session = lab.run_json(&replace_command)["sessions"][0].take();

    let trials_path = get_session_directory(&lab, &session).join("trials.csv");
    let trials_csv = fs::read_to_string(trials_path).unwrap();
    // The profile's columns follow the four standard ones.
    let profile_cells = trials_csv
        .lines()
        .skip(1)
        .map(|line| line.splitn(5, ',').last().unwrap())
        .collect_vec();
    assert_eq!(
        profile_cells,
        [
            "0,0,left,1,0.5",
            "1,1,right,0,1.2",
            "0,,,0,",
            "0,0,left,0,0.1"
        ]
    );
    assert_eq!(
        lab.run_json("summarise data --measure lefts")[0]["mean"],
        2.0 / 3.0
    );
    let verified = lab.run_json("verify data");
    assert_eq!(verified["sessions"].as_array().unwrap().len(), 1);
    let replaced_sessions = fs::read_dir(lab.resolve_path("data/P1/.replaced")).unwrap();
    assert_eq!(replaced_sessions.count(), 1);
    assert_eq!(import_session(&lab)["outcome"], "already_there");

    // With `end`, a trial without a choice is not recorded.
    let tables_with_end = TRIAL_PROFILE_TOML.replace("[10, 11]", "[10, 11]\nend = [12, 13]");
    lab.write_file("p.toml", &format!("{TWO_KEY_PROFILE}{tables_with_end}"));
    assert_eq!(
        lab.run_json(&replace_command)["sessions"][0]["summary"]["trials"],
        3
    );
    assert_eq!(
        lab.run_json("summarise data --measure reward")[0]["mean"],
        1.0 / 3.0
    );

    let misspelt_tables = TRIAL_PROFILE_TOML.replace("side ==", "sied ==");
    lab.write_file("p.toml", &format!("{TWO_KEY_PROFILE}{misspelt_tables}"));
    lab.assert_fails_with("check p.toml", "side");
}

#[test]
fn an_error_at_the_end_of_a_long_file_imports_none_of_it_but_other_files_are_imported() {
    let mut long_array = "A:\n".to_owned();
    for index in 0..50_000 {
        long_array += &format!("{index}: {index}.120\n");
    }
    let corrupt_text =
        build_file_with_subjects(&["P2"; 9]).replace(PECK_ARRAY, &long_array) + "broken";
    let lab = create_import_lab(&corrupt_text, TWO_KEY_PROFILE);
    lab.write_file("good.txt", &build_annotated_file(PECK_ARRAY));

    let command = IMPORT_COMMAND.replace("in.txt", "in.txt good.txt good.txt");
    lab.assert_fails_with(&command, "1 of 3 files failed");

    assert!(!lab.resolve_path("data/P2").exists());
    assert_eq!(
        fs::read_dir(lab.resolve_path("data/P1")).unwrap().count(),
        1
    );
}
