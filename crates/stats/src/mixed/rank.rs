//! Finds the linearly independent columns of a design matrix X, by Gram-Schmidt orthogonalisation.
//!
//! As in R, it is the later of any dependent columns that are dropped.

use super::Cluster;
use nalgebra::{DMatrix, DVector};

/// A column is dependent if earlier ones leave less than this fraction of its sum of squares.
const DEPENDENCE_TOLERANCE: f64 = 1e-10;
const ESTIMABILITY_TOLERANCE: f64 = 1e-6;

/// The columns of X whose coefficients the data can distinguish.
pub(crate) struct ColumnBasis {
    /// The indices of the independent columns, in ascending order.
    pub independent_column_indices: Vec<usize>,
    /// For each dropped column, a combination of the columns that is zero in every row.
    null_vectors: Vec<DVector<f64>>,
}

impl ColumnBasis {
    /// Returns the basis of the fixed design matrix of all `clusters`, of which there must be one.
    pub(crate) fn from_clusters(clusters: &[Cluster]) -> Self {
        let products = clusters
            .iter()
            .map(|cluster| cluster.fixed_design.tr_mul(&cluster.fixed_design));
        Self::from_gram_matrix(&products.sum())
    }

    /// Returns the basis of the X for which X′X is `gram`.
    fn from_gram_matrix(gram: &DMatrix<f64>) -> Self {
        let mut kept_indices = Vec::new();
        let mut null_vectors = Vec::new();
        // Each orthogonal combination of columns, with the vector that gives a projection onto it.
        let mut orthogonal: Vec<(DVector<f64>, DVector<f64>)> = Vec::new();
        for column in 0..gram.ncols() {
            let mut residual = DVector::zeros(gram.ncols());
            residual[column] = 1.0;
            for (earlier, dual) in &orthogonal {
                residual -= earlier * dual.dot(&residual);
            }
            let image = gram * &residual;
            let sum_of_squares = image.dot(&residual);
            if sum_of_squares > DEPENDENCE_TOLERANCE * gram[(column, column)] {
                kept_indices.push(column);
                orthogonal.push((residual, image / sum_of_squares));
            } else {
                null_vectors.push(residual);
            }
        }
        Self {
            independent_column_indices: kept_indices,
            null_vectors,
        }
    }

    /// Converts `weights` on all the columns into weights on those kept, or returns `None` if the
    /// data do not determine that combination.
    pub(crate) fn reduce_if_estimable(&self, weights: &DVector<f64>) -> Option<DVector<f64>> {
        let is_estimable = self
            .null_vectors
            .iter()
            .all(|null_vector| null_vector.dot(weights).abs() < ESTIMABILITY_TOLERANCE);
        if is_estimable {
            Some(weights.select_rows(&self.independent_column_indices))
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn later_duplicate_column_is_dropped() {
        let basis = ColumnBasis::from_gram_matrix(&DMatrix::repeat(2, 2, 3.0));
        assert_eq!(basis.independent_column_indices, [0]);
        assert_eq!(
            basis.reduce_if_estimable(&vec![2.0, 2.0].into()),
            Some(vec![2.0].into())
        );
        assert_eq!(basis.reduce_if_estimable(&vec![1.0, 0.0].into()), None);
    }
}
