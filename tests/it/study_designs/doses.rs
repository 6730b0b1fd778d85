//! Dose series: Latin squares, baseline sessions, washouts and replacement subjects.

use super::{format_session_days_of_month, get_today_entry, read_header_values};
use crate::lab::TestLab;
use itertools::Itertools;

pub(super) const SUBJECTS: [&str; 8] = ["R1", "R2", "R3", "R4", "R5", "R6", "R7", "R8"];

const PROTOCOL: &str = "ends.after = 'length'
params = { length = '1 s', dose = 0, strain = 0 }
states.a = {}
counters.n = '0 * (dose + strain)'";

/// Returns a lab with a study of two groups and four treatments.
///
/// `study_keys` must end inside the table of the phase that has the treatments.
pub(super) fn create_dose_lab(study_keys: &str) -> TestLab {
    let groups = "groups = { lesioned = { strain = 4242 }, shammed = {} }";
    let treatments = "treatments = { saline = {}, ketamine = { dose = 0.3170007 }, \
                      nicotine = { dose = 1.9130007 }, cocaine = { dose = 7.7710007 } }";
    let study = format!(
        "name = 's'\nsubjects = {SUBJECTS:?}\n{groups}\n{study_keys}\nprotocol = 'p'\n{treatments}"
    );
    let lab = TestLab::new(1, "");
    lab.write_file("protocols/p.toml", PROTOCOL);
    lab.write_file("studies/s.toml", &study);
    lab
}

#[test]
fn each_group_has_a_complete_latin_square_with_baselines_and_washouts() {
    let lab = create_dose_lab("[phases.doses]\nbaseline_sessions = 1\nwashout_days = 3");

    lab.run_ok("simulate s --data data --date 2026-03-01");

    let mut sequences = Vec::new();
    for subject in SUBJECTS {
        let group = read_header_values(&lab, subject, "/study/group").remove(0);
        sequences.push((group, read_header_values(&lab, subject, "/study/treatment")));
    }
    for group_sequences in sequences.into_iter().into_group_map().values() {
        let mut square = Vec::new();
        for sequence in group_sequences {
            assert!(sequence.iter().step_by(2).all(|name| name == "baseline"));
            square.push(sequence.iter().skip(1).step_by(2).collect_vec());
        }
        // Each of 4 treatments is in each of 4 positions, and follows each of the other 3.
        let positions = square.iter().flat_map(|row| row.iter().enumerate());
        assert_eq!(positions.unique().count(), 16);
        let transitions = square.iter().flat_map(|row| row.windows(2));
        assert_eq!(transitions.unique().count(), 12);
    }
    assert_eq!(
        format_session_days_of_month(&lab, "R1"),
        "01 02 03 06 07 10 11 14"
    );
    let treatments = read_header_values(&lab, "R1", "/study/treatment");
    let doses = read_header_values(&lab, "R1", "/params/dose/value");
    for (treatment, dose) in treatments.iter().zip(doses) {
        assert_eq!(dose == "7.7710007", treatment == "cocaine");
    }

    // A dose whose session is excluded is repeated, after a baseline session.
    lab.run_ok("exclude R1 2026-03-06 --data data --reason missed~the~vein");
    assert_eq!(get_today_entry(&lab, 0)["treatment"], "baseline");
}

#[test]
fn replacement_subject_inherits_the_group_and_treatment_order() {
    let lab =
        create_dose_lab("subject = { R7.replaces = 'R2', R8.replaces = 'R2' }\n[phases.doses]");

    lab.run_ok("simulate s --data data");

    let expected = read_header_values(&lab, "R2", "/study");
    for replacement in ["R7", "R8"] {
        assert_eq!(read_header_values(&lab, replacement, "/study"), expected);
    }

    let invalid_lab = create_dose_lab("subject.R1.replaces = 'R2'\n[phases.doses]");
    invalid_lab.assert_fails_with("check s", "unknown earlier subject `R2`");
}

#[test]
fn washout_after_the_last_treatment_delays_the_next_phase() {
    let lab = create_dose_lab(
        "[phases.first]
        protocol = 'p'
        washout_days = 5
        treatments = { a = {}, b = {} }
        [phases.second]",
    );

    lab.run_ok("simulate s --data data --date 2026-03-01 --days 14");

    assert_eq!(format_session_days_of_month(&lab, "R1"), "01 07 13 14");
}

#[test]
fn filter_expression_can_omit_a_treatment() {
    let lab =
        create_dose_lab("[phases.first]\nprotocol = 'p'\n[phases.dose]\nbaseline_sessions = 1");
    lab.run_ok("simulate s --data data");

    let rows =
        lab.run_json("summarise data --measure dose --by treatment --if treatment!=baseline");
    let treatments = rows
        .as_array()
        .unwrap()
        .iter()
        .map(|row| row["treatment"].as_str().unwrap())
        .collect_vec();
    assert_eq!(treatments, ["saline", "ketamine", "nicotine", "cocaine"]);

    // A phase may have the same name as a parameter.
    let rows = lab.run_json("summarise data --measure phase==dose --if treatment!=baseline");
    assert_eq!(rows[0]["mean"], 1.0);

    lab.assert_fails_with(
        "summarise data --measure dose --if treatment!=basline",
        "no session has `basline`",
    );
}
