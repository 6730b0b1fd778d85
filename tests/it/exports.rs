//! Tests the export of the events table and of NWB files.

use crate::lab::{TestLab, load_sessions, read_event_rows};
use itertools::Itertools;
use operant_lab::Session;
use std::collections::HashMap;
use std::fs;

/// A CSV row, keyed by column name.
type CsvRow = HashMap<String, String>;

/// The test of a misspelt `sex` expects it on line 7.
const STUDY: &str = r"name = 'S'
subjects = ['R/1']
species = 'Rattus norvegicus'
sex = 'M'
born = '1 Feb 2026'
[subject.'R/1']
sex = 'female'
[phases.one]
protocol = 'risky_choice'";

fn export_events(lab: &TestLab, options: &str) -> Vec<CsvRow> {
    let csv = lab.run_ok(&format!("export data --format events --out - {options}"));
    csv::Reader::from_reader(csv.as_bytes())
        .deserialize()
        .try_collect()
        .unwrap()
}

fn get_directory_name(session: &Session) -> &str {
    session.directory.0.file_name().unwrap().to_str().unwrap()
}

#[test]
fn exported_events_match_the_logs_after_corrections_and_exclusions() {
    let lab = TestLab::new(0, "");
    lab.run_ok("simulate risky_choice --data data --subject =R1 --sessions 3 --seed 1 --time-ceiling 10min");
    let sessions = load_sessions(&lab.resolve_path("data")).unwrap();
    let names = sessions.iter().map(get_directory_name).collect_vec();

    let mut logged_row_count = 0;
    for session in &sessions {
        let log = fs::read_to_string(session.directory.file_path("events.csv")).unwrap();
        logged_row_count += log.lines().skip(1).count();
    }
    assert_eq!(export_events(&lab, "").len(), logged_row_count);

    lab.run_ok(&format!("exclude =R1 {} --reason x --data data", names[0]));
    lab.run_ok(&format!(
        "correct =R1 {} --to R2 --reason x --data data",
        names[1]
    ));
    let events = export_events(&lab, "");
    let exported_sessions = events
        .iter()
        .map(|event| (event["subject"].as_str(), event["session"].as_str()))
        .dedup()
        .sorted()
        .collect_vec();
    // The apostrophe stops a spreadsheet from evaluating the name as a formula.
    assert_eq!(exported_sessions, [("'=R1", names[2]), ("R2", names[1])]);

    let feeder_events = export_events(&lab, "--subject R2 --kind output --name feeder");
    let exported_times = feeder_events
        .iter()
        .map(|event| event["time_s"].parse::<f64>().unwrap())
        .collect_vec();
    let logged_times = read_event_rows(&sessions[1].directory.0, "output")
        .into_iter()
        .filter(|(_, name, _)| name == "feeder")
        .map(|(time, _, _)| time)
        .collect_vec();
    assert_eq!(exported_times, logged_times);

    let pellets_by_trial = feeder_events
        .iter()
        .filter(|event| event["value"] == "1")
        .counts_by(|event| event["trial"].clone());
    let mut trials = csv::Reader::from_path(sessions[1].directory.file_path("trials.csv")).unwrap();
    for trial in trials.deserialize::<CsvRow>() {
        let trial = trial.unwrap();
        let pellet_count = pellets_by_trial.get(&trial["trial"]).unwrap_or(&0);
        assert_eq!(pellet_count.to_string(), trial["reward"]);
    }

    lab.assert_fails_with(
        "export data --format events --out e.csv --subject R3",
        "there is no subject `R3`",
    );
    lab.assert_fails_with(
        "export data --format events --out e.csv --name feedre",
        "no event has",
    );
    assert!(!lab.resolve_path("e.csv").exists());
}

#[test]
fn an_nwb_file_has_the_logged_times_and_the_studys_metadata() {
    const EXPORT_COMMAND: &str = "export data --format nwb --out nwb";
    let lab = TestLab::new(0, "");
    let session = lab
        .run_json("simulate risky_choice --data data --subject R/1 --seed 1 --time-ceiling 10min");

    // The export warns of missing metadata until a study supplies them.
    let stderr = lab.run_unchecked(EXPORT_COMMAND).stderr;
    assert!(String::from_utf8_lossy(&stderr).contains("`born` of R/1"));
    lab.write_file("studies/s.toml", STUDY);
    assert!(lab.run_unchecked(EXPORT_COMMAND).stderr.is_empty());

    let entry = fs::read_dir(lab.resolve_path("nwb"))
        .unwrap()
        .exactly_one()
        .unwrap()
        .unwrap();
    let nwb = rust_hdf5::H5File::open(entry.path()).unwrap();
    let session_directory = lab.resolve_path(session["folder"].as_str().unwrap());
    let press_times = read_event_rows(&session_directory, "input")
        .into_iter()
        .filter(|(_, _, value)| value == "1")
        .map(|(time, _, _)| time)
        .collect_vec();
    let timestamps = nwb.dataset("events/inputs/timestamp").unwrap();
    assert_eq!(timestamps.read_raw::<f64>().unwrap(), press_times);
    let trial_starts = nwb.dataset("intervals/trials/start_time").unwrap();
    assert_eq!(
        trial_starts.read_raw::<f64>().unwrap().len(),
        session["summary"]["trials"]
    );
    let sex = nwb.dataset("general/subject/sex").unwrap();
    assert_eq!(sex.read_strings().unwrap(), ["F"]);

    lab.write_file("studies/s.toml", &STUDY.replace("female", "femle"));
    lab.assert_fails_with("check studies/s.toml", "s.toml:7");
}
