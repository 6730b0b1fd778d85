//! Applies commands to a session that is running or armed, and waits for them to take effect.

use super::ChamberSet;
use crate::chamber::{Chamber, ChamberHandle, SessionSelectionError, require_target_session};
use crate::{cancellation, monotonic_now};
use anyhow::{Context, Result, bail, ensure};
use indexmap::IndexMap;
use operant_api::{ChamberStatus, FinishedSession, SessionInfo, SessionTarget};
use operant_session::runtime::SessionCommand;
use std::ops::ControlFlow;
use std::sync::Arc;
use std::time::Duration;
use tokio::sync::{Mutex, watch};
use tokio::task::spawn_blocking;
use tokio::time::timeout;

/// This is long enough for a session to abandon a board that has stopped responding.
const SEAL_TIMEOUT: Duration = Duration::from_secs(15);
const FIT_WAIT_TIMEOUT: Duration = Duration::from_secs(2);

/// The state of a session's close, which is `None` until the close begins.
type CloseProgress = watch::Receiver<Option<FinishedSession>>;

/// The executor of [`SessionCommand`]s.
pub(super) struct SessionController {
    chambers: Arc<ChamberSet>,
    /// Held throughout a parameter change, so that each is compiled on top of the previous one.
    parameter_change_lock: Mutex<()>,
}

/// The session that a command's target referred to when the command arrived.
struct ResolvedSession {
    info: SessionInfo,
    is_armed: bool,
}

impl SessionController {
    /// Creates a controller for the sessions in `chambers`.
    pub(super) fn new(chambers: Arc<ChamberSet>) -> Self {
        Self {
            chambers,
            parameter_change_lock: Mutex::default(),
        }
    }

    /// Applies `command` to `target`, and returns the chamber's status once it has taken effect.
    ///
    /// Fails if `target` is not the chamber's session, or the command is refused or times out.
    pub(super) async fn execute_command(
        &self,
        target: SessionTarget,
        command: SessionCommand,
    ) -> Result<ChamberStatus> {
        let handle = self.chambers.get_handle(&target.chamber)?;
        self.send_and_wait(handle, &target, command)
            .await
            .with_context(|| format!("chamber {}", target.chamber))?;
        Ok(handle.get_status().await?)
    }

    async fn send_and_wait(
        &self,
        handle: &ChamberHandle,
        target: &SessionTarget,
        command: SessionCommand,
    ) -> Result<()> {
        let session = resolve_session(handle, target, &command).await?;
        let command = match command {
            SessionCommand::Stop if session.is_armed => SessionCommand::Cancel,
            SessionCommand::Cancel if session.info.is_box_check() => SessionCommand::Stop,
            command => command,
        };
        // From here on, the command must not apply to a later session in the same chamber.
        let exact_target = SessionTarget {
            session_directory: Some(session.info.directory),
            ..SessionTarget::default()
        };
        let close_progress = self
            .send_command(handle, exact_target, command.clone())
            .await?;

        match command {
            SessionCommand::Stop => wait_for_seal_and_fits(close_progress).await,
            SessionCommand::Cancel => {
                let has_started = handle.poll_until(SEAL_TIMEOUT, probe_has_started).await?;
                ensure!(!has_started, "it has started");
                wait_for_seal_and_fits(close_progress).await
            }
            // A board that receives nothing makes itself safe, and a note does not need the board.
            SessionCommand::Pause | SessionCommand::AddNote(_) => {
                handle.wait_for_ack_and_sync().await;
                Ok(())
            }
            _ => {
                ensure!(
                    handle.wait_for_ack_and_sync().await,
                    "that has not reached the board. It still may, if the board comes back"
                );
                Ok(())
            }
        }
    }

    /// Passes `command` to the session's driver. A parameter change is first compiled off its thread.
    async fn send_command(
        &self,
        handle: &ChamberHandle,
        target: SessionTarget,
        command: SessionCommand,
    ) -> Result<CloseProgress> {
        let mut compiled_change = None;
        let mut _parameter_change_guard = None;
        if let SessionCommand::SetParameter { name, value } = command.clone() {
            _parameter_change_guard = Some(self.parameter_change_lock.lock().await);
            let target = target.clone();
            let config = handle
                .run_on_thread(move |chamber| {
                    let session = require_target_session(&target, &mut chamber.session)?;
                    anyhow::Ok(session.driver.journal.recorder.snapshot_config())
                })
                .await??;
            compiled_change =
                Some(spawn_blocking(move || config.compile_change(name, &value)).await??);
        }

        cancellation::ensure_client_connected()?;
        handle
            .run_on_thread(move |chamber| {
                let session = require_target_session(&target, &mut chamber.session)?;
                let driver = &mut session.driver;
                let link = &chamber.connection.link;
                match compiled_change {
                    Some(change) => {
                        driver.request_parameter_change(&change, link, monotonic_now())?
                    }
                    None => driver.handle_command(command, link, monotonic_now())?,
                }
                Ok(session.writer.close_progress.clone())
            })
            .await?
    }

    /// Returns the parameters and carried variables of `target`, except those that its study hides.
    pub(super) async fn list_parameters(
        &self,
        target: SessionTarget,
    ) -> Result<IndexMap<String, String>> {
        let handle = self.chambers.get_handle(&target.chamber)?;
        handle
            .run_on_thread(move |chamber| {
                Ok(
                    require_target_session(&target, &mut chamber.session)?
                        .list_visible_parameters(),
                )
            })
            .await?
    }
}

/// Returns the session that `target` names. `command` affects only the advice in an error.
async fn resolve_session(
    handle: &ChamberHandle,
    target: &SessionTarget,
    command: &SessionCommand,
) -> Result<ResolvedSession> {
    let owned_target = target.clone();
    let selection = handle.run_on_thread(move |chamber| {
        let session = require_target_session(&owned_target, &mut chamber.session)?;
        Ok(ResolvedSession {
            info: session.info.clone(),
            is_armed: session.is_armed(),
        })
    });
    match (selection.await?, command) {
        (Ok(session), _) => Ok(session),
        (Err(error @ SessionSelectionError::NoSession), SessionCommand::ManualDelivery(_)) => {
            bail!(
                "{error}; to work a feeder outside a session, use `operant work {} DEVICE`",
                target.chamber
            )
        }
        (Err(error), _) => Err(error.into()),
    }
}

/// Continues while the session is armed, and then returns whether it started instead of closing.
fn probe_has_started(chamber: &mut Chamber) -> ControlFlow<bool, bool> {
    match &chamber.session {
        None => ControlFlow::Break(false),
        Some(session) if session.is_armed() => ControlFlow::Continue(false),
        Some(_) => ControlFlow::Break(true),
    }
}

/// Waits for the seal, and then briefly for the fits; fails if the seal times out.
async fn wait_for_seal_and_fits(mut progress: CloseProgress) -> Result<()> {
    let seal = progress.wait_for(|state| matches!(state, Some(session) if session.is_sealed));
    let is_sealed = matches!(timeout(SEAL_TIMEOUT, seal).await, Ok(Ok(_)));
    ensure!(
        is_sealed,
        "it is stopping, but its session is not on disk yet; see `operant status`"
    );

    let fits =
        progress.wait_for(|state| matches!(state, Some(session) if session.fit_summary.is_some()));
    timeout(FIT_WAIT_TIMEOUT, fits).await.ok();
    Ok(())
}
