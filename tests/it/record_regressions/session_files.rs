//! What is reported of a session comes from its log and header, not from editable text or paths.

use super::*;

#[test]
fn an_edited_summary_is_not_exported_and_promotes_nobody() {
    let lab =
        create_lab(&STUDY.replacen("sessions = 2", "sessions = 9\nuntil = 'pellets >= 10'", 1));
    simulate_days(&lab, 1);
    let _daemon = lab.spawn_daemon();
    assert_due(&request_daemon_schedule_entry(&lab, "R1"), "training", 2);

    let summary_path = list_session_directories(&lab, "R1")[0].join("summary.json");
    replace_in_file(&lab, summary_path, "\"pellets\": 2,", "\"pellets\": 20,");

    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "pellets"]),
        ["R1,2", "R2,2"]
    );
    assert_due(&read_schedule_entry(&lab, "R1"), "training", 2);
    assert_due(&request_daemon_schedule_entry(&lab, "R1"), "training", 2);
}

#[test]
fn a_trial_table_saved_with_semicolons_loses_no_choice() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 1);
    let trials_path = list_session_directories(&lab, "R1")[0].join("trials.csv");
    replace_in_file(&lab, trials_path, ",", ";");

    assert_eq!(
        export_columns(&lab, "trials", &["subject", "choice"]),
        ["R1,1", "R2,1"]
    );
}

#[test]
fn a_note_is_not_exported_as_a_parameter_change() {
    let lab = create_lab(STUDY);
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    for (subject, command) in [
        ("R1", "note 1 ratio~changed~to~99"),
        ("R2", "set 1 ratio=5"),
    ] {
        lab.start_session(&format!(
            "1 --subject {subject} --set length=1h --override testing"
        ));
        lab.run_ok(command);
        lab.run_ok("stop 1");
        lab.wait_for_session_close_and_fits(1);
    }

    let changes = export_columns(&lab, "sessions", &["subject", "changed_ratio"]);
    assert_eq!(changes, ["R1,", "R2,5"]);
}

#[test]
fn a_session_in_another_subjects_directory_is_summarised_with_its_own_subject() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 3);
    let session_directory = &list_session_directories(&lab, "R1")[2];
    fs::rename(session_directory, lab.resolve_path("data/R2/moved")).unwrap();

    for subject in ["R1", "R2"] {
        let table = lab.run_ok(&format!(
            "summarise data/{subject} --measure pellets --by subject,phase --csv"
        ));
        assert_eq!(
            select_columns(&table, &["subject", "phase"]),
            [format!("{subject},training"), format!("{subject},baseline")]
        );
        assert_due(&read_schedule_entry(&lab, subject), "baseline", 2);
    }
    assert_contains(&lab.run_ok("today --data data"), "move it back");
}
