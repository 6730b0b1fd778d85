//! Tests of installation: `init`, `doctor`, `open` and the daemon's systemd notifications.

use crate::lab::{ChildGuard, TestLab, wait_until};
use rustix::process::Signal;
use serde_json::json;
use std::fs;
use std::io::{Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixDatagram;
use std::process::Stdio;
use std::time::{Duration, UNIX_EPOCH};

/// Returns a lab directory with no files, not even `rack.toml`.
fn create_empty_lab() -> TestLab {
    TestLab {
        temp_directory: tempfile::tempdir().unwrap().into(),
    }
}

fn read_text(lab: &TestLab, name: &str) -> String {
    fs::read_to_string(lab.resolve_path(name)).unwrap()
}

fn receive_notification(socket: &UnixDatagram) -> String {
    let mut buffer = [0; 64];
    let length = socket.recv(&mut buffer).unwrap();
    String::from_utf8_lossy(&buffer[..length]).trim().to_owned()
}

#[test]
fn init_detects_boards_and_overwrites_no_file() {
    let lab = create_empty_lab();
    let _board = lab.spawn_virtual_board(1, "--id 00000000000000a1");

    lab.run_ok("init .");
    let rack = read_text(&lab, "rack.toml");
    assert!(rack.contains("\nboard = \"00000000000000a1\""), "{rack}");
    lab.run_ok("check rack.toml wirings/two_lever.toml");

    lab.write_file("protocols/drl.toml", "mine");
    fs::remove_file(lab.resolve_path("schemas/rack.json")).unwrap();
    let result = lab.run_json("init . --virtual 3");
    assert_eq!(result["written"], json!(["schemas/rack.json"]));
    assert_eq!(read_text(&lab, "protocols/drl.toml"), "mine");
    assert_eq!(read_text(&lab, "rack.toml"), rack);

    lab.assert_fails_with("init rack.toml", "cannot make the folder rack.toml");
}

#[test]
fn files_truncated_by_a_power_failure_are_regenerated() {
    let lab = create_empty_lab();
    lab.run_ok("init . --virtual 1");
    lab.run_ok("simulate drl --data data --set session_length=1min");
    assert!(lab.run_ok("review").contains("no second copy"));
    lab.run_ok("report");
    let expected_page = read_text(&lab, "data/reports/index.html");

    let temporary_file = "data/reports/.operant-unfinished-abcdef";
    for name in [
        "protocols/drl.toml",
        "data/reports/index.html",
        temporary_file,
    ] {
        lab.write_file(name, "");
    }
    let file = fs::File::open(lab.resolve_path(temporary_file)).unwrap();
    file.set_modified(UNIX_EPOCH).unwrap();
    drop(file);

    assert_eq!(
        lab.run_json("init .")["written"],
        json!(["protocols/drl.toml"])
    );
    assert_eq!(lab.run_json("report")["written"], 1);
    assert_eq!(read_text(&lab, "data/reports/index.html"), expected_page);
    assert!(!lab.resolve_path(temporary_file).exists());
}

#[test]
fn doctor_reports_each_problem_with_its_remedy() {
    let lab = TestLab::new(2, "[alarms]\ncommand = [\"./page-me\"]\n");
    lab.assert_fails_with("doctor", "FAILED  daemon: no daemon is running");

    // The alarm command is not executable, and chamber 2 has no board.
    lab.write_file("page-me", "#!/bin/sh\n");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    lab.wait_for_chamber_status(1, "the board", |status| status["state"] == "idle");

    for expected in [
        "boards: chamber 2: there is no port",
        "second copy: there is none",
        "chmod +x",
        "ok      disk",
    ] {
        lab.assert_fails_with("doctor", expected);
    }
}

#[test]
fn open_passes_the_browser_a_url_without_a_token_that_redirects_to_the_page() {
    let lab = TestLab::new(1, "");
    let _daemon = lab.spawn_daemon();
    // The mock browser launcher records its argument.
    lab.write_file("bin/xdg-open", "#!/bin/sh\necho \"$1\" > opened\n");
    let executable = fs::Permissions::from_mode(0o755);
    fs::set_permissions(lab.resolve_path("bin/xdg-open"), executable).unwrap();

    let mut command = lab.build_command("open");
    command.env("PATH", lab.resolve_path("bin"));
    let mut open_process = ChildGuard(command.stdout(Stdio::null()).spawn().unwrap());
    let url = wait_until("the browser launch", || {
        let argument = fs::read_to_string(lab.resolve_path("opened"));
        argument.ok().filter(|text| text.ends_with('\n'))
    });
    let address = url
        .strip_prefix("http://")
        .unwrap()
        .strip_suffix("/\n")
        .unwrap();
    let mut connection = TcpStream::connect(address).unwrap();
    connection.write_all(b"GET / HTTP/1.0\r\n\r\n").unwrap();
    let mut response = String::new();
    connection.read_to_string(&mut response).unwrap();

    let expected_header = format!("location: {}", lab.run_ok("open --print").trim());
    assert!(response.contains(&expected_header), "{response}");
    assert!(open_process.0.wait().unwrap().success());
}

#[test]
fn daemon_sends_ready_watchdog_and_stopping_notifications() {
    let lab = create_empty_lab();
    lab.assert_fails_with("daemon", "operant init");
    lab.run_ok("init . --virtual 2");
    let socket = UnixDatagram::bind(lab.resolve_path("notify")).unwrap();
    socket
        .set_read_timeout(Some(Duration::from_secs(60)))
        .unwrap();

    let mut command = lab.build_command("daemon");
    command
        .env("NOTIFY_SOCKET", lab.resolve_path("notify"))
        .env("WATCHDOG_USEC", "400000");
    let daemon = ChildGuard(command.stderr(Stdio::null()).spawn().unwrap());

    assert_eq!(receive_notification(&socket), "READY=1");
    assert_eq!(lab.get_chamber_status(2)["state"], "offline");
    for _ in 0..3 {
        assert_eq!(receive_notification(&socket), "WATCHDOG=1");
    }

    daemon.send_signal(Signal::TERM);
    let mut notification = receive_notification(&socket);
    while notification == "WATCHDOG=1" {
        notification = receive_notification(&socket);
    }
    assert_eq!(notification, "STOPPING=1");
}
