//! Every session's log in one table.

use crate::cells::{AttributeColumns, RowCells, get_cell};
use crate::redaction::is_hidden_row;
use anyhow::Result;
use operant_lab::Session;
use operant_session::log::{AnnotatedRow, LOG_HEADER_LINE, LogEvent, RowKind};
use std::io::Write;

/// A filter on the rows of a log.
#[derive(Debug, Default)]
pub struct EventFilter {
    /// The values of the `kind` column to keep; an empty list keeps every kind.
    pub kinds: Vec<RowKind>,
    /// The values of the `name` column to keep; an empty list keeps every name.
    pub names: Vec<String>,
}

impl EventFilter {
    fn includes_row(&self, row: &AnnotatedRow) -> bool {
        (self.kinds.is_empty() || self.kinds.contains(&row.kind))
            && (self.names.is_empty() || self.names.iter().any(|name| name == row.name))
    }
}

/// Returns, for each trial begun, its number in the trial table; `None` if it was not recorded.
fn read_trial_numbers(session: &Session) -> Result<Vec<Option<u32>>> {
    let mut numbers = Vec::new();
    if session.summary.trial_count == 0 {
        return Ok(numbers);
    }
    let mut recorded_count = 0;
    let log = session
        .directory
        .open_log()?
        .with_kind_filter(&[RowKind::Trial, RowKind::Column]);
    log.for_each_annotated_row(&session.header.layout, |row| {
        let Some(index) = row.trial_index else {
            return;
        };
        numbers.resize(index + 1, None);
        if row.event == LogEvent::TrialRecorded {
            recorded_count += 1;
            numbers[index] = Some(recorded_count);
        }
    })?;
    Ok(numbers)
}

/// Calls `visit` with each row of `session` and its trial's number. A pulse is in the trial that
/// earned it. Unless `kinds` is empty, rows of other kinds may be skipped.
fn visit_rows(
    session: &Session,
    kinds: &[RowKind],
    mut visit: impl FnMut(&AnnotatedRow, Option<u32>),
) -> Result<()> {
    let numbers = read_trial_numbers(session)?;
    let mut log = session.directory.open_log()?;
    if !kinds.is_empty() {
        log = log.with_kind_filter(&[kinds, &[RowKind::Trial, RowKind::Column]].concat());
    }
    log.for_each_annotated_row(&session.header.layout, |row| {
        let trial_index = match row.delivery {
            Some(delivery) => delivery.trial_index,
            None => row.trial_index,
        };
        let number = match trial_index {
            Some(index) if index < numbers.len() => numbers[index],
            _ => None,
        };
        visit(row, number);
    })
}

/// Writes each row of `sessions` that `filter` selects, unless it is excluded or hidden.
///
/// Returns the number of rows.
pub fn write_events(
    sessions: &[Session],
    filter: &EventFilter,
    out: &mut dyn Write,
) -> Result<usize> {
    let attribute_columns =
        AttributeColumns::from_sessions(sessions, LOG_HEADER_LINE.trim_end().split(','));
    let mut leading_columns = attribute_columns.list_leading_columns(sessions);
    leading_columns.retain(|name| name != "scored");
    write!(out, "{},trial,{LOG_HEADER_LINE}", leading_columns.join(","))?;
    super::write_each(sessions, out, |session| {
        let leading_cells = attribute_columns.create_leading_cells(session);
        let prefix = format_row_prefix(&leading_columns, &leading_cells)?;
        format_rows(session, filter, &prefix)
    })
}

/// Formats `cells` as the start of a CSV row, with a trailing comma.
fn format_row_prefix(columns: &[String], cells: &RowCells) -> Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| get_cell(cells, column)))?;
    let mut prefix = writer.into_inner()?;
    prefix.pop();
    prefix.push(b',');
    Ok(prefix)
}

/// Returns the selected rows of `session`, each beginning with `prefix`, and their number.
fn format_rows(session: &Session, filter: &EventFilter, prefix: &[u8]) -> Result<(Vec<u8>, usize)> {
    let mut text = Vec::new();
    let mut row_count = 0;
    visit_rows(session, &filter.kinds, |row, trial| {
        let is_excluded = matches!(
            row.event,
            LogEvent::ColumnEvaluated | LogEvent::CounterEvaluated
        ) && !session.includes_measure(row.name);
        if is_excluded || !filter.includes_row(row) || is_hidden_row(row, session.hidden_names()) {
            return;
        }
        text.extend_from_slice(prefix);
        if let Some(number) = trial {
            text.extend(itoa::Buffer::new().format(number).bytes());
        }
        text.push(b',');
        row.append_csv_line(&mut text);
        row_count += 1;
    })?;
    Ok((text, row_count))
}
