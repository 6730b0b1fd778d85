//! Compiles the sections that describe a session's results: counters, trial columns and the analysis.
//!
//! `[measures]` and `[figures]` are validated here, but are not part of the program.

use super::context::Context;
use super::devices::DeviceRequirement;
use super::expressions::{
    compile_constant, compile_constant_duration, compile_device_expr,
    compile_expr_with_optional_else,
};
use super::symbols::validate_name;
use crate::definitions::FormulaScope;
use crate::protocol_file::{self, RawExpr, SpannedName};
use crate::{ChoiceConfig, DeviceId, MeasureAndFigureDefinitions, TrialColumn, ValueType};
use operant_formats::document::{DiagnosticCollector, iter_entries};

/// The columns that every trial table has.
const BUILTIN_COLUMNS: [&str; 4] = ["subject", "session", "trial", "time_s"];

/// Adds an error to `report` if `name` is invalid or is a built-in column of the trial table.
pub fn validate_column_name(name: &SpannedName, report: &mut DiagnosticCollector) {
    validate_name(name, report);
    if BUILTIN_COLUMNS.contains(&name.as_str()) {
        report.add_error(
            name.span(),
            format!("every trial table has `{}` already", **name),
        );
    }
}

pub(super) fn compile_counters_columns_and_analysis(context: &mut Context) {
    let file = context.file;
    for (name, raw) in iter_entries(&file.counters) {
        validate_name(name, context.report);
        let counter = compile_expr_with_optional_else(context, raw, None);
        context.program.counters.push((name.to_string(), counter));
    }
    for (name, entry) in iter_entries(&file.columns) {
        validate_column_name(name, context.report);
        if let Some(column) = compile_column(context, name, entry) {
            context
                .program
                .trial_columns
                .push((name.to_string(), column));
        }
    }
    let scope = FormulaScope::from_protocol(file, Some(&context.program.wiring));
    let definitions = MeasureAndFigureDefinitions::from_sections(
        &file.measures,
        &file.figures,
        &scope,
        context.report,
    );
    if let Some(analysis) = &file.analysis {
        context.program.session_close_fit_names = analysis.validate_and_list_fit_names(
            |name| {
                definitions.measures.contains_key(name)
                    || iter_entries(&file.columns).any(|(column_name, _)| **column_name == name)
            },
            context.report,
        );
        context.program.choice_analysis_config = compile_choice_config(context, analysis);
    }
}

fn compile_column(
    context: &mut Context,
    name: &SpannedName,
    entry: &protocol_file::Column,
) -> Option<TrialColumn> {
    match (&entry.value, &entry.pulses, &entry.latency) {
        (Some(value), None, None) => Some(TrialColumn::Expression(
            compile_expr_with_optional_else(context, value, None),
        )),
        (None, Some(device), None) => {
            let id = compile_constant_device(context, device)?;
            if context.program.wiring.devices[id].output.is_none() {
                context
                    .report
                    .add_error(device.span(), "this device has no output to count");
            }
            Some(TrialColumn::PulseCount(id))
        }
        (None, None, Some(device)) => {
            compile_constant_input(context, device).map(TrialColumn::Latency)
        }
        _ => {
            let message = "a column has one of `value`, `pulses` and `latency`";
            context.report.add_error(name.span(), message);
            None
        }
    }
}

/// Returns the two options of `analysis`, or `None` if it names none or an error was reported.
fn compile_choice_config(
    context: &mut Context,
    analysis: &protocol_file::Analysis,
) -> Option<ChoiceConfig> {
    let preference_window = compile_constant_duration(context, &analysis.window);
    let raw_options = analysis.options.as_ref()?;
    let mut options = Vec::new();
    for raw in raw_options.iter() {
        options.push(compile_constant_input(context, raw));
    }
    match options[..] {
        [Some(first), Some(second)] if first != second => Some(ChoiceConfig {
            options: [first, second],
            initial_preference_window: preference_window,
        }),
        // The option that did not compile has been reported already.
        [None, _] | [_, None] => None,
        _ => {
            context
                .report
                .add_error(raw_options.span(), "name two different devices");
            None
        }
    }
}

fn compile_constant_device(context: &mut Context, raw: &RawExpr) -> Option<DeviceId> {
    compile_constant(context, raw, ValueType::Device, |value| {
        value.as_device().ok_or("must be a device")
    })
}

/// Returns the constant device in `raw`, and records that it must have an input.
fn compile_constant_input(context: &mut Context, raw: &RawExpr) -> Option<DeviceId> {
    compile_device_expr(context, raw, DeviceRequirement::Input);
    compile_constant_device(context, raw)
}

#[cfg(test)]
mod tests {
    use crate::DeviceId;
    use crate::compile::test_support::{MINIMAL_PROTOCOL, compile_lines, list_errors};

    #[test]
    fn a_choice_is_between_two_different_inputs() {
        let lines = [
            MINIMAL_PROTOCOL,
            "analysis.options = ['right_lever', 'left_lever']",
        ];
        let choice = compile_lines(&lines, &[])
            .unwrap()
            .choice_analysis_config
            .unwrap();
        assert_eq!(choice.options, [DeviceId(1), DeviceId(0)]);
        let lines = [
            MINIMAL_PROTOCOL,
            "analysis.options = ['left_key', 'left_key']",
        ];
        assert_eq!(list_errors(&lines), ["name two different devices"]);
    }
}
