//! Loads the data that `operant fit` and `operant summarise` analyse: sessions, or a CSV table.

use crate::dialect::DialectArgs;
use crate::options::{ThreadArgs, parse_date};
use crate::paths::SessionsArgs;
use anyhow::{Result, bail};
use chrono::NaiveDate;
use operant_analysis::tables::{DataSource, Selection};
use operant_formats::document::normalize_name;
use operant_session::measures::evaluate_query_on_csv;

/// The heading in `--help` of the options that select part of the data.
pub(crate) const SELECTION_HEADING: &str = "Narrowing";

/// The arguments that name the data to analyse.
#[derive(clap::Args)]
#[command(mut_arg("path", |argument| argument.help("A data folder or a CSV table [default: ./data, or else the daemon's]")))]
pub(crate) struct InputArgs {
    #[command(flatten)]
    sessions: SessionsArgs,
    /// Print CSV
    #[arg(long)]
    pub csv: bool,
    #[command(flatten)]
    threads: ThreadArgs,
    /// Only this subject; repeat for several
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    subject: Vec<String>,
    /// Only the subjects of this group; repeat for several
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    group: Vec<String>,
    /// Score only this phase; other sessions still count as experience
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    phase: Vec<String>,
    /// Score only this condition; other sessions still count as experience
    #[arg(long, value_name = "NAME", help_heading = SELECTION_HEADING)]
    condition: Vec<String>,
    /// Score only sessions on or after this date
    #[arg(long, value_name = "DATE", value_parser = parse_date, help_heading = SELECTION_HEADING)]
    from: Option<NaiveDate>,
    /// Score only sessions on or before this date
    #[arg(long, value_name = "DATE", value_parser = parse_date, help_heading = SELECTION_HEADING)]
    to: Option<NaiveDate>,
    #[command(flatten)]
    dialect: DialectArgs,
}

impl InputArgs {
    /// Loads the data, and returns the result of calling `analyse` on it and on the selection.
    ///
    /// Warnings about the data, and a note of whatever `analyse` left out, go to standard error.
    pub(crate) fn with_data<T>(
        &self,
        analyse: impl FnOnce(&DataSource, Selection) -> Result<T>,
    ) -> Result<T> {
        self.threads.configure_thread_pool()?;
        let dialect = self.dialect.to_dialect();
        if let Some(path) = self.sessions.positional_path()
            && !path.is_dir()
        {
            if path.exists() {
                return self.run_analysis(
                    &DataSource::from_table_file(path, dialect, evaluate_query_on_csv),
                    analyse,
                );
            }
            if !dialect.is_empty() && matches!(path.try_exists(), Ok(false)) {
                bail!(
                    "there is no file {}; give the path of a CSV table",
                    path.display()
                );
            }
        }
        if !dialect.is_empty() {
            bail!("--column, --missing and --code go with a table, not a folder");
        }

        let dataset = self.sessions.load_dataset()?;
        let sessions = dataset.list_sessions();
        for warning in operant_lab::list_analysis_warnings(&sessions) {
            eprintln!("{warning}");
        }
        if let Some(note) = dataset.describe_ignored_simulations() {
            eprintln!("{note}");
        }
        let data = DataSource::from_sessions(&dataset.scope.path, &sessions).with_dataset(&dataset);
        self.run_analysis(&data, analyse)
    }

    /// Calls `analyse` on `data`, and prints what was left out whether or not it succeeds.
    fn run_analysis<T>(
        &self,
        data: &DataSource,
        analyse: impl FnOnce(&DataSource, Selection) -> Result<T>,
    ) -> Result<T> {
        let selection = Selection {
            subjects: self
                .subject
                .iter()
                .map(|name| normalize_name(name))
                .collect(),
            groups: self.group.clone(),
            phases: self.phase.clone(),
            conditions: self.condition.clone(),
            first_date: self.from,
            last_date: self.to,
        };
        let result = analyse(data, selection);
        if let Some(note) = data.describe_omissions() {
            eprintln!("{note}");
        }
        result
    }
}
