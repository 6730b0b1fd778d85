//! The top of a session's page: its warnings, its place in its study, and its totals.

use crate::page::{PageAddress, render_subject_link};
use maud::{Html, html};
use operant_lab::Session;
use operant_session::log::{
    AlarmRecord, SessionGap, SessionOrigin, SessionSummary, format_elapsed_time,
};

/// Renders everything that affects the interpretation of the session's plots.
pub(super) fn render_warnings(session: &Session) -> Html {
    let mut warnings = describe_exclusions_and_corrections(session);
    warnings.extend(describe_incidents(&session.summary));
    html! {
        @if !warnings.is_empty() {
            div.attention { ul { @for warning in warnings { li { (warning) } } } }
        }
    }
}

fn describe_exclusions_and_corrections(session: &Session) -> Vec<String> {
    let mut descriptions = Vec::new();
    if let Some(reason) = &session.exclusion_reason {
        descriptions.push(format!("Excluded from analyses: {reason}"));
    } else if let Some(omission) = &session.omission {
        descriptions.push(format!("Left out of analyses: {omission}"));
    }
    for measure in &session.excluded_measures {
        descriptions.push(format!("Measure excluded from analyses: {measure}"));
    }
    if let Some(subject) = &session.started_as_subject {
        descriptions.push(format!("Run as {subject}, and corrected since"));
    }
    descriptions
}

fn describe_incidents(summary: &SessionSummary) -> Vec<String> {
    let mut descriptions = Vec::new();
    if let Some(fault) = &summary.fault {
        descriptions.push(format!("Fault in the protocol: {fault}"));
    }
    descriptions.extend(summary.alarms.iter().map(describe_alarm));
    descriptions.extend(summary.gaps.iter().map(describe_gap));
    for (device, count) in &summary.late_deliveries {
        descriptions.push(format!("Reinforcers from {device} that came late: {count}"));
    }
    for (device, count) in &summary.undelivered_pulses {
        descriptions.push(format!("Undelivered pulses of {device}: {count}"));
    }
    for (device, count) in &summary.unknown_pulses {
        descriptions.push(format!("Pulses of {device} in doubt: {count}"));
    }
    if summary.lost_edge_count > 0 {
        descriptions.push(format!("Input edges lost: {}", summary.lost_edge_count));
    }
    descriptions
}

fn describe_alarm(alarm: &AlarmRecord) -> String {
    let resolution = match alarm.cleared_at_s {
        Some(cleared_s) => format!("cleared at {}", format_elapsed_time(cleared_s)),
        None => "never cleared".to_owned(),
    };
    format!(
        "Alarm at {}: {} ({resolution})",
        format_elapsed_time(alarm.time_s),
        alarm.detail
    )
}

fn describe_gap(gap: &SessionGap) -> String {
    let length = match gap.duration_s {
        Some(length_s) => format!("{length_s:.1} s"),
        None => "never resumed".to_owned(),
    };
    let mut description = format!(
        "Gap at {}: {}, {length}",
        format_elapsed_time(gap.start_time_s),
        gap.cause
    );
    if gap.unknown_s > 0.0 {
        description += &format!("; {:.1} s unrecorded", gap.unknown_s);
    }
    description
}

/// Renders the links to the session's subject, day and study, its totals, and its notes.
pub(super) fn render_overview(session: &Session) -> Html {
    html! {
        (render_study_metadata(session))
        (render_totals(session))
        @for note in &session.summary.notes {
            p { "Note at " (format_elapsed_time(note.time_s)) ": " (note.text) }
        }
    }
}

fn render_study_metadata(session: &Session) -> Html {
    let header = &session.header;
    html! {
        p {
            (render_subject_link(&header.subject))
            " · " (PageAddress::for_day(session.date()).render_link(session.date()))
            @if let Some(study_metadata) = &header.study {
                " · " (PageAddress::for_study(&study_metadata.study).render_link(&study_metadata.study))
                ", " (study_metadata.phase)
                @if let Some(treatment) = &study_metadata.treatment { ", " (treatment) }
            }
            @if let Some(number) = session.number_in_phase { " · session " (number) }
            @if let Some(group) = &session.group { " · group " (group) }
            @if let Some(chamber) = &header.chamber { " · chamber " (chamber) }
            @match header.origin {
                SessionOrigin::Chamber => {},
                SessionOrigin::VirtualBoard => " · on a virtual board",
                SessionOrigin::Simulation => " · simulated",
                SessionOrigin::Import => " · imported",
            }
        }
    }
}

fn render_totals(session: &Session) -> Html {
    let summary = &session.summary;
    let reinforcers = summary.count_reinforcers_by_noun();
    html! {
        p {
            b { (session.header.protocol_name) }
            ": " (summary.describe_ending()) " after " (format_elapsed_time(summary.duration_s))
            @if has_pauses(summary) { " (" (format_elapsed_time(summary.session_clock_s)) " on its clock)" }
            @if reinforcers.contains_key("pellet") { ". Pellets: " b { (summary.pellet_count) } }
            @if summary.manual_pellet_count > 0 { " (" (summary.manual_pellet_count) " from the operator)" }
            @for (device, given) in &summary.delivery_totals {
                @if reinforcers.contains_key(given.reinforcer_noun()) { ". From " (device) ": " b { (given) } }
            }
            @if summary.trial_count > 0 { ". Trials: " b { (summary.trial_count) } }
            "."
        }
    }
}

/// Returns whether the session clock was stopped for a total of one second or more.
pub(super) fn has_pauses(summary: &SessionSummary) -> bool {
    summary.duration_s - summary.session_clock_s >= 1.0
}
