//! The bottom of a session's page: its parameters, measures, counters, timing and provenance.

use maud::{Html, html};
use operant_board::Micros;
use operant_lab::Session;
use operant_plot::html::{render_escaped_text, render_html_table};
use operant_protocol::duration;
use operant_session::log::{ReactionLatency, SessionOrigin, format_counter};

/// Renders each table that has a row, and then the session's provenance.
pub(super) fn render_details(session: &Session) -> Html {
    let timing_headings = ["From input or deadline to output", ""];
    html! {
        div.figures.details {
            (render_table("Parameters", &["Name", "Value", "From"], list_parameter_rows(session)))
            (render_table("Measures", &["Name", "Value"], list_measure_rows(session)))
            (render_table("Counters", &["Name", "Value"], list_counter_rows(session)))
            (render_table("Timing", &timing_headings, list_timing_rows(&session.summary.timing)))
        }
        (render_provenance(session))
    }
}

fn render_table(title: &str, headings: &[&str], rows: Vec<Vec<Html>>) -> Html {
    html! { @if !rows.is_empty() { div { h2 { (title) } (render_html_table(headings, rows)) } } }
}

fn list_parameter_rows(session: &Session) -> Vec<Vec<Html>> {
    let mut rows = Vec::new();
    for (name, param) in &session.header.params {
        rows.push(vec![
            render_escaped_text(name),
            render_escaped_text(&param.value),
            render_escaped_text(&param.source),
        ]);
    }
    rows
}

fn list_measure_rows(session: &Session) -> Vec<Vec<Html>> {
    let definitions = session.resolve_definitions();
    let mut rows = Vec::new();
    for (name, measure) in &definitions.measures {
        if !session.hidden_names().contains(name) {
            let value = session.evaluate_measure(name, &definitions);
            rows.push(vec![
                render_escaped_text(&measure.label),
                render_escaped_text(format_counter(&value.into())),
            ]);
        }
    }
    rows
}

fn list_counter_rows(session: &Session) -> Vec<Vec<Html>> {
    let mut rows = Vec::new();
    for (name, value) in &session.summary.counters {
        rows.push(vec![
            render_escaped_text(name),
            render_escaped_text(format_counter(value)),
        ]);
    }
    rows
}

fn list_timing_rows(timing: &ReactionLatency) -> Vec<Vec<Html>> {
    let Some(median_us) = timing.median_us else {
        return Vec::new();
    };
    let Some(worst_us) = timing.max_us else {
        return Vec::new();
    };
    let slow_path_share = format!("{} of {}", timing.slow_path_count, timing.reaction_count);
    vec![
        vec![
            render_escaped_text("Median"),
            render_escaped_text(duration::format_duration(Micros(median_us))),
        ],
        vec![
            render_escaped_text("Worst"),
            render_escaped_text(duration::format_duration(Micros(worst_us))),
        ],
        vec![
            render_escaped_text("Waited for the PC"),
            render_escaped_text(slow_path_share),
        ],
    ]
}

fn render_provenance(session: &Session) -> Html {
    let header = &session.header;
    html! {
        p.quiet {
            "Folder " (session.directory.name())
            " · started " (header.started_at.format("%F %T %:z").to_string())
            " · " (header.protocol_file)
            @if header.origin != SessionOrigin::Import { " · seed " (header.seed) }
            @if let Some(board) = &header.board_id { " · board " (board) }
            " · Operant " (header.operant_version)
        }
    }
}
