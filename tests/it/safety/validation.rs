//! Checks what is rejected before any output changes, and what `check` reports.

use super::{WIRING, create_lab, simulate_and_verify_session};
use crate::lab::{read_event_rows, read_json};
use std::path::Path;

const SHOCK_PROTOCOL: &str = "ends.after = '8 h'
[states.a]
when = [{ response = 'left', deliver.shocker = 1 }]";

/// Returns the device name of each onset among the log's rows of `kind`.
fn list_onset_device_names(session: &Path, kind: &str) -> Vec<String> {
    let mut names = Vec::new();
    for (_, name, level) in read_event_rows(session, kind) {
        if level == "1" {
            names.push(name);
        }
    }
    names
}

#[test]
fn an_output_without_a_kind_is_rejected_with_the_key_to_add() {
    let lab = create_lab(SHOCK_PROTOCOL);
    lab.write_file(
        "wirings/box.toml",
        &WIRING.replace("kind = \"shocker\", output = 3", "output = 3"),
    );
    let _daemon = lab.spawn_daemon();

    for command in [
        "check rack.toml",
        "check p.toml",
        "simulate p.toml --data d",
        "start 1 --subject A --protocol p.toml",
        "test 1",
    ] {
        lab.assert_fails_with(command, "box.toml:8");
        lab.assert_fails_with(command, "add kind = \"shocker\"");
    }
    assert!(!lab.resolve_path("data/A").exists());
}

#[test]
fn keys_that_contradict_a_kind_or_its_limits_are_rejected() {
    let lab = create_lab(SHOCK_PROTOCOL);

    for (device_keys, expected_error) in [
        ("kind = 'shoker', output = 9", "shocker"),
        ("kind = 'pump', output = 9, food = true", "gives no food"),
        ("kind = 'shocker', output = 16, safe = 'on'", "must be off"),
        ("kind = 'shocker', output = 9, pulse = '5 s'", "at most 2 s"),
        ("kind = 'lickometer', output = 9", "has an output"),
        ("kind = 'laser', input = 7", "needs an `output`"),
        ("kind = 'pump', output = 9, ml_per_s = -1", "over zero"),
        (
            "kind = 'pump', output = 9, mg_per_ml = 1",
            "needs `ml_per_s`",
        ),
        ("kind = 'pump', output = 9, total_on = 60", "unit"),
        (
            "kind = 'dipper', output = 9",
            "needs both `pulse` and `every`",
        ),
    ] {
        lab.write_file("w.toml", &format!("{WIRING}it = {{ {device_keys} }}"));
        lab.assert_fails_with("check w.toml", expected_error);
        lab.assert_fails_with("check w.toml", "w.toml:12");
    }

    for (protocol, expected_error) in [
        (
            "ends.after = '1 min'\nstates.a.hold = 'pump'",
            "cannot be held",
        ),
        (
            "ends.after = '1 min'\nstates.a.deliver.grid = { count = 1, pulse = '3 s' }",
            "raise `longest_on`",
        ),
        (
            "ends.after = '1 min'\nstates.a.deliver.feeder = { count = 1, overlap = 'drop' }",
            "wait their turn",
        ),
        (
            "ends.after = '1 min'\nstates.a.cancel = 'left'",
            "no train to cancel",
        ),
        (
            "ends.pellets = 20\nstates.a.deliver.pump = 1",
            "if = \"pump.pulses >= 20\"",
        ),
    ] {
        lab.write_file("q.toml", &format!("wiring = 'box'\n{protocol}"));
        lab.assert_fails_with("check q.toml", expected_error);
    }
}

#[test]
fn the_kind_of_an_input_selects_its_spike_filter() {
    let lab = create_lab("ends.after = '5 s'\n[states.a]");
    let devices =
        "spout = { kind = 'lickometer', input = 4 }\ncamera = { kind = 'ttl', input = 5 }";
    lab.write_file("wirings/box.toml", &format!("{WIRING}{devices}"));
    let spikes = ["left", "spout", "camera"].map(|name| format!("1,{name},1\n1.0002,{name},0\n"));
    lab.write_file(
        "spikes.csv",
        &format!("time_s,name,value\n{}", spikes.concat()),
    );

    let result = lab.run_json("simulate p.toml --data data --inputs spikes.csv");

    // Only the lever's filter rejects a spike of 200 µs.
    let session = lab.resolve_path(result["folder"].as_str().unwrap());
    assert_eq!(
        list_onset_device_names(&session, "input"),
        ["camera", "spout"]
    );
}

#[test]
fn a_session_that_would_end_immediately_fails_check_and_does_not_start() {
    let lab = create_lab("ends.if = 'left.responses < 50'\n[states.a]\ndeliver.feeder = 1");
    let study = "name = 's'
subjects = ['A']
[phases.one]
protocol = 'p.toml'
sessions = 3";
    lab.write_file("s.toml", study);
    let _board = lab.spawn_virtual_board(1, "--wiring box");
    let _daemon = lab.spawn_daemon();

    for command in [
        "check p.toml",
        "check s.toml",
        "simulate s.toml --data d",
        "start 1 --subject B --protocol p.toml",
    ] {
        lab.assert_fails_with(command, "over before anything can happen: `ends.if` holds");
    }

    // A protocol that ends immediately by its own rule is valid.
    let priming_protocol = "wiring = 'box'
[states.prime]
deliver.feeder = 5
when = [{ goto = 'end' }]";
    lab.write_file("p.toml", priming_protocol);
    lab.run_ok("check p.toml");
    assert_eq!(
        simulate_and_verify_session(&lab, &[], "").summary["pellets"],
        5
    );
}

#[test]
fn check_reports_the_worst_case_under_the_rack_ceilings() {
    let lab = create_lab(SHOCK_PROTOCOL);
    let rack = "ceilings = { time = '2 h', pellets = 50 }
[chambers.1]
wiring = 'box'
port = 'port1'
[chambers.2]
wiring = 'box'
port = 'port2'
ceilings.time = '23 h'";
    lab.write_file("rack.toml", rack);

    let output = lab.run_ok("check p.toml");
    assert!(
        output.contains("only the rack's ceiling of 2 h stopped it"),
        "{output}"
    );
    assert!(
        output.contains("shocker: 100 activations (limit 100), 50.0 s in all (limit 60 s)"),
        "{output}"
    );

    let dry_runs = &lab.run_json("check p.toml --chamber 2")[0]["dry_run"];
    assert_eq!(dry_runs["never_responds"]["ending"], "time");
    assert_eq!(
        dry_runs["never_responds"]["limited"]["shocker"]["activations"],
        0
    );
    assert_eq!(dry_runs["works_every_input"]["ending"], "device_limit");
    lab.assert_fails_with("check p.toml --chamber 9", "the rack has 1, 2");

    let _boards = [1, 2].map(|chamber| lab.spawn_virtual_board(chamber, "--wiring box"));
    let _daemon = lab.spawn_daemon();
    for (chamber, hours) in [(1, 2u64), (2, 23)] {
        let session =
            lab.start_session(&format!("{chamber} --subject R{chamber} --protocol p.toml"));
        let expected = serde_json::json!({ "time_us": hours * 3_600_000_000, "pellets": 50 });
        assert_eq!(
            read_json(session.join("session.json"))["ceilings"],
            expected
        );
    }
}

#[test]
fn the_box_check_activates_no_hazardous_device() {
    let lab = create_lab(SHOCK_PROTOCOL);
    let _board = lab.spawn_virtual_board(1, "--wiring box --speed 50");
    let _daemon = lab.spawn_daemon();

    lab.run_unchecked("test 1 --wait 1");

    let sessions =
        operant_lab::find_sessions(&lab.resolve_path("data/.box-checks/box check")).unwrap();
    assert_eq!(
        list_onset_device_names(&sessions[0].0, "output"),
        ["cue", "feeder"]
    );
}
