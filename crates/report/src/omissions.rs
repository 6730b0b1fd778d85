//! The list of the sessions that a page's means leave out.

use crate::page::{PageAddress, render_responsive_table, render_subject_link};
use maud::{Html, html};
use operant_lab::Session;
use operant_plot::html::render_escaped_text;

const HEADINGS: [&str; 5] = ["Subject", "Started", "Phase", "Session", "Reason"];

/// Renders a row for each of `sessions` that is not scored. The result is empty if all are.
pub(crate) fn render_section<'s>(sessions: impl IntoIterator<Item = &'s Session>) -> Html {
    let mut rows = Vec::new();
    for session in sessions {
        if let Some(omission) = &session.omission {
            rows.push(vec![
                render_subject_link(&session.header.subject),
                render_session_link(session),
                render_escaped_text(session.phase().unwrap_or(&session.header.protocol_name)),
                render_session_number(session),
                html! {
                    (omission.to_string())
                    @if let Some(reason) = &session.exclusion_reason { " (" (reason) ")" }
                },
            ]);
        }
    }
    html! {
        @if !rows.is_empty() {
            h2 { "Sessions left out of the means" }
            (render_responsive_table(&HEADINGS, rows))
        }
    }
}

/// Renders a link to the page of `session`, with its start as the text.
pub(crate) fn render_session_link(session: &Session) -> Html {
    PageAddress::for_session(session).render_link(session.header.started_at.format("%F %R"))
}

/// Renders the number of `session` in its phase. The result is empty if it has none.
pub(crate) fn render_session_number(session: &Session) -> Html {
    html! { @if let Some(number) = session.number_in_phase { (number) } }
}
