//! Standard fits must omit values that are not identified, and must name each device.

use crate::lab::TestLab;
use serde_json::Value;

const TWO_BOTTLE_PROFILE: &str = r#"array = ["A", "B"]
packing = "times"
unit = "1 s"

[codes]
A = { response = "water" }
B = { response = "sucrose" }
"#;

/// Water has 2 bursts of 2 licks, and sucrose has 2 bursts of 5.
const TWO_BOTTLE_SESSION: &str = "\
Start Date: 04/06/26
End Date: 04/06/26
Subject: m1
Experiment: bottles
Group: 1
Box: 1
Start Time: 10:00:00
End Time: 10:05:00
MSN: bottles
A:
     0:        5.000        5.200       30.000       30.200
B:
     0:       60.000       60.125       60.250       60.375       60.500
     5:       90.000       90.125       90.250       90.375       90.500
";

/// Returns a lab whose `points.csv` has subjects with k = 0.1 and k = 0.4, and one that never discounts.
fn create_discounting_lab() -> TestLab {
    let mut table = String::from("subject,delay,value\n");
    for (subject, k) in [("shallow", 0.1), ("steep", 0.4), ("constant", 0.0)] {
        for delay in [1.0, 4.0, 8.0, 16.0, 32.0] {
            table += &format!("{subject},{delay},{}\n", 1.0 / (1.0 + k * delay));
        }
    }
    let lab = TestLab::new(0, "");
    lab.write_file("points.csv", &table);
    lab
}

fn create_two_bottle_lab() -> TestLab {
    let lab = TestLab::new(0, "");
    lab.write_file("bottles.toml", TWO_BOTTLE_PROFILE);
    lab.write_file("bottles.txt", TWO_BOTTLE_SESSION);
    lab.run_ok("import bottles.txt --profile bottles.toml --data data");
    lab
}

fn get_first_row_mean(summary: &Value) -> f64 {
    summary[0]["mean"].as_f64().unwrap()
}

#[test]
fn ln_k_omits_and_names_subject_whose_k_is_not_identified() {
    let output = create_discounting_lab()
        .run_unchecked("--json summarise points.csv --measure discounting.ln_k");
    let summary: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(summary[0]["n"], 2);
    assert!(
        (get_first_row_mean(&summary) - 0.2_f64.ln()).abs() < 1e-3,
        "{summary}"
    );
    let stderr = String::from_utf8(output.stderr).unwrap();
    assert!(stderr.contains("constant"), "{stderr}");
}

#[test]
fn auc_keeps_subject_whose_k_is_not_identified() {
    let summary =
        create_discounting_lab().run_json("summarise points.csv --measure discounting.auc");
    assert_eq!(summary[0]["n"], 3);
}

#[test]
fn derived_flag_is_in_text_and_csv() {
    let lab = create_discounting_lab();
    let text = lab.run_ok("fit discounting points.csv --subject constant");
    let line = text.lines().find(|line| line.contains("ln_k")).unwrap();
    assert!(line.contains("not identified"), "{text}");
    let csv = lab.run_ok("fit discounting points.csv --subject constant --csv");
    assert!(csv.contains("ln_k_flag"), "{csv}");
}

#[test]
fn each_bottle_is_fitted_by_name() {
    let lab = create_two_bottle_lab();
    let result = lab.run_json("fit bursts data");
    let fits = result["fits"].as_array().unwrap();
    assert_eq!(fits.len(), 2, "{result}");
    for (fit, (device, lick_count, burst_size)) in
        fits.iter().zip([("sucrose", 10, 5.0), ("water", 4, 2.0)])
    {
        assert_eq!(fit["device"], device);
        assert_eq!(fit["n"], lick_count);
        assert_eq!(fit["params"]["bursts"], 2.0);
        assert_eq!(fit["params"]["burst_size"], burst_size);
    }
    let text = lab.run_ok("fit bursts data");
    assert!(
        text.contains("device sucrose") && text.contains("device water"),
        "{text}"
    );
}

#[test]
fn measure_of_two_bottles_must_name_one() {
    let lab = create_two_bottle_lab();
    for (device, expected) in [("sucrose", 5.0), ("water", 2.0)] {
        let summary = lab.run_json(&format!(
            "summarise data --measure bursts.{device}.burst_size"
        ));
        assert_eq!(get_first_row_mean(&summary), expected);
    }
    lab.assert_fails_with(
        "summarise data --measure bursts.burst_size",
        "bursts.sucrose.burst_size",
    );
}

#[test]
fn timing_names_busiest_device() {
    // The simulated subject also responds on the key whose light is the signal.
    let lab = TestLab::new(0, "");
    lab.run_ok("simulate peak_interval --data data --seed 2 --weight 300");
    let result = lab.run_json("fit timing data");
    assert_eq!(result["fits"][0]["model"], "peak");
    for fit in result["fits"].as_array().unwrap() {
        assert_eq!(fit["device"], "lever");
    }
    let summary = lab.run_json("summarise data --measure timing.quarter_life");
    assert_eq!(summary[0]["n"], 1);
}
