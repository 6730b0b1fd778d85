//! Builds `trials.csv`, which has a row for each recorded trial.
//!
//! A trial's pulse counts and latencies can still change after the trial has been recorded.

use super::{AnnotatedRow, LogEvent, SessionLayout, TrialColumnKind};
use operant_board::Micros;
use operant_formats::table::escape_formula;

const FIXED_COLUMNS: [&str; 4] = ["subject", "session", "trial", "time_s"];

#[derive(Clone, Debug)]
enum Cell {
    /// The cell has no value. A latency can still be filled in.
    Empty,
    /// The cell has no value, and a later response must not fill it in.
    Invalidated,
    Number(f64),
    Text(String),
}

#[derive(Clone, Debug)]
struct Trial {
    start_time: Micros,
    record_time: Option<Micros>,
    /// A cell for each of the layout's trial columns, in the same order.
    cells: Vec<Cell>,
}

impl Trial {
    fn new(start_time: Micros, layout: &SessionLayout) -> Self {
        let cells = layout.trial_columns.values().map(|column| match column {
            TrialColumnKind::Pulses(_) => Cell::Number(0.0),
            _ => Cell::Empty,
        });
        Self {
            start_time,
            record_time: None,
            cells: cells.collect(),
        }
    }

    /// Returns the cells that count the pulses of the device `device_name`.
    fn pulse_cells_mut(
        &mut self,
        device_name: &str,
        layout: &SessionLayout,
    ) -> impl Iterator<Item = &mut Cell> {
        let cells = self.cells.iter_mut().zip(layout.trial_columns.values());
        cells
            .filter(move |(_, column)| column.counts_pulses_of(device_name))
            .map(|(cell, _)| cell)
    }

    /// Applies a row that was logged while this trial was the latest.
    fn add_row(&mut self, row: &AnnotatedRow, layout: &SessionLayout) {
        match row.event {
            LogEvent::TrialRecorded => self.record_time = Some(row.time),
            LogEvent::ColumnEvaluated => {
                if let Some(index) = layout.trial_columns.get_index_of(row.name) {
                    self.cells[index] = match row.value {
                        Some(number) => Cell::Number(number),
                        None => Cell::Text(row.detail.into()),
                    };
                }
            }
            LogEvent::Response | LogEvent::IgnoredResponse => {
                self.set_latencies_from_response(row, layout)
            }
            event if event.is_timing_discontinuity() => self.invalidate_pending_latencies(layout),
            _ => {}
        }
    }

    /// Sets each empty latency to the device of `response`, if the trial has been recorded.
    fn set_latencies_from_response(&mut self, response: &AnnotatedRow, layout: &SessionLayout) {
        let Some(record_time) = self.record_time else {
            return;
        };
        for (cell, column) in self.cells.iter_mut().zip(layout.trial_columns.values()) {
            if let Cell::Empty = cell
                && let TrialColumnKind::Latency(device_name) = column
                && device_name == response.name
            {
                *cell = Cell::Number((response.time - record_time).as_secs_f64());
            }
        }
    }

    /// Invalidates the latencies that are still being timed, as one that spans a gap is
    /// meaningless.
    fn invalidate_pending_latencies(&mut self, layout: &SessionLayout) {
        if self.record_time.is_none() {
            return;
        }
        for (cell, column) in self.cells.iter_mut().zip(layout.trial_columns.values()) {
            if matches!(cell, Cell::Empty) && matches!(column, TrialColumnKind::Latency(_)) {
                *cell = Cell::Invalidated;
            }
        }
    }
}

#[derive(Clone, Debug, Default)]
pub(super) struct TrialTableBuilder {
    /// Every trial that has begun. The last is the one in progress.
    trials: Vec<Trial>,
}

impl TrialTableBuilder {
    pub(super) fn add_row(&mut self, row: &AnnotatedRow, layout: &SessionLayout) {
        if row.trial_index == Some(self.trials.len()) {
            self.trials.push(Trial::new(row.time, layout));
        }
        if let Some(delivery) = row.pulse_delivery()
            && let Some(trial_index) = delivery.trial_index
        {
            for cell in self.trials[trial_index].pulse_cells_mut(row.name, layout) {
                match cell {
                    Cell::Number(pulse_count) => *pulse_count += 1.0,
                    _ => *cell = Cell::Empty,
                }
            }
        }
        for &trial_index in &row.uncertain_trial_indices {
            for cell in self.trials[trial_index].pulse_cells_mut(row.name, layout) {
                *cell = Cell::Empty;
            }
        }
        if let Some(trial) = self.trials.last_mut() {
            trial.add_row(row, layout);
        }
    }

    /// Formats the recorded trials as CSV, with `subject` and `session_name` in every row.
    pub(super) fn to_csv(
        &self,
        subject: &str,
        session_name: &str,
        layout: &SessionLayout,
    ) -> csv::Result<Vec<u8>> {
        let mut writer = csv::Writer::from_writer(Vec::new());
        let column_names = layout.trial_columns.keys().map(String::as_str);
        writer.write_record(FIXED_COLUMNS.into_iter().chain(column_names))?;
        let recorded_trials = self
            .trials
            .iter()
            .filter(|trial| trial.record_time.is_some());
        for (trial_number, trial) in (1u32..).zip(recorded_trials) {
            let fixed_fields = [
                escape_formula(subject).into(),
                session_name.into(),
                trial_number.to_string(),
                trial.start_time.to_string(),
            ];
            writer.write_record(
                fixed_fields
                    .into_iter()
                    .chain(trial.cells.iter().map(format_cell)),
            )?;
        }
        writer
            .into_inner()
            .map_err(|error| error.into_error().into())
    }
}

fn format_cell(cell: &Cell) -> String {
    match cell {
        Cell::Empty | Cell::Invalidated => String::new(),
        Cell::Number(number) => number.to_string(),
        Cell::Text(text) => escape_formula(text).into(),
    }
}

#[cfg(test)]
mod tests {
    use crate::log::{LOG_HEADER_LINE, LogReader, SessionLayout, SummaryBuilder, TrialColumnKind};

    #[test]
    fn a_latency_is_the_first_response_unless_a_gap_precedes_it() {
        let log = format!(
            "{LOG_HEADER_LINE}1,trial,record,1,,1,\n3,input,tray,1,,3,\n4,input,tray,1,,4,\n\
             5,trial,record,2,,5,\n6,safe,paused,,,6,\n7,input,tray,1,,6,\n"
        );
        let mut layout = SessionLayout::default();
        layout
            .trial_columns
            .insert("latency".into(), TrialColumnKind::Latency("tray".into()));
        let mut builder = SummaryBuilder::new(layout);
        let reader = LogReader::new(log.as_bytes(), "events.csv").unwrap();
        reader.for_each_row(|row| builder.add_row(row)).unwrap();
        let csv = builder.build_trials_csv("R1", "s").unwrap().unwrap();
        assert_eq!(
            String::from_utf8(csv).unwrap(),
            "subject,session,trial,time_s,latency\nR1,s,1,1.000000,2\nR1,s,2,5.000000,\n"
        );
    }
}
