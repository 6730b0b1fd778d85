//! Tests the mixed-effects models: `fit choice`, `fit latency` and `fit history`.

use super::assert_near;
use crate::lab::TestLab;
use operant_random::SeededRng;
use serde_json::Value;

const HEADER: &str =
    "subject,session,trial,forced,choice,reward,group,condition,probability,latency_s";
const CHOICE_COLUMN: usize = 4;
const GROUP_COLUMN: usize = 6;
const CONDITION_COLUMN: usize = 7;
const PROBABILITY_COLUMN: usize = 8;
const LATENCY_COLUMN: usize = 9;

const SESSION_COUNT: usize = 4;
const TRIALS_PER_SESSION: usize = 60;

/// The cells of one row, in the order of [`HEADER`].
type Row = Vec<String>;

/// Returns the trials of eight subjects that differ in bias, outcome sensitivity and latency.
///
/// R's expected values were computed from these rows, so the order of random draws is fixed.
fn simulate_cohort() -> Vec<Row> {
    let mut rng = SeededRng::new(1, "test", "cohort");
    let mut rows = Vec::new();
    for subject_index in 0..8 {
        let bias = rng.sample_nonzero_uniform();
        let outcome_sensitivity = rng.sample_nonzero_uniform();
        let base_latency = rng.sample_nonzero_uniform();
        let reward_speedup = rng.sample_nonzero_uniform();
        let group = ["ldw", "normal"][subject_index % 2];
        for session in 0..SESSION_COUNT {
            let loss_probability = [0.2, 0.7][session % 2];
            let condition = session / 2;
            let mut outcome_trace = 0.0;
            for trial in 1..=TRIALS_PER_SESSION {
                let odds = libm::exp(2.0 * bias - 1.0 + 0.5 * outcome_sensitivity * outcome_trace);
                let chose_risky = rng.sample_nonzero_uniform() < odds / (1.0 + odds);
                let reward = if !chose_risky {
                    2
                } else if rng.sample_nonzero_uniform() < loss_probability {
                    0
                } else {
                    5
                };
                let signed_reward = if chose_risky { reward } else { -reward };
                outcome_trace = 0.5 * outcome_trace + f64::from(signed_reward);

                // The latency has a gamma distribution of shape 2.
                let scale = (0.5 + base_latency) / (1.0 + reward_speedup * f64::from(reward));
                let latency =
                    -scale * libm::log(rng.sample_nonzero_uniform() * rng.sample_nonzero_uniform());

                let forced = u8::from(trial < 3);
                let choice = u8::from(chose_risky);
                let line = format!(
                    "R{subject_index},{session},{trial},{forced},{choice},{reward},\
                     {group},P{condition},{loss_probability},{latency:.4}"
                );
                rows.push(line.split(',').map(String::from).collect());
            }
        }
    }
    rows
}

/// Returns a lab whose `trials.csv` contains `rows`.
fn create_lab_with_trials(rows: &[Row]) -> TestLab {
    let lab = TestLab::new(0, "");
    let body: String = rows.iter().map(|row| row.join(",") + "\n").collect();
    lab.write_file("trials.csv", &format!("{HEADER}\n{body}"));
    lab
}

/// Asserts that `fit` converged to R's log-likelihood.
#[track_caller]
fn assert_converged_to_log_likelihood(fit: &Value, expected_log_lik: f64) {
    assert_near(&fit["log_lik"], expected_log_lik, 0.002);
    assert_eq!(fit["converged"], true);
}

/// Asserts that `term` has R's `estimate` and `standard_error`, to 2% and 1% of `standard_error`.
#[track_caller]
fn assert_fixed_effect(fit: &Value, term: &str, estimate: f64, standard_error: f64) {
    let effects = fit["fixed"].as_array().unwrap();
    let effect = effects
        .iter()
        .find(|effect| effect["term"] == term)
        .unwrap();
    assert_near(&effect["estimate"], estimate, standard_error / 50.0);
    assert_near(&effect["se"], standard_error, standard_error / 100.0);
}

#[test]
fn the_choice_model_matches_lme4_and_its_marginal_means_match_emmeans() {
    let lab = create_lab_with_trials(&simulate_cohort());

    let fit = lab.run_json("fit choice trials.csv --as-published");

    assert_eq!(fit["observations"], 1824);
    assert_eq!(fit["singular"], true);
    assert_converged_to_log_likelihood(&fit, -972.1097);
    assert_fixed_effect(&fit, "(Intercept)", 0.27466, 0.29818);
    assert_fixed_effect(&fit, "group1", 0.22617, 0.29691);
    assert_fixed_effect(&fit, "probability", -0.27741, 0.26347);
    assert_fixed_effect(&fit, "previous2", -0.87076, 0.22262);
    assert_fixed_effect(&fit, "group1:condition1:previous1", -0.03173, 0.09085);
    assert_fixed_effect(&fit, "condition1:probability:previous2", -0.53402, 0.32287);
    // These are the LDW group's overall mean, and its contrast with the other group.
    assert_near(
        &fit["means"][0]["mean"],
        1.0 / (1.0 + libm::exp(-0.50135)),
        1e-4,
    );
    assert_near(&fit["contrasts"][0]["t"], 0.71730, 1e-3);
}

#[test]
fn the_latency_model_matches_lme4() {
    let lab = create_lab_with_trials(&simulate_cohort());

    let fit = lab.run_json("fit latency trials.csv");

    assert_converged_to_log_likelihood(&fit, -1164.6455);
    assert_fixed_effect(&fit, "(Intercept)", 0.28261, 0.13552);
    assert_fixed_effect(&fit, "group1", -0.02194, 0.13552);
    assert_fixed_effect(&fit, "outcome1", 0.42778, 0.10732);
    assert_fixed_effect(&fit, "group1:outcome1", -0.05530, 0.10731);
}

#[test]
fn the_history_model_matches_lme4_and_its_decay_curves_match_nlme() {
    let lab = create_lab_with_trials(&simulate_cohort());

    let fit = lab.run_json("fit history trials.csv --lags 5 --as-published");

    assert_converged_to_log_likelihood(&fit, -891.8515);
    assert_fixed_effect(&fit, "(Intercept)", -0.06521, 0.265967);
    assert_fixed_effect(&fit, "lag1", 0.20957, 0.050585);
    assert_fixed_effect(&fit, "lag5", 0.03411, 0.022258);

    let curves = &fit["decay"]["curves"];
    assert_converged_to_log_likelihood(&curves[0], 64.2457);
    assert_fixed_effect(&curves[0], "A.group1", 0.02826, 0.03512);
    assert_fixed_effect(&curves[0], "k.(Intercept)", 0.48635, 0.04697);

    assert_converged_to_log_likelihood(&curves[1], 69.7735);
    assert_fixed_effect(&curves[1], "k.group1", -0.08098, 0.07937);
    assert_fixed_effect(&curves[1], "gamma.(Intercept)", 0.04051, 0.009216);

    assert_converged_to_log_likelihood(&curves[2], 69.1280);
    assert_fixed_effect(&curves[2], "A.(Intercept)", 0.20673, 0.03658);
    assert_fixed_effect(&curves[2], "k.(Intercept)", 1.60226, 0.30926);

    assert_converged_to_log_likelihood(&curves[3], 71.6423);
    assert_fixed_effect(&curves[3], "k.(Intercept)", 2.22783, 0.78175);
    assert_fixed_effect(&curves[3], "gamma.group1", -0.00485, 0.013416);

    assert_eq!(fit["decay"]["candidates"][2]["best"], true);
}

#[test]
fn a_fit_does_not_depend_on_the_thread_count() {
    let lab = create_lab_with_trials(&simulate_cohort());

    assert_eq!(
        lab.run_json("fit latency trials.csv --threads 1"),
        lab.run_json("fit latency trials.csv --threads 3")
    );
}

#[test]
fn terms_without_data_are_dropped_and_reported() {
    let mut rows = simulate_cohort();
    rows.retain(|row| row[GROUP_COLUMN] == "ldw");
    for row in &mut rows {
        row[PROBABILITY_COLUMN].clear();
    }
    let lab = create_lab_with_trials(&rows);

    let output = lab.run_ok("fit choice trials.csv");
    assert!(
        output.contains("Left out: group: the data have only ldw."),
        "{output}"
    );
    assert!(
        output.contains("Left out: probability: the data have none."),
        "{output}"
    );

    let fit = lab.run_json("fit choice trials.csv --terms previous");
    assert_eq!(fit["formula"], "1 + previous + (1 + previous | subject)");
}

#[test]
fn an_empty_design_cell_has_no_marginal_mean() {
    let mut rows = simulate_cohort();
    rows.retain(|row| row[GROUP_COLUMN] == "ldw" || row[CONDITION_COLUMN] == "P0");
    let lab = create_lab_with_trials(&rows);

    let fit = lab.run_json("fit choice trials.csv --terms group,condition");

    let dropped_term = fit["left_out"][0].as_str().unwrap();
    assert!(dropped_term.starts_with("group ldw × condition P0"));
    let means = fit["means"].as_array().unwrap();
    let normal_group_cells: Vec<_> = means
        .iter()
        .map(|mean| mean["at"].to_string())
        .filter(|cell| cell.contains("normal"))
        .collect();
    assert_eq!(
        normal_group_cells,
        [r#"{"group":"normal","condition":"P0"}"#]
    );
}

#[test]
fn identical_subjects_give_a_singular_fit() {
    let mut rows = simulate_cohort();
    let first_subject_rows = rows[..SESSION_COUNT * TRIALS_PER_SESSION].to_vec();
    for (row, source) in rows.iter_mut().zip(first_subject_rows.iter().cycle()) {
        // Every cell but the subject's name is copied.
        row[1..].clone_from_slice(&source[1..]);
    }
    let lab = create_lab_with_trials(&rows);

    let fit = lab.run_json("fit latency trials.csv");
    let output = lab.run_ok("fit latency trials.csv");

    assert_eq!(fit["singular"], true);
    assert_eq!(fit["converged"], true);
    assert!(output.contains("WARNING: The fit is singular"));
}

#[test]
fn a_fit_does_not_converge_if_one_group_always_chooses_the_same_option() {
    let mut rows = simulate_cohort();
    for row in &mut rows {
        if row[GROUP_COLUMN] == "ldw" {
            row[CHOICE_COLUMN] = "1".into();
        }
    }
    let lab = create_lab_with_trials(&rows);

    let fit = lab.run_json("fit choice trials.csv --terms group");
    let csv_output = lab.run_unchecked("fit choice trials.csv --terms group --csv");

    assert_eq!(fit["converged"], false);
    let stderr = String::from_utf8(csv_output.stderr).unwrap();
    assert!(stderr.contains("did not converge"));
}

#[test]
fn insufficient_data_are_rejected_with_the_reason() {
    let mut rows = simulate_cohort();
    for row in &mut rows {
        row[LATENCY_COLUMN].clear();
    }
    let lab = create_lab_with_trials(&rows);

    lab.assert_fails_with("fit latency trials.csv", "no `latency_s` above zero");
    for model in ["choice", "history"] {
        lab.assert_fails_with(
            &format!("fit {model} trials.csv --subject R0"),
            "needs 2 subjects",
        );
    }
}
