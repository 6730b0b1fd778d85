//! One session's page. It needs only the layout and the log, so an imported session has one too.

mod choice;
mod cumulative;
mod details;
mod events;
mod histogram;
mod latency;
mod overview;
mod previous_outcome;
mod raster;
mod responding;
mod trials;

use crate::figures;
use crate::page::render_document;
use anyhow::Result;
use events::Events;
use maud::{Html, html};
use operant_analysis::MODELS;
use operant_analysis::tables::DataSource;
use operant_lab::Session;
use operant_plot::Plot;
use operant_plot::html::render_html_figure;
use trials::Trial;

/// The width of a plot that spans the page.
const FULL_WIDTH_PX: u32 = 1130;

/// Renders the page of `session` as an HTML document, with the section `flags` near its top.
///
/// Fails if the session's log or trial table cannot be read.
pub fn render_page(session: &Session, flags: Html) -> Result<String> {
    let header = &session.header;
    let events = Events::from_session(session)?;
    let trials = trials::read_trials(session)?;
    let cumulative_record = [("cumulative-record", cumulative::plot_record(&events))];
    let body = html! {
        (overview::render_warnings(session))
        (flags)
        (overview::render_overview(session))
        (render_plots(session, &cumulative_record)?)
        (raster::render_raster(&events, &format_figure_name(session, "raster"))?)
        (figures::render_section(std::iter::once(session))?)
        (render_fits(session)?)
        (render_responding(session, &events)?)
        (render_outcomes(session, &events, &trials)?)
        (details::render_details(session))
    };
    let title = format!("{}, {}", header.subject, header.started_at.format("%F %R"));
    Ok(render_document(&title, body))
}

/// Renders the section of each standard model that applies to `session` alone.
fn render_fits(session: &Session) -> Result<Html> {
    let data = DataSource::from_sessions_requiring_listed_model(std::slice::from_ref(session));
    let mut sections = Vec::new();
    for model in MODELS {
        if model.as_standard_model().is_some()
            && let Some(course) = model.analyse_subject(&data)?
        {
            sections.push(course.render_section(&session.header.subject)?);
        }
    }
    Ok(html! { @for section in sections { (section) } })
}

fn render_responding(session: &Session, events: &Events) -> Result<Html> {
    let plots = [
        ("rates", responding::plot_rates(events)),
        (
            "inter-response-times",
            responding::plot_inter_response_times(events),
        ),
    ];
    Ok(html! {
        h2 { "Responding" }
        (responding::render_table(session, events))
        (render_plots(session, &plots)?)
    })
}

fn render_outcomes(session: &Session, events: &Events, trials: &[Trial]) -> Result<Html> {
    let plots = [
        (
            "reinforcement",
            choice::plot_obtained_and_programmed_rates(session),
        ),
        (
            "visits",
            choice::plot_visit_duration_histogram(session, events),
        ),
        (
            "previous-outcome",
            previous_outcome::plot_choices(session, trials),
        ),
        (
            "latency",
            latency::plot_head_entry_latencies(events, trials),
        ),
    ];
    let has_plot = plots.iter().any(|(_, plot)| plot.is_some());
    Ok(html! {
        @if has_plot || session.summary.choice.is_some() { h2 { "Outcomes" } }
        (choice::render_table(session, trials))
        (render_plots(session, &plots)?)
    })
}

/// Renders each of the named `plots` that exists. The result is empty if none does.
fn render_plots(session: &Session, plots: &[(&str, Option<Plot>)]) -> Result<Html> {
    let mut figures = Vec::new();
    for (name, plot) in plots {
        if let Some(plot) = plot {
            figures.push(render_html_figure(
                &format_figure_name(session, name),
                &plot.render_svg()?,
            ));
        }
    }
    Ok(html! {
        @if !figures.is_empty() { div.figures { @for figure in figures { (figure) } } }
    })
}

/// Returns the name under which the plot `plot_name` of `session` is saved.
fn format_figure_name(session: &Session, plot_name: &str) -> String {
    format!(
        "{}-{}-{plot_name}",
        session.header.subject,
        session.directory.name()
    )
}
