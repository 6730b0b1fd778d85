//! The trial table and the day table, from which every model starts.
//!
//! A table is read from a CSV file or built from a data directory, narrowed by a [`Selection`], and
//! then split into one series for each subject.

mod data;
mod days;
mod left_out;
mod line_up;
mod milestones;
mod observe;
mod selection;
mod trial_order;
mod trials;

use anyhow::{Result, ensure};
use indexmap::IndexMap;
use operant_formats::table::{ColumnIndex, CsvRow};
use operant_session::measures::SessionLabels;
use operant_stats::SubjectSeries;
use std::sync::Arc;

pub use data::{DataSource, SessionData, StoredTrials, SubjectOmissionReason, TableRow};
pub use days::DayRow;
pub(crate) use days::DayTable;
pub(crate) use line_up::{CalendarPosition, GroupCalendar, SubjectSessionDay};
pub(crate) use observe::{ensure_query_names_known, rank_phases};
pub use selection::Selection;
pub use trials::TrialRow;
pub(crate) use trials::{TrialTable, list_free_choices_by_session};

/// One row of a table. The rows of one session share their labels.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelledRow<T> {
    /// The subject, session and other labels of the row.
    pub labels: Arc<SessionLabels>,
    /// The measured values.
    pub values: T,
}

/// A table in which each subject's rows are in chronological order.
#[derive(Clone, Debug, PartialEq)]
pub struct LabelledTable<T> {
    /// The rows, with each subject's in chronological order.
    pub rows: Vec<LabelledRow<T>>,
}

impl<T> LabelledTable<T> {
    /// Returns each subject's rows, with subjects in order of first appearance.
    pub fn group_by_subject(&self) -> IndexMap<&str, Vec<&LabelledRow<T>>> {
        let mut subjects: IndexMap<_, Vec<_>> = IndexMap::new();
        for run in self.rows.chunk_by(|a, b| Arc::ptr_eq(&a.labels, &b.labels)) {
            let subject = run[0].labels.subject.as_str();
            subjects.entry(subject).or_default().extend(run);
        }
        subjects
    }

    /// Returns a series for each subject, whose history `create_history` builds from its rows.
    fn create_series<U>(
        &self,
        create_history: fn(&[&LabelledRow<T>]) -> Vec<U>,
    ) -> Vec<SubjectSeries<U>> {
        let mut series = Vec::new();
        for (subject, rows) in self.group_by_subject() {
            series.push(SubjectSeries {
                subject: subject.to_owned(),
                group: find_last_group(&rows).cloned(),
                history: create_history(&rows),
            });
        }
        series
    }
}

/// Returns the last group that one subject's `rows` name.
fn find_last_group<'r, T>(rows: &[&'r LabelledRow<T>]) -> Option<&'r String> {
    rows.iter().rev().find_map(|&row| row.labels.group.as_ref())
}

/// Returns the number in `column`, or `None` if the column is absent or the cell is missing.
fn read_optional_number(row: CsvRow, column: Option<ColumnIndex>) -> Result<Option<f64>> {
    match column {
        Some(column) => row.parse_optional_number(column),
        None => Ok(None),
    }
}

/// Splits a name such as `s01`, `Day 3` or `12` into its prefix and its number.
fn split_numbered_name(name: &str) -> Option<(&str, i32)> {
    let digits = name.trim_start_matches(|letter: char| {
        letter.is_alphabetic() || matches!(letter, ' ' | '_' | '#')
    });
    let prefix = &name[..name.len() - digits.len()];
    Some((prefix, digits.parse().ok()?))
}

/// Returns the integer in `column`, which may follow letters; fails on any other cell.
fn read_integer_ignoring_prefix(row: CsvRow, column: ColumnIndex) -> Result<i32> {
    if let Some((_, number)) = split_numbered_name(row.get_text(column)) {
        return Ok(number);
    }
    let number = row.parse_number(column)?;
    let integer = number as i32;
    ensure!(
        f64::from(integer) == number,
        row.make_cell_error(column, "it must be a whole number")
    );
    Ok(integer)
}
