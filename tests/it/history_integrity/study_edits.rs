//! An edit to a study in progress holds each subject that it affects until it is accepted.

use super::{
    STUDY, create_lab_with_simulated_history, list_next_session_labels, list_today_entries,
    run_shell, write_study,
};
use itertools::Itertools;

#[test]
fn edit_that_affects_no_past_or_current_phase_holds_no_subject() {
    let lab = create_lab_with_simulated_history();
    let original_entries = list_today_entries(&lab);

    let extended_study = STUDY.replace("'D']", "'D', 'E']")
        + "set.ratio = 9 # later\n[phases.fourth]\nprotocol = 'fr'";
    write_study(&lab, &extended_study);

    assert_eq!(list_today_entries(&lab)[..4], original_entries);
    assert_eq!(list_next_session_labels(&lab)[4], "first 1");
    lab.assert_fails_with(
        "accept A --reason why --data data",
        "no edit to pilot changes anything",
    );
}

#[test]
fn edit_holds_the_affected_subjects_until_it_is_reverted() {
    struct EditCase {
        study: String,
        held_count: usize,
        message: &'static str,
    }
    let lab = create_lab_with_simulated_history();
    let original_entries = list_today_entries(&lab);
    let (without_third_phase, _) = STUDY.split_once("[phases.third").unwrap();
    let reordered_study = without_third_phase.replace(
        "second",
        "third]\nprotocol = 'fr'\nsessions = 2\n[phases.second",
    );
    let cases = [
        EditCase {
            study: STUDY.replace(
                "= false }, { swap_sides = true",
                "= true }, { swap_sides = false",
            ),
            held_count: 4,
            message: "swap_sides was ",
        },
        EditCase {
            study: STUDY.replace("low =", "lean ="),
            held_count: 2,
            message: "its group was low, and would be lean",
        },
        EditCase {
            study: STUDY.replace("ratio = 3", "ratio = 30"),
            held_count: 2,
            message: "ratio was 3, and would be 30",
        },
        EditCase {
            study: STUDY.replace("'B', ", ""),
            held_count: 2,
            message: "its chamber was 1, and would be 2",
        },
        EditCase {
            study: STUDY.replace("'pilot'", "'main'"),
            held_count: 4,
            message: "the study's name was pilot, and would be main",
        },
        EditCase {
            study: STUDY.replace("phases.second", "phases.middle"),
            held_count: 4,
            message: "was first then second, and would be first then middle",
        },
        EditCase {
            study: reordered_study,
            held_count: 4,
            message: "would be first then third then second",
        },
        EditCase {
            study: STUDY.replace("sessions = 3", "sessions = 1"),
            held_count: 4,
            message: "was after 3 sessions, and would be after 1",
        },
    ];

    for case in cases {
        write_study(&lab, &case.study);

        let progress = list_next_session_labels(&lab);
        let held_count = progress.iter().filter(|state| *state == "held").count();
        assert_eq!(held_count, case.held_count, "{}", case.message);
        for command in ["today --data data", "review data"] {
            let output = lab.run_ok(command).split_whitespace().join(" ");
            assert!(
                output.contains(case.message) && !output.contains("Nothing needs"),
                "{output}"
            );
        }
    }

    write_study(&lab, STUDY);
    assert_eq!(list_today_entries(&lab), original_entries);
}

#[test]
fn held_subject_starts_with_the_edited_settings_only_after_acceptance() {
    let lab = create_lab_with_simulated_history();
    // A subject with simulated sessions needs an override to start.
    let start_arguments = "1 --subject A --override rehearsed";
    assert!(STUDY.contains("'30 s'"));
    write_study(&lab, &STUDY.replace("'30 s'", "'40 s'"));
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with(
        &format!("start {start_arguments}"),
        "session_length was 30 s, and would be 40 s",
    );
    lab.assert_fails_with("start --squad 1", "nobody in squad 1 is due");

    let output = lab.run_ok("accept A B --reason longer");
    assert!(output.contains("B goes on as edited"));
    lab.assert_fails_with("accept A --reason again", "no edit");

    lab.start_session(start_arguments);
    assert_eq!(
        lab.wait_for_session_close_and_fits(1)["summary"]["clock_s"],
        40.0
    );
    assert_eq!(
        list_next_session_labels(&lab),
        ["done", "second 2", "held", "held"]
    );
}

#[test]
fn renaming_a_study_phase_group_or_directory_preserves_progress() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("repeat B second --reason unwell --data data");
    let original_entries = list_today_entries(&lab);

    let renamed_study = STUDY
        .replace("'pilot'", "'main'")
        .replace("second", "middle")
        .replace("low =", "lean =");
    write_study(&lab, &renamed_study);
    lab.run_ok("accept A B C D --reason tidying --data data");

    assert_eq!(
        list_next_session_labels(&lab),
        ["middle 2", "middle 1", "middle 2", "middle 2"]
    );
    for (entry, original_entry) in list_today_entries(&lab).iter().zip(&original_entries) {
        assert_eq!(entry["settings"], original_entry["settings"]);
    }
    // Two subjects in `lean` have three sessions each, and four subjects have one in `middle`.
    let table = lab.run_ok("export data --format sessions --out -");
    assert_eq!(table.matches(",main,lean,").count(), 6);
    assert_eq!(table.matches(",middle,").count(), 4);

    run_shell(&lab, "mv data/B data/B_old");
    assert_eq!(list_next_session_labels(&lab)[1], "middle 1");

    write_study(&lab, &STUDY.replace("'pilot'", "'next'"));
    lab.run_ok("accept A --afresh --reason new --data data");
    assert_eq!(list_next_session_labels(&lab)[..2], ["first 1", "held"]);
}

#[test]
fn renaming_a_study_preserves_withdrawals_and_frees_its_old_name() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("withdraw B --reason died --data data");

    let renamed_study = STUDY
        .replace("'pilot'", "'main'")
        .replace("phases.first", "phases.shaping");
    write_study(&lab, &renamed_study);
    assert_eq!(list_next_session_labels(&lab)[1], "held");
    lab.run_ok("accept A B --reason tidying --data data");
    assert_eq!(
        list_next_session_labels(&lab)[..2],
        ["second 2", "withdrawn"]
    );

    lab.write_file(
        "studies/again.toml",
        "name = 'pilot'\nsubjects = ['A']\nphases.first = { protocol = 'fr', sessions = 5 }",
    );
    lab.run_ok("withdraw A --reason moved --data data");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject A --override rehearsed");
    lab.wait_for_session_close_and_fits(1);

    let table = lab.run_ok("export data/A --format sessions --out -");
    assert_eq!(table.matches(",main,").count(), 3);
    assert_eq!(table.matches(",pilot,").count(), 1);
}

#[test]
fn subject_is_active_in_one_study_at_a_time() {
    let lab = create_lab_with_simulated_history();
    lab.write_file(
        "studies/a_later_one.toml",
        "name = 'later'\nsubjects = ['A']\nphases.only.protocol = 'fr'",
    );

    // The first two entries are A in `later` and A in `pilot`.
    let entries = list_today_entries(&lab);
    assert_eq!(
        [&entries[0]["state"], &entries[1]["state"]],
        ["waits", "due"]
    );

    let output = lab.run_ok("advance A --reason fine --data data");
    assert!(output.contains("done with second"));
    let output = lab.run_ok("withdraw A --reason moved --data data");
    assert!(output.contains("later lists it too"));

    let entries = list_today_entries(&lab);
    assert_eq!(
        [&entries[0]["state"], &entries[1]["state"]],
        ["due", "withdrawn"]
    );
}

#[test]
fn study_whose_sessions_cannot_start_is_flagged() {
    let lab = create_lab_with_simulated_history();

    write_study(&lab, &format!("{STUDY}set.session_length = 90"));
    lab.run_ok("advance A --reason fine --data data");
    let remark = list_today_entries(&lab)[0]["remark"].to_string();
    assert!(
        remark.contains("the study pilot sets")
            && remark.contains("phase third session_length: `90` has no unit"),
        "{remark}"
    );
    let review = lab.run_ok("review data");
    assert!(review.contains("1 subject needs attention"));

    let unknown_chamber_study = STUDY.replace("'D']", "'D', 'E']") + "[subject.E]\nchamber = 9";
    write_study(&lab, &unknown_chamber_study);
    for command in ["today --data data", "review data"] {
        let output = lab.run_ok(command);
        assert!(
            output.contains("chambers that the rack lacks: 9") && !output.contains("Nothing needs"),
            "{output}"
        );
    }
}
