//! Prints a command's result, as text or as JSON.
//!
//! Standard output holds at most one JSON document: the result, or else the error. Warnings and
//! progress go to standard error.

mod files;
mod progress;
mod validation;

pub(crate) use files::{create_output_directory, save_bytes, save_figure, save_with};
pub(crate) use progress::{run_with_spinner, start_progress_bar, start_spinner};
pub(crate) use validation::validate_output_path;

use anyhow::{Context, Result};
use itertools::Itertools;
use serde::Serialize;
use serde_json::json;
use std::fmt::Display;
use std::io::{ErrorKind, Write, stdout};
use std::sync::atomic::{AtomicBool, Ordering};

/// The number of spaces between the columns of a table.
const COLUMN_GAP: u16 = 2;

static HAS_PRINTED_RESULT: AtomicBool = AtomicBool::new(false);

/// The format of a command's result, as `--json` selects it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OutputFormat {
    Text,
    Json,
}

/// Prints `result` as JSON, or as the text that `format_text` returns, which must end in a newline.
pub(crate) fn print_result<T: Serialize>(
    format: OutputFormat,
    result: &T,
    format_text: impl FnOnce(&T) -> String,
) -> Result<()> {
    match format {
        OutputFormat::Json => print_json(result),
        OutputFormat::Text => print_bytes(format_text(result).as_bytes()),
    }
}

/// Prints `result` as indented JSON.
pub(crate) fn print_json(result: &impl Serialize) -> Result<()> {
    let json = serde_json::to_string_pretty(result)? + "\n";
    print_bytes(json.as_bytes())
}

/// Writes `bytes` to standard output.
///
/// A broken pipe is not an error: a reader that has exited, such as `head`, must not abort the
/// command or change its exit code.
pub(crate) fn print_bytes(bytes: &[u8]) -> Result<()> {
    HAS_PRINTED_RESULT.store(true, Ordering::Relaxed);
    match stdout().write_all(bytes) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        result => result.context("cannot print the result"),
    }
}

/// Prints `message` as a JSON error object, unless a result has been printed already.
pub(crate) fn print_json_error(message: &str) {
    if !HAS_PRINTED_RESULT.load(Ordering::Relaxed) {
        // The message also goes to standard error, so nothing is lost if this write fails.
        print_bytes(format!("{}\n", json!({ "error": message })).as_bytes()).ok();
    }
}

/// Prints each of `warnings` on standard error.
pub(crate) fn print_warnings(warnings: &[String]) {
    for warning in warnings {
        eprintln!("warning: {warning}");
    }
}

/// Returns `rows` as text, in columns that are aligned under `headings`.
pub(crate) fn format_table(
    headings: impl IntoIterator<Item = impl Display>,
    rows: impl IntoIterator<Item = impl IntoIterator<Item = String>>,
) -> String {
    let headings = headings
        .into_iter()
        .map(|heading| heading.to_string())
        .collect_vec();
    let mut table = comfy_table::Table::new();
    table
        .load_style(comfy_table::presets::NOTHING)
        .set_header(headings)
        .add_rows(rows.into_iter().map(Vec::from_iter));
    for column in table.column_iter_mut() {
        column.set_padding((0, COLUMN_GAP));
    }
    table.trim_fmt() + "\n"
}

/// Returns `value` as text, or an empty string if there is none.
pub(crate) fn format_optional(value: Option<impl Display>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => String::new(),
    }
}

/// Returns `count` followed by `noun`, in the plural unless `count` is 1.
pub(crate) fn format_count(count: usize, noun: &str) -> String {
    operant_protocol::format_count(u32::try_from(count).unwrap_or(u32::MAX), noun)
}
