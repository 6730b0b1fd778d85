//! The index page, which links to every study, subject and day.

use crate::page::{PageAddress, render_document, render_subject_link};
use chrono::{Datelike, NaiveDate};
use maud::{Html, html};
use operant_session::log::SubjectId;
use std::collections::BTreeSet;

/// Everything that the index shows.
#[derive(Debug)]
pub(crate) struct Index<'s> {
    pub study_names: &'s BTreeSet<String>,
    pub subjects: Vec<&'s SubjectId>,
    /// The days that have a page, oldest first.
    pub days: Vec<IndexedDay>,
}

/// One day's entry in the index.
#[derive(Debug)]
pub(crate) struct IndexedDay {
    pub date: NaiveDate,
    pub has_flags: bool,
}

impl Index<'_> {
    /// Renders the index page.
    pub(crate) fn render_page(&self) -> String {
        let months = self
            .days
            .chunk_by(|first, second| first.date.with_day(1) == second.date.with_day(1));
        let body = html! {
            (self.render_latest_day())
            @if !self.study_names.is_empty() { h2 { "Studies" } }
            @for name in self.study_names { p { (PageAddress::for_study(name).render_link(name)) } }
            h2 { "Subjects" }
            p.links { @for subject in &self.subjects { (render_subject_link(subject)) " " } }
            h2 { "Days" }
            p.quiet { "A day on which something needed attention is " span.flagged { "marked !" } }
            @for days in months.rev() {
                p.links {
                    (days[0].date.format("%B %Y: ").to_string())
                    @for day in days { (day.render_link()) " " }
                }
            }
        };
        render_document("Reports", body)
    }

    fn render_latest_day(&self) -> Html {
        let Some(day) = self.days.last() else {
            return html! { p { "No session has closed yet." } };
        };
        let label = day.date.format("The latest day: %A %-d %B %Y");
        html! { p { strong { (PageAddress::for_day(day.date).render_link(label)) } } }
    }
}

impl IndexedDay {
    fn render_link(&self) -> Html {
        let address = PageAddress::for_day(self.date);
        if self.has_flags {
            html! { span.flagged { (address.render_link(self.date.format("%-d!"))) } }
        } else {
            address.render_link(self.date.day())
        }
    }
}
