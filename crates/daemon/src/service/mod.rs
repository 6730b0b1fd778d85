//! Handles the requests that clients send through the socket or the live page.
//!
//! [`Service`] only dispatches; each job belongs to a component in a submodule. A task that holds
//! several locks must take the [`StartGate`] first, and only then the lock of the [`StoreAccess`] or
//! of the [`SessionController`].

mod board_monitor;
mod chambers;
mod control;
mod diagnostics;
mod feeders;
mod launcher;
mod refusals;
mod reminders;
mod resumer;
mod start_gate;
mod starter;
mod status;
mod store_access;
mod subject_commands;

pub(crate) use chambers::ChamberSet;
pub(crate) use status::StatusReporter;

use crate::archive::Archive;
use crate::{alarms, cancellation};
use anyhow::{Context, Result};
use board_monitor::BoardMonitor;
use control::SessionController;
use diagnostics::DiagnosticRunner;
use feeders::FeederInventory;
use launcher::SessionLauncher;
use operant_api::Request;
use operant_lab::{LabPaths, Rack};
use operant_protocol::library;
use resumer::SessionResumer;
use serde_json::{Value, to_value};
use sha2::{Digest, Sha256};
use start_gate::StartGate;
use starter::SessionStarter;
use std::sync::Arc;
use store_access::StoreAccess;
use subject_commands::SubjectCommandExecutor;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// The daemon's components, behind one entry point for requests.
pub(crate) struct Service {
    pub archive: Arc<Archive>,
    pub chambers: Arc<ChamberSet>,
    pub status_reporter: StatusReporter,
    pub board_monitor: Arc<BoardMonitor>,
    page_url: String,
    start_gate: Arc<StartGate>,
    store: Arc<StoreAccess>,
    controller: Arc<SessionController>,
    starter: SessionStarter,
    diagnostics: DiagnosticRunner,
    feeders: FeederInventory,
    subject_commands: SubjectCommandExecutor,
}

impl Service {
    /// Spawns the threads of `rack`, and resumes the sessions that were left open in `lab`.
    ///
    /// Fails if a thread cannot be spawned, or the data directory cannot be read.
    pub(crate) async fn start(rack: Rack, lab: LabPaths, page_url: String) -> Result<Self> {
        let rack = Arc::new(rack);
        let (alarm_sender, alarm_receiver) = mpsc::unbounded_channel();
        tokio::spawn(alarms::dispatch_alarms(alarm_receiver, rack.clone()));
        let chambers = Arc::new(ChamberSet::spawn(rack.clone(), &lab, &alarm_sender)?);
        let archive = Arc::new(Archive::open_and_start_backup(lab, rack)?);
        let service = Self::new(chambers, archive, page_url);

        let resumer = SessionResumer {
            chambers: service.chambers.clone(),
            archive: service.archive.clone(),
            start_gate: service.start_gate.clone(),
            alarm_sender,
        };
        resumer.resume_sessions().await?;
        Ok(service)
    }

    /// Connects the components to each other.
    fn new(chambers: Arc<ChamberSet>, archive: Arc<Archive>, page_url: String) -> Self {
        let start_gate = Arc::new(StartGate::default());
        let store = Arc::new(StoreAccess::new(chambers.clone(), archive.clone()));
        let controller = Arc::new(SessionController::new(chambers.clone()));
        let board_monitor = Arc::new(BoardMonitor {
            chambers: chambers.clone(),
            archive: archive.clone(),
            start_gate: start_gate.clone(),
        });
        let launcher = Arc::new(SessionLauncher {
            chambers: chambers.clone(),
            archive: archive.clone(),
            start_gate: start_gate.clone(),
            board_monitor: board_monitor.clone(),
        });
        Self {
            status_reporter: StatusReporter::new(chambers.clone(), archive.clone()),
            starter: SessionStarter {
                chambers: chambers.clone(),
                archive: archive.clone(),
                store: store.clone(),
                launcher: launcher.clone(),
                refusals: Default::default(),
            },
            diagnostics: DiagnosticRunner {
                chambers: chambers.clone(),
                lab: archive.lab.clone(),
                launcher,
                controller: controller.clone(),
            },
            feeders: FeederInventory {
                chambers: chambers.clone(),
                archive: archive.clone(),
            },
            subject_commands: SubjectCommandExecutor {
                chambers: chambers.clone(),
                archive: archive.clone(),
                start_gate: start_gate.clone(),
                store: store.clone(),
                controller: controller.clone(),
            },
            archive,
            chambers,
            board_monitor,
            page_url,
            start_gate,
            store,
            controller,
        }
    }

    /// Parses `request_json` as a [`Request`], executes it, and returns the response as JSON.
    pub(crate) async fn handle_request(&self, request_json: &[u8]) -> Result<Value> {
        let request =
            serde_json::from_slice(request_json).context("the daemon cannot read the request")?;
        cancellation::ensure_client_connected()?;
        let response = match request {
            Request::StartSession(request) => to_value(self.starter.start_session(request).await?),
            Request::StartSquad(request) => to_value(self.starter.start_squad(request).await?),
            Request::ControlSession { target, control } => {
                to_value(self.controller.execute_command(target, control).await?)
            }
            Request::GetParameters(target) => {
                to_value(self.controller.list_parameters(target).await?)
            }

            Request::GetStatus => to_value(self.status_reporter.get_rack_status().await),
            Request::GetTraces => to_value(self.chambers.collect_cumulative_records().await),
            Request::GetPageUrl => to_value(&self.page_url),
            Request::GetReportsUrl => to_value(format!(
                "/reports/{}/index.html",
                self.derive_reports_url_key()
            )),
            Request::ListProtocols => {
                let rack_path = self.chambers.rack().path.clone();
                let protocols =
                    spawn_blocking(move || library::load_available_protocols(&rack_path));
                to_value(protocols.await??)
            }

            Request::GetDailySchedule => {
                to_value(self.store.compute_current_daily_schedule().await?)
            }
            Request::GetSubjectChoices { subject, study } => {
                to_value(self.store.list_subject_form_options(subject, study).await?)
            }
            Request::GetCarriedValues { subject } => {
                to_value(self.store.list_carried_values(subject).await?)
            }
            Request::ListRecords { subject } => {
                to_value(self.store.list_record_lines(subject).await?)
            }
            Request::RevealBlindingKey(request) => {
                to_value(self.store.reveal_blinding_key(request).await?)
            }
            Request::ImportWeights {
                weighings,
                is_confirmed,
            } => {
                let description = self
                    .store
                    .run_exclusively(move |store, _| store.record_weights(weighings, is_confirmed));
                to_value(description.await?)
            }
            Request::ApplySubjectCommand { subject, command } => {
                to_value(self.subject_commands.execute(subject, command).await?)
            }

            Request::ListFeeders => to_value(self.feeders.list_feeders().await?),
            Request::RecordRefill(request) => to_value(self.feeders.record_refill(request).await?),
            Request::ListOutputs { chamber } => {
                to_value(self.diagnostics.list_outputs(&chamber).await?)
            }
            Request::DriveOutput(request) => to_value(
                self.diagnostics
                    .start_manual_output_session(request)
                    .await?,
            ),
            Request::StartBoxCheck {
                chamber,
                input_timeout_s,
            } => to_value(
                self.diagnostics
                    .start_box_check(chamber, input_timeout_s)
                    .await?,
            ),
            Request::AcknowledgeReminders { chamber, reminders } => {
                self.chambers.get_handle(&chamber)?;
                to_value(reminders::acknowledge_reminders(&self.archive, chamber, reminders).await?)
            }
        };
        Ok(response?)
    }

    /// Returns the key in the reports' URLs: a hash of the page's token, which cannot drive a chamber.
    pub(crate) fn derive_reports_url_key(&self) -> String {
        hex::encode(Sha256::digest(format!("reports {}", self.page_url)))
    }

    /// Makes every chamber safe, and leaves every open session ready for the next daemon.
    pub(crate) async fn shut_down(&self) {
        // A start that is blocked on the disk must not keep the other chambers running.
        timeout(
            crate::chamber::BOARD_TIMEOUT,
            self.start_gate.close_for_shutdown(),
        )
        .await
        .ok();
        self.chambers.suspend_sessions().await;
    }
}
