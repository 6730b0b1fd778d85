//! The weight of each of the last few outcomes in a choice.
//!
//! The model is a logistic regression of choice on lagged signed rewards (Lau and Glimcher, 2005).
//! The intercept and each lag's weight differ independently by subject.

mod curve;
mod decay;

use crate::NotFitted;
use crate::mixed::design::CoefficientName;
use crate::mixed::rank::ColumnBasis;
use crate::mixed::summary::compute_degrees_of_freedom;
use crate::mixed::{Cluster, Family, MixedFit, MixedModel};
use indexmap::IndexMap;
use itertools::Itertools;
use nalgebra::{DMatrix, DVector};
use serde::Serialize;
use std::iter::zip;

pub use curve::DecayCurve;
pub use decay::{DecayCurveFit, DecayFits, SubjectLagWeights};

/// The encoded outcome of a choice whose reward was not recorded.
const UNRECORDED_REWARD_BITS: u64 = f64::NAN.to_bits();

/// The source of the decay curves' standard errors.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StandardErrorMethod {
    /// They come from refits that omit each subject in turn.
    Jackknife,
    /// They are the model's own, as in the published analysis.
    ModelBased,
}

/// One session's free choices.
pub struct SessionChoices<'a> {
    /// The subject's name.
    pub subject: &'a String,
    /// The subject's group.
    pub group: Option<&'a String>,
    /// The choices, in chronological order.
    pub choices: Vec<FreeChoice>,
}

/// One free choice and its outcome.
pub struct FreeChoice {
    /// Whether option 1 was chosen.
    pub chose_option_1: bool,
    /// The reward, or `None` if it was not recorded.
    pub reward: Option<f64>,
    /// Whether the choice counts toward the fit.
    pub is_scored: bool,
}

/// One subject's choices after one sequence of outcomes.
pub struct ChoiceCounts<'a> {
    /// The subject's name.
    pub subject: &'a str,
    /// The number of choices of option 1.
    pub option_1_count: u64,
    /// The number of choices of option 0.
    pub option_0_count: u64,
    /// The outcome at each lag, starting at lag 1.
    pub signed_rewards_by_lag: Vec<f64>,
}

/// A logistic mixed model of choice on the outcomes of the preceding trials.
#[derive(Debug, Serialize)]
pub struct HistoryFit {
    /// The estimates and fit statistics.
    #[serde(flatten)]
    pub fit: MixedFit,
    /// Each subject's weights.
    pub weights: Vec<SubjectLagWeights>,
    /// The decay curves, or `None` if the weights cannot support them.
    pub decay: Option<DecayFits>,
    /// The terms, trials and curves that are not in the result, each with its reason.
    #[serde(rename = "left_out")]
    pub omissions: Vec<String>,
    #[serde(skip)]
    clusters: Vec<Cluster>,
}

impl FreeChoice {
    /// Returns the bits of the reward, negated for option 0, so that outcomes can be hashed.
    fn encode_signed_reward(&self) -> u64 {
        let Some(reward) = self.reward else {
            return UNRECORDED_REWARD_BITS;
        };
        let sign = if self.chose_option_1 { 1.0 } else { -1.0 };
        // Adding zero makes −0 and 0 one outcome.
        (sign * reward + 0.0).to_bits()
    }
}

#[derive(Default)]
struct ChoiceTotals {
    option_1_count: f64,
    choice_count: f64,
}

/// A subject's scored choices, pooled by the outcomes that preceded them.
#[derive(Default)]
struct PooledChoices<'t> {
    group: Option<&'t String>,
    /// The totals after each sequence of encoded outcomes, which is in chronological order.
    totals_by_history: IndexMap<&'t [u64], ChoiceTotals>,
}

impl<'t> PooledChoices<'t> {
    /// Adds the scored choices of `session`, whose encoded outcomes are `outcomes`.
    ///
    /// Returns the number that were omitted because a preceding reward was not recorded.
    fn add_session_and_count_omitted(
        &mut self,
        session: &SessionChoices<'t>,
        outcomes: &'t [u64],
        lag_count: usize,
    ) -> usize {
        self.group = session.group.or(self.group);
        let mut omitted_count = 0;
        for (history, choice) in zip(
            outcomes.windows(lag_count),
            session.choices.iter().skip(lag_count),
        ) {
            if !choice.is_scored {
                continue;
            }
            if history.contains(&UNRECORDED_REWARD_BITS) {
                omitted_count += 1;
                continue;
            }
            let totals = self.totals_by_history.entry(history).or_default();
            totals.option_1_count += f64::from(choice.chose_option_1);
            totals.choice_count += 1.0;
        }
        omitted_count
    }

    /// Returns the data with a column for the intercept, and then one for each lag from 1.
    fn build_cluster(&self, lag_count: usize) -> Cluster {
        let histories = self.totals_by_history.keys().collect_vec();
        let totals = self.totals_by_history.values();
        Cluster {
            fixed_design: DMatrix::from_fn(histories.len(), lag_count + 1, |row, column| {
                match column {
                    0 => 1.0,
                    lag => f64::from_bits(histories[row][lag_count - lag]),
                }
            }),
            random_design: None,
            mean_responses: DVector::from_iterator(
                histories.len(),
                totals
                    .clone()
                    .map(|row| row.option_1_count / row.choice_count),
            ),
            observation_counts: DVector::from_iterator(
                histories.len(),
                totals.map(|row| row.choice_count),
            ),
        }
    }
}

/// Fits the weights of the last `lag_count` outcomes, and decay curves to those weights.
///
/// An outcome is the reward, counted as negative if it came from option 0. Fails if fewer than two
/// subjects have data, if the lags are collinear, or if the likelihood has no computable maximum.
pub fn fit_lag_weights_and_decay(
    sessions: &[SessionChoices],
    lag_count: u8,
    method: StandardErrorMethod,
) -> Result<HistoryFit, NotFitted> {
    let lag_count = usize::from(lag_count);
    let mut outcomes_by_session = Vec::new();
    for session in sessions {
        outcomes_by_session.push(
            session
                .choices
                .iter()
                .map(FreeChoice::encode_signed_reward)
                .collect_vec(),
        );
    }
    let mut subjects = IndexMap::<&String, PooledChoices>::new();
    let mut omitted_count = 0;
    for (session, outcomes) in zip(sessions, &outcomes_by_session) {
        omitted_count += subjects
            .entry(session.subject)
            .or_default()
            .add_session_and_count_omitted(session, outcomes, lag_count);
    }
    subjects.retain(|_, subject| !subject.totals_by_history.is_empty());
    let df = compute_degrees_of_freedom(subjects.len(), 1)?;

    let clusters = subjects
        .values()
        .map(|subject| subject.build_cluster(lag_count))
        .collect_vec();
    if ColumnBasis::from_clusters(&clusters)
        .independent_column_indices
        .len()
        <= lag_count
    {
        return Err(NotFitted::new(
            "the outcomes vary too little to tell one lag from another",
        ));
    }
    let model = MixedModel {
        family: Family::Binomial,
        clusters,
        has_correlated_effects: false,
    };
    let solution = model.fit(None)?;
    let mut weights = Vec::new();
    for ((name, subject), effects) in zip(&subjects, &solution.subject_effects) {
        weights.push(SubjectLagWeights {
            subject: name.to_string(),
            group: subject.group.cloned(),
            weights: (&solution.coefficients + effects).as_slice()[1..].into(),
        });
    }

    let mut omissions = Vec::new();
    if omitted_count > 0 {
        omissions.push(format!("{omitted_count} trials after an unrecorded reward"));
    }
    let decay = decay::fit_decay_curves(&weights, method, &mut omissions);
    if let Err(error) = &decay {
        omissions.push(format!("the decay curves: {error}"));
    }
    let mut names = vec![CoefficientName::new_intercept()];
    for lag in 1..=lag_count {
        names.push(CoefficientName {
            r_name: format!("lag{lag}"),
            label: format!("lag {lag}"),
        });
    }
    let random_labels = names.iter().map(|name| name.label.clone()).collect();
    Ok(HistoryFit {
        fit: MixedFit::new(&model, &solution, df, names, random_labels),
        weights,
        decay: decay.ok(),
        omissions,
        clusters: model.clusters,
    })
}

impl HistoryFit {
    /// Returns the pooled trials that the model was fitted to, ordered by subject.
    pub fn list_choice_counts(&self) -> Vec<ChoiceCounts<'_>> {
        let mut rows = Vec::new();
        for (weights, cluster) in zip(&self.weights, &self.clusters) {
            for (index, predictors) in cluster.fixed_design.row_iter().enumerate() {
                let total = cluster.observation_counts[index];
                let option_1_count = (cluster.mean_responses[index] * total).round();
                rows.push(ChoiceCounts {
                    subject: &weights.subject,
                    option_1_count: option_1_count as u64,
                    option_0_count: (total - option_1_count) as u64,
                    signed_rewards_by_lag: predictors.iter().skip(1).copied().collect(),
                });
            }
        }
        rows
    }
}
