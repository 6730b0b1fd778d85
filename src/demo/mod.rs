//! `operant demo`: a few days of simulated history, then today's sessions.
//!
//! On Linux, today's sessions run through the real daemon. Elsewhere they are simulated too.

#[cfg(target_os = "linux")]
mod live;
mod rats;

use crate::output::{OutputFormat, format_table, print_result};
use crate::simulate::ClosedSession;
use anyhow::Result;
use operant_analysis::fit_history;
use operant_lab::{LabPaths, LabStore, RACK_FILE_NAME, Session};
use operant_session::log::{SessionDirectory, format_elapsed_time};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::Arc;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A folder for the sessions [default: a new temporary one, which is kept]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Run slowly enough to watch on the live page, and stay up until Ctrl-C
    #[arg(long, hide = !cfg!(target_os = "linux"))]
    keep: bool,
}

/// Runs the demo, writes its pages and prints today's results.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    if args.keep && !cfg!(target_os = "linux") {
        anyhow::bail!("`operant demo --keep` needs Linux, as the daemon serves the live page");
    }
    let data_directory = match args.data {
        Some(directory) => directory,
        None => tempfile::Builder::new()
            .prefix("operant-demo-")
            .tempdir()?
            .keep(),
    };
    // The lab directory is empty, so that no study or protocol beside the data directory applies.
    let lab_directory = tempfile::tempdir()?;
    let lab = LabPaths::from_rack_file(
        &lab_directory.path().join(RACK_FILE_NAME),
        Some(data_directory.clone()),
    )?;
    let store = LabStore::new(lab);

    eprintln!("Simulating a few days of history for four virtual rats.");
    let mut rats = rats::create_rats()?;
    for rat in &mut rats {
        for day_index in 0..rat.last_day_index() {
            rat.simulate_day(day_index, &store)?;
        }
    }
    cfg_select! {
        target_os = "linux" => {
            let mode = if args.keep { live::DemoMode::Interactive } else { live::DemoMode::Batch };
            live::run_today(rats, store.lab(), mode, |sessions| {
                print_results(sessions, &store, &data_directory, format)
            })
        }
        _ => {
            let mut sessions = Vec::new();
            for rat in &mut rats {
                sessions.push(rat.simulate_day(rat.last_day_index(), &store)?);
            }
            print_results(&sessions, &store, &data_directory, format)
        }
    }
}

/// Writes the lab's pages, and prints today's `sessions`. `data_directory` is as the user gave it.
fn print_results(
    sessions: &[SessionDirectory],
    store: &LabStore,
    data_directory: &Path,
    format: OutputFormat,
) -> Result<()> {
    let mut closed_sessions = Vec::new();
    for directory in sessions {
        let session = Session::read(directory.clone())?;
        let fits = fit_history(store, &session.header);
        let header = Arc::unwrap_or_clone(session.header);
        let summary = Arc::unwrap_or_clone(session.summary);
        closed_sessions.push(ClosedSession::new(session.directory, header, summary, fits));
    }
    let lab = store.lab();
    let index_page =
        crate::report::update_pages(&lab.clone().into(), &lab.reports_directory())?.index_path;
    let result =
        json!({ "data": data_directory, "pages": index_page, "sessions": closed_sessions });
    print_result(format, &result, |_| {
        format_results(&closed_sessions, &index_page, data_directory)
    })
}

fn format_results(sessions: &[ClosedSession], index_page: &Path, data_directory: &Path) -> String {
    let rows = sessions.iter().map(|session| {
        [
            session.subject.to_string(),
            session.protocol.clone(),
            format_elapsed_time(session.summary.duration_s),
            session.summary.pellet_count.to_string(),
            session.fits.format_summary(),
        ]
    });
    let table = format_table(["rat", "protocol", "time", "pellets", "fits"], rows);
    // After `cargo run`, the program is not on the PATH.
    let program = std::env::args_os().next().unwrap_or_default();
    let program = program.display();
    let data = data_directory.display();
    let index_page = index_page.display();
    format!(
        "\n{table}\nOpen {index_page} for the pages. Then try:\n  \
         {program} review {data}\n  \
         {program} summarise {data} --measure pellets --by subject\n  \
         {program} fit rl {data}\n"
    )
}
