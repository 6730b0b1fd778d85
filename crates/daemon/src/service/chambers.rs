//! Owns the handles of the rack's chamber threads, and the operations that span chambers.

use crate::alarms::AlarmSender;
use crate::chamber::{AttachedSession, ChamberHandle};
use crate::connection::BoardConnection;
use crate::log_writer::{LogWriter, SessionFiles};
use crate::port_history;
use crate::yoke::YokeForwarder;
use anyhow::{Context, Result};
use futures_util::future::join_all;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_api::{ChamberStatus, SessionInfo};
use operant_formats::document::SourceFile;
use operant_lab::rack::BoardAddress;
use operant_lab::{LabPaths, Rack, RackActivity};
use operant_session::log::CumulativeRecord;
use operant_session::runtime::SessionDriver;
use std::sync::Arc;
use tokio::task::spawn_blocking;

/// The chambers of a rack, in the rack file's order.
pub(crate) struct ChamberSet {
    rack: Arc<Rack>,
    handles: IndexMap<String, ChamberHandle>,
}

impl ChamberSet {
    /// Spawns a thread for each chamber of `rack`; fails if one cannot be spawned.
    pub(super) fn spawn(
        rack: Arc<Rack>,
        lab: &LabPaths,
        alarm_sender: &AlarmSender,
    ) -> Result<Self> {
        let boards_by_port = port_history::load(lab);
        let mut handles = IndexMap::new();
        for (name, chamber) in &rack.chambers {
            let board_id = match &chamber.address {
                BoardAddress::Board(board_id) => Some(*board_id),
                BoardAddress::Port(path) => boards_by_port
                    .get(&port_history::resolve_port_path(lab, path))
                    .copied(),
            };
            let connection = BoardConnection::new(chamber.address.clone(), board_id);
            let handle = ChamberHandle::spawn(name, connection, alarm_sender.clone())?;
            handles.insert(name.clone(), handle);
        }
        Ok(Self { rack, handles })
    }

    /// Returns the rack's configuration.
    pub(super) fn rack(&self) -> &Arc<Rack> {
        &self.rack
    }

    /// Returns each chamber's handle, by name.
    pub(crate) fn handles(&self) -> &IndexMap<String, ChamberHandle> {
        &self.handles
    }

    /// Returns the handle of the chamber called `name`; fails if the rack has none.
    pub(super) fn get_handle(&self, name: &str) -> Result<&ChamberHandle> {
        self.handles.get(name).with_context(|| {
            let known_names = self.handles.keys().join(", ");
            format!("there is no chamber {name}; the rack has {known_names}")
        })
    }

    /// Reads the wiring file of `chamber`; fails if there is no such chamber, or it is unreadable.
    pub(super) async fn read_wiring(&self, chamber: &str) -> Result<SourceFile> {
        self.get_handle(chamber)?;
        let rack = self.rack.clone();
        let chamber = chamber.to_owned();
        spawn_blocking(move || rack.read_wiring(&rack.chambers[&chamber])).await?
    }

    /// Returns each chamber's status, without the logbook's reminders and box check.
    ///
    /// A chamber whose thread does not respond is reported as offline.
    pub(crate) async fn collect_statuses(&self) -> Vec<ChamberStatus> {
        join_all(
            self.handles
                .iter()
                .map(async |(name, handle)| match handle.get_status().await {
                    Ok(status) => status,
                    Err(error) => ChamberStatus {
                        chamber: name.clone(),
                        connection_error: Some(error.to_string()),
                        ..ChamberStatus::default()
                    },
                }),
        )
        .await
    }

    /// Returns each chamber's cumulative record; `None` if it has none, or does not respond.
    pub(super) async fn collect_cumulative_records(&self) -> Vec<Option<CumulativeRecord>> {
        join_all(self.handles.values().map(async |handle| {
            handle
                .run_on_thread(|chamber| chamber.get_cumulative_record())
                .await
                .unwrap_or(None)
        }))
        .await
    }

    /// Returns each chamber's kind of board and open session. A failed chamber has neither.
    pub(super) async fn collect_activity(&self) -> RackActivity {
        let replies = join_all(
            self.handles
                .values()
                .map(|handle| handle.run_on_thread(|chamber| chamber.get_activity())),
        )
        .await;
        let mut activity = RackActivity::default();
        for (name, reply) in self.handles.keys().zip(replies) {
            let Ok(chamber_activity) = reply else {
                continue;
            };
            if let Some(board_kind) = chamber_activity.board_kind {
                activity.boards.insert(name.clone(), board_kind);
            }
            activity
                .sessions
                .extend(chamber_activity.open_animal_session);
        }
        activity
    }

    /// Spawns a log writer for `files`, and hands the session to the thread of `chamber_name`.
    ///
    /// The log is truncated to `log_length` bytes. A yoked session is also registered with its
    /// master's chamber. Fails if the log cannot be opened, or a chamber does not respond.
    pub(super) async fn spawn_writer_and_attach_session(
        &self,
        chamber_name: &str,
        files: SessionFiles,
        driver: SessionDriver,
        log_length: u64,
    ) -> Result<SessionInfo> {
        let handle = self.get_handle(chamber_name)?;
        let info = SessionInfo::new(&files.header, &files.directory);
        let waker = handle.waker.clone();

        let mut forwarder = None;
        let mut master_events = None;
        if let Some(master) = &files.header.master {
            let (sender, receiver) = crossbeam_channel::unbounded();
            let mut new_forwarder = YokeForwarder::new(master.clone(), sender, waker.clone());
            if driver.has_started() || files.header.start_trigger.is_none() {
                new_forwarder.mark_master_started();
            }
            forwarder = Some(new_forwarder);
            master_events = Some(receiver);
        }

        let session = AttachedSession {
            master_events,
            dispatched_alarm_count: driver.journal.summary_builder.alarms().len(),
            driver: driver
                .with_recovery_and_alarm_settings(self.rack.recovery, self.rack.thresholds),
            writer: spawn_blocking(move || LogWriter::spawn(files, log_length, waker)).await??,
            info: info.clone(),
        };
        handle
            .run_on_thread(|chamber| chamber.attach_session(session))
            .await?;
        if let Some(forwarder) = forwarder
            && let Some(master_handle) = self.handles.get(forwarder.master_chamber())
        {
            master_handle
                .run_on_thread(|chamber| chamber.yoke_forwarders.push(forwarder))
                .await?;
        }
        Ok(info)
    }

    /// Suspends every open session, and waits until that is on the disk or times out.
    pub(super) async fn suspend_sessions(&self) {
        join_all(self.handles.values().map(async |handle| {
            let suspension = handle.run_on_thread(|chamber| {
                if let Some(session) = &mut chamber.session {
                    session.driver.suspend_for_shutdown();
                }
            });
            suspension.await.ok();
            handle.wait_for_ack_and_sync().await;
        }))
        .await;
    }
}
