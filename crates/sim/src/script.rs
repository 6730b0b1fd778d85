//! Plays input edges at set times, whatever the chamber does.

use crate::{InputEdge, InputSource};
use anyhow::Result;
use operant_board::{InputLine, InputSet, Micros};
use operant_formats::document::{format_suggestion, normalize_name};
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_protocol::Wiring;
use operant_protocol::duration::MAX_DURATION;
use operant_session::log::RowKind;
use std::path::Path;

/// A list of input edges, which are played in order of time.
#[derive(Clone, Debug, Default)]
pub struct InputScript {
    edges: Vec<InputEdge>,
    next_index: usize,
}

impl InputScript {
    /// Returns a script of `edges`. Edges at the same time keep their order.
    pub fn new(mut edges: Vec<InputEdge>) -> Self {
        edges.sort_by_key(|edge| edge.at);
        Self {
            edges,
            next_index: 0,
        }
    }

    /// Reads a table of `time_s,name,value`, or the `input` rows of a session's `events.csv`.
    ///
    /// Fails if a cell is invalid, or an input becomes active twice with no release between.
    pub fn from_csv_file(path: &Path, dialect: &Dialect, wiring: &Wiring) -> Result<Self> {
        let table = CsvTable::read_with_dialect(path, Some(dialect), &["time_s", "name", "value"])?;
        let time_column = table.require_column("time_s")?;
        let name_column = table.require_column("name")?;
        let value_column = table.require_column("value")?;
        let kind_column = table.find_column("kind")?;

        let mut edges_and_rows = Vec::new();
        for row in table.rows() {
            if let Some(kind_column) = kind_column
                && parse_row_kind(row, kind_column)? != RowKind::Input
            {
                continue;
            }
            let edge = InputEdge {
                at: parse_time(row, time_column)?,
                line: parse_input_line(row, name_column, wiring)?,
                is_active: row.parse_bool(value_column)?,
            };
            edges_and_rows.push((edge, row));
        }
        edges_and_rows.sort_by_key(|(edge, _)| edge.at);

        let mut edges = Vec::new();
        let mut active_inputs = InputSet::EMPTY;
        for (edge, row) in edges_and_rows {
            // A list of presses with no releases would otherwise be one long press.
            if edge.is_active && active_inputs.contains(edge.line) {
                let cause = "it is at 1 already: each 1 needs a 0 after it";
                return Err(row.make_cell_error(name_column, cause));
            }
            active_inputs.set(edge.line, edge.is_active);
            edges.push(edge);
        }
        Ok(Self::new(edges))
    }
}

fn parse_row_kind(row: CsvRow, column: ColumnIndex) -> Result<RowKind> {
    let text = row.get_text(column).to_lowercase();
    text.parse()
        .map_err(|_| row.make_cell_error(column, "a log has no such kind of row; write `input`"))
}

fn parse_time(row: CsvRow, column: ColumnIndex) -> Result<Micros> {
    let seconds = row.parse_number(column)?;
    if !(0.0..=MAX_DURATION.as_secs_f64()).contains(&seconds) {
        return Err(row.make_cell_error(column, "it is not between zero and 31 days"));
    }
    Ok(Micros::from_secs_f64(seconds))
}

fn parse_input_line(row: CsvRow, column: ColumnIndex, wiring: &Wiring) -> Result<InputLine> {
    let name = normalize_name(row.get_text(column)).replace(' ', "_");
    for device in &wiring.devices {
        if let Some(line) = device.input
            && device.name.eq_ignore_ascii_case(&name)
        {
            return Ok(line);
        }
    }
    let input_names = wiring
        .devices
        .iter()
        .filter(|device| device.input.is_some())
        .map(|device| device.name.as_str());
    let suggestion = format_suggestion(&name, input_names);
    let cause = format!("it is not an input of the wiring{suggestion}");
    Err(row.make_cell_error(column, cause))
}

impl InputSource for InputScript {
    fn start_stream(&mut self, now: Micros) -> InputSet {
        self.next_index = self.edges.partition_point(|edge| edge.at < now);
        let mut active_inputs = InputSet::EMPTY;
        for edge in &self.edges[..self.next_index] {
            active_inputs.set(edge.line, edge.is_active);
        }
        active_inputs
    }

    fn next_action_time(&self) -> Micros {
        match self.edges.get(self.next_index) {
            Some(edge) => edge.at,
            None => Micros::NEVER,
        }
    }

    fn perform_next_action(&mut self) -> Option<InputEdge> {
        let edge = *self.edges.get(self.next_index)?;
        self.next_index += 1;
        Some(edge)
    }
}
