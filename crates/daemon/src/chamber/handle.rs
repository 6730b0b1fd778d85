//! Lets asynchronous tasks run jobs on a chamber's thread, and wait for its board.

use super::{Chamber, ChamberJob};
use crate::alarms::AlarmSender;
use crate::connection::{BoardConnection, ConnectionError};
use crate::monotonic_now;
use crate::serial::Waker;
use crossbeam_channel::Sender;
use operant_api::ChamberStatus;
use operant_board::BoardIdentity;
use std::ops::ControlFlow;
use std::time::Duration;
use std::{io, thread};
use tokio::sync::oneshot;
use tokio::time::{self, Instant};

/// The time that a board has to respond, or to acknowledge a command.
pub(crate) const BOARD_TIMEOUT: Duration = Duration::from_millis(1500);
/// A thread that takes longer than this to run a job is considered to have failed.
const CALL_TIMEOUT: Duration = Duration::from_secs(5);
const POLL_INTERVAL: Duration = Duration::from_millis(3);

/// The error for a chamber whose thread has exited or is blocked.
#[derive(Debug, thiserror::Error)]
#[error("chamber {chamber} has failed and is safe; restart the daemon")]
pub(crate) struct ChamberUnavailableError {
    chamber: String,
}

/// A handle to a chamber's thread, which exits when the handle is dropped.
pub(crate) struct ChamberHandle {
    name: String,
    jobs: Sender<ChamberJob>,
    pub waker: Waker,
}

impl ChamberHandle {
    /// Spawns the thread of the chamber called `name`; fails if the system refuses.
    pub(crate) fn spawn(
        name: &str,
        connection: BoardConnection,
        alarm_sender: AlarmSender,
    ) -> io::Result<Self> {
        let (jobs, job_receiver) = crossbeam_channel::unbounded();
        let waker = Waker::new()?;
        let thread_waker = waker.clone();
        let chamber = Chamber::new(name.to_owned(), connection, alarm_sender);
        thread::Builder::new()
            .name(format!("chamber {name}"))
            .spawn(move || chamber.run(&job_receiver, &thread_waker))?;
        Ok(Self {
            name: name.to_owned(),
            jobs,
            waker,
        })
    }

    /// Runs `job` on the chamber's thread, between two events, and returns its result.
    ///
    /// The job must be brief. It is skipped if this call has timed out or been dropped by then.
    pub(crate) async fn run_on_thread<T: Send + 'static>(
        &self,
        job: impl FnOnce(&mut Chamber) -> T + Send + 'static,
    ) -> Result<T, ChamberUnavailableError> {
        let (result_sender, result_receiver) = oneshot::channel();
        let boxed_job: ChamberJob = Box::new(move |chamber| {
            if !result_sender.is_closed() {
                result_sender.send(job(chamber)).ok();
            }
        });
        self.jobs.send(boxed_job).ok();
        self.waker.wake();
        match time::timeout(CALL_TIMEOUT, result_receiver).await {
            Ok(Ok(result)) => Ok(result),
            _ => Err(ChamberUnavailableError {
                chamber: self.name.clone(),
            }),
        }
    }

    /// Runs `probe` on the chamber's thread until it returns `Break` or `timeout` elapses.
    ///
    /// On a timeout, returns the last `Continue` value.
    pub(crate) async fn poll_until<T: Send + 'static>(
        &self,
        timeout: Duration,
        probe: fn(&mut Chamber) -> ControlFlow<T, T>,
    ) -> Result<T, ChamberUnavailableError> {
        let deadline = Instant::now() + timeout;
        loop {
            match self.run_on_thread(probe).await? {
                ControlFlow::Break(value) => return Ok(value),
                ControlFlow::Continue(value) if Instant::now() >= deadline => return Ok(value),
                ControlFlow::Continue(_) => {}
            }
            time::sleep(POLL_INTERVAL).await;
        }
    }

    /// Returns the chamber's status, without anything from the logbook.
    pub(crate) async fn get_status(&self) -> Result<ChamberStatus, ChamberUnavailableError> {
        let (mut status, closing) = self
            .run_on_thread(|chamber| (chamber.build_status(), chamber.last_session.clone()))
            .await?;
        // This is read off the chamber's thread, because the log writer may be holding its lock.
        if let Some(closing) = closing {
            let last_session = closing.get_latest_state();
            if !(last_session.was_never_triggered() && last_session.is_sealed) {
                status.last_session = Some(last_session);
            }
        }
        Ok(status)
    }

    /// Waits up to [`BOARD_TIMEOUT`] for the board, and returns its identity or why it is unusable.
    pub(crate) async fn wait_for_identity(
        &self,
    ) -> Result<Result<BoardIdentity, ConnectionError>, ChamberUnavailableError> {
        self.poll_until(BOARD_TIMEOUT, |chamber| {
            let connection = &mut chamber.connection;
            connection.reopen_if_closed_or_due(monotonic_now());
            let identity = connection.get_usable_board_identity(monotonic_now());
            let cannot_connect =
                !connection.is_open() || connection.link.incompatible_version.is_some();
            if identity.is_ok() || cannot_connect {
                ControlFlow::Break(identity)
            } else {
                ControlFlow::Continue(identity)
            }
        })
        .await
    }

    /// Waits up to [`BOARD_TIMEOUT`] until the session's commands are applied and on the disk.
    ///
    /// Returns whether the board has acknowledged them.
    pub(crate) async fn wait_for_ack_and_sync(&self) -> bool {
        let acknowledgement = self.poll_until(BOARD_TIMEOUT, |chamber| {
            let Some(session) = &mut chamber.session else {
                return ControlFlow::Break(true);
            };
            let is_synced = session.driver.request_sync_and_check_complete();
            let is_acknowledged = session.driver.are_commands_acknowledged();
            if is_synced {
                ControlFlow::Break(is_acknowledged)
            } else {
                ControlFlow::Continue(is_acknowledged)
            }
        });
        acknowledgement.await.unwrap_or(false)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use operant_api::ChamberState;
    use operant_lab::rack::BoardAddress;

    #[tokio::test]
    async fn a_chamber_whose_port_is_missing_is_offline() {
        let directory = tempfile::tempdir().unwrap();
        let port_path = directory.path().join("port");
        let (alarm_sender, _alarm_receiver) = tokio::sync::mpsc::unbounded_channel();
        let connection = BoardConnection::new(BoardAddress::Port(port_path.clone()), None);
        let handle = ChamberHandle::spawn("1", connection, alarm_sender).unwrap();

        let status = handle.get_status().await.unwrap();
        assert_eq!(status.state, ChamberState::Offline);
        assert_eq!(
            status.connection_error,
            Some(format!("there is no port {}", port_path.display()))
        );
        let last_value = handle.poll_until(Duration::ZERO, |_| ControlFlow::Continue(7));
        assert_eq!(last_value.await.unwrap(), 7);
    }
}
