//! A session's thread for everything that touches the disk: its log, then its seal, then its fits.

use crate::archive::Archive;
use crate::box_check;
use crate::log_file::{LogFile, OpenSessionDirectory};
use crate::logbook::{LogbookEvent, SessionPulses};
use crate::serial::Waker;
use crate::thread_pools::FIT_POOL;
use anyhow::{Context, Result};
use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use operant_analysis::{SessionFits, fit_and_store_history};
use operant_api::{FinishedSession, SessionInfo};
use operant_lab::{LabPaths, is_box_check};
use operant_protocol::engine::EndReason;
use operant_session::log::{SessionDirectory, SessionHeader, SessionSummary, SummaryBuilder};
use operant_session::runtime::LogAppender;
use std::{io, sync::Arc, thread, time::Duration};
use tokio::sync::watch;

const RETRY_INTERVAL: Duration = Duration::from_millis(500);
/// The value of `FinishedSession::fit_summary` for a session that is not fitted.
const UNFITTED_SESSION_FIT_SUMMARY: &str = "none";

/// The progress of a session's seal and fits, once its log has closed.
#[derive(Clone)]
pub(crate) struct ClosingSession {
    unsealed: Arc<FinishedSession>,
    close_progress: watch::Receiver<Option<FinishedSession>>,
}

impl ClosingSession {
    /// Returns the session's most recently published state.
    pub(crate) fn get_latest_state(&self) -> FinishedSession {
        match &*self.close_progress.borrow() {
            Some(finished) => finished.clone(),
            None => FinishedSession::clone(&self.unsealed),
        }
    }
}

enum Job {
    Append { text: Vec<u8>, is_awaited: bool },
    Close(Box<SummaryBuilder>),
}

/// A handle to the thread that writes a running session's log.
pub(crate) struct LogWriter {
    jobs: Sender<Job>,
    /// The result of each flush: the length of the log that is on the disk, or an error message.
    pub sync_results: Receiver<io::Result<u64>>,
    /// The session's state, which is `None` until it begins to close.
    pub close_progress: watch::Receiver<Option<FinishedSession>>,
}

/// A session's directory and header, with the archive that it belongs to.
pub(crate) struct SessionFiles {
    pub directory: SessionDirectory,
    pub header: SessionHeader,
    pub archive: Arc<Archive>,
}

impl LogWriter {
    /// Starts the thread, after truncating the log to `length` to remove any torn write.
    pub(crate) fn spawn(files: SessionFiles, length: u64, waker: Waker) -> Result<Self> {
        let log = files.truncate_and_open_log(length)?;
        let mut session =
            OpenSessionDirectory::open(log, &files.directory, &files.archive.lab.data)?;
        let (jobs, job_receiver) = crossbeam_channel::unbounded();
        let (sync_result_sender, sync_results) = crossbeam_channel::unbounded();
        let (progress_sender, close_progress) = watch::channel(None);
        thread::Builder::new()
            .name("writer".into())
            .spawn(move || {
                if let Some(summary_builder) =
                    write_log(&mut session, &job_receiver, &sync_result_sender, &waker)
                {
                    let summary = summary_builder.build_summary();
                    Closer::new(
                        files,
                        Some(session),
                        *summary_builder,
                        summary,
                        progress_sender,
                    )
                    .seal_then_fit_or_evaluate();
                }
            })?;
        Ok(Self {
            jobs,
            sync_results,
            close_progress,
        })
    }

    /// Queues `text` for the log. If `is_awaited`, the waker is woken after it is flushed.
    pub(crate) fn append(&self, text: Vec<u8>, is_awaited: bool) {
        self.jobs.send(Job::Append { text, is_awaited }).ok();
    }

    /// Starts sealing and fitting the session. The whole log must already be on the disk.
    pub(crate) fn start_seal_and_fit(
        self,
        info: SessionInfo,
        summary_builder: SummaryBuilder,
    ) -> ClosingSession {
        let unsealed = Arc::new(FinishedSession::new_unsealed(
            info,
            summary_builder.build_summary(),
        ));
        self.jobs.send(Job::Close(Box::new(summary_builder))).ok();
        ClosingSession {
            unsealed,
            close_progress: self.close_progress,
        }
    }
}

/// Appends to the log of `session` until it is closed, and returns its summary builder.
///
/// Returns `None` if the [`LogWriter`] is dropped first.
fn write_log(
    session: &mut OpenSessionDirectory,
    jobs: &Receiver<Job>,
    sync_results: &Sender<io::Result<u64>>,
    waker: &Waker,
) -> Option<Box<SummaryBuilder>> {
    let mut is_flush_awaited = false;
    loop {
        let timeout = if session.log.pending_bytes.is_empty() {
            Duration::MAX
        } else {
            RETRY_INTERVAL
        };
        match jobs.recv_timeout(timeout) {
            Ok(Job::Append { text, is_awaited }) => {
                session.log.pending_bytes.extend(text);
                is_flush_awaited |= is_awaited;
            }
            Ok(Job::Close(summary_builder)) => return Some(summary_builder),
            Err(RecvTimeoutError::Timeout) => {}
            Err(RecvTimeoutError::Disconnected) => return None,
        }
        // Queued appends share one sync.
        if !jobs.is_empty() {
            continue;
        }
        let sync_result = session
            .restore_files_and_flush()
            .map_err(|error| io::Error::other(format!("{error:#}")));
        sync_results.send(sync_result).ok();
        if is_flush_awaited {
            waker.wake();
            is_flush_awaited = false;
        }
    }
}

impl SessionFiles {
    /// Opens the log for appending, truncated to `length`.
    pub(crate) fn truncate_and_open_log(&self, length: u64) -> Result<LogAppender<LogFile>> {
        let path = self.directory.file_path(SessionDirectory::EVENTS_FILE);
        let file = LogFile::open_truncate_and_sync(&path, length)
            .with_context(|| format!("cannot write {}", path.display()))?;
        Ok(LogAppender::new(file, length))
    }

    /// Seals and fits a session that has no writer, on a thread of its own.
    pub(crate) fn spawn_seal_and_fit(
        self,
        summary_builder: SummaryBuilder,
        summary: SessionSummary,
    ) -> Result<ClosingSession> {
        let (progress_sender, close_progress) = watch::channel(None);
        let closer = Closer::new(self, None, summary_builder, summary, progress_sender);
        let unsealed = Arc::new(closer.state_to_publish.clone());
        thread::Builder::new()
            .name("writer".into())
            .spawn(move || closer.seal_then_fit_or_evaluate())?;
        Ok(ClosingSession {
            unsealed,
            close_progress,
        })
    }

    /// Fits the sealed session's models on the background thread pool.
    pub(crate) fn fit_and_store_models(&self) -> Result<SessionFits> {
        FIT_POOL.run(|| fit_and_store_history(&self.archive.store, &self.directory, &self.header))
    }
}

/// What a closed session was, which decides the steps that follow its seal.
#[derive(Clone, Copy, PartialEq, Eq)]
enum SessionKind {
    Animal,
    /// The session was armed for an animal, and ended without its trigger.
    Unstarted,
    BoxCheck,
}

/// Seals a session whose log has closed, and then fits or evaluates it.
struct Closer {
    /// The session, whose `directory` is updated when its directory is renamed.
    files: SessionFiles,
    /// The open log and directory; `None` for a session that had no writer.
    open_session: Option<OpenSessionDirectory>,
    kind: SessionKind,
    summary_builder: SummaryBuilder,
    summary: SessionSummary,
    /// The state to publish. Its `info.directory` is the session's original path until the seal,
    /// because the logbook's pellet counts are keyed by that path.
    state_to_publish: FinishedSession,
    close_progress: watch::Sender<Option<FinishedSession>>,
    has_moved_unstarted: bool,
    has_counted_pellets: bool,
}

impl Closer {
    fn new(
        files: SessionFiles,
        open_session: Option<OpenSessionDirectory>,
        summary_builder: SummaryBuilder,
        summary: SessionSummary,
        close_progress: watch::Sender<Option<FinishedSession>>,
    ) -> Self {
        let info = SessionInfo::new(&files.header, &files.directory);
        let finished = FinishedSession::new_unsealed(info, summary.clone());
        let kind = if is_box_check(&files.directory) {
            SessionKind::BoxCheck
        } else if finished.was_never_triggered() {
            SessionKind::Unstarted
        } else {
            SessionKind::Animal
        };
        Self {
            files,
            open_session,
            kind,
            summary_builder,
            summary,
            state_to_publish: finished,
            close_progress,
            has_moved_unstarted: false,
            has_counted_pellets: false,
        }
    }

    fn seal_then_fit_or_evaluate(mut self) {
        self.publish_state();
        if self.kind != SessionKind::BoxCheck {
            for reminder in self.state_to_publish.build_reminders() {
                self.files
                    .archive
                    .logbook
                    .add_reminder(self.chamber(), reminder);
            }
        }

        if let Err(error) = self.seal_with_retries() {
            tracing::error!("{error:#}");
            return;
        }
        self.state_to_publish.is_sealed = true;
        self.state_to_publish.error = None;
        self.follow_directory_rename();
        self.publish_state();
        tracing::info!(session = %self.files.directory, "{}", self.summary.describe_ending());

        match self.kind {
            SessionKind::Animal => self.record_verdicts_and_fits(),
            SessionKind::Unstarted => {
                self.state_to_publish.fit_summary = Some(UNFITTED_SESSION_FIT_SUMMARY.to_owned())
            }
            SessionKind::BoxCheck => {
                if let Err(error) = self.record_box_check() {
                    self.state_to_publish.error = Some(format!("{error:#}"));
                }
                self.state_to_publish.fit_summary = Some(UNFITTED_SESSION_FIT_SUMMARY.to_owned());
            }
        }
        self.files.archive.request_backup_pass();
        self.follow_directory_rename();
        self.publish_state();
    }

    fn chamber(&self) -> &str {
        self.files.header.chamber.as_deref().unwrap_or_default()
    }

    fn publish_state(&self) {
        self.close_progress
            .send_replace(Some(self.state_to_publish.clone()));
    }

    /// Follows any rename of the sealed session's directory.
    fn follow_directory_rename(&mut self) {
        if let Some(session) = &mut self.open_session {
            self.files.directory = session.follow_directory_rename();
        }
        self.state_to_publish.info.directory = self.files.directory.clone();
    }

    /// Tries to seal until it succeeds, since a full disk can be cleared.
    ///
    /// Fails only if the directory is gone and there is no open session to recreate it from.
    fn seal_with_retries(&mut self) -> Result<()> {
        while let Err(error) = self.count_pellets_and_seal() {
            self.state_to_publish.error = Some(format!("{error:#}"));
            self.publish_state();
            if self.open_session.is_none() && !self.files.directory.0.exists() {
                return Err(error);
            }
            thread::sleep(RETRY_INTERVAL);
        }
        Ok(())
    }

    fn count_pellets_and_seal(&mut self) -> Result<()> {
        if let Some(session) = &mut self.open_session {
            self.files.directory = session.restore_files()?;
        }
        let archive = Arc::clone(&self.files.archive);

        // In its subject's directory, a sealed session that never began would count as a session.
        if self.kind == SessionKind::Unstarted && !self.has_moved_unstarted {
            self.files.directory = archive
                .lab
                .move_unstarted_session(&self.files.directory, &self.files.header)?;
            self.has_moved_unstarted = true;
        }

        // Pellets are counted before the seal, because only an unsealed session is recovered.
        if !self.has_counted_pellets {
            let original_directory = &self.state_to_publish.info.directory;
            let pulses = &self.summary.pulses;
            match archive.logbook.record_pulses(
                self.chamber(),
                SessionPulses {
                    directory: original_directory,
                    pulses,
                },
            ) {
                Ok(()) => self.has_counted_pellets = true,
                Err(error) => tracing::error!("{error:#}"),
            }
        }

        let SessionFiles {
            directory, header, ..
        } = &self.files;
        if self.summary_builder.was_board_abandoned
            && self.kind != SessionKind::Unstarted
            && let Some(board) = &header.board_id
            && let Err(error) = link_session_awaiting_late_events(&archive.lab, board, directory)
        {
            tracing::error!("{error}");
        }
        directory.seal(header, &self.summary_builder, &self.summary)
    }

    /// Adds a box check's result to the logbook. Manual operation and a cancelled check have none.
    fn record_box_check(&self) -> Result<()> {
        let SessionFiles {
            directory,
            header,
            archive,
        } = &self.files;
        if header.protocol_name != box_check::PROTOCOL_NAME
            || self.summary.ending == Some(EndReason::Stopped)
        {
            return Ok(());
        }
        let result = box_check::evaluate(directory, header, &self.summary)?;
        archive
            .logbook
            .append_event(self.chamber(), LogbookEvent::BoxCheck(result))
    }

    fn record_verdicts_and_fits(&mut self) {
        let archive = &self.files.archive;
        if let Err(error) = archive.store.record_verdicts(&self.files.header.subject) {
            tracing::error!(session = %self.files.directory, "cannot record verdicts: {error:#}");
        }
        archive.request_backup_pass();

        self.follow_directory_rename();
        match self.files.fit_and_store_models() {
            Ok(fits) => {
                self.state_to_publish.fit_summary = Some(fits.format_summary());
                self.state_to_publish.error = fits.error_message;
            }
            Err(error) => {
                self.state_to_publish.fit_summary = Some(format!("FAILED: {error:#}"));
                self.state_to_publish.error = Some(format!("{error:#}"));
            }
        }
        if let Some(error) = &self.state_to_publish.error {
            tracing::error!(session = %self.files.directory, "the fits failed: {error}");
        }
    }
}

/// Records that `session` closed without `board`, whose remaining events belong to it.
fn link_session_awaiting_late_events(
    lab: &LabPaths,
    board: &str,
    session: &SessionDirectory,
) -> std::io::Result<()> {
    let link = lab.session_awaiting_board_link_path(board);
    let target = session.0.strip_prefix(&lab.data).unwrap_or(&session.0);
    std::fs::remove_file(&link).ok();
    std::os::unix::fs::symlink(target, link)?;
    operant_formats::platform::sync(&lab.data)
}
