//! Checks the daemon against swapped boards, other daemons, slow clients, a blocked stderr and
//! changes of the calendar clock.

use super::*;
use std::io::Write;
use std::os::{fd::OwnedFd, unix::net::UnixStream};
use std::process::{Command, Stdio};
use std::{fs, time::Duration};

/// Spawns a daemon whose command `configure` has modified, and waits until it responds.
fn spawn_daemon_with(
    lab: &TestLab,
    configure: impl FnOnce(&mut Command) -> &mut Command,
) -> ChildGuard {
    let mut command = lab.build_command("daemon --rack rack.toml --data data");
    command.stderr(Stdio::null());
    let daemon = ChildGuard(configure(&mut command).spawn().unwrap());
    wait_until("the daemon", || {
        if lab.run_unchecked("status").status.success() {
            Some(())
        } else {
            None
        }
    });
    daemon
}

fn read_input_edges(path: &Path) -> Vec<Edge> {
    let mut edges = Vec::new();
    for row in csv::Reader::from_path(path).unwrap().records() {
        let row = row.unwrap();
        if &row[1] == "input" {
            let time_us = to_micros(row[0].parse().unwrap());
            edges.push(Edge::new(time_us, &row[2], &row[3] == "1"));
        }
    }
    edges
}

#[test]
fn boards_that_swap_ports_across_a_restart_are_rejected() {
    let lab = TestLab::new(2, "");
    let processes = [
        lab.spawn_virtual_board(1, "--id a1"),
        lab.spawn_virtual_board(2, "--id a2"),
        lab.spawn_daemon(),
    ];
    wait_until("both ports to be recorded", || {
        let ports = fs::read_to_string(lab.resolve_path("data/.ports.json")).ok()?;
        ports.find("port1")?;
        ports.find("port2")
    });

    drop(processes);
    let _processes = [
        lab.spawn_virtual_board(1, "--id a2"),
        lab.spawn_virtual_board(2, "--id a1"),
        lab.spawn_daemon(),
    ];

    lab.wait_for_chamber_status(1, "a board mismatch", |status| {
        let error = status["trouble"].as_str().unwrap_or_default();
        error.contains("a2 is on the port of board")
    });
    lab.assert_fails_with(
        "start 1 --subject R1 --protocol drl",
        "replace this chamber's `port`",
    );
}

#[test]
fn the_backlog_of_an_abandoned_board_is_saved_before_the_next_session() {
    let (lab, board, daemon, session) = start_session_until_first_pellet("");
    board.send_signal(UNPLUG_CABLE_SIGNAL);
    lab.run_ok("stop 1");
    drop(daemon);
    let _daemon = lab.spawn_daemon();

    board.send_signal(PLUG_IN_CABLE_SIGNAL);
    wait_for_state(&lab, 1, "idle");
    lab.start_session("1 --subject R2 --protocol drl");

    let logged = read_input_edges(&session.join("events.csv"));
    let recovered = read_input_edges(&session.join("unheard.csv"));
    assert!(recovered.len() > 10);
    assert!(
        generate_random_input_edges(1).starts_with(&[logged, recovered].concat()),
        "an edge is lost or duplicated"
    );
    lab.run_ok("verify data/R1");
    let checksums = fs::read_to_string(session.join("SHA256SUMS")).unwrap();
    assert!(checksums.contains("unheard.csv"));
}

#[test]
fn a_second_daemon_on_the_same_data_port_or_socket_is_rejected() {
    let (lab, _board, _daemon, session) = start_session_until_first_pellet("");
    lab.write_file(
        "other.toml",
        "[chambers.1]\nwiring = \"two_lever\"\nport = \"port9\"\n",
    );

    lab.assert_fails_with(
        "daemon --rack other.toml --data data --socket s2",
        "another daemon is using data",
    );
    lab.assert_fails_with(
        "daemon --rack rack.toml --data d2 --socket s2",
        "port1 is in use",
    );
    lab.assert_fails_with(
        "daemon --rack other.toml --data d2",
        "another daemon is listening",
    );

    assert!(!lab.resolve_path("s2").exists());
    assert_session_continues_then_stop_it(&lab, &session);
}

#[test]
fn clients_that_stall_or_never_read_do_not_block_other_clients() {
    let (lab, _board, _daemon, session) = start_session_until_first_pellet("");
    // The error response quotes the name, and so exceeds the socket's buffer.
    let name = "x".repeat(500_000);
    let long_request =
        format!("{{\"control\":{{\"chamber\":\"{name}\",\"control\":\"pause\"}}}}\n");
    let mut clients = Vec::new();
    for request in ["", "\"sta", &long_request] {
        let mut client = UnixStream::connect(lab.resolve_path("socket")).unwrap();
        client.write_all(request.as_bytes()).unwrap();
        clients.push(client);
    }

    assert_eq!(lab.get_chamber_status(1)["state"], "running");

    // A daemon that served clients sequentially would have closed these connections first.
    for client in &mut clients {
        client.write_all(b" ").unwrap();
    }
    assert_session_continues_then_stop_it(&lab, &session);
}

#[test]
fn a_full_or_closed_stderr_does_not_block_the_daemon() {
    for is_closed in [false, true] {
        let (mut stderr, reader) = UnixStream::pair().unwrap();
        stderr
            .set_write_timeout(Some(Duration::from_millis(1)))
            .unwrap();
        while stderr.write(&[b' '; 64]).is_ok() {}
        stderr.set_write_timeout(None).unwrap();
        if is_closed {
            drop(reader);
        }
        let lab = TestLab::new(1, "");
        let _board = spawn_scripted_board(&lab, 1);

        let _daemon = spawn_daemon_with(&lab, |command| command.stderr(OwnedFd::from(stderr)));

        assert_session_continues_then_stop_it(&lab, &start_fr_3(&lab, 1, ""));
    }
}

/// Atomically sets the offset that libfaketime adds to the daemon's calendar clock.
fn set_clock_offset(lab: &TestLab, offset: &str) {
    lab.write_file("clock.new", offset);
    fs::rename(lab.resolve_path("clock.new"), lab.resolve_path("clock")).unwrap();
}

fn spawn_daemon_with_fake_clock(lab: &TestLab, time_zone: &str) -> ChildGuard {
    let library = format!(
        "/usr/lib/{}-linux-gnu/faketime/libfaketimeMT.so.1",
        std::env::consts::ARCH
    );
    spawn_daemon_with(lab, |command| {
        command
            .env("FAKETIME_TIMESTAMP_FILE", lab.resolve_path("clock"))
            .env("LD_PRELOAD", library)
            .env("FAKETIME_NO_CACHE", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("TZ", time_zone)
    })
}

#[test]
#[ignore = "needs libfaketime"]
fn changing_the_calendar_clock_or_time_zone_changes_no_interval() {
    let lab = TestLab::new(1, "");
    set_clock_offset(&lab, "-400d");
    let _board = spawn_scripted_board(&lab, 1);
    let daemon = spawn_daemon_with_fake_clock(&lab, "GMT0");
    let session = start_fr_3(&lab, 1, "");
    let start_time = lab.get_chamber_status(1)["session"]["started"].take();
    let start_time = chrono::DateTime::parse_from_rfc3339(start_time.as_str().unwrap()).unwrap();
    assert!(
        (chrono::Utc::now() - start_time.to_utc()).num_days() >= 399,
        "libfaketime is not active"
    );

    for offset in ["+1d", "-401d"] {
        set_clock_offset(&lab, offset);
        wait_for_next_pellet(&lab, 1);
    }
    assert!(read_event_rows(&session, "alarm").is_empty());

    drop(daemon);
    let _daemon = spawn_daemon_with_fake_clock(&lab, "EST5");
    assert_session_continues_then_stop_it(&lab, &session);
    assert!(read_event_rows(&session, "unknown").is_empty());
}
