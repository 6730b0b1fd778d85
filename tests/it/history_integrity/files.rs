//! Session directories and records that are copied, moved or corrupted.

use super::{
    INITIAL_NEXT_SESSION_LABELS, create_lab_with_simulated_history, list_next_session_labels,
    list_session_directories, overwrite_file, run_shell,
};
use crate::lab::{ChildGuard, TestLab, load_sessions, read_event_rows, wait_until};
use std::fs;
use std::path::{Path, PathBuf};

const EXPORT_SESSIONS: &str = "export data --format sessions --out -";
const EXPORT_TRIALS: &str = "export data --format trials --out -";

/// Waits until the session's log has a row of `kind`.
fn wait_for_log_row(session_directory: &Path, kind: &str) {
    wait_until("a log row", || {
        read_event_rows(session_directory, kind).pop()
    });
}

/// Waits until the stdout of `command` contains `expected`.
fn wait_for_output(lab: &TestLab, command: &str, expected: &str) {
    wait_until(expected, || {
        Some(lab.run_ok(command)).filter(|output| output.contains(expected))
    });
}

/// Waits until the file `name` exists and contains all of `expected_texts`.
fn wait_for_file_contents(lab: &TestLab, name: &str, expected_texts: &[&str]) {
    wait_until(&format!("{expected_texts:?} in {name}"), || {
        let contents = fs::read_to_string(lab.resolve_path(name)).ok();
        contents.filter(|contents| expected_texts.iter().all(|text| contents.contains(text)))
    });
}

/// Starts a session in chamber 1 of a new lab, and kills the daemon while the session is open.
///
/// Returns the lab, its running board and the session's directory.
fn create_lab_with_orphaned_session(
    subject: &str,
    board_id: &str,
) -> (TestLab, ChildGuard, PathBuf) {
    let lab = TestLab::new(2, "");
    let board = lab.spawn_virtual_board(1, &format!("--id {board_id}"));
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session(&format!("1 --subject {subject} --protocol concurrent_vi"));
    wait_for_log_row(&session, "state");
    (lab, board, session)
}

fn has_check_for_animal_reminder(chamber_status: &serde_json::Value) -> bool {
    chamber_status["reminders"]
        .to_string()
        .contains("CHECK FOR AN ANIMAL")
}

#[test]
fn corrupt_derived_files_are_rebuilt_from_the_log() {
    let lab = create_lab_with_simulated_history();
    let expected_sessions = lab.run_ok(EXPORT_SESSIONS);
    let expected_trials = lab.run_ok(EXPORT_TRIALS);
    let directories = list_session_directories(&lab, "A");

    overwrite_file(&directories[0].join("summary.json"), "");
    let trials_path = directories
        .iter()
        .map(|directory| directory.join("trials.csv"))
        .max_by_key(|path| path.metadata().unwrap().len())
        .unwrap();
    let trials = fs::read_to_string(&trials_path).unwrap();
    let truncated_trials: String = trials.split_inclusive('\n').take(2).collect();
    overwrite_file(&trials_path, &truncated_trials);
    let records_path = lab.resolve_path("data/A/records.jsonl");
    let records = fs::read_to_string(&records_path).unwrap();
    overwrite_file(&records_path, &format!("\u{feff}{records}"));

    assert_eq!(lab.run_ok(EXPORT_SESSIONS), expected_sessions);
    assert_eq!(lab.run_ok(EXPORT_TRIALS), expected_trials);
    assert_eq!(list_next_session_labels(&lab), INITIAL_NEXT_SESSION_LABELS);
    // The table is rebuilt in memory, because no read writes a file.
    assert_eq!(fs::read_to_string(trials_path).unwrap(), truncated_trials);
}

#[test]
fn unreadable_session_holds_only_its_own_subject_and_every_command_reports_it() {
    let lab = create_lab_with_simulated_history();
    let corrupt_session = &list_session_directories(&lab, "B")[2];
    let name = corrupt_session.file_name().unwrap().to_str().unwrap();
    overwrite_file(
        &corrupt_session.join("session.json"),
        "{\"format\": 2, \"oper",
    );
    run_shell(&lab, "ln -s /nowhere data/gone");

    assert_eq!(
        list_next_session_labels(&lab),
        ["second 2", "held", "second 2", "second 2"]
    );
    let _daemon = lab.spawn_daemon();
    wait_for_output(&lab, "status", name);
    for command in [
        "today",
        "review data",
        EXPORT_SESSIONS,
        "report data --out pages",
    ] {
        let output = lab.run_unchecked(command);
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        assert!(
            output.status.success() && text.contains(&format!("{name} is set aside")),
            "{command}: {text}"
        );
    }
    assert!(lab.run_ok("today").contains("gone is set aside"));
    assert!(!lab.run_ok("review data").contains("Nothing needs"));

    lab.run_ok("weigh B 300");
    lab.run_ok(&format!("exclude B {name} --reason lost"));
    assert_eq!(list_next_session_labels(&lab)[1], "second 1");
}

#[test]
fn copied_moved_or_symlinked_session_counts_once_for_its_own_subject() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("exclude B --reason jam --data data");
    let expected_progress = list_next_session_labels(&lab);
    let expected_table = lab.run_ok(EXPORT_SESSIONS);
    assert_eq!(expected_progress[1], "second 1");

    run_shell(
        &lab,
        r#"for session in data/A/2026*; do cp -r $session "$session (copy)"; done
        mkdir data/B/week1 data/week1
        mv data/B/2026-06-03* data/B/week1
        mv data/C/2026-06-03* data/week1
        mv data/D elsewhere
        ln -s ../elsewhere data/D"#,
    );

    assert_eq!(list_next_session_labels(&lab), expected_progress);
    assert_eq!(lab.run_ok(EXPORT_SESSIONS), expected_table);
    assert!(lab.run_ok("verify data").contains("data/D/2026-06-03"));
}

#[test]
fn import_merges_another_data_directory_without_duplicates() {
    let lab = create_lab_with_simulated_history();
    lab.run_ok("exclude B --reason jam --data data");
    let expected_progress = list_next_session_labels(&lab);
    let expected_table = lab.run_ok(EXPORT_SESSIONS);
    run_shell(&lab, "cp -r data other; rm -rf data/B data/A/2026-06-03*");

    assert_eq!(
        lab.run_ok("import other --data data"),
        "Sessions added: 4. Already there: 8. Records added: 3.\n"
    );
    assert_eq!(
        lab.run_ok("import other --data data"),
        "Sessions added: 0. Already there: 12. Records added: 0.\n"
    );
    assert_eq!(list_next_session_labels(&lab), expected_progress);
    assert_eq!(lab.run_ok(EXPORT_SESSIONS), expected_table);
    lab.run_ok("verify data");

    // A corrupt session is not imported.
    run_shell(
        &lab,
        "rm -rf data/C/2026-06-03*
        chmod -R u+w other
        for session in other/C/2026-06-03*; do echo >> $session/events.csv; done",
    );
    lab.assert_fails_with(
        "import other --data data",
        "events.csv does not match its checksum",
    );
    assert_eq!(list_session_directories(&lab, "C").len(), 2);
}

#[test]
fn open_session_tolerates_replacement_of_its_log_and_ignores_unrelated_files() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "--speed 20");
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol concurrent_vi");
    wait_for_log_row(&session, "input");

    let script = format!(
        "cd {}; cp events.csv new; mv new events.csv; touch Thumbs.db",
        session.display()
    );
    run_shell(&lab, &script);
    lab.run_ok("set 1 vi_a=30s");
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    fs::remove_file(session.join("Thumbs.db")).unwrap();

    lab.run_ok("verify data");
    let (_, end_reason, _) = read_event_rows(&session, "end").pop().unwrap();
    assert_eq!(end_reason, "stopped");
    let table = lab.run_ok(EXPORT_SESSIONS);
    assert!(
        table.contains(",param_vi_a,changed_vi_a,") && table.contains(",10 s,30 s,"),
        "{table}"
    );
}

#[test]
fn restart_resumes_the_original_session_and_not_a_stale_copy() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "--speed 5");
    let daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol concurrent_vi");
    wait_for_log_row(&session, "state");
    run_shell(
        &lab,
        "cp -r data/A data/0_backup
        for session in data/A/2*; do cp -r $session data/A/0; done",
    );
    lab.run_ok("note 1 later");
    drop(daemon);
    let stale_log_path = lab.resolve_path("data/A/0/events.csv");
    let stale_log = fs::read(&stale_log_path).unwrap();

    // The first restart finds the original open, and the second finds it sealed.
    for _ in 0..2 {
        let _daemon = lab.spawn_daemon();
        if !session.join("SHA256SUMS").exists() {
            assert_eq!(
                lab.get_chamber_status(1)["session"]["folder"],
                session.to_str().unwrap()
            );
            lab.run_ok("stop 1");
        }
        assert!(lab.get_chamber_status(1)["session"].is_null());
    }

    assert_eq!(fs::read(&stale_log_path).unwrap(), stale_log);
    assert_eq!(load_sessions(&lab.resolve_path("data")).unwrap().len(), 1);
}

#[test]
fn restart_ignores_another_racks_open_session_and_warns_of_a_corrupt_header() {
    let (lab, _board, session) = create_lab_with_orphaned_session("A", "a1");
    let (other_lab, ..) = create_lab_with_orphaned_session("Z", "b2");
    let other_data_directory = other_lab.resolve_path("data");
    run_shell(
        &lab,
        &format!("cp -r {} data/rack2", other_data_directory.display()),
    );

    let daemon = lab.spawn_daemon();
    assert_eq!(lab.get_chamber_status(1)["session"]["subject"], "A");
    let other_session = &list_session_directories(&lab, "rack2")[0];
    assert!(!other_session.join("SHA256SUMS").exists());

    drop(daemon);
    run_shell(&lab, "rm -rf data/rack2");
    let header_path = session.join("session.json");
    let header = fs::read_to_string(&header_path).unwrap();
    overwrite_file(&header_path, &header[..header.len() / 2]);
    let _daemon = lab.spawn_daemon();
    lab.wait_for_chamber_status(1, "the warning", has_check_for_animal_reminder);
    assert!(!has_check_for_animal_reminder(&lab.get_chamber_status(2)));
}

#[test]
fn open_session_is_resumed_even_if_a_closed_session_has_a_later_date() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "");
    let daemon = lab.spawn_daemon();
    let open_session = lab.start_session("1 --subject A --protocol concurrent_vi");
    drop(daemon);
    lab.run_ok("simulate concurrent_vi --subject A --data data");
    let closed_session = list_session_directories(&lab, "A")
        .into_iter()
        .find(|directory| directory.file_name() != open_session.file_name())
        .unwrap();
    fs::rename(closed_session, lab.resolve_path("data/A/2099-01-01_090000")).unwrap();

    let _daemon = lab.spawn_daemon();

    lab.wait_for_chamber_status(1, "the session", |status| {
        status["session"]["subject"] == "A"
    });
}

#[test]
fn backup_copies_repaired_records_and_review_reports_its_failure() {
    let failure_message = "the second copy is failing";
    let lab = create_lab_with_simulated_history();
    let rack = fs::read_to_string(lab.resolve_path("rack.toml")).unwrap();
    lab.write_file("rack.toml", &(rack + "[storage]\nsecond_copy = 'copy'"));
    let _daemon = lab.spawn_daemon();
    wait_for_output(&lab, "review data", failure_message);

    run_shell(
        &lab,
        "cp data/A/records.jsonl intact; echo nonsense >> data/A/records.jsonl; mkdir copy",
    );
    wait_for_file_contents(&lab, "copy/A/records.jsonl", &["nonsense"]);
    assert_eq!(list_next_session_labels(&lab)[..2], ["held", "second 2"]);

    run_shell(&lab, "cp intact data/A/records.jsonl");
    lab.run_ok("weigh A 321");
    wait_for_file_contents(&lab, "copy/A/records.jsonl", &["321"]);
    wait_until("the failure to clear", || {
        Some(lab.run_ok("review data")).filter(|review| !review.contains(failure_message))
    });
}

#[test]
fn session_moved_to_another_subjects_directory_keeps_its_subject() {
    let lab = create_lab_with_simulated_history();
    let session = &list_session_directories(&lab, "A")[2];

    fs::rename(session, lab.resolve_path("data/D/dragged")).unwrap();

    assert_eq!(list_next_session_labels(&lab), INITIAL_NEXT_SESSION_LABELS);
    let output = lab.run_ok("today --data data");
    assert!(output.contains("dragged is in another subject's folder"));
}

#[test]
fn restoring_stale_data_is_detected_and_the_backup_continues() {
    let lab = TestLab::new(1, "[storage]\nsecond_copy = 'drive'");
    lab.write_file("protocols/p.toml", "ends.after = '1 s'\nstates.a = {}");
    lab.write_file(
        "studies/s.toml",
        "name = 's'\nsubjects = ['A']\nphases.test.protocol = 'p'",
    );
    let _board = lab.spawn_virtual_board(1, "");
    let daemon = lab.spawn_daemon();
    lab.run_ok("weigh A 300");
    run_shell(&lab, "mkdir drive; cp -r data old");
    let session = lab.start_session("1 --subject A");
    let backup = lab
        .resolve_path("drive/A")
        .join(session.file_name().unwrap());
    wait_until("the session's backup", || {
        fs::metadata(backup.join("SHA256SUMS")).ok()
    });
    wait_for_file_contents(&lab, "drive/A/records.jsonl", &["enrol"]);
    drop(daemon);

    run_shell(&lab, "rm -rf data; mv old data");
    let _daemon = lab.spawn_daemon();

    wait_for_output(&lab, "today", "operant import");
    lab.assert_fails_with("start 1 --subject A", "that the data folder lacks");
    lab.run_ok("weigh A 311");
    wait_for_file_contents(&lab, "drive/A/records.jsonl", &["311", "enrol"]);
    lab.run_ok("import drive --data data");
    lab.assert_fails_with("start 1 --subject A", "A has finished s");
}
