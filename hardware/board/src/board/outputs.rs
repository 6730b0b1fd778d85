//! Applies actions, writes the output pins, and records what the outputs did.
//!
//! Every requested pulse either reaches a pin or is counted in a `Cancelled` or `Undelivered` event.

use super::{Board, Phase};
use crate::backlog::Backlog;
use crate::pulses::{LevelUpdate, OutputScheduler};
use crate::{
    BoardEvent, EventRecord, MAX_PULSE_DELAY, Micros, OutputAction, OutputLine, OutputSet, Pins,
    PulseTrain, SYNC_LINE, SafeCause, StepPath,
};

/// A change of the output pins. Recording it is deferred until the event loop reaches the time of
/// the change, so that an edge that came just before is answered first.
#[derive(Clone, Copy, Default)]
pub(super) struct PinChange {
    /// The path of the step that caused the change, if a step did.
    step_path: Option<StepPath>,
    changed: OutputSet,
    levels: OutputSet,
}

/// Applies an `action` whose `due_time` is at or before `now`, and records the pulses that will
/// not be delivered.
///
/// It is not a method of [`Board`], because `action` may be borrowed from the board's table.
pub(super) fn apply_action<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>>(
    outputs: &mut OutputScheduler,
    backlog: &mut Backlog<S>,
    action: &OutputAction,
    now: Micros,
    due_time: Micros,
) {
    outputs.set_held_lines(action.held_outputs);
    for &train in &action.trains {
        let line = train.line;
        let count = train.pulse_count;
        let is_late =
            outputs.is_time_critical(line) && count > 0 && now > due_time + MAX_PULSE_DELAY;
        // A late train has no pulses, but still replaces those that are queued.
        let pulse_count = if is_late { 0 } else { count };
        let replaced_count = outputs.start_train(
            PulseTrain {
                pulse_count,
                ..train
            },
            now,
        );
        if replaced_count > 0 {
            backlog.insert(
                now,
                BoardEvent::Cancelled {
                    line,
                    count: replaced_count,
                },
            );
        }
        if is_late {
            backlog.insert(now, BoardEvent::Undelivered { line, count });
        }
    }
}

impl<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>> Board<S> {
    /// Counts the step whose action was just applied, and writes its levels to the pins.
    pub(super) fn finish_step(&mut self, path: StepPath, pins: &mut impl Pins) {
        self.next_step_id.0 += 1;
        self.write_outputs(Some(path), pins);
    }

    /// Writes the current levels to the pins, and enters the safe state if an output has reached a
    /// limit. The step, if any, and each edge are recorded at the time when the pins changed.
    pub(super) fn write_outputs(&mut self, step_path: Option<StepPath>, pins: &mut impl Pins) {
        let LevelUpdate { levels, tripped } = self.outputs.update_levels(self.now);
        let changed = levels ^ self.outputs.committed_levels;
        let change_clock = pins.set_outputs(
            levels | self.identity.on_when_safe,
            self.to_platform_time(self.now),
        );
        let change_time = self.to_session_time(change_clock);
        self.outputs.commit_levels(levels, change_time);

        let auto_ended = changed & pins.get_auto_ended_outputs();
        for line in auto_ended.iter() {
            let end_time = self.to_session_time(pins.get_auto_end_time(line));
            self.record_event(
                end_time.max(self.now),
                BoardEvent::Output { line, on: false },
            );
        }

        if self.unrecorded_change_time != Micros::NEVER {
            self.record_pin_change();
        }
        self.unrecorded_change = PinChange {
            step_path,
            changed: changed - auto_ended,
            levels,
        };
        self.output_deadline = self.outputs.next_deadline();
        self.unrecorded_change_time = change_time;
        if change_time <= self.now || self.phase != Phase::Running {
            self.finish_pin_change(pins);
        }

        for line in tripped.iter() {
            let limit = self.outputs.get_reached_limit(line);
            self.record_event(self.now, BoardEvent::LimitReached { line, limit });
        }
        if !tripped.is_empty() {
            self.enter_safe_state(SafeCause::Limit, pins);
        }
    }

    /// Does the work that [`Self::write_outputs`] defers.
    pub(super) fn finish_pin_change(&mut self, pins: &mut impl Pins) {
        let pulse_ends = self.outputs.iter_pulse_ends(self.identity.on_when_safe);
        pins.schedule_pulse_ends(
            pulse_ends.map(|(line, end_time)| (line, self.to_platform_time(end_time))),
        );
        self.record_pin_change();
        self.queue_sync_pulse();
    }

    /// Records the step and the edges of `unrecorded_change`.
    fn record_pin_change(&mut self) {
        let time = core::mem::replace(&mut self.unrecorded_change_time, Micros::NEVER);
        let PinChange {
            step_path,
            changed,
            levels,
        } = self.unrecorded_change;
        if let Some(path) = step_path {
            self.backlog
                .insert_batch(time, 1, || BoardEvent::StepHandled(path));
        }
        let mut lines = changed.iter();
        let edge_count = changed.bits().count_ones();
        self.backlog.insert_batch(time, edge_count, || {
            let line = lines.next().unwrap_or_default();
            BoardEvent::Output {
                line,
                on: levels.contains(line),
            }
        });
    }

    /// Queues the next sync pulse, unless one is in progress or queued.
    fn queue_sync_pulse(&mut self) {
        // Responses have priority over sync pulses when the backlog is nearly full.
        if self.outputs.busy_lines().contains(SYNC_LINE) || self.is_backlog_nearly_full() {
            return;
        }
        if let Some(generator) = &mut self.sync_generator {
            let start_time = self.now + generator.draw_gap();
            self.outputs.start_train(generator.make_pulse(), start_time);
            self.output_deadline = self.outputs.next_deadline();
        }
    }

    /// Cancels the train on `line`, and records its undelivered pulses unless it is the sync line.
    pub(super) fn cancel_train(&mut self, line: OutputLine) {
        let count = self.outputs.cancel_train(line, self.now);
        if count > 0 && line != SYNC_LINE {
            self.record_event(self.now, BoardEvent::Undelivered { line, count });
        }
    }

    /// Cancels every train but the sync line's, and writes the pins.
    pub(super) fn cancel_all_trains(&mut self, pins: &mut impl Pins) {
        for line in (self.outputs.busy_lines() - SYNC_LINE).iter() {
            self.cancel_train(line);
        }
        self.write_outputs(None, pins);
    }
}
