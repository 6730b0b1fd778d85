//! The board as a state machine: edges and time go in, and output levels and events come out.
//!
//! The platform must pass edges in time order, and call [`Board::advance_to`] only with a time up
//! to which it has passed every edge. Otherwise an edge gets a late timestamp.
//!
//! A `clock` argument is on the platform's clock. Every other time is on the session's.
//!
//! This file has the state and the event loop. [`inputs`] handles edges, [`outputs`] writes the
//! pins, and [`commands`] talks to the PC.

mod commands;
mod inputs;
mod outputs;

use crate::backlog::Backlog;
use crate::filter::FilterBank;
use crate::pulses::OutputScheduler;
use crate::sync::SyncGenerator;
use crate::table::TableEntries;
use crate::{
    BoardEvent, BoardIdentity, EventRecord, InputSet, Micros, OutputSet, Pins, SafeCause,
    SequenceNumber, StepId, StepPath, StreamToken,
};
use commands::LinkState;
use outputs::PinChange;

/// Backlog slots that input edges may not use, so that entering the safe state and closing can
/// always be recorded.
const RESERVED_SLOTS: u32 = 128;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Phase {
    Running,
    /// Outputs are at their safe levels and steps are refused, but inputs are still recorded.
    Safe,
    /// The session has ended, and its last pulse trains are finishing.
    Closing,
    Closed,
}

/// The positions in the stream that decide whether a table or a step from the PC is out of date.
#[derive(Default)]
struct StreamPositions {
    /// The `seen_event_count` of the latest table.
    seen_by_table: SequenceNumber,
    /// A table must have seen this many events for its entries to apply.
    after_last_stimulus: SequenceNumber,
    /// A table must have seen this many events for its alarm to apply.
    after_last_alarm: SequenceNumber,
    /// The latest `Resumed` event. A step with an earlier trigger is refused.
    last_resume: SequenceNumber,
}

/// The times that limit how far the event loop can run without work.
#[derive(Clone, Copy)]
struct Deadlines {
    /// When the alarm, an output or a filter is next due.
    timer: Micros,
    /// The start of the earliest undecided input change. No later event can be released yet.
    release_horizon: Micros,
}

/// One board, with its backlog stored in `S`.
pub struct Board<S> {
    identity: BoardIdentity,
    stream_token: Option<StreamToken>,
    phase: Phase,
    /// The session's time minus the platform's, wrapping.
    clock_offset: u64,
    /// The session time up to which all work is done.
    now: Micros,

    inputs: FilterBank,
    next_chatter_report_time: Micros,

    outputs: OutputScheduler,
    /// A cache of [`OutputScheduler::next_deadline`].
    output_deadline: Micros,
    unrecorded_change: PinChange,
    /// When `unrecorded_change` reached the pins, or `NEVER` once it is recorded.
    unrecorded_change_time: Micros,
    sync_generator: Option<SyncGenerator>,

    backlog: Backlog<S>,
    /// Input edges that did not fit in the backlog, and that no `Overflow` event reports yet.
    dropped_edge_count: u32,

    table: TableEntries,
    table_expiry_time: Micros,
    /// When to record an `Alarm` event or, while closing, to cancel the remaining trains.
    alarm_time: Micros,
    positions: StreamPositions,
    next_step_id: StepId,
    link: LinkState,
}

impl<S: AsRef<[EventRecord]> + AsMut<[EventRecord]>> Board<S> {
    /// Creates a board with no open stream. `ring` stores the backlog, and its length must be a
    /// power of two, 512 or more.
    pub fn new(identity: BoardIdentity, ring: S) -> Self {
        Self {
            identity,
            stream_token: None,
            phase: Phase::Closed,
            clock_offset: 0,
            now: Micros::ZERO,
            inputs: FilterBank::default(),
            next_chatter_report_time: Micros::ZERO,
            outputs: OutputScheduler::default(),
            output_deadline: Micros::NEVER,
            unrecorded_change: PinChange::default(),
            unrecorded_change_time: Micros::NEVER,
            sync_generator: None,
            backlog: Backlog::new(ring),
            dropped_edge_count: 0,
            table: TableEntries::default(),
            table_expiry_time: Micros::NEVER,
            alarm_time: Micros::NEVER,
            positions: StreamPositions::default(),
            next_step_id: StepId(0),
            link: LinkState::default(),
        }
    }

    /// Returns the token of the open stream and its session time at `clock`, if a stream is open.
    pub fn get_open_stream(&self, clock: Micros) -> Option<(StreamToken, Micros)> {
        if self.phase == Phase::Closed {
            return None;
        }
        Some((self.stream_token?, self.to_session_time(clock)))
    }

    /// Returns whether a session is in progress, and is neither safe nor closing.
    pub fn is_running(&self) -> bool {
        self.phase == Phase::Running
    }

    /// Returns whether a running session has stimuli that the PC has not answered with a table.
    pub fn is_awaiting_pc(&self) -> bool {
        self.is_running() && self.positions.seen_by_table < self.positions.after_last_stimulus
    }

    /// Returns whether more than half of the backlog is free, as a session needs to continue.
    pub fn has_backlog_capacity(&self) -> bool {
        self.backlog.free_slot_count() > self.backlog.capacity() / 2
    }

    /// Returns whether any output may be on, so that the chamber needs power.
    pub fn needs_power(&self) -> bool {
        matches!(self.phase, Phase::Running | Phase::Closing)
    }

    /// Returns whether a reset would lose an open stream or events that have not been sent.
    pub fn has_unfinished_session(&self) -> bool {
        self.phase != Phase::Closed || self.link.next_to_send < self.backlog.released_count()
    }

    /// Does all the work that is due by `clock`, each item at its own time.
    pub fn advance_to(&mut self, clock: Micros, pins: &mut impl Pins) {
        let until = self.to_session_time(clock).max(self.now);
        loop {
            let deadlines = self.compute_deadlines();
            if self.unrecorded_change_time <= until.min(deadlines.timer) {
                self.finish_pin_change(pins);
                continue;
            }
            if self.backlog.can_release_in_bulk()
                && self.dropped_edge_count == 0
                && self.phase == Phase::Running
                && self.has_backlog_capacity()
            {
                self.backlog
                    .release_in_bulk(until.min(deadlines.timer).min(deadlines.release_horizon));
            }
            let work_time = self.get_next_work_time(deadlines);
            if work_time > until {
                break;
            }
            self.now = work_time.max(self.now);
            self.run_due_work(pins);
        }
        self.now = until;
    }

    /// Returns when [`Board::advance_to`] next has work, on the platform's clock, or `NEVER`.
    pub fn next_deadline(&self) -> Micros {
        let work_time = self.get_next_work_time(self.compute_deadlines());
        match work_time.min(self.unrecorded_change_time) {
            Micros::NEVER => Micros::NEVER,
            deadline => self.to_platform_time(deadline.max(self.now)),
        }
    }

    /// Enters the safe state if the chamber lost power at `clock` while outputs could be on.
    pub fn handle_power_loss(&mut self, clock: Micros, pins: &mut impl Pins) {
        self.advance_to(clock, pins);
        if self.phase == Phase::Running
            || (self.phase == Phase::Closing && !self.outputs.busy_lines().is_empty())
        {
            self.enter_safe_state(SafeCause::CutOff, pins);
        }
    }

    /// Enters the safe state if a session is running. The platform calls it when its
    /// [`Watchdog`](crate::Watchdog) expires.
    pub fn handle_watchdog_timeout(&mut self, clock: Micros, pins: &mut impl Pins) {
        self.advance_to(clock, pins);
        if self.phase == Phase::Running {
            self.enter_safe_state(SafeCause::Watchdog, pins);
        }
    }

    fn to_session_time(&self, clock: Micros) -> Micros {
        Micros(clock.0.wrapping_add(self.clock_offset))
    }

    fn to_platform_time(&self, session_time: Micros) -> Micros {
        Micros(session_time.0.wrapping_sub(self.clock_offset))
    }

    #[inline(always)]
    fn compute_deadlines(&self) -> Deadlines {
        let mut timer = self.alarm_time.min(self.output_deadline);
        let mut release_horizon = Micros::NEVER;
        for line in self.inputs.unsettled.iter() {
            let filter = &self.inputs.filters[line.index()];
            timer = timer.min(filter.deadline);
            release_horizon =
                release_horizon.min(filter.change_start_time.unwrap_or(Micros::NEVER));
        }
        Deadlines {
            timer,
            release_horizon,
        }
    }

    /// Returns when a timer is next due or a pending event can be released, whichever is earlier.
    #[inline(always)]
    fn get_next_work_time(&self, deadlines: Deadlines) -> Micros {
        let pending_time = self.backlog.first_pending_time();
        if pending_time < deadlines.timer && pending_time <= deadlines.release_horizon {
            pending_time
        } else {
            deadlines.timer
        }
    }

    /// Services the outputs, filters and alarm that are due at `self.now`, and releases events.
    fn run_due_work(&mut self, pins: &mut impl Pins) {
        if self.output_deadline <= self.now {
            self.write_outputs(None, pins);
        }
        for line in self.inputs.unsettled.iter() {
            if self.inputs.filters[line.index()].deadline <= self.now {
                self.handle_filter_deadline(line, pins);
            }
        }
        if self.alarm_time <= self.now {
            self.alarm_time = Micros::NEVER;
            match self.phase {
                Phase::Closing => self.cancel_all_trains(pins),
                _ => self.record_event(self.now, BoardEvent::Alarm),
            }
        }

        let release_horizon = self.compute_deadlines().release_horizon.min(self.now);
        while let Some((sequence, record)) = self.backlog.release_next(release_horizon) {
            if record.event.is_stimulus() {
                self.handle_stimulus(sequence, record, pins);
            }
            // Without this, the log would seem complete up to this event if the board were lost.
            self.record_any_overflow(record.time);
        }

        match self.phase {
            Phase::Running if self.is_backlog_nearly_full() => {
                self.enter_safe_state(SafeCause::Backlog, pins);
            }
            Phase::Closing if self.outputs.busy_lines().is_empty() => self.try_close_stream(),
            _ => {}
        }
    }

    /// Returns whether only about a quarter of the backlog is free. That quarter records what the
    /// animal does in the safe state.
    #[inline(always)]
    fn is_backlog_nearly_full(&self) -> bool {
        self.backlog.free_slot_count() < self.backlog.capacity() / 4 + RESERVED_SLOTS / 2
    }

    fn record_event(&mut self, time: Micros, event: BoardEvent) {
        self.backlog.insert(time, event);
    }

    /// Applies the table's entry for a released stimulus, if it has one, and clears the table.
    fn handle_stimulus(
        &mut self,
        sequence: SequenceNumber,
        EventRecord { time, event }: EventRecord,
        pins: &mut impl Pins,
    ) {
        let is_table_valid = if event == BoardEvent::Alarm {
            time == self.table_expiry_time
        } else {
            time < self.table_expiry_time
        };
        if let Some(action) = self.table.get(event)
            && is_table_valid
        {
            outputs::apply_action(&mut self.outputs, &mut self.backlog, action, self.now, time);
            self.finish_step(StepPath::Table, pins);
        }
        self.table.clear();
        self.positions.after_last_stimulus = sequence.next();
        match event {
            BoardEvent::Alarm => self.positions.after_last_alarm = sequence.next(),
            BoardEvent::Resumed => self.positions.last_resume = sequence,
            _ => {}
        }
    }

    /// Records `cause`, releases every held output and cancels every train but the sync line's.
    fn enter_safe_state(&mut self, cause: SafeCause, pins: &mut impl Pins) {
        if self.phase == Phase::Running {
            self.phase = Phase::Safe;
        }
        self.alarm_time = Micros::NEVER;
        self.table.clear();
        self.record_event(self.now, BoardEvent::EnteredSafeState(cause));
        self.outputs.set_held_lines(OutputSet::EMPTY);
        self.cancel_all_trains(pins);
    }

    /// Closes the stream unless events are pending, because `Closed` must be the last event.
    fn try_close_stream(&mut self) {
        // An undecided edge is treated as coming after the end.
        self.inputs.unsettled = InputSet::EMPTY;
        if self.backlog.first_pending_time() != Micros::NEVER {
            return;
        }
        self.record_any_overflow(self.now);
        self.record_event(self.now, BoardEvent::Closed);
        while self.backlog.release_next(Micros::NEVER).is_some() {}
        self.phase = Phase::Closed;
        self.alarm_time = Micros::NEVER;
    }
}
