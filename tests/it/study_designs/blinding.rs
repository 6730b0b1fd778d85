//! A blind study reveals no group, treatment or dose until it is unblinded.

use super::doses::{SUBJECTS, create_dose_lab};
use super::{get_today_entry, list_session_directories, read_header_values};
use crate::lab::TestLab;
use itertools::Itertools;
use serde_json::Value;
use std::fs;

const EXPORT_SESSIONS: &str = "export --format sessions --out -";

/// The treatments, groups and values that no output of the blind study may contain.
///
/// A dose has seven decimals, because a time such as 09:15:20.317 can contain a shorter one.
const BLINDED_TEXTS: [&str; 11] = [
    "saline",
    "ketamine",
    "nicotine",
    "cocaine",
    "lesioned",
    "shammed",
    "=4242",
    ">4242<",
    "0.3170007",
    "1.9130007",
    "7.7710007",
];

/// Returns the code, treatment and settings of each subject's first two entries in the key.
fn read_first_two_key_entries(lab: &TestLab) -> Vec<[Value; 3]> {
    let key = lab.run_json("key s --reason syringes --data data");
    let mut entries = Vec::new();
    for entry in key.as_array().unwrap() {
        if entry["code"].as_str().unwrap().ends_with(['1', '2']) {
            entries.push(["code", "treatment", "settings"].map(|field| entry[field].clone()));
        }
    }
    entries
}

/// Returns the contents of each text file in the directory `pages`.
fn read_report_pages(lab: &TestLab) -> Vec<String> {
    let mut pages = Vec::new();
    for entry in fs::read_dir(lab.resolve_path("pages")).unwrap() {
        if let Ok(page) = fs::read_to_string(entry.unwrap().path()) {
            pages.push(page);
        }
    }
    pages
}

#[test]
fn used_code_keeps_its_treatment_after_a_study_edit() {
    let lab = create_dose_lab("blind = true\n[phases.doses]");
    lab.run_ok("simulate s --data data --days 2");
    let expected_entries = read_first_two_key_entries(&lab);
    let study = fs::read_to_string(lab.resolve_path("studies/s.toml")).unwrap();

    lab.write_file(
        "studies/s.toml",
        &study.replace("0.3170007 }", "0.4 }, more = {}"),
    );
    let output = lab.run_ok("accept R1 --reason more --data data");
    assert!(output.contains("read the key again"));
    let first_session = list_session_directories(&lab, "R1")[0]
        .display()
        .to_string();
    lab.run_ok(&format!(
        "correct R1 {first_session} --to R2 --reason slip --data data"
    ));

    // Eight subjects have each used two codes.
    assert_eq!(expected_entries.len(), 16);
    assert_eq!(read_first_two_key_entries(&lab), expected_entries);

    // Pooling two doses that have the same treatment name causes a warning.
    lab.run_ok("unblind s --reason done --data data");
    let mut later_study = study.replace("0.3170007", "0.4");
    for subject in SUBJECTS {
        later_study = later_study.replace(subject, &subject.replace('R', "S"));
    }
    lab.write_file("later.toml", &later_study.replace("blind = true", ""));
    lab.run_ok("simulate later.toml --data data");
    let output = lab.run_unchecked("summarise data --measure dose --by treatment");
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("ketamine in doses was given as dose=0.3170007 and as dose=0.4"));
}

#[test]
fn blinding_preserves_response_counts_and_hides_pump_duration() {
    let lab = TestLab::new(0, "");
    let study = "name = 's'
blind = true
subjects = ['R1', 'R2']
groups = { a = { swap_sides = true, dose = 0.2 }, b = {} }
phases.p = { protocol = 'self_administration', set.session_length = '5 min' }";
    lab.write_file("studies/s.toml", study);
    lab.run_ok("simulate s --data data");
    let summarise_responses = "summarise data --measure active.responses --by subject";

    let blind_summary = lab.run_ok(summarise_responses);
    lab.assert_fails_with("summarise data --measure pump.on_s", "2 sessions are blind");

    lab.run_ok("unblind s --reason done --data data");
    assert_eq!(lab.run_ok(summarise_responses), blind_summary);
    lab.run_ok("summarise data --measure pump.on_s");
}

#[test]
fn blind_study_shows_only_codes_until_unblinding_is_recorded() {
    let lab = create_dose_lab("blind = true\n[analyses.a]\nfit = 'choice'\n[phases.doses]");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    // Collect output before and during a session.
    let mut outputs = Vec::new();
    for command in [
        "today",
        "--json today",
        "--json start 1 --subject R1 --set length=1h",
        "status",
        "--json status",
        "--json today",
    ] {
        outputs.push(lab.run_ok(command));
    }
    lab.run_ok("stop 1");
    lab.wait_for_session_close_and_fits(1);
    for _ in 0..4 {
        lab.start_session("1 --subject R1 --override again");
        lab.wait_for_session_close_and_fits(1);
    }
    let study = fs::read_to_string(lab.resolve_path("studies/s.toml")).unwrap();
    lab.start_session("1 --subject R2");
    lab.wait_for_session_close_and_fits(1);

    // Collect output after an edit to blinded values, whose description could reveal them.
    let edited_study = study.replace("4242", "4243").replace("0.3170007", "0.318");
    lab.write_file("studies/s.toml", &edited_study);
    let session = list_session_directories(&lab, "R1")[1]
        .display()
        .to_string();
    for command in [
        "--json today",
        "--json status",
        "--json review",
        "review",
        EXPORT_SESSIONS,
        "export --format medpc --out -",
        &format!("log {session}"),
    ] {
        outputs.push(lab.run_ok(command));
    }
    lab.run_ok("report --out pages");
    let pages = read_report_pages(&lab);

    assert!(pages.iter().filter(|page| page.contains("R1-2")).count() >= 2);
    for output in outputs.iter().chain(&pages) {
        for blinded_text in BLINDED_TEXTS {
            assert!(!output.contains(blinded_text), "{blinded_text} in {output}");
        }
    }
    assert!(outputs[0].contains("R1-1"));

    lab.write_file("studies/s.toml", &study.replace("blind = true", ""));
    assert_eq!(
        get_today_entry(&lab, 1)["group"],
        Value::Null,
        "deleting `blind` must not unblind an enrolled subject"
    );
    lab.write_file("studies/s.toml", &study);
    lab.assert_fails_with(&format!("explain {session}"), "blind");
    lab.assert_fails_with("analyse s", "until `operant unblind`");

    // Reading the key does not unblind the study. The first session was stopped, and repeated.
    let key = lab.run_json("key s --reason syringes");
    let key_treatments = key.as_array().unwrap()[..4]
        .iter()
        .map(|entry| &entry["treatment"])
        .collect_vec();
    let session_treatments = read_header_values(&lab, "R1", "/study/treatment");
    assert_eq!(key_treatments, session_treatments[1..].iter().collect_vec());
    assert!(!lab.run_ok(EXPORT_SESSIONS).contains("cocaine"));

    lab.run_ok("unblind s --reason finished");
    lab.assert_fails_with("unblind s --reason twice", "not blind");
    assert!(lab.run_ok(EXPORT_SESSIONS).contains("cocaine"));
    lab.run_ok("report --out pages");
    let page = fs::read_to_string(lab.resolve_path("pages/subject-R1.html")).unwrap();
    for expected in ["was read: syringes", "was unblinded: finished", "cocaine"] {
        assert!(page.contains(expected), "{expected}");
    }
}
