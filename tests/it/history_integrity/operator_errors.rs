//! Mistyped weights, swapped subjects, incorrect clocks and unmet criteria.

use super::{
    INITIAL_NEXT_SESSION_LABELS, PROTOCOL, STUDY, create_lab_with_simulated_history,
    list_next_session_labels, list_session_directories, list_today_entries, run_shell, write_study,
};
use crate::lab::TestLab;
use serde_json::Value;
use std::fs;

/// Returns the latest weight in grams of the subject at `subject_index`.
fn get_weight(lab: &TestLab, subject_index: usize) -> Value {
    list_today_entries(lab)[subject_index]["weight_g"].clone()
}

fn format_correction_command(arguments: &str) -> String {
    format!("correct {arguments} --data data --reason slip")
}

/// Returns a protocol whose only state is indented and follows the `[measures]` header.
fn format_indented_protocol(pellet_count: u32) -> String {
    format!("ends.after = '1 s'\n[measures]\n  [states.a]\n  deliver.feeder = {pellet_count}")
}

#[test]
fn outlying_weight_needs_confirmation_and_weights_can_be_backdated_or_retracted() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("weigh A 250 --data data");
    lab.assert_fails_with("weigh A 2500 --data data", "2500 g is far from the 250 g");

    lab.run_ok("weigh A 255 --date 2026-06-02 --data data");
    assert_eq!(get_weight(&lab, 0), 250.0);
    assert!(lab.run_ok("review data").contains("255 g (2 Jun)"));
    lab.assert_fails_with(
        "weigh A 255 --date 2999-01-01 --data data",
        "has not come yet",
    );

    lab.run_ok("weigh A 2500 --confirm --data data");
    let output = lab.run_ok("unweigh A --reason slip --data data");
    assert!(output.contains("2500 g"));
    assert_eq!(get_weight(&lab, 0), 250.0);
    lab.assert_fails_with(
        "unweigh A --date 2026-06-01 --reason slip --data data",
        "no such weight",
    );
}

#[test]
fn rejected_start_records_no_outlying_weight_and_an_override_records_its_weight_once() {
    let lab = create_lab_with_simulated_history();
    write_study(
        &lab,
        &format!("{STUDY}[weight]\npercent = 85\n[subject.A]\nfree_weight = 350"),
    );
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with("start 1 --subject A --weight 250", "underweight");
    lab.assert_fails_with(
        "start 1 --subject A --weight 2500",
        "2500 g is far from the 250 g",
    );
    lab.assert_fails_with(
        "start 1 --subject A --weight 250 --override vet",
        "NEW: A is underweight",
    );
    lab.start_session("1 --subject A --weight 250 --override vet");

    let records = fs::read_to_string(lab.resolve_path("data/A/records.jsonl")).unwrap();
    assert_eq!(records.matches("\"weigh\"").count(), 1);
    assert_eq!(get_weight(&lab, 0), Value::from(250.0));
}

#[test]
fn weight_sheet_is_imported_once_in_long_or_wide_format() {
    let row_per_weight = "Rat,Date,Weight (g)
A,2026-06-01,300
A,2 Jun 2026,301.5
B,2026-06-02,280
B,2026-06-01,NA
";
    let row_per_date = "Weights, June

date;A;B;notes
2026-06-01;300;;
2026-06-02 00:00;301,5;280;fine
";
    let row_per_subject = "subject\tcage\t2026-06-01\t2026/06/02\nA\t1\t300\t301.5\nB\t1\t\t280\n";
    let command = "weigh --sheet w.csv --data data";

    for sheet in [row_per_weight, row_per_date, row_per_subject] {
        let lab = create_lab_with_simulated_history();
        lab.write_file("w.csv", &sheet.replace("300", "3000"));
        lab.assert_fails_with(command, "Nothing was recorded");
        lab.write_file("w.csv", &sheet.replace("2026-06-01", "01/06/2026"));
        lab.assert_fails_with(command, "write the year first");

        lab.write_file("w.csv", sheet);
        assert!(
            lab.run_ok(command)
                .contains("recorded: 3. Already there: 0")
        );
        assert!(
            lab.run_ok(command)
                .contains("recorded: 0. Already there: 3")
        );
        assert_eq!([get_weight(&lab, 0), get_weight(&lab, 1)], [301.5, 280.0]);
    }
}

#[test]
fn future_timestamp_is_reported_and_does_not_stop_the_session_count() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("repeat A second --reason unwell --data data");
    // Move A's last record and B's last session to the year 2999.
    run_shell(
        &lab,
        r#"sed -i '$s/"at":"2[0-9]*/"at":"2999/' data/A/records.jsonl
        for session in data/B/2026-06-03*; do
            sed -i 's/"started": "2026/"started": "2999/' $session/session.json
        done"#,
    );
    let _boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, "--speed 100"));
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with("start 2 --subject B", "but B last ran on 2999-06-03");

    let session = lab.start_session("1 --subject A --override rehearsed");
    lab.wait_for_session_close_and_fits(1);
    // Backdate the session, so that A is due again today.
    let script = format!(
        r#"sed -i 's/"started": "[0-9-]*T/"started": "2026-06-04T/' {}/session.json"#,
        session.display()
    );
    run_shell(&lab, &script);
    assert_eq!(list_next_session_labels(&lab)[0], "second 2");
}

#[test]
fn unmet_criterion_is_flagged_and_holds_the_subject_with_wait_if_unmet() {
    let lab = TestLab::new(2, "");
    lab.write_file("protocols/fr.toml", PROTOCOL);
    let study = STUDY.replacen(
        "sessions = 2",
        "sessions = 2\nuntil = { measure = 'pellets', at_least = 999 }",
        1,
    );
    write_study(&lab, &study);
    lab.run_ok("simulate studies/pilot.toml --data data --date 2026-06-01");

    let review = lab.run_json("review data --date 2026-06-02");
    let flags = review["attention"].as_array().unwrap();
    let unmet_count = flags
        .iter()
        .filter(|flag| flag["concern"] == "unmet")
        .count();
    assert_eq!(unmet_count, 4, "{review}");
    let first_review = lab.run_ok("review data --date 2026-06-01");
    assert!(first_review.contains("Too few earlier sessions to judge"));

    fs::remove_dir_all(lab.resolve_path("data")).unwrap();
    write_study(&lab, &study.replace("until", "wait_if_unmet = true\nuntil"));
    lab.run_ok("simulate studies/pilot.toml --data data --date 2026-06-01");
    let output = lab.run_ok("today --data data");
    assert!(output.contains("that pellets is at least 999"));

    lab.run_ok("advance A --reason enough --data data");
    lab.run_ok("repeat B --reason again --data data");
    assert_eq!(
        list_next_session_labels(&lab),
        ["second 1", "first 1", "held", "held"]
    );
}

#[test]
fn reassigned_session_is_excluded_if_it_ran_with_another_subjects_settings() {
    let lab = create_lab_with_simulated_history();

    let output = lab.run_ok("correct A 2026-06-03 --data data --reason swapped --to B");
    assert!(output.contains("It is excluded, as it ran with A's"));
    assert_eq!(
        list_next_session_labels(&lab)[..2],
        ["second 1", "second 2"]
    );

    let session = &list_session_directories(&lab, "A")[2];
    let relative_path = session
        .strip_prefix(lab.resolve_path("data"))
        .unwrap()
        .display();
    let output = lab.run_ok(&format!(
        "correct B {relative_path} --data data --reason no --to A"
    ));
    assert!(output.contains("included again"));
    assert_eq!(list_next_session_labels(&lab), INITIAL_NEXT_SESSION_LABELS);
}

#[test]
fn swap_is_undone_exactly_and_an_ambiguous_date_is_rejected() {
    let lab = create_lab_with_simulated_history();
    let session_of_b = &list_session_directories(&lab, "B")[2];
    let correct_by_date = format_correction_command("B 2026-06-03 --to A");
    let correct_by_directory =
        format_correction_command(&format!("B {} --to A", session_of_b.display()));

    let first_message = lab.run_ok(&format_correction_command("A 2026-06-03 --to B"));
    lab.assert_fails_with(&correct_by_date, "say which of B's sessions");
    let second_message = lab.run_ok(&correct_by_directory);

    lab.run_printed_undo(&second_message);
    lab.assert_fails_with(&correct_by_date, "say which of B's sessions");
    lab.run_printed_undo(&first_message);
    assert_eq!(list_next_session_labels(&lab), INITIAL_NEXT_SESSION_LABELS);
}

#[test]
fn review_of_a_past_day_includes_a_backdated_weight_but_no_later_decision() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("withdraw A --data data --reason died");
    lab.run_ok("weigh A 300 --date 2026-06-02 --data data");

    let review = lab.run_json("review data --date 2026-06-04");

    assert_eq!(review["subjects"][0]["weight_g"], 300.0, "{review}");
    assert!(!review.to_string().contains("withdrawn"), "{review}");
}

#[test]
fn start_detects_an_edit_to_an_indented_section_and_evaluates_the_time_of_day() {
    let lab = TestLab::new(1, "");
    lab.write_file("protocols/p.toml", &format_indented_protocol(1));
    lab.write_file(
        "studies/s.toml",
        "name = 's'\nsubjects = ['A']\nphases.p = { protocol = 'p', sessions = 2 }",
    );
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject A");
    lab.wait_for_session_close_and_fits(1);

    lab.write_file("protocols/p.toml", &format_indented_protocol(9));
    lab.assert_fails_with("start 1 --subject A", "has been edited");

    lab.write_file(
        "late.toml",
        "ends = { after = '1 s', if = 'time_of_day > 0 s' }\nstates.a = {}",
    );
    lab.assert_fails_with(
        "start 1 --subject B --protocol late.toml --override test",
        "over before anything can happen",
    );
}
