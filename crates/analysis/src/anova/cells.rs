//! The cells of a summary that an analysis of variance can compare.
//!
//! Session numbers count within a phase, so session 1 of two phases are two cells. Averaging them
//! would mix, for example, conditioning with extinction.

use indexmap::IndexMap;
use itertools::Itertools;
use operant_session::measures::FactorLevel;
use serde::{Serialize, Serializer};
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

pub(super) const PHASE_FACTOR: &str = "phase";

/// Whether a factor varies between subjects or within each subject.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum FactorRole {
    Between,
    Within,
}

/// A factor of a [`CellTable`].
pub(super) struct FactorColumn {
    pub name: String,
    pub role: FactorRole,
}

/// One combination of levels, and each subject's value in it.
pub(super) struct Cell {
    /// A level for each column.
    pub key: Vec<FactorLevel>,
    pub value_by_subject: IndexMap<String, f64>,
}

impl Cell {
    fn select_levels(&self, columns: &[usize]) -> Vec<FactorLevel> {
        let levels = columns.iter().map(|&column| self.key[column].clone());
        levels.collect()
    }
}

/// Levels of a within-subject factor that are not tested, because some group has no value there.
pub(super) struct OmittedLevels {
    pub factor: String,
    levels: Vec<String>,
}

impl fmt::Display for OmittedLevels {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let levels = self.levels.join(", ");
        write!(
            formatter,
            "{} {levels}, which some group lacks",
            self.factor
        )
    }
}

impl Serialize for OmittedLevels {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// The factors and cells of one measure.
pub(super) struct CellTable {
    pub columns: Vec<FactorColumn>,
    pub cells: Vec<Cell>,
    pub omitted_levels: Vec<OmittedLevels>,
}

impl CellTable {
    /// Copies `cells`, whose keys have a level for each of `factor_names`.
    ///
    /// A factor is within subjects unless it is in `between_names`.
    pub(super) fn new(
        factor_names: &[String],
        between_names: &[String],
        cells: &BTreeMap<Vec<FactorLevel>, IndexMap<String, f64>>,
    ) -> Self {
        let mut table = Self {
            columns: Vec::new(),
            cells: Vec::new(),
            omitted_levels: Vec::new(),
        };
        for name in factor_names {
            let role = if between_names.contains(name) {
                FactorRole::Between
            } else {
                FactorRole::Within
            };
            let name = name.clone();
            table.columns.push(FactorColumn { name, role });
        }
        for (key, value_by_subject) in cells {
            table.cells.push(Cell {
                key: key.clone(),
                value_by_subject: value_by_subject.clone(),
            });
        }
        table
    }

    /// Returns the indices of the columns that have `role`.
    pub(super) fn list_column_indices(&self, role: FactorRole) -> Vec<usize> {
        let columns = self.columns.iter();
        columns.positions(|column| column.role == role).collect()
    }

    /// Makes a testable design of a `phase` column that was added only to keep sessions apart.
    ///
    /// If each group has one phase, the column is redundant. Otherwise phase is crossed with
    /// session if every phase has the same sessions, and else their pairs become one factor.
    pub(super) fn resolve_implicit_phase_column(&mut self) {
        let Some(phase) = self
            .columns
            .iter()
            .position(|column| column.name == PHASE_FACTOR)
        else {
            return;
        };
        // The summary inserts `phase` just before the factor that counts within phases.
        let session = phase + 1;
        let mut between = self.list_column_indices(FactorRole::Between);
        let group_count = self.list_distinct_level_combinations(&between).len();
        between.push(phase);
        if self.list_distinct_level_combinations(&between).len() == group_count {
            self.remove_column(phase);
            return;
        }

        let role = self.columns[session].role;
        self.columns[phase].role = role;
        if role == FactorRole::Within {
            self.omit_unshared_combinations(&[phase, session]);
        }
        let phase_count = self.list_distinct_level_combinations(&[phase]).len();
        let session_count = self.list_distinct_level_combinations(&[session]).len();
        let pairs = self.list_distinct_level_combinations(&[phase, session]);
        if phase_count > 1 && session_count > 1 && pairs.len() == phase_count * session_count {
            return;
        }
        for cell in &mut self.cells {
            let pair = cell.select_levels(&[phase, session]);
            cell.key[session] = FactorLevel {
                numeric_sort_key: pairs.partition_point(|other| *other < pair) as f64,
                word: Some(pair.iter().join(" ")),
            };
        }
        self.columns[session].name = format!("{PHASE_FACTOR} and {}", self.columns[session].name);
        self.remove_column(phase);
    }

    /// Omits each within-subject level that some group lacks, such as a late session, because it
    /// says nothing of how the groups differ.
    pub(super) fn omit_unshared_levels(&mut self) {
        for column in self.list_column_indices(FactorRole::Within) {
            self.omit_unshared_combinations(&[column]);
        }
    }

    /// Returns the distinct combinations of levels in `columns`, in order.
    pub(super) fn list_distinct_level_combinations(
        &self,
        columns: &[usize],
    ) -> Vec<Vec<FactorLevel>> {
        let combinations = self.cells.iter().map(|cell| cell.select_levels(columns));
        combinations.sorted().dedup().collect()
    }

    fn omit_unshared_combinations(&mut self, columns: &[usize]) {
        let between = self.list_column_indices(FactorRole::Between);
        let group_count = self.list_distinct_level_combinations(&between).len();
        let mut groups_by_levels: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for cell in &self.cells {
            let levels = cell.select_levels(columns);
            let groups = groups_by_levels.entry(levels).or_default();
            groups.insert(cell.select_levels(&between));
        }
        groups_by_levels.retain(|_, groups| groups.len() < group_count);
        if groups_by_levels.is_empty() {
            return;
        }

        self.cells
            .retain(|cell| !groups_by_levels.contains_key(&cell.select_levels(columns)));
        let mut names = columns.iter().map(|&column| &self.columns[column].name);
        let factor = names.join(" and ");
        let mut levels = Vec::new();
        for combination in groups_by_levels.keys() {
            levels.push(combination.iter().join(" "));
        }
        self.omitted_levels.push(OmittedLevels { factor, levels });
    }

    fn remove_column(&mut self, column: usize) {
        self.columns.remove(column);
        for cell in &mut self.cells {
            cell.key.remove(column);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Returns the table in which each (phase, group) pair has the sessions 1 to its count.
    fn separate_phases(session_counts: &[(&str, &str, u32)]) -> CellTable {
        let mut cells = BTreeMap::new();
        for &(phase, group, session_count) in session_counts {
            for session in 1..=session_count {
                let session = FactorLevel::from_number(f64::from(session));
                let key = vec![build_level(phase), session, build_level(group)];
                cells.insert(key, IndexMap::new());
            }
        }
        let names = [PHASE_FACTOR, "session", "group"].map(String::from);
        let mut table = CellTable::new(&names, &names[2..], &cells);
        table.resolve_implicit_phase_column();
        table
    }

    fn build_level(word: &str) -> FactorLevel {
        FactorLevel {
            numeric_sort_key: 0.0,
            word: Some(word.to_owned()),
        }
    }

    fn format_names(table: &CellTable) -> String {
        table.columns.iter().map(|column| &column.name).join(", ")
    }

    #[test]
    fn phases_with_different_sessions_become_one_factor() {
        let table = separate_phases(&[("a", "x", 2), ("b", "x", 1)]);
        assert_eq!(format_names(&table), "phase and session, group");
        let levels = table.list_distinct_level_combinations(&[0]).concat();
        assert_eq!(levels.iter().join(", "), "a 1, a 2, b 1");
    }

    #[test]
    fn phases_are_crossed_with_the_sessions_that_every_group_has() {
        let table = separate_phases(&[("a", "x", 3), ("a", "y", 2), ("b", "x", 2), ("b", "y", 2)]);
        assert_eq!(format_names(&table), "phase, session, group");
        assert_eq!(
            table.omitted_levels[0].to_string(),
            "phase and session a 3, which some group lacks"
        );
    }

    #[test]
    fn phase_is_removed_if_each_group_has_its_own() {
        let table = separate_phases(&[("a", "x", 2), ("b", "y", 2)]);
        assert_eq!(format_names(&table), "session, group");
        assert_eq!(table.cells.len(), 4);
    }
}
