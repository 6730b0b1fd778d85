//! Starting a study's sessions, and recording decisions about them afterwards.

use super::{SMALL_STUDY, get_phase, simulate_study};
use crate::lab::{TestLab, load_sessions, load_table_rows, read_json};
use chrono::Local;
use operant_analysis::tables::{DayRow, TrialRow};
use operant_lab::{LabPaths, LabStore, SessionVerificationScope};
use operant_protocol::library::load_builtin_protocol;
use std::fs;

/// Returns subject A's state, phase and next session number from `operant today` with `options`.
fn query_first_subject_progress(lab: &TestLab, options: &str) -> String {
    let entry = lab.run_json(&format!("today {options}"))["subjects"][0].take();
    format!("{} {} {}", entry["state"], entry["phase"], entry["session"]).replace('"', "")
}

/// Runs the decision `command`, and returns subject A's resulting progress.
fn apply_decision_and_query_progress(lab: &TestLab, command: &str) -> String {
    lab.run_ok(&format!("{command} --reason why --data data"));
    query_first_subject_progress(lab, "--data data")
}

/// Returns whether each of subject A's sessions is scored.
fn list_scored_flags(lab: &TestLab) -> Vec<bool> {
    let sessions = load_sessions(&lab.resolve_path("data/A")).unwrap();
    let table = load_table_rows::<DayRow>(&sessions);
    table
        .rows
        .iter()
        .map(|row| row.labels.is_included_in_analysis)
        .collect()
}

/// Returns the session counts of subjects A, C and D.
fn count_sessions_of_subjects_a_c_d(lab: &TestLab) -> [usize; 3] {
    ["A", "C", "D"].map(|subject| {
        load_sessions(&lab.resolve_path("data").join(subject))
            .unwrap()
            .len()
    })
}

#[test]
fn start_needs_only_the_subject_and_rejects_deviations_from_the_study() {
    let lab = TestLab::new(2, "");
    let weight_keys = "[weight]\npercent = 80\n[subject.A]\nfree_weight = 400\n";
    lab.write_file("studies/small.toml", &format!("{SMALL_STUDY}{weight_keys}"));
    let protocol = load_builtin_protocol("concurrent_vi").unwrap().text;
    lab.write_file("protocols/concurrent_vi.toml", &protocol);
    let _fast_board = lab.spawn_virtual_board(1, "--speed 100");
    let _real_time_board = lab.spawn_virtual_board(2, "");
    let _daemon = lab.spawn_daemon();

    assert_eq!(query_first_subject_progress(&lab, ""), "due one 1");
    lab.assert_fails_with("start 2 --subject A", "A belongs in chamber 1, not 2");
    lab.assert_fails_with("start 1 --subject a", "did you mean `A`?");
    lab.assert_fails_with(
        "start 1 --subject Z --protocol concurrent_vi",
        "Z is in no study",
    );
    lab.assert_fails_with("start 1 --subject A --protocol drl", "would not count");
    lab.assert_fails_with("start 1 --subject A --weight 300", "underweight: 300 g");
    lab.assert_fails_with("start 1 --subject A", "underweight: 300 g");
    let output = lab.run_ok("weigh A 320,5");
    assert!(output.contains("100% of its target of 320 g"));

    let header = read_json(lab.start_session("1 --subject A").join("session.json"));
    assert_eq!(header["study"]["phase"], "one");
    assert_eq!(header["params"]["session_length"]["value"], "20 s");
    lab.wait_for_session_close_and_fits(1);
    assert_eq!(query_first_subject_progress(&lab, ""), "done one null");

    // A second session on one day, with an edited protocol, needs an override, which is recorded.
    let edited_protocol = protocol.replace("consumption = \"3 s\"", "consumption = \"4 s\"");
    lab.write_file("protocols/concurrent_vi.toml", &edited_protocol);
    for expected_error in [
        "A ran today already",
        "-consumption = \"3 s\"\n    +consumption = \"4 s\"",
        "--override",
    ] {
        lab.assert_fails_with("start 1 --subject A", expected_error);
    }
    lab.start_session("1 --subject A --override feeder~jammed");
    lab.wait_for_session_close_and_fits(1);
    let records = lab.run_json("records A --data data").to_string();
    assert!(
        records.contains("feeder jammed") && records.contains("ran today already"),
        "{records}"
    );

    lab.start_session("2 --subject B");
    assert_eq!(lab.run_json("today")["subjects"][1]["state"], "running");
    lab.run_ok("stop 2");

    let rest_day = format!("rest_on = '{}'", Local::now().date_naive());
    lab.write_file("studies/small.toml", &format!("{rest_day}{SMALL_STUDY}"));
    lab.assert_fails_with("start 1 --subject C", "is a rest day");

    let store = LabStore::new(LabPaths::from_data_directory(&lab.resolve_path("data")));
    let snapshot = store.read_snapshot(SessionVerificationScope::All);
    let tomorrow = snapshot.compute_daily_schedule(Local::now().date_naive().succ_opt().unwrap());
    assert_eq!(
        tomorrow.subjects[1].session_number,
        Some(1),
        "a stopped session must not count"
    );
}

#[test]
fn decisions_change_a_subjects_progress_and_modify_no_log() {
    let lab = TestLab::new(0, "");
    simulate_study(&lab, SMALL_STUDY);

    assert_eq!(
        apply_decision_and_query_progress(&lab, "exclude A 2024-01-01"),
        "finished null null",
        "an exclusion must not reopen an earlier phase"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "exclude A"),
        "due two 2"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "advance A"),
        "finished null null"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "repeat A one"),
        "due one 1"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "advance A one"),
        "due two 1"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "withdraw A"),
        "withdrawn null null"
    );
    assert_eq!(
        apply_decision_and_query_progress(&lab, "reinstate A"),
        "due two 1"
    );
    lab.assert_fails_with(
        "exclude A 2023 --reason why --data data",
        "no closed session",
    );
    lab.assert_fails_with("exclude A 2024 --reason why --data data", "say which");
    lab.assert_fails_with("repeat A three --reason why --data data", "one, two");

    assert_eq!(list_scored_flags(&lab), [false, true, true, false]);
    apply_decision_and_query_progress(&lab, "include A 2024-01-01");
    assert_eq!(list_scored_flags(&lab), [true, true, true, false]);

    lab.write_file(
        "studies/small.toml",
        &format!("count_excluded = true{SMALL_STUDY}"),
    );
    lab.run_ok("exclude B --reason why --data data");
    assert_eq!(
        lab.run_json("today --data data")["subjects"][1]["state"],
        "finished"
    );
    lab.run_ok("verify data");
}

#[test]
fn correction_reassigns_a_session_and_can_be_reversed() {
    let lab = TestLab::new(0, "");
    simulate_study(&lab, SMALL_STUDY);

    lab.run_ok("correct A --to C --reason swapped --data data");
    assert_eq!(count_sessions_of_subjects_a_c_d(&lab), [3, 5, 4]);
    assert_eq!(
        query_first_subject_progress(&lab, "--data data"),
        "due two 2"
    );
    let mut sessions_of_c = load_sessions(&lab.resolve_path("data")).unwrap();
    sessions_of_c.retain(|session| *session.header.subject == *"C");
    assert_eq!(sessions_of_c.len(), 5);
    assert!(
        sessions_of_c
            .iter()
            .all(|session| session.group == sessions_of_c[0].group)
    );

    let reassigned = sessions_of_c
        .iter()
        .find(|session| session.started_as_subject.is_some())
        .unwrap();
    let directory = &reassigned.directory;
    lab.run_ok(&format!(
        "correct C {directory} --to D --reason again --data data"
    ));
    assert_eq!(count_sessions_of_subjects_a_c_d(&lab), [3, 4, 5]);

    lab.run_ok(&format!(
        "correct D {directory} --to A --reason back --data data"
    ));
    assert_eq!(count_sessions_of_subjects_a_c_d(&lab), [4, 4, 4]);
}

#[test]
fn single_measure_can_be_excluded_after_a_truncated_record() {
    let lab = TestLab::new(0, "");
    lab.run_ok("simulate risky_choice --data data --subject A --set free_trials=1 --seed 1");
    let data_directory = lab.resolve_path("data");
    let trials = load_table_rows::<TrialRow>(&load_sessions(&data_directory).unwrap()).rows;
    assert!(trials.iter().any(|row| row.values.latency_s.is_some()));
    lab.write_file("data/A/records.jsonl", "{\"at\":\"2027-01-0");

    lab.assert_fails_with(
        "exclude A --measure speed --reason beam --data data",
        "latency_s",
    );
    lab.run_ok("exclude A --measure latency --reason beam --data data");

    let trials = load_table_rows::<TrialRow>(&load_sessions(&data_directory).unwrap()).rows;
    assert!(
        trials
            .iter()
            .all(|row| row.values.latency_s.is_none() && row.labels.is_included_in_analysis)
    );
}

#[test]
fn invalid_study_file_blocks_only_its_own_subjects() {
    let lab = TestLab::new(1, "");
    simulate_study(&lab, SMALL_STUDY);
    let other_study = "name = 'Other'\nsubjects = ['A', 'E', 'F']\n[phases.only]\nprotocol = 'drl'";
    lab.write_file("studies/other.toml", other_study);
    lab.write_file(
        "studies/third.toml",
        "name = 'Third'\nsubjects = ['F', 'EE', 'G]",
    );
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    for arguments in ["F", "G --weight 300", "G --protocol drl --override why"] {
        lab.assert_fails_with(&format!("start 1 --subject {arguments}"), "third.toml:2:");
    }
    assert!(
        !lab.resolve_path("data/G").exists(),
        "a rejected start must write no record"
    );
    lab.assert_fails_with("advance F --reason why", "third.toml cannot be used");
    lab.assert_fails_with("start 1 --subject Z --protocol drl", "Z is in no study");
    for command in ["today", "review data", "report data --out pages"] {
        lab.assert_fails_with(command, "third.toml cannot be used");
    }
    let page = fs::read_to_string(lab.resolve_path("pages/day-2024-01-01.html")).unwrap();
    assert!(page.contains("third.toml cannot be used") && page.contains("4 sessions"));

    // A's most recent study has lost its list of subjects, so A must not start its next study.
    fs::remove_file(lab.resolve_path("studies/third.toml")).unwrap();
    lab.write_file("studies/small.toml", "");
    lab.assert_fails_with(
        "start 1 --subject A --override why",
        "small.toml cannot be used",
    );
    let header = read_json(lab.start_session("1 --subject E").join("session.json"));
    assert_eq!(header["study"]["study"], "Other");

    lab.write_file("studies/copy.toml", other_study);
    lab.assert_fails_with("repeat F --reason why", "are named Other");
}

#[test]
fn reloading_reflects_edited_and_removed_sessions() {
    let lab = TestLab::new(0, "");
    let original_sessions = simulate_study(&lab, SMALL_STUDY);
    let header_path = original_sessions[0].directory.file_path("session.json");
    let header = fs::read_to_string(&header_path).unwrap();
    fs::remove_file(&header_path).unwrap();
    fs::write(&header_path, header.replace("\"one\"", "\"another\"")).unwrap();
    fs::remove_dir_all(&original_sessions[3].directory.0).unwrap();

    let sessions = load_sessions(&lab.resolve_path("data/A")).unwrap();

    let phases: Vec<_> = sessions.iter().map(get_phase).collect();
    assert_eq!(phases, ["another", "one", "two"]);
}
