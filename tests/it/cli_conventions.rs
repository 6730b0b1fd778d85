//! Conventions that all commands share: directories, names, dates, errors and help.

use crate::lab::TestLab;
use serde_json::Value;
use std::fs;

const PILOT_STUDY: &str = r#"name = "Pilot"
subjects = ["R1", "R2"]
phases.choice = { protocol = "concurrent_vi", sessions = 2, set = { session_length = "1 min" } }
analyses.trials = { fit = "choice" }"#;

/// Returns a lab in which two subjects have each run two sessions, from 1 January 2024.
fn create_pilot_lab() -> TestLab {
    let lab = TestLab::new(0, "");
    lab.run_ok("init . --virtual 1");
    lab.write_file("studies/pilot.toml", PILOT_STUDY);
    lab.run_ok("simulate pilot --data data --date 2024/1/1 --no-fits");
    lab
}

#[test]
fn commands_need_no_path_in_a_lab_directory() {
    let lab = create_pilot_lab();

    let expected_review = lab.run_json("review data");
    assert_eq!(expected_review["subjects"][0]["study"], "Pilot");
    for command in [
        "review",
        "review .",
        "review --data data",
        "review --date 2~Jan~2024",
    ] {
        assert_eq!(lab.run_json(command), expected_review, "{command}");
    }

    assert_eq!(
        lab.run_json("today --data ."),
        lab.run_json("today --data data")
    );
    let verification = lab.run_ok("verify --threads 1");
    assert!(verification.ends_with("All 4 sessions passed.\n"));
    assert_eq!(lab.run_json("report")["index"], "data/reports/index.html");
    lab.assert_fails_with("report data/R1", "give --out");
    assert_eq!(
        lab.run_json("fit matching --from 2024/1/2"),
        lab.run_json("fit matching data --from 2024-01-02")
    );
    assert!(lab.run_ok("log R2").starts_with("R2 on"));

    let exclusion = lab.run_ok("exclude R1 1~Jan~2024 --reason ill --data .");
    assert!(exclusion.contains("2024-01-01"));
    lab.assert_fails_with("review --date 1/2/2024", "name the month");
    lab.assert_fails_with("explain pilot", "is a study");
    lab.assert_fails_with("analyse pilot", "none of the analyses could be made");
}

#[test]
fn export_writes_to_a_new_directory_or_stdout_but_never_replaces_a_directory() {
    let lab = create_pilot_lab();

    lab.run_ok("export --format sessions --out new/all.csv");

    let table = fs::read_to_string(lab.resolve_path("new/all.csv")).unwrap();
    // The table has a header and four sessions.
    assert_eq!(table.lines().count(), 5);
    assert_eq!(lab.run_ok("export --format sessions --out -"), table);
    lab.assert_fails_with("export --format sessions --out new", "new is not a file");
}

#[test]
fn check_of_a_directory_counts_invalid_files_and_fails_even_if_stdout_is_closed() {
    let lab = TestLab::new(0, "");
    fs::create_dir(lab.resolve_path("mine")).unwrap();
    lab.write_file("mine/bad.toml", "name = 3");
    lab.write_file(
        "mine/good.toml",
        "subjects = ['R1']\nname = 'S'\nphases.a.protocol = 'drl'",
    );

    lab.assert_fails_with("check mine", "1 of 2 files failed");

    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = lab
        .build_command("check mine")
        .stdout(writer)
        .output()
        .unwrap();
    assert_eq!(output.status.code(), Some(1));
}

#[test]
fn failure_with_the_json_option_prints_one_json_value() {
    let lab = TestLab::new(0, "");

    for (command, expected_exit_code, expected_error) in [
        ("status", 1, "no daemon"),
        ("verify", 1, "--data"),
        ("status --wach", 2, "--wach"),
    ] {
        let output = lab.run_unchecked(&format!("--json {command}"));

        let response: Value = serde_json::from_slice(&output.stdout).unwrap();
        let error = response["error"].as_str().unwrap();
        assert!(error.contains(expected_error), "{command}: {response}");
        assert_eq!(output.status.code(), Some(expected_exit_code));
    }

    let output = lab.run_unchecked("--json check nothing");
    let results: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(results[0]["ok"], false);
}

#[test]
fn fit_with_an_output_directory_fails_if_nothing_was_fitted() {
    let lab = TestLab::new(0, "");
    lab.write_file(
        "few.csv",
        "subject,session,trial,forced,choice,reward\nR1,1,1,0,1,1\n",
    );

    lab.assert_fails_with(
        "fit rl few.csv --out results",
        "nothing was written in results",
    );
}

#[test]
fn help_lists_commands_under_headings() {
    let help = TestLab::new(0, "").run_ok("--help");

    let first_commands: Vec<_> = help
        .lines()
        .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
        .take(5)
        .collect();
    assert_eq!(
        first_commands,
        ["today", "weigh", "start", "status", "review"]
    );
    assert_eq!(help.matches("\n  weigh ").count(), 1);
    assert!(
        help.contains("\nDuring a session:\n  stop ") && !help.contains("manuals"),
        "{help}"
    );
}

#[test]
fn model_is_fitted_without_options_to_sessions_whose_protocol_has_no_analysis() {
    let lab = TestLab::new(0, "");
    let protocol = operant_protocol::library::load_builtin_protocol("risky_choice").unwrap();
    let (procedure, _) = protocol.text.split_once("[analysis]").unwrap();
    lab.write_file("old.toml", procedure);
    lab.write_file(
        "new.toml",
        &format!("{procedure}[analysis]\nfit = 'q_learning'"),
    );

    lab.run_ok("simulate old.toml --data data --date 2024/1/1 --seed 1");
    assert_eq!(lab.run_json("fit rl")["fits"][0]["choices"], 100);
    lab.assert_fails_with("fit matching", "two `options`");

    // The automatic fit includes the earlier session.
    let result = lab.run_json("simulate new.toml --data data --date 2024/1/2 --seed 2");
    assert_eq!(result["fits"]["sessions"], 2);
    assert_eq!(result["fits"]["q_learning"]["fits"][0]["choices"], 200);

    lab.write_file(
        "bad.toml",
        &format!("{procedure}[analysis]\nfit = 'matching'"),
    );
    lab.assert_fails_with("check bad.toml", "matching needs `options`");
}
