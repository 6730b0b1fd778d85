//! A subject's monthly care sheet, which is printed on one A4 page for an inspector.
//!
//! A sheet is made from redacted sessions, and has no group, dose or decision.

use super::page::{self, PageAddress};
use chrono::{Datelike, NaiveDate};
use itertools::Itertools;
use maud::{Html, html};
use operant_lab::attributes::Attributes;
use operant_lab::review::Reviewer;
use operant_lab::{History, Session};
use operant_session::log::SubjectId;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

const MAX_FONT_SIZE_PT: u32 = 9;
const MIN_FONT_SIZE_PT: u32 = 4;
/// The height of the page, less its margins, its title and the table's headings and padding.
const MAX_TEXT_HEIGHT_PT: f64 = 590.0;
/// These four are the dimensions that `care_sheet.css` gives.
const PAGE_WIDTH_PT: f64 = 535.0;
const SESSION_COLUMN_WIDTH_PT: f64 = 150.0;
const CARE_COLUMN_WIDTH_PT: f64 = 190.0;
const LINE_HEIGHT_EM: f64 = 1.2;
/// The mean width of a character, with an allowance for wrapping at spaces.
const CHARACTER_WIDTH_EM: f64 = 0.6;

/// A calendar month, which is displayed as `YYYY-MM`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Month {
    first_date: NaiveDate,
}

impl Month {
    fn from_date(date: NaiveDate) -> Self {
        Self {
            first_date: date.with_day(1).unwrap_or(date),
        }
    }

    fn list_dates(self) -> Vec<NaiveDate> {
        let dates = self.first_date.iter_days();
        dates
            .take_while(|date| date.month() == self.first_date.month())
            .collect()
    }

    /// Formats the month as a heading, such as `January 2027`.
    pub(crate) fn format_month_and_year(self) -> String {
        self.first_date.format("%B %Y").to_string()
    }
}

impl fmt::Display for Month {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}", self.first_date.format("%Y-%m"))
    }
}

/// Everything that one sheet shows.
#[derive(Debug)]
pub(crate) struct CareSheet<'s> {
    pub subject: &'s SubjectId,
    pub month: Month,
    /// The subject's studies and attributes.
    subject_description: String,
    /// Every date of the month, with its entries.
    days: Vec<(NaiveDate, DayEntries)>,
}

/// The lines of each cell in one day's row.
#[derive(Debug, Default)]
struct DayEntries {
    weights: Vec<String>,
    percents_of_target: Vec<String>,
    sessions: Vec<String>,
    care: Vec<String>,
}

/// Returns a sheet for each month that has a weight, care entry or session, or else for `today`'s.
pub(crate) fn list_sheets<'s>(
    subject: &'s SubjectId,
    history: &History,
    reviewer: &Reviewer,
    today: NaiveDate,
) -> Vec<CareSheet<'s>> {
    let mut entries = collect_entries(subject, history, reviewer);
    let mut months: BTreeSet<Month> = entries.keys().copied().map(Month::from_date).collect();
    if months.is_empty() {
        months.insert(Month::from_date(today));
    }

    let mut sheets = Vec::new();
    for month in months {
        let mut days = Vec::new();
        for date in month.list_dates() {
            days.push((date, entries.remove(&date).unwrap_or_default()));
        }
        let description = describe_subject(subject, history, reviewer, month);
        sheets.push(CareSheet {
            subject,
            month,
            subject_description: description,
            days,
        });
    }
    sheets
}

fn collect_entries(
    subject: &SubjectId,
    history: &History,
    reviewer: &Reviewer,
) -> BTreeMap<NaiveDate, DayEntries> {
    let mut entries: BTreeMap<NaiveDate, DayEntries> = BTreeMap::new();
    for weighing in history.view().list_weights() {
        let day = entries.entry(weighing.date).or_default();
        day.weights.push(weighing.grams.to_string());
        if let Some(enrolment) = reviewer.find_enrolment(subject, weighing.date)
            && let Some(target) = enrolment
                .study
                .compute_target_weight(enrolment.member, weighing.date)
        {
            day.percents_of_target
                .push(format!("{:.0}%", 100.0 * weighing.grams / target.grams));
        }
    }
    for session in &history.sessions {
        entries
            .entry(session.date())
            .or_default()
            .sessions
            .push(describe_session(session));
    }
    for entry in history.view().list_care() {
        let mut line = entry.kind.to_string();
        if !entry.text.is_empty() {
            line += &format!(": {}", entry.text);
        }
        entries.entry(entry.date).or_default().care.push(line);
    }
    entries
}

fn describe_session(session: &Session) -> String {
    let phase = session.phase().unwrap_or(&session.header.protocol_name);
    let mut description = format!("{} {phase}", session.header.started_at.format("%H:%M"));
    if let Some(treatment) = session.treatment() {
        description += &format!(", {treatment}");
    }
    format!(
        "{description}: {}",
        session.summary.format_reinforcer_counts()
    )
}

/// Describes the studies that `subject` was in during `month`, and its attributes.
fn describe_subject(
    subject: &SubjectId,
    history: &History,
    reviewer: &Reviewer,
    month: Month,
) -> String {
    let mut studies: Vec<&String> = Vec::new();
    for session in &history.sessions {
        if Month::from_date(session.date()) == month
            && let Some(study) = session.study()
            && !studies.contains(&study)
        {
            studies.push(study);
        }
    }
    if studies.is_empty()
        && let Some(enrolment) = reviewer.find_enrolment(subject, month.first_date)
    {
        studies.push(&enrolment.study.name);
    }

    let mut parts = vec![format!("Subject: {subject}")];
    if !studies.is_empty() {
        parts.push(format!("study: {}", studies.iter().join(", ")));
    }
    let attributes = format_attributes(&history.attributes);
    if !attributes.is_empty() {
        parts.push(attributes);
    }
    parts.join(" · ")
}

/// Formats the attributes that have a value as one line, such as `sex: F · cage: 3`.
pub(crate) fn format_attributes(attributes: &Attributes) -> String {
    let mut parts = Vec::new();
    for (name, value) in attributes {
        if !value.is_empty() {
            parts.push(format!("{name}: {value}"));
        }
    }
    parts.join(" · ")
}

impl CareSheet<'_> {
    /// Renders the sheet as a whole page.
    pub(crate) fn render_page(&self) -> String {
        let font_style = format!("--print-font-size: {}pt", self.select_font_size_pt());
        let body = html! {
            nav { (PageAddress::for_subject(self.subject).render_link(format!("Subject {}", self.subject))) }
            main style=(font_style) {
                p { (self.subject_description) }
                table {
                    thead {
                        tr {
                            th.day { "Day" }
                            th.weight { "Weight (g)" }
                            th.percent { "Of target" }
                            th.session { "Session" }
                            th { "Care" }
                            th.initials { "Initials" }
                        }
                    }
                    tbody { @for (date, entries) in &self.days { (render_row(*date, entries)) } }
                }
            }
        };
        let title = format!(
            "Care sheet: {}, {}",
            self.subject,
            self.month.format_month_and_year()
        );
        let stylesheet = Html::from_already_escaped_const(include_str!("care_sheet.css"));
        page::render_styled_document(&title, stylesheet, body)
    }

    /// Returns the largest font size at which the sheet is estimated to fit on one page.
    fn select_font_size_pt(&self) -> u32 {
        for font_size_pt in (MIN_FONT_SIZE_PT..=MAX_FONT_SIZE_PT).rev() {
            if self.estimate_text_height_pt(f64::from(font_size_pt)) <= MAX_TEXT_HEIGHT_PT {
                return font_size_pt;
            }
        }
        MIN_FONT_SIZE_PT
    }

    fn estimate_text_height_pt(&self, font_size_pt: f64) -> f64 {
        let description = std::slice::from_ref(&self.subject_description);
        let mut line_count = estimate_line_count(description, PAGE_WIDTH_PT / font_size_pt);
        for (_, entries) in &self.days {
            let session_lines =
                estimate_line_count(&entries.sessions, SESSION_COLUMN_WIDTH_PT / font_size_pt);
            let care_lines =
                estimate_line_count(&entries.care, CARE_COLUMN_WIDTH_PT / font_size_pt);
            line_count += session_lines
                .max(care_lines)
                .max(entries.weights.len())
                .max(1);
        }
        line_count as f64 * font_size_pt * LINE_HEIGHT_EM
    }
}

/// Estimates the number of lines that `paragraphs` wrap to in a column of `width_em`.
fn estimate_line_count(paragraphs: &[String], width_em: f64) -> usize {
    let line_length = (width_em / CHARACTER_WIDTH_EM) as usize;
    paragraphs
        .iter()
        .map(|paragraph| paragraph.chars().count().div_ceil(line_length))
        .sum()
}

fn render_row(date: NaiveDate, entries: &DayEntries) -> Html {
    let cells = [
        &entries.weights,
        &entries.percents_of_target,
        &entries.sessions,
        &entries.care,
    ];
    html! {
        tr {
            td { (date.format("%-d %a").to_string()) }
            @for lines in cells { td { @for line in lines { div { (line) } } } }
            td {}
        }
    }
}
