//! An import of another data directory is never partial unnoticed, doubled or of another animal.

use super::*;
use crate::lab::{ChildGuard, wait_until};
use operant_lab::admission::Objection;
use std::process::{Command, Stdio};

/// Returns a lab whose subjects have run three sessions, of which the first of R1 is excluded.
fn create_source_lab() -> TestLab {
    let source = create_lab(STUDY);
    simulate_days(&source, 3);
    run_command_with_reason(&source, "exclude R1 2026-06-01");
    source.run_ok("weigh R1 300 --date 2026-06-01 --data data");
    source
}

fn format_import_command(source: &TestLab) -> String {
    format!(
        "import {} --data data",
        source.resolve_path("data").display()
    )
}

fn spawn_import(lab: &TestLab, source: &TestLab) -> ChildGuard {
    let mut command = lab.build_command(&format_import_command(source));
    ChildGuard(command.stdout(Stdio::null()).spawn().unwrap())
}

#[track_caller]
fn assert_labs_are_equal(lab: &TestLab, source: &TestLab) {
    for format in ["sessions", "weights"] {
        assert_eq!(export_table(lab, format), export_table(source, format));
    }
    for command in ["--json records R1 --data data", "--json today --data data"] {
        assert_eq!(lab.run_ok(command), source.run_ok(command));
    }
}

#[test]
fn a_killed_import_scores_no_excluded_session_and_can_be_run_again() {
    let source = create_source_lab();
    let lab = create_lab(STUDY);
    // The import blocks when it opens this FIFO, so that it is killed at a known point.
    let log_path = list_session_directories(&source, "R1")[1].join("events.csv");
    let saved_log_path = source.resolve_path("events.csv");
    fs::rename(&log_path, &saved_log_path).unwrap();
    assert!(
        Command::new("mkfifo")
            .arg(&log_path)
            .status()
            .unwrap()
            .success()
    );

    let import = spawn_import(&lab, &source);
    wait_until("the first session to be imported", || {
        lab.resolve_path("data/R1/2026-06-01_090000")
            .metadata()
            .ok()
    });
    drop(import);

    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "scored"]),
        ["R1,0"]
    );
    assert_contains(
        &lab.run_ok("today --data data"),
        "an import has not finished",
    );
    let objections = read_schedule_entry(&lab, "R2").objections;
    assert!(
        matches!(objections[..], [Objection::ImportUnfinished { .. }]),
        "{objections:?}"
    );

    fs::rename(&saved_log_path, &log_path).unwrap();
    lab.run_ok(&format_import_command(&source));
    assert_labs_are_equal(&lab, &source);
}

#[test]
fn concurrent_imports_double_no_record() {
    let source = create_source_lab();
    let lab = create_lab(STUDY);
    let imports = [(); 4].map(|()| spawn_import(&lab, &source));
    for mut import in imports {
        assert!(import.0.wait().unwrap().success());
    }

    assert_labs_are_equal(&lab, &source);
    let imported_records = fs::read_to_string(lab.resolve_path("data/R1/joined.jsonl")).unwrap();
    let source_records = fs::read_to_string(source.resolve_path("data/R1/records.jsonl")).unwrap();
    assert_eq!(
        imported_records.lines().count(),
        source_records.lines().count()
    );
}

#[test]
fn another_studys_subject_of_the_same_name_is_not_imported() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 1);
    lab.run_ok("weigh R1 350 --date 2026-06-01 --data data");
    let source =
        create_lab("name = 'mice'\nsubjects = ['R1', 'M2']\nphases.test.protocol = 'task'");
    source.run_ok("simulate pilot --data data --date 2026-07-01 --no-fits");
    source.run_ok("weigh R1 25 --date 2026-07-01 --data data");

    lab.assert_fails_with(&format_import_command(&source), "R1 was not imported");
    assert_eq!(read_schedule_entry(&lab, "R1").weight_g, Some(350.0));
    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "study"]),
        ["M2,mice", "R1,pilot", "R2,pilot"]
    );

    lab.run_ok(&format!(
        "{} --same-animal R1",
        format_import_command(&source)
    ));
    assert_eq!(
        export_columns(&lab, "weights", &["weight_g"]),
        ["350", "25"]
    );
}
