//! Accumulates a log's rows into its summary, its trial table and its cumulative record.
//!
//! A sealed session stores the first two, so a change here shows only in new sessions.

use super::trial_table::TrialTableBuilder;
use super::{
    AlarmRecord, AnnotatedRow, ChoiceAllocation, CountsByName, CumulativeRecord, DeliveryTotals,
    LogEvent, LogRow, PARAMETER_CHANGE_MARK_NAME, ParameterChange, ReactionLatency, RowAnnotator,
    SessionGap, SessionLayout, SessionNote, SessionSummary,
};
use indexmap::IndexMap;
use operant_board::{Micros, SafeCause, StepPath};
use operant_protocol::engine::EndReason;
use std::collections::{BTreeMap, VecDeque};

/// The totals of the rows of a log so far.
#[derive(Clone, Debug, Default)]
pub struct SummaryBuilder {
    layout: SessionLayout,
    summary: SessionSummary,
    trial_table: TrialTableBuilder,
    cumulative_record: CumulativeRecord,
    annotator: RowAnnotator,
    reaction_histogram: ReactionLatencyHistogram,
    /// The index in the summary's notes of each change that has not taken effect, oldest first.
    pending_change_indices: VecDeque<usize>,
    /// Whether the log closed without its board.
    pub was_board_abandoned: bool,
}

impl SummaryBuilder {
    /// Creates a builder that has seen no rows, with a zero count for each device in `layout`.
    pub fn new(layout: SessionLayout) -> Self {
        let mut summary = SessionSummary::default();
        for device in &layout.devices {
            if device.is_response_input {
                summary.responses.insert(device.name.clone(), 0);
            }
            if device.has_counted_pulses() {
                summary.pulses.insert(device.name.clone(), 0);
            }
            if let Some(totals) = DeliveryTotals::new(device, layout.weight_g) {
                summary.delivery_totals.insert(device.name.clone(), totals);
            }
        }
        if let Some(choice) = &layout.choice {
            summary.choice = Some(ChoiceAllocation {
                options: choice.options.clone(),
                ..ChoiceAllocation::default()
            });
        }
        Self {
            cumulative_record: CumulativeRecord::new(&layout),
            layout,
            summary,
            ..Self::default()
        }
    }

    pub(crate) fn layout(&self) -> &SessionLayout {
        &self.layout
    }

    /// Returns the cumulative record of the rows added so far.
    pub fn cumulative_record(&self) -> &CumulativeRecord {
        &self.cumulative_record
    }

    /// Returns the alarms that have been raised so far, oldest first.
    pub fn alarms(&self) -> &[AlarmRecord] {
        &self.summary.alarms
    }

    /// Returns the summary as of the last row.
    pub fn build_summary(&self) -> SessionSummary {
        SessionSummary {
            timing: self.reaction_histogram.summarize(),
            ..self.summary.clone()
        }
    }

    /// Returns the trial table as CSV, or `None` if the protocol has no trials.
    pub fn build_trials_csv(
        &self,
        subject: &str,
        session_name: &str,
    ) -> csv::Result<Option<Vec<u8>>> {
        if self.summary.trial_count == 0 && self.layout.trial_columns.is_empty() {
            return Ok(None);
        }
        Ok(Some(self.trial_table.to_csv(
            subject,
            session_name,
            &self.layout,
        )?))
    }

    /// Adds the next row of the log.
    pub fn add_row(&mut self, row: &LogRow) {
        self.add_and_annotate_row(row);
    }

    /// Adds the next row and returns it annotated, or `None` if it is not one that Operant writes.
    #[inline]
    pub(crate) fn add_and_annotate_row<'r>(
        &mut self,
        row: &'r LogRow<'r>,
    ) -> Option<AnnotatedRow<'r>> {
        let row = self.annotator.annotate_row(row, &self.layout)?;
        self.trial_table.add_row(&row, &self.layout);
        if self.summary.ending.is_none() {
            self.summary.duration_s = row.time.as_secs_f64();
            self.summary.session_clock_s = row.session_clock.as_secs_f64();
        }
        self.add_event(&row);
        Some(row)
    }

    #[inline]
    fn add_event(&mut self, row: &AnnotatedRow) {
        let summary = &mut self.summary;
        match row.event {
            LogEvent::Response => self.add_response(row),
            LogEvent::IgnoredResponse => add_count(&mut summary.ignored_responses, row.name, 1),
            LogEvent::Output(_) => self.add_output_edge(row),
            LogEvent::DroppedPulses(count) | LogEvent::CancelledPulses(count) => {
                add_count(&mut summary.dropped_pulses, row.name, count);
            }
            LogEvent::UndeliveredPulses(count) => {
                add_count(&mut summary.undelivered_pulses, row.name, count)
            }
            LogEvent::UnknownPulses(count) => {
                add_count(&mut summary.unknown_pulses, row.name, count)
            }
            LogEvent::UnknownSpan(duration_s) => {
                if let Some(gap) = summary.gaps.last_mut() {
                    gap.unknown_s += duration_s;
                }
            }
            LogEvent::RequirementMet => add_count(&mut summary.requirements_met, row.name, 1),
            LogEvent::TrialRecorded => summary.trial_count += 1,
            LogEvent::CounterEvaluated => {
                summary
                    .counters
                    .insert(row.name.into(), counter_to_json(row.value, row.detail));
            }
            LogEvent::VariableCarried => {
                summary
                    .carried_variables
                    .insert(row.name.into(), row.detail.into());
            }
            LogEvent::Reaction(path @ (StepPath::Table | StepPath::Pc)) => {
                let latency = Micros::from_secs_f64(row.value.unwrap_or_default());
                self.reaction_histogram.add_reaction(path, latency);
            }
            // These causes end the session, so they begin no gap.
            LogEvent::EnteredSafeState(
                SafeCause::Stopped | SafeCause::Abandoned | SafeCause::Limit,
            ) => {}
            LogEvent::EnteredSafeState(cause) => self.open_gap(row.time, cause.into()),
            LogEvent::Boot { is_reset: true, .. } => {
                self.open_gap(row.time, SafeCause::Reset.into())
            }
            LogEvent::BoardAbandoned(_) => {
                self.was_board_abandoned = true;
                self.open_gap(row.time, "board lost");
            }
            LogEvent::Resumed => self.close_gap(row),
            LogEvent::BacklogOverflow(edge_count) => {
                summary.lost_edge_count = summary.lost_edge_count.saturating_add(edge_count);
            }
            LogEvent::Alarm(_, true) => summary.alarms.push(AlarmRecord {
                time_s: row.time.as_secs_f64(),
                name: row.name.into(),
                detail: row.detail.into(),
                cleared_at_s: None,
            }),
            LogEvent::Alarm(_, false) => {
                if let Some(alarm) = summary
                    .alarms
                    .iter_mut()
                    .rfind(|alarm| alarm.name == row.name)
                {
                    alarm.cleared_at_s = Some(row.time.as_secs_f64());
                }
            }
            LogEvent::Note => summary.notes.push(SessionNote {
                time_s: row.time.as_secs_f64(),
                text: row.detail.into(),
                change: None,
            }),
            LogEvent::ParameterChangeRequested => self.add_change_request(row),
            LogEvent::Mark(_) if row.name == PARAMETER_CHANGE_MARK_NAME => {
                self.pending_change_indices.pop_front();
            }
            LogEvent::Trigger(wait_duration) => {
                summary.trigger_wait_s = Some(wait_duration.as_secs_f64());
                // What happened during the wait is no part of the animal's session.
                summary.gaps.clear();
                self.reaction_histogram = ReactionLatencyHistogram::default();
            }
            LogEvent::SessionEnded(reason) => self.add_ending(reason, row.detail),
            _ => {}
        }
    }

    /// Begins a gap at `time`, unless one is already open.
    fn open_gap(&mut self, time: Micros, cause: &str) {
        let gaps = &mut self.summary.gaps;
        if gaps.last().is_none_or(|gap| gap.duration_s.is_some()) {
            gaps.push(SessionGap {
                start_time_s: time.as_secs_f64(),
                cause: cause.into(),
                duration_s: None,
                unknown_s: 0.0,
            });
        }
    }

    /// Ends the latest gap, and sets its start from the duration in the `resumed` row.
    fn close_gap(&mut self, row: &LogRow) {
        if let Some(gap) = self.summary.gaps.last_mut()
            && let Some(duration_s) = row.value
        {
            // The start is rounded to a microsecond.
            gap.start_time_s = ((row.time.as_secs_f64() - duration_s) * 1e6).round() / 1e6;
            gap.duration_s = Some(duration_s);
        }
    }

    /// Adds a note for a change, which counts as applied unless the session ends before its mark.
    fn add_change_request(&mut self, row: &LogRow) {
        let change = ParameterChange {
            name: row.name.into(),
            value: row.detail.into(),
            is_applied: true,
        };
        self.summary.parameter_change_count += 1;
        self.pending_change_indices
            .push_back(self.summary.notes.len());
        self.summary
            .notes
            .push(SessionNote::from_change(row.time.as_secs_f64(), change));
    }

    fn add_ending(&mut self, reason: EndReason, fault: &str) {
        for index in self.pending_change_indices.drain(..) {
            self.summary.notes[index].mark_unapplied();
            self.summary.parameter_change_count -= 1;
        }
        self.summary.ending = Some(reason);
        self.summary.fault = if fault.is_empty() {
            None
        } else {
            Some(fault.into())
        };
    }

    fn add_response(&mut self, row: &AnnotatedRow) {
        self.cumulative_record.record_response(row.time, row.name);
        if let Some(count) = find_by_name(&mut self.summary.responses, row.name) {
            *count += 1;
        }
        if let Some(option_index) = row.option_index
            && let Some(allocation) = &mut self.summary.choice
            && let Some(choice) = &self.layout.choice
        {
            allocation.add_response(row, option_index, choice.preference_window);
        }
    }

    fn add_output_edge(&mut self, row: &AnnotatedRow) {
        let Some(device_index) = row.device_index else {
            return;
        };
        let device = &self.layout.devices[device_index];
        if !device.has_counted_pulses() {
            return;
        }
        let summary = &mut self.summary;
        if let Some(totals) = find_by_name(&mut summary.delivery_totals, row.name) {
            totals.add_output_row(row, device, self.layout.weight_g);
        }
        if row.event != LogEvent::Output(true) {
            return;
        }
        if let Some(count) = find_by_name(&mut summary.pulses, row.name) {
            *count += 1;
        }
        let Some(kind) = device.reinforcer_kind() else {
            return;
        };
        let is_manual = row.delivery.is_some_and(|delivery| delivery.is_manual);
        if device.is_food {
            summary.pellet_count += 1;
            summary.manual_pellet_count += u32::from(is_manual);
        }
        if row.late_delivery_delay().is_some() {
            add_count(&mut summary.late_deliveries, row.name, 1);
        }
        if is_manual {
            self.cumulative_record.record_unearned_reinforcer(row.time);
        } else {
            self.cumulative_record.record_reinforcer(row.time);
        }
        // An option is credited once for each delivery, and never for a punisher.
        if kind.is_reinforcer()
            && let Some(delivery) = row.delivery
            && delivery.delivered_pulse_count == 0
            && let Some(option_index) = delivery.option_index
            && let Some(allocation) = &mut summary.choice
        {
            allocation.reinforcers[option_index] += 1;
        }
    }
}

impl ChoiceAllocation {
    /// Adds a response, which counts towards preference only within `preference_window`, if any.
    fn add_response(
        &mut self,
        row: &AnnotatedRow,
        option_index: usize,
        preference_window: Option<Micros>,
    ) {
        self.responses[option_index] += 1;
        if preference_window.is_none_or(|window| row.session_clock < window) {
            self.scored_responses[option_index] += 1;
            let [first_count, second_count] = self.scored_responses.map(f64::from);
            self.preference = Some(first_count / (first_count + second_count));
        }
        if let Some(visit) = row.previous_response_visit {
            // The sum is taken in whole microseconds, so that rounding errors do not accumulate.
            let total_s = &mut self.time_s[visit.option_index];
            let interval = row.session_clock - visit.last_response_clock;
            *total_s = (Micros::from_secs_f64(*total_s) + interval).as_secs_f64();
            self.changeovers += u32::from(visit.option_index != option_index);
        }
    }
}

/// The distribution of a session's reaction latencies.
#[derive(Clone, Debug, Default)]
struct ReactionLatencyHistogram {
    counts_by_latency_us: BTreeMap<u64, u32>,
    reaction_count: u32,
    slow_path_count: u32,
}

impl ReactionLatencyHistogram {
    fn add_reaction(&mut self, path: StepPath, latency: Micros) {
        self.reaction_count += 1;
        self.slow_path_count += u32::from(path == StepPath::Pc);
        *self.counts_by_latency_us.entry(latency.0).or_default() += 1;
    }

    fn summarize(&self) -> ReactionLatency {
        ReactionLatency {
            reaction_count: self.reaction_count,
            median_us: self.find_upper_median_us(),
            max_us: self.counts_by_latency_us.keys().next_back().copied(),
            slow_path_count: self.slow_path_count,
        }
    }

    fn find_upper_median_us(&self) -> Option<u64> {
        let mut cumulative_count = 0;
        for (&latency_us, count) in &self.counts_by_latency_us {
            cumulative_count += count;
            if cumulative_count > self.reaction_count / 2 {
                return Some(latency_us);
            }
        }
        None
    }
}

/// Returns the value for `name`. There are so few names that a linear search beats hashing.
fn find_by_name<'m, T>(map: &'m mut IndexMap<String, T>, name: &str) -> Option<&'m mut T> {
    let (_, value) = map.iter_mut().find(|(key, _)| *key == name)?;
    Some(value)
}

fn add_count(counts: &mut CountsByName, name: &str, count: u32) {
    if let Some(total) = find_by_name(counts, name) {
        *total = total.saturating_add(count);
    } else {
        counts.insert(name.into(), count);
    }
}

/// Returns a counter's value as JSON: `number` if there is one, or else `text`, or null if that is
/// empty. A whole number becomes an integer.
pub fn counter_to_json(number: Option<f64>, text: &str) -> serde_json::Value {
    match number {
        Some(number) if number == f64::from(number as i32) => (number as i32).into(),
        Some(number) => number.into(),
        None if text.is_empty() => serde_json::Value::Null,
        None => text.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_median_of_an_even_count_is_the_upper_one() {
        let mut histogram = ReactionLatencyHistogram::default();
        for latency_us in [30, 10, 20] {
            histogram.add_reaction(StepPath::Table, Micros(latency_us));
        }
        histogram.add_reaction(StepPath::Pc, Micros(900));
        let expected = ReactionLatency {
            reaction_count: 4,
            median_us: Some(30),
            max_us: Some(900),
            slow_path_count: 1,
        };
        assert_eq!(histogram.summarize(), expected);
    }
}
