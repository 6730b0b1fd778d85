//! Lists the contents of data files, and drafts a profile for them.
//!
//! The whole output is TOML, so that the user can save it as the profile and edit it.

use super::data_file::DataFileReader;
use super::format_inference::{
    ArrayLengths, DEFAULT_TICK_DURATION, InferredFormat, find_latest_time, infer_format,
};
use super::packing::Packing;
use super::session::MedPcSession;
use anyhow::Result;
use chrono::NaiveDateTime;
use indexmap::IndexMap;
use itertools::Itertools;
use operant_board::Micros;
use operant_protocol::duration::format_duration;
use serde::Serialize;
use std::fmt;
use std::path::PathBuf;

/// The time units that programs use, longest first.
const TICK_DURATIONS: [Micros; 5] = [
    Micros(1_000_000),
    Micros(100_000),
    Micros(10_000),
    Micros(2_000),
    Micros(1_000),
];
/// The factor by which the last event's time may exceed the duration in the header.
const DURATION_TOLERANCE: f64 = 1.02;

const CODES_HEADING: &str = "# Remove the # from each code that you know, and give it one of: \
    response, head_entry,\n# release, reinforcer, on, off, state, or end = true.\n[codes]\n";
const UNKNOWN_FORMAT_COMMENT: &str = "\
    # Operant cannot tell how this program saved its events: no array holds rising times\n\
    # or recurring codes. Find `array`, `packing` and `unit` in the MedState program.\n";

/// An overview of each session in some data files, and a draft of their profile.
#[derive(Debug, Serialize)]
pub struct ProfileDraft {
    sessions: Vec<SessionOverview>,
    /// The profile's text, which is drafted from the session with the most values.
    profile: String,
}

#[derive(Debug, Serialize)]
struct SessionOverview {
    #[serde(rename = "file")]
    file_name: String,
    subject: String,
    #[serde(rename = "started")]
    started_at: NaiveDateTime,
    program: String,
    #[serde(rename = "arrays")]
    array_lengths: ArrayLengths,
}

impl ProfileDraft {
    /// Reads every session of the files at `paths`. Fails if a file is unreadable or invalid.
    pub fn from_data_files(paths: &[PathBuf]) -> Result<Self> {
        let mut overviews = Vec::new();
        let mut largest_session = None;
        let mut max_value_count = None;
        for path in paths {
            let mut reader = DataFileReader::open(path)?;
            while let Some(session) = reader.read_session()? {
                let overview = SessionOverview::from_session(&session)?;
                let value_count: usize = overview.array_lengths.values().sum();
                if max_value_count.is_none_or(|max_count| value_count > max_count) {
                    max_value_count = Some(value_count);
                    largest_session = Some((session, overview.array_lengths.clone()));
                }
                overviews.push(overview);
            }
        }
        let profile = match largest_session {
            Some((session, lengths)) => draft_profile(session, &lengths)?,
            None => String::new(),
        };
        Ok(Self {
            sessions: overviews,
            profile,
        })
    }
}

impl fmt::Display for ProfileDraft {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        for session in &self.sessions {
            let heading = format!(
                "# {}: subject {}, {}  {}",
                session.file_name, session.subject, session.started_at, session.program
            );
            let lengths = session
                .array_lengths
                .iter()
                .map(|(name, length)| format!("{name} {length}"))
                .join(", ");
            writeln!(formatter, "{}", heading.trim_end())?;
            writeln!(formatter, "#   values in each array: {lengths}")?;
        }
        write!(formatter, "\n{}", self.profile)
    }
}

impl SessionOverview {
    fn from_session(session: &MedPcSession) -> Result<Self> {
        let mut array_lengths = ArrayLengths::new();
        for (&name, array) in &session.arrays {
            // A variable with one value is a scalar.
            if array.value_count > 1 {
                array_lengths.insert(name, session.parse_array(name)?.len());
            }
        }
        // A control character would be invalid in a TOML comment.
        Ok(Self {
            file_name: session.file_name.replace(char::is_control, " "),
            subject: session.subject.replace(char::is_control, " "),
            started_at: session.started_at,
            program: session.program.replace(char::is_control, " "),
            array_lengths,
        })
    }
}

/// Returns the text of a profile for `session`, or a comment if no format is plausible.
fn draft_profile(mut session: MedPcSession, lengths: &ArrayLengths) -> Result<String> {
    let duration = session.duration();
    // The unit is not known yet, so no time may be rejected as too late.
    session.ended_at = None;

    let mut latest_times = IndexMap::new();
    for &name in lengths.keys() {
        if let Some(ticks) = find_latest_time(&session, name) {
            latest_times.insert(name, ticks);
        }
    }
    let max_time_count = latest_times
        .keys()
        .map(|name| lengths[name])
        .max()
        .unwrap_or(0);
    // A short array of codes beside long arrays of times is more likely a list of trials.
    if let Some(inferred) = infer_format(&session, lengths)
        && inferred.events.len() * 2 >= max_time_count
    {
        return draft_coded_profile(&inferred, duration);
    }

    let Some(last_event_ticks) = latest_times.values().copied().reduce(f64::max) else {
        return Ok(UNKNOWN_FORMAT_COMMENT.into());
    };
    let mut text = String::from(
        "# A guess. These arrays hold rising times, with no sign of codes. Check it against the\n\
         # MedState program.\n",
    );
    text += &format_array_line(latest_times.keys());
    text += "packing = \"times\"\n";
    text += &format_unit_line(last_event_ticks, duration);
    text += "\n";
    text += CODES_HEADING;
    for name in latest_times.keys() {
        text += &format_code_line(name, lengths[name]);
    }
    Ok(text)
}

/// Returns the text of a profile for a session of `duration` whose values include codes.
fn draft_coded_profile(inferred: &InferredFormat, duration: Option<Micros>) -> Result<String> {
    let InferredFormat { format, events } = inferred;
    let last_event_ticks = match events.last() {
        Some(event) => event.time.0 as f64 / DEFAULT_TICK_DURATION.0 as f64,
        None => 0.0,
    };
    let has_two_digit_codes =
        format.packing == Packing::TimeDotCode && events.iter().all(|event| event.code % 10 == 0);
    let code_divisor = if has_two_digit_codes { 10 } else { 1 };
    let code_counts = events.iter().counts_by(|event| event.code / code_divisor);

    let mut text = String::from("# A guess. Check it against the MedState program.\n");
    text += &format_array_line(format.array_names.iter());
    text += &format!("packing = {}\n", serde_json::to_string(&format.packing)?);
    if has_two_digit_codes {
        text += "digits = 2\n";
    }
    if format.has_relative_times {
        text += "intervals = true\n";
    }
    text += &format_unit_line(last_event_ticks, duration);
    text += "\n";
    text += CODES_HEADING;
    for (code, count) in code_counts.into_iter().sorted() {
        text += &format_code_line(code, count);
    }
    Ok(text)
}

fn format_array_line<'a>(names: impl Iterator<Item = &'a char>) -> String {
    let quoted_names = names.map(|name| format!("\"{name}\"")).join(", ");
    format!("array = [{quoted_names}]\n")
}

fn format_code_line(code: impl fmt::Display, count: usize) -> String {
    format!("# {code} = {{ response = \"NAME\" }}  # {count} time(s)\n")
}

/// Returns the `unit` line for a session of `duration` whose last event is at `last_event_ticks`.
fn format_unit_line(last_event_ticks: f64, duration: Option<Micros>) -> String {
    let (unit, reason) = match infer_tick_duration(last_event_ticks, duration) {
        Some(unit) => (
            unit,
            "the longest that fits between Start Time and End Time",
        ),
        None => (
            DEFAULT_TICK_DURATION,
            "only the commonest: the file gives no clue",
        ),
    };
    format!("unit = \"{}\"  # {reason}\n", format_duration(unit))
}

/// Returns the longest unit with which `last_event_ticks` falls within `duration`.
fn infer_tick_duration(last_event_ticks: f64, duration: Option<Micros>) -> Option<Micros> {
    let max_time_us = duration?.0 as f64 * DURATION_TOLERANCE;
    TICK_DURATIONS
        .into_iter()
        .find(|unit| last_event_ticks * unit.0 as f64 <= max_time_us)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_unit_is_the_longest_that_fits_the_session() {
        let duration = Some(Micros::from_secs(60));
        assert_eq!(infer_tick_duration(6100.0, duration), Some(Micros(10_000)));
        assert_eq!(infer_tick_duration(6200.0, duration), Some(Micros(2_000)));
        assert_eq!(infer_tick_duration(6200.0, None), None);
    }
}
