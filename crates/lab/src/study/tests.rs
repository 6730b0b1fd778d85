//! Tests of attributes, subject sheets and stratified assignment, on study files.

use super::{Assignment, Study};
use crate::attributes::{BORN, CAGE, SEX, STRAIN};
use anyhow::Result;
use itertools::Itertools;
use operant_random::SeededRng;
use std::fs;

const GROUPS_AND_PHASE: &str = "[groups.a]\n[groups.b]\n[phases.one]\nprotocol = 'risky_choice'";

/// Reads a study of two groups with `keys`, beside a file `rats.csv` that contains `sheet`.
fn read_study(keys: &str, sheet: &str) -> Result<Study> {
    let directory = tempfile::tempdir()?;
    let path = directory.path().join("study.toml");
    fs::write(&path, format!("name = 'S'\n{keys}\n{GROUPS_AND_PHASE}"))?;
    fs::write(directory.path().join("rats.csv"), sheet)?;
    Study::read(&path)
}

fn read_error(keys: &str, sheet: &str) -> String {
    format!("{:#}", read_study(keys, sheet).unwrap_err())
}

#[test]
fn each_group_gets_two_of_each_sex_in_any_order() {
    let sheet = "rat,sex\n1,M\n2,M\n3,M\n4,M\n5,F\n6,F\n7,F\n8,F\n";
    let mut study = read_study("subjects = 'rats.csv'", sheet).unwrap();
    for seed in 0..200 {
        study.seed = seed;
        SeededRng::new(seed, "test", "order").shuffle(&mut study.members);
        let mut cells = Vec::new();
        for (member, assignment) in study
            .members
            .iter()
            .zip(study.compute_initial_assignments())
        {
            cells.push((member.attributes[SEX].clone(), assignment.group));
        }
        let counts: Vec<usize> = cells.into_iter().counts().into_values().collect();
        assert_eq!(counts, [2, 2, 2, 2], "seed {seed}");
    }
}

#[test]
fn cage_mates_and_replacements_follow_a_fixed_assignment() {
    let keys = "subjects = [['R1', 'R2'], 'R3', 'R4']\n[subject.R4]\nreplaces = 'R2'";
    let study = read_study(keys, "").unwrap();
    for (fixed_group, other_group) in [("a", "b"), ("b", "a")] {
        let fixed = Assignment {
            group: Some(fixed_group.to_owned()),
            ..Assignment::default()
        };
        let mut groups = Vec::new();
        for assignment in study.complete_assignments(&study.stratify_by, &[None, Some(fixed)]) {
            groups.push(assignment.group.unwrap());
        }
        assert_eq!(groups, [fixed_group, fixed_group, other_group, fixed_group]);
    }
}

#[test]
fn a_subject_table_overrides_the_sheet_which_overrides_the_study() {
    let keys =
        "subjects = 'rats.csv'\nstrain = 'LE'\n[subject.R2]\nattributes = { ear_tag = 1.10 }";
    let sheet = "Cohort 3\n\nRat;Sex;DOB;Ear Tag;Strain;Group\n\
                 R1;female;1 Feb 2026;7;SD;b\nR2;M;NA;8;;\n";
    let study = read_study(keys, sheet).unwrap();

    let first = &study.members[0];
    assert_eq!(first.group.as_deref(), Some("b"));
    assert_eq!(first.attributes[SEX], "F");
    assert_eq!(first.attributes[BORN], "2026-02-01");
    assert_eq!(first.attributes[STRAIN], "SD");

    let second = &study.members[1];
    assert_eq!(second.attributes[STRAIN], "LE");
    assert_eq!(second.attributes["ear_tag"], "1.10");
    assert!(!second.attributes.contains_key(BORN));
}

#[test]
fn sheet_errors_name_the_line_and_cause() {
    let sheet = "id,sex,born,group\nR1,X,,\nR2,M,01/02/2026,\nR3,M,,control\nr1,M,,\n";
    let error = read_error("subjects = 'rats.csv'", sheet);
    for expected in [
        "rats.csv:2: `sex` is \"X\"",
        "rats.csv:3: `born` is \"01/02/2026\": this date is ambiguous",
        "rats.csv:4: unknown group `control`",
        "rats.csv:5: r1 is listed twice",
    ] {
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn stratify_by_adds_known_attributes_to_sex() {
    let subjects = "subjects = [['R1', 'R2'], 'R3']";
    let study = read_study(&format!("{subjects}\nstratify_by = 'cage'"), "").unwrap();
    assert_eq!(study.stratify_by, [SEX, CAGE]);
    assert_eq!(study.members[2].attributes[CAGE], "2");

    let study = read_study(&format!("{subjects}\nstratify_by = []"), "").unwrap();
    assert!(study.stratify_by.is_empty());

    let error = read_error(&format!("{subjects}\nstratify_by = 'cgae'"), "");
    assert!(error.contains("did you mean `cage`?"), "{error}");
}
