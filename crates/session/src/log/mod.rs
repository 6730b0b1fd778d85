//! Reads and writes a session's log and directory, and derives its summary and trial table.
//!
//! A [`LogRow`] is parsed to a [`LogEvent`]. The annotator relates each row to those before it, and
//! produces an [`AnnotatedRow`]. Every consumer must use annotated rows; one that derives the same
//! context from raw rows will come to disagree with the summary.

// A panic here would stop a chamber.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod annotator;
mod cumulative_record;
mod delivery_totals;
mod derived_files;
mod event;
mod header;
mod layout;
mod reader;
mod row;
mod row_parser;
mod sealing;
mod session_directory;
mod summary;
mod summary_builder;
mod summary_text;
mod trial_table;

pub use annotator::AnnotatedRow;
pub(crate) use annotator::RowAnnotator;
pub use cumulative_record::CumulativeRecord;
pub(crate) use delivery_totals::DeliveryTotals;
pub(crate) use event::PARAMETER_CHANGE_MARK_NAME;
pub use event::{AlarmKind, LogEvent, MANUAL_DELIVERY_DETAIL, UNDEFINED_CODE_MARK_NAME};
pub(crate) use header::SESSION_FORMAT_VERSION;
pub use header::{
    BlindingMask, ProgramSource, SessionHeader, SessionOrigin, StudyMetadata, SubjectId,
    current_local_time,
};
pub use layout::{ChoiceLayout, DeviceDescriptor, SessionLayout, TrialColumnKind};
pub use reader::LogReader;
pub use row::{LOG_HEADER_LINE, LogRow, RowKind};
pub use session_directory::SessionDirectory;
pub use summary::{
    AlarmRecord, ChoiceAllocation, CountsByName, ParameterChange, ReactionLatency, SessionGap,
    SessionNote, SessionSummary,
};
pub use summary_builder::{SummaryBuilder, counter_to_json};
pub use summary_text::{describe_limit_reached, format_counter, format_elapsed_time};
