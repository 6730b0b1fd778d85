//! `operant analyse`, which runs the group statistics that a study lists and updates its report.

use super::options::{SocketArgs, ThreadArgs};
use super::output::{
    OutputFormat, create_output_directory, print_result, print_warnings, start_spinner,
};
use super::paths::{resolve_scope, resolve_study};
use super::report::update_pages;
use anyhow::{Result, bail, ensure};
use operant_lab::study::Study;
use operant_lab::{Dataset, SessionScope, select_study_and_prior_sessions};
use operant_report::analyses::{AnalysisOutcome, StudyResults, run_analyses};
use operant_report::page::PageAddress;
use serde_json::json;
use std::path::{Path, PathBuf};

/// The section of a study file that is shown as an example when the study lists no analyses.
const EXAMPLE_ANALYSIS: &str = r#"[analyses.learning]
fit = "anova"
measure = "pellets"
between = "group"
within = "session""#;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A study file, or the name of one in studies/ or of a built-in one
    study: PathBuf,
    /// The data folder [default: ./data, or else the daemon's]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The folder to write the pages in [default: `reports` in the data folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Runs the study's analyses and prints them; fails if it lists none, or if none can be fitted.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let study_path = resolve_study(args.study);
    let study = Study::read(&study_path)?;
    ensure!(
        !study.analyses.is_empty(),
        "{} lists no analyses; add one, such as\n{EXAMPLE_ANALYSIS}",
        study_path.display()
    );
    let scope = resolve_scope(args.data.as_deref(), &args.socket)?;
    if let Some(directory) = &args.out {
        create_output_directory(directory)?;
    }
    let output_directory = args.out.unwrap_or_else(|| scope.lab.reports_directory());
    let StudyResults { outcomes, notes } = analyse_study(&study, &scope, &output_directory)?;
    let site = update_pages(&scope, &output_directory)?;

    let page_path = output_directory.join(PageAddress::for_study(&study.name).0);
    let result = json!({ "study": study.name, "page": page_path, "analyses": outcomes });
    print_result(format, &result, |_| format_outcomes(&outcomes, &page_path))?;
    for note in notes {
        eprintln!("{note}");
    }
    site.ensure_no_failures()?;
    let is_any_fitted = outcomes.iter().any(|outcome| outcome.not_fitted.is_none());
    ensure!(is_any_fitted, "none of the analyses could be made");
    Ok(())
}

/// Runs the analyses of `study` on its sessions in `scope`, and saves them in `output_directory`.
///
/// Fails if the study has no closed session, or is still blind.
fn analyse_study(
    study: &Study,
    scope: &SessionScope,
    output_directory: &Path,
) -> Result<StudyResults> {
    let spinner = start_spinner("reading the sessions");
    let name = &study.name;
    let dataset = Dataset::load(scope.clone())?;
    let sample = select_study_and_prior_sessions(name, &dataset.list_sessions());
    if sample.is_empty() {
        // With a sample, `update_pages` prints the load errors.
        print_warnings(&dataset.describe_load_errors());
        bail!("{} has no closed session of {name}", scope.path.display());
    }
    let is_blind = sample
        .iter()
        .any(|session| session.is_in_study(name) && session.is_redacted());
    ensure!(
        !is_blind,
        "{name} is blind, so its groups cannot be compared until `operant unblind`"
    );
    run_analyses(
        study,
        &dataset,
        &sample,
        output_directory,
        |analysis_name| {
            spinner.set_message(format!("analysing {analysis_name}"));
        },
    )
}

fn format_outcomes(outcomes: &[AnalysisOutcome], page_path: &Path) -> String {
    let mut text = String::new();
    for outcome in outcomes {
        text += &format!("== {}\n{}\n", outcome.name, outcome.text.trim_start());
        if let Some(directory) = &outcome.directory {
            text += &format!("Table and R script: {}\n", directory.display());
        }
        text.push('\n');
    }
    text + &format!("Open {}\n", page_path.display())
}
