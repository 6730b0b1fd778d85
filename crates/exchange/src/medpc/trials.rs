//! Divides imported events into trials, and evaluates each trial's columns.
//!
//! The doc comments of [`TrialsEntry`] and [`ColumnEntry`] are published in the JSON schema.

use super::packing::EventFormat;
use super::time_check::CodedEvent;
use indexmap::IndexMap;
use operant_board::Micros;
use operant_formats::document::{DiagnosticCollector, NamedEntries, OneOrMany, iter_entries};
use operant_protocol::protocol_file::RawExpr;
use operant_protocol::validate_column_name;
use operant_session::log::{LogRow, RowKind};
use schemars::JsonSchema;
use serde::Deserialize;

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct TrialsEntry {
    /// Each of these codes begins a trial.
    begin: OneOrMany<RawExpr>,
    /// A trial counts only once one of these comes. Default: it lasts until the next begins.
    end: Option<OneOrMany<RawExpr>>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ColumnEntry {
    /// A number or a word for each code. The first of them to come in the trial gives the cell.
    first: Option<NamedEntries<RawExpr>>,
    /// How many times these codes come in the trial.
    count: Option<OneOrMany<RawExpr>>,
    /// Seconds from the trial's beginning to the first of these codes.
    #[serde(rename = "time_to")]
    latency_end_codes: Option<OneOrMany<RawExpr>>,
    /// Count the seconds from the first of these codes instead.
    #[serde(rename = "after")]
    latency_start_codes: Option<OneOrMany<RawExpr>>,
    /// The cell when no such code comes. Default: it is empty.
    otherwise: Option<RawExpr>,
}

/// The codes that delimit trials, and the columns of the trial table.
#[derive(Clone, Debug, Default)]
pub(super) struct TrialRules {
    begin_codes: Vec<u32>,
    /// The codes that complete a trial. If there are none, a trial lasts until the next begins.
    end_codes: Vec<u32>,
    pub columns: IndexMap<String, TrialColumn>,
}

/// How one column's cell is computed from the events of a trial.
#[derive(Clone, Debug)]
pub(super) struct TrialColumn {
    rule: ColumnRule,
    codes: Vec<u32>,
    /// The cell of a trial for which `rule` gives none.
    default_value: Option<String>,
}

#[derive(Clone, Debug)]
enum ColumnRule {
    /// The value of whichever code occurs first. `values` is parallel to the column's codes.
    FirstValue { values: Vec<String> },
    /// The number of occurrences of the codes.
    Count,
    /// The seconds to the first of the codes, from the first of `start_codes` or the trial's start.
    Latency { start_codes: Vec<u32> },
}

impl TrialRules {
    /// Builds the rules of a profile's `[trials]` and `[columns]`, adding errors to `diagnostics`.
    pub(super) fn from_entries(
        trials: Option<&TrialsEntry>,
        columns: &Option<NamedEntries<ColumnEntry>>,
        format: &EventFormat,
        diagnostics: &mut DiagnosticCollector,
    ) -> Self {
        let mut rules = Self::default();
        if let Some(trials) = trials {
            rules.begin_codes = parse_codes(&trials.begin, format, diagnostics);
            if let Some(end) = &trials.end {
                rules.end_codes = parse_codes(end, format, diagnostics);
            }
        }
        for (name, entry) in iter_entries(columns) {
            validate_column_name(name, diagnostics);
            if rules.begin_codes.is_empty() {
                let help = "add [trials], with the codes that `begin` one";
                diagnostics.add_error_with_help(name.span(), "a column needs trials", help);
            }
            let Some(column) = TrialColumn::from_entry(entry, format, diagnostics) else {
                let message =
                    "a column has one of `first`, `count` and `time_to`, which alone takes `after`";
                diagnostics.add_error(name.span(), message);
                continue;
            };
            rules.columns.insert(name.to_string(), column);
        }
        rules
    }

    /// Returns whether `code` delimits trials or is used by a column.
    pub(super) fn uses_code(&self, code: u32) -> bool {
        self.begin_codes.contains(&code)
            || self.end_codes.contains(&code)
            || self.columns.values().any(|column| column.uses_code(code))
    }
}

/// Returns the valid codes in `list`, and adds the others to `diagnostics`.
fn parse_codes(
    list: &OneOrMany<RawExpr>,
    format: &EventFormat,
    diagnostics: &mut DiagnosticCollector,
) -> Vec<u32> {
    list.iter()
        .filter_map(|code| format.parse_code(code, code.span(), diagnostics))
        .collect()
}

impl TrialColumn {
    /// Builds the column of `entry`, or returns `None` if its keys do not make exactly one rule.
    fn from_entry(
        entry: &ColumnEntry,
        format: &EventFormat,
        diagnostics: &mut DiagnosticCollector,
    ) -> Option<Self> {
        let mut codes = Vec::new();
        let rule = match (
            &entry.first,
            &entry.count,
            &entry.latency_end_codes,
            &entry.latency_start_codes,
        ) {
            (Some(values_by_code), None, None, None) => {
                let mut values = Vec::new();
                for (key, value) in values_by_code.iter() {
                    if let Some(code) = format.parse_code(key, key.span(), diagnostics) {
                        codes.push(code);
                        values.push(value.to_string());
                    }
                }
                ColumnRule::FirstValue { values }
            }
            (None, Some(counted), None, None) => {
                codes = parse_codes(counted, format, diagnostics);
                ColumnRule::Count
            }
            (None, None, Some(time_to), after) => {
                let start_codes = match after {
                    Some(after) => parse_codes(after, format, diagnostics),
                    None => Vec::new(),
                };
                codes = parse_codes(time_to, format, diagnostics);
                ColumnRule::Latency { start_codes }
            }
            _ => return None,
        };
        let default_value = entry.otherwise.as_ref().map(|value| value.to_string());
        Some(Self {
            rule,
            codes,
            default_value,
        })
    }

    fn uses_code(&self, code: u32) -> bool {
        self.codes.contains(&code)
            || matches!(&self.rule, ColumnRule::Latency { start_codes } if start_codes.contains(&code))
    }

    /// Returns the literal values that the column's cells can hold.
    pub(super) fn iter_cell_values(&self) -> impl Iterator<Item = &String> {
        let values = match &self.rule {
            ColumnRule::FirstValue { values } => values.as_slice(),
            _ => &[],
        };
        values.iter().chain(&self.default_value)
    }

    /// Returns the log row of the cell in column `name` for `trial`, or `None` if it is empty.
    fn evaluate<'a>(&'a self, name: &'a str, trial: &[CodedEvent]) -> Option<LogRow<'a>> {
        let row = LogRow::new(RowKind::Column, name);
        match &self.rule {
            ColumnRule::FirstValue { values } => {
                for event in trial {
                    if let Some(index) = self.codes.iter().position(|&code| code == event.code) {
                        return Some(fill_cell(row, &values[index]));
                    }
                }
            }
            ColumnRule::Count => {
                let count = trial
                    .iter()
                    .filter(|event| self.codes.contains(&event.code))
                    .count();
                return Some(row.with_value(count as u32));
            }
            ColumnRule::Latency { start_codes } => {
                if let Some(latency) = self.measure_latency(start_codes, trial) {
                    return Some(row.with_value(latency.as_secs_f64()));
                }
            }
        }
        Some(fill_cell(row, self.default_value.as_ref()?))
    }

    fn measure_latency(&self, start_codes: &[u32], trial: &[CodedEvent]) -> Option<Micros> {
        let start_index = trial
            .iter()
            .position(|event| start_codes.is_empty() || start_codes.contains(&event.code))?;
        let end = trial[start_index..]
            .iter()
            .find(|event| self.codes.contains(&event.code))?;
        Some(end.time - trial[start_index].time)
    }
}

/// Returns `row` with `text` as its value if that is a finite number, or else as its detail.
fn fill_cell<'a>(row: LogRow<'a>, text: &'a str) -> LogRow<'a> {
    match text.parse::<f64>() {
        Ok(number) if number.is_finite() => row.with_value(number),
        _ => row.with_detail(text),
    }
}

/// Follows a session's events, and appends the rows that begin and record trials.
pub(super) struct TrialTracker<'a> {
    rules: &'a TrialRules,
    /// The index of the event that began the trial in progress.
    start_index: Option<usize>,
    /// Whether that trial has had an end code. Later events on the same tick are still part of it.
    has_end_code: bool,
}

impl<'a> TrialTracker<'a> {
    pub(super) fn new(rules: &'a TrialRules) -> Self {
        Self {
            rules,
            start_index: None,
            has_end_code: false,
        }
    }

    /// Appends the rows that precede those of `events[index]`, which does not end the session.
    pub(super) fn handle_event(
        &mut self,
        events: &[CodedEvent],
        index: usize,
        rows: &mut Vec<LogRow<'a>>,
    ) {
        let CodedEvent { time, code, .. } = events[index];
        let begins_trial = self.rules.begin_codes.contains(&code);
        if begins_trial || (self.has_end_code && time > events[index - 1].time) {
            self.close_trial(&events[..index], time, rows);
        }
        if begins_trial {
            self.start_index = Some(index);
            rows.push(LogRow::new(RowKind::Trial, "begin").with_times(time, time));
        }
        self.check_for_end_code(code);
    }

    /// Appends the rows that precede those of `events[index]`, which ends the session.
    pub(super) fn handle_session_end(
        &mut self,
        events: &[CodedEvent],
        index: usize,
        rows: &mut Vec<LogRow<'a>>,
    ) {
        self.check_for_end_code(events[index].code);
        self.close_trial(&events[..index], events[index].time, rows);
    }

    fn check_for_end_code(&mut self, code: u32) {
        self.has_end_code |= self.start_index.is_some() && self.rules.end_codes.contains(&code);
    }

    /// Closes the trial in progress after `past_events`, and records it unless it is incomplete.
    ///
    /// A trial with an end code is recorded at the time of its last event, and any other at `now`.
    pub(super) fn close_trial(
        &mut self,
        past_events: &[CodedEvent],
        now: Micros,
        rows: &mut Vec<LogRow<'a>>,
    ) {
        let has_end_code = std::mem::take(&mut self.has_end_code);
        let Some(start_index) = self.start_index.take() else {
            return;
        };
        if !has_end_code && !self.rules.end_codes.is_empty() {
            return;
        }
        let time = match past_events.last() {
            Some(last_event) if has_end_code => last_event.time,
            _ => now,
        };
        for (name, column) in &self.rules.columns {
            if let Some(row) = column.evaluate(name, &past_events[start_index..]) {
                rows.push(row.with_times(time, time));
            }
        }
        rows.push(LogRow::new(RowKind::Trial, "record").with_times(time, time));
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::{create_session, parse_profile};

    #[test]
    fn only_a_trial_with_an_end_code_is_recorded() {
        let profile = parse_profile(
            "[codes]\n2 = { response = \"lever\" }\n[trials]\nbegin = 1\nend = 3\n\
             [columns]\npress_count = { count = 2 }\nfirst_press_s = { time_to = 2 }",
        );
        let session = create_session("1.001 4.002 6.003 6.002 9.001 10.002");
        let events = profile.format.decode_events(&session).unwrap().events;
        let rows = profile.build_log_rows(&session, &events, &[]).unwrap();
        let cells: Vec<_> = rows
            .iter()
            .filter(|row| row.kind == RowKind::Column)
            .map(|row| (row.name, row.value))
            .collect();
        assert_eq!(
            cells,
            [("press_count", Some(2.0)), ("first_press_s", Some(3.0))]
        );
    }
}
