//! End-to-end tests of the backup, the hopper counts and the box check.

use crate::lab::{TestLab, wait_until};
use serde_json::Value;
use std::fs;
use std::path::{Path, PathBuf};

const IDLE_PROTOCOL: &str = "ends = { after = '1 h' }
[states.wait]
hold = 'house_light'
when = [{ after = '1 h', goto = 'end' }]";

const BOX_CHECK_WIRING: &str = "[devices]
left_lever = { input = 1, output = 1, retractable = true }
beam = { input = 2 }
feeder = { output = 7, food = true, pulse = '50 ms', every = '300 ms', sensor = 'beam' }";

/// The directory of a session, and the path at which its backup is expected.
struct SessionPaths {
    original: PathBuf,
    backup: PathBuf,
}

/// Starts and stops a session of `subject` in chamber 1, and waits for it to close.
fn start_and_stop_idle_session(lab: &TestLab, subject: &str) -> SessionPaths {
    let original = lab.start_session(&format!(
        "1 --subject {subject} --protocol idle.toml --weight 300"
    ));
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    let backup = lab
        .resolve_path("drive")
        .join(subject)
        .join(original.file_name().unwrap());
    SessionPaths { original, backup }
}

/// Waits until the backup's status satisfies `predicate`.
fn wait_for_backup(lab: &TestLab, description: &str, predicate: impl Fn(&Value) -> bool) {
    wait_until(description, || {
        Some(lab.run_json("status")["second_copy"].take()).filter(&predicate)
    });
}

/// Waits until `backup_directory` includes the fits and nothing is queued, and then verifies it.
fn wait_for_backup_and_verify(lab: &TestLab, backup_directory: &Path) {
    wait_for_backup(lab, "a complete backup", |status| {
        let checksums = fs::read_to_string(backup_directory.join("SHA256SUMS")).unwrap_or_default();
        checksums.contains("fits.json") && status["waiting"] == 0 && status["error"].is_null()
    });
    lab.run_ok(&format!("verify {}", backup_directory.display()));
}

fn has_error(backup_status: &Value, expected_text: &str) -> bool {
    let error = backup_status["error"].as_str().unwrap_or_default();
    error.contains(expected_text)
}

fn read_bytes(lab: &TestLab, name: &str) -> Vec<u8> {
    fs::read(lab.resolve_path(name)).unwrap()
}

/// Replaces the file at `path`, which may be read-only.
fn overwrite_file(path: &Path, contents: &[u8]) {
    fs::remove_file(path).unwrap();
    fs::write(path, contents).unwrap();
}

/// Returns the number of pellets used from each hopper since its last refill.
fn get_used_pellet_counts(lab: &TestLab) -> Vec<u64> {
    let hoppers = lab.run_json("hoppers");
    hoppers
        .as_array()
        .unwrap()
        .iter()
        .map(|hopper| hopper["used"].as_u64().unwrap())
        .collect()
}

/// Delivers a pellet from `device`, and waits for the used counts to equal `expected_counts`.
fn feed_and_wait(lab: &TestLab, device: &str, expected_counts: [u64; 2]) {
    lab.run_ok(&format!("feed 1 --device {device}"));
    wait_until("the pellet", || {
        Some(get_used_pellet_counts(lab)).filter(|counts| *counts == expected_counts)
    });
}

#[test]
fn backup_recovers_from_outages_and_never_copies_corrupt_data() {
    let lab = TestLab::new(1, "[storage]\nsecond_copy = 'drive'");
    lab.write_file("idle.toml", IDLE_PROTOCOL);
    let _board = lab.spawn_virtual_board(1, "");
    let daemon = lab.spawn_daemon();

    // The backup directory does not exist until after the first session.
    let first_session = start_and_stop_idle_session(&lab, "R1");
    wait_for_backup(&lab, "a missing directory", |status| {
        has_error(status, "cannot find") && status["waiting"] == 1
    });
    fs::create_dir(lab.resolve_path("drive")).unwrap();
    wait_for_backup_and_verify(&lab, &first_session.backup);
    let records = read_bytes(&lab, "data/R1/records.jsonl");
    assert_eq!(read_bytes(&lab, "drive/R1/records.jsonl"), records);
    assert_eq!(
        read_bytes(&lab, "drive/chambers.jsonl"),
        read_bytes(&lab, "data/chambers.jsonl")
    );
    let status = lab.run_ok("status");
    assert!(status.contains("s ago, 0 waiting; ON THE SAME DISK"));

    // The drive is unmounted, and remains so across a restart of the daemon.
    fs::rename(lab.resolve_path("drive"), lab.resolve_path("away")).unwrap();
    fs::create_dir(lab.resolve_path("drive")).unwrap();
    let second_session = start_and_stop_idle_session(&lab, "R2");
    drop(daemon);
    let _daemon = lab.spawn_daemon();
    wait_for_backup(&lab, "an empty mount point", |status| {
        has_error(status, "mounted") && status["waiting"] != 0
    });
    assert_eq!(fs::read_dir(lab.resolve_path("drive")).unwrap().count(), 0);
    fs::rename(lab.resolve_path("away"), lab.resolve_path("drive")).unwrap();
    wait_for_backup_and_verify(&lab, &second_session.backup);

    // Truncated records do not replace their backup. Each `refill` triggers a backup pass.
    lab.write_file("data/R1/records.jsonl", "");
    lab.run_ok("refill 1");
    wait_until("the lost records to be detected", || {
        let marker = fs::read_to_string(lab.resolve_path("data/.behind-its-copy.json"));
        marker.ok().filter(|text| text.contains("R1"))
    });
    assert_eq!(read_bytes(&lab, "drive/R1/records.jsonl"), records);

    // A corrupt session does not replace its backup.
    let wrong_checksums = format!("{}  events.csv\n", "0".repeat(64));
    overwrite_file(
        &first_session.original.join("SHA256SUMS"),
        wrong_checksums.as_bytes(),
    );
    overwrite_file(&first_session.original.join("events.csv"), b"damaged");
    lab.run_ok("refill 1");
    wait_for_backup(&lab, "a changed session", |status| {
        has_error(status, "has changed") && status["waiting"] == 1
    });
    lab.run_ok(&format!("verify {}", first_session.backup.display()));

    // A corrupt session is not copied even if it has no backup.
    fs::remove_dir_all(&first_session.backup).unwrap();
    lab.run_ok("refill 1");
    wait_for_backup(&lab, "a corrupt session", |status| {
        has_error(status, "does not match")
    });
    assert!(!first_session.backup.exists());
}

#[test]
fn hoppers_count_each_pellet_once_across_refills_and_restarts() {
    let lab = TestLab::new(1, "");
    lab.write_file("idle.toml", IDLE_PROTOCOL);
    let _board = lab.spawn_virtual_board(1, "");
    let daemon = lab.spawn_daemon();
    lab.run_ok("refill 1 --pellets 100");
    lab.start_session("1 --subject R1 --protocol idle.toml");

    feed_and_wait(&lab, "feeder", [1, 0]);
    feed_and_wait(&lab, "feeder", [2, 0]);
    feed_and_wait(&lab, "decoy_feeder", [2, 1]);
    lab.assert_fails_with("refill 1 --left 3", "feeder, decoy_feeder");
    lab.assert_fails_with("refill 1 --device house_light", "feeder, decoy_feeder");
    lab.assert_fails_with("refill 9", "no chamber 9");

    let output = lab.run_ok("refill 1 --device feeder --pellets 50 --left 100");
    assert!(output.contains("2 used; 2 more were left"), "{output}");
    feed_and_wait(&lab, "feeder", [1, 1]);
    lab.run_ok("stop 1");
    assert_eq!(get_used_pellet_counts(&lab), [1, 1]);

    drop(daemon);
    let _daemon = lab.spawn_daemon();
    let hoppers = lab.run_json("hoppers");
    assert_eq!([&hoppers[0]["left"], &hoppers[1]["left"]], [49, 99]);
}

#[test]
fn box_check_names_the_failed_devices_and_creates_no_session() {
    let lab = TestLab::new(2, "");
    lab.write_file("wirings/two_lever.toml", BOX_CHECK_WIRING);
    lab.write_file(
        "good.csv",
        "time_s,name,value\n2.5,beam,1\n2.6,beam,0\n5,left_lever,1\n5.2,left_lever,0\n",
    );
    // This lever is pressed only before the step that tests it.
    lab.write_file(
        "bad.csv",
        "time_s,name,value\n1,left_lever,1\n1.2,left_lever,0\n",
    );
    let options = "--wiring wirings/two_lever.toml --speed 2";
    let _working_board = lab.spawn_virtual_board(1, &format!("{options} --inputs good.csv"));
    let _faulty_board = lab.spawn_virtual_board(2, &format!("{options} --inputs bad.csv"));
    let daemon = lab.spawn_daemon();

    let output = lab.run_unchecked("test 1");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        output.status.success() && stderr.contains("[2/3] feeder should drop"),
        "{stderr}"
    );
    lab.assert_fails_with(
        "test 2 --wait 1",
        "no pellet from feeder passed beam\n- left_lever gave no input",
    );
    lab.assert_fails_with("test 2 --wait 0", "from 1 to");

    // The results persist across a restart of the daemon.
    drop(daemon);
    let _daemon = lab.spawn_daemon();
    let status = lab.run_ok("status");
    assert!(
        status.contains("1: passed its box") && status.contains("2: FAILED its box"),
        "{status}"
    );
    assert_eq!(get_used_pellet_counts(&lab), [1, 1]);
    let sessions = operant_lab::find_sessions(&lab.resolve_path("data")).unwrap();
    assert_eq!(sessions, []);

    // A cancelled check does not replace the previous result.
    let previous_result = lab.get_chamber_status(2)["tested"].take();
    std::thread::scope(|scope| {
        scope.spawn(|| lab.assert_fails_with("test 2", "was cancelled"));
        lab.wait_for_chamber_status(2, "the box check", |status| status["state"] == "testing");
        lab.assert_fails_with("test 2", "busy with box check");
        lab.run_ok("cancel 2");
    });
    assert_eq!(lab.get_chamber_status(2)["tested"], previous_result);
}
