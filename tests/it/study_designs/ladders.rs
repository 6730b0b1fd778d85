//! Training ladders: the criteria by which a subject advances, returns to or skips a stage.

use super::{read_header_values, read_summary_values};
use crate::lab::TestLab;
use itertools::Itertools;

/// Returns an expression whose value is `values[day]`, or 99 if `day` is out of range.
fn build_lookup_expression(values: &[u32]) -> String {
    let mut expression = String::new();
    for (day, value) in values.iter().enumerate() {
        expression += &format!("{value} if day == {day} else (");
    }
    expression + "99" + &")".repeat(values.len())
}

/// Simulates a subject whose successive sessions score `hits` and `misses`, and returns the phase
/// of each session, separated by spaces. `phase_keys` are appended to the table of phase `s`.
fn simulate_phases(hits: &[u32], misses: &[u32], phase_keys: &str) -> String {
    let protocol = format!(
        "ends.after = '1 s'
        variables.day = {{ default = -1, carry = true }}
        states.a.set.day = 'day + 1'
        counters = {{ hits = '{}', misses = '{}' }}",
        build_lookup_expression(hits),
        build_lookup_expression(misses)
    );
    let study = format!("name = 's'\nsubjects = ['R1']\n[phases.s]\nprotocol = 'p'\n{phase_keys}");
    let lab = TestLab::new(0, "");
    lab.write_file("protocols/p.toml", &protocol);
    lab.write_file("studies/s.toml", &study);
    lab.run_ok("simulate s --data data");
    read_header_values(&lab, "R1", "/study/phase").join(" ")
}

struct RecordedSessionAccuracy {
    phase: String,
    accuracy: f64,
}

fn read_session_accuracies(lab: &TestLab, subject: &str) -> Vec<RecordedSessionAccuracy> {
    let phases = read_header_values(lab, subject, "/study/phase");
    let accuracies = read_summary_values(lab, subject, "/counters/accuracy");
    phases
        .into_iter()
        .zip(accuracies)
        .map(|(phase, accuracy)| RecordedSessionAccuracy {
            phase,
            accuracy: accuracy.parse().unwrap(),
        })
        .collect()
}

fn compute_mean_accuracy(scores_by_subject: &[Vec<RecordedSessionAccuracy>], phase: &str) -> f64 {
    let accuracies = scores_by_subject
        .iter()
        .flatten()
        .filter(|score| score.phase == phase)
        .map(|score| score.accuracy)
        .collect_vec();
    accuracies.iter().sum::<f64>() / accuracies.len() as f64
}

#[test]
fn all_conditions_must_hold_on_the_same_two_of_the_last_three_sessions() {
    // Both conditions hold in sessions 1, 4 and 6. Each holds separately in two of the first three.
    let hits = [60, 60, 10, 60, 10, 60];
    let misses = [0, 9, 0, 0, 9, 0];
    let conjunction = "{ if = 'hits >= 50 and misses < 5', on = 2, of_last = 3 }";
    let list = "[{ measure = 'hits', at_least = 50, on = 2, of_last = 3 }, \
                { if = 'misses < 5', on = 2, of_last = 3 }]";

    for criterion in [conjunction, list] {
        let phases = simulate_phases(&hits, &misses, &format!("until = {criterion}"));

        assert_eq!(phases, "s s s s s s");
    }
}

#[test]
fn subject_that_meets_back_if_repeats_the_previous_stage() {
    let phase_keys = "until = 'hits >= need'
back_if = { if = 'hits < 5', in_a_row = 2 }
stages = [{ need = 10 }, { need = 20 }, {}]";
    let hits = [0, 0, 10, 15, 0, 0, 9, 10, 20, 15, 20];

    let phases = simulate_phases(&hits, &[0; 11], phase_keys);

    assert_eq!(phases, "s_1 s_1 s_1 s_2 s_2 s_2 s_1 s_1 s_2 s_3 s_3");
}

#[test]
fn skip_if_is_evaluated_on_the_most_recent_session() {
    let phase_keys = "sessions = 1
[phases.l]
protocol = 'p'
until = 'hits >= need'
skip_if = 'hits >= need'
stages = [{ need = 10 }, { need = 20 }, { need = 30 }, { need = 40 }]";

    assert_eq!(simulate_phases(&[35, 40], &[0, 0], phase_keys), "s l_4");
}

#[test]
fn phase_after_a_ladder_inherits_the_values_of_the_last_stage() {
    let lab = TestLab::new(0, "");
    let protocol = "ends.after = '1 s'
params = { a = 1, b = 1 }
states.s = {}
counters.n = 'a + b'";
    let study = "name = 's'
subjects = ['R1']
phases.l = { protocol = 'p', stages = [{ a = 2, b = 3 }, { a = 4 }] }
phases.test = { protocol = 'p', set.b = 9 }";
    lab.write_file("protocols/p.toml", protocol);
    lab.write_file("studies/s.toml", study);

    lab.run_ok("simulate s --data data");

    // The sums are 2 + 3, 4 + 3 and 4 + 9.
    assert_eq!(
        read_summary_values(&lab, "R1", "/counters/n"),
        ["5", "7", "13"]
    );
}

#[test]
fn check_rejects_an_invalid_device_dose_or_wiring() {
    struct Case {
        study_keys: &'static str,
        phase_keys: &'static str,
        expected_error: &'static str,
    }
    let cases = [
        Case {
            study_keys: "",
            phase_keys: "protocol = 'self_administration'\nuntil = 'actve.responses > 5'",
            expected_error: "did you mean `active`",
        },
        Case {
            study_keys: "",
            phase_keys: "protocol = 'self_administration'\nset.dose = 50",
            expected_error: "for an animal of 300 g",
        },
        Case {
            study_keys: "weight = { percent = 100, curve = { 2027-01-01 = 280, 2027-06-01 = 900 } }",
            phase_keys: "protocol = 'self_administration'",
            expected_error: "for an animal of 900 g",
        },
        Case {
            study_keys: "chambers = [1]",
            phase_keys: "protocol = 'five_choice'",
            expected_error: "in chamber 1, which rack.toml wires as",
        },
    ];
    let lab = TestLab::new(1, "");

    for case in cases {
        let study = format!(
            "name = 's'\nsubjects = ['R1']\n{}\n[phases.p]\n{}",
            case.study_keys, case.phase_keys
        );
        lab.write_file("studies/s.toml", &study);

        lab.assert_fails_with("check studies/s.toml", case.expected_error);
    }
}

#[test]
fn virtual_subjects_differ_and_accuracy_depends_on_the_five_choice_stage() {
    let lab = TestLab::new(0, "");

    lab.run_ok("simulate five_choice_ladder --data data --no-fits");

    lab.run_ok("verify data");
    let scores_by_subject =
        ["F1", "F2", "F3", "F4"].map(|subject| read_session_accuracies(&lab, subject));
    for scores in &scores_by_subject {
        assert_eq!(scores.iter().map(|score| &score.phase).dedup().count(), 12);
    }
    assert!(!scores_by_subject.iter().map(Vec::len).all_equal());
    // The subjects are untrained in stage 1, and stage 12 is the hardest.
    let stage_5_accuracy = compute_mean_accuracy(&scores_by_subject, "stage_5");
    assert!(compute_mean_accuracy(&scores_by_subject, "stage_1") < stage_5_accuracy - 0.1);
    assert!(compute_mean_accuracy(&scores_by_subject, "stage_12") < stage_5_accuracy - 0.03);
}
