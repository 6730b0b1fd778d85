//! Reads a study's subjects from a table with one row for each.

use super::Member;
use super::members::{MAX_SUBJECTS, MemberDefaults, find_index_by_name, list_names};
use super::reader::format_range_error;
use super::weight::GRAMS_RANGE;
use crate::attributes::{self, AttributeError, BORN, CAGE, SEX, SPECIES, STRAIN};
use anyhow::Result;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_formats::document::{format_suggestion, normalize_name, to_comparison_key};
use operant_formats::table::{ColumnIndex, CsvRow, CsvTable, Dialect};
use operant_session::log::SubjectId;
use std::collections::HashSet;
use std::path::Path;

/// The help that accompanies an error in a sheet's file or header.
pub(super) const FORMAT_HELP: &str = "a subject sheet is a table with a column headed subject, rat, mouse, animal or id, and one row for each subject";

const EXTENSIONS: [&str; 3] = [".csv", ".tsv", ".txt"];
/// The headers of the subject column, in decreasing precedence.
const SUBJECT_HEADERS: [&str; 5] = ["subject", "rat", "mouse", "animal", "id"];
const BORN_HEADERS: [&str; 4] = [BORN, "birth date", "date of birth", "dob"];
/// Other common headers, which distinguish the header row from a title above it.
const COMMON_HEADERS: [&str; 6] = ["group", "chamber", SEX, SPECIES, STRAIN, CAGE];
const MAX_SQUAD: u16 = 1000;

/// Returns whether `name` has the extension of a subject sheet, in any letter case.
pub(super) fn is_sheet_name(name: &str) -> bool {
    let name = name.to_ascii_lowercase();
    EXTENSIONS.iter().any(|extension| name.ends_with(extension))
}

/// A subject sheet whose header is valid.
pub(super) struct Sheet {
    table: CsvTable,
    subject: ColumnIndex,
    group: Option<ColumnIndex>,
    chamber: Option<ColumnIndex>,
    squad: Option<ColumnIndex>,
    free_weight: Option<ColumnIndex>,
    replaces: Option<ColumnIndex>,
    /// Every other column, by attribute name.
    attributes: IndexMap<String, ColumnIndex>,
}

impl Sheet {
    /// Reads the table at `path`. Fails if it is unreadable or its header is invalid.
    pub(super) fn read(path: &Path) -> Result<Self> {
        let headers = [&SUBJECT_HEADERS[..], &BORN_HEADERS[..], &COMMON_HEADERS[..]].concat();
        let table = CsvTable::read_with_any_columns(path, &Dialect::default(), &headers)?;
        let mut sheet = Self {
            subject: find_subject_column(&table)?,
            group: table.find_column("group")?,
            chamber: table.find_column("chamber")?,
            squad: table.find_column("squad")?,
            free_weight: table.find_column("free_weight")?,
            replaces: table.find_column("replaces")?,
            attributes: IndexMap::new(),
            table,
        };
        sheet.attributes = sheet.find_attribute_columns()?;
        Ok(sheet)
    }

    /// Returns the number of rows below the header that are not empty.
    pub(super) fn row_count(&self) -> usize {
        self.table.rows().len()
    }

    /// Returns a member for each of the first `MAX_SUBJECTS` rows, or an error for each invalid one.
    pub(super) fn read_members(
        &self,
        defaults: &MemberDefaults,
        group_names: &[&str],
    ) -> Result<Vec<Member>, Vec<anyhow::Error>> {
        let mut members = Vec::new();
        let mut errors = Vec::new();
        let mut folded_names = HashSet::new();
        for (index, row) in self.table.rows().take(MAX_SUBJECTS).enumerate() {
            let subject = match self.read_subject(row) {
                Ok(subject) => subject,
                Err(error) => {
                    errors.push(error);
                    continue;
                }
            };
            if !folded_names.insert(to_comparison_key(&subject)) {
                errors.push(row.make_error(format!("{subject} is listed twice")));
            }
            let mut member = defaults.create_member(subject, index, index);
            if let Err(error) = self.apply_row(row, &mut member, &members, group_names) {
                errors.push(error);
            }
            members.push(member);
        }
        if errors.is_empty() {
            Ok(members)
        } else {
            Err(errors)
        }
    }

    fn find_attribute_columns(&self) -> Result<IndexMap<String, ColumnIndex>> {
        let table = &self.table;
        let key_columns = [
            Some(self.subject),
            self.group,
            self.chamber,
            self.squad,
            self.free_weight,
            self.replaces,
        ];
        let mut born_columns = Vec::new();
        for header in BORN_HEADERS {
            born_columns.extend(table.find_column(header)?);
        }

        let mut columns = IndexMap::new();
        for (column, header) in table.columns() {
            if key_columns.contains(&Some(column)) {
                continue;
            }
            let name = if born_columns.contains(&column) {
                BORN.to_owned()
            } else {
                convert_to_snake_case(header)
            };
            if let Err(error) = attributes::validate_name(&name) {
                return Err(table.make_header_error(format!("column `{header}`: {error}")));
            }
            if columns.contains_key(&name) {
                return Err(table.make_header_error(format!("more than one column gives `{name}`")));
            }
            columns.insert(name, column);
        }
        Ok(columns)
    }

    fn read_subject(&self, row: CsvRow) -> Result<SubjectId> {
        if row.is_missing(self.subject) {
            return Err(row.make_cell_error(self.subject, "a subject needs a name"));
        }
        row.get_text(self.subject)
            .parse::<SubjectId>()
            .map_err(|cause| row.make_cell_error(self.subject, cause))
    }

    /// Overrides the fields of `member` with the cells of `row` that are not missing.
    fn apply_row(
        &self,
        row: CsvRow,
        member: &mut Member,
        earlier_members: &[Member],
        group_names: &[&str],
    ) -> Result<()> {
        if let Some(column) = find_filled_column(row, self.group) {
            member.group = Some(read_group(row, column, group_names)?);
        }
        if let Some(column) = find_filled_column(row, self.chamber) {
            member.chamber = Some(row.get_text(column).to_owned());
        }
        if let Some(column) = find_filled_column(row, self.squad) {
            member.squad = Some(read_squad(row, column)?);
        }
        if let Some(column) = find_filled_column(row, self.free_weight) {
            member.free_feeding_grams = Some(read_free_weight(row, column)?);
        }
        if let Some(column) = find_filled_column(row, self.replaces) {
            member.replaced_member_index = Some(read_replaced_index(row, column, earlier_members)?);
        }
        for (name, &column) in &self.attributes {
            if !row.is_missing(column) {
                let value = read_attribute(row, column, name)?;
                member.attributes.insert(name.clone(), value);
            }
        }
        Ok(())
    }
}

fn find_subject_column(table: &CsvTable) -> Result<ColumnIndex> {
    for header in SUBJECT_HEADERS {
        if let Some(column) = table.find_column(header)? {
            return Ok(column);
        }
    }
    Err(table.make_header_error("there is no subject column"))
}

/// Returns `header` in lower snake case: `Ear Tag` is `ear_tag`.
fn convert_to_snake_case(header: &str) -> String {
    header
        .to_lowercase()
        .split(|character: char| !character.is_alphanumeric())
        .filter(|word| !word.is_empty())
        .join("_")
}

/// Returns `column` if the sheet has it and its cell in `row` is not missing.
fn find_filled_column(row: CsvRow, column: Option<ColumnIndex>) -> Option<ColumnIndex> {
    column.filter(|&column| !row.is_missing(column))
}

fn read_group(row: CsvRow, column: ColumnIndex, group_names: &[&str]) -> Result<String> {
    let name = row.get_text(column);
    if !group_names.contains(&name) {
        let suggestion = format_suggestion(name, group_names.iter().copied());
        return Err(row.make_error(format!("unknown group `{name}`{suggestion}")));
    }
    Ok(name.to_owned())
}

fn read_squad(row: CsvRow, column: ColumnIndex) -> Result<u16> {
    let number = row.parse_number(column)?;
    if number.fract() != 0.0 || !(1.0..=f64::from(MAX_SQUAD)).contains(&number) {
        let cause = format!("expected a whole number from 1 to {MAX_SQUAD}");
        return Err(row.make_cell_error(column, cause));
    }
    Ok(number as u16)
}

fn read_free_weight(row: CsvRow, column: ColumnIndex) -> Result<f64> {
    let grams = row.parse_number(column)?;
    if !GRAMS_RANGE.contains(&grams) {
        return Err(row.make_cell_error(column, format_range_error(&GRAMS_RANGE)));
    }
    Ok(grams)
}

fn read_replaced_index(
    row: CsvRow,
    column: ColumnIndex,
    earlier_members: &[Member],
) -> Result<usize> {
    let name = normalize_name(row.get_text(column));
    match find_index_by_name(earlier_members, &name) {
        Some(index) => Ok(index),
        None => {
            let suggestion = format_suggestion(&name, list_names(earlier_members));
            Err(row.make_error(format!("unknown earlier subject `{name}`{suggestion}")))
        }
    }
}

fn read_attribute(row: CsvRow, column: ColumnIndex, name: &str) -> Result<String> {
    match attributes::normalise_value(name, row.get_text(column)) {
        Ok(value) => Ok(value),
        Err(AttributeError::InvalidDate(_)) => Err(row.make_cell_error(
            column,
            "this date is ambiguous or invalid; write it as YYYY-MM-DD",
        )),
        Err(error) => Err(row.make_cell_error(column, error)),
    }
}
