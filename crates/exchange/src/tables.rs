//! Tidy tables of sessions, days and trials, for R, pandas and spreadsheets.
//!
//! Each row begins with its session's labels, its subject's attributes and its session's number.
//! Each function writes one table, and returns its number of rows.

pub use crate::cells::{RowCells, format_csv as csv};

use crate::cells::{
    AttributeColumns, LABEL_COLUMNS, create_cells, format_number, format_text, format_value,
    get_cell,
};
use anyhow::{Context, Result};
use indexmap::{IndexMap, IndexSet};
use itertools::Itertools;
use operant_analysis::tables::{DataSource, DayRow};
use operant_lab::Session;
use operant_session::measures;
use rayon::prelude::*;
use std::collections::HashSet;
use std::io::Write;

/// A row of a table, before the labels and attributes of its session are added.
struct SessionRow<'s> {
    session: &'s Session,
    values: RowCells,
}

fn write_rows(sessions: &[Session], rows: Vec<SessionRow>, out: &mut dyn Write) -> Result<usize> {
    let value_columns: IndexSet<&String> = rows.iter().flat_map(|row| row.values.keys()).collect();
    let attribute_columns = AttributeColumns::from_sessions(sessions, value_columns);
    let mut table = Vec::new();
    for row in rows {
        let mut cells = attribute_columns.create_leading_cells(row.session);
        cells.extend(row.values);
        table.push(cells);
    }
    out.write_all(&csv(&table)?)?;
    Ok(table.len())
}

/// Writes a row for each session, with its totals, measures and parameters.
pub fn write_sessions(sessions: &[Session], out: &mut dyn Write) -> Result<usize> {
    let rows = sessions
        .par_iter()
        .map(create_session_row)
        .collect::<Result<Vec<_>>>()?;
    write_rows(sessions, rows, out)
}

fn create_session_row(session: &Session) -> Result<SessionRow<'_>> {
    let header = &session.header;
    let summary = &session.summary;
    let mut values = create_cells([
        ("started", session.zero_time().to_rfc3339()),
        ("chamber", format_text(header.chamber.as_deref())),
        ("protocol", format_text(Some(&header.protocol_name))),
        ("seed", header.seed.to_string()),
        (
            "ending",
            summary.ending.map_or("", |ending| ending.as_str()).into(),
        ),
        ("cut_short", u8::from(session.is_cut_short()).to_string()),
        ("excluded", format_text(session.exclusion_reason.as_deref())),
        ("duration_s", summary.duration_s.to_string()),
        ("clock_s", summary.session_clock_s.to_string()),
        ("trials", format_number(session.get_total("trials"))),
        ("pellets", format_number(session.get_total("pellets"))),
        ("free_pellets", summary.manual_pellet_count.to_string()),
        ("preference", format_number(session.get_total("preference"))),
        ("gaps", summary.gaps.len().to_string()),
        ("alarms", summary.alarms.len().to_string()),
        ("weight_g", format_number(session.weight_g)),
        ("left_out", format_omission(session)),
    ]);
    append_totals(session, &mut values);
    let definitions = session.resolve_definitions();
    for name in definitions.measures.keys() {
        let value = session.evaluate_measure(name, &definitions);
        values.insert(format!("measure_{name}"), format_number(value));
    }
    append_parameters(session, &mut values)?;
    Ok(SessionRow { session, values })
}

/// Returns the cell with the reason that `session` is not scored, which is empty if it is scored.
fn format_omission(session: &Session) -> String {
    match &session.omission {
        Some(omission) => format_text(Some(&omission.to_string())),
        None => String::new(),
    }
}

/// Appends the built-in totals, the deliveries, the responses and the counters of `session`.
fn append_totals(session: &Session, row: &mut RowCells) {
    let summary = &session.summary;
    for name in measures::list_total_names() {
        if !summary.counters.contains_key(name)
            && let Some(total) = session.get_total(name)
        {
            row.insert(name.into(), total.to_string());
        }
    }
    for (device, given) in &summary.delivery_totals {
        let noun = given.reinforcer_noun().replace(' ', "_");
        row.insert(format!("{noun}s_{device}"), given.pulse_count.to_string());
        for (unit, amount) in given.iter_amounts() {
            row.insert(format!("{unit}_{device}"), amount.to_string());
        }
    }
    for (device, count) in &summary.responses {
        row.insert(format!("responses_{device}"), count.to_string());
    }
    for (name, value) in &summary.counters {
        let cell = match value.as_str() {
            Some(text) => format_text(Some(text)),
            None => format_number(session.get_total(name)),
        };
        row.insert(format!("counter_{name}"), cell);
    }
}

/// Appends each parameter's initial value, and the values that the operator changed it to.
fn append_parameters(session: &Session, row: &mut RowCells) -> Result<()> {
    let mut changes = session
        .directory
        .read_applied_parameter_changes(&session.header, &session.summary)?;
    changes.retain(|change| !session.hidden_names().contains(&change.name));
    for (name, param) in &session.header.params {
        row.insert(format!("param_{name}"), format_value(&param.value));
        let own_changes = changes.iter().filter(|change| change.name == *name);
        let later_values = own_changes.map(|change| &change.value).join(" then ");
        if !later_values.is_empty() {
            row.insert(format!("changed_{name}"), format_value(&later_values));
        }
    }
    Ok(())
}

/// Writes a row for each session with two options, which `fit averaging` and `fit matching` read.
pub fn write_days(sessions: &[Session], out: &mut dyn Write) -> Result<usize> {
    let mut sessions_by_name = IndexMap::new();
    for session in sessions {
        let key = (session.header.subject.to_string(), session.directory.name());
        sessions_by_name.insert(key, session);
    }
    let table =
        DataSource::from_sessions_requiring_listed_model(sessions).load_table::<DayRow>()?;
    let mut rows = Vec::new();
    for row in table.rows.iter() {
        let key = (row.labels.subject.clone(), row.labels.session.clone());
        if let Some(&session) = sessions_by_name.get(&key) {
            let values = create_day_cells(&row.values);
            rows.push(SessionRow { session, values });
        }
    }
    write_rows(sessions, rows, out)
}

fn create_day_cells(day: &DayRow) -> RowCells {
    let mut cells = create_cells([("day", day.day.to_string())]);
    for (prefix, pair) in [
        ("rate", day.programmed_rates),
        ("responses", day.responses),
        ("obtained", day.obtained_rates),
        ("time", day.time_allocation),
    ] {
        for (index, option) in ["a", "b"].into_iter().enumerate() {
            let value = pair.map(|pair| pair[index]);
            cells.insert(format!("{prefix}_{option}"), format_number(value));
        }
    }
    cells
}

/// Writes a row for each trial, with the columns of every protocol.
///
/// An excluded or hidden column's cells are empty. A column that every session hides is absent.
pub fn write_trials(sessions: &[Session], out: &mut dyn Write) -> Result<usize> {
    let mut sessions = sessions.to_vec();
    sessions.retain(|session| session.summary.trial_count > 0);
    if sessions.is_empty() {
        return Ok(0);
    }
    let mut trial_columns = IndexSet::from(["trial".to_owned(), "time_s".to_owned()]);
    for session in &sessions {
        for name in session.header.layout.trial_columns.keys() {
            if !session.hidden_names().contains(name) {
                trial_columns.insert(name.clone());
            }
        }
    }
    let attribute_columns = AttributeColumns::from_sessions(&sessions, ["trial", "time_s"]);
    let leading_columns = attribute_columns.list_leading_columns(&sessions);
    let columns = name_trial_columns(leading_columns, &trial_columns);

    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.write_record(columns.iter().map(|column| &column.name))?;
    out.write_all(&writer.into_inner()?)?;
    crate::write_each(&sessions, out, |session| {
        let leading_cells = attribute_columns.create_leading_cells(session);
        let bytes = format_trials(session, &columns, &leading_cells)?;
        Ok((bytes, session.summary.trial_count as usize))
    })
}

/// One column of the exported trial table.
struct TrialColumn {
    name: String,
    /// The column of a session's own table that gives its cells, in a session that has it.
    stored_name: Option<String>,
}

/// Returns `leading_columns` and then `stored_columns`, each with a name of its own.
///
/// A stored column that is named like a label or an attribute gets the prefix `trial_`. The
/// exception is `condition`, which a protocol may give either by trial or as a parameter.
fn name_trial_columns(
    leading_columns: Vec<String>,
    stored_columns: &IndexSet<String>,
) -> Vec<TrialColumn> {
    let mut reserved_names = HashSet::from(LABEL_COLUMNS.map(normalise_header));
    let mut columns = Vec::new();
    for name in leading_columns {
        reserved_names.insert(normalise_header(&name));
        let stored_name = match name.as_str() {
            "session" | "condition" => Some(name.clone()),
            _ => None,
        };
        columns.push(TrialColumn { name, stored_name });
    }
    let mut used_names = reserved_names.clone();
    used_names.extend(stored_columns.iter().map(|name| normalise_header(name)));
    for stored_name in stored_columns {
        if stored_name == "condition" {
            continue;
        }
        let mut name = stored_name.clone();
        if reserved_names.contains(&normalise_header(&name)) {
            while !used_names.insert(normalise_header(&name)) {
                name.insert_str(0, "trial_");
            }
        }
        columns.push(TrialColumn {
            name,
            stored_name: Some(stored_name.clone()),
        });
    }
    columns
}

/// Returns the form of `name` by which a table's reader finds a column: its lower-case letters and
/// digits.
fn normalise_header(name: &str) -> String {
    let mut normalised = name.to_lowercase();
    normalised.retain(char::is_alphanumeric);
    normalised
}

/// Formats the trials of `session`. A column that is not taken from them is from `leading_cells`.
fn format_trials(
    session: &Session,
    columns: &[TrialColumn],
    leading_cells: &RowCells,
) -> Result<Vec<u8>> {
    let bytes = session.read_trial_table()?;
    let mut reader = csv::Reader::from_reader(bytes.as_slice());
    let stored_columns = reader.headers()?.clone();
    let mut stored_indices = Vec::new();
    for column in columns {
        let index = match &column.stored_name {
            Some(name) if uses_stored_column(session, name) => {
                stored_columns.iter().position(|header| header == name)
            }
            _ => None,
        };
        stored_indices.push(index);
    }
    let mut writer = csv::Writer::from_writer(Vec::new());
    for trial in reader.records() {
        let trial = trial.with_context(|| format!("{} is damaged", session.trial_table_name()))?;
        let cells = columns
            .iter()
            .zip(&stored_indices)
            .map(|(column, index)| match index {
                Some(index) => &trial[*index],
                None => get_cell(leading_cells, &column.name),
            });
        writer.write_record(cells)?;
    }
    Ok(writer.into_inner()?)
}

fn uses_stored_column(session: &Session, column: &str) -> bool {
    match column {
        // The animal learns from an excluded choice too, so the models need it.
        "choice" => !session.hidden_names().iter().any(|name| name == column),
        _ => session.includes_measure(column),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn trial_columns_named_like_labels_or_attributes_get_a_prefix() {
        let leading_columns = ["group", "condition", "sex"].map(String::from);
        let stored_columns = ["group", "trial_group", "condition", "sex", "Scored", "side"];
        let stored_columns = IndexSet::from(stored_columns.map(String::from));
        let columns = name_trial_columns(leading_columns.into(), &stored_columns);
        assert_eq!(
            columns.iter().map(|column| &column.name).join(","),
            "group,condition,sex,trial_trial_group,trial_group,trial_sex,trial_Scored,side"
        );
    }
}
