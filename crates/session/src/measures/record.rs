//! The data of one session, each file of which is read when it is first needed.
//!
//! A failed read yields empty data, so that evaluation need not handle errors. Every value is then
//! invalid: call [`LazySessionData::take_deferred_read_error`] before using any.

use super::interval::{Interval, IntervalSet};
use super::response_table::{ResponseRow, ResponseTable};
use super::timeline::{EventStamp, Timeline};
use super::timeline_reader::{ResponseFilter, read_full_timeline, read_response_timeline};
use super::{MeasuredSession, NumericTrialTable, ProtocolSymbols};
use crate::log::{ParameterChange, SessionGap};
use anyhow::Result;
use operant_board::{Micros, SafeCause};
use std::cell::{Cell, OnceCell, RefCell};
use std::sync::Arc;

/// A session that was run or imported, or one session's rows of a table.
#[derive(Default)]
pub(super) struct LazySessionData<'s> {
    /// The closed session, or `None` for a table.
    pub session: Option<MeasuredSession<'s>>,
    /// The session's end. Its trial number is unused.
    pub session_end: EventStamp,
    /// All time but the gaps, in which the chamber was safe.
    pub non_gap_intervals: IntervalSet,
    /// The response in each row, if the rows are responses and not trials.
    pub response_rows: Option<Vec<ResponseRow>>,
    trial_table: OnceCell<Arc<NumericTrialTable>>,
    protocol_symbols: OnceCell<Arc<ProtocolSymbols>>,
    parameter_changes: OnceCell<Vec<ParameterChange>>,
    response_filter: RefCell<ResponseFilter>,
    needs_full_timeline: Cell<bool>,
    /// The timeline that `response_filter` selects, or `None` if it could not be read.
    response_timeline: OnceCell<Option<Timeline>>,
    full_timeline: OnceCell<Timeline>,
    first_error: RefCell<Option<anyhow::Error>>,
}

impl<'s> LazySessionData<'s> {
    pub(super) fn new(run: Option<MeasuredSession<'s>>) -> Self {
        let Some(run) = run else {
            return Self::default();
        };
        let end = EventStamp {
            time: Micros::from_secs_f64(run.summary.duration_s),
            session_clock: Micros::from_secs_f64(run.summary.session_clock_s),
            trial_number: 0,
        };
        Self {
            session: Some(run),
            session_end: end,
            non_gap_intervals: compute_non_gap_intervals(&run.summary.gaps, end.time),
            ..Self::default()
        }
    }

    /// Replaces the trial table with `columns`.
    pub(super) fn set_trial_table(&mut self, columns: NumericTrialTable) {
        self.trial_table = Arc::new(columns).into();
    }

    /// Replaces the trial table with one that has a row for each response.
    pub(super) fn set_response_table(&mut self, table: ResponseTable) {
        self.set_trial_table(table.columns);
        self.response_rows = Some(table.rows);
    }

    /// Fails with the error of the first file that could not be read, if there is one.
    pub(super) fn take_deferred_read_error(&self) -> Result<()> {
        match self.first_error.take() {
            Some(error) => Err(error),
            None => Ok(()),
        }
    }

    /// Returns the data in `result`; or else stores the error, and returns empty data.
    pub(super) fn unwrap_or_defer_error<T: Default>(&self, result: Result<T>) -> T {
        match result {
            Ok(data) => data,
            Err(error) => {
                self.first_error.borrow_mut().get_or_insert(error);
                T::default()
            }
        }
    }

    pub(super) fn get_protocol_symbols(&self) -> &ProtocolSymbols {
        self.protocol_symbols.get_or_init(|| match self.session {
            Some(run) => (run.load_protocol_symbols)(),
            None => Arc::default(),
        })
    }

    pub(super) fn get_trial_table(&self) -> &NumericTrialTable {
        self.trial_table.get_or_init(|| match self.session {
            Some(run) if run.summary.trial_count > 0 => {
                self.unwrap_or_defer_error((run.load_trial_table)())
            }
            _ => Arc::default(),
        })
    }

    /// Returns the number of rows in the trial table, without reading it.
    pub(super) fn count_rows(&self) -> usize {
        if let Some(columns) = self.trial_table.get() {
            return columns.row_count;
        }
        match self.session {
            Some(run) => run.summary.trial_count as usize,
            None => 0,
        }
    }

    /// Returns whether the trial table has a column called `name`, without reading it.
    pub(super) fn has_column(&self, name: &str) -> bool {
        if let Some(run) = self.session
            && (run.header.layout.trial_columns.contains_key(name)
                || ["trial", "time_s"].contains(&name))
        {
            return true;
        }
        match self.trial_table.get() {
            Some(columns) => columns.values_by_column.contains_key(name),
            None => false,
        }
    }

    /// Returns the index among the recorded trials of the one that `row` is, or is a response in.
    pub(super) fn find_trial_row(&self, row: usize) -> Option<usize> {
        match &self.response_rows {
            Some(response_rows) => response_rows.get(row)?.trial_row,
            None => Some(row),
        }
    }

    /// Returns the start of the trial that `row` is, or is a response in.
    pub(super) fn find_trial_start(&self, row: usize) -> Option<EventStamp> {
        let trials = &self.get_trial_and_response_timeline().recorded_trial_starts;
        trials.get(self.find_trial_row(row)?).copied()
    }

    /// Returns the index of the device that `name` is the name, parameter or role of.
    pub(super) fn resolve_device_index(&self, name: &str) -> Option<usize> {
        if let Some(index) = self.find_device_by_own_name(name) {
            return Some(index);
        }
        if let Some(param) = self.session?.header.params.get(name)
            && let Some(index) = self.find_device_by_own_name(&param.value)
        {
            return Some(index);
        }
        self.find_device_by_own_name(self.get_protocol_symbols().device_name_by_role.get(name)?)
    }

    fn find_device_by_own_name(&self, name: &str) -> Option<usize> {
        let devices = &self.session?.header.layout.devices;
        devices.iter().position(|device| device.name == name)
    }

    pub(super) fn has_state(&self, name: &str) -> bool {
        self.get_protocol_symbols()
            .part_index_by_state
            .contains_key(name)
    }

    /// Returns the changes of parameters that took effect, oldest first.
    pub(super) fn get_applied_parameter_changes(&self) -> &[ParameterChange] {
        self.parameter_changes.get_or_init(|| match self.session {
            Some(run) if run.summary.parameter_change_count > 0 => self.unwrap_or_defer_error(
                run.directory
                    .read_applied_parameter_changes(run.header, run.summary),
            ),
            _ => Vec::new(),
        })
    }

    /// Declares that the responses of `device` may be needed. Call it before reading any timeline.
    pub(super) fn request_responses(&self, device: usize) {
        self.response_filter
            .borrow_mut()
            .device_indices
            .insert(device);
    }

    /// Declares that the full timeline may be needed, so that the log is not read twice.
    pub(super) fn request_full_timeline(&self) {
        self.needs_full_timeline.set(true);
    }

    /// Declares that no trial will be needed. Call it before reading any timeline.
    pub(super) fn disable_trial_loading(&self) {
        self.response_filter.borrow_mut().skips_trials = true;
    }

    /// Returns a timeline that has at least the trials and the requested responses.
    pub(super) fn get_trial_and_response_timeline(&self) -> &Timeline {
        if !self.needs_full_timeline.get()
            && let Some(timeline) = self.response_timeline.get_or_init(|| self.read_responses())
        {
            return timeline;
        }
        // After a failure, the full read gives an error with the right line number.
        self.get_full_timeline()
    }

    fn read_responses(&self) -> Option<Timeline> {
        let run = self.session?;
        let filter = self.response_filter.borrow();
        read_response_timeline(run.directory, &run.header.layout, &filter).ok()
    }

    /// Returns a timeline that has every event.
    pub(super) fn get_full_timeline(&self) -> &Timeline {
        self.request_full_timeline();
        self.full_timeline.get_or_init(|| {
            let Some(run) = self.session else {
                return Timeline::default();
            };
            let layout = &run.header.layout;
            let naming = self.get_protocol_symbols();
            self.unwrap_or_defer_error(read_full_timeline(
                run.directory,
                layout,
                naming,
                self.session_end.time,
            ))
        })
    }
}

/// Returns all time but `gaps`, in a session that ended at `end`.
fn compute_non_gap_intervals(gaps: &[SessionGap], end: Micros) -> IntervalSet {
    let mut running_time = IntervalSet::default();
    let mut running_since = Micros::ZERO;
    for gap in gaps {
        let interval = convert_gap_to_interval(gap, end);
        running_time.push_clipped(Interval::new(running_since, interval.start));
        running_since = running_since.max(interval.end);
    }
    running_time.push_clipped(Interval::new(running_since, Micros::NEVER));
    running_time
}

fn convert_gap_to_interval(gap: &SessionGap, session_end: Micros) -> Interval {
    let mut start = Micros::from_secs_f64(gap.start_time_s);
    if let Some(length_s) = gap.duration_s {
        return Interval::new(start, start + Micros::from_secs_f64(length_s));
    }
    // Until the session resumes, a reset's gap is dated from the new stream, not the lost one.
    if matches!(gap.cause.parse(), Ok(SafeCause::Reset)) {
        start = start - Micros::from_secs_f64(gap.unknown_s);
    }
    Interval::new(start, session_end)
}
