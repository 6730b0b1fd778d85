//! `operant correct` moves one session, and nothing else, to another subject.

use super::*;

const STAIRCASE_PROTOCOL: &str = "ends.after = '1 s'
params.increment = 1
variables.level = { default = 0, carry = true }
states.run.set.level = 'level + increment'
";

#[test]
fn a_corrected_session_carries_no_value_to_the_other_subject() {
    let lab = create_lab(&format!("{STUDY}[subject.R1]\nset.increment = 100"));
    lab.write_file(PROTOCOL_PATH, STAIRCASE_PROTOCOL);
    simulate_days(&lab, 2);
    fs::remove_dir_all(&list_session_directories(&lab, "R2")[1]).unwrap();

    run_command_with_reason(&lab, "correct R1 2026-06-02 --to R2");
    assert_eq!(lab.run_json("carry R1 --data data")[0]["value"], "100");
    assert_eq!(read_schedule_entry(&lab, "R2").settings, ["level=1"]);

    run_command_with_reason(&lab, "include R2 2026-06-02");
    assert_eq!(read_schedule_entry(&lab, "R2").settings, ["level=1"]);
}

#[test]
fn a_session_corrected_to_a_subject_that_has_never_run_has_that_subjects_group() {
    let lab = create_lab(
        &format!("{STUDY}[groups]\nsham = {{}}\nlesion = {{}}").replace("'R1', 'R2'", "'R1'"),
    );
    simulate_days(&lab, 1);
    replace_in_file(&lab, STUDY_PATH, "'R1'", "'R1', 'R2'");
    let expected_group = read_schedule_entry(&lab, "R2").group.unwrap();
    assert_ne!(
        read_schedule_entry(&lab, "R1").group.unwrap(),
        expected_group
    );

    run_command_with_reason(&lab, "correct R1 --to R2");
    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "group", "scored"]),
        [format!("R2,{expected_group},1")]
    );
    let slot = read_schedule_entry(&lab, "R2");
    assert_due(&slot, "training", 2);
    assert_eq!(slot.group, Some(expected_group));
}

#[test]
fn correcting_back_by_an_ambiguous_date_swaps_no_sessions() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 1);
    let original_rows = export_columns(&lab, "sessions", &["subject", "seed"]);
    run_command_with_reason(&lab, "correct R1 2026-06-01 --to R2");

    let refusal = run_expecting_failure(
        &lab,
        "correct R2 2026-06-01 --to R1 --reason testing --data data",
    );
    assert_contains(&refusal, "R1/2026-06-01_090000 (started as R1)");

    run_command_with_reason(&lab, "correct R2 R1/2026-06-01_090000 --to R1");
    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "seed"]),
        original_rows
    );
}
