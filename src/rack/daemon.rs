//! `operant daemon`, which runs the rack's chambers until it receives a shutdown signal.

use crate::options::SocketArgs;
use anyhow::{Result, ensure};
use operant_daemon::{Server, listen_for_shutdown_signal};
use operant_lab::{LabPaths, RACK_FILE_NAME, Rack};
use std::io::{IsTerminal, stderr};
use std::path::PathBuf;
use tokio::runtime::{Builder, Runtime};
use tracing_appender::non_blocking::{NonBlockingBuilder, WorkerGuard};

/// The number of log messages that are buffered. Further messages are dropped.
const MAX_BUFFERED_MESSAGES: usize = 4096;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The rack file, which lists the chambers
    #[arg(long, value_name = "FILE", default_value = RACK_FILE_NAME)]
    rack: PathBuf,
    /// The folder to keep sessions in [default: `data` beside the rack file]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Returns a single-threaded runtime, with I/O and timers enabled.
pub(crate) fn create_runtime() -> Result<Runtime> {
    Ok(Builder::new_current_thread().enable_all().build()?)
}

/// Serves the rack until a shutdown signal; fails if the rack file is missing or invalid.
pub(super) fn run(args: Args) -> Result<()> {
    // Any other error is reported when the file is read.
    let is_rack_missing = matches!(args.rack.try_exists(), Ok(false));
    ensure!(
        !is_rack_missing,
        "there is no rack file {}: go to your lab folder, or make one with `operant init`",
        args.rack.display()
    );
    let lab = LabPaths::from_rack_file(&args.rack, args.data)?;
    let rack = Rack::read(&args.rack)?;
    let socket_path = args.socket.create_client()?.0;
    let _flush_guard = start_logging();
    create_runtime()?.block_on(async {
        let shutdown_signal = listen_for_shutdown_signal()?;
        let server = Server::start(rack, lab, &socket_path).await?;
        server.serve(shutdown_signal).await;
        Ok(())
    })
}

/// Sends log messages to standard error, and returns a guard that flushes them when it is dropped.
///
/// The writer never blocks, so a frozen terminal or a full disk costs only the messages.
fn start_logging() -> WorkerGuard {
    let (writer, flush_guard) = NonBlockingBuilder::default()
        .buffered_lines_limit(MAX_BUFFERED_MESSAGES)
        .finish(stderr());
    tracing_subscriber::fmt()
        .with_writer(writer)
        .with_ansi(stderr().is_terminal())
        .with_target(false)
        .init();
    flush_guard
}
