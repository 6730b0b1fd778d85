//! Tests `operant fit` and `operant design` against published values and known parameters.

mod averaging;
mod q_learning;

use serde_json::Value;
use std::process::Command;

const TRIAL_HEADER: &str = "subject,session,trial,forced,choice,reward,group,phase,date\n";
const DAY_HEADER: &str = "subject,day,rate_a,rate_b,responses_a,responses_b,group\n";

/// Runs `operant` with `arguments` in a directory whose `table.csv` contains `table`.
///
/// Returns stdout on success and stderr on failure. Panics if the program panics or prints NaN.
fn run_operant_with_table(arguments: &str, table: &str) -> Result<String, String> {
    let directory = tempfile::tempdir().unwrap();
    std::fs::write(directory.path().join("table.csv"), table).unwrap();

    let output = Command::new(env!("CARGO_BIN_EXE_operant"))
        .args(arguments.split(' '))
        .current_dir(&directory)
        .output()
        .unwrap();

    let stdout = String::from_utf8(output.stdout).unwrap();
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(
        !stderr.contains("panicked") && !stdout.contains("NaN"),
        "{stdout}{stderr}"
    );
    if output.status.success() {
        Ok(stdout)
    } else {
        Err(stderr)
    }
}

/// Runs `operant fit` with `arguments` on `table`, and returns its JSON output.
fn fit_table(arguments: &str, table: &str) -> Value {
    let stdout =
        run_operant_with_table(&format!("fit {arguments} table.csv --json"), table).unwrap();
    serde_json::from_str(&stdout).unwrap()
}

#[track_caller]
fn assert_near(actual: &Value, expected: f64, tolerance: f64) {
    assert!(
        (actual.as_f64().unwrap() - expected).abs() <= tolerance,
        "{actual} is not within {tolerance} of {expected}"
    );
}

#[track_caller]
fn assert_contains(text: &str, expected: &str) {
    assert!(
        text.contains(expected),
        "{text:?} does not contain {expected:?}"
    );
}

/// Returns the rows of 14 days that favour option A, followed by 2 days that favour option B.
///
/// `format_responses` maps a day to its `responses_a,responses_b` cells.
fn format_reversal_rows(
    subject: &str,
    group: &str,
    format_responses: impl Fn(i32) -> String,
) -> String {
    let mut rows = String::new();
    for day in 1..=16 {
        let rates = if day <= 14 { "360,40" } else { "40,360" };
        rows += &format!(
            "{subject},{day},{rates},{},{group}\n",
            format_responses(day)
        );
    }
    rows
}

#[test]
fn an_invalid_table_is_rejected_with_its_line_number() {
    struct Case {
        family: &'static str,
        rows: &'static str,
        expected_error: &'static str,
    }
    let cases = [
        Case {
            family: "rl",
            rows: "R,1,1,0,3,1\n",
            expected_error: ":2: `choice` is \"3\"",
        },
        Case {
            family: "rl",
            rows: "R,1,2,0,1,1\nR,1,1,0,1,1\n",
            expected_error: ":3: trial 1 follows trial 2",
        },
        Case {
            family: "rl",
            rows: "R,1,1,0,1,1\nS,1,1,0,1,1\nR,1,1,0,1,1\n",
            expected_error: ":4: trial 1 follows trial 1",
        },
        Case {
            family: "rl",
            rows: "R,1,1,0,1,1\nR,2,1,0,1,1\nR,1,2,0,1,1\n",
            expected_error: ":4: R has had a session 1 already",
        },
        Case {
            family: "rl",
            rows: "R,1,1,0,1,1\n,1,2,0,1,1\n",
            expected_error: ":3: `subject` is empty",
        },
        Case {
            family: "rl",
            rows: "",
            expected_error: ":1: there are no rows",
        },
        Case {
            family: "averaging",
            rows: "R,1,360,,5,5\n",
            expected_error: ":2: `rate_b` is empty",
        },
        Case {
            family: "averaging",
            rows: "R,1,360,40,5,5\nTotal,1,360,40,5,5\n",
            expected_error: ":3: `subject` is \"Total\"",
        },
        Case {
            family: "averaging",
            rows: "R,1.5,360,40,5,5\n",
            expected_error: ":2: `day` is \"1.5\"",
        },
        Case {
            family: "matching",
            rows: "R,1,360,40,-5,5\n",
            expected_error: ":2: `responses_a` is \"-5\"",
        },
    ];

    for case in cases {
        let header = if case.family == "rl" {
            TRIAL_HEADER
        } else {
            DAY_HEADER
        };
        let table = [header, case.rows].concat();

        let error =
            run_operant_with_table(&format!("fit {} table.csv", case.family), &table).unwrap_err();

        assert_contains(&error, &format!("table.csv{}", case.expected_error));
    }
}
