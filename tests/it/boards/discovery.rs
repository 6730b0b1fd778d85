//! Checks that boards are found by id, on any port, and that incompatible firmware is rejected.

use super::mock_port::MockPort;
use super::{BOARD_ID, RACK, create_scripted_lab, generate_toggles, read_times_us};
use crate::lab::{TestLab, read_json};
use operant_board::frame;
use rustix::process::Signal;
use serde_json::json;
use std::{fs, os::unix::fs::symlink, thread, time::Duration};

#[test]
fn boards_are_listed_by_id_and_one_in_use_is_not_probed() {
    let lab = TestLab::new(0, RACK);
    assert!(lab.run_ok("boards").contains("No board"));

    let _boards = [
        lab.spawn_virtual_board(1, "--id b2"),
        lab.spawn_virtual_board(2, "--id a1"),
    ];
    let _daemon = lab.spawn_daemon();
    lab.wait_for_chamber_status(1, "the board", |status| status["state"] == "idle");

    let port_1 = fs::read_link(lab.resolve_path("port1")).unwrap();
    let port_2 = fs::read_link(lab.resolve_path("port2")).unwrap();
    let expected = json!([
        { "id": BOARD_ID, "port": port_2, "simulated": true,
          "in_use": true, "firmware": null, "trouble": null },
        { "id": "00000000000000b2", "port": port_1, "simulated": true,
          "in_use": false, "firmware": frame::VERSION, "trouble": null },
    ]);
    assert_eq!(lab.run_json("boards")["boards"], expected);
    assert!(lab.run_ok("boards").contains("in use"));
    lab.assert_fails_with("selftest a1", "if that is the daemon, stop it first");
    lab.assert_fails_with("selftest", "several boards");
    lab.assert_fails_with("selftest c3", "is not plugged in");
}

#[test]
fn a_stale_link_does_not_resolve_to_a_new_board_on_the_same_terminal() {
    let lab = TestLab::new(0, "");
    let boards_directory = lab.resolve_path("boards");
    fs::create_dir(&boards_directory).unwrap();
    symlink(lab.resolve_path("port1"), boards_directory.join(BOARD_ID)).unwrap();
    // File timestamps have a resolution of a few milliseconds.
    thread::sleep(Duration::from_millis(30));
    let _new_board = lab.spawn_virtual_board(1, "--id b2");

    let boards = lab.run_json("boards")["boards"].take();

    assert_eq!(boards[0]["id"], "00000000000000b2");
    assert_eq!(boards.get(1), None);
}

#[test]
fn a_session_reconnects_to_its_board_on_another_port_and_loses_no_edge() {
    let edges = generate_toggles("magazine", 100_000, 50_000, 20_000);
    let lab = create_scripted_lab(&edges);
    let _board = lab.spawn_virtual_board(1, &format!("--id {BOARD_ID} --inputs inputs.csv"));
    let first_port = MockPort::spawn_proxy(&lab, "port1");
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol blink.toml");
    lab.wait_for_chamber_status(1, "a response", |status| {
        status["session"]["responses"]["magazine"] != 0
    });

    // While the first terminal is open, the second cannot reuse its number.
    let first_path = first_port.terminal_path.clone();
    let _first_terminal = fs::File::open(&first_path).unwrap();
    drop(first_port);
    lab.wait_for_chamber_status(1, "the disconnect", |status| {
        status["state"] == "interrupted"
    });
    let second_port = MockPort::spawn_proxy(&lab, "port1");
    assert_ne!(second_port.terminal_path, first_path);
    lab.wait_for_chamber_status(1, "the reconnect", |status| status["state"] == "running");
    lab.run_ok("stop 1");

    let logged_times_us = read_times_us(&session, "input", "magazine");
    assert!(logged_times_us.len() > 10);
    for (&time_us, edge) in logged_times_us.iter().zip(&edges) {
        assert_eq!(time_us, edge.time_us);
    }
    assert_eq!(read_times_us(&session, "board", "boot").len(), 1);
    lab.run_ok("verify data");
}

#[test]
fn a_chamber_keeps_its_own_board_when_two_swap_ports() {
    let lab = TestLab::new(0, RACK);
    let original_boards = [
        lab.spawn_virtual_board(1, "--id a1"),
        lab.spawn_virtual_board(2, "--id b2"),
    ];
    let _daemon = lab.spawn_daemon();
    let session = lab.start_session("1 --subject A --protocol concurrent_vi");
    lab.wait_for_chamber_status(1, "the start", |status| {
        status["session"]["states"][0] == "choice"
    });

    for mut board in original_boards {
        board.send_signal(Signal::TERM);
        board.0.wait().unwrap();
    }
    let _swapped_boards = [
        lab.spawn_virtual_board(1, "--id b2"),
        lab.spawn_virtual_board(2, "--id a1"),
    ];
    lab.wait_for_chamber_status(1, "the session to resume", |status| {
        status["session"]["gaps"][0]["length_s"].is_number()
    });

    let boards = lab.run_json("boards")["boards"].take();
    assert_eq!(boards[0]["in_use"], true);
    assert_eq!(boards[1]["in_use"], false);
    let summary = lab.run_json("stop 1")["summary"].take();
    assert_eq!(summary["gaps"][0]["cause"], "reset");
    assert_eq!(read_json(session.join("session.json"))["board"], BOARD_ID);
    lab.run_ok("verify data");
}

#[test]
fn another_firmware_version_is_rejected_with_the_remedy() {
    let lab = TestLab::new(0, RACK);
    let version = frame::VERSION + 1;
    let (_board, commands) = MockPort::spawn_ping_responder(&lab, version);
    let remedy = "operant flash";

    assert_eq!(lab.run_json("boards")["boards"][0]["firmware"], version);
    assert!(lab.run_ok("boards").contains(remedy));
    lab.assert_fails_with("selftest --yes", remedy);

    let _daemon = lab.spawn_daemon();
    lab.wait_for_chamber_status(1, "the remedy", |status| {
        status["trouble"].to_string().contains(remedy)
    });
    lab.assert_fails_with("start 1 --subject A --protocol concurrent_vi", remedy);
    assert!(!lab.resolve_path("data/A").exists());
    assert_eq!(commands.try_recv().ok(), None);
}
