//! Tests the ANOVA of measures, and the standard fits whose parameters are measures.

use super::summarise_means;
use crate::lab::TestLab;
use itertools::{Itertools, iproduct};
use operant_protocol::library::load_builtin_protocol;
use serde_json::json;

#[test]
fn an_anova_keeps_a_subject_that_missed_a_session() {
    let scores_by_subject = [
        [3, 5, 8],
        [2, 6, 7],
        [4, 4, 9],
        [1, 4, 4],
        [2, 2, 5],
        [3, 4, 4],
    ];
    let mut rows = Vec::new();
    for (subject, scores) in scores_by_subject.iter().enumerate() {
        for (session, score) in scores.iter().enumerate() {
            rows.push(format!("R{subject},g{},{session},{score}\n", subject / 3));
        }
    }
    // R0 misses its first session.
    rows.remove(0);
    let lab = TestLab::new(0, "");
    lab.write_file(
        "t.csv",
        &format!("subject,group,session,y\n{}", rows.concat()),
    );

    let fit = lab.run_json("fit anova t.csv --measure y --between group --within session");

    assert_eq!(fit["subjects"], json!(6));
    assert_eq!(fit["missing"], json!(1));
    let terms = fit["terms"].as_array().unwrap();
    let term_names = terms
        .iter()
        .map(|term| term["term"].as_str().unwrap())
        .collect_vec();
    assert_eq!(term_names, ["group", "session", "group × session"]);
    // Complete data would have 8 error degrees of freedom; the missing cell costs one.
    let corrected_df = terms[1]["df"][1].as_f64().unwrap();
    let epsilon = terms[1]["epsilon"].as_f64().unwrap();
    assert!((corrected_df / epsilon - 7.0).abs() < 1e-9);
    lab.assert_fails_with(
        "fit anova t.csv --measure y --between session",
        "`within` subjects",
    );
}

#[test]
fn a_fitted_parameter_is_a_measure_and_insufficient_data_are_reported() {
    // Values are hyperbolic in delay, with a discount rate of `k * dose`. C has a single point.
    let mut table = "subject,dose,delay,value\n".to_owned();
    for (subject, k) in [("A", 0.1_f64), ("B", 0.3)] {
        for (dose, delay) in iproduct!([1.0, 2.0], [1.0, 5.0, 20.0, 60.0]) {
            let value = 1.0 / (1.0 + k * dose * delay);
            table += &format!("{subject},{dose},{delay},{value}\n");
        }
    }
    table += "C,1,5,0.5\n";
    let lab = TestLab::new(0, "");
    lab.write_file("t.csv", &table);

    assert_eq!(
        summarise_means(&lab, "t.csv --measure discounting.k --by dose"),
        [0.2, 0.4]
    );
    let anova = lab.run_json("fit anova t.csv --measure discounting.k --within dose");
    assert_eq!(anova["subjects"], 2);

    let result = lab.run_json("fit discounting t.csv --subject C");
    assert_eq!(result["fits"], json!([]));
    let reason = result["not_fitted"][0]["reason"].as_str().unwrap();
    assert!(reason.contains("too little data"));
}

#[test]
fn a_session_closes_with_its_protocols_standard_fit() {
    struct Case {
        protocol: &'static str,
        family: &'static str,
        expected_model: &'static str,
    }
    let cases = [
        Case {
            protocol: "adjusting_delay",
            family: "discounting",
            expected_model: "adjusting",
        },
        Case {
            protocol: "delay_discounting",
            family: "discounting",
            expected_model: "blocks",
        },
        Case {
            protocol: "demand_threshold",
            family: "demand",
            expected_model: "exponential",
        },
        Case {
            protocol: "peak_interval",
            family: "timing",
            expected_model: "peak",
        },
        Case {
            protocol: "lick_test",
            family: "bursts",
            expected_model: "bursts",
        },
        Case {
            protocol: "go_no_go",
            family: "detection",
            expected_model: "overall",
        },
        Case {
            protocol: "delayed_matching",
            family: "detection",
            expected_model: "overall",
        },
        Case {
            protocol: "autoshaping",
            family: "approach",
            expected_model: "approach",
        },
        Case {
            protocol: "seven_components",
            family: "components",
            expected_model: "by_component",
        },
    ];

    for Case {
        protocol,
        family,
        expected_model,
    } in cases
    {
        let lab = TestLab::new(0, "");

        let session = lab.run_json(&format!(
            "simulate {protocol} --data data --seed 2 --weight 300"
        ));

        let fits = &session["fits"];
        assert_eq!(fits[family]["fits"][0]["model"], expected_model, "{fits}");
    }
}

#[test]
fn matching_needs_components_if_the_schedule_changes_within_a_session() {
    let lab = TestLab::new(0, "");
    lab.run_ok("simulate seven_components --data data --seed 1 --sessions 5");
    assert_eq!(
        lab.run_json("fit matching data")["fits"][0]["model"],
        "by_component"
    );

    let builtin = load_builtin_protocol("seven_components").unwrap().text;
    let (without_columns, _) = builtin.split_once("[columns]").unwrap();
    let protocol = without_columns.replace("Seven components", "Mine")
        + "[analysis]\noptions = ['a', 'b']\nfit = 'matching'";
    lab.write_file("p.toml", &protocol);
    lab.run_ok("simulate p.toml --data other --seed 1 --sessions 5");
    assert!(
        lab.run_ok("fit matching other")
            .contains("changes within its sessions")
    );
}
