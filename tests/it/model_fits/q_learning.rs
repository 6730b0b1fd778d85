//! Tests `operant fit rl` on the trials of simulated subjects.

use super::{
    DAY_HEADER, TRIAL_HEADER, assert_contains, assert_near, fit_table, format_reversal_rows,
    run_operant_with_table,
};
use operant_random::SeededRng;
use operant_stats::ChoiceTrial;
use operant_stats::rl::{self, ChoiceTask, QLearningParameters, RewardDistribution, TaskSession};
use serde_json::Value;
use std::fmt::Write;

const TRUE_PARAMETERS: QLearningParameters = QLearningParameters {
    alpha_0: 0.1,
    alpha_1: 0.3,
    beta: 0.5,
    gamma_0: 1.0,
    gamma_1: -0.5,
};

/// Each session has 4 forced trials and 100 free trials.
const TRIALS_PER_SESSION: usize = 104;

/// Returns a risky-choice session. The loss probability changes every third `session_index`.
fn build_task_session(session_index: usize) -> TaskSession {
    let loss_probability = [0.1, 0.9, 0.5][session_index / 3 % 3];
    let win_probability = (1.0 - loss_probability) / 2.0;
    let certain_outcomes = [(2.0, 1.0), (4.0, 1.0)];
    let risky_outcomes = [
        (0.0, loss_probability),
        (1.0, win_probability),
        (11.0, win_probability),
    ];
    let forced_outcomes = [(false, 2.0), (false, 4.0), (true, 1.0), (true, 11.0)];
    TaskSession {
        forced_trials: forced_outcomes
            .map(|(option, reward)| (option, RewardDistribution::from_constant(reward)))
            .into(),
        free_trial_count: 100,
        reward_distributions: [
            RewardDistribution::new(&certain_outcomes).unwrap(),
            RewardDistribution::new(&risky_outcomes).unwrap(),
        ],
    }
}

/// Returns the trials of a subject that learns with [`TRUE_PARAMETERS`].
fn simulate_trials(session_count: usize, seed: u64) -> Vec<ChoiceTrial> {
    let task = ChoiceTask {
        sessions: (0..session_count).map(build_task_session).collect(),
    };
    task.simulate_trials(TRUE_PARAMETERS, &mut SeededRng::new(seed, "test", "rat"))
        .unwrap()
}

/// Formats `trials` as CSV rows. Sessions run daily from 1 March, and phase 2 starts with the third.
fn format_trial_rows(subject: &str, group: &str, trials: &[ChoiceTrial]) -> String {
    let mut rows = String::new();
    let mut session = 0;
    for (trial_index, trial) in trials.iter().enumerate() {
        session += u32::from(trial.starts_session);
        let forced = u8::from(trial.is_forced);
        let choice = u8::from(trial.chose_option_1);
        let reward = match trial.reward {
            Some(reward) => reward.to_string(),
            None => "NA".to_owned(),
        };
        let phase = if session > 2 { 2 } else { 1 };
        let labels = format!("{group},{phase},2027-03-{session:02}");
        writeln!(
            rows,
            "{subject},{session},{trial_index},{forced},{choice},{reward},{labels}"
        )
        .unwrap();
    }
    rows
}

#[test]
fn fits_do_not_depend_on_the_thread_count() {
    let mut table = TRIAL_HEADER.to_owned();
    for seed in 0..5 {
        table += &format_trial_rows(&format!("R{seed}"), "", &simulate_trials(2, seed));
    }

    assert_eq!(
        fit_table("rl --threads 1", &table),
        fit_table("rl --threads 4", &table)
    );
}

#[test]
fn filtered_out_sessions_update_values_but_are_not_scored() {
    let mut trials = simulate_trials(4, 2);
    let table = [
        TRIAL_HEADER,
        &format_trial_rows("A", "x", &trials),
        &format_trial_rows("B", "y", &simulate_trials(4, 3)),
    ]
    .concat();
    let phase_2_start = 2 * TRIALS_PER_SESSION;
    for trial in &mut trials[..phase_2_start] {
        trial.is_scored = false;
    }
    let expected_log_lik = rl::fit_q_learning_models(&trials).unwrap().fits[5].log_lik;
    // Dropping phase 1 gives another likelihood, so the two behaviours are distinguishable.
    let phase_2_only = rl::fit_q_learning_models(&trials[phase_2_start..]).unwrap();
    assert_ne!(expected_log_lik, phase_2_only.fits[5].log_lik);

    for filter in [
        "--subject A --phase 2",
        "--group x --from 2027-03-03 --to 2027-03-04",
    ] {
        let fits = &fit_table(&format!("rl {filter}"), &table)["fits"];
        assert_eq!(fits.as_array().unwrap().len(), 6);
        assert_eq!(fits[5]["choices"], 200);
        assert_near(&fits[5]["log_lik"], expected_log_lik, 0.0);
    }

    let error = run_operant_with_table("fit rl table.csv --subject C", &table).unwrap_err();
    assert_contains(&error, "no subject `C`; the data have A, B");

    let error =
        run_operant_with_table("fit rl table.csv --subject A --group y", &table).unwrap_err();
    assert_contains(&error, "no session meets");

    let ambiguous_dates = table.replace("2027-03-01", "1/3/2027");
    let error =
        run_operant_with_table("fit rl table.csv --from 2027-03-03", &ambiguous_dates).unwrap_err();
    assert_contains(&error, "YYYY-MM-DD");
}

#[test]
fn unfittable_subjects_get_a_reason_and_the_others_are_fitted() {
    let trials = simulate_trials(1, 4);
    let mut one_sided_trials = trials.clone();
    for trial in &mut one_sided_trials {
        trial.chose_option_1 = true;
    }
    let mut unrewarded_trials = trials.clone();
    for trial in &mut unrewarded_trials {
        trial.reward = None;
    }
    let trial_table = [
        TRIAL_HEADER,
        &format_trial_rows("stubborn", "", &one_sided_trials),
        &format_trial_rows("brief", "", &trials[..20]),
        &format_trial_rows("unpaid", "", &unrewarded_trials),
        "asleep,1,1,0,,\n",
        &format_trial_rows("=new", "", &trials),
    ]
    .concat();

    let result = fit_table("rl", &trial_table);
    let expected_reasons = [
        "one side only",
        "too little data",
        "nothing to learn",
        "has 0",
    ];
    for (index, expected_reason) in expected_reasons.into_iter().enumerate() {
        assert_contains(
            &result["not_fitted"][index]["reason"].to_string(),
            expected_reason,
        );
    }
    assert_eq!(result["fits"].as_array().unwrap().len(), 6);
    assert_eq!(result["cohort"]["subjects"], 1);

    // The CSV has a header, six models of the fitted subject, and four unfitted subjects.
    let csv = run_operant_with_table("fit rl table.csv --csv", &trial_table).unwrap();
    assert_eq!(csv.lines().count(), 1 + 6 + 4);
    assert_contains(&csv, "\n'=new,,simple,100,");

    let day_table = [
        DAY_HEADER,
        &format_reversal_rows("still", "", |_| "0,0".into()),
        &format_reversal_rows("stubborn", "", |_| "50,0".into()),
        "once,1,360,40,90,10\nunpaid,1,0,0,90,10\n",
    ]
    .concat();
    for family in ["averaging", "matching"] {
        let result = fit_table(family, &day_table);
        assert_eq!(result["fits"], Value::Array(Vec::new()));
        assert_eq!(result["not_fitted"].as_array().unwrap().len(), 4);
    }
}
