//! A decision has the effect that it reports, and `operant undo` cancels it.

use super::*;

#[test]
fn repeating_an_earlier_phase_during_a_session_restarts_that_phase() {
    let lab = create_lab(&format!("count_interrupted = true\n{STUDY}"));
    simulate_days(&lab, 2);
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1 --set length=1h --override simulated");
    assert_contains(
        &lab.run_ok("repeat R1 training --reason unwell"),
        "R1 starts training again",
    );
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1")
            .next_description
            .unwrap(),
        "training, session 1"
    );

    lab.start_session("1 --subject R1 --override again");
    lab.wait_for_session_close_and_fits(1);
    let table = lab.run_ok("export data/R1 --format sessions --out -");
    assert_eq!(
        select_columns(&table, &["phase"]),
        ["training", "training", "baseline", "training"]
    );
}

#[test]
fn advancing_a_phase_that_is_not_reached_is_refused() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 1);
    lab.assert_fails_with(
        "advance R1 baseline --reason testing --data data",
        "R1 has not reached baseline",
    );

    run_command_with_reason(&lab, "advance R1 training");
    assert_due(&read_schedule_entry(&lab, "R1"), "baseline", 1);
}

/// Returns a lab in which R1 has three sessions, two weights and a care entry.
fn create_lab_with_history(protocol: &str) -> TestLab {
    let lab = create_lab(STUDY);
    lab.write_file(PROTOCOL_PATH, protocol);
    simulate_days(&lab, 3);
    lab.run_ok("weigh R1 300 --date 2026-06-01 --data data");
    lab.run_ok("weigh R1 305 --date 2026-06-02 --data data");
    lab.run_ok("care R1 health normal --data data");
    lab
}

/// Returns the schedule and every exported table that a decision can change.
fn export_schedule_and_tables(lab: &TestLab) -> String {
    let mut state = lab.run_ok("--json today --data data");
    for format in ["sessions", "weights", "care"] {
        state += &export_table(lab, format);
    }
    state
}

/// Asserts that `command` changes the lab, and that undoing the last record of R1 restores it.
#[track_caller]
fn assert_undo_restores_state(lab: &TestLab, command: &str) {
    let state_before = export_schedule_and_tables(lab);
    lab.run_ok(&format!("{command} --data data"));
    assert_ne!(
        export_schedule_and_tables(lab),
        state_before,
        "`{command}` had no effect"
    );

    let decision_id = list_records(lab, "R1").pop().unwrap().id.unwrap();
    run_command_with_reason(lab, &format!("undo R1 {decision_id}"));
    assert_eq!(
        export_schedule_and_tables(lab),
        state_before,
        "`{command}` was not undone"
    );
}

#[test]
fn each_decision_is_undone_by_its_id() {
    let lab = create_lab_with_history(PROTOCOL);
    for command in [
        "exclude R1 --reason testing",
        "exclude R1 --measure score --reason testing",
        "correct R1 --to R2 --reason testing",
        "withdraw R1 --reason testing",
        "repeat R1 training --reason testing",
        "advance R1 baseline --reason testing",
        "weigh R1 310",
        "unweigh R1 --reason testing",
        "care R1 surgery catheter",
        "care R1 death",
    ] {
        assert_undo_restores_state(&lab, command);
    }
}

#[test]
fn a_decision_that_reverses_another_is_undone_by_its_id() {
    let lab = create_lab_with_history(PROTOCOL);
    run_command_with_reason(&lab, "exclude R1");
    assert_undo_restores_state(&lab, "include R1 --reason testing");
    run_command_with_reason(&lab, "withdraw R1");
    assert_undo_restores_state(&lab, "reinstate R1 --reason testing");
}

#[test]
fn an_accepted_edit_and_a_carried_value_are_undone_by_their_ids() {
    let variable = "variables.level = { default = 1, carry = true }";
    let lab = create_lab_with_history(&format!("{variable}\n{PROTOCOL}set.level = 'level + 1'"));
    assert_undo_restores_state(&lab, "carry R1 level=50 --reason testing");
    replace_in_file(&lab, STUDY_PATH, "sessions = 3", "sessions = 5");
    assert_undo_restores_state(&lab, "accept R1 --reason testing");
}

#[test]
fn an_undone_decision_stays_on_the_record_and_later_decisions_stand() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 3);
    let output = run_command_with_reason(&lab, "exclude R1 2026-06-01");
    let decision_id = list_records(&lab, "R1").pop().unwrap().id.unwrap();
    assert_contains(&output, &format!("operant undo R1 {decision_id}"));
    run_command_with_reason(&lab, "exclude R1 2026-06-02");

    let _daemon = lab.spawn_daemon();
    lab.run_ok(&format!("undo R1 {decision_id} --reason mistaken"));
    assert_eq!(
        export_columns(&lab, "sessions", &["scored"])[..3],
        ["1", "0", "1"]
    );
    let records = list_records(&lab, "R1");
    let undone_records: Vec<_> = records.iter().filter(|record| record.undone).collect();
    assert_eq!(undone_records.len(), 1, "{records:#?}");
    assert_contains(&undone_records[0].text, "2026-06-01");
    assert_contains(&lab.run_ok("records R1"), "undone");

    lab.assert_fails_with(
        &format!("undo R1 {decision_id} --reason again"),
        "undone already",
    );
    lab.assert_fails_with(
        &format!("undo R2 {decision_id} --reason testing"),
        "R2 has no decision",
    );
}

#[test]
fn an_undone_acceptance_is_not_restored_after_a_later_session() {
    let lab = create_lab(STUDY);
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1");
    lab.wait_for_session_close_and_fits(1);

    replace_in_file(&lab, STUDY_PATH, "training", "shaping");
    lab.run_printed_undo(&lab.run_ok("accept R1 --reason renamed"));
    let undo_id = list_records(&lab, "R1").pop().unwrap().id.unwrap();
    lab.write_file(STUDY_PATH, STUDY);
    lab.start_session("1 --subject R1 --override again");
    lab.wait_for_session_close_and_fits(1);

    let command = format!("undo R1 {undo_id} --reason testing");
    lab.assert_fails_with(&command, "has gone on since that decision");
}

#[test]
fn a_squad_needs_its_study_named_while_another_study_is_invalid() {
    let lab = create_lab(&STUDY.replace(", 'R2'", ""));
    let invalid_study = STUDY
        .replace("pilot", "broken")
        .replace("sessions = 3", "sesions = 3");
    lab.write_file("studies/broken.toml", &invalid_study.replace("'R", "'Z"));
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with("start --squad 1", "sesions");
    lab.assert_fails_with("start --squad 1", "say which with --study");
    assert!(lab.get_chamber_status(1)["session"].is_null());

    lab.run_ok("start --squad 1 --study pilot");
    lab.wait_for_session_close_and_fits(1);
    assert_eq!(list_session_directories(&lab, "R1").len(), 1);
}
