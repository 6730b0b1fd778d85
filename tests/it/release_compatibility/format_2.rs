//! Tests of the format 2 lab, which commit 3c89617 wrote.
//!
//! Its `enrol` records store a subject's terms as English sentences, which are decoded and compared
//! with the study file. A fault in the decoder holds enrolled subjects, and fails these tests.

use super::{ReleaseFixtureDirectory, assert_superset, list_files, parse_csv};
use crate::lab::TestLab;
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

const FIXTURE: ReleaseFixtureDirectory = ReleaseFixtureDirectory("format-2");

/// Each file in `expected` that a read-only command printed, with that command.
const EXPECTED_FILES_AND_COMMANDS: &[(&str, &str)] = &[
    ("verify.json", "--json verify data"),
    ("today.json", "--json today --data data"),
    ("carry-L1.json", "--json carry L1 --data data"),
    ("carry-L2.json", "--json carry L2 --data data"),
    ("review-1.json", "--json review data --date 2026-09-07"),
    ("review-2.json", "--json review data --date 2026-09-08"),
    ("review-3.json", "--json review data --date 2026-09-09"),
    ("review-4.json", "--json review data --date 2026-09-10"),
    (
        "events.csv",
        "export data --format events --out - --subject L2 --subject D1 --subject Y1",
    ),
    ("trials.csv", "export data --format trials --out -"),
    ("days.csv", "export data --format days --out -"),
    ("sessions.csv", "export data --format sessions --out -"),
    ("medpc.txt", "export data --format medpc --out -"),
    (
        "summarise-pellets.json",
        "--json summarise data --measure pellets --by study,group,phase",
    ),
    (
        "summarise-infusions.json",
        "--json summarise data --measure infusions --by subject,treatment",
    ),
    ("matching.json", "--json fit matching data"),
    ("averaging.json", "--json fit averaging data"),
    ("rl.json", "--json fit rl data/Q1"),
    ("log-ladder.txt", "log data/L3/2026-09-10_083532 --all"),
    ("log-blind.txt", "log data/D1/2026-09-08_083510 --all"),
    ("log-yoked.txt", "log data/Y1/2026-09-09_083521 --all"),
];

/// The groups, treatments and doses of the blind study `Doses`.
const BLINDED_VALUES: &[&str] = &[
    "sham",
    "lesion",
    "placebo",
    "low_dose",
    "high_dose",
    "0.1371",
    "0.5173",
    "0.5179",
];

fn parse_json(text: &str) -> Value {
    serde_json::from_str(text).unwrap()
}

/// Asserts that `output` matches `expected/<file_name>`. JSON may have new keys, and CSV new columns.
fn assert_output_matches(output: &str, file_name: &str) {
    let expected = FIXTURE.read_expected(file_name);
    if file_name.ends_with(".json") {
        let mut expected = parse_json(&expected);
        if file_name.starts_with("review-") {
            add_weight_of_unstarted_subject(&mut expected);
        }
        assert_superset(&parse_json(output), &expected, file_name);
    } else if file_name.ends_with(".csv") {
        assert_superset(&parse_csv(output), &parse_csv(&expected), file_name);
    } else {
        assert_eq!(output, expected, "{file_name}");
    }
}

/// Adds L4's weight to `review`. The release omitted the weight of a subject with no session.
fn add_weight_of_unstarted_subject(review: &mut Value) {
    for row in review["subjects"].as_array_mut().unwrap() {
        if row["subject"] == "L4" {
            row["weight_g"] = json!(350.0);
            row["weighed"] = json!("2026-09-07");
        }
    }
}

fn assert_blinded(output: &str, source: &str) {
    for value in BLINDED_VALUES {
        assert!(
            !output.contains(value),
            "`{source}` shows the blinded value `{value}`"
        );
    }
}

/// Asserts that no subject is held in `today`, the JSON output of that command.
fn assert_no_holds(today: &Value) {
    for slot in today["subjects"].as_array().unwrap() {
        assert!(
            slot["state"] != "held",
            "{} is held: {}",
            slot["subject"],
            slot["remark"]
        );
    }
}

/// Returns the contents of every file in the data directory, except generated reports.
fn read_data_files(lab: &TestLab) -> BTreeMap<PathBuf, Vec<u8>> {
    let data_directory = lab.resolve_path("data");
    let mut files = BTreeMap::new();
    for relative_path in list_files(&data_directory) {
        if !relative_path.starts_with("reports") {
            let contents = fs::read(data_directory.join(&relative_path)).unwrap();
            files.insert(relative_path, contents);
        }
    }
    files
}

#[test]
fn no_subject_is_held_or_moved() {
    let today = FIXTURE.copy_lab().run_json("today --data data");
    assert_no_holds(&today);
    // The expected output omits `date`, the only value that depends on the clock.
    assert_output_matches(&today.to_string(), "today.json");
}

#[test]
fn read_commands_match_the_release_stay_blind_and_write_no_data() {
    let lab = FIXTURE.copy_lab();
    let files_before = read_data_files(&lab);

    for (file_name, command) in EXPECTED_FILES_AND_COMMANDS {
        let output = lab.run_ok(command);
        assert_blinded(&output, command);
        assert_output_matches(&output, file_name);
    }
    for command in ["today --data data", "review data --date 2026-09-08"] {
        assert_blinded(&lab.run_ok(command), command);
    }
    assert_eq!(lab.run_json("report data")["failures"], json!([]));

    let files_after = read_data_files(&lab);
    assert_eq!(
        Vec::from_iter(files_after.keys()),
        Vec::from_iter(files_before.keys())
    );
    for (path, contents) in &files_before {
        assert!(
            files_after[path] == *contents,
            "{} was modified",
            path.display()
        );
    }
}

#[test]
fn key_gives_each_code_the_same_group_and_treatment() {
    let output = FIXTURE
        .copy_lab()
        .run_ok("--json key Doses --reason test --data data");
    assert_output_matches(&output, "key.json");
    // This also shows that `assert_blinded` searches for values that the study has.
    for value in BLINDED_VALUES {
        assert!(output.contains(value), "the key lacks `{value}`");
    }
}

#[cfg(target_os = "linux")]
mod daemon {
    use super::*;
    use crate::lab::{read_event_rows, read_json};

    /// The session that was running in chamber 1 when the daemon was killed.
    const OPEN_SESSION: &str = "data/L3/2026-09-10_083532";

    /// The chamber, subject and weight in grams of each start, in batches that run concurrently.
    /// A yoked set's master starts last.
    const START_BATCHES: &[&[(usize, &str, u32)]] = &[
        &[
            (1, "L1", 340),
            (2, "L2", 330),
            (3, "D1", 300),
            (4, "D2", 305),
            (5, "D3", 310),
        ],
        &[
            (1, "L3", 335),
            (2, "L4", 350),
            (5, "S1", 320),
            (4, "Y1", 315),
            (3, "M1", 310),
        ],
        &[(1, "R1", 300), (2, "R2", 300)],
    ];

    #[test]
    fn open_session_resumes_and_subjects_start_with_the_same_settings() {
        let lab = FIXTURE.copy_lab();
        let session_directory = lab.resolve_path(OPEN_SESSION);
        let log_before = fs::read(session_directory.join("events.csv")).unwrap();
        let _boards = [
            lab.spawn_virtual_board(1, "--id a1 --seed 1 --speed 20"),
            lab.spawn_virtual_board(2, "--id a2 --seed 2"),
            lab.spawn_virtual_board(3, "--id a3 --seed 3 --wiring self_administration"),
            lab.spawn_virtual_board(4, "--id a4 --seed 4 --wiring self_administration"),
            lab.spawn_virtual_board(5, "--id a5 --seed 5 --wiring self_administration"),
        ];
        let _daemon = lab.spawn_daemon();

        lab.wait_for_chamber_status(1, "the `interrupted` alarm", |chamber| {
            chamber["session"]["alarms"]
                .to_string()
                .contains("interrupted")
        });
        assert_output_matches(&lab.run_ok("--json hoppers"), "hoppers.json");
        assert_output_matches(&lab.run_ok("--json status"), "status.json");

        lab.run_ok("resume 1");
        assert_eq!(
            lab.wait_for_session_close_and_fits(1)["summary"]["ending"],
            "pellets"
        );
        let log_after = fs::read(session_directory.join("events.csv")).unwrap();
        assert!(log_after.starts_with(&log_before));
        assert_eq!(read_event_rows(&session_directory, "resumed").len(), 1);
        assert_no_holds(&lab.run_json("today"));

        let expected_starts = parse_json(&FIXTURE.read_expected("starts.json"));
        for batch in START_BATCHES {
            for &(chamber, subject, grams) in *batch {
                let mut actual = start_session_and_capture_records(&lab, chamber, subject, grams);
                let mut expected = expected_starts[subject].clone();
                assert!(
                    has_enrol_record(&actual) || !has_enrol_record(&expected),
                    "{subject} was not enrolled"
                );
                remove_enrol_and_verdict_records(&mut actual);
                remove_enrol_and_verdict_records(&mut expected);
                assert_superset(&actual, &expected, subject);
            }
            assert_blinded(&lab.run_ok("status"), "status");
            for &(chamber, _, _) in *batch {
                // `stop` fails if the session has already ended, as it can on the accelerated board.
                lab.run_unchecked(&format!("stop {chamber}"));
                lab.wait_for_session_close_and_fits(chamber);
            }
        }
        assert_no_holds(&lab.run_json("today"));
        lab.run_ok("verify data");
    }

    fn has_enrol_record(start: &Value) -> bool {
        let records = start["records"].as_array().unwrap();
        records.iter().any(|record| record["record"] == "enrol")
    }

    /// Removes the `enrol` and `verdict` records of `start`, whose form differs from the release's.
    fn remove_enrol_and_verdict_records(start: &mut Value) {
        let records = start["records"].as_array_mut().unwrap();
        records.retain(|record| record["record"] != "enrol" && record["record"] != "verdict");
    }

    /// Starts `subject` without an override, which fails on any objection or hold.
    ///
    /// Returns the start's warnings, the session's `session.json`, and the appended records.
    fn start_session_and_capture_records(
        lab: &TestLab,
        chamber: usize,
        subject: &str,
        grams: u32,
    ) -> Value {
        let records_path = lab.resolve_path(format!("data/{subject}/records.jsonl"));
        let records_before = fs::read_to_string(&records_path).unwrap();

        let started = lab.run_json(&format!(
            "start {chamber} --subject {subject} --weight {grams}"
        ));

        let records_after = fs::read_to_string(&records_path).unwrap();
        let Some(appended_lines) = records_after.strip_prefix(&records_before) else {
            panic!("the start of {subject} modified its existing records");
        };
        let session_directory = lab.resolve_path(started["folder"].as_str().unwrap());
        json!({
            "warnings": started["warnings"],
            "header": read_json(session_directory.join("session.json")),
            "records": Vec::from_iter(appended_lines.lines().map(parse_json)),
        })
    }
}
