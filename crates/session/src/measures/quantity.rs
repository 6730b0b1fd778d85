//! The built-in quantities that are computed from a log, and their values in a cell.

use super::cell::{CountOrDuration, SessionSlice};
use super::dimension::MeasureDimension;
use super::latency::list_latencies;
use super::record::LazySessionData;
use super::series::{DurationSeries, EventKind, EventSeries};

const MICROS_PER_SECOND: f64 = 1e6;
const SECONDS_PER_MINUTE: f64 = 60.0;

/// A built-in quantity whose devices and states have been resolved.
pub(super) enum BuiltinQuantity {
    Count(EventSeries),
    Seconds(DurationSeries),
    Minutes,
    Trials,
    /// The mean time to the first of these responses.
    Latency(EventSeries),
    /// Responses a minute: of `state_time` if it is given, and otherwise of the cell.
    Rate {
        responses: EventSeries,
        state_time: Option<DurationSeries>,
    },
    /// The first series' share of the responses in both.
    Preference([EventSeries; 2]),
    /// The sum of quantities, each multiplied by its coefficient. It is missing if there are none.
    Sum(Vec<(BuiltinQuantity, f64)>),
}

impl BuiltinQuantity {
    pub(super) fn get_dimension(&self) -> MeasureDimension {
        match self {
            Self::Sum(parts) if parts.is_empty() => MeasureDimension::Ratio,
            Self::Count(_) | Self::Trials | Self::Sum(_) => MeasureDimension::Count,
            Self::Seconds(_) | Self::Minutes => MeasureDimension::Time,
            Self::Rate { .. } => MeasureDimension::Rate,
            Self::Latency(_) | Self::Preference(_) => MeasureDimension::Ratio,
        }
    }

    /// Returns the quantity's value in `cell`, or `None` if it is missing.
    pub(super) fn evaluate(&self, record: &LazySessionData, cell: &SessionSlice) -> Option<f64> {
        match self {
            Self::Count(series) => count_events(record, cell, series)?.total_or_window_mean,
            Self::Seconds(series) => {
                let overlap = cell.measure_overlap(record, series.get_intervals(record));
                Some(overlap.total_or_window_mean? / MICROS_PER_SECOND)
            }
            Self::Minutes => Some(micros_to_minutes(
                cell.measure_observed_duration(record)
                    .total_or_window_mean?,
            )),
            Self::Trials => Some(cell.list_trial_rows(record).len() as f64),
            Self::Latency(responses) => {
                let latencies = list_latencies(record, cell, responses);
                divide_checked(latencies.iter().sum(), latencies.len() as f64)
            }
            Self::Rate {
                responses,
                state_time,
            } => {
                let time = match state_time {
                    Some(series) => cell.measure_overlap(record, series.get_intervals(record)),
                    None => cell.measure_observed_duration(record),
                };
                let count = count_events(record, cell, responses)?;
                divide_checked(count.observed_total, micros_to_minutes(time.observed_total))
            }
            Self::Preference([first, second]) => {
                let first_count = count_events(record, cell, first)?.observed_total;
                let second_count = count_events(record, cell, second)?.observed_total;
                divide_checked(first_count, first_count + second_count)
            }
            Self::Sum(parts) => evaluate_sum(record, cell, parts),
        }
    }
}

/// Counts the events of `series` in `cell`. A whole session's responses come from its summary.
fn count_events(
    record: &LazySessionData,
    cell: &SessionSlice,
    series: &EventSeries,
) -> Option<CountOrDuration> {
    if let SessionSlice::Session = cell
        && let EventKind::Responses(device) = series.kind
        && series.state_filter.is_none()
    {
        let run = record.session?;
        let name = &run.header.layout.devices[device].name;
        let count = *run.summary.responses.get(name)?;
        return Some(CountOrDuration::from_total(count.into()));
    }
    Some(cell.count_events(record, series))
}

fn evaluate_sum(
    record: &LazySessionData,
    cell: &SessionSlice,
    parts: &[(BuiltinQuantity, f64)],
) -> Option<f64> {
    if parts.is_empty() {
        return None;
    }
    let mut sum = 0.0;
    for (quantity, coefficient) in parts {
        sum += quantity.evaluate(record, cell)? * coefficient;
    }
    Some(sum)
}

fn micros_to_minutes(micros: f64) -> f64 {
    micros / MICROS_PER_SECOND / SECONDS_PER_MINUTE
}

/// Returns the quotient, or `None` if `denominator` is zero.
fn divide_checked(numerator: f64, denominator: f64) -> Option<f64> {
    if denominator == 0.0 {
        return None;
    }
    Some(numerator / denominator)
}
