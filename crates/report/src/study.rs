//! A study's page: its main figure, its other figures and models, its statistics and its subjects.

use crate::figures;
use crate::omissions::{self, render_session_number};
use crate::page::{render_document, render_subject_link};
use crate::subject::FittedHistory;
use anyhow::Result;
use itertools::Itertools;
use maud::{Html, html};
use operant_analysis::{MODELS, SubjectAnalysis};
use operant_lab::Session;
use operant_plot::html::{render_escaped_text, render_html_table};
use operant_session::log::SubjectId;

const SUBJECT_HEADINGS: [&str; 7] = [
    "Subject",
    "Group",
    "Sessions scored",
    "Phase",
    "Session",
    "Last run",
    "",
];

/// What a study's page shows that is not in its subjects' histories.
pub(crate) struct StudyContext<'s> {
    pub name: &'s str,
    /// The index in [`MODELS`] of the model of the study's first analysis, if it lists any.
    pub main_model_index: Option<usize>,
    /// The section of group statistics; `None` if the study has not been analysed.
    pub statistics: Option<Html>,
}

/// A subject that has a session in the study.
pub(crate) struct Member<'m> {
    pub subject: &'m SubjectId,
    /// The subject's sessions up to its last in the study, and the models' fits to them.
    pub models: &'m FittedHistory<'m>,
}

/// Renders a study's page. Fails if a session cannot be read or a figure cannot be drawn.
pub(crate) fn render_page(context: &StudyContext, members: &[Member]) -> Result<String> {
    let mut sessions = Vec::new();
    for member in members {
        sessions.extend(member.list_sessions(context.name));
    }
    let sections = render_figure_and_model_sections(context, members, &sessions)?;
    let rows = members.iter().map(|member| member.render_row(context.name));
    let body = html! {
        @if context.statistics.is_some() {
            p { a href="#statistics" { "Go to the group statistics" } }
        }
        @for section in sections { (section) }
        (omissions::render_section(sessions.iter().copied()))
        @if let Some(statistics) = &context.statistics { (statistics) }
        h2 { "Subjects" }
        (render_html_table(&SUBJECT_HEADINGS, rows))
    };
    Ok(render_document(context.name, body))
}

/// Renders the sections of figures and models, with the one that has the main figure first.
///
/// That is the section of the first analysis's model. If that model has no section, it is the
/// figures of the protocol that has the most scored sessions.
fn render_figure_and_model_sections(
    context: &StudyContext,
    members: &[Member],
    sessions: &[&Session],
) -> Result<Vec<Html>> {
    let main_protocol = find_main_protocol(sessions);
    let (main_sessions, other_sessions): (Vec<&Session>, Vec<&Session>) = sessions
        .iter()
        .partition(|session| Some(&session.header.protocol_name) == main_protocol);
    let mut sections = vec![
        figures::render_section(main_sessions.iter().copied())?,
        figures::render_section(other_sessions.iter().copied())?,
    ];

    let courses = list_analyses_with_group_labels(members);
    for (index, model) in MODELS.iter().enumerate() {
        let section = model.render_study_section(&courses)?;
        if context.main_model_index == Some(index) {
            sections.insert(0, section);
        } else {
            sections.push(section);
        }
    }
    Ok(sections)
}

/// Returns the protocol that has the most scored sessions. A tie goes to the one that ran last.
fn find_main_protocol<'s>(sessions: &[&'s Session]) -> Option<&'s String> {
    let scored_sessions = sessions.iter().filter(|session| session.is_scored());
    let counts = scored_sessions
        .clone()
        .counts_by(|session| &session.header.protocol_name);
    let session = scored_sessions.max_by_key(|session| {
        (
            counts[&session.header.protocol_name],
            session.header.started_at,
        )
    })?;
    Some(&session.header.protocol_name)
}

/// Returns every member's courses, each with the label of the member's group.
fn list_analyses_with_group_labels<'m>(
    members: &[Member<'m>],
) -> Vec<(&'m str, &'m dyn SubjectAnalysis)> {
    let mut courses = Vec::new();
    for member in members {
        for course in &member.models.analyses {
            courses.push((member.models.get_group_label(), &**course));
        }
    }
    courses
}

impl<'m> Member<'m> {
    fn list_sessions(&self, study_name: &str) -> Vec<&'m Session> {
        let sessions = self.models.history.sessions.iter();
        sessions
            .filter(|session| session.is_in_study(study_name))
            .collect()
    }

    fn render_row(&self, study_name: &str) -> Vec<Html> {
        let sessions = self.list_sessions(study_name);
        let scored_count = sessions
            .iter()
            .filter(|session| session.is_scored())
            .count();
        let mut cells = vec![
            render_subject_link(self.subject),
            render_escaped_text(self.models.get_group_label()),
            render_escaped_text(scored_count),
        ];
        if let Some(session) = sessions.last() {
            cells.push(html! { @if let Some(phase) = session.phase() { (phase) } });
            cells.push(render_session_number(session));
            cells.push(render_escaped_text(session.date()));
        }
        let is_withdrawn = self
            .models
            .history
            .view()
            .is_withdrawn_or_dead(Some(study_name));
        cells.push(html! { @if is_withdrawn { "withdrawn" } });
        cells
    }
}
