//! `operant flash`, which writes firmware through a board's boot ROM.
//!
//! A board that holds an unfinished session is never restarted, since its events would be lost.

use crate::output::{OutputFormat, print_result};
use anyhow::{Context, Result, bail, ensure};
use operant_board::{BoardId, FLASH_BAUD};
use operant_daemon::serial::boot_rom::FirmwareImage;
use operant_daemon::serial::{BlockingConnection, PortInUseError, boot_rom, discovery};
use serde_json::json;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

/// The firmware that the Debian package installs.
const INSTALLED_IMAGE_PATH: &str = "/usr/share/operant/operant.uf2";
const RETRY_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_INTERVAL: Duration = Duration::from_millis(100);
/// A baud rate that, unlike [`FLASH_BAUD`], does not ask a board to restart.
const NORMAL_BAUD: u32 = 115_200;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The board's id
    #[arg(required_unless_present = "all", conflicts_with = "all")]
    board: Option<BoardId>,
    /// Every board, and every Pico that is new or was plugged in with BOOTSEL held
    #[arg(long)]
    all: bool,
    /// The firmware [default: the Debian package's]
    #[arg(long, value_name = "FILE")]
    image: Option<PathBuf>,
}

/// Flashes each selected board and prints those that succeeded; then fails if any did not.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let image = FirmwareImage::read(&resolve_image_path(args.image)?)?;
    let mut results = Vec::new();
    if let Some(id) = args.board {
        results.push(flash_board(&image, id));
    } else {
        let board_ids = list_real_boards();
        for drive in list_boot_drives() {
            results.push(write_image(&image, &drive));
        }
        for id in board_ids {
            results.push(flash_board(&image, id));
        }
    }
    ensure!(!results.is_empty(), "no board is plugged in");

    let mut flashed_ids = Vec::new();
    let mut errors = Vec::new();
    for result in results {
        match result {
            Ok(id) => flashed_ids.push(id.to_string()),
            Err(error) => errors.push(format!("{error:#}")),
        }
    }
    if !flashed_ids.is_empty() {
        print_result(format, &json!({ "flashed": flashed_ids }), |_| {
            flashed_ids
                .iter()
                .map(|id| format!("board {id}: flashed\n"))
                .collect()
        })?;
    }
    ensure!(errors.is_empty(), errors.join("\n"));
    Ok(())
}

/// Returns `argument`, or else the installed image; fails if there is neither.
fn resolve_image_path(argument: Option<PathBuf>) -> Result<PathBuf> {
    if let Some(path) = argument {
        return Ok(path);
    }
    ensure!(
        Path::new(INSTALLED_IMAGE_PATH).exists(),
        "no firmware is installed: run hardware/firmware/build in Operant's source, \
         and give its operant.uf2 as --image"
    );
    Ok(INSTALLED_IMAGE_PATH.into())
}

fn list_real_boards() -> Vec<BoardId> {
    let boards = discovery::list_boards().into_iter();
    boards
        .filter(|board| !board.is_simulated)
        .map(|board| board.id)
        .collect()
}

/// Returns the drive of each board that is in its boot ROM.
fn list_boot_drives() -> Vec<PathBuf> {
    boot_rom::list_drives(Path::new("/"))
}

/// Writes `image` to the running board `id`, and returns the id that the board reports afterwards.
fn flash_board(image: &FirmwareImage, id: BoardId) -> Result<BoardId> {
    let drive = restart_into_boot_rom(id).with_context(|| format!("board {id}"))?;
    write_image(image, &drive).with_context(|| format!("board {id}"))
}

/// Restarts the board `id` in its boot ROM, and returns its drive.
///
/// Fails if its port is in use, if it holds a session, or if it is virtual.
fn restart_into_boot_rom(id: BoardId) -> Result<PathBuf> {
    let mut connection = match BlockingConnection::open(&discovery::find_board_port(id)?) {
        Err(error) if error.is::<PortInUseError>() => {
            bail!("{error}; if that is the daemon, let its sessions end and stop it")
        }
        result => result?,
    };
    // Firmware of another version cannot be queried, but makes the same check itself.
    if let Ok(status) = connection.query_status() {
        ensure!(
            !connection.query_has_open_stream(&status)?,
            "it holds an unfinished session. Start the daemon, and stop that session first"
        );
        ensure!(
            !status.identity.is_simulated,
            "it is virtual, and has no firmware"
        );
    }
    let previous_drives = list_boot_drives();
    connection.set_baud_rate(FLASH_BAUD)?;
    let result = retry_until_timeout(|| {
        let mut drives = list_boot_drives().into_iter();
        drives
            .find(|drive| !previous_drives.contains(drive))
            .context(
                "it did not restart. Once it holds no session, plug it in with BOOTSEL held, \
             and give --all",
            )
    });
    if result.is_err() {
        // Unless the request is withdrawn, the board would restart whenever its session closed.
        connection.set_baud_rate(NORMAL_BAUD).ok();
    }
    result
}

/// Writes `image` to `drive`, and returns the board's id once it responds in this release's version.
fn write_image(image: &FirmwareImage, drive: &Path) -> Result<BoardId> {
    let previous_ids = list_real_boards();
    retry_until_timeout(|| image.write_to(drive))?;
    retry_until_timeout(|| {
        let new_id = list_real_boards()
            .into_iter()
            .find(|id| !previous_ids.contains(id));
        let id = new_id.context("it did not come back after it was written")?;
        BlockingConnection::open(&discovery::find_board_port(id)?)?.query_status()?;
        Ok(id)
    })
}

/// Calls `attempt` until it succeeds or [`RETRY_TIMEOUT`] elapses, and returns its last result.
///
/// Retries are needed because a device appears shortly before it can be opened.
fn retry_until_timeout<T>(mut attempt: impl FnMut() -> Result<T>) -> Result<T> {
    let start_time = Instant::now();
    loop {
        let result = attempt();
        if result.is_ok() || start_time.elapsed() >= RETRY_TIMEOUT {
            return result;
        }
        std::thread::sleep(RETRY_INTERVAL);
    }
}
