//! `operant design`, which predicts reversal and recovery for each pair of phase lengths.

use super::options::{create_keyword_parser, parse_model_parameter};
use super::output::{OutputFormat, print_result, run_with_spinner, save_figure};
use super::rows::{Row, TableFormat, prepend_columns, print_csv, serialize_row, take_nested_rows};
use anyhow::{Result, bail};
use operant_analysis::averaging::{design_figure, format_designs};
use operant_stats::OptionPair;
use operant_stats::averaging::design::{DesignPrediction, ReversalDesignGrid};
use operant_stats::averaging::{AveragingModel, ChoiceRule};
use std::ops::RangeInclusive;
use std::path::PathBuf;

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// The model that predicts
    #[arg(long, value_name = "NAME", default_value = "twr", ignore_case = true, value_parser = create_keyword_parser::<AveragingModel>(AveragingModel::NAMES))]
    model: AveragingModel,
    /// A parameter of the model or rule, as `fit averaging` names it; repeat for each
    #[arg(long, value_name = "NAME=VALUE", value_parser = parse_model_parameter)]
    fix: Vec<(String, f64)>,
    /// How values become a preference
    #[arg(long, default_value_t, value_parser = create_keyword_parser::<ChoiceRule>(ChoiceRule::NAMES))]
    rule: ChoiceRule,
    /// Days from the last session to a test
    #[arg(
        long,
        value_name = "DAYS,...",
        value_delimiter = ',',
        default_value = "1,8,32"
    )]
    delays: Vec<u16>,
    /// Reinforcers per hour on A and B in phase 1; phase 2 swaps them
    #[arg(long, value_name = "A,B", default_value = "360,40", value_parser = parse_rates)]
    rates: OptionPair,
    /// Lengths of phase 1 to try: a number of days, or a range
    #[arg(long, value_name = "DAYS", default_value = "2-30", value_parser = parse_phase_lengths)]
    phase_1: RangeInclusive<u16>,
    /// Lengths of phase 2 to try
    #[arg(long, value_name = "DAYS", default_value = "2-30", value_parser = parse_phase_lengths)]
    phase_2: RangeInclusive<u16>,
    /// Save the plot in this SVG file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Print CSV, one row for each design and delay
    #[arg(long)]
    csv: bool,
}

/// Parses the reinforcement rates of the two options, written as `A,B`.
fn parse_rates(text: &str) -> Result<OptionPair> {
    if let Some((first_text, second_text)) = text.split_once(',')
        && let Ok(first_rate) = first_text.trim().parse()
        && let Ok(second_rate) = second_text.trim().parse()
    {
        return Ok([first_rate, second_rate]);
    }
    bail!("write two numbers, such as 360,40")
}

/// Parses a number of days, or an inclusive range of them written as `MIN-MAX`.
fn parse_phase_lengths(text: &str) -> Result<RangeInclusive<u16>> {
    let (min_text, max_text) = text.split_once('-').unwrap_or((text, text));
    if let Ok(min_days) = min_text.trim().parse::<u16>()
        && let Ok(max_days) = max_text.trim().parse()
        && min_days <= max_days
    {
        return Ok(min_days..=max_days);
    }
    bail!("write a number of days, such as 14, or a rising range, such as 2-30")
}

/// Predicts each design, saves the plot if `--out` was given, and prints the predictions.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let table_format = TableFormat::select(format, args.csv)?;
    let grid = ReversalDesignGrid {
        model: args.model,
        rule: args.rule,
        params: args.fix.into_iter().collect(),
        phase_1_rates: args.rates,
        phase_length_ranges: [args.phase_1, args.phase_2],
        test_delays_days: args.delays,
    };
    let predictions = run_with_spinner("predicting", || grid.predict_designs())?;
    if let Some(path) = &args.out {
        run_with_spinner("drawing", || {
            save_figure(path, &design_figure::render_design_figure(&predictions)?)
        })?;
    }
    if table_format == TableFormat::Csv {
        return print_csv(&list_test_rows(&predictions.designs)?);
    }
    print_result(format, &predictions, |predictions| {
        format_designs(predictions) + "\n"
    })
}

/// Returns a row for each test delay of each of `designs`.
fn list_test_rows(designs: &[DesignPrediction]) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for design in designs {
        let mut design_columns = serialize_row(design)?;
        let tests = take_nested_rows(&mut design_columns, "tests");
        rows.extend(prepend_columns(&design_columns, tests));
    }
    Ok(rows)
}
