//! Passes raw edges through the filters, and records responses, chatter and overflow.
//!
//! A confirmed change is either recorded or counted in an `Overflow` event, never lost silently.

use super::{Board, Phase, RESERVED_SLOTS};
use crate::{BoardEvent, EventRecord, InputLine, Micros, Pins};

/// The least time between two `Chatter` events.
const CHATTER_REPORT_INTERVAL: Micros = Micros::from_secs(1);

impl<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>> Board<S> {
    /// Handles a raw edge at `clock` that left the pin of `line` at `is_pin_high`.
    pub fn handle_edge(
        &mut self,
        line: InputLine,
        is_pin_high: bool,
        clock: Micros,
        pins: &mut impl Pins,
    ) {
        self.advance_to(clock, pins);
        match self.phase {
            Phase::Closed => {}
            Phase::Closing if self.outputs.busy_lines().is_empty() => {}
            _ => self.filter_edge(line, is_pin_high, pins),
        }
        // With no spike filter the edge is already decided, and `advance_to` would see it later.
        if self.inputs.unsettled.contains(line)
            && self.inputs.filters[line.index()].deadline <= self.now
        {
            self.run_due_work(pins);
        }
    }

    /// Passes an edge to the filter of `line`, and mutes the line if it has started to chatter.
    fn filter_edge(&mut self, line: InputLine, is_pin_high: bool, pins: &mut impl Pins) {
        let filter = &mut self.inputs.filters[line.index()];
        filter.handle_edge(is_pin_high, self.now);
        self.inputs
            .unsettled
            .set(line, filter.deadline != Micros::NEVER);
        if !filter.is_muted || self.inputs.muted.contains(line) {
            return;
        }
        self.inputs.muted.set(line, true);
        pins.mute_and_read_inputs(self.inputs.muted);
        if self.now >= self.next_chatter_report_time
            && self.backlog.free_slot_count() > RESERVED_SLOTS
        {
            self.next_chatter_report_time = self.now + CHATTER_REPORT_INTERVAL;
            self.record_event(self.now, BoardEvent::Chatter { line });
        }
    }

    /// Records the change that the filter of `line` confirms, or unmutes the line.
    pub(super) fn handle_filter_deadline(&mut self, line: InputLine, pins: &mut impl Pins) {
        self.inputs.unsettled.set(line, false);
        if let Some(time) = self.inputs.filters[line.index()].handle_deadline() {
            if self.backlog.free_slot_count() > RESERVED_SLOTS {
                self.record_any_overflow(time);
                let active = self.inputs.filters[line.index()].is_active;
                self.record_event(time, BoardEvent::Input { line, active });
            } else {
                self.dropped_edge_count = self.dropped_edge_count.saturating_add(1);
            }
        } else if self.inputs.muted.contains(line) {
            self.inputs.muted.set(line, false);
            // The level may have changed while the line was muted.
            let is_pin_high = pins.mute_and_read_inputs(self.inputs.muted).contains(line);
            self.filter_edge(line, is_pin_high, pins);
        }
    }

    /// Records `Overflow` events at `time` if any edges have been dropped.
    #[inline(always)]
    pub(super) fn record_any_overflow(&mut self, time: Micros) {
        if self.dropped_edge_count > 0 {
            self.record_overflow(time);
        }
    }

    #[cold]
    fn record_overflow(&mut self, time: Micros) {
        while self.dropped_edge_count > 0 && self.backlog.free_slot_count() > RESERVED_SLOTS / 8 {
            let count = self.dropped_edge_count.min(u16::MAX.into());
            self.dropped_edge_count -= count;
            self.record_event(time, BoardEvent::Overflow(count as u16));
        }
    }
}
