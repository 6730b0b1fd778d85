//! The ring buffer of events that the PC has not yet stored on disk.
//!
//! A new event is *pending*: it waits at the tail, sorted by time, until no earlier event can
//! arrive. It is then *released*, which fixes its sequence number, so timestamps in the stream
//! never decrease. `stored_count <= released_count <= total_count` always holds.

use crate::{BoardEvent, EventRecord, Micros, SequenceNumber};

/// A ring buffer of events in storage `S`, indexed by sequence number.
pub(crate) struct Backlog<S> {
    /// The slots. The length is a power of two.
    ring: S,
    /// The number of events that the PC has acknowledged as stored.
    acknowledged_count: u32,
    released_count: u32,
    /// The number of events, both released and pending.
    total_count: u32,
    pending_stimulus_count: u32,
    /// The time of the first pending event, or `NEVER`. It is cached, like `latest_time`, because
    /// an edge may be waiting while it is read.
    first_pending_time: Micros,
    /// The latest time of any inserted event.
    latest_time: Micros,
}

impl<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>> Backlog<S> {
    /// Creates an empty backlog. Panics unless the length of `ring` is a power of two.
    pub(crate) fn new(ring: S) -> Self {
        assert!(ring.as_ref().len().is_power_of_two());
        Self {
            ring,
            acknowledged_count: 0,
            released_count: 0,
            total_count: 0,
            pending_stimulus_count: 0,
            first_pending_time: Micros::NEVER,
            latest_time: Micros::ZERO,
        }
    }

    /// Discards every event, and restarts the sequence numbers at 0.
    pub(crate) fn clear(&mut self) {
        self.acknowledged_count = 0;
        self.released_count = 0;
        self.total_count = 0;
        self.pending_stimulus_count = 0;
        self.first_pending_time = Micros::NEVER;
        self.latest_time = Micros::ZERO;
    }

    pub(crate) fn capacity(&self) -> u32 {
        self.ring.as_ref().len() as u32
    }

    /// Returns how many events can be inserted without overwriting an unacknowledged one.
    #[inline(always)]
    pub(crate) fn free_slot_count(&self) -> u32 {
        self.capacity() - (self.total_count - self.acknowledged_count)
    }

    /// Returns the length of the stream, which is the next sequence number to be released.
    pub(crate) fn released_count(&self) -> SequenceNumber {
        SequenceNumber(self.released_count)
    }

    /// Returns the first event that can still be read.
    ///
    /// Acknowledged events stay readable until overwritten, so a truncated log can be repaired.
    pub(crate) fn oldest_retained(&self) -> SequenceNumber {
        SequenceNumber(self.total_count.saturating_sub(self.capacity()))
    }

    /// Returns the time of the first pending event, or `NEVER` if there is none.
    pub(crate) fn first_pending_time(&self) -> Micros {
        self.first_pending_time
    }

    /// Returns the event numbered `sequence`, which must still be retained.
    #[inline(always)]
    pub(crate) fn get(&self, sequence: u32) -> &EventRecord {
        &self.ring.as_ref()[(sequence & (self.capacity() - 1)) as usize]
    }

    #[inline(always)]
    fn get_mut(&mut self, sequence: u32) -> &mut EventRecord {
        let index = (sequence & (self.capacity() - 1)) as usize;
        &mut self.ring.as_mut()[index]
    }

    /// Inserts `event` among the pending events, after any with the same `time`.
    ///
    /// The board reserves a slot for every call. An unacknowledged event is never overwritten.
    pub(crate) fn insert(&mut self, time: Micros, event: BoardEvent) {
        self.pending_stimulus_count += u32::from(event.is_stimulus() && self.free_slot_count() > 0);
        self.insert_batch(time, 1, || event);
    }

    /// Inserts `count` events from `next_event`, all at `time`. It does not count stimuli, so a
    /// stimulus must go through [`Self::insert`].
    #[inline(always)]
    pub(crate) fn insert_batch(
        &mut self,
        time: Micros,
        count: u32,
        mut next_event: impl FnMut() -> BoardEvent,
    ) {
        debug_assert!(self.free_slot_count() >= count);
        let count = count.min(self.free_slot_count());
        if count == 0 {
            return;
        }
        let first = self.open_gap(time, count);
        for sequence in first..first + count {
            *self.get_mut(sequence) = EventRecord {
                time,
                event: next_event(),
            };
        }
    }

    /// Shifts the pending events later than `gap_time` by `count` slots, and returns the sequence
    /// number of the first vacated slot.
    fn open_gap(&mut self, gap_time: Micros, count: u32) -> u32 {
        let mut sequence = self.total_count;
        if gap_time < self.latest_time {
            // The braces copy the packed field, which cannot be borrowed.
            while sequence > self.released_count && { self.get(sequence - 1).time } > gap_time {
                // A destructured record moves through registers; a whole one needs a slow `memcpy`.
                let EventRecord { time, event } = *self.get(sequence - 1);
                *self.get_mut(sequence - 1 + count) = EventRecord { time, event };
                sequence -= 1;
            }
        } else {
            self.latest_time = gap_time;
        }
        if sequence == self.released_count {
            self.first_pending_time = gap_time;
        }
        self.total_count += count;
        sequence
    }

    /// Releases and returns the first pending event, unless it is later than `until`.
    pub(crate) fn release_next(&mut self, until: Micros) -> Option<(SequenceNumber, EventRecord)> {
        if self.released_count == self.total_count || self.first_pending_time > until {
            return None;
        }
        let sequence = SequenceNumber(self.released_count);
        let EventRecord { time, event } = *self.get(self.released_count);
        self.released_count += 1;
        self.pending_stimulus_count -= u32::from(event.is_stimulus());
        self.first_pending_time = if self.released_count < self.total_count {
            self.get(self.released_count).time
        } else {
            Micros::NEVER
        };
        Some((sequence, EventRecord { time, event }))
    }

    /// Returns whether there are pending events, and none of them is a stimulus.
    pub(crate) fn can_release_in_bulk(&self) -> bool {
        self.pending_stimulus_count == 0 && self.released_count < self.total_count
    }

    /// Releases every pending event, or none if any is later than `until`.
    ///
    /// [`Self::can_release_in_bulk`] must be true.
    #[inline(always)]
    pub(crate) fn release_in_bulk(&mut self, until: Micros) {
        if self.latest_time <= until {
            self.released_count = self.total_count;
            self.first_pending_time = Micros::NEVER;
        }
    }

    /// Frees the slots of the first `stored_count` events, which the PC has on disk.
    pub(crate) fn acknowledge(&mut self, stored_count: SequenceNumber) {
        self.acknowledged_count = stored_count
            .0
            .clamp(self.acknowledged_count, self.released_count);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn releases_events_in_time_order_and_frees_only_released_slots() {
        let mut backlog = Backlog::new([EventRecord::PLACEHOLDER; 4]);
        backlog.insert(Micros(20), BoardEvent::Mark(2));
        backlog.insert(Micros(10), BoardEvent::Mark(1));

        let (sequence, record) = backlog.release_next(Micros(15)).unwrap();
        assert_eq!(sequence, SequenceNumber(0));
        assert_eq!({ record.event }, BoardEvent::Mark(1));
        assert_eq!(backlog.release_next(Micros(15)), None);
        assert_eq!(backlog.first_pending_time(), Micros(20));

        backlog.acknowledge(SequenceNumber(2));
        assert_eq!(backlog.free_slot_count(), 3);
    }
}
