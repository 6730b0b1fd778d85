//! The factors of an analysis of variance, and each subject's value in each cell.
//!
//! A cell is one combination of levels. Cells are indexed with the last factor varying fastest.

use crate::NotFitted;
use itertools::Itertools;

/// A factor of an analysis of variance.
#[derive(Clone, Debug)]
pub struct Factor {
    /// The factor's name.
    pub name: String,
    /// The names of the levels, in order.
    pub levels: Vec<String>,
}

/// One subject's values.
#[derive(Clone, Debug)]
pub struct Subject {
    /// The subject's name.
    pub name: String,
    /// The index of the subject's cell of the between-subject factors.
    pub group_index: usize,
    /// The value in each cell of the within-subject factors, or `None` if the cell is empty.
    pub within_cell_values: Vec<Option<f64>>,
}

/// A factorial design in which every group has a value in every within-subject cell.
#[derive(Debug)]
pub struct Design {
    /// The between-subject factors.
    pub between: Vec<Factor>,
    /// The within-subject factors.
    pub within: Vec<Factor>,
    /// The subjects, each of which has at least one value.
    pub subjects: Vec<Subject>,
}

impl Design {
    /// Builds a design from those of `subjects` that have a value.
    ///
    /// Fails if a group has no value in some cell, or if there are too few subjects to estimate
    /// the error variance.
    pub fn new(
        between: Vec<Factor>,
        within: Vec<Factor>,
        mut subjects: Vec<Subject>,
    ) -> Result<Self, NotFitted> {
        subjects.retain(|subject| subject.within_cell_values.iter().any(Option::is_some));
        let design = Self {
            between,
            within,
            subjects,
        };
        let group_count = design.count_groups();
        for group in 0..group_count {
            design.check_group_covers_all_cells(group)?;
        }
        let subject_count = design.subjects.len();
        if subject_count <= group_count {
            return Err(NotFitted::from_insufficient_count(
                "subjects with data",
                subject_count,
                group_count + 1,
            ));
        }
        Ok(design)
    }

    /// Returns the number of empty cells, over all subjects.
    pub fn count_empty_cells(&self) -> usize {
        let values = self
            .subjects
            .iter()
            .flat_map(|subject| &subject.within_cell_values);
        values.filter(|value| value.is_none()).count()
    }

    /// Returns the number of cells of the between-subject factors.
    pub(super) fn count_groups(&self) -> usize {
        count_cells(&self.between)
    }

    /// Returns the indices of the subjects in `group`.
    pub(super) fn list_subject_indices(&self, group: usize) -> Vec<usize> {
        let subjects = self.subjects.iter();
        subjects
            .positions(|subject| subject.group_index == group)
            .collect()
    }

    /// Returns the error for a `group` whose empty cells leave some difference inestimable.
    pub(super) fn build_disconnected_error(&self, group: usize) -> NotFitted {
        let mut subjects = "the subjects".to_owned();
        if !self.between.is_empty() {
            subjects += &format!(" with {}", describe_cell(&self.between, group));
        }
        NotFitted::new(format!(
            "{subjects} share too few cells to estimate every within-subject effect; select \
             fewer levels with `if`, or use fewer `within` factors"
        ))
    }

    fn check_group_covers_all_cells(&self, group: usize) -> Result<(), NotFitted> {
        let members = self.list_subject_indices(group);
        for cell in 0..count_cells(&self.within) {
            if members
                .iter()
                .any(|&member| self.subjects[member].within_cell_values[cell].is_some())
            {
                continue;
            }
            let mut levels = describe_levels(&self.between, group);
            levels.extend(describe_levels(&self.within, cell));
            return Err(NotFitted::new(format!(
                "no subject has {}, so the factors are not crossed",
                levels.join(", ")
            )));
        }
        Ok(())
    }
}

/// Returns the number of combinations of the levels of `factors`, saturating at `usize::MAX`.
pub fn count_cells(factors: &[Factor]) -> usize {
    let mut cell_count: usize = 1;
    for factor in factors {
        cell_count = cell_count.saturating_mul(factor.levels.len());
    }
    cell_count
}

/// Returns the index of each factor's level in `cell`.
pub fn get_level_indices(factors: &[Factor], cell: usize) -> Vec<usize> {
    let mut level_indices = Vec::new();
    for (index, factor) in factors.iter().enumerate() {
        let stride = count_cells(&factors[index + 1..]);
        level_indices.push(cell / stride % factor.levels.len());
    }
    level_indices
}

/// Returns the name and level of each factor in `cell`, separated by commas.
pub fn describe_cell(factors: &[Factor], cell: usize) -> String {
    describe_levels(factors, cell).join(", ")
}

fn describe_levels(factors: &[Factor], cell: usize) -> Vec<String> {
    let mut descriptions = Vec::new();
    for (factor, level) in factors.iter().zip(get_level_indices(factors, cell)) {
        descriptions.push(format!("{} {}", factor.name, factor.levels[level]));
    }
    descriptions
}
