//! Pools the trials that have the same predictors: the likelihood is the same, from far fewer rows.

use crate::NotFitted;
use crate::mixed::design::{Cell, Column, Design, Levels};
use crate::mixed::{Cluster, PredictorVariable};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use nalgebra::{DMatrix, DVector};

/// The most groups, conditions or sizes of outcome.
const MAX_LEVELS: usize = 12;

/// One trial's predictors and response.
pub struct TrialObservation<'t> {
    /// The subject's name.
    pub subject: &'t String,
    /// The subject's group.
    pub group: Option<&'t String>,
    /// The session's condition.
    pub condition: Option<&'t String>,
    /// The probability of the loss.
    pub probability: Option<f64>,
    /// The previous trial's reward for a choice, or this trial's reward for a latency.
    pub outcome: Option<f64>,
    /// The choice as 0 or 1, or the latency in seconds.
    pub response: f64,
}

/// One subject's trials that have the same predictors.
#[derive(Debug, Default)]
pub struct PooledTrials {
    /// The subject's name.
    pub subject: String,
    /// Each variable with the index of its level.
    pub level_indices: Cell,
    /// The number of trials.
    pub trial_count: usize,
    /// The sum of the responses.
    pub response_sum: f64,
    /// The individual responses, which are kept only for latencies.
    pub responses: Vec<f64>,
}

/// Whether pooling keeps each trial's response as well as their sum.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ResponseRetention {
    SumOnly,
    Individual,
}

/// The subject and the predictors that pooled trials share.
#[derive(PartialEq, Eq, Hash)]
struct PoolKey<'t> {
    subject: &'t String,
    group: Option<&'t String>,
    condition: Option<&'t String>,
    probability_bits: Option<u64>,
    outcome_bits: Option<u64>,
}

impl<'t> PoolKey<'t> {
    fn new(trial: &TrialObservation<'t>) -> Self {
        // Adding zero makes −0 and 0 one level.
        Self {
            subject: trial.subject,
            group: trial.group,
            condition: trial.condition,
            probability_bits: trial.probability.map(|value| (value + 0.0).to_bits()),
            outcome_bits: trial.outcome.map(|value| (value + 0.0).to_bits()),
        }
    }

    /// Returns the name of the level of `variable`, or `None` if its value is missing.
    fn get_level_name(&self, variable: PredictorVariable) -> Option<String> {
        let bits = match variable {
            PredictorVariable::Group => return self.group.cloned(),
            PredictorVariable::Condition => return self.condition.cloned(),
            PredictorVariable::Probability => self.probability_bits?,
            PredictorVariable::PreviousOutcome | PredictorVariable::Outcome => self.outcome_bits?,
        };
        Some(f64::from_bits(bits).to_string())
    }
}

/// The pooled trials of all subjects, and the design that they form.
#[derive(Debug, Default)]
pub(super) struct PooledData {
    pub design: Design,
    /// The pooled trials, ordered by subject.
    pub rows: Vec<PooledTrials>,
    /// A message for each variable or set of trials that was omitted.
    pub omissions: Vec<String>,
}

impl PooledData {
    /// Pools `trials`, and builds a design from those of `variables` that vary. A trial that lacks
    /// one of those is omitted. Fails if a factor has over `MAX_LEVELS` levels.
    pub(super) fn new(
        trials: Vec<TrialObservation>,
        variables: &[PredictorVariable],
        retention: ResponseRetention,
    ) -> Result<Self, NotFitted> {
        let mut pools = IndexMap::<PoolKey, PooledTrials>::new();
        for trial in trials {
            let pooled = pools.entry(PoolKey::new(&trial)).or_default();
            pooled.trial_count += 1;
            pooled.response_sum += trial.response;
            if retention == ResponseRetention::Individual {
                pooled.responses.push(trial.response);
            }
        }
        let mut data = Self::default();
        for &variable in variables {
            data.add_variable_and_filter_pools(variable, &mut pools)?;
        }
        pools.sort_by(|a, _, b, _| a.subject.cmp(b.subject));
        for (key, mut pooled) in pools {
            pooled.subject = key.subject.clone();
            data.rows.push(pooled);
        }
        Ok(data)
    }

    /// Adds `variable` to the design if it varies, records its level in each of `pools`, and removes
    /// those that have none.
    fn add_variable_and_filter_pools(
        &mut self,
        variable: PredictorVariable,
        pools: &mut IndexMap<PoolKey, PooledTrials>,
    ) -> Result<(), NotFitted> {
        let names: IndexSet<String> = pools
            .keys()
            .filter_map(|key| key.get_level_name(variable))
            .collect();
        if names.len() < 2 {
            self.omissions.push(match names.first() {
                Some(name) => format!("{variable}: the data have only {name}"),
                None => format!("{variable}: the data have none"),
            });
            return Ok(());
        }
        if names.len() > MAX_LEVELS && variable != PredictorVariable::Probability {
            return Err(NotFitted::new(format!(
                "{variable} has {} values; the limit is {MAX_LEVELS}",
                names.len()
            )));
        }
        let levels = Levels::new(variable, names.iter().map(String::as_str));
        let sorted_names: IndexSet<&String> = levels.names.iter().collect();
        let mut omitted_count = 0;
        pools.retain(|key, pooled| {
            if let Some(name) = key.get_level_name(variable)
                && let Some(level) = sorted_names.get_index_of(&name)
            {
                pooled.level_indices.push((variable, level));
                return true;
            }
            omitted_count += pooled.trial_count;
            false
        });
        self.record_omitted_trials(omitted_count, &format!("with no value of {variable}"));
        self.design.variables.insert(variable, levels);
        Ok(())
    }

    /// Records that `trial_count` trials, which `description` describes, were omitted.
    pub(super) fn record_omitted_trials(&mut self, trial_count: usize, description: &str) {
        if trial_count > 0 {
            self.omissions
                .push(format!("{trial_count} trials {description}"));
        }
    }

    /// Returns each subject's data, with these columns for its design matrices.
    pub(super) fn build_clusters(
        &self,
        fixed_columns: &[Column],
        random_columns: &[Column],
    ) -> Vec<Cluster> {
        let mut clusters = Vec::new();
        for rows in self.rows.chunk_by(|a, b| a.subject == b.subject) {
            clusters.push(Cluster {
                fixed_design: self.build_design_matrix(fixed_columns, rows),
                random_design: Some(self.build_design_matrix(random_columns, rows)),
                mean_responses: DVector::from_iterator(
                    rows.len(),
                    rows.iter()
                        .map(|row| row.response_sum / row.trial_count as f64),
                ),
                observation_counts: DVector::from_iterator(
                    rows.len(),
                    rows.iter().map(|row| row.trial_count as f64),
                ),
            });
        }
        clusters
    }

    fn build_design_matrix(&self, columns: &[Column], rows: &[PooledTrials]) -> DMatrix<f64> {
        let encoded = rows
            .iter()
            .map(|row| self.design.encode_cell(columns, &row.level_indices));
        DMatrix::from_columns(&encoded.collect_vec()).transpose()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pooling_omits_constant_variables_and_incomplete_trials() {
        let subject = "R1".to_string();
        let outcomes = [Some(0.0), Some(-0.0), Some(2.0), None, None];
        let trials = outcomes.map(|outcome| TrialObservation {
            subject: &subject,
            group: None,
            condition: None,
            probability: None,
            outcome,
            response: 1.5,
        });
        let variables = [PredictorVariable::Group, PredictorVariable::Outcome];
        let data = PooledData::new(trials.into(), &variables, ResponseRetention::SumOnly).unwrap();
        assert_eq!(
            data.rows.iter().map(|row| row.response_sum).collect_vec(),
            [3.0, 1.5]
        );
        assert_eq!(
            data.omissions,
            [
                "group: the data have none",
                "2 trials with no value of outcome"
            ]
        );
    }
}
