//! A subject has a care record, a page and a monthly sheet.

use super::page_client::PageClient;
use super::*;
use serde_json::json;

#[track_caller]
fn read_report_page(lab: &TestLab, name: &str) -> String {
    fs::read_to_string(lab.resolve_path("pages").join(name)).unwrap()
}

#[test]
fn care_from_the_command_and_the_page_is_exported_by_date() {
    let lab = create_lab(STUDY);
    lab.run_ok("care R1 analgesia carprofen 5 mg/kg --date 2026-06-02 --data data");
    let _daemon = lab.spawn_daemon();
    lab.run_ok("care R1 surgery jugular catheter --date 2026-06-01");
    let decision =
        json!({ "record": "care", "kind": "food", "date": "2026-06-03", "text": "15 g" });
    PageClient::connect(&lab)
        .send_request(&json!({ "decide": { "subject": "R2", "decision": decision } }));

    assert_eq!(
        export_columns(&lab, "care", &["subject", "date", "kind", "text"]),
        [
            "R1,2026-06-01,surgery,jugular catheter",
            "R1,2026-06-02,analgesia,carprofen 5 mg/kg",
            "R2,2026-06-03,food,15 g",
        ]
    );
}

#[test]
fn a_dead_subject_cannot_start_even_in_a_renamed_study() {
    let lab = create_lab(STUDY);
    lab.run_ok("care R1 death --data data");
    replace_in_file(&lab, STUDY_PATH, "'pilot'", "'main'");
    let _board = lab.spawn_virtual_board(1, "");
    let _daemon = lab.spawn_daemon();

    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Withdrawn
    );
    lab.assert_fails_with(
        "start 1 --subject R1 --protocol task --override testing",
        "R1 died on",
    );
}

#[test]
fn a_subject_has_a_page_from_the_day_that_it_is_listed() {
    let lab = create_lab(&format!("strain = 'Long-Evans'\n{STUDY}"));
    lab.run_ok("report data --out pages");

    assert_contains(&read_report_page(&lab, "index.html"), "subject-R1.html");
    assert_contains(&read_report_page(&lab, "subject-R1.html"), "Long-Evans");
}

#[test]
fn a_monthly_sheet_has_each_days_weight_session_and_care() {
    let lab = create_lab(STUDY);
    simulate_days(&lab, 2);
    lab.run_ok("weigh R1 342 --date 2026-06-02 --data data");
    lab.run_ok("care R1 catheter flushed <patent> --date 2026-06-02 --data data");
    lab.run_ok("care R1 surgery implanted --date 2026-05-20 --data data");
    lab.run_ok("report data --out pages");

    let subject_page = read_report_page(&lab, "subject-R1.html");
    assert_contains(&subject_page, "care-R1-2026-05.html");
    assert_contains(&subject_page, "care-R1-2026-06.html");
    assert_contains(
        &read_report_page(&lab, "care-R1-2026-05.html"),
        "surgery: implanted",
    );

    let sheet = read_report_page(&lab, "care-R1-2026-06.html");
    let day_rows: Vec<_> = sheet.split("<tr><td>").skip(1).collect();
    assert_eq!(day_rows.len(), 30);
    for expected in [
        "2 Tue",
        "342",
        "training: 2 pellets",
        "catheter: flushed &lt;patent&gt;",
    ] {
        assert_contains(day_rows[1], expected);
    }
    assert!(!sheet.contains("implanted"));
}
