//! `operant virtual-board`, which simulates a board and its chamber behind a pseudo-terminal.
//!
//! SIGUSR1 unplugs the board, and SIGUSR2 plugs it in again.

use super::daemon::create_runtime;
use crate::options::InputSourceArgs;
use crate::output::{OutputFormat, print_result};
use anyhow::{Result, ensure};
use operant_board::BoardId;
use operant_daemon::listen_for_shutdown_signal;
use operant_daemon::virtual_board::{SpeedFactor, VirtualBoard};
use operant_protocol::SemanticsVersion;
use operant_protocol::{Wiring, library};
use operant_random::SeededRng;
use operant_sim::{InputSource, LoopbackJumper};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use tokio::signal::unix::{Signal, SignalKind, signal};

const MAX_SPEED: f64 = 100_000.0;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// Where to put a link to the pseudo-terminal, for a rack file's `port`
    #[arg(long, value_name = "PATH")]
    link: PathBuf,
    #[command(flatten)]
    input_source: InputSourceArgs,
    /// Join output 1 to input 1 instead, for `operant selftest`
    #[arg(long, conflicts_with_all = ["inputs", "animal", "speed"])]
    jumper: bool,
    /// The chamber's wiring: a name, or a path ending in .toml
    #[arg(long, value_name = "NAME", default_value = library::DEFAULT_WIRING)]
    wiring: String,
    /// The board's id, in hexadecimal [default: one that follows from the link's path]
    #[arg(long)]
    id: Option<BoardId>,
    /// Seed the virtual animal [default: a fresh seed]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run sessions this many times faster than real time
    #[arg(long, value_name = "FACTOR", default_value_t = 1.0)]
    speed: f64,
}

/// Opens the board, prints its id and port, and runs it until a shutdown signal.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    ensure!(
        (1.0..=MAX_SPEED).contains(&args.speed),
        "--speed must be from 1 to {MAX_SPEED}, not {}",
        args.speed
    );
    let wiring_source = library::resolve_wiring(&args.wiring, Some(Path::new("rack.toml")))?;
    // The board may stand in for that of a session whose wiring has no device kinds.
    let wiring =
        Wiring::parse_with_semantics(&wiring_source, SemanticsVersion::BEFORE_DEVICE_KINDS)?;
    let mut input_source = create_input_source(&args, &wiring)?;
    let port_path = std::path::absolute(&args.link)?;
    let id = args.id.unwrap_or_else(|| derive_board_id(&port_path));

    create_runtime()?.block_on(async {
        let shutdown_signal = listen_for_shutdown_signal()?;
        let cable_signals = CableSignals::listen()?;
        let mut board = VirtualBoard::open(&args.link, id)?;
        if let Err(error) = board.register_for_discovery() {
            eprintln!("warning: this board can be found by its port, but not by its id: {error:#}");
        }
        let result = json!({ "board": id.to_string(), "port": port_path });
        print_result(format, &result, |_| {
            format!("virtual board {id} is at {}\n", args.link.display())
        })?;

        let board = Arc::new(board);
        let should_stop = Arc::new(AtomicBool::new(false));
        tokio::spawn(handle_signals(
            board.clone(),
            cable_signals,
            shutdown_signal,
            should_stop.clone(),
        ));
        tokio::task::spawn_blocking(move || {
            board.run(
                &mut *input_source,
                wiring.get_always_on_outputs(),
                SpeedFactor(args.speed),
                &should_stop,
            )
        })
        .await?
    })
}

/// Returns the jumper, script or virtual animal that drives the board's inputs.
fn create_input_source(args: &Args, wiring: &Wiring) -> Result<Box<dyn InputSource>> {
    if args.jumper {
        return Ok(Box::new(LoopbackJumper::default()));
    }
    let option_1_line = match wiring.find_device_by_name("right_lever") {
        Some(device_id) => wiring.devices[device_id].input,
        None => None,
    };
    let seed = args.seed.unwrap_or_else(|| fastrand::u64(..));
    args.input_source
        .create_input_source(wiring, option_1_line, seed)
}

/// Returns an id that depends only on `port_path`, so that a restarted board is the same board.
fn derive_board_id(port_path: &Path) -> BoardId {
    BoardId(SeededRng::new(0, "board", &port_path.to_string_lossy()).next_u64())
}

/// The signals that simulate the board's USB cable.
struct CableSignals {
    unplug: Signal,
    plug_in: Signal,
}

impl CableSignals {
    fn listen() -> Result<Self> {
        Ok(Self {
            unplug: signal(SignalKind::user_defined1())?,
            plug_in: signal(SignalKind::user_defined2())?,
        })
    }
}

/// Applies `cable_signals` to `board` until `shutdown_signal` completes, and then sets `should_stop`.
async fn handle_signals(
    board: Arc<VirtualBoard>,
    mut cable_signals: CableSignals,
    shutdown_signal: impl Future<Output = ()>,
    should_stop: Arc<AtomicBool>,
) {
    tokio::pin!(shutdown_signal);
    loop {
        tokio::select! {
            () = &mut shutdown_signal => break,
            _ = cable_signals.unplug.recv() => board.unplug(),
            _ = cable_signals.plug_in.recv() => {
                if let Err(error) = board.plug_in() {
                    eprintln!("warning: the board is still unplugged: {error:#}");
                }
            }
        }
    }
    should_stop.store(true, Ordering::Relaxed);
}
