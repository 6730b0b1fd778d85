//! A chamber's thread, which responds to its board at real-time priority.
//!
//! The thread must never wait for the disk, a client, another chamber, or a lock that another thread
//! can hold for long: after 0.8 s without a message, the board makes the chamber safe. Other threads
//! reach a [`Chamber`] only through its [`ChamberHandle`].

mod handle;
mod session;

pub(crate) use handle::{BOARD_TIMEOUT, ChamberHandle};
pub(crate) use session::{AttachedSession, SessionSelectionError, require_target_session};

use crate::alarms::AlarmSender;
use crate::connection::BoardConnection;
use crate::log_writer::ClosingSession;
use crate::monotonic_now;
use crate::serial::{Waker, try_set_realtime_priority};
use crate::yoke::YokeForwarder;
use crossbeam_channel::{Receiver, TryRecvError};
use operant_api::{ChamberState, ChamberStatus};
use operant_board::{BoardMessage, BoardStatus, Micros, SequenceNumber};
use operant_lab::{ActiveSession, BoardKind};
use operant_session::log::CumulativeRecord;

/// A function to run on the chamber's thread.
type ChamberJob = Box<dyn FnOnce(&mut Chamber) + Send>;

/// The state that a chamber's thread owns.
pub(crate) struct Chamber {
    name: String,
    pub connection: BoardConnection,
    /// The session that is running or armed.
    pub session: Option<Box<AttachedSession>>,
    pub last_session: Option<ClosingSession>,
    last_cumulative_record: Option<CumulativeRecord>,
    /// A forwarder for each session that is yoked to this chamber.
    pub yoke_forwarders: Vec<YokeForwarder>,
    /// While this is `Some`, it collects the messages that arrive outside a session.
    pub captured_messages: Option<Vec<BoardMessage>>,
    has_realtime_priority: bool,
    alarm_sender: AlarmSender,
}

/// What the lab's store needs to know of one chamber.
pub(crate) struct ChamberActivity {
    /// The kind of board; `None` if it cannot be used.
    pub board_kind: Option<BoardKind>,
    /// The open session of an animal, if there is one.
    pub open_animal_session: Option<ActiveSession>,
}

impl Chamber {
    fn new(name: String, connection: BoardConnection, alarm_sender: AlarmSender) -> Self {
        Self {
            name,
            connection,
            session: None,
            last_session: None,
            last_cumulative_record: None,
            yoke_forwarders: Vec::new(),
            captured_messages: None,
            has_realtime_priority: false,
            alarm_sender,
        }
    }

    /// Runs the event loop until the sender of `jobs` is dropped.
    fn run(mut self, jobs: &Receiver<ChamberJob>, waker: &Waker) {
        self.has_realtime_priority = try_set_realtime_priority();
        let mut now = monotonic_now();
        loop {
            self.connection.reopen_if_due(now);
            // The board is answered before anything is done for the log.
            self.forward_master_events(now);
            let deadline = self.queue_commands(now);
            self.connection.send_pending(now);
            self.publish_output_and_close_finished(now);

            let is_readable = self.connection.wait_readable(waker, deadline, now);
            now = monotonic_now();
            if is_readable {
                self.receive_messages(now);
            }
            loop {
                match jobs.try_recv() {
                    Ok(job) => job(&mut self),
                    Err(TryRecvError::Empty) => break,
                    Err(TryRecvError::Disconnected) => return,
                }
            }
        }
    }

    /// Sends the session's new events to the sessions that are yoked to it.
    fn forward_master_events(&mut self, now: Micros) {
        let events = match &mut self.session {
            Some(session) => session.driver.take_master_events(now),
            None => Vec::new(),
        };
        let session = self.session.as_deref();
        self.yoke_forwarders
            .retain_mut(|forwarder| forwarder.forward_events(session, &events).is_continue());
    }

    /// Queues the commands that are due for the board, and returns when the next ones are due.
    fn queue_commands(&mut self, now: Micros) -> Micros {
        let link = &mut self.connection.link;
        match &mut self.session {
            Some(session) => session.poll(link, now),
            None => {
                link.send_heartbeat_if_due(None, SequenceNumber(0), now);
                link.next_heartbeat_at
            }
        }
    }

    /// Passes on the session's new log rows and alarms, and closes it if it has finished.
    fn publish_output_and_close_finished(&mut self, now: Micros) {
        let Some(session) = &mut self.session else {
            return;
        };
        session.queue_log_chunk(now);
        session.dispatch_new_alarms(&self.name, &self.alarm_sender);

        if let Some(session) = self
            .session
            .take_if(|session| session.driver.is_log_closed_and_synced())
        {
            let summary_builder = session.driver.journal.summary_builder;
            self.last_cumulative_record = Some(summary_builder.cumulative_record().clone());
            self.last_session = Some(
                session
                    .writer
                    .start_seal_and_fit(session.info, summary_builder),
            );
        }
    }

    /// Passes the board's messages to the session, or else to `captured_messages`.
    fn receive_messages(&mut self, now: Micros) {
        let session_board_id = match &self.session {
            Some(session) => session.driver.board_id(),
            None => None,
        };
        self.connection
            .receive_messages(session_board_id, now, |message, link| {
                if let Some(session) = &mut self.session {
                    session.driver.handle_message(message, link, now);
                } else if let Some(messages) = &mut self.captured_messages {
                    messages.push(message);
                }
            });
    }

    /// Makes `session` the chamber's session, and schedules an immediate heartbeat to the board.
    pub(crate) fn attach_session(&mut self, session: AttachedSession) {
        self.session = Some(Box::new(session));
        self.connection.link.schedule_heartbeat_by(Micros::ZERO);
    }

    /// Returns the cumulative record of the session in progress, or else of the last session.
    pub(crate) fn get_cumulative_record(&self) -> Option<CumulativeRecord> {
        match &self.session {
            Some(session) => Some(
                session
                    .driver
                    .journal
                    .summary_builder
                    .cumulative_record()
                    .clone(),
            ),
            None => self.last_cumulative_record.clone(),
        }
    }

    /// Returns the board's status if it is responding and the chamber has no session.
    pub(crate) fn get_idle_board_status(&self) -> Option<BoardStatus> {
        if self.session.is_some() {
            return None;
        }
        self.connection.link.unexpired_status(monotonic_now())
    }

    /// Returns the kind of board, and the open session unless it is a box check.
    pub(crate) fn get_activity(&self) -> ChamberActivity {
        let board_kind = match self.connection.get_usable_board_identity(monotonic_now()) {
            Ok(identity) if identity.is_simulated => Some(BoardKind::Virtual),
            Ok(_) => Some(BoardKind::Real),
            Err(_) => None,
        };
        let session = match &self.session {
            Some(session) if !session.info.is_box_check() => {
                Some(session.describe_activity(&self.name))
            }
            _ => None,
        };
        ChamberActivity {
            board_kind,
            open_animal_session: session,
        }
    }

    /// Returns the chamber's status, without its last session or anything from the logbook.
    fn build_status(&self) -> ChamberStatus {
        let mut status = ChamberStatus {
            chamber: self.name.clone(),
            state: ChamberState::Offline,
            has_realtime_priority: self.has_realtime_priority,
            ..ChamberStatus::default()
        };
        match self.connection.get_usable_board_identity(monotonic_now()) {
            Ok(identity) => {
                status.state = ChamberState::Idle;
                status.board_id = Some(identity.board_id.to_string());
                status.is_virtual = identity.is_simulated;
            }
            Err(error) => status.connection_error = Some(error.to_string()),
        }
        if let Some(session) = &self.session {
            session.fill_status(&mut status, monotonic_now());
        }
        status
    }
}
