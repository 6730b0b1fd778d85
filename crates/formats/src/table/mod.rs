//! The reader for CSV tables that people save or type.
//!
//! The header is found by the columns that the caller needs, which also determines the separator
//! and skips any title above it. Anything ambiguous is an error, and is never guessed.

mod body;
mod dialect;
mod formula_guard;
mod header;
mod number;
mod parser;
mod row;
mod source;
#[cfg(test)]
mod tests;

pub use dialect::Dialect;
pub use formula_guard::{escape_formula, unescape_formula};
pub use row::CsvRow;

use anyhow::Result;
use body::TableBody;
use dialect::{is_similar_name, matches_code};
use header::{Header, is_same_name};
use itertools::Itertools;
use number::DecimalMarks;
use source::TableSource;
use std::{fmt::Display, path::Path, sync::OnceLock};

/// The size of the largest file that is read: about 2,000 rats of 70 sessions each.
pub const MAX_FILE_BYTES: u64 = 512 << 20;

/// A table's header, and the non-empty rows below it.
#[derive(Debug)]
pub struct CsvTable {
    source: TableSource,
    header: Header,
    body: TableBody,
    decimal_marks: OnceLock<DecimalMarks>,
    /// The user's names and codes; `None` for a table that Operant wrote.
    dialect: Option<Dialect>,
    /// The columns by which the header was found.
    requested_columns: Vec<String>,
}

/// The index of a column, which is valid only for the table that returned it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ColumnIndex(usize);

impl CsvTable {
    /// Reads the table at `path` whose header has all the `required` columns, in any order, letter
    /// case or spacing. Fails if there is no such header, or a row is malformed.
    pub fn read(path: impl AsRef<Path>, required: &[&str]) -> Result<Self> {
        Self::read_with_dialect(path.as_ref(), None, required)
    }

    /// Works as [`Self::read`] on a file's contents. Error messages call the file `name`.
    pub fn from_bytes(name: &str, bytes: Vec<u8>, required: &[&str]) -> Result<Self> {
        let source = TableSource::decode(Path::new(name), bytes)?;
        let header = Header::find(&source, &Dialect::default(), required, required.len())?;
        Self::parse_rows(source, header, None, required)
    }

    /// Works as [`Self::read`], with the dialect of a table that a user has named.
    pub fn read_with_dialect(
        path: &Path,
        dialect: Option<&Dialect>,
        required: &[&str],
    ) -> Result<Self> {
        let source = TableSource::read(path)?;
        let header = Header::find(
            &source,
            dialect.unwrap_or(&Dialect::default()),
            required,
            required.len(),
        )?;
        Self::parse_rows(source, header, dialect, required)
    }

    /// Reads the table whose header has more of `columns` than any other line near the top.
    ///
    /// Fails if no line has any of them.
    pub fn read_with_any_columns(path: &Path, dialect: &Dialect, columns: &[&str]) -> Result<Self> {
        let source = TableSource::read(path)?;
        let header = Header::find(&source, dialect, columns, 1)?;
        Self::parse_rows(source, header, Some(dialect), columns)
    }

    /// Reads a table with the column `name`, or a file that has only that column's numbers.
    pub fn read_column(path: &Path, dialect: &Dialect, name: &str) -> Result<(Self, ColumnIndex)> {
        let source = TableSource::read(path)?;
        let header = match Header::find(&source, dialect, &[name], 1) {
            Ok(header) => header,
            Err(error) if dialect.column_aliases.is_empty() => {
                Header::infer_single_column(&source, name).ok_or(error)?
            }
            Err(error) => return Err(error),
        };
        let table = Self::parse_rows(source, header, Some(dialect), &[name])?;
        let column = table.require_column(name)?;
        Ok((table, column))
    }

    fn parse_rows(
        source: TableSource,
        header: Header,
        dialect: Option<&Dialect>,
        requested_columns: &[&str],
    ) -> Result<Self> {
        if let Some(dialect) = dialect
            && let Some(name) = dialect.find_absent_column(|name| header.has_column(name))
        {
            return Err(source.make_error(header.start, format!("there is no column `{name}`")));
        }
        Ok(Self {
            body: TableBody::parse(&source, &header, dialect)?,
            source,
            header,
            decimal_marks: OnceLock::new(),
            dialect: dialect.cloned(),
            requested_columns: requested_columns.iter().map(|&name| name.into()).collect(),
        })
    }

    /// Returns the column called `name`. Fails unless there is exactly one.
    pub fn require_column(&self, name: &str) -> Result<ColumnIndex> {
        self.find_column(name)?
            .ok_or_else(|| self.make_header_error(format!("there is no column `{name}`")))
    }

    /// Returns the column called `name`, if there is one. Fails if there are several.
    pub fn find_column(&self, name: &str) -> Result<Option<ColumnIndex>> {
        let indices = self
            .header
            .names
            .iter()
            .positions(|other| is_same_name(other, name));
        match indices.at_most_one() {
            Ok(index) => Ok(index.map(ColumnIndex)),
            Err(_) => {
                Err(self.make_header_error(format!("more than one column is named `{name}`")))
            }
        }
    }

    /// Works as [`Self::find_column`], for a column whose absence would change the result.
    ///
    /// Also fails if a user's table lacks the column, but has an unused one with a similar name.
    pub fn find_column_rejecting_similar(&self, name: &str) -> Result<Option<ColumnIndex>> {
        if let Some(column) = self.find_column(name)? {
            return Ok(Some(column));
        }
        if self
            .dialect
            .as_ref()
            .is_none_or(|dialect| dialect.has_alias_for(name))
        {
            return Ok(None);
        }
        for (_, header) in self.columns() {
            let is_used = self
                .requested_columns
                .iter()
                .any(|requested| is_same_name(requested, header));
            if !is_used && is_similar_name(header, name) {
                let alias = format!("{name}={header}");
                let empty_alias = format!("{name}=");
                return Err(self.make_header_error(format!(
                    "`{header}` looks like `{name}`. If it is, give --column {}; if not, --column {}",
                    shell_words::quote(&alias),
                    shell_words::quote(&empty_alias)
                )));
            }
        }
        Ok(None)
    }

    /// Returns whether this is a user's table in which `column` contains a 2 but no 0.
    pub fn is_one_based(&self, column: ColumnIndex) -> bool {
        self.dialect.is_some()
            && !self.contains_code(column, "0")
            && self.contains_code(column, "2")
    }

    fn contains_code(&self, column: ColumnIndex, code: &str) -> bool {
        self.rows()
            .any(|row| matches_code(row.get_text(column), code))
    }

    /// Returns the index and the name of each column that has a name.
    pub fn columns(&self) -> impl Iterator<Item = (ColumnIndex, &str)> {
        self.header
            .names
            .iter()
            .enumerate()
            .filter(|(_, name)| !name.is_empty())
            .map(|(index, name)| (ColumnIndex(index), name.as_str()))
    }

    /// Returns the non-empty rows below the header.
    pub fn rows(&self) -> impl ExactSizeIterator<Item = CsvRow<'_>> {
        self.body
            .rows
            .iter()
            .enumerate()
            .map(|(index, row)| CsvRow {
                table: self,
                source_offset: row.source_offset,
                cell_offsets: self.body.get_row_offsets(index),
            })
    }

    /// Returns an error about the whole table, which points at its header's line.
    pub fn make_header_error(&self, cause: impl Display) -> anyhow::Error {
        self.source.make_error(self.header.start, cause)
    }

    fn get_decimal_marks(&self) -> DecimalMarks {
        *self
            .decimal_marks
            .get_or_init(|| DecimalMarks::detect(self.body.iter_cells()))
    }
}
