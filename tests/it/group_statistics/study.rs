//! Tests `operant analyse`, which runs the analyses that a study file lists.

use crate::lab::TestLab;
use std::fs;

const STUDY: &str = r#"
name = "<b>S</b>"
subjects = ["=1+1", "R2", "R3", "R4", "R5", "R6", "R7", "R8"]
set = { fixed_interval = "0.5 s", intertrial_interval = "1 s", free_trials = 60 }
groups = { '<i>"stay' = {}, plain = {} }
phases.first = { protocol = "risky_choice", set.p_loss = 0.1 }
phases.second = { protocol = "risky_choice", sessions = 2, set.p_loss = [0.9, 0.5] }
phases.paid = { protocol = "concurrent_vi", sessions = 3, set.session_length = "1 min" }
phases.test = { protocol = "concurrent_test", sessions = 2, set.session_length = "2 min" }

[analyses]
"../choice" = { fit = "choice", except = "first", terms = ["group", "previous"] }
history = { fit = "history", lags = 4 }
latency = { fit = "latency" }
rl = { fit = "rl" }
models = { fit = "averaging" }
tests = { fit = "preference" }
nothing = { fit = "choice", phases = "paid" }
"#;

/// Returns [`STUDY`] without its `[analyses]` table.
fn get_study_without_analyses() -> &'static str {
    STUDY.split_once("[analyses]").unwrap().0
}

/// Asserts that an analysis is stored under `data/reports`, and that no user text becomes code.
fn assert_no_path_or_code_injection(lab: &TestLab, analysis_directory: &str) {
    let directory = lab.resolve_path(analysis_directory).canonicalize().unwrap();
    let grandparent = directory.ancestors().nth(2).unwrap();
    assert!(grandparent.ends_with("data/reports"));

    let script = fs::read_to_string(directory.join("reproduce.R")).unwrap();
    assert!(script.contains("table.csv"));
    assert!(!script.contains("stay"));

    let table = fs::read_to_string(directory.join("table.csv")).unwrap();
    assert!(!table.contains("\n=1+1"));
}

#[test]
fn analyse_detects_a_simulated_stay_bias_and_the_report_flags_stale_results() {
    let lab = TestLab::new(0, "");
    lab.write_file("study.toml", STUDY);
    lab.run_ok("simulate study.toml --data data --no-fits --animal gamma=2 --animal plain.gamma=0");

    let result = lab.run_json("analyse study.toml");

    let analyses = result["analyses"].as_array().unwrap();
    assert_eq!(analyses[0]["result"]["observations"], 8 * 2 * 59);
    let group_tests = analyses[3]["result"]["tests"].as_array().unwrap();
    let stay_test = group_tests
        .iter()
        .find(|test| {
            test["parameter"]
                .as_str()
                .unwrap_or("")
                .starts_with("gamma")
        })
        .unwrap();
    assert!(stay_test["p"].as_f64().unwrap() < 0.05, "{stay_test}");
    assert!(stay_test["z"].as_f64().unwrap() > 0.0, "{stay_test}");
    let reason = analyses[6]["not_fitted"].as_str().unwrap();
    assert!(reason.contains("none of its phases"));
    for analysis in &analyses[..6] {
        assert_no_path_or_code_injection(&lab, analysis["folder"].as_str().unwrap());
    }

    let page_path = lab.resolve_path(result["page"].as_str().unwrap());
    let page = fs::read_to_string(&page_path).unwrap();
    for figure in [
        "Choice by previous outcome",
        "Outcome history",
        "Latency by outcome",
        "Data against model",
        "Preference by day: plain",
        "Cumulative responses in test",
    ] {
        assert!(
            page.contains(&format!("data-name=\"{figure}\"")),
            "{figure}"
        );
    }
    assert!(!page.contains("<i>"));
    assert!(!page.contains("have changed"));

    lab.run_ok("exclude R2 --reason jam --data data");
    lab.run_ok("report data --out data/reports");
    let stale_page = fs::read_to_string(&page_path).unwrap();
    assert!(stale_page.contains("have changed"));
    assert!(stale_page.contains("Fixed effects"));

    // An analysis that fails deletes its earlier results, but not the user's files.
    let history_directory = lab.resolve_path(analyses[1]["folder"].as_str().unwrap());
    fs::write(history_directory.join("mine.txt"), "").unwrap();
    let failing_analysis = "[analyses]\nhistory = { fit = \"history\", phases = \"paid\" }";
    lab.write_file(
        "study.toml",
        &[get_study_without_analyses(), failing_analysis].concat(),
    );
    lab.run_unchecked("analyse study.toml");
    let remaining_files: Vec<_> = fs::read_dir(history_directory)
        .unwrap()
        .map(|entry| entry.unwrap().file_name())
        .collect();
    assert_eq!(remaining_files, ["mine.txt"]);
}

#[test]
fn an_invalid_analyses_table_is_rejected_with_the_location_or_cause() {
    let lab = TestLab::new(0, "");

    for (study, expected_error) in [
        (
            STUDY.replace("except = \"first\"", "except = \"frist\""),
            "study.toml:12:",
        ),
        (
            STUDY.replace("fit = \"rl\"", "fit = \"rl\", lags = 3"),
            "`lags` goes with fit = \"history\"",
        ),
        (STUDY.replace("\"latency\"", "\"latencies\""), "latency"),
        (get_study_without_analyses().to_owned(), "lists no analyses"),
    ] {
        lab.write_file("study.toml", &study);
        lab.assert_fails_with("analyse study.toml", expected_error);
    }
}
