//! `operant boards`, which lists the connected boards and queries their firmware versions.

use crate::output::{OutputFormat, format_table, print_result};
use anyhow::Result;
use operant_board::frame::VERSION;
use operant_daemon::serial::discovery::DiscoveredBoard;
use operant_daemon::serial::{BlockingConnection, PortInUseError, discovery};
use rayon::prelude::*;
use serde::Serialize;
use std::path::PathBuf;

/// The command's result.
#[derive(Serialize)]
struct Output {
    boards: Vec<ProbedBoard>,
}

/// A connected board, with the outcome of querying it.
#[derive(Serialize)]
pub(super) struct ProbedBoard {
    pub id: String,
    port: PathBuf,
    #[serde(rename = "simulated")]
    is_simulated: bool,
    /// Another program holds the port, so the board was not queried.
    #[serde(rename = "in_use")]
    is_in_use: bool,
    #[serde(rename = "firmware")]
    firmware_version: Option<u8>,
    /// The reason that the query failed, unless that is that the port is in use.
    #[serde(rename = "trouble")]
    pub error: Option<String>,
}

/// Prints each connected board.
pub(super) fn run(format: OutputFormat) -> Result<()> {
    let output = Output {
        boards: probe_boards(),
    };
    print_result(format, &output, |output| format_boards(&output.boards))
}

/// Queries every connected board in parallel, and returns them in order of id.
pub(super) fn probe_boards() -> Vec<ProbedBoard> {
    discovery::list_boards()
        .into_par_iter()
        .map(probe_board)
        .collect()
}

fn probe_board(discovered: DiscoveredBoard) -> ProbedBoard {
    let mut board = ProbedBoard {
        id: discovered.id.to_string(),
        port: discovered.port_path,
        is_simulated: discovered.is_simulated,
        is_in_use: false,
        firmware_version: None,
        error: None,
    };
    match BlockingConnection::open(&board.port) {
        Ok(mut connection) => match connection.query_status() {
            Ok(_) => board.firmware_version = Some(VERSION),
            Err(error) => {
                board.firmware_version = connection.link.incompatible_version;
                board.error = Some(format!("{error:#}"));
            }
        },
        Err(error) if error.is::<PortInUseError>() => board.is_in_use = true,
        Err(error) => board.error = Some(format!("{error:#}")),
    }
    board
}

fn format_boards(boards: &[ProbedBoard]) -> String {
    if boards.is_empty() {
        return "No board is plugged in. A new one shows here after `operant flash --all`.\n"
            .into();
    }
    let mut text = format_table(
        ["board", "port", "kind", "firmware"],
        boards.iter().map(format_board_row),
    );
    for board in boards {
        if let Some(error) = &board.error {
            text += &format!("board {}: {error}\n", board.id);
        }
    }
    text
}

fn format_board_row(board: &ProbedBoard) -> [String; 4] {
    let kind = if board.is_simulated { "virtual" } else { "USB" };
    let firmware = match board.firmware_version {
        Some(version) => format!("version {version}"),
        None if board.is_in_use => "in use".into(),
        None => "unknown".into(),
    };
    [
        board.id.clone(),
        board.port.display().to_string(),
        kind.into(),
        firmware,
    ]
}
