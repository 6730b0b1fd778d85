//! The trial table, which has one row for each trial of a choice between two options.

use super::trial_order::OrderValidator;
use super::{
    LabelledRow, LabelledTable, SessionData, TableRow, read_integer_ignoring_prefix,
    read_optional_number,
};
use anyhow::{Result, bail};
use operant_formats::document::normalize_name;
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_protocol::catalog::DataRequirements;
use operant_session::measures::LabelReader;
use operant_stats::{ChoiceTrial, SubjectSeries};
use rayon::prelude::*;
use std::path::Path;
use std::sync::Arc;

const REQUIRED_COLUMNS: [&str; 5] = ["subject", "session", "trial", "choice", "reward"];

pub(crate) type TrialTable = LabelledTable<TrialRow>;

/// One trial of a choice between two options.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TrialRow {
    /// The trial's number, which rises through a session.
    pub(crate) trial: i32,
    /// Whether only one option was available.
    pub(crate) forced: bool,
    /// Whether option 1 was chosen, rather than option 0. `None` if the animal did not choose.
    pub(crate) chose_option_1: Option<bool>,
    /// The amount of the reward, if it was recorded.
    pub(crate) reward: Option<f64>,
    /// The session's `p_loss`.
    pub loss_probability: Option<f64>,
    /// The time from the outcome to the next head entry, in seconds.
    pub latency_s: Option<f64>,
}

impl TableRow for TrialRow {
    const REQUIREMENTS: DataRequirements = DataRequirements::CHOICE_TRIALS;

    fn read(path: &Path, dialect: Option<&Dialect>) -> Result<TrialTable> {
        let table = CsvTable::read_with_dialect(path, dialect, &REQUIRED_COLUMNS)?;
        let columns = TrialColumns::find(&table)?;
        let mut label_reader = LabelReader::new(&table, "session", columns.trial)?;
        let mut order_validator = OrderValidator::default();
        let mut rows = Vec::with_capacity(table.rows().len());
        for row in table.rows() {
            let labels = label_reader.read(row)?;
            let values = columns.read_trial(row)?;
            order_validator.validate_row(row, &labels, values.trial)?;
            rows.push(LabelledRow { labels, values });
        }
        Ok(LabelledTable { rows })
    }

    fn from_sessions(sessions: &[&dyn SessionData]) -> Result<TrialTable> {
        let rows_by_session: Vec<_> = sessions
            .par_iter()
            .map(|session| read_session_rows(*session))
            .collect::<Result<_>>()?;
        let rows = rows_by_session.into_iter().flatten().collect();
        Ok(LabelledTable { rows })
    }
}

impl TrialRow {
    /// Clears the value that comes from `column`, if a trial can do without it.
    fn clear_column(&mut self, column: &str) {
        match column {
            "latency_s" => self.latency_s = None,
            "reward" => self.reward = None,
            "probability" => self.loss_probability = None,
            _ => {}
        }
    }
}

/// The columns of one table from which a [`TrialRow`] is read.
struct TrialColumns {
    trial: ColumnIndex,
    forced: Option<ColumnIndex>,
    choice: ColumnIndex,
    /// Whether choices are coded as 1 and 2, rather than as 0 and 1.
    is_choice_one_based: bool,
    reward: ColumnIndex,
    probability: Option<ColumnIndex>,
    latency: Option<ColumnIndex>,
}

impl TrialColumns {
    /// Finds the columns in `table`; fails if a required one is absent or a header is ambiguous.
    fn find(table: &CsvTable) -> Result<Self> {
        let choice = table.require_column("choice")?;
        Ok(Self {
            trial: table.require_column("trial")?,
            forced: table.find_column_rejecting_similar("forced")?,
            choice,
            is_choice_one_based: table.is_one_based(choice),
            reward: table.require_column("reward")?,
            probability: table.find_column_rejecting_similar("probability")?,
            latency: table.find_column_rejecting_similar("latency_s")?,
        })
    }

    /// Returns the trial in `row`; fails if a cell is invalid.
    fn read_trial(&self, row: CsvRow) -> Result<TrialRow> {
        Ok(TrialRow {
            trial: read_integer_ignoring_prefix(row, self.trial)?,
            forced: match self.forced {
                Some(column) => row.parse_bool(column)?,
                None => false,
            },
            chose_option_1: self.read_choice(row)?,
            reward: row.parse_optional_number(self.reward)?,
            loss_probability: match self.probability {
                Some(column) => row.parse_optional_probability(column)?,
                None => None,
            },
            latency_s: read_optional_number(row, self.latency)?,
        })
    }

    /// Returns whether the second option was chosen, or `None` if the cell is missing.
    fn read_choice(&self, row: CsvRow) -> Result<Option<bool>> {
        if row.is_missing(self.choice) {
            return Ok(None);
        }
        if self.is_choice_one_based {
            if let Ok(code) = row.parse_number(self.choice)
                && (code == 1.0 || code == 2.0)
            {
                return Ok(Some(code == 2.0));
            }
        } else if let Ok(is_second) = row.parse_bool(self.choice) {
            return Ok(Some(is_second));
        }
        bail!(row.make_cell_error(
            self.choice,
            "it must be 1 or 0, or else 1 or 2. Name other codes as in --code choice=left,right, and one for no choice with --missing",
        ))
    }
}

/// Returns the trials of `session`, with its current labels and without its omitted columns.
///
/// `condition` is the only label that a protocol's column can give. A column that is named like
/// another label, such as `group` or `scored`, is the protocol's own data.
fn read_session_rows(session: &dyn SessionData) -> Result<Vec<LabelledRow<TrialRow>>> {
    let Some(stored) = session.read_trials() else {
        return Ok(Vec::new());
    };
    let stored = stored?;
    let table = CsvTable::from_bytes(&stored.name, stored.bytes, &REQUIRED_COLUMNS)?;
    let columns = TrialColumns::find(&table)?;
    let condition_column = table.find_column("condition")?;
    let mut labels = Arc::new(session.get_labels());
    let mut rows = Vec::with_capacity(table.rows().len());
    for row in table.rows() {
        let condition = match condition_column {
            Some(column) if !row.is_missing(column) => Some(normalize_name(row.get_text(column))),
            _ => None,
        };
        if condition != labels.condition {
            Arc::make_mut(&mut labels).condition = condition;
        }
        let mut values = columns.read_trial(row)?;
        for column in &stored.omitted_columns {
            values.clear_column(column);
        }
        rows.push(LabelledRow {
            labels: labels.clone(),
            values,
        });
    }
    Ok(rows)
}

impl TrialTable {
    /// Returns each subject's trials, without those on which it did not choose.
    pub(crate) fn list_subject_series(&self) -> Vec<SubjectSeries<ChoiceTrial>> {
        self.create_series(create_history)
    }
}

fn create_history(rows: &[&LabelledRow<TrialRow>]) -> Vec<ChoiceTrial> {
    let mut history = Vec::with_capacity(rows.len());
    let mut previous_session = None;
    for row in rows {
        let Some(choice) = row.values.chose_option_1 else {
            continue;
        };
        let session = Some(&row.labels.session);
        history.push(ChoiceTrial {
            chose_option_1: choice,
            starts_session: session != previous_session,
            is_forced: row.values.forced,
            reward: row.values.reward,
            is_scored: row.labels.is_included_in_analysis,
        });
        previous_session = session;
    }
    history
}

/// Returns each scored session's free choices, in the order made.
pub(crate) fn list_free_choices_by_session(table: &TrialTable) -> Vec<Vec<&LabelledRow<TrialRow>>> {
    let mut sessions = Vec::new();
    for (_, mut rows) in table.group_by_subject() {
        rows.retain(|row| !row.values.forced && row.values.chose_option_1.is_some());
        for session_rows in rows.chunk_by(|a, b| a.labels.session == b.labels.session) {
            if session_rows
                .iter()
                .any(|row| row.labels.is_included_in_analysis)
            {
                sessions.push(session_rows.to_vec());
            }
        }
    }
    sessions
}
