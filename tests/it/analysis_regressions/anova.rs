//! An ANOVA keeps phases apart, and states how its p values were adjusted.

use crate::lab::TestLab;
use serde_json::Value;
use std::fs;

const FIT_ANOVA_COMMAND: &str = "fit anova table.csv --measure y --between group";

/// Returns a lab whose table has six subjects in two groups, and each phase's number of sessions.
///
/// The column `day` numbers the sessions across phases.
fn create_lab_with_phase_table(phases: &[(&str, u32)]) -> TestLab {
    let mut table = "subject,group,phase,session,day,y\n".to_owned();
    for subject in 0..6 {
        let group = subject / 3;
        let mut day = 0;
        for &(phase, session_count) in phases {
            for session in 1..=session_count {
                day += 1;
                let y = (subject * subject * day + 5 * subject + day * day) % 11 + group;
                table += &format!("R{subject},g{group},{phase},{session},{day},{y}\n");
            }
        }
    }
    let lab = TestLab::new(0, "");
    lab.write_file("table.csv", &table);
    lab
}

/// Returns the field `key` of each term in `fit`.
fn list_term_fields(fit: &Value, key: &str) -> Vec<Value> {
    let terms = fit["terms"].as_array().unwrap();
    terms.iter().map(|term| term[key].clone()).collect()
}

#[test]
fn phases_with_the_same_sessions_are_crossed_with_session() {
    let lab = create_lab_with_phase_table(&[("conditioning", 3), ("extinction", 3)]);
    let actual = lab.run_json(&format!("{FIT_ANOVA_COMMAND} --within session"));
    let expected = lab.run_json(&format!("{FIT_ANOVA_COMMAND} --within phase,session"));
    assert_eq!(actual["terms"].as_array().unwrap().len(), 7);
    assert_eq!(actual["terms"], expected["terms"]);
}

#[test]
fn phases_with_different_sessions_are_levels_of_one_factor() {
    let lab = create_lab_with_phase_table(&[("conditioning", 3), ("extinction", 2)]);
    let actual = lab.run_json(&format!("{FIT_ANOVA_COMMAND} --within session"));
    let expected = lab.run_json(&format!("{FIT_ANOVA_COMMAND} --within day"));
    assert_eq!(
        list_term_fields(&actual, "term"),
        ["group", "phase and session", "group × phase and session"]
    );
    assert_eq!(
        list_term_fields(&actual, "p"),
        list_term_fields(&expected, "p")
    );
}

#[test]
fn every_output_states_the_family_of_simple_effects() {
    let lab = create_lab_with_phase_table(&[("conditioning", 12)]);
    let text = lab.run_ok(&format!(
        "{FIT_ANOVA_COMMAND} --within session --out results"
    ));
    assert!(text.contains("Holm's family: 12 simple effects of group"));

    let fit = lab.run_json(&format!("{FIT_ANOVA_COMMAND} --within session"));
    let methods = fit["methods"].as_str().unwrap();
    assert!(methods.contains("12 simple effects of group"), "{methods}");
    assert_eq!(fit["contrasts"][1]["family"], "simple_effects");
    assert_eq!(fit["contrasts"][1]["family_size"], 12);

    let script = fs::read_to_string(lab.resolve_path("results/reproduce.R")).unwrap();
    assert!(script.contains("by = NULL, adjust = \"holm\""));
}
