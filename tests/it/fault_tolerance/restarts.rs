//! Checks how a session recovers from the loss of its daemon or its board.

use super::*;
use crate::lab::read_json;
use std::{fs, thread::sleep, time::Duration};

/// Longer than the board's watchdog timeout.
const GAP_DURATION: Duration = Duration::from_millis(1300);

/// Applies `edit` to the file at `path`, which may be read-only, and returns the new text.
fn rewrite_file(path: &Path, edit: impl FnOnce(String) -> String) -> String {
    let text = edit(fs::read_to_string(path).unwrap());
    fs::remove_file(path).unwrap();
    fs::write(path, &text).unwrap();
    text
}

fn get_micros(object: &Value, key: &str) -> i64 {
    to_micros(object[key].as_f64().unwrap())
}

#[test]
fn a_short_gap_resumes_in_the_same_log_after_a_partial_line() {
    let (lab, _board, daemon, session) = start_session_until_first_pellet("");

    drop(daemon);
    rewrite_file(&session.join("events.csv"), |log| log + "9.99,input,left_k");
    sleep(GAP_DURATION);
    let _daemon = lab.spawn_daemon();

    wait_for_row(&session, "resumed");
    assert_session_continues_then_stop_it(&lab, &session);
    let summary = read_json(session.join("summary.json"));
    let gaps = summary["gaps"].as_array().unwrap();
    let total_gap_us: i64 = gaps.iter().map(|gap| get_micros(gap, "length_s")).sum();
    assert!(total_gap_us > 400_000);
    assert!(read_event_rows(&session, "unknown").is_empty());
    assert_eq!(
        get_micros(&summary, "duration_s") - get_micros(&summary, "clock_s"),
        total_gap_us
    );
}

#[test]
fn a_new_daemon_resumes_the_session_after_sigterm() {
    let (lab, _board, mut daemon, session) = start_session_until_first_pellet("");

    daemon.send_signal(Signal::TERM);
    assert!(daemon.0.wait().unwrap().success());
    let _daemon = lab.spawn_daemon();

    assert_session_continues_then_stop_it(&lab, &session);
    let safe_rows = read_event_rows(&session, "safe");
    assert!(safe_rows.iter().any(|(_, cause, _)| cause == "shutdown"));
}

#[test]
fn a_long_gap_raises_an_alarm_and_waits_for_the_operator() {
    let lab = TestLab::new(2, "[recovery]\nresume_within = \"1 s\"\n");
    let _boards = [1, 2].map(|chamber| spawn_scripted_board(&lab, chamber));
    let daemon = lab.spawn_daemon();
    let sessions = [1, 2].map(|chamber| start_fr_3(&lab, chamber, ""));
    wait_for_row(&sessions[1], "input");

    drop(daemon);
    sleep(2 * GAP_DURATION);
    let _daemon = lab.spawn_daemon();

    for chamber in [1, 2] {
        wait_for_alarm(&lab, chamber, "interrupted");
        assert_eq!(lab.get_chamber_status(chamber)["state"], "interrupted");
    }
    let status = lab.run_ok("status");
    assert!(status.contains("check the animal, then resume or stop"));

    lab.run_ok("resume 1");
    assert_session_continues_then_stop_it(&lab, &sessions[0]);

    let summary = lab.run_json("stop 2")["summary"].take();
    assert_eq!(summary["ending"], "stopped");
    assert!(summary["gaps"].as_array().unwrap().last().unwrap()["length_s"].is_null());
    assert_log_matches_script(&lab, 2, &sessions[1]);
}

#[test]
fn a_long_gap_without_a_resume_closes_as_interrupted() {
    let (lab, _board, daemon, session) = start_session_until_first_pellet(
        "[recovery]\nresume_within = \"1 s\"\ngive_up_after = \"1 s\"\n",
    );

    drop(daemon);
    sleep(2 * GAP_DURATION);
    let _daemon = lab.spawn_daemon();
    lab.wait_for_session_close_and_fits(1);

    let summary = read_json(session.join("summary.json"));
    assert_eq!(summary["ending"], "interrupted");
    assert!(has_alarm(&summary, "interrupted"));
    assert!(summary["pellets"].as_u64() > Some(0));
    assert_log_matches_script(&lab, 1, &session);
}

#[test]
fn a_log_that_cannot_be_replayed_is_sealed_unchanged() {
    struct Case {
        file: &'static str,
        original: &'static str,
        replacement: &'static str,
        error: &'static str,
    }
    let cases = [
        Case {
            file: "events.csv",
            original: ",earned,poke,1",
            replacement: ",earned,poke,7",
            error: "does not replay",
        },
        Case {
            file: "events.csv",
            original: ",earned,poke,1",
            replacement: ",earned poke 1",
            error: "a row has seven columns",
        },
        Case {
            file: "session.json",
            original: "\"semantics\": ",
            replacement: "\"semantics\": 9",
            error: "another version of the engine",
        },
    ];
    for case in cases {
        let (lab, _board, daemon, session) = start_session_until_first_pellet("");
        drop(daemon);
        rewrite_file(&session.join(case.file), |text| {
            text.replacen(case.original, case.replacement, 1)
        });
        let log = fs::read(session.join("events.csv")).unwrap();

        let _daemon = lab.spawn_daemon();

        assert_eq!(
            lab.wait_for_session_close_and_fits(1)["summary"]["ending"],
            "interrupted"
        );
        assert!(lab.run_ok("status").contains(case.error));
        assert_eq!(fs::read(session.join("events.csv")).unwrap(), log);
        assert_eq!(
            lab.run_unchecked("verify data").status.success(),
            case.file != "events.csv"
        );
        start_fr_3(&lab, 1, "");
        wait_for_next_pellet(&lab, 1);
    }
}

#[test]
fn rows_after_zeroed_bytes_in_the_log_are_preserved() {
    let (lab, _board, daemon, session) = start_session_until_first_pellet("");
    drop(daemon);
    let log = rewrite_file(&session.join("events.csv"), |log| {
        log.replacen(",earned,", &"\0".repeat(8), 1)
    });
    let row_offset = log[..log.find('\0').unwrap()].rfind('\n').unwrap() + 1;

    let _daemon = lab.spawn_daemon();

    let stranded_path = session.join(format!("stranded-{row_offset}.txt"));
    assert_eq!(
        fs::read_to_string(stranded_path).unwrap(),
        log[row_offset..]
    );
    assert_session_continues_then_stop_it(&lab, &session);
}

/// Spawns a daemon, waits until it has recorded the checksum of the fits, and checks the log.
fn assert_new_daemon_completes_fits(lab: &TestLab, session: &Path) {
    let _daemon = lab.spawn_daemon();
    wait_until("the checksum of the fits", || {
        fs::read_to_string(session.join("SHA256SUMS"))
            .ok()?
            .find("fits")
    });
    assert_log_matches_script(lab, 1, session);
}

#[test]
fn incomplete_files_left_by_a_kill_are_completed_or_ignored() {
    let (lab, _board, daemon, session) = start_session_until_first_pellet("");
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    drop(daemon);
    lab.write_file("data/R1/2020-01-01_000000/events.csv", "");
    fs::write(session.join(".tmpAbCdEf"), "{").unwrap();

    rewrite_file(&session.join("SHA256SUMS"), |checksums| {
        checksums
            .split_inclusive('\n')
            .filter(|line| !line.contains("fits"))
            .collect()
    });
    assert_new_daemon_completes_fits(&lab, &session);

    for file in ["SHA256SUMS", "fits.json"] {
        fs::remove_file(session.join(file)).unwrap();
    }
    assert_new_daemon_completes_fits(&lab, &session);

    fs::remove_file(session.join("session.json")).unwrap();
    lab.assert_fails_with("verify data", "session.json");
}

#[test]
fn an_unplugged_board_is_found_again_by_id_and_loses_no_event() {
    let lab = TestLab::new(
        0,
        "[chambers.1]\nwiring = \"two_lever\"\nboard = \"00000000000000b1\"\n",
    );
    let board = spawn_board_with_inputs(&lab, 1, &generate_random_input_edges(1), "--id b1");
    let _daemon = lab.spawn_daemon();
    let session = start_fr_3(&lab, 1, "");
    wait_for_next_pellet(&lab, 1);

    board.send_signal(UNPLUG_CABLE_SIGNAL);
    wait_for_alarm(&lab, 1, "board_silent");
    assert!(lab.resolve_path("port1").symlink_metadata().is_err());
    let status = lab.run_ok("status");
    assert!(status.contains("ALARM: the board is not answering"));

    board.send_signal(PLUG_IN_CABLE_SIGNAL);
    assert_session_continues_then_stop_it(&lab, &session);
    assert!(read_event_rows(&session, "unknown").is_empty());
    let summary = read_json(session.join("summary.json"));
    assert!(has_alarm(&summary, "board_silent"));
}

#[test]
fn a_session_can_be_stopped_while_its_board_is_unplugged() {
    let (lab, board, _daemon, session) = start_session_until_first_pellet("");
    board.send_signal(UNPLUG_CABLE_SIGNAL);
    lab.wait_for_chamber_status(1, "a port error", |status| status["trouble"].is_string());

    assert_eq!(lab.run_json("stop 1")["summary"]["ending"], "stopped");
    let (_, last_board_event, _) = read_event_rows(&session, "board").pop().unwrap();
    assert_eq!(last_board_event, "abandoned");
    lab.run_ok("verify data");

    board.send_signal(PLUG_IN_CABLE_SIGNAL);
    wait_for_state(&lab, 1, "idle");
    start_fr_3(&lab, 1, "");
    wait_for_next_pellet(&lab, 1);
}
