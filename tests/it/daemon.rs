//! Runs the daemon and virtual boards as real processes, connected by pseudo-terminals.

use crate::lab::{
    ChildGuard, TestLab, load_sessions, load_table_rows, read_event_rows, read_json, wait_until,
};
use operant_analysis::tables::DayRow;
use rustix::process::Signal;
use serde_json::Value;
use std::os::unix::{fs::PermissionsExt, net::UnixStream};
use std::path::{Path, PathBuf};
use std::{fs, thread, time::Duration};

/// Runs `simulate` with `arguments`, and returns the session's directory.
fn simulate_session(lab: &TestLab, arguments: &str) -> PathBuf {
    let result = lab.run_json(&format!("simulate --data data {arguments}"));
    lab.resolve_path(result["folder"].as_str().unwrap())
}

fn count_verified_sessions(lab: &TestLab) -> usize {
    let result = lab.run_json("verify data");
    result["sessions"].as_array().unwrap().len()
}

/// Returns the time and value of each row of `kind` for `device`.
fn read_device_rows(session: &Path, kind: &str, device: &str) -> Vec<(f64, String)> {
    let mut rows = Vec::new();
    for (time_s, name, value) in read_event_rows(session, kind) {
        if name == device {
            rows.push((time_s, value));
        }
    }
    rows
}

#[test]
fn chambers_run_their_own_protocols_and_stop_independently() {
    let lab = TestLab::new(3, "");
    let _boards = [
        lab.spawn_virtual_board(1, "--speed 500"),
        lab.spawn_virtual_board(2, "--speed 500"),
        lab.spawn_virtual_board(3, ""),
    ];
    let _daemon = lab.spawn_daemon();

    let slow_session = lab.start_session("3 --subject C --protocol concurrent_vi");
    let vi_session =
        lab.start_session("1 --subject A --protocol concurrent_vi --set session_length=5min");
    let risky_session =
        lab.start_session("2 --subject B --protocol risky_choice --set free_trials=4 --seed 7");

    assert_eq!(
        lab.wait_for_session_close_and_fits(1)["summary"]["clock_s"],
        300.0
    );
    assert_eq!(
        lab.wait_for_session_close_and_fits(2)["summary"]["trials"],
        12
    );
    assert_eq!(lab.get_chamber_status(3)["state"], "running");
    assert_eq!(lab.run_json("stop 3")["summary"]["ending"], "stopped");
    assert_eq!(count_verified_sessions(&lab), 3);

    // The table has a header line and 12 trials.
    let trials = fs::read_to_string(risky_session.join("trials.csv")).unwrap();
    assert_eq!(trials.lines().count(), 13);
    assert!(!vi_session.join("trials.csv").exists());
    let reason = read_json(risky_session.join("fits.json"))["q_learning"]["not_fitted"].to_string();
    assert!(reason.contains("too little data"), "{reason}");
    let header = read_json(risky_session.join("session.json"));
    assert_eq!(header["seed"], 7);
    assert_eq!(header["params"]["free_trials"]["from"], "--set");

    let light_edges = read_device_rows(&slow_session, "output", "house_light");
    assert_eq!(light_edges[0].1, "1");
    assert_eq!(light_edges.last().unwrap().1, "0");
}

#[test]
fn an_invalid_start_is_rejected_and_creates_no_files() {
    let lab = TestLab::new(3, "");
    lab.assert_fails_with(
        "start 1 --subject A --protocol concurrent_vi",
        "no daemon is running",
    );

    let _boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, ""));
    let _daemon = lab.spawn_daemon();
    lab.write_file("broken.toml", "ends = { after = \"1 min\"\n");
    let tone_protocol = r#"ends = { after = "1 min" }
[states.on]
hold = ["tone"]
"#;
    lab.write_file("tone.toml", tone_protocol);
    for (arguments, expected_error) in [
        ("1 --subject A --protocol broken.toml", "broken.toml:1:"),
        ("1 --subject A --protocol tone.toml", "tone.toml:3:10"),
        (
            "1 --subject A --protocol absent.toml",
            "cannot read absent.toml",
        ),
        (
            "1 --subject A --protocol concurrent_vi --set vi_c=1s",
            "vi_c",
        ),
        (
            "1 --subject A --protocol concurrent_vi --set vi_a=10",
            "no unit",
        ),
        (
            "9 --subject A --protocol concurrent_vi",
            "there is no chamber 9",
        ),
        ("3 --subject A --protocol concurrent_vi", "there is no port"),
    ] {
        lab.assert_fails_with(&format!("start {arguments}"), expected_error);
    }
    lab.assert_fails_with("stop 1", "no session is running");
    assert!(!lab.resolve_path("data/A").exists());

    lab.start_session("1 --subject A --protocol concurrent_vi");
    lab.assert_fails_with(
        "start 1 --subject B --protocol concurrent_vi",
        "chamber 1 is busy with A",
    );
    lab.assert_fails_with(
        "start 2 --subject A --protocol concurrent_vi",
        "A is in chamber 1 already",
    );
    assert!(!lab.resolve_path("data/B").exists());
}

#[test]
fn rack_ceilings_override_the_protocol() {
    let lab = TestLab::new(2, "[ceilings]\ntime = \"10 min\"\npellets = 5\n");
    let _boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, "--speed 1000"));
    let _daemon = lab.spawn_daemon();

    lab.start_session("1 --subject A --protocol lever_training_fr1");
    lab.start_session("2 --subject B --protocol concurrent_test");

    let pellet_limited = lab.wait_for_session_close_and_fits(1);
    let time_limited = lab.wait_for_session_close_and_fits(2);
    assert_eq!(pellet_limited["summary"]["ending"], "pellet_ceiling");
    assert_eq!(pellet_limited["summary"]["pellets"], 5);
    assert_eq!(time_limited["summary"]["ending"], "time_ceiling");
    assert_eq!(time_limited["summary"]["duration_s"], 600.0);
}

#[test]
fn a_failed_fit_appears_in_status_and_leaves_the_log_valid() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "--speed 1000");
    let _daemon = lab.spawn_daemon();
    let arguments = "1 --subject A --protocol risky_choice --set free_trials=2";
    let first_session = lab.start_session(arguments);
    lab.wait_for_session_close_and_fits(1);
    // Without the log, the table cannot be regenerated.
    fs::remove_file(first_session.join("trials.csv")).unwrap();
    fs::remove_file(first_session.join("events.csv")).unwrap();

    let second_session = lab.start_session(arguments);

    let closed = lab.wait_for_session_close_and_fits(1);
    assert!(closed["error"].as_str().unwrap().contains("trials.csv"));
    assert!(lab.run_ok("status").contains("FAILED"));
    lab.run_ok(&format!("verify {}", second_session.display()));
}

#[test]
fn sessions_in_the_same_second_or_with_unusual_subject_names_get_distinct_directories() {
    let lab = TestLab::new(0, "");

    let mut directories = Vec::new();
    for subject in ["A", "A", "A", "../A", "..", "a/b", "a%2Fb", "Zoë~2", "-x"] {
        let arguments = format!("concurrent_vi --set session_length=5s --subject={subject}");
        directories.push(simulate_session(&lab, &arguments).canonicalize().unwrap());
    }

    let data_directory = lab.resolve_path("data").canonicalize().unwrap();
    for directory in &directories {
        let subject_directory = directory.parent().unwrap();
        assert_eq!(subject_directory.parent().unwrap(), data_directory);
    }
    directories.sort();
    directories.dedup();
    assert_eq!(directories.len(), 9);
    assert_eq!(count_verified_sessions(&lab), 9);
}

#[test]
fn verify_reports_the_first_row_that_differs() {
    let lab = TestLab::new(0, "");
    let session = simulate_session(&lab, "concurrent_vi --seed 1 --set session_length=2min");
    let log_path = session.join("events.csv");
    let mode = fs::metadata(&log_path).unwrap().permissions().mode();
    assert_eq!(mode & 0o222, 0, "a closed log must be read-only");

    let log = fs::read_to_string(&log_path).unwrap();
    let pellet_row = ",output,feeder,1";
    let line_number = 1 + log
        .lines()
        .position(|line| line.contains(pellet_row))
        .unwrap();
    let edited_log = log.replacen(pellet_row, ",output,decoy_feeder,1", 1);
    fs::remove_file(&log_path).unwrap();
    fs::write(&log_path, edited_log).unwrap();

    lab.assert_fails_with(
        "verify data",
        &format!("events.csv:{line_number} is the first row that differs"),
    );
    lab.assert_fails_with("verify data", "events.csv has changed");
}

fn list_aic_values(result: &Value) -> Vec<f64> {
    let fits = result["fits"].as_array().unwrap();
    fits.iter()
        .map(|fit| fit["aic"].as_f64().unwrap())
        .collect()
}

#[test]
fn fitting_a_data_directory_reproduces_the_fits_made_at_close() {
    let lab = TestLab::new(0, "");

    let risky = lab.run_json("simulate risky_choice --data data --subject R --sessions 3 --seed 1");
    let expected = list_aic_values(&risky["fits"]["q_learning"]);
    assert_eq!(expected.len(), 6);
    assert_eq!(list_aic_values(&lab.run_json("fit rl data")), expected);

    lab.run_ok("simulate drl --data single --seed 1");
    lab.assert_fails_with("fit averaging single", "no closed session");

    let vi = lab.run_json("simulate concurrent_vi --data data --subject V --sessions 4 --seed 1");
    let preference = vi["summary"]["choice"]["preference"].as_f64().unwrap();
    assert!(
        preference > 0.7,
        "expected a preference for the richer lever"
    );
    assert_eq!(list_aic_values(&vi["fits"]["averaging"]).len(), 3);
    let result = lab.run_json("fit averaging data --model twr");
    assert_eq!(result["fits"][0]["days"][3]["day"], 4);
}

#[test]
fn sigterm_and_sigint_leave_the_chamber_safe() {
    // The protocol holds the house light and both levers.
    const HELD_OUTPUT_COUNT: usize = 3;
    for signal in [Signal::TERM, Signal::INT] {
        let lab = TestLab::new(1, "");
        let _board = lab.spawn_virtual_board(1, "");
        let mut daemon = lab.spawn_daemon();
        let session = lab.start_session("1 --subject A --protocol concurrent_test");
        wait_until("the outputs to turn on", || {
            match read_event_rows(&session, "output").len() {
                HELD_OUTPUT_COUNT => Some(()),
                _ => None,
            }
        });

        daemon.send_signal(signal);

        assert!(daemon.0.wait().unwrap().success());
        let (_, cause, _) = read_event_rows(&session, "safe").pop().unwrap();
        assert_eq!(cause, "shutdown");
        let outputs = read_event_rows(&session, "output");
        let offset_count = outputs.iter().filter(|(_, _, level)| level == "0").count();
        assert_eq!(offset_count, HELD_OUTPUT_COUNT);
    }
}

/// Returns a protocol of 1 s that turns on `light` after 0.5 s.
fn format_light_protocol(light: &str) -> String {
    format!(
        r#"ends = {{ after = "1 s" }}
[states.a]
when = {{ after = "0.5 s", goto = "b" }}
[states.b]
hold = "{light}"
"#
    )
}

#[test]
fn a_protocol_edit_affects_the_next_session_but_not_the_running_one() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    lab.write_file("light.toml", &format_light_protocol("house_light"));

    for expected_light in ["house_light", "left_key"] {
        let session = lab.start_session("1 --subject A --protocol light.toml");
        lab.write_file("light.toml", &format_light_protocol("left_key"));
        lab.wait_for_session_close_and_fits(1);

        let (_, first_output, _) = &read_event_rows(&session, "output")[0];
        assert_eq!(first_output, expected_light);
        let saved_protocol = fs::read_to_string(session.join("protocol.toml")).unwrap();
        assert_eq!(saved_protocol, format_light_protocol(expected_light));
    }
}

#[test]
fn a_session_can_be_yoked_to_a_recorded_one() {
    let lab = TestLab::new(0, "");
    let protocol = r#"ends = { after = "1 h" }
[schedules]
master = { yoked = true }
[states.wait]
when = { earned = "master", deliver = { feeder = "master.last" } }"#;
    lab.write_file("yoked.toml", protocol);
    let master = simulate_session(&lab, "risky_choice --set free_trials=2 --seed 1");
    lab.assert_fails_with("simulate yoked.toml --data data", "--yoke");

    let yoked = simulate_session(&lab, &format!("yoked.toml --yoke {}", master.display()));

    let expected = read_device_rows(&master, "deliver", "feeder");
    assert!(expected.len() >= 8);
    assert_eq!(read_device_rows(&yoked, "deliver", "feeder"), expected);
}

fn count_open_files(process: &ChildGuard) -> usize {
    let directory = format!("/proc/{}/fd", process.0.id());
    fs::read_dir(directory).unwrap().count()
}

#[test]
fn excess_clients_are_queued_so_that_file_descriptors_remain_for_sessions() {
    let lab = TestLab::new(1, "");
    let daemon = lab.spawn_daemon();
    let initial_count = count_open_files(&daemon);

    let clients: Vec<_> = (0..220)
        .map(|_| UnixStream::connect(lab.resolve_path("socket")).unwrap())
        .collect();
    wait_until("the first clients to be accepted", || {
        if count_open_files(&daemon) > initial_count + 100 {
            Some(())
        } else {
            None
        }
    });
    thread::sleep(Duration::from_millis(200));

    assert!(count_open_files(&daemon) < initial_count + 140);
    drop(clients);
    lab.run_ok("status");
}

#[test]
fn a_session_whose_schedule_changed_is_fitted_on_obtained_rates() {
    let lab = TestLab::new(1, "");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject A --protocol concurrent_vi --set vi_a=1h");

    lab.run_ok("set 1 vi_a=2h");
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);

    let sessions = load_sessions(&lab.resolve_path("data")).unwrap();
    let day = load_table_rows::<DayRow>(&sessions).rows[0].values;
    assert_eq!(day.programmed_rates, day.obtained_rates);
}

#[test]
fn start_is_rejected_if_the_studies_directory_is_unreadable() {
    let lab = TestLab::new(1, "");
    lab.write_file("studies", "not a directory");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with(
        "start 1 --subject A --protocol drl",
        "studies cannot be used",
    );
}
