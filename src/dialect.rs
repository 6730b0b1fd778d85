//! The options that describe a lab's own table.

use operant_formats::document::parse_name_value;
use operant_formats::table::Dialect;

/// The heading of these options in `--help`.
const HEADING: &str = "A lab's own table";

/// The options that translate a lab's own column names and codes.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct DialectArgs {
    /// Take a column from another header, as in subject=rat; repeat for several
    #[arg(long = "column", value_name = "NAME=HEADER", value_parser = parse_name_value, help_heading = HEADING)]
    columns: Vec<(String, String)>,
    /// A code that means "none", such as 9; or choice=9 for one column
    #[arg(long, value_name = "CODE", allow_hyphen_values = true, help_heading = HEADING)]
    missing: Vec<String>,
    /// What a column has for 0, 1 and so on, as in choice=left,right
    #[arg(long = "code", value_name = "NAME=A,B", value_parser = parse_name_value, help_heading = HEADING)]
    codes: Vec<(String, String)>,
}

impl DialectArgs {
    /// Returns the options in the form that the table reader takes.
    pub(crate) fn to_dialect(&self) -> Dialect {
        Dialect {
            column_aliases: self.columns.clone(),
            missing_value_codes: self.missing.clone(),
            value_codes: self.codes.clone(),
        }
    }
}
