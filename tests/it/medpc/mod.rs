//! Tests the import and export of MED-PC files.

mod file_variants;
mod round_trip;
mod samples;
mod subject_names;

use crate::lab::{TestLab, read_event_rows, read_json};
use serde_json::{Value, json};
use std::fs;
use std::path::PathBuf;

const IMPORT_COMMAND: &str = "import in.txt --profile p.toml --data data";

/// An import profile for two keys and a hopper, with values packed as `ticks.code`.
const TWO_KEY_PROFILE: &str = r#"
array = "A"
packing = "time.code"
digits = 2
unit = "10 ms"
[codes]
2 = { end = true }
12 = { response = "left_key" }
13 = { response = "right_key" }
54 = { reinforcer = "hopper", earned_by = "left_key" }
64 = { reinforcer = "hopper", earned_by = "right_key" }
[analysis]
options = ["left_key", "right_key"]
fit = "matching"
"#;

/// Two pecks and one reinforcer on each key, and code 99, which [`TWO_KEY_PROFILE`] does not map.
const PECK_ARRAY: &str =
    "A:\n 0: 100.130 250.540 250.990 250.120 300.120\n 5:400.130 400.640 0.000\n";

/// Returns a file in the annotated layout, with mixed line endings, whose `arrays` start on line 14.
fn build_annotated_file(arrays: &str) -> String {
    format!(
        "File: x\r\n\r\nStart Date: 03/09/21\rEnd Date: 03/09/21\nSubject: P1\nExperiment: 0\n\
         Group: a: b\nBox: 2\nStart Time:  9:00:00\nEnd Time:  9:10:00\nMSN: conc\nB:6.00\nC:\n\
         {arrays}\\ a comment\n"
    )
}

/// Returns a lab with the two files that [`IMPORT_COMMAND`] reads.
fn create_import_lab(medpc_text: &str, profile: &str) -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("in.txt", medpc_text);
    lab.write_file("p.toml", profile);
    lab
}

/// Runs [`IMPORT_COMMAND`], and returns the JSON of the first session.
#[track_caller]
fn import_session(lab: &TestLab) -> Value {
    lab.run_json(IMPORT_COMMAND)["sessions"][0].take()
}

fn get_session_directory(lab: &TestLab, session: &Value) -> PathBuf {
    lab.resolve_path(session["folder"].as_str().unwrap())
}

#[test]
fn a_reinforcer_is_credited_to_the_peck_that_follows_it_on_the_same_tick() {
    let lab = create_import_lab(&build_annotated_file(PECK_ARRAY), TWO_KEY_PROFILE);

    let directory = get_session_directory(&lab, &import_session(&lab));

    let summary = read_json(directory.join("summary.json"));
    assert_eq!(summary["choice"]["responses"], json!([2, 2]));
    assert_eq!(summary["choice"]["reinforcers"], json!([1, 1]));
    assert_eq!(summary["duration_s"], 600.0);
    assert_eq!(
        read_event_rows(&directory, "mark"),
        [(2.5, "code".into(), "99".into())]
    );
    assert_eq!(read_json(directory.join("fits.json"))["sessions"], 1);
    lab.run_ok("verify data");
}

#[test]
fn import_is_idempotent_and_rejects_the_same_session_with_another_profile() {
    let lab = create_import_lab(&build_annotated_file(PECK_ARRAY), TWO_KEY_PROFILE);
    let directory = get_session_directory(&lab, &import_session(&lab));
    fs::remove_file(directory.join("SHA256SUMS")).unwrap();

    assert_eq!(import_session(&lab)["outcome"], "already_there");

    lab.write_file("p.toml", &TWO_KEY_PROFILE.replace("10 ms", "2 ms"));
    lab.assert_fails_with(IMPORT_COMMAND, "is the same session");
    let verified = lab.run_json("verify data")["sessions"].take();
    assert_eq!(verified.as_array().unwrap().len(), 1);
    assert_eq!(verified[0]["sealed"], true);
}

#[test]
fn the_daemon_does_not_recover_a_partial_import_as_an_interrupted_session() {
    let lab = TestLab::new(2, "");
    lab.write_file("in.txt", &build_annotated_file(PECK_ARRAY));
    lab.write_file("p.toml", TWO_KEY_PROFILE);
    let directory = get_session_directory(&lab, &import_session(&lab));
    for name in ["SHA256SUMS", "summary.json", "fits.json"] {
        fs::remove_file(directory.join(name)).unwrap();
    }

    let _daemon = lab.spawn_daemon();

    assert_eq!(lab.get_chamber_status(2)["last"], Value::Null);
    lab.run_ok(IMPORT_COMMAND);
    assert_eq!(
        read_json(directory.join("summary.json"))["fault"],
        Value::Null
    );
}

#[test]
fn every_packing_gives_the_same_presses() {
    struct Case {
        arrays: &'static str,
        format: &'static str,
        code: &'static str,
    }
    let cases = [
        Case {
            arrays: "A:\n0: 150.049 200.049 -987.987 5.5\n",
            format: "array='a'\npacking='time.code'",
            code: "49",
        },
        Case {
            arrays: "A:\n0: 150.049 50.049\n",
            format: "array='A'\npacking='time.code'\nintervals=true",
            code: "49",
        },
        Case {
            arrays: "A:\n0: 1500049\n1: 2000049\n",
            format: "array='A'\npacking='time+code'",
            code: "49",
        },
        Case {
            arrays: "A:\n0: 20150.000 20200.000\n",
            format: "array='A'\npacking='code+time'",
            code: "20000",
        },
        Case {
            arrays: "D:\n0: 150 200 0\nE:\n0: 7 7 0\n",
            format: "array=['D','E']\npacking='two_arrays'",
            code: "7",
        },
        Case {
            arrays: "D:\n0: 150 200 0\n",
            format: "array=['C','D']\npacking='times'",
            code: "D",
        },
    ];
    let expected_presses = [1.5, 2.0].map(|time| (time, "lever".into(), "1".into()));

    for Case {
        arrays,
        format,
        code,
    } in cases
    {
        let profile = format!("{format}\nunit='10 ms'\n[codes]\n{code}={{response='lever'}}");
        let lab = create_import_lab(&build_annotated_file(arrays), &profile);

        let directory = get_session_directory(&lab, &import_session(&lab));

        assert_eq!(
            read_event_rows(&directory, "input"),
            expected_presses,
            "{format}"
        );
    }
}

#[test]
fn the_blocks_of_a_stripped_session_are_joined() {
    let block_header = "3 9 21 3 9 21 P1 e 1 2 9 00 00 0 00 00 250 2 3 0";
    let medpc_text = format!("{block_header} 10.12 20.7 0.004 {block_header} 80 20.71 30.12 ")
        .replace(' ', "\r\n");
    let profile = format!("skip_between = [70, 71]{TWO_KEY_PROFILE}");
    let lab = create_import_lab(&medpc_text, &profile);

    assert_eq!(import_session(&lab)["summary"]["responses"]["left_key"], 2);

    lab.write_file("in.txt", medpc_text.trim_end().trim_end_matches("30.12"));
    lab.assert_fails_with(
        IMPORT_COMMAND,
        "in.txt:24: the block that starts here is cut short",
    );
}

#[test]
fn a_corrupt_file_or_an_invalid_profile_is_rejected_with_the_cause() {
    struct Case {
        original: &'static str,
        replacement: &'static str,
        expected_error: &'static str,
    }
    let cases = [
        Case {
            original: " 5:",
            replacement: " 10:",
            expected_error: "in.txt:16: this row starts at A(10), but A(5) comes next",
        },
        Case {
            original: "300.120",
            replacement: "3x0.120",
            expected_error: "in.txt:15: \"3x0.120\" is not a number",
        },
        Case {
            original: "300.120",
            replacement: "300.125",
            expected_error: "in.txt:15: a value here does not hold a whole code",
        },
        Case {
            original: "250.120 300.120",
            replacement: "2.120 3.120",
            expected_error: "in.txt:15: time runs back",
        },
        Case {
            original: "400.640",
            replacement: "400.540",
            expected_error: "in.txt:16: code 54 is earned by left_key",
        },
        Case {
            original: "400.130 400.640",
            replacement: "400000.130 400000.640",
            expected_error: "check the profile's `unit`",
        },
        Case {
            original: "03/09/21\r",
            replacement: "31/09/21\r",
            expected_error: "in.txt:3: `31/09/21` is not a date",
        },
        Case {
            original: "A:",
            replacement: "F:",
            expected_error: "has no array A",
        },
    ];

    for Case {
        original,
        replacement,
        expected_error,
    } in cases
    {
        let medpc_text = build_annotated_file(PECK_ARRAY).replace(original, replacement);
        let lab = create_import_lab(&medpc_text, TWO_KEY_PROFILE);
        lab.assert_fails_with(IMPORT_COMMAND, expected_error);
        assert!(!lab.resolve_path("data/P1").exists());
    }

    let lab = create_import_lab(
        "",
        &TWO_KEY_PROFILE.replace("by = \"left_key", "by = \"left_kye"),
    );
    lab.assert_fails_with("check p.toml", "left_key");
    lab.write_file("p.toml", &TWO_KEY_PROFILE.replacen("hopper", "Hopper", 1));
    lab.assert_fails_with("check p.toml", "differs from the device `Hopper`");
}
