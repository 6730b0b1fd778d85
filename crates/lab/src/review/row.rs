//! One subject's row in the review of a day.

use super::absence::Absence;
use super::subject_day::SubjectDay;
use crate::{Session, Timestamp};
use chrono::NaiveDate;
use operant_protocol::MeasureAndFigureDefinitions;
use operant_session::log::SubjectId;
use serde::Serialize;

/// The maximum number of sessions in a trend.
pub const TREND_LENGTH: usize = 20;

/// One subject's day.
#[derive(Clone, Debug, Serialize)]
pub struct SubjectReviewRow {
    /// The animal that the row describes.
    pub subject: SubjectId,
    /// The study of the subject's latest session, or else the study that lists the subject, if any.
    pub study: Option<String>,
    /// The subject's group; `None` if it has none or the group is blind.
    pub group: Option<String>,
    /// The phase of the latest session, or its protocol outside a study; empty without a session.
    pub phase: String,
    /// The subject's sessions on the date, in the order run.
    pub sessions: Vec<ReviewedSession>,
    /// The reason that `sessions` is empty, if it is.
    pub absence: Option<String>,
    /// The latest weight, in grams.
    weight_g: Option<f64>,
    #[serde(rename = "weighed")]
    weighing_date: Option<NaiveDate>,
    /// One measure over the subject's latest sessions.
    pub trend: Trend,
}

/// One session of the day.
#[derive(Clone, Debug, Serialize)]
pub struct ReviewedSession {
    #[serde(rename = "session")]
    directory_name: String,
    /// The time at which the session was started or armed.
    pub started: Timestamp,
    outcome: &'static str,
    pellets: u32,
    /// The count of every kind of reinforcer, formatted for display.
    #[serde(rename = "given")]
    pub reinforcer_counts: String,
    /// The response rate on the session clock; `None` if no time elapsed on that clock.
    pub responses_per_min: Option<f64>,
    /// The session's notes and parameter changes, followed by any reason for its exclusion.
    pub notes: Vec<String>,
    /// The session that this entry summarises.
    #[serde(skip)]
    pub session: Session,
}

/// One measure over a subject's latest sessions.
#[derive(Clone, Debug, Serialize)]
pub struct Trend {
    /// The measure that `values` are of.
    pub measure: TrendMeasure,
    /// The values, oldest first. One that is excluded or undefined is NaN.
    pub values: Vec<f64>,
}

/// The measure that best shows a subject's performance.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum TrendMeasure {
    /// The preference between two options, from 0 to 1.
    Preference,
    /// The response rate on the session clock.
    ResponsesPerMin,
    /// The measure of this name that the protocol defines.
    #[serde(untagged)]
    Named(String),
}

impl SubjectReviewRow {
    pub(super) fn new(day: &SubjectDay, absence: Option<&Absence>) -> Self {
        let latest_weight = day.weights.last();
        Self {
            subject: day.subject.clone(),
            study: find_row_study(day),
            group: day.find_visible_group().cloned(),
            phase: format_phase(day),
            sessions: day
                .get_day_sessions()
                .iter()
                .map(ReviewedSession::new)
                .collect(),
            absence: absence.map(ToString::to_string),
            weight_g: latest_weight.map(|weighing| weighing.grams),
            weighing_date: latest_weight.map(|weighing| weighing.date),
            trend: Trend::new(day.history.sessions),
        }
    }

    /// Formats the latest weight with `unit`, and with its date unless that is `review_date`.
    pub fn format_weight(&self, unit: &str, review_date: NaiveDate) -> String {
        let Some(grams) = self.weight_g else {
            return String::new();
        };
        match self.weighing_date {
            Some(date) if date != review_date => {
                format!("{grams}{unit} ({})", date.format("%-d %b"))
            }
            _ => format!("{grams}{unit}"),
        }
    }
}

fn find_row_study(day: &SubjectDay) -> Option<String> {
    if let Some(session) = day.history.sessions.last() {
        if let Some(study) = session.study() {
            return Some(study.clone());
        }
        // A subject that has run outside any study joins one only when that study begins.
        day.progress.as_ref()?;
    }
    Some(day.enrolment?.study.name.clone())
}

/// Formats the phase of the latest session, with its treatment if it ran on the date.
fn format_phase(day: &SubjectDay) -> String {
    let Some(session) = day.history.sessions.last() else {
        return String::new();
    };
    let phase = session.phase().unwrap_or(&session.header.protocol_name);
    match session.treatment() {
        Some(treatment) if session.date() == day.date => format!("{phase}, {treatment}"),
        _ => phase.clone(),
    }
}

impl ReviewedSession {
    fn new(session: &Session) -> Self {
        let summary = &session.summary;
        let mut notes: Vec<String> = summary.notes.iter().map(|note| note.text.clone()).collect();
        if let Some(reason) = &session.exclusion_reason {
            notes.push(format!("excluded: {reason}"));
        }
        Self {
            directory_name: session.directory.name(),
            started: session.header.started_at,
            outcome: summary.describe_ending(),
            pellets: summary.pellet_count,
            reinforcer_counts: summary.format_reinforcer_counts(),
            responses_per_min: session.compute_response_rate(),
            notes,
            session: session.clone(),
        }
    }
}

impl Trend {
    fn new(sessions: &[Session]) -> Self {
        let Some(last_session) = sessions.last() else {
            return Self {
                measure: TrendMeasure::ResponsesPerMin,
                values: Vec::new(),
            };
        };
        let definitions = last_session.resolve_definitions();
        let measure = TrendMeasure::select_for(last_session, &definitions);
        let comparable = sessions
            .iter()
            .rev()
            .filter(|session| measure.is_comparable(session, last_session));
        let mut values = Vec::new();
        for session in comparable.take(TREND_LENGTH) {
            values.push(
                measure
                    .evaluate_session(session, &definitions)
                    .unwrap_or(f64::NAN),
            );
        }
        values.reverse();
        Self { measure, values }
    }

    /// Returns the upper limit of a scale that starts at zero and covers every value.
    pub fn compute_axis_maximum(&self) -> f64 {
        self.values.iter().copied().fold(1.0, f64::max)
    }

    /// Formats the latest value with its measure's name; the result is empty if it is missing.
    pub fn format_latest(&self) -> String {
        let value = self.values.last().copied().unwrap_or(f64::NAN);
        if value.is_nan() {
            return String::new();
        }
        match &self.measure {
            TrendMeasure::Named(name) => format!("{} {value:.2}", name.replace('_', " ")),
            TrendMeasure::Preference => format!("preference {value:.2}"),
            TrendMeasure::ResponsesPerMin => format!("{value:.1} responses/min"),
        }
    }
}

impl TrendMeasure {
    fn select_for(session: &Session, definitions: &MeasureAndFigureDefinitions) -> Self {
        for (name, measure) in &definitions.measures {
            if measure.shows_trend {
                return Self::Named(name.clone());
            }
        }
        if session.summary.choice.is_some() {
            Self::Preference
        } else {
            Self::ResponsesPerMin
        }
    }

    fn is_comparable(&self, session: &Session, last_session: &Session) -> bool {
        match self {
            Self::Preference => session.summary.choice.is_some(),
            Self::ResponsesPerMin | Self::Named(_) => session.has_same_protocol(last_session),
        }
    }

    fn evaluate_session(
        &self,
        session: &Session,
        definitions: &MeasureAndFigureDefinitions,
    ) -> Option<f64> {
        if session.exclusion_reason.is_some() {
            return None;
        }
        match self {
            Self::Preference => session.get_total("preference"),
            Self::ResponsesPerMin => session.compute_response_rate(),
            Self::Named(name) => session.evaluate_measure(name, definitions),
        }
    }
}
