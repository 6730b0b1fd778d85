//! Seeded property tests of a lab's invariants, over random labs in virtual time.
//!
//! `OPERANT_SEED_FACTOR` multiplies the number of seeds, and `OPERANT_SEED` runs one seed alone.
//! Sessions and records are synced to disk, so a long run is faster with `TMPDIR` on a RAM disk.

mod additivity;
mod blinding;
mod commands;
mod one_mean;
mod outputs;
mod prediction;
mod runner;
mod scenario;
mod study_model;
mod study_spec;
mod undo;
mod virtual_lab;
