//! Tests the t-tests, ANOVA and regression of `fit preference`.

use super::assert_near;
use crate::lab::TestLab;

const RESPONSES_PER_SESSION: i32 = 20;

/// Each subject's responses on option A at the end of training, in test 1 and in test 2.
const RESPONSES_A: [[i32; 3]; 6] = [
    [3, 0, 9],
    [4, 5, 12],
    [4, 5, 8],
    [2, 11, 10],
    [5, 14, 20],
    [3, 9, 13],
];

fn build_day_table() -> String {
    let mut table = "subject,group,phase,day,rate_a,rate_b,responses_a,responses_b\n".to_owned();
    for (subject_index, [training, test_1, test_2]) in RESPONSES_A.into_iter().enumerate() {
        let (group, delay_days) = [("soon", 1), ("late", 8)][subject_index / 3];
        let sessions = [
            (1, 18),
            (2, training),
            (3, 4),
            (3 + delay_days, test_1),
            (30, test_2),
        ];
        for (day, responses_a) in sessions {
            let (phase, rate) = if day <= 3 {
                ("training", 40)
            } else {
                ("test", 0)
            };
            let responses_b = RESPONSES_PER_SESSION - responses_a;
            table += &format!(
                "R{subject_index},{group},{phase},{day},{rate},{rate},{responses_a},{responses_b}\n"
            );
        }
    }
    table
}

#[test]
fn tests_of_logit_preference_match_r() {
    let lab = TestLab::new(0, "");
    lab.write_file("days.csv", &build_day_table());

    let result = lab.run_json("fit preference days.csv");

    // One session has 0 responses on A and another has all 20.
    assert_eq!(result["exclusive_sessions"], 2);
    for (pointer, expected) in [
        ("/paired/0/t", 2.665416685),
        ("/paired/0/p", 0.044593024),
        ("/paired/0/low", 0.054528567),
        ("/anova/0/f", 0.18200354),
        ("/anova/1/p", 0.071274802),
        ("/regression/0/slope/estimate", 0.32181402),
        ("/regression/0/intercept/se", 0.75216071),
        ("/regression/0/r_squared", 0.59796506),
    ] {
        assert_near(result.pointer(pointer).unwrap(), expected, 1e-6);
    }
}
