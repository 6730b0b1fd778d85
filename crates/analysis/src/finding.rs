//! A cohort's result as people get it: text, tables, and files that reproduce it in R.

use super::FitRequest;
use crate::text::{format_decimals, format_table};
use anyhow::Result;
use maud::Html;
use operant_formats::table::escape_formula;
use operant_stats::classical::WaldTest;
use serde::Serialize;
use std::borrow::Cow;
use std::fmt::Display;

/// The name of every file that any finding can write.
pub const FINDING_FILE_NAMES: [&str; 6] = [
    "result.json",
    "result.txt",
    "table.csv",
    "reproduce.R",
    "weights.csv",
    "decay.R",
];

/// The column headings of the numbers in [`format_wald_row`].
pub(crate) const WALD_HEADER: &[&str] = &["estimate", "SE", "95% interval", "t", "df", "p"];

/// The name and contents of each of a finding's files.
pub(crate) type Files = Vec<(&'static str, Vec<u8>)>;

/// One block of a finding's report.
pub enum ReportBlock {
    /// A paragraph of plain text.
    Note(String),
    /// A paragraph about a limit on the result's reliability.
    Warning(String),
    /// A table of formatted cells.
    Table {
        /// The table's title.
        title: String,
        /// The column headings.
        header: Vec<&'static str>,
        /// The cells of each row.
        rows: Vec<Vec<String>>,
    },
}

impl ReportBlock {
    /// Returns a note which says that `omitted` is not in the result.
    pub(crate) fn from_omission(omitted: impl Display) -> Self {
        Self::Note(format!("Left out: {omitted}."))
    }

    /// Returns a table whose header joins `header_parts`, or `None` if there are no `rows`.
    pub(crate) fn from_rows(
        title: impl Into<String>,
        header_parts: &[&[&'static str]],
        rows: impl Iterator<Item = Vec<String>>,
    ) -> Option<Self> {
        let rows: Vec<Vec<String>> = rows.collect();
        if rows.is_empty() {
            return None;
        }
        Some(Self::Table {
            title: title.into(),
            header: header_parts.concat(),
            rows,
        })
    }

    fn into_text(self) -> String {
        match self {
            Self::Note(note) => note,
            Self::Warning(warning) => format!("WARNING: {warning}"),
            Self::Table {
                title,
                header,
                rows,
            } => format!("\n{title}\n{}", format_table(&header, rows)),
        }
    }
}

/// A dyn-compatible form of `Serialize`.
pub trait ToJson {
    /// Serialises the value as JSON.
    fn to_json(&self) -> Result<serde_json::Value>;
}

impl<T: Serialize> ToJson for T {
    fn to_json(&self) -> Result<serde_json::Value> {
        Ok(serde_json::to_value(self)?)
    }
}

/// A model's result for a whole cohort.
pub trait Finding: ToJson {
    /// Renders the result's figures, using the data in `request`.
    fn render_figures(&self, request: &FitRequest) -> Result<Html>;

    /// Returns the key of the JSON list that supplies the rows of a flat table.
    fn get_flat_table_json_key(&self) -> &'static str {
        "fixed"
    }

    /// Returns the result's notes, warnings and tables, in display order.
    fn list_report_blocks(&self) -> Vec<ReportBlock>;

    /// Returns the data tables and the R scripts that reproduce the result.
    fn build_reproduction(&self) -> Result<Files>;

    /// Formats the passages for a terminal.
    fn format_text(&self) -> String {
        let mut blocks = Vec::new();
        for passage in self.list_report_blocks() {
            blocks.push(passage.into_text());
        }
        // A name from a file must not send escape sequences to the terminal.
        blocks.join("\n").replace(is_unprintable, " ")
    }

    /// Formats the warnings, one on each line.
    fn format_warnings(&self) -> String {
        let mut text = String::new();
        for passage in self.list_report_blocks() {
            if let ReportBlock::Warning(_) = passage {
                text += &passage.into_text();
                text.push('\n');
            }
        }
        text
    }

    /// Returns the reproduction files, with the result as JSON and as text.
    fn build_result_and_reproduction_files(&self) -> Result<Files> {
        let mut files = self.build_reproduction()?;
        files.push(("result.json", serde_json::to_vec_pretty(&self.to_json()?)?));
        files.push(("result.txt", (self.format_text() + "\n").into_bytes()));
        Ok(files)
    }
}

fn is_unprintable(character: char) -> bool {
    character.is_control() && character != '\n'
}

/// Returns the cells of a table row: `labels`, and then `wald` in the order of [`WALD_HEADER`].
pub(crate) fn format_wald_row(labels: &[&str], wald: &WaldTest) -> Vec<String> {
    let precision = choose_decimal_places(wald.se);
    let mut row: Vec<String> = labels.iter().map(ToString::to_string).collect();
    row.push(format_decimals(wald.estimate, precision));
    row.push(format_decimals(wald.se, precision));
    row.push(format_interval(wald.low, wald.high));
    row.push(format_decimals(wald.t, 2));
    row.push(wald.df.to_string());
    row.push(match wald.p {
        Some(p) => format_p_value(p),
        None => "-".to_owned(),
    });
    row
}

/// Formats a 95% interval with a precision that suits its width.
pub(crate) fn format_interval(low: f64, high: f64) -> String {
    let precision = choose_decimal_places((high - low) / 4.0);
    format!("[{low:.precision$}, {high:.precision$}]")
}

/// Returns the number of decimals, from 3 to 8, that shows two digits of `standard_error`.
fn choose_decimal_places(standard_error: f64) -> usize {
    (2.0 - standard_error.log10()).clamp(3.0, 8.0) as usize
}

/// Formats `p` with three decimals, or as a bound if it is smaller than that can show.
pub(crate) fn format_p_value(p: f64) -> String {
    if p < 0.001 {
        return "< 0.001".to_owned();
    }
    format!("{p:.3}")
}

/// Returns a CSV cell for a user's `name` that a spreadsheet does not evaluate as a formula.
pub(crate) fn escape_name_for_spreadsheet(name: Option<&str>) -> Cow<'_, str> {
    escape_formula(name.unwrap_or_default())
}

/// Returns a CSV file whose `rows` are tuples or sequences of cells.
pub(crate) fn build_csv(
    header: impl IntoIterator<Item = impl AsRef<[u8]>>,
    rows: impl IntoIterator<Item = impl Serialize>,
) -> Result<Vec<u8>> {
    let mut writer = csv::WriterBuilder::new()
        .has_headers(false)
        .from_writer(Vec::new());
    writer.write_record(header)?;
    for row in rows {
        writer.serialize(row)?;
    }
    Ok(writer.into_inner()?)
}

/// Returns the R script `template` with the statements `settings` after its opening comment.
///
/// `settings` must not contain a user's text, which R would execute. That belongs in the tables.
pub(crate) fn build_r_script(settings: &[String], template: &str) -> Vec<u8> {
    let (heading, code) = template.split_once("\n\n").unwrap_or(("", template));
    let mut script = format!("{heading}\n# Run it with Rscript, in its own directory.\n\n");
    for statement in settings {
        script += statement;
        script.push('\n');
    }
    script += code;
    script.into_bytes()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn settings_precede_the_code_of_a_script() {
        let script = build_r_script(&["count <- 2".to_owned()], "# Title.\n\nprint(count)\n");
        let script = String::from_utf8(script).unwrap();
        assert!(script.starts_with("# Title.\n"));
        assert!(script.ends_with("\n\ncount <- 2\nprint(count)\n"));
    }

    #[test]
    fn narrow_interval_gets_more_decimals() {
        assert_eq!(format_interval(1.0, 3.0), "[1.000, 3.000]");
        assert_eq!(format_interval(0.001, 0.003), "[0.00100, 0.00300]");
    }
}
