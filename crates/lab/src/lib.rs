//! A lab on disk: its subjects, their sessions and records, and the studies that they are in.
//!
//! - A [`LabStore`] owns the lab's files and every cache. It returns a [`LabSnapshot`], and it is
//!   the only code that appends a record.
//! - Every question is a pure function of a snapshot. [`LabSnapshot::resolve_study`] says what each
//!   subject runs next, or why it cannot run. [`today`], [`admission`], [`commands`] and [`review`]
//!   all take their answer from the [`Enrolment`] that it returns.
//! - A [`Dataset`] has the sessions that a command may show, with blind values redacted.
//! - [`study`] and [`rack`] read the files that people write, and [`LabPaths`] knows each path.
//!
//! Text is generated last, by `Display` or a `describe` method. Only `records::released` reads any.

pub mod admission;
mod analysis_warnings;
pub mod attributes;
pub mod commands;
mod dataset;
pub mod enrolment;
mod history;
mod layout;
mod merge;
pub mod rack;
pub mod records;
pub mod review;
mod scope;
mod search;
mod selection;
mod session;
mod snapshot;
mod store;
pub mod study;
mod study_set;
mod terms;
pub mod today;

pub use analysis_warnings::list_analysis_warnings;
pub use dataset::{Dataset, Histories};
pub use enrolment::Enrolment;
pub use history::{CareEntry, History, HistoryView, Weighing};
pub use layout::{
    BACKUP_MARKER_FILE_NAME, DATA_DIRECTORY_NAME, LabPaths, RACK_FILE_NAME, STUDIES_DIRECTORY_NAME,
    decode_directory_name, encode_directory_name, is_box_check,
};
pub use merge::MergeReport;
pub use rack::{Rack, RackFile};
pub use records::{Event, Record};
pub use scope::SessionScope;
pub use search::{LoadError, SessionSearch, find_sessions, list_visible_entries, search_sessions};
pub use selection::{
    OmissionReason, clear_omissions_if_none_scored, select_study_and_prior_sessions,
};
pub use session::Session;
pub use snapshot::{ActiveSession, BoardKind, LabSnapshot, RackActivity};
pub use store::{LabStore, SessionVerificationScope};
pub use study_set::StudySet;

/// A date and time by the PC's calendar clock.
pub type Timestamp = chrono::DateTime<chrono::FixedOffset>;
