//! The `operant` command line. Each command parses its arguments, calls the library crates and
//! prints the result. `docs/architecture.md` is the guide to those crates.

mod align;
mod analyse;
mod check;
mod decide;
mod demo;
mod design;
mod dialect;
mod explain;
mod export;
mod fit;
mod help;
mod import;
mod init;
mod key;
mod log;
mod manuals;
mod options;
mod output;
mod parameter_recovery;
mod paths;
#[cfg(target_os = "linux")]
mod rack;
mod rack_commands;
mod report;
mod review;
mod rows;
mod schema;
mod simulate;
mod simulate_study;
mod summarise;
mod today;
mod verify;

use anyhow::Result;
use clap::{CommandFactory, FromArgMatches, Parser};
use output::OutputFormat;
use std::process::ExitCode;

#[derive(Parser)]
#[command(name = "operant", version, about)]
struct Cli {
    /// Print the result, or the error, as JSON
    #[arg(long, global = true, display_order = 901)]
    json: bool,
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Run two example experiments in four virtual chambers
    Demo(demo::Args),
    /// Make a lab folder, with a rack file, wirings and the protocol library
    Init(init::Args),
    /// Write man pages and shell completions
    #[command(hide = true)]
    Manuals(manuals::Args),
    /// Find the mistakes in protocols, studies, wirings, rack files and MED-PC profiles
    Check(check::Args),
    /// Describe a protocol in plain English, with a state diagram
    Explain(explain::Args),
    /// Run a protocol or a whole study in virtual time, on virtual animals
    Simulate(simulate::Args),
    /// Predict reversal and recovery for each pair of phase lengths
    Design(design::Args),
    /// See how well a study's task lets the Q-learning models be recovered
    ParameterRecovery(parameter_recovery::Args),
    /// Print the JSON Schema of a kind of file, for editors
    Schema(schema::Args),
    /// Show who runs today, where and on what
    Today(today::Args),
    #[cfg(target_os = "linux")]
    #[command(flatten)]
    Rack(rack::Command),
    #[command(flatten)]
    Decide(decide::Command),
    /// Print each subject's group and treatments, for whoever makes up a blind study's doses
    Key(key::Args),
    /// End a study's blinding
    Unblind(key::Args),
    /// Show a day's sessions, and first whatever needs attention
    Review(review::Args),
    /// Print or follow one session in plain words
    Log(log::Args),
    /// Write pages about the days, sessions, subjects and studies in a data folder
    Report(report::Args),
    /// Give any measure by group, phase, session, treatment, trial column or time
    #[command(alias = "summarize")]
    Summarise(Box<summarise::Args>),
    /// Fit models to a data folder or a table
    Fit(fit::Args),
    /// Run the group statistics that a study's file lists, and add them to its report
    #[command(alias = "analyze")]
    Analyse(analyse::Args),
    /// Replay sessions' logs and check their files against their checksums
    Verify(verify::Args),
    /// Put a session's events on the clock of a video, photometry or other recording
    Align(align::Args),
    /// Write tables for R, pandas or a spreadsheet, NWB files or a MED-PC file
    Export(export::Args),
    /// Turn MED-PC data files into sessions, or add those of another data folder
    Import(import::Args),
}

/// Runs `command`, and prints its result in `format`.
fn run_command(command: Command, format: OutputFormat) -> Result<()> {
    match command {
        Command::Demo(args) => demo::run(args, format),
        Command::Init(args) => init::run(args, format),
        Command::Manuals(args) => manuals::run(args, Cli::command()),
        Command::Check(args) => check::run(args, format),
        Command::Explain(args) => explain::run(args, format),
        Command::Schema(args) => schema::run(args),
        Command::Simulate(args) => simulate::run(args, format),
        #[cfg(target_os = "linux")]
        Command::Rack(command) => rack::run(command, format),
        Command::Today(args) => today::run(args, format),
        Command::Review(args) => review::run(args, format),
        Command::Decide(command) => decide::run(command, format),
        Command::Key(args) => key::run(args, key::KeyAction::Show, format),
        Command::Unblind(args) => key::run(args, key::KeyAction::Unblind, format),
        Command::Log(args) => log::run(args, format),
        Command::Verify(args) => verify::run(args, format),
        Command::Report(args) => report::run(args, format),
        Command::Align(args) => align::run(args, format),
        Command::Export(args) => export::run(args, format),
        Command::Import(args) => import::run(args, format),
        Command::Summarise(args) => summarise::run(*args, format),
        Command::Fit(args) => fit::run(args, format),
        Command::Analyse(args) => analyse::run(args, format),
        Command::ParameterRecovery(args) => parameter_recovery::run(args, format),
        Command::Design(args) => design::run(args, format),
    }
}

/// Exits with the usage error `error`, or prints the help or version that it holds.
fn exit_with_usage(error: clap::Error) -> ! {
    if error.use_stderr() && detect_output_format() == OutputFormat::Json {
        output::print_json_error(error.to_string().trim_start_matches("error: ").trim_end());
    }
    error.exit()
}

/// Returns the output format that was requested, for a command line that may not have been parsed.
fn detect_output_format() -> OutputFormat {
    if std::env::args_os().any(|argument| argument == "--json") {
        OutputFormat::Json
    } else {
        OutputFormat::Text
    }
}

/// Prints `error`, and returns the exit code for it.
fn report_error(error: &anyhow::Error, format: OutputFormat) -> ExitCode {
    // The reader of a stream, such as `head`, has closed it.
    if let Some(io_error) = error.downcast_ref::<std::io::Error>()
        && io_error.kind() == std::io::ErrorKind::BrokenPipe
        && error.chain().count() == 1
    {
        return ExitCode::SUCCESS;
    }
    let message = operant_api::format_error(error);
    #[cfg(target_os = "linux")]
    let message = rack::installed::append_group_hint(message, error);
    if format == OutputFormat::Json {
        output::print_json_error(&message);
    }
    eprintln!("error: {message}");
    ExitCode::FAILURE
}

/// Exits with 0 on success, 1 on failure, and 2 for a command line that cannot be parsed.
fn main() -> ExitCode {
    let parser = rack_commands::add_placeholders(help::add_command_headings(Cli::command()));
    let matches = parser
        .try_get_matches()
        .unwrap_or_else(|error| exit_with_usage(error));
    if let Err(error) = rack_commands::ensure_available(&matches) {
        return report_error(&error, detect_output_format());
    }
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| exit_with_usage(error));
    let format = if cli.json {
        OutputFormat::Json
    } else {
        OutputFormat::Text
    };
    match run_command(cli.command, format) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => report_error(&error, format),
    }
}
