//! The F test of each main effect and interaction.

use super::design::{Design, count_cells};
use super::means::average_over_other_within_factors;
use super::stratum::{Stratum, build_contrast_matrix};
use crate::NotFitted;
use itertools::Itertools;
use serde::Serialize;
use statrs::distribution::{ContinuousCDF, FisherSnedecor};

/// An error sum of squares below this fraction of the values' sum of squares is rounding.
const NEGLIGIBLE_ERROR_SS_FRACTION: f64 = 1e-20;

/// The F test of a main effect or an interaction.
#[derive(Debug, Serialize)]
pub struct TermTest {
    /// The term's name.
    pub term: String,
    /// The F statistic.
    pub f: f64,
    /// The degrees of freedom of the effect and the error, multiplied by `epsilon`.
    pub df: [f64; 2],
    /// The p value at the corrected degrees of freedom.
    pub p: f64,
    /// The Greenhouse-Geisser estimate of sphericity.
    pub epsilon: f64,
    /// The mean squared error.
    pub mse: f64,
    /// The generalised eta squared.
    pub ges: f64,
    /// The partial eta squared.
    pub pes: f64,
}

/// A term's sums of squares and uncorrected degrees of freedom.
struct TermSums {
    name: String,
    effect_ss: f64,
    effect_df: usize,
    error_ss: f64,
    error_df: usize,
    epsilon: f64,
}

impl TermSums {
    /// Returns the term's test. `total_error_ss` is the sum over all strata.
    fn into_test(self, total_error_ss: f64) -> TermTest {
        let effect_df = self.effect_df as f64 * self.epsilon;
        let error_df = self.error_df as f64 * self.epsilon;
        let mse = self.error_ss / error_df;
        let f = self.effect_ss / effect_df / mse;
        let p = match FisherSnedecor::new(effect_df, error_df) {
            Ok(distribution) if f.is_finite() => distribution.sf(f),
            _ => f64::NAN,
        };
        TermTest {
            term: self.name,
            f,
            df: [effect_df, error_df],
            p,
            epsilon: self.epsilon,
            mse,
            ges: self.effect_ss / (self.effect_ss + total_error_ss),
            pes: self.effect_ss / (self.effect_ss + self.error_ss),
        }
    }
}

/// Returns the type III test of each term, with the between-subject terms first.
///
/// Fails if too many cells are empty, or if a stratum has no error variance.
pub fn test_terms(design: &Design) -> Result<Vec<TermTest>, NotFitted> {
    let mut terms = Vec::new();
    let mut total_error_ss = 0.0;
    for within_term in (0..design.within.len()).powerset() {
        let collapsed = average_over_other_within_factors(design, &within_term)?;
        let stratum = Stratum::fit(&collapsed)?;
        // Each collapsed value stands for this many cells in a sum of squares.
        let weight = (count_cells(&design.within) / count_cells(&collapsed.within)) as f64;
        let error_ss = weight * stratum.compute_error_ss();
        check_error_variance_estimable(design, error_ss, stratum.error_df)?;
        total_error_ss += error_ss;

        let epsilon = stratum.compute_epsilon();
        for between_term in (0..design.between.len()).powerset() {
            if between_term.is_empty() && within_term.is_empty() {
                continue;
            }
            let group_contrasts = build_contrast_matrix(&design.between, &between_term);
            terms.push(TermSums {
                name: format_term(design, &between_term, &within_term),
                effect_ss: weight * stratum.compute_effect_ss(&group_contrasts)?,
                effect_df: group_contrasts.ncols() * stratum.count_within_subject_contrasts(),
                error_ss,
                error_df: stratum.error_df,
                epsilon,
            });
        }
    }
    let tests = terms.into_iter().map(|sums| sums.into_test(total_error_ss));
    Ok(tests.collect())
}

fn check_error_variance_estimable(
    design: &Design,
    error_ss: f64,
    error_df: usize,
) -> Result<(), NotFitted> {
    if error_df == 0 {
        return Err(NotFitted::new(format!(
            "{} of {} cells are empty, which leaves no degrees of freedom for the error; select \
             fewer levels with `if`, or use fewer `within` factors",
            design.count_empty_cells(),
            design.subjects.len() * count_cells(&design.within)
        )));
    }
    let values = design
        .subjects
        .iter()
        .flat_map(|subject| &subject.within_cell_values);
    let raw_ss: f64 = values.flatten().map(|value| value * value).sum();
    if error_ss <= NEGLIGIBLE_ERROR_SS_FRACTION * raw_ss {
        return Err(NotFitted::new(
            "the subjects of each group do not differ, so there is no error to test against",
        ));
    }
    Ok(())
}

fn format_term(design: &Design, between_term: &[usize], within_term: &[usize]) -> String {
    let mut names = Vec::new();
    for &factor in between_term {
        names.push(design.between[factor].name.as_str());
    }
    for &factor in within_term {
        names.push(design.within[factor].name.as_str());
    }
    names.join(" × ")
}
