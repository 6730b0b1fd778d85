//! Starts or arms the sessions of animals, singly or by squad. The lab's store decides what may start.

use super::ChamberSet;
use super::launcher::{LaunchRequest, SessionLauncher};
use super::refusals::RefusalCache;
use super::reminders::add_reminder;
use super::store_access::StoreAccess;
use crate::archive::Archive;
use crate::{cancellation, monotonic_now};
use anyhow::{Context, Result};
use itertools::Itertools;
use operant_api::{
    Reminder, SessionStartRequest, SquadStartRequest, StartAttempt, StartOutcome, StartedSession,
};
use operant_lab::admission::{Admission, Objection, Refusal, SquadRequest, StartRequest};
use operant_lab::today::ScheduleEntry;
use operant_protocol::engine::SessionInputMismatchError;
use operant_session::log::{SubjectId, current_local_time};
use std::sync::Arc;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;

/// The handler of start requests.
pub(super) struct SessionStarter {
    pub chambers: Arc<ChamberSet>,
    pub archive: Arc<Archive>,
    pub store: Arc<StoreAccess>,
    pub launcher: Arc<SessionLauncher>,
    pub refusals: Mutex<RefusalCache>,
}

impl SessionStarter {
    /// Starts or arms the session that `request` describes.
    ///
    /// Fails with a [`Refusal`] if the lab objects, or if the chamber or the subject is unavailable.
    pub(super) async fn start_session(
        &self,
        request: SessionStartRequest,
    ) -> Result<StartedSession> {
        let chamber = request.chamber.clone();
        let subject = request.subject.clone();
        let _start_guard = self
            .launcher
            .claim_chamber(&chamber, Some(&subject))
            .await?;
        let admission = self.request_admission(request).await?;
        let launch_request = LaunchRequest {
            chamber: chamber.clone(),
            subject: subject.clone(),
            source: admission.program_source,
            config: admission.config,
            study: admission.study_metadata,
            records_to_commit: Some(admission.transaction),
            start_trigger: admission.trigger,
        };
        let info = self
            .launcher
            .launch_session(launch_request, self.archive.lab.clone())
            .await?;
        self.refusals.lock().await.remove(&subject);
        if let Err(error) = self
            .clear_reminders_after_start(chamber.clone(), subject)
            .await
        {
            tracing::error!("{error:#}");
        }
        Ok(StartedSession {
            chamber,
            info,
            warnings: admission.warnings,
        })
    }

    /// Asks the store whether `request` may start, and caches the objections shown to a command line.
    async fn request_admission(&self, request: SessionStartRequest) -> Result<Admission> {
        let subject = request.subject.clone();
        let is_from_command_line = request.overridden_objections.is_none();
        let seen_objections = match request.overridden_objections {
            Some(objections) => Some(objections),
            None => self
                .refusals
                .lock()
                .await
                .get_objections(&subject, monotonic_now()),
        };
        // Whether rehearsals count depends on the board, so it is given time to connect.
        self.chambers
            .get_handle(&request.chamber)?
            .wait_for_identity()
            .await?
            .ok();

        let store_request = StartRequest {
            subject: request.subject,
            chamber: request.chamber,
            protocol: request.protocol,
            settings: request.settings,
            seed: request.seed,
            recorded_master_reinforcers: request.yoked_reinforcers,
            master_chamber: request.master_chamber,
            trigger: request.start_trigger,
            weight: request.weight_grams,
            override_reason: request.override_reason,
            seen_objections,
            seen_phase: request.expected_phase,
        };
        let result = self
            .store
            .run_exclusively(move |store, activity| {
                store.admit_or_record_underweight(&store_request, activity, current_local_time())
            })
            .await;
        if is_from_command_line
            && let Err(error) = &result
            && let objections @ [_, ..] = get_objections(error)
        {
            self.refusals
                .lock()
                .await
                .insert(subject, objections.to_vec(), monotonic_now());
        }
        result
    }

    /// Clears the reminders of `chamber`, and any elsewhere that `subject` was not started.
    async fn clear_reminders_after_start(&self, chamber: String, subject: SubjectId) -> Result<()> {
        let archive = self.archive.clone();
        let rack = self.chambers.rack().clone();
        spawn_blocking(move || {
            for name in rack.chambers.keys() {
                archive.logbook.acknowledge_reminders(name, |reminder| {
                    *name == chamber || reminder.unstarted_subject.as_ref() == Some(&subject)
                })?;
            }
            Ok(())
        })
        .await?
    }

    /// Starts or arms each due subject of a squad in turn, and returns each outcome.
    ///
    /// Fails if the squad cannot be planned, or the client disconnects.
    pub(super) async fn start_squad(
        &self,
        request: SquadStartRequest,
    ) -> Result<Vec<StartAttempt>> {
        let squad = SquadRequest {
            squad: request.squad_number,
            study: request.study,
            seen_subjects: request.expected_subjects,
        };
        let slots = self
            .store
            .query_snapshot(move |snapshot| {
                snapshot.list_due_squad_entries(&squad, current_local_time().date_naive())
            })
            .await?;
        let mut attempts = Vec::new();
        for slot in slots {
            let outcome = match self
                .start_scheduled_session(&slot, request.start_trigger.clone())
                .await
            {
                Ok(started) if started.info.start_trigger.is_some() => StartOutcome::Armed(started),
                Ok(started) => StartOutcome::Started(started),
                Err(error) => {
                    cancellation::ensure_client_connected()?;
                    self.add_failed_start_reminder(&slot, &error).await;
                    StartOutcome::Refused(format_squad_error(&error))
                }
            };
            attempts.push(StartAttempt {
                subject: slot.subject,
                outcome,
            });
        }
        Ok(attempts)
    }

    async fn start_scheduled_session(
        &self,
        slot: &ScheduleEntry,
        start_trigger: Option<String>,
    ) -> Result<StartedSession> {
        let request = SessionStartRequest {
            chamber: slot
                .chamber
                .clone()
                .context("its study gives it no chamber")?,
            subject: slot.subject.clone(),
            expected_phase: slot.phase.clone(),
            start_trigger,
            ..SessionStartRequest::default()
        };
        self.start_session(request).await
    }

    /// Adds a reminder to the chamber of `slot`, where an animal may be waiting, unless it is running.
    async fn add_failed_start_reminder(&self, slot: &ScheduleEntry, error: &anyhow::Error) {
        let Some(chamber) = &slot.chamber else {
            return;
        };
        let subject = &slot.subject;
        let statuses = self.chambers.collect_statuses().await;
        if statuses
            .iter()
            .any(|status| status.current_subject() == Some(subject))
        {
            return;
        }
        let cause = match get_objections(error) {
            [] => format_squad_error(error),
            objections => objections
                .iter()
                .map(|objection| objection.describe(subject))
                .join("; "),
        };
        add_reminder(
            &self.archive,
            chamber,
            Reminder::from_failed_start(subject, &cause),
        )
        .await;
    }
}

/// Returns the objections in `error`, which has none unless it is a [`Refusal`].
fn get_objections(error: &anyhow::Error) -> &[Objection] {
    match error.downcast_ref::<Refusal>() {
        Some(refusal) => refusal.objections(),
        None => &[],
    }
}

/// Formats `error` for a squad's start, which has no `--weight` option.
fn format_squad_error(error: &anyhow::Error) -> String {
    match error.downcast_ref() {
        Some(SessionInputMismatchError::Weight(_)) => format!("{error:#} with `operant weigh`"),
        _ => format!("{error:#}"),
    }
}
