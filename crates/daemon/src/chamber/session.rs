//! A running or armed session, as its chamber's thread holds it. Nothing here may block.

use crate::alarms::{AlarmNotification, AlarmSender};
use crate::log_writer::LogWriter;
use crate::yoke::MasterEventReceiver;
use crate::{box_check, manual_output};
use indexmap::IndexMap;
use operant_api::{
    ChamberState, ChamberStatus, RunningSession, SessionInfo, SessionTarget, StartedSession,
};
use operant_board::Micros;
use operant_lab::ActiveSession;
use operant_session::log::SubjectId;
use operant_session::runtime::link::BoardLink;
use operant_session::runtime::{SessionDriver, SessionProgress, SessionState};

/// A session that is running or armed in a chamber.
pub(crate) struct AttachedSession {
    pub driver: SessionDriver,
    pub writer: LogWriter,
    pub info: SessionInfo,
    /// The number of the session's alarms that have been sent to the alarm dispatcher.
    pub dispatched_alarm_count: usize,
    /// The events of the session's master, if it is yoked to a running one.
    pub master_events: Option<MasterEventReceiver>,
}

/// The reason that a chamber's session is not the one that a command was meant for.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SessionSelectionError {
    #[error("no session is running")]
    NoSession,
    #[error("{expected} is not in it: {actual} is, so nothing was done")]
    OtherSubject {
        expected: SubjectId,
        actual: SubjectId,
    },
    #[error("that session has ended and {current_subject} has started since, so nothing was done")]
    Replaced { current_subject: SubjectId },
}

/// Returns a chamber's `session`; fails unless it is the one that `target` names.
pub(crate) fn require_target_session<'a>(
    target: &SessionTarget,
    session: &'a mut Option<Box<AttachedSession>>,
) -> Result<&'a mut AttachedSession, SessionSelectionError> {
    let Some(session) = session else {
        return Err(SessionSelectionError::NoSession);
    };
    let info = &session.info;
    if let Some(expected) = &target.subject
        && *expected != info.subject
    {
        return Err(SessionSelectionError::OtherSubject {
            expected: expected.clone(),
            actual: info.subject.clone(),
        });
    }
    if let Some(expected) = &target.session_directory
        && *expected != info.directory
    {
        return Err(SessionSelectionError::Replaced {
            current_subject: info.subject.clone(),
        });
    }
    Ok(session)
}

impl AttachedSession {
    /// Returns whether the session is waiting for its trigger.
    pub(crate) fn is_armed(&self) -> bool {
        self.driver.journal.recorder.is_awaiting_trigger()
    }

    /// Passes sync results and master events to the driver, polls it, and returns its next deadline.
    pub(super) fn poll(&mut self, link: &mut BoardLink, now: Micros) -> Micros {
        for result in self.writer.sync_results.try_iter() {
            self.driver.handle_sync_result(result, link);
        }
        if let Some(master_events) = &self.master_events {
            for event in master_events.try_iter() {
                self.driver.handle_master_event(event, link, now);
            }
        }
        self.driver.poll(link, now)
    }

    /// Sends the driver's pending log rows, if any are due, to the writer's thread.
    pub(super) fn queue_log_chunk(&mut self, now: Micros) {
        if let Some(chunk) = self.driver.take_log_chunk(now) {
            self.writer
                .append(chunk, self.driver.needs_immediate_sync_result());
        }
    }

    /// Sends each alarm that has not been dispatched yet to `alarm_sender`.
    pub(super) fn dispatch_new_alarms(&mut self, chamber: &str, alarm_sender: &AlarmSender) {
        let alarms = self.driver.journal.summary_builder.alarms();
        for alarm in &alarms[self.dispatched_alarm_count..] {
            let notification = AlarmNotification {
                chamber: chamber.to_owned(),
                session: self.info.clone(),
                alarm: alarm.clone(),
            };
            alarm_sender.send(notification).ok();
            self.dispatched_alarm_count += 1;
        }
    }

    /// Returns the parameters and carried variables, except those that the session's study hides.
    pub(crate) fn list_visible_parameters(&self) -> IndexMap<String, String> {
        let recorder = &self.driver.journal.recorder;
        let mut values = IndexMap::new();
        for (name, parameter) in &recorder.program().params {
            values.insert(name.clone(), parameter.value.clone());
        }
        values.extend(recorder.engine().format_carried_variables());
        let hidden_names = self.info.hidden_names();
        values.retain(|name, _| !hidden_names.contains(name));
        values
    }

    /// Describes the session, which is in `chamber`, for the lab's store.
    pub(super) fn describe_activity(&self, chamber: &str) -> ActiveSession {
        let journal = &self.driver.journal;
        let delivered = if self.driver.has_started() {
            Some(
                journal
                    .summary_builder
                    .build_summary()
                    .format_reinforcer_counts(),
            )
        } else {
            None
        };
        ActiveSession {
            subject: self.info.subject.clone(),
            chamber: chamber.to_owned(),
            study: self
                .info
                .study
                .as_ref()
                .map(|metadata| metadata.study.clone()),
            config: journal.recorder.engine().config().clone(),
            is_armed: self.is_armed(),
            delivery_description: delivered,
        }
    }

    /// Sets the fields of `status` that describe the session, with blinded values redacted.
    pub(super) fn fill_status(&self, status: &mut ChamberStatus, now: Micros) {
        let info = self.info.clone();
        let mut progress = self.driver.compute_progress(now);
        progress.summary.redact(info.hidden_names());
        status.active_alarms = progress
            .summary
            .active_alarms()
            .map(|alarm| alarm.detail.clone())
            .collect();
        status.state = match progress.state {
            SessionState::Running if info.is_box_check() => ChamberState::Testing,
            state => ChamberState::Session(state),
        };
        status.operator_prompt = self.format_prompt(&progress);
        if self.is_armed() {
            status.armed_session = Some(StartedSession {
                chamber: status.chamber.clone(),
                info,
                warnings: Vec::new(),
            });
        } else {
            status.running_session = Some(RunningSession { info, progress });
        }
    }

    /// Returns the text to display during a box check or manual operation; otherwise `None`.
    fn format_prompt(&self, progress: &SessionProgress) -> Option<String> {
        if !self.info.is_box_check() {
            return None;
        }
        let recorder = &self.driver.journal.recorder;
        let wiring = &recorder.program().wiring;
        if self.info.protocol == manual_output::PROTOCOL_NAME {
            return Some(manual_output::format_input_counts_and_states(
                wiring,
                recorder.engine(),
                &progress.summary,
            ));
        }
        box_check::find_prompt(wiring, &progress.protocol_states)
    }
}
