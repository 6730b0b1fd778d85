//! Finds a table's header, and with it the separator.
//!
//! Column names are compared by their letters and digits alone, so `Time (s)` is `time_s`.

use super::Dialect;
use super::parser::with_csv_reader;
use super::source::TableSource;
use anyhow::Result;
use itertools::Itertools;

/// The most lines of titles and notes that may precede the header.
const MAX_LINES_ABOVE: usize = 100;
const MAX_HEADER_BYTES: usize = 1 << 20;
const SEPARATORS: [u8; 4] = *b",;\t|";

/// The line of a table that names its columns.
#[derive(Debug)]
pub(super) struct Header {
    pub separator: u8,
    /// The byte offset in the source at which the line starts.
    pub start: usize,
    /// The byte offset in the source at which the rows start.
    pub end: usize,
    pub names: Vec<String>,
}

impl Header {
    /// Returns the first line that has all of `columns`, or else the first that has the most.
    ///
    /// Fails if that line has fewer than `min_match_count` of them.
    pub(super) fn find(
        source: &TableSource,
        dialect: &Dialect,
        columns: &[&str],
        min_match_count: usize,
    ) -> Result<Self> {
        let mut best_header = None;
        let mut best_match_count = 0;
        let mut end = 0;
        // Each CRLF splits the text twice.
        for line in source
            .text
            .split_inclusive(['\r', '\n'])
            .take(2 * (MAX_LINES_ABOVE + 1))
        {
            let start = end;
            end += line.len();
            if line.len() > MAX_HEADER_BYTES {
                return Err(source.make_error(start, "this line is too long for a header (1 MiB)"));
            }
            for separator in SEPARATORS {
                let mut record = csv::StringRecord::new();
                if !with_csv_reader(line, separator, |reader| {
                    Ok(reader.read_record(&mut record)?)
                })? {
                    continue;
                }
                let mut names = record
                    .iter()
                    .map(|name| name.trim().to_owned())
                    .collect_vec();
                dialect.apply_aliases(&mut names);
                let header = Self {
                    separator,
                    start,
                    end,
                    names,
                };
                let match_count = columns
                    .iter()
                    .filter(|name| header.has_column(name))
                    .count();
                if match_count == columns.len() {
                    return Ok(header);
                }
                if match_count > best_match_count {
                    best_header = Some(header);
                    best_match_count = match_count;
                }
            }
        }

        let all_names = columns.join(", ");
        let Some(header) = best_header else {
            let remedy = format_alias_remedy(columns[0]);
            return Err(source.make_error(
                0,
                format!("found no header with the columns {all_names}. {remedy}"),
            ));
        };
        if best_match_count >= min_match_count {
            return Ok(header);
        }
        let missing = columns
            .iter()
            .filter(|name| !header.has_column(name))
            .collect_vec();
        let remedy = format_alias_remedy(missing[0]);
        let missing = missing.iter().join("`, `");
        Err(source.make_error(
            header.start,
            format!("the header lacks `{missing}`; it needs {all_names}. {remedy}"),
        ))
    }

    /// Returns a header with the one column `name`, if `source` is a list of numbers below any
    /// title or heading.
    pub(super) fn infer_single_column(source: &TableSource, name: &str) -> Option<Self> {
        let end = source
            .text
            .split_inclusive(['\r', '\n'])
            .take_while(|line| !starts_with_number(line))
            .map(str::len)
            .sum();
        let (preamble, rows) = source.text.split_at(end);
        let heading = preamble.trim_end().lines().next_back().unwrap_or_default();
        if heading.contains(',') || !rows.lines().all(is_single_value) {
            return None;
        }
        Some(Self {
            separator: b';',
            start: 0,
            end,
            names: vec![name.into()],
        })
    }

    pub(super) fn has_column(&self, name: &str) -> bool {
        self.names.iter().any(|other| is_same_name(other, name))
    }
}

fn format_alias_remedy(name: &str) -> String {
    format!("Name yours as in --column {name}=HEADER")
}

fn starts_with_number(line: &str) -> bool {
    line.trim()
        .trim_start_matches(['-', '.', '"'])
        .starts_with(|first: char| first.is_ascii_digit())
}

/// Returns whether `line` has no separator, apart from one comma that could be a decimal mark.
fn is_single_value(line: &str) -> bool {
    let max_comma_count = if line.contains('.') { 0 } else { 1 };
    !line.trim().contains([';', '\t', '|', ' ']) && line.matches(',').count() <= max_comma_count
}

/// Returns the letters and digits of `name`, in lower case.
pub(super) fn iter_significant_chars(name: &str) -> impl Iterator<Item = char> {
    name.chars()
        .filter(|character| character.is_alphanumeric())
        .flat_map(char::to_lowercase)
}

pub(super) fn is_same_name(left: &str, right: &str) -> bool {
    iter_significant_chars(left).eq(iter_significant_chars(right))
}
