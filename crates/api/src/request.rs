//! The requests that a client can send. Their serialised names are the wire format.

use crate::{ManualOutputRequest, RefillRequest, SessionStartRequest, SquadStartRequest};
use operant_lab::commands::{KeyRequest, SheetWeighing, SubjectCommand};
use operant_session::log::{SessionDirectory, SubjectId};
use operant_session::runtime::SessionCommand;
use serde::{Deserialize, Serialize};

/// The maximum size of a request, which exceeds the largest escaped protocol with the longest yoke.
pub const MAX_REQUEST_BYTES: u64 = 8 << 20;

/// A request from a client to the daemon.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant's comment describes its fields")]
pub enum Request {
    /// Starts or arms one session, and returns a [`StartedSession`](crate::StartedSession).
    #[serde(rename = "start")]
    StartSession(SessionStartRequest),
    /// Starts or arms a squad, and returns a [`StartAttempt`](crate::StartAttempt) per subject.
    #[serde(rename = "squad")]
    StartSquad(SquadStartRequest),
    /// Returns the [`FeederStatus`](crate::FeederStatus) of every feeder in the rack.
    #[serde(rename = "hoppers")]
    ListFeeders,
    /// Records a refill, and returns each feeder's previous [`FeederStatus`](crate::FeederStatus).
    #[serde(rename = "refill")]
    RecordRefill(RefillRequest),
    /// Begins a box check, and returns a [`StartedTest`](crate::StartedTest).
    ///
    /// The result appears later in the chamber's status.
    #[serde(rename = "test")]
    StartBoxCheck {
        chamber: String,
        #[serde(rename = "wait_s")]
        input_timeout_s: Option<u16>,
    },
    /// Drives an idle chamber manually, and returns a [`StartedTest`](crate::StartedTest).
    #[serde(rename = "work")]
    DriveOutput(ManualOutputRequest),
    /// Returns the name and kind of each output of `chamber` that can be driven manually.
    #[serde(rename = "outputs")]
    ListOutputs { chamber: String },
    /// Applies `control`, and returns the resulting [`ChamberStatus`](crate::ChamberStatus).
    #[serde(rename = "control")]
    ControlSession {
        #[serde(flatten)]
        target: SessionTarget,
        control: SessionCommand,
    },
    /// Clears `reminders`, or all of the chamber's if `None`, and returns the texts cleared.
    #[serde(rename = "acknowledge")]
    AcknowledgeReminders {
        chamber: String,
        reminders: Option<Vec<String>>,
    },
    /// Returns the [`RackStatus`](crate::RackStatus).
    #[serde(rename = "status")]
    GetStatus,
    /// Returns the live page's URL, including its token.
    #[serde(rename = "page")]
    GetPageUrl,
    /// Returns each chamber's optional
    /// [`CumulativeRecord`](operant_session::log::CumulativeRecord), in the rack file's order.
    #[serde(rename = "traces")]
    GetTraces,
    /// Returns the value of each parameter of a running session, except blinded ones.
    #[serde(rename = "parameters")]
    GetParameters(SessionTarget),
    /// Returns the sessions of `subject` and the phases of `study`.
    #[serde(rename = "choices")]
    GetSubjectChoices { subject: SubjectId, study: String },
    /// Returns the source file of each protocol that can be started by name.
    #[serde(rename = "protocols")]
    ListProtocols,
    /// Returns the URL path of the reports on the live page's server.
    #[serde(rename = "reports")]
    GetReportsUrl,
    /// Returns the day's schedule as a [`Today`](operant_lab::today::Today).
    #[serde(rename = "today")]
    GetDailySchedule,
    /// Records `weighings`, and returns a description of what was recorded.
    #[serde(rename = "weights")]
    ImportWeights {
        #[serde(rename = "sheet")]
        weighings: Vec<SheetWeighing>,
        #[serde(rename = "confirm")]
        is_confirmed: bool,
    },
    /// Records `command` for `subject`, and returns a description of what was recorded.
    #[serde(rename = "decide")]
    ApplySubjectCommand {
        subject: SubjectId,
        #[serde(rename = "decision")]
        command: SubjectCommand,
    },
    /// Returns a setting for each value that the subject's next session would carry.
    #[serde(rename = "carried")]
    GetCarriedValues { subject: SubjectId },
    /// Returns the lines of a blind study's key, and records that it was revealed.
    #[serde(rename = "key")]
    RevealBlindingKey(KeyRequest),
    /// Returns a [`RecordLine`](operant_lab::commands::RecordLine) for each record of `subject`.
    #[serde(rename = "records")]
    ListRecords { subject: SubjectId },
}

/// The session that a command applies to. The command fails if another session has replaced it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SessionTarget {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The expected subject; `None` accepts any.
    pub subject: Option<SubjectId>,
    /// The expected session directory; `None` accepts any.
    #[serde(rename = "session")]
    pub session_directory: Option<SessionDirectory>,
}
