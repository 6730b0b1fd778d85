//! Validates an operator's commands, and queues the marks that carry them out.
//!
//! A command that affects the chamber takes effect when the board puts its mark in the stream.

use super::SessionDriver;
use crate::runtime::link::BoardLink;
use crate::runtime::recorder::CompiledParameterChange;
use crate::runtime::{JournalEntry, MarkCode};
use anyhow::{Context, Result, bail, ensure};
use operant_board::{BoardStatus, MarkCommand, Micros, SafeCause};
use serde::{Deserialize, Serialize};

const MAX_NOTE_CHARS: usize = 2000;
/// A command other than a stop is refused while this many marks are queued.
const MAX_QUEUED_COMMANDS: usize = 32;

/// An operator's command to a running session.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SessionCommand {
    /// Makes the chamber safe and ends the session.
    Stop,
    /// Ends an armed session, but not one that has begun.
    Cancel,
    /// Makes the chamber safe until the operator resumes the session.
    Pause,
    /// Continues a paused or interrupted session.
    Resume,
    /// Delivers one pulse of the named dispenser, or else of the first that gives food.
    #[serde(rename = "give")]
    ManualDelivery(Option<String>),
    /// Adds a note to the log.
    #[serde(rename = "note")]
    AddNote(String),
    /// Changes a parameter of the protocol.
    #[serde(rename = "set")]
    SetParameter {
        /// The parameter's name.
        name: String,
        /// The new value, as it would be written in a protocol file.
        value: String,
    },
}

impl SessionDriver {
    /// Accepts `command`, or fails with the reason that it cannot be carried out.
    ///
    /// [`SessionCommand::SetParameter`] compiles the protocol, which a chamber's thread must not
    /// do. That thread calls [`Self::request_parameter_change`] instead.
    pub fn handle_command(
        &mut self,
        command: SessionCommand,
        link: &BoardLink,
        now: Micros,
    ) -> Result<()> {
        let recorder = &self.journal.recorder;
        match command {
            SessionCommand::Cancel => {
                ensure!(recorder.is_awaiting_trigger(), "it has started");
                self.queue_operator_mark(MarkCode::CancelArmedSession.to_command())?;
            }
            SessionCommand::Stop => self.queue_stop(),
            // After the end there is nothing to resume, but pellets may still be falling.
            SessionCommand::Pause if recorder.has_protocol_ended() => self.queue_stop(),
            _ if recorder.has_protocol_ended() => bail!("the session has ended"),
            SessionCommand::Pause => self.queue_pause()?,
            SessionCommand::Resume => self.queue_resume(link, now)?,
            SessionCommand::ManualDelivery(name) => {
                self.queue_manual_delivery(name.as_deref(), link, now)?
            }
            SessionCommand::AddNote(text) => self.add_note(text.trim())?,
            SessionCommand::SetParameter { name, value } => {
                let change = recorder.snapshot_config().compile_change(name, &value)?;
                self.request_parameter_change(&change, link, now)?;
            }
        }
        Ok(())
    }

    /// Logs a request for `change`. Its mark is sent once the request is on disk, so that a log
    /// never has the mark without the request.
    ///
    /// Fails if the session has ended, the board is not responding, the session has had the maximum
    /// number of changes, or another change was accepted while `change` was being compiled.
    pub fn request_parameter_change(
        &mut self,
        change: &CompiledParameterChange,
        link: &BoardLink,
        now: Micros,
    ) -> Result<()> {
        ensure!(
            !self.journal.recorder.has_protocol_ended(),
            "the session has ended"
        );
        require_board_status(link, now)?;
        let changes = &mut self.journal.recorder.parameter_changes;
        let request_count = changes.request_count();
        ensure!(
            request_count < MarkCode::MAX_PARAMETER_CHANGES,
            "a session can have {request_count} changes at most"
        );
        changes.stage_compiled_change(change)?;
        self.journal
            .record_entry(JournalEntry::ParameterChangeRequest {
                name: &change.name,
                value: &change.value,
            });
        self.flush_tracker
            .block_changes_until_synced(&self.journal.pending_bytes);
        Ok(())
    }

    /// Makes the chamber safe, and leaves the session for the next daemon to resume.
    pub fn suspend_for_shutdown(&mut self) {
        self.is_shutting_down = true;
        if !self.journal.recorder.has_protocol_ended() {
            self.mark_sender
                .push(MarkCommand::EnterSafeState(SafeCause::Shutdown));
        }
    }

    /// Requests a sync, and returns whether every command is acknowledged and the log is on disk.
    pub fn request_sync_and_check_complete(&mut self) -> bool {
        self.request_sync();
        self.are_commands_acknowledged() && self.is_log_synced()
    }

    /// Returns whether the board has acknowledged every command.
    pub fn are_commands_acknowledged(&self) -> bool {
        self.mark_sender.is_empty()
            && self
                .journal
                .recorder
                .next_parameter_change_index()
                .is_none()
    }

    /// Queues a stop unless one is queued already. A stop is never refused.
    fn queue_stop(&mut self) {
        let stop = MarkCommand::EnterSafeState(SafeCause::Stopped);
        if !self.mark_sender.contains(stop) {
            self.mark_sender.push(stop);
        }
    }

    fn queue_pause(&mut self) -> Result<()> {
        self.require_not_armed()?;
        if let Some(safe_state) = self.journal.recorder.safe_state() {
            ensure!(
                safe_state.cause != SafeCause::Paused,
                "it is paused already"
            );
        }
        self.queue_operator_mark(MarkCommand::EnterSafeState(SafeCause::Paused))
    }

    fn queue_resume(&mut self, link: &BoardLink, now: Micros) -> Result<()> {
        let status = require_board_status(link, now)?;
        ensure!(
            self.journal.recorder.safe_state().is_some(),
            "it is running already"
        );
        ensure!(
            status.has_backlog_capacity,
            "the board's backlog is nearly full: make room on the disk first"
        );
        self.queue_operator_mark(MarkCommand::Resume)
    }

    /// Queues one pulse of `device_name`, or of the first food dispenser if it is `None`.
    fn queue_manual_delivery(
        &mut self,
        device_name: Option<&str>,
        link: &BoardLink,
        now: Micros,
    ) -> Result<()> {
        self.require_not_armed()?;
        require_board_status(link, now)?;
        let recorder = &self.journal.recorder;
        ensure!(
            recorder.safe_state().is_none(),
            "the chamber is safe; resume the session first"
        );

        let program = recorder.program();
        let device_id = match device_name {
            Some(name) => program
                .wiring
                .find_device_by_name(name)
                .filter(|&id| program.has_pulse_width(id)),
            None => program
                .wiring
                .find_device(|device| device.counts_pulses_as_pellets),
        };
        let Some(device_id) = device_id else {
            bail!(
                "the wiring has no dispenser {}",
                device_name.unwrap_or("for food")
            );
        };
        ensure!(
            !recorder.engine().would_drop_pulse(device_id),
            "{} is running, or locked out; try again when it is free",
            device_name.unwrap_or(&program.wiring.devices[device_id].name)
        );
        self.queue_operator_mark(MarkCode::ManualDelivery(device_id).to_command())
    }

    fn add_note(&mut self, text: &str) -> Result<()> {
        ensure!(!text.is_empty(), "the note is empty");
        ensure!(
            text.chars().count() <= MAX_NOTE_CHARS,
            "a note is at most {MAX_NOTE_CHARS} characters"
        );
        let single_line = text.replace(char::is_control, " ");
        self.journal.record_entry(JournalEntry::Note(&single_line));
        self.request_sync();
        Ok(())
    }

    fn queue_operator_mark(&mut self, mark: MarkCommand) -> Result<()> {
        ensure!(
            self.mark_sender.len() < MAX_QUEUED_COMMANDS,
            "{MAX_QUEUED_COMMANDS} commands are waiting for the board already"
        );
        self.mark_sender.push(mark);
        Ok(())
    }

    fn require_not_armed(&self) -> Result<()> {
        ensure!(
            !self.journal.recorder.is_awaiting_trigger(),
            "it is armed, and its session has not begun"
        );
        Ok(())
    }
}

/// Returns the board's current status, or fails if the board is not responding.
fn require_board_status(link: &BoardLink, now: Micros) -> Result<BoardStatus> {
    link.unexpired_status(now)
        .context("the board is not answering")
}
