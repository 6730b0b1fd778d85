//! A board and the source of its inputs, on a clock that the caller advances.

use operant_board::{
    Board, BoardIdentity, Command, CommandKind, EventRecord, InputLine, InputSet, Micros,
    OutputSet, Pins,
};

/// A change of an input, in the session's time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct InputEdge {
    /// The time of the change.
    pub at: Micros,
    /// The input that changes.
    pub line: InputLine,
    /// Whether a response begins; if not, one ends.
    pub is_active: bool,
}

/// Whatever operates a virtual chamber's inputs. All times are the session's.
pub trait InputSource: Send {
    /// Begins a stream, at zero for a new session or later after a reset. Returns the active inputs.
    fn start_stream(&mut self, now: Micros) -> InputSet;
    /// Handles a change of the outputs, of which `levels` are on.
    fn handle_outputs(&mut self, _levels: OutputSet, _now: Micros) {}
    /// Returns the time at which [`InputSource::perform_next_action`] is next due.
    fn next_action_time(&self) -> Micros;
    /// Performs the next action, and returns its edge if it changes an input.
    fn perform_next_action(&mut self) -> Option<InputEdge>;
}

/// The real board logic, with virtual pins and a virtual clock.
pub struct VirtualChamber<S> {
    /// The board's logic and backlog.
    pub board: Board<Vec<EventRecord>>,
    pins: VirtualPins<S>,
    current_time: Micros,
}

struct VirtualPins<S> {
    input_source: S,
    active_inputs: InputSet,
    active_high_inputs: InputSet,
    muted_inputs: InputSet,
    output_levels: OutputSet,
    /// The session's time less the chamber's, modulo 2^64.
    session_offset_us: u64,
}

impl<S> VirtualPins<S> {
    /// Returns the inputs whose pins are electrically high.
    fn read_high_inputs(&self) -> InputSet {
        InputSet::ALL - (self.active_inputs ^ self.active_high_inputs)
    }
}

impl<S: InputSource> Pins for VirtualPins<S> {
    fn set_outputs(&mut self, levels: OutputSet, due: Micros) -> Micros {
        if self.output_levels != levels {
            self.output_levels = levels;
            let session_time = Micros(due.0.wrapping_add(self.session_offset_us));
            self.input_source.handle_outputs(levels, session_time);
        }
        due
    }

    fn mute_and_read_inputs(&mut self, muted: InputSet) -> InputSet {
        self.muted_inputs = muted;
        self.read_high_inputs()
    }
}

impl<S: InputSource> VirtualChamber<S> {
    /// Returns a chamber at time zero, whose board can retain `backlog_capacity` events.
    pub(crate) fn new(identity: BoardIdentity, backlog_capacity: usize, input_source: S) -> Self {
        Self {
            board: Board::new(identity, vec![EventRecord::PLACEHOLDER; backlog_capacity]),
            pins: VirtualPins {
                input_source,
                active_inputs: InputSet::EMPTY,
                active_high_inputs: InputSet::EMPTY,
                muted_inputs: InputSet::EMPTY,
                output_levels: OutputSet::EMPTY,
                session_offset_us: 0,
            },
            current_time: Micros::ZERO,
        }
    }

    /// Returns the input source, with everything that it has learnt.
    pub fn into_input_source(self) -> S {
        self.pins.input_source
    }

    /// Returns the chamber's own time, which does not restart with each session.
    pub fn current_time(&self) -> Micros {
        self.current_time
    }

    /// Returns the outputs that are on.
    pub fn output_levels(&self) -> OutputSet {
        self.pins.output_levels
    }

    /// Passes `command` to the board, and returns whether it should feed the watchdog.
    pub(crate) fn handle_command(&mut self, command: &Command) -> bool {
        let pins = &mut self.pins;
        if let CommandKind::OpenStream {
            elapsed, config, ..
        } = &command.kind
            && self.board.would_open_stream(command)
        {
            pins.active_high_inputs = config.select_inputs(|input| input.is_active_high);
            pins.session_offset_us = elapsed.0.wrapping_sub(self.current_time.0);
            pins.active_inputs = pins.input_source.start_stream(*elapsed);
        }
        self.board.handle_command(command, self.current_time, pins)
    }

    /// Cuts the chamber's power, as the stop button does.
    pub fn handle_power_loss(&mut self) {
        self.board
            .handle_power_loss(self.current_time, &mut self.pins);
    }

    pub(crate) fn handle_watchdog_timeout(&mut self) {
        self.board
            .handle_watchdog_timeout(self.current_time, &mut self.pins);
    }

    /// Returns the time of the input source's next action on the chamber's clock.
    fn compute_next_action_time(&self) -> Micros {
        let Some((_, session_time)) = self.board.get_open_stream(self.current_time) else {
            return Micros::NEVER;
        };
        self.current_time + (self.pins.input_source.next_action_time() - session_time)
    }

    /// Returns the time of the board's or the input source's next event, on the chamber's clock.
    pub fn next_event_time(&self) -> Micros {
        let board_deadline = self.board.next_deadline();
        board_deadline.min(self.compute_next_action_time())
    }

    /// Runs the next event if it is due by `until`, and returns whether there was one.
    ///
    /// If there was none, the clock is advanced to `until`.
    pub fn advance_one_event(&mut self, until: Micros) -> bool {
        let board_deadline = self.board.next_deadline();
        let action_time = self.compute_next_action_time();
        let event_time = board_deadline.min(action_time);
        let now = event_time.min(until).max(self.current_time);
        self.current_time = now;
        self.board.advance_to(now, &mut self.pins);
        // If both are due the board goes first, since its outputs may change the next action.
        if action_time <= now
            && board_deadline > now
            && let Some(edge) = self.pins.input_source.perform_next_action()
        {
            self.apply_edge(edge);
        }
        event_time <= until
    }

    fn apply_edge(&mut self, edge: InputEdge) {
        self.pins.active_inputs.set(edge.line, edge.is_active);
        if self.pins.muted_inputs.contains(edge.line) {
            return;
        }
        let is_high = self.pins.read_high_inputs().contains(edge.line);
        self.board
            .handle_edge(edge.line, is_high, self.current_time, &mut self.pins);
    }
}

impl<S: InputSource + ?Sized> InputSource for &mut S {
    fn start_stream(&mut self, now: Micros) -> InputSet {
        (**self).start_stream(now)
    }

    fn handle_outputs(&mut self, levels: OutputSet, now: Micros) {
        (**self).handle_outputs(levels, now);
    }

    fn next_action_time(&self) -> Micros {
        (**self).next_action_time()
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        (**self).perform_next_action()
    }
}
