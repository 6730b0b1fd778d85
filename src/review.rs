//! `operant review`, which prints a day's sessions, after whatever needs attention.

use super::options::{ThreadArgs, parse_date};
use super::output::{OutputFormat, format_optional, format_table, print_result, start_spinner};
use super::paths::SessionsArgs;
use anyhow::{Context, Result, ensure};
use chrono::NaiveDate;
use itertools::Itertools;
use operant_lab::review::{DayReview, ReviewedSession, Reviewer, SubjectReviewRow, Trend};
use serde_json::{Value, json};

const SUBJECT_HEADINGS: [&str; 10] = [
    "subject", "group", "phase", "session", "given", "resp/min", "weight", "trend", "latest",
    "notes",
];
/// The characters of a sparkline, from the lowest value to the highest.
const SPARKLINE_BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];

#[derive(Debug, clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    sessions: SessionsArgs,
    /// The day to review [default: the latest with a session or a flagged weight]
    #[arg(long, value_name = "DATE", value_parser = parse_date)]
    date: Option<NaiveDate>,
    #[command(flatten)]
    threads: ThreadArgs,
}

/// Prints the review of one day with the flags of the day before, and then fails if it has a fault.
pub(crate) fn run(args: Args, format: OutputFormat) -> Result<()> {
    args.threads.configure_thread_pool()?;
    let spinner = start_spinner("reading the sessions");
    let dataset = args.sessions.load_dataset()?;
    let reviewer = Reviewer::new(&dataset);
    let dates = reviewer.list_reviewable_dates();
    let date = match args.date.or(dates.last().copied()) {
        Some(date) => date,
        None => {
            let path = dataset.scope.path.display();
            let last_weighing_date = reviewer.list_weighing_dates().pop_last();
            last_weighing_date.with_context(|| format!("there is no closed session in {path}"))?
        }
    };
    let previous_date = dates.range(..date).next_back();
    let (day, previous_day) = rayon::join(
        || reviewer.review_day(date),
        || previous_date.map(|&date| reviewer.review_day(date)),
    );
    drop(spinner);

    let mut result = serde_json::to_value(&day)?;
    result["day_before"] = match &previous_day {
        Some(previous) => json!({ "date": previous.date, "attention": previous.attention }),
        None => Value::Null,
    };
    print_result(format, &result, |_| {
        format_review(&day, previous_day.as_ref())
    })?;
    ensure!(day.faults.is_empty(), day.faults.join("\n"));
    Ok(())
}

fn format_review(day: &DayReview, previous_day: Option<&DayReview>) -> String {
    let mut text = format!("{}\n{}\n", day.format_title(), day.format_headline());
    for line in day.problems.iter().chain(&day.list_caveats()) {
        text += &format!("{line}\n");
    }
    if !day.attention.is_empty() {
        text += &format!("\n{}", format_flags(day));
    }
    if let Some(previous) = previous_day
        && !previous.attention.is_empty()
    {
        text += &format!(
            "\nOn {}:\n{}",
            previous.format_title(),
            format_flags(previous)
        );
    }
    if !day.phase_changes.is_empty() {
        text.push('\n');
        for (change, subjects) in day.group_phase_changes() {
            text += &format!("{change}: {}\n", subjects.iter().join(", "));
        }
    }
    for rows in day
        .subjects
        .chunk_by(|left, right| left.study == right.study)
    {
        let study = rows[0].study.as_deref().unwrap_or("In no study");
        let cells = rows.iter().map(|row| format_subject_row(row, day.date));
        text += &format!("\n{study}\n{}", format_table(SUBJECT_HEADINGS, cells));
    }
    // A note must not send control sequences to the terminal.
    text.replace(
        |character: char| character.is_control() && character != '\n',
        " ",
    )
}

/// Returns the table of whatever needs attention on `day`.
fn format_flags(day: &DayReview) -> String {
    let rows = day.attention.iter().map(|flag| {
        [
            flag.subject.to_string(),
            format_optional(flag.chamber.as_ref()),
            flag.concern.to_string(),
            flag.detail.clone(),
        ]
    });
    format_table(["subject", "chamber", "what", "why"], rows)
}

/// Returns the cells of one subject on `date`. A cell about sessions has a line for each.
fn format_subject_row(row: &SubjectReviewRow, date: NaiveDate) -> [String; 10] {
    let sessions = &row.sessions;
    let start_times = match &row.absence {
        Some(reason) => reason.clone(),
        None => sessions
            .iter()
            .map(|session| session.started.format("%H:%M"))
            .join("\n"),
    };
    [
        row.subject.to_string(),
        format_optional(row.group.as_ref()),
        row.phase.clone(),
        start_times,
        sessions
            .iter()
            .map(|session| &session.reinforcer_counts)
            .join("\n"),
        sessions.iter().map(format_response_rate).join("\n"),
        row.format_weight(" g", date),
        format_sparkline(&row.trend),
        row.trend.format_latest(),
        sessions
            .iter()
            .map(|session| session.notes.join("; "))
            .join("\n"),
    ]
}

fn format_response_rate(session: &ReviewedSession) -> String {
    match session.responses_per_min {
        Some(rate) => format!("{rate:.1}"),
        None => String::new(),
    }
}

/// Returns a bar for each value of `trend`, scaled to its ceiling. A missing value is a space.
fn format_sparkline(trend: &Trend) -> String {
    let ceiling = trend.compute_axis_maximum();
    let mut sparkline = String::new();
    for value in &trend.values {
        if value.is_nan() {
            sparkline.push(' ');
        } else {
            let index = (value / ceiling * SPARKLINE_BARS.len() as f64) as usize;
            sparkline.push(SPARKLINE_BARS[index.min(SPARKLINE_BARS.len() - 1)]);
        }
    }
    sparkline
}
