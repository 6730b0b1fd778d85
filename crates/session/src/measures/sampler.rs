//! Takes a query's values in each cell of one session.

use super::bins::{PartialBin, TimeBins};
use super::cell::SessionSlice;
use super::dimension::MeasureDimension;
use super::evaluate::Evaluator;
use super::graph::NodeId;
use super::grouping::Grouping;
use super::items::list_averaged_values;
use super::partition::Partition;
use super::series::EventSeries;
use super::timeline::TransitionSide;
use super::window::{EventIndexSet, PeriEventWindows};
use super::{FactorLevel, MeasureSample, Observation};
use anyhow::Result;
use operant_board::Micros;
use operant_protocol::query::{EventWindow, Query};
use std::collections::BTreeMap;

/// A query that has been resolved for a session that it selects.
pub(super) struct QuerySampler<'e, 's> {
    pub evaluator: Evaluator<'e, 's>,
    pub query: &'e Query,
    /// The node of each of the query's values.
    pub measure_nodes: &'e [NodeId],
    pub grouping: &'e Grouping,
}

impl QuerySampler<'_, '_> {
    /// Returns an observation for each selected trial or response.
    pub(super) fn observe_rows(&self) -> Vec<Observation> {
        let mut observations = Vec::new();
        for row in 0..self.evaluator.record.count_rows() {
            let time = self.find_variable_lookup_time(row).unwrap_or_default();
            if let Some(key) = self
                .grouping
                .find_group_key(&self.evaluator, Some(row), time)
            {
                observations.push(self.observe_cell(key, &SessionSlice::Rows(&[row]), None));
            }
        }
        observations
    }

    /// Returns the time at which variables are read for `row`, or `None` if no factor is one.
    fn find_variable_lookup_time(&self, row: usize) -> Option<Micros> {
        if !self.grouping.has_variable_factor() {
            return None;
        }
        let record = self.evaluator.record;
        match &record.response_rows {
            Some(rows) => Some(TransitionSide::Before.get_state_lookup_time(&rows[row].stamp)),
            None => Some(record.find_trial_start(row)?.time),
        }
    }

    /// Returns an observation for each key and bin of the windows around `events`.
    pub(super) fn observe_windows(
        &self,
        window: &EventWindow,
        events: &EventSeries,
    ) -> Vec<Observation> {
        let record = self.evaluator.record;
        let step_us = match self.query.bin_width {
            Some(width) => width.0,
            None => window.end_us.abs_diff(window.start_us).max(1),
        };
        let mut observations = Vec::new();
        for (key, selection) in self.group_events(events) {
            for from_us in (window.start_us..window.end_us).step_by(step_us as usize) {
                let windows = PeriEventWindows {
                    events: events.get_stamps(record),
                    selection: &selection,
                    start_offset_us: from_us,
                    end_offset_us: from_us.saturating_add_unsigned(step_us).min(window.end_us),
                };
                if !windows.is_empty(record) {
                    let bin_key = self.append_bin_start_to_key(&key, from_us as f64 / 1e6);
                    observations.push(self.observe_cell(
                        bin_key,
                        &SessionSlice::Windows(windows),
                        None,
                    ));
                }
            }
        }
        observations
    }

    fn group_events(&self, events: &EventSeries) -> BTreeMap<Vec<FactorLevel>, EventIndexSet> {
        let record = self.evaluator.record;
        let mut groups: BTreeMap<Vec<FactorLevel>, EventIndexSet> = BTreeMap::new();
        for (index, event) in events.get_stamps(record).iter().enumerate() {
            let row = record
                .get_trial_and_response_timeline()
                .find_trial_row(event);
            let time = events.get_transition_side().get_state_lookup_time(event);
            if let Some(key) = self.grouping.find_group_key(&self.evaluator, row, time) {
                groups.entry(key).or_default().push(index..index + 1);
            }
        }
        groups
    }

    /// Returns the observation of the whole session.
    pub(super) fn observe_session(&self) -> Vec<Observation> {
        match self.grouping.get_session_group_key() {
            Some(key) => vec![self.observe_cell(key, &SessionSlice::Session, None)],
            None => Vec::new(),
        }
    }

    /// Returns an observation for each key and bin. Fails if there are too many.
    pub(super) fn observe_groups_and_bins(&self) -> Result<Vec<Observation>> {
        let record = self.evaluator.record;
        let has_spans = record.session.is_some()
            && (self.query.bin_width.is_some() || self.grouping.has_variable_factor());
        let partition = if has_spans {
            let bins = match self.query.bin_width {
                Some(width) => TimeBins::from_session(width, record.session_end.session_clock)?,
                None => TimeBins::SINGLE,
            };
            Partition::from_log(&self.evaluator, self.grouping, bins)?
        } else {
            Partition::from_rows(&self.evaluator, self.grouping, self.query.bin_width)?
        };

        let bins = partition.bins;
        let mut observations = Vec::new();
        for (key, parts) in &partition.cells_by_group_key {
            for (index, part) in parts.iter().enumerate() {
                let cell = if has_spans {
                    SessionSlice::Spans {
                        spans: &part.spans,
                        rows: &part.trial_rows,
                    }
                } else {
                    SessionSlice::Rows(&part.trial_rows)
                };
                let bin_key =
                    self.append_bin_start_to_key(key, bins.get_interval(index).start.as_secs_f64());
                observations.push(self.observe_cell(bin_key, &cell, bins.get_partial_bin(index)));
            }
        }
        Ok(observations)
    }

    /// Returns `key`, followed by `bin_start_s` if the query has bins.
    fn append_bin_start_to_key(&self, key: &[FactorLevel], bin_start_s: f64) -> Vec<FactorLevel> {
        let mut bin_key = key.to_vec();
        if self.query.bin_width.is_some() {
            bin_key.push(FactorLevel::from_number(bin_start_s));
        }
        bin_key
    }

    fn observe_cell(
        &self,
        key: Vec<FactorLevel>,
        cell: &SessionSlice,
        partial: Option<PartialBin>,
    ) -> Observation {
        let estimates = self.evaluator.evaluate_nodes(self.measure_nodes, cell);
        let mut values = Vec::with_capacity(estimates.len());
        for (&node, estimate) in self.measure_nodes.iter().zip(estimates) {
            let mut sample = MeasureSample::new(f64::NAN);
            sample.weight = 0.0;
            if let Some(estimate) = estimate {
                sample.value = estimate.value;
                sample.weight = estimate.trial_count_weight;
            }
            if let Some(partial) = partial {
                let dimension = self.evaluator.graph.get_node(node).dimension;
                if dimension.grows_with_observation_time() {
                    sample.partial_bin_observed_s = Some(partial.observed_s);
                } else if dimension == MeasureDimension::Rate {
                    sample.weight *= partial.observed_fraction;
                }
            }
            if self.query.statistic.needs_trial_values() {
                sample.averaged_values = list_averaged_values(&self.evaluator, node, cell);
            }
            values.push(sample);
        }
        Observation {
            factor_levels: key,
            values,
        }
    }
}
