//! Tests the models of daily preference: `fit averaging`, `fit matching` and `design`.

use super::{
    DAY_HEADER, assert_contains, assert_near, fit_table, format_reversal_rows,
    run_operant_with_table,
};
use serde_json::Value;

/// Returns the table of one subject's reversal, with empty response cells.
fn build_table_without_responses() -> String {
    DAY_HEADER.to_owned() + &format_reversal_rows("R", "", |_| ",".into())
}

/// Returns the prediction for the last day of a reversal that `extra_rows` follow.
fn predict_last_day(options: &str, extra_rows: &str) -> Value {
    let table = build_table_without_responses() + extra_rows;
    let days = &fit_table(&format!("averaging {options}"), &table)["fits"][0]["days"];
    days.as_array().unwrap().last().unwrap().clone()
}

#[test]
fn predictions_match_the_published_worked_values() {
    struct Case {
        options: &'static str,
        extra_rows: &'static str,
        value_a: f64,
        value_b: f64,
        preference: f64,
    }
    let cases = [
        Case {
            options: "--model stwr --fix c=2.53",
            extra_rows: "R,24,,,,\n",
            value_a: 249.95,
            value_b: 150.05,
            preference: 0.625,
        },
        Case {
            options: "--model stwr --fix c=2.53",
            extra_rows: "R,17,0,0,,\nR,24,,,,\n",
            value_a: 198.00,
            value_b: 118.87,
            preference: 0.625,
        },
        Case {
            options: "--model ewma --fix beta=0.514 --predict 24",
            extra_rows: "",
            value_a: 0.36,
            value_b: 0.89,
            preference: 0.289,
        },
    ];

    // Each tolerance is half a unit in the last published digit.
    for case in cases {
        let day = predict_last_day(case.options, case.extra_rows);
        assert_eq!(day["day"], 24);
        assert_near(&day["value_a"], case.value_a, 0.005);
        assert_near(&day["value_b"], case.value_b, 0.005);
        assert_near(&day["preference"], case.preference, 0.0005);
    }
    let day_17 = predict_last_day("--model stwr --fix c=2.19", "R,17,,,,\n");
    assert_near(&day_17["preference"], 0.372, 0.0005);
}

#[test]
fn design_predicts_the_published_worked_values() {
    let stdout =
        run_operant_with_table("design --model stwr --fix c=2.53 --delays 8,1 --json", "").unwrap();
    let result: Value = serde_json::from_str(&stdout).unwrap();

    let designs = result["designs"].as_array().unwrap();
    assert_eq!(designs.len(), 29 * 29);
    let published = designs
        .iter()
        .find(|design| design["phase_1_days"] == 14 && design["phase_2_days"] == 2)
        .unwrap();
    let reversed_preference = published["reversed_preference"].as_f64().unwrap();
    assert_near(&published["reversal"], 0.9 - reversed_preference, 1e-12);
    assert_near(&published["tests"][1]["preference"], 0.625, 0.0005);
    assert_near(
        &published["tests"][1]["recovery"],
        0.625 - reversed_preference,
        0.0005,
    );
    for design in designs {
        assert!(design["margin"].as_f64() <= result["best"]["margin"].as_f64());
    }

    // A single exponential decays both values by the same factor, so preference cannot recover.
    let stdout = run_operant_with_table("design --model ewma --fix beta=0.5", "").unwrap();
    assert_contains(&stdout, "In no design");

    for (arguments, expected_error) in [
        ("design --model stwr", "takes a value for c"),
        ("design --rates 40,360", "must favour option A"),
        ("design --out table.csv", "must end in .svg"),
    ] {
        assert_contains(
            &run_operant_with_table(arguments, "").unwrap_err(),
            expected_error,
        );
    }
}

#[test]
fn matching_recovers_sensitivity_and_bias_from_responses_and_from_time() {
    // Responses follow the generalised matching law; time matches the reinforcer ratio exactly.
    let mut table = DAY_HEADER.replace("group", "obtained_a,obtained_b,time_a,time_b");
    for (day, ratio) in [0.1_f64, 0.5, 2.0, 9.0].into_iter().enumerate() {
        let response_ratio = 1.5 * ratio.powf(0.8);
        table += &format!("R,{day},1,1,{response_ratio},1,{ratio},1,{ratio},1\n");
    }

    let fits = &fit_table("matching", &table)["fits"];

    assert_eq!(fits[0]["measure"], "responses");
    assert_near(&fits[0]["sensitivity"], 0.8, 1e-9);
    assert_near(&fits[0]["bias"], 1.5, 1e-9);
    assert_eq!(fits[1]["measure"], "time");
    assert_near(&fits[1]["sensitivity"], 1.0, 1e-9);
    assert_near(&fits[1]["bias"], 1.0, 1e-9);
}

#[test]
fn each_decision_rule_recovers_its_parameters() {
    struct Case {
        rule: &'static str,
        /// Maps the values of options A and B to the odds of a response on A.
        compute_odds: fn(f64, f64) -> f64,
        parameter: &'static str,
        expected: f64,
    }
    let cases = [
        Case {
            rule: "generalised",
            compute_odds: |a, b| 1.2 * (a / b).powf(0.7),
            parameter: "s",
            expected: 0.7,
        },
        Case {
            rule: "softmax",
            compute_odds: |a, b| (0.005 * (a - b)).exp(),
            parameter: "gain",
            expected: 0.005,
        },
        Case {
            rule: "matching",
            compute_odds: |a, b| a / b,
            parameter: "c",
            expected: 2.0,
        },
    ];
    let prediction = fit_table(
        "averaging --model stwr --fix c=2",
        &build_table_without_responses(),
    );
    let predicted_days = &prediction["fits"][0]["days"];

    for case in cases {
        let rows = format_reversal_rows("R", "", |day| {
            let values = &predicted_days[day as usize - 1];
            let value_a = values["value_a"].as_f64().unwrap();
            let value_b = values["value_b"].as_f64().unwrap();
            format!("{},1", (case.compute_odds)(value_a, value_b))
        });

        let arguments = format!("averaging --model stwr --rule {}", case.rule);
        let parameters =
            &fit_table(&arguments, &format!("{DAY_HEADER}{rows}"))["fits"][0]["params"];

        assert_near(&parameters["c"], 2.0, 1e-3);
        assert_near(
            &parameters[case.parameter],
            case.expected,
            case.expected * 1e-3,
        );
    }
}

/// Returns the exponentially weighted average, on `day`, of one option's rates in a reversal.
fn compute_ewma(day: i32, beta: f64, rates_by_phase: [f64; 2]) -> f64 {
    let mut average = 0.0;
    for past_day in 1..=day.min(16) {
        let weight = beta * (1.0 - beta).powi(day - past_day);
        average += weight * rates_by_phase[usize::from(past_day > 14)];
    }
    average
}

/// Returns the response cells, on `day`, of a subject whose slow average has a weight of 1e-19.
fn format_two_ewma_responses(day: i32) -> String {
    let [value_a, value_b] = [[360.0, 40.0], [40.0, 360.0]]
        .map(|rates| 1e-19 * compute_ewma(day, 0.1, rates) + compute_ewma(day, 0.9, rates));
    format!("{},1", value_a / value_b)
}

#[test]
fn ewma2_recovers_a_slow_component_that_matters_only_after_a_delay() {
    let mut table =
        DAY_HEADER.to_owned() + &format_reversal_rows("R", "", format_two_ewma_responses);
    for test_day in [30, 35, 60] {
        table += &format!("R,{test_day},0,0,{}\n", format_two_ewma_responses(test_day));
    }

    let fit = &fit_table("averaging --model ewma2", &table)["fits"][0];

    assert_near(&fit["rss"], 0.0, 1e-10);
    assert_near(&fit["params"]["weight_1"], 1e-19, 1e-21);
}

#[test]
fn a_pooled_series_has_the_training_means_and_each_groups_first_test() {
    let table = [
        DAY_HEADER,
        &format_reversal_rows("fast", "soon", |_| "900,100".into()),
        &format_reversal_rows("slow", "soon", |_| "7,3".into()),
        &format_reversal_rows("third", "late", |_| "5,5".into()),
        "fast,17,0,0,2,8,soon\nslow,17,0,0,4,6,soon\nfast,48,0,0,9,1,soon\nthird,24,0,0,6,4,late\n",
    ]
    .concat();

    let pooled = &fit_table(
        "averaging --series pooled --model stwr --fix c=2.53",
        &table,
    )["fits"][0];
    assert_eq!(pooled["sessions"], 18);
    // Each observation is a mean of the subjects' preferences, not a ratio of total responses.
    for (row_index, expected) in [(0, 0.7), (16, 0.3), (17, 0.6)] {
        assert_near(&pooled["days"][row_index]["observed"], expected, 1e-12);
    }
    // The late group did not run the unreinforced session on day 17.
    assert_near(&pooled["days"][17]["value_a"], 249.95, 0.005);

    let groups = &fit_table("averaging --series group --model twr", &table)["fits"];
    assert_eq!([&groups[0]["group"], &groups[1]["group"]], ["soon", "late"]);
    assert_near(&groups[0]["days"][0]["observed"], 0.8, 1e-12);
}
