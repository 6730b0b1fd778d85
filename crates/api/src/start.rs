//! The requests that start sessions, and their responses.

use crate::SessionInfo;
use operant_formats::document::SourceFile;
use operant_lab::admission::Objection;
use operant_protocol::Setting;
use operant_protocol::engine::MasterReinforcer;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// A request to start one session.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct SessionStartRequest {
    /// The chamber's name in the rack file.
    pub chamber: String,
    /// The animal to run.
    pub subject: SubjectId,
    /// The protocol's text; `None` uses the protocol that the subject's study assigns.
    ///
    /// The text is sent so that the daemon reads no file on a client's behalf.
    pub protocol: Option<SourceFile>,
    /// The seed of the session's random draws; `None` generates one.
    pub seed: Option<u64>,
    /// The parameter values that override those of the protocol and the study.
    #[serde(default)]
    pub settings: Vec<Setting>,
    /// The recorded reinforcers of a master session, for a yoked schedule to follow.
    #[serde(rename = "yoke")]
    pub yoked_reinforcers: Option<Vec<MasterReinforcer>>,
    /// The chamber of a master to follow as it runs.
    #[serde(rename = "master")]
    pub master_chamber: Option<String>,
    /// The subject's weight, in grams.
    #[serde(rename = "weight")]
    pub weight_grams: Option<f64>,
    /// The reason for starting in spite of the study's objections.
    #[serde(rename = "overriding")]
    pub override_reason: Option<String>,
    /// The objections that `override_reason` answers; `None` means those of the last refusal.
    #[serde(rename = "objections")]
    pub overridden_objections: Option<Vec<Objection>>,
    /// The phase that was displayed to the client.
    #[serde(rename = "phase")]
    pub expected_phase: Option<String>,
    /// The device, or `response` for any, that starts the armed session; `None` starts at once.
    #[serde(rename = "on")]
    pub start_trigger: Option<String>,
}

impl SessionStartRequest {
    /// Returns a request to run `protocol` with no overrides and a generated seed.
    pub fn new(chamber: &str, subject: SubjectId, protocol: SourceFile) -> Self {
        Self {
            chamber: chamber.into(),
            subject,
            protocol: Some(protocol),
            ..Self::default()
        }
    }
}

/// A session that has been started or armed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct StartedSession {
    /// The name of the chamber in which the session was started or armed.
    pub chamber: String,
    /// The identifying details of the new session.
    #[serde(flatten)]
    pub info: SessionInfo,
    /// The messages for the operator about conditions that did not prevent the start.
    pub warnings: Vec<String>,
}

/// A request to start or arm everyone in a squad who is due.
#[derive(Debug, Serialize, Deserialize)]
pub struct SquadStartRequest {
    /// The squad's number in its study, from 1.
    #[serde(rename = "squad")]
    pub squad_number: u16,
    /// The study's name, which is required if several studies have a due squad of that number.
    pub study: Option<String>,
    /// The subjects that were displayed to the client; `None` skips the comparison.
    #[serde(rename = "subjects")]
    pub expected_subjects: Option<Vec<SubjectId>>,
    /// The device, or `response` for any, that starts each armed session; `None` starts at once.
    #[serde(rename = "on")]
    pub start_trigger: Option<String>,
}

/// The result of starting or arming one subject of a squad.
#[derive(Debug, Serialize, Deserialize)]
pub struct StartAttempt {
    /// The animal whose start was attempted.
    pub subject: SubjectId,
    /// The session that was opened, or the reason that none was.
    #[serde(flatten)]
    pub outcome: StartOutcome,
}

/// The result of an attempt to start or arm a session.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StartOutcome {
    /// The session began immediately.
    Started(StartedSession),
    /// The session is waiting for its trigger.
    Armed(StartedSession),
    /// The start was refused, with the given error message.
    Refused(String),
}
