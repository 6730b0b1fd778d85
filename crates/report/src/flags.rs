//! The flags that pages other than their own day's show.

use crate::page::{PageAddress, render_responsive_table, render_subject_link};
use chrono::NaiveDate;
use maud::{Html, html};
use operant_lab::Session;
use operant_lab::review::DayReview;
use operant_plot::html::render_escaped_text;
use operant_session::log::SubjectId;
use serde::{Deserialize, Serialize};

/// A flag in the form in which it is cached and displayed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct DatedFlag {
    date: NaiveDate,
    pub subject: SubjectId,
    /// The page of the session that the flag refers to; `None` if it refers to the whole day.
    session_address: Option<PageAddress>,
    concern: String,
    detail: String,
}

impl DatedFlag {
    /// Returns whether the flag refers to `session`, or to its subject's whole day.
    pub(crate) fn applies_to(&self, session: &Session) -> bool {
        if self.date != session.date() {
            return false;
        }
        match &self.session_address {
            Some(address) => *address == PageAddress::for_session(session),
            None => self.subject == session.header.subject,
        }
    }

    fn render_row(&self) -> Vec<Html> {
        vec![
            PageAddress::for_day(self.date).render_link(self.date),
            render_subject_link(&self.subject),
            render_escaped_text(&self.concern),
            render_escaped_text(&self.detail),
        ]
    }
}

/// Returns the flags of `day`, with the most serious first.
pub(crate) fn list_flags(day: &DayReview) -> Vec<DatedFlag> {
    let mut flags = Vec::new();
    for flag in &day.attention {
        flags.push(DatedFlag {
            date: day.date,
            subject: flag.subject.clone(),
            session_address: flag.session.as_ref().map(PageAddress::for_session),
            concern: flag.concern.to_string(),
            detail: flag.detail.clone(),
        });
    }
    flags
}

/// Renders `flags` under the heading `title`. The result is empty if there are none.
pub(crate) fn render_section(title: &str, flags: &[DatedFlag]) -> Html {
    if flags.is_empty() {
        return Html::default();
    }
    let rows = flags.iter().map(DatedFlag::render_row);
    html! {
        section.attention {
            h2 { (title) }
            (render_responsive_table(&["Day", "Subject", "What", "Why"], rows))
        }
    }
}
