//! `operant hoppers` and `operant refill`, which track the pellets in each feeder's hopper.

use crate::options::SocketArgs;
use crate::output::{OutputFormat, format_table, print_result};
use anyhow::Result;
use operant_api::{FeederStatus, RefillRequest, Request};

#[derive(Debug, clap::Args)]
pub(crate) struct RefillArgs {
    /// The chamber's name in the rack file
    chamber: String,
    /// The feeder whose hopper was refilled [default: all of the chamber's]
    #[arg(long, value_name = "NAME")]
    device: Option<String>,
    /// How many pellets the hopper holds now
    #[arg(long, value_name = "N")]
    pellets: Option<u32>,
    /// How many were left in it beforehand, to compare with the count
    #[arg(long, value_name = "N")]
    left: Option<u32>,
    #[command(flatten)]
    socket: SocketArgs,
}

/// Prints the pellets that each feeder has used and has left.
pub(super) fn print_hoppers(socket: SocketArgs, format: OutputFormat) -> Result<()> {
    let feeders: Vec<FeederStatus> = socket.send_request(&Request::ListFeeders)?;
    print_result(format, &feeders, |feeders| {
        let headings = ["chamber", "feeder", "used", "left", "refilled"];
        format_table(headings, feeders.iter().map(format_feeder_row))
    })
}

/// Records a refill, and prints the state that each refilled feeder had before it.
pub(super) fn record_refill(args: RefillArgs, format: OutputFormat) -> Result<()> {
    let request = Request::RecordRefill(RefillRequest {
        chamber: args.chamber,
        device: args.device,
        pellet_count: args.pellets,
        pellets_before_refill: args.left,
    });
    let feeders: Vec<FeederStatus> = args.socket.send_request(&request)?;
    print_result(format, &feeders, |feeders| {
        feeders
            .iter()
            .map(|feeder| format_refill(feeder, args.left))
            .collect()
    })
}

fn format_feeder_row(feeder: &FeederStatus) -> [String; 5] {
    let hopper = &feeder.hopper;
    let remaining = match hopper.pellets_remaining {
        None => "-".into(),
        Some(..=0) => "EMPTY".into(),
        Some(pellet_count) => pellet_count.to_string(),
    };
    let refill_time = match hopper.refilled_at {
        Some(time) => time.format("%F %R").to_string(),
        None => "never".into(),
    };
    [
        feeder.chamber.clone(),
        feeder.device.clone(),
        hopper.pellets_used.to_string(),
        remaining,
        refill_time,
    ]
}

/// Returns the line for a refill of `feeder`, in whose hopper `found_count` pellets were left.
fn format_refill(feeder: &FeederStatus, found_count: Option<u32>) -> String {
    let mut text = format!(
        "chamber {}: {} refilled, {} used",
        feeder.chamber, feeder.device, feeder.hopper.pellets_used
    );
    if let Some(found_count) = found_count {
        let comparison = describe_discrepancy(found_count, feeder.hopper.pellets_remaining);
        text += &format!("; {comparison}");
    }
    text + "\n"
}

/// Compares the pellets that were found in a hopper with those that should have been left.
fn describe_discrepancy(found_count: u32, expected_count: Option<i64>) -> String {
    let Some(expected_count) = expected_count else {
        return "its last refill gave no --pellets to compare with".into();
    };
    let surplus = i64::from(found_count) - expected_count.max(0);
    let verb = if surplus.abs() == 1 { "was" } else { "were" };
    match surplus {
        0 => "what was left matches the count".into(),
        1.. => format!("{surplus} more {verb} left than counted: it may jam"),
        ..0 => format!(
            "{} fewer {verb} left than counted: it may drop doubles",
            -surplus
        ),
    }
}
