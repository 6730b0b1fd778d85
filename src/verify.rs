//! `operant verify`, which replays sessions' logs and checks their files against their checksums.

use super::options::ThreadArgs;
use super::output::{
    OutputFormat, format_count, print_result, run_with_spinner, start_progress_bar,
};
use super::paths::SessionsArgs;
use anyhow::{Result, bail, ensure};
use indicatif::ParallelProgressIterator;
use itertools::Itertools;
use operant_session::log::SessionDirectory;
use operant_session::runtime::{VerificationResult, verify_session};
use rayon::prelude::*;
use serde_json::json;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sessions: SessionsArgs,
    #[command(flatten)]
    threads: ThreadArgs,
}

/// Verifies every session; fails if there is none, if one is invalid, or if a directory is unreadable.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let path = args.sessions.resolve_scope()?.path;
    let search = run_with_spinner("finding the sessions", || {
        operant_lab::search_sessions(&path)
    });
    let search_errors = search.errors.iter().join("\n");
    if search.sessions.is_empty() {
        ensure!(search_errors.is_empty(), search_errors);
        bail!(
            "there is no session in {}: no {} was found",
            path.display(),
            SessionDirectory::HEADER_FILE
        );
    }

    let bar = start_progress_bar(search.sessions.len(), "verifying sessions");
    let results: Vec<_> = search
        .sessions
        .par_iter()
        .progress_with(bar)
        .map(verify_session)
        .collect();
    let failure_count = results.iter().filter(|result| !result.is_valid).count();
    let output =
        json!({ "ok": failure_count == 0 && search_errors.is_empty(), "sessions": results });
    print_result(format, &output, |_| format_results(&results))?;
    ensure!(
        failure_count == 0,
        "{failure_count} of {} failed",
        format_count(results.len(), "session")
    );
    ensure!(search_errors.is_empty(), search_errors);
    Ok(())
}

/// Formats `results` with the failures last, where they are visible however long the list is.
fn format_results(results: &[VerificationResult]) -> String {
    let mut text = results
        .iter()
        .sorted_by_key(|result| !result.is_valid)
        .join("");
    if results.len() > 1 && results.iter().all(|result| result.is_valid) {
        text += &format!("All {} sessions passed.\n", results.len());
    }
    text
}
