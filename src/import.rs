//! `operant import`, which converts MED-PC data files to sessions, or merges data directories.

use super::output::{
    OutputFormat, format_count, format_table, print_result, run_with_spinner, start_progress_bar,
};
use anyhow::{Context, Result, ensure};
use indicatif::ProgressIterator;
use itertools::Itertools;
use operant_exchange::medpc;
use operant_exchange::medpc::{
    ConflictPolicy, DEFAULT_PROFILE, ImportOutcome, ImportedSession, Importer, Profile,
    ProfileDraft, SimilarNamePolicy, SubjectMapping,
};
use operant_formats::document::{SourceFile, parse_name_value};
use operant_lab::{LabPaths, LabStore, MergeReport};
use operant_session::log::SubjectId;
use serde_json::json;
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// MED-PC data files; or another rack's data folder, or a second copy
    #[arg(required_unless_present = "default_profile", value_name = "FILE")]
    files: Vec<PathBuf>,
    /// What the files' numbers mean. Without it, show what they hold and draft one
    #[arg(long, value_name = "FILE", requires = "data")]
    profile: Option<PathBuf>,
    /// The data folder to add the sessions to
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Print the profile that `export --format medpc` uses unless given another
    #[arg(long, conflicts_with_all = ["files", "profile"])]
    default_profile: bool,
    /// Replace sessions that were imported with another profile, and keep the old folders aside
    #[arg(long)]
    replace: bool,
    /// With a data folder: this subject is the same animal in both, though its studies or weights differ
    #[arg(long = "same-animal", value_name = "NAME")]
    same_animals: Vec<SubjectId>,
    #[command(flatten)]
    naming: NamingArgs,
}

#[derive(Debug, clap::Args)]
struct NamingArgs {
    /// The subject of sessions that name none; BOX=NAME, repeated, if they ran in several boxes
    #[arg(long, value_name = "NAME")]
    subject: Vec<String>,
    /// What to do with names such as b7 and B7, or 331 and M331 [default: refuse them]
    #[arg(long, value_name = "WHAT")]
    spellings: Option<SpellingsArg>,
    /// Import one subject under another name; repeat for several
    #[arg(long, value_name = "OLD=NEW", value_parser = parse_name_value)]
    rename: Vec<(String, String)>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum SpellingsArg {
    /// They are one animal, under the name that came first
    Join,
    /// They are two animals
    Apart,
}

impl From<NamingArgs> for SubjectMapping {
    fn from(args: NamingArgs) -> Self {
        let similar_name_policy = args.spellings.map(|choice| match choice {
            SpellingsArg::Join => SimilarNamePolicy::Merge,
            SpellingsArg::Apart => SimilarNamePolicy::KeepSeparate,
        });
        Self {
            default_subjects: args.subject,
            similar_name_policy,
            renames: args.rename,
        }
    }
}

/// The result of importing MED-PC files.
#[derive(serde::Serialize)]
struct ImportReport {
    sessions: Vec<ImportedSession>,
    /// The message for each file that could not be imported.
    errors: Vec<String>,
}

/// Prints the default profile, merges directories, drafts a profile or imports, as `args` selects.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    if args.default_profile {
        let result = json!({ "profile": DEFAULT_PROFILE });
        return print_result(format, &result, |_| DEFAULT_PROFILE.into());
    }
    if args.files.iter().all(|path| path.is_dir()) && args.profile.is_none() {
        let data_directory = args
            .data
            .context("name the data folder to add them to, with --data")?;
        return merge_data_directories(&args.files, &data_directory, &args.same_animals, format);
    }
    ensure!(
        args.same_animals.is_empty(),
        "--same-animal is for a data folder, not for MED-PC files"
    );
    let (Some(profile_path), Some(data_directory)) = (&args.profile, &args.data) else {
        return print_profile_draft(&args.files, format);
    };
    let profile = Profile::parse(&SourceFile::read(profile_path)?)?;
    let lab = LabPaths::from_data_directory(data_directory);
    let conflict_policy = if args.replace {
        ConflictPolicy::Replace
    } else {
        ConflictPolicy::Refuse
    };
    let importer = run_with_spinner("reading the data folder", || {
        Importer::new(&profile, &lab, args.naming.into(), conflict_policy)
    })?;
    import_files(importer, &args.files, &lab, format)
}

/// Prints a draft of a profile for the MED-PC files `paths`.
fn print_profile_draft(paths: &[PathBuf], format: OutputFormat) -> Result<()> {
    let draft = run_with_spinner("reading the files", || ProfileDraft::from_data_files(paths))?;
    print_result(format, &draft, ProfileDraft::to_string)?;
    eprintln!("Nothing was imported. Save this draft, finish it, and give it as --profile.");
    Ok(())
}

/// Imports the MED-PC files `paths` into `lab`, prints the sessions and fits their models.
///
/// A file that cannot be imported does not prevent the others, but makes this fail at the end.
fn import_files(
    mut importer: Importer,
    paths: &[PathBuf],
    lab: &LabPaths,
    format: OutputFormat,
) -> Result<()> {
    let bar = start_progress_bar(paths.len(), "importing files");
    let mut errors = Vec::new();
    for path in paths.iter().progress_with(bar) {
        if let Err(error) = importer.stage_file(path) {
            errors.push(format!("{error:#}"));
        }
    }
    let sessions = run_with_spinner("saving", || importer.commit())?;
    let report = ImportReport { sessions, errors };
    print_result(format, &report, |report| format_sessions(&report.sessions))?;
    for error in &report.errors {
        eprintln!("{error}");
    }
    run_with_spinner("fitting", || {
        medpc::fit_imported_subjects(lab, &report.sessions)
    })?;
    ensure!(
        report.errors.is_empty(),
        "{} of {} failed",
        report.errors.len(),
        format_count(paths.len(), "file")
    );
    let has_listed_program = report
        .sessions
        .iter()
        .any(|session| session.outcome != ImportOutcome::SkippedUnlistedProgram);
    ensure!(
        has_listed_program,
        "no session's MSN is the profile's `program`"
    );
    Ok(())
}

/// Adds the sessions and records in each of `sources` to `data_directory`.
fn merge_data_directories(
    sources: &[PathBuf],
    data_directory: &Path,
    same_animals: &[SubjectId],
    format: OutputFormat,
) -> Result<()> {
    let store = LabStore::new(LabPaths::from_data_directory(data_directory));
    let mut report = MergeReport::default();
    for source in sources {
        run_with_spinner("copying sessions", || {
            store.merge_data(source, same_animals, &mut report)
        })?;
    }
    print_result(format, &report, format_merge_report)?;
    ensure!(report.errors.is_empty(), report.errors.join("\n"));
    Ok(())
}

fn format_merge_report(report: &MergeReport) -> String {
    format!(
        "Sessions added: {}. Already there: {}. Records added: {}.\n",
        report.sessions, report.already_there, report.records
    )
}

/// Returns a table of `sessions`, followed by their unlisted codes and their omitted values.
fn format_sessions(sessions: &[ImportedSession]) -> String {
    if sessions.is_empty() {
        return String::new();
    }
    let headings = [
        "subject",
        "started",
        "minutes",
        "events",
        "responses",
        "reinforcers",
        "",
    ];
    let mut text = format_table(headings, sessions.iter().map(format_session_row));
    let unlisted_codes = sessions
        .iter()
        .flat_map(|session| session.unlisted_code_counts.keys())
        .sorted()
        .dedup()
        .join(", ");
    if !unlisted_codes.is_empty() {
        text += &format!("Codes with no meaning, kept as marks: {unlisted_codes}\n");
    }
    for session in sessions {
        for omitted_value in &session.omitted_values {
            text += &format!(
                "{}:{}: left out one value: {}\n",
                session.source_path.display(),
                omitted_value.line_number,
                omitted_value.reason
            );
        }
    }
    text
}

fn format_session_row(session: &ImportedSession) -> [String; 7] {
    let summary = session.summary.clone().unwrap_or_default();
    let duration_minutes = summary.duration_s / 60.0;
    let response_counts = summary
        .responses
        .iter()
        .map(|(name, count)| format!("{name} {count}"))
        .join(", ");
    let reinforcer_count: u32 = summary.count_reinforcers_by_noun().values().sum();
    let outcome = match session.outcome {
        ImportOutcome::Added => "added",
        ImportOutcome::Replaced => "replaced",
        ImportOutcome::AlreadyExists => "already there",
        ImportOutcome::SkippedUnlistedProgram => "skipped: another program",
    };
    [
        session.subject.clone(),
        session.started_at.to_string(),
        format!("{duration_minutes:.1}"),
        session.event_count.to_string(),
        response_counts,
        reinforcer_count.to_string(),
        outcome.into(),
    ]
}
