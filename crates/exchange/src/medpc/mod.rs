//! Import and export of MED-PC data files.
//!
//! A data file holds only arrays of numbers. A [`Profile`] says what they mean, in both directions.
//! An import passes through these stages:
//!
//! 1. `data_file` splits a file into sessions, whose arrays are still text.
//! 2. `packing` decodes the arrays into coded events, and `time_check` validates their times.
//! 3. `log_rows` and `trials` convert the events into the rows of a log.
//! 4. `import` writes a session directory for each log.

mod codes;
mod data_file;
mod decimal;
mod devices;
mod draft;
mod event_encoder;
mod export;
mod format_inference;
mod import;
mod line_reader;
mod log_rows;
mod packing;
mod profile;
mod session;
mod session_index;
mod staging;
mod subjects;
#[cfg(test)]
mod test_support;
mod time_check;
mod trials;

pub use draft::ProfileDraft;
pub use export::export_sessions;
pub use import::{ConflictPolicy, ImportOutcome, ImportedSession, Importer, fit_imported_subjects};
pub use profile::{DEFAULT_PROFILE, Profile, ProfileFile};
pub use subjects::{SimilarNamePolicy, SubjectMapping};
