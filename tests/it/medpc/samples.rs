//! Tests the import of other laboratories' files against the counts published with them.

use super::{IMPORT_COMMAND, TWO_KEY_PROFILE, create_import_lab, get_session_directory};
use crate::lab::{TestLab, read_event_rows, read_json};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;

/// A sample file, and the values of the profile that reads it.
struct Sample<'a> {
    file_name: &'a str,
    arrays: &'a [&'a str],
    packing: &'a str,
    unit: &'a str,
    /// The TOML that follows `unit` in the profile.
    profile_suffix: &'a str,
}

fn get_sample_path(file_name: &str) -> PathBuf {
    let samples_directory = fs::canonicalize(std::env::var("OPERANT_SAMPLES").unwrap()).unwrap();
    samples_directory.join("medpc").join(file_name)
}

/// Imports a sample, and returns the lab and the JSON of each session.
///
/// Asserts that a second import adds nothing, and that every session verifies.
fn import_sample_twice_and_verify(file_name: &str, profile: &str) -> (TestLab, Vec<Value>) {
    let lab = create_import_lab("", profile);
    let bytes = fs::read(get_sample_path(file_name)).unwrap();
    fs::write(lab.resolve_path("in.txt"), bytes).unwrap();
    let sessions = lab.run_json(IMPORT_COMMAND)["sessions"]
        .as_array()
        .unwrap()
        .clone();

    let second_import = lab.run_json(IMPORT_COMMAND);
    for session in second_import["sessions"].as_array().unwrap() {
        assert_eq!(session["outcome"], "already_there");
    }
    let verified = lab.run_json("verify data");
    assert_eq!(
        verified["sessions"].as_array().unwrap().len(),
        sessions.len()
    );
    (lab, sessions)
}

/// Imports `sample`, and asserts that the draft profile detects its format.
///
/// `expected_counts` maps a JSON pointer to the array of its values, one for each session.
fn assert_sample_counts(sample: &Sample, expected_counts: &[(&str, Value)]) {
    let Sample {
        file_name,
        arrays,
        packing,
        unit,
        profile_suffix,
    } = sample;
    let format = format!("array = {arrays:?}\npacking = \"{packing}\"");
    let profile = format!("{format}\nunit = '{unit}'\n{profile_suffix}");
    let (lab, sessions) = import_sample_twice_and_verify(file_name, &profile);

    let draft = lab.run_ok("import in.txt");
    assert!(draft.contains(&format), "{file_name}: {draft}");
    assert!(
        draft.contains(&format!("unit = \"{unit}\"")),
        "{file_name}: {draft}"
    );
    for (pointer, expected) in expected_counts {
        let actual: Value = sessions
            .iter()
            .map(|session| session.pointer(pointer).cloned())
            .collect();
        assert_eq!(&actual, expected, "{file_name}: {pointer}");
    }
}

/// Returns a `[codes]` table that maps `code` to the response `r`.
fn format_response_code(code: u32) -> String {
    format!("[codes]\n{code} = {{ response = 'r' }}\n")
}

#[test]
#[ignore = "needs OPERANT_SAMPLES"]
fn every_sample_imports_with_its_published_counts() {
    const EVENTS: &str = "/events";
    const RESPONSES: &str = "/summary/responses/r";
    const PELLETS: &str = "/summary/pellets";

    assert_sample_counts(
        &Sample {
            file_name: "laubach_ex1.txt",
            arrays: &["A"],
            packing: "time.code",
            unit: "2 ms",
            profile_suffix: &format_response_code(1),
        },
        &[(EVENTS, json!([2036])), (RESPONSES, json!([1447]))],
    );
    assert_sample_counts(
        &Sample {
            file_name: "wrangler_4sessions.txt",
            arrays: &["B"],
            packing: "code+time",
            unit: "1 s",
            profile_suffix: &format_response_code(10_000),
        },
        &[
            (EVENTS, json!([385, 707, 759, 655])),
            (RESPONSES, json!([68, 131, 96, 14])),
        ],
    );
    assert_sample_counts(
        &Sample {
            file_name: "conde_multipellet.txt",
            arrays: &["D", "E"],
            packing: "two_arrays",
            unit: "10 ms",
            profile_suffix: "[codes]\n6 = { reinforcer = 'feeder' }\n16 = { head_entry = 'r' }",
        },
        &[
            (EVENTS, json!([2064])),
            (PELLETS, json!([153])),
            (RESPONSES, json!([1012])),
        ],
    );
    assert_sample_counts(
        &Sample {
            file_name: "nautiyal_gonogo.txt",
            arrays: &["W"],
            packing: "time+code",
            unit: "2 ms",
            profile_suffix: &format_response_code(1011),
        },
        &[(EVENTS, json!([495])), (RESPONSES, json!([215]))],
    );
    assert_sample_counts(
        &Sample {
            file_name: "alcala_M328_cp1252.txt",
            arrays: &["C"],
            packing: "time.code",
            unit: "100 ms",
            profile_suffix: &format_response_code(100),
        },
        &[(EVENTS, json!([1427]))],
    );
    assert_sample_counts(
        &Sample {
            file_name: "medparser_example.txt",
            arrays: &["C"],
            packing: "time.code",
            unit: "100 ms",
            profile_suffix: &format!("intervals = true\n{}", format_response_code(100)),
        },
        &[(EVENTS, json!([516]))],
    );
    let two_feeders = r"skip_between = [100, 110]
[codes]
21 = { reinforcer = 'left' }
23 = { reinforcer = 'right' }";
    assert_sample_counts(
        &Sample {
            file_name: "freestone_k_M001.999",
            arrays: &["A"],
            packing: "time.code",
            unit: "10 ms",
            profile_suffix: two_feeders,
        },
        &[
            ("/summary/pulses/left", json!([41, 14])),
            ("/summary/pulses/right", json!([41, 4])),
        ],
    );
}

#[test]
#[ignore = "needs OPERANT_SAMPLES"]
fn the_pigeon_samples_have_their_published_preference_and_peck_times() {
    struct Case {
        file_name: &'static str,
        event_count: u32,
        peck_counts: [f64; 2],
        reinforcer_counts: [u32; 2],
    }
    let cases = [
        Case {
            file_name: "jape_p004_s15.txt",
            event_count: 3048,
            peck_counts: [731.0, 1019.0],
            reinforcer_counts: [93, 36],
        },
        Case {
            file_name: "jape_p004_s16.txt",
            event_count: 3415,
            peck_counts: [781.0, 1276.0],
            reinforcer_counts: [48, 87],
        },
    ];

    for case in cases {
        let (lab, sessions) = import_sample_twice_and_verify(case.file_name, TWO_KEY_PROFILE);

        let directory = get_session_directory(&lab, &sessions[0]);
        let summary = read_json(directory.join("summary.json"));
        let [left_count, right_count] = case.peck_counts;
        assert_eq!(sessions[0]["events"], json!(case.event_count));
        assert_eq!(summary["clock_s"], json!(3600.0));
        assert_eq!(
            summary["choice"]["reinforcers"],
            json!(case.reinforcer_counts)
        );
        assert_eq!(
            summary["choice"]["preference"],
            left_count / (left_count + right_count)
        );

        let medpc_text = fs::read_to_string(get_sample_path(case.file_name)).unwrap();
        let inputs = read_event_rows(&directory, "input");
        for (key, code_suffix, expected_count) in [
            ("left_key", ".120", left_count),
            ("right_key", ".130", right_count),
        ] {
            let expected_times: Vec<_> = medpc_text
                .split_whitespace()
                .filter_map(|value| value.strip_suffix(code_suffix))
                .map(|ticks| ticks.parse::<f64>().unwrap() / 100.0)
                .collect();
            let times: Vec<_> = inputs
                .iter()
                .filter(|(_, name, _)| name == key)
                .map(|(time, _, _)| *time)
                .collect();
            assert_eq!(times.len() as f64, expected_count);
            assert_eq!(times, expected_times);
        }
    }
}
