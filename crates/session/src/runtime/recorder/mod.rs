//! Runs the engine on a board's stream. Journal entries go in; log rows, output steps and the
//! next-step table come out.
//!
//! The output depends only on the entries and their order, never on how they were batched or when
//! they arrived. That is why a log can be replayed, and a session resumed from it.
//!
//! Each part of the state has its own module. `recording` and `stream_loss` update those parts for
//! an entry, in an order that released logs depend on.

mod parameter_changes;
mod prediction;
mod recording;
mod rows;
mod safe_state;
mod start_gate;
mod step_queue;
mod stream_loss;
mod usage;

pub(crate) use parameter_changes::{CompiledParameterChange, ConfigSnapshot, ParameterChanges};
pub use safe_state::SafeState;
pub use start_gate::MASTER_START_TRIGGER;
pub(crate) use start_gate::StartGate;
pub use usage::UsageLogCompleteness;

use crate::log::ProgramSource;
use anyhow::Result;
use operant_board::{
    BoardConfig, Micros, NextStepTable, OutputLine, OutputStep, SequenceNumber, StreamToken,
};
use operant_protocol::Program;
use operant_protocol::engine::{Effects, Engine, SessionConfig};
use operant_random::SeededRng;
use safe_state::SafeStateTracker;
use start_gate::Trigger;
use std::sync::Arc;
use step_queue::StepQueue;
use usage::{OutputUsage, UsageTable};

/// Turns one session's journal entries into its log rows and output steps.
#[derive(Default)]
pub struct Recorder {
    engine: Engine,
    /// A buffer for the engine's output, which is reused so that recording does not allocate.
    effects: Effects,
    pub(super) parameter_changes: ParameterChanges,
    pub(super) start_gate: StartGate,
    safe_state_tracker: SafeStateTracker,
    step_queue: StepQueue,
    output_usage_table: UsageTable,
    cursor: StreamCursor,
    needs_table_update: bool,
    is_closed: bool,
}

/// How far the recorder has read in the board's streams.
#[derive(Default)]
struct StreamCursor {
    /// The session time of the latest row.
    time: Micros,
    next_sequence: SequenceNumber,
    stream_count: u32,
}

impl StreamCursor {
    /// Moves past one event, and returns that event's sequence number.
    fn take_sequence(&mut self) -> SequenceNumber {
        let sequence = self.next_sequence;
        self.next_sequence = sequence.next();
        sequence
    }

    fn begin_stream(&mut self) {
        self.next_sequence = SequenceNumber(0);
        self.stream_count += 1;
    }
}

impl Recorder {
    /// Creates a recorder for `config`, whose program was compiled from `source`.
    pub(crate) fn new(source: ProgramSource, config: Arc<SessionConfig>) -> Self {
        Self {
            parameter_changes: ParameterChanges::new(source, config.clone()),
            engine: Engine::new(config),
            ..Self::default()
        }
    }

    /// Makes the session wait for `trigger_name`. It must be called before the first entry.
    ///
    /// Fails if the session cannot start on that trigger.
    pub(crate) fn arm(&mut self, trigger_name: &str) -> Result<()> {
        self.start_gate = StartGate::with_trigger(Trigger::resolve(trigger_name, &self.engine)?);
        Ok(())
    }

    /// Returns the engine as of the last entry.
    pub fn engine(&self) -> &Engine {
        &self.engine
    }

    /// Returns the program, with the parameter changes that have taken effect.
    pub fn program(&self) -> &Program {
        &self.engine.config().program
    }

    /// Returns the session time of the latest row.
    pub fn last_row_time(&self) -> Micros {
        self.cursor.time
    }

    /// Returns the sequence number of the next event that is expected from the current stream.
    pub fn next_sequence(&self) -> SequenceNumber {
        self.cursor.next_sequence
    }

    /// Returns how many streams the session has had: one, unless its board was reset.
    pub fn stream_count(&self) -> u32 {
        self.cursor.stream_count
    }

    /// Returns the current stream's token, which is derived from `base_token` in the header.
    ///
    /// Each stream has its own token, so that frames of a lost stream are never accepted.
    pub(crate) fn stream_token(&self, base_token: StreamToken) -> StreamToken {
        StreamToken(base_token.0.wrapping_add(self.cursor.stream_count))
    }

    /// Returns why and since when the chamber is safe, or `None` if it is not.
    pub fn safe_state(&self) -> Option<SafeState> {
        self.safe_state_tracker.current()
    }

    /// Returns whether the board has been reset since the session last ran.
    pub(crate) fn was_board_reset(&self) -> bool {
        self.safe_state_tracker.was_board_reset()
    }

    /// Returns whether the session is armed and has had no trigger.
    pub fn is_awaiting_trigger(&self) -> bool {
        self.start_gate.trigger().is_some()
    }

    /// Returns whether the start of the master's session would start this one.
    pub(crate) fn is_awaiting_master(&self) -> bool {
        self.is_neither_safe_nor_ended() && self.start_gate.is_armed_on_master()
    }

    /// Returns whether the protocol has ended, which precedes the closing of the log.
    pub(crate) fn has_protocol_ended(&self) -> bool {
        self.engine.end_reason().is_some()
    }

    /// Returns whether the protocol has ended and the board has confirmed its last step.
    pub fn is_ready_to_close(&self) -> bool {
        self.has_protocol_ended() && self.step_queue.is_empty()
    }

    /// Returns whether the log has had its last row.
    pub fn is_log_closed(&self) -> bool {
        self.is_closed
    }

    /// Returns the steps that the board has not confirmed, oldest first.
    pub fn unconfirmed_steps(&self) -> impl Iterator<Item = &OutputStep> {
        self.step_queue.iter()
    }

    /// Returns whether an entry since the last call has made the next-step table out of date.
    pub fn take_needs_table_update(&mut self) -> bool {
        std::mem::take(&mut self.needs_table_update)
    }

    /// Returns the configuration against which another thread can compile a parameter change.
    pub fn snapshot_config(&self) -> ConfigSnapshot {
        self.parameter_changes.snapshot_config()
    }

    /// Returns the index of the oldest parameter change that can still take effect, if any.
    pub(crate) fn next_parameter_change_index(&self) -> Option<usize> {
        if self.has_protocol_ended() {
            return None;
        }
        self.parameter_changes.next_pending_index()
    }

    /// Returns the activation count and on-time of the output `line` so far in the session.
    pub fn output_usage(&self, line: OutputLine) -> OutputUsage {
        self.output_usage_table.get(line)
    }

    /// Builds the configuration for a new stream, with what remains of each output's limits.
    ///
    /// If `history` is [`UsageLogCompleteness::Incomplete`], nothing remains of any limit.
    pub fn build_board_config(&self, history: UsageLogCompleteness) -> BoardConfig {
        let session_config = self.engine.config();
        let sync_seed = SeededRng::derive_sync_seed(session_config.seed, self.cursor.stream_count);
        let wiring = &session_config.program.wiring;
        let mut board_config = wiring.build_board_config_without_outputs(sync_seed);
        for device in &wiring.devices {
            let Some(line) = device.output else {
                continue;
            };
            let usage = match history {
                UsageLogCompleteness::Complete => self.output_usage_table.get(line),
                UsageLogCompleteness::Incomplete => OutputUsage::EXHAUSTED,
            };
            let mut limits = usage.compute_remaining_limits(device.output_config);
            if device.counts_pulses_as_pellets {
                // The engine enforces the pellet ceiling. The board does too, in case it does not.
                let ceiling = session_config.limits.max_pellets;
                limits.max_activations =
                    Some(limits.max_activations.unwrap_or(ceiling).min(ceiling));
            }
            board_config.outputs[line.index()] = limits;
        }
        board_config
    }

    /// Builds a next-step table that has the engine's next deadline as its alarm, and no entries.
    pub fn build_deadline_only_table(&self) -> NextStepTable {
        let deadline = self.engine.next_deadline();
        NextStepTable {
            seen_event_count: self.cursor.next_sequence,
            step_id: self.step_queue.next_step_id(),
            alarm_time: deadline.map(|time| self.start_gate.to_board_time(time)),
            ..NextStepTable::default()
        }
    }

    /// Builds the next-step table, by trying each stimulus that could come next.
    pub(crate) fn build_next_step_table(&mut self) -> NextStepTable {
        let mut table = self.build_deadline_only_table();
        let can_start = self.is_neither_safe_nor_ended();
        let mut predictor = prediction::StepPredictor {
            table: &mut table,
            step_queue: &self.step_queue,
            effects: &mut self.effects,
        };
        predictor.add_input_and_deadline_entries(&self.engine);
        if can_start && let Some(trigger) = self.start_gate.listening_trigger() {
            predictor.add_trigger_entries(&self.engine, trigger);
        }
        table
    }

    fn is_neither_safe_nor_ended(&self) -> bool {
        self.safe_state_tracker.current().is_none() && !self.has_protocol_ended()
    }

    /// Returns the trigger, if its input would start the session at this moment.
    fn active_trigger(&self) -> Option<&Trigger> {
        if !self.is_neither_safe_nor_ended() {
            return None;
        }
        self.start_gate.listening_trigger()
    }
}
