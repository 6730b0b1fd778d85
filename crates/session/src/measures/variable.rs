//! The values that a protocol's variable had during a session.

use super::parameter::parse_parameter_as_number;
use super::timeline::EventStamp;
use super::{FactorLevel, MeasuredSession};
use crate::log::{LogEvent, LogRow, PARAMETER_CHANGE_MARK_NAME, RowKind};
use anyhow::{Context, Result};
use operant_board::Micros;
use std::collections::VecDeque;

/// Each value of a variable with the point at which it began, in order. Adjacent values differ.
#[derive(Debug, Default)]
pub(super) struct VariableHistory {
    values: Vec<(EventStamp, FactorLevel)>,
}

impl VariableHistory {
    /// Reads the history of the variable `name`, up to but not including the time `end`.
    ///
    /// Fails if the log cannot be read, or the stored protocol does not compile.
    pub(super) fn read(run: MeasuredSession, name: &str, end: Micros) -> Result<Self> {
        let mut history = Self::default();
        history.assign(EventStamp::default(), read_initial_level(run, name)?);
        let mut assignments = AssignmentFinder {
            variable_name: name,
            pending_operator_values: VecDeque::new(),
        };
        let kinds = [RowKind::Set, RowKind::Request, RowKind::Mark];
        run.directory
            .open_log()?
            .with_kind_filter(&kinds)
            .for_each_row(|row| {
                if let Some(level) = assignments.detect_assigned_value(row)
                    && row.time < end
                {
                    let stamp = EventStamp {
                        time: row.time,
                        session_clock: row.session_clock,
                        trial_number: 0,
                    };
                    history.assign(stamp, level);
                }
            })?;
        Ok(history)
    }

    /// Appends a value, which replaces any that was assigned at the same time.
    fn assign(&mut self, stamp: EventStamp, level: FactorLevel) {
        self.values.pop_if(|(start, _)| start.time == stamp.time);
        if self.values.last().is_none_or(|(_, last)| *last != level) {
            self.values.push((stamp, level));
        }
    }

    /// Returns the variable's value at `time`, after any assignment at that time.
    pub(super) fn get_level(&self, time: Micros) -> Option<&FactorLevel> {
        let count = self.values.partition_point(|(start, _)| start.time <= time);
        let (_, level) = self.values[..count].last()?;
        Some(level)
    }

    /// Returns the point at which each value began.
    pub(super) fn iter_value_start_stamps(&self) -> impl Iterator<Item = EventStamp> {
        self.values.iter().map(|(start, _)| *start)
    }
}

/// Returns the variable's value at the session's start, which the log does not have.
fn read_initial_level(run: MeasuredSession, name: &str) -> Result<FactorLevel> {
    let program = run.directory.read_program_source(run.header)?.compile()?;
    let variable = program
        .variables
        .iter()
        .find(|variable| variable.name == name)
        .with_context(|| format!("the protocol of {} has no variable `{name}`", run.directory))?;
    let (number, word) = program.to_number_or_text(variable.initial_value);
    Ok(create_level(number, word))
}

fn create_level(number: Option<f64>, word: &str) -> FactorLevel {
    match number {
        Some(number) => FactorLevel::from_number(number),
        None => FactorLevel::from_word(word),
    }
}

/// A finder of the rows at which the protocol or the operator assigned one variable.
struct AssignmentFinder<'n> {
    variable_name: &'n str,
    /// The operator's pending requests, oldest first. One for another name is `None`.
    pending_operator_values: VecDeque<Option<FactorLevel>>,
}

impl AssignmentFinder<'_> {
    /// Returns the value that the variable took at `row`, if it took one.
    fn detect_assigned_value(&mut self, row: &LogRow) -> Option<FactorLevel> {
        match row.parse_event()? {
            LogEvent::VariableAssigned if row.name == self.variable_name => {
                Some(create_level(row.value, row.detail))
            }
            LogEvent::Mark(_) if row.name == PARAMETER_CHANGE_MARK_NAME => {
                self.pending_operator_values.pop_front()?
            }
            LogEvent::ParameterChangeRequested => {
                let mut level = None;
                if row.name == self.variable_name {
                    level = Some(create_level(
                        parse_parameter_as_number(row.detail),
                        row.detail,
                    ));
                }
                self.pending_operator_values.push_back(level);
                None
            }
            _ => None,
        }
    }
}
