//! Reads each row's labels, and refuses those that would split or lose an animal or a group.

use super::SessionLabels;
use anyhow::{Result, bail, ensure};
use chrono::NaiveDateTime;
use operant_formats::document::{normalize_name, parse_date_prefix, to_comparison_key};
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

/// The names that spreadsheets give to a row that summarises the others.
const TOTAL_ROW_NAMES: [&str; 6] = ["total", "totals", "grand total", "sum", "mean", "average"];

/// The format of the start time with which the name of an Operant session begins.
const SESSION_NAME_FORMAT: &str = "%Y-%m-%d_%H%M%S";

/// Reads the labels of a table's rows. Consecutive rows with identical label cells share them.
pub struct LabelReader<'a> {
    columns: LabelColumns,
    session_numbering: SessionNumberSource<'a>,
    /// The column of the trial or the day.
    trial_or_day_column: ColumnIndex,
    previous_row_and_labels: Option<(CsvRow<'a>, Arc<SessionLabels>)>,
    /// The normal form of each name read so far, by column and cell.
    normalized_name_cache: HashMap<(ColumnIndex, &'a str), String>,
    /// The first row that has each name, in any letter case and spacing.
    first_row_by_name: HashMap<(ColumnIndex, String), CsvRow<'a>>,
}

/// The label columns that a table has.
#[derive(Clone, Copy)]
struct LabelColumns {
    subject: Option<ColumnIndex>,
    session: Option<ColumnIndex>,
    session_number: Option<ColumnIndex>,
    group: Option<ColumnIndex>,
    phase: Option<ColumnIndex>,
    condition: Option<ColumnIndex>,
    date: Option<ColumnIndex>,
    scored: Option<ColumnIndex>,
}

impl LabelColumns {
    fn find(table: &CsvTable, session_column_name: &str) -> Result<Self> {
        Ok(Self {
            subject: table.find_column_rejecting_similar("subject")?,
            session: table.find_column_rejecting_similar(session_column_name)?,
            session_number: table.find_column(LabelReader::SESSION_NUMBER_COLUMN)?,
            group: table.find_column_rejecting_similar("group")?,
            phase: table.find_column_rejecting_similar("phase")?,
            condition: table.find_column_rejecting_similar("condition")?,
            date: table.find_column_rejecting_similar("date")?,
            scored: table.find_column_rejecting_similar("scored")?,
        })
    }

    fn have_same_labels(&self, first: CsvRow, second: CsvRow) -> bool {
        let columns = [
            self.subject,
            self.session,
            self.session_number,
            self.group,
            self.phase,
            self.condition,
            self.date,
            self.scored,
        ];
        have_same_cells(first, second, &columns)
    }
}

fn have_same_cells(first: CsvRow, second: CsvRow, columns: &[Option<ColumnIndex>]) -> bool {
    let mut present_columns = columns.iter().flatten();
    present_columns.all(|&column| first.get_text(column) == second.get_text(column))
}

/// Returns the cell of `row` in `column`, which is empty if the table has no such column.
fn get_cell<'a>(row: CsvRow<'a>, column: Option<ColumnIndex>) -> &'a str {
    match column {
        Some(column) => row.get_text(column),
        None => "",
    }
}

/// The source of a table's session numbers.
enum SessionNumberSource<'a> {
    /// The table has no numbers.
    Absent,
    /// The numbers are in this column.
    Column(ColumnIndex),
    /// Sessions have Operant's names, which sort in the order run. The key is subject and session.
    ByName(HashMap<(&'a str, &'a str), u32>),
}

impl<'a> SessionNumberSource<'a> {
    fn find(table: &'a CsvTable, columns: &LabelColumns) -> Result<Self> {
        if let Some(column) = columns.session_number {
            return Ok(Self::Column(column));
        }
        if let Some(row) = table.rows().next()
            && !starts_with_session_timestamp(get_cell(row, columns.session))
        {
            return Ok(Self::Absent);
        }
        let study_column = table.find_column("study")?;
        let mut names_by_phase = HashMap::<_, BTreeSet<&str>>::new();
        for row in table.rows() {
            let subject = get_cell(row, columns.subject);
            let study = get_cell(row, study_column);
            let phase = get_cell(row, columns.phase);
            let name = get_cell(row, columns.session);
            let names = names_by_phase.entry((subject, study, phase)).or_default();
            if names.insert(name) && !starts_with_session_timestamp(name) {
                return Ok(Self::Absent);
            }
        }
        let mut numbers = HashMap::new();
        for ((subject, _, _), names) in names_by_phase {
            for (number, name) in (1..).zip(names) {
                numbers.insert((subject, name), number);
            }
        }
        Ok(Self::ByName(numbers))
    }
}

/// Returns whether `cell` begins with a start time, as the name of an Operant session does.
fn starts_with_session_timestamp(cell: &str) -> bool {
    NaiveDateTime::parse_and_remainder(cell, SESSION_NAME_FORMAT).is_ok()
}

impl<'a> LabelReader<'a> {
    /// The name of the column that has [`SessionLabels::number`].
    pub const SESSION_NUMBER_COLUMN: &'static str = "session_number";

    /// Creates a reader for `table`, whose sessions are identified by `session_column_name`.
    ///
    /// `index_column` is the column of the trial or the day. Fails if `table` has no rows, or if the
    /// header of a label column is invalid.
    pub fn new(
        table: &'a CsvTable,
        session_column_name: &str,
        index_column: ColumnIndex,
    ) -> Result<Self> {
        ensure!(
            table.rows().len() > 0,
            table.make_header_error("there are no rows below the header")
        );
        let columns = LabelColumns::find(table, session_column_name)?;
        Ok(Self {
            columns,
            session_numbering: SessionNumberSource::find(table, &columns)?,
            trial_or_day_column: index_column,
            previous_row_and_labels: None,
            normalized_name_cache: HashMap::new(),
            first_row_by_name: HashMap::new(),
        })
    }

    /// Returns whether the table gives session numbers, in a column or by its sessions' names.
    pub fn has_session_numbers(&self) -> bool {
        !matches!(self.session_numbering, SessionNumberSource::Absent)
    }

    /// Returns the labels of `row`, shared with the previous row if its label cells are identical.
    ///
    /// Fails if a label is invalid, or is missing or spelt in a way that would split or lose a
    /// subject or a group.
    pub fn read(&mut self, row: CsvRow<'a>) -> Result<Arc<SessionLabels>> {
        let columns = self.columns;
        if let Some((previous_row, labels)) = &self.previous_row_and_labels
            && columns.have_same_labels(*previous_row, row)
        {
            return Ok(labels.clone());
        }
        let mut labels = SessionLabels {
            session: get_cell(row, columns.session).into(),
            is_included_in_analysis: true,
            ..SessionLabels::default()
        };
        if let Some(column) = columns.subject {
            self.validate_subject_and_session(row, column)?;
            self.validate_no_merged_cells(row)?;
            labels.subject = self.read_consistently_spelled_name(row, column)?;
        }
        labels.number_in_phase = self.read_session_number(row)?;
        labels.group = self.read_optional_name(row, columns.group)?;
        labels.phase = self.read_optional_name(row, columns.phase)?;
        labels.condition = self.read_optional_name(row, columns.condition)?;
        // An ambiguous date matters only to narrowing by date, which reports it.
        if let Some((date, _)) = parse_date_prefix(get_cell(row, columns.date)) {
            labels.date = Some(date);
        }
        if let Some(column) = columns.scored
            && !row.is_missing(column)
        {
            labels.is_included_in_analysis = row.parse_bool(column)?;
        }
        let labels = Arc::new(labels);
        self.previous_row_and_labels = Some((row, labels.clone()));
        Ok(labels)
    }

    fn read_session_number(&self, row: CsvRow<'a>) -> Result<Option<u32>> {
        match &self.session_numbering {
            SessionNumberSource::Absent => Ok(None),
            SessionNumberSource::Column(column) => match row.parse_optional_number(*column)? {
                None => Ok(None),
                Some(number) if f64::from(number as u32) == number => Ok(Some(number as u32)),
                Some(_) => {
                    bail!(row.make_cell_error(*column, "it must be a whole number, or empty"))
                }
            },
            SessionNumberSource::ByName(numbers) => {
                let subject = get_cell(row, self.columns.subject);
                let session = get_cell(row, self.columns.session);
                Ok(numbers.get(&(subject, session)).copied())
            }
        }
    }

    /// Fails unless `row` names a subject, and a session if the table has that column.
    fn validate_subject_and_session(&self, row: CsvRow, subject_column: ColumnIndex) -> Result<()> {
        // `NA` could be an animal's name, but not a session's.
        let subject = row.get_text(subject_column);
        ensure!(
            !subject.is_empty(),
            row.make_cell_error(subject_column, "every row needs one")
        );
        if let Some(column) = self.columns.session {
            ensure!(
                !row.is_missing(column),
                row.make_cell_error(column, "every row needs one")
            );
        }
        for column in [subject_column].into_iter().chain(self.columns.session) {
            let cell = row.get_text(column);
            if cell.starts_with('#') && cell.ends_with(['!', '?']) {
                bail!(row.make_cell_error(column, "this is a spreadsheet's error"));
            }
        }
        for name in TOTAL_ROW_NAMES {
            if subject.eq_ignore_ascii_case(name) {
                bail!(row.make_cell_error(subject_column, "delete this row of totals"));
            }
        }
        Ok(())
    }

    /// Fails if `row` lacks the group or phase that the previous row of its session has.
    ///
    /// A spreadsheet saves merged cells in their first row alone.
    fn validate_no_merged_cells(&self, row: CsvRow) -> Result<()> {
        let columns = self.columns;
        let Some((previous_row, _)) = self.previous_row_and_labels else {
            return Ok(());
        };
        if columns.session.is_none()
            || columns.session == Some(self.trial_or_day_column)
            || !have_same_cells(previous_row, row, &[columns.subject, columns.session])
        {
            return Ok(());
        }
        for column in [columns.group, columns.phase].into_iter().flatten() {
            if row.get_text(column).is_empty() && !previous_row.get_text(column).is_empty() {
                let cause = "the row above, of the same session, has one; fill in every row";
                bail!(row.make_cell_error(column, cause));
            }
        }
        Ok(())
    }

    fn read_optional_name(
        &mut self,
        row: CsvRow<'a>,
        column: Option<ColumnIndex>,
    ) -> Result<Option<String>> {
        match column {
            Some(column) if !row.is_missing(column) => {
                Ok(Some(self.read_consistently_spelled_name(row, column)?))
            }
            _ => Ok(None),
        }
    }

    /// Returns the normal form of the name in `column`.
    ///
    /// Fails if it differs from an earlier name only by letter case or spaces. That could be a
    /// typing error, or two genotypes such as `Aa` and `aa`.
    fn read_consistently_spelled_name(
        &mut self,
        row: CsvRow<'a>,
        column: ColumnIndex,
    ) -> Result<String> {
        let cell = row.get_text(column);
        if let Some(name) = self.normalized_name_cache.get(&(column, cell)) {
            return Ok(name.clone());
        }
        let key = (column, to_comparison_key(cell));
        let first_row = *self.first_row_by_name.entry(key).or_insert(row);
        let name = normalize_name(cell);
        let first_name = normalize_name(first_row.get_text(column));
        let are_two_subjects =
            Some(column) == self.columns.subject && self.are_same_trial_or_day(first_row, row);
        if name != first_name && !are_two_subjects {
            let cause = format!(
                "line {} has {first_name:?}, which differs only by letter case or spaces; \
                 spell them alike if they are one, or rename one if they are two",
                first_row.compute_line_number()
            );
            bail!(row.make_cell_error(column, cause));
        }
        self.normalized_name_cache
            .insert((column, cell), name.clone());
        Ok(name)
    }

    /// Returns whether two rows are of the same trial or day, which one animal cannot have twice.
    fn are_same_trial_or_day(&self, first: CsvRow, second: CsvRow) -> bool {
        have_same_value(first, second, Some(self.trial_or_day_column))
            && (have_same_value(first, second, self.columns.session)
                || have_same_value(first, second, self.columns.date))
    }
}

/// Returns whether both rows have a value in `column`, and it is the same.
fn have_same_value(first: CsvRow, second: CsvRow, column: Option<ColumnIndex>) -> bool {
    let Some(column) = column else {
        return false;
    };
    !first.is_missing(column) && first.get_text(column) == second.get_text(column)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_numbers(text: &str) -> Vec<Option<u32>> {
        let table = CsvTable::from_bytes("t.csv", text.into(), &["subject"]).unwrap();
        let index_column = table.require_column("subject").unwrap();
        let mut reader = LabelReader::new(&table, "session", index_column).unwrap();
        let rows = table.rows();
        rows.map(|row| reader.read(row).unwrap().number_in_phase)
            .collect()
    }

    #[test]
    fn numbers_are_read_from_their_column() {
        let text = "subject,session,session_number\nA,x,1\nA,y,\nA,z,3\n";
        assert_eq!(read_numbers(text), [Some(1), None, Some(3)]);
    }

    #[test]
    fn session_names_are_numbered_within_subject_and_phase() {
        let text = "subject,session,phase\n\
                    A,2026-01-02_090000-2,one\n\
                    A,2026-01-02_090000,one\n\
                    A,2026-01-03_090000,two\n\
                    B,2026-01-03_090005,one\n";
        assert_eq!(read_numbers(text), [2, 1, 1, 1].map(Some));
    }

    #[test]
    fn other_session_names_have_no_number() {
        assert_eq!(read_numbers("subject,session\nA,4\nA,7\n"), [None, None]);
    }
}
