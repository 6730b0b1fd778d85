//! Snapshots of the rack and of its chambers.

use crate::{
    BackupStatus, BoxCheckResult, FinishedSession, RunningSession, SessionInfo, StartedSession,
};
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// A snapshot of the whole rack.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RackStatus {
    /// The paths of the lab that the daemon serves.
    #[serde(flatten)]
    pub lab: operant_lab::LabPaths,
    /// Whether every chamber's thread has real-time priority.
    #[serde(rename = "realtime")]
    pub has_realtime_priority: bool,
    /// The status of each chamber in the rack.
    pub chambers: Vec<ChamberStatus>,
    /// The status of the backup; `None` if the rack file configures none.
    #[serde(rename = "second_copy")]
    pub backup: Option<BackupStatus>,
    /// The reason that the daemon cannot prevent the PC from sleeping, if any.
    #[serde(rename = "may_sleep")]
    pub sleep_inhibitor_error: Option<String>,
    /// An error message for each item in the data directory that cannot be read.
    #[serde(rename = "set_aside")]
    pub load_errors: Vec<String>,
    /// A value that changes whenever a study, a protocol or a record changes.
    pub revision: u32,
}

/// A snapshot of one chamber.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct ChamberStatus {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The chamber's availability, or the state of its open session.
    pub state: ChamberState,
    /// The id of the chamber's board; `None` if the board cannot be used.
    #[serde(rename = "board")]
    pub board_id: Option<String>,
    /// Whether the chamber's board is a virtual one.
    pub is_virtual: bool,
    /// The reason that the board cannot be used, if any.
    #[serde(rename = "trouble")]
    pub connection_error: Option<String>,
    /// Whether the chamber's thread has real-time priority.
    #[serde(rename = "realtime")]
    pub has_realtime_priority: bool,
    /// The session in progress; `None` if there is none, or if it is still armed.
    #[serde(rename = "session")]
    pub running_session: Option<RunningSession>,
    /// The chamber's most recently closed session, if the daemon has one to show.
    #[serde(rename = "last")]
    pub last_session: Option<FinishedSession>,
    /// The session that is waiting for its trigger, if any.
    #[serde(rename = "armed")]
    pub armed_session: Option<StartedSession>,
    /// The details of the uncleared alarms of the running or armed session.
    #[serde(rename = "alarms")]
    pub active_alarms: Vec<String>,
    /// The reminders that have not been acknowledged.
    pub reminders: Vec<Reminder>,
    /// The instruction or input readout to display during a box check or manual operation.
    #[serde(rename = "prompt")]
    pub operator_prompt: Option<String>,
    /// The result of the chamber's latest box check.
    #[serde(rename = "tested")]
    pub last_box_check: Option<BoxCheckResult>,
}

impl ChamberStatus {
    /// Returns the subject of the running or armed session, if any.
    pub fn current_subject(&self) -> Option<&SubjectId> {
        Some(&self.current_session()?.subject)
    }

    /// Returns the session that is running or armed in the chamber, if any.
    pub fn current_session(&self) -> Option<&SessionInfo> {
        match &self.running_session {
            Some(running) => Some(&running.info),
            None => Some(&self.armed_session.as_ref()?.info),
        }
    }
}

/// The availability of a chamber, or the state of the session that occupies it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub enum ChamberState {
    /// The board cannot be used.
    #[default]
    Offline,
    /// The board is usable, and no session or test is in progress.
    Idle,
    /// A box check or manual operation is in progress.
    Testing,
    /// A session is open, in the given state.
    #[serde(untagged)]
    #[strum(transparent)]
    Session(operant_session::runtime::SessionState),
}

/// A message about a chamber that is displayed until an operator acknowledges it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reminder {
    /// The message that is displayed to the operator.
    pub text: String,
    /// The subject whose start failed, if the reminder is about a failed start.
    #[serde(rename = "unstarted")]
    pub unstarted_subject: Option<SubjectId>,
}

impl Reminder {
    /// Returns a reminder that displays `text`, and is not about a failed start.
    pub fn new(text: String) -> Self {
        Self {
            text,
            unstarted_subject: None,
        }
    }

    /// Returns a reminder that `subject` was not started because of `cause`.
    pub fn from_failed_start(subject: &SubjectId, cause: &str) -> Self {
        Self {
            text: format!("{subject} was NOT STARTED: {cause}"),
            unstarted_subject: Some(subject.clone()),
        }
    }
}
