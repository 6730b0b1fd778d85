//! `operant fit`, which fits one model to a data directory or a CSV table.

mod arguments;
mod input;
mod output;

pub(crate) use arguments::Args;
pub(crate) use input::{InputArgs, SELECTION_HEADING};

use super::output::{OutputFormat, save_bytes, start_spinner, validate_output_path};
use super::rows::TableFormat;
use anyhow::{Context, Result, bail};
use operant_analysis::{FitRequest, FitResults};
use operant_protocol::catalog::FitTrigger;
use operant_report::analyses::save_finding;
use std::path::Path;

/// The name of the figure of the subjects' fits, in the output directory.
const FIGURE_FILE_NAME: &str = "figure.svg";
/// The number of panels in each row of that figure.
const FIGURE_COLUMN_COUNT: usize = 3;

/// Fits the model, saves its files if `--out` was given, and prints its results.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let table_format = TableFormat::select(format, args.input.csv)?;
    let bar = start_spinner("fitting");
    let results = args.input.with_data(|data, selection| {
        args.model.fit(&FitRequest {
            options: args.options,
            selection,
            on_subject_fitted: &|subject_count| {
                bar.set_length(subject_count as u64);
                bar.inc(1);
            },
            ..FitRequest::new(data, FitTrigger::Command)
        })
    })?;
    bar.finish_and_clear();

    // The results are printed even if the cohort's files cannot be saved.
    let mut save_result = Ok(());
    if let Some(output_directory) = &args.output_directory {
        validate_output_files(&results, output_directory)?;
        save_subject_figure(&results, output_directory)?;
        save_result = save_cohort_files(&results, output_directory);
    }
    match results.cohort {
        Some(cohort_result) if results.subjects.is_empty() => {
            let finding = cohort_result.context("cannot fit these data")?;
            output::print_cohort_result(&*finding, table_format)?;
        }
        _ => output::print_subject_results(results, table_format)?,
    }
    save_result
}

/// Checks every file that saving `results` would write in `output_directory`, before any is written.
fn validate_output_files(results: &FitResults, output_directory: &Path) -> Result<()> {
    if !results.plots.is_empty() {
        validate_output_path(&output_directory.join(FIGURE_FILE_NAME))?;
    }
    if let Some(Ok(finding)) = &results.cohort {
        for (file_name, _) in finding.build_result_and_reproduction_files()? {
            validate_output_path(&output_directory.join(file_name))?;
        }
    }
    Ok(())
}

/// Saves the plots in `results`, if there are any, as one figure in `output_directory`.
fn save_subject_figure(results: &FitResults, output_directory: &Path) -> Result<()> {
    if results.plots.is_empty() {
        return Ok(());
    }
    let svg = operant_plot::render_panels(&results.plots, FIGURE_COLUMN_COUNT)?;
    save_bytes(&output_directory.join(FIGURE_FILE_NAME), svg.as_bytes())
}

/// Saves the cohort's result, if the model has one; fails if the cohort could not be fitted.
fn save_cohort_files(results: &FitResults, output_directory: &Path) -> Result<()> {
    match &results.cohort {
        Some(Ok(finding)) => save_finding(&**finding, output_directory),
        Some(Err(reason)) => bail!(
            "nothing was written in {}: {reason}",
            output_directory.display()
        ),
        None => Ok(()),
    }
}
