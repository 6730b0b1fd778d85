//! Tests a session's page and `operant log`.

use crate::lab::{ChildGuard, TestLab, read_event_rows};
use operant_lab::Session;
use operant_report::session::render_page;
use operant_session::log::{LOG_HEADER_LINE, SessionDirectory, SessionNote};
use serde_json::Value;
use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Arc;

fn simulate_session(lab: &TestLab, arguments: &str) -> Session {
    lab.run_ok(&format!("simulate {arguments} --data data --seed 1"));
    let mut directories = operant_lab::find_sessions(&lab.resolve_path("data")).unwrap();
    Session::read(directories.pop().unwrap()).unwrap()
}

#[test]
fn a_page_has_only_the_figures_of_its_protocol_and_is_under_160_kb() {
    let figure_titles = [
        "Cumulative record",
        "Obtained against",
        "Visits between",
        "previous outcome",
    ];

    for (arguments, expected_presence) in [
        ("concurrent_vi --set vi_b=10s", [true, true, true, false]),
        ("risky_choice", [true, false, false, true]),
        ("magazine_training_vt", [true, false, false, false]),
    ] {
        let lab = TestLab::new(0, "");
        let session = simulate_session(&lab, arguments);

        let page = render_page(&session, Default::default()).unwrap();

        let presence = figure_titles.map(|title| page.contains(title));
        assert_eq!(presence, expected_presence, "{arguments}");
        assert!(page.len() < 160_000, "{arguments}: {} bytes", page.len());
    }
}

#[test]
fn markup_in_names_notes_and_reasons_is_escaped() {
    let lab = TestLab::new(0, "");
    let mut session =
        simulate_session(&lab, "concurrent_vi --time-ceiling 2min --subject \"><xmp>");
    let markup = "</script><xmp>";
    Arc::make_mut(&mut session.summary).notes.push(SessionNote {
        time_s: 1.0,
        text: markup.into(),
        change: None,
    });
    session.exclusion_reason = Some(markup.into());
    Arc::make_mut(&mut session.header).layout.devices[0].name = markup.into();

    let page = render_page(&session, Default::default()).unwrap();

    assert!(!page.contains("<xmp"));
    assert!(page.contains("Note at 0:01: &lt;/script&gt;&lt;xmp&gt;"));
}

#[test]
fn the_log_is_filtered_by_kind_name_and_time() {
    let lab = TestLab::new(0, "");
    let session = simulate_session(&lab, "concurrent_vi --time-ceiling 2min");
    let relative_path = session
        .directory
        .0
        .strip_prefix(lab.resolve_path(""))
        .unwrap();
    let log_command = format!("log {}", relative_path.display());

    let default_output = lab.run_ok(&log_command);
    assert!(default_output.contains("left_lever response"));
    assert!(!default_output.contains("sync"));
    for options in ["--all", "--kind sync"] {
        assert!(
            lab.run_ok(&format!("{log_command} {options}"))
                .contains("sync")
        );
    }

    let json_lines = lab.run_ok(&format!(
        "{log_command} --json --kind input --name left_lever --from 30 --to 1:30"
    ));
    let mut times = Vec::new();
    for line in json_lines.lines() {
        let row: Value = serde_json::from_str(line).unwrap();
        times.push(row["time_s"].as_f64().unwrap());
    }
    let expected_times: Vec<_> = read_event_rows(&session.directory.0, "input")
        .into_iter()
        .filter(|(time, name, _)| name == "left_lever" && (30.0..=90.0).contains(time))
        .map(|(time, _, _)| time)
        .collect();
    assert!(!expected_times.is_empty());
    assert_eq!(times, expected_times);

    lab.assert_fails_with("log data --kind press", "possible values");
    lab.assert_fails_with("log data --from 2min --to 5", "later than");
}

#[test]
fn log_follow_prints_only_complete_rows_and_escapes_control_characters() {
    let lab = TestLab::new(0, "");
    let session = simulate_session(&lab, "concurrent_vi --time-ceiling 5s");
    let header_path = session.directory.file_path(SessionDirectory::HEADER_FILE);
    lab.write_file(
        "open/session.json",
        &fs::read_to_string(header_path).unwrap(),
    );
    let complete_rows = format!("{LOG_HEADER_LINE}1,note,,,first,1,\n");
    lab.write_file("open/events.csv", &format!("{complete_rows}2,note,,,torn"));

    let mut command = lab.build_command("log open -f");
    let mut follower = ChildGuard(command.stdout(Stdio::piped()).spawn().unwrap());
    let stdout = BufReader::new(follower.0.stdout.take().unwrap());
    let mut lines = stdout.lines().map(Result::unwrap);
    assert_eq!(lines.nth(1).unwrap().trim(), "0:01.000  note: first");

    // The incomplete row is replaced, as it is when a session is recovered.
    lab.write_file(
        "open/events.csv",
        &format!("{complete_rows}3,note,,,\x1b[2J\u{9b}H,3,\n"),
    );
    assert_eq!(
        lines.next().unwrap().trim(),
        r"0:03.000  note: \u001b[2J\u009bH"
    );

    // Sealing the session ends the command.
    lab.write_file("open/SHA256SUMS", "");
    assert_eq!(lines.next(), None);
    assert!(follower.0.wait().unwrap().success());
}

#[test]
fn log_resolves_a_chamber_or_a_subject_through_the_daemon() {
    let lab = TestLab::new(1, "");
    let _processes = (lab.spawn_virtual_board(1, ""), lab.spawn_daemon());
    lab.wait_for_chamber_status(1, "the board", |status| status["state"] == "idle");
    lab.start_session("1 --subject R1 --protocol concurrent_vi");
    lab.run_ok("note 1 sneezing");
    lab.run_ok("stop 1");

    for target in ["1", "R1"] {
        let output = lab.run_ok(&format!("log {target} --follow"));
        assert!(output.contains("note: sneezing"));
    }
    lab.assert_fails_with("log R2", "no folder, chamber or subject R2");
}
