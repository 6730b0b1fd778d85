//! Tests of the Q-learning fits against simulated animals with known parameters.

use super::recovery::simulate_recovery;
use super::{ChoiceTask, QLearningModel, QLearningParameters, RewardDistribution, TaskSession};
use crate::{ChoiceTrial, EstimateFlag, rl};
use operant_random::SeededRng;
use proptest::prelude::*;

const TRUE_RAT_PARAMETERS: QLearningParameters = QLearningParameters {
    alpha_0: 0.1,
    alpha_1: 0.3,
    beta: 0.5,
    gamma_0: 1.0,
    gamma_1: -0.5,
};

fn build_task(sessions: usize) -> ChoiceTask {
    ChoiceTask {
        sessions: (0..sessions).map(build_session).collect(),
    }
}

fn build_session(number: usize) -> TaskSession {
    let loss = [0.1, 0.9, 0.5][number / 3 % 3];
    let risky = [
        (0.0, loss),
        (1.0, (1.0 - loss) / 2.0),
        (11.0, (1.0 - loss) / 2.0),
    ];
    let forced = [(false, 2.0), (false, 4.0), (true, 1.0), (true, 11.0)];
    TaskSession {
        forced_trials: forced
            .map(|(option, reward)| (option, RewardDistribution::from_constant(reward)))
            .into(),
        free_trial_count: 100,
        reward_distributions: [&[(2.0, 1.0), (4.0, 1.0)][..], &risky]
            .map(|rewards| RewardDistribution::new(rewards).unwrap()),
    }
}

fn simulate_rat(sessions: usize, seed: u64) -> Vec<ChoiceTrial> {
    build_task(sessions)
        .simulate_trials(
            TRUE_RAT_PARAMETERS,
            &mut SeededRng::new(seed, "test", "rat"),
        )
        .unwrap()
}

/// Returns the log likelihood from the definition of the model, one trial at a time.
fn compute_log_likelihood(trials: &[ChoiceTrial], params: QLearningParameters) -> f64 {
    let mut q = [0.0; 2];
    let mut stay = 0.0;
    let mut total = 0.0;
    for trial in trials {
        let z: f64 = params.beta * (q[1] - q[0]) + if trial.starts_session { 0.0 } else { stay };
        if trial.is_scored && !trial.is_forced {
            let against = if trial.chose_option_1 { -z } else { z };
            total -= against.max(0.0) + (-against.abs()).exp().ln_1p();
        }
        let option = usize::from(trial.chose_option_1);
        if let Some(reward) = trial.reward {
            q[option] += [params.alpha_0, params.alpha_1][option] * (reward - q[option]);
        }
        stay = [-params.gamma_0, params.gamma_1][option];
    }
    total
}

#[test]
fn known_q_learning_parameters_are_found() {
    let fits = rl::fit_q_learning_models(&simulate_rat(70, 1)).unwrap();
    assert_eq!(fits.best, QLearningModel::AsymmetricDualBiased);
    let truths = [
        TRUE_RAT_PARAMETERS.alpha_0,
        TRUE_RAT_PARAMETERS.alpha_1,
        TRUE_RAT_PARAMETERS.beta,
        TRUE_RAT_PARAMETERS.gamma_0,
        TRUE_RAT_PARAMETERS.gamma_1,
    ];
    for (estimate, truth) in fits.fits[5].estimates.iter().zip(truths) {
        let width = estimate.high - estimate.low;
        assert!(
            (estimate.value - truth).abs() < width && width < 0.6,
            "{estimate:?} is not {truth}"
        );
        assert_eq!(estimate.flag, None);
    }
}

#[test]
fn an_animal_that_ignores_reward_has_no_learning_rate() {
    let mut trials = simulate_rat(4, 1);
    for (number, trial) in trials.iter_mut().enumerate() {
        trial.chose_option_1 = number % 2 == 0;
        trial.reward = Some(1.0);
    }
    let estimates = &rl::fit_q_learning_models(&trials).unwrap().fits
        [QLearningModel::SimpleBiased as usize]
        .estimates;
    assert_eq!(estimates[0].flag, Some(EstimateFlag::NotIdentified));
    assert_eq!(
        (estimates[2].value, estimates[2].flag),
        (-10.0, Some(EstimateFlag::OnBound))
    );
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 24,
        rng_seed: proptest::test_runner::RngSeed::Fixed(1),
        ..ProptestConfig::default()
    })]

    #[test]
    fn q_learning_fits_beat_the_truth_and_nested_models(
        [alpha_0, alpha_1] in [0.0..1.0, 0.0..1.0],
        beta in 0.0..3.0,
        [gamma_0, gamma_1] in [-4.0..4.0, -4.0..4.0],
        sessions in 1..8usize,
        seed: u64,
    ) {
        let truth = QLearningParameters { alpha_0, alpha_1, beta, gamma_0, gamma_1 };
        let mut trials = build_task(sessions).simulate_trials(truth, &mut SeededRng::new(seed, "", "")).unwrap();
        for trial in trials.iter_mut().step_by(17) {
            trial.reward = None;
        }
        for trial in trials.iter_mut().take(20) {
            trial.is_scored = false;
        }
        let fits = rl::fit_q_learning_models(&trials);
        prop_assume!(fits.is_ok());
        let fits = fits.unwrap().fits;
        prop_assert!(fits[5].log_lik >= compute_log_likelihood(&trials, truth));
        for fit in &fits {
            prop_assert!((fit.log_lik - compute_log_likelihood(&trials, fit.params)).abs() < 1e-6);
            for nested in fits.iter().filter(|other| fit.model.equals_or_generalises(other.model)) {
                prop_assert!(fit.log_lik >= nested.log_lik - 1e-9);
            }
        }
    }
}

#[test]
fn recovery_is_independent_of_the_thread_count() {
    let [serial, parallel] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()
            .unwrap();
        pool.install(|| simulate_recovery(&[build_task(1), build_task(2)], 2, 7, &|| ()).unwrap())
    });
    assert_eq!(serial, parallel);
}

#[test]
fn recovery_finds_the_parameters_and_the_model() {
    let calls = std::sync::atomic::AtomicUsize::new(0);
    let recovery = simulate_recovery(&[build_task(18)], 12, 1, &|| {
        calls.fetch_add(1, std::sync::atomic::Ordering::Relaxed);
    })
    .unwrap();
    assert_eq!(calls.into_inner(), 72);
    let correct_counts = recovery
        .confusion
        .iter()
        .enumerate()
        .map(|(i, row)| row.selection_counts[i]);
    assert!(correct_counts.sum::<usize>() > 36, "{recovery:?}");
    assert_eq!(recovery.parameters.len(), 2 + 3 + 4 + 3 + 4 + 5);
    for row in &recovery.parameters {
        assert!(row.coverage > 0.6, "{recovery:?}");
        assert!(!row.parameter.starts_with("alpha") || row.median_absolute_error < 0.05);
    }
}
