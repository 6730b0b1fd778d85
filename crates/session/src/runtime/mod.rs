//! Runs a session against a board, and replays one from its log.
//!
//! There are three layers, each of which owns the one before it:
//!
//! 1. The [`Recorder`] turns the board's events into log rows and output steps.
//! 2. The [`Journal`] serialises and summarises the rows, and derives alarms from them.
//! 3. The [`SessionDriver`] keeps a journal synchronised with a board and a disk that may both
//!    fail.
//!
//! None of them performs I/O, so that they can be tested in virtual time.

// A panic here would stop a chamber.
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic)
)]

mod alarm_monitor;
mod appender;
mod device_monitor;
mod entry;
mod journal;
mod late_events;
pub mod link;
mod mark_code;
mod recorder;
mod replay;
mod session_driver;
mod verify;

pub use alarm_monitor::AlarmThresholds;
pub use appender::{LogAppender, LogStorage};
pub use entry::JournalEntry;
pub use journal::Journal;
pub use late_events::PostCloseEventWriter;
pub use mark_code::MarkCode;
pub use recorder::{MASTER_START_TRIGGER, Recorder, SafeState, UsageLogCompleteness};
pub use replay::{ReplayResult, replay_log};
pub use session_driver::{
    RecoveryPolicy, RelayedMasterEvent, SessionCommand, SessionDriver, SessionProgress,
    SessionState,
};
pub use verify::{VerificationResult, verify_session};
