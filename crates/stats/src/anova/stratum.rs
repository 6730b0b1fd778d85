//! The linear model of one error stratum: the interaction of subjects with some factors.
//!
//! A subject's scores are orthonormal contrasts of its cells, and the model gives each group a
//! mean for each score. A subject with empty cells contributes the contrasts that avoid them. That
//! is the least-squares fit with a fixed effect for each subject in every lower-order term.

use super::design::{Design, Factor, Subject};
use super::means::invert_information;
use crate::NotFitted;
use nalgebra::{DMatrix, DVector};

/// A vector that is shorter than this after projection is zero but for rounding.
const RANK_TOLERANCE: f64 = 1e-8;
/// With empty cells, a term's test takes time that is cubic in its degrees of freedom.
const MAX_TERM_DF_WITH_EMPTY_CELLS: usize = 2000;

/// The least-squares fit of the highest-order within-subject interaction of a design.
pub(super) struct Stratum {
    /// The mean scores, with a row for each group.
    means: DMatrix<f64>,
    /// The covariance of each group's row of `means`.
    covariance: MeanCovariance,
    /// The residual scores, with a row for each subject.
    residuals: DMatrix<f64>,
    /// The residual degrees of freedom.
    pub error_df: usize,
}

/// The covariance of each group's mean scores, in units of the error variance.
enum MeanCovariance {
    /// No cell is empty, so each covariance is this multiple of the identity matrix.
    Scalar(Vec<f64>),
    /// Some cell is empty.
    Full(Vec<DMatrix<f64>>),
}

/// One subject's contrasts of its cells.
struct SubjectContrastScores {
    /// The contrasts, with 0 for each empty cell.
    values: DVector<f64>,
    /// An orthonormal basis of the directions in which `values` depends on an empty cell.
    unobserved_directions: Vec<DVector<f64>>,
}

impl SubjectContrastScores {
    fn new(subject: &Subject, basis: &DMatrix<f64>) -> Self {
        let mut cells = DVector::zeros(subject.within_cell_values.len());
        let mut unobserved = Vec::new();
        for (cell, value) in subject.within_cell_values.iter().enumerate() {
            if let Some(value) = value {
                cells[cell] = *value;
                continue;
            }
            let direction = remove_components(basis.row(cell).transpose(), &unobserved);
            if direction.norm() > RANK_TOLERANCE {
                unobserved.push(direction.normalize());
            }
        }
        Self {
            values: basis.tr_mul(&cells),
            unobserved_directions: unobserved,
        }
    }
}

impl Stratum {
    /// Fits the interaction of all the within-subject factors in `design`, or the subjects' only
    /// values if there is no such factor. Fails if a group's subjects share too few cells.
    pub(super) fn fit(design: &Design) -> Result<Self, NotFitted> {
        let all_factors: Vec<usize> = (0..design.within.len()).collect();
        let basis = build_contrast_matrix(&design.within, &all_factors);
        let score_count = basis.ncols();
        let group_count = design.count_groups();

        let mut scores = Vec::new();
        let mut totals = vec![DVector::zeros(score_count); group_count];
        let mut observed_count = 0;
        for subject in &design.subjects {
            let own = SubjectContrastScores::new(subject, &basis);
            totals[subject.group_index] +=
                remove_components(own.values.clone(), &own.unobserved_directions);
            observed_count += score_count - own.unobserved_directions.len();
            scores.push(own);
        }

        let covariance = compute_mean_covariance(design, &scores, score_count)?;
        let mut means = DMatrix::zeros(group_count, score_count);
        for (group, total) in totals.iter().enumerate() {
            let mean = match &covariance {
                MeanCovariance::Scalar(variances) => total * variances[group],
                MeanCovariance::Full(matrices) => &matrices[group] * total,
            };
            means.set_row(group, &mean.transpose());
        }

        let mut residuals = DMatrix::zeros(scores.len(), score_count);
        for (index, own) in scores.iter().enumerate() {
            let deviation = &own.values - means.row(design.subjects[index].group_index).transpose();
            let residual = remove_components(deviation, &own.unobserved_directions);
            residuals.set_row(index, &residual.transpose());
        }
        Ok(Self {
            means,
            covariance,
            residuals,
            error_df: observed_count.saturating_sub(group_count * score_count),
        })
    }

    /// Returns the number of contrasts of a subject's cells.
    pub(super) fn count_within_subject_contrasts(&self) -> usize {
        self.means.ncols()
    }

    /// Returns the residual sum of squares.
    pub(super) fn compute_error_ss(&self) -> f64 {
        self.residuals.norm_squared()
    }

    /// Returns the Greenhouse-Geisser estimate of sphericity, from the residuals' cross-products.
    pub(super) fn compute_epsilon(&self) -> f64 {
        let products = self.residuals.tr_mul(&self.residuals);
        products.trace().powi(2)
            / (self.count_within_subject_contrasts() as f64 * products.norm_squared())
    }

    /// Returns the sum of squares for the hypothesis that each column of `group_contrasts` has a
    /// mean of zero on every score. Fails if the term is too large to test with empty cells.
    pub(super) fn compute_effect_ss(
        &self,
        group_contrasts: &DMatrix<f64>,
    ) -> Result<f64, NotFitted> {
        let estimates = group_contrasts.tr_mul(&self.means);
        let matrices = match &self.covariance {
            MeanCovariance::Full(matrices) => matrices,
            MeanCovariance::Scalar(variances) => {
                let diagonal = DMatrix::from_diagonal(&DVector::from_column_slice(variances));
                let covariance = group_contrasts.tr_mul(&(diagonal * group_contrasts));
                return compute_quadratic_form(covariance, &estimates);
            }
        };

        let df = estimates.len();
        if df > MAX_TERM_DF_WITH_EMPTY_CELLS {
            return Err(NotFitted::new(format!(
                "a term has {df} degrees of freedom, and the limit with empty cells is \
                 {MAX_TERM_DF_WITH_EMPTY_CELLS}; use fewer factors or wider bins"
            )));
        }
        let mut covariance = DMatrix::zeros(df, df);
        for (weights, matrix) in group_contrasts.row_iter().zip(matrices) {
            covariance += matrix.kronecker(&weights.tr_mul(&weights));
        }
        let stacked_estimates = DMatrix::from_column_slice(df, 1, estimates.as_slice());
        compute_quadratic_form(covariance, &stacked_estimates)
    }
}

/// Returns a matrix with a row for each cell of `factors` and a column for each degree of freedom
/// of the interaction of those at the indices `term`. The columns are orthonormal.
pub(super) fn build_contrast_matrix(factors: &[Factor], term: &[usize]) -> DMatrix<f64> {
    let mut matrix = DMatrix::identity(1, 1);
    for (index, factor) in factors.iter().enumerate() {
        let level_count = factor.levels.len();
        let own = if term.contains(&index) {
            build_helmert_matrix(level_count)
        } else {
            DMatrix::repeat(level_count, 1, 1.0 / (level_count as f64).sqrt())
        };
        matrix = matrix.kronecker(&own);
    }
    matrix
}

/// Returns orthonormal columns that each compare one level with the mean of the earlier levels.
fn build_helmert_matrix(level_count: usize) -> DMatrix<f64> {
    let mut matrix = DMatrix::zeros(level_count, level_count - 1);
    for level in 1..level_count {
        let mut column = matrix.column_mut(level - 1);
        column.rows_mut(0, level).fill(1.0);
        column[level] = -(level as f64);
        column.normalize_mut();
    }
    matrix
}

/// Returns `vector` without its components along the orthonormal `directions`.
fn remove_components(mut vector: DVector<f64>, directions: &[DVector<f64>]) -> DVector<f64> {
    for direction in directions {
        let length = direction.dot(&vector);
        vector.axpy(-length, direction, 1.0);
    }
    vector
}

fn compute_mean_covariance(
    design: &Design,
    scores: &[SubjectContrastScores],
    score_count: usize,
) -> Result<MeanCovariance, NotFitted> {
    if design.count_empty_cells() == 0 {
        let mut variances = Vec::new();
        for group in 0..design.count_groups() {
            variances.push(1.0 / design.list_subject_indices(group).len() as f64);
        }
        return Ok(MeanCovariance::Scalar(variances));
    }

    let mut matrices = Vec::new();
    for group in 0..design.count_groups() {
        let members = design.list_subject_indices(group);
        let mut information = DMatrix::identity(score_count, score_count) * members.len() as f64;
        for member in members {
            for direction in &scores[member].unobserved_directions {
                information.ger(-1.0, direction, direction, 1.0);
            }
        }
        let Some(matrix) = invert_information(information) else {
            return Err(design.build_disconnected_error(group));
        };
        matrices.push(matrix);
    }
    Ok(MeanCovariance::Full(matrices))
}

/// Returns the sum of `x' covariance⁻¹ x` over the columns `x` of `estimates`.
fn compute_quadratic_form(
    covariance: DMatrix<f64>,
    estimates: &DMatrix<f64>,
) -> Result<f64, NotFitted> {
    match covariance.cholesky() {
        Some(factor) => Ok(factor.solve(estimates).dot(estimates)),
        None => Err(NotFitted::new(
            "the covariance matrix of a term is singular; use fewer factors",
        )),
    }
}
