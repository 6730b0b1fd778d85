//! Identifies a session's board and stream, and tracks the opening of that stream.

use crate::log::SessionHeader;
use crate::runtime::UsageLogCompleteness;
use operant_board::{BoardId, BootId, SequenceNumber, StreamToken};

#[derive(Debug, Default)]
pub(super) struct StreamTracker {
    /// The only board that the session may run on. If it is `None`, any board is accepted.
    pub board_id: Option<BoardId>,
    /// The token in the session's header, from which each stream's token is derived.
    pub base_token: StreamToken,
    /// Whether the session has yet to begin, and no earlier daemon can have begun it.
    pub is_new_session: bool,
    /// It is complete if this driver knows every command that any board received in the session,
    /// and so can bound how much of each limit a lost board used.
    pub usage_history: UsageLogCompleteness,
    /// The boot on which a stream has been logged, until the stream's first events arrive.
    pub opening_boot_id: Option<BootId>,
    /// The sequence number from which a resend was last requested, so that it is not repeated.
    pub last_resend_start_sequence: Option<SequenceNumber>,
}

impl StreamTracker {
    pub(super) fn new(header: &SessionHeader) -> Self {
        Self {
            board_id: header.board_id.as_deref().and_then(|id| id.parse().ok()),
            base_token: header.stream_token,
            is_new_session: true,
            usage_history: UsageLogCompleteness::Complete,
            ..Self::default()
        }
    }

    /// Records that an earlier daemon ran the session, and may have sent commands that are not
    /// logged.
    pub(super) fn mark_resumed_after_daemon_restart(&mut self) {
        self.is_new_session = false;
        self.usage_history = UsageLogCompleteness::Incomplete;
    }

    /// Records that every event of the latest of `stream_count` streams has been received.
    pub(super) fn restore_usage_if_first_stream(&mut self, stream_count: u32) {
        // If an earlier daemon logged a reset, there is no telling what that daemon knew.
        if stream_count == 1 {
            self.usage_history = UsageLogCompleteness::Complete;
        }
    }

    pub(super) fn accepts_board(&self, board_id: BoardId) -> bool {
        self.board_id
            .is_none_or(|expected_id| expected_id == board_id)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_resumed_session_recovers_its_usage_only_from_its_first_stream() {
        for (stream_count, expected) in [
            (1, UsageLogCompleteness::Complete),
            (2, UsageLogCompleteness::Incomplete),
        ] {
            let mut tracker = StreamTracker::new(&SessionHeader::default());
            tracker.mark_resumed_after_daemon_restart();
            tracker.restore_usage_if_first_stream(stream_count);
            assert_eq!(tracker.usage_history, expected);
        }
    }
}
