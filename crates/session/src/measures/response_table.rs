//! A table that has a row for each response, with the columns of the response's trial.

use super::record::LazySessionData;
use super::timeline::{EventStamp, Timeline};
use super::{MeasuredSession, NumericTrialTable};

/// The columns that each response has in addition to those of its trial.
const RESPONSE_COLUMNS: [&str; 6] = [
    "time_s",
    "trial_s",
    "option",
    "reinforcers",
    "paid",
    "since_s",
];

/// One response in a [`ResponseTable`].
#[derive(Clone, Copy, Debug)]
pub(super) struct ResponseRow {
    pub stamp: EventStamp,
    /// The row of the response's trial in the trial table, if it has one.
    pub trial_row: Option<usize>,
    /// The index of the response's option, or 0 if the protocol has no options.
    option_index: usize,
}

/// The responses on the protocol's two options, or else on the device that had the most.
#[derive(Default)]
pub(super) struct ResponseTable {
    pub columns: NumericTrialTable,
    pub rows: Vec<ResponseRow>,
}

impl ResponseTable {
    pub(super) fn build(record: &LazySessionData) -> Self {
        let Some(run) = record.session else {
            return Self::default();
        };
        let timeline = record.get_full_timeline();
        let rows = list_rows(record, timeline, &select_response_device_names(run));

        let mut columns = record.get_trial_table().clone();
        columns.row_count = rows.len();
        for values in columns.values_by_column.values_mut() {
            *values = expand_trial_column(values, &rows);
        }
        let mut response_columns: [Vec<f64>; RESPONSE_COLUMNS.len()] = Default::default();
        for row in &rows {
            for (column, value) in response_columns
                .iter_mut()
                .zip(compute_response_column_values(timeline, row))
            {
                column.push(value);
            }
        }
        for (name, values) in RESPONSE_COLUMNS.into_iter().zip(response_columns) {
            columns.values_by_column.insert(name.into(), values);
        }
        Self { columns, rows }
    }
}

/// Returns the names of the devices whose responses are in the table.
fn select_response_device_names(run: MeasuredSession<'_>) -> Vec<&String> {
    let layout = &run.header.layout;
    if layout.choice.is_some() {
        return layout.choice_options().iter().collect();
    }
    // A magazine is chosen only if no other device had a response.
    let responses = run.summary.responses.iter();
    match responses.max_by_key(|&(name, &count)| (!layout.is_magazine(name) && count > 0, count)) {
        Some((name, _)) => vec![name],
        None => Vec::new(),
    }
}

fn list_rows(
    record: &LazySessionData,
    timeline: &Timeline,
    devices: &[&String],
) -> Vec<ResponseRow> {
    let mut rows = Vec::new();
    for (option, name) in devices.iter().enumerate() {
        if let Some(index) = record.resolve_device_index(name)
            && let Some(device) = timeline.devices.get(index)
        {
            for &stamp in &device.responses {
                rows.push(ResponseRow {
                    stamp,
                    trial_row: timeline.find_trial_row(&stamp),
                    option_index: option,
                });
            }
        }
    }
    rows.sort_by_key(|row| row.stamp.time);
    rows
}

/// Returns the value in `trial_values` of the trial of each of `rows`.
fn expand_trial_column(trial_values: &[f64], rows: &[ResponseRow]) -> Vec<f64> {
    let mut values = vec![f64::NAN; rows.len()];
    for (value, row) in values.iter_mut().zip(rows) {
        if let Some(trial_row) = row.trial_row
            && let Some(&trial_value) = trial_values.get(trial_row)
        {
            *value = trial_value;
        }
    }
    values
}

/// Returns the response's value in each of [`RESPONSE_COLUMNS`]. A missing value is NaN.
fn compute_response_column_values(
    timeline: &Timeline,
    row: &ResponseRow,
) -> [f64; RESPONSE_COLUMNS.len()] {
    let time = row.stamp.time;
    let mut trial_s = f64::NAN;
    if let Some(trial_row) = row.trial_row {
        trial_s = (time - timeline.recorded_trial_starts[trial_row].time).as_secs_f64();
    }
    let reinforcers = &timeline.reinforcer_onsets_with_option;
    let reinforcer_count = reinforcers.partition_point(|(stamp, _)| stamp.time < time);
    let mut paid = f64::NAN;
    let mut since_s = f64::NAN;
    if let Some(&(stamp, option)) = reinforcers[..reinforcer_count].last() {
        since_s = (time - stamp.time).as_secs_f64();
        if let Some(option) = option {
            paid = option as f64;
        }
    }
    [
        time.as_secs_f64(),
        trial_s,
        row.option_index as f64,
        reinforcer_count as f64,
        paid,
        since_s,
    ]
}
