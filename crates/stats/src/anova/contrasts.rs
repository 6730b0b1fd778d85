//! Comparisons of each pair of a factor's levels, with Holm's adjustment.
//!
//! Each factor has two families. All its simple effects are one family: if each cell were a family,
//! two groups compared on twelve days would be twelve unadjusted tests.

use super::design::{Design, Factor, count_cells, describe_cell, get_level_indices};
use super::means::average_over_other_within_factors;
use crate::NotFitted;
use crate::classical::WaldTest;
use itertools::Itertools;
use serde::Serialize;
use statrs::statistics::Statistics;

/// The most levels that are compared in pairs, and the most cells that get simple effects.
pub const MAX_COMPARED_LEVELS_OR_CELLS: usize = 12;

/// Which of a factor's two families of tests a contrast is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum FamilyKind {
    /// The pairs of levels, averaged over all other factors.
    Overall,
    /// The pairs of levels at every cell of the other kind of factor, between or within subjects.
    SimpleEffects,
}

/// The difference between two levels of a factor.
#[derive(Debug, Serialize)]
pub struct Contrast {
    /// The factor's name.
    #[serde(rename = "of")]
    pub factor: String,
    /// The two levels, of which the second is subtracted from the first.
    #[serde(rename = "between")]
    pub levels: [String; 2],
    /// The cell of a simple effect; empty for an overall contrast.
    #[serde(rename = "at")]
    pub cell: String,
    /// The difference and its t test.
    #[serde(flatten)]
    pub wald: WaldTest,
    /// The p value with Holm's adjustment over the family, if `wald` has a p value.
    pub p_holm: Option<f64>,
    /// The family, among those of `factor`.
    pub family: FamilyKind,
    /// The number of p values in the family.
    pub family_size: usize,
}

impl Contrast {
    /// Returns whether `other` is adjusted together with this contrast.
    pub fn shares_family(&self, other: &Self) -> bool {
        self.factor == other.factor && self.family == other.family
    }
}

/// The contrasts of one family, before adjustment.
struct Family<'a> {
    factor: &'a Factor,
    kind: FamilyKind,
    contrasts: Vec<Contrast>,
}

impl<'a> Family<'a> {
    fn new(factor: &'a Factor, kind: FamilyKind) -> Self {
        Self {
            factor,
            kind,
            contrasts: Vec::new(),
        }
    }

    /// Adds each pair of levels of the between-subject factor at `factor_index`, compared in the
    /// within-subject `cell` of `design`.
    fn add_between_pairs(&mut self, design: &Design, factor_index: usize, cell: usize) {
        let mut cell_weights = vec![0.0; count_cells(&design.within)];
        cell_weights[cell] = 1.0;
        for pair in (0..self.factor.levels.len()).array_combinations() {
            let group_weights = build_difference_weights(&design.between, factor_index, pair);
            if let Some(wald) = test_contrast(design, &group_weights, &cell_weights) {
                self.add_contrast(pair, describe_cell(&design.within, cell), wald);
            }
        }
    }

    /// Adds each pair of levels of the only within-subject factor of `design`, compared in the
    /// groups that `group_weights` combines and `cell` describes.
    fn add_within_pairs(&mut self, design: &Design, group_weights: &[f64], cell: &str) {
        for pair in (0..self.factor.levels.len()).array_combinations() {
            let cell_weights = build_difference_weights(&design.within, 0, pair);
            if let Some(wald) = test_contrast(design, group_weights, &cell_weights) {
                self.add_contrast(pair, cell.to_owned(), wald);
            }
        }
    }

    fn add_contrast(&mut self, pair: [usize; 2], cell: String, wald: WaldTest) {
        self.contrasts.push(Contrast {
            factor: self.factor.name.clone(),
            levels: pair.map(|level| self.factor.levels[level].clone()),
            cell,
            wald,
            p_holm: None,
            family: self.kind,
            family_size: 0,
        });
    }

    /// Returns the contrasts with Holm's adjustment applied.
    fn into_holm_adjusted_contrasts(mut self) -> Vec<Contrast> {
        let mut ranked = Vec::new();
        for (index, contrast) in self.contrasts.iter().enumerate() {
            if let Some(p) = contrast.wald.p {
                ranked.push((p, index));
            }
        }
        ranked.sort_by(|left, right| left.0.total_cmp(&right.0));

        let family_size = ranked.len();
        let mut p_holm: f64 = 0.0;
        for (rank, (p, index)) in ranked.into_iter().enumerate() {
            p_holm = p_holm.max(p * (family_size - rank) as f64).min(1.0);
            self.contrasts[index].p_holm = Some(p_holm);
        }
        for contrast in &mut self.contrasts {
            contrast.family_size = family_size;
        }
        self.contrasts
    }
}

/// Returns the contrasts of each factor in `design`, with each family contiguous.
///
/// A contrast for which too few subjects have values is omitted. Fails if a group's subjects share
/// too few cells for their means to be estimated.
pub fn compute_contrasts(design: &Design) -> Result<Vec<Contrast>, NotFitted> {
    let mut contrasts = Vec::new();
    for (index, factor) in design.between.iter().enumerate() {
        if factor.levels.len() <= MAX_COMPARED_LEVELS_OR_CELLS {
            contrasts.extend(compare_between_levels(design, index)?);
        }
    }
    for (index, factor) in design.within.iter().enumerate() {
        if factor.levels.len() <= MAX_COMPARED_LEVELS_OR_CELLS {
            contrasts.extend(compare_within_levels(design, index)?);
        }
    }
    Ok(contrasts)
}

fn compare_between_levels(
    design: &Design,
    factor_index: usize,
) -> Result<Vec<Contrast>, NotFitted> {
    let factor = &design.between[factor_index];
    let mut overall = Family::new(factor, FamilyKind::Overall);
    overall.add_between_pairs(
        &average_over_other_within_factors(design, &[])?,
        factor_index,
        0,
    );

    let mut simple_effects = Family::new(factor, FamilyKind::SimpleEffects);
    let cell_count = count_cells(&design.within);
    if (2..=MAX_COMPARED_LEVELS_OR_CELLS).contains(&cell_count) {
        for cell in 0..cell_count {
            simple_effects.add_between_pairs(design, factor_index, cell);
        }
    }
    let mut contrasts = overall.into_holm_adjusted_contrasts();
    contrasts.extend(simple_effects.into_holm_adjusted_contrasts());
    Ok(contrasts)
}

fn compare_within_levels(design: &Design, factor_index: usize) -> Result<Vec<Contrast>, NotFitted> {
    let factor = &design.within[factor_index];
    let collapsed = average_over_other_within_factors(design, &[factor_index])?;
    let group_count = design.count_groups();
    let mut overall = Family::new(factor, FamilyKind::Overall);
    let equal_weights = vec![1.0 / group_count as f64; group_count];
    overall.add_within_pairs(&collapsed, &equal_weights, "");

    let mut simple_effects = Family::new(factor, FamilyKind::SimpleEffects);
    if (2..=MAX_COMPARED_LEVELS_OR_CELLS).contains(&group_count) {
        for group in 0..group_count {
            let mut group_weights = vec![0.0; group_count];
            group_weights[group] = 1.0;
            let cell = describe_cell(&design.between, group);
            simple_effects.add_within_pairs(&collapsed, &group_weights, &cell);
        }
    }
    let mut contrasts = overall.into_holm_adjusted_contrasts();
    contrasts.extend(simple_effects.into_holm_adjusted_contrasts());
    Ok(contrasts)
}

/// Returns each cell's weight in the difference between the levels `pair` of the factor at
/// `factor_index`, averaged over the rest of `factors`.
fn build_difference_weights(factors: &[Factor], factor_index: usize, pair: [usize; 2]) -> Vec<f64> {
    let cell_count = count_cells(factors);
    let weight = factors[factor_index].levels.len() as f64 / cell_count as f64;
    let mut weights = vec![0.0; cell_count];
    for (cell, cell_weight) in weights.iter_mut().enumerate() {
        let level = get_level_indices(factors, cell)[factor_index];
        if level == pair[0] {
            *cell_weight = weight;
        } else if level == pair[1] {
            *cell_weight = -weight;
        }
    }
    weights
}

/// Returns the sum of `values` times `weights`, or `None` if a weighted value is missing.
fn compute_weighted_sum(values: &[Option<f64>], weights: &[f64]) -> Option<f64> {
    let mut score = 0.0;
    for (&value, &weight) in values.iter().zip(weights) {
        if weight != 0.0 {
            score += value? * weight;
        }
    }
    Some(score)
}

/// Tests a weighted sum of the groups' mean scores, with the variance pooled over all groups.
///
/// Returns `None` if a weighted group has no score, or if no group has two.
fn test_contrast(design: &Design, group_weights: &[f64], cell_weights: &[f64]) -> Option<WaldTest> {
    let mut scores_by_group = vec![Vec::new(); group_weights.len()];
    for subject in &design.subjects {
        if let Some(score) = compute_weighted_sum(&subject.within_cell_values, cell_weights) {
            scores_by_group[subject.group_index].push(score);
        }
    }

    let mut estimate = 0.0;
    let mut variance_factor = 0.0;
    let mut error_ss = 0.0;
    let mut error_df = 0;
    for (scores, &weight) in scores_by_group.iter().zip(group_weights) {
        if scores.is_empty() {
            if weight != 0.0 {
                return None;
            }
            continue;
        }
        let score_count = scores.len() as f64;
        estimate += weight * scores.mean();
        variance_factor += weight * weight / score_count;
        error_ss += scores.population_variance() * score_count;
        error_df += scores.len() - 1;
    }
    let variance = variance_factor * error_ss / error_df as f64;
    WaldTest::new(estimate, variance.sqrt(), error_df)
}
