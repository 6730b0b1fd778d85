//! Treatments, stages, protocols and studies keep their identity through a new name or position.

use super::*;

const TREATMENT_STUDY: &str = "name = 'pilot'
subjects = ['R1', 'R2']
[phases.doses]
protocol = 'task'
treatments = { hihg = { dose = 9 }, low = { dose = 1 } }
";

const LADDER_STUDY: &str = "name = 'pilot'
subjects = ['R1']
[phases.ladder]
protocol = 'task'
sessions = 2
stages = [{ ratio = 1 }, { ratio = 2 }, { ratio = 4 }, { ratio = 8 }]
";

const STAIRCASE_PROTOCOL: &str = "name = 'Staircase'
ends.after = '1 s'
variables.level = { default = 10, carry = true }
states.run.set.level = 'level + 1'
";

#[test]
fn a_respelled_treatment_is_not_given_twice() {
    let lab = create_lab(TREATMENT_STUDY);
    simulate_days(&lab, 1);
    replace_in_file(&lab, STUDY_PATH, "hihg", "high");
    run_command_with_reason(&lab, "accept R1 R2");

    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    for subject in ["R1", "R2"] {
        lab.start_session(&format!("1 --subject {subject} --override simulated"));
        lab.wait_for_session_close_and_fits(1);
    }

    let mut doses = export_columns(&lab, "sessions", &["subject", "treatment", "param_dose"]);
    doses.sort();
    assert_eq!(doses, ["R1,high,9", "R1,low,1", "R2,high,9", "R2,low,1"]);
}

/// Deletes the first stage after `day_count` days, accepts the edit, and returns the slot of R1.
fn simulate_then_delete_first_stage(day_count: usize) -> ScheduleEntry {
    let lab = create_lab(LADDER_STUDY);
    simulate_days(&lab, day_count);
    replace_in_file(&lab, STUDY_PATH, "{ ratio = 1 }, ", "");
    let hold = read_schedule_entry(&lab, "R1").remark.unwrap();
    assert!(!hold.contains("ratio was"), "{hold}");
    run_command_with_reason(&lab, "accept R1");
    read_schedule_entry(&lab, "R1")
}

#[test]
fn deleting_the_first_stage_keeps_a_subject_in_its_stage() {
    let slot = simulate_then_delete_first_stage(3);
    assert_due(&slot, "ladder_1", 2);
    assert_eq!(slot.settings, ["ratio=2"]);
}

#[test]
fn deleting_the_first_stage_skips_no_later_stage() {
    let slot = simulate_then_delete_first_stage(4);
    assert_due(&slot, "ladder_2", 1);
    assert_eq!(slot.settings, ["ratio=4"]);
}

#[test]
fn a_renamed_protocol_keeps_its_carried_value() {
    let lab = create_lab(STUDY);
    lab.write_file(PROTOCOL_PATH, STAIRCASE_PROTOCOL);
    simulate_days(&lab, 3);
    assert_eq!(read_schedule_entry(&lab, "R1").settings, ["level=13"]);

    replace_in_file(&lab, PROTOCOL_PATH, "Staircase", "Titration");
    assert_eq!(read_schedule_entry(&lab, "R1").settings, ["level=13"]);

    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1 --override renamed");
    lab.wait_for_session_close_and_fits(1);
    assert_eq!(lab.run_json("carry R1")[0]["value"], "14");
}

#[test]
fn a_withdrawal_before_the_first_session_survives_renaming_the_study() {
    let lab = create_lab(STUDY);
    run_command_with_reason(&lab, "withdraw R1");
    replace_in_file(&lab, STUDY_PATH, "'pilot'", "'main'");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Held
    );
    lab.assert_fails_with("start 1 --subject R1 --override testing", "R1 is held");

    lab.run_ok("accept R1 --reason renamed");
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Withdrawn
    );
    lab.assert_fails_with("start 1 --subject R1 --override testing", "withdrawn");
}

#[test]
fn an_advance_before_the_first_session_survives_renaming_the_study() {
    let lab = create_lab(STUDY);
    run_command_with_reason(&lab, "advance R1 training");
    replace_in_file(&lab, STUDY_PATH, "'pilot'", "'main'");
    assert_eq!(
        read_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Held
    );

    run_command_with_reason(&lab, "accept R1");
    assert_due(&read_schedule_entry(&lab, "R1"), "baseline", 1);
    assert_due(&read_schedule_entry(&lab, "R2"), "training", 1);
}

#[test]
fn correcting_a_wiring_releases_a_held_subject_without_a_restart() {
    let lab = create_lab(&format!("set.lamp = 'left_key'\n{STUDY}"));
    replace_in_file(&lab, PROTOCOL_PATH, "'house_light'", "'lamp'");
    replace_in_file(
        &lab,
        PROTOCOL_PATH,
        "dose = 0",
        "dose = 0, lamp = 'house_light'",
    );
    let wiring = operant_protocol::library::resolve_wiring("two_lever", None).unwrap();
    lab.write_file("box.toml", &wiring.text.replace("left_key", "left_kye"));
    replace_in_file(&lab, "rack.toml", "two_lever", "box.toml");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Held
    );
    lab.assert_fails_with("start 1 --subject R1", "left_key");

    replace_in_file(&lab, "box.toml", "left_kye", "left_key");
    assert_due(&request_daemon_schedule_entry(&lab, "R1"), "training", 1);
    lab.start_session("1 --subject R1");
    assert_eq!(
        lab.wait_for_session_close_and_fits(1)["summary"]["pellets"],
        2
    );
}

#[test]
fn the_preview_of_an_edit_that_cannot_run_is_not_a_session() {
    let lab = create_lab(STUDY);
    replace_in_file(&lab, PROTOCOL_PATH, "'house_light'", "'lamp'");
    replace_in_file(
        &lab,
        PROTOCOL_PATH,
        "dose = 0",
        "dose = 0, lamp = 'house_light'",
    );
    simulate_days(&lab, 1);
    let wiring = operant_protocol::library::resolve_wiring("two_lever", None).unwrap();
    lab.write_file("box.toml", &wiring.text.replace("left_key", "left_kye"));
    replace_in_file(&lab, "rack.toml", "two_lever", "box.toml");
    let _daemon = lab.spawn_daemon();
    assert_due(&request_daemon_schedule_entry(&lab, "R1"), "training", 2);

    lab.write_file(STUDY_PATH, &format!("set.lamp = 'left_key'\n{STUDY}"));
    assert_contains(
        &request_daemon_schedule_entry(&lab, "R1").remark.unwrap(),
        "next: a decision",
    );
    lab.run_ok("accept R1 --reason testing");
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Held
    );
}
