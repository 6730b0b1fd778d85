//! `operant selftest`, which measures a board's timing through a wire from output 1 to input 1.
//!
//! The test switches output 1, so a real board is tested only once its chamber is confirmed unplugged.

use crate::output::{OutputFormat, format_table, print_result, start_progress_bar};
use anyhow::{Result, bail, ensure};
use operant_daemon::selftest::{PULSE_WIDTH, SelfTest, SelfTestResults, TimingStatistics};
use operant_daemon::serial::{BlockingConnection, PortInUseError, discovery};
use operant_protocol::duration::format_duration;
use serde::Serialize;
use std::io::stdin;
use std::path::PathBuf;

const PULSES_PER_ROUND: u32 = 2;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The board's id or port [default: the only board plugged in]
    board: Option<String>,
    /// How many times to measure each figure; a round takes about 30 ms
    #[arg(long, value_name = "N", default_value_t = 200, value_parser = clap::value_parser!(u16).range(1..=50_000))]
    rounds: u16,
    /// The chamber is unplugged: do not ask
    #[arg(long)]
    yes: bool,
}

/// The command's result.
#[derive(Serialize)]
struct Output {
    #[serde(rename = "board")]
    board_id: String,
    #[serde(rename = "simulated")]
    is_simulated: bool,
    #[serde(flatten)]
    results: SelfTestResults,
}

/// Tests the board and prints its latencies and timing errors.
pub(super) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let connection = match BlockingConnection::open(&resolve_port(args.board)?) {
        Err(error) if error.is::<PortInUseError>() => {
            bail!("{error}; if that is the daemon, stop it first")
        }
        result => result?,
    };
    let self_test = SelfTest::new(connection)?;
    let identity = self_test.identity();
    eprintln!(
        "warning: unplug the chamber from board {} first. The test switches output 1 on and off \
         {} times.",
        identity.board_id,
        PULSES_PER_ROUND * u32::from(args.rounds)
    );
    if !args.yes && !identity.is_simulated {
        confirm_chamber_unplugged()?;
    }
    let bar = start_progress_bar(args.rounds.into(), "timing rounds");
    let results = self_test.run(args.rounds, |round_count| {
        bar.set_position(round_count.into())
    })?;
    drop(bar);
    let output = Output {
        board_id: identity.board_id.to_string(),
        is_simulated: identity.is_simulated,
        results,
    };
    print_result(format, &output, format_output)
}

/// Returns the port of `board`, which is an id or a path, or else that of the only connected board.
fn resolve_port(board: Option<String>) -> Result<PathBuf> {
    if let Some(argument) = board {
        // An existing path takes precedence over an id with the same spelling.
        if let Ok(id) = argument.parse()
            && !std::fs::exists(&argument)?
        {
            return discovery::find_board_port(id);
        }
        return Ok(argument.into());
    }
    match discovery::list_boards().as_slice() {
        [] => bail!("no board is plugged in"),
        [only_board] => Ok(only_board.port_path.clone()),
        _ => bail!("several boards are plugged in: name one that `operant boards` lists"),
    }
}

/// Asks on the terminal whether the chamber is unplugged; fails unless the answer is yes.
fn confirm_chamber_unplugged() -> Result<()> {
    eprint!("Is the chamber unplugged? [y/N] ");
    let mut answer = String::new();
    stdin().read_line(&mut answer)?;
    let is_confirmed = matches!(answer.trim().to_lowercase().as_str(), "y" | "yes");
    ensure!(
        is_confirmed,
        "nothing was tested; unplug the chamber, then answer y or give --yes"
    );
    Ok(())
}

fn format_output(output: &Output) -> String {
    let results = &output.results;
    let pulse_label = format!("error in a {} pulse", format_duration(PULSE_WIDTH));
    let rows = [
        format_timing_row("edge to output, by the table", results.table_latency),
        format_timing_row("edge to output, through the PC", results.host_latency),
        format_timing_row("edge to its stamp", results.timestamp_error),
        format_timing_row(&pulse_label, results.pulse_width_error),
    ];
    let board_heading = format!("board {}", output.board_id);
    let table = format_table([&board_heading, "count", "median", "p99", "worst"], rows);
    let caveat = if output.is_simulated {
        "This board is virtual: only the path through the PC takes real time."
    } else {
        "These are by the board's own clock, at its pins, with the spike filter off.\n\
         They leave out its crystal's error, the 28 V stages and the chamber's devices."
    };
    format!("{table}\n{caveat}\n")
}

fn format_timing_row(label: &str, statistics: Option<TimingStatistics>) -> [String; 5] {
    let Some(statistics) = statistics else {
        return [label, "0", "-", "-", "-"].map(String::from);
    };
    [
        label.to_owned(),
        statistics.count.to_string(),
        format!("{} µs", statistics.median_us),
        format!("{} µs", statistics.p99_us),
        format!("{} µs", statistics.max_us),
    ]
}
