//! Tests that a simulated subject's parameters can be recovered through real protocols and logs.

use crate::lab::TestLab;
use operant_lab::study::Study;
use operant_sim::build_choice_tasks;
use operant_stats::rl::RewardDistribution;
use std::fs;

const COUNTERBALANCED_STUDY: &str = r"name = 'Risk'
subjects = ['A', 'B']
set = { fixed_interval = '0.1 s', intertrial_interval = '0.1 s', free_trials = 20 }
[counterbalance]
order = [{ condition = 'P0' }, { condition = 'P1' }]
[phases.training]
protocol = 'magazine_training_rt'
[phases.task]
protocol = 'risky_choice'
sessions = 3
set = { p_loss = 1 }
";

/// A choice task whose reward changes after trial 20.
const NONSTATIONARY_PROTOCOL: &str = r"ends.trials = 40
analysis = { options = ['left_lever', 'right_lever'], fit = 'q_learning' }
[columns]
reward = { pulses = 'feeder' }
forced = false
choice = 'response == right_lever'
[states.offer]
trial = 'begin'
hold = ['left_lever', 'right_lever']
when = { response = ['left_lever', 'right_lever'], goto = 'pay' }
[states.pay]
deliver.feeder = '1 if trial > 20 else 0'
trial = 'record'
when = { after = '1 s', goto = 'offer' }";

const THREE_PHASE_STUDY: &str = r"name = 'Risk'
subjects = 'A'
set = { fixed_interval = '1 s', ldw = true }
[phases.p1]
protocol = 'risky_choice'
sessions = 8
set.p_loss = 0.1
[phases.p9]
protocol = 'risky_choice'
sessions = 8
set.p_loss = 0.9
[phases.p5]
protocol = 'risky_choice'
sessions = 8
set.p_loss = 0.5
";

#[test]
fn choice_tasks_are_inferred_from_a_studys_protocols() {
    let lab = TestLab::new(0, "");
    lab.write_file("study.toml", COUNTERBALANCED_STUDY);
    let study = Study::read(&lab.resolve_path("study.toml")).unwrap();

    let tasks = build_choice_tasks(&study).unwrap();

    // Each of the three sessions has 8 forced trials and 20 free trials.
    let trial_counts: Vec<_> = tasks.iter().map(|task| task.count_trials()).collect();
    assert_eq!(trial_counts, [3 * 28; 2]);
    // A loss pays 0 in P0 and 1 in P1 on free trials, and the other amount on forced trials.
    for (free_loss, forced_loss) in [(0.0, 1.0), (1.0, 0.0)] {
        let risky_distribution = RewardDistribution::from_constant(free_loss);
        let session = tasks
            .iter()
            .map(|task| &task.sessions[0])
            .find(|session| session.reward_distributions[1] == risky_distribution)
            .unwrap();
        let mut expected_forced_trials = Vec::new();
        for (is_risky, rewards) in [
            (false, [2.0, 2.0, 4.0, 4.0]),
            (true, [forced_loss, forced_loss, 11.0, 11.0]),
        ] {
            for reward in rewards {
                expected_forced_trials.push((is_risky, RewardDistribution::from_constant(reward)));
            }
        }
        assert_eq!(session.forced_trials, expected_forced_trials);
    }

    let result = lab.run_json("parameter-recovery study.toml --animals 2 --out plots");
    assert_eq!(result["confusion"].as_array().unwrap().len(), 6);
    assert_eq!(fs::read_dir(lab.resolve_path("plots")).unwrap().count(), 7);
}

#[test]
fn a_task_that_the_models_cannot_represent_is_rejected() {
    let lab = TestLab::new(0, "");
    lab.assert_fails_with(
        "parameter-recovery spontaneous_recovery_1",
        "fits q_learning",
    );

    lab.write_file("blocks.toml", NONSTATIONARY_PROTOCOL);
    lab.write_file(
        "study.toml",
        "name = 'Blocks'\nsubjects = 'A'\nphases.task.protocol = 'blocks.toml'",
    );
    lab.assert_fails_with(
        "parameter-recovery study.toml",
        "its odds change within a session",
    );
}

#[test]
fn a_virtual_animals_parameters_are_recovered_from_its_logs() {
    let true_parameters = [
        ("alpha_0", 0.4),
        ("alpha_1", 0.1),
        ("beta", 0.8),
        ("gamma_0", 1.2),
        ("gamma_1", -0.5),
    ];
    let mut simulate_command = "simulate study.toml --data data --no-fits".to_owned();
    for (name, value) in true_parameters {
        simulate_command += &format!(" --animal {name}={value}");
    }
    let lab = TestLab::new(0, "");
    lab.write_file("study.toml", THREE_PHASE_STUDY);
    lab.run_ok(&simulate_command);

    let result = lab.run_json("fit rl data");

    let fits = result["fits"].as_array().unwrap();
    let best_fit = fits.iter().find(|fit| fit["best"] == true).unwrap();
    assert_eq!(best_fit["model"], "asymmetric_dual_biased");
    let estimates = best_fit["estimates"].as_array().unwrap();
    for (name, expected) in true_parameters {
        let estimate = estimates
            .iter()
            .find(|estimate| estimate["name"] == name)
            .unwrap();
        let error = estimate["value"].as_f64().unwrap() - expected;
        let interval_width = estimate["high"].as_f64().unwrap() - estimate["low"].as_f64().unwrap();
        // Three quarters of a 95% interval is about three standard errors.
        assert!(error.abs() < 0.75 * interval_width, "{name}: {estimate}");
        // A very wide interval would pass that check trivially.
        let max_width = if name.starts_with("gamma") {
            1.0
        } else {
            expected
        };
        assert!(interval_width < max_width, "{name}: {estimate}");
    }
}
