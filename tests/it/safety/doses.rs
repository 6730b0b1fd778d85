//! Checks weights, doses, yoking, and the names under which reinforcers are reported.

use super::{
    SimulatedSession, build_left_presses, create_lab, simulate_and_verify_session, write_inputs,
};
use crate::lab::{TestLab, load_sessions, read_event_rows, read_json, wait_until};
use serde_json::Value;
use std::{collections::HashMap, fs, path::Path};

/// Each press infuses 0.5 mg/kg, which takes 1.25 s for 250 g.
const DOSE_PROTOCOL: &str = "ends.after = '10 min'
    [states.a]
    [[states.a.when]]
    response = 'left'
    deliver.pump = { count = 1, pulse = '1 s * 0.5 * weight / 1000 / (pump.mg_per_ml * pump.ml_per_s)' }";

#[test]
fn a_dose_scales_with_weight_and_is_reported_as_a_dose() {
    let lab = create_lab(DOSE_PROTOCOL);

    let session =
        simulate_and_verify_session(&lab, &build_left_presses([1.0, 9.0]), "--weight 250");

    assert_eq!(
        session.read_activations("pump"),
        [(1.0, 2.25), (9.0, 10.25)]
    );
    let pump = &session.summary["given"]["pump"];
    assert_eq!(pump["ml"], 0.05);
    assert_eq!(pump["mg"], 0.25);
    assert_eq!(pump["mg_per_kg"], 1.0);
    assert_eq!(session.summary["pellets"], 0);

    let table = lab.run_ok("export data --format sessions --out -");
    let rows: Vec<HashMap<String, String>> = csv::Reader::from_reader(table.as_bytes())
        .deserialize()
        .map(Result::unwrap)
        .collect();
    assert_eq!(rows[0]["infusions"], "2");
    assert_eq!(rows[0]["ml_pump"], "0.05");
    assert_eq!(rows[0]["mg_per_kg"], "1");

    let log = lab.run_ok(&format!("log {}", session.directory.display()));
    assert!(log.contains("pump is to give 1 infusion"));
    assert!(lab.run_ok("review data").contains("2 infusions"));

    let sessions = load_sessions(&lab.resolve_path("data")).unwrap();
    let page = operant_report::session::render_page(&sessions[0], Default::default()).unwrap();
    assert!(page.contains("2 infusions, 2.5 s on, 0.05 ml, 0.25 mg, 1 mg/kg"));
    assert!(!page.contains("Pellets"));
}

#[test]
fn weight_has_no_default_and_cannot_be_a_parameter() {
    let lab = create_lab(DOSE_PROTOCOL);

    lab.assert_fails_with(
        "simulate p.toml --data data",
        "no weight is recorded for today: enter the weight with --weight",
    );
    lab.assert_fails_with(
        "simulate p.toml --data data --set weight=250",
        "cannot change `weight`",
    );
    lab.assert_fails_with("simulate p.toml --data data --weight 2500", "at most 4 s");

    let output = lab.run_ok("check p.toml");
    assert!(output.contains("for an animal of 300 g"));
    let output = lab.run_ok("check p.toml --weight 25");
    assert!(output.contains("longest 0.125 s"));

    for section in ["params", "variables"] {
        lab.write_file(
            "q.toml",
            &format!("wiring = 'box'\n{section}.weight = 350\n{DOSE_PROTOCOL}"),
        );
        lab.assert_fails_with("check q.toml", "q.toml:2");
        lab.assert_fails_with(
            "simulate q.toml --data data --weight 250",
            "remove this line",
        );
    }
    assert!(!lab.resolve_path("data").exists());
}

/// Waits until the log has `pulse_count` pulses, and returns the width of the last in seconds.
#[track_caller]
fn wait_for_pulse_width_s(session: &Path, pulse_count: usize) -> f64 {
    wait_until(&format!("pulse {pulse_count}"), || {
        let edges = read_event_rows(session, "output");
        match edges[..] {
            [.., (onset_s, _, _), (offset_s, _, _)] if edges.len() == 2 * pulse_count => {
                Some(offset_s - onset_s)
            }
            _ => None,
        }
    })
}

#[test]
fn earned_and_priming_infusions_use_todays_weight() {
    let lab = create_lab(DOSE_PROTOCOL);
    write_inputs(&lab, &build_left_presses([1.0]));
    let _board = lab.spawn_virtual_board(1, "--wiring box --inputs inputs.csv --speed 5");
    let _daemon = lab.spawn_daemon();
    lab.assert_fails_with(
        "start 1 --subject A --protocol p.toml",
        "enter the weight with --weight",
    );

    let session = lab.start_session("1 --subject A --protocol p.toml --weight 250");
    assert!((wait_for_pulse_width_s(&session, 1) - 1.25).abs() < 1e-3);
    lab.assert_fails_with("set 1 weight=900", "cannot change `weight`");

    lab.run_ok("feed 1 --device pump");
    assert!((wait_for_pulse_width_s(&session, 2) - 1.25).abs() < 1e-3);
    assert!(lab.run_ok("status").contains("2 infusions"));

    lab.run_ok("stop 1");
    assert_eq!(
        lab.wait_for_session_close_and_fits(1)["summary"]["given"]["pump"]["free"],
        1
    );
    lab.run_ok("verify data");
}

#[test]
fn start_requires_a_weight_recorded_today() {
    let lab = create_lab(DOSE_PROTOCOL);
    let study = "name = 's'
subjects = ['A']
[phases.one]
protocol = '../p.toml'
sessions = 3";
    lab.write_file("studies/s.toml", study);
    let _board = lab.spawn_virtual_board(1, "--wiring box");
    let _daemon = lab.spawn_daemon();
    lab.run_ok("weigh A 280");
    let records_path = lab.resolve_path("data/A/records.jsonl");
    let year_prefix = chrono::Local::now().format("\"%Y-").to_string();
    let records = fs::read_to_string(&records_path).unwrap();
    fs::write(&records_path, records.replace(&year_prefix, "\"2020-")).unwrap();

    lab.assert_fails_with("start 1 --subject A", "no weight is recorded for today");

    lab.run_ok("weigh A 260");
    let header = read_json(lab.start_session("1 --subject A").join("session.json"));
    assert_eq!(header["layout"]["weight_g"], 260.0);
}

/// Writes a `p.toml` that makes `deliveries` on a schedule with `yoked = yoked_value`.
fn write_yoked_protocol(lab: &TestLab, yoked_value: &str, deliveries: &str) {
    let protocol = format!(
        "wiring = 'box'
ends.after = '10 min'
schedules.master.yoked = {yoked_value}
[states.a]
when = [{{ earned = 'master', deliver = {{ {deliveries} }} }}]"
    );
    lab.write_file("p.toml", &protocol);
}

fn format_yoke_option(master: &SimulatedSession) -> String {
    format!("--yoke {}", master.directory.display())
}

fn read_infusion_onsets(session: &SimulatedSession) -> Vec<f64> {
    let activations = session.read_activations("pump");
    activations.iter().map(|&(onset_s, _)| onset_s).collect()
}

#[test]
fn a_yoked_subject_receives_each_infusion_of_its_master() {
    let lab = create_lab(DOSE_PROTOCOL);
    let presses = build_left_presses((1..50).map(|index| f64::from(index) * 10.0));
    let master = simulate_and_verify_session(&lab, &presses, "--weight 250");
    write_yoked_protocol(&lab, "true", "pump = 1");

    let yoked = simulate_and_verify_session(&lab, &[], &format_yoke_option(&master));

    let onsets = read_infusion_onsets(&yoked);
    assert_eq!(onsets.len(), 49);
    assert_eq!(onsets, read_infusion_onsets(&master));
}

#[test]
fn a_yoke_follows_one_device_and_warns_if_the_master_has_no_deliveries() {
    let lab = create_lab("ends.after = '1 min'
        [states.a]
        when = [{ response = 'left', deliver.feeder = 1 }, { response = 'right', deliver.shocker = 1 }]");
    let idle_option = format_yoke_option(&simulate_and_verify_session(&lab, &[], ""));
    let presses = [(1.0, "left"), (5.0, "right"), (9.0, "left")];
    let master_option = format_yoke_option(&simulate_and_verify_session(&lab, &presses, ""));

    write_yoked_protocol(&lab, "true", "shocker = 1");
    let yoked = simulate_and_verify_session(&lab, &[], &master_option);
    assert_eq!(yoked.read_activations("shocker"), [(5.0, 5.5)]);
    let output = lab.run_unchecked(&format!("simulate p.toml --data data {idle_option}"));
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("will never pay"));

    write_yoked_protocol(&lab, "true", "shocker = 1, feeder = 1");
    lab.assert_fails_with(
        &format!("simulate p.toml --data data {master_option}"),
        "yoked = \"feeder\" or yoked = \"shocker\"",
    );

    write_yoked_protocol(&lab, "'feeder'", "shocker = 1, feeder = 1");
    let yoked = simulate_and_verify_session(&lab, &[], &master_option);
    assert_eq!(yoked.read_activations("feeder").len(), 2);
}

/// Returns the numbers of infusions and of pellets in each session under `directory`.
fn load_reinforcer_counts(directory: &Path) -> Vec<(Value, Value)> {
    let mut counts = Vec::new();
    for session in load_sessions(directory).unwrap() {
        let summary = serde_json::to_value(&*session.summary).unwrap();
        counts.push((
            summary["given"]["pump"]["count"].clone(),
            summary["pellets"].clone(),
        ));
    }
    counts
}

#[test]
fn the_example_study_runs_from_acquisition_to_reinstatement() {
    #[derive(Debug, PartialEq)]
    struct Phase {
        name: Value,
        has_infusions: bool,
        has_cues: bool,
    }
    let lab = TestLab::new(0, "");
    let study = include_str!("../../../protocols/studies/cued_reinstatement.toml");
    lab.write_file(
        "s.toml",
        &study.replace(", \"D03\", \"D04\", \"D05\", \"D06\", \"D07\", \"D08\"", ""),
    );

    lab.run_ok("simulate s.toml --data data --weight 320");

    let mut phases = Vec::new();
    for session in load_sessions(&lab.resolve_path("data")).unwrap() {
        if !session.directory.0.to_string_lossy().contains("D01") {
            continue;
        }
        let summary = serde_json::to_value(&*session.summary).unwrap();
        let infusion_count = summary["given"]["pump"]["count"].as_f64().unwrap();
        let mg_per_kg = summary["given"]["pump"]["mg_per_kg"].as_f64().unwrap();
        assert!((mg_per_kg - 0.5 * infusion_count).abs() < 1e-6, "{summary}");
        let header = read_json(session.directory.file_path("session.json"));
        let outputs = read_event_rows(&session.directory.0, "output");
        phases.push(Phase {
            name: header["study"]["phase"].clone(),
            has_infusions: infusion_count > 0.0,
            has_cues: outputs.iter().any(|(_, name, _)| name == "tone"),
        });
    }
    phases.dedup();
    let expected = [
        Phase {
            name: "acquisition".into(),
            has_infusions: true,
            has_cues: true,
        },
        Phase {
            name: "progressive_ratio".into(),
            has_infusions: true,
            has_cues: true,
        },
        Phase {
            name: "extinction".into(),
            has_infusions: false,
            has_cues: false,
        },
        Phase {
            name: "reinstatement".into(),
            has_infusions: false,
            has_cues: true,
        },
    ];
    assert_eq!(phases, expected);

    // Infusions remain infusions after a round trip through the MED-PC format.
    lab.run_ok("export data/D01 --format medpc --out d01.txt");
    lab.write_file("codes.toml", &lab.run_ok("import --default-profile"));
    lab.run_ok("import d01.txt --profile codes.toml --data back");
    assert_eq!(
        load_reinforcer_counts(&lab.resolve_path("back")),
        load_reinforcer_counts(&lab.resolve_path("data/D01"))
    );
}
