//! Reads a lab's own sheet of body weights.
//!
//! The sheet's columns determine its layout:
//!
//! | Subject column | Date column | Each row is | The weights are under |
//! |---|---|---|---|
//! | Yes | Yes | A weighing | `weight` |
//! | No | Yes | A day | Each subject's name |
//! | Yes | No | A subject | Each date |

use anyhow::{Result, bail};
use chrono::NaiveDate;
use operant_formats::document::parse_date_prefix;
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_lab::commands::SheetWeighing;
use operant_session::log::SubjectId;
use std::path::Path;

const SUBJECT_HEADINGS: [&str; 5] = ["subject", "rat", "mouse", "animal", "id"];
const WEIGHT_HEADINGS: [&str; 4] = ["weight", "weight_g", "grams", "mass"];
const DATE_HEADING: &str = "date";
const DATE_FORMAT_HELP: &str =
    "write the year first or name the month, as in 2027-01-04 or 4 Jan 2027";

/// A cell that holds a weight, with the subject and the date that it belongs to.
struct WeightCell<'a> {
    row: CsvRow<'a>,
    column: ColumnIndex,
    subject: SubjectId,
    date: NaiveDate,
}

/// Reads the weighings in the CSV file at `path`, whose columns are interpreted with `dialect`.
///
/// Fails if the file is unreadable, lacks a required column or has an invalid cell.
pub fn read_weighings(path: &Path, dialect: &Dialect) -> Result<Vec<SheetWeighing>> {
    parse_weighings(&read_table(path, dialect)?)
}

/// Reads the table at `path`, whose header must have a date column or a subject column.
fn read_table(path: &Path, dialect: &Dialect) -> Result<CsvTable> {
    let date_error = match CsvTable::read_with_dialect(path, Some(dialect), &[DATE_HEADING]) {
        Ok(table) => return Ok(table),
        Err(error) => error,
    };
    for heading in SUBJECT_HEADINGS {
        if let Ok(table) = CsvTable::read_with_dialect(path, Some(dialect), &[heading]) {
            return Ok(table);
        }
    }
    Err(date_error)
}

fn parse_weighings(table: &CsvTable) -> Result<Vec<SheetWeighing>> {
    let subject_column = find_first_column(table, &SUBJECT_HEADINGS)?;
    let date_column = table.find_column(DATE_HEADING)?;
    let weight_column = find_first_column(table, &WEIGHT_HEADINGS)?;

    let mut cells = Vec::new();
    for row in table.rows() {
        match (subject_column, date_column) {
            (Some(subject_column), Some(date_column)) => {
                let Some(column) = weight_column else {
                    bail!(table.make_header_error("there is no column `weight`"));
                };
                if !row.is_missing(column) {
                    let subject = parse_subject_cell(row, subject_column)?;
                    let date = parse_date_cell(row, date_column)?;
                    cells.push(WeightCell {
                        row,
                        column,
                        subject,
                        date,
                    });
                }
            }
            (None, Some(date_column)) => cells.extend(list_day_cells(table, row, date_column)?),
            (Some(subject_column), None) => {
                cells.extend(list_subject_cells(table, row, subject_column)?)
            }
            (None, None) => {}
        }
    }
    if cells.is_empty() {
        bail!(table.make_header_error("there is no weight with a date and a subject"));
    }

    let mut weighings = Vec::new();
    for cell in cells {
        let grams = cell.row.parse_number(cell.column)?;
        weighings.push(SheetWeighing {
            subject: cell.subject,
            date: cell.date,
            grams,
        });
    }
    Ok(weighings)
}

/// Returns the column of the first of `headings` that `table` has.
fn find_first_column(table: &CsvTable, headings: &[&str]) -> Result<Option<ColumnIndex>> {
    for heading in headings {
        if let Some(column) = table.find_column(heading)? {
            return Ok(Some(column));
        }
    }
    Ok(None)
}

/// Returns the weights in the `row` of one day. Every column but the date and notes is a subject's.
fn list_day_cells<'a>(
    table: &CsvTable,
    row: CsvRow<'a>,
    date_column: ColumnIndex,
) -> Result<Vec<WeightCell<'a>>> {
    let mut cells = Vec::new();
    for (column, heading) in table.columns() {
        if column == date_column
            || heading.to_lowercase().starts_with("note")
            || row.is_missing(column)
        {
            continue;
        }
        let subject = heading
            .parse()
            .map_err(|error| table.make_header_error(error))?;
        let date = parse_date_cell(row, date_column)?;
        cells.push(WeightCell {
            row,
            column,
            subject,
            date,
        });
    }
    Ok(cells)
}

/// Returns the weights in the `row` of one subject, which are in the columns headed by dates.
fn list_subject_cells<'a>(
    table: &CsvTable,
    row: CsvRow<'a>,
    subject_column: ColumnIndex,
) -> Result<Vec<WeightCell<'a>>> {
    let mut cells = Vec::new();
    for (column, heading) in table.columns() {
        if row.is_missing(column) {
            continue;
        }
        let Some(date) = parse_date(heading) else {
            // A heading that starts with a digit is meant as a date. Any other is the lab's own.
            if heading.starts_with(char::is_numeric) {
                bail!(table.make_header_error(format!("`{heading}`: {DATE_FORMAT_HELP}")));
            }
            continue;
        };
        let subject = parse_subject_cell(row, subject_column)?;
        cells.push(WeightCell {
            row,
            column,
            subject,
            date,
        });
    }
    Ok(cells)
}

fn parse_subject_cell(row: CsvRow, column: ColumnIndex) -> Result<SubjectId> {
    row.get_text(column)
        .parse()
        .map_err(|error| row.make_cell_error(column, error))
}

fn parse_date_cell(row: CsvRow, column: ColumnIndex) -> Result<NaiveDate> {
    parse_date(row.get_text(column)).ok_or_else(|| row.make_cell_error(column, DATE_FORMAT_HELP))
}

/// Parses a date, ignoring any time of day that a spreadsheet has appended.
fn parse_date(text: &str) -> Option<NaiveDate> {
    let (date, suffix) = parse_date_prefix(text)?;
    if !suffix.is_empty() && !suffix.starts_with([' ', 'T']) {
        return None;
    }
    Some(date)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_layout_gives_the_same_weighing() {
        for (key_heading, text) in [
            (
                "date",
                "rat,date,grams\nR1,2027-01-04,310\nR2,2027-01-04,\n",
            ),
            ("date", "date,R1,R2,notes\n2027-01-04 09:00,310,,calm\n"),
            ("rat", "rat,cage,2027-01-04\nR1,7,310\n"),
        ] {
            let table = CsvTable::from_bytes("weights.csv", text.into(), &[key_heading]).unwrap();
            let weighings = parse_weighings(&table).unwrap();
            assert_eq!(weighings.len(), 1, "{text}");
            assert_eq!(weighings[0].subject.to_string(), "R1");
            assert_eq!(weighings[0].date.to_string(), "2027-01-04");
            assert_eq!(weighings[0].grams, 310.0);
        }
    }
}
