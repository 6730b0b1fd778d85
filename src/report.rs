//! `operant report`, which brings the HTML pages of a data directory up to date.

use super::options::ThreadArgs;
use super::output::{
    OutputFormat, create_output_directory, format_count, print_result, print_warnings,
    start_spinner,
};
use super::paths::SessionsArgs;
use anyhow::{Result, ensure};
use operant_lab::{Dataset, SessionScope, find_sessions, list_visible_entries};
use operant_report::site::{self, SiteUpdate};
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sessions: SessionsArgs,
    /// The folder to write the pages in; those that are up to date are left alone [default:
    /// `reports` in the data folder]
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    #[command(flatten)]
    threads: ThreadArgs,
}

/// Updates the pages and prints the path of their index; fails if any page cannot be written.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let scope = args.sessions.resolve_scope()?;
    let path = scope.path.display();
    ensure!(has_content(&scope)?, "there is no closed session in {path}");
    let output_directory = match args.out {
        Some(directory) => {
            create_output_directory(&directory)?;
            directory
        }
        None => {
            ensure!(
                scope.is_whole_lab(),
                "{path} is not a data folder, so give --out"
            );
            scope.lab.reports_directory()
        }
    };
    let site = update_pages(&scope, &output_directory)?;
    print_result(format, &site, |site| {
        let pages = format_count(site.page_count, "page");
        format!(
            "Wrote {} of {pages}. Open {}\n",
            site.written_count,
            site.index_path.display()
        )
    })?;
    site.ensure_no_failures()
}

/// Updates the pages of `scope` in `output_directory`, and warns of each file that cannot be read.
pub(crate) fn update_pages(scope: &SessionScope, output_directory: &Path) -> Result<SiteUpdate> {
    // Creating `output_directory` must not also create a data directory that is missing.
    list_visible_entries(&scope.path)?;
    let bar = start_spinner("reading the sessions");
    let site = site::update_site(
        || Dataset::load(scope.clone()),
        output_directory,
        |page_count| {
            bar.set_message("writing pages");
            bar.set_length(page_count as u64);
            bar.inc(1);
        },
    )?;
    drop(bar);
    print_warnings(&site.load_errors);
    Ok(site)
}

/// Returns whether `scope` has a closed session, or a subject that is listed or has a record.
fn has_content(scope: &SessionScope) -> Result<bool> {
    // One subject is searched at a time, so that a large lab is not walked twice.
    let mut directories = list_visible_entries(&scope.path)?;
    directories.push(scope.path.clone());
    for directory in directories {
        let sessions = find_sessions(&directory).unwrap_or_default();
        if sessions.iter().any(|session| session.is_sealed()) {
            return Ok(true);
        }
    }
    Ok(!Dataset::load(scope.clone())?.histories.is_empty())
}
