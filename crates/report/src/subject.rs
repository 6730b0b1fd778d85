//! A subject's page: its attributes, models, weight, care record, decisions and sessions.

use super::care_sheet::{Month, format_attributes};
use super::omissions::{self, render_session_link, render_session_number};
use super::page::{self, PageAddress};
use anyhow::Result;
use chrono::NaiveDate;
use itertools::Itertools;
use maud::{Html, html};
use operant_analysis::tables::DataSource;
use operant_analysis::{MODELS, SubjectAnalysis};
use operant_lab::{Event, History, Record, Session};
use operant_plot::html::{render_escaped_text, render_html_figure, render_html_table};
use operant_plot::{Axis, Plot};
use operant_session::log::{SubjectId, format_elapsed_time};

const SESSION_HEADINGS: [&str; 7] = [
    "Started", "Phase", "Session", "Protocol", "Length", "Given", "Outcome",
];

/// A subject's history, and each model's fit to it.
pub(crate) struct FittedHistory<'h> {
    pub history: &'h History,
    pub analyses: Vec<Box<dyn SubjectAnalysis>>,
}

impl<'h> FittedHistory<'h> {
    /// Fits every model that applies to `history`. Fails if a session cannot be read.
    pub(crate) fn fit_models(history: &'h History) -> Result<Self> {
        let mut courses = Vec::new();
        if !history.sessions.is_empty() {
            let data = DataSource::from_sessions_requiring_listed_model(&history.sessions);
            for model in MODELS.iter() {
                if let Some(course) = model.analyse_subject(&data)? {
                    courses.push(course);
                }
            }
        }
        Ok(Self {
            history,
            analyses: courses,
        })
    }

    /// Returns the subject's group, or `blind` if that is hidden, or `all` if it has none.
    pub(crate) fn get_group_label(&self) -> &str {
        for session in self.history.sessions.iter().rev() {
            if let Some(group) = &session.group {
                return group;
            }
            if session.is_redacted() {
                return "blind";
            }
        }
        "all"
    }
}

/// What a subject's page shows that is not in its history.
#[derive(Debug)]
pub(crate) struct SubjectContext<'s> {
    pub subject: &'s SubjectId,
    /// The names of the studies that list the subject.
    pub enrolled_study_names: Vec<&'s String>,
    /// Whether the subject is in a study that is still blind.
    pub is_blind: bool,
    /// The months that have a care sheet, oldest first.
    pub care_sheet_months: Vec<Month>,
}

/// Renders a subject's page, with the section `flags` near its top.
pub(crate) fn render_page(
    context: &SubjectContext,
    models: &FittedHistory,
    flags: Html,
) -> Result<String> {
    let subject = context.subject;
    let history = models.history;
    let attributes = format_attributes(&history.attributes);
    let plots = render_reinforcer_and_weight_plots(subject, history)?;
    let body = html! {
        (render_studies(context, models))
        @if !attributes.is_empty() { p { (attributes) } }
        (flags)
        (super::figures::render_section(history.sessions.iter())?)
        @for course in &models.analyses { (course.render_section(subject)?) }
        (omissions::render_section(&history.sessions))
        @if !plots.is_empty() {
            h2 { "Food and weight" }
            div.figures { @for plot in plots { (plot) } }
        }
        (render_care_record(context, history))
        (render_decisions(context, history))
        @if !history.sessions.is_empty() {
            h2 { "Sessions" }
            (render_html_table(&SESSION_HEADINGS, history.sessions.iter().rev().map(render_session_row)))
        }
    };
    Ok(page::render_document(&format!("Subject {subject}"), body))
}

fn render_studies(context: &SubjectContext, models: &FittedHistory) -> Html {
    let sessions = &models.history.sessions;
    let begun_studies: Vec<&String> = sessions
        .iter()
        .filter_map(Session::study)
        .unique()
        .collect();
    let mut other_studies = context.enrolled_study_names.clone();
    other_studies.retain(|study| !begun_studies.contains(study));
    html! {
        p.quiet {
            (sessions.len()) " sessions"
            @for study in begun_studies {
                "; " (PageAddress::for_study(study).render_link(study)) ", group " (models.get_group_label())
            }
            @for study in other_studies { "; listed in " (study) }
        }
    }
}

fn render_session_row(session: &Session) -> Vec<Html> {
    let summary = &session.summary;
    let phase = session
        .phase()
        .into_iter()
        .chain(session.treatment())
        .join(", ");
    let outcome = match &session.exclusion_reason {
        Some(reason) => format!("{}; excluded: {reason}", summary.describe_ending()),
        None => summary.describe_ending().to_owned(),
    };
    vec![
        render_session_link(session),
        render_escaped_text(phase),
        render_session_number(session),
        render_escaped_text(&session.header.protocol_name),
        render_escaped_text(format_elapsed_time(summary.duration_s)),
        render_escaped_text(summary.format_reinforcer_counts()),
        render_escaped_text(outcome),
    ]
}

fn render_care_record(context: &SubjectContext, history: &History) -> Html {
    let mut rows = Vec::new();
    for entry in history.view().list_care() {
        rows.push(vec![
            render_escaped_text(entry.date),
            render_escaped_text(entry.kind),
            render_escaped_text(entry.text),
        ]);
    }
    html! {
        h2 { "Care record" }
        p.links {
            "Monthly sheets to print: "
            @for month in &context.care_sheet_months {
                (PageAddress::for_care_sheet(context.subject, *month).render_link(month.format_month_and_year())) " "
            }
        }
        @if !rows.is_empty() { (render_html_table(&["Date", "Care", "Details"], rows)) }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum RecordState {
    InEffect,
    Undone,
}

fn render_decisions(context: &SubjectContext, history: &History) -> Html {
    let mut records = Vec::new();
    for record in &history.records {
        // A weighing that is in effect is routine, and is in the plot and the care sheets.
        if !matches!(record.event, Event::Weigh { .. }) {
            records.push((record, RecordState::InEffect));
        }
    }
    for record in &history.undone_records {
        records.push((record, RecordState::Undone));
    }
    records.sort_by_key(|(record, _)| record.at);

    let mut rows = Vec::new();
    for (record, state) in records {
        if let Some(row) = render_decision_row(context, record, state) {
            rows.push(row);
        }
    }
    html! {
        @if !rows.is_empty() {
            h2 { "Decisions" }
            (render_html_table(&["When", "What", "Decision"], rows))
        }
    }
}

/// Renders the cells of `record`, or returns `None` if it is routine.
fn render_decision_row(
    context: &SubjectContext,
    record: &Record,
    state: RecordState,
) -> Option<Vec<Html>> {
    let description = record.event.describe(context.subject, context.is_blind)?;
    let description = match state {
        RecordState::InEffect => render_escaped_text(description),
        RecordState::Undone => html! { s { (description) } " (undone)" },
    };
    let decision_id = html! {
        @if record.event.is_undoable() { code { (record.decision_id()) } }
    };
    Some(vec![
        render_escaped_text(record.at.format("%F %R")),
        description,
        decision_id,
    ])
}

/// One quantity over a subject's days.
struct DailySeries {
    title: String,
    axis: Axis,
    points: Vec<(NaiveDate, f64)>,
}

/// Plots each kind of reinforcer and the body weight, against days from one common origin.
fn render_reinforcer_and_weight_plots(subject: &SubjectId, history: &History) -> Result<Vec<Html>> {
    let mut all_series = Vec::new();
    for noun in list_reinforcer_nouns(&history.sessions) {
        all_series.push(create_reinforcer_series(noun, &history.sessions));
    }
    let weights = history.view().list_weights();
    if !weights.is_empty() {
        all_series.push(DailySeries {
            title: "Weight".into(),
            axis: Axis::new("Body weight (g)"),
            points: weights
                .iter()
                .map(|weighing| (weighing.date, weighing.grams))
                .collect(),
        });
    }

    let all_points = all_series.iter().flat_map(|series| &series.points);
    let first_date = all_points.map(|&(date, _)| date).min().unwrap_or_default();
    let mut plots = Vec::new();
    for series in all_series {
        let mut points = Vec::new();
        for (date, value) in series.points {
            points.push(((date - first_date).num_days() as f64 + 1.0, value));
        }
        let day_axis = Axis::new_integer(format!("Day, from {first_date}"));
        let plot = Plot::new(series.title.as_str(), day_axis, series.axis)
            .with_min_size(540, 300)
            .with_points("", points);
        let name = format!("{subject} {}", series.title.to_lowercase());
        plots.push(render_html_figure(&name, &plot.render_svg()?));
    }
    Ok(plots)
}

/// Returns the kinds of reinforcer that `sessions` gave, or `pellet` if they gave none.
fn list_reinforcer_nouns(sessions: &[Session]) -> Vec<&'static str> {
    let mut nouns = Vec::new();
    for session in sessions {
        for (noun, count) in session.summary.count_reinforcers_by_noun() {
            if count > 0 && !nouns.contains(&noun) {
                nouns.push(noun);
            }
        }
    }
    if nouns.is_empty() && !sessions.is_empty() {
        nouns.push("pellet");
    }
    nouns
}

fn create_reinforcer_series(noun: &str, sessions: &[Session]) -> DailySeries {
    let mut points = Vec::new();
    for session in sessions {
        let count = session
            .summary
            .count_reinforcers_by_noun()
            .get(noun)
            .copied()
            .unwrap_or(0);
        points.push((session.date(), f64::from(count)));
    }
    let title = format!("{}{}s", noun[..1].to_uppercase(), &noun[1..]);
    let axis = Axis::new(format!("{title} in the session")).with_min_range(0.0, 1.0);
    DailySeries {
        title,
        axis,
        points,
    }
}
