//! Tests of small designs whose answers are known.

use super::*;

/// Returns a factor whose levels are named 1 to `level_count`.
pub(super) fn build_factor(name: &str, level_count: usize) -> Factor {
    Factor {
        name: name.into(),
        levels: (1..=level_count).map(|level| level.to_string()).collect(),
    }
}

/// Returns a design with a subject for each of `rows`, in equal groups. NaN is an empty cell.
fn build_design<const N: usize>(group_count: usize, rows: &[[f64; N]]) -> Design {
    let mut subjects = Vec::new();
    for (index, row) in rows.iter().enumerate() {
        let mut values = Vec::new();
        for &value in row {
            values.push(if value.is_nan() { None } else { Some(value) });
        }
        subjects.push(Subject {
            name: format!("R{index}"),
            group_index: index * group_count / rows.len(),
            within_cell_values: values,
        });
    }
    let mut between = vec![build_factor("group", group_count)];
    let mut within = vec![build_factor("session", N)];
    between.retain(|factor| factor.levels.len() > 1);
    within.retain(|factor| factor.levels.len() > 1);
    Design::new(between, within, subjects).unwrap()
}

#[track_caller]
fn assert_near(actual: f64, expected: f64) {
    assert!(
        (actual - expected).abs() < 1e-8,
        "expected {expected}, found {actual}"
    );
}

/// The sums of squares are 13.5 between groups and 4 within them.
#[test]
fn between_subject_factor_matches_one_way_anova() {
    let design = build_design(2, &[[1.0], [2.0], [3.0], [4.0], [5.0], [6.0]]);
    let terms = test_terms(&design).unwrap();
    assert_eq!(terms.len(), 1);
    assert_near(terms[0].f, 13.5);
    assert_near(terms[0].df[1], 4.0);
    assert_near(terms[0].pes, 13.5 / 17.5);
}

/// The differences are −1, −2 and −3, so t² is 12. The last subject has no difference.
#[test]
fn within_subject_factor_matches_the_paired_t_test() {
    let rows = [[1.0, 2.0], [5.0, 7.0], [3.0, 6.0], [40.0, f64::NAN]];
    for subject_count in [3, 4] {
        let design = build_design(1, &rows[..subject_count]);
        let terms = test_terms(&design).unwrap();
        let contrasts = compute_contrasts(&design).unwrap();
        assert_near(terms[0].f, 12.0);
        assert_near(contrasts[0].wald.estimate, -2.0);
        assert_near(contrasts[0].p_holm.unwrap(), terms[0].p);
    }
}

#[test]
fn simple_effects_of_two_groups_are_one_family() {
    let mut rows = [[0.0; 12]; 6];
    for (subject, row) in rows.iter_mut().enumerate() {
        for (session, value) in row.iter_mut().enumerate() {
            *value = ((subject + session) % 3) as f64;
        }
    }
    // In the first session the groups differ by 3.4, so t(4) is 4.16 and p is .014.
    for row in &mut rows[3..] {
        row[0] += 3.4;
    }
    let mut contrasts = compute_contrasts(&build_design(2, &rows)).unwrap();
    contrasts.retain(|contrast| contrast.factor == "group");
    assert_eq!(contrasts.len(), 13);
    assert_eq!(contrasts[0].family, FamilyKind::Overall);

    let first_session = &contrasts[1];
    assert_eq!(first_session.cell, "session 1");
    assert_eq!(first_session.family, FamilyKind::SimpleEffects);
    assert_eq!(first_session.family_size, 12);
    let p = first_session.wald.p.unwrap();
    assert_eq!(format!("{p:.3}"), "0.014");
    assert_near(first_session.p_holm.unwrap(), 12.0 * p);
}

/// The expected values are from R's `drop1` of `lm(value ~ group * session + subject)`.
#[test]
fn three_empty_cells_of_eighteen_match_lm() {
    let rows = [
        [f64::NAN, 5.0, 8.0],
        [2.0, 6.0, 7.0],
        [4.0, f64::NAN, 9.0],
        [1.0, 4.0, 4.0],
        [2.0, 2.0, f64::NAN],
        [3.0, 4.0, 4.0],
    ];
    let design = build_design(2, &rows);
    let terms = test_terms(&design).unwrap();
    assert_near(terms[1].f, 17.7876984127);
    assert_near(terms[2].f, 4.6924603175);
    assert_near(terms[2].df[1] / terms[2].epsilon, 5.0);

    let contrasts = compute_contrasts(&design).unwrap();
    assert_near(contrasts[0].wald.p.unwrap(), terms[0].p);
}

#[test]
fn subjects_that_share_no_cell_are_refused() {
    let rows = [
        [1.0, f64::NAN],
        [2.0, f64::NAN],
        [f64::NAN, 4.0],
        [f64::NAN, 7.0],
    ];
    let error = test_terms(&build_design(1, &rows)).unwrap_err();
    assert!(error.reason.contains("share too few cells"), "{error}");
}
