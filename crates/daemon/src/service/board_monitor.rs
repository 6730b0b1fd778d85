//! Monitors boards between sessions: records which board is on each port, and saves late events.
//!
//! Late events are those that a board still holds of a session that closed without it. A new session
//! erases them, so they must be saved before any start.

use super::ChamberSet;
use super::reminders::add_reminder;
use super::start_gate::StartGate;
use crate::archive::Archive;
use crate::chamber::{Chamber, ChamberHandle};
use crate::monotonic_now;
use crate::port_history::{self, BoardsByPort};
use anyhow::{Context, Result, ensure};
use operant_api::Reminder;
use operant_board::{
    BoardMessage, BoardStatus, CommandKind, EventRecord, MarkCommand, SequenceNumber,
};
use operant_lab::rack::BoardAddress;
use operant_session::log::SessionDirectory;
use operant_session::runtime::PostCloseEventWriter;
use std::fs;
use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
/// A full backlog takes one or two seconds to download.
const DOWNLOAD_TIMEOUT: Duration = Duration::from_secs(10);

/// The background task that monitors idle boards.
pub(crate) struct BoardMonitor {
    pub(super) chambers: Arc<ChamberSet>,
    pub(super) archive: Arc<Archive>,
    pub(super) start_gate: Arc<StartGate>,
}

/// A session that closed without its board, which has since reconnected.
struct SessionAwaitingLateEvents {
    board_status: BoardStatus,
    directory: SessionDirectory,
}

impl BoardMonitor {
    /// Polls the boards, and logs any failure. Never returns.
    pub(crate) async fn poll_ports_and_save_late_events(&self) {
        let mut saved_ports = port_history::load(&self.archive.lab);
        loop {
            if let Err(error) = self.update_port_history(&mut saved_ports).await {
                tracing::error!("{error:#}");
            }
            for chamber in self.chambers.handles().keys() {
                if let Ok(Some(_)) = self.find_session_awaiting_late_events(chamber).await {
                    let _start_guard = self.start_gate.block_starts().await;
                    if let Err(error) = self.save_late_events(chamber).await {
                        tracing::error!("{error:#}");
                    }
                }
            }
            sleep(POLL_INTERVAL).await;
        }
    }

    /// Saves the board on each port, and updates `saved_ports`, if any differs from it.
    async fn update_port_history(&self, saved_ports: &mut BoardsByPort) -> Result<()> {
        let lab = &self.archive.lab;
        let mut current_ports = saved_ports.clone();
        for (name, handle) in self.chambers.handles() {
            if let BoardAddress::Port(path) = &self.chambers.rack().chambers[name].address
                && let Some(board_id) = handle
                    .run_on_thread(|chamber| chamber.connection.assigned_board_id)
                    .await?
            {
                current_ports.insert(port_history::resolve_port_path(lab, path), board_id);
            }
        }
        if current_ports != *saved_ports {
            let lab = lab.clone();
            let ports_to_save = current_ports.clone();
            spawn_blocking(move || port_history::save(&lab, &ports_to_save)).await??;
            *saved_ports = current_ports;
        }
        Ok(())
    }

    /// Returns the session that closed without the board of `chamber`, if that is connected and idle.
    async fn find_session_awaiting_late_events(
        &self,
        chamber: &str,
    ) -> Result<Option<SessionAwaitingLateEvents>> {
        let handle = self.chambers.get_handle(chamber)?;
        let Some(board_status) = handle
            .run_on_thread(|chamber| chamber.get_idle_board_status())
            .await?
        else {
            return Ok(None);
        };
        let link_path = self.get_pending_link_path(&board_status);
        let Ok(link_target) = spawn_blocking(move || fs::read_link(link_path)).await? else {
            return Ok(None);
        };
        Ok(Some(SessionAwaitingLateEvents {
            board_status,
            directory: SessionDirectory(link_target),
        }))
    }

    fn get_pending_link_path(&self, board_status: &BoardStatus) -> PathBuf {
        let board_id = board_status.identity.board_id.to_string();
        self.archive.lab.session_awaiting_board_link_path(&board_id)
    }

    /// Saves any late events that the board of `chamber` holds. The caller must hold the start gate.
    ///
    /// Fails if the board stops responding, or the events cannot be written.
    pub(super) async fn save_late_events(&self, chamber: &str) -> Result<()> {
        let Some(SessionAwaitingLateEvents {
            board_status,
            directory,
        }) = self.find_session_awaiting_late_events(chamber).await?
        else {
            return Ok(());
        };
        let error_context =
            format!("chamber {chamber}: cannot save what its board holds of {directory}");
        let data_directory = self.archive.lab.data.clone();
        match spawn_blocking(move || PostCloseEventWriter::open(&data_directory, directory)).await?
        {
            Ok(writer) if Some(writer.stream_token) == board_status.stream_token => {
                self.save_events_and_close_stream(chamber, board_status, writer, error_context)
                    .await?;
            }
            // The board has begun another stream, so the events are gone.
            Ok(_) => {}
            // A session that has been deleted or damaged must not make the chamber unusable.
            Err(error) => tracing::error!("{error_context}: {error:#}"),
        }
        let link_path = self.get_pending_link_path(&board_status);
        Ok(spawn_blocking(move || fs::remove_file(link_path)).await??)
    }

    /// Copies the events that `writer` lacks from the board of `chamber`, and closes their stream.
    async fn save_events_and_close_stream(
        &self,
        chamber: &str,
        board_status: BoardStatus,
        writer: PostCloseEventWriter,
        error_context: String,
    ) -> Result<()> {
        let handle = self.chambers.get_handle(chamber)?;
        let first_sequence = writer
            .first_missing_sequence
            .max(board_status.oldest_retained);
        let records = download_events(handle, board_status, first_sequence).await?;
        let stored_event_count = SequenceNumber(first_sequence.0 + records.len() as u32);
        ensure!(
            stored_event_count >= board_status.event_count,
            "{error_context}: it stopped answering"
        );

        let description = spawn_blocking(move || writer.save_events(first_sequence, &records))
            .await?
            .context(error_context)?;
        if let Some(description) = description {
            add_reminder(&self.archive, chamber, Reminder::new(description)).await;
        }
        self.archive.request_backup_pass();
        handle
            .run_on_thread(move |chamber| close_stream(chamber, &board_status, stored_event_count))
            .await?;
        Ok(())
    }
}

/// Returns the board's consecutive events from `first_sequence`; on a timeout, those received so far.
async fn download_events(
    handle: &ChamberHandle,
    board_status: BoardStatus,
    first_sequence: SequenceNumber,
) -> Result<Vec<EventRecord>> {
    handle
        .run_on_thread(move |chamber| {
            chamber.captured_messages = Some(Vec::new());
            let link = &mut chamber.connection.link;
            link.queue_command(
                board_status.stream_token,
                CommandKind::Resend(first_sequence),
            );
            link.schedule_heartbeat_by(monotonic_now());
        })
        .await?;
    handle
        .poll_until(DOWNLOAD_TIMEOUT, probe_download_complete)
        .await?;
    let messages = handle
        .run_on_thread(|chamber| chamber.captured_messages.take())
        .await?;

    let mut records = Vec::new();
    for message in messages.unwrap_or_default() {
        let BoardMessage::Events {
            first_sequence: batch_start,
            records: batch,
            ..
        } = message
        else {
            continue;
        };
        let next_sequence = first_sequence.0 + records.len() as u32;
        // A batch that starts after `next_sequence` would leave a gap, so it is skipped.
        if let Some(duplicate_count) = next_sequence.checked_sub(batch_start.0) {
            records.extend(batch.into_iter().skip(duplicate_count as usize));
        }
    }
    Ok(records)
}

/// Breaks once the latest captured message is a status with nothing left to send.
fn probe_download_complete(chamber: &mut Chamber) -> ControlFlow<()> {
    if let Some(messages) = &chamber.captured_messages
        && let Some(BoardMessage::Status(status)) = messages.last()
        && status.next_to_send == status.event_count
    {
        return ControlFlow::Break(());
    }
    ControlFlow::Continue(())
}

/// Acknowledges the stored events and closes the stream, because an open stream prevents flashing.
fn close_stream(chamber: &mut Chamber, status: &BoardStatus, stored_event_count: SequenceNumber) {
    let link = &mut chamber.connection.link;
    link.queue_command(
        status.stream_token,
        CommandKind::Ping {
            number: status.ping_number,
            stored_event_count,
        },
    );
    link.queue_command(
        status.stream_token,
        CommandKind::Mark {
            number: status.applied_mark_count,
            mark: MarkCommand::Close,
        },
    );
}
