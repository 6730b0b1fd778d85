//! `operant parameter-recovery`, which fits the Q-learning models to animals simulated from them.

use super::options::ThreadArgs;
use super::output::{
    OutputFormat, create_output_directory, print_result, save_figure, start_spinner,
};
use super::paths::resolve_study;
use super::rows::{Row, TableFormat, print_csv, serialize_row};
use anyhow::Result;
use itertools::Itertools;
use operant_analysis::rl::{format_recovery, recovery_figures};
use operant_lab::study::Study;
use operant_sim::build_choice_tasks;
use operant_stats::rl::recovery::{RecoveryResults, count_simulated_animals, simulate_recovery};
use std::path::{Path, PathBuf};

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A study file, or the name of one in studies/ or of a built-in one
    study: PathBuf,
    /// How many animals to simulate for each of the six models
    #[arg(long, value_name = "N", default_value_t = 2000, value_parser = clap::value_parser!(u32).range(1..=100_000))]
    animals: u32,
    /// Seed the animals
    #[arg(long, value_name = "N", default_value_t = 1)]
    seed: u64,
    /// Save plots of the estimates and of the confusion matrix in this folder
    #[arg(long, value_name = "DIR")]
    out: Option<PathBuf>,
    /// Print CSV, one row for each parameter of each model
    #[arg(long)]
    csv: bool,
    #[command(flatten)]
    threads: ThreadArgs,
}

/// Simulates and fits the animals, saves the plots if `--out` was given, and prints the results.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let table_format = TableFormat::select(format, args.csv)?;
    let study = Study::read(&resolve_study(args.study))?;
    // An unusable directory is reported before the slow simulation.
    if let Some(output_directory) = &args.out {
        create_output_directory(output_directory)?;
    }

    let bar = start_spinner("simulating and fitting animals");
    let tasks = build_choice_tasks(&study)?;
    let animals_per_task = (args.animals as usize).div_ceil(tasks.len());
    bar.set_length(count_simulated_animals(&tasks, animals_per_task) as u64);
    let results = simulate_recovery(&tasks, animals_per_task, args.seed, &|| bar.inc(1))?;
    drop(bar);

    if let Some(output_directory) = &args.out {
        save_plots(&results, output_directory)?;
    }
    if table_format == TableFormat::Csv {
        let rows: Vec<Row> = results.parameters.iter().map(serialize_row).try_collect()?;
        return print_csv(&rows);
    }
    print_result(format, &results, |results| format_recovery(results) + "\n")
}

/// Saves the confusion matrix, and a plot of each model's estimates, in `output_directory`.
fn save_plots(results: &RecoveryResults, output_directory: &Path) -> Result<()> {
    let confusion_svg = recovery_figures::render_confusion_matrix(results)?;
    save_figure(&output_directory.join("confusion.svg"), &confusion_svg)?;
    for row in &results.confusion {
        let model = row.true_model;
        let estimates_svg = recovery_figures::render_parameter_recovery(results, model)?;
        save_figure(
            &output_directory.join(format!("{model}.svg")),
            &estimates_svg,
        )?;
    }
    Ok(())
}
