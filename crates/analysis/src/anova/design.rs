//! Converts a table of cells to a factorial design, with a row of values for each subject.

use super::cells::{CellTable, FactorRole};
use indexmap::IndexMap;
use operant_session::measures::FactorLevel;
use operant_stats::NotFitted;
use operant_stats::anova::{Design, Factor, Subject, count_cells, describe_cell};

const MAX_CELLS: usize = 1000;

/// The factors that have one role, and the mapping from a table's keys to their cells.
struct CrossedFactors {
    factors: Vec<Factor>,
    /// The table's column and the sorted levels of each factor.
    levels_by_column: Vec<(usize, Vec<FactorLevel>)>,
}

impl CrossedFactors {
    /// Fails if a factor has fewer than two levels, or if there are over `MAX_CELLS` cells.
    fn new(table: &CellTable, role: FactorRole) -> Result<Self, NotFitted> {
        let mut factors = Vec::new();
        let mut levels_by_column = Vec::new();
        for column in table.list_column_indices(role) {
            let name = &table.columns[column].name;
            let levels = table.list_distinct_level_combinations(&[column]).concat();
            if levels.len() < 2 {
                let what = format!("levels of {name}");
                return Err(NotFitted::from_insufficient_count(&what, levels.len(), 2));
            }
            factors.push(Factor {
                name: name.clone(),
                levels: levels.iter().map(FactorLevel::to_string).collect(),
            });
            levels_by_column.push((column, levels));
        }
        if count_cells(&factors) > MAX_CELLS {
            return Err(NotFitted::new(format!(
                "the factors cross into over {MAX_CELLS} cells"
            )));
        }
        Ok(Self {
            factors,
            levels_by_column,
        })
    }

    fn get_cell_index(&self, key: &[FactorLevel]) -> usize {
        let mut cell_index = 0;
        for (column, levels) in &self.levels_by_column {
            cell_index *= levels.len();
            cell_index += levels.partition_point(|level| *level < key[*column]);
        }
        cell_index
    }
}

/// Returns the design of `table`, with its subjects in the order of their groups.
///
/// Fails if there is no factor, if the factors are not crossed, or if a subject has two levels of
/// a between-subject factor.
pub(super) fn build_design(table: &CellTable) -> Result<Design, NotFitted> {
    if table.columns.is_empty() {
        return Err(NotFitted::new("name a factor, with `between` or `within`"));
    }
    if table.cells.is_empty()
        && let Some(omitted) = table.omitted_levels.last()
    {
        return Err(NotFitted::new(format!(
            "no level of {} occurs in every group; if it differs between subjects, give it with \
             `between`",
            omitted.factor
        )));
    }
    let between = CrossedFactors::new(table, FactorRole::Between)?;
    let within = CrossedFactors::new(table, FactorRole::Within)?;

    let mut subject_by_name = IndexMap::new();
    for cell in &table.cells {
        let group = between.get_cell_index(&cell.key);
        let cell_index = within.get_cell_index(&cell.key);
        for (name, &value) in &cell.value_by_subject {
            let subject = subject_by_name.entry(name).or_insert_with(|| Subject {
                name: name.clone(),
                group_index: group,
                within_cell_values: vec![None; count_cells(&within.factors)],
            });
            if subject.group_index != group {
                return Err(NotFitted::new(format!(
                    "{name} has both {} and {}, so that factor is `within` subjects",
                    describe_cell(&between.factors, subject.group_index),
                    describe_cell(&between.factors, group)
                )));
            }
            if value.is_finite() {
                subject.within_cell_values[cell_index] = Some(value);
            }
        }
    }
    let mut subjects: Vec<Subject> = subject_by_name.into_values().collect();
    // The R script orders a factor's levels by their first rows in the table.
    subjects.sort_by_key(|subject| subject.group_index);
    Design::new(between.factors, within.factors, subjects)
}
