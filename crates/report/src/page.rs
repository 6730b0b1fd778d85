//! The file names and the markup that all pages share.
//!
//! A page is one file with its styles and scripts inline, so that it can be emailed.

use crate::care_sheet::Month;
use chrono::NaiveDate;
use maud::{DOCTYPE, Html, html};
use operant_lab::{Session, encode_directory_name};
use operant_random::SeededRng;
use operant_session::log::SubjectId;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};
use std::fmt::Display;
use std::path::Path;

/// The characters that are percent-encoded in a link.
const ENCODED_CHARACTERS: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

/// The file name of a page. All pages are in one directory, so this is also its relative URL.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct PageAddress(pub String);

/// Returns a file name component that is unique to `text`, whatever its length and characters.
pub(crate) fn encode_file_name(text: &str) -> String {
    match text.parse::<SubjectId>() {
        Ok(name) => encode_directory_name(&name),
        Err(_) => format!("{:016x}", SeededRng::new(0, "page", text).next_u64()),
    }
}

impl PageAddress {
    pub(crate) fn for_index() -> Self {
        Self("index.html".into())
    }

    pub(crate) fn for_day(date: NaiveDate) -> Self {
        Self(format!("day-{date}.html"))
    }

    /// Returns the address of the page for the study called `name`.
    pub fn for_study(name: &str) -> Self {
        Self(format!("study-{}.html", encode_file_name(name)))
    }

    pub(crate) fn for_subject(subject: &SubjectId) -> Self {
        Self(format!("subject-{}.html", encode_file_name(subject)))
    }

    pub(crate) fn for_care_sheet(subject: &SubjectId, month: Month) -> Self {
        Self(format!("care-{}-{month}.html", encode_file_name(subject)))
    }

    /// Returns the address of the page for `session`.
    ///
    /// A corrected session's address has both subjects, because the subject that it was given to
    /// can have a session directory of the same name.
    pub(crate) fn for_session(session: &Session) -> Self {
        let subject = encode_file_name(&session.header.subject);
        let directory_name = session.directory.name();
        match &session.started_as_subject {
            None => Self(format!("session-{subject}-{directory_name}.html")),
            Some(original) => Self(format!(
                "session-{subject}-{directory_name}-run-as-{}.html",
                encode_file_name(original)
            )),
        }
    }

    /// Returns whether this is the name of an HTML file, with no directory component.
    pub(crate) fn is_html_file_name(&self) -> bool {
        let path = Path::new(&self.0);
        self.0.ends_with(".html") && path.file_name() == Some(path.as_os_str())
    }

    /// Renders a link to this page, with the text `label`.
    pub(crate) fn render_link(&self, label: impl Display) -> Html {
        let url = utf8_percent_encode(&self.0, ENCODED_CHARACTERS).to_string();
        html! { a href=(url) { (label.to_string()) } }
    }
}

/// Renders a link to the page of `subject`, with its name as the text.
pub(crate) fn render_subject_link(subject: &SubjectId) -> Html {
    PageAddress::for_subject(subject).render_link(subject)
}

/// Renders a table that fits a printed page, and that a narrow screen shows as a block for each row.
///
/// Each cell carries its heading, which the stylesheet shows beside it on a narrow screen.
pub(crate) fn render_responsive_table(
    headings: &[&str],
    rows: impl IntoIterator<Item = Vec<Html>>,
) -> Html {
    html! {
        table.responsive {
            thead { tr { @for heading in headings { th { (heading) } } } }
            tbody {
                @for row in rows {
                    tr {
                        @for (heading, cell) in headings.iter().zip(row) {
                            td data-label=(heading) { (cell) }
                        }
                    }
                }
            }
        }
    }
}

/// Renders a whole HTML document, with `title` as the heading above `body`.
pub(crate) fn render_document(title: &str, body: Html) -> String {
    render_styled_document(title, Html::default(), body)
}

/// Renders a whole document, with the CSS in `stylesheet` after the rules that every page has.
pub(crate) fn render_styled_document(title: &str, stylesheet: Html, body: Html) -> String {
    let document = html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (title) }
                style { (Html::from_already_escaped_const(include_str!("page.css"))) (stylesheet) }
            }
            body {
                nav { (PageAddress::for_index().render_link("All reports")) }
                h1 { (title) }
                (body)
                script { (Html::from_already_escaped_const(include_str!("page.js"))) }
            }
        }
    };
    document.into_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_html_file_without_a_directory_is_a_page() {
        assert!(PageAddress::for_index().is_html_file_name());
        for name in ["../index.html", "old/index.html", "notes.txt", ""] {
            assert!(!PageAddress(name.into()).is_html_file_name(), "{name}");
        }
    }

    #[test]
    fn a_responsive_table_labels_each_cell() {
        let rows = [vec![html! { "R1" }, html! {}]];
        let markup = render_responsive_table(&["Subject", "Notes"], rows).into_string();
        assert!(markup.contains(r#"<td data-label="Subject">R1</td><td data-label="Notes"></td>"#));
    }
}
