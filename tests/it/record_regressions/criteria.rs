//! A criterion judges a session once, and a subject that does not meet it needs a decision.

use super::*;
use operant_lab::admission::Objection;
use operant_lab::{Event, Record};

/// Returns a lab whose two subjects have run two sessions of a `training` phase with `phase_keys`.
fn create_lab_with_two_simulated_days(phase_keys: &str) -> TestLab {
    let lab = create_lab(&STUDY.replacen("sessions = 2", phase_keys, 1));
    simulate_days(&lab, 2);
    lab
}

fn has_criterion_objection(slot: &ScheduleEntry) -> bool {
    let mut objections = slot.objections.iter();
    objections.any(|objection| matches!(objection, Objection::CriterionUnmet(_)))
}

#[test]
fn redefining_a_measure_judges_no_old_session_again() {
    let lab = create_lab_with_two_simulated_days("sessions = 9\nuntil = 'score >= 3'");
    replace_in_file(
        &lab,
        PROTOCOL_PATH,
        "score = 'pellets'",
        "score = 'pellets * 10'",
    );
    assert_due(&read_schedule_entry(&lab, "R1"), "training", 3);
    assert_eq!(
        export_columns(&lab, "sessions", &["measure_score"]),
        ["20"; 4]
    );

    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1 --override simulated");
    lab.wait_for_session_close_and_fits(1);
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1")
            .next_description
            .unwrap(),
        "baseline, session 1"
    );
    assert_due(&request_daemon_schedule_entry(&lab, "R2"), "training", 3);
}

#[test]
fn an_unmet_criterion_is_an_objection_until_the_phase_is_advanced_or_repeated() {
    let lab = create_lab_with_two_simulated_days("sessions = 2\nuntil = 'score >= 3'");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    assert!(has_criterion_objection(&request_daemon_schedule_entry(
        &lab, "R1"
    )));
    lab.assert_fails_with("start 1 --subject R1", "without meeting its criterion");

    lab.run_ok("advance R1 training --reason sufficient");
    lab.run_ok("repeat R2 training --reason insufficient");
    for (subject, expected_phase) in [("R1", "baseline"), ("R2", "training")] {
        let slot = request_daemon_schedule_entry(&lab, subject);
        assert_due(&slot, expected_phase, 1);
        assert!(!has_criterion_objection(&slot), "{slot:#?}");
    }
}

#[test]
fn an_overridden_unmet_criterion_is_not_an_objection_again() {
    let lab = create_lab_with_two_simulated_days("sessions = 2\nuntil = 'score >= 3'");
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1 --override sufficient");
    lab.wait_for_session_close_and_fits(1);

    let slot = request_daemon_schedule_entry(&lab, "R1");
    assert!(!has_criterion_objection(&slot), "{slot:#?}");
    assert_eq!(slot.next_description.unwrap(), "baseline, session 2");
}

#[test]
fn wait_if_unmet_false_flags_the_subject_without_an_objection() {
    let lab = create_lab_with_two_simulated_days(
        "sessions = 2\nuntil = 'score >= 3'\nwait_if_unmet = false",
    );
    let slot = read_schedule_entry(&lab, "R1");
    assert_due(&slot, "baseline", 1);
    assert!(!has_criterion_objection(&slot), "{slot:#?}");
    assert_contains(&lab.run_ok("review data"), "Criterion not met");
}

#[test]
fn wait_if_unmet_true_holds_the_subject_against_an_override() {
    let lab = create_lab_with_two_simulated_days(
        "sessions = 2\nuntil = 'score >= 3'\nwait_if_unmet = true",
    );
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    assert_eq!(
        request_daemon_schedule_entry(&lab, "R1").state,
        ScheduleEntryState::Held
    );
    lab.assert_fails_with("start 1 --subject R1 --override testing", "R1 is held");

    lab.run_ok("advance R1 --reason sufficient");
    assert_due(&request_daemon_schedule_entry(&lab, "R1"), "baseline", 1);
}

#[test]
fn a_verdict_is_recorded_with_the_values_that_it_used() {
    let lab = create_lab_with_two_simulated_days(
        "until = { measure = 'score', at_least = 2, in_a_row = 2 }",
    );
    assert_due(&read_schedule_entry(&lab, "R1"), "baseline", 1);

    let records = fs::read_to_string(lab.resolve_path("data/R1/records.jsonl")).unwrap();
    let last_record: Record = serde_json::from_str(records.lines().last().unwrap()).unwrap();
    let Event::Verdict(verdict) = last_record.event else {
        panic!("the last record is {last_record:?}");
    };
    assert!(verdict.is_met);
    let mut values = Vec::new();
    for measured in &verdict.values {
        values.push((
            &measured.session[..10],
            &*measured.expression,
            measured.value,
        ));
    }
    assert_eq!(
        values,
        [("2026-06-02", "score", 2.0), ("2026-06-01", "score", 2.0)]
    );
    assert_contains(&lab.run_ok("records R1 --data data"), "(score: 2, 2)");
}
