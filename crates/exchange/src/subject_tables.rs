//! Tables of the subjects' weights and care, which need no session.

use crate::cells::{
    AttributeColumns, RowCells, create_cells, format_csv, format_number, format_text,
};
use anyhow::Result;
use chrono::NaiveDate;
use operant_lab::{Histories, History, StudySet};
use operant_session::log::SubjectId;
use std::io::Write;

/// A row of a table, before the attributes of its subject are added.
struct SubjectRow<'h> {
    history: &'h History,
    cells: RowCells,
}

/// Writes a row for each weighing, in a form that [`crate::weight_sheet::read_weighings`] accepts.
///
/// Returns the number of rows. Nothing is written if there is none.
pub fn write_weights(
    histories: &Histories,
    studies: &StudySet,
    out: &mut dyn Write,
) -> Result<usize> {
    let mut rows = Vec::new();
    for (subject, history) in histories {
        for weighing in history.view().list_weights() {
            let target_grams = find_target_grams(subject, history, studies, weighing.date);
            let percent = target_grams.map(|target| 100.0 * weighing.grams / target);
            let cells = create_cells([
                ("subject", format_text(Some(subject))),
                ("date", weighing.date.to_string()),
                ("weight_g", weighing.grams.to_string()),
                ("target_g", format_number(target_grams.map(round_to_tenth))),
                (
                    "percent_of_target",
                    format_number(percent.map(round_to_tenth)),
                ),
            ]);
            rows.push(SubjectRow { history, cells });
        }
    }
    write_rows(rows, out)
}

/// Writes a row for each entry in a care record.
///
/// Returns the number of rows. Nothing is written if there is none.
pub fn write_care(histories: &Histories, out: &mut dyn Write) -> Result<usize> {
    let mut rows = Vec::new();
    for (subject, history) in histories {
        for entry in history.view().list_care() {
            let cells = create_cells([
                ("subject", format_text(Some(subject))),
                ("date", entry.date.to_string()),
                ("kind", entry.kind.to_string()),
                ("text", format_text(Some(entry.text))),
            ]);
            rows.push(SubjectRow { history, cells });
        }
    }
    write_rows(rows, out)
}

fn write_rows(rows: Vec<SubjectRow>, out: &mut dyn Write) -> Result<usize> {
    let Some(first_row) = rows.first() else {
        return Ok(0);
    };
    let attributes = rows.iter().map(|row| &*row.history.attributes);
    let attribute_columns = AttributeColumns::new(attributes, first_row.cells.keys());
    let mut table = Vec::new();
    for mut row in rows {
        attribute_columns.append_cells(&row.history.attributes, &mut row.cells);
        table.push(row.cells);
    }
    out.write_all(&format_csv(&table)?)?;
    Ok(table.len())
}

/// Returns the target weight of `subject` on `date`, in grams.
///
/// It is from the study of the subject's latest session up to `date`, or of its first session if
/// that is later. If that study does not list the subject, it is from any study that has a target.
fn find_target_grams(
    subject: &SubjectId,
    history: &History,
    studies: &StudySet,
    date: NaiveDate,
) -> Option<f64> {
    let session_count = history
        .sessions
        .partition_point(|session| session.date() <= date);
    if let Some(session) = history.sessions.get(session_count.saturating_sub(1))
        && let Some(name) = session.study()
        && let Some(study) = studies.find_study(name)
        && let Some(member) = study.find_member(subject)
    {
        return Some(study.compute_target_weight(member, date)?.grams);
    }
    for study in &studies.valid {
        if let Some(member) = study.find_member(subject)
            && let Some(target) = study.compute_target_weight(member, date)
        {
            return Some(target.grams);
        }
    }
    None
}

fn round_to_tenth(value: f64) -> f64 {
    (value * 10.0).round() / 10.0
}
