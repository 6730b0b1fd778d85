//! Measures of a lab's own table, or of an exported one. Each row is taken for a trial.

use super::attribute::AttributeValue;
use super::columns::NumericTrialTable;
use super::observe::evaluate_session_query;
use crate::measures::{FactorLevel, LabelReader, MeasureCache, SessionLabels, SessionObservations};
use anyhow::{Context, Result, bail, ensure};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_protocol::Formula;
use operant_protocol::formula::{OperandTypeContext, PREVIOUS_TRIAL_PREFIX};
use operant_protocol::query::{ObservationUnit, Query};
use rayon::prelude::*;
use std::path::Path;
use std::sync::Arc;

/// Evaluates `query` on each session in the CSV file at `path`, which is read with `dialect`.
///
/// Fails if `query` has an event window or an invalid expression, or if the table is invalid.
pub fn evaluate_query_on_csv(
    path: &Path,
    dialect: &Dialect,
    query: &Query,
) -> Result<Vec<SessionObservations>> {
    ensure!(
        query.window.is_none(),
        "a table has no events to count time from; name a data folder"
    );
    let formulas = MeasureCache::default().parse_query_formulas(query)?;
    let mut names = IndexSet::new();
    for name in formulas.iter().flat_map(|formula| &formula.names) {
        names.insert(name.trim_start_matches(PREVIOUS_TRIAL_PREFIX));
    }
    if query.bin_width.is_some() {
        names.insert("time_s");
    }
    let header_names = names.iter().copied().chain(["subject"]).collect_vec();
    let table = CsvTable::read_with_any_columns(path, dialect, &header_names)?;
    if query.bin_width.is_some() {
        table.require_column("time_s")?;
    }

    let sessions = read_sessions(&table)?;
    let mut evaluator = TableEvaluator {
        table: &table,
        query,
        formulas: &formulas,
        columns: IndexMap::new(),
    };
    for name in names {
        if let Some(column) = table.find_column(name)? {
            let role = infer_column_scope(&table, column, &sessions);
            evaluator.columns.insert(name, (column, role));
        }
    }
    sessions
        .par_iter()
        .map(|session| evaluator.observe_session(session))
        .collect()
}

/// The rows of one session of a table.
struct TableSession<'t> {
    labels: SessionLabels,
    rows: Vec<CsvRow<'t>>,
}

/// Returns the sessions of `table`, in order of first appearance.
fn read_sessions(table: &CsvTable) -> Result<Vec<TableSession<'_>>> {
    let (first_column, _) = table.columns().next().context("the table has no columns")?;
    let mut label_reader = LabelReader::new(table, "session", first_column)?;
    let mut labelled_rows = Vec::with_capacity(table.rows().len());
    for row in table.rows() {
        labelled_rows.push((label_reader.read(row)?, row));
    }
    let mut rows_by_session = IndexMap::<_, Vec<_>>::new();
    for run in labelled_rows.chunk_by(|a, b| Arc::ptr_eq(&a.0, &b.0)) {
        let labels = &run[0].0;
        let key = (
            &labels.subject,
            &labels.session,
            labels.number_in_phase,
            &labels.group,
            &labels.phase,
            labels.date,
            labels.is_included_in_analysis,
        );
        rows_by_session.entry(key).or_default().extend(run);
    }
    let trial_column = table.find_column("trial")?;
    let mut sessions = Vec::new();
    for rows in rows_by_session.values() {
        sessions.extend(split_by_condition(rows, trial_column));
    }
    Ok(sessions)
}

/// Divides `rows`, which agree in all their labels but the condition, into sessions.
///
/// They are one session, unless they have no session name or each condition counts its own trials.
fn split_by_condition<'t>(
    rows: &[&(Arc<SessionLabels>, CsvRow<'t>)],
    trial_column: Option<ColumnIndex>,
) -> Vec<TableSession<'t>> {
    let mut sessions = IndexMap::new();
    for (labels, row) in rows {
        let session = sessions
            .entry(&labels.condition)
            .or_insert_with(|| TableSession {
                labels: SessionLabels::clone(labels),
                rows: Vec::new(),
            });
        session.rows.push(*row);
    }
    let mut labels = SessionLabels::clone(&rows[0].0);
    if sessions.len() == 1 || labels.session.is_empty() {
        return sessions.into_values().collect();
    }
    if let Some(column) = trial_column
        && !rows
            .iter()
            .map(|(_, row)| row.get_text(column))
            .all_unique()
    {
        return sessions.into_values().collect();
    }
    labels.condition = Some(SessionLabels::MIXED_LABEL.into());
    let rows = rows.iter().map(|(_, row)| *row).collect();
    vec![TableSession { labels, rows }]
}

/// What a column's cells describe.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum ColumnScope {
    /// Each trial, as `choice` does.
    Trial,
    /// The whole session, as `treatment` does.
    Session,
    /// The subject, in an exported table. An empty cell is the level `unknown`.
    Attribute,
}

/// Returns the role of `column`. In a table that is not an export, it is inferred from `sessions`.
fn infer_column_scope(
    table: &CsvTable,
    column: ColumnIndex,
    sessions: &[TableSession],
) -> ColumnScope {
    // An export has its labels up to `scored`, its attributes, `session_number`, and then trials.
    if let Some(index) = table.columns().position(|(other, _)| other == column)
        && let Some(scored_index) = find_column_index(table, "scored")
        && let Some(number_index) = find_column_index(table, LabelReader::SESSION_NUMBER_COLUMN)
        && scored_index < number_index
        && find_column_index(table, "trial") == Some(number_index + 1)
    {
        if index > number_index {
            return ColumnScope::Trial;
        }
        if scored_index < index
            && index < number_index
            && is_constant_within_sessions(column, sessions)
        {
            return ColumnScope::Attribute;
        }
    }
    if is_constant_within_sessions(column, sessions) {
        ColumnScope::Session
    } else {
        ColumnScope::Trial
    }
}

fn find_column_index(table: &CsvTable, name: &str) -> Option<usize> {
    table.columns().position(|(_, header)| header == name)
}

/// Returns whether `column` has a single value within each of `sessions`.
fn is_constant_within_sessions(column: ColumnIndex, sessions: &[TableSession]) -> bool {
    sessions.iter().all(|session| {
        session
            .rows
            .iter()
            .map(|row| row.get_text(column))
            .all_equal()
    })
}

/// Evaluates one query on the sessions of one table.
struct TableEvaluator<'a> {
    table: &'a CsvTable,
    query: &'a Query,
    /// The query's values, then its factors, and then its condition.
    formulas: &'a [Arc<Formula>],
    /// The columns that the query uses, by name.
    columns: IndexMap<&'a str, (ColumnIndex, ColumnScope)>,
}

impl TableEvaluator<'_> {
    fn observe_session(&self, session: &TableSession) -> Result<SessionObservations> {
        let columns = self.read_columns(&session.rows)?;
        let labels = session.labels.clone();
        let mut observed =
            evaluate_session_query(None, Some(columns), self.query, self.formulas, labels)?;
        self.apply_session_filter_and_factors(session, &mut observed)?;
        let headers = self.table.columns().map(|(_, header)| header.to_owned());
        observed.suggested_names = headers.collect();
        Ok(observed)
    }

    fn get_factors(&self) -> &[Arc<Formula>] {
        &self.formulas[self.query.measures.len()..][..self.query.factors.len()]
    }

    /// Returns each way in which the query computes with the column `name`.
    ///
    /// A factor that is only the column's name computes nothing.
    fn list_column_type_contexts(&self, name: &str) -> Vec<OperandTypeContext> {
        let factor_indices =
            self.query.measures.len()..self.query.measures.len() + self.query.factors.len();
        let mut uses = Vec::new();
        for (index, formula) in self.formulas.iter().enumerate() {
            if !(factor_indices.contains(&index) && formula.is_single_name()) {
                uses.extend(formula.iter_operand_type_contexts(name));
            }
        }
        uses
    }

    /// Reads the cells of `rows` that the query uses; fails on a word where a number is needed.
    fn read_columns(&self, rows: &[CsvRow]) -> Result<NumericTrialTable> {
        let mut columns = NumericTrialTable::default();
        columns.row_count = rows.len();
        for (&name, &(column, role)) in &self.columns {
            let uses = self.list_column_type_contexts(name);
            if role == ColumnScope::Attribute && uses.is_empty() {
                let level = AttributeValue::parse(rows[0].get_text(column)).to_level();
                let cell = match &level.word {
                    Some(word) => columns.intern_word(word),
                    None => level.numeric_sort_key,
                };
                columns
                    .values_by_column
                    .insert(name.into(), vec![cell; rows.len()]);
                continue;
            }
            columns.add_csv_column(name, rows, column);
            if uses.is_empty() {
                continue;
            }
            // A typing error in a column of numbers would otherwise be dropped with no message.
            let allows_words = uses
                .iter()
                .all(|&usage| usage == OperandTypeContext::Equality);
            for (row, &cell) in rows.iter().zip(&columns.values_by_column[name]) {
                if NumericTrialTable::is_word_code(cell)
                    && (!allows_words || row.get_text(column).parse::<f64>().is_ok())
                {
                    row.parse_number(column)?;
                    bail!(row.make_cell_error(column, "it is out of range"));
                }
            }
        }
        Ok(columns)
    }

    /// Returns whether `formula` uses columns, and all of them describe the whole session.
    fn is_session_wide(&self, formula: &Formula) -> bool {
        let mut uses_column = false;
        for name in &formula.names {
            match self
                .columns
                .get(name.trim_start_matches(PREVIOUS_TRIAL_PREFIX))
            {
                Some((_, ColumnScope::Trial)) => return false,
                Some(_) if name.starts_with(PREVIOUS_TRIAL_PREFIX) => return false,
                Some(_) => uses_column = true,
                None => {}
            }
        }
        uses_column
    }

    /// Applies the condition and the factors that describe the whole of `session`.
    ///
    /// Otherwise they would be taken to vary by trial, and the session would get a count of 0 at
    /// every other level: a male would count as a female that did nothing.
    fn apply_session_filter_and_factors(
        &self,
        session: &TableSession,
        observed: &mut SessionObservations,
    ) -> Result<()> {
        if self.query.trial_filter.is_some()
            && let Some(condition) = self.formulas.last()
            && self.is_session_wide(condition)
        {
            let value = self.evaluate_on_first_row(condition, session)?;
            if value.is_none_or(|level| level.numeric_sort_key == 0.0) {
                observed.observations.clear();
                observed.session_wide_factor_levels.clear();
            }
        }
        for (index, factor) in self.get_factors().iter().enumerate() {
            let varies_by_trial =
                matches!(observed.session_wide_factor_levels.get(index), Some(None));
            if varies_by_trial && self.is_session_wide(factor) {
                match self.evaluate_on_first_row(factor, session)? {
                    Some(level) => observed.session_wide_factor_levels[index] = Some(level),
                    None => observed.session_wide_factor_levels.clear(),
                }
            }
        }
        Ok(())
    }

    /// Returns the value of `formula` on the first row of `session`, or `None` if it is missing.
    fn evaluate_on_first_row(
        &self,
        formula: &Arc<Formula>,
        session: &TableSession,
    ) -> Result<Option<FactorLevel>> {
        let query = Query {
            factors: vec![formula.text().into()],
            observation_unit: ObservationUnit::Trial,
            ..Query::default()
        };
        let columns = self.read_columns(&session.rows[..1])?;
        let formulas = std::slice::from_ref(formula);
        let labels = session.labels.clone();
        let observed = evaluate_session_query(None, Some(columns), &query, formulas, labels)?;
        Ok(observed
            .observations
            .first()
            .map(|cell| cell.factor_levels[0].clone()))
    }
}
