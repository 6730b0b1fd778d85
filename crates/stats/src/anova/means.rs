//! Each subject's mean over the within-subject factors that a test does not involve.
//!
//! A plain mean of the observed cells would be biased: a subject that missed a late session would
//! seem to have learnt less. A least-squares mean removes its group's effect of each cell first.
//!
//! Those effects are estimated from the subjects that have the cells, so such subjects have extra
//! weight in their group's mean. Each subject's mean therefore includes its influence through the
//! effects (the infinitesimal jackknife). That leaves the group's mean unchanged; without it, the
//! error variance is too small when subjects differ in slope and some drop out.

use super::design::{Design, Subject, count_cells, get_level_indices};
use crate::NotFitted;
use nalgebra::{DMatrix, DVector};

/// An inverse with a larger entry than this is of a matrix that is singular but for rounding.
const MAX_INVERSE_ENTRY: f64 = 1e8;

/// Returns `design` with only the within-subject factors at `kept_factors`, which is ascending.
///
/// Each value is a least-squares mean over the other factors, or `None` if the subject has no
/// value to average. Fails if a group's subjects share too few cells.
pub(super) fn average_over_other_within_factors(
    design: &Design,
    kept_factors: &[usize],
) -> Result<Design, NotFitted> {
    let mut within = Vec::new();
    for &factor in kept_factors {
        within.push(design.within[factor].clone());
    }
    let mut source_cells = vec![Vec::new(); count_cells(&within)];
    for cell in 0..count_cells(&design.within) {
        let level_indices = get_level_indices(&design.within, cell);
        let mut collapsed_cell = 0;
        for &factor in kept_factors {
            collapsed_cell *= design.within[factor].levels.len();
            collapsed_cell += level_indices[factor];
        }
        source_cells[collapsed_cell].push(cell);
    }

    let mut subjects = Vec::new();
    for subject in &design.subjects {
        subjects.push(Subject {
            name: subject.name.clone(),
            group_index: subject.group_index,
            within_cell_values: Vec::new(),
        });
    }
    for group in 0..design.count_groups() {
        let members = design.list_subject_indices(group);
        for cells in &source_cells {
            let mut rows = Vec::new();
            for &member in &members {
                let values = &design.subjects[member].within_cell_values;
                rows.push(cells.iter().map(|&cell| values[cell]).collect());
            }
            let Some(model) = AdditiveModel::fit(&rows, cells.len()) else {
                return Err(design.build_disconnected_error(group));
            };
            for (&member, row) in members.iter().zip(&rows) {
                subjects[member]
                    .within_cell_values
                    .push(model.compute_row_mean_with_influence(row));
            }
        }
    }
    Ok(Design {
        between: design.between.clone(),
        within,
        subjects,
    })
}

/// Returns the inverse of the symmetric matrix `information`, or `None` if it is singular.
pub(super) fn invert_information(information: DMatrix<f64>) -> Option<DMatrix<f64>> {
    let inverse = information.cholesky()?.inverse();
    if inverse.amax() > MAX_INVERSE_ENTRY {
        return None;
    }
    Some(inverse)
}

/// The least-squares fit of `value = row effect + column effect` to a table with empty cells.
struct AdditiveModel {
    /// The column effects, which sum to 0.
    column_effects: DVector<f64>,
    /// The change in the sum of the rows' means that a unit residual in each column causes through
    /// `column_effects`.
    column_residual_influences: DVector<f64>,
}

impl AdditiveModel {
    /// Returns `None` if the observed cells of `rows` do not connect all the columns.
    fn fit(rows: &[Vec<Option<f64>>], column_count: usize) -> Option<Self> {
        if rows.iter().flatten().all(Option::is_some) {
            // The effects cancel in the mean of a complete row, so they need not be estimated.
            return Some(Self {
                column_effects: DVector::zeros(column_count),
                column_residual_influences: DVector::zeros(column_count),
            });
        }
        // The constant term imposes the sum-to-zero constraint on the normal equations.
        let mut information = DMatrix::repeat(column_count, column_count, 1.0);
        let mut totals = DVector::zeros(column_count);
        let mut column_weights = DVector::zeros(column_count);
        for row in rows {
            let observed = list_observed(row);
            let weight = 1.0 / observed.len() as f64;
            let row_mean = weight * row.iter().flatten().sum::<f64>();
            for &(column, value) in &observed {
                totals[column] += value - row_mean;
                column_weights[column] += weight;
                information[(column, column)] += 1.0;
                for &(other_column, _) in &observed {
                    information[(other_column, column)] -= weight;
                }
            }
        }
        let covariance = invert_information(information)?;
        Some(Self {
            column_effects: &covariance * totals,
            column_residual_influences: -(covariance * column_weights),
        })
    }

    /// Returns the least-squares mean of `row` plus its influence, or `None` if it has no value.
    fn compute_row_mean_with_influence(&self, row: &[Option<f64>]) -> Option<f64> {
        let observed = list_observed(row);
        if observed.is_empty() {
            return None;
        }
        let mut sum = 0.0;
        for &(column, value) in &observed {
            sum += value - self.column_effects[column];
        }
        let mean = sum / observed.len() as f64;
        let mut influence = 0.0;
        for &(column, value) in &observed {
            influence += self.column_residual_influences[column]
                * (value - self.column_effects[column] - mean);
        }
        Some(mean + influence)
    }
}

/// Returns the index and value of each cell in `row` that is not empty.
fn list_observed(row: &[Option<f64>]) -> Vec<(usize, f64)> {
    let mut observed = Vec::new();
    for (column, value) in row.iter().enumerate() {
        if let Some(value) = *value {
            observed.push((column, value));
        }
    }
    observed
}
