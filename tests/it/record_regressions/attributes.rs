//! A subject's attributes are factors and columns, and they stratify its assignment to a group.

use super::*;
use itertools::Itertools;
use std::collections::BTreeMap;

const SUBJECTS_CSV_PATH: &str = "studies/rats.csv";

/// Eight subjects, with two of each sex in each of two litters.
const SUBJECTS_CSV: &str = "Rat,Sex,Birth date,Strain,Cage,Litter
R1,F,2026-01-05,Wistar,1,early
R2,F,2026-01-05,Wistar,1,early
R3,F,2026-02-02,Wistar,2,late
R4,F,2026-02-02,Wistar,2,late
R5,M,2026-01-05,Wistar,3,early
R6,M,2026-01-05,Wistar,3,early
R7,M,2026-02-02,Wistar,4,late
R8,M,2026-02-02,Wistar,4,late
";

const SUBJECTS_CSV_STUDY: &str = "name = 'pilot'
subjects = 'rats.csv'
groups = { sham = {}, lesion = {} }
phases.training = { protocol = 'task', sessions = 3 }
";

fn create_lab_with_subjects_csv(study: &str) -> TestLab {
    let lab = create_lab(study);
    lab.write_file(SUBJECTS_CSV_PATH, SUBJECTS_CSV);
    lab
}

/// Returns each subject's group, in the order in which the study lists them.
fn list_groups(lab: &TestLab) -> Vec<String> {
    let slots = read_daily_schedule(lab).subjects;
    slots.into_iter().map(|slot| slot.group.unwrap()).collect()
}

#[test]
fn eight_subjects_with_a_declared_sex_are_balanced_for_every_seed() {
    let subjects = ["F1", "M1", "F2", "M2", "F3", "M3", "F4", "M4"];
    let mut study = SUBJECTS_CSV_STUDY.replace("'rats.csv'", &format!("{subjects:?}"));
    for subject in subjects {
        let sex = &subject[..1];
        study += &format!("subject.{subject}.sex = '{sex}'\n");
    }

    let lab = create_lab(&study);
    for seed in 1..=12 {
        lab.write_file(STUDY_PATH, &format!("seed = {seed}\n{study}"));
        let mut cell_sizes = BTreeMap::new();
        for (subject, group) in subjects.iter().zip(list_groups(&lab)) {
            *cell_sizes.entry((&subject[..1], group)).or_insert(0) += 1;
        }
        assert_eq!(
            cell_sizes.into_values().collect_vec(),
            [2; 4],
            "seed {seed}"
        );
    }
}

#[test]
fn stratify_by_balances_an_attribute_within_each_sex() {
    let lab = create_lab_with_subjects_csv(SUBJECTS_CSV_STUDY);
    // Each litter's subjects are not adjacent, so that assignment in blocks does not balance them.
    lab.write_file(
        SUBJECTS_CSV_PATH,
        "Rat,Sex,Litter\nR1,F,a\nR3,F,b\nR5,M,a\nR7,M,b\nR2,F,a\nR4,F,b\nR6,M,a\nR8,M,b\n",
    );
    for seed in 1..=12 {
        lab.write_file(
            STUDY_PATH,
            &format!("seed = {seed}\nstratify_by = ['litter']\n{SUBJECTS_CSV_STUDY}"),
        );
        let groups = list_groups(&lab);
        for index in 0..4 {
            assert_ne!(groups[index], groups[index + 4], "seed {seed}: {groups:?}");
        }
    }
}

#[test]
fn each_column_of_a_subject_sheet_is_an_exported_column_and_a_factor() {
    let lab = create_lab_with_subjects_csv(SUBJECTS_CSV_STUDY);
    simulate_days(&lab, 1);
    lab.run_ok("weigh R1 250 --data data");
    lab.run_ok("care R1 health normal --data data");

    let columns = ["subject", "sex", "born", "strain", "cage", "litter"];
    for format in ["sessions", "trials", "events", "weights", "care"] {
        let rows = export_columns(&lab, format, &columns);
        assert_eq!(rows[0], "R1,F,2026-01-05,Wistar,1,early", "{format}");
    }

    let table = lab.run_ok("summarise data --measure pellets --by sex,litter --csv");
    assert_eq!(
        select_columns(&table, &["sex", "litter", "n"]),
        ["F,early,2", "F,late,2", "M,early,2", "M,late,2"]
    );
}

#[test]
fn attributes_outlast_the_study_file() {
    let lab = create_lab_with_subjects_csv(SUBJECTS_CSV_STUDY);
    simulate_days(&lab, 1);
    fs::remove_dir_all(lab.resolve_path("studies")).unwrap();

    assert_eq!(
        export_columns(&lab, "sessions", &["subject", "sex", "litter"])[7],
        "R8,M,late"
    );
}

#[test]
fn a_begun_study_keeps_its_assignment_through_new_attributes_and_a_new_seed() {
    let lab = create_lab_with_subjects_csv(&format!("seed = 1\n{SUBJECTS_CSV_STUDY}"));
    let original_groups = list_groups(&lab);
    let _board = lab.spawn_virtual_board(1, "--speed 100");
    let _daemon = lab.spawn_daemon();
    lab.start_session("1 --subject R1");
    lab.wait_for_session_close_and_fits(1);

    replace_in_file(&lab, SUBJECTS_CSV_PATH, "R2,F", "R2,M");
    replace_in_file(&lab, SUBJECTS_CSV_PATH, "R7,M", "R7,F");
    for seed in 1..=4 {
        lab.write_file(
            STUDY_PATH,
            &format!("seed = {seed}\nstratify_by = ['litter']\n{SUBJECTS_CSV_STUDY}"),
        );
        assert_eq!(list_groups(&lab), original_groups, "seed {seed}");
        let slots = read_daily_schedule(&lab).subjects;
        assert!(slots.iter().all(|slot| slot.hold.is_none()), "{slots:#?}");
    }
}

#[test]
fn an_attribute_is_a_factor_between_subjects() {
    let lab = create_lab_with_subjects_csv(SUBJECTS_CSV_STUDY);
    simulate_days(&lab, 1);
    let weights = "date,R1,R2,R3,R4,R5,R6,R7,R8\n2026-06-01,240,240,260,260,390,390,410,410\n";
    lab.write_file("weights.csv", weights);
    lab.run_ok("weigh --sheet weights.csv --data data");

    // The mean squares are 45,000 between the sexes, and 800 / 6 within them.
    let fit = lab.run_json("fit anova data --measure weight --between sex");
    assert_eq!(fit["terms"][0]["term"], "sex");
    let f_ratio = fit["terms"][0]["f"].as_f64().unwrap();
    assert!((f_ratio - 337.5).abs() < 1e-6, "{fit}");
}
