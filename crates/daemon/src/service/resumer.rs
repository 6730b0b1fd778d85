//! Resumes the sessions that a previous daemon left open.
//!
//! Recent sessions are resumed before the daemon serves requests. The rest of the data directory is
//! searched afterwards, in the background, so that a large lab does not delay a restart.

use super::ChamberSet;
use super::reminders::add_reminder;
use super::start_gate::StartGate;
use crate::alarms::AlarmSender;
use crate::archive::Archive;
use crate::monotonic_now;
use crate::recovery::{self, ResumableSession, SessionsBySeal};
use anyhow::Result;
use operant_api::Reminder;
use operant_board::Micros;
use operant_lab::{find_sessions, search_sessions};
use operant_session::log::{SessionDirectory, current_local_time};
use operant_session::runtime::SessionDriver;
use std::sync::Arc;
use std::thread;
use tokio::task::spawn_blocking;

/// The task that finds open sessions at startup, and hands them to their chambers.
pub(super) struct SessionResumer {
    pub chambers: Arc<ChamberSet>,
    pub archive: Arc<Archive>,
    pub start_gate: Arc<StartGate>,
    pub alarm_sender: AlarmSender,
}

impl SessionResumer {
    /// Resumes the recent open sessions, and spawns the search for older ones.
    ///
    /// Fails if the data directory cannot be listed, or a chamber does not respond.
    pub(super) async fn resume_sessions(self) -> Result<()> {
        let lab = &self.archive.lab;
        let (recent, older) = lab.partition_latest_and_older_sessions()?;
        let (sealed, unsealed) = recent.into_iter().partition(SessionDirectory::is_sealed);
        let mut sessions = SessionsBySeal {
            unsealed,
            presumed_sealed: sealed,
        };
        // An interrupted box check is resumed too, so that its pellets are counted.
        for box_check in find_sessions(&lab.to_box_check_lab().data).unwrap_or_default() {
            if !box_check.is_sealed() {
                sessions.unsealed.push(box_check);
            }
        }
        let already_verified_count = sessions.presumed_sealed.len();
        sessions.presumed_sealed.extend(older);
        self.recover_sessions(&sessions).await?;

        tokio::spawn(async move {
            let search =
                self.resume_older_sessions(sessions.presumed_sealed, already_verified_count);
            if let Err(error) = search.await {
                tracing::error!("cannot search for older open sessions: {error:#}");
            }
        });
        Ok(())
    }

    /// Resumes any open session in `directories`, whose first `already_verified_count` are known to be
    /// sealed, and then starts the fits that are missing.
    async fn resume_older_sessions(
        self,
        directories: Vec<SessionDirectory>,
        already_verified_count: usize,
    ) -> Result<()> {
        let sessions =
            spawn_blocking(move || partition_by_seal(directories, already_verified_count)).await?;
        self.recover_sessions(&sessions).await?;
        // This has its own thread, so that it cannot delay the daemon's exit.
        let archive = self.archive;
        thread::Builder::new()
            .name("refit".into())
            .spawn(move || recovery::fit_unfitted_sessions(&archive, sessions.presumed_sealed))?;
        Ok(())
    }

    /// Resumes or closes each unsealed session, and adds a reminder for any that can be neither.
    async fn recover_sessions(&self, sessions: &SessionsBySeal) -> Result<()> {
        let _start_guard = self.start_gate.block_starts().await;
        let mut busy_chambers = Vec::new();
        for status in self.chambers.collect_statuses().await {
            if status.current_session().is_some() {
                busy_chambers.push(status.chamber);
            }
        }
        let mut recovered = recovery::recover_sessions(
            &self.archive,
            self.chambers.rack(),
            &self.alarm_sender,
            sessions,
            &busy_chambers,
        );

        for (chamber_name, closing) in recovered.closing_sessions_by_chamber {
            let Some(handle) = self.chambers.handles().get(&chamber_name) else {
                continue;
            };
            handle
                .run_on_thread(|chamber| {
                    chamber.last_session.get_or_insert(closing);
                })
                .await?;
        }
        // Masters go first, because a yoked session treats an empty master chamber as an ended session.
        recovered
            .resumable
            .sort_by_key(|_, session| session.files.header.master.is_some());
        for (chamber, session) in recovered.resumable {
            self.resume_session(&chamber, session).await;
        }
        for (chamber, warning) in recovered.damaged_header_warnings_by_chamber {
            add_reminder(&self.archive, &chamber, Reminder::new(warning)).await;
        }
        Ok(())
    }

    /// Attaches `session` to `chamber`, and logs the outcome.
    async fn resume_session(&self, chamber: &str, session: ResumableSession) {
        let ResumableSession { files, replay } = session;
        // The conversion fails if the calendar clock has gone back past the session's start.
        let elapsed = (current_local_time() - files.header.started_at)
            .to_std()
            .ok()
            .map(Micros::from);
        let log_length = replay.matched_byte_count;
        let driver = SessionDriver::new(replay.journal, &files.header, log_length, monotonic_now())
            .into_resumed_after_daemon_restart(elapsed);
        match self
            .chambers
            .spawn_writer_and_attach_session(chamber, files, driver, log_length)
            .await
        {
            Ok(info) => {
                tracing::info!(chamber, session = %info.directory, "taking up an open session")
            }
            Err(error) => tracing::error!(chamber, "cannot take up its open session: {error:#}"),
        }
    }
}

/// Checks the seal of each of `directories` after the first `already_verified_count`.
///
/// A directory that is not sealed is searched for sessions, because it may only contain some.
fn partition_by_seal(
    mut directories: Vec<SessionDirectory>,
    already_verified_count: usize,
) -> SessionsBySeal {
    let mut unsealed = Vec::new();
    for directory in
        directories.extract_if(already_verified_count.., |directory| !directory.is_sealed())
    {
        unsealed.extend(search_sessions(&directory.0).sessions);
    }
    directories.extend(unsealed.extract_if(.., |directory| directory.is_sealed()));
    SessionsBySeal {
        unsealed,
        presumed_sealed: directories,
    }
}
