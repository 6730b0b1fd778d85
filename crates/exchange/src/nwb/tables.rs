//! Converts a session's log into NWB's tables of events and of time intervals.
//!
//! Times are in seconds by the board's clock. Rows that would reveal a blinded value are omitted.

use super::hdf5::{ColumnData, DynamicTable};
use crate::redaction::is_hidden_row;
use anyhow::Result;
use itertools::Itertools;
use operant_formats::table::{ColumnIndex, CsvTable};
use operant_lab::Session;
use operant_session::log::{AnnotatedRow, LogEvent, MANUAL_DELIVERY_DETAIL, RowKind};
use operant_session::measures::ProtocolSymbols;
use std::collections::HashMap;

/// The name of the sync line among the outputs. No device's name contains a space.
const SYNC_LINE_NAME: &str = "sync line";
const MICROS_PER_SECOND: f64 = 1e6;
/// The names that a dynamic table or its readers use for other things than columns.
const RESERVED_COLUMN_NAMES: [&str; 7] = [
    "id",
    "name",
    "tags",
    "timeseries",
    "description",
    "colnames",
    "columns",
];

/// The tables of one session.
pub(super) struct SessionTables {
    pub events: Vec<DynamicTable>,
    pub intervals: Vec<DynamicTable>,
}

impl SessionTables {
    /// Builds the tables of `session`. Fails if its log or its trial table is unreadable.
    pub(super) fn build(session: &Session) -> Result<Self> {
        let naming = session.get_naming();
        let mut collector = EventCollector::default();
        let mut end_time_s = 0.0;
        session
            .directory
            .open_log()?
            .for_each_annotated_row(&session.header.layout, |row| {
                end_time_s = row.time.as_secs_f64();
                if !is_hidden_row(row, session.hidden_names()) {
                    collector.add_row(row, &naming);
                }
            })?;

        let mut intervals = vec![build_gap_table(session, end_time_s)];
        if session.summary.trial_count > 0 {
            let record_times = std::mem::take(&mut collector.trial_record_times);
            intervals.push(build_trial_table(session, record_times, end_time_s)?);
        }
        Ok(Self {
            events: collector.into_tables(),
            intervals,
        })
    }
}

/// The index of a device, or of a state's machine. It is `None` for the sync line, and for a state
/// whose machine is unknown.
type SourceIndex = Option<usize>;

/// The columns of a table whose events last: responses, outputs or states.
#[derive(Default)]
struct Episodes {
    start_times: Vec<f64>,
    /// The duration of each episode, which is NaN until it ends.
    durations: Vec<f64>,
    names: Vec<String>,
    details: Vec<String>,
    /// The row of each source's episode in progress.
    active_rows: HashMap<SourceIndex, usize>,
}

impl Episodes {
    fn begin_episode(&mut self, source: SourceIndex, time_s: f64, name: &str, detail: &str) {
        self.active_rows.insert(source, self.start_times.len());
        self.start_times.push(time_s);
        self.durations.push(f64::NAN);
        self.names.push(name.into());
        self.details.push(detail.into());
    }

    fn end_episode(&mut self, source: SourceIndex, time_s: f64) {
        if let Some(index) = self.active_rows.remove(&source) {
            // Rounding to the log's resolution removes the error of the subtraction.
            let duration_s = time_s - self.start_times[index];
            self.durations[index] = (duration_s * MICROS_PER_SECOND).round() / MICROS_PER_SECOND;
        }
    }

    fn end_all_episodes(&mut self, time_s: f64) {
        for source in self.active_rows.keys().copied().collect_vec() {
            self.end_episode(source, time_s);
        }
    }

    /// Returns `table` with these columns added, of which the names are headed `name_heading`.
    fn fill_table(
        self,
        mut table: DynamicTable,
        name_heading: &str,
        detail_description: &str,
    ) -> DynamicTable {
        table.add_column(
            "timestamp",
            "When it began, by the board's clock.",
            ColumnData::Timestamps(self.start_times),
        );
        table.add_column(
            "duration",
            "How long it lasted, if its end was seen.",
            ColumnData::Durations(self.durations),
        );
        table.add_column(
            name_heading,
            &format!("The {name_heading}'s name."),
            ColumnData::Strings(self.names),
        );
        table.add_column(
            "detail",
            detail_description,
            ColumnData::Strings(self.details),
        );
        table
    }
}

/// The columns of the table of log rows that belong to no other table.
#[derive(Default)]
struct OtherRows {
    times: Vec<f64>,
    kinds: Vec<String>,
    names: Vec<String>,
    values: Vec<f64>,
    details: Vec<String>,
}

impl OtherRows {
    fn add_row(&mut self, row: &AnnotatedRow) {
        self.times.push(row.time.as_secs_f64());
        self.kinds.push(<&str>::from(row.kind).into());
        self.names.push(row.name.into());
        self.values.push(row.value.unwrap_or(f64::NAN));
        self.details.push(row.detail.into());
    }

    fn into_table(self) -> DynamicTable {
        let mut table = DynamicTable::new(
            "log",
            "The log's other rows, such as deliveries, notes and alarms.",
        );
        table.add_column(
            "timestamp",
            "When it happened, by the board's clock.",
            ColumnData::Timestamps(self.times),
        );
        table.add_column(
            "event_kind",
            "What sort of thing happened.",
            ColumnData::Strings(self.kinds),
        );
        table.add_column(
            "event_name",
            "What it happened to.",
            ColumnData::Strings(self.names),
        );
        table.add_column(
            "value",
            "Its number, if it has one.",
            ColumnData::Numbers(self.values),
        );
        table.add_column(
            "detail",
            "Its words, if it has any.",
            ColumnData::Strings(self.details),
        );
        table
    }
}

/// Sorts the rows of a log into the events tables.
#[derive(Default)]
struct EventCollector {
    inputs: Episodes,
    outputs: Episodes,
    states: Episodes,
    other_rows: OtherRows,
    trial_record_times: Vec<f64>,
}

impl EventCollector {
    fn add_row(&mut self, row: &AnnotatedRow, naming: &ProtocolSymbols) {
        let time_s = row.time.as_secs_f64();
        let device = row.device_index;
        match row.event {
            LogEvent::Response | LogEvent::IgnoredResponse => self
                .inputs
                .begin_episode(device, time_s, row.name, row.detail),
            LogEvent::Release => self.inputs.end_episode(device, time_s),
            LogEvent::Output(true) => {
                let detail = match row.delivery {
                    Some(delivery) if delivery.is_manual => MANUAL_DELIVERY_DETAIL,
                    _ => row.detail,
                };
                self.outputs.begin_episode(device, time_s, row.name, detail);
            }
            LogEvent::Output(false) => self.outputs.end_episode(device, time_s),
            LogEvent::Sync(true) if row.kind == RowKind::Sync => {
                self.outputs.begin_episode(None, time_s, SYNC_LINE_NAME, "")
            }
            LogEvent::Sync(_) => self.outputs.end_episode(None, time_s),
            LogEvent::StateEntered => {
                let machine = naming.part_index_by_state.get(row.name).copied();
                self.states.end_episode(machine, time_s);
                self.states.begin_episode(machine, time_s, row.name, "");
            }
            LogEvent::SessionEnded(_) => {
                self.states.end_all_episodes(time_s);
                self.states.begin_episode(None, time_s, "end", row.name);
            }
            LogEvent::TrialRecorded => self.trial_record_times.push(time_s),
            // These are in the trial table.
            LogEvent::TrialStarted | LogEvent::ColumnEvaluated => {}
            // These concern only the board and the PC.
            LogEvent::Timer
            | LogEvent::Reaction(_)
            | LogEvent::Mark(_)
            | LogEvent::ClockOffset(_) => {}
            _ => self.other_rows.add_row(row),
        }
    }

    fn into_tables(self) -> Vec<DynamicTable> {
        let inputs = DynamicTable::new("inputs", "Each response.");
        let outputs = DynamicTable::new(
            "outputs",
            "Each time that an output came on, the sync line among them.",
        );
        // States are events, because a state may last no time and NWB's intervals may not.
        let states = DynamicTable::new("states", "Each state as it was entered, and then the end.");
        vec![
            self.inputs
                .fill_table(inputs, "device", "Why it had no effect, if it had none."),
            self.outputs
                .fill_table(outputs, "device", "`free` if an operator gave it."),
            self.states
                .fill_table(states, "state", "How the session ended."),
            self.other_rows.into_table(),
        ]
    }
}

fn add_interval_columns(table: &mut DynamicTable, start_times: Vec<f64>, stop_times: Vec<f64>) {
    table.add_column(
        "start_time",
        "When it began, in seconds.",
        ColumnData::Numbers(start_times),
    );
    table.add_column(
        "stop_time",
        "When it ended, in seconds.",
        ColumnData::Numbers(stop_times),
    );
}

/// Returns the table of the gaps in `session`. One that never ended lasts until `end_time_s`.
fn build_gap_table(session: &Session, end_time_s: f64) -> DynamicTable {
    let mut start_times = Vec::new();
    let mut stop_times = Vec::new();
    for gap in &session.summary.gaps {
        let stop_time_s = match gap.duration_s {
            Some(duration_s) => gap.start_time_s + duration_s,
            None => end_time_s,
        };
        if gap.start_time_s < stop_time_s {
            start_times.push(gap.start_time_s);
            stop_times.push(stop_time_s);
        }
    }
    let mut table = DynamicTable::new(
        "invalid_times",
        "Gaps, in which the chamber was safe and the protocol stood still.",
    );
    add_interval_columns(&mut table, start_times, stop_times);
    table
}

/// Returns the table of the trials of `session`, of which the last lasts until `end_time_s`.
fn build_trial_table(
    session: &Session,
    record_times: Vec<f64>,
    end_time_s: f64,
) -> Result<DynamicTable> {
    let bytes = session.read_trial_table()?;
    let trials = CsvTable::from_bytes(&session.trial_table_name(), bytes, &["trial"])?;
    let start_times = parse_numbers(&trials, trials.require_column("time_s")?)?;
    // A trial lasts until the next, since a pellet and its collection may follow the record.
    let stop_times = start_times
        .iter()
        .skip(1)
        .copied()
        .chain([end_time_s])
        .collect();

    let mut table = DynamicTable::new("trials", "Each recorded trial, until the next began.");
    add_interval_columns(&mut table, start_times, stop_times);
    table.add_column(
        "recorded_time",
        "When its outcome was recorded, in seconds.",
        ColumnData::Numbers(record_times),
    );
    for name in session.header.layout.trial_columns.keys() {
        if !session.includes_measure(name) {
            continue;
        }
        let column = trials.require_column(name)?;
        let data = match parse_numbers(&trials, column) {
            Ok(numbers) => ColumnData::Numbers(numbers),
            Err(_) => ColumnData::Strings(
                trials
                    .rows()
                    .map(|row| row.get_text(column).into())
                    .collect(),
            ),
        };
        let description = format!("The protocol's column `{name}`.");
        table.add_column(&escape_column_name(name), &description, data);
    }
    Ok(table)
}

/// Parses every cell of `column`, with NaN for an empty one. Fails if any is not a number.
fn parse_numbers(table: &CsvTable, column: ColumnIndex) -> Result<Vec<f64>> {
    let mut numbers = Vec::new();
    for row in table.rows() {
        numbers.push(row.parse_optional_number(column)?.unwrap_or(f64::NAN));
    }
    Ok(numbers)
}

/// Returns `name`, with an underscore appended if NWB gives the name or its suffix a meaning.
fn escape_column_name(name: &str) -> String {
    if RESERVED_COLUMN_NAMES.contains(&name) || name.ends_with("_time") || name.ends_with("_index")
    {
        return format!("{name}_");
    }
    name.to_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn overlapping_episodes_end_independently() {
        let mut episodes = Episodes::default();
        episodes.begin_episode(Some(0), 0.1, "lever", "");
        episodes.begin_episode(Some(1), 0.2, "magazine", "");
        episodes.end_episode(Some(0), 0.3);
        assert_eq!(episodes.durations[0], 0.2);
        assert!(episodes.durations[1].is_nan());
    }

    #[test]
    fn reserved_column_names_are_escaped() {
        assert_eq!(escape_column_name("tags"), "tags_");
        assert_eq!(escape_column_name("hold_time"), "hold_time_");
        assert_eq!(escape_column_name("choice"), "choice");
    }
}
