//! Tests how `operant summarise` evaluates measures on sessions and on tables.

use super::summarise_means;
use crate::lab::{TestLab, read_json};
use itertools::Itertools;
use operant_protocol::library::BUILTIN_PROTOCOLS;
use operant_session::log::SessionDirectory;
use rayon::prelude::*;
use serde_json::json;
use std::collections::BTreeMap;
use std::fs;

const BIN_WIDTH_S: u64 = 70;

/// Nonzero event counts, keyed by the measure's name and the start of the bin in seconds.
type BinnedCounts = BTreeMap<(String, u64), f64>;

/// Simulates the built-in `protocol`, and returns the directory of its first session.
fn simulate_builtin_protocol(lab: &TestLab, protocol: &str) -> SessionDirectory {
    if protocol == "yoked_infusions" {
        // A yoked session needs a master, so a study is run and one yoked subject is kept.
        lab.run_ok("simulate yoked_triads --data data --set session_length=3min");
        for subject in ["M1", "M2", "S1", "S2", "Y2"] {
            fs::remove_dir_all(lab.resolve_path("data").join(subject)).unwrap();
        }
    } else {
        lab.run_ok(&format!("simulate {protocol} --data data --seed 1 --weight 300 --sessions 2 --time-ceiling 25min"));
    }
    operant_lab::find_sessions(&lab.resolve_path("data"))
        .unwrap()
        .remove(0)
}

/// Counts responses, pulses and state entries directly from the session's log.
fn count_logged_events(session: &SessionDirectory) -> BinnedCounts {
    let mut counts = BinnedCounts::new();
    let mut log = csv::Reader::from_path(session.file_path("events.csv")).unwrap();
    for row in log.records() {
        let row = row.unwrap();
        let kind = &row[1];
        let name = &row[2];
        let value = &row[3];
        let detail = &row[4];
        let quantity = match kind {
            "input" if value == "1" && detail.is_empty() => "responses",
            "output" if value == "1" => "pulses",
            "state" => "entries",
            _ => continue,
        };
        let clock_s: f64 = row[5].parse().unwrap();
        let bin_start_s = (clock_s / BIN_WIDTH_S as f64) as u64 * BIN_WIDTH_S;
        *counts
            .entry((format!("{name}.{quantity}"), bin_start_s))
            .or_default() += 1.0;
    }
    counts
}

fn assert_summary_matches_log(lab: &TestLab, session: &SessionDirectory, protocol: &str) {
    let expected = count_logged_events(session);
    let measures = expected.keys().map(|(measure, _)| measure).dedup();
    let options = measures
        .take(32)
        .map(|measure| format!("--measure {measure}"))
        .join(" ");

    let cells = lab.run_json(&format!(
        "summarise {session} {options} --bin {BIN_WIDTH_S}s"
    ));

    let mut actual = BinnedCounts::new();
    for cell in cells.as_array().unwrap() {
        if cell["mean"] != 0.0 {
            let measure = cell["measure"].as_str().unwrap().to_owned();
            let bin_start_s = cell["bin_s"].as_u64().unwrap();
            actual.insert((measure, bin_start_s), cell["mean"].as_f64().unwrap());
        }
    }
    assert_eq!(actual, expected, "{protocol}");
}

fn assert_subject_page_has_figures(lab: &TestLab, session: &SessionDirectory, protocol: &str) {
    assert_eq!(
        lab.run_json("report data")["failures"],
        json!([]),
        "{protocol}"
    );

    let subject = session.read_header().unwrap().subject;
    let page_path = lab.resolve_path(format!("data/reports/subject-{subject}.html"));
    let page = fs::read_to_string(page_path).unwrap();
    let header = read_json(session.file_path("session.json"));
    let title = header["protocol"].as_str().unwrap();
    let expected_markup = format!("<h2>{title}</h2><div class=\"figures\"><figure>");
    assert!(page.contains(&expected_markup), "{protocol}");
}

#[test]
fn every_builtin_protocol_has_figures_and_counts_that_match_its_log() {
    let protocols = BUILTIN_PROTOCOLS
        .files()
        .map(|file| file.path())
        .filter(|path| path.extension().unwrap() == "toml")
        .map(|path| path.file_stem().unwrap().to_str().unwrap())
        .collect_vec();

    protocols.into_par_iter().for_each(|protocol| {
        let lab = TestLab::new(0, "");
        let session = simulate_builtin_protocol(&lab, protocol);
        assert_summary_matches_log(&lab, &session, protocol);
        assert_subject_page_has_figures(&lab, &session, protocol);
    });
}

/// Three trials of a 6 s rest and a 4 s cue. Trial n delivers n pellets.
const CUED_PROTOCOL: &str = "name = 'Cued'
ends.trials = 3
roles.key = 'left_key'
states.rest = { trial = 'begin', when = { after = '6 s', goto = 'cue' } }
states.cue = { hold = 'key', when = { after = '4 s', deliver.feeder = 'trial', trial = 'record', goto = 'rest' } }
columns = { odd = 'trial % 2 == 1', reward = { pulses = 'feeder' } }
";

/// Returns a lab with one session of [`CUED_PROTOCOL`], in which seven pecks last 0.25 s each.
fn simulate_cued_session() -> TestLab {
    let mut inputs = "time_s,name,value\n".to_owned();
    for onset_s in [1.0, 7.0, 8.0, 9.5, 12.0, 13.0, 28.0] {
        inputs += &format!("{onset_s},left_key,1\n{},left_key,0\n", onset_s + 0.25);
    }
    let lab = TestLab::new(0, "");
    lab.write_file("protocols/p.toml", CUED_PROTOCOL);
    lab.write_file("in.csv", &inputs);
    lab.run_ok("simulate p --data data --inputs in.csv");
    lab
}

#[test]
fn measures_are_evaluated_by_state_trial_bin_and_window() {
    let lab = simulate_cued_session();
    let cases: [(&str, &[f64]); 13] = [
        ("key.responses", &[7.0]),
        // Four pecks in 12 s of cue are 20 per minute.
        ("key.rate_in_cue", &[20.0]),
        // The latency is 1 s in trial 1 and 2 s in trial 3; trial 2 has no peck in the cue.
        ("key.latency_s_in_cue", &[1.5]),
        ("key.active_s_in_rest", &[0.75]),
        ("cue.time_s/cue.entries", &[4.0]),
        ("key.on_s --bin 8s", &[2.0, 2.0, 4.0, 4.0]),
        ("key.responses --by trial", &[4.0, 2.0, 1.0]),
        ("key.responses_in_cue/key.responses --by odd", &[0.0, 0.8]),
        ("pellets --by trial", &[1.0, 2.0, 3.0]),
        ("reward --if odd", &[2.0]),
        ("reward --by previous.odd", &[3.0, 2.0]),
        (
            "key.responses --around cue --window -4s,4s --bin 4s",
            &[0.667, 1.333],
        ),
        (
            "key.responses --around cue --window 0s,3s --by odd",
            &[0.0, 1.5],
        ),
    ];

    for (measure, expected_means) in cases {
        let means = summarise_means(&lab, &format!("data --measure {measure}"));
        assert_eq!(means, expected_means, "{measure}");
    }
    lab.assert_fails_with(
        "summarise data --measure key.responces",
        "did you mean `key.responses`",
    );
    lab.assert_fails_with(
        "summarise data --measure pellets --by group",
        "no session has a group\n",
    );
}

#[test]
fn a_new_measure_applies_to_existing_sessions_in_exports_flags_and_trends() {
    let lab = simulate_cued_session();
    let measures = r"[measures]
anticipation = { value = 'key.responses', around = 'cue', window = ['-5 s', '0 s'], trend = true, flag_below = 2 }";

    lab.write_file("protocols/p.toml", &format!("{CUED_PROTOCOL}{measures}"));

    assert_eq!(
        summarise_means(&lab, "data --measure 3*anticipation"),
        [3.0]
    );
    let export = lab.run_ok("export data --format sessions --out -");
    assert!(export.contains("measure_anticipation"));
    let review = lab.run_json("review data");
    assert_eq!(
        review["attention"][0]["detail"],
        "Anticipation was 1, below 2"
    );
    assert_eq!(
        review["subjects"][0]["trend"],
        json!({ "measure": "anticipation", "values": [1.0] })
    );

    let misspelt_protocol = format!("{CUED_PROTOCOL}[measures]\nx = 'key.rate_in_cew'");
    lab.write_file("protocols/p.toml", &misspelt_protocol);
    lab.assert_fails_with("check protocols/p.toml", "p.toml:8:");
}

#[test]
fn a_state_that_begins_a_trial_is_part_of_that_trial() {
    let lab = simulate_cued_session();

    let response_counts = summarise_means(
        &lab,
        "data --measure key.responses --around rest --window 0s,4s --by odd",
    );
    let active_times = summarise_means(&lab, "data --measure key.active_s_in_rest --by trial");

    assert_eq!(response_counts, [2.0, 0.5]);
    assert_eq!(active_times, [0.25, 0.5, 0.0]);
}

#[test]
fn a_missing_value_propagates_through_at_most_and_at_least() {
    let lab = simulate_cued_session();

    for measure in ["(0/0)~at_most~1", "0~at_least~(0/0)"] {
        lab.assert_fails_with(
            &format!("summarise data --measure {measure}"),
            "no session has a value",
        );
    }
    let means = summarise_means(
        &lab,
        "data --measure 0/0!=1 --measure 7~at_most~2 --measure 1~at_least~3",
    );
    assert_eq!(means, [0.0, 2.0, 3.0]);
}

#[test]
fn a_tables_condition_may_vary_by_trial_and_text_cells_are_not_numbers() {
    let lab = TestLab::new(0, "");
    let mut table = "subject,session,trial,condition,choice\n".to_owned();
    for trial in 1..=6 {
        let choice = trial % 2;
        let condition = ["x", "y"][choice];
        table += &format!("A,1,{trial},{condition},{choice}\n");
    }
    lab.write_file("t.csv", &table);

    assert_eq!(
        summarise_means(
            &lab,
            "t.csv --measure choice==previous.choice --measure trials"
        ),
        [0.0, 6.0]
    );
    assert_eq!(
        summarise_means(&lab, "t.csv --measure choice --by condition"),
        [0.0, 1.0]
    );
    lab.assert_fails_with("summarise t.csv --measure choice --condition x", "--if");

    lab.write_file("t.csv", "subject,rt\nA,1\nA,timeout\nA,5\nB,-999\n");
    lab.assert_fails_with(
        "summarise t.csv --measure rt<2 --missing -999",
        "t.csv:3: `rt` is \"timeout\"",
    );
    lab.assert_fails_with(
        "summarise t.csv --measure rt==timeout",
        "t.csv:5: `rt` is \"-999\"",
    );
    assert_eq!(
        summarise_means(&lab, "t.csv --measure rt!=timeout --missing -999"),
        [0.667]
    );
}

#[test]
fn a_group_mean_is_the_mean_of_subject_means() {
    let lab = TestLab::new(0, "");
    let table = r"Results
Subject;Group;Y
A;delay_32;1
A;delay_32;2
A;delay_32;6
B;delay_32;7
C;delay_8;2,5
C;delay_8;NA
";
    lab.write_file("t.csv", table);

    let csv = lab.run_ok("summarise t.csv --measure y --by group --csv --out f.svg");

    // A's mean is 3 and B's is 7. The mean of their four rows would be 4.
    assert_eq!(
        csv,
        "group,n,mean,sem\ndelay_8,1,2.5,\ndelay_32,2,5.0,2.0\n"
    );
    let figure = fs::read_to_string(lab.resolve_path("f.svg")).unwrap();
    assert!(figure.contains(",delay_32,7,2,5,2\n"));

    lab.write_file("t.csv", "subject,y\nA,1\nA,l2\n");
    lab.assert_fails_with("summarise t.csv --measure y", "t.csv:3: `y` is \"l2\"");
}
