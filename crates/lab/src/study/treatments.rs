//! The treatments of a phase, and the order in which a subject has them.

use super::{Assignment, Values};
use indexmap::IndexMap;

/// The treatments that each subject has in turn within one phase.
#[derive(Clone, Debug, Default)]
pub struct Treatments {
    /// The parameter values of each treatment, by treatment name.
    pub levels: IndexMap<String, Values>,
    /// The number of sessions of each treatment.
    pub sessions_each: usize,
    /// The number of sessions without treatment before each treatment.
    pub baseline_sessions: usize,
    /// The minimum number of days between one treatment and the next.
    pub washout_days: u16,
    /// The key in `Assignment::levels` of the subject's row of this phase's Latin square.
    pub latin_square_key: String,
}

impl Treatments {
    /// The label of a session between treatments.
    pub const BASELINE: &str = "baseline";

    /// Returns whether the phase has no treatments.
    pub fn is_empty(&self) -> bool {
        self.levels.is_empty()
    }

    /// Returns the number of rows in the Latin square.
    ///
    /// An odd number of treatments needs each row reversed too, for each treatment to follow each
    /// other one equally often.
    pub fn latin_square_row_count(&self) -> usize {
        let level_count = self.levels.len();
        if level_count.is_multiple_of(2) {
            level_count
        } else {
            2 * level_count
        }
    }

    /// Returns the treatment names in the order of `assignment`'s row of Williams's (1949) square.
    pub fn list_in_order(&self, assignment: &Assignment) -> Vec<&str> {
        let names: Vec<&str> = self.levels.keys().map(String::as_str).collect();
        let level_count = names.len();
        let row = assignment
            .levels
            .get(&self.latin_square_key)
            .copied()
            .unwrap_or(0);

        let mut order = Vec::new();
        for column in 0..level_count {
            // Modulo the level count n, the first row is 0, 1, n - 1, 2, n - 2 and so on.
            let first_row_level = if column.is_multiple_of(2) {
                level_count - column / 2
            } else {
                column.div_ceil(2)
            };
            order.push(names[(first_row_level + row) % level_count]);
        }
        if row >= level_count {
            order.reverse();
        }
        order
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use itertools::Itertools;

    #[test]
    fn each_treatment_takes_each_position_and_follows_each_other_equally_often() {
        for level_count in 2..=9_usize {
            let mut treatments = Treatments::default();
            for level in 0..level_count {
                treatments.levels.insert(level.to_string(), Values::new());
            }
            let mut rows = Vec::new();
            for row in 0..treatments.latin_square_row_count() {
                let mut assignment = Assignment::default();
                assignment
                    .levels
                    .insert(treatments.latin_square_key.clone(), row);
                rows.push(treatments.list_in_order(&assignment));
            }

            let position_counts = rows.iter().flat_map(|row| row.iter().enumerate()).counts();
            assert_eq!(position_counts.len(), level_count * level_count);
            assert!(position_counts.values().all_equal());

            let pair_counts = rows.iter().flat_map(|row| row.windows(2)).counts();
            assert_eq!(pair_counts.len(), level_count * (level_count - 1));
            assert!(pair_counts.values().all_equal());
        }
    }
}
