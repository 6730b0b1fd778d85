//! Delivers marks to the board by stop-and-wait: at most one is unacknowledged.
//!
//! A mark is numbered with the board's count of applied marks, so a repeated one is applied once.

use crate::runtime::MarkCode;
use operant_board::{CommandKind, MarkCommand};
use operant_protocol::engine::MasterEvent;
use std::collections::VecDeque;

#[derive(Debug, Default)]
pub(super) struct MarkSender {
    queue: VecDeque<MarkCommand>,
    /// The board's count of applied marks, which is `None` until the first status of a stream.
    acked_count: Option<u32>,
    /// The mark that was last sent under that number.
    in_flight: Option<MarkCommand>,
    has_sent_since_status: bool,
    has_queued_close: bool,
}

impl MarkSender {
    pub(super) fn len(&self) -> usize {
        self.queue.len()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.queue.is_empty()
    }

    pub(super) fn contains(&self, mark: MarkCommand) -> bool {
        self.queue.contains(&mark)
    }

    /// Returns whether `mark` is queued with no master's reinforcer after it.
    pub(super) fn contains_after_last_reinforcer(&self, mark: MarkCommand) -> bool {
        let newest_first = self.queue.iter().rev();
        newest_first
            .take_while(|&&queued| !is_master_reinforcer(queued))
            .any(|&queued| queued == mark)
    }

    pub(super) fn push(&mut self, mark: MarkCommand) {
        self.queue.push_back(mark);
    }

    /// Queues the mark that closes the stream, unless it has already been queued for this stream.
    pub(super) fn push_close_once(&mut self) {
        if !self.has_queued_close {
            self.has_queued_close = true;
            self.push(MarkCommand::Close);
        }
    }

    pub(super) fn remove_resume_marks(&mut self) {
        self.queue.retain(|&mark| mark != MarkCommand::Resume);
    }

    /// Removes the marks that relay a master's reinforcers, and returns how many there were.
    pub(super) fn remove_master_reinforcers(&mut self) -> u32 {
        let previous_len = self.queue.len();
        self.queue.retain(|&mark| !is_master_reinforcer(mark));
        (previous_len - self.queue.len()) as u32
    }

    /// Prepares for a new stream. Only marks that make the chamber safe or cancel the session
    /// remain.
    pub(super) fn reset_for_new_stream(&mut self) {
        self.acked_count = None;
        self.has_queued_close = false;
        let cancel = MarkCode::CancelArmedSession.to_command();
        self.queue
            .retain(|&mark| matches!(mark, MarkCommand::EnterSafeState(_)) || mark == cancel);
    }

    /// Returns the command for the oldest mark, at most once between two statuses.
    pub(super) fn poll_transmit(&mut self) -> Option<CommandKind> {
        let mark = *self.queue.front()?;
        let number = self.acked_count?;
        if self.has_sent_since_status {
            return None;
        }
        self.has_sent_since_status = true;
        self.in_flight = Some(mark);
        Some(CommandKind::Mark { number, mark })
    }

    /// Dequeues the in-flight mark if `acked_count` has increased since the previous status.
    pub(super) fn handle_ack(&mut self, acked_count: u32) {
        let previous_count = self.acked_count.replace(acked_count);
        self.has_sent_since_status = false;
        if previous_count.is_none_or(|previous_count| acked_count <= previous_count) {
            return;
        }
        // The in-flight mark may have been removed from the queue since it was sent.
        if self.in_flight.take() == self.queue.front().copied() {
            self.queue.pop_front();
        }
    }
}

fn is_master_reinforcer(mark: MarkCommand) -> bool {
    let MarkCommand::Code(code) = mark else {
        return false;
    };
    matches!(
        MarkCode::from(code),
        MarkCode::MasterEvent(MasterEvent::DeviceOn(..))
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use operant_board::SafeCause;

    const STOP: MarkCommand = MarkCommand::EnterSafeState(SafeCause::Stopped);

    #[test]
    fn a_mark_is_repeated_once_per_status_until_acknowledged() {
        let mut sender = MarkSender::default();
        sender.push(STOP);
        assert_eq!(sender.poll_transmit(), None);
        for _ in 0..2 {
            sender.handle_ack(4);
            assert_eq!(
                sender.poll_transmit(),
                Some(CommandKind::Mark {
                    number: 4,
                    mark: STOP
                })
            );
            assert_eq!(sender.poll_transmit(), None);
        }
        sender.handle_ack(5);
        assert!(sender.is_empty());
    }

    #[test]
    fn the_ack_of_a_removed_mark_does_not_dequeue_the_next() {
        let mut sender = MarkSender::default();
        sender.handle_ack(0);
        sender.push(MarkCommand::Resume);
        sender.push(STOP);
        sender.poll_transmit();
        sender.remove_resume_marks();
        sender.handle_ack(1);
        assert_eq!(sender.queue, [STOP]);
    }

    #[test]
    fn a_new_stream_keeps_a_stop_and_can_be_closed_again() {
        let mut sender = MarkSender::default();
        sender.push_close_once();
        sender.push(MarkCommand::Resume);
        sender.push(STOP);
        sender.reset_for_new_stream();
        sender.push_close_once();
        sender.push_close_once();
        assert_eq!(sender.queue, [STOP, MarkCommand::Close]);
    }
}
