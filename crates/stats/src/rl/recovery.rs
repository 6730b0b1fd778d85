//! Parameter and model recovery: simulate animals with known parameters, refit, and compare
//! (Wilson and Collins, 2019).

use super::{ChoiceTask, QLearningModel, SimulationError, fit_q_learning_models, model::MAX_BETA};
use crate::optimise::Vector;
use crate::{Estimate, EstimateFlag};
use itertools::{Itertools, iproduct};
use operant_random::SeededRng;
use rayon::prelude::*;
use serde::Serialize;
use statrs::statistics::{Data, Median, Statistics};
use strum::VariantArray;

/// The most animals of one study.
pub(crate) const MAX_ANIMALS: usize = 1_000_000;
/// The most animals that one thread takes at a time, which keeps the load balanced.
const MAX_ANIMALS_PER_BATCH: usize = 8;
/// True values of α0, α1, β, γ0 and γ1 are drawn uniformly from these ranges.
const TRUE_VALUE_RANGES: [[f64; 2]; 5] = [
    [0.0, 1.0],
    [0.0, 1.0],
    [0.0, MAX_BETA],
    [-4.0, 4.0],
    [-4.0, 4.0],
];

/// The accuracy with which fits recover the models and parameters of simulated animals.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RecoveryResults {
    /// The seed of the simulation.
    pub seed: u64,
    /// One row of the confusion matrix for each true model.
    pub confusion: Vec<ConfusionRow>,
    /// The accuracy of each parameter of each model.
    pub parameters: Vec<ParameterRecovery>,
    #[serde(skip)]
    animal_count: usize,
}

impl RecoveryResults {
    /// Returns the number of simulated animals.
    pub fn count_animals(&self) -> usize {
        self.animal_count
    }
}

/// The fits to one simulated animal.
struct SimulatedAnimalFit {
    /// The model with the lowest AIC.
    selected_model: QLearningModel,
    /// The true value and the estimate of each of the true model's parameters.
    true_values_and_estimates: Vec<(f64, Estimate)>,
}

/// The counts of the models selected for the animals of one true model.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ConfusionRow {
    /// The model that the animals followed.
    #[serde(rename = "model")]
    pub true_model: QLearningModel,
    /// The number of animals that each model fitted best by AIC, in the order of [`QLearningModel`].
    #[serde(rename = "chosen")]
    pub selection_counts: Vec<usize>,
    /// The number of animals without a fit, as when every choice was on one side.
    #[serde(rename = "not_fitted")]
    pub not_fitted_count: usize,
}

/// The accuracy of one parameter's estimates over all fitted animals, including poor fits.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ParameterRecovery {
    /// The model that the animals followed.
    pub model: QLearningModel,
    /// The parameter's name.
    pub parameter: &'static str,
    /// The number of fitted animals.
    #[serde(rename = "animals")]
    pub animal_count: usize,
    /// Pearson's r between the true value and the estimate.
    pub correlation: Option<f64>,
    /// The median of estimate − true value.
    pub bias: f64,
    /// The median absolute difference between the estimate and the true value.
    pub median_absolute_error: f64,
    /// The share of 95% intervals that hold the true value.
    pub coverage: f64,
    /// The share of estimates flagged as not identified.
    #[serde(rename = "not_identified")]
    pub not_identified_fraction: f64,
    /// Each animal's true value and estimate.
    #[serde(skip)]
    pub true_and_estimated_values: Vec<(f64, f64)>,
}

/// Returns the number of animals that [`simulate_recovery`] simulates, and so of its calls to
/// `report_progress`.
pub fn count_simulated_animals(tasks: &[ChoiceTask], replicate_count: usize) -> usize {
    (QLearningModel::VARIANTS.len() * tasks.len()).saturating_mul(replicate_count)
}

/// Simulates `replicate_count` animals for every model and task, and fits all six models to each.
///
/// It runs on the current `rayon` pool. Every animal has its own random stream, so the result
/// depends only on the arguments. Fails if there are no animals, or too many animals or trials.
pub fn simulate_recovery(
    tasks: &[ChoiceTask],
    replicate_count: usize,
    seed: u64,
    report_progress: &(dyn Fn() + Sync),
) -> Result<RecoveryResults, SimulationError> {
    let animal_count = count_simulated_animals(tasks, replicate_count);
    if !(1..=MAX_ANIMALS).contains(&animal_count) {
        return Err(SimulationError::AnimalCountOutOfRange(animal_count));
    }
    let jobs =
        iproduct!(QLearningModel::VARIANTS, 0..tasks.len(), 0..replicate_count).collect_vec();
    let animals = jobs
        .into_par_iter()
        .with_max_len(MAX_ANIMALS_PER_BATCH)
        .map(|(&model, task_index, replicate)| {
            let stream_name = format!("{model}/{task_index}/{replicate}");
            let mut rng = SeededRng::new(seed, "recovery", &stream_name);
            let animal = simulate_and_fit(model, &tasks[task_index], &mut rng)?;
            report_progress();
            Ok(animal)
        });
    let animals: Vec<_> = animals.collect::<Result<_, SimulationError>>()?;

    let mut confusion = Vec::new();
    let mut parameters = Vec::new();
    let animals_by_model = animals.chunks(tasks.len() * replicate_count);
    for (&true_model, simulated) in QLearningModel::VARIANTS.iter().zip(animals_by_model) {
        let fitted = simulated.iter().flatten().collect_vec();
        let mut selection_counts = vec![0; QLearningModel::VARIANTS.len()];
        for animal in &fitted {
            selection_counts[animal.selected_model as usize] += 1;
        }
        confusion.push(ConfusionRow {
            true_model,
            selection_counts,
            not_fitted_count: simulated.len() - fitted.len(),
        });
        if fitted.is_empty() {
            continue;
        }
        for index in 0..true_model.count_parameters() {
            let pairs = fitted
                .iter()
                .map(|animal| animal.true_values_and_estimates[index])
                .collect_vec();
            parameters.push(summarise_parameter(true_model, &pairs));
        }
    }
    Ok(RecoveryResults {
        seed,
        confusion,
        parameters,
        animal_count,
    })
}

/// Simulates an animal of `model` with random parameters, and fits it. Returns `None` if its trials
/// cannot be fitted, and fails if `task` has too many.
fn simulate_and_fit(
    model: QLearningModel,
    task: &ChoiceTask,
    rng: &mut SeededRng,
) -> Result<Option<SimulatedAnimalFit>, SimulationError> {
    let mut position = Vector::<5>::zeros();
    let mut true_values = Vec::new();
    for (index, [low, high]) in TRUE_VALUE_RANGES.into_iter().enumerate() {
        if model.has_parameter(index) {
            position[index] = low + (high - low) * rng.sample_nonzero_uniform();
            true_values.push(position[index]);
        }
    }
    let trials = task.simulate_trials((model.build_expansion_matrix() * position).into(), rng)?;
    let Ok(mut result) = fit_q_learning_models(&trials) else {
        return Ok(None);
    };
    let estimates = result.fits.swap_remove(model as usize).estimates;
    Ok(Some(SimulatedAnimalFit {
        selected_model: result.best,
        true_values_and_estimates: true_values.into_iter().zip(estimates).collect(),
    }))
}

/// Returns the accuracy of one parameter from `pairs` of true value and estimate, which must not be empty.
fn summarise_parameter(model: QLearningModel, pairs: &[(f64, Estimate)]) -> ParameterRecovery {
    let mut true_values = Vec::new();
    let mut estimated_values = Vec::new();
    let mut errors = Vec::new();
    let mut covered_count = 0;
    let mut not_identified_count = 0;
    for &(true_value, estimate) in pairs {
        true_values.push(true_value);
        estimated_values.push(estimate.value);
        errors.push(estimate.value - true_value);
        covered_count += usize::from((estimate.low..=estimate.high).contains(&true_value));
        not_identified_count += usize::from(estimate.flag == Some(EstimateFlag::NotIdentified));
    }
    let absolute_errors = errors.iter().copied().map(f64::abs).collect_vec();
    let sd_product = (&true_values).std_dev() * (&estimated_values).std_dev();
    let correlation = if sd_product > 0.0 {
        Some((&true_values).covariance(&estimated_values) / sd_product)
    } else {
        None
    };
    let (_, first_estimate) = pairs[0];
    ParameterRecovery {
        model,
        parameter: first_estimate.name,
        animal_count: pairs.len(),
        correlation,
        bias: Data::new(errors).median(),
        median_absolute_error: Data::new(absolute_errors).median(),
        coverage: covered_count as f64 / pairs.len() as f64,
        not_identified_fraction: not_identified_count as f64 / pairs.len() as f64,
        true_and_estimated_values: true_values.into_iter().zip(estimated_values).collect(),
    }
}
