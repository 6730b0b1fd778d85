//! The mixed models of choice and of latency, which cross an outcome with the study's design.
//!
//! Choice is binomial with the logit link, and latency is gamma with the log link. Each model is
//! compared by AIC with simpler ones, which have the same random effects.

mod margins;
mod pool;

use crate::NotFitted;
use crate::mixed::design::{Column, Term};
use crate::mixed::rank::ColumnBasis;
use crate::mixed::summary::{CandidateModel, compare_models, compute_degrees_of_freedom};
use crate::mixed::{Family, MixedFit, MixedModel, PredictorVariable, Solution};
use PredictorVariable::{Condition, Group, Outcome, PreviousOutcome, Probability};
use indexmap::IndexMap;
use itertools::Itertools;
use margins::MarginEstimator;
use pool::{PooledData, ResponseRetention};
use rayon::prelude::*;
use serde::Serialize;

pub use margins::{Contrast, MarginalMean, TermTest};
pub use pool::{PooledTrials, TrialObservation};

const MAX_PARAMETERS: usize = 300;

/// The effects that differ by subject, besides the intercept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RandomSlopes {
    /// Only the outcome's effects differ by subject, as in the published model.
    OutcomeOnly,
    /// The effects of condition and probability differ by subject too.
    All,
}

/// The terms of one of the two models, and what is reported from it.
#[derive(Debug)]
struct ModelSpecification {
    /// The highest fixed terms, which imply their lower terms.
    highest_terms: &'static [&'static [PredictorVariable]],
    /// The variable whose effects always differ by subject.
    outcome: PredictorVariable,
    /// The variables that [`RandomSlopes::All`] adds to the random effects.
    optional_random_slopes: &'static [PredictorVariable],
    /// The sets of variables that are crossed for marginal means.
    marginal_mean_variable_sets: &'static [&'static [PredictorVariable]],
}

const CHOICE_SPECIFICATION: ModelSpecification = ModelSpecification {
    highest_terms: &[
        &[Group, Condition, Probability],
        &[Group, Condition, PreviousOutcome],
        &[Condition, Probability, PreviousOutcome],
    ],
    outcome: PreviousOutcome,
    optional_random_slopes: &[Condition, Probability],
    marginal_mean_variable_sets: &[
        &[Group],
        &[Group, Condition, Probability],
        &[Group, Condition, PreviousOutcome],
    ],
};

const LATENCY_SPECIFICATION: ModelSpecification = ModelSpecification {
    highest_terms: &[&[Group, Outcome]],
    outcome: Outcome,
    optional_random_slopes: &[],
    marginal_mean_variable_sets: &[&[Group], &[Group, Outcome]],
};

/// A fitted mixed model of choice or latency.
#[derive(Debug, Serialize)]
pub struct FactorialFit {
    /// The right-hand side of the model's formula, in lme4's syntax.
    pub formula: String,
    /// The estimates and fit statistics.
    #[serde(flatten)]
    pub fit: MixedFit,
    /// The terms and trials that are not in the model, each with its reason.
    #[serde(rename = "left_out")]
    pub omissions: Vec<String>,
    /// The names of each variable's levels.
    pub levels: IndexMap<PredictorVariable, Vec<String>>,
    /// The tests of whole terms.
    #[serde(rename = "terms")]
    pub term_tests: Vec<TermTest>,
    /// The marginal means.
    pub means: Vec<MarginalMean>,
    /// The pairwise contrasts between groups and between outcomes.
    pub contrasts: Vec<Contrast>,
    /// The comparison of this model with its alternatives.
    pub candidates: Vec<CandidateModel>,
    /// Whether AIC prefers the model with more random slopes, so that this one's tests are anticonservative.
    pub needs_slopes: bool,
    /// Whether the random slopes are omitted, as in the published model.
    #[serde(rename = "as_published")]
    pub is_as_published: bool,
    #[serde(skip)]
    data: PooledData,
    #[serde(skip)]
    specification: &'static ModelSpecification,
}

impl FactorialFit {
    /// Returns whether the response is a latency rather than a choice.
    pub fn is_latency(&self) -> bool {
        self.specification.outcome == PredictorVariable::Outcome
    }

    /// Returns the pooled trials that the model was fitted to, ordered by subject.
    pub fn get_pooled_trials(&self) -> &[PooledTrials] {
        &self.data.rows
    }
}

/// Fits a binomial model to choices, in `selected_variables`, or in all if that is empty.
///
/// Fails if there are too few subjects, too many levels or parameters, or no computable maximum.
pub fn fit_choice(
    observations: Vec<TrialObservation>,
    selected_variables: &[PredictorVariable],
    slopes: RandomSlopes,
) -> Result<FactorialFit, NotFitted> {
    let mut variables = vec![Group, Condition, Probability, PreviousOutcome];
    if !selected_variables.is_empty() {
        variables.retain(|variable| selected_variables.contains(variable));
    }
    let data = PooledData::new(observations, &variables, ResponseRetention::SumOnly)?;
    fit_model_and_alternatives(&CHOICE_SPECIFICATION, Family::Binomial, data, slopes)
}

/// Fits a gamma model to positive latencies, and fails as [`fit_choice`] does.
///
/// `untimed_count` is the number of trials without a positive latency, which is reported as omitted.
pub fn fit_latency(
    observations: Vec<TrialObservation>,
    untimed_count: usize,
) -> Result<FactorialFit, NotFitted> {
    let mut data = PooledData::new(
        observations,
        &[Group, Outcome],
        ResponseRetention::Individual,
    )?;
    data.record_omitted_trials(untimed_count, "with no latency above zero");
    let latencies = data.rows.iter().flat_map(|row| &row.responses);
    let family = Family::Gamma {
        log_response_sum: latencies.map(|latency| latency.ln()).sum(),
    };
    fit_model_and_alternatives(
        &LATENCY_SPECIFICATION,
        family,
        data,
        RandomSlopes::OutcomeOnly,
    )
}

/// The fit of one choice of fixed and random terms.
struct FittedModel {
    model: MixedModel,
    solution: Solution,
    /// All the fixed columns. Only those that `basis` keeps have coefficients.
    columns: Vec<Column>,
    basis: ColumnBasis,
}

impl FittedModel {
    /// Fits these terms to `data`. Fails if there are too many parameters, or no computable maximum.
    fn new(
        data: &PooledData,
        family: Family,
        fixed_terms: &[Term],
        random_terms: &[Term],
        warm_start: Option<&Solution>,
    ) -> Result<Self, NotFitted> {
        let columns = data.design.build_columns(fixed_terms);
        let random_columns = data.design.build_columns(random_terms);
        if columns.len() + random_columns.len() * random_columns.len() / 2 > MAX_PARAMETERS {
            return Err(NotFitted::new(format!(
                "the model is over the limit of {MAX_PARAMETERS} parameters; narrow it to fewer groups or conditions"
            )));
        }
        let mut clusters = data.build_clusters(&columns, &random_columns);
        let basis = ColumnBasis::from_clusters(&clusters);
        for cluster in &mut clusters {
            cluster.fixed_design = cluster
                .fixed_design
                .select_columns(&basis.independent_column_indices);
        }
        let model = MixedModel {
            family,
            clusters,
            has_correlated_effects: true,
        };
        let solution = model.fit(warm_start)?;
        Ok(Self {
            model,
            solution,
            columns,
            basis,
        })
    }

    /// Returns the estimates, and adds a message to `omissions` for each column that has none.
    fn summarise_and_record_omissions(
        &self,
        random_columns: Vec<Column>,
        df: usize,
        omissions: &mut Vec<String>,
    ) -> MixedFit {
        let mut fixed_names = Vec::new();
        for (index, column) in self.columns.iter().enumerate() {
            if self.basis.independent_column_indices.contains(&index) {
                fixed_names.push(column.name.clone());
            } else {
                omissions.push(format!(
                    "{}: the data cannot tell it from the others",
                    column.name.label
                ));
            }
        }
        let random_labels = random_columns
            .into_iter()
            .map(|column| column.name.label)
            .collect();
        MixedFit::new(&self.model, &self.solution, df, fixed_names, random_labels)
    }
}

/// Fits the model of `specification` and its alternatives to `data`.
fn fit_model_and_alternatives(
    specification: &'static ModelSpecification,
    family: Family,
    data: PooledData,
    slopes: RandomSlopes,
) -> Result<FactorialFit, NotFitted> {
    let design = &data.design;
    let group_count = design
        .variables
        .get(&Group)
        .map_or(1, |levels| levels.names.len());
    let subject_count = data.rows.iter().map(|row| &row.subject).dedup().count();
    let df = compute_degrees_of_freedom(subject_count, group_count)?;

    let outcome = specification.outcome;
    let fixed_terms = design.expand_terms(specification.highest_terms);
    let all_random_terms = design.expand_terms(&[&[outcome], specification.optional_random_slopes]);
    let random_terms = match slopes {
        RandomSlopes::OutcomeOnly => design.expand_terms(&[&[outcome]]),
        RandomSlopes::All => all_random_terms.clone(),
    };
    let (full, with_all_slopes) = rayon::join(
        || FittedModel::new(&data, family, &fixed_terms, &random_terms, None),
        || {
            if random_terms == all_random_terms {
                return None;
            }
            FittedModel::new(&data, family, &fixed_terms, &all_random_terms, None).ok()
        },
    );
    let full = full?;
    let simpler_solutions: Vec<_> = list_simpler_models(&fixed_terms, outcome)
        .into_par_iter()
        .filter_map(|(name, terms)| {
            let fitted =
                FittedModel::new(&data, family, &terms, &random_terms, Some(&full.solution))
                    .ok()?;
            Some((name, fitted.solution))
        })
        .collect();

    let mut candidates = vec![("as above".to_string(), &full.solution)];
    for (name, solution) in &simpler_solutions {
        candidates.push((name.clone(), solution));
    }
    let mut needs_slopes = false;
    if let Some(FittedModel { solution, .. }) = &with_all_slopes {
        candidates.push(("as above, with slopes".into(), solution));
        needs_slopes = solution.compute_aic() < full.solution.compute_aic();
    }

    let mut omissions = data.omissions.clone();
    let fit = full.summarise_and_record_omissions(
        design.build_columns(&random_terms),
        df,
        &mut omissions,
    );
    let estimator = MarginEstimator {
        design,
        fitted: &full,
        df,
    };
    let mut contrasts = estimator.compare_levels(Group, specification.marginal_mean_variable_sets);
    contrasts.extend(estimator.compare_levels(outcome, &[&[Group]]));
    Ok(FactorialFit {
        formula: format!(
            "{} + ({} | subject)",
            format_terms(&fixed_terms),
            format_terms(&random_terms)
        ),
        fit,
        omissions,
        levels: design
            .variables
            .iter()
            .map(|(&variable, levels)| (variable, levels.names.clone()))
            .collect(),
        term_tests: estimator.test_terms(),
        means: estimator.estimate_means(specification.marginal_mean_variable_sets),
        contrasts,
        candidates: compare_models(&candidates),
        needs_slopes,
        is_as_published: slopes == RandomSlopes::OutcomeOnly
            && !specification.optional_random_slopes.is_empty(),
        data,
        specification,
    })
}

/// Formats `terms` as a sum in R's formula syntax.
fn format_terms(terms: &[Term]) -> String {
    terms
        .iter()
        .map(|term| {
            if term.is_empty() {
                "1".into()
            } else {
                term.iter().join(":")
            }
        })
        .join(" + ")
}

/// Returns the name and the terms of each distinct restriction of `terms`, the least restricted first.
fn list_simpler_models(terms: &[Term], outcome: PredictorVariable) -> Vec<(String, Vec<Term>)> {
    // Of restrictions that coincide, the last in this list gives the name.
    let restrictions = [
        (
            format!("{outcome} only"),
            select_terms(terms, |term| {
                term.iter().all(|&variable| variable == outcome)
            }),
        ),
        (
            "no group".into(),
            select_terms(terms, |term| !term.contains(&Group)),
        ),
        (
            "no interactions".into(),
            select_terms(terms, |term| term.len() < 2),
        ),
        (
            "no three-way interactions".into(),
            select_terms(terms, |term| term.len() < 3),
        ),
    ];
    let distinct = restrictions
        .into_iter()
        .rev()
        .unique_by(|(_, kept)| kept.clone());
    distinct.filter(|(_, kept)| kept != terms).collect()
}

fn select_terms(terms: &[Term], is_kept: impl Fn(&Term) -> bool) -> Vec<Term> {
    terms.iter().filter(|term| is_kept(term)).cloned().collect()
}
