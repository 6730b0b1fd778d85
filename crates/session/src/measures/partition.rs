//! Divides a session between keys and bins, by trial, by the values of variables and by the clock.

use super::FactorLevel;
use super::bins::TimeBins;
use super::evaluate::Evaluator;
use super::grouping::Grouping;
use super::interval::Interval;
use super::record::LazySessionData;
use super::span::Span;
use super::timeline::EventStamp;
use anyhow::{Result, ensure};
use operant_board::Micros;
use std::collections::BTreeMap;

/// The limit on keys multiplied by bins in one session, which bounds memory.
const MAX_CELLS: usize = 1_000_000;

/// A point after every event.
const STAMP_AFTER_ALL_EVENTS: EventStamp = EventStamp {
    time: Micros::NEVER,
    session_clock: Micros::NEVER,
    trial_number: 0,
};

/// The part of a session that has one key and is in one bin.
#[derive(Clone, Debug, Default)]
pub(super) struct PartitionCell {
    pub spans: Vec<Span>,
    /// The rows of the trials that began in the part.
    pub trial_rows: Vec<usize>,
}

/// The parts of a session. Each key that occurs has a part in every bin, though it may be empty.
pub(super) struct Partition {
    pub bins: TimeBins,
    pub cells_by_group_key: BTreeMap<Vec<FactorLevel>, Vec<PartitionCell>>,
}

impl Partition {
    /// Creates a partition in which the session's own key, if it has one, has empty parts.
    fn new(grouping: &Grouping, bins: TimeBins) -> Result<Self> {
        let mut partition = Self {
            bins,
            cells_by_group_key: BTreeMap::new(),
        };
        if let Some(key) = grouping.get_session_group_key() {
            partition.get_or_insert_bin_cells(key)?;
        }
        Ok(partition)
    }

    /// Divides the rows of the trial table, without reading the log. No part has spans.
    ///
    /// If `bin_width` is given, each row is in the bin that has its `time_s`.
    pub(super) fn from_rows(
        evaluator: &Evaluator,
        grouping: &Grouping,
        bin_width: Option<Micros>,
    ) -> Result<Self> {
        let record = evaluator.record;
        let mut times = vec![Some(Micros::ZERO); record.count_rows()];
        let mut bins = TimeBins::SINGLE;
        if let Some(width) = bin_width {
            for (row, time) in times.iter_mut().enumerate() {
                *time = read_row_time(record, row);
            }
            let first = times.iter().flatten().min().copied().unwrap_or_default();
            let last = times.iter().flatten().max().copied().unwrap_or_default();
            bins = TimeBins::from_times(width, first, last)?;
        }
        let mut partition = Self::new(grouping, bins)?;
        for (row, time) in times.into_iter().enumerate() {
            if let Some(time) = time
                && let Some(key) = grouping.find_group_key(evaluator, Some(row), time)
            {
                partition.get_or_insert_bin_cells(key)?[bins.find_index(time)]
                    .trial_rows
                    .push(row);
            }
        }
        Ok(partition)
    }

    /// Divides the session's time, or the time of its selected trials if `grouping` uses trials.
    pub(super) fn from_log(
        evaluator: &Evaluator,
        grouping: &Grouping,
        bins: TimeBins,
    ) -> Result<Self> {
        let record = evaluator.record;
        let mut divider = PartitionBuilder {
            evaluator,
            grouping,
            variable_period_starts: grouping.list_variable_period_starts(),
            partition: Self::new(grouping, bins)?,
        };
        if grouping.depends_on_trials() {
            divider.add_trial_spans()?;
            divider.assign_trial_rows_to_cells()?;
            return Ok(divider.partition);
        }
        divider.split_span_into_cells(Span::from_session(record), None, STAMP_AFTER_ALL_EVENTS)?;
        if evaluator.graph.uses_trials() {
            divider.assign_trial_rows_to_cells()?;
        } else {
            record.disable_trial_loading();
        }
        Ok(divider.partition)
    }

    /// Returns the part of `key` in each bin, adding them if `key` is new.
    fn get_or_insert_bin_cells(&mut self, key: Vec<FactorLevel>) -> Result<&mut [PartitionCell]> {
        let bin_count = self.bins.count;
        ensure!(
            self.cells_by_group_key.len() * bin_count <= MAX_CELLS,
            "a session can have at most {MAX_CELLS} combinations of levels and bins: \
             use fewer factors or longer bins"
        );
        let entry = self.cells_by_group_key.entry(key);
        Ok(entry.or_insert_with(|| vec![PartitionCell::default(); bin_count]))
    }
}

fn read_row_time(record: &LazySessionData, row: usize) -> Option<Micros> {
    let seconds = record.get_trial_table().get_number("time_s", row)?;
    if seconds < 0.0 {
        return None;
    }
    Some(Micros::from_secs_f64(seconds))
}

/// A builder of a partition from a session's log.
struct PartitionBuilder<'a, 'e, 's> {
    evaluator: &'a Evaluator<'e, 's>,
    grouping: &'a Grouping,
    /// The start of each period in which no variable that is a factor changed.
    variable_period_starts: Vec<EventStamp>,
    partition: Partition,
}

impl PartitionBuilder<'_, '_, '_> {
    fn add_trial_spans(&mut self) -> Result<()> {
        let record = self.evaluator.record;
        let timeline = record.get_trial_and_response_timeline();
        for (row, &start) in timeline.recorded_trial_starts.iter().enumerate() {
            let mut last_event = match timeline.trials.get(start.trial_number) {
                Some(next) => next.start,
                None => STAMP_AFTER_ALL_EVENTS,
            };
            let last_pulse = timeline.trials[start.trial_number - 1].last_pulse;
            if last_pulse.time > last_event.time {
                last_event = last_pulse;
            }
            self.split_span_into_cells(Span::from_trial(record, start), Some(row), last_event)?;
        }
        Ok(())
    }

    /// Divides `span`, which has no event after `last_event`, between periods and bins.
    fn split_span_into_cells(
        &mut self,
        span: Span,
        row: Option<usize>,
        last_event: EventStamp,
    ) -> Result<()> {
        let bins = self.partition.bins;
        // A response at the span's start may belong to the period that ended then.
        let first_period = self.find_period_index(span.time.start - Micros(1));
        for index in first_period..=self.find_period_index(last_event.time) {
            let start = self.variable_period_starts[index];
            let end = *self
                .variable_period_starts
                .get(index + 1)
                .unwrap_or(&STAMP_AFTER_ALL_EVENTS);
            let Some(key) = self
                .grouping
                .find_group_key(self.evaluator, row, start.time)
            else {
                continue;
            };
            let mut piece = span;
            piece.variable_period = Interval::new(start.time, end.time);
            piece.time = span.time.intersect(piece.variable_period);
            piece.clock = span
                .clock
                .intersect(Interval::new(start.session_clock, end.session_clock));

            let first_bin = bins.find_index(piece.clock.start);
            let last_bin = bins.find_index(last_event.session_clock.min(end.session_clock));
            let parts = self.partition.get_or_insert_bin_cells(key)?;
            for (bin, part) in parts
                .iter_mut()
                .enumerate()
                .take(last_bin + 1)
                .skip(first_bin)
            {
                piece.bin_clock_interval = bins.get_interval(bin);
                part.spans.push(piece);
            }
        }
        Ok(())
    }

    /// Returns the index of the period that contains `time`.
    fn find_period_index(&self, time: Micros) -> usize {
        self.variable_period_starts[1..].partition_point(|start| start.time <= time)
    }

    /// Adds each trial's row to the part in which the trial began.
    fn assign_trial_rows_to_cells(&mut self) -> Result<()> {
        let timeline = self.evaluator.record.get_trial_and_response_timeline();
        for (row, start) in timeline.recorded_trial_starts.iter().enumerate() {
            if let Some(key) = self
                .grouping
                .find_group_key(self.evaluator, Some(row), start.time)
            {
                let bin = self.partition.bins.find_index(start.session_clock);
                self.partition.get_or_insert_bin_cells(key)?[bin]
                    .trial_rows
                    .push(row);
            }
        }
        Ok(())
    }
}
