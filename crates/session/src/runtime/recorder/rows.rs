//! Builds the log row for each board event and each engine event.
//!
//! Every string here is stored in logs, and decoded by [`LogRow::parse_event`]. None may change.

use super::safe_state::SafeStateTracker;
use super::step_queue::StepQueue;
use super::{ParameterChanges, StartGate};
use crate::log::{LogRow, MANUAL_DELIVERY_DETAIL, PARAMETER_CHANGE_MARK_NAME, RowKind};
use crate::runtime::MarkCode;
use operant_board::{BoardEvent, InputLine, Micros, OutputLine, SYNC_LINE};
use operant_protocol::engine::{Engine, EngineEvent, MasterEvent};
use operant_protocol::{DeviceId, Program, Wiring};

/// The state that a board event's row depends on, as it is before the event is applied.
pub(super) struct BoardRowBuilder<'a> {
    pub engine: &'a Engine,
    pub start_gate: &'a StartGate,
    pub parameter_changes: &'a ParameterChanges,
    pub safe_state_tracker: &'a SafeStateTracker,
    /// The session time of the event.
    pub time: Micros,
}

impl<'a> BoardRowBuilder<'a> {
    /// Returns the row for `event`, without timestamps or a sequence number.
    ///
    /// An event that reports on a step or a pulse is also reconciled with `step_queue`.
    pub(super) fn build_row_and_reconcile_steps(
        &self,
        event: BoardEvent,
        step_queue: &mut StepQueue,
    ) -> LogRow<'a> {
        match event {
            BoardEvent::Input { line, active } => self.build_input_row(line, active),
            BoardEvent::Output {
                line: SYNC_LINE,
                on,
            } => self.build_sync_row(on),
            BoardEvent::Output { line, on } => {
                let is_expected = step_queue.reconcile_edge(line, on);
                let detail = if is_expected { "" } else { "unexpected" };
                LogRow::new(RowKind::Output, self.output_name(line))
                    .with_value(on)
                    .with_detail(detail)
            }
            BoardEvent::Alarm => LogRow::new(RowKind::Timer, ""),
            BoardEvent::StepHandled(path) => {
                let mut row = LogRow::new(RowKind::Reaction, path.into());
                if let Some(due_time) = step_queue.confirm_oldest(path) {
                    row.value = Some(self.seconds_since(self.start_gate.to_session_time(due_time)));
                }
                row
            }
            BoardEvent::Mark(code) => self.build_mark_row(code.into()).with_value(code),
            BoardEvent::EnteredSafeState(cause) => LogRow::new(RowKind::Safe, cause.into()),
            BoardEvent::Resumed => {
                let mut row = LogRow::new(RowKind::Resumed, "");
                if let Some(safe_state) = self.safe_state_tracker.current() {
                    row.value = Some(self.seconds_since(safe_state.since));
                }
                row
            }
            BoardEvent::Undelivered { line, count } => {
                step_queue.remove_expected_pulses(line, count.into());
                LogRow::new(RowKind::Undelivered, self.output_name(line)).with_value(count)
            }
            BoardEvent::Cancelled { line, count } => {
                step_queue.remove_expected_pulses(line, count.into());
                LogRow::new(RowKind::Cancelled, self.output_name(line)).with_value(count)
            }
            BoardEvent::LimitReached { line, limit } => {
                LogRow::new(RowKind::Cut, self.output_name(line)).with_detail(limit.into())
            }
            BoardEvent::Chatter { line } => LogRow::new(
                RowKind::Chatter,
                self.device_name(self.find_input_device(line)),
            ),
            BoardEvent::Overflow(edge_count) => {
                LogRow::new(RowKind::Overflow, "").with_value(edge_count)
            }
            BoardEvent::Started => LogRow::new(RowKind::Board, "began"),
            BoardEvent::Closed => LogRow::new(RowKind::Board, "closed"),
        }
    }

    /// Returns an input's row, whose `detail` gives the reason if the response is ignored.
    fn build_input_row(&self, line: InputLine, is_active: bool) -> LogRow<'a> {
        let device_id = self.find_input_device(line);
        let mut row =
            LogRow::new(RowKind::Input, self.device_name(device_id)).with_value(is_active);
        if !is_active {
            return row;
        }
        if self.start_gate.trigger().is_some() {
            row.detail = "armed";
        } else if let Some(device_id) = device_id
            && let Some(reason) = self.engine.get_response_ignore_reason(device_id)
        {
            row.detail = reason;
        }
        row
    }

    fn build_sync_row(&self, is_on: bool) -> LogRow<'a> {
        if self.start_gate.trigger().is_some() {
            // Before the trigger a pulse has no time of its own, so as a `sync` row it would
            // corrupt the alignment of a recording.
            return LogRow::new(RowKind::Armed, "")
                .with_value(is_on)
                .with_detail("sync");
        }
        LogRow::new(RowKind::Sync, "").with_value(is_on)
    }

    fn build_mark_row(&self, code: MarkCode) -> LogRow<'a> {
        match code {
            MarkCode::Tick => LogRow::new(RowKind::Mark, "tick"),
            MarkCode::CancelArmedSession => LogRow::new(RowKind::Mark, "cancel"),
            MarkCode::MasterEvent(event) => {
                let detail = match event {
                    MasterEvent::SessionStarted => "began",
                    MasterEvent::DeviceOn(..) => "on",
                    MasterEvent::DeviceOff(_) => "off",
                    MasterEvent::SessionEnded => "ended",
                };
                LogRow::new(RowKind::Mark, "master").with_detail(detail)
            }
            MarkCode::ManualDelivery(device_id) => {
                LogRow::new(RowKind::Mark, "give").with_detail(self.device_name(Some(device_id)))
            }
            MarkCode::ApplyParameterChange(index) => {
                let name = self.parameter_changes.parameter_name(index);
                LogRow::new(RowKind::Mark, PARAMETER_CHANGE_MARK_NAME).with_detail(name)
            }
        }
    }

    fn wiring(&self) -> &'a Wiring {
        &self.engine.config().program.wiring
    }

    fn find_input_device(&self, line: InputLine) -> Option<DeviceId> {
        self.wiring()
            .find_device(|device| device.input == Some(line))
    }

    fn output_name(&self, line: OutputLine) -> &'a str {
        self.device_name(
            self.wiring()
                .find_device(|device| device.output == Some(line)),
        )
    }

    /// Returns the device's name, or an empty string if the wiring has no such device.
    fn device_name(&self, device_id: Option<DeviceId>) -> &'a str {
        if let Some(device_id) = device_id
            && let Some(device) = self.wiring().devices.get(device_id.0)
        {
            return &device.name;
        }
        ""
    }

    fn seconds_since(&self, earlier_time: Micros) -> f64 {
        (self.time - earlier_time).as_secs_f64()
    }
}

/// Returns the row for `event`, without timestamps. `program` supplies the names.
pub(super) fn build_engine_row<'a>(event: &'a EngineEvent, program: &'a Program) -> LogRow<'a> {
    match *event {
        EngineEvent::StateEntered(id) => LogRow::new(RowKind::State, &program.states[id].name),
        EngineEvent::RequirementSet(id, value) => build_value_row(
            RowKind::Requires,
            &program.schedules[id].name,
            program.to_number_or_text(value),
        ),
        EngineEvent::RequirementMet(id, count) => {
            LogRow::new(RowKind::Earned, &program.schedules[id].name).with_value(count)
        }
        EngineEvent::LimitedHoldExpired(id) => {
            LogRow::new(RowKind::Lapsed, &program.schedules[id].name)
        }
        EngineEvent::VariableAssigned(id, value) => build_value_row(
            RowKind::Set,
            &program.variables[id].name,
            program.to_number_or_text(value),
        ),
        EngineEvent::DeliveryRequested {
            device,
            pulse_count,
            is_manual,
        }
        | EngineEvent::DeliveryDropped {
            device,
            pulse_count,
            is_manual,
        } => {
            let kind = match event {
                EngineEvent::DeliveryRequested { .. } => RowKind::Deliver,
                _ => RowKind::Dropped,
            };
            let detail = if is_manual {
                MANUAL_DELIVERY_DETAIL
            } else {
                ""
            };
            let name = &program.wiring.devices[device].name;
            LogRow::new(kind, name)
                .with_value(pulse_count)
                .with_detail(detail)
        }
        EngineEvent::TrialStarted(number) => {
            LogRow::new(RowKind::Trial, "begin").with_value(number)
        }
        EngineEvent::TrialRecorded(number) => {
            LogRow::new(RowKind::Trial, "record").with_value(number)
        }
        EngineEvent::ColumnEvaluated(index, value) => build_value_row(
            RowKind::Column,
            &program.trial_columns[index].0,
            program.to_number_or_text(value),
        ),
        EngineEvent::CounterEvaluated(index, value) => build_value_row(
            RowKind::Counter,
            &program.counters[index].0,
            program.to_number_or_text(value),
        ),
        EngineEvent::VariableCarried(id, ref value) => {
            LogRow::new(RowKind::Carried, &program.variables[id].name).with_detail(value)
        }
        EngineEvent::SessionEnded(reason, ref cause) => {
            LogRow::new(RowKind::End, reason.as_str()).with_detail(cause)
        }
    }
}

/// Returns a row for a value that [`Program::to_number_or_text`] has converted.
fn build_value_row<'a>(
    kind: RowKind,
    name: &'a str,
    (number, text): (Option<f64>, &'a str),
) -> LogRow<'a> {
    let mut row = LogRow::new(kind, name).with_detail(text);
    row.value = number;
    row
}
