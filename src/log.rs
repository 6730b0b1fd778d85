//! `operant log`, which prints or follows one session's events. Blind values are never printed.

mod lookup;
mod tail;

use super::options::{SocketArgs, create_keyword_parser};
use super::output::OutputFormat;
use super::paths::list_hidden_names;
use anyhow::{Context, Result, anyhow, ensure};
use operant_board::Micros;
use operant_exchange::redaction::is_hidden_row;
use operant_protocol::duration;
use operant_report::narration::describe_row;
use operant_session::log::{LogReader, LogRow, RowKind, SessionDirectory, format_elapsed_time};
use serde_json::json;
use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Write, stdout};
use std::path::PathBuf;
use strum::VariantNames;
use tail::TailReader;

const READ_BUFFER_SIZE: usize = 128 * 1024;
/// The exclusive upper bound of each field of a time such as `1:30`.
const MAX_TIME_FIELD: f64 = 1e9;
/// The kinds of row that are printed only with `--all` or `--kind`.
const VERBOSE_KINDS: [RowKind; 3] = [RowKind::Sync, RowKind::Timer, RowKind::Reaction];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    /// A session's folder; or, for its latest session, a subject's folder, a chamber or a subject
    session: PathBuf,
    /// Keep printing until the session closes
    #[arg(long, short)]
    follow: bool,
    /// Only rows of these kinds [default: all but sync, timer and reaction]
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = create_keyword_parser::<RowKind>(RowKind::VARIANTS))]
    kind: Vec<RowKind>,
    /// Rows of every kind
    #[arg(long, conflicts_with = "kind")]
    all: bool,
    /// Only rows about these devices, states, schedules or variables
    #[arg(long, value_name = "NAME,...", value_delimiter = ',')]
    name: Vec<String>,
    /// Only rows from this time in the session: 90, 1:30 or 1.5min
    #[arg(long, value_name = "TIME", value_parser = parse_session_time)]
    from: Option<Micros>,
    /// Only rows up to this time
    #[arg(long, value_name = "TIME", value_parser = parse_session_time)]
    to: Option<Micros>,
    #[command(flatten)]
    socket: SocketArgs,
}

impl Args {
    /// Returns whether `row` passes `--kind`, `--all`, `--name` and `--from`.
    fn selects_row(&self, row: &LogRow) -> bool {
        let is_kind_selected = if self.kind.is_empty() {
            self.all || !VERBOSE_KINDS.contains(&row.kind)
        } else {
            self.kind.contains(&row.kind)
        };
        is_kind_selected
            && (self.name.is_empty()
                || self
                    .name
                    .iter()
                    .any(|name| name.eq_ignore_ascii_case(row.name)))
            && self.from.is_none_or(|start_time| row.time >= start_time)
    }

    /// Writes `line` to `writer`, and flushes it at once if the session is being followed.
    fn write_line(&self, writer: &mut impl Write, line: String) -> io::Result<()> {
        writeln!(writer, "{}", escape_terminal_controls(line))?;
        if self.follow {
            writer.flush()?;
        }
        Ok(())
    }
}

/// Parses a time in a session: seconds, `M:S`, `H:M:S`, or a duration with a unit.
fn parse_session_time(text: &str) -> Result<Micros> {
    match parse_clock_seconds(text) {
        Some(seconds) => Ok(Micros::from_secs_f64(seconds)),
        None => duration::parse(text).map_err(|cause| anyhow!("{cause}")),
    }
}

/// Returns the seconds in `text`, if it consists of base-60 fields separated by colons.
fn parse_clock_seconds(text: &str) -> Option<f64> {
    let mut seconds = 0.0;
    for field in text.split(':') {
        let value: f64 = field.trim().parse().ok()?;
        if !(0.0..MAX_TIME_FIELD).contains(&value) {
            return None;
        }
        seconds = seconds * 60.0 + value;
    }
    Some(seconds)
}

/// Prints a line for each selected row of the session's log.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    if let Some(start_time) = args.from
        && let Some(end_time) = args.to
    {
        ensure!(start_time <= end_time, "--from is later than --to");
    }
    let directory = lookup::resolve_session(&args.session, &args.socket)?;
    let header = directory.read_header()?;
    let hidden_names = list_hidden_names(&directory, &header)?;
    let mut writer = BufWriter::new(stdout().lock());
    if format == OutputFormat::Text {
        let start_time = header.started_at.format("%F %T");
        let title = format!(
            "{} on {}, {start_time}",
            header.subject, header.protocol_name
        );
        args.write_line(&mut writer, title)?;
    }

    let path = directory.file_path(SessionDirectory::EVENTS_FILE);
    let file = File::open(&path).with_context(|| format!("cannot read {}", path.display()))?;
    let input: Box<dyn Read> = if args.follow {
        Box::new(TailReader::new(file, directory))
    } else {
        Box::new(file)
    };
    let input = BufReader::with_capacity(READ_BUFFER_SIZE, input);
    let mut reader = LogReader::new(input, path.display().to_string())?;
    let mut has_printed_row = false;
    while let Some((row, _)) = reader.next_row()? {
        if args.to.is_some_and(|end_time| row.time > end_time) {
            break;
        }
        if !args.selects_row(&row) || is_hidden_row(&row, &hidden_names) {
            continue;
        }
        let description = describe_row(&row, &header.layout);
        let line = match format {
            OutputFormat::Text => format_text_line(&row, &description),
            OutputFormat::Json => format_json_line(&row, &description),
        };
        args.write_line(&mut writer, line)?;
        has_printed_row = true;
    }
    writer.flush()?;
    if reader.has_truncated_tail {
        eprintln!("the log breaks off at line {}", reader.line_number);
    } else if !has_printed_row {
        eprintln!("no row matches");
    }
    Ok(())
}

fn format_text_line(row: &LogRow, description: &str) -> String {
    let elapsed_time = format_elapsed_time(row.time.as_secs_f64());
    let milliseconds = row.time.0 / 1000 % 1000;
    format!("{elapsed_time:>7}.{milliseconds:03}  {description}")
}

fn format_json_line(row: &LogRow, description: &str) -> String {
    let object = json!({
        "time_s": row.time.as_secs_f64(),
        "kind": <&str>::from(row.kind),
        "name": row.name,
        "value": row.value,
        "detail": row.detail,
        "clock_s": row.session_clock.as_secs_f64(),
        "seq": row.seq.map(|sequence_number| sequence_number.0),
        "text": description,
    });
    object.to_string()
}

/// Returns `line` with each terminal control replaced by a `\u` escape, which JSON parses back.
fn escape_terminal_controls(line: String) -> String {
    if !line.contains(is_terminal_control) {
        return line;
    }
    let mut escaped = String::new();
    for character in line.chars() {
        if is_terminal_control(character) {
            escaped += &format!("\\u{:04x}", u32::from(character));
        } else {
            escaped.push(character);
        }
    }
    escaped
}

/// Returns whether `character` is a control character, or a bidirectional one that reorders a line.
fn is_terminal_control(character: char) -> bool {
    character.is_control() || matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
