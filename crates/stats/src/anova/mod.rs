//! Analysis of variance with factors between and within subjects.
//!
//! A [`Design`] holds each subject's value in each cell. [`test_terms`] returns type III F tests
//! with the Greenhouse-Geisser correction, and [`compute_contrasts`] compares pairs of levels.
//!
//! With no empty cell, the results equal those of R's afex and emmeans. Empty cells are not
//! imputed: the same linear models are fitted to the observed values, as R's `lm` fits them.

mod contrasts;
mod design;
#[cfg(test)]
mod false_alarms;
mod means;
mod stratum;
mod terms;
#[cfg(test)]
mod tests;

pub use contrasts::{Contrast, FamilyKind, MAX_COMPARED_LEVELS_OR_CELLS, compute_contrasts};
pub use design::{Design, Factor, Subject, count_cells, describe_cell, get_level_indices};
pub use terms::{TermTest, test_terms};
