//! With several clients, each command acts only on what it names and reports the current state.

use crate::lab::{ChildGuard, TestLab, load_sessions, read_event_rows, wait_until};
use rustix::process::Signal;
use serde_json::Value;
use std::io::{self, Write};
use std::net::Shutdown;
use std::os::unix::net::UnixStream;

const PROTOCOL: &str = "ends.after = '1 h'
params.ratio = 1
schedules.work = { response = 'left_lever', FR = 'ratio' }
states.a = { hold = 'left_lever', when = [{ earned = 'work', deliver.feeder = 1 }] }";

const STUDY: &str = "name = 'pilot'
subjects = ['A', 'B']
chambers = [1, 2]
count_interrupted = true
weight.percent = 85
subject.A.free_weight = 350
subject.B.free_weight = 350
phases.training = { protocol = 'fr', sessions = 1 }
phases.baseline = { protocol = 'fr', sessions = 3 }
phases.test = { protocol = 'fr', sessions = 3 }";

/// Returns a lab, its two boards and its daemon. The boards have no input for 15 minutes.
fn start_rack() -> (TestLab, [ChildGuard; 2], ChildGuard) {
    let lab = TestLab::new(2, "[alarms]\ncommand = ['touch', 'alarmed']");
    lab.write_file("protocols/fr.toml", PROTOCOL);
    lab.write_file("studies/pilot.toml", STUDY);
    lab.write_file("still.csv", "time_s,name,value\n900,magazine,1\n");
    let boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, "--inputs still.csv"));
    let daemon = lab.spawn_daemon();
    (lab, boards, daemon)
}

/// Returns the entry at `subject_index` in the output of `operant today`.
fn get_today_entry(lab: &TestLab, subject_index: usize) -> Value {
    lab.run_json("today")["subjects"][subject_index].take()
}

/// Writes `request` to the lab's daemon, and returns the connection without reading a response.
fn send_request_without_reading(lab: &TestLab, request: &str) -> UnixStream {
    let mut connection = UnixStream::connect(lab.resolve_path("socket")).unwrap();
    writeln!(connection, "{request}").unwrap();
    connection
}

#[test]
fn command_that_names_another_subject_has_no_effect() {
    let (lab, _boards, _daemon) = start_rack();
    lab.start_session("1 --subject A");

    for command in [
        "stop 1",
        "note 1 limping",
        "set 1 ratio=2",
        "feed 1",
        "pause 1",
    ] {
        lab.assert_fails_with(&format!("{command} --subject B"), "B is not in it: A is");
    }
    assert!(lab.run_ok("note 1 fine --subject A").contains("(A)"));

    let result = lab.run_json("stop 1");
    assert_eq!(result["summary"]["notes"].as_array().unwrap().len(), 1);
}

#[test]
fn decision_applies_to_the_displayed_phase_and_is_rejected_if_it_has_no_effect() {
    let (lab, _boards, _daemon) = start_rack();
    lab.assert_fails_with("repeat A --reason why", "nothing of training to repeat");

    lab.start_session("1 --subject A");
    lab.assert_fails_with("exclude A --reason why", "wait until it has closed");
    lab.assert_fails_with("correct A --to B --reason why", "wait until it has closed");

    lab.run_ok("stop 1");
    assert_eq!(get_today_entry(&lab, 0)["next"], "baseline, session 1");
    lab.assert_fails_with(
        "advance A --reason why",
        "done with training already; next: baseline",
    );
    lab.assert_fails_with("include A --reason why", "nothing is excluded");
    lab.assert_fails_with("reinstate A --reason why", "not been withdrawn");

    for (decision, error_on_second_run) in [
        ("repeat", "nothing of training"),
        ("advance", "already"),
        ("exclude", "already"),
    ] {
        let command = format!("{decision} A --reason why");
        lab.run_ok(&command);
        lab.assert_fails_with(&command, error_on_second_run);
    }
    assert!(lab.run_ok("today").contains("next: baseline, session 1; 2"));

    lab.run_ok("advance B --reason why");
    lab.assert_fails_with("advance B --reason why", "advanced today already");
    assert_eq!(get_today_entry(&lab, 1)["phase"], "baseline");
}

#[test]
fn two_corrections_swap_two_sessions() {
    let (lab, _boards, _daemon) = start_rack();
    // The pellet identifies the session that ran as A.
    lab.run_ok("start --squad 1");
    lab.run_ok("feed 1");
    wait_until("the pellet", || {
        Some(lab.get_chamber_status(1)).filter(|status| status["session"]["pellets"] == 1)
    });
    lab.run_ok("stop 1");
    lab.run_ok("stop 2");

    lab.run_ok("correct A --to B --reason swapped");
    lab.assert_fails_with("correct A --to B --reason swapped", "name the session");
    lab.assert_fails_with(
        "correct B --to A --reason swapped",
        "say which of B's sessions",
    );
    let session_run_as_b = &operant_lab::find_sessions(&lab.resolve_path("data/B")).unwrap()[0];
    lab.run_ok(&format!(
        "correct B {session_run_as_b} --to A --reason swapped"
    ));

    let sessions = load_sessions(&lab.resolve_path("data")).unwrap();
    let pellet_counts: Vec<_> = sessions
        .iter()
        .map(|session| (&*session.header.subject, session.summary.pellet_count))
        .collect();
    assert_eq!(pellet_counts, [("A", 0), ("B", 1)]);
}

#[test]
fn override_covers_only_objections_that_were_displayed() {
    let (lab, _boards, _daemon) = start_rack();
    lab.assert_fails_with("start 2 --subject A", "belongs in chamber 1");

    lab.run_ok("weigh A 240");

    lab.assert_fails_with(
        "start 2 --subject A --override wet",
        "NEW: A is underweight",
    );
    lab.start_session("2 --subject A --override vet");
}

#[test]
fn request_of_a_disconnected_client_is_not_executed() {
    let (lab, _boards, daemon) = start_rack();
    let start_request = r#"{"start":{"chamber":"1","subject":"A"}}"#;
    let advance_request =
        r#"{"decide":{"subject":"B","decision":{"record":"advance","reason":"why"}}}"#;

    daemon.send_signal(Signal::STOP);
    for request in [start_request, advance_request] {
        drop(send_request_without_reading(&lab, request));
    }
    daemon.send_signal(Signal::CONT);

    lab.start_session("2 --subject B");
    assert_eq!(get_today_entry(&lab, 0)["state"], "due");
    assert_eq!(get_today_entry(&lab, 1)["phase"], "training");

    // A client that has shut down only its write half is still connected.
    let connection = send_request_without_reading(&lab, start_request);
    connection.shutdown(Shutdown::Write).unwrap();
    let response = io::read_to_string(connection).unwrap();
    assert!(response.starts_with("{\"Ok\""));
}

#[test]
fn squads_of_two_studies_are_separate_and_a_rejected_start_persists_across_a_restart() {
    let (lab, _boards, daemon) = start_rack();
    let other_study = "name = 'other'
subjects = ['C']
chambers = [2]
phases.one = { protocol = 'fr', sessions = 1 }";
    lab.write_file("studies/other.toml", other_study);

    lab.assert_fails_with(
        "start --squad 1",
        "due in other and in pilot; say which with --study",
    );
    lab.run_ok("start --squad 1 --study other");
    lab.assert_fails_with("start --squad 1 --study pilot", "REFUSED B");

    drop(daemon);
    let _daemon = lab.spawn_daemon();
    let status = lab.run_ok("status");
    assert!(status.contains("2: ATTENTION: B was NOT STARTED: chamber 2 is busy"));

    lab.run_ok("stop 1");
    lab.start_session("1 --subject B --override moved");
    assert!(!lab.run_ok("status").contains("NOT STARTED"));
}

#[test]
fn armed_session_persists_across_a_restart_and_is_disarmed_by_withdrawal() {
    let (lab, _boards, mut daemon) = start_rack();
    lab.run_ok("start --squad 1 --on response");

    for signal in [Signal::TERM, Signal::KILL] {
        daemon.send_signal(signal);
        daemon.0.wait().unwrap();
        daemon = lab.spawn_daemon();
        assert_eq!(lab.get_chamber_status(1)["armed"]["subject"], "A");
    }

    lab.assert_fails_with("advance A --reason why", "A is armed in chamber 1");
    assert!(lab.run_ok("withdraw A --reason ill").contains("disarmed"));
    let status = lab.run_ok("status");
    assert!(status.contains("A was NOT STARTED: it was withdrawn"));

    lab.run_ok("cancel 2");
    for chamber in [1, 2] {
        assert_eq!(lab.get_chamber_status(chamber)["state"], "idle");
    }
    assert_eq!(get_today_entry(&lab, 1)["state"], "due");
    assert!(load_sessions(&lab.resolve_path("data")).unwrap().is_empty());
    let verification = lab.run_ok("verify data/.unstarted");
    assert_eq!(verification.matches(": ok").count(), 2);
}

#[test]
fn closed_session_has_no_active_alarm_and_reports_no_unapplied_change() {
    let (lab, boards, _daemon) = start_rack();
    let session = lab.start_session("1 --subject A");
    lab.wait_for_chamber_status(1, "the first state", |status| {
        status["session"]["states"][0] == "a"
    });

    boards[0].send_signal(Signal::STOP);
    lab.assert_fails_with("set 1 ratio=5", "board");
    lab.wait_for_chamber_status(1, "an alarm", |status| status["alarms"][0].is_string());
    lab.assert_fails_with("set 1 ratio=6", "not answering");
    lab.run_ok("stop 1");

    lab.run_ok(&format!(
        "export {} --format sessions --out t.csv",
        session.display()
    ));
    let table = std::fs::read_to_string(lab.resolve_path("t.csv")).unwrap();
    assert!(!table.contains("changed_"));
    let status = lab.run_ok("status");
    assert!(status.contains("In A's session of") && status.contains("the board stopped answering"));
    assert!(
        !status.contains("ALARM") && lab.get_chamber_status(1)["trouble"].is_string(),
        "{status}"
    );

    lab.run_ok("acknowledge 1");
    lab.assert_fails_with("acknowledge 1", "nothing to acknowledge");
}

#[test]
fn today_lists_the_subjects_of_an_invalid_study() {
    let (lab, _boards, _daemon) = start_rack();
    lab.run_ok("start --squad 1");
    lab.run_ok("stop 2");

    lab.write_file("studies/pilot.toml", &format!("{STUDY}\nphases ="));

    let output = String::from_utf8(lab.run_unchecked("today").stdout).unwrap();
    assert!(output.contains("pilot: 1 held, 1 running"), "{output}");
}

#[test]
fn manual_operation_of_an_output_is_logged_and_limited() {
    let (lab, _boards, _daemon) = start_rack();
    lab.assert_fails_with("work 1 feder", "choose from");
    lab.assert_fails_with("work 1 feeder --for 10s", "at most");

    let result = lab.run_json("work 1 feeder --watch 1");

    // One pulse has two edges.
    let rows = read_event_rows(result["folder"].as_str().unwrap().as_ref(), "output");
    let devices: Vec<_> = rows.iter().map(|(_, device, _)| device.as_str()).collect();
    assert_eq!(devices, ["feeder"; 2]);
    assert_eq!(lab.run_json("hoppers")[0]["used"], 1);
    assert!(lab.get_chamber_status(1)["tested"].is_null());

    lab.start_session("1 --subject A");
    lab.assert_fails_with("work 1 house_light", "busy with A");
}

#[test]
fn starting_a_squad_of_an_invalid_study_reports_the_error() {
    let (lab, _boards, _daemon) = start_rack();
    let misspelled_study = "name = 'Ladder'
subjects = ['C']
chambers = [2]
phases.one = { protocol = 'fr', sesions = 1 }";

    lab.write_file("studies/ladder.toml", misspelled_study);
    lab.assert_fails_with("start --squad 1 --study Ladder", "sesions");

    lab.write_file(
        "studies/ladder.toml",
        &misspelled_study.replace("sesions", "sessions"),
    );
    lab.assert_fails_with(
        "start --squad 2 --study Ladder",
        "nobody in squad 2 of Ladder is due",
    );
    lab.assert_fails_with(
        "start --squad 1 --study Lader",
        "nobody in squad 1 of Lader is due",
    );
    assert!(lab.get_chamber_status(1)["session"].is_null());
    assert!(lab.get_chamber_status(2)["session"].is_null());
}
