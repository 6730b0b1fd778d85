//! Converts results to flat rows, for JSON lists and CSV. A row keeps the order of its columns.

use super::output::{OutputFormat, print_bytes};
use anyhow::{Result, bail};
use operant_exchange::tables::{RowCells, csv};
use operant_formats::table::escape_formula;
use serde_json::{Map, Value};

/// A row of a table, which maps each column's name to its value.
pub(crate) type Row = Map<String, Value>;

/// The format of a result that can also be printed as CSV.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TableFormat {
    Csv,
    TextOrJson(OutputFormat),
}

impl TableFormat {
    /// Combines `format` with the value of the `--csv` flag; fails if JSON was requested too.
    pub(crate) fn select(format: OutputFormat, is_csv_requested: bool) -> Result<Self> {
        if !is_csv_requested {
            return Ok(Self::TextOrJson(format));
        }
        if format == OutputFormat::Json {
            bail!("give --json or --csv, not both");
        }
        Ok(Self::Csv)
    }
}

/// Prints `rows` as CSV.
pub(crate) fn print_csv(rows: &[Row]) -> Result<()> {
    let csv_rows: Vec<RowCells> = rows.iter().map(format_csv_row).collect();
    print_bytes(&csv(&csv_rows)?)
}

fn format_csv_row(row: &Row) -> RowCells {
    row.iter()
        .map(|(name, value)| (name.clone(), format_csv_cell(value)))
        .collect()
}

fn format_csv_cell(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => escape_formula(text).into_owned(),
        _ => value.to_string(),
    }
}

/// Returns the fields of `value` as a row; fails if it does not serialise as a JSON object.
pub(crate) fn serialize_row(value: impl serde::Serialize) -> Result<Row> {
    match serde_json::to_value(value)? {
        Value::Object(row) => Ok(row),
        other => bail!("{other} has no fields"),
    }
}

/// Removes the column `key` from `row`, and returns the objects in it if it is an array.
pub(crate) fn take_nested_rows(row: &mut Row, key: &str) -> Vec<Row> {
    let Some(Value::Array(elements)) = row.shift_remove(key) else {
        return Vec::new();
    };
    let mut nested_rows = Vec::new();
    for element in elements {
        if let Value::Object(nested_row) = element {
            nested_rows.push(nested_row);
        }
    }
    nested_rows
}

/// Returns each of `rows` with the columns of `parent` before its own.
pub(crate) fn prepend_columns(parent: &Row, rows: Vec<Row>) -> Vec<Row> {
    let mut combined_rows = Vec::with_capacity(rows.len());
    for row in rows {
        let mut combined_row = parent.clone();
        combined_row.extend(row);
        combined_rows.push(combined_row);
    }
    combined_rows
}
