//! What follows from a model's coefficients: Wald tests of whole terms, and estimated marginal means
//! with their contrasts (Searle, Speed and Milliken, 1980).

use super::FittedModel;
use crate::classical::{FTest, WaldTest};
use crate::logistic;
use crate::mixed::design::{Cell, Design};
use crate::mixed::{Family, PredictorVariable};
use indexmap::IndexMap;
use itertools::Itertools;
use nalgebra::DVector;
use serde::Serialize;

/// A covariate with more values is reported at about this many of them.
const MAX_REPORTED_LEVELS: usize = 12;

/// A Wald test of the hypothesis that all of a term's coefficients are zero.
#[derive(Clone, Debug, Serialize)]
pub struct TermTest {
    /// The term's name.
    pub term: String,
    /// The result of the test.
    #[serde(flatten)]
    pub test: FTest,
}

/// A typical subject's share of choices or latency, with its 95% interval.
#[derive(Clone, Debug, Serialize)]
pub struct MarginalMean {
    /// The level of each variable that is not averaged over.
    #[serde(rename = "at")]
    pub fixed_levels: IndexMap<PredictorVariable, String>,
    /// The marginal mean, on the scale of the response.
    pub mean: f64,
    /// The lower end of the 95% interval.
    pub low: f64,
    /// The upper end of the 95% interval.
    pub high: f64,
}

/// The difference between two levels of a variable, on the scale of the link.
#[derive(Clone, Debug, Serialize)]
pub struct Contrast {
    /// The variable whose levels are compared.
    #[serde(rename = "of")]
    pub variable: PredictorVariable,
    /// The two levels, of which the second is subtracted from the first.
    #[serde(rename = "between")]
    pub compared_levels: [String; 2],
    /// The levels at which the other variables are held.
    #[serde(rename = "at")]
    pub fixed_levels: IndexMap<PredictorVariable, String>,
    /// The difference and its t test.
    #[serde(flatten)]
    pub wald: WaldTest,
}

/// Computes tests, means and contrasts from one fitted model.
pub(super) struct MarginEstimator<'f> {
    pub design: &'f Design,
    pub fitted: &'f FittedModel,
    /// The denominator degrees of freedom of every test.
    pub df: usize,
}

impl MarginEstimator<'_> {
    /// Returns a test of each term but the intercept, omitting any that cannot be computed.
    pub(super) fn test_terms(&self) -> Vec<TermTest> {
        let kept_indices = &self.fitted.basis.independent_column_indices;
        let coefficient_terms = kept_indices
            .iter()
            .map(|&index| &self.fitted.columns[index].term)
            .collect_vec();
        let mut tests = Vec::new();
        for term in coefficient_terms.iter().dedup() {
            let indices = coefficient_terms
                .iter()
                .positions(|other| other == term)
                .collect_vec();
            if !term.is_empty()
                && let Some(test) = self.test_coefficients(&indices)
            {
                tests.push(TermTest {
                    term: term.iter().join(" × "),
                    test,
                });
            }
        }
        tests
    }

    /// Tests whether the coefficients at `indices` are all zero. Returns `None` if their covariance
    /// is singular.
    fn test_coefficients(&self, indices: &[usize]) -> Option<FTest> {
        let solution = &self.fitted.solution;
        let values = solution.coefficients.select_rows(indices);
        let covariance = solution
            .coefficient_covariance
            .select_rows(indices)
            .select_columns(indices);
        let f = values.dot(&covariance.cholesky()?.solve(&values)) / indices.len() as f64;
        FTest::new(f, [indices.len(), self.df])
    }

    /// Returns the distinct cells of each of `crossings`, averaged over `excluded` and over any
    /// variable that is not in the design.
    fn list_cells(
        &self,
        crossings: &[&[PredictorVariable]],
        excluded: Option<PredictorVariable>,
    ) -> Vec<Cell> {
        let mut cells = Vec::new();
        for &crossing in crossings {
            let mut level_lists = Vec::new();
            for &variable in crossing {
                if Some(variable) != excluded
                    && let Some(levels) = self.design.variables.get(&variable)
                {
                    let level_count = levels.names.len();
                    let reported =
                        (0..level_count).step_by(level_count.div_ceil(MAX_REPORTED_LEVELS));
                    level_lists.push(reported.map(move |level| (variable, level)));
                }
            }
            cells.extend(level_lists.into_iter().multi_cartesian_product());
        }
        cells.into_iter().unique().collect()
    }

    fn get_level_names(&self, cell: &Cell) -> IndexMap<PredictorVariable, String> {
        cell.iter()
            .map(|&(variable, level)| {
                (
                    variable,
                    self.design.variables[&variable].names[level].clone(),
                )
            })
            .collect()
    }

    /// Tests the sum of the coefficients with `column_weights`, or returns `None` if it is not estimable.
    fn test_linear_combination(&self, column_weights: &DVector<f64>) -> Option<WaldTest> {
        let solution = &self.fitted.solution;
        let weights = self.fitted.basis.reduce_if_estimable(column_weights)?;
        let variance = weights.dot(&(&solution.coefficient_covariance * &weights));
        WaldTest::new(
            weights.dot(&solution.coefficients),
            variance.sqrt(),
            self.df,
        )
    }

    /// Returns the mean in each estimable cell of `crossings`.
    pub(super) fn estimate_means(&self, crossings: &[&[PredictorVariable]]) -> Vec<MarginalMean> {
        let inverse_link = match self.fitted.model.family {
            Family::Binomial => logistic,
            Family::Gamma { .. } => f64::exp,
            Family::Gaussian => std::convert::identity,
        };
        let mut means = Vec::new();
        for cell in self.list_cells(crossings, None) {
            if let Some(wald) =
                self.test_linear_combination(&self.design.encode_cell(&self.fitted.columns, &cell))
            {
                means.push(MarginalMean {
                    fixed_levels: self.get_level_names(&cell),
                    mean: inverse_link(wald.estimate),
                    low: inverse_link(wald.low),
                    high: inverse_link(wald.high),
                });
            }
        }
        means
    }

    /// Returns the estimable difference between each pair of levels of `variable`, in each cell of
    /// the other variables of `crossings`.
    pub(super) fn compare_levels(
        &self,
        variable: PredictorVariable,
        crossings: &[&[PredictorVariable]],
    ) -> Vec<Contrast> {
        let Some(levels) = self.design.variables.get(&variable) else {
            return Vec::new();
        };
        let mut contrasts = Vec::new();
        for cell in self.list_cells(crossings, Some(variable)) {
            for pair in (0..levels.names.len()).array_combinations::<2>() {
                let [first, second] = pair.map(|level| {
                    let full_cell = [&cell[..], &[(variable, level)]].concat();
                    self.design.encode_cell(&self.fitted.columns, &full_cell)
                });
                if let Some(wald) = self.test_linear_combination(&(first - second)) {
                    contrasts.push(Contrast {
                        variable,
                        compared_levels: pair.map(|level| levels.names[level].clone()),
                        fixed_levels: self.get_level_names(&cell),
                        wald,
                    });
                }
            }
        }
        contrasts
    }
}
