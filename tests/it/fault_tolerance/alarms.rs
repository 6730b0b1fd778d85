//! Follows each live alarm from its cause to `status`, the summary and the rack's alarm command.

use super::*;
use crate::lab::read_json;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, Resource, Rlimit, prlimit};
use std::fs;

/// Returns `count` pokes from 0.5 s, each active for half of `period_us`.
fn generate_pokes(count: i64, period_us: i64) -> Vec<Edge> {
    (0..2 * count)
        .map(|index| Edge::new(500_000 + index * period_us / 2, "left_key", index % 2 == 0))
        .collect()
}

/// Writes `sensed.toml`, in which the right key's input is the feeder's pellet sensor.
fn write_wiring_with_sensor(lab: &TestLab) {
    let wiring = include_str!("../../../hardware/wirings/two_lever.toml");
    lab.write_file(
        "sensed.toml",
        &wiring.replace("food = true", "food = true\nsensor = \"right_key\""),
    );
}

#[track_caller]
fn assert_status_shows_alarm(lab: &TestLab, chamber: usize, name: &str, message: &str) {
    wait_for_alarm(lab, chamber, name);
    let status = lab.run_ok("status");
    let prefix = format!("chamber {chamber}: ALARM: ");
    assert!(
        status
            .lines()
            .any(|line| line.starts_with(&prefix) && line.contains(message)),
        "{status}"
    );
}

fn set_file_size_limit(process: &ChildGuard, max_bytes: Option<u64>) {
    let limit = Rlimit {
        current: max_bytes,
        maximum: None,
    };
    prlimit(Some(Pid::from_child(&process.0)), Resource::Fsize, limit).unwrap();
}

#[test]
fn each_chamber_alarm_appears_in_status_and_in_the_summary() {
    struct Case {
        alarm: &'static str,
        message: &'static str,
        inputs: Vec<Edge>,
    }
    // One case for each chamber, in order.
    let cases = [
        Case {
            alarm: "stuck_input",
            message: "left_key has been active for 1 s",
            inputs: generate_pokes(1, 600_000_000),
        },
        Case {
            alarm: "chatter",
            message: "left_key is chattering",
            inputs: generate_pokes(120, 20_000),
        },
        Case {
            alarm: "no_responses",
            message: "no responses for 2 s",
            inputs: generate_pokes(1, 100_000),
        },
        Case {
            alarm: "uncollected",
            message: "2 deliveries from feeder with no head entry",
            inputs: generate_pokes(6, 200_000),
        },
        Case {
            alarm: "link_errors",
            message: "check the cable",
            inputs: generate_pokes(1, 100_000),
        },
        Case {
            alarm: "unconfirmed",
            message: "a pellet from feeder did not pass its sensor",
            inputs: generate_pokes(3, 100_000),
        },
    ];
    let extra_rack_toml = r#"[chambers.6]
wiring = "sensed.toml"
port = "port6"
[alarms]
stuck = "1 s"
no_responses = "2 s"
uncollected = 2
"#;
    let lab = TestLab::new(5, extra_rack_toml);
    write_wiring_with_sensor(&lab);
    let _boards: Vec<_> = (1..)
        .zip(&cases)
        .map(|(chamber, case)| spawn_board_with_inputs(&lab, chamber, &case.inputs, ""))
        .collect();
    let _daemon = lab.spawn_daemon();
    let sessions: Vec<_> = (1..=6)
        .map(|chamber| start_fr_3(&lab, chamber, ""))
        .collect();

    // Chamber 5 gets its link errors from bytes written to its virtual board's port.
    wait_for_row(&sessions[4], "input");
    let flags = OFlags::WRONLY | OFlags::NOCTTY;
    let port = rustix::fs::open(lab.resolve_path("port5"), flags, Mode::empty()).unwrap();
    rustix::io::write(port, &b"\0line noise\0".repeat(8)).unwrap();

    for (chamber, case) in (1..).zip(&cases) {
        assert_status_shows_alarm(&lab, chamber, case.alarm, case.message);
        lab.run_ok(&format!("stop {chamber}"));
        let summary = read_json(sessions[chamber - 1].join("summary.json"));
        for Case { alarm, .. } in &cases {
            // Every script ends, so any chamber may raise `no_responses` before it is stopped.
            if *alarm == "no_responses" && case.alarm != "no_responses" {
                continue;
            }
            // The chattering key also earns pellets, which are not collected.
            let expected =
                *alarm == case.alarm || (case.alarm == "chatter" && *alarm == "uncollected");
            assert_eq!(
                has_alarm(&summary, alarm),
                expected,
                "{alarm} in chamber {chamber}"
            );
        }
    }
    lab.run_ok("verify data");
}

#[test]
fn a_missing_pellet_is_detected_when_the_next_passes_the_sensor_at_its_deadline() {
    let lab = TestLab::new(
        0,
        "[chambers.1]\nwiring = \"sensed.toml\"\nport = \"port1\"\n",
    );
    write_wiring_with_sensor(&lab);
    // Pellets are earned at 1.7 and 3.5 s.
    let mut edges = generate_pokes(6, 600_000);
    edges.push(Edge::new(3_702_000, "right_key", true));
    edges.push(Edge::new(3_720_000, "right_key", false));
    let _board = spawn_board_with_inputs(&lab, 1, &edges, "");
    let _daemon = lab.spawn_daemon();

    start_fr_3(&lab, 1, "--set length=4s");

    let closed = lab.wait_for_session_close_and_fits(1);
    assert!(has_alarm(&closed["summary"], "unconfirmed"));
}

#[test]
fn a_session_continues_while_its_log_cannot_be_written() {
    let (lab, _board, daemon, session) = start_session_until_first_pellet("");
    let log_size = fs::metadata(session.join("events.csv")).unwrap().len();

    set_file_size_limit(&daemon, Some(log_size + 10));
    assert_status_shows_alarm(&lab, 1, "disk", "the log cannot be written");
    wait_for_next_pellet(&lab, 1);

    set_file_size_limit(&daemon, None);
    assert_session_continues_then_stop_it(&lab, &session);
    assert!(has_alarm(&read_json(session.join("summary.json")), "disk"));
}

#[test]
fn the_alarm_command_receives_the_subject_without_shell_expansion() {
    let extra_rack_toml = r#"[alarms]
no_responses = "1 s"
command = ["sh", "-c", 'printf %s "$OPERANT_SUBJECT" > subject; cat > notice']
"#;
    let lab = TestLab::new(1, extra_rack_toml);
    let _board = spawn_board_with_inputs(&lab, 1, &generate_pokes(1, 100_000), "");
    let _daemon = lab.spawn_daemon();

    lab.start_session("1 --protocol concurrent_vi --subject $(touch~ran);touch~ran");

    let notice: Value = wait_until("the alarm command", || {
        serde_json::from_slice(&fs::read(lab.resolve_path("notice")).ok()?).ok()
    });
    let subject = "$(touch ran);touch ran";
    assert_eq!(notice["chamber"], "1");
    assert_eq!(notice["name"], "no_responses");
    assert_eq!(notice["subject"], subject);
    assert_eq!(
        fs::read_to_string(lab.resolve_path("subject")).unwrap(),
        subject
    );
    assert!(!lab.resolve_path("ran").exists());
}
