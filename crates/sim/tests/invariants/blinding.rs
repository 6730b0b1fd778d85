//! Two labs that differ only in blind values give the same bytes from every output.

use crate::outputs::{Outputs, format_json};
use crate::runner::{Coverage, check_seeds};
use crate::scenario::{Scenario, Step};
use crate::study_spec::{ALTERNATE_VALUES, Design, PRIMARY_VALUES};
use crate::virtual_lab::{REASON, VirtualLab};
use operant_lab::Session;
use operant_lab::commands::KeyRequest;
use operant_lab::study::Treatments;

/// Pages cost more than all other outputs, so they are compared for one seed in this many.
const SEEDS_PER_REPORT: u64 = 5;

#[test]
fn blind_values_change_no_output() {
    check_seeds("blinding", check_seed).assert_occurred(&[
        "step",
        "edit",
        "day",
        "page",
        "session with a treatment",
        "session with a group",
        "session with a carried value",
        "session whose blind values differ",
        "keys that differ",
    ]);
}

fn check_seed(seed: u64) -> Coverage {
    let scenario = Scenario::generate(seed, Design::Blind);
    let mut first = VirtualLab::new(&scenario.study, &PRIMARY_VALUES);
    let mut second = VirtualLab::new(&scenario.study, &ALTERNATE_VALUES);
    let mut coverage = Coverage::default();
    for step in &scenario.steps {
        let first_outputs = observe_step(&mut first, step);
        let second_outputs = observe_step(&mut second, step);
        if matches!(step, Step::Execute { .. }) && counts_foreign_treatment(&first) {
            coverage.record("seed ended by a foreign treatment");
            return coverage;
        }
        first_outputs.assert_equal(&second_outputs, &format!("after {step:?}"));
        coverage.record(match step {
            Step::EditStudy(_) => "edit",
            Step::EndDay => "day",
            _ => "step",
        });
    }

    let first_outputs = observe_exports(&first, seed, &mut coverage);
    let second_outputs = observe_exports(&second, seed, &mut Coverage::default());
    first_outputs.assert_equal(&second_outputs, "at the end");
    count_blind_differences(&first, &second, &mut coverage);
    coverage
}

/// Applies `step`, and returns its result with the outputs that are compared after it.
fn observe_step(lab: &mut VirtualLab, step: &Step) -> Outputs {
    let mut outputs = Outputs::default();
    if matches!(step, Step::EndDay) {
        let dataset = lab.load_dataset();
        outputs.add_reviews(lab, &dataset);
        outputs.add_records(lab, &dataset.snapshot);
        outputs.add_schedule(lab, &dataset.snapshot.with_activity(lab.get_activity()));
    }
    let result = lab.apply_step(step);
    outputs.add_text(lab, "result", &result);
    if matches!(step, Step::EndDay | Step::EditStudy(_)) {
        let today = lab.read_snapshot().compute_daily_schedule(lab.get_date());
        outputs.add_text(lab, "today after the step", &format_json(&today));
    }
    outputs
}

fn observe_exports(lab: &VirtualLab, seed: u64, coverage: &mut Coverage) -> Outputs {
    let mut outputs = Outputs::default();
    outputs.add_tables(lab, &lab.load_dataset());
    if seed.is_multiple_of(SEEDS_PER_REPORT) {
        for _ in 0..outputs.add_pages(lab) {
            coverage.record("page");
        }
    }
    outputs
}

fn has_treatment(session: &Session) -> bool {
    session
        .treatment()
        .is_some_and(|name| name != Treatments::BASELINE)
}

/// Returns whether a subject is credited with a treatment that was prepared for another subject.
///
/// The treatments that it still needs then depend on both subjects' orders, so the two labs must
/// schedule different sessions.
fn counts_foreign_treatment(lab: &VirtualLab) -> bool {
    let mut sessions = list_unredacted_sessions(lab).into_iter();
    sessions.any(|session| {
        session.started_as_subject.is_some()
            && session.exclusion_reason.is_none()
            && has_treatment(&session)
    })
}

fn list_unredacted_sessions(lab: &VirtualLab) -> Vec<Session> {
    let snapshot = lab.read_snapshot();
    let mut sessions = Vec::new();
    for subject in lab.list_subjects() {
        sessions.extend_from_slice(&snapshot.get_history(&subject).sessions);
    }
    sessions
}

/// Counts what the labs had to hide, without which their outputs would be trivially equal.
fn count_blind_differences(first: &VirtualLab, second: &VirtualLab, coverage: &mut Coverage) {
    let second_sessions = list_unredacted_sessions(second);
    for (session, counterpart) in list_unredacted_sessions(first).iter().zip(&second_sessions) {
        let carries_value = session
            .header
            .settings
            .iter()
            .any(|setting| setting.is_carried());
        for (case, has_occurred) in [
            ("session with a treatment", has_treatment(session)),
            ("session with a group", session.group.is_some()),
            ("session with a carried value", carries_value),
            (
                "session whose blind values differ",
                session.summary.counters != counterpart.summary.counters,
            ),
        ] {
            if has_occurred {
                coverage.record(case);
            }
        }
    }
    // The request for a key is recorded at the real time, so nothing is compared after it.
    if reveal_key(first) != reveal_key(second) {
        coverage.record("keys that differ");
    }
}

fn reveal_key(lab: &VirtualLab) -> String {
    let request = KeyRequest {
        study: lab.study.format_name(),
        unblind: false,
        reason: REASON.into(),
    };
    format_json(
        &lab.store
            .record_request_and_reveal_key(&request, || lab.read_snapshot())
            .unwrap(),
    )
}
