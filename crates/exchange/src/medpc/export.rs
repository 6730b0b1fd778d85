//! Writes sessions as one data file, in MED-PC's annotated layout with time.code events.

use super::event_encoder::{EncodedLog, EventEncoder, ExportedEvent};
use super::packing::{EventFormat, Packing};
use super::profile::{DEFAULT_PROFILE, Profile};
use anyhow::{Result, ensure};
use chrono::TimeDelta;
use itertools::Itertools;
use operant_board::Micros;
use operant_formats::document::SourceFile;
use operant_lab::Session;
use operant_session::log::RowKind;
use std::fmt::{self, Write};
use std::path::Path;

const VALUES_PER_ROW: usize = 5;
/// MED-PC prints three decimal places, however few the codes use.
const MIN_DECIMAL_PLACES: u32 = 3;
/// What MED-PC writes in a header field that was left empty.
const EMPTY_FIELD: &str = "0";
const DATE_FORMAT: &str = "%m/%d/%y";
const TIME_FORMAT: &str = "%H:%M:%S";
/// The kinds of row that can have a code, or that close a log.
const EXPORTED_KINDS: [RowKind; 6] = [
    RowKind::Input,
    RowKind::Output,
    RowKind::State,
    RowKind::Mark,
    RowKind::End,
    RowKind::Board,
];

/// Writes `sessions` to `output` as one MED-PC data file, and returns their number.
///
/// The codes are those of the profile at `profile_path`, or else of [`DEFAULT_PROFILE`]. Fails if
/// the profile is invalid, is not packed as time.code, or lacks a response's or reinforcer's code.
pub fn export_sessions(
    sessions: &[Session],
    profile_path: Option<&Path>,
    output: &mut dyn std::io::Write,
) -> Result<usize> {
    let source = match profile_path {
        Some(path) => SourceFile::read(path)?,
        None => SourceFile::new("the default profile", DEFAULT_PROFILE),
    };
    let profile = Profile::parse(&source)?;
    ensure!(
        profile.format.packing == Packing::TimeDotCode,
        "{}: an export needs packing = \"time.code\"",
        profile.source.name
    );
    output.write_all(b"File: Operant export\r\n\r\n")?;
    crate::write_each(sessions, output, |session| {
        Ok((format_session(session, &profile)?.into_bytes(), 1))
    })
}

fn format_session(session: &Session, profile: &Profile) -> Result<String> {
    let log = encode_log(session, profile)?;
    let mut text = String::from("\r\n\r\n");
    write_header(&mut text, session, profile, log.last_row_time)?;
    write_array(&mut text, &log.events, &profile.format)?;
    Ok(text)
}

fn encode_log(session: &Session, profile: &Profile) -> Result<EncodedLog> {
    let layout = &session.header.layout;
    let mut encoder = EventEncoder::new(profile, layout);
    session
        .directory
        .open_log()?
        .with_kind_filter(&EXPORTED_KINDS)
        .for_each_annotated_row(layout, |row| encoder.add_row(row))?;
    let log = encoder.finish();
    ensure!(
        log.uncoded_devices.is_empty(),
        "{} has no code for {} in {}; give a --profile that has one, or lists it under `omit` \
         (`operant import --default-profile` prints one to start from)",
        profile.source.name,
        log.uncoded_devices.iter().join(", "),
        session.directory
    );
    Ok(log)
}

/// Appends the header of `session`, whose `duration` is rounded up to whole seconds.
fn write_header(
    text: &mut String,
    session: &Session,
    profile: &Profile,
    duration: Micros,
) -> fmt::Result {
    let header = &session.header;
    let started_at = session.zero_time().naive_local();
    let duration_s = duration.0.div_ceil(Micros::from_secs(1).0);
    let ended_at = started_at + TimeDelta::seconds(duration_s as i64);
    let experiment = match &header.study {
        Some(metadata) => &metadata.study,
        None => EMPTY_FIELD,
    };
    let fields: [(&str, &str); _] = [
        ("Start Date", &started_at.format(DATE_FORMAT).to_string()),
        ("End Date", &ended_at.format(DATE_FORMAT).to_string()),
        ("Subject", &header.subject),
        ("Experiment", experiment),
        ("Group", session.group.as_deref().unwrap_or(EMPTY_FIELD)),
        ("Box", header.chamber.as_deref().unwrap_or(EMPTY_FIELD)),
        ("Start Time", &started_at.format(TIME_FORMAT).to_string()),
        ("End Time", &ended_at.format(TIME_FORMAT).to_string()),
        (
            "MSN",
            profile.programs.first().unwrap_or(&header.protocol_name),
        ),
    ];
    for (label, value) in fields {
        writeln!(text, "{label}: {}\r", value.replace(char::is_control, " "))?;
    }
    Ok(())
}

/// Appends `events` as the array that `format` names.
fn write_array(text: &mut String, events: &[ExportedEvent], format: &EventFormat) -> fmt::Result {
    const TICK_PADDING: &str = "        ";
    let decimal_places = format.digit_count.max(MIN_DECIMAL_PLACES);
    let code_scale = 10_u32.pow(decimal_places - format.digit_count);
    let code_padding = "0".repeat(decimal_places as usize);

    writeln!(text, "{}:\r", format.array_names[0])?;
    let mut origin_tick = 0;
    for (row_index, row) in events.chunks(VALUES_PER_ROW).enumerate() {
        write!(text, "{:>6}:", row_index * VALUES_PER_ROW)?;
        for event in row {
            let tick = event.time.0 / format.tick_duration.0;
            text.push(' ');
            push_padded(text, tick - origin_tick, TICK_PADDING);
            text.push('.');
            push_padded(text, u64::from(event.code * code_scale), &code_padding);
            if format.has_relative_times {
                origin_tick = tick;
            }
        }
        text.push_str("\r\n");
    }
    Ok(())
}

/// Appends `number`, right-aligned over `padding`. `write!` takes several times as long.
fn push_padded(text: &mut String, number: u64, padding: &str) {
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(number);
    text.push_str(padding.get(digits.len()..).unwrap_or_default());
    text.push_str(digits);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::medpc::test_support::parse_profile;

    #[test]
    fn short_codes_are_padded_and_times_may_be_relative() {
        let profile = parse_profile("digits = 2\nintervals = true\n[codes]\n1 = { end = true }");
        let events = [3, 15].map(|time_s| ExportedEvent {
            time: Micros::from_secs(time_s),
            code: 7,
        });
        let mut text = String::new();
        write_array(&mut text, &events, &profile.format).unwrap();
        assert_eq!(text, "A:\r\n     0:        3.070       12.070\r\n");
    }
}
