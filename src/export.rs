//! `operant export`, which writes sessions or subjects' records in another program's format.

use super::fit::SELECTION_HEADING;
use super::options::{ThreadArgs, create_keyword_parser, parse_date};
use super::output::{
    OutputFormat, create_output_directory, print_result, save_with, start_spinner,
};
use super::paths::{SessionsArgs, load_scope};
use anyhow::{Result, bail, ensure};
use itertools::Itertools;
use operant_exchange::{events, medpc, nwb, subject_tables, tables};
use operant_formats::document::{format_suggestion, normalize_name};
use operant_lab::attributes::{AnimalMetadata, Sex};
use operant_lab::{Dataset, Session};
use operant_session::log::{RowKind, SubjectId};
use serde_json::json;
use std::collections::BTreeSet;
use std::io::{Write, stdout};
use std::path::PathBuf;
use strum::VariantNames;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sessions: SessionsArgs,
    /// What to write
    #[arg(long, ignore_case = true)]
    format: ExportFormat,
    /// The file to write, or - for standard output; for nwb, a folder
    #[arg(long, value_name = "FILE")]
    out: PathBuf,
    /// The code table for medpc. `import --default-profile` prints the usual one
    #[arg(long, value_name = "FILE")]
    profile: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
    /// Only this subject; repeat for several
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    subject: Vec<String>,
    /// Only this phase; repeat for several
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    phase: Vec<String>,
    /// Only events of these kinds, such as input,output
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', help_heading = SELECTION_HEADING,
          value_parser = create_keyword_parser::<RowKind>(RowKind::VARIANTS), hide_possible_values = true)]
    kind: Vec<RowKind>,
    /// Only the events of these devices, states or columns
    #[arg(long, value_name = "NAME,...", value_delimiter = ',', help_heading = SELECTION_HEADING)]
    name: Vec<String>,
    /// The species, in Latin, of subjects that no study describes
    #[arg(long, value_name = "NAME", help_heading = NWB_HEADING)]
    species: Option<String>,
    /// Their sex
    #[arg(long, value_name = "M|F", help_heading = NWB_HEADING)]
    sex: Option<Sex>,
    /// Their date of birth
    #[arg(long, value_name = "DATE", value_parser = parse_date, help_heading = NWB_HEADING)]
    born: Option<chrono::NaiveDate>,
}

const NWB_HEADING: &str = "For NWB";
/// The maximum number of subjects that a warning names.
const MAX_LISTED_SUBJECTS: usize = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum, strum::Display)]
#[strum(serialize_all = "snake_case")]
enum ExportFormat {
    /// A row for each event
    Events,
    /// A row for each trial
    Trials,
    /// A row for each session on concurrent schedules
    Days,
    /// A row for each session
    Sessions,
    /// A Neurodata Without Borders file for each session
    Nwb,
    /// A MED-PC data file of time.code events
    Medpc,
    /// A row for each weighing
    Weights,
    /// A row for each entry in a care record
    Care,
}

impl ExportFormat {
    /// Returns whether the format is made from sessions, as opposed to subjects' records.
    fn uses_sessions(self) -> bool {
        !matches!(self, Self::Weights | Self::Care)
    }
}

impl Args {
    fn is_piped(&self) -> bool {
        self.out.as_os_str() == "-"
    }

    fn create_default_animal(&self) -> AnimalMetadata {
        AnimalMetadata {
            species: self.species.clone(),
            sex: self.sex,
            born: self.born,
        }
    }

    /// Fails if an option was given that does not apply to the format.
    fn validate_options(&self) -> Result<()> {
        let format = self.format;
        ensure!(
            self.profile.is_none() || format == ExportFormat::Medpc,
            "--profile goes with --format medpc"
        );
        ensure!(
            (self.kind.is_empty() && self.name.is_empty()) || format == ExportFormat::Events,
            "--kind and --name go with --format events"
        );
        ensure!(
            self.create_default_animal() == AnimalMetadata::default()
                || format == ExportFormat::Nwb,
            "--species, --sex and --born go with --format nwb"
        );
        ensure!(
            self.phase.is_empty() || format.uses_sessions(),
            "--phase selects sessions, so it cannot be used with --format {format}"
        );
        Ok(())
    }
}

/// Writes the export to `--out`; fails if the selection has nothing for the format.
pub(crate) fn run(args: Args, output_format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let scope = args.sessions.resolve_scope()?;
    ensure!(
        !(args.is_piped() && output_format == OutputFormat::Json),
        "give --json or --out -, not both"
    );
    args.validate_options()?;

    let bar = start_spinner("reading the sessions");
    let mut dataset = load_scope(scope)?;
    select_subjects(&mut dataset, &args.subject)?;
    let mut sessions = Vec::new();
    if args.format.uses_sessions() {
        sessions = select_sessions(&dataset, &args)?;
    }
    bar.set_message("exporting");
    if args.is_piped() {
        write_table(&args, &dataset, &sessions, &mut stdout().lock())?;
        return Ok(());
    }
    let count = if args.format == ExportFormat::Nwb {
        create_output_directory(&args.out)?;
        let defaults = args.create_default_animal();
        let incomplete_subjects =
            nwb::export_sessions(&sessions, &dataset.snapshot.studies, &defaults, &args.out)?;
        bar.suspend(|| warn_of_incomplete_subjects(&incomplete_subjects));
        sessions.len()
    } else {
        save_with(&args.out, |file| {
            write_table(&args, &dataset, &sessions, file)
        })?
    };
    drop(bar);
    print_result(
        output_format,
        &json!({ "file": args.out, "count": count }),
        |_| format!("Wrote {} ({}: {count})\n", args.out.display(), args.format),
    )
}

/// Returns `names` in normal form; fails if one is not in `known_names`. `noun` is for the error.
fn resolve_names(noun: &str, names: &[String], known_names: &[&str]) -> Result<Vec<String>> {
    let mut resolved_names = Vec::new();
    for name in names {
        let name = normalize_name(name);
        if !known_names.contains(&name.as_str()) {
            bail!(
                "there is no {noun} `{name}`{}",
                format_suggestion(&name, known_names.iter().copied())
            );
        }
        resolved_names.push(name);
    }
    Ok(resolved_names)
}

/// Removes every subject but `names` from `dataset`, unless `names` is empty.
fn select_subjects(dataset: &mut Dataset, names: &[String]) -> Result<()> {
    if names.is_empty() {
        return Ok(());
    }
    let known_names = dataset
        .histories
        .keys()
        .map(|subject| &**subject)
        .collect_vec();
    let names = resolve_names("subject", names, &known_names)?;
    dataset
        .histories
        .retain(|subject, _| names.contains(&subject.to_string()));
    Ok(())
}

/// Returns the sessions of `dataset` to export; fails if there is none.
fn select_sessions(dataset: &Dataset, args: &Args) -> Result<Vec<Session>> {
    let mut sessions = dataset.list_sessions();
    if !args.phase.is_empty() {
        let phases = sessions.iter().filter_map(Session::phase);
        let known_names = phases.map(String::as_str).unique().collect_vec();
        let names = resolve_names("phase", &args.phase, &known_names)?;
        sessions.retain(|session| session.phase().is_some_and(|phase| names.contains(phase)));
    }
    // These formats have no column to mark a session as excluded.
    if matches!(
        args.format,
        ExportFormat::Events | ExportFormat::Nwb | ExportFormat::Medpc
    ) {
        sessions.retain(|session| session.exclusion_reason.is_none());
    }
    ensure!(
        !sessions.is_empty(),
        describe_missing_data(dataset, args.format)
    );
    Ok(sessions)
}

/// Writes a format that is a single file, and returns its number of rows; fails if there is none.
fn write_table(
    args: &Args,
    dataset: &Dataset,
    sessions: &[Session],
    file: &mut dyn Write,
) -> Result<usize> {
    let row_count = match args.format {
        ExportFormat::Events => {
            let filter = events::EventFilter {
                kinds: args.kind.clone(),
                names: args.name.clone(),
            };
            let row_count = events::write_events(sessions, &filter, file)?;
            ensure!(row_count > 0, "no event has that --kind and --name");
            row_count
        }
        ExportFormat::Trials => tables::write_trials(sessions, file)?,
        ExportFormat::Days => tables::write_days(sessions, file)?,
        ExportFormat::Sessions => tables::write_sessions(sessions, file)?,
        ExportFormat::Medpc => medpc::export_sessions(sessions, args.profile.as_deref(), file)?,
        ExportFormat::Weights => {
            subject_tables::write_weights(&dataset.histories, &dataset.snapshot.studies, file)?
        }
        ExportFormat::Care => subject_tables::write_care(&dataset.histories, file)?,
        ExportFormat::Nwb => bail!("NWB takes a file for each session; give --out a folder"),
    };
    ensure!(row_count > 0, describe_missing_data(dataset, args.format));
    Ok(row_count)
}

fn describe_missing_data(dataset: &Dataset, format: ExportFormat) -> String {
    let source = if format.uses_sessions() {
        "closed session"
    } else {
        "subject"
    };
    format!(
        "{} has no {source} with anything for --format {format}",
        dataset.scope.path.display()
    )
}

fn warn_of_incomplete_subjects(subjects: &BTreeSet<SubjectId>) {
    if subjects.is_empty() {
        return;
    }
    let names = subjects.iter().take(MAX_LISTED_SUBJECTS).join(", ");
    eprintln!(
        "warning: DANDI needs the `species`, `sex` and `born` of {names}; give them in the study's file, or as options"
    );
}
