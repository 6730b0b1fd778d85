//! The day table, which has one row for each session on concurrent schedules.

use super::{
    CalendarPosition, GroupCalendar, LabelledRow, LabelledTable, SessionData, SubjectSessionDay,
    TableRow,
};
use super::{find_last_group, read_integer_ignoring_prefix};
use anyhow::{Result, bail};
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_protocol::catalog::DataRequirements;
use operant_session::measures::{LabelReader, SessionLabels};
use operant_stats::{ConcurrentSession, OptionPair, SubjectSeries};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;

const REQUIRED_COLUMNS: [&str; 6] = [
    "subject",
    "day",
    "rate_a",
    "rate_b",
    "responses_a",
    "responses_b",
];

pub(crate) type DayTable = LabelledTable<DayRow>;

/// One session's responses and reinforcers on two options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct DayRow {
    /// The calendar day. Subjects that are averaged must count from the same point in the study.
    pub day: i32,
    /// The programmed reinforcers per hour: `None` for a day that is only predicted, and `[0, 0]`
    /// for an unpaid session.
    pub programmed_rates: Option<OptionPair>,
    /// The responses on each option. For a test session, only its opening window is counted.
    pub responses: Option<OptionPair>,
    /// The obtained reinforcers per hour.
    pub obtained_rates: Option<OptionPair>,
    /// The time spent on each option, in any one unit.
    pub time_allocation: Option<OptionPair>,
}

impl TableRow for DayRow {
    const REQUIREMENTS: DataRequirements = DataRequirements::TwoOptions;

    /// Builds a row for each session with two options. Each subject's first is on day 1.
    fn from_sessions(sessions: &[&dyn SessionData]) -> Result<DayTable> {
        let mut rows = Vec::new();
        let mut first_dates = HashMap::new();
        for session in sessions {
            let Some(mut values) = session.compute_allocation() else {
                continue;
            };
            let labels = Arc::new(session.get_labels());
            let date = labels.date.unwrap_or_default();
            let first_date = *first_dates.entry(labels.subject.clone()).or_insert(date);
            values.day = (date - first_date).num_days() as i32 + 1;
            rows.push(LabelledRow { labels, values });
        }
        Ok(LabelledTable { rows })
    }

    fn read(path: &Path, dialect: Option<&Dialect>) -> Result<DayTable> {
        let table = CsvTable::read_with_dialect(path, dialect, &REQUIRED_COLUMNS)?;
        let columns = DayColumns::find(&table)?;
        let mut label_reader = LabelReader::new(&table, "day", columns.day)?;
        let mut duplicates = DuplicateDetector::new(&table)?;
        let mut rows = Vec::new();
        for row in table.rows() {
            let labels = label_reader.read(row)?;
            let values = columns.read_day(row)?;
            duplicates.validate_row(row, &labels, &values)?;
            rows.push(LabelledRow { labels, values });
        }
        if !label_reader.has_session_numbers() {
            number_sessions(&mut rows);
        }
        Ok(LabelledTable { rows })
    }
}

/// Numbers the `rows` of a table that has no session numbers, by day within subject and phase.
fn number_sessions(rows: &mut [LabelledRow<DayRow>]) {
    let mut rows_by_day: Vec<_> = rows.iter_mut().collect();
    rows_by_day.sort_by_key(|row| row.values.day);
    let mut session_counts = HashMap::new();
    for row in rows_by_day {
        let labels = Arc::make_mut(&mut row.labels);
        let key = (labels.subject.clone(), labels.phase.clone());
        let session_count = session_counts.entry(key).or_insert(0);
        *session_count += 1;
        labels.number_in_phase = Some(*session_count);
    }
}

/// The columns of one table from which a [`DayRow`] is read.
struct DayColumns {
    day: ColumnIndex,
    rates: Option<[ColumnIndex; 2]>,
    responses: Option<[ColumnIndex; 2]>,
    obtained: Option<[ColumnIndex; 2]>,
    time: Option<[ColumnIndex; 2]>,
}

impl DayColumns {
    fn find(table: &CsvTable) -> Result<Self> {
        Ok(Self {
            day: table.require_column("day")?,
            rates: find_column_pair(table, "rate")?,
            responses: find_column_pair(table, "responses")?,
            obtained: find_column_pair(table, "obtained")?,
            time: find_column_pair(table, "time")?,
        })
    }

    fn read_day(&self, row: CsvRow) -> Result<DayRow> {
        Ok(DayRow {
            day: read_integer_ignoring_prefix(row, self.day)?,
            programmed_rates: read_rates(row, self.rates)?,
            responses: read_behaviour_pair(row, self.responses)?,
            obtained_rates: read_rates(row, self.obtained)?,
            time_allocation: read_behaviour_pair(row, self.time)?,
        })
    }
}

/// Returns the columns `PREFIX_a` and `PREFIX_b`; fails if `table` has only one of them.
fn find_column_pair(table: &CsvTable, prefix: &str) -> Result<Option<[ColumnIndex; 2]>> {
    let name_a = format!("{prefix}_a");
    let name_b = format!("{prefix}_b");
    let column_a = table.find_column_rejecting_similar(&name_a)?;
    let column_b = table.find_column_rejecting_similar(&name_b)?;
    if column_a.is_none() && column_b.is_none() {
        return Ok(None);
    }
    Ok(Some([
        table.require_column(&name_a)?,
        table.require_column(&name_b)?,
    ]))
}

/// Returns the number in `column`, or `None` if it is missing; fails if it is negative.
fn read_non_negative_number(row: CsvRow, column: ColumnIndex) -> Result<Option<f64>> {
    match row.parse_optional_number(column)? {
        Some(amount) if amount < 0.0 => bail!(row.make_cell_error(column, "it cannot be negative")),
        amount => Ok(amount),
    }
}

/// Returns a measure of behaviour on both options. If either is missing, there is no ratio to score.
fn read_behaviour_pair(
    row: CsvRow,
    columns: Option<[ColumnIndex; 2]>,
) -> Result<Option<OptionPair>> {
    let Some([column_a, column_b]) = columns else {
        return Ok(None);
    };
    match [
        read_non_negative_number(row, column_a)?,
        read_non_negative_number(row, column_b)?,
    ] {
        [Some(amount_a), Some(amount_b)] => Ok(Some([amount_a, amount_b])),
        _ => Ok(None),
    }
}

/// Returns the reinforcer rates of both options.
///
/// Fails if only one is missing: that could mean zero or unknown, and later days depend on which.
fn read_rates(row: CsvRow, columns: Option<[ColumnIndex; 2]>) -> Result<Option<OptionPair>> {
    const REMEDY: &str = "give both options' rates (0 if one did not pay) or neither";
    let Some([column_a, column_b]) = columns else {
        return Ok(None);
    };
    match [
        read_non_negative_number(row, column_a)?,
        read_non_negative_number(row, column_b)?,
    ] {
        [Some(rate_a), Some(rate_b)] => Ok(Some([rate_a, rate_b])),
        [None, None] => Ok(None),
        [None, Some(_)] => bail!(row.make_cell_error(column_a, REMEDY)),
        [Some(_), None] => bail!(row.make_cell_error(column_b, REMEDY)),
    }
}

/// The values by which two rows are taken to be the same session.
#[derive(Clone, PartialEq, Eq, Hash)]
struct RowIdentity {
    subject: String,
    day: i32,
    session: Option<String>,
    response_bits: [u64; 2],
}

/// Rejects a row that comes again further down. A day may have several adjacent, equal sessions.
struct DuplicateDetector {
    session_column: Option<ColumnIndex>,
    previous_row: Option<RowIdentity>,
    seen_rows: HashSet<RowIdentity>,
}

impl DuplicateDetector {
    fn new(table: &CsvTable) -> Result<Self> {
        Ok(Self {
            session_column: table.find_column("session")?,
            previous_row: None,
            seen_rows: HashSet::new(),
        })
    }

    fn validate_row(&mut self, row: CsvRow, labels: &SessionLabels, values: &DayRow) -> Result<()> {
        let previous_row = self.previous_row.take();
        let Some(responses) = values.responses else {
            return Ok(());
        };
        let identity = RowIdentity {
            subject: labels.subject.clone(),
            day: values.day,
            session: self
                .session_column
                .map(|column| row.get_text(column).into()),
            response_bits: responses.map(f64::to_bits),
        };
        if previous_row.as_ref() != Some(&identity) && !self.seen_rows.insert(identity.clone()) {
            bail!(row.make_error(format!(
                "{} has a row for day {} with these responses already; was it pasted twice?",
                labels.subject, values.day
            )));
        }
        self.previous_row = Some(identity);
        Ok(())
    }
}

impl DayTable {
    /// Returns the sessions of each group's course, on that group's calendar, for group means.
    ///
    /// A session that has no phase keeps its day. One that was run again is dropped, and so is one
    /// that is not part of its group's course.
    pub(crate) fn align_to_group_calendars(&self) -> Self {
        let mut subjects: Vec<_> = self.group_by_subject().into_values().collect();
        let mut entries_by_group = HashMap::<_, Vec<SubjectSessionDay>>::new();
        for (subject_index, subject_rows) in subjects.iter_mut().enumerate() {
            subject_rows.sort_by_key(|row| row.values.day);
            let group = find_last_group(subject_rows);
            let entries = entries_by_group.entry(group).or_default();
            for &row in subject_rows.iter() {
                if let Some(phase) = &row.labels.phase
                    && let Some(number) = row.labels.number_in_phase
                {
                    entries.push(SubjectSessionDay {
                        subject_index,
                        phase,
                        number_in_phase: number,
                        day: row.values.day,
                    });
                }
            }
        }
        let mut calendars = HashMap::new();
        for (group, entries) in entries_by_group {
            calendars.insert(group, GroupCalendar::new(&entries));
        }

        let mut rows = Vec::new();
        for subject_rows in &subjects {
            let calendar = &calendars[&find_last_group(subject_rows)];
            for &row in subject_rows {
                if let Some(day) = find_course_day(calendar, row) {
                    let mut row = row.clone();
                    row.values.day = day;
                    rows.push(row);
                }
            }
        }
        Self { rows }
    }

    /// Returns each subject's sessions.
    pub(crate) fn list_subject_series(&self) -> Vec<SubjectSeries<ConcurrentSession>> {
        self.create_series(create_history)
    }
}

/// Returns the day of `row` on `calendar`, or `None` if it is not part of the group's course.
fn find_course_day<'a>(calendar: &GroupCalendar<'a>, row: &'a LabelledRow<DayRow>) -> Option<i32> {
    let number = row.labels.number_in_phase?;
    let Some(phase) = &row.labels.phase else {
        return Some(row.values.day);
    };
    match calendar.get_position(phase, number)? {
        CalendarPosition::Course(day) => Some(day),
        _ => None,
    }
}

fn create_history(rows: &[&LabelledRow<DayRow>]) -> Vec<ConcurrentSession> {
    let mut history = Vec::new();
    for row in rows {
        history.push(ConcurrentSession {
            day_number: row.values.day,
            programmed_rates: row.values.programmed_rates,
            response_counts: row.values.responses,
            obtained_rates: row.values.obtained_rates,
            time_allocation: row.values.time_allocation,
            is_scored: row.labels.is_included_in_analysis,
        });
    }
    history
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_row(
        subject: &str,
        phase: &str,
        number: Option<u32>,
        day: i32,
    ) -> LabelledRow<DayRow> {
        let labels = SessionLabels {
            subject: subject.into(),
            phase: Some(phase.into()),
            number_in_phase: number,
            is_included_in_analysis: number.is_some(),
            ..SessionLabels::default()
        };
        let values = DayRow {
            day,
            programmed_rates: Some([60.0, 30.0]),
            responses: Some([2.0, 1.0]),
            obtained_rates: None,
            time_allocation: None,
        };
        LabelledRow {
            labels: labels.into(),
            values,
        }
    }

    #[test]
    fn restarted_and_extra_sessions_do_not_change_the_group_course() {
        let rows = vec![
            create_row("A", "training", Some(1), 1),
            create_row("A", "training", None, 2),
            create_row("A", "training", Some(2), 2),
            create_row("A", "test", Some(1), 18),
            create_row("B", "training", Some(1), 1),
            create_row("B", "training", Some(2), 2),
            create_row("B", "training", Some(3), 3),
            create_row("B", "test", Some(1), 19),
        ];
        let series = LabelledTable { rows }
            .align_to_group_calendars()
            .list_subject_series();
        assert_eq!(series.len(), 2);
        for subject in series {
            let days: Vec<i32> = subject
                .history
                .iter()
                .map(|session| session.day_number)
                .collect();
            assert_eq!(days, [1, 2, 18]);
        }
    }

    #[test]
    fn rows_without_numbers_are_numbered_by_day_within_subject_and_phase() {
        let mut rows = [
            create_row("A", "training", None, 4),
            create_row("A", "training", None, 1),
            create_row("A", "test", None, 9),
            create_row("B", "training", None, 2),
        ];
        number_sessions(&mut rows);
        let numbers = rows.map(|row| row.labels.number_in_phase.unwrap());
        assert_eq!(numbers, [2, 1, 1, 1]);
    }
}
