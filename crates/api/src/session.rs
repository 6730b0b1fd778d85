//! Sessions as clients see them. Whatever a study blinds is redacted when these types are built.

use crate::Reminder;
use chrono::{DateTime, FixedOffset};
use operant_protocol::engine::EndReason;
use operant_session::log::{
    AlarmRecord, SessionDirectory, SessionHeader, SessionSummary, StudyMetadata, SubjectId,
};
use operant_session::runtime::SessionProgress;
use serde::{Deserialize, Serialize};

/// The fields of a session's header that identify it to clients, with its directory.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct SessionInfo {
    /// The animal that the session was started for.
    pub subject: SubjectId,
    /// The protocol's name, as opposed to its file name.
    pub protocol: String,
    /// The time at which the session was started or armed, by the PC's calendar clock.
    #[serde(rename = "started")]
    pub started_at: DateTime<FixedOffset>,
    /// The seed of the session's random draws.
    pub seed: u64,
    /// The session's directory.
    #[serde(rename = "folder")]
    pub directory: SessionDirectory,
    /// The session's study and phase, with blinded fields redacted; `None` outside any study.
    pub study: Option<StudyMetadata>,
    /// The trigger that the session was armed with; `None` if it started at once.
    #[serde(rename = "on")]
    pub start_trigger: Option<String>,
}

impl SessionInfo {
    /// Returns the details in `header` of the session in `directory`, with blinded fields redacted.
    pub fn new(header: &SessionHeader, directory: &SessionDirectory) -> Self {
        Self {
            subject: header.subject.clone(),
            protocol: header.protocol_name.clone(),
            started_at: header.started_at,
            seed: header.seed,
            directory: directory.clone(),
            study: header.study.clone().map(StudyMetadata::into_redacted),
            start_trigger: header.start_trigger.clone(),
        }
    }

    /// Returns the names of the parameters that the session's study hides.
    pub fn hidden_names(&self) -> &[String] {
        if let Some(study) = &self.study
            && let Some(blinding) = &study.blinding
        {
            return &blinding.hidden_parameters;
        }
        &[]
    }

    /// Returns whether the session is a box check, as determined by the path of its directory.
    pub fn is_box_check(&self) -> bool {
        operant_lab::is_box_check(&self.directory)
    }
}

/// A session that has begun and has not yet closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct RunningSession {
    /// The identifying details of the session.
    #[serde(flatten)]
    pub info: SessionInfo,
    /// The session's current state and totals.
    #[serde(flatten)]
    pub progress: SessionProgress,
}

/// A session whose log has closed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct FinishedSession {
    /// The identifying details of the session.
    #[serde(flatten)]
    pub info: SessionInfo,
    /// The session's totals, without doses if its study hides any parameter.
    pub summary: SessionSummary,
    /// Whether the session's files have been made read-only and checksummed.
    #[serde(rename = "sealed")]
    pub is_sealed: bool,
    /// The headline of the session's fits; `None` until they have finished.
    #[serde(rename = "fits")]
    pub fit_summary: Option<String>,
    /// The reason that the session could not be sealed or fitted, if any.
    pub error: Option<String>,
}

impl FinishedSession {
    /// Returns a closed session that is not yet sealed or fitted, with blinded doses redacted.
    pub fn new_unsealed(info: SessionInfo, mut summary: SessionSummary) -> Self {
        summary.redact(info.hidden_names());
        Self {
            info,
            summary,
            is_sealed: false,
            fit_summary: None,
            error: None,
        }
    }

    /// Returns whether the session was armed, and ended without its trigger.
    ///
    /// Returns `false` after a fault, because an unreadable log may have recorded a trigger.
    pub fn was_never_triggered(&self) -> bool {
        self.info.start_trigger.is_some()
            && self.summary.trigger_wait_s.is_none()
            && self.summary.fault.is_none()
    }

    /// Returns the reminders to display after the close: one per active alarm, or a failed start.
    pub fn build_reminders(&self) -> Vec<Reminder> {
        let subject = &self.info.subject;
        if self.was_never_triggered() {
            let was_cancelled = self.summary.ending == Some(EndReason::Stopped);
            if was_cancelled {
                return Vec::new();
            }
            let cause = match self.summary.active_alarms().next() {
                Some(alarm) => self.describe_alarm(alarm),
                None => "the wait for its trigger was interrupted".to_owned(),
            };
            return vec![Reminder::from_failed_start(subject, &cause)];
        }

        let start_time = self.info.started_at.format("%-d %b %R");
        let mut reminders = Vec::new();
        for alarm in self.summary.active_alarms() {
            let description = self.describe_alarm(alarm);
            reminders.push(Reminder::new(format!(
                "In {subject}'s session of {start_time}, {description}"
            )));
        }
        reminders
    }

    /// Describes `alarm` in the past tense, or verbatim if it is the session's fault.
    fn describe_alarm(&self, alarm: &AlarmRecord) -> String {
        match &self.summary.fault {
            Some(fault) if *fault == alarm.detail => fault.clone(),
            _ => alarm.describe_in_past_tense(),
        }
    }
}
