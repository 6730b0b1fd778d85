//! Tracks how much of the log is on disk, and therefore which events the board may discard.
//!
//! It also holds two barriers. Each is a log length that must be synced before the board is told
//! something that a replay could not otherwise account for.

use operant_board::{BACKLOG_CAPACITY, Micros, SequenceNumber};
use std::collections::VecDeque;
use std::io;

/// With a heartbeat's delay and the time for the sync itself, a row is on disk within a second.
const FLUSH_INTERVAL: Micros = Micros::from_millis(550);
/// This is about a tenth of the board's backlog.
const FLUSH_THRESHOLD_BYTES: usize = 64 * 1024;
const STALL_TIMEOUT: Micros = Micros::from_secs(3);
/// If one sync stores more events than this, the board is told at once.
const IMMEDIATE_HEARTBEAT_EVENT_THRESHOLD: usize = BACKLOG_CAPACITY / 16;

/// Bytes that have been submitted to the writer and are not yet synced.
#[derive(Debug)]
struct PendingChunk {
    end_offset: u64,
    /// The number of the current stream's events that the log holds up to `end_offset`.
    event_count: SequenceNumber,
    submitted_at: Micros,
}

#[derive(Debug, Default)]
pub(super) struct FlushTracker {
    submitted_len: u64,
    synced_len: u64,
    pending_chunks: VecDeque<PendingChunk>,
    /// The log length for which an immediate sync was last requested.
    sync_requested_len: u64,
    /// No step is sent and no stream is opened until this length is synced.
    command_barrier_len: u64,
    /// No parameter change is applied until this length is synced.
    parameter_change_barrier_len: u64,
    next_flush_at: Micros,
    /// The number of the current stream's events that are on disk.
    pub stored_event_count: SequenceNumber,
    last_error: Option<io::Error>,
}

impl FlushTracker {
    /// Creates a tracker for a log that has `log_len` bytes on disk.
    pub(super) fn new(log_len: u64) -> Self {
        Self {
            submitted_len: log_len,
            synced_len: log_len,
            ..Self::default()
        }
    }

    /// Requests that `pending_bytes`, which have not been submitted, be synced immediately.
    pub(super) fn request_sync(&mut self, pending_bytes: &[u8]) {
        self.sync_requested_len = self.submitted_len + pending_bytes.len() as u64;
    }

    /// Requests a sync of `pending_bytes`, until which [`Self::can_command_board`] is false.
    pub(super) fn block_commands_until_synced(&mut self, pending_bytes: &[u8]) {
        self.request_sync(pending_bytes);
        self.command_barrier_len = self.sync_requested_len;
    }

    /// Requests a sync of `pending_bytes`, until which [`Self::can_apply_parameter_changes`] is false.
    pub(super) fn block_changes_until_synced(&mut self, pending_bytes: &[u8]) {
        self.request_sync(pending_bytes);
        self.parameter_change_barrier_len = self.sync_requested_len;
    }

    pub(super) fn can_command_board(&self) -> bool {
        self.synced_len >= self.command_barrier_len
    }

    pub(super) fn can_apply_parameter_changes(&self) -> bool {
        self.synced_len >= self.parameter_change_barrier_len
    }

    pub(super) fn are_all_chunks_synced(&self) -> bool {
        self.synced_len >= self.submitted_len
    }

    /// Returns whether a requested sync is outstanding, or much of the log is unsynced.
    pub(super) fn is_awaiting_sync(&self) -> bool {
        self.synced_len < self.sync_requested_len
            || self.submitted_len - self.synced_len >= FLUSH_THRESHOLD_BYTES as u64
    }

    /// Takes `pending_bytes` for the writer, if a flush is due.
    ///
    /// The bytes must end with the last row of an entry, after `event_count` events of the stream.
    pub(super) fn take_chunk_if_due(
        &mut self,
        pending_bytes: &mut Vec<u8>,
        event_count: SequenceNumber,
        now: Micros,
    ) -> Option<Vec<u8>> {
        let chunk_len = pending_bytes.len();
        let is_due = now >= self.next_flush_at
            || self.sync_requested_len > self.submitted_len
            || chunk_len >= FLUSH_THRESHOLD_BYTES;
        if !is_due || chunk_len == 0 {
            return None;
        }
        self.submitted_len += chunk_len as u64;
        self.next_flush_at = now + FLUSH_INTERVAL;
        self.pending_chunks.push_back(PendingChunk {
            end_offset: self.submitted_len,
            event_count,
            submitted_at: now,
        });
        Some(std::mem::replace(
            pending_bytes,
            Vec::with_capacity(chunk_len),
        ))
    }

    /// Records the synced length or the error in `result`.
    ///
    /// Returns whether a heartbeat is needed at once, because a barrier has been passed or the
    /// board can discard many events.
    pub(super) fn handle_sync_result(&mut self, result: io::Result<u64>) -> bool {
        let were_commands_blocked = !self.can_command_board();
        let were_changes_blocked = !self.can_apply_parameter_changes();
        let previous_event_count = self.stored_event_count;
        match result {
            Ok(synced_len) => {
                self.synced_len = synced_len;
                self.last_error = None;
            }
            Err(error) => self.last_error = Some(error),
        }
        while let Some(chunk) = self.pending_chunks.front()
            && chunk.end_offset <= self.synced_len
        {
            self.stored_event_count = chunk.event_count;
            self.pending_chunks.pop_front();
        }
        let newly_stored_count = self
            .stored_event_count
            .0
            .saturating_sub(previous_event_count.0);
        (were_commands_blocked && self.can_command_board())
            || (were_changes_blocked && self.can_apply_parameter_changes())
            || newly_stored_count as usize > IMMEDIATE_HEARTBEAT_EVENT_THRESHOLD
    }

    /// Zeroes every event count, because those of a lost stream do not apply to a new one.
    pub(super) fn reset_event_counts(&mut self) {
        self.stored_event_count = SequenceNumber(0);
        for chunk in &mut self.pending_chunks {
            chunk.event_count = SequenceNumber(0);
        }
    }

    /// Returns the alarm text if the last sync failed or the oldest chunk has timed out.
    pub(super) fn describe_failure(&self, now: Micros) -> Option<String> {
        if let Some(error) = &self.last_error {
            return Some(format!("the log cannot be written: {error}"));
        }
        if now >= self.pending_chunks.front()?.submitted_at + STALL_TIMEOUT {
            return Some("the log cannot be written: the disk has stalled".into());
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_barrier_flushes_early_and_holds_until_the_sync() {
        let mut tracker = FlushTracker::new(10);
        assert!(
            tracker
                .take_chunk_if_due(&mut vec![0; 5], SequenceNumber(1), Micros(0))
                .is_some()
        );
        let mut bytes = vec![0; 3];
        assert_eq!(
            tracker.take_chunk_if_due(&mut bytes, SequenceNumber(2), Micros(1)),
            None
        );
        tracker.block_commands_until_synced(&bytes);
        assert!(
            tracker
                .take_chunk_if_due(&mut bytes, SequenceNumber(2), Micros(1))
                .is_some()
        );

        assert!(!tracker.handle_sync_result(Ok(15)));
        assert_eq!(tracker.stored_event_count, SequenceNumber(1));
        assert!(!tracker.can_command_board());
        assert!(tracker.handle_sync_result(Ok(18)));
        assert!(tracker.can_command_board() && tracker.are_all_chunks_synced());
    }

    #[test]
    fn a_stall_or_an_error_is_reported_until_a_sync_succeeds() {
        let mut tracker = FlushTracker::new(0);
        tracker.take_chunk_if_due(&mut vec![0; 5], SequenceNumber(7), Micros(0));
        assert_eq!(tracker.describe_failure(Micros(1)), None);
        assert!(
            tracker
                .describe_failure(STALL_TIMEOUT)
                .unwrap()
                .ends_with("stalled")
        );
        tracker.handle_sync_result(Err(io::Error::other("disk full")));
        assert_eq!(
            tracker.describe_failure(Micros(1)).unwrap(),
            "the log cannot be written: disk full"
        );

        tracker.reset_event_counts();
        tracker.handle_sync_result(Ok(5));
        assert_eq!(tracker.describe_failure(STALL_TIMEOUT), None);
        assert_eq!(tracker.stored_event_count, SequenceNumber(0));
    }
}
