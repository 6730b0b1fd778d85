//! Each weight is recorded once and only knowingly, and a loss is flagged.

use super::page_client::PageClient;
use super::*;
use serde_json::json;
use std::thread;

/// Returns a lab in which R1 has a target weight of 340 g.
fn create_lab_with_target_weight() -> TestLab {
    create_lab(&format!(
        "{STUDY}[weight]\npercent = 85\n[subject.R1]\nfree_weight = 400"
    ))
}

#[test]
fn a_weight_loss_before_the_first_session_needs_attention() {
    let lab = create_lab(STUDY);
    lab.run_ok(&format!(
        "weigh R1 400 --date {} --data data",
        get_date_days_ago(10)
    ));
    lab.run_ok("weigh R1 316 --data data");

    let review = lab.run_ok("review data");
    assert_contains(&review, "1 subject needs attention");
    assert_contains(&review, "Weight loss");
    assert_eq!(lab.run_json("review data")["attention"][0]["subject"], "R1");
}

#[test]
fn the_same_weight_from_two_tabs_is_recorded_once() {
    let lab = create_lab(STUDY);
    let _daemon = lab.spawn_daemon();
    let request = json!({
        "decide": { "subject": "R1", "decision": { "record": "weigh", "grams": 342 } }
    });
    let tabs = [PageClient::connect(&lab), PageClient::connect(&lab)];
    thread::scope(|scope| {
        for tab in &tabs {
            scope.spawn(|| tab.send_request(&request));
        }
    });

    assert_eq!(
        export_columns(&lab, "weights", &["subject", "weight_g"]),
        ["R1,342"]
    );
    assert_eq!(list_records(&lab, "R1").len(), 1);
}

#[test]
fn a_refused_start_records_no_mistyped_weight() {
    let lab = create_lab_with_target_weight();
    lab.run_ok(&format!(
        "weigh R1 340 --date {} --data data",
        get_date_days_ago(1)
    ));
    let _board = lab.spawn_virtual_board(2, "");
    let _daemon = lab.spawn_daemon();

    // R1 belongs in chamber 1, so the plausible weight of 354 g is refused too.
    for grams in [34, 3400, 354] {
        lab.assert_fails_with(
            &format!("start 2 --subject R1 --weight {grams}"),
            "R1 was not started",
        );
        assert_eq!(export_columns(&lab, "weights", &["weight_g"]), ["340"]);
    }
}

#[test]
fn a_refused_start_reports_the_low_weight_that_it_records() {
    let lab = create_lab_with_target_weight();
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    let refusal = run_expecting_failure(&lab, "start 1 --subject R1 --weight 304");
    assert_contains(&refusal, "The weight of 304 g was recorded");
    assert!(request_daemon_schedule_entry(&lab, "R1").is_underweight);

    let decision_id = list_records(&lab, "R1").pop().unwrap().id.unwrap();
    assert_contains(&refusal, &format!("operant undo R1 {decision_id}"));
    lab.run_ok(&format!("undo R1 {decision_id} --reason mistyped"));
    assert_eq!(request_daemon_schedule_entry(&lab, "R1").weight_g, None);
}

#[test]
fn weight_is_a_measure_and_an_exported_table() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 3);
    lab.write_file(
        STUDY_PATH,
        &format!("{STUDY}[weight]\npercent = 80\n[subject.R1]\nfree_weight = 400"),
    );
    lab.run_ok("weigh R1 320 --date 2026-06-01 --data data");
    lab.run_ok("weigh R1 336 --date 2026-06-03 --data data");

    let table = lab.run_ok("summarise data/R1 --measure weight --by phase --csv");
    assert_eq!(
        select_columns(&table, &["phase", "mean"]),
        ["training,320.0", "baseline,336.0"]
    );
    let columns = [
        "subject",
        "date",
        "weight_g",
        "target_g",
        "percent_of_target",
    ];
    assert_eq!(
        export_columns(&lab, "weights", &columns),
        ["R1,2026-06-01,320,320,100", "R1,2026-06-03,336,320,105"]
    );
}

#[test]
fn a_weight_for_a_name_that_differs_only_in_case_is_refused() {
    let lab = create_lab(STUDY);
    lab.run_ok("weigh R1 300 --data data");
    lab.assert_fails_with("weigh r1 250 --data data", "did you mean `R1`?");

    fs::remove_file(lab.resolve_path(STUDY_PATH)).unwrap();
    lab.assert_fails_with("weigh r1 250 --data data", "did you mean `R1`?");
    assert_eq!(export_columns(&lab, "weights", &["weight_g"]), ["300"]);
}
