//! Claims a chamber, creates a session's directory, and hands the session to the chamber's thread.
//!
//! The guard from [`SessionLauncher::claim_chamber`] must be held until the launch has returned.

use super::ChamberSet;
use super::board_monitor::BoardMonitor;
use super::start_gate::{StartGate, StartGuard};
use crate::archive::Archive;
use crate::log_writer::SessionFiles;
use crate::{cancellation, disk, monotonic_now};
use anyhow::{Context, Result, bail, ensure};
use operant_api::{ChamberStatus, SessionInfo};
use operant_board::{BoardIdentity, StreamToken};
use operant_lab::LabPaths;
use operant_lab::commands::Transaction;
use operant_protocol::engine::{SessionConfig, SessionLimits};
use operant_session::log::{
    LOG_HEADER_LINE, ProgramSource, SessionHeader, SessionOrigin, StudyMetadata, SubjectId,
    current_local_time,
};
use operant_session::runtime::{Journal, SessionDriver};
use std::sync::Arc;
use tokio::task::spawn_blocking;

const HEADER_ONLY_LOG_BYTES: u64 = LOG_HEADER_LINE.len() as u64;

/// Everything that is decided before a session begins.
pub(super) struct LaunchRequest {
    pub chamber: String,
    pub subject: SubjectId,
    pub source: ProgramSource,
    pub config: Arc<SessionConfig>,
    pub study: Option<StudyMetadata>,
    /// The records to commit as the session begins.
    pub records_to_commit: Option<Transaction>,
    pub start_trigger: Option<String>,
}

impl LaunchRequest {
    /// Returns a request to run a generated protocol, to which no study or ceiling applies.
    ///
    /// Fails if `source` does not compile.
    pub(super) fn for_diagnostic(
        chamber: String,
        subject: SubjectId,
        source: ProgramSource,
    ) -> Result<Self> {
        let config = SessionConfig::new(source.compile()?, None, SessionLimits::default(), None)?;
        Ok(Self {
            chamber,
            subject,
            source,
            config: Arc::new(config),
            study: None,
            records_to_commit: None,
            start_trigger: None,
        })
    }
}

/// The steps that every start shares, with or without an animal.
pub(super) struct SessionLauncher {
    pub chambers: Arc<ChamberSet>,
    pub archive: Arc<Archive>,
    pub start_gate: Arc<StartGate>,
    pub board_monitor: Arc<BoardMonitor>,
}

impl SessionLauncher {
    /// Reserves `chamber` and `subject` until the guard is dropped; fails if either is in use.
    pub(super) async fn claim_chamber(
        &self,
        chamber: &str,
        subject: Option<&SubjectId>,
    ) -> Result<StartGuard<'_>> {
        self.chambers.get_handle(chamber)?;
        let guard = self.start_gate.lock_unless_shutting_down().await?;
        for status in self.chambers.collect_statuses().await {
            ensure_no_conflict(&status, chamber, subject)?;
        }
        Ok(guard)
    }

    /// Commits the records of `request`, creates its session's directory in `lab`, and begins it.
    ///
    /// Fails if the board or the disk is not ready, or the client has disconnected.
    pub(super) async fn launch_session(
        &self,
        request: LaunchRequest,
        lab: LabPaths,
    ) -> Result<SessionInfo> {
        let identity = self.verify_board_and_save_backlog(&request).await?;
        self.ensure_disk_space().await?;
        let header = build_header(&request, &identity);
        let launched_at = monotonic_now();

        let LaunchRequest {
            chamber,
            source,
            config,
            records_to_commit: transaction,
            ..
        } = request;
        let journal = Journal::new(source.clone(), config.with_start_time(header.started_at))
            .with_trigger(header.start_trigger.as_deref())?;
        cancellation::ensure_client_connected()?;
        let archive = self.archive.clone();
        let files = spawn_blocking(move || {
            if let Some(transaction) = &transaction {
                archive.store.commit_transaction(transaction)?;
            }
            let directory = lab.create_session(&header, &source.files_to_store())?;
            anyhow::Ok(SessionFiles {
                directory,
                header,
                archive,
            })
        })
        .await??;

        let driver = SessionDriver::new(journal, &files.header, HEADER_ONLY_LOG_BYTES, launched_at);
        let info = self
            .chambers
            .spawn_writer_and_attach_session(&chamber, files, driver, HEADER_ONLY_LOG_BYTES)
            .await?;
        tracing::info!(chamber, session = %info.directory, "started");
        Ok(info)
    }

    /// Waits for the board, saves its late events, and checks that it supports the wiring.
    async fn verify_board_and_save_backlog(
        &self,
        request: &LaunchRequest,
    ) -> Result<BoardIdentity> {
        let chamber = &request.chamber;
        let identity = match self
            .chambers
            .get_handle(chamber)?
            .wait_for_identity()
            .await?
        {
            Ok(identity) => identity,
            Err(error) => bail!("chamber {chamber}: {error}"),
        };
        self.board_monitor.save_late_events(chamber).await?;
        let wiring = &request.config.program.wiring;
        wiring
            .ensure_board_compatible(&identity)
            .with_context(|| format!("chamber {chamber}"))?;
        Ok(identity)
    }

    async fn ensure_disk_space(&self) -> Result<()> {
        let required_mb = self.chambers.rack().min_free_disk_mb;
        let data_directory = self.archive.lab.data.clone();
        let free_mb = spawn_blocking(move || disk::get_free_megabytes(&data_directory)).await??;
        ensure!(
            free_mb >= required_mb,
            "{} has {free_mb} MB of disk space free, and a start needs {required_mb} MB",
            self.archive.lab.data.display()
        );
        Ok(())
    }
}

/// Fails if the chamber that `status` describes prevents a start of `subject` in `chamber`.
fn ensure_no_conflict(
    status: &ChamberStatus,
    chamber: &str,
    subject: Option<&SubjectId>,
) -> Result<()> {
    if let Some(subject) = subject
        && let Some(last_session) = &status.last_session
        && !last_session.is_sealed
        && last_session.info.subject == *subject
    {
        bail!("{subject}'s last session is not on disk yet; see `operant status`");
    }
    let Some(current_subject) = status.current_subject() else {
        return Ok(());
    };
    ensure!(
        status.chamber != chamber,
        "chamber {chamber} is busy with {current_subject} ({}); `operant stop {chamber}` ends that session",
        status.state
    );
    ensure!(
        Some(current_subject) != subject,
        "{current_subject} is in chamber {} already",
        status.chamber
    );
    Ok(())
}

/// Returns the header of a session that begins at the current time on the board with `identity`.
fn build_header(request: &LaunchRequest, identity: &BoardIdentity) -> SessionHeader {
    let origin = if identity.is_simulated {
        SessionOrigin::VirtualBoard
    } else {
        SessionOrigin::Chamber
    };
    SessionHeader {
        origin,
        chamber: Some(request.chamber.clone()),
        board_id: Some(identity.board_id.to_string()),
        study: request.study.clone(),
        start_trigger: request.start_trigger.clone(),
        stream_token: StreamToken(fastrand::u32(..)),
        ..SessionHeader::new(
            request.subject.clone(),
            current_local_time(),
            &request.source,
            &request.config,
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use operant_api::{ChamberState, StartedSession};
    use operant_session::log::SessionDirectory;
    use operant_session::runtime::SessionState;

    #[test]
    fn an_armed_session_reserves_its_chamber_and_its_subject() {
        let armed_subject: SubjectId = "R1".parse().unwrap();
        let other_subject: SubjectId = "R2".parse().unwrap();
        let info = SessionInfo {
            subject: armed_subject.clone(),
            protocol: "FR 1".into(),
            started_at: current_local_time(),
            seed: 1,
            directory: SessionDirectory("R1/session".into()),
            study: None,
            start_trigger: Some("response".into()),
        };
        let status = ChamberStatus {
            chamber: "1".into(),
            state: ChamberState::Session(SessionState::Armed),
            armed_session: Some(StartedSession {
                chamber: "1".into(),
                info,
                warnings: Vec::new(),
            }),
            ..ChamberStatus::default()
        };

        let error = ensure_no_conflict(&status, "1", Some(&other_subject)).unwrap_err();
        assert_eq!(
            error.to_string(),
            "chamber 1 is busy with R1 (armed); `operant stop 1` ends that session"
        );
        let error = ensure_no_conflict(&status, "2", Some(&armed_subject)).unwrap_err();
        assert_eq!(error.to_string(), "R1 is in chamber 1 already");
        assert!(ensure_no_conflict(&status, "2", Some(&other_subject)).is_ok());
    }
}
