//! The day's page: what needs attention, the phase changes, and a row for each subject.

use crate::page::{PageAddress, render_document, render_responsive_table, render_subject_link};
use crate::sparkline::render_sparkline;
use chrono::NaiveDate;
use maud::{Html, html};
use operant_lab::review::{DayReview, Flag, SubjectReviewRow, TREND_LENGTH};
use operant_plot::html::render_escaped_text;
use std::collections::BTreeSet;

const FLAG_HEADINGS: [&str; 4] = ["Subject", "Chamber", "What", "Why"];
const SUBJECT_HEADINGS: [&str; 10] = [
    "Subject",
    "Group",
    "Phase",
    "Session",
    "Given",
    "Responses / min",
    "Weight (g)",
    "Trend",
    "Latest",
    "Notes",
];

/// What a day's page shows of other pages. The default has none.
#[derive(Default)]
pub struct DayContext {
    /// The latest earlier date that has a page.
    pub previous_date: Option<NaiveDate>,
    /// The earliest later date that has a page.
    pub next_date: Option<NaiveDate>,
    /// The section that lists the flags of `previous_date`.
    pub previous_day_flags_section: Html,
    /// The names of the studies that have a page.
    pub study_names: BTreeSet<String>,
}

/// Renders the page of `day` as an HTML document.
pub fn render_page(day: &DayReview, context: &DayContext) -> String {
    let body = html! {
        (render_navigation(context))
        p { (day.format_headline()) }
        @for caveat in day.list_caveats() { p.quiet { (caveat) } }
        (render_problems_and_flags(day))
        (context.previous_day_flags_section)
        (render_phase_changes(day))
        @for rows in day.subjects.chunk_by(|first, second| first.study == second.study) {
            h2 { (render_study_name(&rows[0], context)) }
            (render_subjects(rows, day))
        }
        p.quiet {
            "A trend shows up to " (TREND_LENGTH) " sessions. Preference runs from 0 to 1, with a "
            "line at indifference; a rate runs from zero."
        }
    };
    render_document(&day.format_title(), body)
}

fn render_navigation(context: &DayContext) -> Html {
    html! {
        nav.links {
            @if let Some(date) = context.previous_date {
                (PageAddress::for_day(date).render_link(date.format("← %A %-d %B"))) " "
            }
            @if let Some(date) = context.next_date {
                (PageAddress::for_day(date).render_link(date.format("%A %-d %B →")))
            }
        }
    }
}

fn render_problems_and_flags(day: &DayReview) -> Html {
    html! {
        @for problem in &day.problems { section.attention { p { (problem) } } }
        @for fault in &day.faults {
            section.attention {
                p { "One study's weights and timetable are not checked here." }
                pre { (fault) }
            }
        }
        @if !day.attention.is_empty() {
            section.attention {
                h2 { "Needs attention" }
                (render_responsive_table(&FLAG_HEADINGS, day.attention.iter().map(render_flag_row)))
            }
        }
    }
}

fn render_flag_row(flag: &Flag) -> Vec<Html> {
    let concern = match &flag.session {
        Some(session) => PageAddress::for_session(session).render_link(flag.concern),
        None => render_escaped_text(flag.concern),
    };
    vec![
        render_subject_link(&flag.subject),
        render_escaped_text(flag.chamber.as_deref().unwrap_or_default()),
        html! { strong { (concern) } },
        render_escaped_text(&flag.detail),
    ]
}

fn render_phase_changes(day: &DayReview) -> Html {
    html! {
        @if !day.phase_changes.is_empty() { h2 { "Phase changes" } }
        @for (detail, subjects) in day.group_phase_changes() {
            p { (detail) ":" @for subject in subjects { " " (render_subject_link(subject)) } }
        }
    }
}

/// Renders the name of the study of `row`, as a link if that study has a page.
fn render_study_name(row: &SubjectReviewRow, context: &DayContext) -> Html {
    match &row.study {
        Some(name) if context.study_names.contains(name) => {
            PageAddress::for_study(name).render_link(name)
        }
        Some(name) => render_escaped_text(name),
        None => render_escaped_text("In no study"),
    }
}

fn render_subjects(rows: &[SubjectReviewRow], day: &DayReview) -> Html {
    let rows = rows.iter().map(|row| render_subject_row(row, day));
    render_responsive_table(&SUBJECT_HEADINGS, rows)
}

fn render_subject_row(row: &SubjectReviewRow, day: &DayReview) -> Vec<Html> {
    vec![
        render_subject_link(&row.subject),
        render_escaped_text(row.group.as_deref().unwrap_or_default()),
        render_escaped_text(&row.phase),
        render_session_links_or_absence(row),
        html! { @for run in &row.sessions { div { (run.reinforcer_counts) } } },
        render_response_rates(row),
        render_escaped_text(row.format_weight("", day.date)),
        render_sparkline(&row.trend),
        render_escaped_text(row.trend.format_latest()),
        render_flags_and_notes(row, day),
    ]
}

/// Renders a link to each session of `row`, or else the reason that it has none.
fn render_session_links_or_absence(row: &SubjectReviewRow) -> Html {
    if let Some(absence) = &row.absence {
        return html! { span.quiet { (absence) } };
    }
    html! {
        @for run in &row.sessions {
            div { (PageAddress::for_session(&run.session).render_link(run.started.format("%H:%M"))) }
        }
    }
}

fn render_response_rates(row: &SubjectReviewRow) -> Html {
    html! {
        @for run in &row.sessions {
            div { @if let Some(rate) = run.responses_per_min { (format!("{rate:.1}")) } }
        }
    }
}

/// Renders the subject's flags, and then the notes of each of its sessions.
fn render_flags_and_notes(row: &SubjectReviewRow, day: &DayReview) -> Html {
    html! {
        @for flag in &day.attention {
            @if flag.subject == row.subject { div { strong { (flag.concern.to_string()) } } }
        }
        @for run in &row.sessions {
            @for note in &run.notes { div { (note) } }
        }
    }
}
