//! The cells and the leading columns that all exported tables share.

use anyhow::Result;
use indexmap::{IndexMap, IndexSet};
use operant_analysis::tables::SessionData;
use operant_formats::table::escape_formula;
use operant_lab::Session;
use operant_lab::attributes::Attributes;
use operant_session::measures::LabelReader;

/// One row of an exported table, as the text of each cell by column name, in column order.
pub type RowCells = IndexMap<String, String>;

/// The columns that identify a row's session, whether or not a given table has them all.
pub(crate) const LABEL_COLUMNS: [&str; 10] = [
    "subject",
    "session",
    "date",
    "study",
    "group",
    "phase",
    "treatment",
    "condition",
    "scored",
    LabelReader::SESSION_NUMBER_COLUMN,
];

pub(crate) fn create_cells<const N: usize>(pairs: [(&str, String); N]) -> RowCells {
    let mut cells = RowCells::new();
    for (name, cell) in pairs {
        cells.insert(name.to_owned(), cell);
    }
    cells
}

/// Returns the cell for `text`, escaped so that a spreadsheet does not evaluate it.
pub(crate) fn format_text(text: Option<&str>) -> String {
    escape_formula(text.unwrap_or_default()).into()
}

pub(crate) fn format_number(value: Option<f64>) -> String {
    match value {
        Some(value) => value.to_string(),
        None => String::new(),
    }
}

/// Returns `value` unchanged if it is a plain number, and otherwise escapes it as text.
pub(crate) fn format_value(value: &str) -> String {
    if value.parse::<f64>().is_ok_and(f64::is_finite) {
        return value.to_owned();
    }
    format_text(Some(value))
}

/// Returns the cells that begin each row of `session`. `treatment` is absent if it has none.
fn create_labels(session: &Session) -> RowCells {
    let labels = session.get_labels();
    let is_scored = session.is_scored() && labels.is_included_in_analysis;
    let condition = session.header.params.get("condition");
    let mut cells = create_cells([
        ("subject", format_text(Some(&labels.subject))),
        ("session", labels.session),
        ("date", session.date().to_string()),
        ("study", format_text(session.study().map(String::as_str))),
        ("group", format_text(labels.group.as_deref())),
        ("phase", format_text(labels.phase.as_deref())),
        (
            "treatment",
            format_text(session.treatment().map(String::as_str)),
        ),
        (
            "condition",
            format_text(condition.map(|param| param.value.as_str())),
        ),
        ("scored", u8::from(is_scored).to_string()),
    ]);
    if session.treatment().is_none() {
        cells.shift_remove("treatment");
    }
    cells
}

/// The attributes that one table has as columns.
pub(crate) struct AttributeColumns {
    pub names: IndexSet<String>,
}

impl AttributeColumns {
    /// Selects every name in `attributes`, except the table's `other_columns`.
    pub(crate) fn new<'a>(
        attributes: impl IntoIterator<Item = &'a Attributes>,
        other_columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let mut names = IndexSet::new();
        for name in attributes.into_iter().flat_map(Attributes::keys) {
            if !names.contains(name) {
                names.insert(name.clone());
            }
        }
        for column in other_columns {
            let column: &str = column.as_ref();
            names.shift_remove(column);
        }
        Self { names }
    }

    /// Selects every attribute of `sessions`, except the table's `other_columns`.
    pub(crate) fn from_sessions(
        sessions: &[Session],
        other_columns: impl IntoIterator<Item = impl AsRef<str>>,
    ) -> Self {
        let attributes = sessions.iter().map(|session| &*session.attributes);
        let mut columns = Self::new(attributes, other_columns);
        columns
            .names
            .shift_remove(LabelReader::SESSION_NUMBER_COLUMN);
        columns
    }

    /// Appends a cell for each column to `row`. It is empty if `attributes` has no such value.
    pub(crate) fn append_cells(&self, attributes: &Attributes, row: &mut RowCells) {
        for name in &self.names {
            row.insert(name.clone(), format_value(get_cell(attributes, name)));
        }
    }

    /// Returns the labels of `session`, its subject's attributes, and then its number.
    pub(crate) fn create_leading_cells(&self, session: &Session) -> RowCells {
        let mut cells = create_labels(session);
        self.append_cells(&session.attributes, &mut cells);
        cells.insert(
            LabelReader::SESSION_NUMBER_COLUMN.into(),
            format_number(session.number_in_phase.map(f64::from)),
        );
        cells
    }

    /// Returns the name of each leading cell that any of `sessions` has.
    pub(crate) fn list_leading_columns(&self, sessions: &[Session]) -> Vec<String> {
        let treated = sessions
            .iter()
            .find(|session| session.treatment().is_some());
        match treated.or(sessions.first()) {
            Some(session) => self.create_leading_cells(session).into_keys().collect(),
            None => Vec::new(),
        }
    }
}

/// Returns the cell of `row` in `column`, which is empty if the row has none.
pub(crate) fn get_cell<'r>(row: &'r RowCells, column: &str) -> &'r str {
    row.get(column).map_or("", String::as_str)
}

/// Formats `rows` as CSV, with a column for each key that any has, in order of first appearance.
pub fn format_csv(rows: &[RowCells]) -> Result<Vec<u8>> {
    let columns: IndexSet<_> = rows.iter().flat_map(RowCells::keys).collect();
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(&columns)?;
    for row in rows {
        writer.write_record(columns.iter().map(|column| get_cell(row, column)))?;
    }
    Ok(writer.into_inner()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn attributes_are_escaped_and_never_replace_a_column() {
        let attributes = create_cells([
            ("day", "Monday".into()),
            ("offset", "-1.5".into()),
            ("genotype", "-/-".into()),
        ]);
        let mut row = create_cells([("day", "3".into())]);
        AttributeColumns::new([&attributes], ["day"]).append_cells(&attributes, &mut row);
        assert_eq!(
            format_csv(&[row]).unwrap(),
            b"day,offset,genotype\n3,-1.5,'-/-\n"
        );
    }
}
