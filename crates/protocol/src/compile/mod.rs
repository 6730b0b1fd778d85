//! Checks a protocol file against a wiring and turns it into a [`Program`].
//!
//! Each section of the file has a module that compiles it into the shared [`Context`]. After an
//! error, compilation continues with a placeholder value, so that one run reports every error.
//!
//! The order of the passes must not change. It decides which names an expression can use, and the
//! ids of words and response counters.

mod actions;
mod context;
mod continuous_draws;
mod dependencies;
mod devices;
mod draws;
mod end_conditions;
mod expressions;
mod flow;
mod interface;
mod limits;
mod measures;
mod name_resolution;
mod params;
mod response_counters;
mod schedule_keys;
mod schedule_kind;
mod schedules;
mod sounds;
mod states;
mod symbols;
#[cfg(test)]
mod test_support;

pub use interface::{ProtocolInterface, ProtocolInterfaceCache, parse_interface};
pub use measures::validate_column_name;
pub use sounds::{FREQUENCY_UNITS, parse_quantity};
pub use symbols::validate_name;

use crate::protocol_file::ProtocolFile;
use crate::{Program, Setting, Wiring, library};
use anyhow::Result;
use context::Context;
use flow::FlowChecker;
use operant_formats::document::{DiagnosticCollector, Diagnostics, SourceFile};
use params::ParamCompiler;
use std::ops::Range;
use std::path::Path;

/// The weight with which a protocol is checked or dry-run when there is no animal: a rat's.
pub const PLACEHOLDER_WEIGHT_GRAMS: f64 = 300.0;

/// The span of an error that concerns the whole file.
const FILE_START_SPAN: Range<usize> = 0..0;

/// Compiles the protocol in `source` for `wiring`, or returns every error in it.
///
/// If two of `settings` name the same parameter, the later one is used.
pub fn compile_protocol(
    source: &SourceFile,
    wiring: &Wiring,
    settings: &[Setting],
) -> Result<Program, Diagnostics> {
    source.parse_and_check(|file: ProtocolFile, report| {
        // The wiring of a running program already contains that program's sounds.
        let mut wiring = wiring.clone();
        wiring.devices.retain(|device| !device.is_protocol_sound());
        let program = Program {
            name: get_protocol_name(source, &file),
            wiring,
            ..Program::default()
        };
        let is_within_limits = limits::check_section_sizes(&file, report);
        if !is_within_limits {
            return program;
        }
        let mut context = Context::new(&file, program, report);
        compile_sections(&mut context, settings);
        check_program(&mut context);
        context.program
    })
}

fn compile_sections(context: &mut Context, settings: &[Setting]) {
    let param_compiler = ParamCompiler::new(settings);
    sounds::declare_sounds(context);
    param_compiler.define_weight(context);
    param_compiler.compile_roles(context);
    param_compiler.compile_params(context);
    sounds::compile_sounds(context);
    param_compiler.compile_variables(context);
    schedules::declare_schedules(context);
    param_compiler.check_setting_names(context);
    response_counters::check_periods(context);
    draws::compile_draws(context);
    schedules::compile_schedules(context);
    states::compile_states(context);
    end_conditions::compile_end_conditions(context);
    measures::compile_counters_columns_and_analysis(context);
    context.program.uses_weight = params::is_weight_referenced(context);
}

/// Runs the checks that need every section to have been compiled.
fn check_program(context: &mut Context) {
    let device_usages = &context.device_usages;
    device_usages.check_and_record_deliveries(&mut context.program, context.report);
    FlowChecker::new(context.file, &context.program, context.report).check_all();
    let references = &context.symbols.references;
    references.report_unused_entries(context.file, context.report);
}

/// Returns the wiring file that the protocol in `source` names, or else the default wiring.
///
/// `path` is the protocol's location, if it is on disk. Fails if the wiring cannot be read.
pub fn load_declared_wiring(source: &SourceFile, path: Option<&Path>) -> Result<SourceFile> {
    // Errors in the file are left for `compile_protocol`, which reports them all together.
    let file = source.parse::<ProtocolFile>(&mut DiagnosticCollector::new(source));
    let Some(wiring_name) = file.and_then(|file| file.wiring) else {
        return library::resolve_wiring(library::DEFAULT_WIRING, path);
    };
    library::resolve_wiring(&wiring_name, path).map_err(|error| {
        let mut report = DiagnosticCollector::new(source);
        report.add_error(wiring_name.span(), format!("{error:#}"));
        report.into_diagnostics().into()
    })
}

/// Returns the protocol's `name`, or else the stem of its file name.
fn get_protocol_name(source: &SourceFile, file: &ProtocolFile) -> String {
    if let Some(name) = &file.name {
        return name.clone();
    }
    let stem = Path::new(&source.name).file_stem().unwrap_or_default();
    stem.to_string_lossy().into()
}
