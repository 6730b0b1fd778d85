//! The cells of a summary as rows, for the terminal and for a figure's saved data.

use super::{GroupStatistics, Summary};
use indexmap::IndexMap;
use itertools::Itertools;
use operant_plot::{Cell, DataTable};
use operant_session::measures::FactorLevel;

/// One cell of one measure.
pub struct CellRow<'s> {
    /// The measure's expression.
    pub measure: &'s str,
    /// The cell's level of each of the summary's factors.
    pub levels: &'s [FactorLevel],
    /// Each subject's value.
    pub value_by_subject: &'s IndexMap<String, f64>,
    /// The part of the bin that the values are of, if their sessions ended inside it.
    pub partial_bin: Option<PartialBin>,
}

/// The part of a bin that was observed before sessions ended.
#[derive(Clone, Copy, Debug)]
pub struct PartialBin {
    /// The mean time that was observed, in seconds.
    pub mean_observed_s: f64,
}

impl CellRow<'_> {
    /// Computes the size, mean and standard error of the cell's subjects.
    pub fn compute_statistics(&self) -> GroupStatistics {
        GroupStatistics::compute(&self.value_by_subject.values().copied().collect_vec())
    }
}

impl Summary {
    /// Returns every cell, by measure and then by levels. A partial bin follows the whole one.
    pub fn list_rows(&self) -> Vec<CellRow<'_>> {
        let mut rows = Vec::new();
        for (index, measure) in self.measure_expressions.iter().enumerate() {
            let first_index = rows.len();
            for (levels, subjects) in &self.cells_by_measure[index] {
                rows.push(CellRow {
                    measure,
                    levels,
                    value_by_subject: subjects,
                    partial_bin: None,
                });
            }
            for (levels, cell) in &self.partial_bins[index] {
                rows.push(CellRow {
                    measure,
                    levels,
                    value_by_subject: &cell.value_by_subject,
                    partial_bin: Some(PartialBin {
                        mean_observed_s: cell.mean_observed_s,
                    }),
                });
            }
            rows[first_index..].sort_by_key(|row| row.levels);
        }
        rows
    }

    /// Returns the data that the figure draws: each subject's value, beside its cell's statistics.
    pub(super) fn create_data_table(&self) -> DataTable {
        let has_subject_factor = self.find_factor_index("subject").is_some();
        let has_phase_factor = self.find_factor_index("phase").is_some();
        let mut columns = vec!["measure".to_owned()];
        if !has_subject_factor {
            columns.push("subject".into());
        }
        if !has_phase_factor {
            columns.push("phase".into());
        }
        columns.extend_from_slice(&self.factors);
        columns.extend(["value", "n", "mean", "sem"].map(String::from));

        let pooled_phases = self.phases.join(" + ");
        let mut rows = Vec::new();
        for row in self.list_rows() {
            if row.partial_bin.is_some() {
                continue;
            }
            let group = row.compute_statistics();
            for (subject, &value) in row.value_by_subject {
                let mut cells = vec![Cell::Text(row.measure.into())];
                if !has_subject_factor {
                    cells.push(Cell::Text(subject.clone()));
                }
                if !has_phase_factor {
                    cells.push(Cell::Text(pooled_phases.clone()));
                }
                cells.extend(row.levels.iter().map(create_level_cell));
                cells.extend([value, group.subject_count as f64, group.mean].map(Cell::Number));
                cells.push(group.sem.map_or(Cell::Empty, Cell::Number));
                rows.push(cells);
            }
        }
        DataTable { columns, rows }
    }
}

fn create_level_cell(level: &FactorLevel) -> Cell {
    match &level.word {
        Some(word) => Cell::Text(word.clone()),
        None => Cell::Number(level.numeric_sort_key),
    }
}
