//! Tests starting a session on a trigger, and starting a squad, through the real program.

use crate::lab::{TestLab, read_event_rows};
use operant_session::log::SessionDirectory;
use serde_json::{Value, json};

const FR_1_PROTOCOL: &str = r"ends = { after = '1 h' }
[states.work]
hold = 'left_lever'
when = [{ response = 'left_lever', deliver = { feeder = 1 } }]";

const PILOT_STUDY: &str = r"name = 'pilot'
subjects = ['R1', 'R2', 'R3', 'R4']
chambers = [1, 2, 3]
phases.training = { protocol = 'protocols/fr.toml', sessions = 3 }";

#[test]
fn an_armed_chamber_starts_only_on_its_trigger() {
    let lab = TestLab::new(2, "");
    lab.write_file("fr.toml", FR_1_PROTOCOL);
    lab.write_file(
        "press.csv",
        "time_s,name,value\n1,left_lever,1\n1.1,left_lever,0\n",
    );
    // Neither a key that is stuck from the start nor a lever that is not offered is a trigger.
    lab.write_file(
        "other.csv",
        "time_s,name,value\n0,left_key,1\n0.2,right_lever,1\n0.3,right_lever,0\n",
    );
    let _boards = [
        lab.spawn_virtual_board(1, "--inputs press.csv"),
        lab.spawn_virtual_board(2, "--inputs other.csv"),
    ];
    let _daemon = lab.spawn_daemon();

    // Arming chamber 2 reserves both the chamber and the subject.
    lab.assert_fails_with(
        "start 2 --subject R2 --protocol fr.toml --on feeder",
        "one of left_lever",
    );
    lab.run_ok("start 2 --subject R2 --protocol fr.toml --on response");
    lab.assert_fails_with(
        "start 2 --subject R3 --protocol fr.toml",
        "busy with R2 (armed)",
    );
    lab.assert_fails_with(
        "start 1 --subject R2 --protocol fr.toml",
        "in chamber 2 already",
    );
    lab.assert_fails_with("feed 2", "armed");

    // The press in chamber 1 starts the session at time 0, and is not reinforced.
    lab.run_ok("start 1 --subject R1 --protocol fr.toml --on left_lever");
    let status =
        lab.wait_for_chamber_status(1, "the trigger", |status| status["state"] == "running");
    let directory = SessionDirectory(status["session"]["folder"].as_str().unwrap().into());
    lab.assert_fails_with("cancel 1", "it has started");
    let summary = lab.run_json("stop 1")["summary"].take();
    assert_eq!(summary["waited_s"], json!(1.0));
    assert_eq!(summary["pellets"], json!(0));
    assert_eq!(
        read_event_rows(&directory.0, "trigger"),
        [(0.0, "left_lever".into(), "1".into())]
    );
    let (first_state_time, _, _) = read_event_rows(&directory.0, "state")[0];
    assert_eq!(first_state_time, 0.0);
    let lever_levels: Vec<_> = read_event_rows(&directory.0, "output")
        .into_iter()
        .map(|(_, _, level)| level)
        .collect();
    assert_eq!(
        lever_levels,
        ["1", "0"],
        "the lever must stay extended until the session ends"
    );
    lab.run_ok(&format!("verify {directory}"));

    // Chamber 2 was never triggered, so disarming it stores nothing.
    assert_eq!(lab.get_chamber_status(2)["state"], "armed");
    assert!(lab.run_ok("stop 2").contains("disarmed"));
    assert_eq!(lab.get_chamber_status(2)["state"], "idle");
    assert!(!lab.resolve_path("data/R2").exists());
    lab.start_session("2 --subject R2 --protocol fr.toml");
}

/// Returns the subject under `status_key` in the status of each of `chambers`.
fn get_subjects(lab: &TestLab, chambers: [usize; 2], status_key: &str) -> [Value; 2] {
    chambers.map(|chamber| lab.get_chamber_status(chamber)[status_key]["subject"].take())
}

#[test]
fn a_squad_starts_in_its_other_chambers_when_one_is_offline() {
    let lab = TestLab::new(3, "");
    lab.write_file("studies/protocols/fr.toml", FR_1_PROTOCOL);
    lab.write_file("studies/pilot.toml", PILOT_STUDY);
    lab.write_file("still.csv", "time_s,name,value\n900,magazine,1\n");
    let online_chambers = [2, 3];
    let _boards =
        online_chambers.map(|chamber| lab.spawn_virtual_board(chamber, "--inputs still.csv"));
    let _daemon = lab.spawn_daemon();

    lab.assert_fails_with("start --squad 9", "nobody in squad 9");
    lab.assert_fails_with("start --squad 1 --seed 1", "cannot be used with");

    lab.assert_fails_with("start --squad 1 --on response", "REFUSED R1: chamber 1");
    assert_eq!(get_subjects(&lab, online_chambers, "armed"), ["R2", "R3"]);

    lab.run_ok("stop 2");
    lab.run_ok("stop 3");
    lab.assert_fails_with("start --squad 1", "not started: R1\n");
    assert_eq!(get_subjects(&lab, online_chambers, "session"), ["R2", "R3"]);
}
