//! `operant summarise`, which prints measures by any factors and can draw their figure.

use super::fit::InputArgs;
use super::output::{OutputFormat, format_table, print_result, run_with_spinner, save_figure};
use super::rows::{Row, TableFormat, print_csv};
use anyhow::{Result, anyhow, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use operant_analysis::{CellRow, Summary};
use operant_board::Micros;
use operant_protocol::figure::{AxisRange, FigureFormat, FigureStyle, validate_width};
use operant_protocol::query::{ErrorBars, Query, Statistic};
use operant_protocol::{definitions, duration};
use serde_json::{Value, json};
use std::path::PathBuf;
use strum::VariantNames;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    query: QueryArgs,
    /// Give each subject's value: in a row of its own, or in a column of its own as Prism takes it
    #[arg(long, value_name = "LAYOUT", ignore_case = true)]
    each_subject: Option<SubjectLayout>,
    /// Also draw the figure, and save it in this .svg file
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    #[command(flatten)]
    figure: FigureArgs,
    #[command(flatten)]
    input: InputArgs,
}

#[derive(clap::Args)]
struct QueryArgs {
    /// Such as left_lever.responses, a protocol's measure or column, or an expression; repeat for several
    #[arg(long, value_name = "EXPR", required = true)]
    measure: Vec<String>,
    /// Any of group, phase, session, treatment, subject, an attribute, a parameter, a variable, a trial column or an expression
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    by: Vec<String>,
    /// Each subject's value, over its trials or else its sessions: mean, median, sum, sd, min, max, count, entropy, or a percentile such as q25
    #[arg(long, value_name = "NAME", default_value = "mean")]
    stat: Statistic,
    /// Divide the session clock, or the window, into bins of this length
    #[arg(long, value_name = "DURATION", value_parser = duration::parse)]
    bin: Option<Micros>,
    /// Only the trials on which this holds, such as "not forced"
    #[arg(long = "if", value_name = "EXPR")]
    trial_condition: Option<String>,
    /// Count time from each of these events: trial, a state, or a device
    #[arg(long, value_name = "EVENT", requires = "window")]
    around: Option<String>,
    /// The window round each event, such as -5s,10s
    #[arg(
        long,
        value_name = "FROM,TO",
        requires = "around",
        allow_hyphen_values = true
    )]
    window: Option<String>,
}

#[derive(clap::Args)]
struct FigureArgs {
    /// The figure's bars: standard errors, or 95% intervals
    #[arg(long, default_value = "sem", ignore_case = true)]
    error: ErrorBarsArg,
    /// The figure's marks. Points and bars also show each animal
    #[arg(long, requires = "out", ignore_case = true)]
    #[arg(value_parser = PossibleValuesParser::new(FigureStyle::VARIANTS).try_map(|name| name.parse::<FigureStyle>()))]
    style: Option<FigureStyle>,
    /// The figure's printed width, such as 85 for one column of a journal
    #[arg(long, value_name = "MM", requires = "out", value_parser = parse_width)]
    width_mm: Option<f64>,
    /// The figure's title
    #[arg(long, value_name = "TEXT", requires = "out")]
    title: Option<String>,
    /// The title of the horizontal axis
    #[arg(long, value_name = "TEXT", requires = "out")]
    x_title: Option<String>,
    /// The title of the vertical axis
    #[arg(long, value_name = "TEXT", requires = "out")]
    y_title: Option<String>,
    /// The ends of the horizontal axis
    #[arg(long, value_name = "LOW,HIGH", requires = "out", allow_hyphen_values = true, value_parser = parse_range)]
    x_range: Option<AxisRange>,
    /// The ends of the vertical axis
    #[arg(long, value_name = "LOW,HIGH", requires = "out", allow_hyphen_values = true, value_parser = parse_range)]
    y_range: Option<AxisRange>,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum ErrorBarsArg {
    Sem,
    Ci,
}

#[derive(Clone, Copy, Debug, clap::ValueEnum)]
enum SubjectLayout {
    Long,
    Wide,
}

fn parse_width(text: &str) -> Result<f64> {
    validate_width(text.trim_end_matches("mm").trim().parse()?).map_err(|cause| anyhow!(cause))
}

fn parse_range(text: &str) -> Result<AxisRange> {
    let bounds: Vec<f64> = text
        .split(',')
        .map(|bound| bound.trim().parse())
        .try_collect()?;
    AxisRange::from_bounds(&bounds).map_err(|cause| anyhow!(cause))
}

impl QueryArgs {
    fn into_query(self) -> Result<Query> {
        let mut around = None;
        if let (Some(event), Some(bounds)) = (&self.around, &self.window) {
            let window = definitions::parse_window(event, &bounds.split(',').collect_vec());
            around = Some(window.map_err(|cause| anyhow!("--window: {cause}"))?);
        }
        Ok(Query {
            measures: self.measure,
            factors: self
                .by
                .iter()
                .map(|factor| factor.trim().to_owned())
                .collect(),
            trial_filter: self.trial_condition,
            bin_width: self.bin,
            window: around,
            statistic: self.stat,
            ..Query::default()
        })
    }
}

impl FigureArgs {
    fn draw_figure(self, summary: &Summary) -> Result<String> {
        let format = FigureFormat {
            error_bars: match self.error {
                ErrorBarsArg::Sem => ErrorBars::Sem,
                ErrorBarsArg::Ci => ErrorBars::Ci,
            },
            style: self.style,
            width_mm: self.width_mm,
            x_range: self.x_range,
            y_range: self.y_range,
            x_title: self.x_title,
            y_title: self.y_title,
        };
        let title = self
            .title
            .as_ref()
            .unwrap_or(&summary.measure_and_factor_titles[0]);
        summary.create_plot_with_format(title, &format).render_svg()
    }
}

/// Computes the summary, saves its figure if `--out` was given, and prints its table.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    let table_format = TableFormat::select(format, args.input.csv)?;
    let query = args.query.into_query()?;
    let summary = run_with_spinner("measuring", || {
        args.input
            .with_data(|data, selection| Summary::compute(data, &query, &selection))
    })?;
    ensure!(
        !summary.is_empty(),
        "no session has a value of `{}`",
        query.measures.join("` or `")
    );
    if let Some(path) = &args.out {
        save_figure(path, &args.figure.draw_figure(&summary)?)?;
    }

    let rows = match args.each_subject {
        None => list_group_rows(&summary)?,
        Some(SubjectLayout::Long) => list_long_rows(&summary)?,
        Some(SubjectLayout::Wide) => list_wide_rows(&summary)?,
    };
    if table_format == TableFormat::Csv {
        return print_csv(&rows);
    }
    print_result(format, &rows, |rows| {
        let lines = rows
            .iter()
            .map(|row| row.values().map(format_value).collect_vec());
        format_table(rows[0].keys(), lines)
    })
}

/// Returns a row for each cell, with the number of its subjects, their mean and its standard error.
fn list_group_rows(summary: &Summary) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for cell in summary.list_rows() {
        let group = cell.compute_statistics();
        let mut row = create_row(summary, &cell)?;
        insert_column(&mut row, "n", json!(group.subject_count))?;
        insert_column(&mut row, "mean", json!(group.mean))?;
        insert_column(&mut row, "sem", json!(group.sem))?;
        rows.push(row);
    }
    Ok(rows)
}

/// Returns a row for each subject in each cell.
fn list_long_rows(summary: &Summary) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    for cell in summary.list_rows() {
        for (subject, value) in cell.value_by_subject {
            let mut row = create_row(summary, &cell)?;
            row.shift_insert(0, "subject".into(), json!(subject));
            insert_column(&mut row, "value", json!(value))?;
            rows.push(row);
        }
    }
    Ok(rows)
}

/// Returns a row for each cell, with a column for each subject.
fn list_wide_rows(summary: &Summary) -> Result<Vec<Row>> {
    let cells = summary.list_rows();
    let subjects = cells.iter().flat_map(|cell| cell.value_by_subject.keys());
    let subjects = subjects.unique().collect_vec();
    let mut rows = Vec::new();
    for cell in &cells {
        let mut row = create_row(summary, cell)?;
        for &subject in &subjects {
            insert_column(&mut row, subject, json!(cell.value_by_subject.get(subject)))?;
        }
        rows.push(row);
    }
    Ok(rows)
}

/// Returns the columns that identify `cell`.
fn create_row(summary: &Summary, cell: &CellRow) -> Result<Row> {
    let mut row = Row::new();
    if summary.cells_by_measure.len() > 1 {
        insert_column(&mut row, "measure", json!(cell.measure))?;
    }
    for (factor, level) in summary.factors.iter().zip(cell.levels) {
        insert_column(&mut row, factor, json!(level))?;
    }
    if summary.has_partial_bins() {
        let observed_s = cell.partial_bin.map(|bin| bin.mean_observed_s);
        insert_column(&mut row, "partial_s", json!(observed_s))?;
    }
    Ok(row)
}

/// Adds a column to `row`. Fails if a factor or a subject has given it one of the same name.
fn insert_column(row: &mut Row, name: &str, value: Value) -> Result<()> {
    ensure!(
        row.insert(name.into(), value).is_none(),
        "the output would have two columns named `{name}`; write that factor as `({name})`"
    );
    Ok(())
}

fn format_value(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::Number(number) if number.is_f64() => {
            operant_analysis::text::format_statistic(number.as_f64().unwrap_or_default())
        }
        Value::String(text) => text.replace(char::is_control, " "),
        _ => value.to_string(),
    }
}
