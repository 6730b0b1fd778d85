//! Runs the demo's last day through the real daemon, on virtual boards.
//!
//! The daemon and each board run on threads of this process, which all end before it returns.

use super::rats::Rat;
use crate::rack::daemon::create_runtime;
use crate::rack::status::format_counts;
use anyhow::{Context, Result, bail};
use indicatif::{MultiProgress, ProgressBar, ProgressStyle};
use operant_api::{
    ChamberState, ChamberStatus, Client, RackStatus, Request, RunningSession, SessionStartRequest,
    StartedSession,
};
use operant_board::BoardId;
use operant_daemon::virtual_board::{SpeedFactor, VirtualBoard};
use operant_daemon::{Server, listen_for_shutdown_signal};
use operant_lab::{LabPaths, RACK_FILE_NAME, Rack};
use operant_session::log::{SessionDirectory, format_elapsed_time};
use operant_sim::VirtualAnimal;
use std::io::{IsTerminal, stderr};
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;
use std::{fs, thread};
use tokio::sync::oneshot;

const POLL_INTERVAL: Duration = Duration::from_millis(100);
/// The number of polls between lines of progress, when standard error is not a terminal.
const POLLS_PER_PROGRESS_LINE: u32 = 30;

/// The way in which the demo's daemon runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum DemoMode {
    /// The sessions run fast, and the daemon stops after them.
    Batch,
    /// The sessions run slowly enough to watch, and the daemon stays up until Ctrl-C.
    Interactive,
}

impl DemoMode {
    fn speed(self) -> SpeedFactor {
        match self {
            Self::Batch => SpeedFactor(300.0),
            Self::Interactive => SpeedFactor(20.0),
        }
    }
}

/// A rack of virtual boards, with the session to start in each chamber.
struct VirtualRack {
    rack_path: PathBuf,
    boards: Vec<(VirtualBoard, VirtualAnimal)>,
    start_requests: Vec<SessionStartRequest>,
}

impl VirtualRack {
    /// Opens a board for each of `rats`, with the ports and the rack file in `directory`.
    fn create(rats: Vec<Rat>, directory: &Path) -> Result<Self> {
        let mut rack_text = String::new();
        let mut boards = Vec::new();
        let mut start_requests = Vec::new();
        for rat in rats {
            let chamber = rat.chamber.to_string();
            let day_index = rat.last_day_index();
            let source = rat.read_program_source(day_index)?;
            start_requests.push(SessionStartRequest {
                seed: Some(rat.compute_seed(day_index)),
                settings: source.settings,
                ..SessionStartRequest::new(&chamber, rat.subject, source.protocol)
            });
            let board = VirtualBoard::open(&directory.join(&chamber), BoardId(rat.chamber))?;
            boards.push((board, rat.animal));
            rack_text +=
                &format!("[chambers.{chamber}]\nwiring = \"two_lever\"\nport = \"{chamber}\"\n");
        }
        let rack_path = directory.join(RACK_FILE_NAME);
        fs::write(&rack_path, rack_text)?;
        Ok(Self {
            rack_path,
            boards,
            start_requests,
        })
    }
}

/// Runs each rat's session, and passes the session directories to `print_results`.
///
/// If Ctrl-C interrupts the sessions, this succeeds without calling `print_results`.
pub(super) fn run_today(
    rats: Vec<Rat>,
    lab: &LabPaths,
    mode: DemoMode,
    print_results: impl FnOnce(&[SessionDirectory]) -> Result<()>,
) -> Result<()> {
    let rack_directory = tempfile::tempdir()?;
    let VirtualRack {
        rack_path,
        boards,
        start_requests,
    } = VirtualRack::create(rats, rack_directory.path())?;
    let client = Client(rack_directory.path().join("socket"));
    let runtime = create_runtime()?;
    let server = runtime.block_on(Server::start(
        Rack::read(&rack_path)?,
        lab.clone(),
        &client.0,
    ))?;
    let speed = mode.speed();
    eprintln!(
        "Running today's sessions through the daemon, on virtual boards at {}x speed.",
        speed.0
    );

    let should_stop_boards = &AtomicBool::new(false);
    let is_interrupted = AtomicBool::new(false);
    let (shutdown_sender, shutdown_receiver) = oneshot::channel::<()>();
    let shutdown_signal = runtime.block_on(async { listen_for_shutdown_signal() })?;
    let shutdown = async {
        tokio::select! {
            _ = shutdown_receiver => {}
            () = shutdown_signal => is_interrupted.store(true, Ordering::Relaxed),
        }
    };
    thread::scope(|scope| {
        for (board, animal) in boards {
            scope.spawn(move || board.run(animal, Default::default(), speed, should_stop_boards));
        }
        scope.spawn(|| {
            runtime.block_on(server.serve(shutdown));
            should_stop_boards.store(true, Ordering::Relaxed);
        });
        // Dropping the sender shuts the daemon down, on every path out of this closure.
        let _shutdown_guard = shutdown_sender;
        let page_url: String = client.send_request(&Request::GetPageUrl)?;
        eprintln!("The live page: {page_url}");
        match run_sessions(&client, start_requests) {
            Ok(status) => print_results(&list_last_sessions(status)?)?,
            Err(_) if is_interrupted.load(Ordering::Relaxed) => return Ok(()),
            Err(error) => return Err(error),
        }
        if mode == DemoMode::Interactive {
            eprintln!(
                "The page stays up until Ctrl-C. Its socket is {}",
                client.0.display()
            );
            while !is_interrupted.load(Ordering::Relaxed) {
                thread::sleep(POLL_INTERVAL);
            }
        }
        Ok(())
    })
}

/// Returns the directory of each chamber's last session.
fn list_last_sessions(status: RackStatus) -> Result<Vec<SessionDirectory>> {
    let mut directories = Vec::new();
    for chamber in status.chambers {
        let session = chamber.last_session.context("no session ran")?;
        directories.push(session.info.directory);
    }
    Ok(directories)
}

/// Starts the sessions, shows their progress until all are fitted, and returns the final status.
///
/// Fails if a chamber goes offline.
fn run_sessions(client: &Client, start_requests: Vec<SessionStartRequest>) -> Result<RackStatus> {
    let display = MultiProgress::new();
    let style = ProgressStyle::with_template("{bar:24} {wide_msg}")?;
    let mut bars = Vec::new();
    for request in start_requests {
        client.send_request::<StartedSession>(&Request::StartSession(request))?;
        bars.push(display.add(ProgressBar::new(100).with_style(style.clone())));
    }
    for poll_count in 1u32.. {
        thread::sleep(POLL_INTERVAL);
        let status: RackStatus = client.send_request(&Request::GetStatus)?;
        for (chamber, bar) in status.chambers.iter().zip(&bars) {
            if chamber.state == ChamberState::Offline {
                let cause = chamber.connection_error.as_deref().unwrap_or_default();
                bail!("chamber {}: {cause}", chamber.chamber);
            }
            let Some(session) = &chamber.running_session else {
                bar.finish();
                continue;
            };
            update_progress_bar(bar, session);
            if poll_count % POLLS_PER_PROGRESS_LINE == 0 && !stderr().is_terminal() {
                eprintln!("{:>3}% {}", bar.position(), bar.message());
            }
        }
        if status.chambers.iter().all(has_fitted_session) {
            return Ok(status);
        }
    }
    bail!("the sessions never ended")
}

/// Shows the state of `session` on `bar`, whose position is a percentage.
fn update_progress_bar(bar: &ProgressBar, session: &RunningSession) {
    let summary = &session.progress.summary;
    let completed_fraction = session.progress.completed_fraction.unwrap_or(0.0);
    bar.set_position((completed_fraction * 100.0) as u64);
    let pellet_noun = if summary.pellet_count == 1 {
        "pellet"
    } else {
        "pellets"
    };
    bar.set_message(format!(
        "{} {:<17}{:>8} {:>4} {pellet_noun}, {}",
        session.info.subject,
        session.info.protocol,
        format_elapsed_time(summary.duration_s),
        summary.pellet_count,
        format_counts(summary)
    ));
}

fn has_fitted_session(chamber: &ChamberStatus) -> bool {
    chamber
        .last_session
        .as_ref()
        .is_some_and(|session| session.fit_summary.is_some())
}
