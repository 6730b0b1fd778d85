//! Forwards a master session's events from its chamber's thread to the sessions yoked to it.
//!
//! A yoked session receives one start, the events in between, and one end, all of the same session.

use crate::chamber::AttachedSession;
use crate::serial::Waker;
use crossbeam_channel::{Receiver, Sender};
use operant_protocol::engine::{LiveMaster, MasterEvent};
use operant_session::runtime::RelayedMasterEvent;
use std::ops::ControlFlow;

/// The end of the channel that a yoked session reads.
pub(crate) type MasterEventReceiver = Receiver<RelayedMasterEvent>;

/// The sender of events to one yoked session. It belongs to the master's chamber.
pub(crate) struct YokeForwarder {
    master: LiveMaster,
    sender: Sender<RelayedMasterEvent>,
    /// The waker of the yoked session's chamber.
    waker: Waker,
    /// Whether the master has started, after which no later session may be mistaken for it.
    has_master_started: bool,
}

impl YokeForwarder {
    /// Creates a forwarder that waits for `master` to start.
    pub(crate) fn new(
        master: LiveMaster,
        sender: Sender<RelayedMasterEvent>,
        waker: Waker,
    ) -> Self {
        Self {
            master,
            sender,
            waker,
            has_master_started: false,
        }
    }

    /// Records that the master has already started, so that no start is forwarded.
    pub(crate) fn mark_master_started(&mut self) {
        self.has_master_started = true;
    }

    /// Returns the name of the master's chamber.
    pub(crate) fn master_chamber(&self) -> &str {
        &self.master.chamber
    }

    /// Forwards the start, the `events` and the end of the chamber's `session`, if it is the master.
    ///
    /// Returns `Break` once the master or the yoked session has ended.
    pub(crate) fn forward_events(
        &mut self,
        session: Option<&AttachedSession>,
        events: &[RelayedMasterEvent],
    ) -> ControlFlow<()> {
        match session {
            Some(session) if self.is_started_master(session) => {
                if !self.has_master_started {
                    self.has_master_started = true;
                    self.send_fresh_event(MasterEvent::SessionStarted)?;
                }
                for &event in events {
                    self.send_event_and_wake(event)?;
                }
                if !session.driver.journal.recorder.is_log_closed() {
                    return ControlFlow::Continue(());
                }
            }
            _ if !self.has_master_started => return ControlFlow::Continue(()),
            _ => {}
        }
        self.send_fresh_event(MasterEvent::SessionEnded)?;
        ControlFlow::Break(())
    }

    fn is_started_master(&self, session: &AttachedSession) -> bool {
        let is_expected_subject = match self.master.subject.as_deref() {
            Some(subject) => *subject == *session.info.subject,
            None => true,
        };
        !session.info.is_box_check() && is_expected_subject && session.driver.has_started()
    }

    fn send_fresh_event(&self, event: MasterEvent) -> ControlFlow<()> {
        self.send_event_and_wake(RelayedMasterEvent {
            event,
            is_within_relay_deadline: true,
        })
    }

    /// Sends `notification`, and wakes its receiver; returns `Break` if that has been dropped.
    fn send_event_and_wake(&self, notification: RelayedMasterEvent) -> ControlFlow<()> {
        if self.sender.send(notification).is_err() {
            return ControlFlow::Break(());
        }
        self.waker.wake();
        ControlFlow::Continue(())
    }
}
