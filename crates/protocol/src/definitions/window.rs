//! Parses the time window around an event, as a protocol or the command line gives it.

use crate::duration::{self, DurationError};
use crate::query::EventWindow;

/// The reason why a list of bounds is not a window.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum WindowError {
    /// A bound is not a duration.
    #[error(transparent)]
    InvalidBound(#[from] DurationError),
    /// There are not exactly two bounds, in increasing order.
    #[error("a window has a start and then an end")]
    NotAnInterval,
}

/// Parses `bounds` as the start and end of a window around `event`. Either may be negative.
pub fn parse_window(event: &str, bounds: &[&str]) -> Result<EventWindow, WindowError> {
    let mut offsets_us = Vec::new();
    for bound in bounds {
        offsets_us.push(parse_signed_micros(bound)?);
    }
    match offsets_us[..] {
        [start_us, end_us] if start_us < end_us => Ok(EventWindow {
            event: event.into(),
            start_us,
            end_us,
        }),
        _ => Err(WindowError::NotAnInterval),
    }
}

fn parse_signed_micros(text: &str) -> Result<i64, DurationError> {
    match text.trim().strip_prefix('-') {
        Some(magnitude) => Ok(-(duration::parse(magnitude)?.0 as i64)),
        None => Ok(duration::parse(text)?.0 as i64),
    }
}

#[cfg(test)]
mod tests {
    use super::{WindowError, parse_window};

    #[test]
    fn a_window_has_two_increasing_bounds_of_either_sign() {
        let window = parse_window("trial", &["-5 s", "10 ms"]).unwrap();
        assert_eq!([window.start_us, window.end_us], [-5_000_000, 10_000]);
        assert_eq!(
            parse_window("trial", &["1 s", "-1 s"]),
            Err(WindowError::NotAnInterval)
        );
    }
}
