//! Faults of the backup, renamed session directories and output paths lose and hide no data.

use crate::lab::{TestLab, read_event_rows, read_json, wait_until};
use serde_json::{Value, json};
use std::collections::HashSet;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;

const BACKUP_SETTINGS: &str = "[storage]\nsecond_copy = 'backup'";
const SHORT_PROTOCOL: &str = "ends.after = '1 s'\nstates.wait = {}";
const LONG_PROTOCOL: &str = "ends.after = '1 h'\nstates.wait = {}";

fn run_shell(lab: &TestLab, script: &str) {
    let status = Command::new("sh")
        .args(["-ec", script])
        .current_dir(lab.resolve_path(""))
        .status()
        .unwrap();
    assert!(status.success(), "`{script}` failed");
}

/// Returns a lab with one chamber, an empty backup directory and two protocols.
fn create_lab() -> TestLab {
    let lab = TestLab::new(1, BACKUP_SETTINGS);
    lab.write_file("protocols/short.toml", SHORT_PROTOCOL);
    lab.write_file("protocols/long.toml", LONG_PROTOCOL);
    fs::create_dir(lab.resolve_path("backup")).unwrap();
    lab
}

fn write_study(lab: &TestLab, subjects: &[&str]) {
    let study = format!("name = 'pilot'\nsubjects = {subjects:?}\nphases.test.protocol = 'short'");
    lab.write_file("studies/pilot.toml", &study);
}

/// Returns a line of `records.jsonl` that gives a weight on `day` of June 2026.
fn format_weight_record(day: u32, grams: u32) -> String {
    let time = format!("2026-06-{day:02}T09:00:00+00:00");
    let record = json!({ "at": time, "record": "weigh", "grams": grams });
    format!("{record}\n")
}

/// Waits until the backup's status satisfies `predicate`, and returns that status.
#[track_caller]
fn wait_for_backup(lab: &TestLab, description: &str, predicate: impl Fn(&Value) -> bool) -> Value {
    wait_until(description, || {
        let backup = lab.run_json("status")["second_copy"].take();
        if predicate(&backup) {
            Some(backup)
        } else {
            None
        }
    })
}

/// Runs a daemon until it has completed a pass without error, and returns the backup's status.
#[track_caller]
fn run_backup_pass(lab: &TestLab) -> Value {
    // Without the saved state, `complete` is null until this daemon has completed a pass.
    fs::remove_file(lab.resolve_path("data/.second-copy.json")).ok();
    let _daemon = lab.spawn_daemon();
    wait_for_backup(lab, "a complete pass", |backup| {
        backup["complete"].is_string() && backup["error"].is_null()
    })
}

/// Returns the causes and remedies that `doctor` gives for the backup, as JSON text.
fn get_doctor_backup_problems(lab: &TestLab) -> String {
    let output = lab.run_unchecked("--json doctor");
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    for check in report["checks"].as_array().unwrap() {
        if check["name"] == "second copy" {
            return check["troubles"].to_string();
        }
    }
    panic!("doctor did not check the backup: {report}");
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(text.contains(expected), "expected {expected:?} in:\n{text}");
}

#[test]
fn a_hung_backup_is_reported_everywhere_until_it_responds() {
    let lab = create_lab();
    write_study(&lab, &["A"]);
    lab.run_ok("simulate studies/pilot.toml --data data --date 2026-06-01");
    // Opening a FIFO blocks until it has a writer, as a read from a hung share does.
    run_shell(
        &lab,
        "mkdir backup/A; mkfifo fifo; ln fifo backup/A/records.jsonl",
    );

    let _daemon = lab.spawn_daemon();
    let backup = wait_for_backup(&lab, "the timeout", |backup| {
        backup["failure"]["kind"] == "timeout"
    });
    let expected = "has made no progress";
    assert_contains(backup["error"].as_str().unwrap(), expected);
    assert_contains(&get_doctor_backup_problems(&lab), expected);
    for command in ["status", "today --data data", "review data"] {
        assert_contains(&lab.run_ok(command), expected);
    }

    fs::remove_file(lab.resolve_path("backup/A/records.jsonl")).unwrap();
    wait_until("the backup to recover", || {
        // On Linux, opening a FIFO for both reading and writing releases a reader and never blocks.
        let writer = fs::File::options()
            .read(true)
            .write(true)
            .open(lab.resolve_path("fifo"));
        drop(writer.unwrap());
        let backup = lab.run_json("status")["second_copy"].take();
        if backup["complete"].is_string() && backup["error"].is_null() {
            Some(())
        } else {
            None
        }
    });
    assert!(!lab.run_ok("today --data data").contains(expected));
}

#[test]
fn an_old_data_directory_is_reported_with_the_command_that_restores_it() {
    let lab = create_lab();
    write_study(&lab, &["A"]);
    lab.run_ok("simulate short --data data --subject A");
    let first_record = format_weight_record(1, 300);
    lab.write_file("data/A/records.jsonl", &first_record);
    run_shell(&lab, "cp -r data old");
    let both_records = first_record + &format_weight_record(2, 305);
    lab.write_file("data/A/records.jsonl", &both_records);
    run_backup_pass(&lab);
    run_shell(&lab, "rm -rf data; mv old data");

    let _daemon = lab.spawn_daemon();
    let backup = wait_for_backup(&lab, "the missing record", |backup| {
        backup["missing_subjects"] == json!(["A"])
    });
    let status = lab.run_json("status");
    let import_arguments = format!(
        "import {} --data {}",
        backup["folder"].as_str().unwrap(),
        status["data"].as_str().unwrap()
    );
    let expected = format!("operant {import_arguments}");
    assert_contains(&lab.run_ok("status"), &expected);
    assert_contains(&get_doctor_backup_problems(&lab), &expected);
    assert_contains(&lab.run_ok("today"), "operant import");

    lab.run_ok(&import_arguments);
    wait_for_backup(&lab, "the restored record", |backup| {
        backup["missing_subjects"] == json!([])
    });
}

#[test]
fn an_archived_subject_is_missing_only_in_a_lab_without_studies() {
    let lab = create_lab();
    for subject in ["Archived", "Listed", "Truncated"] {
        let path = format!("data/{subject}/records.jsonl");
        lab.write_file(&path, &format_weight_record(1, 300));
    }
    run_backup_pass(&lab);
    run_shell(
        &lab,
        "rm -r data/Archived data/Listed data/Truncated/records.jsonl",
    );
    assert_eq!(
        run_backup_pass(&lab)["missing_subjects"],
        json!(["Archived", "Listed", "Truncated"])
    );

    write_study(&lab, &["Listed"]);
    assert_eq!(
        run_backup_pass(&lab)["missing_subjects"],
        json!(["Listed", "Truncated"])
    );
    assert_eq!(
        read_json(lab.resolve_path("data/.behind-its-copy.json")),
        json!({ "Listed": true, "Truncated": true })
    );
}

/// Gives `subject` one simulated session and one weight, both on `day` of June 2026.
fn simulate_session_and_write_weight(lab: &TestLab, subject: &str, day: u32, grams: u32) {
    lab.run_ok(&format!(
        "simulate short --data data --subject {subject} --date 2026-06-{day:02}"
    ));
    let path = format!("data/{subject}/records.jsonl");
    lab.write_file(&path, &format_weight_record(day, grams));
}

fn list_paths_recursively(directory: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in fs::read_dir(directory).unwrap() {
        let path = entry.unwrap().path();
        if path.is_dir() {
            paths.extend(list_paths_recursively(&path));
        }
        paths.push(path);
    }
    paths
}

/// Returns the weights in all record files of `subject_directory`.
fn read_weights(subject_directory: &Path) -> Vec<f64> {
    let mut weights = Vec::new();
    for file_name in ["records.jsonl", "joined.jsonl"] {
        let contents = fs::read_to_string(subject_directory.join(file_name)).unwrap_or_default();
        for line in contents.lines() {
            let record: Value = serde_json::from_str(line).unwrap();
            weights.extend(record["grams"].as_f64());
        }
    }
    weights
}

/// Runs a pass, and checks that the backup keeps `r1` (250 g) and `R1` (400 g) apart.
#[track_caller]
fn assert_backup_separates_case_variants(lab: &TestLab) {
    assert_eq!(run_backup_pass(lab)["missing_subjects"], json!([]));
    assert!(lab.resolve_path("backup/%721").is_dir());
    let mut folded_paths = HashSet::new();
    for path in list_paths_recursively(&lab.resolve_path("backup")) {
        let is_unique = folded_paths.insert(path.to_string_lossy().to_lowercase());
        assert!(is_unique, "{} collides with another path", path.display());
    }

    fs::create_dir(lab.resolve_path("restored")).unwrap();
    lab.run_ok("import backup --data restored");
    assert_eq!(read_weights(&lab.resolve_path("restored/r1")), [250.0]);
    assert_eq!(read_weights(&lab.resolve_path("restored/R1")), [400.0]);
}

#[test]
fn subjects_that_differ_only_in_case_have_separate_backups() {
    let lab = create_lab();
    simulate_session_and_write_weight(&lab, "r1", 1, 250);
    simulate_session_and_write_weight(&lab, "R1", 2, 400);
    assert_backup_separates_case_variants(&lab);
}

#[test]
fn a_backup_directory_is_renamed_when_a_later_subject_collides_with_it() {
    let lab = create_lab();
    simulate_session_and_write_weight(&lab, "r1", 1, 250);
    run_backup_pass(&lab);
    assert!(lab.resolve_path("backup/r1").is_dir());
    simulate_session_and_write_weight(&lab, "R1", 2, 400);
    assert_backup_separates_case_variants(&lab);
}

#[test]
fn a_merged_backup_directory_is_separated_and_neither_subject_is_missing() {
    for merged_name in ["r1", "R1"] {
        let lab = create_lab();
        simulate_session_and_write_weight(&lab, "r1", 1, 250);
        simulate_session_and_write_weight(&lab, "R1", 2, 400);
        let script = format!(
            "mkdir backup/{merged_name}
             cp -r data/r1/2026-* data/R1/2026-* backup/{merged_name}
             cat data/r1/records.jsonl data/R1/records.jsonl > backup/{merged_name}/records.jsonl"
        );
        run_shell(&lab, &script);
        assert_backup_separates_case_variants(&lab);
    }
}

/// Runs the shell `script` during a session of `A`, whose directory's name is in `$session`.
///
/// Checks that the session is sealed intact in `expected_parent`, under `new_name` if that is given,
/// and that the chamber can start another.
#[track_caller]
fn assert_session_survives_shell_script(
    script: &str,
    expected_parent: &str,
    new_name: Option<&str>,
) {
    let lab = create_lab();
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    let original_directory = lab.start_session("1 --subject A --protocol long");
    let original_name = original_directory.file_name().unwrap().to_str().unwrap();
    lab.wait_for_chamber_status(1, "the session to run", |chamber| {
        chamber["session"]["subject"] == "A"
    });
    run_shell(&lab, &format!("session='{original_name}'; {script}"));
    lab.run_ok("feed 1 --device feeder");
    let expected_directory = lab
        .resolve_path(expected_parent)
        .join(new_name.unwrap_or(original_name));
    wait_until("the pellet in the log", || {
        let log = fs::read_to_string(expected_directory.join("events.csv")).ok()?;
        log.find("output,feeder")
    });
    lab.run_ok("stop 1");

    let finished = lab.wait_for_session_close_and_fits(1);
    assert_eq!(finished["sealed"], true);
    assert_eq!(finished["error"], Value::Null);
    let final_directory = Path::new(finished["folder"].as_str().unwrap());
    assert_eq!(
        final_directory.canonicalize().unwrap(),
        expected_directory.canonicalize().unwrap()
    );
    assert!(!read_event_rows(final_directory, "output").is_empty());
    lab.run_ok(&format!("verify {}", final_directory.display()));
    lab.start_session("1 --subject B --protocol long");
}

#[test]
fn a_session_is_sealed_in_its_renamed_directory() {
    let script = "mv data/A/$session data/A/renamed";
    assert_session_survives_shell_script(script, "data/A", Some("renamed"));
}

#[test]
fn a_session_is_sealed_after_its_parent_directory_is_renamed() {
    assert_session_survives_shell_script("mv data/A data/renamed", "data/renamed", None);
}

#[test]
fn a_deleted_session_directory_is_recreated() {
    // `rm` fails if the writer restores a file before the directory is removed.
    assert_session_survives_shell_script("until rm -rf data/A; do :; done", "data/A", None);
}

/// Checks that `command` fails with `expected_message` and leaves `protected_path` as it was.
#[track_caller]
fn assert_fails_leaving_file_unchanged(
    lab: &TestLab,
    command: &str,
    protected_path: &str,
    expected_message: &str,
) {
    let contents_before = fs::read(lab.resolve_path(protected_path)).ok();
    lab.assert_fails_with(command, expected_message);
    assert_eq!(
        fs::read(lab.resolve_path(protected_path)).ok(),
        contents_before
    );
}

#[test]
fn an_output_never_replaces_a_file_of_the_lab() {
    let lab = create_lab();
    write_study(&lab, &["A"]);
    simulate_session_and_write_weight(&lab, "A", 1, 300);
    lab.write_file("wirings/notes.txt", "Lever 1 is on the left.");
    symlink("data/A/records.jsonl", lab.resolve_path("records.svg")).unwrap();
    symlink("data/A/joined.jsonl", lab.resolve_path("dangling.csv")).unwrap();
    symlink("studies", lab.resolve_path("linked")).unwrap();
    fs::hard_link(
        lab.resolve_path("protocols/long.toml"),
        lab.resolve_path("hard.csv"),
    )
    .unwrap();

    for (output_path, protected_path) in [
        ("data/A/records.jsonl", "data/A/records.jsonl"),
        ("data/A/joined.jsonl", "data/A/joined.jsonl"),
        ("data/chambers.jsonl", "data/chambers.jsonl"),
        ("records.svg", "data/A/records.jsonl"),
        ("dangling.csv", "data/A/joined.jsonl"),
        ("rack.toml", "rack.toml"),
        ("absent/../rack.toml", "rack.toml"),
        ("linked/pilot.toml", "studies/pilot.toml"),
        ("hard.csv", "protocols/long.toml"),
        ("wirings/notes.txt", "wirings/notes.txt"),
    ] {
        let command = format!("export data --format sessions --out {output_path}");
        assert_fails_leaving_file_unchanged(
            &lab,
            &command,
            protected_path,
            "choose another output path",
        );
    }
    assert!(!lab.resolve_path("absent").exists());
    assert_fails_leaving_file_unchanged(
        &lab,
        "explain short --diagram records.svg",
        "data/A/records.jsonl",
        "reserved for a lab's records",
    );

    // An earlier output can be replaced, even if its name is also the value of another option.
    for _ in 0..2 {
        lab.run_ok("export data --format sessions --out sessions");
    }
}

#[test]
fn an_output_never_replaces_an_input_of_its_command() {
    let lab = create_lab();
    lab.write_file("draft.toml", SHORT_PROTOCOL);
    symlink("draft.toml", lab.resolve_path("draft.svg")).unwrap();
    assert_fails_leaving_file_unchanged(
        &lab,
        "explain draft.toml --diagram=draft.svg",
        "draft.toml",
        "this command's input",
    );
}

#[test]
fn fit_writes_nothing_in_a_directory_where_it_would_replace_its_input() {
    let lab = create_lab();
    lab.write_file(
        "results/table.csv",
        "subject,group,score\nA,low,1\nB,low,2\nC,low,4\nD,high,5\nE,high,7\nF,high,8\n",
    );
    assert_fails_leaving_file_unchanged(
        &lab,
        "fit anova results/table.csv --measure score --between group --out results",
        "results/table.csv",
        "this command's input",
    );
    assert_eq!(
        fs::read_dir(lab.resolve_path("results")).unwrap().count(),
        1
    );
}
