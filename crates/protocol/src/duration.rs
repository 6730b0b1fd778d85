//! Parses and formats durations as users write them: a number and a unit.
//!
//! Formatted durations are stored in session headers, so the format must not change.

use operant_board::Micros;
use operant_formats::document::{DiagnosticCollector, ScalarText, Spanned};

/// The longest duration that is accepted anywhere: 31 days.
pub const MAX_DURATION: Micros = Micros::from_secs(31 * 24 * 3600);

const MICROS_PER_MILLISECOND: u64 = 1000;
const MICROS_PER_SECOND: u64 = 1_000_000;
const MICROS_PER_MINUTE: u64 = 60 * MICROS_PER_SECOND;
const MICROS_PER_HOUR: u64 = 60 * MICROS_PER_MINUTE;

/// The reason why a text is not a duration. Each variant has the text.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum DurationError {
    /// The duration is negative or exceeds [`MAX_DURATION`].
    #[error("`{0}` is not between zero and 31 days")]
    OutOfRange(String),
    /// The number has a comma that could be a decimal or a thousands separator.
    #[error("the comma in `{0}` could mark decimals or thousands: use a point, or none")]
    AmbiguousComma(String),
    /// The text has no unit.
    #[error("`{0}` has no unit: write it as \"{0} s\", or with ms, min or h")]
    MissingUnit(String),
    /// The number or the unit is not recognised.
    #[error("`{0}` is not a duration such as \"2.5 s\" (ms, s, min or h)")]
    Malformed(String),
}

/// Returns the number of microseconds in `unit`, which may have any of its usual spellings.
pub fn parse_unit_micros(unit: &str) -> Option<f64> {
    let micros = match unit.to_lowercase().as_str() {
        "us" | "µs" | "μs" => 1,
        "ms" | "msec" | "millisecond" | "milliseconds" => MICROS_PER_MILLISECOND,
        "s" | "sec" | "secs" | "second" | "seconds" => MICROS_PER_SECOND,
        "min" | "mins" | "minute" | "minutes" => MICROS_PER_MINUTE,
        "h" | "hr" | "hrs" | "hour" | "hours" => MICROS_PER_HOUR,
        _ => return None,
    };
    Some(micros as f64)
}

/// Parses the number before a unit. It may have a decimal comma, unless that could mark thousands.
pub(crate) fn parse_number_allowing_decimal_comma(text: &str) -> Option<f64> {
    match text.split_once(',') {
        Some((whole, fraction)) if fraction.len() != 3 || whole == "0" => {
            format!("{whole}.{fraction}").parse().ok()
        }
        _ => text.parse().ok(),
    }
}

/// Parses a number and a unit, such as `2.5 s`, to the nearest microsecond.
pub fn parse(text: &str) -> Result<Micros, DurationError> {
    let text = text.trim();
    let Some(unit_start) = text.find(char::is_alphabetic) else {
        return Err(DurationError::MissingUnit(text.into()));
    };
    let (number_text, unit) = text.split_at(unit_start);
    let Some(unit_micros) = parse_unit_micros(unit) else {
        return Err(DurationError::Malformed(text.into()));
    };
    let micros = match parse_number_allowing_decimal_comma(number_text.trim()) {
        Some(number) => number * unit_micros,
        None if number_text.contains(',') => {
            return Err(DurationError::AmbiguousComma(text.into()));
        }
        None => return Err(DurationError::Malformed(text.into())),
    };
    if !(0.0..=MAX_DURATION.0 as f64).contains(&micros) {
        return Err(DurationError::OutOfRange(text.into()));
    }
    Ok(Micros(micros.round() as u64))
}

/// Parses an optional duration in a file. An invalid one is added to `report` and treated as absent.
pub fn parse_optional(
    raw: &Option<Spanned<ScalarText>>,
    report: &mut DiagnosticCollector,
) -> Option<Micros> {
    let raw = raw.as_ref()?;
    match parse(raw) {
        Ok(duration) => Some(duration),
        Err(error) => {
            report.add_error(raw.span(), error.to_string());
            None
        }
    }
}

/// Formats a duration exactly and briefly, in a form that [`parse`] accepts.
pub fn format_duration(Micros(micros): Micros) -> String {
    if micros >= MICROS_PER_HOUR && micros.is_multiple_of(MICROS_PER_HOUR) {
        format!("{} h", micros / MICROS_PER_HOUR)
    } else if micros > MICROS_PER_MINUTE && micros.is_multiple_of(MICROS_PER_MINUTE) {
        format!("{} min", micros / MICROS_PER_MINUTE)
    } else if (1..MICROS_PER_SECOND).contains(&micros) {
        format!("{} ms", micros as f64 / MICROS_PER_MILLISECOND as f64)
    } else {
        format!("{} s", micros as f64 / MICROS_PER_SECOND as f64)
    }
}

#[cfg(test)]
mod tests {
    use super::{DurationError, Micros, format_duration, parse};

    #[test]
    fn a_formatted_duration_is_parsed_back() {
        for text in ["0 s", "0.5 ms", "1.5 s", "60 s", "2 min", "90 min", "1 h"] {
            assert_eq!(format_duration(parse(text).unwrap()), text);
        }
    }

    #[test]
    fn a_comma_is_decimal_unless_it_could_mark_thousands() {
        assert_eq!(parse("1,5 s"), Ok(Micros(1_500_000)));
        assert_eq!(parse("0,125s"), Ok(Micros(125_000)));
        assert_eq!(
            parse("1,500 s"),
            Err(DurationError::AmbiguousComma("1,500 s".into()))
        );
    }

    #[test]
    fn each_invalid_text_has_its_own_error() {
        assert_eq!(parse(" 5 "), Err(DurationError::MissingUnit("5".into())));
        assert_eq!(parse("-1 s"), Err(DurationError::OutOfRange("-1 s".into())));
        assert_eq!(parse("5 m"), Err(DurationError::Malformed("5 m".into())));
    }
}
