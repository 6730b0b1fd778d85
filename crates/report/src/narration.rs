//! English descriptions of a log's rows.

use operant_board::StepPath;
use operant_protocol::engine::MasterEvent;
use operant_protocol::format_count;
use operant_session::log::{LogEvent, LogRow, SessionLayout, describe_limit_reached};
use operant_session::runtime::MarkCode;

/// Returns an English description of `row`, using `layout` to interpret device names.
pub fn describe_row(row: &LogRow, layout: &SessionLayout) -> String {
    let Some(event) = row.parse_event() else {
        return format!("{} {}", row.name, format_value_or_detail(row));
    };
    let description = describe_event(event, row, layout);
    if row.detail.is_empty() || description_includes_detail(event) {
        description
    } else {
        format!("{description} ({})", row.detail)
    }
}

/// Returns whether the description of `event` already conveys its row's `detail` column.
fn description_includes_detail(event: LogEvent) -> bool {
    match event {
        LogEvent::Note
        | LogEvent::ParameterChangeRequested
        | LogEvent::VariableAssigned
        | LogEvent::ColumnEvaluated
        | LogEvent::VariableCarried
        | LogEvent::CounterEvaluated
        | LogEvent::OutputCutOff(_) => true,
        LogEvent::Mark(code) => matches!(
            code.into(),
            MarkCode::MasterEvent(MasterEvent::DeviceOn(..) | MasterEvent::DeviceOff(_))
        ),
        _ => false,
    }
}

fn describe_event(event: LogEvent, row: &LogRow, layout: &SessionLayout) -> String {
    let LogRow { name, detail, .. } = *row;
    let value = format_value_or_detail(row);
    let pulses = format_pulse_count(row, layout);
    let is_on = row.value_as_count() == 1;
    match event {
        LogEvent::Note => format!("note: {detail}"),
        LogEvent::ParameterChangeRequested => format!("the operator asks for {name} = {detail}"),
        LogEvent::VariableAssigned => format!("{name} = {value}"),
        LogEvent::ColumnEvaluated => format!("the trial's {name} is {value}"),
        LogEvent::VariableCarried => format!("{name} ends at {detail}, for the next session"),
        LogEvent::CounterEvaluated => format!("counter {name} ends at {value}"),
        LogEvent::Response | LogEvent::IgnoredResponse | LogEvent::Release => {
            describe_input(row, layout)
        }
        LogEvent::Output(_) if is_on => format!("{name} turns on"),
        LogEvent::Output(_) => format!("{name} turns off"),
        LogEvent::Sync(_) if is_on => "sync pulse begins".into(),
        LogEvent::Sync(_) => "sync pulse ends".into(),
        LogEvent::Timer => "the board reaches a deadline".into(),
        LogEvent::Reaction(StepPath::Refused) => "the board refuses a late reaction".into(),
        LogEvent::Reaction(_) => format!("reaction in {value} s, from the {name}"),
        LogEvent::Mark(code) => describe_mark(code.into(), row, layout),
        LogEvent::UndefinedCode(code) => format!("MED-PC code {code}"),
        LogEvent::EnteredSafeState(_) => format!("the chamber goes safe: {name}"),
        LogEvent::Resumed => format!("the session resumes after {value} s"),
        LogEvent::UndeliveredPulses(_) => format!("{pulses} of {name} not delivered"),
        LogEvent::CancelledPulses(_) => format!("{pulses} of {name} cancelled"),
        LogEvent::DroppedPulses(_) => format!("{pulses} of {name} dropped"),
        LogEvent::OutputCutOff(limit) => format!("{name} {}", describe_limit_reached(limit)),
        LogEvent::Chatter => format!("{name} is changing too fast to be a response"),
        LogEvent::BacklogOverflow(edges) => format!("input edges lost to a full backlog: {edges}"),
        LogEvent::Boot { .. } => format!("the board has boot id {value}"),
        LogEvent::BoardAbandoned(_) => "the session closes without its board".into(),
        LogEvent::StreamOpened | LogEvent::StreamClosed => format!("the board's stream {name}"),
        LogEvent::Armed => format!("armed, to start on {name}"),
        LogEvent::Trigger(_) => format!("{name} starts the session, after a wait of {value} s"),
        LogEvent::ClockOffset(_) => format!("the PC's clock differs from the board's by {value} s"),
        LogEvent::Alarm(..) if is_on => format!("ALARM: {name}"),
        LogEvent::Alarm(..) => format!("alarm cleared: {name}"),
        LogEvent::StateEntered => format!("enters state {name}"),
        LogEvent::RequirementSet => format!("schedule {name} next requires {value}"),
        LogEvent::RequirementMet => format!("schedule {name} is met, {value} so far"),
        LogEvent::LimitedHoldExpired => format!("schedule {name}'s limited hold runs out"),
        LogEvent::DeliveryRequested { .. } => format!("{name} is to give {pulses}"),
        LogEvent::TrialStarted => format!("trial {value} begins"),
        LogEvent::TrialRecorded => format!("trial {value} is recorded"),
        LogEvent::SessionEnded(_) => format!("the session ends: {}", name.replace('_', " ")),
        LogEvent::UnknownSpan(_) => format!("nothing is known of the last {value} s"),
        LogEvent::UnknownPulses(_) => format!("{pulses} of {name} may or may not have been given"),
    }
}

fn describe_input(row: &LogRow, layout: &SessionLayout) -> String {
    let is_response = layout
        .find_device(row.name)
        .is_some_and(|device| device.is_response_input);
    let is_on = row.value_as_count() == 1;
    let change = match (is_response, is_on) {
        (true, true) => "response",
        (true, false) => "released",
        (false, true) => "input on",
        (false, false) => "input off",
    };
    format!("{} {change}", row.name)
}

fn describe_mark(code: MarkCode, row: &LogRow, layout: &SessionLayout) -> String {
    match code {
        MarkCode::ManualDelivery(_) => {
            let noun = get_pulse_noun(row.detail, layout);
            format!("the operator's {noun} takes effect")
        }
        MarkCode::ApplyParameterChange(_) => "the operator's change takes effect".into(),
        MarkCode::MasterEvent(MasterEvent::SessionStarted) => {
            "its master's session has begun".into()
        }
        MarkCode::MasterEvent(MasterEvent::DeviceOn(kind, _)) => {
            format!("its master's {kind} comes on")
        }
        MarkCode::MasterEvent(MasterEvent::DeviceOff(kind)) => {
            format!("its master's {kind} goes off")
        }
        MarkCode::MasterEvent(MasterEvent::SessionEnded) => "its master's session has ended".into(),
        MarkCode::CancelArmedSession => "the operator cancels the wait for a trigger".into(),
        MarkCode::Tick => "all quiet; the board is still there".into(),
    }
}

/// Formats the value of `row` to six decimal places, or returns its detail if it has no value.
fn format_value_or_detail(row: &LogRow) -> String {
    match row.value {
        Some(value) => ((value * 1e6).round() / 1e6).to_string(),
        None => row.detail.to_owned(),
    }
}

/// Formats the value of `row` as a number of pulses of its device, such as `2 infusions`.
fn format_pulse_count(row: &LogRow, layout: &SessionLayout) -> String {
    let noun = match layout.find_device(row.name) {
        Some(device) if device.is_food => "pulse",
        _ => get_pulse_noun(row.name, layout),
    };
    format_count(row.value_as_count(), noun)
}

fn get_pulse_noun(device_name: &str, layout: &SessionLayout) -> &'static str {
    match layout.find_device(device_name) {
        Some(device) => device.reinforcer_noun().unwrap_or("pulse"),
        None => "pulse",
    }
}
