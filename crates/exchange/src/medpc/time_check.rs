//! Validates the times of decoded events.
//!
//! One impossible time in an array, or one in a thousand, is an error of the MedState program, and
//! is omitted. More than that means that the profile is wrong, and fails the import.

use super::session::MedPcSession;
use anyhow::Result;
use operant_board::Micros;
use operant_protocol::duration::{MAX_DURATION, format_duration};
use serde::Serialize;

/// How far an event may be out of order, because a program's state sets write in turn.
const ORDER_TOLERANCE_US: i64 = 1_000_000;
/// How far an event may follow End Time, which is read from the PC's clock and not from ticks.
const END_TOLERANCE: Micros = Micros::from_secs(60);
/// How far the PC's clock is set back at the end of daylight saving time.
const DAYLIGHT_SAVING_SHIFT: Micros = Micros::from_secs(3600);
/// An array with fewer events than this may have no impossible time.
const MIN_EVENTS_FOR_OMISSION: usize = 4;
const EVENTS_PER_OMISSION: usize = 1000;

/// An event whose time is valid.
#[derive(Clone, Copy, Debug)]
pub(super) struct CodedEvent {
    pub time: Micros,
    pub code: u32,
    pub line_number: usize,
}

/// An event whose time may be negative, too late or out of order.
#[derive(Clone, Copy)]
pub(super) struct UncheckedEvent {
    pub time_us: i64,
    pub code: u32,
    pub line_number: usize,
}

/// An array value that was omitted because its time is impossible.
#[derive(Clone, Debug, Serialize)]
pub struct OmittedArrayValue {
    /// The value's line in the data file.
    #[serde(rename = "line")]
    pub line_number: usize,
    /// Why the time is impossible. This text is also written into the log.
    #[serde(rename = "cause")]
    pub reason: String,
}

/// The valid events of a session, and the values that were omitted.
#[derive(Debug, Default)]
pub(super) struct DecodedEvents {
    pub events: Vec<CodedEvent>,
    pub omitted_values: Vec<OmittedArrayValue>,
}

impl DecodedEvents {
    /// Adds the `events` of one array of `session`. Fails if too many have impossible times.
    pub(super) fn add_array(
        &mut self,
        session: &MedPcSession,
        events: &[UncheckedEvent],
    ) -> Result<()> {
        let max_omitted_count = if events.len() < MIN_EVENTS_FOR_OMISSION {
            0
        } else {
            1 + events.len() / EVENTS_PER_OMISSION
        };
        let mut checker = TimeChecker::new(session.duration());
        let mut omitted_values = Vec::new();
        for (index, event) in events.iter().enumerate() {
            let UncheckedEvent {
                time_us,
                code,
                line_number,
            } = *event;
            let Some(reason) = checker.find_problem(time_us, &events[index + 1..]) else {
                checker.latest_time_us = checker.latest_time_us.max(time_us);
                self.events.push(CodedEvent {
                    time: Micros(time_us as u64),
                    code,
                    line_number,
                });
                continue;
            };
            omitted_values.push(OmittedArrayValue {
                line_number,
                reason,
            });
            if omitted_values.len() > max_omitted_count {
                let first = &omitted_values[0];
                return Err(make_profile_mismatch_error(
                    session,
                    first.line_number,
                    &first.reason,
                ));
            }
        }
        self.omitted_values.extend(omitted_values);
        Ok(())
    }
}

/// The bounds on the time of the next event in an array.
struct TimeChecker {
    session_duration: Option<Micros>,
    max_time_us: i64,
    /// The latest valid time so far.
    latest_time_us: i64,
}

impl TimeChecker {
    fn new(session_duration: Option<Micros>) -> Self {
        let max_time = match session_duration {
            Some(duration) if duration > DAYLIGHT_SAVING_SHIFT + DAYLIGHT_SAVING_SHIFT => {
                duration + END_TOLERANCE + DAYLIGHT_SAVING_SHIFT
            }
            Some(duration) => duration + END_TOLERANCE,
            None => MAX_DURATION,
        };
        Self {
            session_duration,
            max_time_us: max_time.min(MAX_DURATION).0 as i64,
            latest_time_us: 0,
        }
    }

    /// Returns why `time_us` is impossible, given the events that follow, or `None` if it is valid.
    #[inline]
    fn find_problem(&self, time_us: i64, following: &[UncheckedEvent]) -> Option<String> {
        if time_us < 0 {
            return Some("a time here is negative".into());
        }
        if time_us > self.max_time_us {
            return Some(self.describe_late_event(time_us));
        }
        if time_us + ORDER_TOLERANCE_US < self.latest_time_us {
            return Some(describe_reversal(self.latest_time_us, time_us));
        }
        // If the next two events both fit before this one, then this one is the outlier.
        let skipped_times = self.latest_time_us - ORDER_TOLERANCE_US..time_us - ORDER_TOLERANCE_US;
        if let [next, after_next, ..] = following
            && skipped_times.contains(&next.time_us)
            && skipped_times.contains(&after_next.time_us)
        {
            return Some(describe_reversal(time_us, next.time_us));
        }
        None
    }

    fn describe_late_event(&self, time_us: i64) -> String {
        match self.session_duration {
            Some(duration) => format!(
                "the session lasted {}, but an event comes at {}",
                format_duration(duration),
                format_time(time_us)
            ),
            None => "a time here is over 31 days".into(),
        }
    }
}

fn describe_reversal(from_us: i64, to_us: i64) -> String {
    format!(
        "time runs back from {} to {}",
        format_time(from_us),
        format_time(to_us)
    )
}

fn format_time(time_us: i64) -> String {
    format_duration(Micros(time_us as u64))
}

/// Returns an error that gives `reason`, and the keys of the profile that may be wrong.
pub(super) fn make_profile_mismatch_error(
    session: &MedPcSession,
    line_number: usize,
    reason: &str,
) -> anyhow::Error {
    let message = format!("{reason}; check the profile's `unit`, `array`, `packing` and `digits`");
    session.make_error(line_number, message)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check_times(times_s: &[i64]) -> Result<DecodedEvents> {
        let mut events = Vec::new();
        for (time_s, line_number) in times_s.iter().zip(1..) {
            events.push(UncheckedEvent {
                time_us: time_s * 1_000_000,
                code: 1,
                line_number,
            });
        }
        let mut decoded = DecodedEvents::default();
        decoded.add_array(&MedPcSession::default(), &events)?;
        Ok(decoded)
    }

    #[test]
    fn one_outlier_is_omitted_and_two_fail() {
        let decoded = check_times(&[1, 50, 2, 3, 4]).unwrap();
        assert_eq!(decoded.events.len(), 4);
        assert_eq!(decoded.omitted_values[0].line_number, 2);
        assert!(check_times(&[1, 50, 2, 3, -4]).is_err());
    }
}
